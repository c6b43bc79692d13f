#include "gpu/convolution/implicit_gemm.hpp"

#include <numeric>

#include "gpu/map/map.hpp"
#include "gpu/reduction/reduction.hpp"

namespace fuseprim::impl::gpu::convolution {
namespace {

using Unknown = ConvolutionProblem::Unknown;
const Dims kOfActivations{1, 0, 3, 4, 5, 2};
const Dims kOfWeights{0, 1, 3, 4, 5, 2};
const Dims kOfTransposedWeights{0, 2, 3, 4, 5, 1};

GemmOperand tensor_of(Operand operand, const Dims& dims, const Dims& order) {
  operand.change_axes([&](Dims& values, int64_t) { values = permuted(values, order); });
  return {operand, permuted(dims, order), operand.zero_point};
}

// With strides of 1, a transposed pass is a forward one with the kernel flipped.
void flip_kernel(ImplicitGemm& gemm) {
  gemm.pass = Pass::forward;
  View& weights = gemm.other.view;
  for (int index = kSpatial; ConvolutionAxis& axis : gemm.axes) {
    axis.padding = axis.reach() - 1 - axis.padding;
    weights.offset += (axis.kernel - 1) * weights.strides[index] * size_of(weights.type);
    weights.strides[index++] *= -1;
  }
}

bool varies_by_pixel(const View& view) {
  return std::any_of(view.strides.begin() + kOuter, view.strides.begin() + kInner,
                     [](int64_t stride) { return stride != 0; });
}

}  // namespace

ImplicitGemm::ImplicitGemm(const ConvolutionProblem& problem)
    : pass(problem.unknown == Unknown::output  ? Pass::forward
           : problem.unknown == Unknown::input ? Pass::transposed
                                               : Pass::weights),
      axes(problem.axes),
      data(tensor_of(problem.data(), pass == Pass::transposed ? problem.output_dims() : problem.input_dims(),
                     kOfActivations)),
      other(finds_weights() ? tensor_of(problem.output, problem.output_dims(), kOfActivations)
                            : tensor_of(problem.weights, problem.weights_dims(),
                                        pass == Pass::transposed ? kOfTransposedWeights : kOfWeights)),
      epilogue(problem.epilogue),
      accumulator(problem.accumulator()) {
  epilogue.permute(finds_weights() ? kOfWeights : kOfActivations);
  for (ConvolutionAxis& axis : axes) {
    if (axis.kernel == 1) axis.dilation = 1;
    if (axis.output == 1) axis.stride = 1;
    if (pass == Pass::transposed) std::swap(axis.input, axis.output);
  }
  const auto is_unstrided = [](const ConvolutionAxis& axis) { return axis.stride == 1; };
  if (pass == Pass::transposed && std::ranges::all_of(axes, is_unstrided)) flip_kernel(*this);
}

bool ImplicitGemm::is_planar() const {
  return axes[0].input == 1 && axes[0].output == 1 && axes[0].kernel == 1 && axes[0].padding == 0;
}

bool ImplicitGemm::has_plain_window() const {
  constexpr int64_t kMostSide = 63;
  return std::ranges::all_of(axes, [](const ConvolutionAxis& axis) {
    return axis.dilation == 1 && axis.kernel <= kMostSide && axis.stride <= kMostSide;
  });
}

WindowShape ImplicitGemm::window() const {
  return {.kernel_y = static_cast<int>(axes[1].kernel),
          .kernel_x = static_cast<int>(axes[2].kernel),
          .stride_y = static_cast<int>(axes[1].stride),
          .stride_x = static_cast<int>(axes[2].stride)};
}

int64_t ImplicitGemm::phases(int axis) const {
  return pass == Pass::transposed ? std::min(axes.at(axis).stride, axes.at(axis).output) : 1;
}

int64_t ImplicitGemm::tap_period(int axis) const {
  const ConvolutionAxis& along = axes.at(axis);
  return pass == Pass::transposed ? along.stride / std::gcd(along.stride, along.dilation) : 1;
}

double ImplicitGemm::mean_taps() const {
  double taps = 1;
  for (const ConvolutionAxis& axis : axes)
    taps *=
        static_cast<double>(axis.kernel) / static_cast<double>(pass == Pass::transposed ? axis.stride : 1);
  return taps;
}

double ImplicitGemm::read_bytes() const {
  double met = 1;
  for (const ConvolutionAxis& axis : axes) {
    if (pass != Pass::transposed && axis.kernel < axis.stride)
      met *= static_cast<double>(axis.kernel) / static_cast<double>(axis.stride);
  }
  return met * data.bytes() + other.bytes();
}

double ImplicitGemm::streaming_time(const DeviceFacts& device) const {
  return memory_time(device, read_bytes() + epilogue_bytes(epilogue));
}

bool is_denser_than_pixels(const View& view, int axis) {
  const int64_t own = std::abs(view.strides[axis]);
  return own != 0 && std::all_of(view.strides.begin() + kSpatial, view.strides.begin() + kInner,
                                 [own](int64_t stride) { return stride == 0 || own <= std::abs(stride); });
}

GemmConfig add_operands(KernelBuilder& kernel, const ImplicitGemm& gemm) {
  for (const GemmOperand* operand : {&gemm.data, &gemm.other}) kernel.count_up_to(operand->dims.product());
  for (const ConvolutionAxis& axis : gemm.axes) {
    // No position, in the padding or past a tile's edge, lies further out than the sum of these.
    for (const int64_t term :
         {axis.input, axis.reach(), std::abs(axis.padding), axis.stride,
          gemm.pass == Pass::transposed ? axis.output : (axis.output - 1) * axis.stride}) {
      kernel.count_up_to(4 * std::min(term, int64_t{1} << 32));
    }
  }
  const auto add_zero_point = [&](const GemmOperand& operand) {
    Tensor tensor = kernel.add_tensor(operand.zero_point, operand.dims);
    if (!operand.zero_point_varies()) tensor.access = Access::scalar;
    return tensor;
  };
  return {.data = kernel.add_tensor(gemm.data.view, gemm.data.dims),
          .other = kernel.add_tensor(gemm.other.view, gemm.other.dims),
          .data_zero_point = add_zero_point(gemm.data),
          .other_zero_point = add_zero_point(gemm.other),
          .accumulator = id_of(gemm.accumulator),
          .pass = gemm.pass,
          .first_axis = gemm.is_planar() ? 1 : 0};
}

Geometry geometry_of(const ImplicitGemm& gemm) {
  const auto along = [&](int index) -> Axis {
    const ConvolutionAxis& axis = gemm.axes.at(index);
    return {.data_size = axis.input,
            .pixels = axis.output,
            .kernel = axis.kernel,
            .dilation = axis.dilation,
            .padding = axis.padding,
            .tap_period = gemm.tap_period(index),
            .tap_step = gemm.pass == Pass::transposed ? -axis.dilation / std::gcd(axis.stride, axis.dilation)
                                                      : axis.dilation,
            .stride = axis.stride,
            .positions = gemm.pixels_per_phase(index),
            .taps = {gemm.most_taps(index), std::max<int64_t>(gemm.most_taps(index) - 1, 1)}};
  };
  return {.axes = {along(0), along(1), along(2)},
          .channels = gemm.channels(),
          .data_strides = gemm.data.view.strides,
          .other_strides = gemm.other.view.strides};
}

int input_registers(const Map& epilogue, int width, int runs) {
  int registers = 0;
  for (const View& input : epilogue.inputs) {
    const int size = size_of(input.type);
    const int64_t step = input.strides.back();
    const int64_t each = step == 1 ? ceil_div(width * size, 4) : ceil_div(size, 4) * (step == 0 ? 1 : width);
    const bool is_kept = input.is_scalar() || (step != 0 && !varies_by_pixel(input));
    registers += static_cast<int>(each) * (is_kept ? 1 : runs);
  }
  return registers;
}

void add_sum_of_parts(Plan& plan, const View& first, int64_t count, int64_t stride, const Map& epilogue) {
  if (count == 1) {
    add_map(plan, epilogue.reading(first));
    return;
  }
  add_reduction(plan, {.alg = fuseprim_reduction_sum,
                       .src = first,
                       .reduced_dims = {count},
                       .reduced_strides = {stride},
                       .epilogue = epilogue});
}

double copying_time(const DeviceFacts& device, const GemmOperand& operand) {
  return 0.8 * kLaunchTime + 1.2 * memory_time(device, 2 * operand.bytes());
}

}  // namespace fuseprim::impl::gpu::convolution
