#include "reference/formula.hpp"

#include "reference/quantization.hpp"
#include "reference/random.hpp"
#include "reference/reduction.hpp"
#include "reference/scale_position.hpp"

namespace fuseprim::test {
namespace {

// Of a dense vector, or a scalar.
Real entry_of(const Buffer& buffer, dim position) {
  return buffer.at(buffer.origin() / size_of(buffer.tensor().type) + position);
}

}  // namespace

const Buffer& Inputs::buffer(int id) const { return buffers_.at(problem.owner_of(id)); }

Real Inputs::zero_point(int id) const { return zero_points(id)(dims(problem.tensors.at(id).rank(), 0)); }

std::function<Real(const dims&)> Inputs::parameter(int id, int parameter_id, int mask) const {
  const Tensor& tensor = problem.tensors.at(id);
  const Buffer& values = buffers_.at(parameter_id);
  if (!tensor.quantization)
    return
        [&, mask](const dims& index) { return entry_of(values, scale_position(tensor.sizes, mask, index)); };
  return [&, groups = tensor.quantization->groups_over(tensor.sizes),
          block = dims()](const dims& index) mutable {
    block.assign(index.end() - tensor.rank(), index.end());
    for (size_t axis = 0; axis < block.size(); ++axis) block[axis] /= groups[axis];
    return values.at(block);
  };
}

std::function<Real(const dims&)> Inputs::zero_points(int id) const {
  const Tensor& tensor = problem.tensors.at(id);
  if (!tensor.has_zero_points()) return [](const dims&) { return 0; };
  return parameter(id, arg::zero_point(id), tensor.zero_point_mask);
}

std::function<Range(const dims&)> Inputs::scales(int id) const {
  const Tensor& tensor = problem.tensors.at(id);
  if (!tensor.has_scales()) return [](const dims&) { return Range::of(1); };
  return [at = parameter(id, arg::scales(id), tensor.scales_mask)](const dims& index) {
    return Range::of(at(index));
  };
}

std::function<Dequantized(const dims&)> Inputs::dequantized(int id) const {
  return [&values = buffer(id), zero_point = zero_points(id), scale = scales(id)](const dims& index) {
    const Real q = values.at(index);
    const Real zero = zero_point(index);
    const Range known = scale(index);
    const Real factor = known.nan ? kNaN : known.lo;
    return Dequantized{(q - zero) * factor, (std::abs(q) + std::abs(zero)) * std::abs(factor)};
  };
}

Reference Inputs::operand(int id) const {
  const Tensor& tensor = problem.tensors.at(id);
  // An operation may magnify any doubt about what pre-ops give it, and they round what they load.
  const bool is_rounded =
      !arithmetic.wraps() && !problem.pre_ops.empty() && (id == problem.source_id || id >= arg::pre_op(0));
  return [this, is_rounded, &tensor, &values = buffer(id), zero = zero_points(id), scale = scales(id),
          has_output_type = tensor.type == problem.output().type](const dims& index) {
    const dim position = values.position_of(index);
    Number x{.real = arithmetic.converted(values.at(position)), .copied = has_output_type};
    if (is_rounded) x.real = Range::of(stored(arithmetic.type(), values.at(position)));
    if (is_complex(tensor.type)) x = {x.real, Range::of(values.at(position + 1)), true};
    if (problem.nan == nan_mode::any && x.may_be_nan())
      return Number{Range::anything(), Range::anything(), x.complex};
    if (tensor.has_zero_points()) x = {arithmetic.sub(x.real, arithmetic.converted(zero(index)))};
    return tensor.has_scales() ? arithmetic.scaled(x, scale(index)) : x;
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
                           {Range::of(at_run_time != nullptr ? entry_of(*at_run_time, position)
                                                             : problem.output_scales[position])});
  };
}

std::function<uint32_t(const dims&)> Inputs::random_words(int id, Seeding seeding, const dims& sizes,
                                                          uint64_t first) const {
  const auto plus = [&](uint64_t given, int added) {
    return given + (buffers_.contains(added) ? static_cast<int64_t>(buffers_.at(added).at(dims{})) : 0);
  };
  return [sizes, first, seed = plus(seeding.seed, arg::seed(id)),
          offset = plus(seeding.offset, arg::offset(id))](const dims& index) {
    return random_word(seed, offset, first + scale_position(sizes, ~0, index));
  };
}

Inputs::Step Inputs::step_of(const PostOp& step, int id, const dims& sizes) const {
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
    case post_op_kind::select: return selection(condition_of(id), id);
    case post_op_kind::round:
      return [this, &step](const Number& t, const dims&) { return arithmetic.round_to(step.type, t); };
    case post_op_kind::dropout:
      return [this, p = step.scalar, words = random_words(id, step.seeding, sizes)](const Number& t,
                                                                                    const dims& at) {
        if (p == 0) return t;
        if ((words(at) >> 8) * 0x1p-24 < p) return Number{Range::of(0), Range::of(0), t.complex};
        return arithmetic.step(binary_alg::mul, t, {arithmetic.constant(1 / (1 - p))});
      };
    case post_op_kind::restore:
    case post_op_kind::reduce:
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

Reference Inputs::after(bool is_before, int count) const {
  const std::vector<PostOp>& chain = is_before ? problem.pre_ops : problem.post_ops;
  const dims& sizes = problem.tensors.at(is_before ? problem.source_id : problem.output_id).sizes;
  std::vector<Step> steps;
  for (int index = count - 1; index >= 0; --index) {
    steps.insert(steps.begin(), step_of(chain[index], step_id(is_before, index), sizes));
    if (chain[index].kind == post_op_kind::restore) index = chain[index].step;
  }
  const bool scales_by_one = problem.output_scales_mask == 0 && problem.output_scales == std::vector{1.0F};
  if (!is_before && problem.output_scales_mask != kNoMask && !scales_by_one)
    steps.insert(steps.begin(), output_scales());
  return [steps, start = is_before ? operand(problem.source_id) : problem.operation.reference(*this),
          any = problem.nan == nan_mode::any](const dims& index) {
    Number t = start(index);
    for (const Step& step : steps) {
      if (any && t.may_be_nan()) break;
      t = step(t, index);
    }
    return any && t.may_be_nan() ? Number::anything() : t;
  };
}

Reference Inputs::source(int id) const {
  if (id != problem.source_id) return operand(id);
  return [t = after(true, static_cast<int>(problem.pre_ops.size()))](const dims& index) {
    return Number{t(index).real};
  };
}

Reference Inputs::result(int id) const {
  const auto where_written = [&](const Reference& formula) {
    return problem.operation.in_place ? problem.operation.in_place(*this, id, formula) : formula;
  };
  if (id == problem.output_id || problem.computes(id)) {
    Reference t = after(false, static_cast<int>(problem.post_ops.size()));
    if (id == arg::scales(problem.output_id)) return computed_scales(*this, t);
    if (id == arg::zero_point(problem.output_id)) return computed_zero_points(*this, t);
    return where_written(quantized(*this, t));
  }
  const bool is_before = id >= arg::pre_op(0);
  Reference t = where_written(after(is_before, id - step_id(is_before, 0) + 1));
  const PostOp& step = *problem.store_to(id);
  if (step.kind == post_op_kind::store) return t;

  const dims& sizes = problem.tensors.at(is_before ? problem.source_id : problem.output_id).sizes;
  dims own = problem.tensors.at(id).sizes;
  const size_t missing = sizes.size() - own.size();
  own.insert(own.begin(), missing, 1);
  int axis_mask = 0;
  for (size_t axis = 0; axis < own.size(); ++axis) axis_mask |= own[axis] == 1 ? 1 << axis : 0;
  // Integers go on in floating point where the result need not be one.
  const bool leaves_integers = step.reduction == reduction_alg::mean || step.reduction == reduction_alg::l2;
  const Arithmetic within = arithmetic.wraps() && leaves_integers ? Arithmetic(f32) : arithmetic;
  return [missing, whole = reduced(within, problem.nan, step.reduction, t, sizes, axis_mask)](dims index) {
    index.insert(index.begin(), missing, 0);
    return whole(index);
  };
}

}  // namespace fuseprim::test
