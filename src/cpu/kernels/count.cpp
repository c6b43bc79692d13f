#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/count.cpp"  // NOLINT(bugprone-suspicious-include)
#include <hwy/foreach_target.h>

#include "cpu/kernels/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace fuseprim::impl::cpu::HWY_NAMESPACE {
namespace {

template <class T, class Number>
void count_in(Progression numbers, T* values) {
  const auto step = static_cast<Number>(numbers.step);
  auto number = static_cast<Number>(numbers.first);
  for (int64_t index = 0; index < numbers.count; ++index, number += step)
    values[index] = static_cast<T>(number);
}

// Only AVX-512 converts vectors of s64.
template <class T>
void count(Progression numbers, void* values) {
  const bool is_small = std::max(numbers.first, numbers.first + numbers.step * numbers.count) < 1 << 30 &&
                        std::abs(numbers.step) < 1 << 30;
  (is_small ? &count_in<T, int32_t> : &count_in<T, int64_t>)(numbers, static_cast<T*>(values));
}

CountKernel find_count(Domain domain) {
  return domain == Domain::f32 ? &count<float> : domain == Domain::f64 ? &count<double> : &count<int64_t>;
}

}  // namespace
}  // namespace fuseprim::impl::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace fuseprim::impl::cpu {

CountKernel count_kernel(Domain domain) { return FUSEPRIM_FOR_TARGET(find_count)(domain); }

}  // namespace fuseprim::impl::cpu
#endif
