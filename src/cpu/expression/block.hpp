#pragma once

#include "cpu/expression/access.hpp"
#include "cpu/expression/program.hpp"

namespace fuseprim::impl::cpu {

// Each step of the longest chain reads two parts, a scale and a condition. Rotary has the chain twice.
constexpr int kMaxTensors = 2 * 4 * (FUSEPRIM_MAX_POST_OPS + 8);

// Runs a map on blocks of rows and columns, a tile at a time, on the calling thread. This is how every
// primitive applies its epilogue: to each block of results while that is still in the cache. A reduced output
// holds totals in the type of t, and each tile is folded into them. Its columns must be one axis.
class BlockMap {
 public:
  struct Options {
    int column_axes = 1;       // the last so many, after the axis of rows; blocks hold all of several
    bool past_caches = false;  // dst is too large to stay in them; the caller must finish_streaming
    bool is_steady = false;    // blocks follow each other so closely that they stream like a lone pass
    // For each reduced output, in elements: from the totals of one task to those of the next. Empty if all
    // tasks fold into the same.
    std::vector<Dims> part_strides;
  };

  explicit BlockMap(const Map& map) : BlockMap(map, Options{}) {}
  BlockMap(const Map& map, const Options& options);

  // `origin` is the index of the block's first element, and may leave out trailing zeros.
  void run(Slots slots, const Dims& origin, TileShape block, const void* own_buffer = nullptr,
           const Dims& task = kOnlyTask) const;

  TileShape tile() const { return tile_; }
  int work_per_element() const { return program_.work; }

 private:
  class Walk;
  static inline const Dims kOnlyTask;

  const TileProgram::Instruction* writer_of_dst() const;
  bool is_one_loop() const;
  void choose_tile(TileShape whole, int register_size);
  void choose_prefetches(const Dims& dims, bool is_steady);

  TileProgram program_;
  std::vector<TileAccess> tensors_;  // the program's inputs, then its outputs
  std::vector<int> streamed_;        // dense tiles, fetched while the slowest instruction computes
  std::vector<int> scattered_;       // tiles in short runs, which the processor does not fetch ahead
  std::vector<std::pair<size_t, Dims>> part_strides_;  // of some tensors
  bool transposes_ = false;
  bool past_caches_ = false;
  int dst_parts_;
  bool splits_columns_;
  TileShape tile_{};
  int64_t longest_tile_ = 0;  // of one row
  bool is_one_loop_ = false;
};

// Brings blocks of a matrix, less a zero point, into a buffer of another type with dense rows.
class BlockReader {
 public:
  struct Source {
    DataType type;
    int64_t row;  // strides in elements
    int64_t column;
    bool has_zero_point = false;
  };

  BlockReader(const Source& source, TileShape largest, Domain domain, int64_t pitch);

  void run(const void* first, TileShape block, void* buffer, const void* zero_point = nullptr) const {
    const void* slots[] = {first, buffer, zero_point};
    map_.run(const_cast<Slots>(slots), {}, block);
  }

 private:
  BlockMap map_;
};

}  // namespace fuseprim::impl::cpu
