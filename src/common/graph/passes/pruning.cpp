#include <unordered_map>

#include "common/graph/passes/passes.hpp"

namespace fuseprim::impl::graph {
namespace {

// Equal for nodes that write the same values. Nothing for one that writes anything but tensors of its own.
std::optional<std::string> key_of_results(Graph& graph, int index) {
  Tensors& tensors = graph.tensors;
  std::string key;
  graph[index].add_key(key);
  for (const Access& access : graph[index].accesses()) {
    if (!access.writes) {
      key += graph.key_of_values(access.tensor, index);
      continue;
    }
    const Placement at = tensors.place(access.tensor);
    if (tensors.home(at.root) != Home::scratchpad || graph.only_writer(at.root) != index) return std::nullopt;
    add_key(key, at.type, at.dims, at.strides, tensors.dims(at.root), tensors.buffer(at.root).is_fixed);
  }
  return key;
}

}  // namespace

void remove_dead_nodes(Graph& graph) {
  for (int index = graph.count() - 1; index >= 0; --index) {
    const auto is_needed = [&](const Access& access) {
      return access.writes && graph.is_needed_after(access.tensor, index);
    };
    if (std::ranges::none_of(graph[index].accesses(), is_needed)) graph.remove(index);
  }
}

void remove_repeated_nodes(Graph& graph) {
  std::unordered_map<std::string, int> known;
  for (int index = 0; index < graph.count(); ++index) {
    std::optional<std::string> key = key_of_results(graph, index);
    if (!key) continue;
    const int first = known.try_emplace(std::move(*key), index).first->second;
    if (first == index) continue;
    Node kept = graph[first];
    kept.stand_for(graph[index]);
    const std::vector<Access> repeated = graph[index].accesses();
    graph.remove(index);
    // Both roots are still row-major, so each view of one exists in the other.
    for (size_t at = 0; const Access& access : kept.accesses()) {
      if (access.writes)
        graph.try_redirect(graph.tensors.root(repeated[at].tensor), graph.tensors.root(access.tensor));
      ++at;
    }
    graph.replace(first, std::move(kept));
  }
}

}  // namespace fuseprim::impl::graph
