#include <cmath>

#include "common/api/primitive_desc.hpp"
#include "common/api/sized_struct.hpp"
#include "common/problems/rows.hpp"

using namespace fuseprim::impl;

namespace {

// Where a smaller tensor lies among src's axes.
struct Shape {
  int first_axis = 0;
  Dims dims;
};

class NormalizationDescriber {
 public:
  NormalizationDescriber(Describer& describer, RowsOperation operation, fuseprim_normalization_alg_t alg,
                         double epsilon, const fuseprim_normalization_params_t& params, const MemoryDesc& src)
      : describer_(describer), dims_(src.dims) {
    require(std::isfinite(epsilon) && epsilon >= 0, "epsilon must be finite and not negative, got ", epsilon);
    problem_ = {.operation = operation,
                .has_channels = checked(alg) >= fuseprim_normalization_group,
                .is_centered = alg != fuseprim_normalization_rms,
                .has_given_statistics = checked(params.statistics) == fuseprim_statistics_given,
                .epsilon = epsilon,
                .src = elementwise_input(FUSEPRIM_ARG_SRC, src)};
    require(params.groups >= 0, "groups must not be negative, got ", params.groups);
    require(params.groups <= 1 || alg == fuseprim_normalization_group, "groups is ", params.groups, ", but ",
            alg, " normalization has none");
    require(params.axis_count >= 0, "axis_count must not be negative, got ", params.axis_count);
    require(params.axis_count <= 1 || !problem_.has_channels, "axis_count is ", params.axis_count,
            ", but only layer and RMS normalization take it");
    if (problem_.has_channels) {
      divide_by_channels(alg, std::max<int64_t>(params.groups, 1));
    } else {
      divide_by_last_axes(std::max(params.axis_count, 1));
    }
  }

  Description forward(const MemoryDesc* weights, const MemoryDesc* bias, const MemoryDesc* mean,
                      const MemoryDesc* variance) {
    problem_.weights = declare(FUSEPRIM_ARG_WEIGHTS, weights, parameters_, Role::input);
    problem_.bias = declare(FUSEPRIM_ARG_BIAS, bias, parameters_, Role::input);
    declare_statistics(mean, variance, problem_.has_given_statistics ? Role::input : Role::output);
    return finish();
  }

  Description backward(const MemoryDesc* weights, const MemoryDesc* mean, const MemoryDesc* variance,
                       const MemoryDesc& diff_dst, const MemoryDesc* diff_weights,
                       const MemoryDesc* diff_bias) {
    problem_.weights = declare(FUSEPRIM_ARG_WEIGHTS, weights, parameters_, Role::input);
    declare_statistics(mean, variance, Role::input);
    problem_.diff_dst = elementwise_input(FUSEPRIM_ARG_DIFF_DST, diff_dst);
    problem_.diff_weights = declare(FUSEPRIM_ARG_DIFF_WEIGHTS, diff_weights, parameters_, Role::output);
    problem_.diff_bias = declare(FUSEPRIM_ARG_DIFF_BIAS, diff_bias, parameters_, Role::output);
    return finish();
  }

 private:
  void divide_by_last_axes(int count) {
    require(count <= dims_.size(), "src ", dims_, " has no last ", count, count == 1 ? " axis" : " axes");
    const int kept = dims_.size() - count;
    problem_.value_axes = ((1 << count) - 1) << kept;
    statistics_ = {0, dims_.first(kept)};
    parameters_ = {kept, Dims(dims_.begin() + kept, dims_.end())};
  }

  void divide_by_channels(fuseprim_normalization_alg_t alg, int64_t groups) {
    require(dims_.size() >= 2, alg, " normalization takes src as [N, C, ...], got ", dims_);
    problem_.value_axes = (1 << dims_.size()) - (1 << 2);
    statistics_ = parameters_ = {1, {dims_[1]}};
    if (alg == fuseprim_normalization_batch) {
      problem_.value_axes |= 1;
      return;
    }
    require(dims_[1] % groups == 0, groups, " groups do not divide the ", dims_[1], " channels of src ",
            dims_);
    problem_.group_size = dims_[1] / groups;
    problem_.has_groups = true;
    statistics_ = {0, {dims_[0], groups}};
  }

  View elementwise_input(int id, const MemoryDesc& desc) {
    describer_.require_output_dims(id, desc);
    return describer_.in_place_input(id, desc);
  }

  std::optional<View> declare(int id, const MemoryDesc* desc, const Shape& shape, Role role) {
    if (desc == nullptr) return std::nullopt;
    require_dims(id, *desc, shape.dims);
    View view = role == Role::input ? describer_.input(id, *desc) : describer_.side_output(id, *desc);
    if (role == Role::output && desc->elements() != 0) side_outputs_.push_back({desc->dims, view});
    Dims strides = Dims::filled(dims_.size(), 0);
    std::ranges::copy(view.strides, strides.begin() + shape.first_axis);
    view.strides = strides;
    return view;
  }

  void declare_statistics(const MemoryDesc* mean, const MemoryDesc* variance, Role role) {
    require(problem_.is_centered || mean == nullptr, "RMS normalization has no mean");
    if (role == Role::input) {
      require(mean != nullptr || !problem_.is_centered, "mean is null, but it is an input here");
      require(variance != nullptr, "variance is null, but it is an input here");
    }
    problem_.mean = declare(FUSEPRIM_ARG_MEAN, mean, statistics_, role);
    problem_.variance = declare(FUSEPRIM_ARG_VARIANCE, variance, statistics_, role);
  }

  Description finish() {
    problem_.prologue = describer_.apply_pre_ops(
        problem_.is_backward() ? FUSEPRIM_ARG_DIFF_DST : FUSEPRIM_ARG_SRC, problem_.source(), dims_);
    problem_.quantizer = describer_.apply_attributes(
        [&](const Quantizer& offered) { return problem_.can_take(offered, dims_); });
    problem_.epilogue = describer_.epilogue();
    settle_types(problem_);
    if (dims_.product() != 0) return describer_.finish(NormalizationProblem{std::move(problem_)});
    // Over no values a gradient is 0, and a statistic is NaN.
    MapProblem fills;
    for (const Map& output : side_outputs_)
      fills.maps.push_back(output.starting_from(problem_.is_backward() ? 0 : std::nan("")));
    return describer_.finish(std::move(fills));
  }

  Describer& describer_;
  Dims dims_;
  RowsProblem problem_{};
  Shape statistics_;
  Shape parameters_;
  std::vector<Map> side_outputs_;
};

// `whole` have src's dims. Statistics start with the axes that they share with it.
void resize(Resizer& sizes, fuseprim_normalization_alg_t alg, const fuseprim_normalization_params_t& params,
            std::initializer_list<Resizer::Tensor> whole, Resizer::Tensor mean, Resizer::Tensor variance) {
  const Resizer::Tensor src = *whole.begin();
  int shared_axes = alg == fuseprim_normalization_batch ? 0 : 1;
  if (alg >= fuseprim_normalization_group) {
    sizes.vary_images(whole);
  } else {
    shared_axes = src.get()->rank() - std::max(params.axis_count, 1);
    sizes.vary_broadcast(whole, -(1 << shared_axes));
  }
  for (int axis = 0; axis < shared_axes; ++axis)
    sizes.set(Resizer::size_of({src, axis}), {{mean, axis}, {variance, axis}});
}

}  // namespace

fuseprim_status_t fuseprim_normalization_primitive_desc_create(
    fuseprim_primitive_desc_t* desc, const_fuseprim_engine_t engine, fuseprim_normalization_alg_t alg,
    double epsilon, const fuseprim_normalization_params_t* params, const_fuseprim_memory_desc_t src,
    const_fuseprim_memory_desc_t weights, const_fuseprim_memory_desc_t bias, const_fuseprim_memory_desc_t dst,
    const_fuseprim_memory_desc_t mean, const_fuseprim_memory_desc_t variance,
    const_fuseprim_primitive_attr_t attr) {
  return create_primitive_desc(
      fuseprim_normalization, desc, engine, attr, FUSEPRIM_ARG_DST, dst,
      [&](Describer& describer) {
        return NormalizationDescriber(describer, RowsOperation::normalization, alg, epsilon,
                                      read_sized(params), FUSEPRIM_GIVEN(src))
            .forward(weights, bias, mean, variance);
      },
      [&](Resizer& sizes) { resize(sizes, alg, read_sized(params), {src, dst}, mean, variance); },
      call_of<fuseprim_normalization_primitive_desc_create>(alg, epsilon, params, src, weights, bias, dst,
                                                            mean, variance));
}

fuseprim_status_t fuseprim_normalization_backward_primitive_desc_create(
    fuseprim_primitive_desc_t* desc, const_fuseprim_engine_t engine, fuseprim_normalization_alg_t alg,
    double epsilon, const fuseprim_normalization_params_t* params, const_fuseprim_memory_desc_t src,
    const_fuseprim_memory_desc_t weights, const_fuseprim_memory_desc_t mean,
    const_fuseprim_memory_desc_t variance, const_fuseprim_memory_desc_t diff_dst,
    const_fuseprim_memory_desc_t diff_src, const_fuseprim_memory_desc_t diff_weights,
    const_fuseprim_memory_desc_t diff_bias, const_fuseprim_primitive_attr_t attr) {
  return create_primitive_desc(
      fuseprim_normalization_backward, desc, engine, attr, FUSEPRIM_ARG_DIFF_SRC, diff_src,
      [&](Describer& describer) {
        return NormalizationDescriber(describer, RowsOperation::normalization_backward, alg, epsilon,
                                      read_sized(params), FUSEPRIM_GIVEN(src))
            .backward(weights, mean, variance, FUSEPRIM_GIVEN(diff_dst), diff_weights, diff_bias);
      },
      [&](Resizer& sizes) {
        resize(sizes, alg, read_sized(params), {src, diff_dst, diff_src}, mean, variance);
      },
      call_of<fuseprim_normalization_backward_primitive_desc_create>(
          alg, epsilon, params, src, weights, mean, variance, diff_dst, diff_src, diff_weights, diff_bias));
}
