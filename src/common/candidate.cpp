#include "common/candidate.hpp"

#include "common/backend.hpp"

namespace fuseprim::impl {

std::vector<Ranked> rank(const Device& device, const Problem& problem, const Modes& modes) {
  const Plan empty(device);
  std::vector<Ranked> ranked;
  for (const Candidate<Problem>& candidate : device.candidates().of(problem))
    ranked.push_back({&candidate, candidate.estimate(empty, problem, modes)});
  std::ranges::stable_sort(ranked, {}, &Ranked::estimate);
  return ranked;
}

void add_first(Plan& plan, std::span<const Ranked> ranked, const Problem& problem, Modes modes, int skipped) {
  modes.variant = 0;
  for (const auto& [candidate, estimate] : ranked) {
    if (estimate == kNeverFastest) continue;
    Plan branch = plan.branch();
    if (!candidate->add(branch, problem, modes) && !branch.assumes_too_much() && skipped-- == 0)
      return plan.add(branch);
  }
  plan.device().candidates().of(problem).back().add(plan, problem, modes);
}

void add_best(Plan& plan, const Problem& problem, const Modes& modes, int skipped) {
  add_first(plan, rank(plan.device(), problem, modes), problem, modes, skipped);
}

}  // namespace fuseprim::impl
