#ifndef BERTH_RUNTIME_CONFORMANCE_ADD_PTX_H_
#define BERTH_RUNTIME_CONFORMANCE_ADD_PTX_H_

namespace berth {

// The text of add.ptx.
inline constexpr char kAddPtx[] = {
#embed "add.ptx"
    , '\0'};

}  // namespace berth

#endif  // BERTH_RUNTIME_CONFORMANCE_ADD_PTX_H_
