#include "gpu/matmul/candidates.hpp"

#include <utility>

#include "gpu/device/contracts/matmul.hpp"
#include "gpu/kernel/builder.hpp"
#include "gpu/matmul/cost.hpp"

namespace fuseprim::impl::gpu {
namespace {

constexpr int kSide = matmul::kSmallSide;
constexpr int kWidth = 4;
constexpr int kThreads = kSide * kSide / kWidth;
constexpr double kMostMultiplyAdds = 0x1p30;

Dims squares_of(const MatmulProblem& problem) {
  Dims squares = problem.epilogue.dims;
  for (const int back : {0, 1}) squares.from_end(back) = ceil_div(squares.from_end(back), kSide);
  return squares;
}

// The operands over the result's loop, which has no K.
std::pair<matmul::SmallConfig, matmul::SmallArguments> add_operands(KernelBuilder& kernel,
                                                                    const MatmulProblem& problem) {
  View a = problem.src;
  View b = problem.weights;
  const int64_t a_k_stride = std::exchange(a.strides.from_end(0), 0);
  const int64_t b_k_stride = std::exchange(b.strides.from_end(1), 0);
  const Dims& dims = problem.epilogue.dims;
  kernel.count_up_to(problem.k + reach_of(dims, a.strides) + problem.k * std::abs(a_k_stride));
  kernel.count_up_to(reach_of(dims, b.strides) + problem.k * std::abs(b_k_stride));
  const auto operand = [](int64_t k_stride, int64_t line_stride) {
    return matmul::SmallOperand{.k_stride = k_stride,
                                .is_along_k = line_stride == 0 || std::abs(k_stride) < std::abs(line_stride)};
  };
  return {{.a = kernel.add_tensor(a),
           .b = kernel.add_tensor(b),
           .a_zero_point = kernel.add_tensor(problem.src.zero_point),
           .b_zero_point = kernel.add_tensor(problem.weights.zero_point),
           .accumulator = id_of(problem.accumulator())},
          {.rows = problem.m(),
           .k = problem.k,
           .a = operand(a_k_stride, a.strides.from_end(1)),
           .b = operand(b_k_stride, b.strides.back())}};
}

std::optional<Declined> add_small(Plan& plan, const MatmulProblem& problem, const Modes& /*modes*/) {
  if (multiply_adds(problem) > kMostMultiplyAdds) return Declined{"the product is not small"};
  // Reading element by element relies on no alignment, so no second plan is needed.
  KernelBuilder kernel(plan, problem.epilogue);
  const auto [config, arguments] = add_operands(kernel, problem);
  const Dims squares = squares_of(problem);
  kernel.set_loop(squares, kWidth);
  kernel.launch(matmul::small_matmul_kernel, config, arguments, {squares.product(), kThreads},
                text("K ", problem.k));
  return std::nullopt;
}

// A step is bound by the wait for memory while blocks are few, and by reading shared memory once they are
// many.
double estimate_small(const Plan& plan, const MatmulProblem& problem, const Modes& /*modes*/) {
  const DeviceFacts& device = facts_of(plan);
  if (multiply_adds(problem) > kMostMultiplyAdds) return kNeverFastest;
  const auto blocks_each =
      static_cast<double>(ceil_div(squares_of(problem).product(), device.multiprocessors));
  const auto steps = static_cast<double>(ceil_div(problem.k, kSide));
  const double cycles = 800 * steps + 1300 * blocks_each * (1 + steps * size_of(problem.accumulator()) / 4);
  return kLaunchTime - 0.5 + cycles / device.cycles_per_us;
}

// device/kernels/tiny_matmul.cuh explains the terms.
class Tiny {
 public:
  static constexpr int kVariants = 3;

  static bool takes(const MatmulProblem& problem) {
    return problem.k <= 2 * kSide && std::min(problem.m(), problem.n()) <= kSide;
  }

  // More rows share the loads of the weights, but leave more of a tile empty.
  Tiny(const Plan& plan, const MatmulProblem& problem, int variant)
      : problem_(problem),
        rows_(std::min(1 << ((problem.m() >= 8   ? 2
                              : problem.m() >= 6 ? 1
                                                 : 0) +
                             variant) %
                                kVariants,
                       floor_power_of_two(400 / kWidth / instruction_estimate(problem.epilogue)))),
        a_piece_(piece_of(plan, problem.src, problem.m(), rows_)),
        b_piece_(piece_of(plan, transposed(problem.weights), problem.n(), kWidth)),
        tiles_(problem.epilogue.dims) {
    tiles_.from_end(1) = ceil_div(problem.m(), rows_);
    tiles_.back() = ceil_div(problem.n(), kWidth);
  }

  double time(const DeviceFacts& device) const {
    constexpr double kStepLatency = 0.3;
    const auto steps = static_cast<double>(ceil_div(problem_.k, matmul::kTinyStep));
    const int loads =
        matmul::kTinyStep * rows_ / a_piece_.elements() + matmul::kTinyStep * kWidth / b_piece_.elements();
    const int conversions = problem_.src.type == problem_.accumulator() ? 0 : rows_ + kWidth;
    const int products =
        matmul::kTinyStep * (rows_ * kWidth * (problem_.accumulator() == fuseprim_f32 ? 1 : 2) + conversions);
    // In a multiprocessor's cycles for a warp. A load meets about four cache lines.
    const double cycles = std::max(4.0 * (steps * loads + rows_ * kWidth / 2.0),
                                   (80 + steps * (products + 4 * loads) +
                                    rows_ * kWidth * (2 + instruction_estimate(problem_.epilogue))) /
                                       4);
    const double computing = cycles * static_cast<double>(tiles_.product()) / kWarp / device.multiprocessors /
                             device.cycles_per_us;
    const double moving =
        1.15 * memory_time(device, operand_bytes(problem_) + epilogue_bytes(problem_.epilogue));
    return kLaunchTime + kStepLatency * steps + std::max(computing, moving) +
           0.2 * std::min(computing, moving);
  }

  void add(Plan& plan) const {
    constexpr int kBlockThreads = 128;
    plan.rely_on_vectors(problem_.src, a_piece_.elements());
    plan.rely_on_vectors(problem_.weights, b_piece_.elements());
    KernelBuilder kernel(plan, problem_.epilogue);
    const auto [config, arguments] = add_operands(kernel, problem_);
    kernel.access_by_rows(kWidth);
    kernel.set_loop(tiles_, kWidth);
    kernel.launch(matmul::tiny_matmul_kernel, {config, {rows_, a_piece_, b_piece_}},
                  {arguments, {.threads = tiles_.product()}},
                  {ceil_div(tiles_.product(), kBlockThreads), kBlockThreads},
                  text("K ", problem_.k, ", tiles of ", rows_, " x ", kWidth, ", loads of ",
                       a_piece_.elements(), " and ", b_piece_.elements()));
  }

 private:
  // `operand` is over [batch..., lines, k].
  matmul::Piece piece_of(const Plan& plan, const View& operand, int64_t lines, int own_lines) const {
    const int k_axis = operand.strides.size() - 1;
    if (problem_.k % matmul::kTinyStep == 0 && plan.has_vectors(operand, k_axis, matmul::kTinyStep))
      return {1, matmul::kTinyStep};
    return {lines % own_lines == 0 && plan.has_vectors(operand, k_axis - 1, own_lines) ? own_lines : 1, 1};
  }

  const MatmulProblem& problem_;
  int rows_;
  matmul::Piece a_piece_;
  matmul::Piece b_piece_;
  Dims tiles_;
};

std::optional<Declined> add_tiny(Plan& plan, const MatmulProblem& problem, const Modes& modes) {
  if (!Tiny::takes(problem)) return Declined{"the matrices are not tiny"};
  Tiny(plan, problem, modes.variant).add(plan);
  return std::nullopt;
}

double estimate_tiny(const Plan& plan, const MatmulProblem& problem, const Modes& /*modes*/) {
  return Tiny::takes(problem) ? Tiny(plan, problem, 0).time(facts_of(plan)) : kNeverFastest;
}

}  // namespace

Candidate<MatmulProblem> tiny_candidate() { return {"tiny", add_tiny, estimate_tiny, Tiny::kVariants}; }
Candidate<MatmulProblem> small_candidate() { return {"small", add_small, estimate_small}; }

}  // namespace fuseprim::impl::gpu
