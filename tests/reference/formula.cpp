#include "reference/formula.hpp"

namespace fuseprim::test {
namespace {

// The position among row-major scales, for an index that `sizes` broadcasts to.
dim scale_position(const dims& sizes, int mask, const dims& index) {
  const size_t extra = index.size() - sizes.size();
  dim position = 0;
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    if ((mask >> axis & 1) != 0 && sizes[axis] != 1) position = position * sizes[axis] + index[extra + axis];
  }
  return position;
}

Range scale_at(const Buffer& scales, dim position) {
  return Range::of(scales.at(scales.origin() + position * size_of(f32)));
}

}  // namespace

const Buffer& Inputs::buffer(int id) const { return buffers_.at(problem.owner_of(id)); }

Real Inputs::zero_point(int id) const {
  return problem.tensors.at(id).has_zero_point ? buffers_.at(arg::zero_point(id)).at(dims{}) : 0;
}

std::function<Range(const dims&)> Inputs::scales(int id) const {
  const Tensor& tensor = problem.tensors.at(id);
  if (tensor.scales_mask == kNoMask) return [](const dims&) { return Range::of(1); };
  return [&tensor, &values = buffers_.at(arg::scales(id))](const dims& index) {
    return scale_at(values, scale_position(tensor.sizes, tensor.scales_mask, index));
  };
}

Reference Inputs::operand(int id) const {
  const Tensor& tensor = problem.tensors.at(id);
  return [this, &tensor, &values = buffer(id), zero = arithmetic.converted(zero_point(id)),
          scale = scales(id), has_output_type = tensor.type == problem.output().type](const dims& index) {
    const dim offset = values.offset_of(index);
    Number x{.real = arithmetic.converted(values.at(offset)), .copied = has_output_type};
    if (is_complex(tensor.type)) x = {x.real, Range::of(values.at(offset, 1)), true};
    if (problem.nan == nan_mode::any && x.may_be_nan())
      return Number{Range::anything(), Range::anything(), x.complex};
    if (tensor.has_zero_point) x = {arithmetic.sub(x.real, zero)};
    return tensor.scales_mask == kNoMask ? x : arithmetic.scaled(x, scale(index));
  };
}

Inputs::Step Inputs::selection(int condition_id, int otherwise_id) const {
  return [&condition = buffer(condition_id), otherwise = operand(otherwise_id)](const Number& t,
                                                                                const dims& index) {
    const Number other = otherwise(index);
    const Number& chosen = condition.at(index) != 0 ? t : other;
    return Number{chosen.real, chosen.imaginary, t.complex || other.complex};
  };
}

Inputs::Step Inputs::output_scales() const {
  const Buffer* at_run_time = problem.output_scales.empty() ? &buffers_.at(arg::output_scales) : nullptr;
  return [this, at_run_time, &sizes = problem.output().sizes](const Number& t, const dims& index) {
    const dim position = scale_position(sizes, problem.output_scales_mask, index);
    return arithmetic.step(binary_alg::mul, t,
                           {at_run_time != nullptr ? scale_at(*at_run_time, position)
                                                   : Range::of(problem.output_scales[position])});
  };
}

Inputs::Step Inputs::post_op(int index) const {
  const PostOp& step = problem.post_ops[index];
  const int id = arg::post_op(index);
  const Range scalar = arithmetic.constant(step.scalar);
  const auto combine_with = [this, &step](const Reference& other) -> Step {
    return [this, &step, other](const Number& t, const dims& at) {
      return step.order == operand_order::second ? arithmetic.step(step.alg, t, other(at))
                                                 : arithmetic.step(step.alg, other(at), t);
    };
  };
  switch (step.kind) {
    case post_op_kind::eltwise:
      return [this, &step](const Number& t, const dims&) { return apply(arithmetic, step.function, t); };
    case post_op_kind::eltwise_backward:
      return [this, &step, x = operand(id)](const Number& t, const dims& at) {
        return apply_gradient(arithmetic, step.function, t, x(at));
      };
    case post_op_kind::binary: return combine_with(operand(id));
    case post_op_kind::binary_scalar: return combine_with([scalar](const dims&) { return Number{scalar}; });
    case post_op_kind::select: return selection(arg::post_op_condition(index), id);
    case post_op_kind::round:
      return [this, &step](const Number& t, const dims&) { return arithmetic.round_to(step.type, t); };
    case post_op_kind::store:
      // With it, dst is no plain copy.
      return [](const Number& t, const dims&) { return Number{t.real, t.imaginary, t.complex}; };
    case post_op_kind::sum: break;
  }
  if (step.scalar == 0) return [](const Number& t, const dims&) { return t; };
  // The old dst is a tensor of the problem only when it has scales or a zero point at run time.
  const Reference old =
      problem.tensors.contains(id) ? operand(id) : [this, &dst = buffer(problem.output_id)](const dims& at) {
        const bool complex = dst.parts() == 2;
        return Number{arithmetic.converted(dst.at(at)), Range::of(complex ? dst.at(at, 1) : 0), complex};
      };
  return combine_with([this, old, scalar, zero = Number{Range::of(step.zero_point)}](const dims& at) {
    return arithmetic.scaled(arithmetic.binary(binary_alg::sub, old(at), zero), scalar);
  });
}

Reference Inputs::result(int id) const {
  std::vector<Step> steps;
  const bool scales_by_one = problem.output_scales_mask == 0 && problem.output_scales == std::vector{1.0F};
  if (problem.output_scales_mask != kNoMask && !scales_by_one) steps.push_back(output_scales());
  for (int index = 0; index < std::ssize(problem.post_ops); ++index) {
    steps.push_back(post_op(index));
    if (arg::post_op(index) == id) break;
  }
  if (id == problem.output_id && problem.output().has_zero_point) {
    steps.emplace_back([this, zero = arithmetic.converted(zero_point(problem.output_id))](
                           const Number& t, const dims&) { return Number{arithmetic.add(t.real, zero)}; });
  }
  const Reference formula = [steps, start = problem.operation.reference(*this),
                             any = problem.nan == nan_mode::any](const dims& index) {
    Number t = start(index);
    for (const Step& step : steps) {
      if (any && t.may_be_nan()) break;
      t = step(t, index);
    }
    return any && t.may_be_nan() ? Number::anything() : t;
  };
  return problem.operation.in_place ? problem.operation.in_place(*this, id, formula) : formula;
}

}  // namespace fuseprim::test
