#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/scan/scaled_kernels.cpp"  // NOLINT(bugprone-suspicious-include)
#include <hwy/foreach_target.h>

#include "cpu/kernels/scaled-inl.hpp"
#include "cpu/scan/kernels.hpp"
#include "cpu/scan/lanes-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace fuseprim::impl::cpu::HWY_NAMESPACE {
namespace {

template <class T>
struct ScaledScanner {
  using Numbers = ScaledVector<T>;
  static constexpr int64_t kWidth = kLanes<T>;

  static HWY_INLINE T* row_of(const void* matrix, int64_t pitch, int64_t row) {
    return static_cast<T*>(const_cast<void*>(matrix)) + row * pitch;
  }

  // The other lanes hold 1.
  static HWY_INLINE Numbers load(const T* values, int64_t count) {
    const Tag<T> d;
    if (count == kWidth) return Numbers::of(hn::LoadU(d, values));
    return Numbers::of(hn::IfThenElse(hn::FirstN(d, count), load_first(d, values, count), hn::Set(d, 1)));
  }

  // Applies a shuffle to both parts. It also gets what stands for 1.
  template <class Shuffle>
  static HWY_INLINE Numbers shuffled(Numbers x, const Shuffle& shuffle) {
    const Tag<T> d;
    return {shuffle(x.mantissas, hn::Set(d, 1)),
            hn::BitCast(Tag<typename Numbers::Integer>{}, shuffle(hn::BitCast(d, x.exponents), hn::Zero(d)))};
  }

  static HWY_FLATTEN void multiply_along_rows(const ScanBlock& given) {
    const ScanBlock block = given;
    const Slides<T> slides(block.reverse);
    const auto slid = [&](int level, Numbers x) HWY_ATTR {
      return shuffled(x, [&](auto part, auto filling) HWY_ATTR { return slides.slid(level, part, filling); });
    };
    for (int64_t row = 0; row < block.rows; ++row) {
      const T* values = row_of(block.values, block.value_pitch, row);
      T* results = row_of(block.results, block.result_pitch, row);
      Scaled* const carried = static_cast<Scaled*>(block.carries) + row;
      const Numbers carry = Numbers::of(carried, 1, 0);
      Numbers total = Numbers::one();
      for_each_vector<kWidth>(block.columns, block.reverse, [&](int64_t index, auto count) HWY_ATTR {
        __builtin_prefetch(values + index +
                           (block.reverse ? -kPrefetchBytes : kPrefetchBytes) / int64_t{sizeof(T)});
        Numbers running = load(values + index, count);
#pragma GCC unroll 4
        for (int level = 0; level < slides.kLevels; ++level) running = running.times(slid(level, running));
        store(Tag<T>{}, carry.times(total).times(block.exclusive ? slid(0, running) : running).rounded(),
              results + index, count);
        total = total.times(shuffled(running, [&](auto part, auto) HWY_ATTR { return slides.last_of(part); }))
                    .normalized();
      });
      total.multiply(carried, 1, 0);
    }
  }

  static HWY_FLATTEN void multiply_down_columns(const ScanBlock& given) {
    const ScanBlock block = given;
    for_each_vector<kWidth>(block.columns, false, [&](int64_t column, auto count) HWY_ATTR {
      Scaled* const carries = static_cast<Scaled*>(block.carries) + column;
      const Numbers carry = Numbers::of(carries, count, 1);
      Numbers total = Numbers::one();
      for (int64_t step = 0; step < block.rows; ++step) {
        const int64_t row = block.reverse ? block.rows - 1 - step : step;
        const Numbers before = total;
        total = total.times(load(row_of(block.values, block.value_pitch, row) + column, count));
        store(Tag<T>{}, carry.times(block.exclusive ? before : total).rounded(),
              row_of(block.results, block.result_pitch, row) + column, count);
        if (step % 32 == 31) total = total.normalized();
      }
      total.multiply(carries, count, 1);
    });
  }

  // A lone line has no use for vectors.
  static HWY_FLATTEN void recur_along_rows(const ScanBlock& given) {
    const ScanBlock block = given;
    for (int64_t row = 0; row < block.rows; ++row) {
      Scaled total = static_cast<Scaled*>(block.carries)[row];
      for (int64_t step = 0; step < block.columns; ++step) {
        const int64_t column = block.reverse ? block.columns - 1 - step : step;
        const Scaled x = Scaled::of(row_of(block.values, block.value_pitch, row)[column]);
        const Scaled factor{row_of(block.factors, block.factor_pitch, row)[column]};
        const Scaled weight{row_of(block.weights, block.weight_pitch, row)[column]};
        const Scaled weighed = block.weighs_own_value ? total + x : total;
        total = factor.mantissa == 0 || weighed.mantissa == 0 ? Scaled{0} : factor * weighed;
        if (!block.weighs_own_value) total = total + x;
        row_of(block.results, block.result_pitch, row)[column] = static_cast<T>((weighed * weight).rounded());
      }
      static_cast<Scaled*>(block.carries)[row] = total;
    }
  }

  static HWY_FLATTEN void recur_down_columns(const ScanBlock& given) {
    const ScanBlock block = given;
    const Tag<T> d;
    for_each_vector<kWidth>(block.columns, false, [&](int64_t column, auto count) HWY_ATTR {
      Scaled* const carries = static_cast<Scaled*>(block.carries) + column;
      Numbers total = Numbers::of(carries, count, 1);
      for (int64_t step = 0; step < block.rows; ++step) {
        const int64_t row = block.reverse ? block.rows - 1 - step : step;
        const Numbers x = load(row_of(block.values, block.value_pitch, row) + column, count);
        const Numbers factor = load(row_of(block.factors, block.factor_pitch, row) + column, count);
        const Numbers weight = load(row_of(block.weights, block.weight_pitch, row) + column, count);
        const Numbers weighed = block.weighs_own_value ? total.plus(x) : total;
        total = factor.times(weighed);
        total.mantissas = hn::IfThenZeroElse(
            hn::Or(factor.mantissas == hn::Zero(d), weighed.mantissas == hn::Zero(d)), total.mantissas);
        if (!block.weighs_own_value) total = total.plus(x);
        store(d, weighed.times(weight).rounded(), row_of(block.results, block.result_pitch, row) + column,
              count);
      }
      std::fill_n(carries, int64_t{count}, Scaled{1});
      total.multiply(carries, count, 1);
    });
  }

  static ScanKernel kernel(const ScanProblem& problem, bool along_rows) {
    if (problem.weights) return along_rows ? &recur_along_rows : &recur_down_columns;
    return along_rows ? &multiply_along_rows : &multiply_down_columns;
  }
};

ScanKernel find_scaled_scan(const ScanProblem& problem, bool along_rows) {
  return problem.epilogue.domain == Domain::f32 ? ScaledScanner<float>::kernel(problem, along_rows)
                                                : ScaledScanner<double>::kernel(problem, along_rows);
}

}  // namespace
}  // namespace fuseprim::impl::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace fuseprim::impl::cpu {

ScanKernel scaled_scan_kernel(const ScanProblem& problem, bool along_rows) {
  return FUSEPRIM_FOR_TARGET(find_scaled_scan)(problem, along_rows);
}

}  // namespace fuseprim::impl::cpu
#endif
