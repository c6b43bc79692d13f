// The data types, encoded and decoded from their definitions.
#pragma once

#include <cstddef>
#include <limits>

#include "reference/tables.hpp"

namespace fuseprim::test {

// Holds every f64 and every s64 exactly, and has 11 bits to spare for judging f64 results.
using Real = long double;
static_assert(std::numeric_limits<Real>::digits >= 64);

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

using enum data_type;
inline constexpr auto kAllTypes = kAll<data_type>;

constexpr int bits_of(data_type type) { return row_of(type).bits; }
// 0 for the types of 4 bits.
constexpr int size_of(data_type type) { return bits_of(type) / 8; }
constexpr bool is_complex(data_type type) { return row_of(type).kind == detail::type_kind::complex; }
constexpr bool is_integer(data_type type) { return row_of(type).is_integer(); }
constexpr bool is_int8(data_type type) { return type == s8 || type == u8; }
constexpr bool is_f8(data_type type) { return type == f8_e4m3 || type == f8_e5m2; }
constexpr bool is_narrow(data_type type) { return bits_of(type) < 8 || type == e8m0; }
constexpr bool takes_zero_point(data_type type) { return is_integer(type) && type != boolean; }
// The type of each of a complex value's parts, or a real type itself.
constexpr data_type part_of(data_type type) { return type == c64 ? f32 : type == c128 ? f64 : type; }

// These take real types.
Real largest(data_type type);
Real lowest(data_type type);
Real smallest_normal(data_type type);
// What storing a value gives: nearest with ties to even, and the type's rule for overflow and NaN.
Real stored(data_type type, Real value);
// Like storing, except that f8_e5m2 keeps an infinity, and a bool any byte from 1 to 255. A type of 4 bits
// takes a whole byte here, in its low half.
void encode(data_type type, Real value, std::byte* to);
Real decode(data_type type, const std::byte* from);

}  // namespace fuseprim::test
