// Removes a copy by making its two sides one tensor.
#include "common/graph/passes/passes.hpp"

namespace fuseprim::impl::graph {
namespace {

bool is_free(const Tensors& tensors, TensorId tensor) {
  return tensors.home(tensor) == Home::scratchpad && !tensors.buffer(tensor).is_fixed;
}

// What the root of `tensor` would be, if `tensor` were `target`.
std::optional<TensorId> root_over(Tensors& tensors, TensorId tensor, TensorId target) {
  const std::optional<Route> up = is_free(tensors, tensor) ? tensors.route_to_root(tensor) : std::nullopt;
  if (!up || tensors.root(tensor) == tensors.root(target)) return std::nullopt;
  return tensors.follow(target, *up);
}

int end_of_uses(Graph& graph, TensorId tensor) { return graph.uses(tensor).back().node + 1; }

// Readers of the copy read its source. They keep their order of axes, and so their kernels.
bool read_source(Graph& graph, int index, TensorId from, TensorId to) {
  Tensors& tensors = graph.tensors;
  const bool is_whole = tensors.route_to_root(from).has_value();
  const bool is_dense = is_whole && !tensors.buffer(from).is_fixed;
  const bool lies_alike =
      tensors.place(from).strides == tensors.place(to).strides && tensors.place(from).offset == 0;
  const bool suits_readers = tensors.is_full(from) && tensors.order_of(from) == tensors.order_of(to) &&
                             (is_dense || lies_alike || tensors.has_aligned_lines(from));
  if (!suits_readers || graph.is_used(to, 0, index)) return false;
  const bool stay_equal = !graph.is_written(to, index + 1, graph.count()) &&
                          !graph.is_written(from, index, end_of_uses(graph, to));
  const bool takes_over =
      is_whole && is_free(tensors, from) && !graph.is_used(from, index + 1, graph.count());
  if (!stay_equal && !takes_over) return false;
  const std::optional<TensorId> target = root_over(tensors, to, from);
  return target && graph.try_redirect(tensors.root(to), *target);
}

// What the source's root must become, for its writers to write the target of node `index` themselves.
std::optional<TensorId> root_at_target(Graph& graph, int index, TensorId from, TensorId to) {
  Tensors& tensors = graph.tensors;
  if (tensors.type(from) != tensors.type(to) || is_nibble(tensors.type(from)) ||
      tensors.inner_axis(from) != tensors.inner_axis(to) || graph.is_written(from, index, graph.count()) ||
      graph.is_used(to, graph.uses(from).front().node, index) ||
      graph.is_written(to, index + 1, std::max(index + 1, end_of_uses(graph, from))))
    return std::nullopt;
  const std::optional<TensorId> target = root_over(tensors, from, to);
  return target && graph.can_redirect(tensors.root(from), *target) ? target : std::nullopt;
}

void remove_concat(Graph& graph, int index) {
  Tensors& tensors = graph.tensors;
  const Node node = graph[index];
  const TensorId joined = node.plain_result();
  if (joined == kNoTensor || !node.has_plain_attributes() || graph.is_used(joined, 0, index)) return;
  const int rank = tensors.rank(joined);
  const int axis = (node.parameter<int>(0) + rank) % rank;
  std::map<TensorId, TensorId> moves;
  std::vector<Node> copies;
  Size begin = 0;
  for (int number = 0; number < node.parameter<int>(1); ++number) {
    const TensorId source = node.tensor(FUSEPRIM_ARG_MULTIPLE_SRC(number));
    const Size size = tensors.dims(source)[axis];
    const TensorId part = tensors.slice(joined, axis, begin, size);
    begin = tensors.sizes.add(begin, size);
    if (tensors.dims(part) != tensors.dims(source) || tensors.type(part) != tensors.type(source) ||
        is_narrow(tensors.type(part)))
      return;
    const std::optional<TensorId> target =
        tensors.has_aligned_lines(part) ? root_at_target(graph, index, source, part) : std::nullopt;
    if (target && moves.try_emplace(tensors.root(source), *target).second) continue;
    // A concat copies all its sources in one launch.
    if (!copies.empty()) return;
    copies.push_back(copy_node(tensors, source, part));
    copies.back().names = node.names;
  }
  if (moves.empty() || begin != tensors.dims(joined)[axis]) return;
  if (!copies.empty() && moves.contains(tensors.root(copies.front().after.terms.front().tensor))) return;
  graph.replace(index, copies.empty() ? Node{} : copies.front());
  for (const auto& [root, target] : moves) graph.try_redirect(root, target);
}

}  // namespace

void remove_copies(Graph& graph) {
  Tensors& tensors = graph.tensors;
  for (int index = 0; index < graph.count(); ++index) {
    if (!graph[index].is_conversion()) continue;
    const TensorId from = graph[index].after.terms[0].tensor;
    const TensorId to = graph[index].after.terms[1].tensor;
    if (tensors.type(from) != tensors.type(to) || tensors.home(from) == Home::coordinates) continue;
    if (tensors.are_same(from, to) || read_source(graph, index, from, to)) {
      graph.remove(index);
    } else if (const std::optional<TensorId> target = root_at_target(graph, index, from, to)) {
      graph.remove(index);
      graph.try_redirect(tensors.root(from), *target);
    }
  }
}

void remove_concats(Graph& graph) {
  for (int index = 0; index < graph.count(); ++index) {
    if (graph[index].is(fuseprim_concat) && !graph[index].is_constant) remove_concat(graph, index);
  }
}

}  // namespace fuseprim::impl::graph
