// What a generated source needs before it declares its configuration and its expression.
#pragma once

#include "base/indexing.cuh"
#include "expression/eltwise.cuh"
#include "expression/random.cuh"
#include "values/runs.cuh"

template <class Struct>
struct WordsOf {
  int words[sizeof(Struct) / sizeof(int)];
};
template <class Struct>
constexpr Struct from_words(WordsOf<Struct> words) {
  return __builtin_bit_cast(Struct, words);
}

// The source specializes this for each data type. Code for an absent tensor must compile too.
template <TypeId kId>
struct TypeWithId {
  using Type = f32;
};
template <TypeId kId>
using TypeOf = typename TypeWithId<kId>::Type;

// What a gated product hands its epilogue.
template <class Type>
struct TwoResults {
  Type parts[2];
};
template <int kPart, class Type>
Type part(Type result) {
  return result;
}
template <int kPart, class Type>
Type part(TwoResults<Type> results) {
  return results.parts[kPart];
}

template <class T, class From>
auto in_domain(From x) {
  if constexpr (kIsComplex<From>) {
    return to<Complex<T>>(x);
  } else {
    return to<T>(x);
  }
}

// An element of an index view that f32 holds exactly. Conversions are slow, most of all from 64 bits.
template <class T, class Run>
T small_position(const Run& run, int element) {
  if constexpr (requires { run.first; }) return to<T>(static_cast<s32>(run.first)) + static_cast<T>(element);
  return to<T>(static_cast<s32>(run[element]));
}

template <class T>
T constant(Real real) {
  return bits_as<T>(static_cast<Either<sizeof(T) == 4, u32, s64>>(real.bits));
}

// The condition is any 8-bit type, or what a comparison gave.
template <class Condition, class X, class Y>
auto select(Condition condition, X x, Y y) {
  if constexpr (kIsComplex<X> && !kIsComplex<Y>) {
    return select(condition, x, to<X>(y));
  } else if constexpr (sizeof(Condition) > 1) {
    return condition != 0 ? to<Y>(x) : y;
  } else {
    return bits_as<u8>(condition) != 0 ? to<Y>(x) : y;
  }
}

// The product of two 8-bit tensors less their zero points, from that of the same tensors less `shift`s. All
// of it wraps like the s32 sum that it stands for.
inline s32 compensate(s32 product, u32 k, u32 src_sum, u32 src_shift, u32 src_zero_point, u32 weights_sum,
                      u32 weights_shift, u32 weights_zero_point) {
  const u32 src_excess = src_zero_point - src_shift;
  const u32 weights_excess = weights_zero_point - weights_shift;
  return static_cast<s32>(product - src_excess * (weights_sum - k * weights_zero_point) -
                          weights_excess * (src_sum - k * src_shift));
}
