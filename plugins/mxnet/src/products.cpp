// Convolution and FullyConnected, and the BatchNorm that often follows them.
#include <algorithm>
#include <cmath>

#include "operators.hpp"

namespace fuseprim::extension {
namespace {

std::optional<Tensor> bias_of(const Builder& builder, const Inputs& inputs) {
  if (inputs.size() < 3) return std::nullopt;
  // FullyConnected also takes a column.
  return builder.reshape(inputs[2], {inputs[2].dims().at(0)});
}

}  // namespace

Lowering lower_convolution(const Attributes& attributes) {
  require_channels_first(attributes);
  const size_t rank = attributes.integers("kernel").size();
  if (rank < 1 || rank > FUSEPRIM_MAX_SPATIAL_DIMS) attributes.refuse("kernel");
  const dims padding = attributes.integers("pad", rank, 0);
  const convolution_params params{attributes.integers("stride", rank, 1),
                                  attributes.integers("dilate", rank, 1), padding, padding,
                                  attributes.integer("num_group", 1)};
  if (std::ranges::min(params.strides) < 1) attributes.refuse("stride");
  return [params](const Builder& builder, const Inputs& inputs) {
    const dims image = inputs[0].dims();
    const dims filters = inputs[1].dims();
    dims sizes{image.at(0), filters.at(0)};
    for (size_t axis = 0; axis < params.strides.size(); ++axis) {
      const dim extent = (filters.at(axis + 2) - 1) * params.dilations[axis] + 1;
      sizes.push_back((image.at(axis + 2) + 2 * params.padding_end[axis] - extent) / params.strides[axis] +
                      1);
    }
    return builder.add(sizes, inputs[0].data_type(), [&](const auto& on, const auto&... rest) {
      return primitive_desc::convolution(on, params, inputs[0], inputs[1], bias_of(builder, inputs), rest...);
    });
  };
}

Lowering lower_fully_connected(const Attributes& attributes) {
  return [flattens = attributes.flag("flatten", true)](const Builder& builder, const Inputs& inputs) {
    const Tensor src = flattens ? builder.flatten(inputs[0]) : inputs[0];
    const Tensor weights = builder.swap_axes(inputs[1], 0, 1);
    dims sizes = src.dims();
    sizes.at(sizes.size() - 1) = weights.dims()[1];
    return builder.add(sizes, src.data_type(), [&](const auto& on, const auto&... rest) {
      return primitive_desc::matmul(on, src, weights, bias_of(builder, inputs), rest...);
    });
  };
}

Lowering lower_batch_norm(const Attributes& attributes) {
  if (attributes.flag("output_mean_var", false)) attributes.refuse("output_mean_var");
  const double epsilon = attributes.number("eps", 1e-3);
  return [epsilon, given = attributes.integer("axis", 1), fix_gamma = attributes.flag("fix_gamma", true)](
             const Builder& builder, const Inputs& inputs) {
    // The primitive takes [N, C, ...].
    const dims sizes = inputs[0].dims();
    const size_t axis = axis_of(given, inputs[0]);
    const bool is_vector = sizes.size() == 1;
    const Tensor src =
        is_vector ? builder.reshape(inputs[0], {1, sizes[0]}) : builder.swap_axes(inputs[0], axis, 1);
    const auto gamma = fix_gamma ? std::nullopt : std::optional(inputs[1]);
    // MXNet takes any number, and the primitive does not.
    const bool is_usual = std::isfinite(epsilon) && epsilon >= 0;
    const Tensor variance =
        is_usual ? inputs[4]
                 : builder.map(inputs[4], post_ops().append_binary_scalar(binary_alg::add, epsilon));
    const Tensor result =
        builder.add(src.dims(), src.data_type(), [&](const auto& on, const auto& dst, const auto& attr) {
          return primitive_desc::normalization(on, normalization_alg::batch, is_usual ? epsilon : 0,
                                               {.statistics = statistics::given}, src, gamma, inputs[2], dst,
                                               inputs[3], variance, attr);
        });
    return is_vector ? builder.reshape(result, sizes) : builder.swap_axes(result, axis, 1);
  };
}

}  // namespace fuseprim::extension
