#ifndef BERTH_EXAMPLES_CUDA_AFFINE_PTX_H_
#define BERTH_EXAMPLES_CUDA_AFFINE_PTX_H_

namespace berth {

// The text of affine.ptx.
inline constexpr char kAffinePtx[] = {
#embed "affine.ptx"
    , '\0'};

}  // namespace berth

#endif  // BERTH_EXAMPLES_CUDA_AFFINE_PTX_H_
