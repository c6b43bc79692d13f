// The groups of rows of a grouped product, and the rows of src that they take.
#pragma once

#include "expression/loop.cuh"
#include "values/ends.cuh"

template <GroupTensors kOf>
struct RowGroups {
  const Loop& loop;
  const GroupLimits& limits;

  // An absent tensor has a floating-point type.
  template <Tensor kTensor>
  using Integer = Either<kSame<TypeOf<kTensor.type>, s64>, s64, s32>;

  Ends<Integer<kOf.ends>> ends() const {
    return {loop.address<kOf.ends, Integer<kOf.ends>>(), loop.strides[kOf.ends.number][kRank - 1],
            static_cast<int>(limits.count), limits.ends};
  }
  // Any whole warps may call it; one does the work.
  void check(int warp = 0) const {
    if (kOf.ends && blockIdx.x == 0 && threadIdx.x / kWarp == warp)
      ends().check(loop.address<kOf.bad_index>());
  }

  Integer<kOf.indices> index_at(Index row) const {
    return loop
        .address<kOf.indices, Integer<kOf.indices>>()[row * loop.strides[kOf.indices.number][kRank - 1]];
  }
  // A bad index is reported, and gives the first row.
  Index checked(s64 index) const {
    return larger<Index>(checked_place(index, limits.indices, loop.address<kOf.bad_index>()), 0);
  }
  Index src_row(Index row) const { return kOf.indices ? checked(index_at(row)) : row; }
};
