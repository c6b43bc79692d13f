#include "cpu/expression/folds.hpp"

#include "cpu/expression/map.hpp"

namespace fuseprim::impl::cpu {
namespace {

// Takes values over `dims` into running totals.
Problem merge_of(fuseprim_reduction_alg_t alg, const Dims& dims, const View& values, const View& totals,
                 Domain domain) {
  Map merging(dims, totals, domain);
  merging.append(alg == fuseprim_reduction_sum       ? fuseprim_binary_add
                 : alg == fuseprim_reduction_product ? fuseprim_binary_mul
                 : alg == fuseprim_reduction_min     ? fuseprim_binary_min
                                                     : fuseprim_binary_max,
                 merging.load(totals));
  return total_of(alg, values, std::move(merging));
}

}  // namespace

Dims dims_of_totals(Dims dims, const View& output) {
  for (int axis = 0; axis < dims.size(); ++axis) dims[axis] = output.strides[axis] == 0 ? 1 : dims[axis];
  return dims;
}

std::vector<Problem> start_folds(Plan& plan, Map& map) {
  std::vector<Problem> totals;
  stage_reductions(map, plan.scratchpad(), totals, [&](size_t output) {
    return uses_of_each(map.dims, map.outputs[output].strides) >= kFewestFolded;
  });
  std::vector<Map> starts;
  for (size_t output = 1; output < map.outputs.size(); ++output) {
    if (!map.reduced_by[output]) continue;
    const Dims dims = dims_of_totals(map.dims, map.outputs[output]);
    Map ending = epilogue_of_total(map, output);
    make_foldable(map, output, ending);
    totals.push_back(fold_into_parts(map, output, dims, std::move(ending), plan.scratchpad()));
    starts.push_back(neutral_values(map, output, dims, map.outputs[output]));
  }
  if (!starts.empty()) add_maps(plan, "starting totals", std::move(starts));
  return totals;
}

bool dst_holds_all(Map map) {
  ScratchpadLayout unused;
  std::vector<Problem> totals;
  stage_reductions(map, unused, totals);
  return map.outputs.size() == 1;
}

PartialTotals::PartialTotals(Plan& plan, Map& map, const Dims& task_sizes) : task_sizes_(task_sizes) {
  const DataType type = type_of(map.domain);
  std::vector<Map> starts;
  for (size_t output = 1; output < map.outputs.size(); ++output) {
    const std::optional<fuseprim_reduction_alg_t> alg = map.reduced_by[output];
    if (!alg) continue;
    const View totals = map.outputs[output];
    const Dims kept = dims_of_totals(map.dims, totals);
    Dims parts = kept;
    for (int axis = 0; axis < parts.size(); ++axis)
      parts[axis] = totals.strides[axis] == 0 ? ceil_div(map.dims[axis], task_sizes[axis]) : 1;
    // Threads share no cache line.
    const int64_t pitch = round_up(kept.product(), kGroup);
    if (parts.product() == 1) {
      part_strides_.emplace_back();
    } else if (2 * parts.product() * pitch > map.dims.product()) {
      map.outputs[output] = reserve_like(plan.scratchpad(), map.dims, type, map.dst());
      map.reduced_by[output].reset();
      merges_.push_back(merge_of(*alg, map.dims, map.outputs[output], totals, map.domain));
    } else {
      ScratchpadLayout unused;
      View all = reserve_like(unused, kept, type, map.dst());
      all.offset = plan.scratchpad().reserve(parts.product() * pitch * size_of(type));
      map.outputs[output] = all;
      Dims& strides = part_strides_.emplace_back(row_major_strides(parts));
      Dims dims = kept;
      for (int axis = 0; axis < dims.size(); ++axis) {
        strides[axis] *= parts[axis] == 1 ? 0 : pitch;
        all.strides[axis] += strides[axis];
        dims[axis] *= parts[axis];
      }
      starts.push_back(neutral_values(map, output, dims, all));
      merges_.push_back(merge_of(*alg, dims, all, totals, map.domain));
    }
  }
  if (!starts.empty()) add_maps(plan, "starting parts", std::move(starts));
}

Dims PartialTotals::task_at(const Dims& origin) const {
  Dims task;
  for (int axis = 0; !merges_.empty() && axis < origin.size(); ++axis)
    task.push_back(origin[axis] / task_sizes_[axis]);
  return task;
}

}  // namespace fuseprim::impl::cpu
