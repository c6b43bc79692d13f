#include "cpu/indexed/rows.hpp"

#include "cpu/indexed/moves.hpp"

namespace fuseprim::impl::cpu::indexed {

RowFinder::Axes::Axes(const Dims& all_dims, const View& view, int first, int end)
    : dims(all_dims.begin() + first, all_dims.begin() + end) {
  for (int axis = first; axis < end; ++axis) steps.push_back(view.strides[axis] * size_of(view.type));
  if (std::ranges::none_of(steps, std::identity{})) {
    dims = {1};
    steps = {0};
  }
}

RowFinder::RowFinder(const ScatterProblem& problem, const View& view)
    : view_(view),
      batches_(problem.dims(), view, 1, problem.list_axis),
      list_(problem.dims(), view, problem.list_axis, problem.outer_axis),
      lines_(problem.dims(), view, problem.outer_axis, problem.dims().size() - 1),
      index_step_(view.strides[0] * size_of(view.type)),
      column_step_(view.strides.back() * size_of(view.type)) {}

template <int kSize, bool kIsOutput>
void RowsMap::copy(const Staged& staged, Slots slots, std::span<const Row> rows, const Columns& columns,
                   char* buffer) {
  const Grid dense = grid_of(staged.buffer, buffer + staged.buffer.offset);
  const int64_t count = dense.column == 0 ? 1 : columns.count;
  const int64_t step = staged.finder.column_step();
  char* const first = staged.finder.address(slots, columns);
  for (int64_t row = 0; row < std::ssize(rows); ++row) {
    char* const own = first + staged.finder.offset(rows[row]);
    if constexpr (kIsOutput) {
      copy_run<kSize>(dense.at(row, 0), kSize, own, step, count);
    } else {
      copy_run<kSize>(own, step, dense.at(row, 0), kSize, count);
    }
  }
}

RowsMap::RowsMap(const ScatterProblem& problem, Map map, TileShape block, ThreadBuffers& buffers) {
  const auto stage = [&](View& view, bool is_output) {
    if (view.slot == kBlockSlot || (view.is_scalar() && !is_output)) {
      view.strides = {view.strides.from_end(1), view.strides.back()};
      return;
    }
    const View buffer =
        buffers.reserve({block.rows, view.strides.back() == 0 ? 1 : block.columns}, view.type);
    const auto copier = for_size(
        size_of(view.type), [&](auto size) { return is_output ? &copy<size, true> : &copy<size, false>; });
    (is_output ? outputs_ : inputs_).push_back({RowFinder(problem, view), buffer, copier});
    view = buffer;
  };
  for (View& input : map.inputs) stage(input, false);
  for (View& output : map.outputs) stage(output, true);
  map.dims = {block.rows, block.columns};
  map_ = std::make_unique<BlockMap>(map);
}

void RowsMap::run(Slots slots, std::span<const Row> rows, const Columns& columns, char* buffer) const {
  for (const Staged& input : inputs_) input.copy(input, slots, rows, columns, buffer);
  map_->run(slots, {}, {std::ssize(rows), columns.count}, buffer);
  for (const Staged& output : outputs_) output.copy(output, slots, rows, columns, buffer);
}

}  // namespace fuseprim::impl::cpu::indexed
