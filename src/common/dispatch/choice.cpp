#include "common/dispatch/choice.hpp"

#include <cmath>
#include <utility>

namespace fuseprim::impl {
namespace {

void write_estimates(Text& out, std::span<const Ranked> ranked) {
  const char* separator = "\n  estimated: ";
  for (const auto& [candidate, estimate] : ranked) {
    if (std::isnormal(estimate))
      write(out, std::exchange(separator, ", "), candidate->name, " ", Microseconds{estimate});
  }
}

}  // namespace

Choices::Choices(const Device& device, const Description& description, const Modes& modes,
                 const std::string& forced)
    : device_(device),
      description_(description),
      modes_(modes),
      all_(rank(device, description.problem, modes)) {
  for (const Ranked& option : all_) {
    const Candidate<Problem>& candidate = *option.candidate;
    if (forced.empty() || forced == candidate.name) ranked_.push_back(option);
    for (int variant = 1; !forced.empty() && variant < candidate.variants; ++variant) {
      if (forced != text(candidate.name, " #", variant)) continue;
      ranked_.push_back(option);
      forced_variant_ = variant;
    }
  }
  if (ranked_.empty())
    fail(fuseprim_unimplemented, "this problem has no implementation named \"", forced, "\"");
}

std::variant<Plans, Declined> Choices::plan(const Ranked& option, int variant) const {
  Modes modes = modes_;
  modes.variant = forced_variant_.value_or(variant);
  const Problem& problem = description_.problem;
  const auto add_all = [&](Plan& plan, const std::vector<Problem>& others) {
    for (const Problem& other : others) add_best(plan, other, modes);
  };
  const auto started = [&](int alignment) {
    Plan plan(device_, alignment, modes.is_sample);
    plan.scratchpad() = description_.staged;
    add_all(plan, description_.before);
    return plan;
  };
  Plans plans{started(kVectorBytes)};
  if (std::optional<Declined> declined = option.candidate->add(plans.aligned, problem, modes))
    return std::move(*declined);
  add_all(plans.aligned, description_.after);

  const int promised = std::max(static_cast<int>(modes.pointer_alignment), 1);
  if (!plans.aligned.relies_on_more_than(promised)) return plans;
  std::vector<Ranked> stand_ins = all_;
  std::ranges::stable_partition(stand_ins, [&](Ranked each) { return each.candidate == option.candidate; });
  std::erase_if(stand_ins, [](Ranked each) { return each.candidate->is_for_aligned_pointers; });
  add_first(plans.unaligned.emplace(started(promised)), stand_ins, problem, modes);
  add_all(*plans.unaligned, description_.after);
  if (plans.unaligned->assumes_too_much())
    fail(fuseprim_runtime_error, "the plan for unaligned pointers needs aligned ones");
  return plans;
}

Choice choose_by_estimate(const Choices& choices) {
  Text reasons;
  for (const Ranked& option : choices.ranked()) {
    std::variant<Plans, Declined> outcome = choices.plan(option, 0);
    if (Plans* plans = std::get_if<Plans>(&outcome)) {
      write_estimates(reasons, choices.ranked());
      return {option.candidate->name, std::move(*plans), std::move(reasons)};
    }
    write(reasons, "\n  ", option.candidate->name, " declined: ", std::get<Declined>(outcome).reason);
  }
  fail(fuseprim_unimplemented, "no implementation takes this problem:", reasons.chars);
}

void append(Text& out, Microseconds time) {
  const int64_t tenths = std::llround(std::min(time.count, 1e17) * 10);
  write(out, tenths / 10, ".", tenths % 10, " us");
}

}  // namespace fuseprim::impl
