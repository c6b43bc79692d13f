#include "gpu/convolution/candidates.hpp"
#include "gpu/convolution/groups.hpp"

namespace fuseprim::impl::gpu::convolution {
namespace {

// Beyond this, one thread's walk is too long, and tiles are full enough.
constexpr int64_t kMostChannels = 16;
constexpr int kMostInstructions = 400;  // of the epilogue's copies
constexpr int kVariants = 3;

std::optional<Declined> check(const ImplicitGemm& gemm) {
  if (gemm.finds_weights()) return Declined{"one thread would sum over all pixels"};
  if (gemm.channels() > kMostChannels) return Declined{"a group has too many channels"};
  return std::nullopt;
}

// The terms are those of device/kernels/convolution_direct.cuh.
class Direct {
 public:
  Direct(const DeviceFacts& device, const ImplicitGemm& gemm, int width, DirectConfig shape)
      : device_(&device), gemm_(&gemm), width_(width), shape_(shape), counted_(gemm.epilogue.dims) {
    // Pixels that are whole strides apart are of one phase.
    if (shape.pixels > 1) counted_[kX] = round_up(ceil_div(x().output, shape.pixels), gemm.phases(2));
    counted_[kInner] = ceil_div(gemm.lines(), shape.lines);
  }

  double time() const {
    const auto channels = static_cast<double>(gemm_->channels());
    const int results = shape_.pixels * shape_.lines * width_;
    // With several channels, neighbouring lanes read from different cache lines.
    const double per_load = (channels > 1 ? 7 : 2.6) + width_;
    const double per_channel = (per_load + data_scattering()) * shape_.pixels +
                               (per_load + weights_scattering()) * shape_.lines + results;
    const double instructions =
        66 + results * (instruction_estimate(gemm_->epilogue) + (results > width_ ? 6.5 : 0)) +
        gemm_->mean_taps() * (5.2 + 2 * shape_.pixels + channels * per_channel);
    const double threads = static_cast<double>(counted_.product()) / width_;
    const double busy = 1.9 * instructions * threads / 128 / device_->multiprocessors;
    const double waiting = 1400 +
                           570 * gemm_->mean_taps() * (1 + (channels - 1) / (results > width_ ? 1 : 4)) +
                           (results > width_ ? 2 * instructions : 0);
    const double computing = std::max(busy, waiting) / device_->cycles_per_us;
    const double moving = 1.1 * gemm_->streaming_time(*device_);
    return kLaunchTime + std::max(computing, moving) + 0.44 * std::min(computing, moving);
  }

  void add(Plan& plan) const {
    const ImplicitGemm gemm = with_weights_along_groups(plan, *gemm_, width_);
    KernelBuilder kernel(plan, along_groups(gemm.epilogue));
    kernel.access_by_rows(width_);
    kernel.count_up_to(counted_.product());
    const auto [config, arguments] = spread_threads(kernel, gemm, counted_, width_);
    const int64_t spacing = counted_[kX];
    kernel.launch(
        convolution_direct_kernel, {add_operands(kernel, gemm), config, shape_},
        {arguments,
         {.lines = gemm.lines(),
          .pixel_spacing = spacing,
          .window_spacing = gemm.pass == Pass::transposed ? spacing / x().stride : spacing * x().stride}},
        {ceil_div(arguments.threads, kGroupThreads), kGroupThreads},
        text(shape_.pixels, " pixels x ", shape_.lines, " lines, runs of ", width_));
  }

 private:
  const ConvolutionAxis& x() const { return gemm_->axes[2]; }

  // What a load costs more for its lanes lying apart: by the stride along a row, or by a group's taps.
  double data_scattering() const {
    if (!is_channels_first(*gemm_) || gemm_->pass != Pass::forward) return 0;
    const View& data = gemm_->data.view;
    const double bytes = static_cast<double>(std::abs(data.strides[kX])) * static_cast<double>(x().stride) *
                         size_of(data.type);
    return 0.44 * std::min<double>(bytes, kCacheLineBytes);
  }
  double weights_scattering() const {
    const bool is_dense = gemm_->groups() == 1 || gemm_->other.view.strides[kGroup] == 1;
    return is_dense || is_channels_first(*gemm_) ? 0 : 0.38 * std::min<double>(gemm_->mean_taps(), kWarp);
  }

  const DeviceFacts* device_;
  const ImplicitGemm* gemm_;
  int width_;
  DirectConfig shape_;
  Dims counted_;
};

// From the fastest on.
std::vector<Direct> ranked_shapes(const Plan& plan, const ImplicitGemm& gemm) {
  const int affordable = floor_power_of_two(kMostInstructions / instruction_estimate(gemm.epilogue));
  const int width = run_width(plan, gemm, std::min(8, affordable));
  const int most = std::min(affordable, 64 / size_of(gemm.accumulator)) / width;
  const auto lines = static_cast<int>(std::min<int64_t>({gemm.lines(), 4, most}));
  const int pixels =
      gemm.axes[2].output < 4 * gemm.axes[2].stride ? 1 : std::min(4, floor_power_of_two(most / lines));
  std::vector<Direct> options{{facts_of(plan), gemm, width, {1, 1}}};
  if (lines > 1) options.emplace_back(facts_of(plan), gemm, width, DirectConfig{1, lines});
  if (pixels > 1) options.emplace_back(facts_of(plan), gemm, width, DirectConfig{pixels, lines});
  std::ranges::stable_sort(options, {}, &Direct::time);
  return options;
}

std::optional<Declined> add(Plan& plan, const ConvolutionProblem& problem, const Modes& modes) {
  const ImplicitGemm gemm(problem);
  if (std::optional<Declined> declined = check(gemm)) return declined;
  const std::vector<Direct> options = ranked_shapes(plan, gemm);
  if (modes.variant >= std::ssize(options)) return Declined{"it has no further shape"};
  options[modes.variant].add(plan);
  return std::nullopt;
}

double estimate(const Plan& plan, const ConvolutionProblem& problem, const Modes& /*modes*/) {
  const ImplicitGemm gemm(problem);
  return check(gemm) ? kNeverFastest : ranked_shapes(plan, gemm).front().time();
}

}  // namespace

Candidate<ConvolutionProblem> direct_candidate() { return {"direct", add, estimate, kVariants}; }

}  // namespace fuseprim::impl::gpu::convolution
