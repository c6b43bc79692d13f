// An entry is a value's key and its position. No two of a line are equal, so any way to sort them is stable.
#pragma once

#include "expression/epilogue.cuh"

using Source = TypeOf<kConfig.source.type>;
using Key = Either<kConfig.wide_entries, u64, u32>;

template <class Type>
using BitsOf = Either<sizeof(Type) == 8, u64, u32>;
template <class Type>
constexpr BitsOf<Type> kMiddle = BitsOf<Type>{1} << (8 * sizeof(Type) - 1);

// The better value has the larger key. All NaNs share one, and so do both zeros. Keys differ only in the
// bytes that the planner's `key_bytes` counts.
template <class Type>
Key key_of(Type x) {
  if constexpr (kIsNarrowFloat<Type>) {
    return static_cast<u32>(key_of(widen(x))) >> (kSame<Type, f16> ? 13 : 16);
  } else {
    using Bits = BitsOf<Type>;
    Bits rising;
    if constexpr (kAmong<Type, f32, f64>) {
      const Bits bits = bits_as<Bits>(binary_add(x, Type{0}));
      rising = x != x ? ~Bits{0} : bits ^ (kMiddle<Type> | -(bits / kMiddle<Type>));
    } else {
      rising = static_cast<Bits>(to<s64>(x)) + (kAmong<Type, u8, boolean> ? 0 : kMiddle<Type>);
    }
    return kConfig.smallest ? ~rising : rising;
  }
}

// Spares a scattered load, where the key tells all of the value's bits.
template <class Type>
bool recover(Key key, Type& x) {
  if constexpr (sizeof(Type) < 4) {
    return false;
  } else {
    const auto rising = static_cast<BitsOf<Type>>(kConfig.smallest ? ~key : key);
    constexpr bool kIsFloat = kAmong<Type, f32, f64>;
    x = bits_as<Type>(kIsFloat && rising < kMiddle<Type> ? ~rising : rising ^ kMiddle<Type>);
    return !kIsFloat || (x != 0 && x == x);
  }
}

struct alignas(2 * sizeof(Key)) Entry {
  Key from_end;  // the position's complement
  Key key;

  static Entry of(Key key, Index position) { return {~static_cast<Key>(position), key}; }
  Index position() const { return static_cast<Index>(~from_end); }
  bool precedes(const Entry& other) const {
    if constexpr (sizeof(Key) == 4)
      return (u64{key} << 32 | from_end) > (u64{other.key} << 32 | other.from_end);
    return key > other.key || (key == other.key && from_end > other.from_end);
  }
};

// One line in global memory.
struct Line {
  const Parameters& parameters;
  Index number;
  Place place = Place::of(number, parameters.loop.dims);

  // A constant `further` folds into the instruction.
  Source value(Index position, int further = 0) const {
    const Loop& loop = parameters.loop;
    const Index stride = kConfig.is_dense ? 1 : Index{loop.strides[kConfig.source.number][kRank - 1]};
    return (loop.address<kConfig.source>(place) + position * stride)[further * stride];
  }
  const Entry* given() const {
    return parameters.loop.address<kConfig.given, Entry>() + number * parameters.given_length.value;
  }

  // What a key comes from: a value in the first pass, and later the key itself.
  auto raw(Index position, int further = 0) const {
    if constexpr (bool{kConfig.given}) {
      return (given() + position)[further].key;
    } else {
      return value(position, further);
    }
  }
  static Key key_from(auto raw) {
    if constexpr (bool{kConfig.given}) {
      return raw;
    } else {
      return key_of(raw);
    }
  }
  Entry entry(Index position, int further = 0) const {
    return kConfig.given ? (given() + position)[further]
                         : Entry::of(key_of(value(position, further)), position + further);
  }

  void keep(Index rank, const Entry& entry) const {
    const Loop& loop = parameters.loop;
    if constexpr (bool{kConfig.kept}) {
      loop.address<kConfig.kept, Entry>()[number * parameters.kept_length.value + rank] = entry;
    } else {
      Run run{.place = place, .valid = 1};
      run.place.inner() = rank;
      Source result;
      if (!recover(entry.key, result)) result = value(entry.position());
      finish_run(loop, run, [&](int /*element*/) { return result; });
      if constexpr (bool{kConfig.indices})
        *loop.address<kConfig.indices>(run.place) =
            static_cast<TypeOf<kConfig.indices.type>>(entry.position());
    }
  }
};
