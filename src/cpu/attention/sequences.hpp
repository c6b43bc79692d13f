#pragma once

#include "common/problems/attention.hpp"
#include "cpu/runtime/threads.hpp"

// What an execution finds in the ends and the key lengths, and how threads share it.
namespace fuseprim::impl::cpu::attention {

// Counted from a sequence's start.
struct KeyRange {
  int64_t begin;
  int64_t end;

  int64_t size() const { return end - begin; }
  bool is_empty() const { return end <= begin; }
  KeyRange within(KeyRange other) const { return {std::max(begin, other.begin), std::min(end, other.end)}; }
  KeyRange joined(KeyRange other) const {
    if (is_empty() || other.is_empty()) return is_empty() ? other : *this;
    return {std::min(begin, other.begin), std::max(end, other.end)};
  }
};

struct Sequence {
  int64_t batch;
  int64_t entries = 1;  // of the batch, from that on, which are all alike
  int64_t first_query = 0;
  int64_t queries = 0;
  int64_t first_key = 0;
  int64_t key_lines = 0;  // that it has in the tensors
  int64_t keys = 0;       // those below its key length
  int64_t position = 0;   // of its first query
  int64_t left = 0;
  int64_t right = 0;
  bool is_padding = false;  // it stands for the tokens past the last ends

  // By length, causal rule and window.
  KeyRange seen_by(int64_t query, int64_t count = 1) const {
    const int64_t end = count == 0 ? 0 : std::clamp<int64_t>(position + query + count + right, 0, keys);
    return {std::clamp<int64_t>(position + query - left, 0, end), end};
  }
  KeyRange seen() const { return seen_by(0, queries); }
  int64_t most_seen_by_one() const { return std::min(seen().size(), left + right + 1); }
};

// Reads an s32 or s64 tensor.
int64_t integer_at(const View& view, Slots slots, int64_t element);

Sequence sequence_at(const Attention& problem, Slots slots, int64_t batch);
// For a packed problem.
Sequence padding_of(const Attention& problem, Slots slots);
// With the padding.
std::vector<Sequence> sequences_of(const Attention& problem, Slots slots);

// Long tasks go first, so that short ones fill the gaps at the end.
template <class Cost>
void sort_longest_first(std::vector<Sequence>& sequences, const Cost& cost) {
  std::ranges::sort(sequences, std::greater{}, [&](const Sequence& each) {
    return std::tuple(cost(each), -each.batch, each.is_padding);
  });
}

// Appends a pass that fails the execution on a bad end or page, if there are such. Later ones can trust them.
void add_sequence_check(Plan& plan, fuseprim_primitive_kind_t kind, const Attention& problem);

// One key head of one sequence.
struct Pair : Sequence {
  int64_t key_head;
};

struct Task {
  Pair pair;
  int64_t part;
  int64_t parts;  // of its pair, whose numbers follow each other
  int64_t number;
};

class Schedule {
 public:
  explicit Schedule(int64_t key_heads) : key_heads_(key_heads) {}

  // Each of its pairs becomes so many tasks.
  void add(const Sequence& sequence, int64_t parts);
  int64_t size() const { return size_; }
  Task at(int64_t number) const;

  // Calls body(thread, task) for each.
  template <class Body>
  void run(Threads threads, int team, const Body& body) const {
    if (runs_.size() <= 1)
      return threads.deal(team, size_, [&](int thread, int64_t number) { body(thread, at(number)); });
    std::atomic<int64_t> next = 0;
    threads.run(std::min<int64_t>(team, size_), [&](int thread, int /*team*/) {
      for (int64_t number = next++; number < size_; number = next++) body(thread, at(number));
    });
  }

 private:
  struct Run {
    Sequence sequence;
    int64_t parts;
    int64_t first_task;
  };

  int64_t key_heads_;
  std::vector<Run> runs_;
  int64_t size_ = 0;
};

// The threads that so many multiply-adds for each score pay for, if there are at most so many tasks for each
// pair.
int team_for(Threads threads, const Attention& problem, int64_t multiply_adds, int64_t most_parts);

}  // namespace fuseprim::impl::cpu::attention
