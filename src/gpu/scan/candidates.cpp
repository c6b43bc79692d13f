#include <numeric>

#include "common/problems/scan.hpp"
#include "gpu/device/contracts/scan.hpp"
#include "gpu/kernel/builder.hpp"

namespace fuseprim::impl::gpu {
namespace {

constexpr int kThreads = 256;

// How a scan spreads over threads; device/kernels/scan.cuh explains the terms.
struct Spread {
  bool along_rows;
  int width;
  int unroll;
  Dims lines;  // the loop's dims as the kernel counts them, with 1 for the axis
  int64_t steps;
  int lanes = 1;
  bool aligns_runs = false;
  bool looks_back = false;
  bool prefetches = false;

  int64_t line_blocks() const { return ceil_div(lines.product(), kThreads / lanes); }
  int64_t tiles() const { return ceil_div(steps, lanes * unroll); }
};

reduction::Alg operation_for(fuseprim_reduction_alg_t alg) {
  using enum reduction::Alg;
  if (alg == fuseprim_reduction_sum) return sum;
  return alg == fuseprim_reduction_product ? product : alg == fuseprim_reduction_min ? min : max;
}

// A value of f32 adds at most 150 to an exponent, and a sum takes the difference of two.
bool has_wide_exponents(const ScanProblem& problem) {
  return problem.has_scaled_totals() &&
         (problem.epilogue.domain == Domain::f64 || problem.length() > 1 << 22);
}

int bytes_of_state(const ScanProblem& problem) {
  const int number = has_wide_exponents(problem)   ? 16
                     : problem.has_scaled_totals() ? 8
                                                   : size_of(type_of(problem.epilogue.domain));
  return number * (problem.factors ? 2 : 1);
}

// Across rows, the axis goes first, so that runs lie along the inner dimension either way.
ScanProblem with_axis_first(ScanProblem problem) {
  Dims order = problem.epilogue.dims;
  std::iota(order.begin(), order.end(), -1);
  order[0] = order.size() - 1;
  problem.epilogue.permute(order);
  for (Dims* strides : problem.source_strides()) *strides = permuted(*strides, order);
  return problem;
}

// A view less dst's strides between lines. It has vectors if its runs are aligned wherever dst's are.
View relative_to(const View& dst, View view) {
  for (int axis = 0; axis < view.strides.size() - 1; ++axis) view.strides[axis] -= dst.strides[axis];
  return view;
}

// The totals of a block must fit in shared memory, and the epilogue is repeated for each value.
int widest_run(const ScanProblem& problem, int state_bytes, bool along_rows) {
  const Map& map = problem.epilogue;
  return std::min({kVectorBytes / std::max(size_of(problem.src.type), size_of(map.dst().type)),
                   (along_rows ? 64 : 32) / state_bytes,
                   floor_power_of_two(100 / instruction_estimate(map))});
}

// Clearing the board costs as much as a few tiles in a row.
constexpr int kFewTiles = 4;

Spread spread_along_rows(const Plan& plan, const ScanProblem& problem, int state_bytes) {
  const Map& map = problem.epilogue;
  const int inner = map.dims.size() - 1;
  Spread spread{
      .along_rows = true, .width = widest_run(problem, state_bytes, true), .unroll = 2, .lines = map.dims};
  spread.aligns_runs = plan.has_vectors(relative_to(map.dst(), map.dst()), inner, spread.width);
  if (!spread.aligns_runs) spread.width = std::max(spread.width / 2, 1);
  const bool starts_anywhere = spread.aligns_runs && !plan.has_vectors(map.dst(), inner, spread.width);
  spread.steps = ceil_div(std::exchange(spread.lines.back(), 1) + (starts_anywhere ? spread.width - 1 : 0),
                          spread.width);
  if (spread.steps > kThreads * spread.unroll && !problem.factors) spread.unroll = 4;
  spread.lanes = std::min(kThreads, ceil_power_of_two(ceil_div(spread.steps, spread.unroll)));
  spread.looks_back = spread.tiles() > kFewTiles && spread.line_blocks() < 3 * facts_of(plan).multiprocessors;
  // A block that waits for others must have all the more loads in flight.
  if (spread.looks_back) spread.unroll = (problem.factors ? 32 : 64) / state_bytes;
  spread.prefetches = spread.looks_back && spread.line_blocks() == 1;
  return spread;
}

Spread spread_across_rows(const Plan& plan, const ScanProblem& problem, int state_bytes) {
  const Map& map = problem.epilogue;
  const int multiprocessors = facts_of(plan).multiprocessors;
  Spread spread{.along_rows = false, .width = widest_run(problem, state_bytes, false), .lines = map.dims};
  if (!plan.has_vectors(map.dst(), map.dims.size() - 1, spread.width)) spread.width = 1;
  spread.unroll = (spread.width == 1 ? 16 : 8) / (problem.factors || problem.has_scaled_totals() ? 2 : 1);
  spread.lines.back() = ceil_div(map.dims.back(), spread.width);
  spread.steps = std::exchange(spread.lines[0], 1);
  // Lanes cost barriers, and leave less of a row to the block.
  const int fewest_lines = std::min(spread.width == 1 ? kWarp : 8, ceil_power_of_two(spread.lines.back()));
  while (spread.lanes < kThreads / fewest_lines && spread.tiles() > 1 &&
         (spread.line_blocks() < 3 * multiprocessors / 2 ||
          kThreads / spread.lanes >= 4 * kWarp * spread.lines.back()))
    spread.lanes *= 2;
  // A total for each line makes this dearer than along rows.
  spread.looks_back = spread.tiles() > kFewTiles && spread.line_blocks() < multiprocessors * 3 / 4;
  spread.prefetches = true;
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
  const int state_bytes = bytes_of_state(given);
  const Spread spread = along_rows ? spread_along_rows(plan, problem, state_bytes)
                                   : spread_across_rows(plan, problem, state_bytes);
  const int64_t tiles = spread.tiles();
  const bool looks_back = spread.looks_back;
  int64_t board_size = 0;
  std::optional<View> board;
  if (looks_back) {
    for (int64_t nodes = tiles; nodes > 0; nodes /= spread.lanes) board_size += nodes;
    const int words = state_bytes / 4 * (along_rows ? 1 : spread.width);
    board = add_board(plan, spread.lines.product() * board_size * words);
    board->strides = {};
  }

  KernelBuilder kernel(plan, problem.epilogue);
  kernel.access_by_rows(spread.width);
  kernel.set_loop(spread.lines, spread.width);
  const auto choose_access = [&](Tensor& tensor) {
    const View& view = kernel.view_of(tensor);
    if (use_vectors(plan, spread.aligns_runs ? relative_to(problem.epilogue.dst(), view) : view,
                    view.strides.size() - 1, spread.width)) {
      tensor.access = Access::contiguous;
    } else if (tensor.access == Access::contiguous) {
      tensor.access = Access::strided;
    }
  };
  std::ranges::for_each(kernel.tensors(), choose_access);
  const auto add_input = [&](const std::optional<View>& view) {
    Tensor tensor = kernel.add_tensor(view);
    if (view) choose_access(tensor);
    return tensor;
  };
  // The next tile of this block, or that of a block which starts when this one is about to end.
  const int64_t tiles_ahead = looks_back ? ceil_div(facts_of(plan).multiprocessors, spread.line_blocks()) : 1;
  const Tensor source = add_input(problem.src);
  const Tensor factors = add_input(problem.factors);
  const Tensor weights = add_input(problem.weights);
  const int fast_threads = along_rows ? spread.lanes : kThreads / spread.lanes;
  kernel.launch(
      scan::scan_kernel,
      {.source = source,
       .factors = factors,
       .weights = weights,
       .board = kernel.add_tensor(board),
       .alg = operation_for(problem.alg),
       .weighs_own_value = problem.weighs_own_value,
       .wide_exponents = has_wide_exponents(given),
       .exclusive = problem.exclusive,
       .reverse = problem.reverse,
       .along_rows = along_rows,
       .aligns_runs = spread.aligns_runs,
       .unroll = spread.unroll},
      {.start = Real(problem.start_bits()),
       .lines = spread.lines.product(),
       .steps = spread.steps,
       .fast_threads_shift = std::countr_zero(static_cast<unsigned>(fast_threads)),
       .line_blocks = spread.line_blocks(),
       .tiles = tiles,
       .board_size = board_size,
       .steps_ahead =
           spread.prefetches && tiles_ahead < tiles ? tiles_ahead * spread.lanes * spread.unroll : 0},
      {spread.line_blocks() * (looks_back ? tiles : 1), kThreads, 2},
      text(along_rows ? "along" : "across", " rows, runs of ", spread.width, ", ", spread.lanes, " lanes",
           looks_back ? ", looking back" : ""));
}

}  // namespace

void add_scan_candidates(Candidates& candidates) {
  candidates.add<ScanProblem>({{"tiles", always(add_scan)}});
  candidates.add<ScanGradientProblem>({gradient_by_scans()});
}

}  // namespace fuseprim::impl::gpu
