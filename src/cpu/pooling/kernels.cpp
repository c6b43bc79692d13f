#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/pooling/kernels.cpp"  // NOLINT(bugprone-suspicious-include)
#include <hwy/foreach_target.h>

#include "cpu/kernels/vector-inl.hpp"
#include "cpu/pooling/along_rows-inl.hpp"
#include "cpu/pooling/kernels.hpp"

HWY_BEFORE_NAMESPACE();
namespace fuseprim::impl::cpu::HWY_NAMESPACE {
namespace {

// Combines one window for `kCount` vectors of lanes. If they are not whole, the row's lanes fill part of one.
template <class D, Combine kCombine, bool kWritesIndices, int kCount, bool kIsWhole>
class Gather {
 public:
  static HWY_INLINE void run(const WindowRow& row, int64_t column, int64_t lane) {
    const Taps taps = row.columns[column];
    Gather gather(row, kWritesIndices ? first_tap(row, taps) : row.first_position + column, lane);
    for (const Line& line : row.lines) {
      for (int64_t tap = 0; tap < taps.count; ++tap) gather.take(line, taps, tap);
    }
    gather.finish(taps, column);
  }

 private:
  using T = hn::TFromD<D>;
  using V = hn::Vec<D>;
  using Indices = hn::RebindToSigned<D>;
  using Index = hn::TFromD<Indices>;
  static constexpr int64_t kWidth = hn::MaxLanes(D{});

  static HWY_INLINE int64_t first_tap(const WindowRow& row, const Taps& taps) {
    return row.lines.empty() || taps.count == 0 ? -1 : row.lines[0].position + taps.first;
  }

  HWY_INLINE Gather(const WindowRow& row, int64_t position, int64_t lane) : row_(row), lane_(lane) {
    using Limits = std::numeric_limits<T>;
    constexpr T kLowest = Limits::has_infinity ? -Limits::infinity() : Limits::lowest();
#pragma GCC unroll 4
    for (int part = 0; part < kCount; ++part) {
      totals_[part] = hn::Set(D{}, kCombine == Combine::max ? kLowest : T{});
      indices_[part] = hn::Set(Indices{}, static_cast<Index>(position));
    }
  }

  template <class Of>
  HWY_INLINE hn::Vec<Of> load(Of d, const void* tensor, int64_t offset) const {
    const auto* const from = static_cast<const hn::TFromD<Of>*>(tensor) + offset + lane_;
    return kIsWhole ? hn::LoadU(d, from) : load_first(d, from, row_.lanes - lane_);
  }

  template <class Of>
  HWY_INLINE void store(hn::Vec<Of> values, Of d, void* tensor, int64_t offset) const {
    auto* const to = static_cast<hn::TFromD<Of>*>(tensor) + offset + lane_;
    kIsWhole ? hn::StoreU(values, d, to) : hn::StoreN(values, d, to, row_.lanes - lane_);
  }

  HWY_INLINE void take(const Line& line, const Taps& taps, int64_t tap) {
    const int64_t column = taps.first + tap * row_.step;
#pragma GCC unroll 4
    for (int part = 0; part < kCount; ++part) {
      const int64_t offset = line.offset + column * row_.source_pitch + part * kWidth;
      const V values = load(D{}, row_.source, offset);
      V& total = totals_[part];
      if constexpr (kWritesIndices) {
        // The first maximum stays, and the last NaN.
        auto wins = values > total;
        if constexpr (hwy::IsFloat<T>()) wins = hn::Or(wins, hn::IsNaN(values));
        total = hn::IfThenElse(wins, values, total);
        indices_[part] =
            hn::IfThenElse(hn::RebindMask(Indices{}, wins),
                           hn::Set(Indices{}, static_cast<Index>(line.position + column)), indices_[part]);
      } else if constexpr (kCombine == Combine::max) {
        total = maximum(total, values);
      } else if constexpr (kCombine == Combine::weighted) {
        total = hn::MulAdd(values, like(total, line.weight * row_.weights[taps.first_weight + tap]), total);
      } else if constexpr (kCombine == Combine::matched) {
        const auto matches = load(Indices{}, row_.indices, offset) == indices_[part];
        total += hn::IfThenElseZero(hn::RebindMask(D{}, matches), values);
      } else {
        total += values;
      }
    }
  }

  HWY_INLINE void finish(const Taps& taps, int64_t column) const {
#pragma GCC unroll 4
    for (int part = 0; part < kCount; ++part) {
      V total = totals_[part];
      if constexpr (kCombine == Combine::mean) {
        const auto divisor = static_cast<T>(row_.divisor * taps.divisor);
        total = row_.divides ? total / hn::Set(D{}, divisor) : total * hn::Set(D{}, 1 / divisor);
      }
      store(finished(total, row_.clamp), D{}, row_.results, column * row_.results_pitch + part * kWidth);
      if constexpr (kWritesIndices)
        store(indices_[part], Indices{}, row_.indices, column * row_.indices_pitch + part * kWidth);
    }
  }

  const WindowRow& row_;
  int64_t lane_;
  V totals_[kCount];
  hn::Vec<Indices> indices_[kCount];
};

// The usual window of linear resampling is so small that loops over it would cost more than its values.
template <class T>
HWY_INLINE void blend_corners(const WindowRow& row, int64_t column) {
  const Tag<T> d;
  const Taps taps = row.columns[column];
  const T* corners[4];
  Vector<T> weights[4];
#pragma GCC unroll 4
  for (int corner = 0; corner < 4; ++corner) {
    const Line& line = row.lines[corner / 2];
    corners[corner] = static_cast<const T*>(row.source) +
                      (line.offset + (taps.first + corner % 2 * row.step) * row.source_pitch);
    weights[corner] = hn::Set(d, static_cast<T>(line.weight * row.weights[taps.first_weight + corner % 2]));
  }
  const auto blend = [&](const auto& load) HWY_ATTR {
    Vector<T> total = hn::Zero(d);
#pragma GCC unroll 4
    for (int corner = 0; corner < 4; ++corner)
      total = hn::MulAdd(load(corners[corner]), weights[corner], total);
    return finished(total, row.clamp);
  };
  T* const results = static_cast<T*>(row.results) + column * row.results_pitch;
  if (row.lanes < kLanes<T>) {
    return hn::StoreN(blend([&](const T* from) HWY_ATTR { return load_first(d, from, row.lanes); }), d,
                      results, row.lanes);
  }
  for (int64_t next = 0; next < row.lanes; next += kLanes<T>) {
    const int64_t lane = std::min(next, row.lanes - kLanes<T>);
    hn::StoreU(blend([&](const T* from) HWY_ATTR { return hn::LoadU(d, from + lane); }), d, results + lane);
  }
}

// The loops over a window hold too few loads in flight to keep the memory busy.
HWY_INLINE void fetch_ahead(const WindowRow& row, int64_t column, int64_t size) {
  const auto fetch = [](const char* first, int64_t bytes) {
    for (int64_t byte = 0; byte < bytes; byte += kCacheLine) __builtin_prefetch(first + byte, 0, 2);
  };
  fetch(row.upcoming.data + column * row.upcoming.pitch, row.upcoming.length);
  const Taps& taps = row.columns[column];
  const int64_t next =
      column + 1 < std::ssize(row.columns) ? row.columns[column + 1].first : taps.first + taps.count;
  const int64_t bytes = std::min(next - taps.first, taps.count) * row.lanes * size;
  for (const Line& line : row.lines) {
    if (!line.is_cold) continue;
    fetch(
        static_cast<const char*>(row.source) + (line.offset + taps.first * row.lanes) * size + kPrefetchBytes,
        bytes);
  }
}

template <class T, Combine kCombine, bool kWritesIndices = false>
void gather_row(const WindowRow& given) {
  // A copy, which the stores cannot alias.
  const WindowRow row = given;
  const int64_t columns = std::ssize(row.columns);
  if constexpr (std::is_same_v<T, float> && kLanes<T> > 4) {
    // A wide vector would straddle cache lines for the few channels of an image.
    if (row.lanes <= 4) {
      for (int64_t column = 0; column < columns; ++column)
        Gather<hn::Full128<T>, kCombine, kWritesIndices, 1, false>::run(row, column, 0);
      return;
    }
  }
  for (int64_t column = 0; column < columns; ++column) {
    fetch_ahead(row, column, sizeof(T));
    if constexpr (kCombine == Combine::weighted) {
      if (row.lines.size() == 2 && row.columns[column].count == 2) {
        blend_corners<T>(row, column);
        continue;
      }
    }
    int64_t lane = 0;
    if constexpr (sizeof(T) <= 4) {
      for (; lane + 4 * kLanes<T> <= row.lanes; lane += 4 * kLanes<T>)
        Gather<Tag<T>, kCombine, kWritesIndices, 4, true>::run(row, column, lane);
    }
    for (; lane + 2 * kLanes<T> <= row.lanes; lane += 2 * kLanes<T>)
      Gather<Tag<T>, kCombine, kWritesIndices, 2, true>::run(row, column, lane);
    if (lane + kLanes<T> <= row.lanes) {
      Gather<Tag<T>, kCombine, kWritesIndices, 1, true>::run(row, column, lane);
      lane += kLanes<T>;
    }
    // The last vector overlaps the one before, if there is one.
    if (lane == 0) {
      Gather<Tag<T>, kCombine, kWritesIndices, 1, false>::run(row, column, 0);
    } else if (lane < row.lanes) {
      Gather<Tag<T>, kCombine, kWritesIndices, 1, true>::run(row, column, row.lanes - kLanes<T>);
    }
  }
}

template <class T>
void stretches_of(std::span<int32_t> offsets, const int32_t* counts, std::vector<Stretch>& stretches) {
  const hn::Rebind<int32_t, Tag<T>> d;
  constexpr int32_t kNone = std::numeric_limits<int32_t>::max();
  stretches.resize(offsets.size() / kLanes<T>);
  for (size_t first = 0; first < offsets.size(); first += kLanes<T>) {
    const auto taps = hn::LoadU(d, counts + first);
    const auto is_empty = taps == hn::Zero(d);
    const auto given = hn::LoadU(d, &offsets[first]);
    const int32_t begin = hn::ReduceMin(d, hn::IfThenElse(is_empty, hn::Set(d, kNone), given));
    const auto own = hn::IfThenZeroElse(is_empty, given - hn::Set(d, begin));
    hn::StoreU(own, d, &offsets[first]);
    const int32_t most_taps = hn::ReduceMax(d, taps);
    const bool has_equal_counts = most_taps > 0 && hn::AllTrue(d, taps == hn::Set(d, most_taps));
    const int64_t vectors = std::min<int64_t>(hn::ReduceMax(d, own) / kLanes<T>, Stretch::kMostVectors) + 1;
    stretches[first / kLanes<T>] = {begin == kNone ? 0 : begin, most_taps, static_cast<uint8_t>(vectors),
                                    has_equal_counts,
                                    has_equal_counts && hn::AllTrue(d, own == hn::Iota(d, 0))};
  }
}

auto stretch_finder(DataType type) {
  return type == fuseprim_f64 ? &stretches_of<double> : &stretches_of<float>;
}

template <class T>
ColumnKernel column_kernel_for(Combine combine) {
  switch (combine) {
    case Combine::max: return &AlongRows<T, Combine::max>::run;
    case Combine::mean: return &AlongRows<T, Combine::mean>::run;
    case Combine::weighted: return &AlongRows<T, Combine::weighted>::run;
    default: return &AlongRows<T, Combine::sum>::run;
  }
}

ColumnKernel find_column_kernel(DataType type, Combine combine) {
  return type == fuseprim_f64 ? column_kernel_for<double>(combine) : column_kernel_for<float>(combine);
}

template <class T>
LaneKernel kernel_for(Combine combine, bool writes_indices) {
  if constexpr (hwy::IsFloat<T>()) {
    if (combine == Combine::mean) return &gather_row<T, Combine::mean>;
    if (combine == Combine::weighted) return &gather_row<T, Combine::weighted>;
  }
  if (combine == Combine::sum) return &gather_row<T, Combine::sum>;
  if (combine == Combine::matched) return &gather_row<T, Combine::matched>;
  return writes_indices ? &gather_row<T, Combine::max, true> : &gather_row<T, Combine::max>;
}

LaneKernel find_lane_kernel(DataType type, Combine combine, bool writes_indices) {
  switch (type) {
    case fuseprim_s8: return &gather_row<int8_t, Combine::max>;
    case fuseprim_u8: return &gather_row<uint8_t, Combine::max>;
    case fuseprim_bf16:
    case fuseprim_f16: return &gather_row<int16_t, Combine::max>;
    case fuseprim_s64: return kernel_for<int64_t>(combine, writes_indices);
    case fuseprim_f32: return kernel_for<float>(combine, writes_indices);
    default: return kernel_for<double>(combine, writes_indices);
  }
}

}  // namespace
}  // namespace fuseprim::impl::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace fuseprim::impl::cpu {

LaneKernel lane_kernel(DataType type, Combine combine, bool writes_indices) {
  return FUSEPRIM_FOR_TARGET(find_lane_kernel)(type, combine, writes_indices);
}

ColumnKernel column_kernel(DataType type, Combine combine) {
  return FUSEPRIM_FOR_TARGET(find_column_kernel)(type, combine);
}

void find_stretches(DataType type, std::span<int32_t> offsets, const int32_t* counts,
                    std::vector<Stretch>& stretches) {
  FUSEPRIM_FOR_TARGET(stretch_finder)(type)(offsets, counts, stretches);
}

}  // namespace fuseprim::impl::cpu
#endif
