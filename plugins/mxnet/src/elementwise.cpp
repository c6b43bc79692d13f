// Elementwise and broadcast operators.
#include <string_view>

#include "operators.hpp"

namespace fuseprim::extension {
namespace {

Lowering unary(eltwise_alg alg, double alpha = 0, double beta = 0) {
  return [=](const Builder& builder, const Inputs& inputs) {
    return builder.map(inputs[0], post_ops().append_eltwise(alg, alpha, beta));
  };
}

// Unlike other attributes of activations, LeakyReLU's slope takes the type of the tensor.
Lowering with_slope(eltwise_alg alg, const Attributes& attributes) {
  return [alg, slope = attributes.single("slope", 0.25F)](const Builder& builder, const Inputs& inputs) {
    return unary(alg, rounded(slope, inputs[0].data_type()))(builder, inputs);
  };
}

Lowering with_scalar(binary_alg alg, operand_order order, const Attributes& attributes) {
  return [=, scalar = attributes.number("scalar", 1)](const Builder& builder, const Inputs& inputs) {
    const double operand = rounded(scalar, inputs[0].data_type());
    return builder.map(inputs[0], post_ops().append_binary_scalar(alg, operand, order));
  };
}

Lowering binary(binary_alg alg) {
  return [alg](const Builder& builder, const Inputs& inputs) {
    return builder.binary(alg, inputs[0], inputs[1]);
  };
}

// Only the whole sum is rounded to float16.
Tensor add_n(const Builder& builder, const Inputs& inputs) {
  const data_type type = inputs[0].data_type();
  const data_type partial = type == data_type::f16 ? data_type::f32 : type;
  Tensor sum = inputs[0];
  for (size_t next = 1; next < inputs.size(); ++next)
    sum = builder.binary(binary_alg::add, sum, inputs[next], next + 1 < inputs.size() ? partial : type);
  return sum;
}

Lowering lower_activation(const Attributes& attributes) {
  const std::string kind = attributes.text("act_type");
  if (kind == "relu") return unary(eltwise_alg::relu);
  if (kind == "sigmoid") return unary(eltwise_alg::logistic);
  if (kind == "tanh") return unary(eltwise_alg::tanh);
  if (kind == "softrelu") return unary(eltwise_alg::soft_relu, 1);
  attributes.refuse("act_type");
}

Tensor selu(const Builder& builder, const Inputs& inputs) {
  return builder.map(inputs[0], post_ops()
                                    .append_eltwise(eltwise_alg::elu, 1.6732632423543772)
                                    .append_eltwise(eltwise_alg::linear, 1.0507009873554805));
}

// MXNet gives 0 for NaN, so this is (x > 0) - (x < 0).
Tensor sign(const Builder& builder, const Inputs& inputs) {
  const auto compared = [&](binary_alg alg) {
    return builder.map(inputs[0], post_ops().append_binary_scalar(alg, 0));
  };
  const Tensor is_positive = compared(binary_alg::gt);
  return builder.binary(binary_alg::sub, is_positive, compared(binary_alg::lt));
}

// MXNet places gamma's axes, from the last, on the channels and then on the batch, skipping one that does not
// fit. So a vector that is not as long as the channels holds a slope for each sample.
dims sizes_of_slopes(dims gamma, const dims& data) {
  dims sizes(data.size(), 1);
  for (size_t axis = std::min<size_t>(data.size(), 2); axis-- > 0 && !gamma.empty();) {
    if (gamma.back() != data[axis] && gamma.back() != 1) continue;
    sizes[axis] = gamma.back();
    gamma.pop_back();
  }
  if (!gamma.empty())
    throw std::invalid_argument("prelu's gamma does not fit the batch and channels of its data");
  return sizes;
}

Tensor prelu(const Builder& builder, const Inputs& inputs) {
  const dims sizes = sizes_of_slopes(inputs[1].dims(), inputs[0].dims());
  return builder.binary(binary_alg::prelu, inputs[0], builder.reshape(inputs[1], sizes));
}

Lowering lower_leaky_relu(const Attributes& attributes) {
  const std::string kind = attributes.text("act_type", "leaky");
  if (kind == "leaky") return with_slope(eltwise_alg::relu, attributes);
  if (kind == "elu") return with_slope(eltwise_alg::elu, attributes);
  if (kind == "gelu") return unary(eltwise_alg::gelu_erf);
  if (kind == "selu") return selu;
  if (kind == "prelu") return prelu;
  attributes.refuse("act_type");
}

Lowering lower_clip(const Attributes& attributes) {
  const double low = attributes.single("a_min", 0);
  const double high = attributes.single("a_max", 0);
  if (!(low <= high)) throw Unsupported("a_min is not at most a_max");
  return unary(eltwise_alg::clip, low, high);
}

constexpr std::pair<const char*, eltwise_alg> kFunctions[] = {
    {"relu", eltwise_alg::relu},   {"sigmoid", eltwise_alg::logistic},
    {"tanh", eltwise_alg::tanh},   {"exp", eltwise_alg::exp},
    {"log", eltwise_alg::log},     {"sqrt", eltwise_alg::sqrt},
    {"rsqrt", eltwise_alg::rsqrt}, {"square", eltwise_alg::square},
    {"abs", eltwise_alg::abs},     {"negative", eltwise_alg::neg},
    {"erf", eltwise_alg::erf},     {"reciprocal", eltwise_alg::reciprocal},
    {"sin", eltwise_alg::sin},     {"cos", eltwise_alg::cos},
    {"tan", eltwise_alg::tan},     {"arctan", eltwise_alg::atan},
    {"log1p", eltwise_alg::log1p}, {"expm1", eltwise_alg::expm1},
    {"floor", eltwise_alg::floor}, {"ceil", eltwise_alg::ceil}};

// MXNet's names for a function of two values.
struct BinaryNames {
  binary_alg alg;
  std::string_view same_shape, broadcasting, scalar_second, scalar_first;
};

constexpr BinaryNames kBinaries[] = {
    {binary_alg::add, "elemwise_add", "broadcast_add", "_plus_scalar"},
    {binary_alg::sub, "elemwise_sub", "broadcast_sub", "_minus_scalar", "_rminus_scalar"},
    {binary_alg::mul, "elemwise_mul", "broadcast_mul", "_mul_scalar"},
    {binary_alg::div, "elemwise_div", "broadcast_div", "_div_scalar", "_rdiv_scalar"},
    {binary_alg::pow, "_power", "broadcast_power", "_power_scalar", "_rpower_scalar"},
    {binary_alg::min, "_minimum", "broadcast_minimum", "_minimum_scalar"},
    {binary_alg::max, "_maximum", "broadcast_maximum", "_maximum_scalar"},
    {binary_alg::eq, "_equal", "broadcast_equal", "_equal_scalar"},
    {binary_alg::ne, "_not_equal", "broadcast_not_equal", "_not_equal_scalar"},
    {binary_alg::lt, "_lesser", "broadcast_lesser", "_lesser_scalar"},
    {binary_alg::le, "_lesser_equal", "broadcast_lesser_equal", "_lesser_equal_scalar"},
    {binary_alg::gt, "_greater", "broadcast_greater", "_greater_scalar"},
    {binary_alg::ge, "_greater_equal", "broadcast_greater_equal", "_greater_equal_scalar"}};

}  // namespace

Lowering lower_elementwise(const std::string& op, const Attributes& attributes) {
  if (op == "Activation") return lower_activation(attributes);
  if (op == "LeakyReLU") return lower_leaky_relu(attributes);
  if (op == "clip") return lower_clip(attributes);
  if (op == "sign") return sign;
  if (op == "add_n") return add_n;
  if (op == "hard_sigmoid") {
    return unary(eltwise_alg::hardsigmoid, attributes.single("alpha", 0.2F), attributes.single("beta", 0.5F));
  }
  for (const auto& [name, alg] : kFunctions) {
    if (op == name) return unary(alg);
  }
  for (const BinaryNames& names : kBinaries) {
    if (op == names.same_shape || op == names.broadcasting) return binary(names.alg);
    if (op == names.scalar_second) return with_scalar(names.alg, operand_order::second, attributes);
    if (op == names.scalar_first) return with_scalar(names.alg, operand_order::first, attributes);
  }
  return {};
}

}  // namespace fuseprim::extension
