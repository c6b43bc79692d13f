#pragma once

#include "base/contract.hpp"

namespace fuseprim::impl::gpu::hopper {

inline constexpr int kStageDepthBytes = 128;
inline constexpr int kStepBytes = 32;  // the depth of one instruction
inline constexpr int kStageSteps = kStageDepthBytes / kStepBytes;
inline constexpr int kSlabRows = 64;
inline constexpr int kConsumers = 2;
inline constexpr int kMostRank = 5;  // of a tensor map

// A warp finishes one band of its accumulator at a time. In shared memory its rows are padded.
inline constexpr int kBandRows = 8;
inline constexpr int kBandColumns = 64;
inline constexpr int kBandCells = kBandRows * (kBandColumns + 8);

// Scales pass through shared memory a chunk of stages at a time. A stage has one for each row of the tile,
// and then one for each 64 columns.
inline constexpr int kChunkStages = 8;
inline constexpr int kChunks = 2;
inline constexpr int kMostColumnScales = 4;

// f8 products leave the tensor cores in pieces, which are then added up.
enum class Promotion : int {
  plain,
  from_registers,  // all of a stage's pieces share one read of the left operand
  overlapped,      // likewise, and a piece is added while the next is multiplied
};

struct TileShape {
  int slabs;  // of each consumer
  int columns;
  Flag is_ping_pong;  // the consumers alternate between tiles; otherwise each takes half of every tile
  int cluster_size;
  Promotion promotion = Promotion::plain;

  constexpr int rows() const { return (is_ping_pong ? 1 : kConsumers) * slabs * kSlabRows; }
  constexpr int accumulators_per_thread() const { return slabs * columns / 2; }
  constexpr int piece_columns() const {
    return promotion == Promotion::overlapped ? 64 : columns > 192 ? 128 : columns;
  }
  constexpr int scale_ring_bytes() const {
    return kChunks * (16 + 4 * kChunkStages * (rows() + kMostColumnScales));
  }
};
struct EpilogueSchedule {
  int bands_at_once;
  Flag loads_ahead;
  Flag permutes = false;
};
struct RingShape {
  int stages;
  Flag keeps_weights;
};
struct TmaOperand {
  TypeId type;
  Flag along_k;  // dense along K; only 16-bit types may be dense across it
  TensorMapId map;
  TensorMapId edge_map;  // for the last tile, if that is short of lines
  Tensor tensor;         // only for a kernel that repairs its results, or gathers this operand
};
struct ProductConfig {
  TmaOperand a, b;
  // With 2, half of a tile's columns come from a gate's second weights, and give the second results.
  int factors;
  TmaOperand up;
  TypeId accumulator;
  Flag promotes;  // each stage's products are added up outside the tensor cores, which f8 needs
};
// What convolutions add. A result's loop has an axis of groups, axes of phases, row_axes, and the columns.
struct WalkShape {
  int last_steps = kStageSteps;  // those that hold channels, in a tap's last stage
  int im2col_axes = 0;
  int row_axes = 1;
  Flag has_groups = false, has_phases = false;
  Flag stores_by_row = false;  // dst is denser from row to row than along one
  Flag repairs = false;        // weights of zero meet other groups' data
};
// What products with scales along K, and sums over groups of rows, add.
enum class Gathered : int { none, a, b };
struct FeedShape {
  Flag has_scales = false;
  // Each tile has its own depth, and its first stage the odd rest. Edge maps then give a single step.
  Flag is_ragged = false;
  Gathered gathered = Gathered::none;  // its lines along K come by indices, and without TMA

  // Of each thread. Warps that help the producer need more than it does.
  constexpr int producer_registers() const { return has_scales || gathered != Gathered::none ? 40 : 24; }
  constexpr int consumer_registers() const { return (504 - producer_registers()) / kConsumers; }
};
using Config = Joined<TileShape, EpilogueSchedule, RingShape, ProductConfig, WalkShape, FeedShape>;

// These count a cluster's tiles as one.
struct TileCounts {
  Count rows;
  Count stages;  // along K
  Count stages_per_tap;
  Count tiles;
  Count tiles_across_if_kept;  // not 0 if all of a block's tiles have the same columns, and share their folds
};

struct TileOrder {
  Divisor tiles_per_matrix, tiles_per_group;
  Count tiles_down, group_height;
};
// An operand's batch coordinates are the result's times these: 0 where it is broadcast.
struct BatchSteps {
  List<long long, kMostRank> a_steps, b_steps;
};
using MatmulArguments = Joined<TileOrder, BatchSteps>;
FP_CONTRACT(hopper, hopper_matmul, Config, Joined<TileCounts, MatmulArguments>);

// Their strides are over the batch, the blocks of lines, and the blocks along K.
struct ScalesConfig {
  Tensor a_scales, b_scales, up_scales;
};
struct ScaleBlock {
  Divisor lines, stages;
};
struct ScalesArguments {
  ScaleBlock a_block, b_block, up_block;
};
FP_CONTRACT(hopper, hopper_scaled_matmul, Joined<Config, ScalesConfig>,
            Joined<TileCounts, MatmulArguments, ScalesArguments>);

struct ConvolutionArguments {
  Divisor tiles_across, matrices;
  Count tap_pitch;  // in the weights
  List<Divisor, kMostRank - 1> kernel;
  List<Count, kMostRank - 1> strides, dilations, padding;
};
FP_CONTRACT(hopper, hopper_convolution, Config, Joined<TileCounts, ConvolutionArguments>);

struct Im2colArguments {
  List<Divisor, kMostRank - 1> pixels;  // the batch comes first
  List<Divisor, kMostRank - 2> phases;
  List<Count, kMostRank - 2> phase_shifts;
  Count bundle_channels;
  // Only for repairs.
  Divisor group_lines;
  Count group_channels;
  List<Count, kMostRank> data_dims, data_strides;
};
FP_CONTRACT(hopper, hopper_convolution_im2col, Config,
            Joined<TileCounts, Joined<ConvolutionArguments, Im2colArguments>>);

}  // namespace fuseprim::impl::gpu::hopper
