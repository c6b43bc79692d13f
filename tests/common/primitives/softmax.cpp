#include "common/primitives/softmax.hpp"

#include "reference/sum.hpp"

namespace fuseprim::test {
namespace {

// Calls `summarize` once for each line along the axis, and keeps what it gives.
template <class Summarize>
auto by_line(const dims& sizes, int axis, const Summarize& summarize) {
  const size_t along = axis < 0 ? axis + sizes.size() : axis;
  using Result = decltype(summarize(std::vector<dims>{}));
  return [=, known = std::make_shared<std::map<dims, Result>>()](dims index) {
    index[along] = 0;
    if (const auto found = known->find(index); found != known->end()) return found->second;
    std::vector<dims> line(sizes[along], index);
    for (dim position = 0; position < sizes[along]; ++position) line[position][along] = position;
    return (*known)[index] = summarize(line);
  };
}

struct Exponentials {
  Real largest = -kInfinity;
  Real sum = 0;
  Real units = 0;  // the sum's relative error, in u
};

Reference forward(const Inputs& inputs, softmax_alg alg, int axis) {
  const auto x = values_in_domain(inputs, arg::src);
  const auto of_line =
      by_line(inputs.problem.tensors.at(arg::src).sizes, axis, [x](const std::vector<dims>& line) {
        Exponentials all;
        for (const dims& index : line) all.largest = std::max(all.largest, x(index));
        Real distance = 0;
        for (const dims& index : line) {
          const Real below = all.largest - x(index);
          const Real term = std::exp(-below);
          all.sum += term;
          distance += std::isinf(below) ? 0 : below * term;
        }
        all.units = 2 * std::ssize(line) + 64 + 20 * distance / all.sum;
        return all;
      });
  return [=, &inputs](const dims& index) -> Number {
    const Arithmetic& arithmetic = inputs.arithmetic;
    const Exponentials all = of_line(index);
    const Real below = all.largest - x(index);
    if (alg == softmax_alg::log) {
      const Real result = -below - std::log(all.sum);
      return {arithmetic.settled(arithmetic.within(result, all.units + 16 * std::abs(result)))};
    }
    const Real result = std::exp(-below) / all.sum;
    return {
        arithmetic.settled(arithmetic.within(result, result == 0 ? 0 : result * (all.units + 20 * below)))};
  };
}

Reference backward(const Inputs& inputs, softmax_alg alg, int axis) {
  const auto saved = values_in_domain(inputs, arg::dst);
  const auto dy = values_in_domain(inputs, arg::diff_dst);
  const auto of_line =
      by_line(inputs.problem.output().sizes, axis, [=, &inputs](const std::vector<dims>& line) {
        Sum sum;
        for (const dims& index : line) {
          sum.add(dy(index) * (alg == softmax_alg::log ? 1 : saved(index)));
        }
        return sum.total(inputs.arithmetic);
      });
  return [=, &inputs](const dims& index) -> Number {
    const Arithmetic& arithmetic = inputs.arithmetic;
    const Range y = Range::of(saved(index));
    const Range g = Range::of(dy(index));
    if (alg == softmax_alg::plain) return {arithmetic.mul(y, arithmetic.sub(g, of_line(index)))};
    return {
        arithmetic.sub(g, arithmetic.mul(apply(arithmetic, {eltwise_alg::exp}, {y}).real, of_line(index)))};
  };
}

dim length_along(const Tensor& tensor, int axis) {
  const int along = axis < 0 ? axis + tensor.rank() : axis;
  return along >= 0 && along < tensor.rank() ? std::max<dim>(tensor.sizes[along], 1) : 1;
}

int random_axis(Generator& draw, int rank) {
  return draw.chance(0.4) ? -1 : static_cast<int>(draw.between(-rank, rank - 1));
}

}  // namespace

Reference log_softmax_of_src(const Inputs& inputs, int axis) {
  return forward(inputs, softmax_alg::log, axis);
}

Problem softmax_problem(softmax_alg alg, int axis, Tensor src, const Tensor& dst) {
  src.combined = length_along(src, axis);
  const auto describe = [=](const engine& on, const Problem& problem, const primitive_attr& attr) {
    return primitive_desc::softmax(on, alg, axis, problem.desc(arg::src), problem.desc(arg::dst), attr);
  };
  return {{describe, [=](const Inputs& inputs) { return forward(inputs, alg, axis); }, false},
          {{arg::src, src}, {arg::dst, dst}}};
}

Problem softmax_gradient_problem(softmax_alg alg, int axis, Tensor dst, Tensor diff_dst,
                                 const Tensor& diff_src) {
  dst.combined = diff_dst.combined = length_along(dst, axis);
  const auto describe = [=](const engine& on, const Problem& problem, const primitive_attr& attr) {
    return primitive_desc::softmax_backward(on, alg, axis, problem.desc(arg::dst),
                                            problem.desc(arg::diff_dst), problem.desc(arg::diff_src), attr);
  };
  return {{describe, [=](const Inputs& inputs) { return backward(inputs, alg, axis); }, false},
          {{arg::dst, dst}, {arg::diff_dst, diff_dst}, {arg::diff_src, diff_src}},
          arg::diff_src};
}

std::function<Real(const dims&)> values_in_domain(const Inputs& inputs, int id) {
  // The pre-ops that tests draw are exact, but for the signs of zeros and what may be flushed to zero.
  if (id == inputs.problem.source_id) {
    return [&inputs, source = inputs.source(id)](const dims& index) -> Real {
      const Range t = source(index).real;
      if (t.nan) return kNaN;
      // Next to the largest number a range also reaches infinity, and its other end tells if that is meant.
      if (std::isinf(t.lo) != std::isinf(t.hi))
        return stored(inputs.arithmetic.type(), std::isinf(t.lo) ? t.hi : t.lo);
      return -t.lo > t.hi ? t.lo : t.hi;
    };
  }
  return [&inputs, &buffer = inputs.buffer(id)](const dims& index) {
    const Real value = buffer.at(index);
    return is_integer(buffer.tensor().type) ? stored(inputs.arithmetic.type(), value) : value;
  };
}

Tensor input_like(Generator& draw, const Tensor& output) {
  Tensor input = draw.operand(output.sizes, output, false);
  if (!input.is_output && draw.chance(draw.is_wild() ? 0.4 : 0.9)) input.strides = output.strides;
  return input;
}

Problem random_softmax(Generator& draw) {
  const Tensor dst = draw.output(draw.smaller_shape(1));
  const Tensor src = input_like(draw, dst);
  const int axis = random_axis(draw, dst.rank());
  return draw.with_attributes(
      draw.with_pre_ops(softmax_problem(draw.among(softmax_alg::plain, softmax_alg::log), axis, src, dst),
                        arg::src),
      false);
}

Problem random_softmax_gradient(Generator& draw) {
  const Tensor diff_src = draw.output(draw.smaller_shape(1));
  const Tensor dst = input_like(draw, diff_src);
  const Tensor diff_dst = input_like(draw, diff_src);
  const int axis = random_axis(draw, dst.rank());
  const softmax_alg alg = draw.among(softmax_alg::plain, softmax_alg::log);
  return draw.with_attributes(
      draw.with_pre_ops(softmax_gradient_problem(alg, axis, dst, diff_dst, diff_src), arg::diff_dst), false);
}

}  // namespace fuseprim::test
