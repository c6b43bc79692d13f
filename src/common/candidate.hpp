#pragma once

#include <limits>
#include <map>

#include "common/totals.hpp"

namespace fuseprim::impl {

struct Declined {
  std::string reason;
};

// The estimate of a candidate that will decline, or should only run when it is forced.
constexpr double kNeverFastest = std::numeric_limits<double>::infinity();

// One implementation of a family of problems, on either engine.
template <class Family>
struct Candidate {
  const char* name;
  // Appends its launches, or gives the reason why it will not. The plan is then of no further use.
  std::function<std::optional<Declined>(Plan&, const Family&, const Modes&)> add;
  // A quick guess at the microseconds that those take, if it has one. The plan is empty.
  std::function<double(const Plan&, const Family&, const Modes&)> estimate;
  // Tuning mode `measure` asks for this many plans, through Modes::variant. Plan 0 is the heuristic's, and
  // any other may be declined.
  int variants = 1;
  // It leaves unaligned pointers to the others: it cannot take them, or a second plan would cost too much.
  bool is_for_aligned_pointers = false;
  // Names the version of a library that it uses, if the device's description does not.
  std::string (*dependency)() = nullptr;
  // It sees to the reductions in chains itself. For others they are staged.
  bool reduces = false;
};

// For a problem that is a part of another.
void add_best(Plan& plan, const Problem& problem, const Modes& modes, int skipped = 0);

inline void add_totals(Plan& plan, const std::vector<Problem>& totals) {
  for (const Problem& total : totals) add_best(plan, total, {.is_sample = plan.is_sample()});
}

// Makes a Candidate::add of a function that takes every problem.
template <class Family>
auto always(void (*add)(Plan&, const Family&)) {
  return [add](Plan& plan, const Family& problem, const Modes& /*modes*/) {
    add(plan, problem);
    return std::optional<Declined>();
  };
}

// A backend's candidates for each family. The last of each list never declines.
class Candidates {
 public:
  // Each function adds those of one family.
  Candidates(std::initializer_list<void (*)(Candidates&)> families) {
    for (const auto add_family : families) add_family(*this);
  }

  template <class Family>
  void add(const std::vector<Candidate<Family>>& typed) {
    for (const Candidate<Family>& each : typed) {
      const Candidate<Problem> any{
          each.name,      adding(each), estimating(each), each.variants, each.is_for_aligned_pointers,
          each.dependency};
      by_family_[typeid(Family)].push_back(any);
      for (const fuseprim_primitive_kind_t kind : Family::kKinds) {
        std::vector<const char*>& names = names_[kind];
        if (std::ranges::find(names, std::string_view(each.name)) == names.end()) names.push_back(each.name);
      }
    }
  }

  std::span<const Candidate<Problem>> of(const Problem& problem) const {
    return by_family_.at(problem.family());
  }
  // Those of all the families that a primitive's problems may belong to.
  std::span<const char* const> names_of(fuseprim_primitive_kind_t kind) const { return names_.at(kind); }

 private:
  template <class Family>
  static auto adding(const Candidate<Family>& typed) {
    return [typed](Plan& plan, const Problem& any, const Modes& modes) {
      const Family& problem = *any.as<Family>();
      if (typed.reduces || !has_reductions(problem)) return typed.add(plan, problem, modes);
      Family staged = problem;
      const std::vector<Problem> totals = stage_reductions(staged, plan.scratchpad());
      std::optional<Declined> declined = typed.add(plan, staged, modes);
      if (!declined) add_totals(plan, totals);
      return declined;
    };
  }

  template <class Family>
  static auto estimating(const Candidate<Family>& typed) {
    return [typed](const Plan& plan, const Problem& any, const Modes& modes) {
      const Family& problem = *any.as<Family>();
      if (!typed.estimate) return 0.0;
      if (typed.reduces || !has_reductions(problem)) return typed.estimate(plan, problem, modes);
      Family staged = problem;
      ScratchpadLayout unused;
      stage_reductions(staged, unused);
      return typed.estimate(plan, staged, modes);
    };
  }

  std::map<std::type_index, std::vector<Candidate<Problem>>> by_family_;
  std::map<fuseprim_primitive_kind_t, std::vector<const char*>> names_;
};

struct Ranked {
  const Candidate<Problem>* candidate;
  double estimate;  // 0 if it has none
};

// From the lowest estimate up, and otherwise in the list's order.
std::vector<Ranked> rank(const Device& device, const Problem& problem, const Modes& modes);

// Appends the first of `ranked` that takes the problem at the plan's alignment, after `skipped` that do, or
// else the general one. It leaves alone what the plan has in the scratchpad already.
void add_first(Plan& plan, std::span<const Ranked> ranked, const Problem& problem, Modes modes,
               int skipped = 0);

}  // namespace fuseprim::impl
