#include "common/dispatch.hpp"

#include "common/tuning.hpp"
#include "common/verbose.hpp"

namespace fuseprim::impl {
namespace {

class Nothing final : public Executable {
  void run(Queue& /*queue*/, Slots /*slots*/) const override {}
};

// As the results of tuning name it: "resident #2".
std::optional<int> variant_named(const std::string& name, const Candidate<Problem>& candidate) {
  for (int variant = 1; variant < candidate.variants && !name.empty(); ++variant) {
    if (name == text(candidate.name, " #", variant)) return variant;
  }
  return std::nullopt;
}

std::vector<Option> rank(const Candidates& candidates, const Problem& problem, const Attributes& attributes) {
  if (const auto* map = problem.as<MapProblem>(); map != nullptr && map->maps.empty()) {
    const auto nothing = [](int /*variant*/) {
      return Plan{.build = [] { return std::make_unique<Nothing>(); }};
    };
    return {{.name = "empty", .plan = nothing}};
  }
  const std::string& forced = attributes.implementation;
  std::vector<Option> options;
  for (const Candidate<Problem>& candidate : candidates.of(problem.kind())) {
    const std::optional<int> forced_variant = variant_named(forced, candidate);
    if (!forced.empty() && forced != candidate.name && !forced_variant) continue;
    const auto plan = [&, forced_variant](int variant) {
      Modes modes = attributes.modes;
      modes.variant = forced_variant.value_or(variant);
      return candidate.plan(problem, modes);
    };
    const double estimate = candidate.estimate ? candidate.estimate(problem, attributes.modes) : 0;
    const int variants = forced_variant ? 1 : candidate.variants;
    options.push_back({candidate.name, estimate, variants, plan, candidate.dependency});
  }
  if (options.empty())
    fail(fuseprim_unimplemented, "this problem has no implementation named \"", forced, "\"");
  std::ranges::stable_sort(options, {}, &Option::estimate);
  return options;
}

std::string problem_text(const Description& description, const Modes& modes) {
  Text out;
  for (const Argument& argument : description.arguments) {
    write(out, "\n  ", ArgName{argument.id}, ": ", argument.desc);
  }
  write(out, description.problem.summary().lines.chars);
  write(out, "\n  math ", modes.math, ", NaN ", modes.nan, ", tuning ", modes.tuning, ", alignment ",
        modes.pointer_alignment);
  return std::move(out.chars);
}

std::string plan_text(const Planned& planned, const std::string& problem, const Text& reasons) {
  Text out;
  write(out, planned.kind, " on ", planned.place, ": ", planned.implementation, problem, ", scratchpad ",
        planned.plan.scratchpad_bytes, " bytes");
  for (const std::string& launch : planned.plan.launches) write(out, "\n  launch: ", launch);
  for (const std::string& launch : planned.plan.unaligned_launches) write(out, "\n  if unaligned: ", launch);
  return std::move(write(out, reasons.chars).chars);
}

}  // namespace

std::shared_ptr<const Planned> dispatch(fuseprim_primitive_kind_t kind, const fuseprim_engine& engine,
                                        const Attributes& attributes, Description description) {
  const std::vector<Option> options = rank(engine.device->candidates(), description.problem, attributes);
  const std::string problem = problem_text(description, attributes.modes);
  Choice choice = attributes.modes.tuning == fuseprim_tuning_mode_measure
                      ? choose_by_measuring(options, engine, description, problem)
                      : choose_by_estimate(options);
  auto planned = std::make_shared<Planned>(Planned{
      .kind = kind,
      .place = engine.place,
      .device = engine.device,
      .description = std::move(description),
      .pointer_alignment = attributes.modes.pointer_alignment,
      .user_scratchpad = attributes.scratchpad_mode == fuseprim_scratchpad_mode_user,
      .implementation = std::move(choice.name),
      .plan = std::move(choice.plan),
  });
  for (const Argument& argument : planned->description.arguments)
    planned->required_ids.push_back(argument.id);

  // The slack lets the caller's scratchpad lie at any address.
  const bool from_caller = planned->user_scratchpad && planned->plan.scratchpad_bytes > 0;
  const int64_t caller_bytes = from_caller ? planned->plan.scratchpad_bytes + kScratchpadAlignment - 1 : 0;
  planned->scratchpad = {MemoryDesc::dense({caller_bytes}, fuseprim_u8)};
  if (from_caller) planned->required_ids.push_back(FUSEPRIM_ARG_SCRATCHPAD);

  planned->plan_text = plan_text(*planned, problem, choice.reasons);
  log_line(Verbosity::creation, "planned ", planned->plan_text);
  return planned;
}

}  // namespace fuseprim::impl
