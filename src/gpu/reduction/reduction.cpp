#include "gpu/reduction/reduction.hpp"

#include <cstdlib>
#include <limits>

#include "common/candidate.hpp"
#include "gpu/device/contracts/reduction.hpp"
#include "gpu/kernel/builder.hpp"
#include "gpu/map/folding.hpp"
#include "gpu/map/map.hpp"

namespace fuseprim::impl::gpu {
namespace {

constexpr int kThreads = 256;

struct Reducer {
  reduction::Alg alg;
  std::string_view name;
};

Reducer reducer_for(fuseprim_reduction_alg_t alg) {
  using enum reduction::Alg;
  switch (alg) {
    case fuseprim_reduction_sum:
    case fuseprim_reduction_mean: break;
    case fuseprim_reduction_l1: return {sum_of_magnitudes, "SumOfMagnitudes"};
    case fuseprim_reduction_l2: return {sum_of_squares, "SumOfSquares"};
    case fuseprim_reduction_product: return {product, "Product"};
    case fuseprim_reduction_min: return {min, "Min"};
    case fuseprim_reduction_max: return {max, "Max"};
    case fuseprim_reduction_abs_max: return {max_magnitude, "MaxMagnitude"};
    case fuseprim_reduction_argmin: return {argmin, "ArgMin"};
    case fuseprim_reduction_argmax: return {argmax, "ArgMax"};
  }
  return {sum, "Sum"};
}

// One launch's share of a reduction. The epilogue's loop is collapsed in the order that src lies in memory.
struct Pass {
  Reducer reducer;
  DataType accumulator;
  DataType state;  // any type of the state's size
  View src;
  Dims reduced_dims;
  Dims reduced_strides;
  Map epilogue;
  bool reads_states = false;
  bool wide_positions = false;
};

// How a pass spreads over threads; device/kernels/reduce.cuh explains the terms.
struct Spread {
  bool along_rows;
  int read_width;
  int unroll;
  int fast_threads;
  Dims outputs;  // the inner dimension counted in runs
  Dims values;   // likewise
  bool bypasses_cache = false;

  int width() const { return along_rows ? 1 : read_width; }
  int lanes() const { return along_rows ? fast_threads : kThreads / fast_threads; }
  int64_t output_blocks() const { return ceil_div(outputs.product(), kThreads / lanes()); }
};

bool has_scaled_states(const ReductionProblem& problem) {
  return problem.alg == fuseprim_reduction_product && problem.epilogue.domain != Domain::s64;
}

Pass first_pass(const ReductionProblem& problem) {
  const DataType accumulator = type_of(problem.epilogue.domain, is_complex(problem.src.type));
  Pass pass{.reducer = reducer_for(problem.alg),
            .accumulator = accumulator,
            .state = problem.is_arg() || has_scaled_states(problem) ? fuseprim_c128 : accumulator,
            .src = problem.src,
            .reduced_dims = problem.reduced_dims,
            .reduced_strides = problem.reduced_strides,
            .epilogue = problem.epilogue};
  pass.wide_positions =
      has_scaled_states(problem) ||
      (problem.is_arg() && problem.reduced_dims.product() > std::numeric_limits<int32_t>::max());

  if (problem.alg == fuseprim_reduction_mean)
    pass.epilogue.prepend(fuseprim_binary_div,
                          Value::constant(static_cast<double>(problem.reduced_dims.product())));
  if (problem.alg == fuseprim_reduction_l2) pass.epilogue.prepend({fuseprim_eltwise_sqrt});
  std::vector<Dims*> strides = pass.epilogue.all_strides();
  strides.insert(strides.begin(), &pass.src.strides);
  collapse(pass.epilogue.dims, strides);
  return pass;
}

// Threads that keep the memory busy.
int64_t threads_to_fill(const DeviceFacts& device) { return int64_t{device.multiprocessors} * 4 * kThreads; }

Spread spread_along_rows(const Pass& pass, const DeviceFacts& device) {
  Spread spread{
      .along_rows = true, .read_width = 1, .outputs = pass.epilogue.dims, .values = pass.reduced_dims};
  const int vector = kVectorBytes / size_of(pass.src.type);
  const int64_t row = pass.reduced_dims.back();
  // Short rows that start anywhere would be mostly partial runs.
  const bool rows_are_even = row % vector == 0 && pass.src.strides.back() % vector == 0;
  if (pass.reduced_strides.back() == 1 && !is_complex(pass.src.type) &&
      (rows_are_even || row >= 16 * vector)) {
    spread.read_width = vector;
    spread.values.back() = ceil_div(row + vector - 1, vector);
  }
  const int64_t runs = ceil_div(pass.reduced_dims.product(), spread.read_width);
  // Short rows leave a thread so few runs that its own overhead counts.
  spread.unroll = spread.read_width == 1 ? 8 : runs <= 2 * kWarp ? 2 : 4;
  int lanes = std::min(kWarp, ceil_power_of_two(ceil_div(runs, spread.unroll)));
  const auto wants_more = [&] {
    return runs > 16 * lanes || spread.outputs.product() * lanes < threads_to_fill(device);
  };
  while (lanes < kThreads && lanes < runs && wants_more()) lanes *= 2;
  spread.fast_threads = lanes;
  return spread;
}

Spread spread_across_rows(const Pass& pass, const Plan& plan, const DeviceFacts& device) {
  Spread spread{.along_rows = false, .outputs = pass.epilogue.dims, .values = pass.reduced_dims};
  // The states of a block must fit in shared memory, and the epilogue is repeated for each.
  int width = std::min({kVectorBytes / size_of(pass.src.type), 64 / size_of(pass.state),
                        floor_power_of_two(400 / instruction_estimate(pass.epilogue))});
  const auto is_aligned = [&] {
    const auto even = [&](int64_t stride) { return stride % width == 0; };
    return pass.src.strides.back() == 1 &&
           std::all_of(pass.src.strides.begin(), pass.src.strides.end() - 1, even) &&
           std::ranges::all_of(pass.reduced_strides, even) &&
           plan.alignment_of(pass.src) >= width * size_of(pass.src.type);
  };
  if (pass.reads_states) width = 1;
  while (width > 1 && !is_aligned()) width /= 2;
  spread.read_width = width;
  spread.unroll = width == 1 ? 8 : 4;
  spread.outputs.back() = ceil_div(spread.outputs.back(), width);

  const int64_t count = spread.values.product();
  const int64_t outputs = spread.outputs.product();
  int lanes = std::min(kThreads / kWarp, floor_power_of_two(count / 4));
  // A second pass has no third to split with, so it gives up some coalescing to reach more of the device.
  while (pass.reads_states && lanes < kWarp && lanes < count && outputs * lanes < threads_to_fill(device))
    lanes *= 2;
  spread.fast_threads = std::min(kThreads / lanes, ceil_power_of_two(outputs));
  return spread;
}

int64_t choose_splits(const Pass& pass, const Spread& spread, const DeviceFacts& device) {
  constexpr int kFewestRunsPerLane = 8;
  constexpr int kFewestSplits = 3;
  const int64_t blocks = threads_to_fill(device) / kThreads * (spread.read_width == 1 ? 4 : 1);
  const int64_t runs_per_lane = spread.values.product() / spread.lanes();
  const int64_t splits = std::min(blocks / spread.output_blocks(), runs_per_lane / kFewestRunsPerLane);
  // A second launch costs as much as some dozens of loads in a row.
  return !pass.reads_states && (splits >= kFewestSplits || (splits > 1 && runs_per_lane > 64)) ? splits : 1;
}

void launch(Plan& plan, const Pass& pass, const Spread& spread, int64_t splits, int64_t split_stride) {
  KernelBuilder kernel(plan, pass.epilogue);
  if (!spread.along_rows) kernel.plan().rely_on_vectors(pass.src, spread.read_width);
  kernel.access_by_rows(spread.width());
  kernel.count_up_to(spread.values.product() * spread.read_width);
  kernel.count_up_to(reach_of(pass.reduced_dims, pass.reduced_strides));
  kernel.set_loop(spread.outputs, spread.width());
  kernel.launch(reduction::reduce_kernel,
                {.source = kernel.add_tensor(pass.src),
                 .alg = pass.reducer.alg,
                 .accumulator = id_of(pass.accumulator),
                 .wide_positions = pass.wide_positions,
                 .reads_states = pass.reads_states,
                 .writes_states = splits > 1,
                 .along_rows = spread.along_rows,
                 .read_width = spread.read_width,
                 .unroll = spread.unroll,
                 .reduced_rank = spread.values.size()},
                {.output_runs = spread.outputs.product(),
                 .reduced_row_length = pass.reduced_dims.back(),
                 .reduced_runs = spread.values.product(),
                 .fast_threads_shift = std::countr_zero(static_cast<unsigned>(spread.fast_threads)),
                 .output_blocks = spread.output_blocks(),
                 .splits = splits,
                 .split_stride = split_stride,
                 .bypasses_cache = spread.bypasses_cache,
                 .reduced_dims = spread.values,
                 .reduced_strides = pass.reduced_strides},
                {spread.output_blocks() * splits, kThreads},
                text(pass.reducer.name, " of ", pass.reduced_dims, spread.along_rows ? " along" : " across",
                     " rows, runs of ", spread.read_width, ", ", spread.lanes(), " lanes x ", splits,
                     " blocks for each"));
}

void add_pass(Plan& plan, Pass pass) {
  const DeviceFacts& device = facts_of(plan);
  const bool along_rows = pass.epilogue.dims.product() == 1 ||
                          std::abs(pass.reduced_strides.back()) < std::abs(pass.src.strides.back()) ||
                          pass.src.strides.back() == 0;
  Spread spread = along_rows ? spread_along_rows(pass, device) : spread_across_rows(pass, plan, device);
  // A source that overflows L2 gains nothing from it, and would push out what others left there. For far
  // larger ones that matters less than the hint costs.
  const int64_t bytes = pass.epilogue.dims.product() * pass.reduced_dims.product() * size_of(pass.src.type);
  spread.bypasses_cache = bytes > device.l2_bytes && bytes < 3 * device.l2_bytes;
  const int64_t splits = choose_splits(pass, spread, device);
  if (splits == 1) {
    launch(plan, pass, spread, 1, 0);
    return;
  }
  const Dims& outputs = pass.epilogue.dims;
  View states = plan.scratchpad().reserve({splits, outputs.product()}, pass.state);
  states.strides = row_major_strides(outputs);
  Pass partial = pass;
  partial.epilogue = {outputs, states};
  launch(plan, partial, spread, splits, outputs.product());

  pass.src = states;
  pass.reduced_dims = {splits};
  pass.reduced_strides = {outputs.product()};
  pass.reads_states = true;
  add_pass(plan, std::move(pass));
}

void add_after_prologue(Plan& plan, const ReductionProblem& problem, const Modes& modes) {
  Map prologue = problem.prologue.value_or(Map{});
  prologue.dst() = reserve_like(plan.scratchpad(), prologue.dims, type_of(prologue.domain), prologue.dst());
  add_best(plan, MapProblem{.maps = {prologue}}, modes);
  Map epilogue = problem.epilogue;
  epilogue.dims = prologue.dims;
  add_best(plan, total_of(problem.alg, prologue.dst(), std::move(epilogue)), modes);
}

}  // namespace

void add_reduction(Plan& plan, const ReductionProblem& problem) { add_pass(plan, first_pass(problem)); }

void add_total(Plan& plan, const ReductionProblem& problem) {
  constexpr int kMostParts = 2048;
  constexpr int kMostTotals = 1 << 14;
  Pass pass = first_pass(problem);
  const fuseprim_reduction_alg_t alg = problem.alg;
  pass.reads_states =
      problem.src.slot == kScratchpadSlot && problem.src.type == pass.state &&
      (alg == fuseprim_reduction_sum || alg == fuseprim_reduction_min || alg == fuseprim_reduction_max) &&
      problem.reduced_dims.product() <= kMostParts && problem.epilogue.dims.product() <= kMostTotals;
  add_pass(plan, std::move(pass));
}

void add_final_reduction(Plan& plan, const ReductionProblem& problem) {
  Pass pass = first_pass(problem);
  pass.reads_states = true;
  add_pass(plan, std::move(pass));
}

void add_reduction_candidates(Candidates& candidates) {
  const auto folding = [](Plan& plan, const ReductionProblem& problem,
                          const Modes&) -> std::optional<Declined> {
    if (!problem.prologue || problem.is_arg() || has_scaled_states(problem) ||
        is_transposing(*problem.prologue))
      return Declined{"it is for pre-ops that stream, and gives no index or floating-point product"};
    Map map = *problem.prologue;
    map.store(map.t(), problem.epilogue.dst(), problem.alg);
    return add_folding(plan, std::move(map), problem.epilogue);
  };
  const auto tree = [](Plan& plan, const ReductionProblem& problem, const Modes& modes) {
    problem.prologue ? add_after_prologue(plan, problem, modes) : add_total(plan, problem);
    return std::nullopt;
  };
  candidates.add<ReductionProblem>({{"folding", folding}, {"tree", tree}});
}

}  // namespace fuseprim::impl::gpu
