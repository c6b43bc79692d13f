// How narrow types are read into vectors of f32, with AVX2 or AVX-512. Included once per Highway target.
#if defined(FUSEPRIM_CPU_WIDENING_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef FUSEPRIM_CPU_WIDENING_INL
#undef FUSEPRIM_CPU_WIDENING_INL
#else
#define FUSEPRIM_CPU_WIDENING_INL
#endif

#include "cpu/kernels/f8-inl.hpp"
#include "cpu/kernels/tail-inl.hpp"
#include "cpu/kernels/widening.hpp"

HWY_BEFORE_NAMESPACE();
namespace fuseprim::impl::cpu::HWY_NAMESPACE {

#if HWY_TARGET <= HWY_AVX2

using Floats = Vector<float>;
constexpr int64_t kFloats = kLanes<float>;

// A format reads `kStep` elements at a time. Within each vector they may lie in an order of its own.
template <int kElementBits, int kElements = 16>
struct Format {
  static constexpr int kBits = kElementBits;
  static constexpr int kStep = kElements;
  static constexpr int kVectors = kStep / kFloats;
  static constexpr int kStepBytes = kStep * kBits / 8;
  static constexpr bool kIsInOrder = kBits != 4;
  using Vectors = std::array<Floats, kVectors>;
};

template <DataType kType>
struct WholeBytes : Format<bits_of(kType)> {
  using Base = Format<bits_of(kType)>;
  static constexpr bool kHasZeroPoints = is_int8(kType);

  explicit WholeBytes(DataType /*type*/) {}

  HWY_INLINE Base::Vectors read(const char* from) const {
    typename Base::Vectors values;
#pragma GCC unroll 4
    for (int vector = 0; vector < Base::kVectors; ++vector)
      values[vector] = read_one(from + vector * kFloats * size_of(kType));
    return values;
  }
  static HWY_INLINE Floats in_order(Floats values) { return values; }
  static HWY_INLINE Floats in_own_order(Floats values) { return values; }

 private:
  template <class T>
  static HWY_INLINE auto load(const char* from) {
    return hn::LoadU(hn::Rebind<T, Tag<float>>{}, reinterpret_cast<const T*>(from));
  }

  static HWY_INLINE Floats read_one(const char* from) {
    const Tag<float> d;
    if constexpr (kType == fuseprim_f32) {
      return load<float>(from);
    } else if constexpr (size_of(kType) == 2) {
      return from_halves<kType == fuseprim_f16 ? Storage::f16 : Storage::bf16>(load<uint16_t>(from));
    } else if constexpr (is_f8(kType)) {
      return f8_through_f16<kType == fuseprim_f8_e4m3 ? 3 : 2>(d, load<uint8_t>(from));
    } else if constexpr (kType == fuseprim_e8m0) {
      const Tag<uint32_t> du;
      const auto codes = hn::PromoteTo(du, load<uint8_t>(from));
      // The top bit of the mantissa makes 2^-127 of the first code, and NaN of the last.
      const auto is_at_end = hn::Or(codes == hn::Zero(du), codes == hn::Set(du, 255));
      return hn::BitCast(d, hn::ShiftLeft<23>(codes) | hn::IfThenElseZero(is_at_end, hn::Set(du, 1 << 22)));
    } else {
      using Byte = std::conditional_t<kType == fuseprim_s8, int8_t, uint8_t>;
      return hn::ConvertTo(d, hn::PromoteTo(Tag<int32_t>{}, load<Byte>(from)));
    }
  }
};

// Looks the values up, so it serves all 4-bit types.
template <int kElements>
class Nibbles : public Format<4, kElements> {
 public:
  using Vectors = Format<4, kElements>::Vectors;
  static constexpr bool kHasZeroPoints = true;

  static HWY_INLINE Floats in_order(Floats values) { return permuted</*kToOwn=*/false>(values); }
  static HWY_INLINE Floats in_own_order(Floats values) { return permuted</*kToOwn=*/true>(values); }

#if HWY_TARGET <= HWY_AVX3
  Nibbles() = default;
  explicit Nibbles(DataType type) : table(hn::LoadU(Tag<float>{}, nibble_values(type).data())) {}

  HWY_INLINE Vectors read(const char* from) const {
    const Tag<uint32_t> du;
    const auto shifts = hn::ShiftLeft<2>(hn::ShiftRight<1>(hn::Iota(du, 0)));
    // The instruction ignores all but the low 4 bits of an index.
    return {hn::TableLookupLanes(table, hn::Indices512<float>{(repeated_words(from) >> shifts).raw})};
  }

  Floats table;

 private:
  static constexpr int element_in(int lane) { return lane / 2 + lane % 2 * 8; }
#else
  // The tables hold the two bytes of each value as a bf16.
  explicit Nibbles(DataType type) {
    std::array<std::array<uint8_t, 16>, 2> bytes{};
    for (int code = 0; code < 16; ++code) {
      for (int byte = 0; byte < 2; ++byte)
        bytes[byte][code] = hwy::BitCastScalar<uint32_t>(nibble_values(type)[code]) >> (16 + 8 * byte);
    }
    low_ = hn::LoadDup128(Tag<uint8_t>{}, bytes[0].data());
    high_ = hn::LoadDup128(Tag<uint8_t>{}, bytes[1].data());
  }

  HWY_INLINE Vectors read(const char* from) const {
    const Tag<uint8_t> bytes;
    const Tag<uint16_t> halves;
    const Tag<uint32_t> du;
    const auto words = kElements == 16
                           ? repeated_words(from)
                           : hn::BitCast(du, hn::LoadDup128(bytes, reinterpret_cast<const uint8_t*>(from)));
    const auto codes = hn::BitCast(bytes, words >> (hn::Iota(du, 0) & hn::Set(du, 4))) & hn::Set(bytes, 15);
    const auto low = hn::TableLookupBytes(low_, codes);
    const auto high = hn::TableLookupBytes(high_, codes);
    Vectors values;
#pragma GCC unroll 2
    for (int pair = 0; pair < kElements / 16; ++pair) {
      const auto both = hn::BitCast(
          halves, pair == 0 ? hn::InterleaveLower(bytes, low, high) : hn::InterleaveUpper(bytes, low, high));
      values[2 * pair] = hn::BitCast(Tag<float>{}, hn::InterleaveLower(halves, hn::Zero(halves), both));
      values[2 * pair + 1] = hn::BitCast(Tag<float>{}, hn::InterleaveUpper(halves, hn::Zero(halves), both));
    }
    return values;
  }

 private:
  static constexpr int element_in(int lane) { return lane % 4 * 2 + lane / 4; }

  Vector<uint8_t> low_;
  Vector<uint8_t> high_;
#endif

  static HWY_INLINE Vector<uint32_t> repeated_words(const char* from) {
    double bits = 0;
    hwy::CopyBytes<sizeof bits>(from, &bits);
    return hn::BitCast(Tag<uint32_t>{}, hn::Set(Tag<double>{}, bits));
  }

  template <bool kToOwn>
  static HWY_INLINE Floats permuted(Floats values) {
    static constexpr auto kSources = [] {
      std::array<int32_t, kFloats> sources{};
      for (int lane = 0; lane < kFloats; ++lane)
        sources[kToOwn ? lane : element_in(lane)] = kToOwn ? element_in(lane) : lane;
      return sources;
    }();
    return hn::TableLookupLanes(values, hn::SetTableIndices(Tag<float>{}, kSources.data()));
  }
};

// The one that takes the fewest instructions.
using WideNibbles = Nibbles<HWY_TARGET <= HWY_AVX3 ? 16 : 32>;

// Gives Use<Format>::get() for a type's format, or else a null result.
template <template <class> class Use>
auto with_format(DataType type) -> decltype(Use<WideNibbles>::get()) {
  if (bits_of(type) == 4) return Use<WideNibbles>::get();
  switch (type) {
    case fuseprim_s8: return Use<WholeBytes<fuseprim_s8>>::get();
    case fuseprim_u8: return Use<WholeBytes<fuseprim_u8>>::get();
    case fuseprim_f8_e4m3: return Use<WholeBytes<fuseprim_f8_e4m3>>::get();
    case fuseprim_f8_e5m2: return Use<WholeBytes<fuseprim_f8_e5m2>>::get();
    case fuseprim_bf16: return Use<WholeBytes<fuseprim_bf16>>::get();
    case fuseprim_f16: return Use<WholeBytes<fuseprim_f16>>::get();
    case fuseprim_f32: return Use<WholeBytes<fuseprim_f32>>::get();
    default: return {};
  }
}

#endif

}  // namespace fuseprim::impl::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
