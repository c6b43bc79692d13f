#include <cstdlib>
#include <numeric>

#include "common/problems/scan.hpp"
#include "gpu/device/contracts/scan.hpp"
#include "gpu/kernel/builder.hpp"

namespace fuseprim::impl::gpu {
namespace {

int knob(const char* name, int usual) { return getenv(name) ? atoi(getenv(name)) : usual; }  // KNOB

constexpr int kThreads = 256;

// How a scan spreads over threads; device/kernels/scan.cuh explains the terms.
struct Spread {
  bool along_rows;
  int width;
  int unroll;
  Dims lines;  // the loop's dims as the kernel counts them, with 1 for the axis
  int64_t steps;
  int lanes = 1;

  int64_t line_blocks() const { return ceil_div(lines.product(), kThreads / lanes); }
  int64_t tiles() const { return ceil_div(steps, lanes * unroll); }
};

reduction::Alg operation_for(fuseprim_reduction_alg_t alg) {
  using enum reduction::Alg;
  if (alg == fuseprim_reduction_sum) return sum;
  return alg == fuseprim_reduction_product ? product : alg == fuseprim_reduction_min ? min : max;
}

int state_bytes(const ScanProblem& problem) {
  return size_of(type_of(problem.epilogue.domain)) * (problem.factors ? 2 : 1);
}

// Blocks that keep the memory busy.
int64_t blocks_to_fill(const Plan& plan) { return int64_t{facts_of(plan).multiprocessors} * knob("FILL", 3); }

// Across rows, the axis goes first, so that runs lie along the inner dimension either way.
ScanProblem with_axis_first(ScanProblem problem) {
  Dims order = problem.epilogue.dims;
  std::iota(order.begin(), order.end(), -1);
  order[0] = order.size() - 1;
  problem.epilogue.permute(order);
  problem.src.strides = permuted(problem.src.strides, order);
  if (problem.factors) problem.factors->strides = permuted(problem.factors->strides, order);
  return problem;
}

Spread spread_of(const Plan& plan, const ScanProblem& problem, bool along_rows) {
  const Map& map = problem.epilogue;
  const int inner = map.dims.size() - 1;
  // The totals of a block must fit in shared memory, and the epilogue is repeated for each value.
  const int widest = std::min({kVectorBytes / std::max(size_of(problem.src.type), size_of(map.dst().type)),
                               (along_rows ? 64 : 32) / state_bytes(problem),
                               floor_power_of_two(100 / instruction_estimate(map))});
  Spread spread{.along_rows = along_rows, .lines = map.dims};
  spread.width = plan.has_vectors(map.dst(), inner, widest) ? widest : std::min(widest, knob("ODD", 1));
  spread.unroll = spread.width == 1 ? knob("UNROLL1", 8) : knob("UNROLL", 4);
  spread.lines.back() = ceil_div(map.dims.back(), spread.width);
  spread.steps = std::exchange(spread.lines[along_rows ? inner : 0], 1);

  const int most_lanes = std::min(kThreads, ceil_power_of_two(ceil_div(spread.steps, spread.unroll)));
  if (along_rows) {
    // Two lanes fill a sector.
    spread.lanes = std::max(std::min(most_lanes, knob("LANES", 256)), spread.steps > 2 ? 2 : 1);
    return spread;
  }
  // Lanes cost barriers, and leave less of a row to the block.
  const int fewest_lines = std::min(knob("LINES", 8), ceil_power_of_two(spread.lines.back()));
  while (spread.lanes < std::min(most_lanes, kThreads / fewest_lines) &&
         (spread.line_blocks() < blocks_to_fill(plan) ||
          kThreads / spread.lanes >= 4 * kWarp * spread.lines.back()))
    spread.lanes *= 2;
  return spread;
}

// Another launch clears it.
View add_board(Plan& plan, int64_t words) {
  const View board = plan.scratchpad().reserve({words}, fuseprim_s64);
  add_best(plan, MapProblem{{Map({words}, board).starting_from(0)}}, {});
  return board;
}

void add_scan(Plan& plan, const ScanProblem& given) {
  const bool along_rows = given.is_along_rows();
  const ScanProblem problem = along_rows ? given : with_axis_first(given);
  const Spread spread = spread_of(plan, problem, along_rows);
  const int64_t tiles = spread.tiles();
  // Clearing the board costs as much as a few tiles in a row.
  const bool looks_back =
      knob("BACK", tiles > 4 && spread.line_blocks() < blocks_to_fill(plan)) && spread.lanes > 1;
  int64_t board_size = 0;
  std::optional<View> board;
  if (looks_back) {
    for (int64_t nodes = tiles; nodes > 0; nodes /= spread.lanes) board_size += nodes;
    const int words = state_bytes(problem) / 4 * (along_rows ? 1 : spread.width);
    board = add_board(plan, spread.lines.product() * board_size * words);
    board->strides = {};
  }

  KernelBuilder kernel(plan, problem.epilogue);
  kernel.access_by_rows(spread.width);
  kernel.set_loop(spread.lines, spread.width);
  const auto add_input = [&](const std::optional<View>& view) {
    Tensor tensor = kernel.add_tensor(view);
    if (view && use_vectors(plan, *view, view->strides.size() - 1, spread.width))
      tensor.access = Access::contiguous;
    return tensor;
  };
  const Tensor source = add_input(problem.src);
  const Tensor factors = add_input(problem.factors);
  const int fast_threads = along_rows ? spread.lanes : kThreads / spread.lanes;
  kernel.launch(scan::scan_kernel,
                {.source = source,
                 .factors = factors,
                 .board = kernel.add_tensor(board),
                 .alg = operation_for(problem.alg),
                 .weighs_own_value = problem.weighs_own_value,
                 .exclusive = problem.exclusive,
                 .reverse = problem.reverse,
                 .along_rows = along_rows,
                 .unroll = spread.unroll},
                {.start = Real(problem.start_bits()),
                 .lines = spread.lines.product(),
                 .steps = spread.steps,
                 .fast_threads_shift = std::countr_zero(static_cast<unsigned>(fast_threads)),
                 .line_blocks = spread.line_blocks(),
                 .tiles = tiles,
                 .board_size = board_size},
                {spread.line_blocks() * (looks_back ? tiles : 1), kThreads, knob("RESIDENT", 0)},
                text(along_rows ? "along" : "across", " rows, runs of ", spread.width, ", ", spread.lanes,
                     " lanes", looks_back ? ", looking back" : ""));
}

}  // namespace

void add_scan_candidates(Candidates& candidates) {
  candidates.add<ScanProblem>({{"tiles", always(add_scan)}});
  candidates.add<ScanGradientProblem>({gradient_by_scans()});
}

}  // namespace fuseprim::impl::gpu
