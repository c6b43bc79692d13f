#pragma once

#include "gpu/device/contracts/hopper.hpp"
#include "gpu/kernel/builder.hpp"
#include "gpu/matmul/operand.hpp"

namespace fuseprim::impl::gpu {

using HopperTile = hopper::TileShape;

// Whether TMA can read an operand as it lies.
bool suits_tma(const Plan& plan, const MatrixOperand& operand, int64_t k);

// Whether shared memory has about the room for all of a tile's stages, so that a block can load its weights
// once.
bool could_keep_weights(const HopperTile& tile, int64_t stages);

// How a kernel on device/kernels/hopper/persistent.cuh finds its tiles, and their boxes of src.
struct HopperWalk {
  int64_t tiles;           // counting a cluster's as one
  int64_t weights_period;  // tiles this far apart have the same weights; 0 if no such distance is known
  TensorMapLayout src;     // with a whole tile's box
  Dims weights_batch;
  int64_t stages;
  int64_t stages_per_tap = stages;
  hopper::WalkShape shape{};
  bool goes_across = false;  // one tile follows another along a row
};

template <class Own>
using HopperContract = Contract<hopper::Config, Joined<hopper::TileCounts, Own>>;

// Of src, only the type, the lines and the denser direction count. `k` is the length of the weights' lines.
template <class Own>
std::optional<Declined> add_hopper_tiles(Plan& plan, const HopperContract<Own>& contract,
                                         const Own& arguments, HopperTile tile, const Operands& operands,
                                         int64_t k, Map epilogue, const HopperWalk& walk);

// TMA can read the operands, which have the epilogue's batch dimensions.
std::optional<Declined> add_hopper_kernel(Plan& plan, HopperTile tile, Operands operands, int64_t k,
                                          Map epilogue);

}  // namespace fuseprim::impl::gpu
