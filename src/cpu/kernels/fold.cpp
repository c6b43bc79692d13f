#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/fold.cpp"  // NOLINT(bugprone-suspicious-include)
#include <hwy/foreach_target.h>

#include <cmath>

#include "cpu/kernels/folding-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace fuseprim::impl::cpu::HWY_NAMESPACE {
namespace {

template <class T>
int64_t find(const void* run, int64_t step, int64_t count, const void* wanted) {
  const Tag<T> d;
  const T* values = static_cast<const T*>(run);
  const T value = *static_cast<const T*>(wanted);
  int64_t index = 0;
  for (; step == 1 && index + kLanes<T> <= count; index += kLanes<T>) {
    const Vector<T> some = hn::LoadU(d, values + index);
    auto matches = some == hn::Set(d, value);
    if constexpr (hwy::IsFloat<T>()) matches = hn::Or(matches, hn::IsNaN(some));
    if (!hn::AllFalse(d, matches)) return index + static_cast<int64_t>(hn::FindKnownFirstTrue(d, matches));
  }
  while (index < count - 1 && values[index * step] != value && !std::isnan(values[index * step])) ++index;
  return index;
}

template <class T, Fold kFold, Storage kStorage = Storage::plain>
struct Folder : Folding<T, kFold> {
  using Folding<T, kFold>::identity;
  using Folding<T, kFold>::merge;
  using Folding<T, kFold>::start;
  using V = Vector<T>;
  using Stored = std::conditional_t<kStorage == Storage::plain, T, uint16_t>;
  static constexpr int64_t kWidth = kLanes<T>;
  static constexpr int kChains = 4;  // independent accumulators, to hide latency

  static HWY_INLINE V take(V total, V values) {
    if constexpr (kFold == Fold::sum_of_squares) return hn::MulAdd(values, values, total);
    if constexpr (kFold == Fold::sum_of_magnitudes || kFold == Fold::max_magnitude)
      return merge(total, hn::Abs(values));
    return merge(total, values);
  }

  static HWY_INLINE V fetch(const Stored* values, int64_t bytes_ahead) {
    __builtin_prefetch(reinterpret_cast<const char*>(values) + bytes_ahead);
    if constexpr (kStorage == Storage::plain) {
      return hn::LoadU(Tag<T>{}, values);
    } else {
      return from_halves<kStorage>(hn::LoadU(Halves{}, values));
    }
  }

  // The other lanes hold the identity.
  static HWY_INLINE V fetch_first(const Stored* values, int64_t count, int64_t bytes_ahead) {
    __builtin_prefetch(reinterpret_cast<const char*>(values) + bytes_ahead);
    V some;
    if constexpr (kStorage == Storage::plain) {
      some = load_first(Tag<T>{}, values, count);
    } else {
      some = from_halves<kStorage>(load_first(Halves{}, values, count));
    }
    return identity() == 0 ? some : hn::IfThenElse(hn::FirstN(Tag<T>{}, count), some, start());
  }

  // Leaves the total in the first lane.
  template <class Part>
  static HWY_INLINE auto merge_lanes(Part totals) {
    using D = hn::DFromV<Part>;
    if constexpr (hn::MaxLanes(D{}) == 1) {
      return totals;
    } else {
      return merge_lanes(merge(hn::LowerHalf(hn::Half<D>{}, totals), hn::UpperHalf(hn::Half<D>{}, totals)));
    }
  }

  static void reset(void* totals, int64_t count) { std::fill_n(static_cast<T*>(totals), count, identity()); }

  // Each of kRows rows gets an equal share of the lanes, in order, for its partial totals.
  template <int64_t kRows>
  static HWY_INLINE V fold_short_rows(const Stored* run, int64_t pitch, int64_t columns) {
    const Tag<T> d;
    if constexpr (kRows == 1) {
      V total = start();
      int64_t column = 0;
      for (; column + kWidth < columns; column += kWidth)
        total = take(total, fetch(run + column, kPrefetchBytes));
      return take(total, fetch_first(run + column, columns - column, kPrefetchBytes));
    } else {
      const V low = fold_short_rows<kRows / 2>(run, pitch, columns);
      const V high = fold_short_rows<kRows / 2>(run + kRows / 2 * pitch, pitch, columns);
      return merge(hn::ConcatEven(d, high, low), hn::ConcatOdd(d, high, low));
    }
  }

  static void along_rows(const void* values, int64_t pitch, int64_t rows, int64_t columns, void* totals) {
    const Tag<T> d;
    const hn::CappedTag<T, 1> single;
    int64_t row = 0;
    // Merging the lanes of one short row would cost more than reading it.
    for (; sizeof(T) > 1 && columns <= 2 * kChains * kWidth && row + kWidth <= rows; row += kWidth) {
      T* const results = static_cast<T*>(totals) + row;
      const V folded =
          fold_short_rows<kWidth>(static_cast<const Stored*>(values) + row * pitch, pitch, columns);
      hn::StoreU(merge(hn::LoadU(d, results), folded), d, results);
    }
    for (; row < rows; ++row) {
      const Stored* run = static_cast<const Stored*>(values) + row * pitch;
      V total = start();
      int64_t column = 0;
      if (columns >= kChains * kWidth) {
        V chains[kChains] = {total, total, total, total};
        for (; column + kChains * kWidth <= columns; column += kChains * kWidth) {
          for (int chain = 0; chain < kChains; ++chain) {
            chains[chain] = take(chains[chain], fetch(run + column + chain * kWidth, kPrefetchBytes));
          }
        }
        total = merge(merge(chains[0], chains[1]), merge(chains[2], chains[3]));
      }
      for (; column + kWidth <= columns; column += kWidth)
        total = take(total, fetch(run + column, kPrefetchBytes));
      if (column < columns) total = take(total, fetch_first(run + column, columns - column, kPrefetchBytes));
      T* result = static_cast<T*>(totals) + row;
      hn::StoreU(merge(hn::LoadU(single, result), merge_lanes(total)), single, result);
    }
  }

  static void down_wide_columns(const Stored* values, int64_t pitch, int64_t rows, int64_t columns,
                                T* totals) {
    const Tag<T> d;
    // Long rows are followed along, and short ones into the rows that come next.
    const int64_t ahead =
        columns * sizeof(Stored) > kPrefetchBytes ? 8 * kCacheLine : rows * pitch * int64_t{sizeof(Stored)};
    int64_t column = 0;
    for (; column + kChains * kWidth <= columns; column += kChains * kWidth) {
      V chains[kChains] = {start(), start(), start(), start()};
      for (int64_t row = 0; row < rows; ++row) {
        for (int chain = 0; chain < kChains; ++chain) {
          chains[chain] = take(chains[chain], fetch(values + row * pitch + column + chain * kWidth, ahead));
        }
      }
      for (int chain = 0; chain < kChains; ++chain) {
        T* result = totals + column + chain * kWidth;
        hn::StoreU(merge(hn::LoadU(d, result), chains[chain]), d, result);
      }
    }
    for (; column < columns; column += kWidth) {
      const int64_t count = std::min(kWidth, columns - column);
      V total = start();
      for (int64_t row = 0; row < rows; ++row)
        total = take(total, fetch_first(values + row * pitch + column, count, ahead));
      hn::StoreN(merge(load_first(d, totals + column, count), total), d, totals + column, count);
    }
  }

  static void down_columns(const void* matrix, int64_t pitch, int64_t rows, int64_t columns, void* results) {
    const auto* values = static_cast<const Stored*>(matrix);
    T* totals = static_cast<T*>(results);
    // Short dense rows are read several at a time, as one row of whole vectors.
    if (pitch == columns && columns < kChains * kWidth && rows >= 4 * kWidth) {
      constexpr bool kIsSum = kFold == Fold::sum_of_magnitudes || kFold == Fold::sum_of_squares;
      const int64_t joined = kWidth * columns;
      T partial[kChains * kWidth * kWidth];
      reset(partial, joined);
      down_wide_columns(values, joined, rows / kWidth, joined, partial);
      Folder<T, (kIsSum ? Fold::sum : kFold)>::down_wide_columns(partial, columns, kWidth, columns, totals);
      values += rows / kWidth * joined;
      rows %= kWidth;
    }
    down_wide_columns(values, pitch, rows, columns, totals);
  }

  static constexpr FoldKernels kKernels{&reset, &down_columns, &along_rows, &find<T>};
};

template <class T>
FoldKernels folds_of(Fold fold) {
  switch (fold) {
    case Fold::sum: return Folder<T, Fold::sum>::kKernels;
    case Fold::product: return Folder<T, Fold::product>::kKernels;
    case Fold::min: return Folder<T, Fold::min>::kKernels;
    case Fold::max: return Folder<T, Fold::max>::kKernels;
    case Fold::sum_of_magnitudes: return Folder<T, Fold::sum_of_magnitudes>::kKernels;
    case Fold::max_magnitude: return Folder<T, Fold::max_magnitude>::kKernels;
    default: return Folder<T, Fold::sum_of_squares>::kKernels;
  }
}

template <class T>
FoldKernels extremes_of(Fold fold) {
  return fold == Fold::min ? Folder<T, Fold::min>::kKernels : Folder<T, Fold::max>::kKernels;
}

FoldKernels find_folds(DataType type, Fold fold) {
  if constexpr (kConvertsHalves<float>) {
    if (type == fuseprim_bf16) return Folder<float, Fold::sum, Storage::bf16>::kKernels;
    if (type == fuseprim_f16) return Folder<float, Fold::sum, Storage::f16>::kKernels;
  }
  switch (type) {
    case fuseprim_s8: return extremes_of<int8_t>(fold);
    case fuseprim_u8: return extremes_of<uint8_t>(fold);
    case fuseprim_s32: return extremes_of<int32_t>(fold);
    case fuseprim_s64: return folds_of<int64_t>(fold);
    case fuseprim_f32: return folds_of<float>(fold);
    default: return folds_of<double>(fold);
  }
}

}  // namespace
}  // namespace fuseprim::impl::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace fuseprim::impl::cpu {

Fold fold_of(fuseprim_reduction_alg_t alg) {
  switch (alg) {
    case fuseprim_reduction_product: return Fold::product;
    case fuseprim_reduction_min:
    case fuseprim_reduction_argmin: return Fold::min;
    case fuseprim_reduction_max:
    case fuseprim_reduction_argmax: return Fold::max;
    case fuseprim_reduction_l1: return Fold::sum_of_magnitudes;
    case fuseprim_reduction_l2: return Fold::sum_of_squares;
    case fuseprim_reduction_abs_max: return Fold::max_magnitude;
    default: return Fold::sum;
  }
}

FoldKernels fold_kernels(DataType type, Fold fold) { return FUSEPRIM_FOR_TARGET(find_folds)(type, fold); }

}  // namespace fuseprim::impl::cpu
#endif
