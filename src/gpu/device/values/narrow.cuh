// Elements of 4 bits in memory, where offsets count elements and two share a byte.
#pragma once

#include "values/runs.cuh"

// These two take any type.
template <class Type>
Type stored_at(const Type* tensor, Index offset) {
  if constexpr (kBitsOf<Type> == 4) {
    return {static_cast<u8>(tensor[offset >> 1].bits >> 4 * (offset & 1) & 15)};
  } else {
    return tensor[offset];
  }
}
template <class To, class Type>
To element_at(const Type* tensor, Index offset) {
  return to<To>(stored_at(tensor, offset));
}

// No other thread may be writing the byte's other half.
template <class Type>
void store_nibble(Type* tensor, Index offset, Type value) {
  u8& byte = tensor[offset >> 1].bits;
  const int shift = 4 * static_cast<int>(offset & 1);
  byte = static_cast<u8>((byte & ~(15 << shift)) | value.bits << shift);
}

// Like Packed. A run of several starts a byte, and one that is stored also ends one.
template <class Type, int kCount>
struct Nibbles {
  using Bytes = Packed<u8, (kCount + 1) / 2>;
  Bytes bytes;

  Type operator[](int index) const { return {static_cast<u8>(bytes.words[index / 8] >> index % 8 * 4 & 15)}; }

  template <class Value>
  static Nibbles rounded(const Value (&values)[kCount]) {
    Nibbles run{};
#pragma unroll
    for (int index = 0; index < kCount; ++index)
      run.bytes.words[index / 8] |= u32{to<Type>(values[index]).bits} << index % 8 * 4;
    return run;
  }

  static Nibbles load(const Type* tensor, Index offset, int valid) {
    if constexpr (kCount == 1) return {{{stored_at(tensor, offset).bits}}};
    return {Bytes::load(reinterpret_cast<const u8*>(tensor) + (offset >> 1), (valid + 1) / 2)};
  }
  void store(Type* tensor, Index offset, int valid) const {
    bytes.store(reinterpret_cast<u8*>(tensor) + (offset >> 1), valid / 2);
  }
};

template <class Type, int kCount>
using PackedRun = Either<kBitsOf<Type> == 4, Nibbles<Type, kCount>, Packed<Type, kCount>>;

template <int kCount, class Type>
PackedRun<Type, kCount> load_packed(const Type* tensor, Index offset, int valid) {
  if constexpr (kBitsOf<Type> == 4) {
    return Nibbles<Type, kCount>::load(tensor, offset, valid);
  } else {
    return Packed<Type, kCount>::load(tensor + offset, valid);
  }
}
