// Chooses the order of axes for each tensor whose layout is free, when it is first written.
#include "common/graph/passes/passes.hpp"

namespace fuseprim::impl::graph {
namespace {

Dims channels_last(int rank) {
  Dims order = axes_up_to(rank);
  std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return order;
}

bool is_convolution(const Node& node) {
  return node.is(fuseprim_convolution) || node.is(fuseprim_convolution_backward_data) ||
         node.is(fuseprim_convolution_backward_weights);
}

bool is_product(const Node& node) {
  return node.is(fuseprim_matmul) || node.is(fuseprim_gated_matmul) || node.is(fuseprim_grouped_matmul) ||
         node.is(fuseprim_grouped_matmul_backward_weights);
}

// Its fast kernels run along the last axis.
bool works_on_lines(const Node& node) {
  if (node.is(fuseprim_normalization) || node.is(fuseprim_normalization_backward))
    return node.parameter<fuseprim_normalization_alg_t>(0) < fuseprim_normalization_group;
  return node.is(fuseprim_attention) || node.is(fuseprim_attention_backward) || node.is(fuseprim_rotary) ||
         node.is(fuseprim_rotary_backward);
}

// The input whose order a result takes: best one of its dims, and of those the latest, which a convolution
// may have led to.
TensorId leader_of(Graph& graph, int index, TensorId result) {
  Tensors& tensors = graph.tensors;
  TensorId leader = kNoTensor;
  std::pair<bool, int> best;
  for (const Access& access : graph[index].accesses()) {
    const TensorId input = access.tensor;
    if (access.writes || tensors.rank(input) != tensors.rank(result) || !tensors.is_full(input)) continue;
    const std::pair claim(tensors.dims(input) == tensors.dims(result), graph.last_writer(input, index));
    if (leader != kNoTensor && claim <= best) continue;
    leader = input;
    best = claim;
  }
  return leader;
}

void follow_writer(Graph& graph, int index, TensorId result) {
  const Node& node = graph[index];
  const int rank = graph.tensors.rank(result);
  if (node.is(fuseprim_convolution) || node.is(fuseprim_convolution_backward_data)) {
    if (rank > 2) graph.try_order(result, channels_last(rank));
    return;
  }
  if (is_convolution(node) || is_product(node) || node.is(fuseprim_gather) ||
      node.is(fuseprim_gather_backward))
    return;
  const TensorId leader = leader_of(graph, index, result);
  if (leader == kNoTensor || (works_on_lines(node) && graph.tensors.inner_axis(leader) != rank - 1)) return;
  graph.try_order(result, graph.tensors.order_of(leader));
}

// A map transposes at little cost, which its reader would otherwise do in a pass of its own.
void suit_readers(Graph& graph, TensorId result) {
  constexpr int64_t kFewestChannels = 8;
  Tensors& tensors = graph.tensors;
  for (const Graph::Use& use : graph.uses(result)) {
    const Node& reader = graph[use.node];
    const int rank = tensors.rank(use.tensor);
    if (use.writes || rank < 2 || !tensors.is_full(use.tensor)) continue;
    const auto is_its = [&](std::initializer_list<int> ids) {
      return std::ranges::any_of(ids, [&](int id) { return reader.tensor(id) == use.tensor; });
    };
    const int inner = tensors.inner_axis(use.tensor);
    if (is_convolution(reader) && is_its({FUSEPRIM_ARG_SRC, FUSEPRIM_ARG_DIFF_DST})) {
      if (tensors.sizes.examples()(tensors.dims(use.tensor)[1]) >= kFewestChannels)
        graph.try_order(use.tensor, channels_last(rank));
      return;
    }
    const bool wants_rows =
        (works_on_lines(reader) && inner < rank - 1) || (is_product(reader) && inner < rank - 2);
    if (wants_rows && graph.try_order(use.tensor, axes_up_to(rank))) return;
  }
}

}  // namespace

void choose_layouts(Graph& graph) {
  for (int index = 0; index < graph.count(); ++index) {
    for (const Access& access : graph[index].accesses()) {
      if (!access.writes || graph.tensors.buffer(access.tensor).is_fixed ||
          graph.is_used(access.tensor, 0, index))
        continue;
      follow_writer(graph, index, access.tensor);
      if (graph[index].is_map()) suit_readers(graph, access.tensor);
    }
  }
}

}  // namespace fuseprim::impl::graph
