// Makes one product of several that share their source.
#include "common/graph/passes/costs.hpp"
#include "common/graph/passes/passes.hpp"

namespace fuseprim::impl::graph {
namespace {

using Kind = Term::Kind;

bool is_plain_product(const Node& node) {
  return node.is(fuseprim_matmul) && node.plain_result() != kNoTensor && node.quantizes_only_weights() &&
         node.attributes.implementation.empty();
}

bool has_terms(const Node& node, std::initializer_list<Kind> kinds) {
  return node.is_map() && std::ranges::equal(node.after.terms, kinds, {}, &Term::kind);
}

// The only node that writes the tensor, if its result is that in row-major order, and may stay unrounded.
int writer_in_order(Graph& graph, TensorId tensor) {
  const int writer = graph.only_writer(tensor);
  if (writer == Graph::kNoNode || !is_float(graph.tensors.type(tensor)) ||
      bits_of(graph.tensors.type(tensor)) < 16)
    return Graph::kNoNode;
  const std::optional<Route> route = graph.tensors.route_between(graph.uses(tensor).front().tensor, tensor);
  const auto reshapes = [](const Viewing& viewing) { return viewing.kind == Viewing::Kind::reshape; };
  return route && std::ranges::all_of(*route, reshapes) ? writer : Graph::kNoNode;
}

// The nodes of f(gate) * up.
struct Gate {
  int gate;
  int function;
  int up;
  int product;
};

std::optional<Gate> find_gate(Graph& graph, int index, TensorId opened, TensorId up) {
  Gate found{.function = writer_in_order(graph, opened), .up = writer_in_order(graph, up), .product = index};
  if (found.function == Graph::kNoNode || found.up == Graph::kNoNode ||
      !has_terms(graph[found.function], {Kind::load, Kind::eltwise, Kind::store}))
    return std::nullopt;
  found.gate = writer_in_order(graph, graph[found.function].after.terms[0].tensor);
  if (found.gate == Graph::kNoNode || found.gate == found.up) return std::nullopt;
  const Node& first = graph[found.gate];
  const Node& second = graph[found.up];
  if (!is_plain_product(first) || !is_plain_product(second)) return std::nullopt;
  for (const int part : {found.gate, found.function, found.up}) {
    if (graph[part].arithmetic != graph[index].arithmetic ||
        graph[part].is_constant != graph[index].is_constant)
      return std::nullopt;
  }
  Tensors& tensors = graph.tensors;
  const TensorId weights = first.tensor(FUSEPRIM_ARG_WEIGHTS);
  const TensorId up_weights = second.tensor(FUSEPRIM_ARG_WEIGHTS);
  const bool are_alike = tensors.dims(weights) == tensors.dims(up_weights) &&
                         tensors.type(weights) == tensors.type(up_weights) &&
                         tensors.dims(first.plain_result()) == tensors.dims(second.plain_result()) &&
                         first.attributes.modes.math == second.attributes.modes.math &&
                         graph.key_of_values(first.tensor(FUSEPRIM_ARG_SRC), found.gate) ==
                             graph.key_of_values(second.tensor(FUSEPRIM_ARG_SRC), found.up);
  return are_alike ? std::optional(found) : std::nullopt;
}

Node gated_node(Graph& graph, const Gate& found, TensorId dst) {
  const Node& gate = graph[found.gate];
  const Node& up = graph[found.up];
  const std::vector<Term>& function = graph[found.function].after.terms;
  const Eltwise& f = function[1].eltwise;
  const bool keeps_gate = graph.is_needed_after(gate.plain_result(), found.gate, found.function) ||
                          graph.is_needed_after(function[2].tensor, found.function, found.product);
  const bool keeps_up = graph.is_needed_after(up.plain_result(), found.up, found.product);
  Node node = new_node(graph, fuseprim_gated_matmul_primitive_desc_create, f.alg, f.alpha, f.beta,
                       Given{gate.tensor(FUSEPRIM_ARG_SRC)}, Given{gate.tensor(FUSEPRIM_ARG_WEIGHTS)},
                       Given{up.tensor(FUSEPRIM_ARG_WEIGHTS)}, Given{gate.tensor(FUSEPRIM_ARG_BIAS)},
                       Given{up.tensor(FUSEPRIM_ARG_BIAS)}, Given{dst},
                       Given{keeps_gate ? gate.plain_result() : kNoTensor},
                       Given{keeps_up ? up.plain_result() : kNoTensor});
  for (const auto& [id, product] : {std::pair(FUSEPRIM_ARG_WEIGHTS, &gate), {FUSEPRIM_ARG_UP_WEIGHTS, &up}}) {
    node.attributes.quantization[id] = product->attributes.quantization_of(FUSEPRIM_ARG_WEIGHTS);
    for (const int parameter : {FUSEPRIM_ARG_SCALES(0), FUSEPRIM_ARG_ZERO_POINT(0)}) {
      const TensorId tensor = product->tensor(parameter | FUSEPRIM_ARG_WEIGHTS);
      if (tensor != kNoTensor) node.bind(parameter | id, tensor);
    }
  }
  node.attributes.modes.math = gate.attributes.modes.math;
  node.is_constant = gate.is_constant;
  for (const int part : {found.gate, found.function, found.up, found.product}) node.stand_for(graph[part]);
  return node;
}

bool form_gate(Graph& graph, Costs& costs, const Gate& found) {
  Tensors& tensors = graph.tensors;
  const auto [first, second] = std::minmax(found.gate, found.up);
  const TensorId result = graph[found.product].after.terms.back().tensor;
  const TensorId dst = tensors.reshape(result, tensors.dims(graph[first].plain_result()));
  if (!tensors.try_place(dst) || !graph.can_move(second, first) ||
      graph.is_used(result, first, found.product) ||
      graph.is_used(graph[second].plain_result(), first, second))
    return false;
  const auto depends_on_first = [&](const Access& access) {
    return graph.last_writer(access.tensor, second) == first;
  };
  if (std::ranges::any_of(graph[second].accesses(), depends_on_first)) return false;
  Node node = gated_node(graph, found, dst);
  if (node.arithmetic != graph[found.product].arithmetic ||
      !costs.is_gain(node, {&graph[first], &graph[second], &graph[found.product]}))
    return false;
  graph.remove(second);
  graph.remove(found.product);
  graph.replace(first, std::move(node));
  return true;
}

// Its weights and all that goes with them are constants with a last axis of N, and its readers can take rows
// that lie farther apart.
bool can_merge(Graph& graph, int index) {
  Tensors& tensors = graph.tensors;
  const Node& node = graph[index];
  if (!is_plain_product(node) || node.is_constant || !graph.has_own_result(index)) return false;
  const TensorId weights = node.tensor(FUSEPRIM_ARG_WEIGHTS);
  const TensorId result = node.plain_result();
  if (tensors.rank(weights) != 2 || has_symbols(tensors.dims(weights)) || tensors.buffer(weights).packed)
    return false;
  const Size columns = tensors.dims(weights).back();
  const Dims& groups = node.attributes.quantization_of(FUSEPRIM_ARG_WEIGHTS).groups;
  constexpr int64_t kWholeVectors = 16;
  if (columns == 0 || columns % kWholeVectors != 0 || tensors.dims(result).back() != columns ||
      (!groups.empty() && groups.back() != 1) || tensors.inner_axis(result) != tensors.rank(result) - 1)
    return false;
  for (const Binding& binding : node.bindings) {
    if (binding.id == FUSEPRIM_ARG_SRC || binding.writes) continue;
    const Dims& dims = tensors.dims(binding.tensor);
    if (tensors.home(binding.tensor) != Home::constant || tensors.place(binding.tensor).has_symbols() ||
        dims.empty() || dims.back() != columns)
      return false;
  }
  Dims wider = tensors.dims(result);
  wider.back() *= 2;
  const TensorId part = tensors.slice(tensors.add(wider, tensors.type(result)), wider.size() - 1, 0, columns);
  return graph.can_redirect(tensors.root(result),
                            tensors.follow(part, tensors.route_to_root(result).value_or(Route{})));
}

// Equal for products that differ only in their columns.
std::string key_of_product(Graph& graph, int index) {
  Node node = graph[index];
  node.bind(FUSEPRIM_ARG_DST, node.plain_result(), /*writes=*/true);
  node.after = {};
  std::ranges::sort(node.bindings, {}, &Binding::id);
  std::string key = graph.key_of_values(node.tensor(FUSEPRIM_ARG_SRC), index);
  node.add_key(key);
  for (const Binding& binding : node.bindings) {
    const Dims& dims = graph.tensors.dims(binding.tensor);
    add_key(key, graph.tensors.type(binding.tensor), dims.first(dims.size() - 1));
  }
  return key;
}

void merge(Graph& graph, const std::vector<int>& products) {
  Tensors& tensors = graph.tensors;
  Node merged = graph[products.front()];
  Dims dims = tensors.dims(merged.plain_result());
  const DataType type = tensors.type(merged.plain_result());
  merged.after = {};
  merged.unbind(FUSEPRIM_ARG_DST);
  for (Binding& binding : merged.bindings) {
    if (binding.id == FUSEPRIM_ARG_SRC) continue;
    std::vector<TensorId> parts(products.size());
    std::ranges::transform(products, parts.begin(),
                           [&](int index) { return graph[index].tensor(binding.id); });
    const int axis = tensors.rank(binding.tensor) - 1;
    // Scales by a mask are row-major.
    Node concat = concat_node(
        graph, parts, axis,
        binding.id == FUSEPRIM_ARG_WEIGHTS ? tensors.order_of(parts.front()) : axes_up_to(axis + 1));
    concat.names = {text("the merged ", ArgName{binding.id}, " of ", merged.name())};
    binding.tensor = concat.plain_result();
    graph.insert_before(graph.count(), as_constant(std::move(concat), tensors));
  }
  dims.back() = tensors.dims(merged.tensor(FUSEPRIM_ARG_WEIGHTS)).back();
  const TensorId dst = tensors.add(dims, type);
  merged.bind(FUSEPRIM_ARG_DST, dst, /*writes=*/true);
  for (Size begin = 0; const int index : products) {
    const TensorId result = graph[index].plain_result();
    const TensorId part = tensors.slice(dst, dims.size() - 1, begin, tensors.dims(result).back());
    begin += tensors.dims(result).back();
    merged.stand_for(graph[index]);
    graph.remove(index);
    graph.try_redirect(tensors.root(result),
                       tensors.follow(part, tensors.route_to_root(result).value_or(Route{})));
  }
  graph.replace(products.front(), std::move(merged));
}

}  // namespace

void form_gates(Graph& graph) {
  Costs costs(graph);
  for (int index = 0; index < graph.count(); ++index) {
    const Node& node = graph[index];
    if (!has_terms(node, {Kind::load, Kind::load, Kind::binary, Kind::store}) ||
        !node.after.terms[2].is(fuseprim_binary_mul))
      continue;
    const std::array factors{node.after.terms[0].tensor, node.after.terms[1].tensor};
    for (const int opened : {0, 1}) {
      const std::optional<Gate> found = find_gate(graph, index, factors[opened], factors[1 - opened]);
      if (found && form_gate(graph, costs, *found)) break;
    }
  }
}

void merge_products(Graph& graph) {
  std::map<std::string, std::vector<int>> alike;
  for (int index = 0; index < graph.count(); ++index) {
    if (can_merge(graph, index)) alike[key_of_product(graph, index)].push_back(index);
  }
  for (const auto& [key, products] : alike) {
    if (products.size() > 1 && products.size() <= FUSEPRIM_MAX_CONCAT_SOURCES) merge(graph, products);
  }
}

}  // namespace fuseprim::impl::graph
