// Run-time dispatch to vector code, which sits in `#if BERTH_X86` and has a portable twin.

#ifndef BERTH_MODEL_ARGS_VECTORS_H_
#define BERTH_MODEL_ARGS_VECTORS_H_

#include <cstdint>

#if defined(__x86_64__)
#include <immintrin.h>

#define BERTH_X86 1
#define BERTH_AVX2 __attribute__((target("avx2")))
#define BERTH_AVX512 __attribute__((target("avx512f,popcnt")))
#else
#define BERTH_X86 0
#endif

namespace berth {

// A processor that has one has those before it.
enum class Vectors : uint8_t { kNone, kAvx2, kAvx512 };

inline Vectors WidestVectors() {
#if BERTH_X86
  if (__builtin_cpu_supports("avx512f")) return Vectors::kAvx512;
  if (__builtin_cpu_supports("avx2")) return Vectors::kAvx2;
#endif
  return Vectors::kNone;
}

#if BERTH_X86
BERTH_AVX2 inline __m256i LoadFour(const uint64_t* words) {
  return _mm256_loadu_si256(reinterpret_cast<const __m256i*>(words));
}
BERTH_AVX2 inline void StoreFour(uint64_t* words, __m256i values) {
  _mm256_storeu_si256(reinterpret_cast<__m256i*>(words), values);
}
#endif

}  // namespace berth

#endif  // BERTH_MODEL_ARGS_VECTORS_H_
