#include "common/problems/lines.hpp"
#include "common/problems/scan.hpp"
#include "gpu/top_k/passes.hpp"

namespace fuseprim::impl::gpu {
namespace {

using namespace top_k;

// What a team sorts at most. It selects from twice as many, if that shrinks them fourfold.
int64_t sorted_by(int team, const TopKProblem& problem) { return team * items_to_sort(problem); }
bool shrinks_fourfold(int team, const TopKProblem& problem) {
  return 2 * problem.k() <= sorted_by(team, problem);
}
int64_t longest_segment(int team, const TopKProblem& problem) {
  return sorted_by(team, problem) * (shrinks_fourfold(team, problem) ? 2 : 1);
}

void add_selection(Passes& passes, const TopKProblem& problem) {
  const int64_t length = passes.lists().length;
  // Later passes have few segments, and a block is done with one sooner.
  const int team =
      length <= (length == problem.length ? longest_segment(kWarp, problem) : 4 * kWarp) ? kWarp : kThreads;
  const int64_t segment = length <= 4 * team                   ? 4 * team
                          : length <= sorted_by(team, problem) ? sorted_by(team, problem)
                                                               : longest_segment(team, problem);
  const Lists kept = passes.lists().best(segment, problem.k());
  // A few more entries cost less to sort than to search away.
  const int64_t enough = std::min(segment, round_up(kept.list_length * 9 / 8 + 4, kEntriesBetweenGaps));
  const int capacity = std::max(ceil_power_of_two(enough), 4 * team);
  const int teams = kThreads / team;
  const int room = capacity + capacity / kEntriesBetweenGaps;
  const int64_t segments = line_count(problem.epilogue.dims) * ceil_div(length, segment);
  auto [kernel, config, arguments] = passes.next(kept, static_cast<int>(segment / team));
  kernel.launch(top_k_select_kernel, {config, {.team = team, .capacity = capacity}},
                {arguments, {.segments = segments, .enough = enough}},
                {.blocks = ceil_div(segments, teams),
                 .threads = kThreads,
                 .shared_bytes = teams * 2 * room * entry_bytes(problem)},
                text(kept.list_length, " of each ", segment, " in lines of ", length));
}

void add_merge(Passes& passes, const TopKProblem& problem) {
  const Lists given = passes.lists();
  const Lists kept = given.best(2 * given.list_length, problem.k());
  const int items = items_to_sort(problem) / 2;
  const int64_t tiles = ceil_div(kept.list_length, kThreads * items);
  auto [kernel, config, arguments] = passes.next(kept, items);
  kernel.launch(top_k_merge_kernel, config,
                {arguments, {.given_list_length = given.list_length, .tiles = tiles}},
                {line_count(problem.epilogue.dims) * kept.count() * tiles, kThreads},
                text(given.count(), " lists of ", given.list_length));
}

// The first pass selects from segments of src. While that shrinks them fourfold, further ones select from
// what it kept, and otherwise they merge its lists.
void add_select(Plan& plan, const TopKProblem& problem) {
  Passes passes(plan, problem);
  add_selection(passes, problem);
  while (passes.lists().count() > 1)
    (shrinks_fourfold(kThreads, problem) ? add_selection : add_merge)(passes, problem);
}

// The low bytes in which the keys of device/kernels/top_k/entries.cuh differ.
int key_bytes(DataType type) { return type == fuseprim_f16 ? 3 : is_f8(type) ? 2 : size_of(type); }

std::optional<Declined> add_radix(Plan& plan, const TopKProblem& problem, const Modes& modes) {
  const int items = items_to_sort(problem);
  if (problem.length < kThreads * items) return Declined{"its lines are shorter than a tile"};
  const int64_t lines = line_count(problem.epilogue.dims);
  const int64_t tiles = ceil_div(problem.length, kThreads * items);
  const Dims dims{lines, kDigits * tiles};
  const View counts =
      plan.scratchpad().reserve(dims, has_wide_entries(problem) ? fuseprim_s64 : fuseprim_s32);
  const View first_count{.offset = counts.offset, .type = counts.type};
  Passes passes(plan, problem);
  const int bytes = key_bytes(problem.src.type);
  for (int byte = 0; byte < bytes; ++byte) {
    const auto launch = [&](Passes::Pass pass, bool scatters) {
      pass.kernel.launch(top_k_radix_kernel,
                         {pass.config, {.counts = pass.kernel.add_tensor(first_count), .scatters = scatters}},
                         {pass.arguments, {.shift = 8 * byte, .tiles = tiles}}, {lines * tiles, kThreads, 2},
                         text(scatters ? "scatter by" : "count", " byte ", byte));
    };
    launch(passes.beside(first_count, items), false);
    add_best(plan,
             ScanProblem{.alg = fuseprim_reduction_sum,
                         .exclusive = true,
                         .src = counts,
                         .epilogue = Map(dims, counts, Domain::s64)},
             modes);
    launch(passes.next(byte == bytes - 1 ? Lists{problem.k(), problem.k()} : passes.lists(), items), true);
  }
  return std::nullopt;
}

// Of a pass over so many entries of each line, at `picoseconds` for 8 bytes of them on an H200.
double microseconds(const TopKProblem& problem, int64_t length, double picoseconds) {
  constexpr double kLaunch = 3;
  const double entries = static_cast<double>(line_count(problem.epilogue.dims)) * static_cast<double>(length);
  return kLaunch + entries * entry_bytes(problem) / 8 * picoseconds * 1e-6;
}

double estimate_select(const Plan& /*plan*/, const TopKProblem& problem, const Modes& /*modes*/) {
  if (shrinks_fourfold(kThreads, problem)) return microseconds(problem, problem.length, 3);
  double total = microseconds(problem, problem.length, 26);
  Lists lists = Lists{problem.length, 1}.best(sorted_by(kThreads, problem), problem.k());
  while (lists.count() > 1) {
    lists = lists.best(2 * lists.list_length, problem.k());
    total += microseconds(problem, lists.length, 9);
  }
  return total;
}

double estimate_radix(const Plan& /*plan*/, const TopKProblem& problem, const Modes& /*modes*/) {
  const int64_t tile = sorted_by(kThreads, problem);
  if (problem.length < tile) return kNeverFastest;
  // It takes three launches for each byte.
  return key_bytes(problem.src.type) * 3 * microseconds(problem, round_up(problem.length, tile), 3.7);
}

}  // namespace

void add_top_k_candidates(Candidates& candidates) {
  candidates.add<TopKProblem>(
      {{"radix", add_radix, estimate_radix}, {"select", always(add_select), estimate_select}});
}

}  // namespace fuseprim::impl::gpu
