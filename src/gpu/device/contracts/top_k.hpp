#pragma once

#include "base/contract.hpp"

// A pass turns each line into sorted lists of its best entries, which lie end to end. The loop counts lines.
namespace fuseprim::impl::gpu::top_k {

// Shared memory has a gap after so many entries, which keeps the threads' stretches in different banks.
inline constexpr int kEntriesBetweenGaps = 16;

struct PassConfig {
  Tensor source;
  Tensor given;  // the entries of the pass before, if there is one
  Tensor kept;   // those for the next. The last pass writes dst and the indices instead.
  Tensor indices;
  Flag is_dense;  // the source, along its lines
  Flag smallest;
  Flag wide_entries;  // of two 64-bit words, not two 32-bit ones
  int items;          // of a thread
};
struct PassArguments {
  Divisor lines;
  Count given_length;  // of a line
  Count kept_length;
  Count list_length;  // of the lists that are kept; the last may be shorter
};

struct SelectConfig {
  int team;      // the threads that share a segment: a warp, or the block
  int capacity;  // the entries that they can sort
};
struct SelectArguments {
  Count segments;  // of all lines
  Count enough;    // the search ends once no more than these are left
};
FP_CONTRACT(top_k, top_k_select, Joined<PassConfig, SelectConfig>, Joined<PassArguments, SelectArguments>);

struct MergeArguments {
  Count given_list_length;
  Divisor tiles;  // of a list that is kept
};
FP_CONTRACT(top_k, top_k_merge, PassConfig, Joined<PassArguments, MergeArguments>);

inline constexpr int kDigits = 256;

struct RadixConfig {
  Tensor counts;  // of each line, digit and tile; for scattering, their exclusive sums
  Flag scatters;
};
struct RadixArguments {
  Count shift;  // of the digit in a key
  Divisor tiles;
};
FP_CONTRACT(top_k, top_k_radix, Joined<PassConfig, RadixConfig>, Joined<PassArguments, RadixArguments>);

}  // namespace fuseprim::impl::gpu::top_k
