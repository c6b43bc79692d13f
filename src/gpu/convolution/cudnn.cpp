#include "gpu/convolution/candidates.hpp"

#include "gpu/cudnn/epilogue.hpp"
#include "gpu/cudnn/plan.hpp"
#include "gpu/map/map.hpp"
#include "gpu/matmul/candidates.hpp"

namespace fuseprim::impl::gpu {
namespace cudnn {
namespace {

using convolution::GemmOperand;
using Unknown = ConvolutionProblem::Unknown;

// Some of its kernels count bytes in 32 bits, or put the batch in the grid's z.
constexpr int64_t kMostElements = std::numeric_limits<int32_t>::max() / sizeof(float);
constexpr int64_t kMostBatch = 65535;
// Below this depth an s32 sum cannot overflow, so it does not matter whether it would wrap.
constexpr int64_t kMostInt8Depth = int64_t{1} << 16;

// This forward engine stores 0 for an f16 minus infinity. No note tells it from the others, and cuDNN does
// not promise to keep its engines' numbers.
constexpr int64_t kLosesInfinity = 47;
constexpr size_t kFirstUncheckedVersion = 92000;

// What cuDNN calls one of the three operations and its attributes. Tensors are in the order of Unknown.
struct Names {
  cudnnBackendDescriptorType_t operation;
  cudnnBackendAttributeName_t convolution;
  cudnnBackendAttributeName_t alpha;
  cudnnBackendAttributeName_t beta;
  std::array<cudnnBackendAttributeName_t, 3> tensors;
};

constexpr auto kNames = std::to_array<Names>({
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA,
     {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X,
      CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W}},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA,
     {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX,
      CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W}},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA,
     {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X,
      CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW}},
});

// cuDNN derives the output's size from the padding. Equal ends have the most engines.
std::optional<int64_t> end_padding(const ConvolutionAxis& axis) {
  for (const int64_t end : {axis.padding, std::max<int64_t>(axis.end_padding(), 0)}) {
    const int64_t room = axis.input + axis.padding + end - axis.reach();
    if (room >= 0 && room / axis.stride + 1 == axis.output) return end;
  }
  return std::nullopt;
}

// The problem's tensors as cuDNN takes them: dense, with the groups merged into the channels.
class Layer {
 public:
  Layer(const ConvolutionProblem& problem, const Modes& modes)
      : problem_(problem),
        type_(problem.data().type),
        is_strict_f32_(type_ == fuseprim_f32 && !allows_tf32(convolution::product_of_types(problem), modes)),
        first_axis_(convolution::ImplicitGemm(problem).is_planar() ? 1 : 0),
        // Only tensor cores need the channels innermost.
        channels_first_(is_strict_f32_ && problem.data().strides.back() == 1),
        tensors_{{{problem.output, problem.output_dims()},
                  {problem.input, problem.input_dims()},
                  {problem.weights, problem.weights_dims()}}} {}

  std::optional<Declined> check(const Plan& plan, bool fuses) const {
    const bool is_float = type_ == fuseprim_f32 || type_ == fuseprim_bf16 || type_ == fuseprim_f16;
    const bool is_fused_s8 = fuses && type_ == fuseprim_s8 && problem_.unknown == Unknown::output;
    if (type_ != problem_.other_operand().type || problem_.accumulator() == fuseprim_f64 ||
        (!is_float && !is_fused_s8)) {
      return Declined{text("it does not take ", type_, " x ", problem_.other_operand().type, " here")};
    }
    if (problem_.has_zero_points()) return Declined{"it has no zero points"};
    if (type_ == fuseprim_s8 && problem_.input_channels * problem_.taps() > kMostInt8Depth)
      return Declined{"the s32 sum might saturate"};
    const auto is_small = [](const GemmOperand& tensor) { return tensor.dims.product() <= kMostElements; };
    if (problem_.batch > kMostBatch || !std::ranges::all_of(tensors_, is_small))
      return Declined{"a tensor or the batch is too large"};
    for (const ConvolutionAxis& axis : problem_.axes) {
      if (!end_padding(axis) || axis.padding >= axis.reach() || axis.end_padding() >= axis.reach() ||
          std::max({axis.stride, axis.dilation, axis.reach()}) > kMostBatch) {
        return Declined{"its windows must each meet the input, and together span it"};
      }
    }
    const auto is_whole = [&](int64_t channels) {
      return channels * problem_.groups * size_of(type_) % kVectorBytes == 0;
    };
    if (!is_strict_f32_ && !(is_whole(problem_.input_channels) && is_whole(problem_.output_channels)))
      return Declined{"its tensor-core kernels need channels in multiples of 16 bytes"};
    // They multiply neighbouring groups together, by zeros.
    if (!is_strict_f32_ && problem_.groups > 1)
      return Declined{"its tensor-core kernels would spread an infinity to other groups"};
    if (is_strict_f32_ && problem_.unknown == Unknown::weights)
      return Declined{"its weights gradients without tensor cores do not keep the formula"};
    if (!fuses) return std::nullopt;
    if (problem_.epilogue.nodes.empty()) return Declined{"there is nothing to fuse"};
    if (is_strict_f32_) return Declined{"it would round f32 to TF32"};
    if (problem_.unknown == Unknown::weights) return Declined{"it does not fuse the weights' gradient"};
    if (!std::ranges::all_of(problem_.epilogue.inputs, std::bind_front(&Layer::is_read_rightly, this)))
      return Declined{"an operand is not a scalar, one value for each channel, or a full tensor"};
    if (!is_dense(plan, problem_.unknown)) return Declined{"it needs a dense channels-last dst"};
    return std::nullopt;
  }

  // Apart from `check`, since this loads the library.
  std::optional<Declined> check_version(bool fuses) const {
    if (first_axis_ == 0 && !is_strict_f32_ && !is_at_least(91600))
      return Declined{text("its 3-D tensor-core kernels can be wrong before 9.16: ", version())};
    if (problem_.groups > 1 && problem_.input_channels == 1 && !is_at_least(92400))
      return Declined{text("its depthwise kernels can be wrong before 9.24: ", version())};
    if (!fuses && problem_.unknown == Unknown::output && type_ == fuseprim_f16 &&
        is_at_least(kFirstUncheckedVersion))
      return Declined{
          text("one of its f16 engines lost infinities, and its number is not known in ", version())};
    return std::nullopt;
  }

  std::optional<Declined> add_fused(Plan& plan, const Modes& modes) const {
    Map epilogue = problem_.epilogue;
    epilogue.dims = merged_dims(problem_.unknown);
    for (Dims* strides : epilogue.all_strides()) *strides = merged_strides(*strides, problem_.unknown);
    Graph graph(inner_first());
    const Graph::Id t = add_operation(graph, plan, problem_.accumulator());
    if (auto declined = add_epilogue(graph, plan, t, epilogue, modes)) return declined;
    return add_graph(plan, graph, modes.variant, description());
  }

  std::optional<Declined> add_bare(Plan& plan, const Modes& modes) const {
    const bool is_direct = stores_directly(plan);
    View result = is_direct ? problem_.epilogue.dst() : reserve(plan, problem_.unknown, result_type());
    Graph graph(inner_first());
    if (!may_compile(modes)) graph.bar_compilation();
    // Tensor cores would round f32 to TF32.
    if (is_strict_f32_) graph.set_tensor_cores(Graph::TensorCores::forbidden);
    // The other engines for this use Winograd's method without saying so, and misplace dilated taps.
    if (problem_.unknown == Unknown::weights) graph.set_tensor_cores(Graph::TensorCores::required);
    if (problem_.unknown == Unknown::output && !is_at_least(kFirstUncheckedVersion))
      graph.bar_engine(kLosesInfinity);
    graph.store(plan, add_operation(graph, plan, result_type()), merged(result, problem_.unknown));
    if (auto declined = add_graph(plan, graph, modes.variant, description())) return declined;
    if (!is_direct) add_map(plan, problem_.epilogue.reading(result));
    return std::nullopt;
  }

  // Even its precompiled engines take milliseconds to plan each size, so by default they serve only where our
  // own kernels cannot reach the device's rate.
  bool has_no_rival(const DeviceFacts& device) const {
    const bool finds_weights = problem_.unknown == Unknown::weights;
    return is_strict_f32_ || device.architecture == 100 || (device.architecture == 90 && finds_weights);
  }

  double time(const Plan& aligned, bool fuses) const {
    const DeviceFacts& device = facts_of(aligned);
    const auto waste = [](int64_t size, int64_t side) {
      return static_cast<double>(round_up(size, side)) / static_cast<double>(size);
    };
    // Its best fused plan for a large 3 x 3 layer on an H100 takes 1.6 times the model's bare product.
    double slowness = fuses ? 1.6 : 1.4;
    if (is_strict_f32_) slowness *= channels_first_ ? 1.25 : 1.8;
    // Some of its kernels for groups take 20 times as long as the rest.
    if (problem_.groups > 1) slowness *= 4;
    // Its deterministic engines for this multiply the zeros between the strides too.
    if (is_strict_f32_ && problem_.unknown == Unknown::input) {
      for (const ConvolutionAxis& axis : problem_.axes)
        slowness *= 1.5 * static_cast<double>(axis.stride) - 0.5;
    }
    const double multiplying = slowness * waste(problem_.input_channels, 16) *
                               waste(problem_.output_channels, 32) *
                               multiply_time(device, type_, !is_strict_f32_, problem_.multiply_adds());
    const double moving = 1.35 * convolution::ImplicitGemm(problem_).streaming_time(device);
    // However small the result, it takes a while to walk along the depth.
    const double walking =
        std::min(static_cast<double>(problem_.input_channels * problem_.taps()) / 300, 12.0);
    // Lowering the epilogue's scales adds launches too.
    double total = (fuses ? 4 : 2) * kLaunchTime + std::max({multiplying, moving, walking});
    // Its engines that sum in a fixed order split the pixels too little for a small layer.
    if (problem_.unknown == Unknown::weights) total += 5 * kLaunchTime;
    for (const Unknown operand : {Unknown::output, Unknown::input, Unknown::weights}) {
      if (operand != problem_.unknown && !is_dense(aligned, operand))
        total += copying_time(device, tensor(operand));
    }
    if (!fuses && !stores_directly(aligned))
      total += convolution::copying_time(device, {{.type = result_type()}, problem_.epilogue.dims});
    return total;
  }

 private:
  const GemmOperand& tensor(Unknown role) const { return tensors_.at(static_cast<size_t>(role)); }
  static int group_axis(Unknown role) { return role == Unknown::weights ? 0 : 1; }

  // Its fused kernels accept other broadcasts, and read the wrong elements.
  bool is_read_rightly(const View& operand) const {
    constexpr int kChannels = 2;
    Dims varying = distinct_dims(operand, problem_.epilogue.dims);
    if (varying == problem_.epilogue.dims) return true;
    varying.erase(kChannels);
    return varying.product() == 1;
  }

  Dims merged_dims(Unknown role) const {
    Dims dims = tensor(role).dims;
    dims[group_axis(role) + 1] *= problem_.groups;
    dims.erase(group_axis(role));
    if (first_axis_ == 1) dims.erase(2);
    return dims;
  }
  // The groups go on where the channels end.
  Dims merged_strides(Dims strides, Unknown role) const {
    const int axis = group_axis(role);
    strides.erase(tensor(role).dims[axis + 1] == 1 ? axis + 1 : axis);
    if (first_axis_ == 1) strides.erase(2);
    return strides;
  }
  View merged(View view, Unknown role) const {
    view.strides = merged_strides(view.strides, role);
    return view;
  }

  Dims inner_first() const {
    Dims order = first_axis_ == 1 ? Dims{3, 2, 0} : Dims{4, 3, 2, 0};
    order.insert(channels_first_ ? order.size() - 1 : 0, 1);
    return order;
  }

  // Over the problem's six dimensions.
  Dims dense_strides(Unknown role) const {
    const Dims& dims = tensor(role).dims;
    return strides_in_order(dims, channels_first_            ? Dims{0, 1, 2, 3, 4, 5}
                                  : role == Unknown::weights ? Dims{0, 1, 3, 4, 5, 2}
                                                             : Dims{0, 3, 4, 5, 1, 2});
  }
  bool is_dense(const Plan& plan, Unknown role) const {
    const View& view = tensor(role).view;
    return view.strides == dense_strides(role) && plan.alignment_of(view) == kVectorBytes;
  }
  View reserve(Plan& plan, Unknown role, DataType type) const {
    View view = plan.scratchpad().reserve(tensor(role).dims, type);
    view.strides = dense_strides(role);
    return view;
  }

  // t is rounded only once.
  DataType result_type() const {
    return problem_.epilogue.is_bare() && problem_.epilogue.dst().type == type_ ? type_ : fuseprim_f32;
  }
  bool stores_directly(const Plan& plan) const {
    return problem_.epilogue.is_bare() && problem_.epilogue.dst().type == result_type() &&
           is_dense(plan, problem_.unknown);
  }

  Graph::Id add_operand(Graph& graph, Plan& plan, Unknown role) const {
    View view = tensor(role).view;
    if (!is_dense(plan, role)) {
      view = reserve(plan, role, type_);
      add_map(plan, conversion(tensor(role).dims, tensor(role).view, view));
    }
    return graph.input(plan, merged(view, role), merged_dims(role));
  }

  // Returns the unknown.
  Graph::Id add_operation(Graph& graph, Plan& plan, DataType result) const {
    std::array<Graph::Id, 3> ids{};
    for (const Unknown role : {Unknown::output, Unknown::input, Unknown::weights}) {
      ids.at(static_cast<size_t>(role)) = role == problem_.unknown
                                              ? graph.intermediate(merged_dims(role), result)
                                              : add_operand(graph, plan, role);
    }
    Dims strides;
    Dims dilations;
    Dims begins;
    Dims ends;
    for (const ConvolutionAxis& axis : std::span(problem_.axes).subspan(first_axis_)) {
      strides.push_back(axis.stride);
      dilations.push_back(axis.dilation);
      begins.push_back(axis.padding);
      ends.push_back(end_padding(axis).value_or(0));
    }
    const Names& names = kNames.at(static_cast<size_t>(problem_.unknown));
    const cudnnDataType_t sums = type_ == fuseprim_s8 ? CUDNN_DATA_INT32 : CUDNN_DATA_FLOAT;
    graph.add([=](std::span<const Descriptor> tensors) {
      Descriptor operation(names.operation);
      operation.set(names.convolution, Descriptor(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)
                                           .set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, sums)
                                           .set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_CROSS_CORRELATION)
                                           .set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, int64_t{strides.size()})
                                           .set_all<int64_t>(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, begins)
                                           .set_all<int64_t>(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, ends)
                                           .set_all<int64_t>(CUDNN_ATTR_CONVOLUTION_DILATIONS, dilations)
                                           .set_all<int64_t>(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, strides)
                                           .finalize());
      for (size_t role = 0; role < ids.size(); ++role)
        operation.set(names.tensors.at(role), tensors[ids.at(role)]);
      return operation.set(names.alpha, 1.0F).set(names.beta, 0.0F).finalize();
    });
    return ids.at(static_cast<size_t>(problem_.unknown));
  }

  std::string description() const {
    return text(type_, " convolution of ", merged_dims(Unknown::input), " with ",
                merged_dims(Unknown::weights), channels_first_ ? ", channels first" : ", channels last");
  }

  const ConvolutionProblem& problem_;
  DataType type_;
  bool is_strict_f32_;
  int first_axis_;
  bool channels_first_;
  std::array<GemmOperand, 3> tensors_;  // in the order of Unknown
};

template <bool kFuses>
std::optional<Declined> add(Plan& plan, const ConvolutionProblem& problem, const Modes& modes) {
  const Layer layer(problem, modes);
  if (std::optional<Declined> declined = layer.check(plan, kFuses)) return declined;
  if (std::optional<Declined> declined = layer.check_version(kFuses)) return declined;
  return kFuses ? layer.add_fused(plan, modes) : layer.add_bare(plan, modes);
}

template <bool kFuses>
double estimate(const Plan& plan, const ConvolutionProblem& problem, const Modes& modes) {
  const Layer layer(problem, modes);
  if (!may_compile(modes) && (kFuses || !layer.has_no_rival(facts_of(plan)))) return kNeverFastest;
  return layer.check(plan, kFuses) ? kNeverFastest : layer.time(plan, kFuses);
}

}  // namespace

}  // namespace cudnn

Candidate<ConvolutionProblem> convolution::cudnn_fused_candidate() {
  return {"cudnn", cudnn::add<true>, cudnn::estimate<true>, cudnn::kPlansToMeasure, true, cudnn::version};
}

Candidate<ConvolutionProblem> convolution::cudnn_bare_candidate() {
  return {"cudnn_bare", cudnn::add<false>, cudnn::estimate<false>, cudnn::kPlansToMeasure,
          true,         cudnn::version};
}

}  // namespace fuseprim::impl::gpu
