// With few lines, tiles of an implicit GEMM are nearly empty, and read the data once for each tap. So here
// the taps become lines too: a 1 x 1 convolution multiplies each position by all of them, and a second kernel
// adds up what belongs to each pixel.
#include "gpu/convolution/candidates.hpp"
#include "gpu/map/map.hpp"

namespace fuseprim::impl::gpu::convolution {
namespace {

constexpr int kThreads = 128;
constexpr int kVariants = 3;

class Col2im {
 public:
  Col2im(const ConvolutionProblem& problem, ScratchpadLayout& scratchpad) : gemm_(problem) {
    const Dims& data = gemm_.data.dims;
    const int64_t lines = gemm_.lines() * problem.taps();
    pointwise_ = {.unknown = ConvolutionProblem::Unknown::output,
                  .batch = problem.batch,
                  .groups = problem.groups,
                  .input_channels = gemm_.channels(),
                  .output_channels = lines,
                  .input = problem.data()};
    for (int axis = 0; axis < 3; ++axis)
      pointwise_.axes.at(axis) = {.input = data[kSpatial + axis], .output = data[kSpatial + axis]};
    weights_ = scratchpad.reserve(gemm_.other.dims, gemm_.other.view.type);
    pointwise_.weights = {weights_};
    pointwise_.weights.strides = strides_in_order(pointwise_.weights_dims(), {0, 1, 2, 3, 4, 5});
    // Each line's products are images, so that neighbouring threads read neighbours. The batch joins the
    // pixels where the data's does.
    const Dims order =
        is_denser_than_pixels(gemm_.data.view, kInner) ? Dims{1, 2, 0, 3, 4, 5} : Dims{0, 1, 2, 3, 4, 5};
    const View products = scratchpad.reserve(pointwise_.output_dims(), gemm_.accumulator, order);
    pointwise_.output = {products};
    pointwise_.epilogue = {pointwise_.output_dims(), products, problem.epilogue.domain};
  }

  double time(const Plan& plan, const Modes& modes) const {
    const DeviceFacts& device = facts_of(plan);
    const double bytes = epilogue_bytes(pointwise_.epilogue) + epilogue_bytes(gemm_.epilogue);
    const double waiting = 0.1 * gemm_.mean_taps();
    return copying_time(device, gemm_.other) + rank(plan.device(), pointwise_, modes).front().estimate +
           kLaunchTime + std::max(1.3 * memory_time(device, bytes), waiting);
  }

  void add(Plan& plan, const Modes& modes) const {
    add_map(plan, conversion(gemm_.other.dims, gemm_.other.view, weights_));
    add_best(plan, pointwise_, modes, modes.variant);

    ImplicitGemm gather = gemm_;
    gather.data.view = gather.other.view = pointwise_.output;
    gather.data.view.strides = permuted(pointwise_.output.strides, {1, 0, 3, 4, 5, 2});
    gather.data.dims.back() = pointwise_.output_channels;
    gather.other.dims.back() = 1;
    gather.other.view.strides = strides_in_order(gather.other.dims, {0, 1, 2, 3, 4, 5});
    for (int64_t& stride : gather.other.view.strides) stride *= gather.data.view.strides.back();

    KernelBuilder kernel(plan, gemm_.epilogue);
    const int width = std::min({4, ceil_power_of_two(gemm_.lines()),
                                floor_power_of_two(400 / instruction_estimate(gemm_.epilogue))});
    Dims counted = gemm_.epilogue.dims.first(kInner);
    counted.insert(kSpatial, ceil_div(gemm_.lines(), width));
    kernel.access_by_rows(width);
    kernel.set_loop(counted, width);
    kernel.launch(convolution_col2im_kernel, add_operands(kernel, gather),
                  {.geometry = geometry_of(gather), .threads = counted.product()},
                  {ceil_div(counted.product(), kThreads), kThreads}, text("runs of ", width));
  }

 private:
  ImplicitGemm gemm_;
  View weights_;
  ConvolutionProblem pointwise_{};
};

std::optional<Declined> check(const ConvolutionProblem& problem) {
  const ImplicitGemm gemm(problem);
  if (gemm.finds_weights() || problem.has_zero_points() || problem.taps() == 1)
    return Declined{"it takes no weights' gradient, no zero points, and no 1 x 1 kernel"};
  // Without tensor cores, phases fill their tiles so badly that more products pay.
  const bool has_slow_phases = gemm.pass == Pass::transposed && size_of(gemm.data.view.type) >= 4;
  // It bounds the scratchpad.
  const int most_products = has_slow_phases ? 16 : 4;
  constexpr int kMostLines = 32;
  if ((gemm.lines() > kMostLines && !has_slow_phases) ||
      gemm.lines() * problem.taps() > most_products * gemm.channels())
    return Declined{"its products would be far larger than the data"};
  return std::nullopt;
}

std::optional<Declined> add(Plan& plan, const ConvolutionProblem& problem, const Modes& modes) {
  std::optional<Declined> declined = check(problem);
  if (!declined) Col2im(problem, plan.scratchpad()).add(plan, modes);
  return declined;
}

double estimate(const Plan& plan, const ConvolutionProblem& problem, const Modes& modes) {
  ScratchpadLayout unused;
  return check(problem) ? kNeverFastest : Col2im(problem, unused).time(plan, modes);
}

}  // namespace

Candidate<ConvolutionProblem> col2im_candidate() { return {"col2im", add, estimate, kVariants}; }

}  // namespace fuseprim::impl::gpu::convolution
