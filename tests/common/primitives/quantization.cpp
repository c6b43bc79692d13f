// Quantizing as models do it, at sizes that cross tiles and threads. Each primitive's own `narrow` tests stay
// small.
#include "common/primitives/quantization.hpp"

#include "common/primitives/softmax.hpp"
#include "harness/random_tests.hpp"

namespace fuseprim::test {
namespace {

dims usual_groups(Generator& draw, const dims& sizes) {
  const dim group = draw.pick({16, 32, 128});
  const dim rows = std::max<dim>(sizes[0], 1);
  const dim columns = std::max<dim>(sizes[1], 1);
  return draw.pick<dims>({{columns},
                          {columns},
                          {group},
                          {group},
                          {group},
                          {group, 1},
                          {rows, 1},
                          {group, group},
                          {rows, columns}});
}

Problem random_quantization(Generator& draw) {
  const dim columns = draw.size(std::min<dim>(draw.spread(64, 20'000), draw.budget() / 4));
  const dims sizes{draw.size(draw.budget() / 4 / std::max<dim>(columns, 1)), columns};
  const Tensor real = draw.output(sizes, draw.pick({bf16, bf16, f16, f32, f32, f64}));
  Tensor elements = draw.output(sizes, draw.pick({s8, u8, s4, u4, u4, f4_e2m1, f8_e4m3, f8_e5m2}));
  if (draw.chance(0.2)) elements.strides = {1, sizes[0]};
  const dims groups = usual_groups(draw, sizes);
  const data_type scales = draw.pick({f32, f32, f16, bf16, f8_e4m3, e8m0});
  const bool has_zero_points = is_integer(elements.type) && draw.chance(0.5);
  const Tensor computed = computed_scales(elements, groups, scales, has_zero_points);
  const Tensor given = given_scales(elements, groups, scales, has_zero_points);
  switch (draw.between(0, 7)) {
    case 0: return draw.with_modes(reorder_problem(given, real));
    case 1: return draw.with_modes(reorder_problem(real, given));
    case 2: return draw.with_modes(reorder_problem(draw.input(sizes, elements.type), elements));
    case 3: return draw.with_modes(reorder_problem(real, computed));
    case 4: return draw.with_modes(swiglu(real, computed));
    case 5: return draw.with_modes(softmax_problem(softmax_alg::plain, -1, real, computed));
    default: return draw.with_modes(residual_norm(real, computed));
  }
}

const bool kRegistered =
    add_random_tests({{"quantization", primitive_kind::reorder, random_quantization, 1}});

}  // namespace
}  // namespace fuseprim::test
