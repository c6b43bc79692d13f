#pragma once

#include "cpu/attention/kernels.hpp"
#include "cpu/attention/sequences.hpp"
#include "cpu/expression/block.hpp"

// How the plans cut attention up, and move its tensors in and out of their buffers.
namespace fuseprim::impl::cpu::attention {

// The query rows that meet a key together: some queries of one head, or all queries of several heads.
struct Panel {
  Pair pair;
  int64_t head;
  int64_t heads;
  int64_t query;  // from the sequence's start
  int64_t queries;
  int64_t lanes;  // of a vector

  int64_t rows() const { return heads * queries; }
  int64_t padded_rows() const { return round_up(rows(), lanes); }
  int64_t first_line() const { return pair.first_query + query; }
  KeyRange seen() const { return pair.seen_by(query, queries); }
};

// Numbers the panels of a sequence's key head.
class Panels {
 public:
  Panels(int64_t group, int64_t queries, Domain domain);

  int64_t count() const { return count_; }
  Panel at(const Pair& pair, int64_t number) const;

 private:
  int64_t group_;
  int64_t lanes_;
  int64_t heads_;
  int64_t head_steps_;
  int64_t count_;
};

// Where a buffer keeps element (row, column), in elements.
struct Pitches {
  int64_t row;
  int64_t column;
};
constexpr Pitches kTransposed{1, kPanelRows};

// Brings blocks of the matrices in a view's last two axes into a buffer of some type.
class Copier {
 public:
  Copier(const View& view, TileShape largest, DataType type, Pitches pitches);
  void run(const char* first, TileShape block, void* buffer) const;
  int64_t row_bytes() const { return to_.row; }

 private:
  Grid from_;
  Grid to_;
  Mover mover_;
  bool transposes_;
  std::optional<BlockMap> conversion_;
};

// Brings a panel's rows of a tensor over [batch, heads, queries, columns] into a buffer.
class PanelReader {
 public:
  PanelReader(const Attention& problem, const View& view, int64_t columns, DataType type, Pitches pitches)
      : view_(view), copier_(view, {std::min(problem.queries, kPanelRows), columns}, type, pitches) {}
  void run(Slots slots, const Panel& panel, int64_t first_column, int64_t columns, void* buffer) const;

 private:
  View view_;
  Copier copier_;
};

// Gives each row of a panel the value of its head.
class HeadReader {
 public:
  HeadReader(const View& view, Domain domain) : view_(view), converter_(load_converter(view.type, domain)) {}
  template <class T>
  void run(Slots slots, const Panel& panel, T* rows) const {
    for (int64_t member = 0; member < panel.heads; ++member) {
      T value;
      read(slots, panel.pair.batch, panel.head + member, &value);
      std::fill_n(rows + member * panel.queries, panel.queries, value);
    }
  }

 private:
  void read(Slots slots, int64_t batch, int64_t head, void* value) const;

  View view_;
  Converter converter_;
};

// Runs an epilogue over [batch, heads, length, columns] on rows in a buffer.
class RowWriter {
 public:
  RowWriter(const Map& epilogue, Pitches pitches);
  void run(Slots slots, const Dims& origin, int64_t rows, const void* buffer) const {
    map_.run(slots, origin, {rows, columns_}, buffer);
  }
  void run(Slots slots, const Panel& panel, const void* buffer) const;

 private:
  int64_t columns_;
  int64_t row_bytes_;
  BlockMap map_;
};

// Gives a pair's keys, values or scales in some type, with dense lines.
class KeyReader {
 public:
  KeyReader(const Attention& problem, const View& view, TileShape largest, DataType type, int64_t pitch);

  // Whether lines that follow each other can be used where they lie.
  bool suits_in_place() const { return view_.type == type_ && (view_.strides[3] == 1 || depth_ == 1); }
  // The first of these keys that follow each other in memory.
  KeyRange first_run(KeyRange keys) const;
  Matrix in_place(Slots slots, const Pair& pair, KeyRange run) const;
  Matrix copy(Slots slots, const Pair& pair, KeyRange keys, void* buffer) const;
  // Writes the address of each line.
  void locate(Slots slots, const Pair& pair, KeyRange keys, const char** lines) const;
  // It is 0 unless they are dense.
  int64_t line_bytes() const { return view_.strides[3] == 1 ? depth_ * size_of(view_.type) : 0; }

 private:
  const char* address_of(Slots slots, const Pair& pair, int64_t key) const;

  View view_;
  std::optional<Pages> pages_;
  int64_t depth_;
  DataType type_;
  int64_t pitch_;
  Copier copier_;
};

}  // namespace fuseprim::impl::cpu::attention
