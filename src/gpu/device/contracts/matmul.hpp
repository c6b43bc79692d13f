#pragma once

#include "base/contract.hpp"

namespace fuseprim::impl::gpu::matmul {

inline constexpr int kSmallSide = 32;  // of a block's square, and of a step along K

struct SmallConfig {
  Tensor a, b, a_zero_point, b_zero_point;
  TypeId accumulator;
};
// An operand's strides over the result are in the loop, with 0 for the result's other direction.
struct SmallOperand {
  Count k_stride, is_along_k;
};
struct SmallArguments {
  Count rows, k;
  SmallOperand a, b;
};
FP_CONTRACT(matmul, small_matmul, SmallConfig, SmallArguments);

// How many elements one aligned load takes, of neighbouring lines or along K. At most one is more than 1.
struct Piece {
  int lines, depth;

  constexpr int elements() const { return lines * depth; }
};

inline constexpr int kTinyStep = 4;  // along K

struct TinyConfig {
  int rows;  // of a thread
  Piece a_piece, b_piece;
};
struct TinyArguments {
  Count threads;
};
FP_CONTRACT(matmul, tiny_matmul, Joined<SmallConfig, TinyConfig>, Joined<SmallArguments, TinyArguments>);

struct SplitKConfig {
  Tensor narrow, wide;
  Tensor up;  // a gate's second wide operand, which the odd slices take
  TypeId accumulator;
  int tile_rows, tile_columns;
  int slices;  // of K, among a block's threads
  Flag stores_by_column;
};
// Lines are the narrow operand's rows, or the wide operand's columns.
struct OperandShape {
  Count lines, line_stride, k_stride;
};
struct SplitKArguments {
  List<Divisor, 4> grid;  // splits, batch, column tiles, row tiles
  Count k;
  OperandShape narrow, wide;
};

// A thread's share of an operand, which is made of whole pieces.
struct PanelShape {
  int lines;
  int lanes;  // threads that alternate along the lines
  Piece piece;
  Flag is_dense_along_k;
  Flag streams = false;  // the operand is read only once

  constexpr int warp_lines() const { return lines * lanes; }
};
struct SkinnyConfig {
  PanelShape rows, columns;
  int depth;  // of a panel
  int unroll;
  Flag lanes_along_k;
  Flag uses_tensor_cores;
};
FP_CONTRACT(matmul, skinny_matmul, Joined<SplitKConfig, SkinnyConfig>, SplitKArguments);

inline constexpr int kTallStages = 3;

struct StripShape {
  int lines;  // of a thread
  int piece;  // lines that are copied together
};
struct TallConfig {
  StripShape rows, columns;
  int depth;  // of a stage
};
FP_CONTRACT(matmul, tall_matmul, Joined<SplitKConfig, TallConfig>, SplitKArguments);

}  // namespace fuseprim::impl::gpu::matmul
