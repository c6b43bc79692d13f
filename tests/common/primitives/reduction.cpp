#include "common/primitives/primitives.hpp"
#include "harness/random_tests.hpp"
#include "reference/sum.hpp"

namespace fuseprim::test {
namespace {

using Alg = reduction_alg;
using Values = std::vector<Real>;

bool is_arg(Alg alg) { return alg == Alg::argmin || alg == Alg::argmax; }
bool picks(Alg alg) { return is_arg(alg) || alg == Alg::min || alg == Alg::max; }

Range extreme(const Inputs& inputs, Alg alg, const Values& values) {
  auto found = std::ranges::find_if(values, [](Real value) { return std::isnan(value); });
  if (found != values.end() && inputs.problem.nan == nan_mode::any) return Range::anything();
  if (found == values.end()) {
    found = alg == Alg::min || alg == Alg::argmin ? std::ranges::min_element(values)
                                                  : std::ranges::max_element(values);
  }
  if (is_arg(alg)) return Range::of(found - values.begin());
  return inputs.arithmetic.settled(inputs.arithmetic.converted(*found));
}

Range wrapping(const Arithmetic& arithmetic, Alg alg, const Values& values) {
  Range total = Range::of(alg == Alg::product ? 1 : 0);
  for (const Real value : values) {
    const Range term = alg == Alg::l1 ? arithmetic.abs(Range::of(value)) : Range::of(value);
    total = alg == Alg::product ? arithmetic.mul(total, term) : arithmetic.add(total, term);
  }
  return total;
}

Range product(const Arithmetic& arithmetic, const Values& values) {
  Real result = 1;
  Real highest = 1;  // that any partial product can reach, and the lowest
  Real lowest = 1;
  bool whole = true;
  for (const Real value : values) {
    result *= value;
    if (!std::isfinite(value) || value == 0) continue;
    (std::abs(value) > 1 ? highest : lowest) *= std::abs(value);
    whole = whole && value == std::rint(value);
  }
  if (highest > arithmetic.huge() / 2 || lowest < arithmetic.tiny() * 2) return Range::anything();
  if (whole && highest <= 1 / arithmetic.unit()) return arithmetic.settled(Range::of(result));
  return arithmetic.settled(arithmetic.within(result, 2 * std::ssize(values) * std::abs(result)));
}

Range reduce(const Inputs& inputs, Alg alg, const Values& values) {
  const Arithmetic& arithmetic = inputs.arithmetic;
  if (picks(alg)) return extreme(inputs, alg, values);
  if (alg == Alg::abs_max) {
    Values magnitudes(values.size() == 1 ? 0 : 1, 0);
    for (const Real value : values)
      magnitudes.push_back(arithmetic.wraps() ? arithmetic.abs(Range::of(value)).lo : std::abs(value));
    return extreme(inputs, Alg::max, magnitudes);
  }
  if (arithmetic.wraps()) return wrapping(arithmetic, alg, values);
  if (alg == Alg::product) return product(arithmetic, values);
  Sum sum;
  for (const Real value : values)
    sum.add(alg == Alg::l1 ? std::abs(value) : alg == Alg::l2 ? value * value : value);
  const Range total = sum.total(arithmetic);
  if (alg == Alg::l2) return apply(arithmetic, {eltwise_alg::sqrt}, {arithmetic.abs(total)}).real;
  if (alg != Alg::mean) return total;
  // A mean may divide by the count, or multiply by its reciprocal.
  const Range count = arithmetic.converted(sum.count);
  Range mean = arithmetic.div(total, count);
  mean.include(arithmetic.mul(total, arithmetic.div(Range::of(1), count)));
  return mean;
}

Reference reference(const Inputs& inputs, Alg alg, int axis_mask) {
  const Buffer& src = inputs.buffer(arg::src);
  const int rank = src.tensor().rank();
  dims reduced = src.tensor().sizes;
  for (int axis = 0; axis < rank; ++axis) reduced[axis] = (axis_mask >> axis & 1) != 0 ? reduced[axis] : 1;
  dims offsets;
  for_each_index(reduced, [&](const dims& index) { offsets.push_back(src.offset_of(index) - src.origin()); });
  const bool copies =
      offsets.size() == 1 && alg != Alg::l1 && alg != Alg::l2 && alg != Alg::abs_max && !is_arg(alg);

  return [=, &inputs, &src, load = inputs.operand(arg::src)](dims index) {
    for (int axis = 0; std::ssize(index) < rank; ++axis) {
      if ((axis_mask >> axis & 1) != 0) index.insert(index.begin() + axis, 0);
    }
    if (copies) return load(index);
    Number t{.complex = src.parts() == 2};
    const dim first = src.offset_of(index);
    Values values(offsets.size());
    for (int part = 0; part < src.parts(); ++part) {
      std::ranges::transform(offsets, values.begin(),
                             [&](dim offset) { return src.at(first + offset, part); });
      (part == 0 ? t.real : t.imaginary) = reduce(inputs, alg, values);
    }
    // The mean of no complex values is NaN, whichever parts show it.
    return t.complex && alg == Alg::mean && values.empty() ? Number{t.real, Range::anything(), true} : t;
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
    return draw.with_modes(reduction_problem(alg, axis_mask, src, draw.output(sizes, draw.pick({s64, s32}))));
  return draw.with_attributes(reduction_problem(alg, axis_mask, src, draw.output(sizes)), is_complex(type));
}

const bool kRegistered = add_random_tests({{"reduction", primitive_kind::reduction, random_reduction, 4}});

}  // namespace
}  // namespace fuseprim::test
