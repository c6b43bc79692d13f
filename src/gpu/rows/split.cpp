#include <cstdlib>
#include <numeric>

#include "gpu/reduction/reduction.hpp"
#include "gpu/rows/candidates.hpp"

namespace fuseprim::impl::gpu {
namespace {

constexpr int kThreads = 256;
constexpr int kBlocksPerMultiprocessor = 2;
constexpr int kUsualIterations = 4;

int64_t wave_of(const DeviceFacts& device) {
  return int64_t{device.multiprocessors} * kBlocksPerMultiprocessor;
}

RowsSpread streaming_spread(const RowsLoop& loop, const DeviceFacts& device, int words) {
  const int64_t runs = loop.value_runs();
  RowsSpread spread{.threads = kThreads,
                    .runs = std::min(loop.affordable_runs(words), ceil_power_of_two(runs))};
  const int slots =
      loop.along_rows
          ? 1
          : std::min({ceil_power_of_two(loop.counted.back()), 2 * kCacheLineBytes / loop.run_bytes(), kWarp});
  const int fewest = loop.along_rows ? std::min(ceil_power_of_two(runs), loop.is_ragged ? 16 : 4) : 1;
  spread.lanes = std::clamp(ceil_power_of_two(ceil_div(runs, spread.runs)), fewest, kThreads / slots);
  // Across rows a thread has many constants and sums, so it should have many values too.
  while (!loop.along_rows && spread.lanes > 1 &&
         runs < int64_t{spread.lanes} * spread.runs * kUsualIterations &&
         ceil_div(loop.row_runs() * spread.lanes / 2, kThreads) >= wave_of(device) * 9 / 10) {
    spread.lanes /= 2;
  }
  spread.inner_lanes = loop.along_rows ? spread.lanes : 1;
  return spread;
}

int64_t chunks_of(const RowsLoop& loop, const RowsSpread& spread) {
  return ceil_div(loop.value_runs(), int64_t{spread.runs} * spread.lanes);
}

// Dense in the order that src lies in memory, so that both collapse alike.
Dims strides_of_states(const Dims& dims, const View& src) {
  Dims order = dims;
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {},
                           [&](int64_t axis) { return std::abs(src.strides[static_cast<int>(axis)]); });
  std::ranges::reverse(order);
  Dims strides = strides_in_order(dims, order);
  for (int64_t& stride : strides) stride *= rows::kStateValues;
  return strides;
}

// Sums along the problem's value axes, into a State for each part.
PartialSums add_gather(Plan& plan, RowsProblem problem, int variant) {
  const DeviceFacts& device = facts_of(plan);
  const Domain domain = problem.epilogue.domain;
  PartialSums states{.dims = problem.dims_of_rows()};
  states.first_part = {.slot = kScratchpadSlot,
                       .offset = plan.scratchpad().size(),
                       .type = type_of(domain),
                       .strides = strides_of_states(states.dims, problem.src)};
  if (!varies_within_rows(problem, problem.weights)) problem.weights.reset();
  if (!problem.is_backward()) problem.mean = problem.variance = std::nullopt;
  problem.diff_weights = problem.diff_bias = std::nullopt;
  problem.epilogue = {problem.epilogue.dims, states.first_part, domain};
  problem.drop_prologue_stores();

  const RowsLoop loop(problem, plan, states.first_part);
  RowsSpread spread = streaming_spread(loop, device, problem.is_backward() ? 40 : 32);
  // One wave of blocks, or so many that the last hardly counts. Short rows that fill half a wave stay whole.
  const int64_t wave = wave_of(device) << variant;
  const int64_t row_blocks = loop.row_blocks(spread);
  const bool stays_whole = 2 * row_blocks > wave && chunks_of(loop, spread) < 4 * kUsualIterations;
  const int64_t wanted = stays_whole              ? 1
                         : 4 * row_blocks <= wave ? wave / row_blocks
                                                  : ceil_div(4 * wave, row_blocks);
  spread.iterations = ceil_div(chunks_of(loop, spread), wanted);
  states.parts = spread.parts = ceil_div(chunks_of(loop, spread), spread.iterations);
  plan.scratchpad().reserve({states.parts, states.dims.product(), rows::kStateValues}, type_of(domain));
  states.part_stride = spread.part_stride = states.dims.product() * rows::kStateValues;
  loop.launch(plan, rows::rows_gather_kernel, spread, problem.values_per_row());
  return states;
}

void add_gradients_from(Plan& plan, const RowsProblem& problem, PartialSums states) {
  // A State's second value is the sum for the bias, and its third that for the weights.
  for (const std::optional<View>& gradient : {problem.diff_bias, problem.diff_weights}) {
    states.first_part.offset += size_of(states.first_part.type);
    if (gradient) add_total(plan, total_of(states, *gradient, problem.epilogue.domain));
  }
}

void add_merge(Plan& plan, RowsProblem problem, const PartialSums& states) {
  const int64_t values_per_row = problem.values_per_row();
  problem.src = states.first_part;
  problem.diff_dst.reset();
  problem.prologue.reset();
  if (problem.is_backward()) problem.mean = problem.variance = std::nullopt;
  problem.epilogue = {states.dims, states.first_part, problem.epilogue.domain};
  problem.value_axes |= 1 << states.dims.size();
  problem.epilogue.dims.push_back(states.parts);
  for (Dims* strides : problem.all_strides()) strides->push_back(0);
  problem.epilogue.dst().strides.back() = problem.src.strides.back() = states.part_stride;

  const RowsLoop loop(problem, plan, problem.src, true);
  const int lanes = std::min(kThreads, ceil_power_of_two(ceil_div(loop.value_runs(), 2)));
  const RowsSpread spread{
      .threads = std::max(lanes, 2 * kWarp), .lanes = lanes, .inner_lanes = lanes, .runs = 1};
  loop.launch(plan, rows::rows_merge_kernel, spread, values_per_row);
}

void add_apply(Plan& plan, RowsProblem problem, const std::optional<View>& states, int variant) {
  const DeviceFacts& device = facts_of(plan);
  if (!problem.is_backward() && !problem.has_given_statistics) problem.mean = problem.variance = std::nullopt;
  problem.diff_weights = problem.diff_bias = std::nullopt;
  const RowsLoop loop(problem, plan, states);
  RowsSpread spread = streaming_spread(
      loop, device, (loop.along_rows || variant != 0 ? 16 : 32) + (problem.diff_dst ? 8 : 0));
  // Across rows a thread has many constants to load, which more iterations pay for while blocks abound.
  const int fewest_waves = spread.lanes < 8 ? 2 : 8;
  const int64_t chunks = chunks_of(loop, spread);
  const int64_t waves = chunks * loop.row_blocks(spread) / wave_of(device);
  spread.iterations = loop.along_rows ? 1
                                      : std::clamp<int64_t>(waves / fewest_waves, 1,
                                                            std::min<int64_t>(chunks, kUsualIterations));
  spread.parts = ceil_div(chunks, spread.iterations);
  loop.launch(plan, rows::rows_apply_kernel, spread, problem.values_per_row());
}

// Every cell has its row's State. But the lines of a row may only together have whole vectors.
void add_apply_in_widest_runs(Plan& plan, const RowsProblem& cells, int value_axes, const View& states,
                              int variant) {
  RowsProblem rows = cells;
  rows.value_axes = value_axes;
  View of_rows = states;
  for (int axis = 0; axis < of_rows.strides.size(); ++axis) {
    if (rows.is_value_axis(axis)) of_rows.strides[axis] = 0;
  }
  const RowsLoop by_cells(cells, plan, states);
  const bool joins = by_cells.along_rows && RowsLoop(rows, plan, of_rows).width > by_cells.width;
  add_apply(plan, joins ? rows : cells, joins ? of_rows : states, variant);
}

// The value axes that are better left to the merge: those of channels whose weights a gradient takes, and an
// inner one so short that neighbouring rows share cache lines.
int axes_to_merge(const RowsProblem& problem) {
  const Dims& dims = problem.epilogue.dims;
  const int last = dims.size() - 1;
  int axes = 0;
  for (int axis = 0; axis <= last; ++axis) {
    const auto follows = [&](const std::optional<View>& view) { return view && view->strides[axis] != 0; };
    if (problem.has_channels &&
        (follows(problem.weights) || follows(problem.diff_weights) || follows(problem.diff_bias)))
      axes |= 1 << axis;
  }
  if (problem.is_value_axis(last - 1) && problem.src.strides[last] == 1 &&
      dims[last] * size_of(problem.src.type) < 2 * kCacheLineBytes &&
      std::ranges::count(problem.src.strides, dims[last]) != 0 &&
      problem.src.strides[last - 1] != dims[last]) {
    axes |= 1 << last;
  }
  return axes & problem.value_axes;
}

}  // namespace

void add_parameter_gradients(Plan& plan, const RowsProblem& problem) {
  const std::optional<View>& gradient = problem.diff_weights ? problem.diff_weights : problem.diff_bias;
  if (!gradient) return;
  RowsProblem sums = problem;
  sums.weights.reset();
  sums.value_axes = 0;
  for (int axis = 0; axis < gradient->strides.size(); ++axis) {
    if (gradient->strides[axis] == 0) sums.value_axes |= 1 << axis;
  }
  add_gradients_from(plan, problem, add_gather(plan, sums, 0));
}

void add_split_rows(Plan& plan, const RowsProblem& problem, int variant) {
  RowsProblem whole = problem;
  whole.arrange();
  RowsProblem cells = whole;
  cells.value_axes &= ~axes_to_merge(whole);
  if (whole.has_given_statistics || !whole.has_channels) {
    add_parameter_gradients(plan, whole);
    whole.diff_weights = whole.diff_bias = std::nullopt;
  }
  if (whole.has_given_statistics) return add_apply(plan, cells, {}, variant);

  const PartialSums states = add_gather(plan, cells, variant);
  if (!has_gradients_by_row(whole)) {
    add_gradients_from(plan, whole, states);
    whole.diff_weights = whole.diff_bias = std::nullopt;
  }
  // Such weights are in the sums already.
  if (varies_within_rows(cells, cells.weights)) whole.weights.reset();
  add_merge(plan, whole, states);
  if (whole.has_results())
    add_apply_in_widest_runs(plan, cells, whole.value_axes, states.first_part, variant);
}

}  // namespace fuseprim::impl::gpu
