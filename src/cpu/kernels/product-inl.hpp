// How the product kernels read and multiply their operands. Included once per Highway target.
#if defined(FUSEPRIM_CPU_PRODUCT_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef FUSEPRIM_CPU_PRODUCT_INL
#undef FUSEPRIM_CPU_PRODUCT_INL
#else
#define FUSEPRIM_CPU_PRODUCT_INL
#endif

#include "cpu/kernels/product.hpp"
#include "cpu/kernels/tail-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace fuseprim::impl::cpu::HWY_NAMESPACE {

constexpr bool kIsAvx512 = HWY_TARGET <= HWY_AVX3;
constexpr bool kIsBaseline = HWY_TARGET > HWY_AVX2;

// Fused multiply-adds in T.
template <class T, class Sum = T, class Weight = T>
struct MultiplyAdds {
  using A = T;
  using B = Weight;
  using C = Sum;
  using Lane = T;
  static constexpr int64_t kPerLane = 1;

  template <class V>
  static HWY_INLINE V add(V a, V b, V sums) {
    return hn::MulAdd(a, b, sums);
  }
};

// Dot products of the pairs or quadruples in each lane. They are in assembly, since a Highway target that has
// them would compile every other kernel once more.
template <class Value, class Weight, class Sum>
struct DotProducts {
  using A = Value;
  using B = Weight;
  using C = Sum;
  using Lane = Sum;
  static constexpr int64_t kPerLane = sizeof(Lane) / sizeof(A);

  template <class V>
  static HWY_INLINE V add(V a, V b, V sums) {
    if constexpr (std::is_same_v<A, int8_t>) std::swap(a, b);
    if constexpr (kPerLane == 2) {  // NOLINT(bugprone-branch-clone): the instructions differ
      asm("vdpbf16ps %2, %1, %0" : "+v"(sums.raw) : "v"(a.raw), "v"(b.raw));
    } else if constexpr (kIsAvx512) {
      asm("vpdpbusd %2, %1, %0" : "+v"(sums.raw) : "v"(a.raw), "v"(b.raw));
    } else {
      asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums.raw) : "x"(a.raw), "x"(b.raw));
    }
    return sums;
  }
};

// A vector of a or b, or its first `count` values and zeros.
template <class Math, class Stored, class... Count>
HWY_INLINE Vector<typename Math::Lane> load_operand(const Stored* from, Count... count) {
  using Lane = Math::Lane;
  using Bits = std::conditional_t<sizeof(Stored) == 2, uint16_t, Stored>;
  const Tag<Lane> d;
  const hn::FixedTag<Bits, kLanes<Lane> * Math::kPerLane> stored;
  hn::Vec<decltype(stored)> bits;
  if constexpr (sizeof...(count) == 0) {
    bits = hn::LoadU(stored, reinterpret_cast<const Bits*>(from));
  } else {
    bits = load_first(stored, reinterpret_cast<const Bits*>(from), count...);
  }
  if constexpr (sizeof(Stored) * Math::kPerLane == sizeof(Lane)) {
    return hn::BitCast(d, bits);
  } else if constexpr (sizeof(Stored) == 2) {
    return hn::PromoteTo(d, hn::BitCast(hn::Rebind<Stored, Tag<Lane>>{}, bits));
  } else {
    return hn::ConvertTo(d, hn::PromoteTo(Tag<int32_t>{}, bits));
  }
}

template <class C, class V>
HWY_INLINE auto as_sums(V products) {
  if constexpr (std::is_same_v<C, hn::TFromV<V>>) {
    return products;
  } else {
    return hn::ConvertInRangeTo(hn::Rebind<C, hn::DFromV<V>>{}, products);
  }
}

template <class V>
HWY_INLINE void deposit(V sums, hn::TFromV<V>* c, bool accumulate) {
  const hn::DFromV<V> d;
  hn::StoreU(accumulate ? sums + hn::LoadU(d, c) : sums, d, c);
}

// Kernel<Math>::run, for operands of one floating-point type.
template <template <class> class Kernel>
Multiply with_multiply_adds(ProductTypes types) {
  if (types.a == fuseprim_f64) return &Kernel<MultiplyAdds<double>>::run;
  if (types.c == fuseprim_f32) return &Kernel<MultiplyAdds<float>>::run;
  return &Kernel<MultiplyAdds<float, int32_t>>::run;
}

// The same for bf16, or for one signed and one unsigned 8-bit type.
template <template <class> class Kernel>
Multiply with_dot_products(ProductTypes types) {
  if constexpr (kIsAvx512) {
    if (types.a == fuseprim_bf16) return &Kernel<DotProducts<uint16_t, uint16_t, float>>::run;
  }
  if constexpr (!kIsBaseline) {
    if (types.a == fuseprim_u8) return &Kernel<DotProducts<uint8_t, int8_t, int32_t>>::run;
    if (types.a == fuseprim_s8) return &Kernel<DotProducts<int8_t, uint8_t, int32_t>>::run;
  }
  return nullptr;
}

}  // namespace fuseprim::impl::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
