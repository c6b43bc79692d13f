#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/product_widening.cpp"  // NOLINT(bugprone-suspicious-include)
#include <hwy/foreach_target.h>

#include "cpu/kernels/lane_sums-inl.hpp"
#include "cpu/kernels/widening-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace fuseprim::impl::cpu::HWY_NAMESPACE {
namespace {

#if HWY_TARGET <= HWY_AVX2

constexpr bool kHas32Registers = HWY_TARGET <= HWY_AVX3;

HWY_INLINE void fetch(const char* line) { __builtin_prefetch(line, 0, 2); }

// Calls Tiles::run<rows, subtracts>(product, first row) for even shares of the rows. 8-bit zero points are
// subtracted from each element, and 4-bit ones go through the sums of a.
template <class Tiles, bool kSubtracts>
void by_rows(const WideningProduct& product) {
  static constexpr auto kTiles = []<size_t... kRow>(std::index_sequence<kRow...>) {
    return std::array{std::array{&Tiles::template run<kRow + 1, false>...},
                      std::array{&Tiles::template run<kRow + 1, kSubtracts>...}};
  }(std::make_index_sequence<Tiles::kMaxRows>{});
  for (int64_t row = 0, left = ceil_div(product.m, Tiles::kMaxRows); left > 0; --left) {
    const int64_t rows = ceil_div(product.m - row, left);
    kTiles[product.zero_points.values != nullptr ? 1 : 0][rows - 1](product, row);
    row += rows;
  }
}

template <int kRows, int kColumns>
HWY_INLINE void clear(Floats (&sums)[kRows][kColumns]) {
  for_each_sum<kRows, kColumns>([&](int row, int column)
                                    FUSEPRIM_INLINE_LAMBDA { sums[row][column] = hn::Zero(Tag<float>{}); });
}

// GCC orders a long unrolled body so that the sums leave the registers.
template <int kCount, bool kUnrolls, class Body>
HWY_INLINE void repeat(const Body& body) {
  if constexpr (kUnrolls) {  // NOLINT(bugprone-branch-clone): the pragmas differ
#pragma GCC unroll 8
    for (int number = 0; number < kCount; ++number) body();
  } else {
#pragma GCC unroll 1
    for (int number = 0; number < kCount; ++number) body();
  }
}

// Fetches what the next product's parameters are made from, while the first rows are multiplied.
struct ParameterFetcher {
  ParameterFetcher(const WideningProduct& product, int64_t first_row, int64_t shares)
      : scales(first_row == 0 ? product.scales.upcoming : Footprint{}, shares),
        zero_points(first_row == 0 ? product.zero_points.upcoming : Footprint{}, shares) {}

  HWY_INLINE void fetch_share() {
    scales.fetch_share();
    zero_points.fetch_share();
  }

  Fetcher scales;
  Fetcher zero_points;
};

// Fetches lines of b one after the other. Memory is fastest in that order, whichever way a tile reads them.
class LineFetcher {
 public:
  // It starts `skipped` bytes into the lines, and each advance takes `step` more.
  LineFetcher(const char* first, int64_t length, int64_t pitch, int64_t skipped, int64_t step)
      : next_(first + skipped / length * pitch + skipped % length),
        end_(first + skipped / length * pitch + length),
        pitch_(pitch),
        gap_(pitch - length),
        step_(step) {}

  template <int kLongestStep>
  HWY_INLINE void advance() {
#pragma GCC unroll 8
    for (int byte = 0; byte < kLongestStep; byte += kCacheLine) fetch(next_ + byte);
    next_ += step_;
    if (HWY_LIKELY(next_ < end_)) return;
    next_ += gap_;
    end_ += pitch_;
  }

 private:
  const char* next_;
  const char* end_;
  int64_t pitch_;
  int64_t gap_;
  int64_t step_;
};

// Inner products of a few rows with a few columns at a time. Scales apply to the sums of each run.
template <class Format>
struct AlongK {
  static constexpr int kMaxRows = Format::kMaxInnerRows;
  static constexpr bool kHasWords = Format::kBits == 4;

  static WideningKernel get() {
    WideningKernel kernel{&by_rows<AlongK, Format::kIsInt8>, Format::kStep, kMaxRows};
    if constexpr (kHasWords) kernel.reorder_a = &Format::reorder;
    return kernel;
  }

  template <int kRows, bool kSubtracts>
  static void run(const WideningProduct& given, int64_t row) {
    constexpr int kColumns = kHas32Registers || kRows == 1 ? 4 : 2;
    static constexpr float kOne = 1;
    WideningProduct product = given;
    if (product.scales.values == nullptr) product.scales = {&kOne, 0, 0};
    const Format format(product.type);
    if constexpr (kRows == 1 && Format::kBits > 8) {
      if (product.k <= kCachedRow && product.b_pitch == product.k * Format::kBits / 8 &&
          given.scales.values == nullptr)
        return in_one_stream(product, format, row);
    }
    ParameterFetcher parameters(product, row, ceil_div(product.n, kColumns));
    const Walk walk(product, kRows, kColumns);
    const int64_t tiles = product.n / kColumns;
    for (int64_t number = 0; number < tiles + product.n % kColumns; ++number) {
      // A ragged end goes column by column, each in all places of the tile.
      const int64_t spread = number >= tiles ? 0 : kInStreams<kRows> ? tiles : 1;
      const int64_t column = spread == 0         ? (kColumns - 1) * tiles + number
                             : kInStreams<kRows> ? number
                                                 : kColumns * number;
      parameters.fetch_share();
      tile<kRows, kColumns, kSubtracts>(product, format, walk, row, column, spread);
    }
  }

 private:
  // Where only the memory limits a product, its columns come fastest from a few distant parts of b.
  template <int kRows>
  static constexpr bool kInStreams = !kHasWords && kRows <= kStreamedRows;
  static constexpr int64_t kStreamLead = 2560;
  static constexpr int64_t kCachedRow = 4096;

  static constexpr int kPoint = 20;

  // What all tiles share. Their divisions would cost as much as a short tile's products.
  struct Walk {
    HWY_INLINE Walk(const WideningProduct& product, int rows, int columns)
        : length(product.k * Format::kBits / 8),
          lead(round_up(ceil_div(kPrefetchBytes, length), columns)),
          fetch_step(ceil_div(columns * Format::kStepBytes * rows, product.m)),
          reciprocal(((1 << kPoint) - 1) / static_cast<int32_t>(product.run) + 1) {}

    int64_t length;  // of a column, in bytes
    int64_t lead;    // in columns
    int64_t fetch_step;
    int32_t reciprocal;  // of the run, in fixed point
  };

  // That is faster still, while the first-level cache holds a's row beside all that is on its way.
  static HWY_INLINE void in_one_stream(const WideningProduct& product, const Format& format, int64_t row) {
    const Tag<float> d;
    const char* b = product.b;
    for (int64_t column = 0; column < product.n; ++column) {
      Floats sums[1][Format::kVectors];
      clear(sums);
      for (int64_t index = 0; index < product.k; index += Format::kStep, b += Format::kStepBytes) {
#pragma GCC unroll 2
        for (int byte = 0; byte < Format::kStepBytes; byte += kCacheLine) fetch(b + 2 * kStreamLead + byte);
        const typename Format::Vectors values = format.read(b);
        for_each_sum<1, Format::kVectors>([&](int /*row*/, int vector) FUSEPRIM_INLINE_LAMBDA {
          const float* const a = product.a + row * product.a_row + index + vector * kFloats;
          sums[0][vector] = hn::MulAdd(hn::LoadU(d, a), values[vector], sums[0][vector]);
        });
      }
#pragma GCC unroll 4
      for (int vector = 1; vector < Format::kVectors; ++vector) sums[0][0] += sums[0][vector];
      product.c[row * product.c_row + column] += hn::ReduceSum(d, sums[0][0]);
    }
  }

  template <int kRows, int kColumns, bool kSubtracts>
  static HWY_INLINE void tile(const WideningProduct& product, const Format& format, const Walk& walk,
                              int64_t first_row, int64_t first_column, int64_t spread) {
    const Tag<float> d;
    const auto of_column = [&](const WideningProduct::Parameter& given, int column) FUSEPRIM_INLINE_LAMBDA {
      return given.values + (first_column + column * spread) * given.column_step;
    };
    Floats totals[kRows][kColumns];
    clear(totals);
    if (kHasWords && product.zero_points.values != nullptr) {
      const int64_t runs = ceil_div(product.k, product.run);
      for (int64_t run = 0; run < runs; run += kFloats) {
        const auto read = [&](const WideningProduct::Parameter& given, int column) FUSEPRIM_INLINE_LAMBDA {
          const float* const values = of_column(given, column);
          return given.run_step != 0 ? load_first(d, values + run, runs - run)
                                     : hn::IfThenElseZero(hn::FirstN(d, runs - run), hn::Set(d, *values));
        };
        for_each_sum<kColumns, kRows>([&](int column, int row) FUSEPRIM_INLINE_LAMBDA {
          const Floats sums =
              load_first(d, product.a_sums + (first_row + row) * product.a_sums_row + run, runs - run);
          totals[row][column] = hn::NegMulAdd(sums * read(product.zero_points, column),
                                              read(product.scales, column), totals[row][column]);
        });
      }
    }

    const int64_t pitch = spread * product.b_pitch;
    // A step of words may meet several runs. Each lane finds its own by a division in fixed point.
    const Tag<int32_t> di;
    const bool splits_steps = kHasWords && product.run % Format::kStep != 0 && product.scales.run_step != 0;
    const int64_t span = kHasWords && product.run % Format::kStep != 0 ? Format::kStep : product.run;
    const int32_t reciprocal = walk.reciprocal;
    const auto lane_starts = hn::Iota(di, 0) * hn::Set(di, kWordElements * reciprocal);
    // Lanes past a ragged end take the last scale, since what follows it may not be finite.
    const auto last_words = static_cast<int32_t>(product.k % Format::kStep / kWordElements);
    const auto last_starts = hn::Min(lane_starts, hn::Set(di, (last_words - 1) * kWordElements * reciprocal));
    int64_t into_run = 0;
    const float* a = product.a + first_row * product.a_row;
    const char* b = product.b + first_column * product.b_pitch;
    const int64_t length = walk.length;
    const char* const last = b + length;
    // If b is read several times, all passes share in fetching the columns after it.
    LineFetcher next =
        product.m == kRows
            ? LineFetcher(b + walk.lead * product.b_pitch, length, product.b_pitch, 0, walk.fetch_step)
            : LineFetcher(product.b + product.n * product.b_pitch, length, product.b_pitch,
                          (first_row * product.n + first_column * kRows) * length / product.m,
                          walk.fetch_step);
    for (int64_t scale = 0, zero_point = 0; b < last; zero_point += product.zero_points.run_step) {
      const char* const end = std::min(b + span * Format::kBits / 8, last);
      Floats sums[kRows][kColumns];
      clear(sums);
      do {
        if constexpr (!kInStreams<kRows>) {
          next.advance<kColumns * Format::kStepBytes>();
        } else if constexpr (kRows > 1 || Format::kBits == 8) {
          // With less to compute, the processor's own prefetching is faster.
          for_each_sum<kColumns, ceil_div(Format::kStepBytes, kCacheLine)>(
              [&](int column, int line)
                  FUSEPRIM_INLINE_LAMBDA { fetch(b + column * pitch + kStreamLead + line * kCacheLine); });
        }
        decltype(Format::start(b)) cursors[kColumns];
        const auto start = [&](auto... words) FUSEPRIM_INLINE_LAMBDA {
#pragma GCC unroll 4
          for (int column = 0; column < kColumns; ++column)
            cursors[column] = Format::start(b + column * pitch, words...);
        };
        if (!kHasWords || HWY_LIKELY(b + Format::kStepBytes <= last)) {
          start();
        } else if constexpr (kHasWords) {
          start(last_words);
        }
        repeat<Format::kPasses, /*kUnrolls=*/kRows <= 2 || !kHas32Registers>([&]() FUSEPRIM_INLINE_LAMBDA {
#pragma GCC unroll 4
          for (int column = 0; column < kColumns; ++column) {
            const typename Format::Vectors values = format.read(cursors[column]);
            for_each_sum<Format::kVectors, kRows>([&](int vector, int row) FUSEPRIM_INLINE_LAMBDA {
              Floats value = values[vector];
              if constexpr (kSubtracts)
                value -= hn::Set(d, of_column(product.zero_points, column)[zero_point]);
              sums[row][column] = Format::add_products(
                  hn::LoadU(d, a + row * product.a_row + vector * kFloats), value, sums[row][column]);
            });
          }
          a += Format::kVectors * kFloats;
        });
        b += Format::kStepBytes;
      } while (b < end);
      const auto add_scaled = [&](const auto& factors_at) FUSEPRIM_INLINE_LAMBDA {
        for_each_sum<kColumns, kRows>([&](int column, int row) FUSEPRIM_INLINE_LAMBDA {
          const Floats factors = factors_at(of_column(product.scales, column) + scale);
          totals[row][column] = hn::MulAdd(sums[row][column], factors, totals[row][column]);
        });
      };
      if (splits_steps) {
        const auto runs = hn::IndicesFromVec(
            d, hn::ShiftRight<kPoint>((b > last ? last_starts : lane_starts) +
                                      hn::Set(di, static_cast<int32_t>(into_run * reciprocal))));
        add_scaled([&](const float* scales)
                       FUSEPRIM_INLINE_LAMBDA { return hn::TableLookupLanes(hn::LoadU(d, scales), runs); });
        const int64_t passed = (into_run + span) * reciprocal >> kPoint;
        into_run += span - passed * product.run;
        scale += passed;
      } else {
        add_scaled([&](const float* scales) FUSEPRIM_INLINE_LAMBDA { return hn::Set(d, *scales); });
        scale += product.scales.run_step;
      }
    }
    float* const c = product.c + first_row * product.c_row + first_column;
    if constexpr (kColumns == 4) {
      if (HWY_LIKELY(spread != 0)) {
#pragma GCC unroll 4
        for (int row = 0; row < kRows; ++row) {
          const Floats* const of_row = totals[row];
          float sums[kColumns];
          hn::StoreU(lane_sums(of_row[0], of_row[1], of_row[2], of_row[3]), hn::Full128<float>{}, sums);
#pragma GCC unroll 4
          for (int column = 0; column < kColumns; ++column)
            c[row * product.c_row + column * spread] += Format::kFactor * sums[column];
        }
        return;
      }
    }
    for_each_sum<kRows, kColumns>([&](int row, int column) FUSEPRIM_INLINE_LAMBDA {
      if (column == 0 || spread != 0)
        c[row * product.c_row + column * spread] += Format::kFactor * hn::ReduceSum(d, totals[row][column]);
    });
  }
};

// Outer products, across all columns with a few of b's rows at a time. Scales apply to the sums of those.
template <class Format, bool kHasCopies>
struct OuterProducts {
  static constexpr int kMaxRows = kHas32Registers ? 4 : 2;
  static constexpr int64_t kColumns = 4 * kFloats;

  static WideningKernel get() {
    return {&by_rows < OuterProducts, Format::kIsInt8 && !kHasCopies >, kColumns, kMaxRows};
  }

  template <int kRows, bool kSubtracts>
  static void run(const WideningProduct& given, int64_t first_row) {
    const WideningProduct product = given;
    const Format format(product.type);
    const Tag<float> d;
    constexpr bool kIsWide = Format::kBits == 4 ? kRows <= kMaxRows / 2 : kRows == 1 && !kHas32Registers;
    constexpr int64_t kWidth = kIsWide ? 2 * kColumns : kColumns;
    // Memory is fastest with few rows at a time, and the arithmetic with many.
    constexpr int64_t kDistantRows = kRows > 1 || Format::kBits == 4 ? 32 : Format::kBits == 8 ? 4 : 1;
    const int64_t at_once = product.b_pitch <= 4 * kCacheLine ? 128 : kDistantRows;
    ParameterFetcher parameters(
        product, first_row,
        ceil_div(product.k, std::min(at_once, product.run)) * ceil_div(product.n, kWidth));
    for (Slab<kRows> slab{.row = first_row}; slab.first < product.k; ++slab.run) {
      for (const int64_t end = std::min(slab.first + product.run, product.k); slab.first < end;
           slab.first += slab.depth) {
        slab.depth = std::min(at_once, end - slab.first);
        for (int row = 0; Format::kBits == 4 && product.zero_points.values != nullptr && row < kRows; ++row) {
          const float* const a = product.a + (first_row + row) * product.a_row + slab.first;
          Floats sums = hn::Zero(d);
          for (int64_t index = 0; index < slab.depth; index += kFloats)
            sums += load_first(d, a + index, slab.depth - index);
          slab.a_sums[row] = hn::ReduceSum(d, sums);
        }
        // If b is read several times, all passes share in fetching the rows after it.
        const int64_t length = product.n * Format::kBits / 8;
        const int64_t lead =
            product.m == kRows
                ? (slab.first + slab.depth) * length
                : product.k * length + (first_row * product.k + slab.first * kRows) * length / product.m;
        LineFetcher next(product.b, length, product.b_pitch, lead,
                         ceil_div(kWidth * Format::kBits / 8 * kRows, product.m));
        int64_t column = 0;
        for (; column + kWidth <= product.n; column += kWidth) {
          parameters.fetch_share();
          tile<kRows, kWidth / kFloats, kSubtracts>(product, format, slab, column, next);
        }
        if constexpr (kWidth != kColumns) {
          if (column < product.n)
            tile<kRows, kColumns / kFloats, kSubtracts>(product, format, slab, column, next);
        }
      }
    }
  }

 private:
  template <int kRows>
  struct Slab {
    int64_t row;
    int64_t run = 0;
    int64_t first = 0;  // along K
    int64_t depth = 0;
    std::array<float, kRows> a_sums{};
  };

  template <int kRows, int kVectors, bool kSubtracts>
  static HWY_INLINE void tile(const WideningProduct& product, const Format& format, const Slab<kRows>& slab,
                              int64_t column, LineFetcher& next) {
    const Tag<float> d;
    const auto parameter = [&](const WideningProduct::Parameter& given, int vector) FUSEPRIM_INLINE_LAMBDA {
      return hn::LoadU(d, given.values + slab.run * given.run_step + column + vector * kFloats);
    };
    Floats sums[kRows][kVectors];
    clear(sums);
    const float* a = product.a + slab.row * product.a_row + slab.first;
    const char* b = product.b + slab.first * product.b_pitch + column * Format::kBits / 8;
    std::array<int64_t, kVectors> copies{};
    for (int vector = 0; kHasCopies && vector < kVectors; ++vector)
      copies[vector] = product.a_copies[column / kGroup + vector * kFloats / kGroup];
    for (const float* const end = a + slab.depth; a < end; ++a, b += product.b_pitch) {
      next.advance<kVectors * kFloats * Format::kBits / 8>();
#pragma GCC unroll 8
      for (int step = 0; step < kVectors / Format::kVectors; ++step) {
        const typename Format::Vectors values = format.read(b + step * Format::kStepBytes);
        for_each_sum<Format::kVectors, kRows>([&](int part, int row) FUSEPRIM_INLINE_LAMBDA {
          const int vector = step * Format::kVectors + part;
          const Floats value =
              kSubtracts ? values[part] - parameter(product.zero_points, vector) : values[part];
          sums[row][vector] =
              hn::MulAdd(hn::Set(d, a[copies[vector] + row * product.a_row]), value, sums[row][vector]);
        });
      }
    }
    for_each_sum<kRows, kVectors>([&](int row, int vector) FUSEPRIM_INLINE_LAMBDA {
      Floats sum = with_factor<Format>(Format::in_order(sums[row][vector]));
      if (Format::kBits == 4 && product.zero_points.values != nullptr)
        sum = hn::NegMulAdd(hn::Set(d, slab.a_sums[row]), parameter(product.zero_points, vector), sum);
      const Floats scale =
          product.scales.values != nullptr ? parameter(product.scales, vector) : hn::Set(d, 1);
      float* const c = product.c + (slab.row + row) * product.c_row + column + vector * kFloats;
      hn::StoreU(hn::MulAdd(sum, scale, hn::LoadU(d, c)), d, c);
    });
  }
};

template <class Format>
using AlongN = OuterProducts<Format, false>;
template <class Format>
using AlongNWithCopies = OuterProducts<Format, true>;

WideningKernel find_with_copies(DataType type) { return with_format<AlongNWithCopies>(type); }
WideningKernel find_along_k(DataType type) { return with_format<AlongK, NibbleWords>(type); }
WideningKernel find_along_n(DataType type) { return with_format<AlongN>(type); }

#else

WideningKernel find_with_copies(DataType /*type*/) { return {}; }
WideningKernel find_along_k(DataType /*type*/) { return {}; }
WideningKernel find_along_n(DataType /*type*/) { return {}; }

#endif

WideningKernel find_pairs() {
#if HWY_TARGET <= HWY_AVX3
  return AlongK<NibblePairs>::get();
#else
  return {};
#endif
}

void copy_scaled(const ScaledCopies& given) {
  const ScaledCopies job = given;
  const Tag<float> d;
  const int64_t rows = job.rows;
  const int64_t columns = job.columns;
  for (int64_t copy = 0; copy < job.count; ++copy) {
    for (int64_t row = 0; row < rows; ++row) {
      auto offset = hn::Zero(d);
      const auto step = [&](int64_t column, const auto& load) FUSEPRIM_INLINE_LAMBDA {
        auto values = load(job.values + row * job.row_pitch + column);
        if (job.scales != nullptr) values *= load(job.scales + copy * job.pitch + column);
        if (job.zero_points != nullptr)
          offset = hn::MulAdd(values, load(job.zero_points + copy * job.pitch + column), offset);
        hn::StoreU(values, d, job.copies + (copy * rows + row) * job.pitch + column);
      };
      int64_t column = 0;
      for (const int64_t lanes = hn::MaxLanes(d); column + lanes <= columns; column += lanes)
        step(column, [&](const float* from) FUSEPRIM_INLINE_LAMBDA { return hn::LoadU(d, from); });
      if (column < columns)
        step(column,
             [&](const float* from) FUSEPRIM_INLINE_LAMBDA { return load_first(d, from, columns - column); });
      if (job.zero_points != nullptr) job.offsets[copy * rows + row] += hn::ReduceSum(d, offset);
    }
  }
}

CopyScaled find_copy_scaled() { return &copy_scaled; }

}  // namespace
}  // namespace fuseprim::impl::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace fuseprim::impl::cpu {

WideningKernel widening_along_k(DataType type) { return FUSEPRIM_FOR_TARGET(find_along_k)(type); }

WideningKernel widening_pairs_along_k() { return FUSEPRIM_FOR_TARGET(find_pairs)(); }

WideningKernel widening_along_n(DataType type) { return FUSEPRIM_FOR_TARGET(find_along_n)(type); }

WideningKernel widening_along_n_with_copies(DataType type) {
  return FUSEPRIM_FOR_TARGET(find_with_copies)(type);
}

CopyScaled copy_scaled_kernel() { return FUSEPRIM_FOR_TARGET(find_copy_scaled)(); }

}  // namespace fuseprim::impl::cpu
#endif
