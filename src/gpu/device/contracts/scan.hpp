#pragma once

#include "contracts/reduction.hpp"

namespace fuseprim::impl::gpu::scan {

struct Config {
  Tensor source;
  Tensor factors, weights;
  Tensor board;  // if blocks share a line: zeros, on which they post their totals
  reduction::Alg alg;
  Flag weighs_own_value;
  Flag wide_exponents;  // of scaled totals
  Flag exclusive, reverse;
  Flag along_rows;   // the axis is the loop's last, and otherwise its first
  Flag aligns_runs;  // along rows, with dst's vectors, so that a row's first run may be partial too
  int unroll;        // the runs that a thread has in each tile
};
struct Arguments {
  Real start;
  Count lines;               // or runs of them, across rows
  Count steps;               // along a line: its runs, or across rows its values
  Count fast_threads_shift;  // log2 of how many neighbouring threads are lanes, or lines
  Divisor line_blocks;
  Count tiles;        // of a line
  Count board_size;   // of a line, in totals
  Count steps_ahead;  // that a thread prefetches, or 0
};
FP_CONTRACT(scan, scan, Config, Arguments);

}  // namespace fuseprim::impl::gpu::scan
