#include "gpu/cudnn/epilogue.hpp"

#include <cmath>
#include <limits>
#include <numbers>

#include "gpu/map/map.hpp"

namespace fuseprim::impl::gpu::cudnn {
namespace {

using Id = Graph::Id;

bool is_wide_float(DataType type) {
  return type == fuseprim_f32 || type == fuseprim_bf16 || type == fuseprim_f16;
}

bool may_be_subnormal(const View& view) { return view.type == fuseprim_f32 || view.type == fuseprim_bf16; }

bool has_subnormal_constant(const Step& step) {
  return std::ranges::any_of(
      std::array{step.operand.number, step.scale, step.eltwise.alpha, step.eltwise.beta},
      [](double value) { return std::fpclassify(static_cast<float>(value)) == FP_SUBNORMAL; });
}

bool is_addition(const Step& step) {
  return step.op == Op::add_scaled || step.is(fuseprim_binary_add) || step.is(fuseprim_binary_sub);
}

int64_t varying_axes(const View& view) { return view.strides.size() - std::ranges::count(view.strides, 0); }

// cuDNN compiles with fast math. So it reads subnormal numbers as 0, and its tanh, the GELU on top of that,
// its divisions, roots and logarithms are approximations that we cannot count on.
class Lowering {
 public:
  Lowering(Graph& graph, Plan& plan, const Map& epilogue, Id t)
      : graph_(graph), plan_(plan), epilogue_(epilogue), t_(t) {}

  bool take(const Step& step, bool keeps_nan) {
    if (has_subnormal_constant(step)) return false;
    keeps_nan_ = keeps_nan;
    // Its compiler would contract the last step's product into this sum. It now takes a product with 1, a
    // value that it cannot see, which is exact.
    if (is_addition(step) && may_be_product_) multiply(1);
    may_be_product_ = !is_addition(step);
    switch (step.op) {
      case Op::eltwise: return take_eltwise(step.eltwise);
      case Op::binary: return take_binary(step);
      case Op::add_scaled: return take_sum(step);
      default: return false;
    }
  }

  void store() {
    // Some kernels do not saturate to f8, and some store a value of 2^31 or more to u8 as 0.
    const DataType dst = epilogue_.dst().type;
    const double largest = dst == fuseprim_u8 ? 255 : dst == fuseprim_f8_e4m3 ? 448 : 57344;
    keeps_nan_ = true;
    if (is_f8(dst)) limit(CUDNN_POINTWISE_MAX, -largest);
    if (is_f8(dst) || dst == fuseprim_u8) limit(CUDNN_POINTWISE_MIN, largest);
    graph_.store(plan_, t_, epilogue_.dst());
  }

 private:
  bool apply(cudnnPointwiseMode_t mode) {
    t_ = graph_.pointwise(mode, {t_});
    return true;
  }
  bool apply(cudnnPointwiseMode_t mode, std::optional<Id> operand) {
    if (operand) t_ = graph_.pointwise(mode, {t_, *operand});
    return operand.has_value();
  }
  bool multiply(double factor) { return apply(CUDNN_POINTWISE_MUL, graph_.constant(factor)); }
  bool add(double term) { return apply(CUDNN_POINTWISE_ADD, graph_.constant(term)); }

  // It does not promise that its own min, max and relu keep a NaN.
  bool limit(cudnnPointwiseMode_t min_or_max, double bound) {
    if (std::isnan(bound)) return false;
    if (!keeps_nan_) return apply(min_or_max, graph_.constant(bound));
    const auto passes = min_or_max == CUDNN_POINTWISE_MAX ? CUDNN_POINTWISE_CMP_LT : CUDNN_POINTWISE_CMP_GT;
    const Id is_beyond = graph_.pointwise(passes, {t_, graph_.constant(bound)});
    const Id stays = graph_.pointwise(CUDNN_POINTWISE_LOGICAL_NOT, {is_beyond});
    t_ = graph_.pointwise(CUDNN_POINTWISE_BINARY_SELECT, {t_, graph_.constant(bound), stays});
    return true;
  }

  bool take_leaky_relu(double slope) {
    const Id is_positive = graph_.pointwise(CUDNN_POINTWISE_CMP_GT, {t_, graph_.constant(0)});
    const Id leak = graph_.pointwise(CUDNN_POINTWISE_MUL, {t_, graph_.constant(slope)});
    t_ = graph_.pointwise(CUDNN_POINTWISE_BINARY_SELECT, {t_, leak, is_positive});
    return true;
  }

  // x logistic(x (a + b x^2)), which needs no tanh.
  bool take_gelu_tanh() {
    constexpr double kLinear = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
    const Id x = t_;
    return apply(CUDNN_POINTWISE_MUL, x) && multiply(0.044715 * kLinear) && add(kLinear) &&
           apply(CUDNN_POINTWISE_MUL, x) && apply(CUDNN_POINTWISE_SIGMOID_FWD) &&
           apply(CUDNN_POINTWISE_MUL, x);
  }

  bool take_eltwise(const Eltwise& function) {
    const Id x = t_;
    switch (function.alg) {
      case fuseprim_eltwise_relu:
        if (function.alpha != 0) return take_leaky_relu(function.alpha);
        return keeps_nan_ ? limit(CUDNN_POINTWISE_MAX, 0) : apply(CUDNN_POINTWISE_RELU_FWD);
      case fuseprim_eltwise_clip:
      case fuseprim_eltwise_clip_v2:
        return limit(CUDNN_POINTWISE_MAX, function.alpha) && limit(CUDNN_POINTWISE_MIN, function.beta);
      case fuseprim_eltwise_linear: return multiply(function.alpha) && add(function.beta);
      case fuseprim_eltwise_square: return apply(CUDNN_POINTWISE_MUL, x);
      case fuseprim_eltwise_abs: return apply(CUDNN_POINTWISE_ABS);
      case fuseprim_eltwise_neg: return apply(CUDNN_POINTWISE_NEG);
      case fuseprim_eltwise_exp: return apply(CUDNN_POINTWISE_EXP);
      case fuseprim_eltwise_logistic: return apply(CUDNN_POINTWISE_SIGMOID_FWD);
      case fuseprim_eltwise_gelu_erf: return apply(CUDNN_POINTWISE_GELU_FWD);
      case fuseprim_eltwise_gelu_tanh: return take_gelu_tanh();
      case fuseprim_eltwise_swish:
        if (function.alpha == 1) return apply(CUDNN_POINTWISE_SWISH_FWD);
        return multiply(function.alpha) && apply(CUDNN_POINTWISE_SIGMOID_FWD) &&
               apply(CUDNN_POINTWISE_MUL, x);
      default: return false;
    }
  }

  bool take_binary(const Step& step) {
    switch (step.binary) {
      case fuseprim_binary_add: return apply(CUDNN_POINTWISE_ADD, read(step.operand));
      case fuseprim_binary_mul: return take_factor(step.operand);
      case fuseprim_binary_sub:
        if (!step.is_reversed) return apply(CUDNN_POINTWISE_SUB, read(step.operand));
        return apply(CUDNN_POINTWISE_NEG) && apply(CUDNN_POINTWISE_ADD, read(step.operand));
      case fuseprim_binary_min:
      case fuseprim_binary_max: {
        const auto mode = step.binary == fuseprim_binary_min ? CUDNN_POINTWISE_MIN : CUDNN_POINTWISE_MAX;
        return step.operand.is_constant() && limit(mode, step.operand.number);
      }
      default: return false;
    }
  }

  // A subnormal factor counts where t is large. So a vector is split into two whose values are all normal,
  // which would cost a larger tensor the pass that fusion saves.
  bool take_factor(const Value& factor) {
    if (factor.is_constant() || !may_be_subnormal(epilogue_.input(factor))) {
      return apply(CUDNN_POINTWISE_MUL, read(factor));
    }
    const View& view = epilogue_.input(factor);
    if (varying_axes(view) > 1) return false;
    // 2^-24 for a subnormal value, and otherwise 1.
    Map shrinkers = dense_copy(view);
    shrinkers.append({fuseprim_eltwise_abs});
    shrinkers.append(fuseprim_binary_lt, Value::constant(std::numeric_limits<float>::min()));
    shrinkers.append({fuseprim_eltwise_linear, 0x1p-24 - 1, 1});
    Map enlarged = dense_copy(view);
    enlarged.append(fuseprim_binary_div, enlarged.load(shrinkers.dst()));
    const Id shrinker = result_of(shrinkers);
    return apply(CUDNN_POINTWISE_MUL, result_of(enlarged)) && apply(CUDNN_POINTWISE_MUL, shrinker);
  }

  bool take_sum(const Step& step) {
    std::optional<Id> old = read(step.operand);
    if (!old || (std::abs(step.scale) > 1 && may_be_subnormal(epilogue_.dst()))) return false;
    if (step.scale != 1) old = graph_.pointwise(CUDNN_POINTWISE_MUL, {*old, graph_.constant(step.scale)});
    return apply(CUDNN_POINTWISE_ADD, old);
  }

  std::optional<Id> read(const Value& value) {
    if (value.is_constant()) return graph_.constant(value.number);
    const View& view = epilogue_.input(value);
    if (is_complex(view.type)) return std::nullopt;
    if (is_readable(view)) return graph_.input(plan_, view, epilogue_.dims);
    if (varying_axes(view) > 1) return std::nullopt;
    return result_of(dense_copy(view));
  }

  bool is_readable(const View& view) const {
    if (!is_wide_float(view.type)) return false;
    if (view.is_scalar()) return true;
    if (varying_axes(view) == 1)
      return std::ranges::count(view.strides, 1) == 1 && plan_.alignment_of(view) == kVectorBytes;
    return is_packed(plan_, view, epilogue_.dims, graph_.inner_first());
  }

  // The map that puts an operand into the scratchpad, as f32.
  Map dense_copy(const View& view) {
    const Dims own = distinct_dims(view, epilogue_.dims);
    return conversion(own, view, plan_.scratchpad().reserve(own, fuseprim_f32));
  }

  Id result_of(const Map& map) {
    add_map(plan_, map);
    return graph_.input(plan_, map.dst(), epilogue_.dims);
  }

  Graph& graph_;
  Plan& plan_;
  const Map& epilogue_;
  Id t_;
  bool keeps_nan_ = true;
  bool may_be_product_ = false;
};

}  // namespace

bool is_packed(const Plan& plan, const View& view, const Dims& dims, const Dims& inner_first) {
  int64_t extent = 1;
  for (const int64_t entry : inner_first) {
    const int axis = static_cast<int>(entry);
    if (view.strides[axis] == 0) continue;
    if (view.strides[axis] != extent) return false;
    extent *= dims[axis];
  }
  const int inner_axis = static_cast<int>(inner_first[0]);
  return view.strides[inner_axis] == 1 && dims[inner_axis] * size_of(view.type) % kVectorBytes == 0 &&
         plan.alignment_of(view) == kVectorBytes;
}

std::optional<Declined> add_epilogue(Graph& graph, Plan& plan, Id t, const Map& epilogue,
                                     const Modes& modes) {
  const DataType dst = epilogue.dst().type;
  if (epilogue.domain != Domain::f32 || !(is_wide_float(dst) || is_int8(dst) || is_f8(dst))) {
    return Declined{text("it does not compute in ", epilogue.domain, " and store ", dst)};
  }
  if (epilogue.outputs.size() > 1) return Declined{"it stores only dst"};
  Lowering lowering(graph, plan, epilogue, t);
  const std::vector<Step> steps = epilogue.steps();
  for (size_t index = 0; index < epilogue.nodes.size(); ++index) {
    // An integer dst stores a NaN as 0, which is all that a final relu could make of it.
    const bool ends_as_zero = index + 1 == epilogue.nodes.size() && is_integer(dst) &&
                              epilogue.nodes[index].is(fuseprim_eltwise_relu);
    if (index == steps.size() ||
        !lowering.take(steps[index], modes.nan == fuseprim_nan_mode_propagate && !ends_as_zero))
      return Declined{text("it has no exact form of step ", index, " of the epilogue")};
  }
  lowering.store();
  return std::nullopt;
}

}  // namespace fuseprim::impl::gpu::cudnn
