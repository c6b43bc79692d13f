#include <utility>
#include "common/api/primitive_desc.hpp"
#include "common/api/sized_struct.hpp"
#include "common/primitives/convolution_shape.hpp"

using namespace fuseprim::impl;

namespace {

using Unknown = ConvolutionProblem::Unknown;
using Split = std::function<Dims(const Dims&)>;

void check_operand_type(int id, DataType type, bool takes_integers) {
  if (!is_complex(type) && (!is_integer(type) || (takes_integers && is_int8(widened(type))))) return;
  fail(fuseprim_unimplemented, ArgName{id}, " is ", type, "; the operands are real floating-point types",
       takes_integers ? ", s8, u8, s4 or u4" : "");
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

// For the two passes that read the weights. Any scales and zero points of `dequantized` apply to them first.
Description finish(Describer& describer, const Device& device, const ConvolutionShape& shape,
                   ConvolutionProblem problem, MemoryDesc weights, std::optional<Operand> dequantized = {}) {
  require(
      !dequantized || !weights.packed,
      "weights that are dequantized first cannot be packed; ask for their layout with the same attributes");
  const DataType type = dequantized && !is_double(weights.type) ? fuseprim_f32 : widened(weights.type);
  problem.weights.move_to({.type = type, .strides = shape.split_weights(row_major_strides(weights.dims))});
  std::optional<MapProblem> map = settle(problem);
  if (weights.layout == fuseprim_layout_any) {
    weights = MemoryDesc::dense(weights.dims, weights.type);
    if (!map && !dequantized && type == weights.type)
      weights = device.choose_convolution_weights(problem, weights, describer.attributes().modes);
  }
  View view = describer.weights(weights, fuseprim_convolution);
  if (dequantized) {
    dequantized->move_to(view);
    view = describer.dequantized(*dequantized, weights.dims);
  }
  problem.weights.move_to(resplit(view, shape.split_weights(view.strides)));
  problem.packed_weights = weights.packed;
  if (map) return describer.finish(std::move(*map));
  return describer.finish(std::move(problem));
}

// src or the weights of a forward pass, over the caller's dims.
struct Factor {
  Operand operand;
  int first_summed;   // a sum runs over the axes from this one on
  bool sums_nothing;  // so there may be no scale to read

  static bool varies_from(const std::optional<View>& view, int axis) {
    return view && std::any_of(view->strides.begin() + axis, view->strides.end(), std::identity{});
  }
  // Otherwise they factor out of the sum.
  bool sums_scales() const {
    return sums_nothing ? operand.scales.has_value() : varies_from(operand.scales, first_summed);
  }
  bool has_integers() const {
    return !sums_scales() && (!operand.zero_point || is_integer(operand.zero_point->type));
  }
  // Whether it suits an integer product, whose zero points may vary before this axis.
  bool is_exact(int axis) const {
    return is_int8(operand.type) && has_integers() && !varies_from(operand.zero_point, axis);
  }
  // Only an integer product takes more than one zero point.
  bool needs_dequantizing(bool is_integer_product) const {
    return !has_integers() || (!is_integer_product && varies_from(operand.zero_point, 0));
  }
};

// Leaves the operand over six dimensions with zero points of s32, and returns its scales.
std::optional<View> take_scales(Describer& describer, Operand& operand, const Dims& dims,
                                const Split& split) {
  if (operand.zero_point)
    operand.zero_point = describer.stager().converted(dims, *operand.zero_point, fuseprim_s32);
  operand.change_axes([&](Dims& strides, int64_t) { strides = split(strides); });
  return std::exchange(operand.scales, std::nullopt);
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
  check_operand_type(FUSEPRIM_ARG_SRC, src.type, /*takes_integers=*/true);
  check_operand_type(FUSEPRIM_ARG_WEIGHTS, weights.type, /*takes_integers=*/true);
  ConvolutionProblem problem = shape.problem();
  problem.unknown = problem.transposed ? Unknown::input : Unknown::output;
  describer.foresee(weights.type);
  if (bias != nullptr) describer.foresee(bias->type);
  const Factor data{describer.quantized(describer.input(FUSEPRIM_ARG_SRC, src), FUSEPRIM_ARG_SRC, src),
                    shape.src_channels() == 1 ? 2 : 1, shape.src_channels() == 0};
  // Their view follows, once their layout is chosen.
  const View unplaced{.type = widened(weights.type), .strides = Dims::filled(weights.rank(), 0)};
  const Factor filters{describer.quantized(unplaced, FUSEPRIM_ARG_WEIGHTS, weights), shape.src_channel_axis(),
                       data.sums_nothing};
  const bool is_integer_product = data.is_exact(2) && filters.is_exact(filters.first_summed);
  const bool dequantizes_weights = filters.needs_dequantizing(is_integer_product);
  src_of(problem) = data.needs_dequantizing(is_integer_product)
                        ? Operand{describer.dequantized(data.operand, src.dims)}
                        : data.operand;
  problem.weights = dequantizes_weights ? Operand{unplaced} : filters.operand;
  std::array scales{take_scales(describer, problem.weights, weights.dims,
                                [&](const Dims& strides) { return shape.split_weights(strides); }),
                    take_scales(describer, src_of(problem), src.dims,
                                [&](const Dims& strides) { return shape.split_src(strides); })};
  if (std::optional<View>& of_weights = scales[0]) of_weights = problem.over_result(*of_weights);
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
  return finish(describer, device, shape, std::move(problem), weights,
                dequantizes_weights ? std::optional(filters.operand) : std::nullopt);
}

Description describe_data_gradient(Describer& describer, const Device& device,
                                   const fuseprim_convolution_params_t& params, const MemoryDesc& weights,
                                   const MemoryDesc& diff_dst) {
  const ConvolutionShape shape(params, {FUSEPRIM_ARG_DIFF_SRC, describer.output()},
                               {FUSEPRIM_ARG_WEIGHTS, weights}, {FUSEPRIM_ARG_DIFF_DST, diff_dst});
  check_operand_type(FUSEPRIM_ARG_WEIGHTS, weights.type, /*takes_integers=*/false);
  check_operand_type(FUSEPRIM_ARG_DIFF_DST, diff_dst.type, /*takes_integers=*/false);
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
  check_operand_type(FUSEPRIM_ARG_SRC, src.type, /*takes_integers=*/false);
  check_operand_type(FUSEPRIM_ARG_DIFF_DST, diff_dst.type, /*takes_integers=*/false);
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
    check_operand_type(FUSEPRIM_ARG_DIFF_BIAS, diff_bias->type, /*takes_integers=*/false);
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
      [&](Resizer& sizes) { resize_convolution(sizes, read_sized(params), src, *weights, dst); },
      call_of<fuseprim_convolution_primitive_desc_create>(params, src, weights, bias, dst));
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
      [&](Resizer& sizes) { resize_convolution(sizes, read_sized(params), diff_src, *weights, diff_dst); },
      call_of<fuseprim_convolution_backward_data_primitive_desc_create>(params, weights, diff_dst, diff_src));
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
      [&](Resizer& sizes) { resize_convolution(sizes, read_sized(params), src, *diff_weights, diff_dst); },
      call_of<fuseprim_convolution_backward_weights_primitive_desc_create>(params, src, diff_dst,
                                                                           diff_weights, diff_bias));
}
