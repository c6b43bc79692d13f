#include "gpu/convolution/candidates.hpp"
#include "gpu/convolution/mma.hpp"
#include "gpu/convolution/tiles.hpp"

namespace fuseprim::impl::gpu::convolution {
namespace {

constexpr int kSide = kGeneralSide;
constexpr int kVariants = 2;

std::vector<Tiling> ranked_tilings(const DeviceFacts& device, const ImplicitGemm& gemm) {
  constexpr auto kShapes =
      std::to_array<std::pair<int, int>>({{128, 64}, {64, 64}, {128, 32}, {128, 16}, {32, 32}, {16, 16}});
  const int size = size_of(gemm.accumulator);
  // Integers multiply at half the rate of f32.
  const double cycles_per_product = multiply_time(device, size == 8 ? fuseprim_f64 : fuseprim_f32, false, 1) *
                                    device.multiprocessors * device.cycles_per_us *
                                    (is_integer(gemm.accumulator) ? 2 : 1);
  std::vector<Tiling> tilings;
  for (const auto& [rows, columns] : kShapes) {
    if (size == 8 && rows > 64) continue;
    const double multiplying = kSide * rows * columns * cycles_per_product;
    // Each element takes a dozen instructions to find, and each thread some dozens for its step.
    const double fetching = 360 + 2.9 * (rows + columns);
    tilings.push_back({.rows = rows,
                       .columns = columns,
                       .threads = kSide * kSide,
                       .piece = 1,
                       .step_depth = kSide,
                       .main_loop_bytes = 2 * kSide * (rows + columns + 8) * size,
                       .most_resident = 2,
                       .step_cycles = multiplying + fetching,
                       .step_latency = 700});
  }
  return rank_tilings(device, gemm, std::move(tilings));
}

void add_tiling(Plan& plan, const ImplicitGemm& gemm, const Tiling& tiling) {
  // Channels are the depth, unless the weights are the unknown.
  const auto is_along_depth = [&](const GemmOperand& operand) {
    return is_denser_than_pixels(operand.view, kInner) != gemm.finds_weights();
  };
  const Dims& strides = gemm.other.view.strides;
  const bool lines_are_densest =
      is_denser_than_pixels(gemm.other.view, kOuter) &&
      (strides[kInner] == 0 || std::abs(strides[kOuter]) < std::abs(strides[kInner]));
  add_tiles(plan, convolution_general_kernel,
            {.data_along_depth = is_along_depth(gemm.data),
             .other_along_depth = gemm.finds_weights() ? is_along_depth(gemm.other) : !lines_are_densest},
            gemm, tiling);
}

std::optional<Declined> add(Plan& plan, const ConvolutionProblem& problem, const Modes& modes) {
  const ImplicitGemm gemm(problem);
  add_tiling(plan, gemm, ranked_tilings(facts_of(plan), gemm).at(modes.variant));
  return std::nullopt;
}

double estimate(const Plan& plan, const ConvolutionProblem& problem, const Modes& modes) {
  // A near tie with tensor cores is not worth further kernels in a family.
  const double margin = tensor_core_types(facts_of(plan), problem, modes) ? 0.7 : 0;
  return ranked_tilings(facts_of(plan), ImplicitGemm(problem)).front().time + margin;
}

}  // namespace

Candidate<ConvolutionProblem> general_candidate() { return {"general", add, estimate, kVariants}; }

void add_general(Plan& plan, const ImplicitGemm& gemm) {
  add_tiling(plan, gemm, ranked_tilings(facts_of(plan), gemm).front());
}

}  // namespace fuseprim::impl::gpu::convolution
