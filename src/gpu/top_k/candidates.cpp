#include "common/candidate.hpp"
#include "common/problems/lines.hpp"
#include "common/problems/top_k.hpp"
#include "gpu/device/contracts/top_k.hpp"
#include "gpu/kernel/builder.hpp"

namespace fuseprim::impl::gpu {
namespace {

int knob(const char* name, int usual) { return getenv(name) ? atoi(getenv(name)) : usual; }  // KNOB

constexpr int kThreads = 256;
constexpr int kMostItems = 16;

// A line as sorted lists, end to end. The last may be shorter.
struct Lists {
  int64_t length;
  int64_t list_length;

  int64_t count() const { return ceil_div(length, list_length); }
  // After each stretch of `stretch` entries has become a list of its best k.
  Lists best(int64_t stretch, int64_t k) const {
    const int64_t kept = std::min(stretch, k);
    return {length / stretch * kept + std::min(length % stretch, kept), kept};
  }
};

// The first pass selects from segments of src. While that shrinks them fourfold, further ones select from
// what it kept, and otherwise they merge its lists.
class Passes {
 public:
  Passes(Plan& plan, const TopKProblem& problem)
      : plan_(plan),
        problem_(problem),
        lines_(line_count(problem.epilogue.dims)),
        is_wide_(size_of(problem.src.type) == 8 || problem.length > std::numeric_limits<int32_t>::max()),
        lists_{problem.length, 1} {}

  void add() {
    select();
    while (lists_.count() > 1) 4 * problem_.k() <= kThreads* most_items() ? select() : merge();
  }

 private:
  struct Pass {
    KernelBuilder kernel;
    top_k::PassConfig config;
    top_k::PassArguments arguments;
  };

  int entry_bytes() const { return is_wide_ ? 16 : 8; }
  // As many as leave room for three blocks that sort them all.
  int most_items() const { return is_wide_ ? kMostItems / 2 : kMostItems; }

  Pass start(const Lists& kept, int items) {
    const bool is_last = kept.count() == 1;
    const Dims& dims = problem_.epilogue.dims;
    const std::optional<View> given = entries_;
    std::swap(entries_, spare_);
    // Lines only shrink, so two arrays serve all passes.
    if (!is_last && !entries_) {
      entries_ = View{.offset = plan_.scratchpad().reserve(lines_ * kept.length * entry_bytes()),
                      .type = fuseprim_s64};
    }
    // Only the last kernel depends on the attributes.
    KernelBuilder kernel(plan_,
                         is_last ? problem_.epilogue : Map(dims, broadcast_to_rank(*entries_, dims.size())));
    Dims counted = dims;
    counted.back() = problem_.length;
    const Tensor source = kernel.add_tensor(problem_.src, counted);
    kernel.count_up_to(problem_.length);
    counted.back() = 1;
    kernel.set_loop(counted, 1);
    const top_k::PassConfig config{.source = source,
                                   .given = kernel.add_tensor(given),
                                   .kept = kernel.add_tensor(is_last ? std::nullopt : entries_),
                                   .indices = kernel.add_tensor(is_last ? problem_.indices : std::nullopt),
                                   .is_dense = problem_.src.strides.back() == 1,
                                   .smallest = problem_.smallest,
                                   .wide_entries = is_wide_,
                                   .items = items};
    return {std::move(kernel),
            config,
            {lines_, std::exchange(lists_, kept).length, kept.length, kept.list_length}};
  }

  void select() {
    const int64_t length = lists_.length;
    const int team = length <= kWarp * knob("WARPITEMS", most_items()) ? kWarp : kThreads;
    const int items = length <= team * 4 ? 4 : knob("ITEMS", most_items());
    const int segment = team * items;
    const Lists kept = lists_.best(segment, problem_.k());
    // A few more entries cost less to sort than to search away.
    const int64_t enough =
        std::min<int64_t>(segment, round_up(kept.list_length * 9 / 8 + 4, top_k::kEntriesBetweenGaps));
    const int capacity = enough <= 4 * team ? 4 * team : segment;
    const int teams = kThreads / team;
    const int room = capacity + capacity / top_k::kEntriesBetweenGaps;
    const int64_t segments = lines_ * ceil_div(length, segment);
    Pass pass = start(kept, items);
    pass.kernel.count_up_to(segments);
    pass.kernel.launch(top_k::top_k_select_kernel, {pass.config, {.team = team, .capacity = capacity}},
                       {pass.arguments, {.segments = segments, .enough = enough}},
                       {.blocks = ceil_div(segments, teams),
                        .threads = kThreads,
                        .shared_bytes = teams * 2 * room * entry_bytes()},
                       text(kept.list_length, " of each ", segment, " in lines of ", length));
  }

  void merge() {
    const Lists given = lists_;
    const Lists kept = given.best(2 * given.list_length, problem_.k());
    const int items = most_items() / 2;
    const int64_t tiles = ceil_div(kept.list_length, kThreads * items);
    Pass pass = start(kept, items);
    pass.kernel.launch(top_k::top_k_merge_kernel, pass.config,
                       {pass.arguments, {.given_list_length = given.list_length, .tiles = tiles}},
                       {lines_ * kept.count() * tiles, kThreads},
                       text(given.count(), " lists of ", given.list_length));
  }

  Plan& plan_;
  const TopKProblem& problem_;
  int64_t lines_;
  bool is_wide_;
  Lists lists_;
  std::optional<View> entries_;  // that hold the lists, after the first pass
  std::optional<View> spare_;
};

void add_top_k(Plan& plan, const TopKProblem& problem) { Passes(plan, problem).add(); }

}  // namespace

void add_top_k_candidates(Candidates& candidates) {
  candidates.add<TopKProblem>({{"select", always(add_top_k)}});
}

}  // namespace fuseprim::impl::gpu
