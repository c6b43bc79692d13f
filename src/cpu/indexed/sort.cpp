#include "cpu/indexed/sort.hpp"

#include <bit>
#include <numeric>

#include "cpu/indexed/moves.hpp"
#include "cpu/indexed/rows.hpp"

namespace fuseprim::impl::cpu::indexed {
namespace {

constexpr int64_t kLongestRankedList = 24;
constexpr int kMostDigitBits = 11;

int bits_of(int64_t value) { return static_cast<int>(std::bit_width(static_cast<uint64_t>(value))); }

// An entry's place is the number of those that come before it. That takes no branch.
void sort_by_ranks(const Entry* from, Entry* to, int64_t length) {
  for (int64_t own = 0; own < length; ++own) {
    int64_t rank = 0;
    for (int64_t other = 0; other < length; ++other)
      rank += from[other].index < from[own].index + (other < own ? 1 : 0) ? 1 : 0;
    to[rank] = from[own];
  }
}

void sort_by_digit(const Entry* from, Entry* to, int64_t length, int first_bit, int bits) {
  std::array<int64_t, 1 << kMostDigitBits> places;
  const std::span used(places.data(), size_t{1} << bits);
  const auto digit = [=, mask = used.size() - 1](const Entry& entry) {
    return entry.index >> first_bit & mask;
  };
  std::ranges::fill(used, 0);
  for (const Entry& entry : std::span(from, length)) ++used[digit(entry)];
  std::exclusive_scan(used.begin(), used.end(), used.begin(), int64_t{0});
  for (const Entry& entry : std::span(from, length)) to[used[digit(entry)]++] = entry;
}

class SortPass {
 public:
  SortPass(Plan& plan, const ScatterProblem& problem)
      : indices_(problem, problem.indices),
        is_s32_(problem.indices.type == fuseprim_s32),
        size_(problem.size()),
        padding_(problem.padding),
        batches_(problem.batches()),
        length_(problem.list_length()),
        passes_(
            length_ <= kLongestRankedList
                ? 1
                : static_cast<int>(ceil_div(bits_of(size_), std::min(bits_of(length_) + 1, kMostDigitBits)))),
        threads_(threads_of(plan)),
        team_(static_cast<int>(std::min<int64_t>(
            batches_, threads_.planned_for(64.0 * static_cast<double>(problem.entries()))))),
        sorted_(plan.scratchpad().reserve(problem.entries() * int64_t{sizeof(Entry)})),
        spare_(plan.scratchpad().reserve(team_ * length_ * int64_t{sizeof(Entry)})) {}

  int64_t sorted() const { return sorted_; }

  void run(Slots slots) const {
    threads_.share(team_, batches_, [&](int thread, int64_t begin, int64_t end) {
      for (int64_t batch = begin; batch < end; ++batch) {
        sort_list(slots, batch, reinterpret_cast<Entry*>(scratchpad_at(slots, sorted_)) + batch * length_,
                  reinterpret_cast<Entry*>(scratchpad_at(slots, spare_)) + thread * length_);
      }
    });
  }

 private:
  void sort_list(Slots slots, int64_t batch, Entry* to, Entry* from) const {
    if (passes_ % 2 == 0) std::swap(from, to);
    const char* first = indices_.address(slots, {});
    for (int64_t position = 0; position < length_; ++position) {
      const char* given = first + indices_.offset({batch, 0, position});
      const int64_t index =
          is_s32_ ? coordinate_at<int32_t>(given, size_) : coordinate_at<int64_t>(given, size_);
      from[position] = {index == padding_ ? size_ : index, position};
    }
    if (length_ <= kLongestRankedList) return sort_by_ranks(from, to, length_);
    const auto bits = static_cast<int>(ceil_div(bits_of(size_), passes_));
    for (int pass = 0; pass < passes_; ++pass, std::swap(from, to))
      sort_by_digit(from, to, length_, pass * bits, bits);
  }

  RowFinder indices_;
  bool is_s32_;
  int64_t size_;
  int64_t padding_;
  int64_t batches_;
  int64_t length_;
  int passes_;
  Threads threads_;
  int team_;
  int64_t sorted_;
  int64_t spare_;
};

}  // namespace

int64_t add_sort(Plan& plan, const ScatterProblem& problem) {
  const auto pass = std::make_shared<SortPass>(plan, problem);
  plan.add(text("sorting ", problem.batches(), " x ", problem.list_length(), " indices"), pass);
  return pass->sorted();
}

}  // namespace fuseprim::impl::cpu::indexed
