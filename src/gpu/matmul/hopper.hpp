#pragma once

#include "gpu/matmul/candidates.hpp"
#include "gpu/matmul/hopper_kernel.hpp"

namespace fuseprim::impl::gpu {

struct NamedHopperTile {
  const char* name;
  HopperTile tile;
};

constexpr auto kHopperTiles = std::to_array<NamedHopperTile>({
    {"hopper_128x256", {.slabs = 1, .columns = 256, .take_turns = false, .cluster_size = 2}},
    {"hopper_128x192", {.slabs = 1, .columns = 192, .take_turns = false, .cluster_size = 2}},
    {"hopper_128x128", {.slabs = 2, .columns = 128, .take_turns = true, .cluster_size = 2}},
    {"hopper_64x128", {.slabs = 1, .columns = 128, .take_turns = true, .cluster_size = 1}},
    {"hopper_128x64", {.slabs = 2, .columns = 64, .take_turns = true, .cluster_size = 1}},
    {"hopper_64x64", {.slabs = 1, .columns = 64, .take_turns = true, .cluster_size = 1}},
});

// Microseconds for `tiles` tiles of depth `k`, whose factors take `read_bytes` from memory.
double hopper_kernel_time(const DeviceFacts& device, const HopperTile& tile, int64_t tiles, DataType type,
                          int64_t k, double read_bytes, const Epilogue& epilogue, double copying_share = 1);

// Our own kernel for Hopper's tensor cores, with any epilogue inside: one candidate for each shape of tile.
std::vector<MatmulCandidate> hopper_candidates(Gpu& gpu);

}  // namespace fuseprim::impl::gpu
