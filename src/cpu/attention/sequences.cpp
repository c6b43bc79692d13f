#include "cpu/attention/sequences.hpp"

#include "common/ends.hpp"
#include "cpu/kernels/kernels.hpp"

namespace fuseprim::impl::cpu::attention {
namespace {

int64_t entry_of(const View& view, Slots slots, int64_t batch) {
  return integer_at(view, slots, batch * view.strides[0]);
}

// The first of a sequence's lines, and how many there are.
std::pair<int64_t, int64_t> lines_of(const std::optional<View>& ends, int64_t all, Slots slots,
                                     int64_t batch) {
  if (!ends) return {0, all};
  const int64_t first = batch == 0 ? 0 : entry_of(*ends, slots, batch - 1);
  return {first, entry_of(*ends, slots, batch) - first};
}

void check(int64_t value, const IndexRange& range) {
  if (value < range.lowest || value > range.highest)
    fail(fuseprim_invalid_argument, explained_complaint(range, value));
}

void check_ends(const View& ends, Slots slots, int64_t batches, IndexRange range) {
  for (int64_t batch = 0; batch < batches; ++batch) {
    const int64_t end = entry_of(ends, slots, batch);
    check(end, range);
    range.lowest = end;
  }
}

void check_pages(const Attention& problem, const Pages& pages, Slots slots) {
  const IndexRange range = page_range(problem);
  const Dims& strides = pages.table.strides;
  for (int64_t batch = 0; batch < problem.batch; ++batch) {
    const KeyRange seen = sequence_at(problem, slots, batch).seen();
    if (seen.is_empty()) continue;
    for (int64_t entry = seen.begin / pages.size; entry * pages.size < seen.end; ++entry)
      check(integer_at(pages.table, slots, batch * strides[0] + entry * strides[1]), range);
  }
}

}  // namespace

int64_t integer_at(const View& view, Slots slots, int64_t element) {
  const void* const first = view.address(slots);
  return view.type == fuseprim_s32 ? static_cast<const int32_t*>(first)[element]
                                   : static_cast<const int64_t*>(first)[element];
}

Sequence sequence_at(const Attention& problem, Slots slots, int64_t batch) {
  Sequence sequence{batch};
  std::tie(sequence.first_query, sequence.queries) =
      lines_of(problem.query_ends, problem.queries, slots, batch);
  std::tie(sequence.first_key, sequence.key_lines) = lines_of(problem.key_ends, problem.keys, slots, batch);
  sequence.keys = sequence.key_lines;
  if (problem.key_lengths)
    sequence.keys = std::clamp<int64_t>(entry_of(*problem.key_lengths, slots, batch), 0, sequence.keys);
  sequence.position = problem.counts_from_top_left() ? 0 : sequence.keys - sequence.queries;
  const int64_t farthest = std::max(sequence.queries, sequence.keys);
  sequence.left = problem.left.value_or(farthest);
  sequence.right = problem.right.value_or(farthest);
  return sequence;
}

Sequence padding_of(const Attention& problem, Slots slots) {
  const Sequence last = sequence_at(problem, slots, problem.batch - 1);
  const int64_t first_query = last.first_query + last.queries;
  const int64_t first_key = last.first_key + last.key_lines;
  return {.batch = last.batch,
          .first_query = first_query,
          .queries = problem.queries - first_query,
          .first_key = first_key,
          .key_lines = problem.keys - first_key,
          .is_padding = true};
}

std::vector<Sequence> sequences_of(const Attention& problem, Slots slots) {
  std::vector<Sequence> sequences{sequence_at(problem, slots, 0)};
  if (!problem.is_packed() && !problem.key_lengths) sequences[0].entries = problem.batch;
  for (int64_t batch = sequences[0].entries; batch < problem.batch; ++batch) {
    const Sequence next = sequence_at(problem, slots, batch);
    if (!problem.is_packed() && next.keys == sequences.back().keys) {
      ++sequences.back().entries;
    } else {
      sequences.push_back(next);
    }
  }
  if (problem.is_packed()) sequences.push_back(padding_of(problem, slots));
  return sequences;
}

void add_sequence_check(Plan& plan, fuseprim_primitive_kind_t kind, const Attention& problem) {
  if (!problem.is_packed() && !problem.pages) return;
  plan.add(problem.pages ? "checking the pages" : "checking the ends", [=] {
    return [=](Slots slots) {
      if (problem.query_ends)
        check_ends(*problem.query_ends, slots, problem.batch, end_range(kind, problem, false));
      if (problem.key_ends)
        check_ends(*problem.key_ends, slots, problem.batch, end_range(kind, problem, true));
      if (problem.pages) check_pages(problem, *problem.pages, slots);
    };
  });
}

void Schedule::add(const Sequence& sequence, int64_t parts) {
  if (parts == 0) return;
  runs_.push_back({sequence, parts, size_});
  size_ += sequence.entries * key_heads_ * parts;
}

Task Schedule::at(int64_t number) const {
  const Run& run = *std::prev(std::ranges::upper_bound(runs_, number, {}, &Run::first_task));
  const int64_t pair = (number - run.first_task) / run.parts;
  Task task{{run.sequence, pair % key_heads_}, (number - run.first_task) % run.parts, run.parts, number};
  task.pair.batch += pair / key_heads_;
  task.pair.entries = 1;
  return task;
}

int team_for(Threads threads, const Attention& problem, int64_t multiply_adds, int64_t most_parts) {
  const auto pairs = static_cast<double>(problem.batch) * static_cast<double>(problem.key_heads);
  // However few the rows, every key has to come from memory.
  const double key_bytes = pairs * static_cast<double>(problem.mean_keys()) *
                           static_cast<double>(problem.depth + problem.value_depth) * sizeof(float);
  // One packed sequence may have nearly all the tokens.
  const double scores = problem.query_ends ? static_cast<double>(problem.query_rows(1).product()) *
                                                 static_cast<double>(problem.keys)
                                           : problem.scores();
  const int worth = threads.planned_for(key_bytes + scores * static_cast<double>(multiply_adds + kGroup));
  return static_cast<int>(std::min<double>(worth, pairs * static_cast<double>(most_parts)));
}

}  // namespace fuseprim::impl::cpu::attention
