// The rows of the C headers' enums as constants, for the library, its wrappers and its tests. This is no
// stable interface. types.h and functions.h say what each column means.
#pragma once

#include <fuseprim/fuseprim.h>

#include <limits>
#include <optional>
#include <string_view>

// Hidden, so that libraries built with different releases do not share their tables.
#pragma GCC visibility push(hidden)
namespace fuseprim::detail {

struct row {
  int value = 0;
  std::string_view name;
};

// The values are consecutive.
template <class Row>
struct table {
  std::string_view noun;
  const Row* rows;
  int count;

  constexpr const Row* begin() const { return rows; }
  constexpr const Row* end() const { return rows + count; }
  constexpr bool has(int value) const { return value >= rows->value && value - rows->value < count; }
  constexpr const Row& operator[](int value) const { return rows[value - rows->value]; }
};

enum class type_kind { floating, signed_integer, unsigned_integer, boolean, complex };

struct data_type_row : row {
  type_kind kind{};
  int bits = 0;
  int exponent = 0;
  int mantissa = 0;
  bool no_infinity = false;
  std::string_view dtype;

  constexpr bool is_integer() const { return kind != type_kind::floating && kind != type_kind::complex; }
  // Of a real value, or of each part of a complex one.
  constexpr int scalar_bits() const { return kind == type_kind::complex ? bits / 2 : bits; }
};

struct function_row : row {
  bool complex = false;
  bool keeps_integers = false;
  bool bitwise = false;
  bool cheap = false;
};

// A condition on alpha and beta.
struct rule {
  std::string_view text;
  bool (*holds)(double a, double b) = [](double, double) { return true; };
};

struct eltwise_alg_row : function_row {
  int parameter_count = 0;
  std::optional<double> a;  // the usual values
  std::optional<double> b;
  rule needs;
  bool from_dst = false;
  rule dst_needs;
  bool makes_real = false;
  bool integer_no_op = false;
};

struct binary_alg_row : function_row {
  bool compares = false;
};

struct reduction_alg_row : function_row {
  std::optional<double> of_none;
  bool gives_index = false;
};

// `table_of(value)` for each enum, and `argument_table`.
#include <fuseprim/generated/tables.inc>

}  // namespace fuseprim::detail
#pragma GCC visibility pop
