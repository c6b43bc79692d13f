#pragma once

#include "contracts/bad_index.hpp"

// Gather and scatter. The loops are those of common/problems/indexed.hpp, with axis 0 counted as 1.
namespace fuseprim::impl::gpu::indexed {

struct IndexConfig {
  Tensor indices;
  Tensor bad_index;
  Flag has_whole_runs;  // so no load or store needs a second form
};

// ---- Maps ----

// How an update learns whether a later one has the same target.
enum class Rivals : int {
  none,     // a gather has none
  listed,   // it reads the rest of its list
  claimed,  // the kernel `claim` has left each target's last position in a table
};

// A hash table, or one with a slot for each target if `keys` is absent. An empty slot holds 0, and any other
// its number plus 1. Only the strides of `positions` and `targets` count.
struct ClaimTensors {
  Tensor positions, targets;
  Tensor keys, winners;
};

struct MapConfig {
  int unroll;
  Rivals rivals;
  int lanes;  // that have the same index, and read a list together
};
struct MapArguments {
  IndexLimits limits;
  Count runs;
  Count list_length, list_stride;
  Count slot_bits;
};
FP_CONTRACT(indexed, indexed_map, Joined<IndexConfig, ClaimTensors, MapConfig>, MapArguments);
FP_CONTRACT(indexed, claim, Joined<IndexConfig, ClaimTensors>, MapArguments);

// ---- Sorting ----

// An entry's key is `batch * span + index`, where the span is the axis's size plus 1. Entries that are
// dropped take the size for their index.
struct Lists {
  IndexLimits limits;
  Divisor length, span;
  Count entries;
  Count padding;
};

inline constexpr int kDigitBits = 8;
inline constexpr int kDigits = 1 << kDigitBits;  // and threads
inline constexpr int kSortedByThread = 8;
inline constexpr int kSortTile = kDigits * kSortedByThread;

// A pass reads `keys` and `positions`, unless it is the first. dst is the keys that it writes.
struct SortConfig {
  Tensor keys, positions, sorted_positions;
  Tensor counts;  // [groups, digits, tiles + 1]; absent if a group is one tile
};
// A group is whole lists that are sorted together. A block takes one tile of one group.
struct SortArguments {
  Count group_entries, group_keys;
  Divisor tiles;             // of a group
  Count first_bit, end_bit;  // of the keys, less the group's first
  Count has_scanned_counts;  // each is then the sum of those before it, and the last one the total
};
FP_CONTRACT(indexed, sort_count, Joined<IndexConfig, SortConfig>, Joined<Lists, SortArguments>);
FP_CONTRACT(indexed, sort_scan, Joined<IndexConfig, SortConfig>, Joined<Lists, SortArguments>);
FP_CONTRACT(indexed, sort_move, Joined<IndexConfig, SortConfig>, Joined<Lists, SortArguments>);

// dst gets, for each key, the first sorted entry whose key is no less.
struct StartsConfig {
  Tensor keys;
};
FP_CONTRACT(indexed, key_starts, StartsConfig, Lists);

// ---- Sums ----

// A chunk of level l is 32^l aligned sorted entries. One that has a single key gets a partial sum.
inline constexpr int kChunkBits = 5;

// What a thread takes a run of.
enum class Unit : int {
  entry,         // it adds up its target, if it is the first in its list that has it
  sorted_entry,  // the same
  target,
  chunk,  // of the level after the last
};

struct SumConfig {
  Unit unit;
  Flag fills;  // a target without updates is written too
  int list_axis, slice_axis;
  int unroll;
  Tensor updates, scales, zero_point;
  Tensor keys, positions, starts;
  Tensor partials;  // each level's, one after the other
};
// Threads go over the outer axes, the units, and the inner axes.
struct SumArguments {
  Count runs, slice_runs;
  Divisor inner_runs, units, size;
  Count levels;  // that have partial sums
};
FP_CONTRACT(indexed, indexed_sum, Joined<IndexConfig, SumConfig>, Joined<Lists, SumArguments>);

// Here a run is a list of one line, and the units are the batches.
struct TableConfig {
  int index_bits;
  int finished;  // targets that a thread takes at once
};
FP_CONTRACT(indexed, indexed_table, Joined<IndexConfig, SumConfig, TableConfig>, Joined<Lists, SumArguments>);

}  // namespace fuseprim::impl::gpu::indexed
