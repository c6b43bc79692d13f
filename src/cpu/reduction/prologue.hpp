#pragma once

#include "cpu/expression/block.hpp"

namespace fuseprim::impl::cpu {

// A reduction's pre-ops, with the axes that tell outputs apart and those of their values in separate loops.
// Its dst is an index view that lies as src does.
struct SplitPrologue {
  SplitPrologue(Map given, const Dims& kept_dims);

  // Gives pieces in a buffer with dense rows. The axes are the kept ones and then the reduced ones, and two
  // of them make a piece's rows and columns.
  BlockMap reader(const Dims& kept_dims, int row_axis, int column_axis, TileShape largest) const;

  Map map;  // with its strides along the kept axes
  Dims reduced_dims;
  std::vector<Dims> reduced_strides;  // in the order of map.all_strides()
};

}  // namespace fuseprim::impl::cpu
