#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/convert.cpp"  // NOLINT(bugprone-suspicious-include)
#include <hwy/foreach_target.h>

#include "cpu/kernels/f8-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace fuseprim::impl::cpu::HWY_NAMESPACE {
namespace {

// A format reads and writes its type as vectors of the tag D, whose lanes are of the domain's type.

template <class To, class V>
HWY_INLINE auto widened(V values) {
  return hn::PromoteTo(hn::Rebind<To, hn::DFromV<V>>{}, values);
}

// Rounding to odd at 13 bits first keeps the way to a narrower type from rounding twice.
HWY_INLINE auto through_f32(Vector<double> x) {
  const Tag<double> d;
  const auto low = hn::Set(Tag<uint64_t>{}, (uint64_t{1} << 39) - 1);
  const auto bits = hn::BitCast(Tag<uint64_t>{}, x);
  return hn::DemoteTo(hn::Rebind<float, Tag<double>>{},
                      hn::BitCast(d, hn::AndNot(low, bits | ((bits & low) + low))));
}

// Floating-point types narrower than f32.
template <class Bits, int kExponentBits, int kMantissaBits>
struct SmallFloat {
  using Stored = Bits;
  static constexpr int kWidth = 8 * sizeof(Bits);
  static constexpr int kDropped = 23 - kMantissaBits;
  static constexpr uint32_t kBias = (1 << (kExponentBits - 1)) - 1;
  static constexpr uint32_t kNan = (1 << (kWidth - 1)) - 1;
  static constexpr bool kHasInfinity = kExponentBits != 4;
  static constexpr uint32_t kFirstSpecial = kHasInfinity ? kNan >> kMantissaBits << kMantissaBits : kNan;
  static constexpr uint32_t kOverflow = kWidth == 8 ? kFirstSpecial - 1 : kFirstSpecial;
  static constexpr uint32_t kSmallestNormal = (128 - kBias) << 23;  // as an f32
  static constexpr bool kIsNative = kWidth == 16 && kExponentBits == 5 && HWY_TARGET <= HWY_AVX2;

  template <class D, class V = hn::Vec<D>>
  static HWY_INLINE V decode(D d, const Bits* from) {
    const hn::RebindToUnsigned<D> du;
    const auto stored = hn::LoadU(hn::Rebind<Bits, D>{}, from);
    if constexpr (kIsNative) return hn::PromoteTo(d, hn::BitCast(hn::Rebind<hwy::float16_t, D>{}, stored));
    if constexpr (kWidth == 8 && HWY_TARGET <= HWY_AVX2) {
      const V values = hn::PromoteTo(d, f8_as_f16<kMantissaBits>(stored));
      return kF8OverF16<kMantissaBits> == 1 ? values : values * hn::Set(d, kF8OverF16<kMantissaBits>);
    }
    const auto at_top = hn::ShiftLeft<32 - kWidth>(widened<uint32_t>(stored));
    if constexpr (kExponentBits == 8) return hn::BitCast(d, at_top);
    const auto fields = hn::ShiftRight<8 - kExponentBits>(at_top & hn::Set(du, 0x7fffffff));
    const V smallest_normal = hn::BitCast(d, hn::Set(du, kSmallestNormal));
    // A subnormal is read as if it had a leading 1, which is then taken away.
    const V raised = hn::BitCast(d, fields + hn::Set(du, kSmallestNormal));
    const V normal = hn::BitCast(d, fields + hn::Set(du, kSmallestNormal - (1 << 23)));
    const V finite = hn::IfThenElse(normal < smallest_normal, raised - smallest_normal, normal);
    const auto is_special = hn::RebindMask(d, fields >= hn::Set(du, kFirstSpecial << kDropped));
    const V magnitude = hn::IfThenElse(is_special, hn::BitCast(d, fields | hn::Set(du, 0x7f800000)), finite);
    return hn::CopySignToAbs(magnitude, hn::BitCast(d, at_top));
  }

  template <class V, class D = hn::DFromV<V>>
  static HWY_INLINE void encode(V x, Bits* to) {
    const D d;
    const hn::RebindToUnsigned<D> du;
    const hn::Rebind<Bits, D> stored;
    if constexpr (kIsNative) {
      hn::StoreU(hn::BitCast(stored, hn::DemoteTo(hn::Rebind<hwy::float16_t, D>{}, x)), stored, to);
      return;
    }
    if constexpr (kExponentBits == 8) {
      hn::StoreU(hn::TruncateTo(stored, hn::ShiftRight<16>(rounded_to_bf16(x))), stored, to);
      return;
    }
    const auto bits = hn::BitCast(du, hn::Abs(x));
    const auto is_odd = hn::ShiftRight<kDropped>(bits) & hn::Set(du, 1);
    constexpr uint32_t kBelowHalf = (1 << (kDropped - 1)) - 1;
    auto code = hn::ShiftRight<kDropped>(bits + is_odd + hn::Set(du, kBelowHalf - ((127 - kBias) << 23)));
    // Adding a number whose last bit is worth one subnormal step does the rounding.
    const auto rounder = hn::Set(du, kSmallestNormal + (kDropped << 23));
    const auto subnormal = hn::BitCast(du, hn::Abs(x) + hn::BitCast(d, rounder)) - rounder;
    code =
        hn::IfThenElse(bits < hn::Set(du, kSmallestNormal), subnormal, hn::Min(code, hn::Set(du, kOverflow)));
    code = code | hn::ShiftRight<32 - kWidth>(hn::BitCast(du, x) & hn::Set(du, 0x80000000));
    code = hn::IfThenElse(hn::RebindMask(du, hn::IsNaN(x)), hn::Set(du, kNan), code);
    hn::StoreU(hn::TruncateTo(stored, code), stored, to);
  }

  template <class D>
  static HWY_INLINE hn::Vec<D> load(D d, const Bits* from) {
    if constexpr (kIsF32<hn::Vec<D>>) {
      return decode(d, from);
    } else {
      return hn::PromoteTo(d, decode(hn::Rebind<float, D>{}, from));
    }
  }

  template <class D>
  static HWY_INLINE void store(hn::Vec<D> x, D /*d*/, Bits* to) {
    if constexpr (kIsF32<hn::Vec<D>>) {
      encode(x, to);
    } else {
      encode(through_f32(x), to);
    }
  }
};

using Bf16 = SmallFloat<uint16_t, 8, 7>;

// f32, for the f64 domain.
struct Single {
  using Stored = float;
  static HWY_INLINE Vector<double> load(Tag<double> d, const float* from) {
    return hn::PromoteTo(d, hn::LoadU(hn::Rebind<float, Tag<double>>{}, from));
  }
  static HWY_INLINE void store(Vector<double> x, Tag<double> /*d*/, float* to) {
    const hn::Rebind<float, Tag<double>> stored;
    hn::StoreU(hn::DemoteTo(stored, x), stored, to);
  }
};

// s32, s8 and u8.
template <class Int>
struct Narrow {
  using Stored = Int;

  template <class D>
  static HWY_INLINE hn::Vec<D> from_s32(D d, hn::Vec<hn::Rebind<int32_t, D>> values) {
    if constexpr (kIsF32<hn::Vec<D>>) {
      return hn::ConvertTo(d, values);
    } else {
      return hn::PromoteTo(d, values);
    }
  }

  template <class D>
  static HWY_INLINE hn::Vec<D> load(D d, const Int* from) {
    const auto stored = hn::LoadU(hn::Rebind<Int, D>{}, from);
    if constexpr (sizeof(Int) == 4) {
      return from_s32(d, stored);
    } else {
      return from_s32(d, widened<int32_t>(stored));
    }
  }

  template <class D>
  static HWY_INLINE hn::Vec<hn::Rebind<int32_t, D>> to_s32(hn::Vec<D> x) {
    const hn::Rebind<int32_t, D> d32;
    if constexpr (!hwy::IsFloat<hn::TFromD<D>>()) {
      return hn::DemoteTo(d32, x);
    } else if constexpr (kIsF32<hn::Vec<D>>) {
      return hn::NearestInt(hn::IfThenZeroElse(hn::IsNaN(x), x));
    } else {
      return hn::DemoteTo(d32, hn::Round(hn::IfThenZeroElse(hn::IsNaN(x), x)));
    }
  }

  template <class D>
  static HWY_INLINE void store(hn::Vec<D> x, D /*d*/, Int* to) {
    const hn::Rebind<Int, D> stored;
    if constexpr (sizeof(Int) == 4) {
      hn::StoreU(to_s32<D>(x), stored, to);
    } else if constexpr (kIsF32<hn::Vec<D>>) {
      using Limits = std::numeric_limits<Int>;
      const auto clamped = at_least(at_most(x, like(x, Limits::max())), like(x, Limits::min()));
      const auto rounded = hn::IfThenZeroElse(hn::IsNaN(x), clamped + like(x, kRounder<hn::Vec<D>>));
      const auto low_bits =
          hn::TruncateTo(hn::Rebind<uint8_t, D>{}, hn::BitCast(hn::RebindToUnsigned<D>{}, rounded));
      hn::StoreU(hn::BitCast(stored, low_bits), stored, to);
    } else {
      hn::StoreU(hn::DemoteTo(stored, to_s32<D>(x)), stored, to);
    }
  }
};

// s4 and u4.
template <int kLowest>
struct SmallInteger {
  using Stored = uint8_t;
  template <class D>
  static HWY_INLINE hn::Vec<D> load(D d, const uint8_t* from) {
    const hn::Rebind<int32_t, D> d32;
    const auto bits = hn::PromoteTo(d32, hn::LoadU(hn::Rebind<uint8_t, D>{}, from));
    return Narrow<int32_t>::from_s32(d, (bits ^ hn::Set(d32, -kLowest)) + hn::Set(d32, kLowest));
  }
  template <class D>
  static HWY_INLINE void store(hn::Vec<D> x, D /*d*/, uint8_t* to) {
    const hn::Rebind<int32_t, D> d32;
    const hn::Rebind<uint8_t, D> stored;
    const auto whole =
        hn::Clamp(Narrow<int32_t>::to_s32<D>(x), hn::Set(d32, kLowest), hn::Set(d32, kLowest + 15));
    hn::StoreU(hn::TruncateTo(stored, hn::BitCast(hn::Rebind<uint32_t, D>{}, whole & hn::Set(d32, 15))),
               stored, to);
  }
};

// These two codes go between the bits of f32 values and their own. Neither computes with a subnormal number.
struct E2m1 {
  template <class V>
  static HWY_INLINE V decode(V code) {
    const hn::DFromV<V> d;
    const V half = hn::Set(d, 0x3f000000);
    const V steps = code & hn::Set(d, 7);
    const V magnitude = hn::IfThenElse(steps > hn::Set(d, 1), hn::ShiftLeft<22>(steps) + half,
                                       hn::IfThenElseZero(steps > hn::Zero(d), half));
    return magnitude | hn::ShiftLeft<28>(code ^ steps);
  }
  template <class V>
  static HWY_INLINE V encode(V bits) {
    const hn::DFromV<V> d;
    const hn::RebindToFloat<decltype(d)> df;
    const V one = hn::Set(d, 0x3f800000);
    const V magnitude = bits & hn::Set(d, 0x7fffffff);
    const V limited = hn::Min(magnitude, hn::BitCast(d, hn::Set(df, 6)));
    const V binade = hn::Max(limited & hn::Set(d, 0x7f800000), one);
    // The last bit of this sum is worth one step of that binade.
    const V sum = hn::BitCast(d, hn::BitCast(df, limited) + hn::BitCast(df, binade + hn::Set(d, 22 << 23)));
    const V code = (sum & hn::Set(d, 7)) + hn::ShiftRight<22>(binade - one);
    return hn::IfThenZeroElse(magnitude > hn::Set(d, 0x7f800000),
                              code | (hn::ShiftRight<28>(bits) & hn::Set(d, 8)));
  }
};

struct E8m0 {
  template <class V>
  static HWY_INLINE V decode(V code) {
    const hn::DFromV<V> d;
    const auto is_at_end = hn::Or(code == hn::Zero(d), code == hn::Set(d, 255));
    return hn::ShiftLeft<23>(code) | hn::IfThenElseZero(is_at_end, hn::Set(d, 1 << 22));
  }
  template <class V>
  static HWY_INLINE V encode(V bits) {
    const hn::DFromV<V> d;
    const V nearest = hn::ShiftRight<23>(hn::Min(bits, hn::Set(d, 254 << 23)) + hn::Set(d, 1 << 22));
    const V code = hn::IfThenZeroElse(bits < hn::Set(d, 3 << 21), nearest);
    return hn::IfThenElse((bits & hn::Set(d, 0x7fffffff)) > hn::Set(d, 0x7f800000), hn::Set(d, 255), code);
  }
};

template <class Code>
struct Coded {
  using Stored = uint8_t;
  template <class D>
  static HWY_INLINE hn::Vec<D> load(D d, const uint8_t* from) {
    const auto code = widened<int32_t>(hn::LoadU(hn::Rebind<uint8_t, D>{}, from));
    const auto values = hn::BitCast(hn::Rebind<float, D>{}, Code::decode(code));
    if constexpr (kIsF32<hn::Vec<D>>) {
      return values;
    } else {
      return hn::PromoteTo(d, values);
    }
  }
  template <class D>
  static HWY_INLINE void store(hn::Vec<D> x, D /*d*/, uint8_t* to) {
    if constexpr (std::is_same_v<hn::TFromD<D>, double>) {
      store(through_f32(x), hn::Rebind<float, D>{}, to);
    } else {
      const hn::Rebind<uint8_t, D> stored;
      const auto code = Code::encode(hn::BitCast(hn::RebindToSigned<D>{}, x));
      hn::StoreU(hn::TruncateTo(stored, hn::BitCast(hn::RebindToUnsigned<D>{}, code)), stored, to);
    }
  }
};

struct Boolean {
  using Stored = uint8_t;
  template <class D>
  static HWY_INLINE hn::Vec<D> load(D d, const uint8_t* from) {
    const hn::Vec<D> values = Narrow<uint8_t>::load(d, from);
    return hn::Min(values, like(values, 1));
  }
  template <class D>
  static HWY_INLINE void store(hn::Vec<D> x, D d, uint8_t* to) {
    const hn::RebindToUnsigned<D> du;
    const hn::Rebind<uint8_t, D> stored;
    const auto truth = hn::IfThenZeroElse(hn::RebindMask(du, x == hn::Zero(d)), hn::Set(du, 1));
    hn::StoreU(hn::TruncateTo(stored, truth), stored, to);
  }
};

// s64, for the floating-point domains.
struct Wide {
  using Stored = int64_t;
  static HWY_INLINE Vector<double> load(Tag<double> d, const int64_t* from) {
    return hn::ConvertTo(d, hn::LoadU(Tag<int64_t>{}, from));
  }
  static HWY_INLINE Vector<float> load(Tag<float> d, const int64_t* from) {
    const hn::Half<Tag<float>> half;
    return hn::Combine(d, hn::DemoteTo(half, hn::LoadU(Tag<int64_t>{}, from + kLanes<int64_t>)),
                       hn::DemoteTo(half, hn::LoadU(Tag<int64_t>{}, from)));
  }
  static HWY_INLINE void store(Vector<double> x, Tag<double> /*d*/, int64_t* to) {
    hn::StoreU(hn::ConvertTo(Tag<int64_t>{}, hn::Round(hn::IfThenZeroElse(hn::IsNaN(x), x))), Tag<int64_t>{},
               to);
  }
  static HWY_INLINE void store(Vector<float> x, Tag<float> /*d*/, int64_t* to) {
    store(hn::PromoteLowerTo(Tag<double>{}, x), Tag<double>{}, to);
    store(hn::PromoteUpperTo(Tag<double>{}, x), Tag<double>{}, to + kLanes<int64_t>);
  }
};

// Calls `convert(from, to)` on blocks of kBlock elements. A ragged end overlaps the block before it, or else
// passes through buffers.
constexpr size_t kBlock = 2 * kGroup;
template <class From, class To, class Convert>
HWY_INLINE void convert_blocks(const void* source, void* target, size_t count, const Convert& convert) {
  const auto* from = static_cast<const From*>(source);
  auto* to = static_cast<To*>(target);
  const bool can_overlap = count >= kBlock && source != target;
  for (; count >= kBlock; count -= kBlock, from += kBlock, to += kBlock) {
    // The source is often a tensor. The second-level cache keeps this harmless when it is not.
    for (size_t byte = 0; byte < kBlock * sizeof(From); byte += kCacheLine)
      __builtin_prefetch(reinterpret_cast<const char*>(from) + kPrefetchBytes + byte, 0, 2);
    convert(from, to);
  }
  if (count == 0) return;
  if (can_overlap) return convert(from + count - kBlock, to + count - kBlock);
  From few[kBlock];
  To converted[kBlock];
  constexpr size_t kBytes = sizeof few;
  const hn::CappedTag<uint8_t, kBytes> in;
  for (size_t done = 0; done < kBytes; done += in.MaxLanes()) {
    const size_t rest = count * sizeof(From) - std::min(done, count * sizeof(From));
    hn::StoreU(hn::LoadN(in, reinterpret_cast<const uint8_t*>(from) + done, rest), in,
               reinterpret_cast<uint8_t*>(few) + done);
  }
  convert(few, converted);
  const hn::CappedTag<uint8_t, sizeof converted> out;
  for (size_t done = 0; done < count * sizeof(To); done += out.MaxLanes()) {
    hn::StoreN(hn::LoadU(out, reinterpret_cast<const uint8_t*>(converted) + done), out,
               reinterpret_cast<uint8_t*>(to) + done, count * sizeof(To) - done);
  }
}

template <class T, class Format, class Stored = typename Format::Stored>
HWY_FLATTEN void load_all(const void* from, void* to, size_t count) {
  convert_blocks<Stored, T>(from, to, count, [](const Stored* stored, T* values) HWY_ATTR {
#pragma GCC unroll 4
    for (size_t index = 0; index < kBlock; index += kLanes<T>)
      hn::StoreU(Format::load(Tag<T>{}, stored + index), Tag<T>{}, values + index);
  });
}

template <class T, class Format, class Stored = typename Format::Stored>
HWY_FLATTEN void store_all(const void* from, void* to, size_t count) {
  convert_blocks<T, Stored>(from, to, count, [](const T* values, Stored* stored) HWY_ATTR {
    const Tag<T> d;
    if constexpr (hwy::IsFloat<T>() && std::is_same_v<Format, Bf16>) {
      const auto floats = [&](size_t index) HWY_ATTR {
        if constexpr (std::is_same_v<T, float>) {
          return hn::LoadU(d, values + index);
        } else {
          return hn::Combine(Tag<float>{}, through_f32(hn::LoadU(d, values + index + kLanes<T>)),
                             through_f32(hn::LoadU(d, values + index)));
        }
      };
      for (size_t index = 0; index < kBlock; index += 2 * kLanes<float>) {
        hn::StoreU(to_halves<Storage::bf16>(floats(index), floats(index + kLanes<float>)), Tag<uint16_t>{},
                   stored + index);
      }
    } else {
#pragma GCC unroll 4
      for (size_t index = 0; index < kBlock; index += kLanes<T>)
        Format::store(hn::LoadU(d, values + index), d, stored + index);
    }
  });
}

template <class T, class Format>
Converter either(bool loads) {
  return loads ? &load_all<T, Format> : &store_all<T, Format>;
}

// Stores s64 in a floating-point format.
template <class Format>
struct ThroughDouble {
  using Stored = typename Format::Stored;
  static HWY_INLINE void store(Vector<int64_t> x, Tag<int64_t> /*d*/, Stored* to) {
    Format::store(hn::ConvertTo(Tag<double>{}, x), Tag<double>{}, to);
  }
};

// An expression in s64 loads no such tensor.
template <class T, class Format>
Converter of_small_floats(bool loads) {
  if constexpr (hwy::IsFloat<T>()) {
    return either<T, Format>(loads);
  } else {
    return &store_all<T, ThroughDouble<Format>>;
  }
}

template <class T>
Converter converter_of(DataType type, bool loads) {
  if (type == fuseprim_s32) return either<T, Narrow<int32_t>>(loads);
  if (type == fuseprim_s8) return either<T, Narrow<int8_t>>(loads);
  if (type == fuseprim_u8) return either<T, Narrow<uint8_t>>(loads);
  if (type == fuseprim_s4) return either<T, SmallInteger<-8>>(loads);
  if (type == fuseprim_u4) return either<T, SmallInteger<0>>(loads);
  if (type == fuseprim_f4_e2m1) return of_small_floats<T, Coded<E2m1>>(loads);
  if (type == fuseprim_e8m0) return of_small_floats<T, Coded<E8m0>>(loads);
  if (type == fuseprim_bool) return either<T, Boolean>(loads);
  if (type == fuseprim_bf16) return of_small_floats<T, Bf16>(loads);
  if (type == fuseprim_f16) return of_small_floats<T, SmallFloat<uint16_t, 5, 10>>(loads);
  if (type == fuseprim_f8_e4m3) return of_small_floats<T, SmallFloat<uint8_t, 4, 3>>(loads);
  if (type == fuseprim_f8_e5m2) return of_small_floats<T, SmallFloat<uint8_t, 5, 2>>(loads);
  if constexpr (hwy::IsFloat<T>()) {
    if (type == fuseprim_s64) return either<T, Wide>(loads);
  }
  if constexpr (std::is_same_v<T, double>) {
    if (type == fuseprim_f32) return either<T, Single>(loads);
  }
  return nullptr;
}

Storage find_storage(DataType type, Domain domain) {
  if (domain != Domain::f32 || !kConvertsHalves<float>) return Storage::plain;
  return type == fuseprim_bf16 ? Storage::bf16 : type == fuseprim_f16 ? Storage::f16 : Storage::plain;
}

Converter find_converter(Domain domain, DataType type, bool loads) {
  // To store in a wider domain's type is to load into that domain.
  if (!loads && type == fuseprim_f64 && domain != Domain::f64)
    return converter_of<double>(type_of(domain), true);
  if (!loads && type == fuseprim_f32 && domain == Domain::s64) return converter_of<float>(fuseprim_s64, true);
  if (domain == Domain::s64) return converter_of<int64_t>(type, loads);
  return domain == Domain::f32 ? converter_of<float>(type, loads) : converter_of<double>(type, loads);
}

}  // namespace
}  // namespace fuseprim::impl::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace fuseprim::impl::cpu {

Storage storage_of(DataType type, Domain domain) { return FUSEPRIM_FOR_TARGET(find_storage)(type, domain); }

Converter load_converter(DataType type, Domain domain) {
  return FUSEPRIM_FOR_TARGET(find_converter)(domain, type, /*loads=*/true);
}

Converter store_converter(Domain domain, DataType type) {
  return FUSEPRIM_FOR_TARGET(find_converter)(domain, type, /*loads=*/false);
}

}  // namespace fuseprim::impl::cpu
#endif
