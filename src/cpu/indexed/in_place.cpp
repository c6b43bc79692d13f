#include "cpu/expression/map.hpp"
#include "cpu/indexed/moves.hpp"
#include "cpu/indexed/passes.hpp"
#include "cpu/runtime/indexing.hpp"

namespace fuseprim::impl::cpu::indexed {
namespace {

// Each element of dst belongs to one thread, which meets its updates in their order.
class InPlacePass {
 public:
  InPlacePass(const ScatterProblem& problem, Threads threads)
      : updating_(as_update_map(problem)), padding_(problem.padding), threads_(threads) {
    add_row_axis(updating_, {&updating_.positions});
    const DataType type = problem.updates.type;
    move_ = problem.mode == ScatterProblem::Mode::assign ? putter(size_of(type), problem.indices.type)
                                                         : adder(type, problem.indices.type);
    dims_ = updating_.map.dims;
    dims_[0] = 1;
    const bool moves_rows = updating_.indices.strides.back() == 0;
    const double work = moves_rows ? 2 * size_of(type) + 64.0 / dims_.back() : 32;
    team_ = threads.planned_for(work * static_cast<double>(dims_.product()));

    // The outermost axis with enough parts, whose threads would not share cache lines of dst.
    int64_t most_parts = 1;
    for (int axis = 1; axis < dims_.size() && most_parts < team_; ++axis) {
      const int64_t bytes = std::abs(updating_.map.dst().strides[axis]) * size_of(type);
      const int64_t parts = bytes == 0 ? 1 : dims_[axis] / ceil_div(8 * kCacheLine, bytes);
      if (parts <= most_parts) continue;
      most_parts = parts;
      split_axis_ = axis;
    }
    const bool has_long_rows = moves_rows && dims_.back() * size_of(type) >= 2 * kCacheLine;
    shares_indices_ = has_long_rows && most_parts < team_;
    if (!shares_indices_) team_ = static_cast<int>(std::min<int64_t>(team_, most_parts));
  }

  void run(Slots slots) const {
    if (shares_indices_) {
      threads_.run(team_,
                   [&](int thread, int team) { run_part(slots, 0, dims_[split_axis_], thread, team); });
    } else {
      threads_.share(team_, dims_[split_axis_],
                     [&](int /*thread*/, int64_t begin, int64_t end) { run_part(slots, begin, end, 0, 1); });
    }
  }

 private:
  void run_part(Slots slots, int64_t begin, int64_t end, int share, int shares) const {
    const View& dst = updating_.map.dst();
    const View& updates = updating_.map.inputs.back();
    Dims dims = dims_;
    dims[split_axis_] = end - begin;
    const Dims outer = dims.first(dims.size() - 2);
    Dims origin = Dims::filled(outer.size(), 0);
    const auto grid_at = [&](const View& view) {
      return grid_of(
          view, address_at(view, slots, origin) + begin * view.strides[split_axis_] * size_of(view.type));
    };
    for (int64_t left = outer.product(); left > 0; --left, advance(origin, outer)) {
      move_({.table = grid_at(dst),
             .step = dst.strides[0] * size_of(dst.type),
             .size = updating_.size(),
             .indices = grid_at(updating_.indices),
             .selected = grid_at(updates),
             .shape = {dims.from_end(1), dims.back()},
             .padding = padding_,
             .share = share,
             .shares = shares});
    }
  }

  UpdateMap updating_;
  int64_t padding_;
  Threads threads_;
  IndexedMove move_;
  Dims dims_;
  int team_;
  int split_axis_ = 0;
  bool shares_indices_;
};

}  // namespace

void add_in_place(Plan& plan, const ScatterProblem& problem) {
  if (problem.mode == ScatterProblem::Mode::gradient) add_maps(plan, "zeros", {problem.without_updates()});
  plan.add("each update in place", std::make_shared<InPlacePass>(problem, threads_of(plan)));
}

}  // namespace fuseprim::impl::cpu::indexed
