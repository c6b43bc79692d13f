#include "cpu/rows/walk.hpp"

#include "common/totals.hpp"
#include "cpu/kernels/target.hpp"
#include "cpu/runtime/indexing.hpp"

namespace fuseprim::impl::cpu {

StatisticWriter::StatisticWriter(const View& view, const RowsTiling& tiling)
    : view_(view),
      map_(conversion({1, tiling.block_cells},
                      {.slot = 0, .type = type_of(tiling.problem.epilogue.domain), .strides = {0, 1}},
                      {.slot = 1, .type = view.type, .strides = {0, view.strides[tiling.cell_axis]}})) {}

void StatisticWriter::write(Slots slots, const Dims& first_row, int64_t count, const void* values) const {
  void* const ends[] = {const_cast<void*>(values), address_at(view_, slots, first_row)};
  map_.run(ends, {}, {1, count});
}

RowsWalk::RowsWalk(const RowsProblem& given, Plan& plan)
    : RowsTiling(given, threads_of(plan)),
      is_weighted(!problem.has_channels && (problem.weights || problem.bias)),
      keeps_exponentials(problem.operation == RowsOperation::softmax && tiles.product() == 1),
      takes_sums(!problem.has_given_statistics ||
                 (problem.has_parameter_gradients() && problem.has_channels)),
      last_sweep(choose_last_sweep()),
      storage(choose_storage()),
      is_cached(problem.epilogue.dims.product() * size_of(problem.src.type) < kSteadyBytes / 2),
      fetches_dst(!is_cached),
      logarithm(eltwise_kernel(problem.epilogue.domain, fuseprim_eltwise_log)),
      src(tiles_of(problem.src, storage)),
      runs(std::min<int64_t>(blocks.product() * slices, planned_threads)) {
  const Domain domain = problem.epilogue.domain;
  for (int sweep = 0; sweep <= static_cast<int>(Sweep::weighted_fixed_gradient); ++sweep)
    kernels.push_back(sweep_kernel(domain, storage, static_cast<Sweep>(sweep), cells_are_columns));

  if (problem.diff_dst) diff_dst = tiles_of(*problem.diff_dst, storage);
  if (problem.weights) weights = is_weighted ? tiles_of(*problem.weights) : cells_of(*problem.weights);
  if (problem.bias) bias = is_weighted ? tiles_of(*problem.bias) : cells_of(*problem.bias);
  if (problem.is_backward() || problem.has_given_statistics) {
    if (problem.mean) given_mean = cells_of(*problem.mean);
    if (problem.variance) given_variance = cells_of(*problem.variance);
  } else {
    if (problem.mean) mean.emplace(*problem.mean, *this);
    if (problem.variance) variance.emplace(*problem.variance, *this);
  }

  plan_reductions(plan.scratchpad());
  if (problem.prologue) {
    storing_prologue = prologue_of(problem);
    RowsProblem repeated = problem;
    repeated.drop_prologue_stores();
    prologue = prologue_of(repeated);
  }

  constexpr int64_t kLongestJoined = 16 << 10;  // as many values as are summed in their own type elsewhere
  joins_cells = cells_per_row > 1 && !prologue && !cells_are_columns && tiles.product() == 1 &&
                src.pitch() == tile_values && cells_per_row * tile_values <= kLongestJoined;

  const View& dst = problem.epilogue.dst();
  if (!problem.epilogue.is_bare() ||
      dst.type != (storage == Storage::plain ? type_of(domain) : problem.src.type) ||
      dst.strides.back() != 1) {
    // An epilogue stores in bursts. Fetching for those from the last-level cache only pays with AVX-512.
    const bool is_steady = is_cached && target() != Target::avx512;
    fetches_dst = !is_steady && dst.type == problem.src.type && dst.strides.back() == 1;
    Map map = problem.epilogue.reading(tile_buffer());
    if (dst.is_index()) map.dst() = tile_buffer();
    epilogue.emplace(map, BlockMap::Options{.is_steady = is_steady});
  }
  if (slices > 1 && takes_sums)
    slice_totals_offset =
        plan.scratchpad().reserve({blocks.product(), slices, 3, block_cells}, fuseprim_f64).offset;
  if (problem.has_parameter_gradients()) reserve_parameter_sums(plan.scratchpad());
}

void RowsWalk::plan_reductions(ScratchpadLayout& scratchpad) {
  // A total takes one term after another: a tile's along rows, and a single value down columns.
  const int64_t most_values = cells_are_columns ? 1 << 12 : 1 << 20;
  totals =
      stage_reductions(problem, scratchpad, /*folds_rows=*/slices == 1 && values_per_cell <= most_values);
  Map& map = problem.epilogue;
  for (size_t output = 1; output < map.outputs.size(); ++output) {
    if (!map.reduced_by[output]) continue;
    Map ending = epilogue_of_total(map, output);
    make_foldable(map, output, ending);
    totals.push_back(fold_into_parts(map, output, problem.dims_of_rows(), std::move(ending), scratchpad));
    starts.push_back(neutral_values(map, output, problem.dims_of_rows(), map.outputs[output]));
  }
}

View RowsWalk::tile_buffer() const {
  const Dims strides = joined(Dims::filled(problem.epilogue.dims.size() - 2, 0),
                              {shape_of(block_cells, tile_values).columns, 1});
  return {.slot = kBlockSlot, .type = type_of(problem.epilogue.domain), .strides = strides};
}

BlockMap RowsWalk::prologue_of(const RowsProblem& given) const {
  Map map = given.prologue.value_or(Map{});
  map.dims = given.epilogue.dims;
  map.dst() = tile_buffer();
  return BlockMap(map.reading(given.source()), {.is_steady = is_cached});
}

Storage RowsWalk::choose_storage() const {
  const auto is_like_src = [&](const View& view) {
    return view.type == problem.src.type && view.strides.back() == 1;
  };
  return !problem.prologue && is_like_src(problem.src) && is_like_src(problem.diff_dst.value_or(problem.src))
             ? storage_of(problem.src.type, problem.epilogue.domain)
             : Storage::plain;
}

Sweep RowsWalk::choose_last_sweep() const {
  switch (problem.operation) {
    case RowsOperation::softmax: return keeps_exponentials ? Sweep::scale : Sweep::softmax;
    case RowsOperation::log_softmax: return Sweep::log_softmax;
    case RowsOperation::normalization: return is_weighted ? Sweep::weighted_normalize : Sweep::normalize;
    case RowsOperation::softmax_backward: return Sweep::softmax_gradient;
    case RowsOperation::log_softmax_backward: return Sweep::log_softmax_gradient;
    case RowsOperation::normalization_backward: break;
  }
  if (problem.has_given_statistics)
    return is_weighted ? Sweep::weighted_fixed_gradient : Sweep::fixed_gradient;
  return is_weighted ? Sweep::weighted_gradient : Sweep::gradient;
}

void RowsWalk::reserve_parameter_sums(ScratchpadLayout& scratchpad) {
  Dims dims = problem.epilogue.dims;
  for (int axis = 0; axis < dims.size(); ++axis) {
    if (problem.is_value_axis(axis) != sums_over_cells()) dims[axis] = 1;
  }
  if (sums_over_cells()) {
    // Where sums are small, more runs keep each one short, and so its rounding error low.
    constexpr int64_t kCellsPerRun = 1024;
    constexpr int64_t kSmallSums = 64 << 10;
    const int64_t cells = problem.epilogue.dims.product() / values_per_cell;
    runs *= std::max<int64_t>(std::min(cells / kCellsPerRun, kSmallSums / values_per_cell) / runs, 1);
  }
  for (PartialSums& sums : parameter_sums)
    sums = reserve_partial_sums(scratchpad, dims, sums_over_cells() ? runs : 1, problem.epilogue.domain);
}

}  // namespace fuseprim::impl::cpu
