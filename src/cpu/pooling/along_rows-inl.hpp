// Included once per Highway target.
#if defined(FUSEPRIM_CPU_ALONG_ROWS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef FUSEPRIM_CPU_ALONG_ROWS_INL
#undef FUSEPRIM_CPU_ALONG_ROWS_INL
#else
#define FUSEPRIM_CPU_ALONG_ROWS_INL
#endif

#include "cpu/kernels/vector-inl.hpp"
#include "cpu/pooling/kernels.hpp"

HWY_BEFORE_NAMESPACE();
namespace fuseprim::impl::cpu::HWY_NAMESPACE {

template <class V>
HWY_INLINE V finished(V values, const std::optional<Clamp>& clamp) {
  if constexpr (kIsF32<V>) {
    if (clamp) return clamped(values, clamp->low, clamp->high);
  }
  return values;
}

// The kernel for a WindowTile.
template <class T, Combine kCombine>
class AlongRows {
 public:
  static void run(const WindowTile& given) {
    const WindowTile tile = given;
    const int64_t rows = std::ssize(tile.rows.taps);
    int64_t row = 0;
    for (; row + kBand <= rows; row += kBand) run_band<kBand>(tile, row);
    for (; row < rows; ++row) run_band<1>(tile, row);
  }

 private:
  using V = Vector<T>;
  using Integers = hn::RebindToSigned<Tag<T>>;

  static constexpr Tag<T> d{};
  static constexpr int64_t kWidth = kLanes<T>;
  static constexpr int kBand = 4;  // rows that share their masks and weights
  static constexpr int64_t kLongLine = 16 * kWidth;
  static constexpr int64_t kAhead = kPrefetchBytes / sizeof(T);
  // A shuffle reads past the end, into lanes that it does not keep.
  static constexpr int64_t kPitch = WindowTile::longest_line(sizeof(T)) + Stretch::kMostVectors * kGroup;
  static constexpr int kDense = 0, kFar = Stretch::kMostVectors + 1;  // in place of a count of vectors

  template <int kRows>
  using Lines = const T* [kRows];

  static HWY_INLINE V identity() { return hn::Set(d, kCombine == Combine::max ? -kInfinity : 0); }
  static HWY_INLINE V combine(V total, V values, V weights) {
    if constexpr (kCombine == Combine::max) return maximum(total, values);
    return kCombine == Combine::weighted ? hn::MulAdd(values, weights, total) : total + values;
  }
  static HWY_INLINE double weight(const OuterTaps& axis, const Taps& taps, int64_t tap) {
    return kCombine == Combine::weighted ? axis.weights[taps.first_weight + tap] : 1;
  }

  // Several whole vectors, of which those past the end move back, or the only part of one.
  template <int kCount>
  static HWY_INLINE void combine_lines(const WindowTile& tile, const Taps& rows, int64_t first, T* combined) {
    const Taps& layers = tile.layers.taps[0];
    V totals[kCount];
    int64_t at[kCount];
#pragma GCC unroll 4
    for (int part = 0; part < kCount; ++part) {
      totals[part] = identity();
      at[part] = kCount == 1 ? 0 : std::min(first + part * kWidth, tile.line_length - kWidth);
    }
    for (int64_t layer = 0; layer < layers.count; ++layer) {
      const int64_t plane = tile.origin + (layers.first + layer * tile.layers.step) * tile.layers.stride;
      for (int64_t row = 0; row < rows.count; ++row) {
        const T* const line = static_cast<const T*>(tile.source) +
                              (plane + (rows.first + row * tile.rows.step) * tile.rows.stride);
        const V weights = like(V{}, weight(tile.layers, layers, layer) * weight(tile.rows, rows, row));
#pragma GCC unroll 4
        for (int part = 0; part < kCount; ++part) {
          __builtin_prefetch(line + at[part] + kAhead, 0, 2);
          const V values =
              kCount == 1 ? load_first(d, line, tile.line_length) : hn::LoadU(d, line + at[part]);
          totals[part] = combine(totals[part], values, weights);
        }
      }
    }
#pragma GCC unroll 4
    for (int part = 0; part < kCount; ++part) hn::StoreU(totals[part], d, combined + at[part]);
  }

  static HWY_INLINE hn::Vec<Integers> load_integers(const int32_t* from) {
    const auto values = hn::LoadU(hn::Rebind<int32_t, Integers>{}, from);
    if constexpr (sizeof(T) == sizeof(int32_t)) {
      return values;
    } else {
      return hn::PromoteTo(Integers{}, values);
    }
  }

  template <int kCount>
  static HWY_INLINE V pick(const V* parts, hn::Vec<Integers> offsets) {
    if constexpr (kCount == 1) {
      return hn::TableLookupLanes(parts[0], hn::IndicesFromVec(d, offsets));
    } else if constexpr (kCount == 2) {
      return hn::TwoTablesLookupLanes(d, parts[0], parts[1], hn::IndicesFromVec(d, offsets));
    } else {
      return hn::IfThenElse(hn::RebindMask(d, offsets < like(offsets, 2 * kWidth)),
                            pick<2>(parts, offsets & like(offsets, 2 * kWidth - 1)),
                            pick<kCount - 2>(parts + 2, offsets & like(offsets, (kCount - 2) * kWidth - 1)));
    }
  }

  // Equal windows are combined at every position, so that only their results need shuffles.
  template <int kCount, int kRows>
  static HWY_INLINE void combine_then_pick(const ElementTaps& taps, int64_t first, const Lines<kRows>& lines,
                                           V (&totals)[kRows]) {
    const Stretch stretch = taps.stretches[first / kWidth];
    const auto offsets = load_integers(taps.offsets + first);
#pragma GCC unroll 4
    for (int row = 0; row < kRows; ++row) {
      const T* from = lines[row] + stretch.begin;
      V parts[kCount];
#pragma GCC unroll 4
      for (int part = 0; part < kCount; ++part) {
        const V values = hn::LoadU(d, from + part * kWidth);
        parts[part] = kCombine == Combine::max ? values : identity() + values;
      }
      for (int32_t tap = 1; tap < stretch.most_taps; ++tap) {
        from += taps.distance;
#pragma GCC unroll 4
        for (int part = 0; part < kCount; ++part)
          parts[part] = combine(parts[part], hn::LoadU(d, from + part * kWidth), identity());
      }
      totals[row] = pick<kCount>(parts, offsets);
    }
  }

  template <int kCount, int kRows>
  static HWY_INLINE void pick_then_combine(const ElementTaps& taps, int64_t first, const Lines<kRows>& lines,
                                           V (&totals)[kRows]) {
    const Stretch stretch = taps.stretches[first / kWidth];
    const auto counts = load_integers(taps.counts + first);
    const auto offsets = load_integers(taps.offsets + first);
#pragma GCC unroll 4
    for (V& total : totals) total = identity();
    for (int32_t tap = 0; tap < stretch.most_taps; ++tap) {
      const auto exists = hn::RebindMask(d, hn::Set(Integers{}, tap) < counts);
      const V weights =
          kCombine == Combine::weighted
              ? hn::LoadU(d, static_cast<const T*>(taps.factors) + tap * taps.padded_size + first)
              : identity();
#pragma GCC unroll 4
      for (int row = 0; row < kRows; ++row) {
        const T* const from = lines[row] + stretch.begin + tap * taps.distance;
        V values;
        if constexpr (kCount == kFar) {
          values = hn::MaskedGatherIndex(exists, d, from, offsets);
        } else if constexpr (kCount == kDense) {
          values = hn::LoadU(d, from);
        } else {
          const V parts[] = {hn::LoadU(d, from), hn::LoadU(d, from + (kCount - 1) * kWidth)};
          values = pick<kCount>(parts, offsets);
        }
        if constexpr (kCount != kDense) values = hn::IfThenElse(exists, values, identity());
        totals[row] = combine(totals[row], values, weights);
      }
    }
  }

  template <int kRows>
  static HWY_INLINE void combine_columns(const ElementTaps& taps, int64_t first, const Lines<kRows>& lines,
                                         V (&totals)[kRows]) {
    const Stretch stretch = taps.stretches[first / kWidth];
    if (stretch.is_dense) return pick_then_combine<kDense>(taps, first, lines, totals);
    if constexpr (kCombine != Combine::weighted) {
      switch (stretch.has_equal_counts ? stretch.vectors : kFar) {
        case 2: return combine_then_pick<2>(taps, first, lines, totals);
        case 3: return combine_then_pick<3>(taps, first, lines, totals);
        case 4: return combine_then_pick<4>(taps, first, lines, totals);
        default: break;
      }
    }
    switch (stretch.vectors) {
      case 1: return pick_then_combine<1>(taps, first, lines, totals);
      case 2: return pick_then_combine<2>(taps, first, lines, totals);
      default: return pick_then_combine<kFar>(taps, first, lines, totals);
    }
  }

  template <int kRows>
  static HWY_INLINE void run_band(const WindowTile& tile, int64_t first_row) {
    alignas(kCacheLine) T buffer[kRows][kPitch];
    const Taps* const rows = &tile.rows.taps[first_row];
    const Taps& layers = tile.layers.taps[0];
    // A lone line needs no combining, and is read where it lies until a shuffle would pass its end.
    const bool reads_source =
        kCombine != Combine::weighted && layers.count == 1 && tile.line_length >= kLongLine &&
        std::all_of(rows, rows + kRows, [](const Taps& taps) { return taps.count == 1; });
    Lines<kRows> sources = {};
    Lines<kRows> lines;
    for (int row = 0; row < kRows; ++row) {
      lines[row] = buffer[row];
      if (reads_source) {
        sources[row] = static_cast<const T*>(tile.source) +
                       (tile.origin + layers.first * tile.layers.stride + rows[row].first * tile.rows.stride);
      } else if (tile.line_length < kWidth) {
        combine_lines<1>(tile, rows[row], 0, buffer[row]);
      } else {
        for (int64_t first = 0; first < tile.line_length; first += 4 * kWidth)
          combine_lines<4>(tile, rows[row], first, buffer[row]);
      }
    }
    for (int64_t first = 0; first < tile.row_length; first += kWidth) {
      if (reads_source) {
        const Stretch stretch = tile.elements.stretches[first / kWidth];
        const bool is_inside =
            stretch.begin + (stretch.most_taps - 1) * tile.elements.distance + stretch.vectors * kWidth <=
            tile.line_length;
        for (int row = 0; row < kRows; ++row) {
          __builtin_prefetch(sources[row] + stretch.begin + kAhead / kRows);
          lines[row] = is_inside ? sources[row] : buffer[row];
          if (!is_inside)
            std::copy(sources[row] + stretch.begin, sources[row] + tile.line_length,
                      buffer[row] + stretch.begin);
        }
      }
      V totals[kRows];
      combine_columns(tile.elements, first, lines, totals);
      const int64_t left = tile.row_length - first;
#pragma GCC unroll 4
      for (int row = 0; row < kRows; ++row) {
        V total = totals[row];
        if constexpr (kCombine == Combine::mean) {
          total /= hn::LoadU(d, static_cast<const T*>(tile.elements.factors) + first) *
                   like(total, tile.layers.taps[0].divisor * rows[row].divisor);
        }
        total = finished(total, tile.clamp);
        T* const results = static_cast<T*>(tile.results) + (first_row + row) * tile.results_pitch + first;
        for (const UpcomingRows& next : tile.upcoming) {
          if (first * sizeof(T) % kCacheLine == 0)
            __builtin_prefetch(next.data + (first_row + row) * next.pitch + first * next.element_size, 0, 2);
        }
        left >= kWidth ? hn::StoreU(total, d, results) : hn::StoreN(total, d, results, left);
      }
    }
  }
};

}  // namespace fuseprim::impl::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
