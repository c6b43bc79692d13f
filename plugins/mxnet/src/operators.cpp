#include "operators.hpp"

#include <cmath>
#include <limits>
#include <map>

namespace fuseprim::extension {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kLargestHalf = 65504;

Tensor reduce(const Builder& builder, reduction_alg alg, const Tensor& src, int axis_mask,
              const post_ops& chain = {}) {
  dims sizes = src.dims();
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    if ((axis_mask >> axis & 1) != 0) sizes[axis] = 1;
  }
  const auto describe = [&](const auto& on, const auto&... rest) {
    return primitive_desc::reduction(on, alg, axis_mask, src, rest...);
  };
  return builder.add(sizes, src.data_type(), describe, chain);
}

// MXNet's max pooling starts from the lowest finite number, so it never gives minus infinity.
post_ops after_pooling(bool is_max, data_type type) {
  const double largest = type == data_type::f16   ? kLargestHalf
                         : type == data_type::f32 ? std::numeric_limits<float>::max()
                                                  : std::numeric_limits<double>::max();
  return is_max ? post_ops().append_eltwise(eltwise_alg::clip, -largest, kInfinity) : post_ops();
}

Lowering lower_global_pooling(const Attributes& attributes) {
  const std::map<std::string, reduction_alg> algorithms{
      {"max", reduction_alg::max}, {"avg", reduction_alg::mean}, {"sum", reduction_alg::sum}};
  const auto found = algorithms.find(attributes.text("pool_type", "max"));
  if (found == algorithms.end()) attributes.refuse("pool_type");
  return [alg = found->second](const Builder& builder, const Inputs& inputs) {
    const Tensor& src = inputs[0];
    const int spatial_axes = (1 << src.dims().size()) - 4;
    return reduce(builder, alg, src, spatial_axes, after_pooling(alg == reduction_alg::max, src.data_type()));
  };
}

pooling_params pooling_window(const Attributes& attributes) {
  pooling_params window{attributes.integers("kernel")};
  const size_t rank = window.kernel.size();
  if (rank < 1 || rank > FUSEPRIM_MAX_SPATIAL_DIMS) attributes.refuse("kernel");
  window.strides = attributes.integers("stride", rank, 1);
  window.padding_begin = window.padding_end = attributes.integers("pad", rank, 0);
  const std::string convention = attributes.text("pooling_convention", "valid");
  if (convention != "valid" && convention != "full") attributes.refuse("pooling_convention");
  window.ceil_mode = convention == "full";
  for (size_t axis = 0; axis < rank; ++axis) {
    if (window.strides[axis] < 1) attributes.refuse("stride");
    const dim overhang = window.padding_end[axis] + (window.ceil_mode ? window.strides[axis] - 1 : 0);
    if (overhang >= window.kernel[axis]) throw Unsupported("a window may lie wholly in the padding");
  }
  return window;
}

Lowering lower_pooling(const Attributes& attributes) {
  require_channels_first(attributes);
  if (attributes.flag("global_pool", false)) return lower_global_pooling(attributes);
  const std::string kind = attributes.text("pool_type", "max");
  if (kind != "max" && kind != "avg") attributes.refuse("pool_type");
  const pooling_alg average = attributes.flag("count_include_pad", true) ? pooling_alg::avg_include_padding
                                                                         : pooling_alg::avg_exclude_padding;
  return [alg = kind == "max" ? pooling_alg::max : average, window = pooling_window(attributes)](
             const Builder& builder, const Inputs& inputs) {
    const Tensor& src = inputs[0];
    dims sizes = src.dims();
    for (size_t axis = 0; axis < window.kernel.size(); ++axis) {
      const dim travel = sizes.at(axis + 2) + 2 * window.padding_end[axis] - window.kernel[axis];
      sizes[axis + 2] =
          (travel + (window.ceil_mode ? window.strides[axis] - 1 : 0)) / window.strides[axis] + 1;
    }
    const auto describe = [&](const auto& on, const auto& dst, const auto& attr) {
      return primitive_desc::pooling(on, alg, window, src, dst, std::nullopt, attr);
    };
    return builder.add(sizes, src.data_type(), describe,
                       after_pooling(alg == pooling_alg::max, src.data_type()));
  };
}

// The maximum is subtracted first, as in MXNet. Otherwise the quotients could overflow, or lose their
// differences.
Tensor with_temperature(const Builder& builder, const Tensor& src, dim axis, double temperature) {
  const Tensor maxima = reduce(builder, reduction_alg::max, src, 1 << axis_of(axis, src));
  return builder.map(src, post_ops()
                              .append_binary(binary_alg::sub, maxima)
                              .append_binary_scalar(binary_alg::div, rounded(temperature, src.data_type())));
}

template <softmax_alg kAlg>
Lowering lower_softmax(const Attributes& attributes) {
  if (attributes.flag("use_length", false)) attributes.refuse("use_length");
  if (!attributes.text("dtype").empty()) attributes.refuse("dtype");
  return [axis = attributes.integer("axis", -1), temperature = attributes.number("temperature", 1)](
             const Builder& builder, const Inputs& inputs) {
    const Tensor src = temperature == 1 ? inputs[0] : with_temperature(builder, inputs[0], axis, temperature);
    return builder.add(src.dims(), src.data_type(), [&](const auto& on, const auto&... rest) {
      return primitive_desc::softmax(on, kAlg, static_cast<int>(axis), src, rest...);
    });
  };
}

Lowering lower_concat(const Attributes& attributes) {
  if (attributes.integer("num_args", 1) > FUSEPRIM_MAX_CONCAT_SOURCES) attributes.refuse("num_args");
  return [given = attributes.integer("dim", 1)](const Builder& builder, const Inputs& inputs) {
    const size_t axis = axis_of(given, inputs[0]);
    dims sizes = inputs[0].dims();
    sizes[axis] = 0;
    for (const Tensor& input : inputs) sizes[axis] += input.dims().at(axis);
    return builder.add(sizes, inputs[0].data_type(), [&](const auto& on, const auto&... rest) {
      return primitive_desc::concat(on, static_cast<int>(axis), inputs, rest...);
    });
  };
}

Lowering lower_flatten(const Attributes&) {
  return [](const Builder& builder, const Inputs& inputs) { return builder.flatten(inputs[0]); };
}

Lowering lower_identity(const Attributes&) {
  return [](const Builder&, const Inputs& inputs) { return inputs[0]; };
}

Lowering lower_dropout(const Attributes& attributes) {
  if (attributes.text("mode", "training") != "training") attributes.refuse("mode");
  return lower_identity(attributes);
}

}  // namespace

Lowering lowering_of(const std::string& op, const Attributes& attributes) {
  static const auto& layers = *new std::map<std::string, Lowering (*)(const Attributes&)>{
      {"Convolution", lower_convolution},
      {"FullyConnected", lower_fully_connected},
      {"BatchNorm", lower_batch_norm},
      {"Pooling", lower_pooling},
      {"softmax", lower_softmax<softmax_alg::plain>},
      {"log_softmax", lower_softmax<softmax_alg::log>},
      {"Concat", lower_concat},
      {"Flatten", lower_flatten},
      {"Dropout", lower_dropout},
      {"_copy", lower_identity}};
  if (const auto found = layers.find(op); found != layers.end()) return found->second(attributes);
  if (Lowering lowering = lower_elementwise(op, attributes)) return lowering;
  throw Unsupported("the extension has no such operator");
}

bool is_view(const std::string& op) { return op == "Flatten" || op == "Dropout" || op == "_copy"; }

bool differs_in_training(const std::string& op, const Attributes& attributes) {
  try {
    if (op == "BatchNorm") return !attributes.flag("use_global_stats", false);
    return op == "Dropout" && attributes.number("p", 0.5) != 0;
  } catch (const Unsupported&) {
    // Inference needs neither attribute, so a spelling that only MXNet reads must not stop it.
    return true;
  }
}

double rounded(double scalar, data_type type) {
  if (type == data_type::f64) return scalar;
  // MXNet reaches float16 by way of float.
  const double single = static_cast<float>(scalar);
  if (type == data_type::f32 || single == 0 || !std::isfinite(single)) return single;
  // float16 has 10 bits after the point, and is subnormal below 2^-14.
  const double spacing = std::ldexp(1.0, std::max(std::ilogb(single), -14) - 10);
  const double half = std::nearbyint(single / spacing) * spacing;
  return std::abs(half) > kLargestHalf ? std::copysign(kInfinity, half) : half;
}

size_t axis_of(dim axis, const Tensor& tensor) {
  const dim rank = std::ssize(tensor.dims());
  if (axis < -rank || axis >= rank) {
    throw std::invalid_argument("axis " + std::to_string(axis) + " is outside rank " + std::to_string(rank));
  }
  return axis < 0 ? axis + rank : axis;
}

void require_channels_first(const Attributes& attributes) {
  if (!attributes.text("layout", "NC").starts_with("NC")) attributes.refuse("layout");
}

}  // namespace fuseprim::extension
