#pragma once

#include "cpu/indexed/passes.hpp"

// A scatter's tensors as rows. The last axis of its loop has the columns, and the slice's other axes number
// its lines.
namespace fuseprim::impl::cpu::indexed {

// One update of one target.
struct Row {
  int64_t batch;
  int64_t index;
  int64_t position;
};

// The columns of one line that a block takes.
struct Columns {
  int64_t line;
  int64_t first;
  int64_t count;
};

// Finds rows in one tensor.
class RowFinder {
 public:
  RowFinder(const ScatterProblem& problem, const View& view);

  int64_t column_step() const { return column_step_; }
  // Those of the first row. The others lie `offset` bytes on.
  char* address(Slots slots, const Columns& columns) const {
    return view_.address(slots) + lines_.offset(columns.line) + columns.first * column_step_;
  }
  int64_t offset(const Row& row) const {
    return batches_.offset(row.batch) + row.index * index_step_ + list_.offset(row.position);
  }

 private:
  // Axes that one number counts through.
  struct Axes {
    Axes(const Dims& all_dims, const View& view, int first, int end);

    int64_t offset(int64_t number) const {
      int64_t offset = 0;
      for (int axis = dims.size() - 1; axis > 0; number /= dims[axis--])
        offset += number % dims[axis] * steps[axis];
      return offset + number * steps[0];
    }

    Dims dims;
    Dims steps;
  };

  View view_;
  Axes batches_;
  Axes list_;
  Axes lines_;
  int64_t index_step_;
  int64_t column_step_;
};

// Runs a map over the problem's loop on rows that lie anywhere, by copying them into buffers and back. Its
// views with kBlockSlot are buffers already.
class RowsMap {
 public:
  RowsMap(const ScatterProblem& problem, Map map, TileShape block, ThreadBuffers& buffers);

  void run(Slots slots, std::span<const Row> rows, const Columns& columns, char* buffer) const;
  int work_per_element() const { return map_->work_per_element(); }

 private:
  struct Staged {
    RowFinder finder;
    View buffer;
    void (*copy)(const Staged&, Slots, std::span<const Row>, const Columns&, char* buffer);
  };

  template <int kSize, bool kIsOutput>
  static void copy(const Staged& staged, Slots slots, std::span<const Row> rows, const Columns& columns,
                   char* buffer);

  std::vector<Staged> inputs_;
  std::vector<Staged> outputs_;
  std::unique_ptr<BlockMap> map_;
};

}  // namespace fuseprim::impl::cpu::indexed
