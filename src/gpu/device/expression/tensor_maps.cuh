// The second parameter of a kernel that may use TMA.
#pragma once

#include "ptx/tma.cuh"

template <int kCount>
struct TensorMapList {
  TensorMap at[kCount];

  const TensorMap& operator[](TensorMapId id) const { return at[static_cast<int>(id)]; }
};
template <>
struct TensorMapList<0> {};

using TensorMaps = TensorMapList<kLoop.tensor_maps>;
