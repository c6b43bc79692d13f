#include "reference/reduction.hpp"
#include "common/primitives/primitives.hpp"
#include "harness/random_tests.hpp"

namespace fuseprim::test {
namespace {

using Alg = reduction_alg;

Reference reference(const Inputs& inputs, Alg alg, int axis_mask) {
  const Tensor& src = inputs.problem.tensors.at(arg::src);
  const bool copies = scale_count(src.sizes, axis_mask) == 1 && alg != Alg::l1 && alg != Alg::l2 &&
                      alg != Alg::abs_max && !is_arg(alg);
  const Reference load = inputs.source(arg::src);
  const Reference whole =
      copies ? load : reduced(inputs.arithmetic, inputs.problem.nan, alg, load, src.sizes, axis_mask);
  return [=, rank = src.rank(), complex = is_complex(src.type)](dims index) {
    for (int axis = 0; std::ssize(index) < rank; ++axis) {
      if ((axis_mask >> axis & 1) != 0) index.insert(index.begin() + axis, 0);
    }
    Number t = whole(index);
    t.complex = t.complex || complex;
    if (!t.complex) t.imaginary = Range::of(0);
    return t;
  };
}

}  // namespace

Problem reduction_problem(reduction_alg alg, int axis_mask, Tensor src, const Tensor& dst) {
  src.combined = std::max<dim>(scale_count(src.sizes, axis_mask), 1);
  src.multiplied = alg == Alg::product;
  const auto describe = [=](const engine& on, const Problem& problem, const primitive_attr& attr) {
    return primitive_desc::reduction(on, alg, axis_mask, problem.desc(arg::src), problem.desc(arg::dst),
                                     attr);
  };
  return {{describe, [=](const Inputs& inputs) { return reference(inputs, alg, axis_mask); },
           alg != Alg::mean && alg != Alg::l2},
          {{arg::src, src}, {arg::dst, dst}}};
}

namespace {

Problem random_reduction(Generator& draw) {
  const data_type type = draw.type();
  Alg alg = is_complex(type) || draw.chance(0.25) ? draw.among(Alg::sum, Alg::mean) : draw.pick(kAll<Alg>);
  const Tensor src = draw.input(draw.shape(is_arg(alg) ? 1 : 0), type);
  int axis_mask = draw.mask(src.rank());
  if (axis_mask == 0 && draw.chance(0.8)) axis_mask = (1 << src.rank()) - 1;
  if (is_arg(alg)) axis_mask = 1 << draw.between(0, src.rank() - 1);
  if (picks(alg) && scale_count(src.sizes, axis_mask) == 0) alg = Alg::sum;

  const bool keeps_axes = draw.chance(0.5);
  dims sizes;
  for (int axis = 0; axis < src.rank(); ++axis) {
    const bool reduced = (axis_mask >> axis & 1) != 0;
    if (!reduced || keeps_axes) sizes.push_back(reduced ? 1 : src.sizes[axis]);
  }
  if (is_arg(alg))
    return draw.with_modes(draw.with_pre_ops(
        reduction_problem(alg, axis_mask, src, draw.output(sizes, draw.pick({s64, s32}))), arg::src));
  return draw.with_attributes(
      draw.with_pre_ops(reduction_problem(alg, axis_mask, src, draw.output(sizes)), arg::src),
      is_complex(type));
}

const bool kRegistered = add_random_tests({{"reduction", primitive_kind::reduction, random_reduction, 4}});

}  // namespace
}  // namespace fuseprim::test
