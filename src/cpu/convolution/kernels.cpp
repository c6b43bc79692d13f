#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/convolution/kernels.cpp"  // NOLINT(bugprone-suspicious-include)
#include <hwy/foreach_target.h>

#include <array>
#include <span>

#include "cpu/convolution/kernels.hpp"
#include "cpu/kernels/tail-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace fuseprim::impl::cpu::HWY_NAMESPACE {
namespace {

using convolution::GatheredDots;
using convolution::GatheredProduct;
using convolution::GatherKernel;
using convolution::Run;
using convolution::Scatter;
using convolution::Term;

// s64 only serves zero points that no real tensor has, so it is kept small rather than fast.
template <class T>
constexpr int kTileVectors = !hwy::IsFloat<T>()       ? 1
                             : HWY_TARGET <= HWY_AVX3 ? 4
                                                      : 2;
constexpr int kFewRows = 2;

alignas(kCacheLine) constexpr char kZeros[4 * kCacheLine] = {};

// Hides where a pointer came from. The compiler would keep its parts apart, in more registers than there are.
template <class T>
HWY_INLINE const T* opaque(const T* pointer) {
  asm("" : "+r"(pointer));
  return pointer;
}

struct TileOrigin {
  int64_t row;
  int64_t lane;
  int64_t operand;  // the offset of that lane
  bool is_exact;    // f32 products go to s32 sums
};

// A partial tile reads less than a vector of side-by-side data, whose tensor may end there.
template <class T, bool kSideBySide, int kRows, int kVectors, bool kIsPartial = false>
class GatherTile {
 public:
  static void run(const GatheredProduct& product, const TileOrigin& origin) {
    // Spare rows repeat the last, and are not stored.
    const int rows = static_cast<int>(std::min<int64_t>(kRows, product.row_count - origin.row));
    Sums sums;
    multiply(product, origin, rows, sums);
    if constexpr (std::is_same_v<T, float>) {
      if (origin.is_exact) return deposit<int32_t>(product, origin, rows, sums);
      if (product.tail != nullptr) return finish(product, origin, rows, sums);
    }
    deposit<T>(product, origin, rows, sums);
  }

 private:
  using Sums = Vector<T>[kRows][kVectors];

  // Short sums leave the memory idle unless each row fetches what it will need in the next tile.
  static HWY_INLINE void fetch_next(const GatheredProduct& product, const T* first, const int64_t* rows,
                                    int64_t row) {
    const T* const next = first + rows[std::min(row + kRows, product.row_count - 1)];
#pragma GCC unroll 4
    for (int64_t lane = 0; lane < kVectors * kLanes<T>; lane += kCacheLine / sizeof(T))
      __builtin_prefetch(next + lane, 0, 2);
  }

  static HWY_INLINE void add_term(const T* const (&data)[kRows], int64_t offset, const T* operand,
                                  int64_t lanes, Sums& sums) {
    const Tag<T> d;
    Vector<T> across[kVectors];
#pragma GCC unroll 8
    for (int vector = 0; vector < kVectors; ++vector)
      across[vector] = hn::LoadU(d, operand + vector * kLanes<T>);
#pragma GCC unroll 8
    for (int row = 0; row < kRows; ++row) {
#pragma GCC unroll 8
      for (int vector = 0; vector < kVectors; ++vector) {
        const Vector<T> down = kIsPartial    ? load_first(d, data[row] + offset, lanes)
                               : kSideBySide ? hn::LoadU(d, data[row] + offset + vector * kLanes<T>)
                                             : hn::Set(d, data[row][offset]);
        sums[row][vector] = hn::MulAdd(down, across[vector], sums[row][vector]);
      }
    }
  }

  static HWY_INLINE void multiply(const GatheredProduct& product, const TileOrigin& origin, int rows,
                                  Sums& sums) {
    const T* data[kRows];
    uint64_t skipped[kRows];
    uint64_t any_skipped = 0;
#pragma GCC unroll 8
    for (int row = 0; row < kRows; ++row) {
      const int64_t index = origin.row + std::min(row, rows - 1);
      data[row] =
          opaque(static_cast<const T*>(product.data) + product.rows[index] + (kSideBySide ? origin.lane : 0));
      skipped[row] = kSideBySide && product.skipped != nullptr ? product.skipped[index] : 0;
      any_skipped |= skipped[row];
      if constexpr (kSideBySide) {
        const int64_t last_term = product.terms[product.term_count - 1].data;
        fetch_next(product, static_cast<const T*>(product.data) + origin.lane + last_term, product.rows,
                   index);
      }
    }
    for_each_sum<kRows, kVectors>([&](int row, int vector)
                                      FUSEPRIM_INLINE_LAMBDA { sums[row][vector] = hn::Zero(Tag<T>{}); });
    const T* const operand = opaque(static_cast<const T*>(product.operand) + origin.operand);
    const int64_t lanes = product.lanes - origin.lane;
    const Term* term = product.terms;
    const Term* const end = term + product.term_count;
    if (!kSideBySide && kRows == kProductRows && product.fetched_ahead != 0) {
      const T* upcoming = data[0] + product.fetched_ahead;
      do {
        __builtin_prefetch(upcoming, 0, 2);
        upcoming += kRows;
        add_term(data, term->data, opaque(operand + term->operand), lanes, sums);
      } while (++term != end);
      return;
    }
    if (any_skipped == 0) {
      do {
        add_term(data, term->data, opaque(operand + term->operand), lanes, sums);
      } while (++term != end);
      return;
    }
    for (uint64_t bit = 1; term != end; ++term, bit <<= 1) {
      const T* chosen[kRows];
#pragma GCC unroll 8
      for (int row = 0; row < kRows; ++row)
        chosen[row] = (skipped[row] & bit) != 0 ? reinterpret_cast<const T*>(kZeros) : data[row] + term->data;
      add_term(chosen, 0, opaque(operand + term->operand), lanes, sums);
    }
  }

  template <class Sum>
  static HWY_INLINE void deposit(const GatheredProduct& product, const TileOrigin& origin, int rows,
                                 const Sums& sums) {
    const Tag<Sum> d;
    const bool accumulate = product.accumulate;
#pragma GCC unroll 8
    for (int row = 0; row < kRows; ++row) {
      if (row >= rows) break;
      Sum* const target = static_cast<Sum*>(product.sums) + product.sum_rows[origin.row + row] + origin.lane;
#pragma GCC unroll 8
      for (int vector = 0; vector < kVectors; ++vector) {
        Vector<Sum> values;
        if constexpr (std::is_same_v<Sum, T>) {
          values = sums[row][vector];
        } else {
          values = hn::ConvertInRangeTo(d, sums[row][vector]);
        }
        if (accumulate) values += hn::LoadU(d, target + vector * kLanes<T>);
        hn::StoreU(values, d, target + vector * kLanes<T>);
      }
    }
  }

  static HWY_INLINE void finish(const GatheredProduct& product, const TileOrigin& origin, int rows,
                                Sums& sums) {
    const Tail& tail = *product.tail;
    const int64_t lane = origin.lane;
    for (int64_t row = origin.row; row < origin.row + rows; ++row) {
      fetch_next(product, tail.dst + lane, tail.dst_rows, row);
      if (tail.addend != nullptr) fetch_next(product, tail.addend + lane, tail.addend_rows, row);
    }
    if (product.accumulate) {
      for_each_sum<kRows, kVectors>([&](int row, int vector) FUSEPRIM_INLINE_LAMBDA {
        const float* const partial =
            static_cast<const float*>(product.sums) + product.sum_rows[origin.row + std::min(row, rows - 1)];
        sums[row][vector] += hn::LoadU(Tag<float>{}, partial + lane + vector * kLanes<float>);
      });
    }
    finish_tile(tail, origin.row, rows, lane, product.lanes, sums);
  }
};

using TileKernel = void (*)(const GatheredProduct&, const TileOrigin&);

template <class T, bool kSideBySide, size_t... kShape>
constexpr std::array<TileKernel, sizeof...(kShape)> gather_tiles(std::index_sequence<kShape...> /*shapes*/) {
  return {&GatherTile<T, kSideBySide, (kShape % 2 == 0 ? kProductRows : kFewRows), kShape / 2 + 1>::run...};
}

template <class T, bool kSideBySide, bool kIsExact>
void multiply_gathered(const GatheredProduct& product) {
  static constexpr auto kTiles =
      gather_tiles<T, kSideBySide>(std::make_index_sequence<2 * kTileVectors<T>>{});
  for (int64_t row = 0; row < product.row_count;) {
    const int64_t left = product.row_count - row;
    const bool is_short = left <= 2 * kFewRows;
    for (int64_t first = 0, panel = 0; first < product.lanes;
         first += product.panel_width, panel += product.panel_stride) {
      int64_t width = std::min(product.panel_width, product.lanes - first);
      if constexpr (kSideBySide) {
        if (width % kLanes<T> != 0) {
          width -= width % kLanes<T>;
          (is_short ? &GatherTile<T, true, kFewRows, 1, true>::run
                    : &GatherTile<T, true, kProductRows, 1, true>::run)(
              product, {row, first + width, panel + width, kIsExact});
        }
      }
      int64_t lane = 0;
      // Few rows need wider tiles to hide the latency of each sum.
      if constexpr (!kSideBySide && hwy::IsFloat<T>()) {
        const TileKernel wide =
            left == 1 ? &GatherTile<T, false, 1, 8>::run : &GatherTile<T, false, kFewRows, 4>::run;
        const int64_t span = (left == 1 ? 8 : 4) * kLanes<T>;
        for (; is_short && width - lane > span - kLanes<T>; lane += span)
          wide(product, {row, first + lane, panel + lane, kIsExact});
      }
      for (; lane < width; lane += kTileVectors<T> * kLanes<T>) {
        const int64_t vectors = std::min<int64_t>(kTileVectors<T>, ceil_div(width - lane, kLanes<T>));
        kTiles[2 * (vectors - 1) + (is_short ? 1 : 0)](product, {row, first + lane, panel + lane, kIsExact});
      }
    }
    row += is_short ? kFewRows : kProductRows;
  }
}

template <class T, int kRows, int kColumns>
void dots_tile(const GatheredDots& dots, int64_t first_row, int64_t first_column) {
  const Tag<T> d;
  const T* data[kRows];
#pragma GCC unroll 8
  for (int row = 0; row < kRows; ++row)
    data[row] = static_cast<const T*>(dots.data) + dots.rows[first_row + row];
  const T* const columns = static_cast<const T*>(dots.columns) + first_column * dots.column_stride;
  const T* const mask = static_cast<const T*>(dots.mask);
  Vector<T> sums[kRows][kColumns];
  for_each_sum<kRows, kColumns>([&](int row, int column)
                                    FUSEPRIM_INLINE_LAMBDA { sums[row][column] = hn::Zero(d); });
  // Both factors are masked, since zero times a NaN is not zero.
  const auto step = [&, stride = dots.column_stride](int64_t lane, Vector<T> kept) FUSEPRIM_INLINE_LAMBDA {
    Vector<T> across[kColumns];
#pragma GCC unroll 2
    for (int column = 0; column < kColumns; ++column)
      across[column] = hn::And(kept, hn::LoadU(d, columns + column * stride + lane));
    for_each_sum<kRows, kColumns>([&](int row, int column) FUSEPRIM_INLINE_LAMBDA {
      sums[row][column] =
          hn::MulAdd(hn::And(kept, hn::LoadU(d, data[row] + lane)), across[column], sums[row][column]);
    });
  };
  const int64_t last = (dots.lanes - 1) / kLanes<T> * kLanes<T>;
  for (int64_t lane = 0; lane < last; lane += kLanes<T>) step(lane, hn::LoadU(d, mask + lane));
  step(last, hn::IfThenElseZero(hn::FirstN(d, dots.lanes - last), hn::LoadU(d, mask + last)));
  for_each_sum<kRows, kColumns>([&](int row, int column) FUSEPRIM_INLINE_LAMBDA {
    T& total = static_cast<T*>(dots.sums)[(first_column + column) * dots.sum_stride + first_row + row];
    total = hn::ReduceSum(d, sums[row][column]) + (dots.accumulate ? total : 0);
  });
}

template <class T, size_t... kShape>
constexpr auto dots_tiles(std::index_sequence<kShape...> /*shapes*/) {
  return std::array{&dots_tile<T, kShape / 2 + 1, kShape % 2 + 1>...};
}

template <class T>
void multiply_dots(const GatheredDots& dots) {
  static constexpr auto kTiles = dots_tiles<T>(std::make_index_sequence<2 * kProductRows>{});
  const int64_t height = ceil_div(dots.row_count, ceil_div(dots.row_count, kProductRows));
  for (int64_t column = 0; column < dots.column_count; column += 2) {
    const int64_t columns = std::min<int64_t>(2, dots.column_count - column);
    for (int64_t row = 0; row < dots.row_count; row += height)
      kTiles[2 * (std::min(height, dots.row_count - row) - 1) + columns - 1](dots, row, column);
  }
}

// In ever narrower vectors, since masked stores are slow on some processors.
template <class T, int64_t kWidth = kLanes<T>>
HWY_INLINE void add_run(const T* values, T* sums, int64_t length) {
  const hn::CappedTag<T, kWidth> d;
  for (; length >= kWidth; length -= kWidth, values += kWidth, sums += kWidth) {
    hn::StoreU(hn::LoadU(d, sums) + hn::LoadU(d, values), d, sums);
    if (kWidth < kLanes<T> && length == kWidth) return;
  }
  if constexpr (kWidth > 1) {
    if (length != 0) add_run<T, kWidth / 2>(values, sums, length);
  }
}

template <class T>
void scatter(const Scatter& given) {
  const Scatter rows = given;
  for (int64_t row = 0; row < rows.row_count; ++row) {
    const T* values = static_cast<const T*>(rows.values) + row * rows.pitch;
    const int64_t target = rows.targets[row];
    for (const Run run : std::span(rows.runs, rows.run_count)) {
      add_run(values, static_cast<T*>(rows.sums) + (target + run.target), run.length);
      values += run.length;
    }
  }
}

template <class T, bool kIsExact = false>
GatherKernel gather_kernel_of(bool side_by_side) {
  GatherKernel kernel{.multiply = side_by_side ? &multiply_gathered<T, true, kIsExact>
                                               : &multiply_gathered<T, false, kIsExact>,
                      .scatter = &scatter<std::conditional_t<kIsExact, int32_t, T>>,
                      .vector_lanes = kLanes<T>,
                      .tile_lanes = kTileVectors<T> * kLanes<T>};
  if constexpr (hwy::IsFloat<T>()) kernel.multiply_dots = &multiply_dots<T>;
  return kernel;
}

GatherKernel find_gather_kernel(DataType accumulator, bool side_by_side) {
  switch (accumulator) {
    case fuseprim_f64: return gather_kernel_of<double>(side_by_side);
    case fuseprim_s64: return gather_kernel_of<int64_t>(side_by_side);
    case fuseprim_s32: return gather_kernel_of<float, true>(side_by_side);
    default: return gather_kernel_of<float>(side_by_side);
  }
}

}  // namespace
}  // namespace fuseprim::impl::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace fuseprim::impl::cpu::convolution {

GatherKernel gather_kernel(DataType accumulator, bool side_by_side) {
  return FUSEPRIM_FOR_TARGET(find_gather_kernel)(accumulator, side_by_side);
}

}  // namespace fuseprim::impl::cpu::convolution
#endif
