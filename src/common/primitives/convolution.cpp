#include <utility>
#include "common/api/primitive_desc.hpp"
#include "common/api/sized_struct.hpp"
#include "common/primitives/convolution_shape.hpp"

using namespace fuseprim::impl;

namespace {

using Unknown = ConvolutionProblem::Unknown;
using Split = std::function<Dims(const Dims&)>;

void check_operand_type(int id, DataType type, bool takes_int8) {
  if (!is_complex(type) && (!is_integer(type) || (takes_int8 && is_int8(type)))) return;
  fail(fuseprim_unimplemented, ArgName{id}, " is ", type, "; the operands are real floating-point types",
       takes_int8 ? ", s8 or u8" : "");
}

View resplit(View view, const Dims& strides) {
  view.strides = strides;
  return view;
}

// The caller's src and dst are the relation's input and output, or the other way around.
Operand& src_of(ConvolutionProblem& problem) { return problem.transposed ? problem.output : problem.input; }
Operand& dst_of(ConvolutionProblem& problem) { return problem.transposed ? problem.input : problem.output; }

// Applies the attributes, and gives the problem their epilogue in six dimensions.
void take_epilogue(ConvolutionProblem& problem, Describer& describer, const Split& split) {
  describer.apply_attributes();
  problem.epilogue = describer.epilogue();
  problem.epilogue.dims = problem.unknown == Unknown::weights ? problem.weights_dims()
                          : problem.unknown == Unknown::input ? problem.input_dims()
                                                              : problem.output_dims();
  for (Dims* strides : problem.epilogue.all_strides()) *strides = split(*strides);
}

// The problem as a map, if a tensor is empty.
std::optional<MapProblem> settle(ConvolutionProblem& problem, const MemoryDesc* diff_bias = nullptr) {
  std::vector operands{problem.data().type, problem.other_operand().type};
  if (diff_bias != nullptr) operands.push_back(diff_bias->type);
  Producer product{.tensors = operands};
  if (!problem.has_zero_points()) {
    const int64_t channels =
        problem.unknown == Unknown::input ? problem.output_channels : problem.input_channels;
    product.bound =
        static_cast<double>(channels * problem.taps()) * bound_of(operands[0]) * bound_of(operands[1]);
  }
  settle_domain(problem.epilogue, product);
  if (problem.input_dims().product() != 0 && problem.output_dims().product() != 0) return std::nullopt;
  return as_map_problem(problem.epilogue.starting_from(0));
}

// For the two passes that read the weights.
Description finish(Describer& describer, const Device& device, const ConvolutionShape& shape,
                   ConvolutionProblem problem, MemoryDesc weights) {
  problem.weights.move_to(
      {.type = weights.type, .strides = shape.split_weights(row_major_strides(weights.dims))});
  std::optional<MapProblem> map = settle(problem);
  if (weights.layout == fuseprim_layout_any) {
    weights = MemoryDesc::dense(weights.dims, weights.type);
    if (!map) weights = device.choose_convolution_weights(problem, weights, describer.attributes().modes);
  }
  problem.weights.move_to(describer.weights(weights, fuseprim_convolution));
  problem.weights.strides = shape.split_weights(problem.weights.strides);
  problem.packed_weights = weights.packed;
  if (map) return describer.finish(std::move(*map));
  return describer.finish(std::move(problem));
}

// Scales by a descriptor have none of their own.
int mask_of(const Describer& describer, int id, const View& scales) {
  int mask = std::max(describer.attributes().quantization_of(id).scales.mask, 0);
  for (int axis = 0; axis < scales.strides.size(); ++axis) mask |= scales.strides[axis] != 0 ? 1 << axis : 0;
  return mask;
}

// Scales that do not vary within a sum factor out of it. These take them from the operand, as views over
// dst.
std::optional<View> src_scales(Describer& describer, const ConvolutionShape& shape, const MemoryDesc& src,
                               Operand& operand) {
  const std::optional<View> scales = std::exchange(operand.scales, std::nullopt);
  if (!scales) return std::nullopt;
  const int mask = mask_of(describer, FUSEPRIM_ARG_SRC, *scales);
  require(mask < (shape.src_channels() == 1 ? 4 : 2), "src scales: mask ", Mask{mask},
          " covers a dimension of src ", src.dims, " that is summed over");
  return resplit(*scales, shape.split_src(scales->strides));
}

std::optional<View> weights_scales(Describer& describer, const ConvolutionShape& shape,
                                   const MemoryDesc& weights, Operand& operand) {
  const std::optional<View> scales = std::exchange(operand.scales, std::nullopt);
  if (!scales) return std::nullopt;
  const int mask = mask_of(describer, FUSEPRIM_ARG_WEIGHTS, *scales);
  require(mask >> shape.src_channel_axis() == 0, "weights scales: mask ", Mask{mask},
          " covers a dimension of weights ", weights.dims, " that is summed over");
  const Dims strides = shape.split_weights(scales->strides);
  return resplit(*scales, {0, strides[0], strides[shape.problem().transposed ? 2 : 1], 0, 0, 0});
}

View per_channel(const View& bias, const ConvolutionShape& shape) {
  return resplit(bias, shape.split_dst({0, bias.strides[0]}));
}

Description describe_forward(Describer& describer, const Device& device,
                             const fuseprim_convolution_params_t& params, const MemoryDesc& src,
                             const MemoryDesc& weights, const MemoryDesc* bias) {
  const MemoryDesc& dst = describer.output();
  const ConvolutionShape shape(params, {FUSEPRIM_ARG_SRC, src}, {FUSEPRIM_ARG_WEIGHTS, weights},
                               {FUSEPRIM_ARG_DST, dst});
  check_operand_type(FUSEPRIM_ARG_SRC, src.type, /*takes_int8=*/true);
  check_operand_type(FUSEPRIM_ARG_WEIGHTS, weights.type, /*takes_int8=*/true);
  ConvolutionProblem problem = shape.problem();
  problem.unknown = problem.transposed ? Unknown::input : Unknown::output;
  const View data = describer.input(FUSEPRIM_ARG_SRC, src);
  src_of(problem) = describer.quantized(resplit(data, shape.split_src(data.strides)), FUSEPRIM_ARG_SRC, src);
  // Their view follows, once their layout is chosen.
  problem.weights = describer.quantized({}, FUSEPRIM_ARG_WEIGHTS, weights);
  const std::array scales{weights_scales(describer, shape, weights, problem.weights),
                          src_scales(describer, shape, src, src_of(problem))};
  take_epilogue(problem, describer, [&](const Dims& strides) { return shape.split_dst(strides); });

  Map& epilogue = problem.epilogue;
  if (bias != nullptr) {
    require_dims(FUSEPRIM_ARG_BIAS, *bias, {dst.dims[1]});
    epilogue.prepend(fuseprim_binary_add,
                     epilogue.load(per_channel(describer.input(FUSEPRIM_ARG_BIAS, *bias), shape)));
  }
  for (const std::optional<View>& view : scales) {
    if (view) epilogue.prepend(fuseprim_binary_mul, epilogue.load(*view));
  }
  dst_of(problem) = {epilogue.dst()};
  return finish(describer, device, shape, std::move(problem), weights);
}

Description describe_data_gradient(Describer& describer, const Device& device,
                                   const fuseprim_convolution_params_t& params, const MemoryDesc& weights,
                                   const MemoryDesc& diff_dst) {
  const ConvolutionShape shape(params, {FUSEPRIM_ARG_DIFF_SRC, describer.output()},
                               {FUSEPRIM_ARG_WEIGHTS, weights}, {FUSEPRIM_ARG_DIFF_DST, diff_dst});
  check_operand_type(FUSEPRIM_ARG_WEIGHTS, weights.type, /*takes_int8=*/false);
  check_operand_type(FUSEPRIM_ARG_DIFF_DST, diff_dst.type, /*takes_int8=*/false);
  ConvolutionProblem problem = shape.problem();
  problem.unknown = problem.transposed ? Unknown::output : Unknown::input;
  const View data = describer.input(FUSEPRIM_ARG_DIFF_DST, diff_dst);
  dst_of(problem) = {resplit(data, shape.split_dst(data.strides))};
  take_epilogue(problem, describer, [&](const Dims& strides) { return shape.split_src(strides); });
  src_of(problem) = {problem.epilogue.dst()};
  return finish(describer, device, shape, std::move(problem), weights);
}

void add_bias_gradient(ConvolutionProblem& problem, const View& diff_bias, const View& diff_dst,
                       const Dims& dims) {
  if (dims[1] == 0) return;
  ReductionProblem sum{.alg = fuseprim_reduction_sum,
                       .src = resplit(diff_dst, {diff_dst.strides[1]}),
                       .reduced_dims = dims,
                       .reduced_strides = diff_dst.strides,
                       .epilogue = {{dims[1]}, diff_bias, problem.epilogue.domain}};
  sum.reduced_dims.erase(1);
  sum.reduced_strides.erase(1);
  if (const int64_t count = sum.reduced_dims.product(); count <= 1) {
    problem.bias_copy = count == 0 ? sum.epilogue.starting_from(0) : sum.epilogue.reading(sum.src);
    return;
  }
  collapse(sum.reduced_dims, std::array{&sum.reduced_strides});
  problem.bias_sum = std::move(sum);
}

Description describe_weights_gradient(Describer& describer, const fuseprim_convolution_params_t& params,
                                      const MemoryDesc& src, const MemoryDesc& diff_dst,
                                      const MemoryDesc* diff_bias) {
  const ConvolutionShape shape(params, {FUSEPRIM_ARG_SRC, src},
                               {FUSEPRIM_ARG_DIFF_WEIGHTS, describer.output()},
                               {FUSEPRIM_ARG_DIFF_DST, diff_dst});
  check_operand_type(FUSEPRIM_ARG_SRC, src.type, /*takes_int8=*/false);
  check_operand_type(FUSEPRIM_ARG_DIFF_DST, diff_dst.type, /*takes_int8=*/false);
  ConvolutionProblem problem = shape.problem();
  problem.unknown = Unknown::weights;
  const View data = describer.input(FUSEPRIM_ARG_SRC, src);
  const View gradient = describer.input(FUSEPRIM_ARG_DIFF_DST, diff_dst);
  src_of(problem) = {resplit(data, shape.split_src(data.strides))};
  dst_of(problem) = {resplit(gradient, shape.split_dst(gradient.strides))};
  take_epilogue(problem, describer, [&](const Dims& strides) { return shape.split_weights(strides); });
  problem.weights = {problem.epilogue.dst()};
  std::optional<MapProblem> map = settle(problem, diff_bias);
  if (diff_bias != nullptr) {
    require_dims(FUSEPRIM_ARG_DIFF_BIAS, *diff_bias, {diff_dst.dims[1]});
    check_operand_type(FUSEPRIM_ARG_DIFF_BIAS, diff_bias->type, /*takes_int8=*/false);
    add_bias_gradient(problem, describer.side_output(FUSEPRIM_ARG_DIFF_BIAS, *diff_bias), gradient,
                      diff_dst.dims);
  }
  if (!map) return describer.finish(std::move(problem));
  if (problem.bias_sum) return describer.finish(std::move(*problem.bias_sum));
  if (problem.bias_copy) map->maps.push_back(*problem.bias_copy);
  return describer.finish(std::move(*map));
}

}  // namespace

fuseprim_status_t fuseprim_convolution_primitive_desc_create(
    fuseprim_primitive_desc_t* desc, const_fuseprim_engine_t engine,
    const fuseprim_convolution_params_t* params, const_fuseprim_memory_desc_t src,
    const_fuseprim_memory_desc_t weights, const_fuseprim_memory_desc_t bias, const_fuseprim_memory_desc_t dst,
    const_fuseprim_primitive_attr_t attr) {
  return create_primitive_desc(
      fuseprim_convolution, desc, engine, attr, FUSEPRIM_ARG_DST, dst,
      [&](Describer& describer) {
        return describe_forward(describer, *engine->device, read_sized(params), FUSEPRIM_GIVEN(src),
                                FUSEPRIM_GIVEN(weights), bias);
      },
      [&](Resizer& sizes) { resize_convolution(sizes, read_sized(params), src, *weights, dst); });
}

fuseprim_status_t fuseprim_convolution_backward_data_primitive_desc_create(
    fuseprim_primitive_desc_t* desc, const_fuseprim_engine_t engine,
    const fuseprim_convolution_params_t* params, const_fuseprim_memory_desc_t weights,
    const_fuseprim_memory_desc_t diff_dst, const_fuseprim_memory_desc_t diff_src,
    const_fuseprim_primitive_attr_t attr) {
  return create_primitive_desc(
      fuseprim_convolution_backward_data, desc, engine, attr, FUSEPRIM_ARG_DIFF_SRC, diff_src,
      [&](Describer& describer) {
        return describe_data_gradient(describer, *engine->device, read_sized(params), FUSEPRIM_GIVEN(weights),
                                      FUSEPRIM_GIVEN(diff_dst));
      },
      [&](Resizer& sizes) { resize_convolution(sizes, read_sized(params), diff_src, *weights, diff_dst); });
}

fuseprim_status_t fuseprim_convolution_backward_weights_primitive_desc_create(
    fuseprim_primitive_desc_t* desc, const_fuseprim_engine_t engine,
    const fuseprim_convolution_params_t* params, const_fuseprim_memory_desc_t src,
    const_fuseprim_memory_desc_t diff_dst, const_fuseprim_memory_desc_t diff_weights,
    const_fuseprim_memory_desc_t diff_bias, const_fuseprim_primitive_attr_t attr) {
  return create_primitive_desc(
      fuseprim_convolution_backward_weights, desc, engine, attr, FUSEPRIM_ARG_DIFF_WEIGHTS, diff_weights,
      [&](Describer& describer) {
        return describe_weights_gradient(describer, read_sized(params), FUSEPRIM_GIVEN(src),
                                         FUSEPRIM_GIVEN(diff_dst), diff_bias);
      },
      [&](Resizer& sizes) { resize_convolution(sizes, read_sized(params), src, *diff_weights, diff_dst); });
}
