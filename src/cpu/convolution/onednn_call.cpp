#include "cpu/convolution/onednn_call.hpp"

#include <string_view>

namespace fuseprim::impl::cpu::convolution {
namespace {

using dnnl::memory;

// Its kernels keep sizes and offsets in 32 bits, and unroll the taps.
constexpr double kMostImageBytes = 0x1p30;
constexpr double kMostElements = 0x1p31;
constexpr int64_t kMostTaps = 16;  // along an axis
constexpr int64_t kTileRowBytes = 64;

bool is_trivial(const ConvolutionAxis& axis) {
  return axis.input == 1 && axis.output == 1 && axis.kernel == 1 && axis.padding == 0;
}

// It has more kernels for two dimensions than for one.
int first_axis(const ConvolutionProblem& problem) { return is_trivial(problem.axes[0]) ? 1 : 0; }

// Its faults cluster where windows lie mostly in the padding, or inputs beyond the last window.
bool is_ordinary(const ConvolutionAxis& axis) {
  return axis.kernel <= kMostTaps && axis.reach() <= axis.input && axis.stride <= kMostTaps &&
         std::max(axis.padding, axis.end_padding()) <= axis.reach() / 2 && -axis.end_padding() < axis.stride;
}

// A 16-bit weights gradient sums each row in equal pieces of whole pairs, each no longer than a tile.
bool fills_tiles(int64_t columns) { return columns % (2 * ceil_div(columns, kTileRowBytes / 2)) == 0; }

bool sums_are_exact_in_f32(const ConvolutionProblem& problem) {
  const int64_t largest = problem.input.type == fuseprim_s8 && !problem.data().zero_point ? 128 : 255;
  return problem.input_channels * problem.taps() <= (1 << 24) / (largest * 128);
}

memory::desc activations_desc(const ConvolutionProblem& problem, const Dims& dims, DataType type) {
  memory::dims sizes{dims[0], dims[kGroupAxis] * dims[kChannelAxis]};
  sizes.insert(sizes.end(), dims.begin() + kSpatialAxis + first_axis(problem), dims.end());
  return {sizes, onednn::type_of(type),
          sizes.size() == 4 ? memory::format_tag::nhwc : memory::format_tag::ndhwc};
}

memory::desc any_weights_desc(const ConvolutionProblem& problem, DataType type) {
  const Dims dims = problem.weights_dims();
  memory::dims sizes(dims.begin() + (problem.groups == 1 ? 1 : 0), dims.begin() + kSpatialAxis);
  sizes.insert(sizes.end(), dims.begin() + kSpatialAxis + first_axis(problem), dims.end());
  return {sizes, onednn::type_of(type), memory::format_tag::any};
}

bool is_fast_and_right(const ConvolutionProblem& problem, const onednn::PostOpChain& chain,
                       std::string_view name) {
  // The other kernels are references, or apply their post-ops like one.
  if ((!name.starts_with("brg") && !name.starts_with("brdgmm") && !name.starts_with("jit")) ||
      name.ends_with("sse41"))
    return false;
  if (chain.post_ops().len() != 0 && !onednn::applies_post_ops(name)) return false;
  // These start their sums from the bias and the old dst, and so round each product at that magnitude.
  if (name.starts_with("jit") && !is_integer_product(problem) && (!chain.bias().is_zero() || chain.has_sum()))
    return false;
  // It declines some depthwise problems, and its other kernels then take them.
  if (splits_a_pair(problem) && !name.starts_with("jit_dw") && !name.starts_with("brdgmm")) return false;
  // Only the depthwise kernel keeps within rows of any length, and it declines some depthwise problems.
  if (size_of(problem.data().type) == 2 && problem.unknown == Unknown::weights &&
      !fills_tiles(problem.axes[2].output) && !name.starts_with("jit_dw"))
    return false;
  // Without AMX it widens f16 in its inner loop. The direct kernels do so once, which pays if values are
  // reused.
  if (problem.data().type == fuseprim_f16 && !is_depthwise(problem))
    return name.find("amx") != std::string_view::npos;
  return !is_integer_product(problem) || (!name.ends_with("avx512_core") && !name.ends_with("avx2"));
}

}  // namespace

bool splits_a_pair(const ConvolutionProblem& problem) {
  return size_of(problem.data().type) == 2 && problem.unknown != Unknown::weights &&
         summed_channels(problem) % 2 != 0;
}

const char* reason_to_avoid_onednn(const ConvolutionProblem& problem) {
  if (!onednn::is_usable()) return "the process holds a oneDNN of another version or threading runtime";
  const DataType data = problem.data().type;
  if (is_integer_product(problem)) {
    if (!onednn::multiplies(fuseprim_s8)) return "its 8-bit products are not exact without VNNI";
    if (problem.unknown != Unknown::output || problem.weights.type != fuseprim_s8 ||
        problem.weights.zero_point)
      return "its 8-bit kernels are only for plain convolutions with symmetric s8 weights";
    if (problem.data().zero_point && !problem.data().zero_point->is_scalar())
      return "it takes one zero point for all of src";
    const bool needs_exact_sums =
        problem.epilogue.domain != Domain::f32 || (problem.data().zero_point && onednn::has_amx());
    if (needs_exact_sums && !sums_are_exact_in_f32(problem)) return "its 8-bit sums go through f32";
  } else if (data != problem.other_operand().type || !onednn::multiplies(data) ||
             problem.accumulator() != fuseprim_f32) {
    return "it has no fast kernel for these operands on this processor";
  }
  if (!std::ranges::all_of(problem.axes, is_ordinary)) return "it is not reliable with these windows";
  for (const Dims& dims : {problem.input_dims(), problem.output_dims(), problem.weights_dims()}) {
    const auto elements = static_cast<double>(dims.product());
    if (elements >= kMostElements || 4 * elements >= kMostImageBytes * static_cast<double>(dims[0]))
      return "its offsets have 32 bits";
  }
  const bool splits_a_tile = onednn::has_amx() && size_of(data) == 2 && problem.unknown != Unknown::weights &&
                             summed_channels(problem) * size_of(data) % kTileRowBytes != 0;
  if ((splits_a_tile || splits_a_pair(problem)) && !is_depthwise(problem))
    return "a NaN could spread to other positions with this number of channels";
  if (size_of(data) == 2 && problem.unknown == Unknown::weights && !is_depthwise(problem) &&
      !fills_tiles(problem.axes[2].output))
    return "it would multiply what lies past rows of this length by zero, which can give NaN";
  if (size_of(data) == 2 && problem.unknown == Unknown::weights &&
      std::ranges::any_of(problem.axes,
                          [](const auto& axis) { return axis.kernel > 1 && axis.dilation > 1; }))
    return "its dilated 16-bit weights gradients can be wrong, and read past their tensors";
  const bool skips_inputs = problem.taps() == 1 && std::ranges::any_of(problem.axes, [](const auto& axis) {
                              return axis.stride > 1;
                            });
  if (skips_inputs && problem.unknown != Unknown::output && problem.input_channels % 16 != 0)
    return "its strided 1x1 gradients overrun their workspace with this number of channels";
  return nullptr;
}

bool has_channels_last(const View& view, const Dims& dims, const Dims& order) {
  const Dims wanted = strides_in_order(dims, order);
  for (int axis = 0; axis < dims.size(); ++axis) {
    if (dims[axis] != 1 && view.strides[axis] != wanted[axis]) return false;
  }
  return true;
}

std::optional<onednn::PostOpChain::Operand> describe_operand(const ConvolutionProblem& problem,
                                                             const View& view, bool is_bias) {
  const Dims dims = problem.output_dims();
  const Dims per_channel{1, problem.groups, problem.output_channels, 1, 1, 1};
  const bool is_per_channel = view.strides == strides_in_order(per_channel, kChannelsLast);
  if (is_bias) {
    if (!is_per_channel) return std::nullopt;
    return {{{{per_channel.product()}, onednn::type_of(view.type), memory::format_tag::a},
             per_channel.product()}};
  }
  // Its depthwise kernel misreads them.
  if (view.type == fuseprim_f16) return std::nullopt;
  if (is_per_channel) return {{activations_desc(problem, per_channel, view.type), per_channel.product()}};
  if (view.is_scalar()) return {{activations_desc(problem, Dims::filled(dims.size(), 1), view.type), 1}};
  if (has_channels_last(view, dims)) return {{activations_desc(problem, dims, view.type), 0}};
  return std::nullopt;
}

std::optional<dnnl::primitive_desc_base> plan_call(const ConvolutionProblem& problem, DataType result,
                                                   const onednn::PostOpChain& chain, int team) {
  // It accepts other results, and then fails to make the kernel, or uses instructions that the processor
  // lacks.
  if (!is_integer_product(problem) && result != fuseprim_f32 && result != problem.data().type)
    return std::nullopt;
  const ThreadScope scope(team);
  const auto type = [&](Unknown tensor) {
    const bool is_data = tensor == (problem.unknown == Unknown::input ? Unknown::output : Unknown::input);
    return tensor == problem.unknown ? result : is_data ? problem.data().type : problem.other_operand().type;
  };
  const memory::desc input = activations_desc(problem, problem.input_dims(), type(Unknown::input));
  const memory::desc output = activations_desc(problem, problem.output_dims(), type(Unknown::output));
  const memory::desc weights = any_weights_desc(problem, type(Unknown::weights));
  memory::dims strides;
  memory::dims gaps;
  memory::dims begins;
  memory::dims ends;
  for (int index = first_axis(problem); index < 3; ++index) {
    const ConvolutionAxis& axis = problem.axes[index];
    strides.push_back(axis.stride);
    gaps.push_back(axis.kernel == 1 ? 0 : axis.dilation - 1);
    begins.push_back(axis.padding);
    ends.push_back(std::max<int64_t>(axis.end_padding(), 0));
  }
  dnnl::primitive_attr attributes = onednn::strict_attributes(chain.post_ops());
  if (problem.data().zero_point) attributes.set_zero_points_mask(DNNL_ARG_SRC, 0);

  constexpr auto kDirect = dnnl::algorithm::convolution_direct;
  constexpr bool kAllowEmpty = true;
  // A gradient is planned from its forward pass.
  const auto prop = problem.unknown == Unknown::output ? dnnl::prop_kind::forward_inference
                                                       : dnnl::prop_kind::forward_training;
  const bool is_gradient = problem.unknown != Unknown::output;
  const DataType data = problem.data().type;
  const dnnl::convolution_forward::primitive_desc forward(
      onednn::engine(), prop, kDirect,
      is_gradient ? activations_desc(problem, problem.input_dims(), data) : input,
      is_gradient ? any_weights_desc(problem, data) : weights, chain.bias(), output, strides, gaps, begins,
      ends, attributes, kAllowEmpty);
  if (!forward) return std::nullopt;
  dnnl::primitive_desc_base desc = forward;
  if (problem.unknown == Unknown::input) {
    desc = dnnl::convolution_backward_data::primitive_desc(onednn::engine(), kDirect, input, weights, output,
                                                           strides, gaps, begins, ends, forward, attributes,
                                                           kAllowEmpty);
  } else if (problem.unknown == Unknown::weights) {
    attributes.set_deterministic(true);
    desc = dnnl::convolution_backward_weights::primitive_desc(onednn::engine(), kDirect, input, weights,
                                                              output, strides, gaps, begins, ends, forward,
                                                              attributes, kAllowEmpty);
  }
  if (!desc || !is_fast_and_right(problem, chain, desc.impl_info_str())) return std::nullopt;
  return desc;
}

}  // namespace fuseprim::impl::cpu::convolution
