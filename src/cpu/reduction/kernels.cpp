#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/reduction/kernels.cpp"  // NOLINT(bugprone-suspicious-include)
#include "cpu/reduction/kernels.hpp"

#include <hwy/foreach_target.h>

#include <cstring>

#include "cpu/kernels/scaled-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace fuseprim::impl::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kMostSteps = 64;  // of a lane, before its mantissa could overflow

template <class T>
HWY_FLATTEN void along_rows(const void* matrix, int64_t pitch, int64_t rows, int64_t columns, void* totals) {
  constexpr int64_t kWidth = kLanes<T>;
  for (int64_t row = 0; row < rows; ++row) {
    const T* values = static_cast<const T*>(matrix) + row * pitch;
    Scaled total = static_cast<Scaled*>(totals)[row];
    int64_t column = 0;
    while (column + 2 * kWidth <= columns) {
      auto lanes = ScaledVector<T>::one();
      for (int64_t step = 0; step < kMostSteps && column + kWidth <= columns; ++step, column += kWidth) {
        __builtin_prefetch(reinterpret_cast<const char*>(values + column) + kPrefetchBytes);
        lanes = lanes.times(ScaledVector<T>::of(hn::LoadU(Tag<T>{}, values + column)));
      }
      lanes.multiply(&total, kWidth, 0);
    }
    for (; column < columns; ++column) total = total * Scaled{values[column]};
    static_cast<Scaled*>(totals)[row] = total;
  }
}

template <class T>
HWY_FLATTEN void down_columns(const void* matrix, int64_t pitch, int64_t rows, int64_t columns,
                              void* totals) {
  for (int64_t top = 0; top < rows; top += kMostSteps) {
    for (int64_t column = 0; column < columns; column += kLanes<T>) {
      const int64_t count = std::min(kLanes<T>, columns - column);
      auto lanes = ScaledVector<T>::one();
      for (int64_t row = top; row < std::min(rows, top + kMostSteps); ++row)
        lanes = lanes.times(ScaledVector<T>::of(
            load_first(Tag<T>{}, static_cast<const T*>(matrix) + row * pitch + column, count)));
      lanes.multiply(static_cast<Scaled*>(totals) + column, count, 1);
    }
  }
}

void reset(void* totals, int64_t count) { std::fill_n(static_cast<Scaled*>(totals), count, Scaled{1}); }

FoldKernels find_products(DataType type) {
  if (type == fuseprim_f32) return {&reset, &down_columns<float>, &along_rows<float>};
  return {&reset, &down_columns<double>, &along_rows<double>};
}

}  // namespace
}  // namespace fuseprim::impl::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace fuseprim::impl::cpu {

FoldKernels product_kernels(DataType type) { return FUSEPRIM_FOR_TARGET(find_products)(type); }

void round_products(DataType type, int64_t count, void* totals) {
  const auto round_to = [&]<class T>(T* results) {
    for (int64_t index = 0; index < count; ++index) {
      const auto value = static_cast<T>(static_cast<const Scaled*>(totals)[index].rounded());
      std::memcpy(results + index, &value, sizeof value);
    }
  };
  type == fuseprim_f32 ? round_to(static_cast<float*>(totals)) : round_to(static_cast<double*>(totals));
}

}  // namespace fuseprim::impl::cpu
#endif
