#include "gpu/map/folding.hpp"

#include "gpu/device/contracts/map.hpp"
#include "gpu/map/streaming.hpp"

// device/kernels/map_reduce.cuh explains the terms.
namespace fuseprim::impl::gpu {
namespace {

constexpr int kThreads = 256;
// The totals of a block pass through shared memory.
constexpr int kMostTotalBytes = 160;

// The axis along which most of an output's values fold, if there is any. A long inner axis is as good as any.
std::optional<int> folded_axis(const Dims& dims, const View& output) {
  std::optional<int> best;
  for (int axis = dims.size() - 1; axis >= 0; --axis) {
    if (output.strides[axis] != 0 || dims[axis] <= (best ? dims[*best] : 1)) continue;
    best = axis;
    if (axis == dims.size() - 1 && dims[axis] >= kWarp) break;
  }
  return best;
}

struct Spread {
  Spread(const DeviceFacts& device, const Dims& dims, bool along_rows, int width, int unroll)
      : counted(dims) {
    constexpr int kUsualSteps = 16;  // of a thread
    counted.back() = ceil_div(dims.back(), width);
    steps = std::exchange(counted.from_end(along_rows ? 0 : 1), 1);
    const int64_t lines = counted.product();
    lanes = along_rows ? std::min(ceil_power_of_two(ceil_div(steps, unroll)), kThreads)
                       : std::max(std::min(floor_power_of_two(steps / unroll), kThreads / kWarp),
                                  kThreads / ceil_power_of_two(lines));
    blocks_per_part = ceil_div(lines, kThreads / lanes);
    const int64_t filling = ceil_div(int64_t{4} * device.multiprocessors, blocks_per_part);
    steps_per_part = lanes * unroll *
                     std::clamp<int64_t>(ceil_div(steps, filling * lanes * unroll), 1, kUsualSteps / unroll);
    // A second launch costs as much as some steps in a row.
    if (steps <= int64_t{lanes} * 4 * unroll) steps_per_part = steps;
  }

  int64_t parts() const { return ceil_div(steps, steps_per_part); }

  Dims counted;
  int64_t steps;
  int lanes;
  int64_t blocks_per_part;
  int64_t steps_per_part;
};

// A prologue has no dst, and its source is its last input.
int choose_width(const Plan& plan, const Map& map) {
  const View& leader = map.dst().is_index() ? map.inputs.back() : map.dst();
  return widest_vectors(plan, leader, map.dims.size() - 1, std::min(preferred_width(map), 8));
}

}  // namespace

std::optional<Declined> add_folding(Plan& plan, Map map, std::optional<Map> ending) {
  std::vector<Dims*> strides = map.all_strides();
  if (ending) std::ranges::copy(ending->all_strides(), std::back_inserter(strides));
  collapse(map.dims, strides);
  strides.push_back(&map.dims);
  if (map.dims.size() == 1) {
    for (Dims* list : strides) list->insert(0, list == &map.dims ? 1 : 0);
  }
  size_t last = map.outputs.size() - 1;
  while (!map.reduced_by[last]) --last;
  const std::optional<int> found = folded_axis(map.dims, map.outputs[last]);
  if (!found) return Declined{"its reduction has one value for each result"};
  const bool along_rows = *found == map.dims.size() - 1;
  const int axis = map.dims.size() - (along_rows ? 1 : 2);
  for (Dims* list : strides) std::swap((*list)[*found], (*list)[axis]);

  const int width = choose_width(plan, map);
  int total_bytes = 0;
  std::vector<Problem> totals;
  stage_reductions(map, plan.scratchpad(), totals, [&](size_t output) {
    total_bytes += (along_rows ? 1 : width) * size_of(type_of(map.domain));
    return map.outputs[output].strides[axis] == 0 && total_bytes <= kMostTotalBytes;
  });
  if (!map.has_reductions()) return Declined{"it folds none of the reductions"};

  const int unroll = std::clamp(affordable_elements(map) / width, 1, 4);
  const Spread spread(facts_of(plan), map.dims, along_rows, width, unroll);
  Dims parts = map.dims;
  parts[axis] = spread.parts();
  for (size_t output = 1; output < map.outputs.size(); ++output) {
    if (!map.reduced_by[output]) continue;
    Map epilogue = ending && output + 1 == map.outputs.size() ? *ending : epilogue_of_total(map, output);
    make_foldable(map, output, epilogue);
    if (!are_totals(parts, epilogue))
      totals.push_back(fold_into_parts(map, output, parts, std::move(epilogue), plan.scratchpad()));
  }

  KernelBuilder kernel(plan, map);
  kernel.access_by_rows(width);
  kernel.set_loop(spread.counted, width);
  const int fast_threads = along_rows ? spread.lanes : kThreads / spread.lanes;
  kernel.launch(
      map::map_reduce_kernel, {.along_rows = along_rows, .unroll = unroll},
      {.lines = spread.counted.product(),
       .steps = spread.steps,
       .steps_per_part = spread.steps_per_part,
       .blocks_per_part = spread.blocks_per_part,
       .fast_threads_shift = std::countr_zero(static_cast<unsigned>(fast_threads))},
      // Left to itself, the compiler for sm_100 spills.
      {spread.blocks_per_part * spread.parts(), kThreads, facts_of(plan).architecture >= 100 ? 2 : 0},
      text(along_rows ? "along" : "across", " rows, ", unroll, " runs of ", width, ", ", spread.lanes,
           " lanes x ", spread.parts(), " blocks for each"));
  add_totals(plan, totals);
  return std::nullopt;
}

}  // namespace fuseprim::impl::gpu
