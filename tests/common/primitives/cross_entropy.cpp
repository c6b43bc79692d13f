#include "common/primitives/cross_entropy.hpp"

#include "common/primitives/softmax.hpp"
#include "harness/random_tests.hpp"
#include "reference/formula.hpp"
#include "reference/reduction.hpp"

namespace fuseprim::test {
namespace {

class Formula {
 public:
  Formula(const Inputs& inputs, const Loss& loss, int axis)
      : inputs_(inputs),
        in_(inputs.arithmetic),
        loss_(loss),
        axis_(axis),
        sizes_(inputs.problem.tensors.at(arg::src).sizes),
        log_p_(log_softmax_of_src(inputs, axis)) {
    if (!has(arg::weights)) return;
    weights_ = inputs.operand(arg::weights);
    total_weight_ =
        reduced(in_, nan_mode::propagate, reduction_alg::sum, weights_, {sizes_[axis]}, 1)({0}).real;
  }

  Number loss(dims row) const {
    row.insert(row.begin() + axis_, 0);
    if (label(row) == loss_.ignored) return {Range::of(0)};
    const auto term = [&](const dims& at) {
      const bool counts = loss_.smoothing != 0 || at[axis_] == label(at);
      return Number{counts ? in_.mul(target(at), in_.sub(Range::of(0), log_p_(at).real)) : Range::of(0)};
    };
    return reduced(in_, nan_mode::propagate, reduction_alg::sum, term, sizes_, 1 << axis_)(row);
  }

  Number gradient(const dims& at) const {
    Range t = Range::of(0);
    if (label(at) != loss_.ignored) {
      const Range p = apply(in_, {eltwise_alg::exp}, log_p_(at)).real;
      t = loss_.smoothing == 0
              ? in_.mul(in_.sub(p, Range::of(at[axis_] == label(at) ? 1 : 0)), weight(label(at)))
          : !has(arg::weights)
              ? in_.sub(p, target(at))
              : in_.sub(in_.mul(p, in_.add(own(at), in_.mul(share(), total_weight_))), target(at));
    }
    return {has(arg::diff_dst) ? in_.mul(t, inputs_.operand(arg::diff_dst)(row_of(at)).real) : t};
  }

 private:
  bool has(int id) const { return inputs_.problem.tensors.contains(id); }
  dims row_of(dims at) const {
    at.erase(at.begin() + axis_);
    return at;
  }
  dim label(const dims& at) const { return static_cast<dim>(inputs_.buffer(arg::labels).at(row_of(at))); }
  Range weight(dim of) const { return weights_ ? weights_({of}).real : Range::of(1); }
  Range own(const dims& at) const { return in_.mul(in_.constant(1 - loss_.smoothing), weight(label(at))); }
  Range share() const { return in_.constant(loss_.smoothing / static_cast<double>(sizes_[axis_])); }
  Range target(const dims& at) const {
    if (loss_.smoothing == 0) return weight(label(at));
    const Range each = in_.mul(share(), weight(at[axis_]));
    return at[axis_] == label(at) ? in_.add(own(at), each) : each;
  }

  const Inputs& inputs_;
  const Arithmetic& in_;
  Loss loss_;
  int axis_;
  dims sizes_;
  Reference log_p_;
  Reference weights_;
  Range total_weight_;
};

Problem random_problem(Generator& draw, bool is_backward) {
  dims sizes = draw.smaller_shape(1);
  const int rank = static_cast<int>(sizes.size());
  const int axis = draw.chance(0.6) ? rank - 1 : static_cast<int>(draw.between(0, rank - 1));
  const dim classes = sizes[axis] = std::max<dim>(sizes[axis], 1);
  dims rows = sizes;
  rows.erase(rows.begin() + axis);
  std::map<int, Tensor> tensors{{arg::labels, draw.input(rows, draw.pick({s64, s32}))}};
  if (draw.chance(0.4)) tensors[arg::weights] = draw.input({classes}, draw.real_type());
  if (is_backward) {
    tensors[arg::diff_src] = draw.output(sizes);
    tensors[arg::src] = input_like(draw, tensors[arg::diff_src]);
    if (draw.chance(0.4)) tensors[arg::diff_dst] = draw.input(draw.broadcast_from(rows), draw.real_type());
    if (draw.chance(0.7)) tensors[arg::dst] = draw.output(rows, draw.real_type());
  } else {
    tensors[arg::src] = draw.input(sizes, draw.real_type());
    tensors[arg::dst] = draw.output(rows);
  }
  Loss loss{draw.chance(0.3) ? axis - rank : axis, draw.pick({0.0, 0.0, 0.1, 0.5, 1.0})};
  if (draw.chance(0.5))
    loss.ignored = draw.chance(0.5) ? std::nullopt : std::optional(draw.between(0, classes));
  return draw.with_attributes(cross_entropy_problem(loss, tensors), false);
}

const bool kRegistered = add_random_tests({{"cross_entropy", primitive_kind::cross_entropy,
                                            [](Generator& draw) { return random_problem(draw, false); }, 1},
                                           {"cross_entropy_backward", primitive_kind::cross_entropy_backward,
                                            [](Generator& draw) { return random_problem(draw, true); }, 1}});

}  // namespace

Problem cross_entropy_problem(const Loss& loss, std::map<int, Tensor> tensors) {
  Tensor& src = tensors.at(arg::src);
  const int axis = loss.axis < 0 ? loss.axis + src.rank() : loss.axis;
  const dim classes = src.sizes[axis];
  src.combined = std::max<dim>(classes, 1);
  const bool is_backward = tensors.contains(arg::diff_src);
  const auto describe = [=](const engine& on, const Problem& problem, const primitive_attr& attr) {
    const cross_entropy_params params{.label_smoothing = loss.smoothing,
                                      .ignore_index = loss.ignored.value_or(0),
                                      .has_ignore_index = loss.ignored.has_value()};
    const memory_desc logits = problem.desc(arg::src);
    const memory_desc labels = problem.desc(arg::labels);
    const optional_desc weights = problem.desc_if_given(arg::weights);
    if (!is_backward)
      return primitive_desc::cross_entropy(on, loss.axis, params, logits, labels, weights,
                                           problem.desc(arg::dst), attr);
    return primitive_desc::cross_entropy_backward(
        on, loss.axis, params, logits, labels, weights, problem.desc_if_given(arg::diff_dst),
        problem.desc(arg::diff_src), problem.desc_if_given(arg::dst), attr);
  };
  const auto reference_of = [=](bool is_gradient) {
    return [=](const Inputs& inputs) -> Reference {
      return [=, formula = Formula(inputs, loss, axis)](const dims& at) {
        return is_gradient ? formula.gradient(at) : formula.loss(at);
      };
    };
  };
  const auto draw_labels = [=](const Problem&, Buffers& buffers) {
    Buffer& labels = buffers.at(arg::labels);
    if (!labels.tensor().values.empty() || classes == 0) return;
    Random random(classes);
    labels.generate(
        [&] { return loss.ignored && random.chance(0.2) ? *loss.ignored : random.between(0, classes - 1); });
  };
  Problem problem{{.describe = describe,
                   .reference = reference_of(is_backward),
                   .keeps_integers = false,
                   .adjust_inputs = draw_labels},
                  std::move(tensors),
                  is_backward ? arg::diff_src : arg::dst};
  if (is_backward && problem.tensors.contains(arg::dst))
    problem.operation.side_outputs[arg::dst] = reference_of(false);
  return problem;
}

}  // namespace fuseprim::test
