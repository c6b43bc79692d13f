#pragma once

#include "cpu/indexed/rows.hpp"
#include "cpu/indexed/sort.hpp"

namespace fuseprim::impl::cpu::indexed {

// The sorted entries of one target, and the row of a block that gets their sum.
struct Segment {
  int64_t batch;
  int64_t begin;
  int64_t end;
  int64_t row;
};

// Adds up the updates of targets, in an order that only the indices decide.
class Summer {
 public:
  // Aligned chunks of so many sorted entries, if they have one target, are added up beforehand and side by
  // side.
  static constexpr int64_t kChunk = 256;

  Summer(Plan& plan, const ScatterProblem& problem, int64_t sorted, TileShape block, ThreadBuffers& buffers);

  // Where `sum` leaves a block.
  const View& sums() const { return sums_; }
  int64_t chunks() const { return chunks_; }

  void sum_chunk(Slots slots, int64_t chunk, const Columns& columns, char* buffer) const;
  // Rows without a segment are 0.
  void sum(Slots slots, std::span<const Segment> segments, int64_t rows, const Columns& columns,
           char* buffer) const;

 private:
  class Block;

  char* partial_at(Slots slots, int64_t chunk, const Columns& columns) const;

  int64_t sorted_;
  int64_t list_length_;
  int64_t chunks_;
  TileShape block_;
  View sums_;
  View terms_;     // updates in the type of the sums, which `convert_` leaves
  View waiting_;   // the rows of those
  View partials_;  // [chunks, lines, columns]
  RowFinder updates_;
  std::unique_ptr<RowsMap> convert_;
  FoldKernels::Accumulate add_in_place_ = nullptr;  // where they need no conversion
  int update_size_;
  int64_t rows_ahead_;
  void (*add_)(const char* terms, char* sums, int64_t bytes);
};

}  // namespace fuseprim::impl::cpu::indexed
