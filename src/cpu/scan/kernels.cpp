#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/scan/kernels.cpp"  // NOLINT(bugprone-suspicious-include)
#include "cpu/scan/kernels.hpp"

#include <hwy/foreach_target.h>

#include "cpu/kernels/folding-inl.hpp"
#include "cpu/scan/lanes-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace fuseprim::impl::cpu::HWY_NAMESPACE {
namespace {

// A block is added up from nothing, and the carry joins each result last. A long line's rounding errors then
// grow with the number of blocks, not of values.
template <class T, Fold kFold>
struct Scanner : Folding<T, kFold> {
  using V = Vector<T>;
  using Folding<T, kFold>::merge;
  using Folding<T, kFold>::start;
  static constexpr int64_t kWidth = kLanes<T>;

  static HWY_INLINE V load(const T* values, int64_t count) {
    const Tag<T> d;
    if (count == kWidth) return hn::LoadU(d, values);
    return hn::IfThenElse(hn::FirstN(d, count), load_first(d, values, count), start());
  }

  // Short rows overlap in the processor, and integers add in one cycle.
  template <bool kExclusive>
  static HWY_FLATTEN void value_by_value(const ScanBlock block) {
    const auto merged = [](T x, T y) HWY_ATTR {
      if constexpr (hwy::IsFloat<T>()) {
        const hn::CappedTag<T, 1> d;
        if (kFold == Fold::min || kFold == Fold::max) return hn::GetLane(merge(hn::Set(d, x), hn::Set(d, y)));
      }
      if (kFold == Fold::min || kFold == Fold::max)
        return kFold == Fold::min ? std::min(x, y) : std::max(x, y);
      using Wrapping = std::conditional_t<hwy::IsFloat<T>(), T, uint64_t>;
      return static_cast<T>(kFold == Fold::sum ? static_cast<Wrapping>(x) + y : static_cast<Wrapping>(x) * y);
    };
    const int64_t step = block.reverse ? -1 : 1;
    const int64_t first = block.reverse ? block.columns - 1 : 0;
    for (int64_t row = 0; row < block.rows; ++row) {
      const T* values = static_cast<const T*>(block.values) + row * block.value_pitch;
      T* results = static_cast<T*>(block.results) + row * block.result_pitch;
      T total = static_cast<T*>(block.carries)[row];
      for (int64_t index = first; index != first + step * block.columns; index += step) {
        const T before = std::exchange(total, merged(total, values[index]));
        results[index] = kExclusive ? before : total;
      }
      static_cast<T*>(block.carries)[row] = total;
    }
  }

  static HWY_FLATTEN void along_rows(const ScanBlock& given) {
    if (!hwy::IsFloat<T>() || given.columns < kGroup)
      return given.exclusive ? value_by_value<true>(given) : value_by_value<false>(given);
    const ScanBlock block = given;
    const Tag<T> d;
    const Slides<T> slides(block.reverse);
    for (int64_t row = 0; row < block.rows; ++row) {
      const T* values = static_cast<const T*>(block.values) + row * block.value_pitch;
      T* results = static_cast<T*>(block.results) + row * block.result_pitch;
      T& carried = static_cast<T*>(block.carries)[row];
      const V carry = hn::Set(d, carried);
      V total = start();
      for_each_vector<kWidth>(block.columns, block.reverse, [&](int64_t index, auto count) HWY_ATTR {
        __builtin_prefetch(values + index +
                           (block.reverse ? -kPrefetchBytes : kPrefetchBytes) / int64_t{sizeof(T)});
        V running = load(values + index, count);
#pragma GCC unroll 4
        for (int level = 0; level < slides.kLevels; ++level)
          running = merge(slides.slid(level, running, start()), running);
        store(d, merge(carry, merge(total, block.exclusive ? slides.slid(0, running, start()) : running)),
              results + index, count);
        total = merge(total, slides.last_of(running));
      });
      carried = hn::GetLane(merge(carry, total));
    }
  }

  static HWY_FLATTEN void down_columns(const ScanBlock& given) {
    const ScanBlock block = given;
    const Tag<T> d;
    for_each_vector<kWidth>(block.columns, false, [&](int64_t column, auto count) HWY_ATTR {
      T* carries = static_cast<T*>(block.carries) + column;
      const V carry = hn::LoadU(d, carries);
      V total = start();
      for (int64_t step = 0; step < block.rows; ++step) {
        const int64_t row = block.reverse ? block.rows - 1 - step : step;
        const V before = total;
        total =
            merge(total, load(static_cast<const T*>(block.values) + row * block.value_pitch + column, count));
        store(d, merge(carry, block.exclusive ? before : total),
              static_cast<T*>(block.results) + row * block.result_pitch + column, count);
      }
      hn::StoreU(merge(carry, total), d, carries);
    });
  }
};

// Each lane of D has a line. Neighbouring lines make a step each in turn, so that their latencies overlap.
template <class D, bool kAlongRows>
HWY_FLATTEN void recur(const ScanBlock& given) {
  using T = hn::TFromD<D>;
  const ScanBlock block = given;
  const D d;
  const auto times = [d](auto factor, auto x) HWY_ATTR {
    return hn::IfThenZeroElse(hn::Or(factor == hn::Zero(d), x == hn::Zero(d)), hn::Mul(factor, x));
  };
  const auto at = [](int64_t line, int64_t position, int64_t pitch) {
    return kAlongRows ? line * pitch + position : position * pitch + line;
  };
  const int64_t lines = kAlongRows ? block.rows : block.columns;
  const int64_t length = kAlongRows ? block.columns : block.rows;
  for (int64_t step = 0; step < length; ++step) {
    const int64_t position = block.reverse ? length - 1 - step : step;
    for_each_vector<hn::MaxLanes(D{})>(lines, false, [&](int64_t line, auto count) HWY_ATTR {
      const auto load = [&](const void* matrix, int64_t pitch) HWY_ATTR {
        const T* first = static_cast<const T*>(matrix) + at(line, position, pitch);
        return count == hn::MaxLanes(d) ? hn::LoadU(d, first) : hn::LoadN(d, first, count);
      };
      const auto x = load(block.values, block.value_pitch);
      const auto factor = load(block.factors, block.factor_pitch);
      T* carries = static_cast<T*>(block.carries) + line;
      const auto before = hn::LoadU(d, carries);
      const auto total = block.weighs_own_value ? times(factor, x + before) : x + times(factor, before);
      hn::StoreU(total, d, carries);
      store(d, block.exclusive ? before : total,
            static_cast<T*>(block.results) + at(line, position, block.result_pitch), count);
    });
  }
}

template <class T, Fold kFold>
ScanKernel kernel_of(bool along_rows) {
  return along_rows ? &Scanner<T, kFold>::along_rows : &Scanner<T, kFold>::down_columns;
}

template <class T>
ScanKernel kernel_in(const ScanProblem& problem, bool along_rows) {
  if constexpr (hwy::IsFloat<T>()) {
    if (problem.factors) return along_rows ? &recur<hn::CappedTag<T, 1>, true> : &recur<Tag<T>, false>;
  } else if (problem.alg == fuseprim_reduction_product) {
    return kernel_of<T, Fold::product>(along_rows);
  }
  switch (problem.alg) {
    case fuseprim_reduction_min: return kernel_of<T, Fold::min>(along_rows);
    case fuseprim_reduction_max: return kernel_of<T, Fold::max>(along_rows);
    default: return kernel_of<T, Fold::sum>(along_rows);
  }
}

ScanKernel find_scan(const ScanProblem& problem, bool along_rows) {
  if (problem.epilogue.domain == Domain::s64) return kernel_in<int64_t>(problem, along_rows);
  return problem.epilogue.domain == Domain::f32 ? kernel_in<float>(problem, along_rows)
                                                : kernel_in<double>(problem, along_rows);
}

}  // namespace
}  // namespace fuseprim::impl::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace fuseprim::impl::cpu {

ScanKernel scan_kernel(const ScanProblem& problem, bool along_rows) {
  return FUSEPRIM_FOR_TARGET(find_scan)(problem, along_rows);
}

}  // namespace fuseprim::impl::cpu
#endif
