#include "gpu/matmul/hopper_folds.hpp"

namespace fuseprim::impl::gpu {
namespace {

// Each takes registers from the accumulators' neighbours.
constexpr int kMostFolds = 3;

bool ignores(const View& output, int first_axis, int end_axis) {
  return std::none_of(output.strides.begin() + first_axis, output.strides.begin() + end_axis,
                      std::identity{});
}

}  // namespace

HopperFolds::HopperFolds(Plan& plan, Map& epilogue, const HopperTile& tile, const HopperWalk& walk, int width,
                         int64_t tiles_across) {
  if (!epilogue.has_reductions()) return;
  const int inner = epilogue.dims.size() - 1;
  const int first_row_axis = inner - walk.shape.row_axes;
  int count = 0;
  bool vary_by_column_alone = true;
  stage_reductions(epilogue, plan.scratchpad(), totals, [&](size_t number) {
    const View& output = epilogue.outputs[number];
    const bool folds_rows = ignores(output, first_row_axis, inner);
    if (epilogue.domain != Domain::f32 || width == 1 || count == kMostFolds ||
        (!folds_rows && output.strides[inner] != 0))
      return false;
    ++count;
    vary_by_column_alone = vary_by_column_alone && ignores(output, 0, inner);
    return true;
  });

  const int64_t most = facts_of(plan).multiprocessors / tile.cluster_size;
  const int64_t clusters = most - most % tiles_across;
  if (count > 0 && walk.goes_across && vary_by_column_alone && 20 * clusters >= 19 * most &&
      walk.tiles > 2 * most)
    keeping_clusters = clusters;

  for (size_t number = 1; number < epilogue.outputs.size(); ++number) {
    if (!epilogue.reduced_by[number]) continue;
    Map ending = epilogue_of_total(epilogue, number);
    make_foldable(epilogue, number, ending);
    Dims& parts = ending.dims;
    const bool folds_rows = ignores(ending.dst(), first_row_axis, inner);
    if (!folds_rows) {
      parts[inner] = ceil_div(parts[inner], hopper::kBandColumns);
    } else {
      const int64_t rows = parts.first(inner).product() / parts.first(first_row_axis).product();
      std::fill(parts.begin() + (keeping_clusters != 0 ? 0 : first_row_axis), parts.begin() + inner, 1);
      parts[inner - 1] =
          4 * (keeping_clusters != 0 ? clusters / tiles_across * tile.cluster_size * hopper::kConsumers
                                     : ceil_div(rows, tile.slabs * hopper::kSlabRows));
    }
    access.push_back(folds_rows ? Access::columns : Access::broadcast);
    epilogue.outputs[number] = plan.scratchpad().reserve(parts, fuseprim_f32);
    totals.push_back(total_of(epilogue.reduced_by[number].value_or(fuseprim_reduction_sum),
                              epilogue.outputs[number], std::move(ending)));
  }
}

void HopperFolds::set_access(KernelBuilder& kernel) const {
  auto next = access.begin();
  for (Tensor& tensor : kernel.tensors()) {
    if (tensor.fold != Fold::none) tensor.access = *next++;
  }
}

}  // namespace fuseprim::impl::gpu
