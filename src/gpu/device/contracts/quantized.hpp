#pragma once

#include "contracts/bad_index.hpp"

// Products with narrow types, scales by group, or groups of rows. The loop has the axes along which the
// weights change, then those of the rows, and then the columns, which it counts as 1.
namespace fuseprim::impl::gpu::quantized {

inline constexpr int kMostRank = 13;  // a tensor's, and an axis of parts

// Their strides in the loop lead to the start of a line: a row of src, or a column of the weights.
struct OperandTensors {
  Tensor elements, scales, zero_points;
};
struct OperandSteps {
  List<Divisor, kMostRank> groups;
  Divisor k_group;
  Count k_stride, scales_k_stride, zero_points_k_stride;
};

// For groups of rows, which are the loop's first axis. These tensors' own strides are the loop's last.
struct GroupTensors {
  Tensor ends, indices, bad_index;
};
struct GroupLimits {
  Count count;
  IndexLimits ends, indices;
};

struct ProductConfig {
  OperandTensors src, weights;
  OperandTensors up;  // a gate's second weights, which lie like the first
  GroupTensors groups;
  Tensor bias;  // by group
  int tile_rows, tile_columns;
};
struct ProductArguments {
  Count k;
  Count rows;  // of a matrix
  Count tiles, tiles_across, band_height;
  Divisor tiles_per_matrix, tiles_per_band;
  OperandSteps src, weights;
  GroupLimits groups;
};

inline constexpr int kScalarThreads = 256;

struct ScalarShape {
  int rows_each, columns_each;  // of a thread
  int depth;                    // of a step
};
struct Directions {
  Count a_is_along_k, b_is_along_k;
};
FP_CONTRACT(quantized, scalar_matmul, Joined<ProductConfig, ScalarShape>,
            Joined<ProductArguments, Directions>);

// The loop is over the result, and counts it in tiles. src's lines are its columns here.
struct GradientConfig {
  Tensor src, diff_dst;
  GroupTensors groups;
  int tile_rows, tile_columns;
};
struct GradientArguments {
  Count rows;  // of the result
  Count src_row_stride, diff_dst_row_stride;
  GroupLimits groups;
};
FP_CONTRACT(quantized, scalar_gradient, Joined<GradientConfig, ScalarShape>,
            Joined<GradientArguments, Directions>);

inline constexpr int kMostParts = 8;
inline constexpr int kMostProducers = 4;

// What becomes of a tile that several blocks share.
enum class Parts : int {
  none,
  cluster,  // they add their sums up, if there are several
  stored,   // along the loop's first axis
};

// An operand that TMA does not take is copied with cp.async.
struct WideningMaps {
  Flag has_src = false, has_weights = false;
  TensorMapId src, weights, up;
};
// An operand's matrices and terms start at multiples of one stride, which make the outer axis of its map.
struct WideningMapSteps {
  Divisor src_matrix_stride, weights_matrix_stride;
  Divisor rows;
};

struct WideningConfig {
  int depth;  // of a stage
  int span;   // the products that are summed before scales apply; 0 if sums never leave the tensor cores
  int stages;
  int slices;       // of a stage's spans, each with consumers of its own
  int terms;        // src is the sum of so many tensors
  int piece_bytes;  // of the weights' copies
  Flag is_along_k;  // the weights are dense along it, and not along the columns
  Flag uses_wgmma;
  Parts parts;
  Tensor sums;  // src's for each span, if the zero points are not taken off in registers
  WideningMaps maps;

  // Those of the ring's stages and barriers, and of the producers' tables.
  constexpr int shared_bytes(const ProductConfig& product, int src_bits, int weights_bits) const {
    const int spans = span == 0 ? 0 : depth / span;
    const int rows = product.tile_rows;
    const int columns = product.tile_columns;
    const int factors = (product.weights.scales ? columns : 0) + (product.weights.zero_points ? columns : 0) +
                        (product.src.scales ? rows : 0) + (sums ? rows : 0);
    return stages *
               (depth * (terms * rows * src_bits + columns * weights_bits) / 8 + 4 * spans * factors + 128) +
           kMostProducers * (rows * 24 + 80);
  }
};
struct WideningArguments {
  Divisor parts;  // of a tile: its splits of K, times a gate's two factors
  Divisor splits;
  Count stages;  // along all of K, for each of the weights' terms
  Divisor stages_per_term;
  Count src_term_stride, weights_term_stride;
  WideningMapSteps maps;
};
FP_CONTRACT(quantized, widening_matmul, Joined<ProductConfig, WideningConfig>,
            Joined<ProductArguments, WideningArguments>);

}  // namespace fuseprim::impl::gpu::quantized
