#include <cmath>
#include <numbers>

#include "common/api/primitive_desc.hpp"

using namespace fuseprim::impl;

namespace {

constexpr int kWordBits = 32;
// No tensor has so many elements, so the numbers from here on are no other element's.
constexpr int64_t kSecondIndex = int64_t{1} << 62;

Value times(Map& map, Value value, double factor) {
  return map.add(fuseprim_binary_mul, value, Value::constant(factor));
}

// With no more bits than dst holds, no number from 0 up to 1 rounds to 1.
void draw_uniform(Map& map, Node drawn, double width) {
  const auto& type = row_of(map.dst().type);
  if (!type.is_integer()) drawn.draw.bits = std::min(drawn.draw.bits, type.mantissa + 1);
  map.t() = times(map, times(map, map.add(drawn), std::ldexp(1, -drawn.draw.bits)), width);
}

// Box and Muller's method.
void draw_normal(Map& map, Node drawn, double deviation) {
  const double unit = std::ldexp(1, -drawn.draw.bits);
  map.t() = times(map, map.add(fuseprim_binary_add, map.add(drawn), Value::constant(1)), unit);
  map.append({fuseprim_eltwise_log});
  map.t() = times(map, map.t(), -2);
  map.append({fuseprim_eltwise_sqrt});
  drawn.arguments[0] = map.load(index_view(map.input(drawn.arguments[0]).strides, kSecondIndex));
  const Value angle = times(map, map.add(drawn), 2 * std::numbers::pi * unit);
  map.append(fuseprim_binary_mul, map.add({Op::eltwise, {angle}, {fuseprim_eltwise_cos}}));
  map.t() = times(map, map.t(), deviation);
}

Description describe(Describer& describer, fuseprim_distribution_t distribution, double a, double b,
                     const Seeding& seeding) {
  const DataType type = describer.output().type;
  if (is_complex(type)) fail(fuseprim_unimplemented, "it draws real numbers, not ", type);
  const bool is_uniform = distribution == fuseprim_distribution_uniform;
  const double largest =
      is_double(type) ? std::numeric_limits<double>::max() : std::numeric_limits<float>::max();
  require(std::abs(a) <= largest && std::abs(is_uniform ? b - a : b) <= largest,
          "the parameters and a range's width must be finite in the type of t, got ", a, " and ", b);
  require(!is_uniform || !is_integer(type) || !describer.attributes().post_ops.chain.empty(), "rounding to ",
          type, " would halve the chances of both ends; add the post-op floor, or a comparison");
  require(!is_uniform || a <= b, "the range from ", a, " up to ", b, " is reversed");
  require(is_uniform || b >= 0, "the standard deviation must not be negative, got ", b);
  Map& map = describer.epilogue();
  Node drawn = describer.draw(map, FUSEPRIM_ARG_DST, seeding);
  if (is_double(type)) drawn.draw.bits = kWordBits;
  is_uniform ? draw_uniform(map, drawn, b - a) : draw_normal(map, drawn, b);
  map.append(fuseprim_binary_add, Value::constant(a));
  return describer.finish_map();
}

}  // namespace

fuseprim_status_t fuseprim_random_primitive_desc_create(
    fuseprim_primitive_desc_t* desc, const_fuseprim_engine_t engine, fuseprim_distribution_t distribution,
    double a, double b, int64_t seed, int64_t offset, fuseprim_at_runtime_t at_runtime,
    const_fuseprim_memory_desc_t dst, const_fuseprim_primitive_attr_t attr) {
  return create_primitive_desc(
      fuseprim_random, desc, engine, attr, FUSEPRIM_ARG_DST, dst,
      [&](Describer& describer) {
        return describe(describer, checked(distribution), a, b, {seed, offset, checked(at_runtime)});
      },
      [&](Resizer& sizes) { sizes.vary_broadcast({dst}); },
      call_of<fuseprim_random_primitive_desc_create>(distribution, a, b, seed, offset, at_runtime, dst));
}
