#include "gpu/fft/on_chip.hpp"

#include <limits>
#include <variant>

#include "gpu/device/contracts/fft.hpp"
#include "gpu/kernel/builder.hpp"

namespace fuseprim::impl::gpu {
namespace {

// Several blocks of this size share a multiprocessor, so that some load while others compute.
constexpr int kUsualBlockBytes = 16 * 1024;
constexpr int kSharingBlockBytes = 72 * 1024;
// With this many threads on a multiprocessor, each may have 128 registers.
constexpr int kFewestThreads = 512;
// What a butterfly's copies of the epilogue may take.
constexpr int kMostOperandBytes = 128;
constexpr int kMostInstructions = 400;

// The most even factors of `points`, falling, none above `largest`; empty if `stages` of them cannot do it.
Dims radices_of(int64_t points, int stages, int64_t largest) {
  if (stages == 1) return points <= largest && points != 11 && points != 13 ? Dims{points} : Dims{};
  Dims best;
  for (int64_t radix = largest; radix > 1; --radix) {
    if (points % radix != 0 || radix == 11 || radix == 13) continue;
    Dims rest = radices_of(points / radix, stages - 1, radix);
    if (rest.empty() || (!best.empty() && rest.back() <= best.back())) continue;
    rest.insert(0, radix);
    best = rest;
  }
  return best;
}

// How the kernel takes one of passes_of's problems.
struct Shape : fft::BlockShape {
  int64_t all_lines;
  Dims radices;
  int line_bytes;

  int block_bytes() const { return lines * line_bytes; }
};

std::variant<Shape, Declined> shape_of(const DeviceFacts& facts, const FftProblem& pass, int variant) {
  const int size = size_of(type_of(pass.epilogue.domain, true));
  Shape shape{{.packs = (pass.reads_reals() || pass.gives_reals()) && pass.length() % 2 == 0,
               .loads_across = has_interleaved_lines(pass.src),
               .stores_across = has_interleaved_lines(pass.epilogue.dst())},
              pass.dims.product() / pass.length()};
  const int64_t points = pass.length() / (shape.packs ? 2 : 1);
  Declined too_long{text("lines of ", pass.length(), " points do not fit into shared memory")};
  if (points > facts.shared_memory_per_block / size) return too_long;
  shape.points = static_cast<int>(points);

  // A thread that has a whole line to itself reads and writes it in scattered pieces.
  const bool interleaves = shape.loads_across && shape.stores_across;
  const int64_t largest =
      std::min<int64_t>(kCacheLineBytes / size, interleaves || shape.points <= 7 ? 16 : shape.points / 2);
  for (int stages = 1; stages <= fft::kMostStages && shape.radices.empty(); ++stages)
    shape.radices = radices_of(shape.points, stages, largest);
  if (shape.radices.empty()) return Declined{text(pass.length(), " has a prime factor above 7")};
  shape.line_pitch = shape.radices[0] * (shape.points / shape.radices[0] | 1) | 1;
  shape.line_bytes = shape.line_pitch * size;

  shape.lines = floor_power_of_two(kUsualBlockBytes / (shape.points * size));
  int fewest = 1;
  if (shape.loads_across || shape.stores_across) {
    // Interleaved lines want whole cache lines, and need whole sectors.
    fewest = std::min<int64_t>(kSectorBytes / size, shape.all_lines);
    const int sharing = floor_power_of_two(kSharingBlockBytes / shape.line_bytes);
    shape.lines = std::max({shape.lines, std::min(kCacheLineBytes / size, sharing), fewest});
  }
  while (shape.lines / 2 >= fewest && shape.block_bytes() > facts.shared_memory_per_block) shape.lines /= 2;
  if (variant != 0) {
    shape.lines = variant == 1 ? std::max(shape.lines / 2, 1) : shape.lines * 2;
    if (shape.block_bytes() > facts.shared_memory_per_block) shape.lines /= 2;
  }
  if (shape.block_bytes() > facts.shared_memory_per_block) return too_long;
  return shape;
}

int threads_of(const Shape& shape, const Map& epilogue) {
  const int64_t butterflies = shape.lines * shape.points / shape.radices[0];
  int most = kFewestThreads / 2;
  if (shape.block_bytes() > kSharingBlockBytes) {
    // A large block has no others to hide its waits. The butterflies alone fit into 64 registers.
    const bool is_light = epilogue.domain == Domain::f32 && epilogue.inputs.empty() &&
                          epilogue.nodes.size() <= 1 && epilogue.outputs.size() == 1 && !shape.packs;
    most = is_light ? 2 * kFewestThreads : kFewestThreads;
  }
  return static_cast<int>(round_up(ceil_div(butterflies, ceil_div(butterflies, most)), kWarp));
}

bool is_too_long_to_repeat(const Map& epilogue, int64_t copies) {
  int64_t operand_bytes = 0;
  for (const View& input : epilogue.inputs)
    operand_bytes += input.strides.back() == 0 ? 0 : std::max(size_of(input.type), 4);
  const int weight = epilogue.domain == Domain::f64 ? 2 : 1;
  return copies * operand_bytes > kMostOperandBytes ||
         copies * weight * instruction_estimate(epilogue) > kMostInstructions;
}

// Whether each complex number is one aligned vector.
bool rely_on_whole_numbers(Plan& plan, const View& view) {
  if (!is_complex(view.type) || plan.alignment_of(view) < size_of(view.type)) return false;
  plan.rely_on(view, size_of(view.type));
  return true;
}

void add_pass(Plan& plan, const FftProblem& pass, const Shape& shape) {
  const Map& epilogue = pass.epilogue;
  const bool reads_pairs = shape.packs && pass.reads_reals();
  const int width = shape.packs && pass.gives_reals() ? 2 : 1;
  KernelBuilder kernel(plan, epilogue);
  kernel.access_by_rows(width);
  kernel.set_loop(joined(epilogue.dims.first(epilogue.dims.size() - 1), {1}), width);
  const auto input = [&](const std::optional<View>& view) -> fft::Input {
    const Tensor tensor = kernel.add_tensor(view, pass.src_dims());
    if (!tensor) return {tensor, false, false};
    const View& added = kernel.view_of(tensor);
    const bool has_pairs = reads_pairs && use_vectors(plan, added, added.strides.size() - 1, 2);
    return {tensor, added.strides.back() == 1, has_pairs || rely_on_whole_numbers(plan, added)};
  };
  const bool staged = reads_pairs || is_too_long_to_repeat(epilogue, shape.radices.back() * width) ||
                      (shape.radices.size() == 1 && shape.loads_across != shape.stores_across);
  const fft::TransformConfig config{.src = input(pass.src),
                                    .window = input(pass.window),
                                    .dst_is_whole = width == 1 && rely_on_whole_numbers(plan, epilogue.dst()),
                                    .is_inverse = pass.is_inverse(),
                                    .gives_reals = pass.gives_reals(),
                                    .is_staged = staged,
                                    .results = static_cast<int>(epilogue.dims.back() / width),
                                    .stages = shape.radices.size(),
                                    .radices = shape.radices};
  const int threads = threads_of(shape, epilogue);
  kernel.launch(fft::fft_kernel, {shape, config}, {.lines = shape.all_lines},
                {.blocks = ceil_div(shape.all_lines, shape.lines),
                 .threads = threads,
                 .resident_blocks = std::max(kFewestThreads / threads, 1),
                 .shared_bytes = staged || shape.radices.size() > 1 ? shape.block_bytes() : 0},
                text(pass.alg, " in stages of ", shape.radices, ", ", shape.lines, " lines a block"));
}

}  // namespace

std::optional<Declined> add_on_chip_fft(Plan& plan, const FftProblem& problem, const Modes& modes) {
  for (const FftProblem& pass : passes_of(problem, plan.scratchpad())) {
    const std::variant<Shape, Declined> shape = shape_of(facts_of(plan), pass, modes.variant);
    if (const auto* declined = std::get_if<Declined>(&shape)) return *declined;
    add_pass(plan, pass, std::get<Shape>(shape));
  }
  return std::nullopt;
}

double on_chip_fft_passes(const DeviceFacts& facts, const FftProblem& problem) {
  ScratchpadLayout unused;
  double passes = 0;
  for (const FftProblem& pass : passes_of(problem, unused)) {
    const std::variant<Shape, Declined> shape = shape_of(facts, pass, 0);
    if (!std::holds_alternative<Shape>(shape)) return std::numeric_limits<double>::infinity();
    // A block that has its multiprocessor to itself leaves the memory idle while it computes.
    passes += std::get<Shape>(shape).block_bytes() > facts.shared_memory_per_block / 2 ? 1.7 : 1.1;
  }
  return passes;
}

}  // namespace fuseprim::impl::gpu
