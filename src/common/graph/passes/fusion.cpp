// Moves formulas into the nodes that write what they load, or that read what they store.
#include <ranges>
#include <set>

#include "common/graph/passes/joining.hpp"
#include "common/graph/passes/passes.hpp"

namespace fuseprim::impl::graph {
namespace {

using Kind = Term::Kind;
using Part = Joiner::Part;

// An operation on the rows of its source does the same however they are arranged.
std::optional<Node> with_other_rows(Node node, const Dims& dims, Tensors& tensors) {
  const bool multiplies = (node.is(fuseprim_matmul) || node.is(fuseprim_gated_matmul)) &&
                          tensors.rank(node.tensor(FUSEPRIM_ARG_WEIGHTS)) == 2;
  const bool normalizes = node.is(fuseprim_normalization) &&
                          node.parameter<fuseprim_normalization_alg_t>(0) < fuseprim_normalization_group &&
                          node.parameter<fuseprim_normalization_params_t>(2).axis_count <= 1;
  if (!(multiplies || normalizes) || !node.quantizes_only_weights() || !node.before.empty() ||
      dims.size() < 2 || dims.back() != node.after.dims.back())
    return std::nullopt;
  const Dims old_rows = node.after.dims.first(node.after.dims.size() - 1);
  const Dims rows = dims.first(dims.size() - 1);
  for (Binding& binding : node.bindings) {
    const Dims& given = tensors.dims(binding.tensor);
    const int id = binding.id;
    if ((id == FUSEPRIM_ARG_BIAS || id == FUSEPRIM_ARG_UP_BIAS) && given.size() > 1) return std::nullopt;
    const bool is_statistic = id == FUSEPRIM_ARG_MEAN || id == FUSEPRIM_ARG_VARIANCE;
    if (!is_statistic && id != FUSEPRIM_ARG_SRC && id != FUSEPRIM_ARG_GATE && id != FUSEPRIM_ARG_UP) continue;
    if (given.first(old_rows.size()) != old_rows) return std::nullopt;
    binding.tensor = tensors.reshape(binding.tensor, is_statistic ? rows : joined(rows, {given.back()}));
    if (!tensors.try_place(binding.tensor)) return std::nullopt;
  }
  return node;
}

// The node with the formula after it over the dims at the route's end.
std::optional<Node> moved_along(const Node& node, std::span<const Viewing> route, Tensors& tensors) {
  std::optional<Node> moved = node;
  if (node.call && !route.empty()) {
    const bool only_reshapes = route.size() == 1 && route[0].kind == Viewing::Kind::reshape;
    moved = only_reshapes ? with_other_rows(node, route[0].dims, tensors) : std::nullopt;
  }
  std::optional<Formula> formula = moved ? node.after.along(route, tensors) : std::nullopt;
  if (!moved || !formula) return std::nullopt;
  moved->after = std::move(*formula);
  return moved;
}

// The node that last wrote what another loads, with the views that lead from its store to that load.
struct Producer : Part {
  Route route;
};

std::optional<Producer> producer_of(Graph& graph, TensorId loaded, int reader) {
  const int writer = graph.last_writer(loaded, reader);
  std::optional<Node> node =
      writer == Graph::kNoNode ? std::nullopt : with_formula(graph[writer], graph.tensors);
  const Term* const store = node ? store_to(node->after, loaded, graph.tensors) : nullptr;
  std::optional<Route> route =
      store == nullptr ? std::nullopt : graph.tensors.route_between(store->tensor, loaded);
  if (!node || !route) return std::nullopt;
  return Producer{{writer, std::move(*node)}, std::move(*route)};
}

// The two meet at the first point of the route that both can reach.
std::optional<Part> join_on_route(Graph& graph, Joiner& joiner, const Producer& producer,
                                  const Part& reader) {
  const std::span<const Viewing> route = producer.route;
  for (size_t steps = reader.node.call ? route.size() : 0; steps <= route.size(); ++steps) {
    std::optional<Node> first = moved_along(producer.node, route.first(steps), graph.tensors);
    if (!first) continue;
    std::optional<Node> second =
        moved_along(reader.node, reversed(first->after.dims, route.subspan(steps)), graph.tensors);
    if (!second) continue;
    std::optional<Part> joined =
        joiner.join({producer.index, std::move(*first)}, {reader.index, std::move(*second)}, &Node::after);
    if (joined && joiner.costs().is_gain(joined->node, {&graph[producer.index], &graph[reader.index]}))
      return joined;
  }
  return std::nullopt;
}

// The tensor that the node could take pre-ops for, or kNoTensor.
TensorId open_source_of(const Node& node) {
  const int id = node.call ? source_id_of(node.call->kind) : 0;
  const bool is_open = id != 0 && node.arithmetic != Arithmetic::other &&
                       node.attributes.pre_ops.chain.empty() && node.attributes.implementation.empty();
  return is_open ? node.tensor(id) : kNoTensor;
}

// Its one result goes only to an operation that can compute it while loading.
bool suits_a_prologue(Graph& graph, int index) {
  const std::vector<Term>& terms = graph[index].after.terms;
  if (!graph[index].is_map() || std::ranges::count_if(terms, &Term::writes) != 1) return false;
  const TensorId result = std::ranges::find_if(terms, &Term::writes)->tensor;
  const std::vector<int> readers = graph.readers(result);
  if (readers.size() != 1 || graph.tensors.home(result) != Home::scratchpad) return false;
  const TensorId source = open_source_of(graph[readers.front()]);
  return source != kNoTensor && graph.tensors.route_between(result, source);
}

// Gives the position of the node that it has become, or kNoNode.
int join_a_producer(Graph& graph, Joiner& joiner, int index) {
  // The latest comes first, since the others' results are ready for it.
  std::map<int, TensorId, std::greater<>> loads;
  for (const Term& term : graph[index].after.terms) {
    if (term.kind == Kind::load) loads.try_emplace(graph.last_writer(term.tensor, index), term.tensor);
  }
  for (const auto& [writer, loaded] : loads) {
    if (writer == Graph::kNoNode || (graph[writer].call && graph[index].call)) continue;
    const bool stays_stored = graph.is_needed_after(loaded, writer, index);
    if (stays_stored && (graph[index].call || (graph[writer].call && suits_a_prologue(graph, index))))
      continue;
    const std::optional<Producer> producer = producer_of(graph, loaded, index);
    std::optional<Part> joined =
        producer ? join_on_route(graph, joiner, *producer, {index, graph[index]}) : std::nullopt;
    if (!joined) continue;
    const int position = joined->index;
    joiner.commit(writer, index, std::move(*joined));
    return position;
  }
  return Graph::kNoNode;
}

// As a formula that only reduces, which is no node by itself.
std::optional<Node> reduction_as_formula(const Node& node, Tensors& tensors) {
  if (!node.is(fuseprim_reduction) || node.arithmetic == Arithmetic::other || !node.has_plain_attributes() ||
      node.plain_result() == kNoTensor || !node.before.empty())
    return std::nullopt;
  const TensorId src = node.tensor(FUSEPRIM_ARG_SRC);
  const Dims& dims = tensors.dims(src);
  Dims kept = dims;
  for (int axis = 0; axis < dims.size(); ++axis)
    kept[axis] = (node.parameter<int>(1) >> axis & 1) != 0 ? 1 : dims[axis];
  if (!is_float(tensors.type(src)) || is_double(tensors.type(src)) != (node.arithmetic == Arithmetic::f64) ||
      tensors.sizes.product(kept) != tensors.sizes.product(tensors.dims(node.plain_result())))
    return std::nullopt;
  const TensorId totals = tensors.broadcast(tensors.reshape(node.plain_result(), kept), dims, "");
  if (!tensors.try_place(totals)) return std::nullopt;
  const Term reduce{.kind = Kind::reduce,
                    .x = 0,
                    .tensor = totals,
                    .reduction = node.parameter<fuseprim_reduction_alg_t>(0)};
  return Node{.attributes = {.modes = node.attributes.modes},
              .after = {dims, {{.kind = Kind::load, .tensor = src}, reduce}},
              .arithmetic = node.arithmetic,
              .names = node.names};
}

bool only_quantizes(Node node) {
  const bool quantizes =
      node.attributes.computed_quantization.scales || node.attributes.quantization.contains(FUSEPRIM_ARG_DST);
  node.attributes.computed_quantization = {};
  node.attributes.quantization.erase(FUSEPRIM_ARG_DST);
  return node.is(fuseprim_reorder) && quantizes && node.has_plain_attributes() &&
         node.attributes.implementation.empty();
}

bool is_plain_map(const Node& node) {
  return node.is_map() && !node.is_constant && node.bindings.empty() && node.has_plain_attributes() &&
         node.after.count(Kind::reduce) == 0;
}

// Whether one pass over two formulas is quicker than two, and holds little more of the scratchpad.
bool suit_one_pass(const Formula& one, const Formula& other, Tensors& tensors) {
  // Tensors up to the first size take less time than a launch, and up to the second not much more.
  constexpr int64_t kTinyBytes = 64 << 10;
  constexpr int64_t kSmallBytes = 16 << 20;
  int64_t bytes = 0;
  bool takes_scratchpad = false;
  std::set<int> written_axes;
  for (const Formula* formula : {&one, &other}) {
    for (const Term& term : formula->terms) {
      if (term.tensor != kNoTensor) bytes = std::max(bytes, tensors.bytes(term.tensor));
      if (!term.writes()) continue;
      takes_scratchpad = takes_scratchpad || tensors.home(term.tensor) == Home::scratchpad;
      written_axes.insert(tensors.inner_axis(term.tensor));
    }
  }
  const auto is_shared = [&](const Term& term, const Term& others) {
    return term.kind == Kind::load && others.kind == Kind::load && tensors.is_full(term.tensor) &&
           tensors.are_same(term.tensor, others.tensor);
  };
  const bool share_a_load = std::ranges::find_first_of(one.terms, other.terms, is_shared) != one.terms.end();
  return bytes <= kTinyBytes ||
         (written_axes.size() == 1 && (share_a_load || (bytes <= kSmallBytes && !takes_scratchpad)));
}

// Joins two maps with as many elements, whatever they compute. Gives the position of the whole, or kNoNode.
int join_maps(Graph& graph, Joiner& joiner, int first, int second) {
  const Dims& dims = graph[first].after.dims;
  Route route;
  if (dims != graph[second].after.dims) route.push_back({.dims = dims});
  std::optional<Node> moved = moved_along(graph[second], route, graph.tensors);
  if (!moved || !suit_one_pass(graph[first].after, moved->after, graph.tensors)) return Graph::kNoNode;
  std::optional<Part> joined = joiner.join({first, graph[first]}, {second, std::move(*moved)}, &Node::after);
  if (!joined || !joiner.costs().is_gain(joined->node, {&graph[first], &graph[second]}))
    return Graph::kNoNode;
  const int position = joined->index;
  joiner.commit(first, second, std::move(*joined));
  return position;
}

}  // namespace

void fuse_chains(Graph& graph) {
  Joiner joiner(graph);
  for (int index = 0; index < graph.count(); ++index) {
    for (int position = index; position != Graph::kNoNode;)
      position = join_a_producer(graph, joiner, position);
  }
}

// For values that are stored anyway. The others become the reduction's pre-ops.
void fuse_reductions(Graph& graph) {
  Joiner joiner(graph);
  for (int index = 0; index < graph.count(); ++index) {
    const std::optional<Node> reduction = reduction_as_formula(graph[index], graph.tensors);
    if (!reduction) continue;
    const TensorId src = graph[index].tensor(FUSEPRIM_ARG_SRC);
    const std::optional<Producer> producer = producer_of(graph, src, index);
    // A chain cannot reduce an empty result beside a bias's gradient, and a bare concat may yet go.
    if (!producer || producer->node.tensor(FUSEPRIM_ARG_DIFF_BIAS) != kNoTensor ||
        producer->node.is(fuseprim_concat))
      continue;
    std::optional<Part> joined = join_on_route(graph, joiner, *producer, {index, *reduction});
    if (!joined) continue;
    // A kernel that cannot reduce would pass the values through the scratchpad.
    const int64_t more =
        joiner.costs().scratchpad_bytes(joined->node) - joiner.costs().scratchpad_bytes(producer->node);
    if (more < graph.tensors.bytes(src)) joiner.commit(producer->index, index, std::move(*joined));
  }
}

void fuse_prologues(Graph& graph) {
  Tensors& tensors = graph.tensors;
  Joiner joiner(graph);
  for (int index = 0; index < graph.count(); ++index) {
    const TensorId source = open_source_of(graph[index]);
    const std::optional<Producer> producer =
        source == kNoTensor ? std::nullopt : producer_of(graph, source, index);
    if (!producer || producer->node.call) continue;
    std::optional<Node> map = moved_along(producer->node, producer->route, tensors);
    const auto can_be_source = [&](const Term& term) {
      return term.kind == Kind::load && tensors.is_full(term.tensor) &&
             tensors.home(term.tensor) != Home::coordinates;
    };
    if (!map || std::ranges::none_of(map->after.terms, can_be_source)) continue;
    Node reader = graph[index];
    reader.unbind(source_id_of(reader.kind()));
    reader.before = {tensors.dims(source),
                     {{.kind = Kind::load, .tensor = source}, {.kind = Kind::source, .x = 0}}};
    std::optional<Part> joined =
        joiner.join({producer->index, std::move(*map)}, {index, std::move(reader)}, &Node::before);
    if (joined && joiner.costs().is_gain(joined->node, {&graph[producer->index], &graph[index]}))
      joiner.commit(producer->index, index, std::move(*joined));
  }
}

void merge_maps(Graph& graph) {
  constexpr int kMostTries = 4;
  Joiner joiner(graph);
  std::map<Size, std::set<int, std::greater<>>> earlier;  // by their number of elements
  for (int index = 0; index < graph.count(); ++index) {
    if (!is_plain_map(graph[index])) continue;
    auto& alike = earlier[graph.tensors.sizes.product(graph[index].after.dims)];
    int position = index;
    for (const int first : alike | std::views::take(kMostTries)) {
      const int joined = join_maps(graph, joiner, first, index);
      if (joined == Graph::kNoNode) continue;
      position = joined;
      alike.erase(first);
      break;
    }
    alike.insert(position);
  }
}

// It comes last, since nothing can follow a quantized dst.
void fuse_quantization(Graph& graph) {
  Tensors& tensors = graph.tensors;
  Joiner joiner(graph);
  for (int index = 0; index < graph.count(); ++index) {
    const Node& given = graph[index];
    if (!given.is(fuseprim_reorder) || !only_quantizes(given)) continue;
    const TensorId src = given.tensor(FUSEPRIM_ARG_SRC);
    const TensorId dst = given.tensor(FUSEPRIM_ARG_DST);
    const std::optional<Producer> producer = producer_of(graph, src, index);
    if (!producer || !is_float(tensors.type(src)) || tensors.dims(src) != tensors.dims(dst) ||
        tensors.buffer(dst).packed || is_double(tensors.type(dst)) || is_complex(tensors.type(dst)))
      continue;
    const Node& writer = producer->node;
    const bool holds_blocks =
        writer.is_map() || writer.is(fuseprim_softmax) || writer.is(fuseprim_normalization);
    const Node& bound = graph[producer->index];
    const bool is_quantized = bound.attributes.computed_quantization.scales ||
                              bound.attributes.quantization.contains(FUSEPRIM_ARG_DST);
    if (is_quantized || (writer.call && writer.call->output_id != FUSEPRIM_ARG_DST) ||
        (given.attributes.computed_quantization.scales && !holds_blocks))
      continue;
    std::optional<Node> first = moved_along(writer, producer->route, tensors);
    Node second = copy_node(tensors, src, dst);
    second.arithmetic = is_double(tensors.type(src)) ? Arithmetic::f64 : Arithmetic::f32;
    second.is_constant = given.is_constant;
    second.names = given.names;
    std::ranges::copy_if(given.bindings, std::back_inserter(second.bindings),
                         [](const Binding& binding) { return binding.id >= FUSEPRIM_ARG_SCALES(0); });
    std::optional<Part> joined =
        first ? joiner.join({producer->index, std::move(*first)}, {index, second}, &Node::after)
              : std::nullopt;
    if (!joined || std::ranges::count_if(joined->node.after.terms, &Term::writes) != 1) continue;
    Node& node = joined->node;
    node.bindings.insert(node.bindings.end(), second.bindings.begin(), second.bindings.end());
    node.attributes.computed_quantization = given.attributes.computed_quantization;
    node.attributes.quantization[FUSEPRIM_ARG_DST] = given.attributes.quantization_of(FUSEPRIM_ARG_DST);
    if (joiner.costs().is_gain(node, {&bound, &given}))
      joiner.commit(producer->index, index, std::move(*joined));
  }
}

}  // namespace fuseprim::impl::graph
