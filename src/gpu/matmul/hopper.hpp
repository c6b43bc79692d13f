#pragma once

#include "gpu/matmul/candidates.hpp"
#include "gpu/matmul/hopper_kernel.hpp"

namespace fuseprim::impl::gpu {

struct NamedHopperTile {
  const char* name;
  HopperTile tile;
};

constexpr auto kHopperTiles = std::to_array<NamedHopperTile>({
    {"hopper_128x256", {.slabs = 1, .columns = 256, .is_ping_pong = false, .cluster_size = 2}},
    {"hopper_128x192", {.slabs = 1, .columns = 192, .is_ping_pong = false, .cluster_size = 2}},
    {"hopper_128x128", {.slabs = 2, .columns = 128, .is_ping_pong = true, .cluster_size = 2}},
    {"hopper_64x128", {.slabs = 1, .columns = 128, .is_ping_pong = true, .cluster_size = 1}},
    {"hopper_128x64", {.slabs = 2, .columns = 64, .is_ping_pong = true, .cluster_size = 1}},
    {"hopper_64x64", {.slabs = 1, .columns = 64, .is_ping_pong = true, .cluster_size = 1}},
});

struct HopperWork {
  int64_t tiles;
  DataType type;
  int64_t k;
  double read_bytes;  // that the operands take from memory
  double loading_share = 1;
  double multiplied_share = 1;    // of the stages' depth
  double least_stage_cycles = 0;  // that TMA needs to fill one
};
// What TMA takes for each of a box's lines, if they start this far apart and so not on cache lines; else 0.
double unaligned_line_cycles(int64_t pitch_bytes);

// In microseconds.
double hopper_kernel_time(const DeviceFacts& device, const HopperTile& tile, const HopperWork& work,
                          const Map& epilogue);

// Our own kernel for Hopper's tensor cores, with any epilogue inside: one candidate for each shape of tile.
std::vector<Candidate<MatmulProblem>> hopper_candidates(int factors);
// The same for f8 with scales in blocks.
std::vector<Candidate<QuantizedMatmulProblem>> hopper_scaled_candidates();

}  // namespace fuseprim::impl::gpu
