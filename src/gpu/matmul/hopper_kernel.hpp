#pragma once

#include "gpu/device/contracts/hopper.hpp"
#include "gpu/kernel/builder.hpp"
#include "gpu/matmul/operand.hpp"

namespace fuseprim::impl::gpu {

using HopperTile = hopper::TileShape;

// Makes as much of the batch more rows as the operands allow. Returns how many of the epilogue's axes the
// rows then span.
int merge_batch(Operands& operands, Map& epilogue, int64_t k);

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
  hopper::FeedShape feed{};
};

// Adds what else a kernel's contract has, and launches it.
using HopperLaunch = std::function<void(KernelBuilder&, const hopper::Config&, const hopper::TileCounts&,
                                        const Grid&, const std::string& details)>;

// For a contract that only adds arguments.
template <class Own>
HopperLaunch launching(const Contract<hopper::Config, Joined<hopper::TileCounts, Own>>& contract,
                       const std::type_identity_t<Own>& own) {
  return [=](KernelBuilder& kernel, const hopper::Config& config, const hopper::TileCounts& counts,
             const Grid& grid,
             const std::string& details) { kernel.launch(contract, config, {counts, own}, grid, details); };
}

// Of src, only the type, the lines and the denser direction count. `k` is the length of the weights' lines.
std::optional<Declined> add_hopper_tiles(Plan& plan, const HopperLaunch& launch, HopperTile tile,
                                         const Operands& operands, int64_t k, Map epilogue,
                                         const HopperWalk& walk);

// The box holds `tile_lines`, or half a box if a cluster has `shared` it.
TensorMapLayout tensor_map_of(const MatrixOperand& operand, const Dims& batch, int64_t k, int tile_lines,
                              bool shared);
// For device/kernels/hopper/batched_tiles.cuh.
hopper::TileOrder order_tiles(const HopperTile& tile, const Operands& operands, bool goes_across);

// TMA can read the operands, which have the epilogue's batch dimensions.
std::optional<Declined> add_hopper_kernel(Plan& plan, HopperTile tile, Operands operands, int64_t k,
                                          Map epilogue);

}  // namespace fuseprim::impl::gpu
