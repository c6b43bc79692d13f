#include "gpu/indexed/sums.hpp"

#include "gpu/indexed/sort.hpp"
#include "gpu/map/map.hpp"

namespace fuseprim::impl::gpu::indexed {
namespace {

// A thread has a bit for each entry of a list that it reads.
constexpr int64_t kLongestUnsortedList = 32;

int tuned(const char* name, int usual) { return getenv(name) ? atoi(getenv(name)) : usual; }  // TUNE

// Whether an input may be the very same view as an output, so that each element can be written only once.
bool may_work_in_place(const Map& map) {
  return std::ranges::any_of(map.inputs, [&](const View& input) {
    return !input.is_parameter && input.slot >= kFirstArgumentSlot &&
           std::ranges::count(map.outputs, input.strides, &View::strides) != 0;
  });
}

// A gradient of short slices first fills dst, since a search for each target would cost more than that.
bool visits_all_targets(const ScatterProblem& problem) {
  if (problem.mode != ScatterProblem::Mode::gradient) return false;
  const int64_t inner_bytes =
      problem.count(problem.inner_axis, problem.dims().size()) * size_of(problem.epilogue.dst().type);
  return may_work_in_place(problem.epilogue) ||
         (inner_bytes >= 2 * kSectorBytes && problem.list_length() > kLongestUnsortedList &&
          problem.list_length() * tuned("FP_DENSE", 8) >= problem.size());
}

class Summation {
 public:
  Summation(Plan& plan, const ScatterProblem& problem)
      : plan_(plan),
        problem_(problem),
        width_(run_width(plan, reading(problem.epilogue, problem.updates)) * tuned("FP_WIDER", 1)),
        counted_(problem.dims()) {
    counted_[0] = 1;
    counted_.back() = ceil_div(counted_.back(), width_);
  }

  void add() {
    const bool is_dense = visits_all_targets(problem_);
    if (!is_dense && problem_.mode == ScatterProblem::Mode::gradient) add_map(plan_, problem_.without_updates());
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
    const DataType term = type_of(problem_.epilogue.domain, is_complex(problem_.updates.type));
    partials_ = plan_.scratchpad().reserve({all + 1, runs_from(problem_.outer_axis), width_}, term);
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

  void launch(Unit unit, int64_t units, std::string_view name) {
    const int kThreads = tuned("FP_SUM_THREADS", 128);
    // Partial sums need no more of the epilogue than its domain.
    const Map& epilogue = problem_.epilogue;
    KernelBuilder kernel = indexed_kernel(
        plan_, unit == Unit::chunk
                   ? Map(epilogue.dims, broadcast_to_rank(*partials_, counted_.size()), epilogue.domain)
                   : epilogue);
    const int64_t runs = units * runs_from(problem_.outer_axis);
    kernel.count_up_to(std::max(runs, keys_of(problem_)));
    kernel.access_by_rows(width_);
    kernel.set_loop(counted_, width_);
    const Operand& updates = problem_.updates;
    const IndexTensors indices = add_indices(kernel, problem_.indices);
    const SumConfig config{.unit = unit,
                           .list_axis = problem_.list_axis,
                           .slice_axis = problem_.outer_axis,
                           .unroll = unit == Unit::chunk && !updates.scales ? 8 : tuned("FP_TERMS", 4),
                           .updates = add_operand(kernel, updates),
                           .scales = add_operand(kernel, updates.scales),
                           .zero_point = add_operand(kernel, updates.zero_point),
                           .keys = kernel.add_tensor(keys_),
                           .positions = kernel.add_tensor(positions_),
                           .starts = kernel.add_tensor(unit == Unit::target ? starts_ : std::nullopt),
                           .partials = kernel.add_tensor(partials_)};
    const SumArguments arguments{.runs = runs,
                                 .slice_runs = runs_from(problem_.outer_axis),
                                 .inner_runs = runs_from(problem_.inner_axis),
                                 .units = units,
                                 .size = problem_.size(),
                                 .levels = levels_};
    kernel.launch(indexed_sum_kernel, {indices, config}, {lists_of(problem_), arguments},
                  {ceil_div(runs, kThreads), kThreads, tuned("FP_RESIDENT", 0)}, text("runs of ", width_, " of ", name));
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
