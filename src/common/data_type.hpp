#pragma once

#include "common/names.hpp"

// Each of these throws for a type that is not in the table of <fuseprim/types.h>.
namespace fuseprim::impl {

using DataType = fuseprim_data_type_t;
using TypeKind = fuseprim::detail::type_kind;

constexpr int bits_of(DataType type) { return row_of(type).bits; }

// In bytes. Code that takes narrower types counts in bits.
constexpr int size_of(DataType type) {
  if (bits_of(type) % 8 != 0) fail(fuseprim_unimplemented, DataType{type}, " is narrower than a byte");
  return bits_of(type) / 8;
}

// That so many elements in a row take up.
constexpr int64_t bytes_of(DataType type, int64_t elements) { return (elements * bits_of(type) + 7) / 8; }

// That one element takes up in a register or a buffer.
constexpr int unpacked_size_of(DataType type) { return (bits_of(type) + 7) / 8; }

// A complex tensor need only be aligned like its parts.
constexpr int alignment_of(DataType type) { return (row_of(type).scalar_bits() + 7) / 8; }

constexpr bool is_complex(DataType type) { return row_of(type).kind == TypeKind::complex; }
constexpr bool is_float(DataType type) { return row_of(type).kind == TypeKind::floating; }
// bool counts as an integer.
constexpr bool is_integer(DataType type) { return row_of(type).is_integer(); }
constexpr bool is_double(DataType type) { return !is_integer(type) && row_of(type).scalar_bits() == 64; }
// Only maps, gather and quantized products reach these. Other kernels get a wider copy.
constexpr bool is_narrow(DataType type) { return bits_of(type) < 8 || type == fuseprim_e8m0; }
constexpr bool is_nibble(DataType type) { return bits_of(type) == 4; }
constexpr bool is_f8(DataType type) { return type == fuseprim_f8_e4m3 || type == fuseprim_f8_e5m2; }
constexpr bool is_int8(DataType type) { return type == fuseprim_s8 || type == fuseprim_u8; }

// A type that is not narrow, and holds all of this one's values.
constexpr DataType widened(DataType type) {
  if (is_nibble(type))
    return type == fuseprim_s4 ? fuseprim_s8 : type == fuseprim_u4 ? fuseprim_u8 : fuseprim_f8_e4m3;
  return type == fuseprim_e8m0 ? fuseprim_f32 : type;
}

}  // namespace fuseprim::impl
