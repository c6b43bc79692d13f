#include "common/candidate.hpp"
#include "cpu/attention/candidates.hpp"
#include "cpu/attention/gradients.hpp"

namespace fuseprim::impl::cpu::attention {
namespace {

double cost_of(const Sequence& sequence) {
  return static_cast<double>(sequence.queries) * static_cast<double>(sequence.most_seen_by_one() + kGroup) +
         static_cast<double>(sequence.key_lines);
}

// A task takes the panels of one pair, and so owns the sums for its keys and values. Pairs that are too large
// a part of the work go first, in rounds of one task for each thread. There threads may take slices of a
// pair's panels, whose sums are then added in order.
template <class T>
class Backward {
 public:
  Backward(Plan& plan, const AttentionBackwardProblem& problem)
      : problem_(problem),
        threads_(threads_of(plan)),
        team_(
            team_for(threads_, problem, 3 * problem.depth + 2 * problem.value_depth,
                     problem.diff_mask ? 1 : Panels(problem.group(), problem.queries, kDomainOf<T>).count())),
        gradients_(plan, problem, team_) {}

  std::string description() const {
    const bool slices = team_ > 1 && gradients_.mask_gradient() == nullptr;
    return text(gradients_.description(), slices ? ", long rows in slices" : "", ", with the epilogue");
  }

  void run(Slots slots) const {
    if (const MaskGradient* mask = gradients_.mask_gradient()) return run_in_order(slots, *mask);
    std::vector<Sequence> sequences = sequences_of(problem_, slots);
    sort_longest_first(sequences, cost_of);
    const auto cost_of_all = [&](const Sequence& each) {
      return cost_of(each) * static_cast<double>(each.entries * problem_.key_heads);
    };
    double total = 0;
    for (const Sequence& sequence : sequences) total += cost_of_all(sequence);
    Schedule large(problem_.key_heads);
    Schedule small(problem_.key_heads);
    double large_cost = 0;
    for (const Sequence& sequence : sequences) {
      const bool is_large = team_ > 1 && cost_of(sequence) * 4 * team_ > total;
      (is_large ? large : small).add(sequence, 1);
      if (is_large) large_cost += cost_of_all(sequence);
    }
    run_in_rounds(slots, large, large_cost);
    run_whole(slots, small);
  }

 private:
  void run_whole(Slots slots, const Schedule& pairs) const {
    pairs.run(threads_, team_, [&](int thread, const Task& task) {
      gradients_.run(slots, task, thread, thread);
      gradients_.finish_keys(slots, task, thread);
    });
  }

  void run_in_rounds(Slots slots, const Schedule& pairs, double cost) const {
    std::vector<Task> round;
    for (int64_t next = 0; next < pairs.size(); round.clear()) {
      const double share = std::min(cost / team_, cost_of(pairs.at(next).pair));
      for (; next < pairs.size(); ++next) {
        const Pair pair = pairs.at(next).pair;
        const int64_t most = std::clamp<int64_t>(gradients_.panels_of(pair.queries).count(), 1, team_);
        const auto parts =
            std::clamp<int64_t>(std::llround(std::ceil(cost_of(pair) / share - 0.01)), 1, most);
        if (std::ssize(round) + parts > team_) break;
        for (int64_t part = 0; part < parts; ++part) round.push_back({pair, part, parts});
        cost -= cost_of(pair);
      }
      threads_.deal(team_, std::ssize(round),
                    [&](int thread, int64_t task) { gradients_.run(slots, round[task], thread, task); });
      threads_.deal(team_, std::ssize(round), [&](int /*thread*/, int64_t task) {
        gradients_.finish_keys(slots, round[task], task - round[task].part);
      });
    }
  }

  // Pairs that share a part of the mask must add to its gradient in a fixed order.
  void run_in_order(Slots slots, const MaskGradient& mask) const {
    threads_.deal(team_, mask.workers(), [&](int thread, int64_t worker) {
      for (int64_t number = mask.first_pair_of(worker); number < mask.first_pair_of(worker + 1); ++number) {
        const auto [batch, key_head] = mask.pair_at(number);
        const Task task{{sequence_at(problem_, slots, batch), key_head}, 0, 1};
        gradients_.run(slots, task, thread, thread, mask.sums_for(slots, worker, number));
        gradients_.finish_keys(slots, task, thread);
      }
    });
    mask.finish(slots, threads_);
    Schedule padding(problem_.key_heads);
    if (problem_.is_packed()) padding.add(padding_of(problem_, slots), 1);
    run_whole(slots, padding);
  }

  Attention problem_;
  Threads threads_;
  int team_;
  Gradients<T> gradients_;
};

}  // namespace

void add_backward(Plan& plan, const AttentionBackwardProblem& given) {
  AttentionBackwardProblem problem = given;
  const Dims rows = problem.query_rows(1);
  std::vector<Problem> totals;
  for (std::optional<View>* gradient : {&problem.diff_slopes, &problem.diff_sinks}) {
    if (!*gradient) continue;
    const View terms = plan.scratchpad().reserve(rows, type_of(problem.epilogue.domain));
    totals.push_back(total_of(fuseprim_reduction_sum, terms, {rows, **gradient, problem.epilogue.domain}));
    *gradient = terms;
  }
  add_in_domain<Backward>(plan, problem);
  add_totals(plan, totals);
}

}  // namespace fuseprim::impl::cpu::attention
