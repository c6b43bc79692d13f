// What NVRTC has built in, for a kernel that is compiled for the host.
#pragma once

#include "thread.hpp"

#define __global__
#define __cluster_dims__(...)
#define __grid_constant__
#define __launch_bounds__(...)
#define __shared__ static
#define threadIdx (emulator_thread()->thread)
#define blockIdx (emulator_thread()->block)
#define gridDim (emulator_grid()->blocks)
#define __syncthreads emulator_wait_for_block

inline void __syncwarp() { emulator_exchange(0, 0); }
inline void __threadfence_system() {}
template <class Value>
Value __shfl_xor_sync(unsigned /*mask*/, Value value, int distance) {
  unsigned long long bits = 0;
  __builtin_memcpy(&bits, &value, sizeof value);
  bits = emulator_exchange(bits, distance);
  __builtin_memcpy(&value, &bits, sizeof value);
  return value;
}
template <class Value>
Value __shfl_sync(unsigned mask, Value value, int lane) {
  return __shfl_xor_sync(mask, value, threadIdx.x % 32 ^ lane);
}
template <class Value>
Value __shfl_up_sync(unsigned mask, Value value, int distance) {
  const int lane = threadIdx.x % 32;
  return __shfl_xor_sync(mask, value, lane < distance ? 0 : lane ^ (lane - distance));
}
inline unsigned __ballot_sync(unsigned /*mask*/, bool holds) { return emulator_vote(holds); }
inline bool __any_sync(unsigned /*mask*/, bool holds) { return emulator_vote(holds) != 0; }
inline int __ffs(int bits) { return __builtin_ffs(bits); }
inline int __clz(unsigned bits) { return bits == 0 ? 32 : __builtin_clz(bits); }
inline unsigned __funnelshift_r(unsigned low, unsigned high, unsigned shift) {
  return (static_cast<unsigned long long>(high) << 32 | low) >> shift % 32;
}
inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selector) {
  const unsigned long long bytes = static_cast<unsigned long long>(high) << 32 | low;
  unsigned result = 0;
  for (int byte = 0; byte < 4; ++byte) result |= (bytes >> (selector >> 4 * byte & 7) * 8 & 0xff) << 8 * byte;
  return result;
}
inline int __popc(unsigned bits) { return __builtin_popcount(bits); }

inline int min(int x, int y) { return x < y ? x : y; }
inline int max(int x, int y) { return x > y ? x : y; }
inline int atomicAdd(int* sum, int term) { return (*sum += term) - term; }

inline unsigned atomicOr(unsigned* word, unsigned bits) {
  const unsigned old = *word;
  *word |= bits;
  return old;
}
template <class Word>
Word atomicMax(Word* word, Word value) {
  const Word old = *word;
  *word = old > value ? old : value;
  return old;
}
template <class Word>
Word atomicCAS(Word* word, Word expected, Word value) {
  const Word old = *word;
  if (old == expected) *word = value;
  return old;
}

inline unsigned __umulhi(unsigned x, unsigned y) { return static_cast<unsigned long long>(x) * y >> 32; }
inline unsigned long long __umul64hi(unsigned long long x, unsigned long long y) {
  return static_cast<__uint128_t>(x) * y >> 64;
}

inline float __fadd_rn(float x, float y) { return x + y; }
inline float __fsub_rn(float x, float y) { return x - y; }
inline float __fmul_rn(float x, float y) { return x * y; }
inline double __dadd_rn(double x, double y) { return x + y; }
inline double __dsub_rn(double x, double y) { return x - y; }
inline double __dmul_rn(double x, double y) { return x * y; }

// <cmath> would triple the time to compile a kernel.
#define EMULATE_MATH(name)                  \
  template <class... More>                  \
  float name##f(float x, More... more) {    \
    return __builtin_##name##f(x, more...); \
  }                                         \
  template <class... More>                  \
  float name(float x, More... more) {       \
    return __builtin_##name##f(x, more...); \
  }                                         \
  template <class... More>                  \
  double name(double x, More... more) {     \
    return __builtin_##name(x, more...);    \
  }
// clang-format off
EMULATE_MATH(ceil) EMULATE_MATH(cos) EMULATE_MATH(erf) EMULATE_MATH(exp) EMULATE_MATH(exp2) EMULATE_MATH(expm1)
EMULATE_MATH(fabs) EMULATE_MATH(floor) EMULATE_MATH(fma) EMULATE_MATH(fmin) EMULATE_MATH(hypot) EMULATE_MATH(log)
EMULATE_MATH(log1p) EMULATE_MATH(pow) EMULATE_MATH(rint) EMULATE_MATH(sin) EMULATE_MATH(sqrt) EMULATE_MATH(tanh)
EMULATE_MATH(acos) EMULATE_MATH(acosh) EMULATE_MATH(asin) EMULATE_MATH(asinh) EMULATE_MATH(atan) EMULATE_MATH(atanh)
EMULATE_MATH(atan2) EMULATE_MATH(cbrt) EMULATE_MATH(cosh) EMULATE_MATH(erfc) EMULATE_MATH(lgamma) EMULATE_MATH(log10)
EMULATE_MATH(log2) EMULATE_MATH(sinh) EMULATE_MATH(tan) EMULATE_MATH(tgamma) EMULATE_MATH(trunc) EMULATE_MATH(fmod)
    // clang-format on

    template <class Real>
    Real rsqrt(Real x) {
  return 1 / sqrt(x);
}

template <class Real>
Real fmax(Real x, Real y) {
  return x > y || y != y ? x : y;
}

template <class Real>
void sincospi(Real x, Real* sine, Real* cosine) {
  const long double angle = 3.14159265358979323846264338327950288L * x;
  *sine = static_cast<Real>(__builtin_sinl(angle));
  *cosine = static_cast<Real>(__builtin_cosl(angle));
}

struct float2 {
  float x, y;
};
struct double2 {
  double x, y;
};

template <class Parameters, class... Maps>
void emulator_call(void (*kernel)(Parameters, Maps...), void** arguments) {
  kernel(*static_cast<Parameters*>(arguments[0]), *static_cast<Maps*>(arguments[1])...);
}

// This follows a kernel's source.
#define EMULATOR_ENTRY                            \
  extern "C" const EmulatedKernel emulator_entry{ \
      [](void** arguments) { emulator_call(FP_ENTRY, arguments); }, kLoop.cluster_blocks};
