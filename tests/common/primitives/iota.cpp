#include "common/primitives/primitives.hpp"
#include "harness/random_tests.hpp"

namespace fuseprim::test {

Problem iota_problem(int axis, double start, double step, const Tensor& dst) {
  const auto describe = [=](const engine& on, const Problem& problem, const primitive_attr& attr) {
    return primitive_desc::iota(on, axis, start, step, problem.desc(arg::dst), attr);
  };
  const auto reference = [=, along = axis < 0 ? axis + dst.rank() : axis](const Inputs& inputs) -> Reference {
    return [=, &exactly = inputs.arithmetic](const dims& index) {
      const Number steps =
          exactly.step(binary_alg::mul, {exactly.converted(index[along])}, {exactly.constant(step)});
      return exactly.step(binary_alg::add, steps, {exactly.constant(start)});
    };
  };
  return {{describe, reference, is_whole(start) && is_whole(step)}, {{arg::dst, dst}}};
}

namespace {

Problem random_iota(Generator& draw) {
  const Tensor dst = draw.output(draw.shape(1));
  const auto axis = static_cast<int>(draw.between(-dst.rank(), dst.rank() - 1));
  const double start = draw.chance(0.2) ? 0x1p40 : draw.scalar();
  return draw.with_attributes(iota_problem(axis, start, draw.scalar(), dst), false);
}

const bool kRegistered = add_random_tests({{"iota", primitive_kind::iota, random_iota, 1}});

}  // namespace
}  // namespace fuseprim::test
