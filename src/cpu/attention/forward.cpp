#include "cpu/attention/candidates.hpp"
#include "cpu/attention/mainloop.hpp"
#include "cpu/attention/results.hpp"

namespace fuseprim::impl::cpu::attention {
namespace {

// A task walks the keys once for a bundle of panels, and keeps a running softmax for each row.
template <class T>
class Forward {
 public:
  Forward(Plan& plan, const AttentionProblem& problem, int64_t least_rows)
      : problem_(problem),
        least_rows_(least_rows),
        threads_(threads_of(plan)),
        team_(team_for(threads_, problem, problem.depth + problem.value_depth,
                       panels_of(problem.queries).count())),
        operands_(may_multiply_bf16(problem, kDomainOf<T>) ? fuseprim_bf16 : kTypeOf<T>),
        bundle_(choose_bundle()),
        mainloop_(problem, operands_, false, buffers_),
        queries_(problem, problem.query, problem.depth, operands_, Use::dotted, bundle_, buffers_),
        writer_(problem, kTransposed),
        results_(buffers_.add<T>(round_up(problem.value_depth, kGroup), kPanelRows, bundle_)) {
    buffers_.reserve(plan, team_);
  }

  std::string description() const {
    return text("attention in ", mainloop_.products.description(), ", blocks of ", bundle_ * kPanelRows,
                " rows x ", mainloop_.block_keys, " keys, with the epilogue");
  }

  void run(Slots slots) const {
    std::vector<Sequence> sequences = sequences_of(problem_, slots);
    sort_longest_first(sequences, std::mem_fn(&Sequence::most_seen_by_one));
    Schedule schedule(problem_.key_heads);
    for (const Sequence& sequence : sequences) {
      if (problem_.group() * sequence.queries >= least_rows_)
        schedule.add(sequence, ceil_div(panels_of(sequence.queries).count(), bundle_));
    }
    schedule.run(threads_, team_, [&](int thread, const Task& task) {
      // Causal rows grow longer, and the short ones fill the gaps at the end.
      run_bundle(slots, task.pair, (task.parts - 1 - task.part) * bundle_, buffers_.set(slots, thread));
    });
  }

 private:
  Panels panels_of(int64_t queries) const { return {problem_.group(), queries, kDomainOf<T>}; }

  int64_t choose_bundle() const {
    const int64_t most = std::min(most_panels(operands_), panels_of(problem_.queries).count());
    const int64_t panels = problem_.batch * problem_.key_heads * panels_of(problem_.mean_queries()).count();
    return team_ == 1 ? most : std::clamp<int64_t>(panels / (8 * team_), 1, most);
  }

  void run_bundle(Slots slots, const Pair& pair, int64_t first_panel, char* own) const {
    const Scorer<T>& scorer = mainloop_.scorer;
    const Panels all = panels_of(pair.queries);
    const int64_t count = std::min(bundle_, all.count() - first_panel);
    std::array<Panel, kMostPanels> panels;
    std::array<Prepared, kMostPanels> queries;
    std::array<RunningSoftmax<T>, kMostPanels> states;
    const auto results = [&](int64_t number) {
      return Block<T>{results_.in(own, number), problem_.value_depth, panels[number].padded_rows(),
                      kPanelRows};
    };
    for (int64_t number = 0; number < count; ++number) {
      panels[number] = all.at(pair, first_panel + number);
      queries[number] = queries_.read(slots, panels[number], number, own);
      clear(results(number));
      states[number].reset();
    }
    const AmxScope scope = mainloop_.products.scope();
    mainloop_.walk(slots, std::span(panels).first(count), queries.data(), own, [&](const Meeting<T>& at) {
      const Panel& panel = panels[at.number];
      RunningSoftmax<T>& state = states[at.number];
      scorer.score(slots, panel, at.tile, own, state.maxima.data());
      state.add(scorer.kernels, at.products, results(at.number));
      const auto factors = scorer.thin(at.products, scorer.thinning_of(slots, panel, at.tile, own), own);
      mainloop_.products.gather(at.values, at.tile, factors, panel.rows(), results(at.number), own);
    });
    for (int64_t number = 0; number < count; ++number) {
      writer_.run(slots, scorer, panels[number], results(number), states[number].maxima.data(),
                  states[number].sums.data());
    }
  }

  Attention problem_;
  int64_t least_rows_;
  Threads threads_;
  int team_;
  DataType operands_;
  int64_t bundle_;   // panels in a task
  Buffers buffers_;  // of one thread
  Mainloop<T> mainloop_;
  PanelSource queries_;
  ResultWriter<T> writer_;
  Buffer<T> results_;
};

}  // namespace

void add_forward(Plan& plan, const AttentionProblem& problem, int64_t least_rows) {
  add_in_domain<Forward>(plan, problem, least_rows);
}

}  // namespace fuseprim::impl::cpu::attention
