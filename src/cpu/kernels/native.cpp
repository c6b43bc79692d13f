#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/native.cpp"  // NOLINT(bugprone-suspicious-include)
#include <hwy/foreach_target.h>

#include "cpu/kernels/elementwise-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace fuseprim::impl::cpu::HWY_NAMESPACE {
namespace {

template <class V, class T = hn::TFromV<V>>
HWY_INLINE V saturated_product(V a, V b) {
  const hn::DFromV<V> d;
  const auto even = hn::MulEven(a, b);
  const auto odd = hn::MulOdd(a, b);
  if constexpr (sizeof(T) == 4) {
    // Only AVX-512 clamps 64-bit lanes quickly. A product fits if its upper half repeats its sign.
    const V low = hn::InterleaveEven(d, hn::BitCast(d, even), hn::BitCast(d, odd));
    const V high = hn::InterleaveOdd(d, hn::BitCast(d, even), hn::BitCast(d, odd));
    return hn::IfThenElse(high == hn::BroadcastSignBit(low), low,
                          hn::BroadcastSignBit(high) ^ like(low, std::numeric_limits<T>::max()));
  }
  const auto lowest = like(even, std::numeric_limits<T>::min());
  const auto highest = like(even, std::numeric_limits<T>::max());
  return hn::OddEven(hn::BitCast(d, hn::ShiftLeft<8 * sizeof(T)>(hn::Clamp(odd, lowest, highest))),
                     hn::BitCast(d, hn::Clamp(even, lowest, highest)));
}

template <fuseprim_binary_alg_t kAlg, class V>
HWY_INLINE auto comparison(V a, V b) {
  if constexpr (kAlg == fuseprim_binary_eq) return a == b;
  if constexpr (kAlg == fuseprim_binary_ne) return a != b;
  if constexpr (kAlg == fuseprim_binary_lt) return a < b;
  if constexpr (kAlg == fuseprim_binary_le) return a <= b;
  if constexpr (kAlg == fuseprim_binary_gt) return a > b;
  const V zero = like(a, 0);
  if constexpr (kAlg == fuseprim_binary_logical_and) return hn::And(a != zero, b != zero);
  if constexpr (kAlg == fuseprim_binary_logical_or) return hn::Or(a, b) != zero;
  if constexpr (kAlg == fuseprim_binary_logical_xor) return hn::Xor(a == zero, b == zero);
  return a >= b;
}

// Runs `Operation` on lanes of type T.
template <class T, class Operation>
struct Lanewise {  // NOLINT(bugprone-crtp-constructor-accessibility): it has only static members
  template <size_t... kSide>
  static HWY_INLINE void run_lines(const Stream a, const Stream b, const Sink out, size_t count,
                                   std::index_sequence<kSide...> /*sides*/) {
    const Tag<T> d;
    using Result = hn::DFromV<decltype(Operation::operate(Vector<T>{}, Vector<T>{}))>;
    auto* const results = static_cast<hn::TFromD<Result>*>(out.data);
    if (count < kLanes<T>) {
      return hn::StoreN(
          Operation::operate(load_first(d, element<T>(a, 0), count), load_first(d, element<T>(b, 0), count)),
          Result{}, results, count);
    }
    const auto result_at = [&](size_t index, size_t side = 0) HWY_ATTR {
      return Operation::operate(hn::LoadU(d, element<T>(a, index) + side * kLanes<T>),
                                hn::LoadU(d, element<T>(b, index) + side * kLanes<T>));
    };
    // The last vector overlaps the one before, so it is read before that may be overwritten.
    const auto last = result_at(count - kLanes<T>);
    size_t index = 0;
    for (; index + kCacheLine / sizeof(T) <= count; index += kCacheLine / sizeof(T)) {
      fetch_upcoming(out, index);
      Operation::finish(out, index, result_at(index, kSide)...);
    }
    if (index == count) return;
    for (; index + kLanes<T> < count; index += kLanes<T>)
      hn::StoreU(result_at(index), Result{}, results + index);
    hn::StoreU(last, Result{}, results + count - kLanes<T>);
  }

  static HWY_FLATTEN void run(const Stream* in, const Sink& out, size_t count) {
    Stream a = in[0];
    Stream b = in[1];
    Sink row = out;
    do {
      run_lines(a, b, row, count, std::make_index_sequence<kVectorsInLine>{});
    } while (next_row(row, a, b));
  }

  template <class... V>
  static HWY_INLINE void finish(const Sink& out, size_t index, V... results) {
    write<T>(out, index, results...);
  }
};

template <class T, fuseprim_binary_alg_t kAlg>
struct Integers : Lanewise<T, Integers<T, kAlg>> {
  template <class V>
  static HWY_INLINE V operate(V a, V b) {
    if constexpr (kAlg == fuseprim_binary_add) return hn::SaturatedAdd(a, b);
    if constexpr (kAlg == fuseprim_binary_sub) return hn::SaturatedSub(a, b);
    if constexpr (kAlg == fuseprim_binary_min) return hn::Min(a, b);
    if constexpr (kAlg == fuseprim_binary_max) return hn::Max(a, b);
    if constexpr (kAlg == fuseprim_binary_bitwise_and) return hn::And(a, b);
    if constexpr (kAlg == fuseprim_binary_bitwise_or) return hn::Or(a, b);
    if constexpr (kAlg == fuseprim_binary_bitwise_xor) return hn::Xor(a, b);
    if constexpr (kAlg == fuseprim_binary_shift_right) {
      // Two steps can shift all bits out.
      const hn::RebindToUnsigned<hn::DFromV<V>> du;
      const V count = hn::BitCast(hn::DFromV<V>{}, hn::Min(hn::BitCast(du, b), hn::Set(du, 8 * sizeof(T))));
      return hn::Shr(hn::Shr(a, hn::ShiftRight<1>(count)), count - hn::ShiftRight<1>(count));
    }
    return saturated_product(a, b);
  }
};

template <class T, fuseprim_binary_alg_t kAlg>
struct Comparisons : Lanewise<T, Comparisons<T, kAlg>> {
  template <class V, class D = hn::DFromV<V>>
  static HWY_INLINE auto operate(V a, V b) {
    const auto truth = hn::BitCast(hn::RebindToUnsigned<D>{}, one_if<V>(comparison<kAlg>(a, b)));
    if constexpr (sizeof(T) == 1) {
      return truth;
    } else {
      return hn::TruncateTo(hn::Rebind<uint8_t, D>{}, truth);
    }
  }

  // Parts of a vector cannot go past the caches.
  template <class... V>
  static HWY_INLINE void finish(const Sink& out, size_t index, V... results) {
    auto* target = static_cast<uint8_t*>(out.data) + index;
    ((hn::StoreU(results, hn::DFromV<V>{}, target), target += hn::MaxLanes(hn::DFromV<V>{})), ...);
  }
};

template <bool kNegates>
struct Signs : Lanewise<uint16_t, Signs<kNegates>> {
  static HWY_INLINE Vector<uint16_t> operate(Vector<uint16_t> bits, Vector<uint16_t> /*same*/) {
    return kNegates ? bits ^ like(bits, 0x8000) : bits & like(bits, 0x7fff);
  }
};

Kernel find_sign(bool negates) { return negates ? &Signs<true>::run : &Signs<false>::run; }

// The parts stay interleaved.
template <class T, fuseprim_binary_alg_t kAlg>
struct Complexes : Lanewise<T, Complexes<T, kAlg>> {
  static HWY_INLINE Vector<T> operate(Vector<T> a, Vector<T> b) {
    if constexpr (kAlg == fuseprim_binary_mul)
      return hn::AddSub(a * hn::DupEven(b), hn::Reverse2(Tag<T>{}, a) * hn::DupOdd(b));
    return kAlg == fuseprim_binary_add ? a + b : a - b;
  }

  static void run(const Stream* in, const Sink& given, size_t count) {
    Sink out = given;
    for (Upcoming& next : out.upcoming) next.element_size /= 2;
    Lanewise<T, Complexes>::run(in, out, 2 * count);
  }
};

template <template <class, fuseprim_binary_alg_t> class Family, class T, fuseprim_binary_alg_t... kAlgs>
Kernel member_of(fuseprim_binary_alg_t alg) {
  Kernel found = nullptr;
  ((found = alg == kAlgs ? &Family<T, kAlgs>::run : found), ...);
  return found;
}

template <template <class, fuseprim_binary_alg_t> class Family, class T, fuseprim_binary_alg_t... kOthers>
Kernel arithmetic_of(fuseprim_binary_alg_t alg) {
  return member_of<Family, T, fuseprim_binary_add, fuseprim_binary_sub, fuseprim_binary_mul, kOthers...>(alg);
}

template <class T>
Kernel of_integers(fuseprim_binary_alg_t alg) {
  if (!row_of(alg).compares) {
    return arithmetic_of<Integers, T, fuseprim_binary_min, fuseprim_binary_max, fuseprim_binary_bitwise_and,
                         fuseprim_binary_bitwise_or, fuseprim_binary_bitwise_xor,
                         fuseprim_binary_shift_right>(alg);
  }
  return member_of<Comparisons, T, fuseprim_binary_eq, fuseprim_binary_ne, fuseprim_binary_lt,
                   fuseprim_binary_le, fuseprim_binary_gt, fuseprim_binary_ge, fuseprim_binary_logical_and,
                   fuseprim_binary_logical_or, fuseprim_binary_logical_xor>(alg);
}

// Any byte but 0 is true, so bitwise operations are logical ones.
Kernel of_bools(fuseprim_binary_alg_t alg) {
  switch (alg) {
    case fuseprim_binary_logical_and:
    case fuseprim_binary_bitwise_and: return of_integers<uint8_t>(fuseprim_binary_logical_and);
    case fuseprim_binary_logical_or:
    case fuseprim_binary_bitwise_or: return of_integers<uint8_t>(fuseprim_binary_logical_or);
    case fuseprim_binary_logical_xor:
    case fuseprim_binary_bitwise_xor: return of_integers<uint8_t>(fuseprim_binary_logical_xor);
    default: return nullptr;
  }
}

Kernel find_native_binary(DataType type, fuseprim_binary_alg_t alg) {
  switch (type) {
    case fuseprim_bool: return of_bools(alg);
    case fuseprim_s8: return of_integers<int8_t>(alg);
    case fuseprim_u8: return of_integers<uint8_t>(alg);
    case fuseprim_s32: return of_integers<int32_t>(alg);
    case fuseprim_c64: return arithmetic_of<Complexes, float>(alg);
    case fuseprim_c128: return arithmetic_of<Complexes, double>(alg);
    default: return nullptr;
  }
}

}  // namespace
}  // namespace fuseprim::impl::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace fuseprim::impl::cpu {

Kernel half_sign_kernel(bool negates) { return FUSEPRIM_FOR_TARGET(find_sign)(negates); }

Kernel native_binary_kernel(DataType type, fuseprim_binary_alg_t alg) {
  return FUSEPRIM_FOR_TARGET(find_native_binary)(type, alg);
}

}  // namespace fuseprim::impl::cpu
#endif
