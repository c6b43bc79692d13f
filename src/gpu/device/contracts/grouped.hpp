#pragma once

#include "contracts/hopper.hpp"
#include "contracts/quantized.hpp"

// The gradients of a grouped product. The loop is over the result, whose first axis is the groups.
namespace fuseprim::impl::gpu::grouped {

using namespace hopper;
using quantized::GroupLimits;
using quantized::GroupTensors;

// The result's rows are the columns of a, and its columns those of b. Both are dense along those.
struct GroupsConfig {
  GroupTensors groups;
};
struct GradientArguments {
  Count a_pitch, b_pitch;
  GroupLimits groups;
};
FP_CONTRACT(grouped, hopper_gradient, Joined<Config, GroupsConfig>,
            Joined<TileCounts, TileOrder, GradientArguments>);

inline constexpr int kMmaSide = 128;  // of a tile
inline constexpr int kMmaThreads = 128;
inline constexpr int kMmaPitch =
    kMmaSide + 8;  // of a finished tile's rows in shared memory, which spreads banks

struct MmaConfig {
  Tensor a, b;
  Gathered gathered;
  int rows_at_once;  // that a thread finishes
};
struct MmaArguments {
  Count rows;
};
FP_CONTRACT(grouped, mma_gradient, Joined<MmaConfig, GroupsConfig>, Joined<MmaArguments, GradientArguments>);

struct SumsConfig {
  Tensor terms;
  int lanes, vector;  // a block takes so many loads of so many columns from each row
};
struct SumsArguments {
  Count pitch;
  GroupLimits groups;
};
FP_CONTRACT(grouped, group_sums, Joined<SumsConfig, GroupsConfig>, SumsArguments);

}  // namespace fuseprim::impl::gpu::grouped
