#include "cpu/indexed/sums.hpp"
#include "cpu/runtime/indexing.hpp"

namespace fuseprim::impl::cpu::indexed {
namespace {

using Mode = ScatterProblem::Mode;

// The first entry after `first` that has another index.
int64_t end_of_index(const Entry* entries, int64_t first, int64_t end) {
  const int64_t index = entries[first].index;
  for (const int64_t near = std::min(first + 8, end); ++first < near;) {
    if (entries[first].index != index) return first;
  }
  return std::ranges::upper_bound(entries + first, entries + end, index, {}, &Entry::index) - entries;
}

// A task takes a block's columns of one line. Its rows are neighbouring targets for a gradient, and otherwise
// the targets that begin among some sorted entries.
class TargetsPass {
 public:
  TargetsPass(Plan& plan, const ScatterProblem& problem)
      : problem_(problem),
        batches_(problem.batches()),
        length_(problem.list_length()),
        sorted_(add_sort(plan, problem)),
        threads_(threads_of(plan)) {
    const int64_t columns = problem.dims().back();
    const int64_t rows = problem.mode == Mode::gradient ? problem.size() : problem.entries();
    // A block has few tensors, and each costs a search, so it is larger than a gather's.
    block_.columns = std::min(columns, even_piece(columns, kBlockElements / 2, kGroup));
    block_.rows = std::min({rows, 4 * kBlockElements / block_.columns, kBlockElements / 4});
    tasks_ = {problem.mode == Mode::gradient ? batches_ : 1, problem.slice_elements() / columns,
              ceil_div(rows, block_.rows), ceil_div(columns, block_.columns)};
    segments_ = buffers_.reserve({block_.rows, sizeof(Segment)}, fuseprim_u8);
    rows_ = buffers_.reserve({block_.rows, sizeof(Row)}, fuseprim_u8);

    if (problem.mode != Mode::assign)
      summer_ = std::make_unique<Summer>(plan, problem, sorted_, block_, buffers_);
    const Map map =
        summer_ ? problem.epilogue.reading(summer_->sums()) : reading(problem.epilogue, problem.updates);
    if (problem.mode == Mode::gradient) {
      plan_dense(map);
    } else {
      sparse_ = std::make_unique<RowsMap>(problem, map, block_, buffers_);
    }
    const int work = dense_ ? dense_->work_per_element() : sparse_->work_per_element();
    const auto elements =
        static_cast<double>((tasks_[0] * rows + problem.entries())) * problem.slice_elements();
    team_ = threads_.planned_for(elements * (work + 64.0 / block_.columns));
    buffers_.place(plan, team_);
  }

  std::string description() const {
    return text("targets in blocks of ", block_.rows, " x ", block_.columns);
  }

  void run(Slots slots) const {
    if (summer_ && has_frequent_index(slots)) {
      deal(slots, {1, tasks_[1], summer_->chunks(), tasks_[3]},
           [&](int64_t /*batch*/, int64_t chunk, const Columns& columns, char* buffer) {
             summer_->sum_chunk(slots, chunk, columns, buffer);
           });
    }
    deal(slots, tasks_, [&](int64_t batch, int64_t block, const Columns& columns, char* buffer) {
      dense_ ? run_dense(slots, batch, block * block_.rows, columns, buffer)
             : run_sparse(slots, block * block_.rows, columns, buffer);
    });
  }

 private:
  const Entry* entries_in(Slots slots) const {
    return reinterpret_cast<const Entry*>(scratchpad_at(slots, sorted_));
  }

  bool has_frequent_index(Slots slots) const {
    const Entry* chunk = entries_in(slots);
    for (int64_t left = summer_->chunks(); left > 0; --left, chunk += Summer::kChunk) {
      if (chunk->index == chunk[Summer::kChunk - 1].index) return true;
    }
    return false;
  }

  template <class Body>
  void deal(Slots slots, const Dims& tasks, const Body& body) const {
    threads_.deal(team_, tasks.product(), [&](int thread, int64_t number) {
      const Dims task = index_at(number, tasks);
      const int64_t first = task[3] * block_.columns;
      body(task[0], task[2], {task[1], first, std::min(block_.columns, problem_.dims().back() - first)},
           buffers_.of_thread(slots, thread));
    });
  }

  // The epilogue goes over [batch..., line..., index, column].
  void plan_dense(Map map) {
    Dims order;
    const int last = map.dims.size() - 1;
    for (int axis = 1; axis < last; ++axis) {
      if (!problem_.is_list_axis(axis)) order.push_back(axis);
    }
    outer_ = permuted(map.dims, order);
    View& sums = *std::ranges::find(map.inputs, kBlockSlot, &View::slot);
    std::swap(sums.strides[0], sums.strides.from_end(1));
    map.permute(joined(order, {0, last}));
    past_caches_ = goes_past_caches(map, map.dims.product());
    dense_ = std::make_unique<BlockMap>(map, BlockMap::Options{.past_caches = past_caches_});
  }

  void run_dense(Slots slots, int64_t batch, int64_t first, const Columns& columns, char* buffer) const {
    const Entry* entries = entries_in(slots);
    auto* segments = reinterpret_cast<Segment*>(buffer + segments_.offset);
    const int64_t rows = std::min(block_.rows, problem_.size() - first);
    const int64_t end = (batch + 1) * length_;
    int64_t begin =
        std::ranges::lower_bound(entries + end - length_, entries + end, first, {}, &Entry::index) - entries;
    size_t count = 0;
    for (; begin < end && entries[begin].index < first + rows; begin = segments[count++].end)
      segments[count] = {batch, begin, end_of_index(entries, begin, end), entries[begin].index - first};
    summer_->sum(slots, {segments, count}, rows, columns, buffer);
    dense_->run(slots, joined(index_at(batch * tasks_[1] + columns.line, outer_), {first, columns.first}),
                {rows, columns.count}, buffer);
    if (past_caches_) finish_streaming();
  }

  void run_sparse(Slots slots, int64_t first, const Columns& columns, char* buffer) const {
    const Entry* entries = entries_in(slots);
    auto* segments = reinterpret_cast<Segment*>(buffer + segments_.offset);
    auto* rows = reinterpret_cast<Row*>(buffer + rows_.offset);
    const int64_t last = std::min(first + block_.rows, batches_ * length_) - 1;
    int64_t batch = first / length_;
    if (first > batch * length_ && entries[first - 1].index == entries[first].index)
      first = end_of_index(entries, first, std::min((batch + 1) * length_, last + 1));
    int64_t count = 0;
    for (; first <= last; first = segments[count++].end) {
      if (first == (batch + 1) * length_) ++batch;
      const int64_t end = end_of_index(entries, first, (batch + 1) * length_);
      segments[count] = {batch, first, end, count};
      rows[count] = {batch, entries[first].index, entries[end - 1].position};
    }
    if (count == 0) return;
    if (summer_) summer_->sum(slots, std::span(segments, count), count, columns, buffer);
    sparse_->run(slots, std::span(rows, count), columns, buffer);
  }

  ScatterProblem problem_;
  int64_t batches_;
  int64_t length_;
  int64_t sorted_;
  Threads threads_;
  int team_;
  TileShape block_{};
  Dims tasks_;  // [batches, lines, blocks of rows, blocks of columns]
  ThreadBuffers buffers_;
  View segments_;
  View rows_;
  std::unique_ptr<Summer> summer_;
  std::unique_ptr<RowsMap> sparse_;
  std::unique_ptr<BlockMap> dense_;
  Dims outer_;
  bool past_caches_ = false;
};

}  // namespace

void add_by_target(Plan& plan, const ScatterProblem& problem) {
  const auto pass = std::make_shared<TargetsPass>(plan, problem);
  plan.add(pass->description(), pass);
}

}  // namespace fuseprim::impl::cpu::indexed
