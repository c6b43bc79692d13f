#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/widening.cpp"  // NOLINT(bugprone-suspicious-include)
#include <hwy/foreach_target.h>

#include "cpu/kernels/widening-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace fuseprim::impl::cpu::HWY_NAMESPACE {
namespace {

#if HWY_TARGET <= HWY_AVX2

template <class Format, class To>
void widen_lines(const Lines& given, void* target, int64_t pitch) {
  constexpr int kBlock = 32;
  constexpr int kBlockBytes = kBlock * Format::kBits / 8;
  const Lines lines = given;
  const Format format(lines.type);
  const Tag<To> d;
  const auto widen = [&](const char* from, To* to) FUSEPRIM_INLINE_LAMBDA {
    Floats values[kBlock / kFloats];
    for_each_sum<kBlock / Format::kStep, Format::kVectors>([&](int step, int vector) FUSEPRIM_INLINE_LAMBDA {
      values[step * Format::kVectors + vector] =
          with_factor<Format>(Format::in_order(format.read(from + step * Format::kStepBytes)[vector]));
    });
#pragma GCC unroll 4
    for (int vector = 0; vector < kBlock / kLanes<To>; ++vector) {
      if constexpr (sizeof(To) == sizeof(float)) {
        hn::StoreU(values[vector], d, to + vector * kLanes<To>);
      } else {
        hn::StoreU(
            hn::ConcatOdd(d, hn::BitCast(d, values[2 * vector + 1]), hn::BitCast(d, values[2 * vector])), d,
            to + vector * kLanes<To>);
      }
    }
  };
  for (int64_t line = 0; line < lines.count; ++line) {
    const char* from = lines.data + line * lines.pitch;
    To* to = static_cast<To*>(target) + line * pitch;
    int64_t left = lines.length;
    for (; left >= kBlock; left -= kBlock, from += kBlockBytes, to += kBlock) widen(from, to);
    if (left == 0) continue;
    alignas(kCacheLine) uint8_t few[kBlockBytes];
    alignas(kCacheLine) To widened[kBlock];
    const hn::CappedTag<uint8_t, kBlockBytes> in;
    const size_t bytes = ceil_div(left * Format::kBits, 8);
    for (size_t done = 0; done < kBlockBytes; done += in.MaxLanes()) {
      hn::StoreU(hn::LoadN(in, reinterpret_cast<const uint8_t*>(from) + done, bytes - std::min(done, bytes)),
                 in, few + done);
    }
    widen(reinterpret_cast<const char*>(few), widened);
    for (int64_t done = 0; done < left; done += kLanes<To>)
      hn::StoreN(hn::LoadU(d, widened + done), d, to + done, left - done);
  }
}

template <class Format>
struct ToF32 {
  static Widen get() { return &widen_lines<Format, float>; }
};

template <class Format>
struct ToBf16 {
  static Widen get() {
    if constexpr (Format::kBits <= 8) return &widen_lines<Format, uint16_t>;
    return nullptr;
  }
};

Widen find_widen(DataType from, DataType to) {
  if (to == fuseprim_bf16) return with_format<ToBf16>(from);
  return to == fuseprim_f32 ? with_format<ToF32>(from) : nullptr;
}

#else

Widen find_widen(DataType /*from*/, DataType /*to*/) { return nullptr; }

#endif

template <class T>
void rescale(void* values, int64_t pitch, int64_t rows, int64_t columns, const void* zero_points,
             const void* scales) {
  const Tag<T> d;
  for (int64_t column = 0; column < columns; column += kLanes<T>) {
    const auto parameter = [&](const void* given, T otherwise) FUSEPRIM_INLINE_LAMBDA {
      return given != nullptr ? load_first(d, static_cast<const T*>(given) + column, columns - column)
                              : hn::Set(d, otherwise);
    };
    const Vector<T> zero_point = parameter(zero_points, 0);
    const Vector<T> scale = parameter(scales, 1);
    T* at = static_cast<T*>(values) + column;
    if (column + kLanes<T> <= columns) {
#pragma GCC unroll 4
      for (int64_t row = 0; row < rows; ++row, at += pitch)
        hn::StoreU((hn::LoadU(d, at) - zero_point) * scale, d, at);
    } else {
      for (int64_t row = 0; row < rows; ++row, at += pitch)
        hn::StoreN((load_first(d, at, columns - column) - zero_point) * scale, d, at, columns - column);
    }
  }
}

Rescale find_rescale(DataType type) { return type == fuseprim_f64 ? &rescale<double> : &rescale<float>; }

void add_run(const RunSums& given, float* sums, int64_t pitch, bool accumulate) {
  const RunSums run = given;
  const Tag<float> d;
  for (int64_t column = 0; column < run.columns; column += kLanes<float>) {
    const auto parameter = [&](const float* values) FUSEPRIM_INLINE_LAMBDA {
      return values != nullptr ? load_first(d, values + column, run.columns - column) : hn::Set(d, 1);
    };
    const Vector<float> zero_point = parameter(run.zero_points);
    const Vector<float> scale = parameter(run.column_scales);
    for (int64_t row = 0; row < run.rows; ++row) {
      Vector<float> sum = hn::LoadU(d, run.products + row * run.pitch + column);
      if (run.zero_points != nullptr) sum = hn::NegMulAdd(hn::Set(d, run.row_sums[row]), zero_point, sum);
      if (run.row_scales != nullptr) sum *= hn::Set(d, run.row_scales[row * run.row_scales_step]);
      float* const to = sums + row * pitch + column;
      hn::StoreU(accumulate ? hn::MulAdd(sum, scale, hn::LoadU(d, to)) : sum * scale, d, to);
    }
  }
}

}  // namespace
}  // namespace fuseprim::impl::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace fuseprim::impl::cpu {

const std::array<float, 16>& nibble_values(DataType type) {
  static constexpr std::array<float, 16> kS4{0, 1, 2, 3, 4, 5, 6, 7, -8, -7, -6, -5, -4, -3, -2, -1};
  static constexpr std::array<float, 16> kU4{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  static constexpr std::array<float, 16> kF4{0,    0.5,  1,  1.5,  2,  3,  4,  6,
                                             -0.0, -0.5, -1, -1.5, -2, -3, -4, -6};
  return type == fuseprim_s4 ? kS4 : type == fuseprim_u4 ? kU4 : kF4;
}

Widen widen_kernel(DataType from, DataType to) { return FUSEPRIM_FOR_TARGET(find_widen)(from, to); }

Rescale rescale_kernel(DataType type) { return FUSEPRIM_FOR_TARGET(find_rescale)(type); }

AddRun add_run_kernel() { return FUSEPRIM_FOR_TARGET(add_run); }

}  // namespace fuseprim::impl::cpu
#endif
