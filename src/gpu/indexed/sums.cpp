#include "gpu/indexed/sums.hpp"

#include "gpu/indexed/sort.hpp"
#include "gpu/map/map.hpp"

namespace fuseprim::impl::gpu::indexed {
namespace {

// A thread has a bit for each entry of a list that it reads.
constexpr int64_t kLongestUnsortedList = 32;

// Whether an input may be the very same view as an output, so that each element can be written only once.
bool may_work_in_place(const Map& map) {
  return std::ranges::any_of(map.inputs, [&](const View& input) {
    return !input.is_parameter && input.slot >= kFirstArgumentSlot &&
           std::ranges::count(map.outputs, input.strides, &View::strides) != 0;
  });
}

// Finding each target's entries pays where targets are few beside them, or where it spares filling long rows.
bool visits_all_targets(const ScatterProblem& problem) {
  const bool fills = problem.mode == ScatterProblem::Mode::gradient;
  if (fills && may_work_in_place(problem.epilogue)) return true;
  const int64_t length = problem.list_length();
  const int64_t inner_bytes =
      problem.count(problem.inner_axis, problem.dims().size()) * size_of(problem.epilogue.dst().type);
  return length > kLongestUnsortedList &&
         (fills && inner_bytes >= 2 * kSectorBytes ? 2 * length >= problem.size()
                                                   : length >= 2 * problem.size());
}

// Long rows take two vectors at a time, which share the loads that find their updates. Long sums gain
// more from having more threads.
int width_of_sums(const Plan& plan, const ScatterProblem& problem) {
  const Map map = reading(problem.epilogue, problem.updates);
  const int width = run_width(plan, map);
  const bool doubles = problem.list_length() <= 16 * problem.size() &&
                       width * size_of(map.dst().type) == kVectorBytes &&
                       2 * width <= std::min(affordable_elements(map), 16) &&
                       map.dims.back() % (2 * width) == 0 && map.dims.back() >= 2 * kWarp * width;
  return doubles ? 2 * width : width;
}

DataType term_type(const ScatterProblem& problem) {
  return type_of(problem.epilogue.domain, is_complex(problem.updates.type));
}

// A list is one warp's work, so long ones must be many to beat the sort.
bool suits_tables(const ScatterProblem& problem) {
  constexpr int64_t kMostTableBytes = 32 << 10;
  const int64_t length = problem.list_length();
  return problem.count(problem.inner_axis, problem.dims().size()) == 1 && !is_complex(problem.updates.type) &&
         problem.size() * size_of(term_type(problem)) <= kMostTableBytes && length > kLongestUnsortedList &&
         (length <= 1024 || problem.batches() * problem.slice_elements() >= 256);
}

class Summation {
 public:
  Summation(Plan& plan, const ScatterProblem& problem)
      : plan_(plan), problem_(problem), width_(width_of_sums(plan, problem)), counted_(problem.dims()) {
    counted_[0] = 1;
    counted_.back() = ceil_div(counted_.back(), width_);
  }

  void add() {
    if (suits_tables(problem_)) return add_tables();
    const bool is_dense = visits_all_targets(problem_);
    if (!is_dense && problem_.mode == ScatterProblem::Mode::gradient)
      add_map(plan_, problem_.without_updates());
    if (!is_dense && problem_.list_length() <= kLongestUnsortedList)
      return launch(Unit::entry, problem_.entries(), "an entry");
    const Sorted sorted = add_sort(plan_, problem_);
    keys_ = sorted.keys;
    positions_ = sorted.positions;
    if (is_dense) starts_ = add_starts(plan_, problem_, sorted);
    add_partial_sums();
    if (is_dense) return launch(Unit::target, problem_.batches() * problem_.size(), "a target");
    launch(Unit::sorted_entry, problem_.entries(), "a sorted entry");
  }

 private:
  int64_t runs_from(int axis) const { return Dims(counted_.begin() + axis, counted_.end()).product(); }

  // Until no thread can have more than two chunks' worth of terms at any level.
  void add_partial_sums() {
    Dims chunks;
    int64_t all = 0;
    for (int bits = kChunkBits; problem_.list_length() >> bits >= 2; bits += kChunkBits) {
      chunks.push_back(problem_.entries() >> bits);
      all += chunks.back();
    }
    partials_ =
        plan_.scratchpad().reserve({all + 1, runs_from(problem_.outer_axis), width_}, term_type(problem_));
    partials_->strides = {};
    for (const int64_t count : chunks) {
      launch(Unit::chunk, count, text("a chunk of level ", levels_ + 1));
      ++levels_;
    }
  }

  Tensor add_operand(KernelBuilder& kernel, const std::optional<View>& view) const {
    Tensor tensor = kernel.add_tensor(view);
    if (!view) return tensor;
    const View& added = kernel.view_of(tensor);
    if (added.strides.back() == 0) tensor.access = Access::broadcast;
    if (use_vectors(plan_, added, counted_.size() - 1, width_)) tensor.access = Access::contiguous;
    return tensor;
  }

  KernelBuilder kernel_for(const Map& epilogue, int64_t runs) const {
    KernelBuilder kernel = indexed_kernel(plan_, epilogue);
    kernel.count_up_to(std::max(runs, keys_of(problem_)));
    kernel.access_by_rows(width_);
    kernel.set_loop(counted_, width_);
    return kernel;
  }

  SumConfig configure(KernelBuilder& kernel, Unit unit, int unroll) const {
    const Operand& updates = problem_.updates;
    return {.unit = unit,
            .fills = unit == Unit::target && problem_.mode == ScatterProblem::Mode::gradient,
            .list_axis = problem_.list_axis,
            .slice_axis = problem_.outer_axis,
            .unroll = unroll,
            .updates = add_operand(kernel, updates),
            .scales = add_operand(kernel, updates.scales),
            .zero_point = add_operand(kernel, updates.zero_point),
            .keys = kernel.add_tensor(keys_),
            .positions = kernel.add_tensor(positions_),
            .starts = kernel.add_tensor(unit == Unit::target ? starts_ : std::nullopt),
            .partials = kernel.add_tensor(partials_)};
  }

  Joined<Lists, SumArguments> arguments(int64_t units) const {
    return {lists_of(problem_),
            {.runs = units * runs_from(problem_.outer_axis),
             .slice_runs = runs_from(problem_.outer_axis),
             .inner_runs = runs_from(problem_.inner_axis),
             .units = units,
             .size = problem_.size(),
             .levels = levels_}};
  }

  void launch(Unit unit, int64_t units, std::string_view name) {
    constexpr int kThreads = 128;
    const int64_t runs = units * runs_from(problem_.outer_axis);
    // Partial sums need no more of the epilogue than its domain.
    const Map& epilogue = problem_.epilogue;
    KernelBuilder kernel = kernel_for(
        unit == Unit::chunk
            ? Map(epilogue.dims, broadcast_to_rank(View{.type = term_type(problem_)}, counted_.size()),
                  epilogue.domain)
            : epilogue,
        runs);
    // A chunk is always long, and most targets have a term or two.
    const int terms = unit == Unit::chunk && !problem_.updates.scales ? 8 : 4;
    const int unroll = width_ * size_of(problem_.updates.type) > kVectorBytes ? terms / 2 : terms;
    kernel.launch(
        indexed_sum_kernel, {add_indices(kernel, problem_.indices, width_), configure(kernel, unit, unroll)},
        arguments(units), {ceil_div(runs, kThreads), kThreads}, text("runs of ", width_, " of ", name));
  }

  void add_tables() {
    const int bits = problem_.size() <= 1024 ? 10 : problem_.size() <= 4096 ? 12 : 13;
    const bool fills = problem_.mode == ScatterProblem::Mode::gradient;
    const int table_bytes = (size_of(term_type(problem_)) << bits) + (fills ? kVectorBytes : 1 << bits);
    // Neighbouring lists may share sectors, which a block then reads once.
    const int warps = table_bytes <= 24 << 10 ? 4 : 2;
    const int64_t lists = problem_.batches() * problem_.slice_elements();
    KernelBuilder kernel = kernel_for(problem_.epilogue, lists);
    kernel.launch(
        indexed_table_kernel,
        {add_indices(kernel, problem_.indices),
         configure(kernel, Unit::target, 8),
         {.index_bits = bits, .finished = std::min(affordable_elements(problem_.epilogue), 8)}},
        arguments(problem_.batches()),
        {.blocks = ceil_div(lists, warps), .threads = warps * kWarp, .shared_bytes = warps * table_bytes},
        text("tables of ", 1 << bits));
  }

  Plan& plan_;
  const ScatterProblem& problem_;
  int width_;
  Dims counted_;
  std::optional<View> keys_;
  std::optional<View> positions_;
  std::optional<View> starts_;
  std::optional<View> partials_;
  int levels_ = 0;
};

}  // namespace

void add_sums(Plan& plan, const ScatterProblem& problem) { Summation(plan, problem).add(); }

}  // namespace fuseprim::impl::gpu::indexed
