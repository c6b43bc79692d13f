#include "common/graph/schedule.hpp"

#include <unordered_map>

#include "common/graph/lowering.hpp"

namespace fuseprim::impl::graph {
namespace {

using Lifetimes = std::map<TensorId, MemoryPlanner::Lifetime>;

// A root that dies in this stage, and whose memory the output can take.
TensorId donor_for(const Stage::Argument& output, const Stage& stage, int index, const Lifetimes& lifetimes,
                   Graph& graph) {
  // A vendor's product may have to avoid an operand that is its dst.
  if (!stage.is_map && (!stage.node.call || source_id_of(stage.node.call->kind) == 0)) return kNoTensor;
  Tensors& tensors = graph.tensors;
  const auto elements = [&](const Dims& dims) { return tensors.sizes.product(dims); };
  const auto is_all_of_root = [&](const Placement& view) {
    return view.offset == 0 && elements(view.dims) == elements(tensors.dims(view.root)) &&
           view.type == tensors.type(view.root);
  };
  if (!is_all_of_root(output) || is_narrow(output.type)) return kNoTensor;
  std::optional<fuseprim_primitive_desc> desc;
  for (const Stage::Argument& input : stage.arguments) {
    const auto lifetime = lifetimes.find(input.root);
    if (lifetime == lifetimes.end() || lifetime->second.last != index || input.writes ||
        !is_all_of_root(input))
      continue;
    if (!desc) desc = stage.describe(graph);
    const std::vector<Argument>& declared = desc->planned->description.arguments;
    const auto suits = [&](const Stage::Argument& other) {
      if (other.root == output.root) return other.id == output.id;
      return other.root != input.root ||
             (other.dims == output.dims && other.strides == output.strides && other.offset == 0 &&
              may_share(*std::ranges::find(declared, output.id, &Argument::id),
                        *std::ranges::find(declared, other.id, &Argument::id)));
    };
    if (std::ranges::all_of(stage.arguments, suits)) return input.root;
  }
  return kNoTensor;
}

void assign_blocks(Schedule& schedule, Graph& graph) {
  Lifetimes of_roots;
  for (int index = 0; const Stage& stage : schedule.stages) {
    for (const Stage::Argument& argument : stage.arguments) {
      if (graph.tensors.home(argument.root) == Home::scratchpad)
        of_roots.try_emplace(argument.root, index, index).first->second.last = index;
    }
    ++index;
  }
  std::vector<MemoryPlanner::Lifetime> lifetimes;
  for (int index = 0; const Stage& stage : schedule.stages) {
    for (const Stage::Argument& argument : stage.arguments) {
      int& block = schedule.roots[argument.root].index;
      if (graph.tensors.home(argument.root) != Home::scratchpad || block >= 0) continue;
      const MemoryPlanner::Lifetime lifetime = of_roots.at(argument.root);
      const TensorId donor = argument.reads ? kNoTensor : donor_for(argument, stage, index, of_roots, graph);
      if (donor != kNoTensor && schedule.roots[donor].index >= 0) {
        block = schedule.roots[donor].index;
        lifetimes[block].last = lifetime.last;
        of_roots.erase(donor);
      } else {
        block = static_cast<int>(lifetimes.size());
        lifetimes.push_back(lifetime);
        schedule.blocks.push_back(graph.tensors.place(argument.root));
      }
    }
    ++index;
  }
  for (int index = 0; index < std::ssize(schedule.stages); ++index) lifetimes.push_back({index, index});
  schedule.memory = MemoryPlanner(lifetimes);
}

void list_arguments(Schedule& schedule, Graph& graph) {
  for (const auto& [name, list] : {std::pair("input ", &graph.inputs), {"output ", &graph.outputs}}) {
    for (int number = 0; const TensorId tensor : *list) {
      schedule.roots[tensor].index = static_cast<int>(schedule.arguments.size());
      Schedule::Argument argument{graph.tensors.place(tensor), text(name, number++)};
      argument.alignment =
          std::max(static_cast<int>(graph.modes.pointer_alignment), alignment_of(argument.type));
      argument.order = graph.tensors.dense_order(tensor);
      for (const Graph::Use& use : graph.uses(tensor)) {
        argument.is_written = argument.is_written || use.writes;
        argument.alignment = std::max(argument.alignment, alignment_of(graph.tensors.type(use.tensor)));
      }
      schedule.arguments.push_back(std::move(argument));
    }
  }
}

void keep_constants(Schedule& schedule, Graph& graph) {
  std::vector<std::shared_ptr<void>> kept;
  for (TensorId tensor = 0; tensor < graph.tensors.count(); ++tensor) {
    const Buffer& buffer = graph.tensors.buffer(tensor);
    if (graph.tensors.root(tensor) != tensor || !buffer.storage || graph.uses(tensor).empty()) continue;
    kept.push_back(buffer.storage);
    if (buffer.is_derived) schedule.derived_bytes += graph.tensors.place(tensor).desc({}).bytes().size();
  }
  schedule.constants = std::make_shared<const std::vector<std::shared_ptr<void>>>(std::move(kept));
}

}  // namespace

Schedule::Schedule(Graph& graph)
    : engine(graph.engine),
      modes(graph.modes),
      has_user_scratchpad(graph.scratchpad_mode == fuseprim_scratchpad_mode_user),
      input_count(static_cast<int>(graph.inputs.size())) {
  std::unordered_map<std::string, int> by_key;
  for (int index = 0; index < graph.count(); ++index) {
    stages.push_back(lower(graph, graph[index]));
    kinds.push_back(by_key.try_emplace(stages.back().key(), index).first->second);
  }
  for (TensorId tensor = 0; tensor < graph.tensors.count(); ++tensor)
    roots.push_back({graph.tensors.home(tensor), -1, graph.tensors.buffer(tensor).address});
  list_arguments(*this, graph);
  assign_blocks(*this, graph);
  keep_constants(*this, graph);
  sizes = std::move(graph.tensors.sizes);
}

}  // namespace fuseprim::impl::graph
