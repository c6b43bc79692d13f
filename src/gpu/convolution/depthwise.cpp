#include "gpu/convolution/candidates.hpp"
#include "gpu/convolution/groups.hpp"

namespace fuseprim::impl::gpu::convolution {
namespace {

constexpr int kResidentBlocks = 3;
constexpr int kMostRegisters = 160;
constexpr int kMostInstructions = 640;  // of the epilogue's copies
constexpr int kMostChannels = 8;
constexpr int kVariants = 3;

// The terms are those of device/kernels/convolution/strip.cuh.
class Strips {
 public:
  Strips(const Plan& plan, const ImplicitGemm& gemm, int width, int columns)
      : device_(&facts_of(plan)),
        gemm_(gemm),
        width_(width),
        columns_(columns),
        rows_(y().output),
        reads_vectors_(channels() == 1 || (channels() == floor_power_of_two(channels()) &&
                                           channels() * size_of(gemm.data.view.type) <= kVectorBytes &&
                                           plan.has_vectors(gemm.data.view, kInner, channels()))) {
    // Shorter strips fill the device more evenly, and read more rows twice.
    for (int64_t rows = rows_; rows > 2;) {
      rows = ceil_div(y().output, ceil_div(y().output, rows * 2 / 3));
      if (steps_in_sequence(rows) < steps_in_sequence(rows_)) rows_ = rows;
    }
  }

  bool fits() const {
    if (gemm_.finds_weights()) {
      const int size = size_of(gemm_.other.view.type);
      const int64_t each =
          gemm_.other.view.strides[kGroup] == 1 ? ceil_div(width_ * size, 4) : width_ * ceil_div(size, 4);
      return registers() + columns_ * each <= kMostRegisters;
    }
    return registers() + input_registers(along_groups(gemm_.epilogue), width_, columns_) <= kMostRegisters &&
           columns_ * width_ * instruction_estimate(gemm_.epilogue) <= kMostInstructions;
  }

  double time() const {
    const int64_t products = y().kernel * x().kernel * channels() +
                             (gemm_.finds_weights() ? 3 : instruction_estimate(gemm_.epilogue) / 2);
    const auto instructions = static_cast<double>(
        columns_ * (width_ * products + 6) + loads() * (values() + 4 * (reads_vectors_ ? 1 : channels())));
    // Each of a multiprocessor's four schedulers has one warp of each block.
    const double sharing = std::clamp(waves(rows_) * kResidentBlocks, 1.0, 1.0 * kResidentBlocks);
    const double issuing = 1.6 * instructions * size_of(gemm_.accumulator) / 4;
    const double step = std::max(sharing * std::max(issuing, scattering_cycles()), 310.0);
    const double starting =
        86 * static_cast<double>(y().kernel * x().kernel * channels()) * std::max(waves(rows_), 1.0);
    const double computing = (starting + step * steps_in_sequence(rows_)) / device_->cycles_per_us;
    // A fourth block on each multiprocessor hides more of the memory's latency.
    const double moving =
        (width_ == 1 ? 3 : 1.1) * (registers() > 128 ? 1.08 : 1) * gemm_.streaming_time(*device_);
    return (gemm_.finds_weights() ? 2.5 : 1) * kLaunchTime + std::max(computing, moving) +
           0.43 * std::min(computing, moving);
  }

  void add(Plan& plan) const {
    if (gemm_.finds_weights()) return add_weights_gradient(plan);
    const ImplicitGemm gemm = with_weights_along_groups(plan, gemm_, width_);
    KernelBuilder kernel(plan, along_groups(gemm.epilogue));
    kernel.access_by_columns(width_, kOuter);
    const Dims strips = grid(rows_);
    launch(kernel, convolution_depthwise_kernel, gemm,
           {gemm.groups(), strips[0], 1, strips[1], strips[2], gemm.lines()}, 1);
  }

 private:
  const ConvolutionAxis& y() const { return gemm_.axes[1]; }
  const ConvolutionAxis& x() const { return gemm_.axes[2]; }
  int channels() const { return static_cast<int>(gemm_.channels()); }
  int values() const { return width_ * channels(); }
  int64_t open_rows() const { return ceil_div(y().kernel, y().stride); }
  int64_t loads() const {
    return std::min(y().stride, y().kernel) * ((columns_ - 1) * x().stride + x().kernel);
  }
  // Without those for the epilogue or the gradient.
  int64_t registers() const {
    const int zero_points = gemm_.data.zero_point_varies() ? 1 : 0;
    const int64_t held =
        (y().kernel * x().kernel + loads() + zero_points) * values() + open_rows() * columns_ * width_;
    const int size = size_of(gemm_.data.view.type);
    const int64_t fetched = reads_vectors_ ? ceil_div(values() * size, 4) : values() * ceil_div(size, 4);
    return 28 + held * size_of(gemm_.accumulator) / 4 + loads() * fetched;
  }
  Dims grid(int64_t rows) const {
    return {gemm_.batch(), ceil_div(y().output, rows), ceil_div(x().output, columns_)};
  }
  int64_t threads_per_strip() const { return gemm_.groups() / width_ * gemm_.lines(); }
  int64_t resident_threads() const {
    return int64_t{device_->multiprocessors} * kResidentBlocks * kGroupThreads;
  }
  double waves(int64_t rows) const {
    return static_cast<double>(grid(rows).product() * threads_per_strip()) /
           static_cast<double>(resident_threads());
  }
  // Of a warp's step. With channels first, its lanes are a strip apart, and in narrow images in several
  // planes.
  double scattering_cycles() const {
    if (!is_channels_first(gemm_)) return 0;
    const double planes = kWarp / static_cast<double>(grid(rows_)[2]);
    const double sectors = std::min<double>(kWarp, columns_ * size_of(gemm_.data.view.type) + 1.5 * planes);
    return sectors * (0.65 * static_cast<double>(loads() * channels()) + 2.8 * columns_);
  }
  // Starting a strip is worth about two steps.
  double steps_in_sequence(int64_t rows) const {
    return (waves(rows) <= 1 ? 1 : waves(rows) + 0.5) * static_cast<double>(rows + open_rows() + 1);
  }

  void launch(KernelBuilder& kernel, const Contract<DepthwiseConfig, DepthwiseArguments>& contract,
              const ImplicitGemm& gemm, const Dims& counted, int64_t parts) const {
    // The functions of f64 and of complex numbers need more registers than can be foreseen.
    const bool is_heavy = gemm.epilogue.domain == Domain::f64 || instruction_estimate(gemm.epilogue) > 32;
    const auto [config, arguments] = spread_threads(kernel, gemm, counted, width_);
    if (reads_vectors_) kernel.plan().rely_on_vectors(gemm.data.view, values());
    kernel.launch(
        contract,
        {add_operands(kernel, gemm),
         config,
         gemm.window(),
         {.columns = columns_, .channels = channels(), .reads_vectors = reads_vectors_}},
        {arguments,
         {.strip_rows = rows_, .parts = parts, .strips = grid(rows_).product(), .strip_grid = grid(rows_)}},
        {ceil_div(arguments.threads, kGroupThreads), kGroupThreads, is_heavy ? 2 : kResidentBlocks},
        text("strips of ", rows_, " x ", columns_, ", runs of ", width_));
  }

  // No more threads than the device holds, unless there are that many groups. That bounds the scratchpad.
  void add_weights_gradient(Plan& plan) const {
    const Dims strips = grid(rows_);
    const int64_t most_parts = std::max<int64_t>(resident_threads() / threads_per_strip(), 1);
    const int64_t parts = ceil_div(strips.product(), ceil_div(strips.product(), most_parts));
    Map loop(gemm_.epilogue.dims, {});
    loop.dims[kInner] = parts;
    // Neighbouring threads store neighbours.
    if (is_channels_first(gemm_)) {
      loop.dst() = plan.scratchpad().reserve(loop.dims, gemm_.accumulator);
    } else {
      loop.dst() = plan.scratchpad().reserve({parts, y().kernel, x().kernel, gemm_.groups(), gemm_.lines()},
                                             gemm_.accumulator);
      const Dims stored = loop.dst().strides;
      loop.dst().strides = {stored[3], stored[4], 0, stored[1], stored[2], stored[0]};
    }
    KernelBuilder kernel(plan, loop);
    kernel.count_up_to(strips.product() + parts);
    launch(kernel, convolution_depthwise_weights_kernel, gemm_,
           {gemm_.groups(), 1, 1, 1, parts, gemm_.lines()}, parts);

    View first = loop.dst();
    const int64_t part_stride = std::exchange(first.strides[kInner], 0);
    add_sum_of_parts(plan, first, parts, part_stride, gemm_.epilogue);
  }

  const DeviceFacts* device_;
  ImplicitGemm gemm_;
  int width_;
  int columns_;
  int64_t rows_;
  bool reads_vectors_;
};

// Those that fit in registers, from the fastest on.
std::vector<Strips> ranked_strips(const Plan& plan, const ImplicitGemm& gemm) {
  std::vector<Strips> options;
  if (gemm.channels() > (gemm.finds_weights() ? 1 : kMostChannels) || gemm.pass == Pass::transposed ||
      !gemm.is_planar() || !gemm.has_plain_window())
    return options;
  // Narrower runs are only worth it where no strip of wider ones fits.
  for (int width = run_width(plan, gemm, gemm.channels() == 1 ? 4 : 1); width > 0 && options.size() < 2;
       width /= 2) {
    for (const int columns : {8, 4, 2, 1}) {
      // With channels first, the widest take up to three times as long over an image.
      if (columns == 8 && is_channels_first(gemm) && gemm.axes[1].output > 1) continue;
      Strips strips(plan, gemm, width, columns);
      if (strips.fits() && columns < 2 * gemm.axes[2].output) options.push_back(std::move(strips));
    }
  }
  std::ranges::stable_sort(options, {}, &Strips::time);
  return options;
}

std::optional<Declined> add(Plan& plan, const ConvolutionProblem& problem, const Modes& modes) {
  const std::vector<Strips> options = ranked_strips(plan, ImplicitGemm(problem));
  if (modes.variant >= std::ssize(options)) {
    return Declined{
        "it needs few channels in a group, a small undilated kernel in 1-D or 2-D, and strides of 1 if "
        "transposed"};
  }
  options[modes.variant].add(plan);
  return std::nullopt;
}

double estimate(const Plan& plan, const ConvolutionProblem& problem, const Modes& /*modes*/) {
  const std::vector<Strips> options = ranked_strips(plan, ImplicitGemm(problem));
  return options.empty() ? kNeverFastest : options.front().time();
}

}  // namespace

Candidate<ConvolutionProblem> depthwise_candidate() { return {"depthwise", add, estimate, kVariants}; }

}  // namespace fuseprim::impl::gpu::convolution
