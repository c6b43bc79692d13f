#include <numeric>

#include "gpu/convolution/candidates.hpp"
#include "gpu/convolution/mma.hpp"

namespace fuseprim::impl::gpu::convolution {
namespace {

constexpr int kVariants = 3;
constexpr int kWarps = 4;
constexpr int64_t kMostPositionBytes = 32;
// The loop over the depth is unrolled, and so is the epilogue.
constexpr int64_t kMostSteps = 32;
constexpr int kMostInstructions = 1600;

std::optional<Declined> check(const ImplicitGemm& gemm, const std::optional<Types>& types) {
  if (!types) return Declined{"tensor cores do not multiply these types exactly"};
  if (gemm.pass != Pass::forward || gemm.groups() > 1)
    return Declined{"it takes no groups, no weights' gradient, and no strides if transposed"};
  if (gemm.channels() * size_of(types->first) > kMostPositionBytes || !gemm.has_plain_window())
    return Declined{"it needs few channels, and a small undilated kernel"};
  return std::nullopt;
}

// The terms are those of device/kernels/convolution_patch.cuh.
class Patches {
 public:
  struct Shape {
    int columns;
    int warp_rows;
    int tile_width;
    int tile_height;
  };

  Patches(const DeviceFacts& device, const ImplicitGemm& gemm, Types types, Shape shape)
      : device_(&device), gemm_(&gemm), types_(std::move(types)), shape_(shape) {}

  bool fits() const {
    return steps() <= kMostSteps && resident_blocks() > 0 &&
           accumulators_per_thread() * instruction_estimate(gemm_->epilogue) <= kMostInstructions;
  }

  double time() const {
    const auto pixels = static_cast<double>(shape_.tile_width * shape_.tile_height);
    const double products = pixels / 16 * shape_.columns / 8 * static_cast<double>(steps());
    const double fragments = products * (2.0 * 16 / shape_.warp_rows + 4.0 * 8 / shape_.columns);
    const bool has_runs = is_denser_than_pixels(gemm_->epilogue.dst(), kInner);
    const double storing = !has_runs ? 12 : gemm_->lines() % 2 == 0 ? 0 : 6;
    const double finishing =
        pixels * shape_.columns / 32 * (instruction_estimate(gemm_->epilogue) / 2.0 + storing);
    const auto loads = static_cast<double>(
        ceil_div(planes() * ((shape_.tile_width - 1) * x().stride + x().kernel) * pitch(), 32 * kWarps) *
        patch_rows());
    const double tile_cycles = std::max(1.7 * products, fragments) + (finishing + 16 * kWarps * loads) / 4;
    const double weights_cycles = 640 + 560 * static_cast<double>(steps());
    const auto rounds = static_cast<double>(ceil_div(tiles() * tiles_across(), blocks()));
    const auto sharing = static_cast<double>(ceil_div(blocks(), device_->multiprocessors));
    const double waiting = tile_cycles * 1.5 + 1700 * std::ceil(loads / 20);
    const double computing =
        (weights_cycles + rounds * std::max(sharing * tile_cycles, waiting)) / device_->cycles_per_us;
    // With channels first a warp stores half sectors, which L2 may have to fill from memory.
    const double scattering = has_runs ? 0 : x().output % 8 == 0 ? 3.3 : 4.5;
    const double moving = 1.08 * gemm_->streaming_time(*device_) +
                          scattering * memory_time(*device_, epilogue_bytes(gemm_->epilogue));
    return kLaunchTime + std::max(computing, moving) + 0.46 * std::min(computing, moving);
  }

  void add(Plan& plan) const {
    KernelBuilder kernel(plan, gemm_->epilogue);
    const View& dst = gemm_->epilogue.dst();
    const int most = std::clamp(kVectorBytes / size_of(dst.type), 2, std::min(8, shape_.columns / 4));
    const int width = widest_vectors(plan, dst, kInner, most, 2);
    kernel.access_by_columns(width, kOuter);
    kernel.set_loop(gemm_->epilogue.dims, width);
    const PatchConfig config{.data_operand = id_of(types_.first),
                             .other_operand = id_of(types_.second),
                             .kernel_z = static_cast<int>(planes()),
                             .channels = static_cast<int>(gemm_->channels()),
                             .pitch = static_cast<int>(pitch()),
                             .row_quads = static_cast<int>(row_quads()),
                             .row_words = static_cast<int>(row_words()),
                             .columns = shape_.columns,
                             .warp_rows = shape_.warp_rows,
                             .tile_width = shape_.tile_width,
                             .tile_height = shape_.tile_height,
                             .whole_runs = gemm_->lines() % width == 0};
    kernel.launch(
        convolution_patch_kernel, {add_operands(kernel, *gemm_), gemm_->window(), config},
        {.geometry = geometry_of(*gemm_),
         .tiles_across = tiles_across(),
         .grid = grid(),
         .tiles = tiles(),
         .tile_step = blocks() / tiles_across()},
        {blocks(), kWarp * kWarps, resident_blocks(), static_cast<int>(shared_bytes())},
        text("tiles of ", shape_.tile_height, " x ", shape_.tile_width, " pixels x ", shape_.columns, ", ",
             shape_.warp_rows, " pixels at once, ", steps(), " steps, runs of ", width));
  }

 private:
  const ConvolutionAxis& y() const { return gemm_->axes[1]; }
  const ConvolutionAxis& x() const { return gemm_->axes[2]; }
  int64_t planes() const { return gemm_->axes[0].kernel; }
  int64_t per_word() const { return 4 / size_of(types_.first); }
  // Every window must start on a word.
  int64_t pitch() const { return round_up(gemm_->channels(), per_word() / std::gcd(per_word(), x().stride)); }
  int64_t row_quads() const { return ceil_div(x().kernel * pitch(), 4 * per_word()); }
  int64_t steps() const { return ceil_div(planes() * y().kernel * row_quads(), 2); }
  int64_t row_words() const {
    return (shape_.tile_width - 1) * x().stride * pitch() / per_word() + 4 * row_quads();
  }
  int64_t patch_rows() const { return (shape_.tile_height - 1) * y().stride + y().kernel; }
  int64_t shared_bytes() const {
    return steps() * shape_.columns * 32 + planes() * patch_rows() * row_words() * 4;
  }
  int accumulators_per_thread() const { return shape_.warp_rows * shape_.columns / 32; }

  int resident_blocks() const {
    const Map& epilogue = gemm_->epilogue;
    const bool is_heavy = epilogue.domain == Domain::f64 || instruction_estimate(epilogue) > 32;
    const int registers =
        (is_heavy ? 110 : 60) + accumulators_per_thread() + input_registers(epilogue, shape_.columns / 4, 1);
    return std::min(registers > 255 ? 0 : 512 / registers, blocks_in_shared_memory(*device_, shared_bytes()));
  }
  Dims grid() const {
    return {gemm_->batch(), gemm_->axes[0].output, ceil_div(y().output, shape_.tile_height),
            ceil_div(x().output, shape_.tile_width)};
  }
  int64_t tiles() const { return grid().product(); }
  int64_t tiles_across() const { return ceil_div(gemm_->lines(), shape_.columns); }
  int64_t blocks() const {
    return tiles_across() *
           std::clamp<int64_t>(device_->multiprocessors * resident_blocks() / tiles_across(), 1, tiles());
  }

  const DeviceFacts* device_;
  const ImplicitGemm* gemm_;
  Types types_;
  Shape shape_;
};

// The best tile for each shape of a warp's accumulator, from the fastest on.
std::vector<Patches> ranked_patches(const DeviceFacts& device, const ImplicitGemm& gemm, const Types& types) {
  constexpr int kSide = 16;
  const bool is_flat = gemm.axes[1].output < kSide / 2;
  std::vector<Patches> options;
  for (const auto& [columns, warp_rows] : {std::pair{64, 32}, {32, 64}, {32, 32}, {16, 64}, {16, 16}}) {
    if (columns > 16 && columns >= 2 * gemm.lines()) continue;
    std::optional<Patches> best;
    // A tile is compiled in, so there are few.
    for (const int pixels : {kWarps * warp_rows, kSide * kSide, 2 * kSide * kSide}) {
      const int width = is_flat ? pixels : std::max(kSide, pixels / kSide);
      const Patches option(device, gemm, types, {columns, warp_rows, width, pixels / width});
      if (option.fits() && (!best || option.time() < best->time())) best = option;
    }
    if (best) options.push_back(*best);
  }
  std::ranges::stable_sort(options, {}, &Patches::time);
  return options;
}

std::optional<Declined> add(Plan& plan, const ConvolutionProblem& problem, const Modes& modes) {
  const DeviceFacts& device = facts_of(plan);
  const std::optional<Types> types = tensor_core_types(device, problem, modes);
  const ImplicitGemm given(problem);
  if (std::optional<Declined> declined = check(given, types)) return declined;
  const ImplicitGemm gemm = without_zero_points(plan, given);
  const std::vector<Patches> options = ranked_patches(device, gemm, types.value_or(Types{}));
  if (modes.variant >= std::ssize(options)) return Declined{"the window or the epilogue is too large"};
  options[modes.variant].add(plan);
  return std::nullopt;
}

double estimate(const Plan& plan, const ConvolutionProblem& problem, const Modes& modes) {
  const std::optional<Types> types = tensor_core_types(facts_of(plan), problem, modes);
  const ImplicitGemm gemm(problem);
  if (!types || check(gemm, types)) return kNeverFastest;
  const std::vector<Patches> options = ranked_patches(facts_of(plan), gemm, *types);
  return options.empty() ? kNeverFastest : with_compensation_time(problem, options.front().time());
}

}  // namespace

Candidate<ConvolutionProblem> patch_candidate() { return {"patch", add, estimate, kVariants}; }

}  // namespace fuseprim::impl::gpu::convolution
