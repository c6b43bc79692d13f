#include "common/primitives/convolution.hpp"
#include "common/primitives/product.hpp"

namespace fuseprim::test {
namespace {

enum class Layer : uint8_t { dense, pointwise, depthwise, grouped, stem };

struct Shape {
  convolution_params params;
  dims src;
  dims weights;
  dims dst;
  bool is_channels_last;
};

void add_axis(Generator& draw, Shape& shape, dim kernel, dim stride, dim limit) {
  const bool wild = draw.is_wild();
  const dim dilation = draw.chance(wild ? 0.3 : 0.1) ? draw.between(2, 3) : 1;
  const dim reach = (kernel - 1) * dilation + 1;
  const bool is_even = draw.chance(wild ? 0.4 : 0.85);
  const dim begin = !is_even           ? draw.between(0, wild ? reach + 1 : reach - 1)
                    : draw.chance(0.8) ? reach / 2
                                       : 0;
  const dim end = is_even ? begin : draw.between(0, reach);
  const dim padded_side = std::max({draw.between((limit + 1) / 2, limit), reach - begin - end, dim{1}});
  const dim strided_side = (padded_side + begin + end - reach) / stride + 1;
  convolution_params& params = shape.params;
  params.strides.push_back(stride);
  params.dilations.push_back(dilation);
  params.padding_begin.push_back(begin);
  params.padding_end.push_back(end);
  shape.weights.push_back(kernel);
  if (!params.transposed) {
    shape.src.push_back(padded_side);
    shape.dst.push_back(strided_side);
    return;
  }
  const dim beyond = wild && draw.chance(0.2) ? draw.between(1, 3) : 0;
  params.output_padding.push_back((padded_side + begin + end - reach) % stride + beyond);
  shape.src.push_back(strided_side);
  shape.dst.push_back(padded_side + beyond);
}

Shape random_shape(Generator& draw) {
  using enum Layer;
  const bool wild = draw.is_wild();
  const Layer layer = draw.pick({dense, dense, dense, pointwise, depthwise, depthwise, grouped, stem});
  const dim count = draw.pick({1, 2, 2, 2, 2, wild ? 3 : 2, 3});
  const dim most = wild                                               ? 12
                   : draw.style() == Style::large && layer != grouped ? draw.pick({40, 80, 160})
                                                                      : 40;
  const dim groups = layer == depthwise ? std::max<dim>(draw.size(most), 1)
                     : layer == grouped ? draw.between(2, 4)
                                        : 1;
  const dim in = layer == depthwise ? 1 : layer == stem ? draw.pick({1, 3, 3, 4}) : draw.size(most);
  const dim out = layer == depthwise ? draw.pick({1, 1, 1, 1, 2, 3}) : draw.size(most);
  const dim batch = wild ? draw.size(4) : draw.between(1, 4);

  Shape shape{.params = {.groups = groups, .transposed = draw.chance(0.2)},
              .src = {batch, groups * in},
              .weights = {groups * out, in},
              .dst = {batch, groups * out},
              .is_channels_last = draw.chance(wild ? 0.3 : 0.75)};
  if (draw.chance(groups > 1 ? 0.5 : 0.05)) {
    shape.weights = {groups, out, in};
    if (draw.chance(0.5)) shape.params.groups = 0;
  }
  const dim side = layer == pointwise ? 1
                   : count == 3       ? draw.pick({2, 3})
                   : layer == stem    ? draw.pick({3, 4, 7})
                                      : draw.pick({2, 3, 3, 3, 3, 5});
  const dim stride = draw.chance(layer == stem ? 0.7 : 0.3) ? draw.pick<dim>({2, 2, side}) : 1;
  // The reference's work is bounded too.
  const double per_position = std::max<double>(std::max(in, out), in * out * std::pow(side, count) / 24);
  const double positions = draw.budget() / std::max<double>(batch * groups * per_position, 1);
  const dim limit = std::max<dim>(std::llround(std::pow(positions, 1.0 / count)), 3);
  for (dim axis = 0; axis < count; ++axis) {
    const bool is_odd = draw.chance(wild ? 0.5 : 0.05);
    add_axis(draw, shape, is_odd ? draw.between(1, 4) : side, is_odd ? draw.between(1, 4) : stride, limit);
  }
  return shape;
}

Tensor laid_out(Generator& draw, const Shape& shape, Tensor tensor) {
  if (!shape.is_channels_last || draw.chance(0.1)) return tensor;
  const int channels = tensor.sizes.size() > shape.src.size() ? 2 : 1;
  dims wider = tensor.sizes;
  if (draw.chance(0.1)) wider[draw.pick({channels, tensor.rank() - 1})] += draw.pick({1, 16});
  tensor.strides = channels_last(wider, tensor.type, channels).strides;
  return tensor;
}

data_type floating(data_type type) { return is_integer(type) ? f32 : part_of(type); }

// Usually the scales factor out of the sums, and zero points go by channel at most.
Tensor quantized(Generator& draw, Tensor tensor, int scales_mask, int zero_points_mask) {
  if (draw.style() == Style::narrow && draw.chance(0.3)) return draw.quantized(tensor);
  tensor = draw.quantized(tensor, scales_mask);
  if (!is_int8(tensor.type) || !draw.chance(0.3)) return tensor;
  const auto sizes_under = [&](int mask) {
    dims sizes = tensor.sizes;
    for (int axis = 0; axis < tensor.rank(); ++axis) sizes[axis] = (mask >> axis & 1) != 0 ? sizes[axis] : 1;
    return sizes;
  };
  const dims sizes = sizes_under(draw.chance(0.6) ? zero_points_mask : draw.between(0, 3) & zero_points_mask);
  Quantization drawn{.zero_points = draw.input(sizes, draw.chance(0.8) ? tensor.type : s32)};
  if (tensor.has_scales())
    drawn.scales = draw.input(sizes_under(tensor.scales_mask), draw.pick({f32, f32, f16}));
  return with_quantization(tensor, drawn);
}

// Operands usually lie as dst does.
Problem with_attributes(Generator& draw, const Shape& shape, const Problem& bare, bool complex) {
  Problem problem = draw.with_attributes(bare, complex);
  if (!shape.is_channels_last || draw.chance(0.2)) return problem;
  for (auto& [id, tensor] : problem.tensors) {
    if (id >= arg::post_op(0) && tensor.sizes == problem.output().sizes)
      tensor.strides = problem.output().strides;
  }
  return problem;
}

}  // namespace

Problem random_convolution(Generator& draw) {
  const Shape shape = random_shape(draw);
  const auto [src_type, weights_type, dst_type] = random_product_types(draw);
  const bool grouped = shape.weights.size() > shape.src.size();
  const Tensor src = quantized(draw, laid_out(draw, shape, draw.input(shape.src, src_type)),
                               shape.weights[grouped ? 2 : 1] == 1 ? 3 : 1, 3);
  const int of_outputs = grouped ? 3 : 1;
  Tensor weights =
      quantized(draw, laid_out(draw, shape, draw.input(shape.weights, weights_type)), of_outputs, of_outputs);
  weights.any_layout = draw.chance(0.3);
  const Tensor dst = laid_out(draw, shape, draw.output(shape.dst, dst_type));
  std::optional<Tensor> bias;
  if (draw.chance(0.5)) bias = draw.input({shape.dst[1]}, draw.pick({dst_type, f32, f32, draw.type()}));
  return with_attributes(draw, shape, convolution_problem(shape.params, src, weights, dst, bias),
                         bias && is_complex(bias->type));
}

Problem random_data_gradient(Generator& draw) {
  const Shape shape = random_shape(draw);
  const auto [diff_dst_type, weights_type, diff_src_type] = random_product_types(draw);
  Tensor weights = laid_out(draw, shape, draw.input(shape.weights, floating(weights_type)));
  weights.any_layout = draw.chance(0.2);
  const Tensor diff_dst = laid_out(draw, shape, draw.input(shape.dst, floating(diff_dst_type)));
  const Tensor diff_src = laid_out(draw, shape, draw.output(shape.src, diff_src_type));
  return with_attributes(draw, shape, data_gradient_problem(shape.params, weights, diff_dst, diff_src),
                         false);
}

Problem random_weights_gradient(Generator& draw) {
  const Shape shape = random_shape(draw);
  const auto [src_type, diff_dst_type, weights_type] = random_product_types(draw);
  const Tensor src = laid_out(draw, shape, draw.input(shape.src, floating(src_type)));
  const Tensor diff_dst = laid_out(draw, shape, draw.input(shape.dst, floating(diff_dst_type)));
  const Tensor diff_weights = laid_out(draw, shape, draw.output(shape.weights, weights_type));
  std::optional<Tensor> diff_bias;
  if (draw.chance(0.5)) diff_bias = draw.output({shape.dst[1]}, floating(draw.pick({weights_type, f32})));
  return with_attributes(
      draw, shape, weights_gradient_problem(shape.params, src, diff_dst, diff_weights, diff_bias), false);
}

}  // namespace fuseprim::test
