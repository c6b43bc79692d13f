#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/reduction/kernels.cpp"  // NOLINT(bugprone-suspicious-include)
#include "cpu/reduction/kernels.hpp"

#include <hwy/foreach_target.h>

#include <cstring>

#include "cpu/kernels/scaled.hpp"
#include "cpu/kernels/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace fuseprim::impl::cpu::HWY_NAMESPACE {
namespace {

// Each lane multiplies the mantissas of its values, which lie from 1 up to 2, and adds their exponents.
template <class T>
class Lanes {
 public:
  static constexpr int64_t kMostSteps = 64;

  HWY_INLINE Lanes() : mantissas_(hn::Set(Tag<T>{}, 1)), exponents_(hn::Zero(Tag<Integer>{})) {}

  HWY_INLINE void take(Vector<T> x) {
    using Limits = std::numeric_limits<T>;
    const Tag<T> d;
    const Tag<Integer> di;
    const auto is_tiny = hn::Abs(x) < hn::Set(d, Limits::min());
    x = hn::IfThenElse(is_tiny, x * like(x, 0x1p64), x);
    const auto field = hn::Set(d, Limits::infinity());
    const auto biased = hn::BitCast(Tag<hwy::MakeUnsigned<T>>{}, x & field);
    constexpr Integer kBias = Limits::max_exponent - 1;
    exponents_ += hn::BitCast(di, hn::ShiftRight<Limits::digits - 1>(biased)) -
                  hn::IfThenElse(hn::RebindMask(di, is_tiny), hn::Set(di, kBias + 64), hn::Set(di, kBias));
    mantissas_ *= hn::IfThenElse(hn::And(hn::IsFinite(x), x != hn::Zero(d)), hn::AndNot(field, x) | like(x, 1), x);
  }

  // The first `count` lanes go to totals that lie `step` apart.
  HWY_INLINE void give(int64_t count, Scaled* totals, int64_t step) const {
    T mantissas[kLanes<T>];
    Integer exponents[kLanes<T>];
    hn::StoreU(mantissas_, Tag<T>{}, mantissas);
    hn::StoreU(exponents_, Tag<Integer>{}, exponents);
    for (int64_t lane = 0; lane < count; ++lane)
      totals[lane * step] = totals[lane * step] * Scaled{mantissas[lane], exponents[lane]};
  }

 private:
  using Integer = hwy::MakeSigned<T>;

  Vector<T> mantissas_;
  Vector<Integer> exponents_;
};

template <class T>
HWY_FLATTEN void along_rows(const void* matrix, int64_t pitch, int64_t rows, int64_t columns, void* totals) {
  constexpr int64_t kWidth = kLanes<T>;
  for (int64_t row = 0; row < rows; ++row) {
    const T* values = static_cast<const T*>(matrix) + row * pitch;
    Scaled total = static_cast<Scaled*>(totals)[row];
    int64_t column = 0;
    while (column + 2 * kWidth <= columns) {
      Lanes<T> lanes;
      for (int64_t step = 0; step < lanes.kMostSteps && column + kWidth <= columns; ++step, column += kWidth) {
        __builtin_prefetch(values + column + kPrefetchBytes / sizeof(T));
        lanes.take(hn::LoadU(Tag<T>{}, values + column));
      }
      lanes.give(kWidth, &total, 0);
    }
    for (; column < columns; ++column) total = total * Scaled{values[column]};
    static_cast<Scaled*>(totals)[row] = total;
  }
}

template <class T>
HWY_FLATTEN void down_columns(const void* matrix, int64_t pitch, int64_t rows, int64_t columns, void* totals) {
  for (int64_t top = 0; top < rows; top += Lanes<T>::kMostSteps) {
    for (int64_t column = 0; column < columns; column += kLanes<T>) {
      const int64_t count = std::min(kLanes<T>, columns - column);
      Lanes<T> lanes;
      for (int64_t row = top; row < std::min(rows, top + lanes.kMostSteps); ++row)
        lanes.take(load_first(Tag<T>{}, static_cast<const T*>(matrix) + row * pitch + column, count));
      lanes.give(count, static_cast<Scaled*>(totals) + column, 1);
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
