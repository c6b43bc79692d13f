#pragma once

#include "contracts/bad_index.hpp"

namespace fuseprim::impl::gpu::attention {

// A block owns some lines, and walks over the others. Either side has a qk tile, of queries or keys, and a v
// tile, of diff_dst or values.
enum class Pass : int { forward, for_query, for_mask, for_key, for_value, for_key_and_value };

constexpr bool owns_keys(Pass pass) { return pass >= Pass::for_key; }
constexpr bool needs_diff_scores(Pass pass) { return pass != Pass::forward && pass != Pass::for_value; }
// Whether it multiplies the weights by the walked v tiles.
constexpr bool accumulates_v(Pass pass) { return pass == Pass::forward || pass >= Pass::for_value; }
// The values that a split leaves for one row: four for its sums, and then its part of the result.
constexpr long long partial_length(long long columns) { return 4 + (columns + 7) / 8 * 8; }
// Those that the gradient keeps for each row.
constexpr int statistics_length(bool adds_mask) { return adds_mask ? 4 : 2; }

inline constexpr int kMostTrusted = 1024;  // see AttentionBackwardProblem

// See MaskSummary in common/problems/mask_summary.hpp.
inline constexpr int kCell = 32;
inline constexpr int kHeader = 2;
inline constexpr int kShows = 1, kHides = 2, kAdds = 4, kIsFaint = 8;

struct SummaryConfig {
  Tensor mask;  // the summary is the loop's dst
  Flag has_vectors;
};
struct SummaryArguments {
  List<Divisor, 3> grid;  // batch, heads and strips
  Count queries, keys, cells;
  Count row_bits;  // log2 of the lanes that share a cell
  Count guesses;   // a cell that starts with a bias is not read further
  Real faint, lowest_ordinary;
};
FP_CONTRACT(attention, mask_summary, SummaryConfig, SummaryArguments);

struct TaskConfig {
  Tensor query, key, value, mask, summary, key_lengths, query_ends, key_ends, page_table;
  Tensor key_scales, value_scales, slopes, sinks, seed, offset, bad_index;
  Tensor log_sum_exp, saved_dst, diff_dst, diff_value;
  Tensor statistics, partials, task_counter, slope_terms, sink_terms, kept_bits;  // in the scratchpad
  Pass pass;
  Flag is_grouped;
  Flag has_left, has_right, is_bottom_right;
  Flag has_softcap, has_dropout;
  Flag has_dense_mask;     // along the keys
  Flag value_scales_vary;  // along the keys
  Flag is_base_two;        // scores are exponents of 2
  Flag scales_first;       // products become scores in a step of their own, and not on the way to weights
};
struct DropoutArguments {
  Count threshold, seed, offset;
  List<Count, 3> row_strides;
  Real scale;
};
struct Arguments {
  // A task's number counts sections of pairs, tiles of own lines, the section's pairs, splits of the walk,
  // and chunks of the result's columns.
  List<Divisor, 5> grid;
  Divisor grid_heads;  // a pair's number counts the batch, and then so many key heads
  Divisor group, tile_lines, page_size;
  Count tasks, batch, key_heads, rows, queries, keys, depth, value_depth;
  Count partials;  // for each row
  Count left, right;
  Count cells, row_cells;  // in a record of the summary, and from one query's bits to the next's
  Real scale;
  Real score_scale;  // what a product is multiplied by, or under a softcap its tanh
  Real cap_scale;    // takes a product to the argument of that tanh
  DropoutArguments dropout;
  IndexLimits query_end_limits, key_end_limits, page_limits;
};
FP_CONTRACT(attention, attention_merge, TaskConfig, Arguments);

struct StatisticsConfig {
  int lanes;  // threads that share a row
  int run;
};
FP_CONTRACT(attention, attention_statistics, Joined<TaskConfig, StatisticsConfig>, Arguments);

inline constexpr int kSide = 16;   // of the square of threads
inline constexpr int kSlice = 32;  // of the depth, or of the walked lines

// What each thread takes.
struct TiledShape {
  int own, walked;  // lines
  int runs;         // of the result's columns
};
FP_CONTRACT(attention, attention_tiled, Joined<TaskConfig, TiledShape>, Arguments);

struct MaskGradientArguments {
  Count batch_step;  // from one batch entry that a block sums to the next
};
FP_CONTRACT(attention, attention_tiled_diff_mask, Joined<TaskConfig, TiledShape>,
            Joined<Arguments, MaskGradientArguments>);

// For tensor cores, in whole steps of 32 bytes.
struct Depths {
  int depth, value_depth;
};

struct FlashShape {
  int warps;
  int bands;   // of 16 own lines, for each warp
  int walked;  // lines in a stage
  int stages = 2;

  constexpr int own() const { return warps * bands * 16; }
};
struct FlashConfig {
  static constexpr int group_heads = 1;  // a tile may end within a query
  Flag has_vectors;
};
FP_CONTRACT(attention, attention_flash, Joined<TaskConfig, Depths, FlashShape, FlashConfig>, Arguments);
FP_CONTRACT(attention, attention_flash_diff_mask, Joined<TaskConfig, Depths, FlashShape, FlashConfig>,
            Joined<Arguments, MaskGradientArguments>);

inline constexpr int kGroupLines = 64;

struct HopperShape {
  static constexpr int bands = 1;
  int groups;  // consumer warpgroups
  int walked;  // lines in a stage
  Flag own_in_registers = false;
  int resident = 1;   // blocks on a multiprocessor
  int own_slots = 1;  // the sizes of the two rings
  int stages = 0;

  constexpr int own() const { return groups * kGroupLines; }
};
struct HopperConfig {
  TensorMapId own_qk, walked_qk, walked_v, own_v, mask_values;
  int blocks;        // that the device holds
  int group_heads;   // query heads for each key head
  int box_keys;      // that one copy brings from a page
  Flag stages_mask;  // the values of a mask that adds come through TMA
  int consumer_registers, producer_registers;
  int input_bytes;  // of the epilogue, that a thread loads at once
};
FP_CONTRACT(attention, hopper_attention, Joined<TaskConfig, Depths, HopperShape, HopperConfig>, Arguments);

}  // namespace fuseprim::impl::gpu::attention
