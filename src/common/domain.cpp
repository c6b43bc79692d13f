#include "common/domain.hpp"

#include <cmath>
#include <optional>

namespace fuseprim::impl {
namespace {

constexpr double kExactInF32 = 0x1p24;

bool is_whole(double value) { return value >= -0x1p63 && value < 0x1p63 && value == std::trunc(value); }

// These give a bound on a magnitude, or nothing where the value need not be an integer.

std::optional<double> bound_after(fuseprim_binary_alg_t alg, double left, double right) {
  if (!row_of(alg).keeps_integers) return std::nullopt;
  if (row_of(alg).compares) return 1;
  // f32 has no bits to work on, and divides by 0 in its own way.
  if (row_of(alg).bitwise || alg == fuseprim_binary_floor_div || alg == fuseprim_binary_remainder)
    return std::numeric_limits<double>::infinity();
  if (alg == fuseprim_binary_mul) return std::max(left, 1.0) * std::max(right, 1.0);
  return alg == fuseprim_binary_min || alg == fuseprim_binary_max ? std::max(left, right) : left + right;
}

std::optional<double> bound_after(const Node& node, std::span<const double> bounds) {
  const bool keeps_magnitude = node.is(fuseprim_eltwise_neg) || node.is(fuseprim_eltwise_abs) ||
                               (node.is(fuseprim_eltwise_relu) && node.eltwise.alpha == 0);
  if (keeps_magnitude || node.op == Op::round || node.op == Op::index) return bounds[0];
  if (node.op == Op::binary) return bound_after(node.binary, bounds[0], bounds[1]);
  if (node.op == Op::select) return std::max(bounds[1], bounds[2]);
  if (node.op == Op::add_scaled && is_whole(node.scale)) return bounds[0] + std::abs(node.scale) * bounds[1];
  return std::nullopt;
}

// The same expression for integers, on which these functions do nothing, limit them, or work on the bits of
// `type`.
Expression on_integers(const Expression& given, DataType type) {
  Expression result{.domain = Domain::s64, .stored = given.stored, .reduced_by = given.reduced_by};
  std::vector<Value> moved;
  const auto follow = [&](Value& value) { value = value.is_node() ? moved[value.index] : value; };
  const auto limited = [&](Value x, double low, double high) {
    if (low > -0x1p63) x = result.add(fuseprim_binary_max, x, Value::constant(low));
    return high < 0x1p63 ? result.add(fuseprim_binary_min, x, Value::constant(high)) : x;
  };
  const bool is_signed = row_of(type).kind == TypeKind::signed_integer;
  const Value all_ones = Value::constant(is_signed ? -1 : bound_of(type));
  const auto wrapped = [&](Value x) {
    if (!is_signed) return result.add(fuseprim_binary_bitwise_and, x, all_ones);
    const Value spare = Value::constant(64 - bits_of(type));
    return result.add(fuseprim_binary_shift_right, result.add(fuseprim_binary_shift_left, x, spare), spare);
  };
  // It is all_ones - x, also for a t beyond the type's range.
  const auto inverted = [&](Value x) {
    if (is_signed || x.is_input()) return result.add(fuseprim_binary_bitwise_xor, x, all_ones);
    const Value negative = result.add(fuseprim_binary_bitwise_xor, x, Value::constant(-1));
    return result.add(fuseprim_binary_add, negative, Value::constant(all_ones.number + 1));
  };
  for (Node node : given.nodes) {
    std::ranges::for_each(node.arguments, follow);
    const Value x = node.arguments[0];
    if (node.is(fuseprim_eltwise_clip) || node.is(fuseprim_eltwise_clip_v2)) {
      moved.push_back(limited(x, node.eltwise.alpha, node.eltwise.beta));
    } else if (node.is(fuseprim_eltwise_sign)) {
      moved.push_back(limited(x, -1, 1));
    } else if (node.is(fuseprim_eltwise_logical_not)) {
      moved.push_back(result.add(fuseprim_binary_eq, x, Value::constant(0)));
    } else if (node.is(fuseprim_eltwise_bitwise_not)) {
      moved.push_back(inverted(x));
    } else if (node.is(fuseprim_binary_shift_left) && type != fuseprim_s64) {
      moved.push_back(wrapped(result.add(node)));
    } else {
      const bool is_idle = node.op == Op::eltwise && row_of(node.eltwise.alg).integer_no_op;
      moved.push_back(is_idle ? x : result.add(node));
    }
  }
  std::ranges::for_each(result.stored, follow);
  return result;
}

// Integer problems mean s64 arithmetic. Where no value can pass 2^24, f32 gives the same results faster.
bool needs_s64(const Expression& expression, const Loop& loop, const Producer& producer) {
  std::vector<double> of_nodes;
  double peak = 0;
  bool stays_whole = true;
  const auto bound_of_input = [&](const View& view) {
    return view.is_index() ? static_cast<double>(view.offset + reach_of(loop.dims, view.strides))
                           : bound_of(view.type);
  };
  const auto bound_on = [&](Value value) {
    stays_whole = stays_whole && is_whole(value.number);
    const double bound = value.is_node()       ? of_nodes[value.index]
                         : value.is_input()    ? bound_of_input(loop.inputs[value.index])
                         : value.is_constant() ? std::abs(value.number)
                                               : producer.bound;
    peak = std::max(peak, bound);
    return bound;
  };
  for (const Node& node : expression.nodes) {
    std::vector<double> bounds(node.arguments.size());
    std::ranges::transform(node.arguments, bounds.begin(), bound_on);
    const std::optional<double> bound = bound_after(node, bounds);
    if (!bound) return false;
    of_nodes.push_back(*bound);
  }
  for (size_t output = 0; output < expression.stored.size(); ++output) {
    const double bound = bound_on(expression.stored[output]);
    if (const auto alg = expression.reduced_by[output]; alg && row_of(*alg).keeps_integers)
      peak = std::max(peak,
                      impl::bound_after(*alg, bound, uses_of_each(loop.dims, loop.outputs[output].strides)));
  }
  return stays_whole && peak > kExactInF32;
}

bool makes_real(const Node& node) { return node.op == Op::eltwise && row_of(node.eltwise.alg).makes_real; }

bool is_complex(const Map& map, const std::vector<bool>& takes_complex, Value value) {
  if (value.is_input()) return impl::is_complex(map.input(value).type);
  if (!value.is_node()) return !value.is_constant() && map.has_complex_result;
  const Node& node = map.nodes[value.index];
  return node.op == Op::round ? impl::is_complex(node.type) : takes_complex[value.index] && !makes_real(node);
}

void require_complex_type(DataType type, const char* verb) {
  if (impl::is_complex(type)) return;
  fail(fuseprim_unimplemented, "a complex result cannot be ", verb, type, "; make it real with abs or abs2");
}

void check_complex_arguments(const Node& node) {
  if (node.op == Op::round) return require_complex_type(node.type, "rounded to ");
  const bool is_defined = node.op == Op::binary    ? row_of(node.binary).complex
                          : node.op == Op::eltwise ? row_of(node.eltwise.alg).complex
                                                   : node.op != Op::derivative;
  if (is_defined) return;
  fail(fuseprim_unimplemented, node.op == Op::binary ? name_of(node.binary) : name_of(node.eltwise.alg),
       node.op == Op::derivative ? "'s gradient" : "",
       " does not take complex values; add, sub, mul, div, neg, conj, abs and abs2 do");
}

void check_bitwise_steps(const Map& map) {
  for (const Node& node : map.nodes) {
    const bool is_binary = node.op == Op::binary;
    if (!is_binary && node.op != Op::eltwise && node.op != Op::derivative) continue;
    if (map.domain == Domain::s64 ||
        !(is_binary ? row_of(node.binary).bitwise : row_of(node.eltwise.alg).bitwise))
      continue;
    fail(fuseprim_unimplemented, is_binary ? name_of(node.binary) : name_of(node.eltwise.alg),
         " takes only integers, but t is ", map.domain,
         "; every tensor must be an integer or bool, and every step must keep t an integer. The logical "
         "operations take any t");
  }
}

void check_complex_values(const Map& map) {
  const std::vector<bool> takes_complex = complex_nodes(map);
  for (size_t index = 0; index < map.nodes.size(); ++index) {
    if (!takes_complex[index]) continue;
    check_complex_arguments(map.nodes[index]);
    // A complex gradient has no one meaning, even where the function's argument is real.
    for (const Value argument : map.nodes[index].arguments) {
      if (argument.is_node() && map.nodes[argument.index].op == Op::derivative)
        check_complex_arguments(map.nodes[argument.index]);
    }
  }
  for (size_t index = 0; index < map.outputs.size(); ++index) {
    if (is_complex(map, takes_complex, map.stored[index]))
      require_complex_type(map.outputs[index].type, "stored as ");
  }
}

// A further output only observes t, so its type does not count.
void add_types(std::vector<DataType>& types, const Map& map) {
  for (const View& input : map.inputs) {
    const bool holds_values = !input.is_index() && !(input.is_parameter && is_integer(input.type));
    if (holds_values) types.push_back(input.type);
  }
  if (!map.dst().is_index()) types.push_back(map.dst().type);
  for (const Node& node : map.nodes) {
    if (node.op == Op::round) types.push_back(node.type);
  }
}

}  // namespace

double bound_of(DataType type) {
  if (type == fuseprim_bool) return 1;
  const double values = std::ldexp(1, bits_of(type));
  return row_of(type).kind == TypeKind::unsigned_integer ? values - 1 : values / 2;
}

double lowest_of(DataType integer) {
  return row_of(integer).kind == TypeKind::signed_integer ? -bound_of(integer) : 0;
}

double largest_of(DataType type) {
  const auto& row = row_of(type);
  if (row.is_integer()) return bound_of(type) - (row.kind == TypeKind::signed_integer ? 1 : 0);
  if (type == fuseprim_f4_e2m1) return 6;
  if (type == fuseprim_f8_e4m3) return 448;
  return std::ldexp(2 - std::ldexp(1, -row.mantissa), (1 << (row.exponent - 1)) - 1);
}

DataType common_type(std::span<const DataType> types) {
  for (const DataType common :
       {fuseprim_bool, fuseprim_u4, fuseprim_s4, fuseprim_u8, fuseprim_s8, fuseprim_s32}) {
    const auto fits = [&](DataType type) {
      return lowest_of(type) >= lowest_of(common) && largest_of(type) <= largest_of(common);
    };
    if (std::ranges::all_of(types, fits)) return common;
  }
  return fuseprim_s64;
}

std::vector<bool> complex_nodes(const Map& map) {
  std::vector<bool> takes_complex;
  takes_complex.reserve(map.nodes.size());
  const auto is_so = [&](Value value) { return is_complex(map, takes_complex, value); };
  for (const Node& node : map.nodes) takes_complex.push_back(std::ranges::any_of(node.arguments, is_so));
  return takes_complex;
}

double bound_after(fuseprim_reduction_alg_t alg, double bound, int64_t count) {
  if (alg == fuseprim_reduction_product) return std::numeric_limits<double>::infinity();
  const bool adds = alg == fuseprim_reduction_sum || alg == fuseprim_reduction_l1;
  return adds ? bound * static_cast<double>(count) : bound;
}

void settle_domain(Map& map, const Producer& producer) {
  std::vector<DataType> types(producer.tensors.begin(), producer.tensors.end());
  add_types(types, map);

  map.domain = std::ranges::any_of(types, is_double) ? Domain::f64 : Domain::f32;
  map.has_complex_result = producer.complex;
  if (producer.integer_valued && std::ranges::all_of(types, is_integer)) {
    Expression exact = on_integers(map, map.word.value_or(common_type(types)));
    if (needs_s64(exact, map, producer)) static_cast<Expression&>(map) = std::move(exact);
  }
  check_bitwise_steps(map);
  check_complex_values(map);
}

void settle_domain(Map& prologue, Map& epilogue, const Producer& producer) {
  std::vector<DataType> types(producer.tensors.begin(), producer.tensors.end());
  add_types(types, prologue);
  if (const auto found = std::ranges::find_if(types, [](DataType type) { return impl::is_complex(type); });
      found != types.end())
    fail(fuseprim_unimplemented, "pre-ops go with real types, not ", *found);
  add_types(types, epilogue);
  for (const bool integer_valued : {producer.integer_valued, false}) {
    std::array maps{prologue, epilogue};
    for (Map& map : maps) settle_domain(map, {.tensors = types, .integer_valued = integer_valued});
    if (maps[0].domain != maps[1].domain) continue;
    prologue = std::move(maps[0]);
    epilogue = std::move(maps[1]);
    return;
  }
}

Map conversion(const Dims& dims, const View& src, const View& dst) {
  Map map = Map(dims, dst).reading(src);
  settle_domain(map, {});
  return map;
}

}  // namespace fuseprim::impl
