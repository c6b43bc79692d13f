#include "cpu/rows/sweeps.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/rows/sweeps.cpp"  // NOLINT(bugprone-suspicious-include)
#include <hwy/foreach_target.h>

#include "cpu/kernels/math-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace fuseprim::impl::cpu::HWY_NAMESPACE {
namespace {

// For x <= 0. What would be subnormal is 0, which spares the processor's slow path on masked values.
template <class V>
HWY_INLINE V exp_of_negative(V x) {
  const auto [exponent, excess] = split_exponential(at_least(x, like(x, kIsF32<V> ? -88 : -709)));
  const V scale = power_of_two(exponent);
  return hn::MulAdd(scale, excess, scale);
}

template <class T, Storage kStorage, Sweep kSweep, bool kCellsAreColumns>
class Sweeper {
 public:
  static HWY_FLATTEN void run(const SweepArguments& given) {
    const SweepArguments tile = given;  // a copy, which no store can change
    if constexpr (kSums > 0 && kSumsAreColumns) {
      sum_down_columns(tile);
    } else {
      for (int64_t row = 0; row < tile.rows; ++row) run_along(tile, row);
    }
  }

 private:
  using V = Vector<T>;
  using Stored = std::conditional_t<kStorage == Storage::plain, T, uint16_t>;
  using enum Sweep;
  static constexpr Tag<T> d{};
  static constexpr int64_t kWidth = kLanes<T>;
  static constexpr int kSums = kSweep >= scale ? 0 : kSweep == moments || kSweep >= gradient_sums ? 2 : 1;
  static constexpr bool kSumsAreColumns = kCellsAreColumns != (kSweep == crossing_gradient_sums);
  static constexpr bool kStores = kSums == 0 || kSweep == kept_exponentials;
  static constexpr bool kIsWeighted = kSweep == weighted_gradient_sums || kSweep == weighted_normalize ||
                                      kSweep == weighted_gradient || kSweep == weighted_fixed_gradient;

  struct Pair {
    V first;
    V second;
  };
  using Constants = std::array<T, SweepArguments::kConstants>;

  static HWY_INLINE V identity() {
    return hn::Set(d, kSweep == largest ? std::numeric_limits<T>::lowest() : 0);
  }
  static HWY_INLINE Pair merge(const Pair& x, const Pair& y) {
    return {kSweep == largest ? hn::Max(x.first, y.first) : x.first + y.first, x.second + y.second};
  }

  static HWY_INLINE Constants constants_of(const SweepArguments& tile, int64_t row) {
    if constexpr (kCellsAreColumns) return {};
    const auto at = [&](int index) { return static_cast<const T*>(tile.constants[index])[row]; };
    return {at(0), at(1), at(2), at(3), at(4)};
  }

  // One vector of a tile, of which only `count` lanes exist unless kWhole.
  template <bool kWhole>
  struct Place {
    const SweepArguments& tile;
    const Constants& of_row;
    int64_t row;
    int64_t column;
    size_t count = kWidth;

    template <class Element = T>
    HWY_INLINE Element* in(const SweepArguments::Matrix& matrix) const {
      return static_cast<Element*>(matrix.data) + row * matrix.pitch + column;
    }
    HWY_INLINE V load(const uint16_t* bits) const {
      return from_halves<kStorage>(kWhole ? hn::LoadU(Halves{}, bits) : load_first(Halves{}, bits, count));
    }
    HWY_INLINE void store(V values, uint16_t* bits) const {
      kWhole ? hn::StoreU(to_halves<kStorage>(values), Halves{}, bits)
             : hn::StoreN(to_halves<kStorage>(values), Halves{}, bits, count);
    }
    HWY_INLINE V load(const T* address) const {
      return kWhole ? hn::LoadU(d, address) : load_first(d, address, count);
    }
    HWY_INLINE void store(V values, T* address) const {
      kWhole ? hn::StoreU(values, d, address) : hn::StoreN(values, d, address, count);
    }
    HWY_INLINE V c(int index) const {
      return kCellsAreColumns ? hn::LoadU(d, static_cast<const T*>(tile.constants[index]) + column)
                              : hn::Set(d, of_row[index]);
    }
    HWY_INLINE V x() const { return kSweep == scale ? load(in(tile.src)) : load(in<Stored>(tile.src)); }
    HWY_INLINE V g() const { return load(in<Stored>(tile.diff_dst)); }
    HWY_INLINE V w() const { return kIsWeighted ? load(in(tile.weights)) : c(4); }
    HWY_INLINE V b() const { return kIsWeighted ? load(in(tile.bias)) : c(3); }
    HWY_INLINE V z() const { return (x() - c(0)) * c(1); }

    HWY_INLINE V value() const {
      if constexpr (kSweep == largest || kSweep == total) {
        return x();
      } else if constexpr (kSweep == exponentials || kSweep == kept_exponentials) {
        return exp_of_negative(x() - c(0));
      } else if constexpr (kSweep == moments) {
        return x() - c(0);
      } else if constexpr (kSweep == products) {
        return x() * g();
      } else if constexpr (kSums == 2) {
        return kIsWeighted ? w() * g() : g();
      } else if constexpr (kSweep == scale) {
        return x() * c(1);
      } else if constexpr (kSweep == softmax) {
        return exp_of_negative(x() - c(0)) * c(1);
      } else if constexpr (kSweep == log_softmax) {
        return x() - c(0) - c(1);
      } else if constexpr (kSweep == normalize || kSweep == weighted_normalize) {
        return hn::MulAdd((x() - c(0) - c(2)) * c(1), w(), b());
      } else if constexpr (kSweep == softmax_gradient) {
        return x() * (g() - c(2));
      } else if constexpr (kSweep == log_softmax_gradient) {
        return hn::NegMulAdd(exp(x()), c(2), g());
      } else if constexpr (kSweep == gradient || kSweep == weighted_gradient) {
        return hn::NegMulAdd(z(), c(3), hn::MulSub(w(), g(), c(2))) * c(1);
      } else {
        return w() * g() * c(1);
      }
    }

    // Stores what is to be stored, and gives the terms of the sums.
    HWY_INLINE Pair run() const {
      __builtin_prefetch(in<Stored>(tile.upcoming), 0, 2);
      if constexpr (kSweep >= softmax_gradient) __builtin_prefetch(in<Stored>(tile.upcoming_diff_dst), 0, 2);
      Pair terms{value(), hn::Zero(d)};
      if constexpr (kSums == 2) terms.second = terms.first * (kSweep == moments ? terms.first : z());
      if constexpr (kStores) {
        kSums == 0 && tile.result_is_dst ? store(terms.first, in<Stored>(tile.result))
                                         : store(terms.first, in(tile.result));
      }
      if constexpr (kWhole) return terms;
      const auto exists = hn::FirstN(d, count);
      return {hn::IfThenElse(exists, terms.first, identity()), hn::IfThenElseZero(exists, terms.second)};
    }
  };

  static HWY_INLINE void run_along(const SweepArguments& tile, int64_t row) {
    const Constants constants = constants_of(tile, row);
    const auto whole = [&](int64_t column)
                           HWY_ATTR { return Place<true>{tile, constants, row, column}.run(); };
    Pair sums{identity(), hn::Zero(d)};
    int64_t column = 0;
    if constexpr (kSums > 0) {
      // Adding neighbours first shortens the chain of dependent additions.
      for (; column + 4 * kWidth <= tile.columns; column += 4 * kWidth) {
        const Pair near = merge(whole(column), whole(column + kWidth));
        sums = merge(sums, merge(near, merge(whole(column + 2 * kWidth), whole(column + 3 * kWidth))));
      }
    }
    for (; column + kWidth <= tile.columns; column += kWidth) sums = merge(sums, whole(column));
    if (const auto rest = static_cast<size_t>(tile.columns - column); rest != 0)
      sums = merge(sums, Place<false>{tile, constants, row, column, rest}.run());

    if constexpr (kSums > 0) {
      T& first = static_cast<T*>(tile.sums[0])[row];
      first = kSweep == largest ? std::max(first, hn::ReduceMax(d, sums.first))
                                : first + hn::ReduceSum(d, sums.first);
    }
    if constexpr (kSums > 1) static_cast<T*>(tile.sums[1])[row] += hn::ReduceSum(d, sums.second);
  }

  template <bool kWhole, int kRows>
  static HWY_INLINE void add_rows(const SweepArguments& tile, const Constants (&constants)[kRows],
                                  int64_t row, int64_t column) {
    const auto count = static_cast<size_t>(tile.columns - column);
    const Place<kWhole> top{tile, constants[0], row, column, count};
    Pair sums = top.run();
    HWY_UNROLL(4)
    for (int step = 1; step < kRows; ++step)
      sums = merge(sums, Place<kWhole>{tile, constants[step], row + step, column, count}.run());
    T* const first = static_cast<T*>(tile.sums[0]) + column;
    T* const second = static_cast<T*>(tile.sums[1]) + column;
    sums = merge(sums, {top.load(first), kSums > 1 ? top.load(second) : hn::Zero(d)});
    top.store(sums.first, first);
    if constexpr (kSums > 1) top.store(sums.second, second);
  }

  template <int kRows>
  static HWY_INLINE void add_band(const SweepArguments& tile, int64_t row) {
    Constants constants[kRows];
    for (int step = 0; step < kRows; ++step) constants[step] = constants_of(tile, row + step);
    int64_t column = 0;
    for (; column + kWidth <= tile.columns; column += kWidth) add_rows<true>(tile, constants, row, column);
    if (column < tile.columns) add_rows<false>(tile, constants, row, column);
  }

  static HWY_INLINE void sum_down_columns(const SweepArguments& tile) {
    int64_t row = 0;
    for (; row + 4 <= tile.rows; row += 4) add_band<4>(tile, row);
    for (; row < tile.rows; ++row) add_band<1>(tile, row);
  }
};

template <class T, Storage kStorage, size_t... kSweep>
SweepKernel kernel_at(Sweep sweep, bool cells_are_columns, std::index_sequence<kSweep...> /*all*/) {
  static constexpr std::array kDown{&Sweeper<T, kStorage, static_cast<Sweep>(kSweep), true>::run...};
  static constexpr std::array kAlong{&Sweeper<T, kStorage, static_cast<Sweep>(kSweep), false>::run...};
  return (cells_are_columns ? kDown : kAlong).at(static_cast<size_t>(sweep));
}

template <class T>
SweepKernel sweep_of(Storage storage, Sweep sweep, bool cells_are_columns) {
  constexpr std::make_index_sequence<static_cast<size_t>(Sweep::weighted_fixed_gradient) + 1> kAll;
  if constexpr (kConvertsHalves<T>) {
    if (storage == Storage::bf16) return kernel_at<T, Storage::bf16>(sweep, cells_are_columns, kAll);
    if (storage == Storage::f16) return kernel_at<T, Storage::f16>(sweep, cells_are_columns, kAll);
  }
  return kernel_at<T, Storage::plain>(sweep, cells_are_columns, kAll);
}

SweepKernel find_sweep(Domain domain, Storage storage, Sweep sweep, bool cells_are_columns) {
  return (domain == Domain::f32 ? sweep_of<float> : sweep_of<double>)(storage, sweep, cells_are_columns);
}

}  // namespace
}  // namespace fuseprim::impl::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace fuseprim::impl::cpu {

SweepKernel sweep_kernel(Domain domain, Storage storage, Sweep sweep, bool cells_are_columns) {
  return FUSEPRIM_FOR_TARGET(find_sweep)(domain, storage, sweep, cells_are_columns);
}

}  // namespace fuseprim::impl::cpu
#endif
