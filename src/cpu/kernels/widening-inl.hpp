// How narrow types are read into vectors of f32, with AVX2 or AVX-512. Included once per Highway target.
#if defined(FUSEPRIM_CPU_WIDENING_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef FUSEPRIM_CPU_WIDENING_INL
#undef FUSEPRIM_CPU_WIDENING_INL
#else
#define FUSEPRIM_CPU_WIDENING_INL
#endif

#include "cpu/kernels/f8-inl.hpp"
#include "cpu/kernels/product-inl.hpp"
#include "cpu/kernels/widening.hpp"

HWY_BEFORE_NAMESPACE();
namespace fuseprim::impl::cpu::HWY_NAMESPACE {

#if HWY_TARGET <= HWY_AVX2

using Floats = Vector<float>;
constexpr int64_t kFloats = kLanes<float>;

// A format reads `kStep` elements in `kPasses` calls of `read`, on what `start` makes of their address. Their
// values are `kFactor` times what it gives, and they may lie in an order of its own.
template <int kElementBits, int kElements, int kPassesOfStep = 1>
struct Format {
  static constexpr int kBits = kElementBits;
  static constexpr int kStep = kElements;
  static constexpr int kPasses = kPassesOfStep;
  static constexpr int kVectors = kStep / kFloats / kPasses;
  static constexpr int kStepBytes = kStep * kBits / 8;
  static constexpr float kFactor = 1;
  static constexpr bool kIsInt8 = false;
  static constexpr int kMaxInnerRows = 4;
  using Vectors = std::array<Floats, kVectors>;

  static HWY_INLINE const char* start(const char* from) { return from; }
  // Puts the lanes of a vector of neighbouring elements in their order.
  static HWY_INLINE Floats in_order(Floats values) { return values; }
  static HWY_INLINE Floats add_products(Floats a, Floats b, Floats sums) { return hn::MulAdd(a, b, sums); }
};

template <DataType kType>
struct WholeBytes : Format<bits_of(kType), size_of(kType) == 1 ? 16 : 32> {
  using Base = Format<bits_of(kType), size_of(kType) == 1 ? 16 : 32>;
  static constexpr bool kIsInt8 = is_int8(kType);

  explicit WholeBytes(DataType /*type*/) {}

  HWY_INLINE Base::Vectors read(const char* from) const {
    typename Base::Vectors values;
#pragma GCC unroll 4
    for (int vector = 0; vector < Base::kVectors; ++vector)
      values[vector] = read_one(from + vector * kFloats * size_of(kType));
    return values;
  }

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
    } else {
      using Byte = std::conditional_t<kType == fuseprim_s8, int8_t, uint8_t>;
      return hn::ConvertTo(d, hn::PromoteTo(Tag<int32_t>{}, load<Byte>(from)));
    }
  }
};

template <int kMantissaBits>
struct F8 : Format<8, 2 * kFloats> {
  static constexpr float kFactor = kF8OverF16<kMantissaBits>;

  explicit F8(DataType /*type*/) {}

  HWY_INLINE Vectors read(const char* from) const {
    const hn::Rebind<hwy::float16_t, Tag<float>> half;
    const auto halves =
        f8_as_f16<kMantissaBits>(hn::LoadU(hn::Half<Tag<uint8_t>>{}, reinterpret_cast<const uint8_t*>(from)));
    return {hn::PromoteTo(Tag<float>{}, hn::LowerHalf(half, halves)),
            hn::PromoteTo(Tag<float>{}, hn::UpperHalf(half, halves))};
  }
};

// All 4-bit types look their values up.
#if HWY_TARGET <= HWY_AVX3

class NibbleTable {
 public:
  explicit NibbleTable(DataType type) : values_(hn::LoadU(Tag<float>{}, nibble_values(type).data())) {}

  // The instruction ignores all but the low 4 bits of each lane.
  HWY_INLINE Floats operator[](Vector<uint32_t> codes) const {
    return hn::TableLookupLanes(values_, hn::Indices512<float>{codes.raw});
  }

 private:
  Floats values_;
};

#else

class NibbleTable {
 public:
  explicit NibbleTable(DataType type) {
    std::array<std::array<uint8_t, 16>, 2> bytes{};
    for (int code = 0; code < 16; ++code) {
      for (int byte = 0; byte < 2; ++byte)
        bytes[byte][code] = hwy::BitCastScalar<uint32_t>(nibble_values(type)[code]) >> (16 + 8 * byte);
    }
    low_ = hn::LoadDup128(Tag<uint8_t>{}, bytes[0].data());
    high_ = hn::LoadDup128(Tag<uint8_t>{}, bytes[1].data());
  }

  // For the low halves of the bytes: those at 0, 2, 4 and 6 of each block of 16, at 1, 3, 5 and 7, and the
  // same from 8 on. They pass through bf16.
  HWY_INLINE std::array<Floats, 4> operator[](Vector<uint32_t> codes) const {
    const Tag<uint8_t> bytes;
    const Tag<uint32_t> du;
    const auto indices = hn::BitCast(bytes, codes) & hn::Set(bytes, 15);
    const auto low = hn::TableLookupBytes(low_, indices);
    const auto high = hn::TableLookupBytes(high_, indices);
    const auto first = hn::BitCast(du, hn::InterleaveLower(bytes, low, high));
    const auto second = hn::BitCast(du, hn::InterleaveUpper(bytes, low, high));
    const auto upper = hn::Set(du, 0xffff0000);
    const Tag<float> d;
    return {hn::BitCast(d, hn::ShiftLeft<16>(first)), hn::BitCast(d, first & upper),
            hn::BitCast(d, hn::ShiftLeft<16>(second)), hn::BitCast(d, second & upper)};
  }

 private:
  Vector<uint8_t> low_;
  Vector<uint8_t> high_;
};

HWY_INLINE Vector<uint32_t> shuffled_bytes(Vector<uint8_t> bytes, const std::array<uint8_t, 16>& sources) {
  return hn::BitCast(Tag<uint32_t>{},
                     hn::TableLookupBytes(bytes, hn::LoadDup128(Tag<uint8_t>{}, sources.data())));
}

#endif

// Each vector has neighbouring elements.
class Nibbles : public Format<4, HWY_TARGET <= HWY_AVX3 ? 16 : 32> {
 public:
  explicit Nibbles(DataType type) : table_(type) {}

  HWY_INLINE Vectors read(const char* from) const {
    const Tag<uint32_t> du;
#if HWY_TARGET <= HWY_AVX3
    double bits = 0;
    hwy::CopyBytes<sizeof bits>(from, &bits);
    const auto words = hn::BitCast(du, hn::Set(Tag<double>{}, bits));
    return {table_[words >> hn::ShiftLeft<2>(hn::ShiftRight<1>(hn::Iota(du, 0)))]};
#else
    static constexpr std::array<uint8_t, 16> kSources{0, 4, 1, 5, 2, 6, 3, 7, 8, 12, 9, 13, 10, 14, 11, 15};
    const auto bytes = hn::LoadDup128(Tag<uint8_t>{}, reinterpret_cast<const uint8_t*>(from));
    return table_[shuffled_bytes(bytes, kSources) >> (hn::Iota(du, 0) & hn::Set(du, 4))];
#endif
  }

  static HWY_INLINE Floats in_order(Floats values) {
    static constexpr auto kLanesOfElements = [] {
      std::array<int32_t, kFloats> lanes{};
      for (int element = 0; element < kFloats; ++element)
        lanes[element] = kFloats == 16 ? element % 8 * 2 + element / 8 : element % 2 * 4 + element / 2;
      return lanes;
    }();
    return hn::TableLookupLanes(values, hn::SetTableIndices(Tag<float>{}, kLanesOfElements.data()));
  }

 private:
  NibbleTable table_;
};

// Each lane has 8 neighbouring elements, one in each vector, so a vector of scales serves groups of any size.
class NibbleWords : public Format<4, 8 * kFloats, HWY_TARGET <= HWY_AVX3 ? 8 : 2> {
 public:
  explicit NibbleWords(DataType type) : table_(type) {}

  static HWY_INLINE Vector<uint32_t> start(const char* from) {
    return in_lanes(hn::LoadU(Tag<uint8_t>{}, reinterpret_cast<const uint8_t*>(from)));
  }
  // For a step of so many words. The rest have the code 0.
  static HWY_INLINE Vector<uint32_t> start(const char* from, int64_t words) {
    const auto loaded = load_first(Tag<uint32_t>{}, reinterpret_cast<const uint32_t*>(from), words);
    return in_lanes(hn::BitCast(Tag<uint8_t>{}, loaded));
  }

  HWY_INLINE Vectors read(Vector<uint32_t>& words) const {
    const Vectors values{table_[words]};
    words = hn::ShiftRight<4>(words);
    return values;
  }

  // Puts whole steps of other values into the same order.
  static void reorder(float* values, int64_t count) {
    constexpr int kPlaces = kStep / kFloats;
    const Tag<float> d;
    for (float* const end = values + count; values < end; values += kStep) {
      std::array<Floats, kPlaces> places;
#pragma GCC unroll 8
      for (int place = 0; place < kPlaces; ++place) places[place] = hn::LoadU(d, values + place * kFloats);
#pragma GCC unroll 3
      for (int round = 1; round < kPlaces; round *= 2) {
        const std::array before = places;
#pragma GCC unroll 4
        for (int pair = 0; pair < kPlaces / 2; ++pair) {
          places[pair] = hn::ConcatEven(d, before[2 * pair + 1], before[2 * pair]);
          places[kPlaces / 2 + pair] = hn::ConcatOdd(d, before[2 * pair + 1], before[2 * pair]);
        }
      }
      for_each_sum<kPasses, kVectors>([&](int pass, int vector) FUSEPRIM_INLINE_LAMBDA {
        hn::StoreU(places[vector * kPasses + pass], d, values + (pass * kVectors + vector) * kFloats);
      });
    }
  }

 private:
  static HWY_INLINE Vector<uint32_t> in_lanes(Vector<uint8_t> bytes) {
#if HWY_TARGET <= HWY_AVX3
    return hn::BitCast(Tag<uint32_t>{}, bytes);
#else
    static constexpr std::array<uint8_t, 16> kSources{0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15};
    return shuffled_bytes(bytes, kSources);
#endif
  }

  NibbleTable table_;
};

#if HWY_TARGET <= HWY_AVX3

// The same words for bf16's dot products, which halves the instructions. Each half of a lane looks up an
// element.
class NibblePairs : public NibbleWords {
 public:
  static constexpr int kPasses = NibbleWords::kPasses / 2;
  // GCC copies the sums around the assembly, and would spill those of a fourth row.
  static constexpr int kMaxInnerRows = 3;

  explicit NibblePairs(DataType type) : NibbleWords(type) {
    const auto values = hn::BitCast(Tag<uint16_t>{}, hn::LoadU(Tag<float>{}, nibble_values(type).data()));
    // Twice, since the instruction looks at 5 bits.
    halves_ = hn::ConcatOdd(Tag<uint16_t>{}, values, values);
  }

  HWY_INLINE Vectors read(Vector<uint32_t>& words) const {
    const auto pairs = hn::TableLookupLanes(halves_, hn::Indices512<uint16_t>{words.raw});
    words = hn::ShiftRight<4>(words);
    return {hn::BitCast(Tag<float>{}, pairs)};
  }
  static HWY_INLINE Floats add_products(Floats a, Floats b, Floats sums) {
    return DotProducts<uint16_t, uint16_t, float>::add(a, b, sums);
  }

  // For values that bf16 holds. They then take half the room.
  static void reorder(float* values, int64_t count) {
    NibbleWords::reorder(values, count);
    const auto bits_at = [](const float* from) FUSEPRIM_INLINE_LAMBDA {
      return hn::BitCast(Tag<uint32_t>{}, hn::LoadU(Tag<float>{}, from));
    };
    for (int64_t step = 0; step < count; step += kStep) {
      for (int64_t place = 0; place < kStep / 2; place += kFloats) {
        const float* const low = values + step + place;
        const auto pairs = hn::ShiftRight<16>(bits_at(low)) | bits_at(low + kStep / 2);
        hn::StoreU(hn::BitCast(Tag<float>{}, pairs), Tag<float>{}, values + step / 2 + place);
      }
    }
  }

 private:
  Vector<uint16_t> halves_;
};

#endif

// Gives Use<Format>::get() for a type's format, or else a null result.
template <template <class> class Use, class ForNibbles = Nibbles>
auto with_format(DataType type) -> decltype(Use<ForNibbles>::get()) {
  if (bits_of(type) == 4) return Use<ForNibbles>::get();
  switch (type) {
    case fuseprim_s8: return Use<WholeBytes<fuseprim_s8>>::get();
    case fuseprim_u8: return Use<WholeBytes<fuseprim_u8>>::get();
    case fuseprim_f8_e4m3: return Use<F8<3>>::get();
    case fuseprim_f8_e5m2: return Use<F8<2>>::get();
    case fuseprim_bf16: return Use<WholeBytes<fuseprim_bf16>>::get();
    case fuseprim_f16: return Use<WholeBytes<fuseprim_f16>>::get();
    case fuseprim_f32: return Use<WholeBytes<fuseprim_f32>>::get();
    default: return {};
  }
}

template <class Format>
HWY_INLINE Floats with_factor(Floats values) {
  return Format::kFactor == 1 ? values : values * like(values, Format::kFactor);
}

#endif

}  // namespace fuseprim::impl::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
