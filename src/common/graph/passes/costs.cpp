#include "common/graph/passes/costs.hpp"

#include "common/dispatch/choice.hpp"
#include "common/graph/lowering.hpp"

namespace fuseprim::impl::graph {

const Costs::Cost& Costs::cost_of(const Node& node, bool is_planned) {
  const Stage stage = lower(graph_, node);
  const auto [entry, is_new] = known_.try_emplace(text(stage.key(), is_planned));
  Cost& cost = entry->second;
  if (!is_new) return cost;
  try {
    const fuseprim_primitive_desc desc = stage.describe(graph_);
    const Description& description = desc.planned->description;
    if (is_planned && !description.is_empty()) {
      Modes modes = node.attributes.modes;
      modes.tuning = graph_.modes.tuning == fuseprim_tuning_mode_heuristic ? graph_.modes.tuning
                                                                           : fuseprim_tuning_mode_specialize;
      modes.pointer_alignment = kVectorBytes;
      modes.is_sample = true;
      const Choices choices(*graph_.engine.device, description, modes, node.attributes.implementation);
      const Choice choice = choose_by_estimate(choices);
      cost.scratchpad_bytes = choice.plans.scratchpad_bytes();
      for (const Ranked& option : choices.ranked()) {
        if (choice.name == option.candidate->name) cost.microseconds = option.estimate;
      }
    }
    cost.is_valid = true;
  } catch (const Error& error) {
    if (error.status() == fuseprim_runtime_error) throw;
  }
  return cost;
}

bool Costs::is_gain(const Node& whole, std::initializer_list<const Node*> parts) {
  constexpr double kTolerance = 1.05;
  const Device& device = *graph_.engine.device;
  const Cost& cost = cost_of(whole, /*is_planned=*/!whole.is_map() && device.time_of_pass(0) != 0);
  if (!cost.is_valid || cost.microseconds == 0) return cost.is_valid;
  double apart = 0;
  for (const Node* part : parts) {
    double bytes = 0;
    for (const Access& access : part->accesses())
      bytes += static_cast<double>(graph_.tensors.bytes(access.tensor));
    const double estimate = part->is_map() ? 0 : cost_of(*part, /*is_planned=*/true).microseconds;
    apart += estimate != 0 ? estimate : device.time_of_pass(bytes);
  }
  return cost.microseconds <= kTolerance * apart;
}

}  // namespace fuseprim::impl::graph
