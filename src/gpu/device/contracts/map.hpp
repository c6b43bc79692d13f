#pragma once

#include "base/contract.hpp"

namespace fuseprim::impl::gpu::map {

struct Config {
  int unroll;
};
struct Arguments {
  Count runs;
  Count elements;
  Count first_block;
};
FP_CONTRACT(map, map, Config, Arguments);

struct ReduceConfig {
  Flag along_rows;
  int unroll;
};
struct ReduceArguments {
  Count lines;  // along the folded axis
  Count steps;  // the runs in each
  Count steps_per_part;
  Divisor blocks_per_part;
  Count fast_threads_shift;  // log2 of how many neighbouring threads are lanes, or have lines
};
FP_CONTRACT(map, map_reduce, ReduceConfig, ReduceArguments);

// Where an element of `size` bytes lies in a staged tile. Neither direction has bank conflicts: a column
// starts an odd number of words after the one before, and each 32 columns move on by two more.
constexpr int staged_position(int rows, int size, int row, int column) {
  const int per_word = size < 4 ? 4 / size : 1;
  return column * (rows + per_word) + column / 32 * 2 * per_word + row;
}

struct TileShape {
  int rows;
  int columns;
};
struct TransposeConfig {
  TileShape tile;
  int staged_width;
  int unroll;
};
struct TransposeArguments {
  Count rows;
};
FP_CONTRACT(map, transpose, TransposeConfig, TransposeArguments);

}  // namespace fuseprim::impl::gpu::map
