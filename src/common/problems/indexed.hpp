#pragma once

#include "common/index_range.hpp"
#include "common/plan.hpp"
#include "common/problem.hpp"

// Gather, its gradient, and scatter. Indices select from a table, along one of its axes. All tensors share
// one loop: its axis 0 is that axis, and the others go over the selection. So a table has the stride 0 along
// the axes that only the indices have, the other tensors have it along axis 0, and for each place in the
// selection the coordinate on axis 0 is the index there.
namespace fuseprim::impl {

// A map that runs only at those places. Its axes are collapsed, and in the order of dst's memory.
struct IndexedMap {
  Map map;
  View indices;
  IndexRange range;

  int64_t size() const { return map.dims[0]; }
};

struct GatherProblem : IndexedMap {
  static constexpr std::array kKinds{fuseprim_gather};
};

// After axis 0 the loop has these groups of axes:
//   batch  the indices and dst both move. Each place has a list of indices of its own.
//   list   dst does not move, so that updates may meet.
//   outer  the indices do not move, and dst moves farther than along axis 0. Only this group may be empty.
//   inner  the rest. With the outer axes they make a slice.
// A target is a slice of dst, and an entry is a place in a list.
struct ScatterProblem {
  static constexpr std::array kKinds{fuseprim_scatter, fuseprim_gather_backward};

  enum class Mode : uint8_t {
    assign,    // the result is a target's last update
    add,       // the sum of its updates; the epilogue's last step adds the old dst
    gradient,  // the same sum, but also for the targets that have none
  };

  Mode mode;
  Map epilogue;
  Operand updates;
  View indices;
  IndexRange range;
  int64_t padding = -1;  // an index whose updates are dropped
  int list_axis = 0;     // the first of each group
  int outer_axis = 0;
  int inner_axis = 0;

  const Dims& dims() const { return epilogue.dims; }
  int64_t count(int first, int end) const {
    return Dims(dims().begin() + first, dims().begin() + end).product();
  }
  int64_t size() const { return dims()[0]; }
  int64_t batches() const { return count(1, list_axis); }
  int64_t list_length() const { return count(list_axis, outer_axis); }
  int64_t entries() const { return count(1, outer_axis); }
  int64_t slice_elements() const { return count(outer_axis, dims().size()); }
  bool is_list_axis(int axis) const { return axis >= list_axis && axis < outer_axis; }
  // Those of a loop over all of dst.
  Dims table_dims() const;
  // The axes from dst's outermost to its innermost, with those of the list beside axis 0.
  Dims memory_order() const;
  // No attribute applies, and the updates have dst's type.
  bool is_plain() const;
  // What a gradient gives the targets that have no updates, as a map over all of dst.
  Map without_updates() const;
};

// The map that takes an operand's values for the result.
Map reading(Map epilogue, const Operand& operand);

// These take a problem whose loop has the selection's own axes.
void arrange_axes(GatherProblem& problem);
void arrange_axes(ScatterProblem& problem);

// A scatter whose epilogue reads each update in place of the result. A list's entries keep their order.
struct UpdateMap : IndexedMap {
  Dims positions;  // strides that count the entries of a list
  Dims targets;    // strides that count the targets, in the order of dst's memory
};

UpdateMap as_update_map(const ScatterProblem& problem);

inline bool has_reductions(const GatherProblem& problem) { return problem.map.has_reductions(); }
std::vector<Problem> stage_reductions(GatherProblem& problem, ScratchpadLayout& scratchpad);
// Has `add` plan the problem with its reductions staged in tensors like dst. What it leaves out there is
// neutral.
void add_with_totals(Plan& plan, ScatterProblem problem, void (*add)(Plan&, const ScatterProblem&));

Summary summarize(const GatherProblem& problem);
Summary summarize(const ScatterProblem& problem);

}  // namespace fuseprim::impl
