#include "common/dispatch/dispatch.hpp"

#include "common/disk_cache.hpp"
#include "common/dispatch/tuning.hpp"
#include "common/verbose.hpp"

namespace fuseprim::impl {
namespace {

void write_problem(Text& out, const Description& description) {
  for (const Argument& argument : description.arguments) {
    write(out, "\n  ", ArgName{argument.id}, ": ", argument.desc);
  }
  write(out, description.problem.summary().lines.chars);
}

std::string problem_text(const Description& description, const Modes& modes) {
  Text out;
  write_problem(out, description);
  write(out, "\n  math ", modes.math, ", NaN ", modes.nan, ", tuning ", modes.tuning, ", alignment ",
        modes.pointer_alignment);
  return std::move(out.chars);
}

// A concat may have thousands of launches, which nobody wants to read.
void write_launches(Text& out, const char* heading, const Plan& plan) {
  constexpr size_t kMostListed = 12;
  const std::span launches = plan.launches();
  for (const Launch& launch : launches.first(std::min(launches.size(), kMostListed)))
    write(out, heading, launch.description);
  if (launches.size() > kMostListed) write(out, heading, launches.size() - kMostListed, " more");
}

std::string plan_text(const Planned& planned, const std::string& problem, const Text& reasons) {
  Text out;
  write(out, planned.kind, " on ", planned.place, ": ", planned.implementation, problem, ", scratchpad ",
        planned.plans.scratchpad_bytes(), " bytes");
  write_launches(out, "\n  launch: ", planned.plans.aligned);
  if (planned.plans.unaligned) write_launches(out, "\n  if unaligned: ", *planned.plans.unaligned);
  return std::move(write(out, reasons.chars).chars);
}

Choice choose(fuseprim_primitive_kind_t kind, const fuseprim_engine& engine, const Attributes& attributes,
              const Description& description, const std::string& problem_text) try {
  if (description.is_empty()) return {"empty", {Plan(*engine.device)}};
  engine.device->require_alive();
  const Choices choices(*engine.device, description, attributes.modes, attributes.implementation);
  return attributes.modes.tuning == fuseprim_tuning_mode_measure
             ? choose_by_measuring(choices, engine, description, problem_text)
             : choose_by_estimate(choices);
} catch (const disk_cache::Forbidden& refusal) {
  fail_naming_problem(refusal, kind, description);
}

// Takes the choice's name and plans.
std::shared_ptr<Planned> with_choice(fuseprim_primitive_kind_t kind, const fuseprim_engine& engine,
                                     Description description, Choice& choice) {
  auto planned = std::make_shared<Planned>(Planned{
      .kind = kind,
      .place = engine.place,
      .device = engine.device,
      .description = std::move(description),
      .implementation = std::move(choice.name),
      .plans = std::move(choice.plans),
      .scratchpad = {MemoryDesc::dense({0}, fuseprim_u8)},
  });
  for (const Argument& argument : planned->description.arguments)
    planned->required_ids.push_back(argument.id);
  return planned;
}

}  // namespace

std::shared_ptr<const Planned> unplanned(fuseprim_primitive_kind_t kind, const fuseprim_engine& engine,
                                         Description description) {
  Choice none{"", {Plan(*engine.device)}};
  return with_choice(kind, engine, std::move(description), none);
}

void fail_naming_problem(const Error& error, fuseprim_primitive_kind_t kind, const Description& description) {
  Text out;
  write_problem(write(out, error.what(), "\nThe problem is this ", kind, ":"), description);
  throw Error(error.status(), out.chars);
}

std::shared_ptr<const Planned> dispatch(fuseprim_primitive_kind_t kind, const fuseprim_engine& engine,
                                        const Attributes& attributes, Description description) {
  const std::string problem = problem_text(description, attributes.modes);
  Choice choice = choose(kind, engine, attributes, description, problem);
  const std::shared_ptr<Planned> planned = with_choice(kind, engine, std::move(description), choice);
  planned->pointer_alignment = attributes.modes.pointer_alignment;
  planned->user_scratchpad = attributes.scratchpad_mode == fuseprim_scratchpad_mode_user;

  // The slack lets the caller's scratchpad lie at any address.
  const bool from_caller = planned->user_scratchpad && planned->plans.scratchpad_bytes() > 0;
  const int64_t caller_bytes = from_caller ? planned->plans.scratchpad_bytes() + kScratchpadAlignment - 1 : 0;
  planned->scratchpad = {MemoryDesc::dense({caller_bytes}, fuseprim_u8)};
  if (from_caller) planned->required_ids.push_back(FUSEPRIM_ARG_SCRATCHPAD);

  planned->plan_text = plan_text(*planned, problem, choice.reasons);
  log_line(Verbosity::creation, "planned ", planned->plan_text);
  return planned;
}

}  // namespace fuseprim::impl
