#include "reference/types.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

namespace fuseprim::test {
namespace {

struct Format {
  int bits;
  int mantissa_bits;
  int min_exponent;
  Real largest;
};

constexpr Real two_to_the(int exponent) {
  Real power = 1;
  for (int step = 0; step < exponent; ++step) power *= 2;
  return power;
}

constexpr Format format_from(const detail::data_type_row& row) {
  if (row.is_integer()) {
    const bool is_signed = row.kind == detail::type_kind::signed_integer;
    return {row.bits, 0, 0,
            row.kind == detail::type_kind::boolean ? 1 : two_to_the(row.bits - is_signed) - 1};
  }
  const int bias = (1 << (row.exponent - 1)) - 1;
  const Real step = 1 / two_to_the(row.mantissa);
  // Without an infinity, only the last code is NaN. A type of 4 bits spends none on that.
  if (row.bits == 4) return {row.bits, row.mantissa, 1 - bias, (2 - step) * two_to_the(bias + 1)};
  if (row.mantissa == 0) return {row.bits, 0, -bias, two_to_the(bias)};
  return {row.bits, row.mantissa, 1 - bias,
          row.no_infinity ? (2 - 2 * step) * two_to_the(bias + 1) : (2 - step) * two_to_the(bias)};
}

constexpr auto kFormats = [] {
  std::array<Format, kAllTypes.size()> formats{};
  std::ranges::transform(detail::table_of(f64), formats.begin(), format_from);
  return formats;
}();

const Format& format_of(data_type type) { return kFormats[static_cast<int>(type) - static_cast<int>(f64)]; }

double power_of_two(int exponent) {
  return std::bit_cast<double>(static_cast<uint64_t>(exponent + 1023) << 52);
}

// Subnormal numbers share the exponent of the smallest normal ones.
int exponent_of(const Format& format, double value) {
  const int unbiased = static_cast<int>(std::bit_cast<uint64_t>(value) >> 52 & 0x7ff) - 1023;
  return std::clamp(unbiased, format.min_exponent, 200);
}

double round_narrow(data_type type, double value) {
  const Format& format = format_of(type);
  if (type == f4_e2m1 && std::isnan(value)) return 0;
  if (type == e8m0) value = std::max(value, power_of_two(format.min_exponent));
  const double spacing = power_of_two(exponent_of(format, value) - format.mantissa_bits);
  const double nearest = std::rint(value / spacing) * spacing;
  const auto limit = static_cast<double>(format.largest);
  if (std::abs(nearest) > limit) return std::copysign(bits_of(type) <= 8 ? limit : kInfinity, value);
  return nearest;
}

unsigned sign_bit(const Format& format) { return 1U << (format.bits - 1); }
unsigned top_exponent(const Format& format) {
  return (sign_bit(format) - 1) >> format.mantissa_bits << format.mantissa_bits;
}

unsigned encode_narrow(data_type type, double value) {
  const Format& format = format_of(type);
  if (type == e8m0) return std::isnan(value) ? 255 : std::ilogb(round_narrow(type, value)) + 127;
  const unsigned sign = std::signbit(value) ? sign_bit(format) : 0;
  if (std::isnan(value)) return type == f4_e2m1 ? 0 : sign_bit(format) - 1;
  const double magnitude =
      type == f8_e5m2 && std::isinf(value) ? kInfinity : round_narrow(type, std::abs(value));
  if (std::isinf(magnitude)) return sign | top_exponent(format);
  const int exponent = exponent_of(format, magnitude);
  // The leading 1 of a normal number carries into the exponent field.
  const auto steps = static_cast<unsigned>(magnitude / power_of_two(exponent - format.mantissa_bits));
  return sign | ((static_cast<unsigned>(exponent - format.min_exponent) << format.mantissa_bits) + steps);
}

double decode_narrow(data_type type, unsigned bits) {
  const Format& format = format_of(type);
  if (type == e8m0) return bits == 255 ? kNaN : power_of_two(static_cast<int>(bits) - 127);
  const double sign = (bits & sign_bit(format)) != 0 ? -1 : 1;
  const unsigned code = bits & (sign_bit(format) - 1);
  if (row_of(type).no_infinity) {
    if (code == sign_bit(format) - 1 && type != f4_e2m1) return kNaN;
  } else if (code >= top_exponent(format)) {
    return code == top_exponent(format) ? sign * kInfinity : kNaN;
  }
  const unsigned binade = std::max(code >> format.mantissa_bits, 1U) - 1;
  return sign * (code - (binade << format.mantissa_bits)) *
         power_of_two(static_cast<int>(binade) + format.min_exponent - format.mantissa_bits);
}

template <class Scalar>
void put(Scalar value, std::byte* to) {
  std::memcpy(to, &value, sizeof value);
}

template <class Scalar>
Scalar get(const std::byte* from) {
  Scalar value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

}  // namespace

Real largest(data_type type) { return format_of(type).largest; }

Real lowest(data_type type) {
  if (!is_integer(type)) return type == e8m0 ? smallest_normal(type) : -largest(type);
  return row_of(type).kind == detail::type_kind::signed_integer ? -largest(type) - 1 : 0;
}

Real smallest_normal(data_type type) { return power_of_two(format_of(type).min_exponent); }

Real stored(data_type type, Real value) {
  if (type == f64) return static_cast<double>(value);
  if (type == f32) return static_cast<float>(value);
  if (type == boolean) return value != 0 ? 1 : 0;
  if (!is_integer(type)) return round_narrow(type, static_cast<double>(value));
  if (std::isnan(value)) return 0;
  return std::rint(std::clamp(value, lowest(type), largest(type)));
}

void encode(data_type type, Real value, std::byte* to) {
  switch (type) {
    case f64: return put(static_cast<double>(value), to);
    case f32: return put(static_cast<float>(value), to);
    case bf16:
    case f16: return put(static_cast<uint16_t>(encode_narrow(type, static_cast<double>(value))), to);
    case s64: return put(static_cast<int64_t>(stored(type, value)), to);
    case s32: return put(static_cast<int32_t>(stored(type, value)), to);
    case s8: return put(static_cast<int8_t>(stored(type, value)), to);
    case s4:
    case u4: return put(static_cast<uint8_t>(static_cast<int>(stored(type, value)) & 15), to);
    case u8:
    case boolean: return put(static_cast<uint8_t>(stored(u8, value)), to);
    default: return put(static_cast<uint8_t>(encode_narrow(type, static_cast<double>(value))), to);
  }
}

Real decode(data_type type, const std::byte* from) {
  switch (type) {
    case f64: return get<double>(from);
    case f32: return get<float>(from);
    case bf16:
    case f16: return decode_narrow(type, get<uint16_t>(from));
    case s64: return get<int64_t>(from);
    case s32: return get<int32_t>(from);
    case s8: return get<int8_t>(from);
    case s4: return ((get<uint8_t>(from) & 15) ^ 8) - 8;
    case u4: return get<uint8_t>(from) & 15;
    case u8: return get<uint8_t>(from);
    case boolean: return get<uint8_t>(from) != 0 ? 1 : 0;
    default: return decode_narrow(type, get<uint8_t>(from));
  }
}

}  // namespace fuseprim::test
