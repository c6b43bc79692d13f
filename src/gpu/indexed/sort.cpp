#include "gpu/indexed/sort.hpp"

namespace fuseprim::impl::gpu::indexed {
namespace {

// Kernels find their own way in these, so they have no strides.
View reserve_words(Plan& plan, const ScatterProblem& problem, int64_t count) {
  View words = plan.scratchpad().reserve({count}, word_for(std::max(keys_of(problem), problem.entries())));
  words.strides = {};
  return words;
}

}  // namespace

Lists lists_of(const ScatterProblem& problem) {
  return {limits_of(problem.range), problem.list_length(), problem.size() + 1, problem.entries(),
          problem.padding};
}

Sorted add_sort(Plan& plan, const ScatterProblem& problem) {
  // Up to here, each block adds up the counts faster than another launch would.
  constexpr int64_t kMostUnscannedTiles = 32;
  const int64_t lists = std::clamp<int64_t>(kSortTile / problem.list_length(), 1, problem.batches());
  const int64_t groups = ceil_div(problem.batches(), lists);
  const int64_t tiles = ceil_div(lists * problem.list_length(), kSortTile);
  const int64_t group_keys = lists * (problem.size() + 1);
  const auto bits = static_cast<int>(std::bit_width(static_cast<uint64_t>(group_keys - 1)));

  const auto reserve_entries = [&] {
    return Sorted{reserve_words(plan, problem, problem.entries()),
                  reserve_words(plan, problem, problem.entries())};
  };
  Sorted to = reserve_entries();
  Sorted from = tiles > 1 && bits > kDigitBits ? reserve_entries() : to;
  std::optional<View> counts;
  if (tiles > 1) counts = reserve_words(plan, problem, groups * kDigits * (tiles + 1));

  const Dims entries(problem.dims().begin() + 1, problem.dims().begin() + problem.outer_axis);
  View indices = problem.indices;
  indices.strides = Dims(indices.strides.begin() + 1, indices.strides.begin() + problem.outer_axis);
  const bool scans = tiles > kMostUnscannedTiles;
  const auto launch = [&](const auto& contract, int first_bit, int end_bit, int64_t blocks) {
    KernelBuilder kernel(plan, Map(entries, broadcast_to_rank(to.keys, entries.size())));
    kernel.count_up_to(keys_of(problem));
    kernel.launch(contract,
                  {add_indices(kernel, indices),
                   {kernel.add_tensor(from.keys), kernel.add_tensor(from.positions),
                    kernel.add_tensor(to.positions), kernel.add_tensor(counts)}},
                  {lists_of(problem),
                   {lists * problem.list_length(), group_keys, tiles, first_bit, end_bit, scans ? 1 : 0}},
                  // Left to itself, the compiler for sm_100 spills.
                  {blocks, kDigits, facts_of(plan).architecture >= 100 ? 2 : 0},
                  text("bits ", first_bit, " to ", end_bit - 1));
  };
  if (tiles == 1) {
    launch(sort_move_kernel, 0, bits, groups);
    return to;
  }
  for (int bit = 0; bit < bits; bit += kDigitBits) {
    std::swap(from, to);
    launch(sort_count_kernel, bit, bit + kDigitBits, groups * tiles);
    if (scans) launch(sort_scan_kernel, bit, bit + kDigitBits, groups * kDigits);
    launch(sort_move_kernel, bit, bit + kDigitBits, groups * tiles);
  }
  return to;
}

View add_starts(Plan& plan, const ScatterProblem& problem, const Sorted& sorted) {
  constexpr int kThreads = 256;
  const int64_t keys = keys_of(problem);
  const View starts = reserve_words(plan, problem, keys);
  KernelBuilder kernel(plan, Map({keys}, broadcast_to_rank(starts, 1)));
  kernel.count_up_to(problem.entries());
  kernel.launch(key_starts_kernel, {kernel.add_tensor(sorted.keys)}, lists_of(problem),
                {ceil_div(keys, kThreads), kThreads}, "a search for each key");
  return starts;
}

}  // namespace fuseprim::impl::gpu::indexed
