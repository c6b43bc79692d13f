#include "common/graph/passes/passes.hpp"
#include "common/problems/mask_summary.hpp"

namespace fuseprim::impl::graph {
namespace {

void share_summary(Graph& graph, const std::vector<int>& layers) {
  Tensors& tensors = graph.tensors;
  const TensorId mask = graph[layers.front()].tensor(FUSEPRIM_ARG_MASK);
  const Size words = tensors.sizes.add_function([at = tensors.place(mask)](const Values& values) {
    return MaskSummary{MaskSummary::dims_of(at.desc(values))}.size();
  });
  const Size size = tensors.place(mask).has_symbols() ? words : tensors.sizes.examples()(words);
  const TensorId summary = tensors.add({size}, fuseprim_s32, {.is_fixed = true});
  Node node = new_node(graph, fuseprim_mask_summary_primitive_desc_create, Given{mask}, Given{summary});
  node.names = {text("the summary of a mask that ", layers.size(), " operations share")};
  graph.insert_before(layers.front(), std::move(node));
  for (const int index : layers) {
    Node layer = graph[index];
    layer.ids[kPlaceOfMaskSummary] = FUSEPRIM_ARG_MASK_SUMMARY;
    layer.bind(FUSEPRIM_ARG_MASK_SUMMARY, summary);
    graph.replace(index, std::move(layer));
  }
}

// The view of both, if the second goes on where the first ends along an axis.
std::optional<TensorId> side_by_side(Tensors& tensors, const Placement& first, const Placement& second,
                                     int axis) {
  Sizes& sizes = tensors.sizes;
  Placement next = first;
  next.dims[axis] = second.dims[axis];
  next.offset = sizes.add(first.offset,
                          sizes.mul(sizes.mul(first.dims[axis], first.strides[axis]), bits_of(first.type)));
  if (second.dims[axis] == 1) next.strides[axis] = 0;
  if (first.strides[axis] == 0 || next != second || is_narrow(first.type)) return std::nullopt;
  Viewing both{.kind = Viewing::Kind::reinterpret,
               .dims = first.dims,
               .begin = sizes.apply(fuseprim_binary_floor_div, first.offset, 8),
               .type = first.type,
               .strides = first.strides,
               .parent_strides = tensors.buffer(first.root).strides};
  both.dims[axis] = sizes.add(first.dims[axis], second.dims[axis]);
  return tensors.view(first.root, both);
}

// Makes the first rotate the heads of the second too.
bool merge_along(Graph& graph, int first, int second, int axis) {
  Tensors& tensors = graph.tensors;
  Node both = graph[first];
  const std::array results{both.plain_result(), graph[second].plain_result()};
  const int rank = tensors.rank(results[0]);
  for (const int id : {FUSEPRIM_ARG_COS, FUSEPRIM_ARG_SIN}) {
    const Dims& table = tensors.dims(both.tensor(id));
    if (!tensors.are_same(both.tensor(id), graph[second].tensor(id))) return false;
    if (rank - axis <= table.size() && table.from_end(rank - 1 - axis) != 1) return false;
  }
  const std::optional<TensorId> src =
      side_by_side(tensors, tensors.place(both.tensor(FUSEPRIM_ARG_SRC)),
                   tensors.place(graph[second].tensor(FUSEPRIM_ARG_SRC)), axis);
  if (!src || tensors.type(results[0]) != tensors.type(results[1])) return false;
  const Dims& dims = tensors.dims(*src);
  const TensorId dst =
      tensors.add(dims, tensors.type(results[0]),
                  {.strides = tensors.sizes.strides_in_order(dims, tensors.order_of(results[0]))});
  std::vector<std::pair<TensorId, TensorId>> moves;
  for (Size begin = 0; const TensorId result : results) {
    const TensorId part = tensors.slice(dst, axis, begin, tensors.dims(result)[axis]);
    if (tensors.dims(part) != tensors.dims(result)) return false;
    moves.emplace_back(tensors.root(result),
                       tensors.follow(part, tensors.route_to_root(result).value_or(Route{})));
    if (!graph.can_redirect(moves.back().first, moves.back().second)) return false;
    begin = tensors.dims(result)[axis];
  }
  both.after = {};
  both.bind(FUSEPRIM_ARG_SRC, *src);
  both.bind(FUSEPRIM_ARG_DST, dst, /*writes=*/true);
  both.stand_for(graph[second]);
  graph.remove(second);
  graph.replace(first, std::move(both));
  for (const auto& [root, target] : moves) graph.try_redirect(root, target);
  return true;
}

bool is_plain_rotary(Graph& graph, int index) {
  const Node& node = graph[index];
  return node.is(fuseprim_rotary) && node.has_plain_attributes() && graph.has_own_result(index);
}

}  // namespace

void share_mask_summaries(Graph& graph) {
  std::map<std::string, std::vector<int>> by_mask;
  for (int index = 0; index < graph.count(); ++index) {
    const Node& node = graph[index];
    const TensorId mask = node.tensor(FUSEPRIM_ARG_MASK);
    const bool attends = node.is(fuseprim_attention) || node.is(fuseprim_attention_backward);
    if (attends && mask != kNoTensor && node.tensor(FUSEPRIM_ARG_MASK_SUMMARY) == kNoTensor)
      by_mask[graph.key_of_values(mask, index)].push_back(index);
  }
  for (const auto& [key, layers] : by_mask) {
    if (layers.size() > 1) share_summary(graph, layers);
  }
}

// Queries and keys that come from one product lie side by side.
void merge_rotaries(Graph& graph) {
  for (int first = 0; first < graph.count(); ++first) {
    if (!is_plain_rotary(graph, first)) continue;
    const TensorId src = graph[first].tensor(FUSEPRIM_ARG_SRC);
    for (const int second : graph.readers(src)) {
      if (second <= first || !is_plain_rotary(graph, second) || !graph.can_move(second, first) ||
          graph[first].parameter<int>(0) != graph[second].parameter<int>(0) ||
          graph.tensors.rank(graph[second].plain_result()) != graph.tensors.rank(src))
        continue;
      for (int axis = 0; axis < graph.tensors.rank(src) - 1 && !merge_along(graph, first, second, axis);)
        ++axis;
    }
  }
}

}  // namespace fuseprim::impl::graph
