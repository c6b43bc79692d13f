#include "cpu/reduction/prologue.hpp"

#include <utility>

namespace fuseprim::impl::cpu {

SplitPrologue::SplitPrologue(Map given, const Dims& kept_dims) : map(std::move(given)) {
  const std::vector<Dims*> tensors = map.all_strides();
  reduced_strides.resize(tensors.size());
  for (int axis = 0; axis < kept_dims.size(); ++axis) {
    if (kept_dims[axis] != 1) continue;
    reduced_dims.push_back(map.dims[axis]);
    for (size_t tensor = 0; tensor < tensors.size(); ++tensor)
      reduced_strides[tensor].push_back(std::exchange((*tensors[tensor])[axis], 0));
  }
  std::vector<Dims*> lists(tensors.size());
  for (size_t tensor = 0; tensor < lists.size(); ++tensor) lists[tensor] = &reduced_strides[tensor];
  collapse(reduced_dims, lists);
}

BlockMap SplitPrologue::reader(const Dims& kept_dims, int row_axis, int column_axis,
                               TileShape largest) const {
  Map whole = map;
  for (size_t tensor = 0; Dims* strides : whole.all_strides()) {
    *strides = joined(*strides, reduced_strides[tensor++]);
    *strides = joined(*strides, {(*strides)[row_axis], (*strides)[column_axis]});
  }
  // Only the last two sizes shape the tiles. The others tell whether the tensors are likely to be cached.
  Dims dims = joined(kept_dims, reduced_dims);
  dims[row_axis] = ceil_div(dims[row_axis], largest.rows);
  dims[column_axis] = ceil_div(dims[column_axis], largest.columns);
  whole.dims = joined(dims, {largest.rows, largest.columns});
  whole.dst() = {.slot = kBlockSlot,
                 .type = type_of(map.domain),
                 .strides = joined(Dims::filled(dims.size(), 0), {largest.columns, 1})};
  return {whole, {.is_steady = true}};
}

}  // namespace fuseprim::impl::cpu
