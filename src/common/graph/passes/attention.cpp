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

// A tensor of two others along an axis, and the views of it that their roots are to become.
struct Joint {
  TensorId whole;
  std::vector<std::pair<TensorId, TensorId>> moves;
};

std::optional<Joint> new_joint(Graph& graph, const std::array<TensorId, 2>& parts, int axis) {
  Tensors& tensors = graph.tensors;
  const DataType type = tensors.type(parts[0]);
  Dims dims = tensors.dims(parts[0]);
  dims[axis] = tensors.sizes.add(dims[axis], tensors.dims(parts[1])[axis]);
  Joint joint{
      tensors.add(dims, type, {.strides = tensors.sizes.strides_in_order(dims, tensors.order_of(parts[0]))})};
  for (Size begin = 0; const TensorId part : parts) {
    const TensorId place = tensors.slice(joint.whole, axis, begin, tensors.dims(part)[axis]);
    const std::optional<Route> route = tensors.route_to_root(part);
    if (!route || tensors.dims(place) != tensors.dims(part) || tensors.type(part) != type)
      return std::nullopt;
    joint.moves.emplace_back(tensors.root(part), tensors.follow(place, *route));
    if (!graph.can_redirect(joint.moves.back().first, joint.moves.back().second)) return std::nullopt;
    begin = tensors.dims(part)[axis];
  }
  return joint;
}

// They lie side by side already, or they come from products, whose kernels write rows with any stride.
std::optional<Joint> joint_of_sources(Graph& graph, const std::array<TensorId, 2>& sources, int axis) {
  Tensors& tensors = graph.tensors;
  if (tensors.root(sources[0]) == tensors.root(sources[1])) {
    const std::optional<TensorId> whole =
        side_by_side(tensors, tensors.place(sources[0]), tensors.place(sources[1]), axis);
    return whole ? std::optional(Joint{*whole}) : std::nullopt;
  }
  const auto can_be_placed = [&](TensorId source) {
    const int writer = graph.only_writer(source);
    return writer != Graph::kNoNode && tensors.home(source) == Home::scratchpad &&
           !tensors.buffer(source).is_fixed && !is_narrow(tensors.type(source)) &&
           tensors.inner_axis(source) == tensors.rank(source) - 1 &&
           (graph[writer].is(fuseprim_matmul) || graph[writer].is(fuseprim_gated_matmul));
  };
  return std::ranges::all_of(sources, can_be_placed) ? new_joint(graph, sources, axis) : std::nullopt;
}

// Makes the first rotate the heads of the second too.
bool merge_along(Graph& graph, int first, int second, int axis) {
  Tensors& tensors = graph.tensors;
  Node both = graph[first];
  const Node& other = graph[second];
  const int rank = tensors.rank(both.plain_result());
  for (const int id : {FUSEPRIM_ARG_COS, FUSEPRIM_ARG_SIN}) {
    const Dims& table = tensors.dims(both.tensor(id));
    if (!tensors.are_same(both.tensor(id), other.tensor(id))) return false;
    if (rank - axis <= table.size() && table.from_end(rank - 1 - axis) != 1) return false;
  }
  const std::optional<Joint> src =
      joint_of_sources(graph, {both.tensor(FUSEPRIM_ARG_SRC), other.tensor(FUSEPRIM_ARG_SRC)}, axis);
  const std::optional<Joint> dst =
      src ? new_joint(graph, {both.plain_result(), other.plain_result()}, axis) : std::nullopt;
  if (!src || !dst) return false;
  both.after = {};
  both.bind(FUSEPRIM_ARG_SRC, src->whole);
  both.bind(FUSEPRIM_ARG_DST, dst->whole, /*writes=*/true);
  both.stand_for(other);
  graph.remove(second);
  graph.replace(first, std::move(both));
  for (const Joint* joint : {&*src, &*dst}) {
    for (const auto& [root, target] : joint->moves) graph.try_redirect(root, target);
  }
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

// Of queries and keys, which share their tables.
void merge_rotaries(Graph& graph) {
  for (int first = 0; first < graph.count(); ++first) {
    if (!is_plain_rotary(graph, first)) continue;
    const TensorId src = graph[first].tensor(FUSEPRIM_ARG_SRC);
    for (const int second : graph.readers(graph[first].tensor(FUSEPRIM_ARG_COS))) {
      if (second <= first || !is_plain_rotary(graph, first) || !is_plain_rotary(graph, second) ||
          !graph.can_move(second, first) ||
          graph[first].parameter<int>(0) != graph[second].parameter<int>(0) ||
          graph.tensors.rank(graph[second].plain_result()) != graph.tensors.rank(src))
        continue;
      for (int axis = 0; axis < graph.tensors.rank(src) - 1 && !merge_along(graph, first, second, axis);)
        ++axis;
    }
  }
}

}  // namespace fuseprim::impl::graph
