#include <numeric>

#include "gpu/convolution/candidates.hpp"
#include "gpu/convolution/groups.hpp"

namespace fuseprim::impl::gpu::convolution {
namespace {

constexpr int kThreads = 256;
constexpr int kVariants = 3;

// The terms are those of device/kernels/convolution_sliding.cuh.
class Sliding {
 public:
  Sliding(const DeviceFacts& device, const ImplicitGemm& gemm, int lanes, int pixels)
      : device_(&device),
        gemm_(&gemm),
        shape_{static_cast<int>(gemm.axes[2].kernel), static_cast<int>(gemm.axes[2].stride), lanes, pixels,
               instruction_estimate(gemm.epilogue) > 16 ? 1 : pixels},
        counted_(gemm.epilogue.dims) {
    counted_[kX] = ceil_div(counted_[kX], shape_.segment());
  }

  int resident_blocks() const { return std::min(3, blocks_in_shared_memory(*device_, shared_bytes())); }

  double time() const {
    const double rows = static_cast<double>(gemm_->channels()) * gemm_->mean_taps() / shape_.taps;
    const int moved = static_cast<int>(ceil_div(shape_.span() + shape_.taps, shape_.lanes));
    const double per_move = is_channels_first(*gemm_) ? 9.2 : 25;
    // Even strides put several lanes' reads in one bank, and shared memory serves one read in four slots.
    const int conflicts = std::max(std::gcd(shape_.stride, kWarp) - 2, 0);
    const int reads = shape_.taps + (shape_.pixels - 1) * shape_.stride;
    const double instructions =
        4.0 * rows * conflicts * reads + 120 + shape_.pixels * (13 + instruction_estimate(gemm_->epilogue)) +
        rows *
            (38 + per_move * moved + shape_.taps * (shape_.pixels * size_of(gemm_->accumulator) / 4.0 + 2.5));
    const int64_t blocks_each = ceil_div(blocks(), device_->multiprocessors);
    const double busy = 1.1 * instructions * static_cast<double>(blocks_each) * kThreads / 128;
    const double waiting = static_cast<double>(ceil_div(blocks_each, resident_blocks())) *
                           (1600 + rows * 1400 * std::ceil(moved / 16.0));
    const double computing =
        (std::max(busy, waiting) + 0.36 * std::min(busy, waiting)) / device_->cycles_per_us;
    const double moving = 1.3 * gemm_->streaming_time(*device_);
    return kLaunchTime + std::max(computing, moving) + 0.3 * std::min(computing, moving);
  }

  void add(Plan& plan) const {
    KernelBuilder kernel(plan, along_groups(gemm_->epilogue));
    kernel.access_by_columns(1, kOuter);
    const auto [config, arguments] = spread_threads(kernel, *gemm_, counted_, 1);
    kernel.launch(convolution_sliding_kernel, {add_operands(kernel, *gemm_), config, shape_}, arguments,
                  {blocks(), kThreads, 2, shared_bytes()},
                  text("segments of ", shape_.lanes, " x ", shape_.pixels, " pixels"));
  }

 private:
  int segments() const { return kThreads / shape_.lanes; }
  int64_t blocks() const { return ceil_div(counted_.product(), segments()); }
  int shared_bytes() const {
    return segments() * (shape_.data_pitch() + shape_.weights_pitch()) * size_of(gemm_->accumulator);
  }

  const DeviceFacts* device_;
  const ImplicitGemm* gemm_;
  SlidingConfig shape_;
  Dims counted_;
};

// From the fastest on.
std::vector<Sliding> ranked_shapes(const Plan& plan, const ImplicitGemm& gemm) {
  const ConvolutionAxis& x = gemm.axes[2];
  std::vector<Sliding> options;
  if (gemm.pass != Pass::forward || gemm.channels() > 16 || x.dilation > 1 || x.stride > x.kernel ||
      x.kernel < (gemm.mean_taps() > static_cast<double>(x.kernel) ? 5 : 3) || x.kernel > 4096)
    return options;
  // With odd numbers of pixels, neighbouring threads read different banks.
  using Shapes = std::vector<std::pair<int, int>>;
  // A thread holds in registers what lies between its first window and its last.
  const Shapes shapes = x.stride <= 2    ? Shapes{{4, 7}, {8, 9}, {32, 9}, {32, 13}}
                        : x.stride <= 12 ? Shapes{{32, 3}, {32, 1}}
                                         : Shapes{{32, 1}};
  for (const auto& [lanes, pixels] : shapes) {
    const Sliding option(facts_of(plan), gemm, lanes, pixels);
    if (option.resident_blocks() > 0) options.push_back(option);
  }
  std::ranges::stable_sort(options, {}, &Sliding::time);
  return options;
}

std::optional<Declined> add(Plan& plan, const ConvolutionProblem& problem, const Modes& modes) {
  const ImplicitGemm gemm(problem);
  const std::vector<Sliding> options = ranked_shapes(plan, gemm);
  if (modes.variant >= std::ssize(options))
    return Declined{
        "it needs few channels in a group, and wide undilated rows of taps that leave no gaps and fit in "
        "shared memory, with a stride "
        "of 1 if transposed"};
  options[modes.variant].add(plan);
  return std::nullopt;
}

double estimate(const Plan& plan, const ConvolutionProblem& problem, const Modes& /*modes*/) {
  const ImplicitGemm gemm(problem);
  const std::vector<Sliding> options = ranked_shapes(plan, gemm);
  return options.empty() ? kNeverFastest : options.front().time();
}

}  // namespace

Candidate<ConvolutionProblem> sliding_candidate() { return {"sliding", add, estimate, kVariants}; }

}  // namespace fuseprim::impl::gpu::convolution
