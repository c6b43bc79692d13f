#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/product_widening.cpp"  // NOLINT(bugprone-suspicious-include)
#include <hwy/foreach_target.h>

#include "cpu/kernels/widening-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace fuseprim::impl::cpu::HWY_NAMESPACE {
namespace {

#if HWY_TARGET <= HWY_AVX2

constexpr bool kHas32Registers = HWY_TARGET <= HWY_AVX3;

HWY_INLINE void fetch(const char* line) { __builtin_prefetch(line, 0, 2); }

// Calls Tiles::run<rows>(product, first row) for even shares of the rows.
template <class Tiles>
void by_rows(const WideningProduct& product) {
  static constexpr auto kTiles = []<size_t... kRow>(std::index_sequence<kRow...>) {
    return std::array{&Tiles::template run<kRow + 1>...};
  }(std::make_index_sequence<Tiles::kMaxRows>{});
  for (int64_t row = 0, left = ceil_div(product.m, Tiles::kMaxRows); left > 0; --left) {
    const int64_t rows = ceil_div(product.m - row, left);
    kTiles[rows - 1](product, row);
    row += rows;
  }
}

// Reads the values of a column's run.
template <class Format>
class RunReader {
 public:
  HWY_INLINE void start(const Format& /*format*/, const float* scale, const float* zero_point) {
    scale_ = hn::Set(Tag<float>{}, *scale);
    if constexpr (Format::kHasZeroPoints) zero_point_ = hn::Set(Tag<float>{}, *zero_point);
  }
  HWY_INLINE Format::Vectors read(const Format& format, const char* from) const {
    typename Format::Vectors values = format.read(from);
    if constexpr (Format::kBits <= 8) {
#pragma GCC unroll 4
      for (Floats& value : values) value = (Format::kHasZeroPoints ? value - zero_point_ : value) * scale_;
    }
    return values;
  }

 private:
  Floats scale_{};
  Floats zero_point_{};
};

#if HWY_TARGET <= HWY_AVX3
// The table of all 16 values takes the scale and the zero point.
template <>
class RunReader<WideNibbles> {
 public:
  HWY_INLINE void start(const WideNibbles& format, const float* scale, const float* zero_point) {
    const Tag<float> d;
    scaled_.table = (format.table - hn::Set(d, *zero_point)) * hn::Set(d, *scale);
  }
  HWY_INLINE WideNibbles::Vectors read(const WideNibbles& /*format*/, const char* from) const {
    return scaled_.read(from);
  }

 private:
  WideNibbles scaled_;
};
#endif

// Inner products of a few rows with a few columns at a time.
template <class Format>
struct AlongK {
  static constexpr int kMaxRows = 4;

  static WideningKernel get() {
    return {&by_rows<AlongK>, Format::kStep, Format::kIsInOrder ? nullptr : &reorder_a};
  }

  static void reorder_a(float* values, int64_t count) {
    const Tag<float> d;
    for (int64_t index = 0; index < count; index += kFloats)
      hn::StoreU(Format::in_own_order(hn::LoadU(d, values + index)), d, values + index);
  }

  template <int kRows>
  static void run(const WideningProduct& given, int64_t first_row) {
    constexpr int kColumns = kHas32Registers || kRows == 1 ? 4 : 2;
    const WideningProduct product = given;
    const Format format(product.type);
    const Tag<float> d;
    for (int64_t first_column = 0; first_column < product.n;) {
      // A ragged end goes column by column, each in all places of the tile.
      const int64_t spread = first_column + kColumns <= product.n ? 1 : 0;
      const int64_t pitch = spread * product.b_pitch;
      const int64_t scales_pitch = spread * product.scales.column_step;
      const int64_t zero_points_pitch = spread * product.zero_points.column_step;
      const float* a = product.a + first_row * product.a_row;
      const char* b = product.b + first_column * product.b_pitch;
      const float* scales = product.scales.values + first_column * product.scales.column_step;
      const float* zero_points = product.zero_points.values + first_column * product.zero_points.column_step;
      Floats sums[kRows][kColumns];
      for_each_sum<kRows, kColumns>([&](int row, int column)
                                        FUSEPRIM_INLINE_LAMBDA { sums[row][column] = hn::Zero(d); });
      for (int64_t left = product.k; left > 0; left -= product.run) {
        const char* const end = b + std::min(left, product.run) * Format::kBits / 8;
        RunReader<Format> readers[kColumns];
#pragma GCC unroll 4
        for (int column = 0; column < kColumns; ++column)
          readers[column].start(format, scales + column * scales_pitch,
                                zero_points + column * zero_points_pitch);
        scales += product.scales.run_step;
        zero_points += product.zero_points.run_step;
        for (const char* line = b; line < end; line += kCacheLine) {
#pragma GCC unroll 4
          for (int column = 0; column < kColumns; ++column) fetch(line + (kColumns + column) * pitch);
        }
        for (; b < end; b += Format::kStepBytes, a += Format::kStep) {
#pragma GCC unroll 4
          for (int column = 0; column < kColumns; ++column) {
            const typename Format::Vectors values = readers[column].read(format, b + column * pitch);
            for_each_sum<Format::kVectors, kRows>([&](int vector, int row) FUSEPRIM_INLINE_LAMBDA {
              sums[row][column] = hn::MulAdd(hn::LoadU(d, a + row * product.a_row + vector * kFloats),
                                             values[vector], sums[row][column]);
            });
          }
        }
      }
      float* const c = product.c + first_row * product.c_row + first_column;
      for_each_sum<kRows, kColumns>([&](int row, int column) FUSEPRIM_INLINE_LAMBDA {
        if (column == 0 || spread != 0)
          c[row * product.c_row + column] += hn::ReduceSum(d, sums[row][column]);
      });
      first_column += spread != 0 ? kColumns : 1;
    }
  }
};

// Outer products, across all columns with a few of b's rows at a time. Scales apply to the sums of those.
template <class Format>
struct AlongN {
  static constexpr int kMaxRows = kHas32Registers ? 4 : 2;
  static constexpr int kVectors = 4;
  static constexpr int64_t kColumns = kVectors * kFloats;
  static constexpr int64_t kBytes = kColumns * Format::kBits / 8;

  static WideningKernel get() { return {&by_rows<AlongN>, kColumns, nullptr}; }

  template <int kRows>
  static void run(const WideningProduct& given, int64_t first_row) {
    const WideningProduct product = given;
    const Format format(product.type);
    // So many rows far apart still stream well.
    const int64_t at_once = product.b_pitch <= 4 * kCacheLine ? 128 : Format::kBits == 4 ? 32 : 16;
    for (int64_t first = 0, number = 0; first < product.k; ++number) {
      const int64_t end = std::min(first + product.run, product.k);
      for (int64_t depth = 0; first < end; first += depth) {
        depth = std::min(at_once, end - first);
        for (int64_t column = 0; column < product.n; column += kColumns) {
          if (Format::kHasZeroPoints && product.zero_points.values != nullptr) {
            tile<kRows, Format::kHasZeroPoints>(product, format, {first_row, column, first, depth, number});
          } else {
            tile<kRows, false>(product, format, {first_row, column, first, depth, number});
          }
        }
      }
    }
  }

 private:
  struct Place {
    int64_t row;
    int64_t column;
    int64_t first;  // along K
    int64_t depth;
    int64_t run;
  };

  template <int kRows, bool kSubtracts>
  static HWY_INLINE void tile(const WideningProduct& product, const Format& format, const Place& place) {
    const Tag<float> d;
    const auto parameter = [&](const WideningProduct::Parameter& given, int vector) FUSEPRIM_INLINE_LAMBDA {
      return hn::LoadU(d, given.values + place.run * given.run_step + place.column + vector * kFloats);
    };
    Floats zero_points[kVectors];
    Floats sums[kRows][kVectors];
    for_each_sum<kRows, kVectors>([&](int row, int vector) FUSEPRIM_INLINE_LAMBDA {
      sums[row][vector] = hn::Zero(d);
      if (row == 0)
        zero_points[vector] =
            kSubtracts ? Format::in_own_order(parameter(product.zero_points, vector)) : hn::Zero(d);
    });
    const float* a = product.a + place.row * product.a_row + place.first;
    const char* b = product.b + place.first * product.b_pitch + place.column * Format::kBits / 8;
    const int64_t ahead = place.depth * product.b_pitch;
    for (const float* const end = a + place.depth; a < end; ++a, b += product.b_pitch) {
#pragma GCC unroll 4
      for (int64_t byte = 0; byte < kBytes; byte += kCacheLine) fetch(b + ahead + byte);
#pragma GCC unroll 4
      for (int step = 0; step < kColumns / Format::kStep; ++step) {
        const typename Format::Vectors values = format.read(b + step * Format::kStepBytes);
        for_each_sum<Format::kVectors, kRows>([&](int part, int row) FUSEPRIM_INLINE_LAMBDA {
          const int vector = step * Format::kVectors + part;
          sums[row][vector] =
              hn::MulAdd(hn::Set(d, a[row * product.a_row]),
                         kSubtracts ? values[part] - zero_points[vector] : values[part], sums[row][vector]);
        });
      }
    }
    for_each_sum<kRows, kVectors>([&](int row, int vector) FUSEPRIM_INLINE_LAMBDA {
      float* const c = product.c + (place.row + row) * product.c_row + place.column + vector * kFloats;
      const Floats scale =
          product.scales.values != nullptr ? parameter(product.scales, vector) : hn::Set(d, 1);
      hn::StoreU(hn::MulAdd(Format::in_order(sums[row][vector]), scale, hn::LoadU(d, c)), d, c);
    });
  }
};

WideningKernel find_along_k(DataType type, int64_t run) {
  if (bits_of(type) == 4 && run % WideNibbles::kStep != 0) return AlongK<Nibbles<16>>::get();
  return with_format<AlongK>(type);
}

WideningKernel find_along_n(DataType type) { return with_format<AlongN>(type); }

#else

WideningKernel find_along_k(DataType /*type*/, int64_t /*run*/) { return {}; }
WideningKernel find_along_n(DataType /*type*/) { return {}; }

#endif

}  // namespace
}  // namespace fuseprim::impl::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace fuseprim::impl::cpu {

WideningKernel widening_along_k(DataType type, int64_t run) {
  return FUSEPRIM_FOR_TARGET(find_along_k)(type, run);
}

WideningKernel widening_along_n(DataType type) { return FUSEPRIM_FOR_TARGET(find_along_n)(type); }

}  // namespace fuseprim::impl::cpu
#endif
