#include "gpu/convolution/form.hpp"

#include <numeric>

#include "gpu/map.hpp"
#include "gpu/reduction.hpp"

namespace fuseprim::impl::gpu::convolution {
namespace {

using Unknown = ConvolutionProblem::Unknown;
using Order = std::array<int, 6>;

constexpr Order kOfActivations{1, 0, 3, 4, 5, 2};
constexpr Order kOfWeights{0, 1, 3, 4, 5, 2};
constexpr Order kOfTransposedWeights{0, 2, 3, 4, 5, 1};

Dims reordered(const Dims& values, const Order& order) {
  Dims result;
  for (const int axis : order) result.push_back(values[axis]);
  return result;
}

Operand operand_of(View view, const Dims& dims, const Order& order, const std::optional<View>& zero_point) {
  view.strides = reordered(view.strides, order);
  return {view, reordered(dims, order), zero_point};
}

// With strides of 1, a transposed pass is a forward one with the kernel turned around.
void turn_kernel_around(Form& form) {
  form.pass = Form::Pass::forward;
  View& weights = form.other.view;
  for (int index = kSpatial; ConvolutionAxis& axis : form.axes) {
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

Form::Form(const ConvolutionProblem& problem)
    : pass(problem.unknown == Unknown::output  ? Pass::forward
           : problem.unknown == Unknown::input ? Pass::transposed
                                               : Pass::weights),
      axes(problem.axes),
      data(operand_of(problem.data(), pass == Pass::transposed ? problem.output_dims() : problem.input_dims(),
                      kOfActivations, problem.data_zero_point)),
      other(finds_weights() ? operand_of(problem.output, problem.output_dims(), kOfActivations, {})
                            : operand_of(problem.weights, problem.weights_dims(),
                                         pass == Pass::transposed ? kOfTransposedWeights : kOfWeights,
                                         problem.weights_zero_point)),
      epilogue(problem.epilogue),
      total(problem.accumulator()) {
  const Order& order = finds_weights() ? kOfWeights : kOfActivations;
  epilogue.dims = reordered(epilogue.dims, order);
  for (Dims* strides : epilogue.all_strides()) *strides = reordered(*strides, order);
  for (ConvolutionAxis& axis : axes) {
    if (axis.kernel == 1) axis.dilation = 1;
    if (axis.output == 1) axis.stride = 1;
    if (pass == Pass::transposed) std::swap(axis.input, axis.output);
  }
  const auto is_unstrided = [](const ConvolutionAxis& axis) { return axis.stride == 1; };
  if (pass == Pass::transposed && std::ranges::all_of(axes, is_unstrided)) turn_kernel_around(*this);
}

bool Form::is_planar() const {
  return axes[0].input == 1 && axes[0].output == 1 && axes[0].kernel == 1 && axes[0].padding == 0;
}

int64_t Form::phases(int axis) const {
  return pass == Pass::transposed ? std::min(axes.at(axis).stride, axes.at(axis).output) : 1;
}

int64_t Form::tap_period(int axis) const {
  const ConvolutionAxis& along = axes.at(axis);
  return pass == Pass::transposed ? along.stride / std::gcd(along.stride, along.dilation) : 1;
}

double Form::mean_taps() const {
  double taps = 1;
  for (const ConvolutionAxis& axis : axes)
    taps *=
        static_cast<double>(axis.kernel) / static_cast<double>(pass == Pass::transposed ? axis.stride : 1);
  return taps;
}

double Form::read_bytes() const {
  double met = 1;
  for (const ConvolutionAxis& axis : axes) {
    if (pass != Pass::transposed && axis.kernel < axis.stride)
      met *= static_cast<double>(axis.kernel) / static_cast<double>(axis.stride);
  }
  return met * data.bytes() + other.bytes();
}

double Form::streaming_time(const DeviceFacts& device) const {
  return memory_time(device, read_bytes() + epilogue_bytes(epilogue));
}

bool is_denser_than_pixels(const View& view, int axis) {
  const int64_t own = std::abs(view.strides[axis]);
  return own != 0 && std::all_of(view.strides.begin() + kSpatial, view.strides.begin() + kInner,
                                 [own](int64_t stride) { return stride == 0 || own <= std::abs(stride); });
}

KernelBuilder start_kernel(Route& route, std::string_view family, const Form& form, Epilogue loop) {
  const auto first_own = static_cast<int>(loop.inputs.size()) + 1;
  // The factors' strides are in the geometry.
  const auto add_own = [&](std::optional<View> view) {
    if (!view) return 0;
    view->strides = Dims::filled(loop.dims.size(), 0);
    loop.inputs.push_back(*view);
    return static_cast<int>(loop.inputs.size());
  };
  const std::array numbers{add_own(form.data.view), add_own(form.other.view), add_own(form.data.zero_point),
                           add_own(form.other.zero_point)};
  KernelBuilder kernel(route, family, std::move(loop));
  for (int number = first_own; number < kernel.tensors(); ++number) kernel.set_access(number, Access::own);
  for (const Operand* factor : {&form.data, &form.other}) {
    kernel.count_up_to(factor->dims.product());
    kernel.count_up_to(reach_of(factor->dims, factor->view.strides));
  }
  for (const ConvolutionAxis& axis : form.axes) {
    // No position, in the padding or past a tile's edge, lies further out than the sum of these.
    for (const int64_t term :
         {axis.input, axis.reach(), std::abs(axis.padding), axis.stride,
          form.pass == Form::Pass::transposed ? axis.output : (axis.output - 1) * axis.stride}) {
      kernel.count_up_to(4 * std::min(term, int64_t{1} << 32));
    }
  }
  kernel.declare(text("using Data = ", form.data.view.type, ";\nusing Other = ", form.other.view.type,
                      ";\nusing Total = ", form.total, ";"));
  kernel.define("kData", numbers[0]);
  kernel.define("kOther", numbers[1]);
  kernel.define("kDataZeroPoint", numbers[2]);
  kernel.define("kOtherZeroPoint", numbers[3]);
  kernel.define("kTransposed", form.pass == Form::Pass::transposed);
  kernel.define("kFindsWeights", form.finds_weights());
  kernel.define("kFirstAxis", form.is_planar() ? 1 : 0);
  kernel.overlap_launch();
  return kernel;
}

void pass_geometry(KernelBuilder& kernel, const Form& form) {
  for (int index = 0; index < 3; ++index) {
    const ConvolutionAxis& axis = form.axes.at(index);
    const int64_t tap_step = form.pass == Form::Pass::transposed
                                 ? -axis.dilation / std::gcd(axis.stride, axis.dilation)
                                 : axis.dilation;
    for (const int64_t word : {axis.input, axis.output, axis.kernel, axis.dilation, axis.padding,
                               form.tap_period(index), tap_step}) {
      kernel.pass(word);
    }
    const int64_t taps = form.most_taps(index);
    for (const int64_t divisor :
         {axis.stride, form.pixels_per_phase(index), taps, std::max<int64_t>(taps - 1, 1)})
      kernel.pass_divisor(divisor);
  }
  kernel.pass(form.channels());
  for (const Operand* factor : {&form.data, &form.other}) {
    for (const int64_t stride : factor->view.strides) kernel.pass(stride);
  }
}

void access_by_pixels(KernelBuilder& kernel, int width) {
  kernel.access_by_rows(width);
  for (int number = 1; number < kernel.tensors(); ++number) {
    if (varies_by_pixel(kernel.tensor(number))) continue;
    if (kernel.access(number) == Access::contiguous) kernel.set_access(number, Access::columns);
    if (kernel.access(number) == Access::strided) kernel.set_access(number, Access::spread_columns);
  }
}

int input_registers(const Epilogue& epilogue, int width, int runs) {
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

void add_sum_of_parts(Route& route, const DeviceFacts& device, const View& first, int64_t count,
                      int64_t stride, const Epilogue& epilogue) {
  if (count == 1) {
    add_map(route, epilogue.reading(first));
    return;
  }
  add_reduction(route, device,
                {.alg = fuseprim_reduction_sum,
                 .src = first,
                 .reduced_dims = {count},
                 .reduced_strides = {stride},
                 .epilogue = epilogue});
}

double copying_time(const DeviceFacts& device, const Operand& operand) {
  return 0.8 * kLaunchTime + 1.2 * memory_time(device, 2 * operand.bytes());
}

}  // namespace fuseprim::impl::gpu::convolution
