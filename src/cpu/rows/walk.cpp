#include "cpu/rows/walk.hpp"

#include "cpu/expression/folds.hpp"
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
      takes_sums((!problem.has_given_statistics && problem.operation != RowsOperation::identity) ||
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

  totals = stage_reductions(problem, plan.scratchpad(), [&](const View& output, bool is_of_prologue) {
    return folds_by_row(output, is_of_prologue) ||
           uses_of_each(problem.epilogue.dims, output.strides) >= kFewestFolded * runs;
  });
  choose_runs();
  const std::vector<Dims> part_strides = plan_folds(problem.epilogue, false, plan.scratchpad());
  if (problem.prologue) {
    std::vector<Dims> prologue_parts = plan_folds(*problem.prologue, true, plan.scratchpad());
    stored_source = take_stored_source(*problem.prologue);
    storing_prologue = prologue_of(problem, std::move(prologue_parts));
    RowsProblem repeated = problem;
    repeated.drop_prologue_stores();
    prologue = prologue_of(repeated);
  }

  constexpr int64_t kLongestJoined = 16 << 10;  // as many values as are summed in their own type elsewhere
  joins_cells = cells_per_row > 1 && !prologue && !cells_are_columns && tiles.product() == 1 &&
                src.pitch() == tile_values && cells_per_row * tile_values <= kLongestJoined;

  const View& dst = problem.epilogue.dst();
  const bool sweeps_into_dst =
      dst.type == (storage == Storage::plain ? type_of(domain) : problem.src.type) && dst.strides.back() == 1;
  if (problem.quantizer) {
    quantizer.emplace(*this, *problem.quantizer);
    fetches_dst = false;
  }
  if (!problem.epilogue.is_bare() || (!sweeps_into_dst && !quantizer)) {
    // An epilogue stores in bursts. Fetching for those from the last-level cache only pays with AVX-512.
    const bool is_steady = is_cached && target() != Target::avx512;
    fetches_dst = !is_steady && dst.type == problem.src.type && dst.strides.back() == 1;
    Map map = problem.epilogue.reading(tile_buffer());
    if (dst.is_index()) map.dst() = tile_buffer();
    epilogue.emplace(map, BlockMap::Options{.is_steady = is_steady, .part_strides = part_strides});
  }
  if (slices > 1 && takes_sums)
    slice_totals_offset =
        plan.scratchpad().reserve({blocks.product(), slices, 3, block_cells}, fuseprim_f64).offset;
  if (problem.has_parameter_gradients()) reserve_parameter_sums(plan.scratchpad());
}

// Such totals belong to one task. For any others, each run has a part.
bool RowsWalk::folds_by_row(const View& output, bool is_of_prologue) const {
  // A total takes one term after another: a tile's along rows, and a single value down columns.
  const int64_t most_values = cells_are_columns ? 1 << 12 : 1 << 20;
  return !is_of_prologue && slices == 1 && values_per_cell <= most_values &&
         problem.is_constant_in_rows(output);
}

// Where the sums of a run are small, more runs keep each one short, and so its rounding error low.
void RowsWalk::choose_runs() {
  constexpr int64_t kTermsPerRun = 1024;
  constexpr int64_t kSmallSums = 64 << 10;
  const Dims& dims = problem.epilogue.dims;
  int64_t sums = sums_over_cells() ? values_per_cell : 0;
  int64_t terms = sums_over_cells() ? dims.product() / values_per_cell : 0;
  const auto count = [&](const Map& map, bool is_prologue) {
    for (size_t output = 1; output < map.outputs.size(); ++output) {
      if (!map.reduced_by[output] || folds_by_row(map.outputs[output], is_prologue)) continue;
      const int64_t uses = uses_of_each(dims, map.outputs[output].strides);
      sums += round_up(dims.product() / uses, kGroup);
      terms = std::max(terms, uses);
    }
  };
  count(problem.epilogue, false);
  if (problem.prologue) count(*problem.prologue, true);
  if (sums == 0) return;
  runs *= std::max<int64_t>(
      std::min({terms / kTermsPerRun, kSmallSums / sums, blocks.product() * slices}) / runs, 1);
}

std::vector<Dims> RowsWalk::plan_folds(Map& map, bool is_prologue, ScratchpadLayout& scratchpad) {
  std::vector<Dims> part_strides;
  for (size_t output = 1; output < map.outputs.size(); ++output) {
    if (!map.reduced_by[output]) continue;
    const bool by_row = folds_by_row(map.outputs[output], is_prologue);
    const PartialSums sums = reserve_partial_sums(
        scratchpad, by_row ? problem.dims_of_rows() : dims_of_totals(map.dims, map.outputs[output]),
        by_row ? 1 : runs, map.domain);
    totals.emplace_back(fold_into_sums(map, output, sums));
    part_strides.push_back(by_row ? Dims{} : Dims{sums.part_stride});
    View all = sums.first_part;
    all.strides = {1};
    starts.push_back(neutral_values(map, output, {sums.parts * sums.part_stride}, all));
  }
  return part_strides;
}

View RowsWalk::tile_buffer() const {
  const Dims strides = joined(Dims::filled(problem.epilogue.dims.size() - 2, 0),
                              {shape_of(block_cells, tile_values).columns, 1});
  return {.slot = kBlockSlot, .type = type_of(problem.epilogue.domain), .strides = strides};
}

// Where rows are read once and the pre-ops end in a store of t's own type, a buffer would only be a second
// copy.
std::optional<View> RowsWalk::take_stored_source(Map& map) const {
  for (size_t output = 1; tiles.product() == 1 && output < map.outputs.size(); ++output) {
    const View view = map.outputs[output];
    if (map.reduced_by[output] || map.stored[output] != map.t() || view.type != type_of(map.domain) ||
        view.strides.back() != 1)
      continue;
    map.drop_output(output);
    return view;
  }
  return std::nullopt;
}

BlockMap RowsWalk::prologue_of(const RowsProblem& given, std::vector<Dims> part_strides) const {
  Map map = given.prologue.value_or(Map{});
  map.dims = given.epilogue.dims;
  map.dst() = stored_source.value_or(tile_buffer());
  return BlockMap(map.reading(given.source()),
                  {.is_steady = is_cached, .part_strides = std::move(part_strides)});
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
    case RowsOperation::identity:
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

  for (PartialSums& sums : parameter_sums)
    sums = reserve_partial_sums(scratchpad, dims, sums_over_cells() ? runs : 1, problem.epilogue.domain);
}

}  // namespace fuseprim::impl::cpu
