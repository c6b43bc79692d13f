// Makes one product of several that share their source, or of one and the gather of its source.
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

bool is_function(const Node& node) { return has_terms(node, {Kind::load, Kind::eltwise, Kind::store}); }

bool is_product_of_two(const Node& node) {
  return has_terms(node, {Kind::load, Kind::load, Kind::binary, Kind::store}) &&
         node.after.terms[2].is(fuseprim_binary_mul);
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

// Whether one gated product could make both, at the position of the earlier.
bool can_pair(Graph& graph, int one, int other) {
  Tensors& tensors = graph.tensors;
  const auto [earlier, later] = std::minmax(one, other);
  const Node& first = graph[earlier];
  const Node& second = graph[later];
  if (!is_plain_product(first) || !is_plain_product(second)) return false;
  const TensorId weights = first.tensor(FUSEPRIM_ARG_WEIGHTS);
  const TensorId others = second.tensor(FUSEPRIM_ARG_WEIGHTS);
  const auto touches = [&](const Node& node, TensorId result) {
    return std::ranges::any_of(node.accesses(), [&](const Access& access) {
      return tensors.root(access.tensor) == tensors.root(result);
    });
  };
  return tensors.dims(weights) == tensors.dims(others) && tensors.type(weights) == tensors.type(others) &&
         tensors.dims(first.plain_result()) == tensors.dims(second.plain_result()) &&
         first.attributes.modes.math == second.attributes.modes.math &&
         first.arithmetic == second.arithmetic && first.is_constant == second.is_constant &&
         graph.key_of_values(first.tensor(FUSEPRIM_ARG_SRC), earlier) ==
             graph.key_of_values(second.tensor(FUSEPRIM_ARG_SRC), later) &&
         !touches(first, second.plain_result()) && !touches(second, first.plain_result()) &&
         graph.can_move(later, earlier);
}

// One of a gated product's two, which it also stores if that is kept.
struct Factor {
  const Node& product;
  bool is_kept;

  Given operator[](int id) const { return {product.tensor(id)}; }
  Given result() const { return {is_kept ? product.plain_result() : kNoTensor}; }
};

Node gated_node(Graph& graph, const Eltwise& f, const Factor& gate, const Factor& up, TensorId dst) {
  Node node =
      new_node(graph, fuseprim_gated_matmul_primitive_desc_create, f.alg, f.alpha, f.beta,
               gate[FUSEPRIM_ARG_SRC], gate[FUSEPRIM_ARG_WEIGHTS], up[FUSEPRIM_ARG_WEIGHTS],
               gate[FUSEPRIM_ARG_BIAS], up[FUSEPRIM_ARG_BIAS], Given{dst}, gate.result(), up.result());
  for (const auto& [id, product] :
       {std::pair(FUSEPRIM_ARG_WEIGHTS, &gate.product), {FUSEPRIM_ARG_UP_WEIGHTS, &up.product}}) {
    node.attributes.quantization[id] = product->attributes.quantization_of(FUSEPRIM_ARG_WEIGHTS);
    for (const int parameter : {FUSEPRIM_ARG_SCALES(0), FUSEPRIM_ARG_ZERO_POINT(0)}) {
      const TensorId tensor = product->tensor(parameter | FUSEPRIM_ARG_WEIGHTS);
      if (tensor != kNoTensor) node.bind(parameter | id, tensor);
    }
    node.stand_for(*product);
  }
  node.attributes.modes.math = gate.product.attributes.modes.math;
  node.is_constant = gate.product.is_constant;
  return node;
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
  if (found.function == Graph::kNoNode || found.up == Graph::kNoNode || !is_function(graph[found.function]))
    return std::nullopt;
  found.gate = writer_in_order(graph, graph[found.function].after.terms[0].tensor);
  if (found.gate == Graph::kNoNode || found.gate == found.up) return std::nullopt;

  for (const int part : {found.gate, found.function, found.up}) {
    if (graph[part].arithmetic != graph[index].arithmetic ||
        graph[part].is_constant != graph[index].is_constant)
      return std::nullopt;
  }
  return can_pair(graph, found.gate, found.up) ? std::optional(found) : std::nullopt;
}

bool form_gate(Graph& graph, Costs& costs, const Gate& found) {
  Tensors& tensors = graph.tensors;
  const auto [first, second] = std::minmax(found.gate, found.up);
  const TensorId result = graph[found.product].after.terms.back().tensor;
  const TensorId dst = tensors.reshape(result, tensors.dims(graph[first].plain_result()));
  if (!tensors.try_place(dst) || graph.is_used(result, first, found.product)) return false;
  const std::vector<Term>& function = graph[found.function].after.terms;
  const bool keeps_gate = graph.is_needed_after(function[0].tensor, found.gate, found.function) ||
                          graph.is_needed_after(function[2].tensor, found.function, found.product);
  const bool keeps_up = graph.is_needed_after(graph[found.up].plain_result(), found.up, found.product);
  Node node = gated_node(graph, function[1].eltwise, {graph[found.gate], keeps_gate},
                         {graph[found.up], keeps_up}, dst);
  node.stand_for(graph[found.function]);
  node.stand_for(graph[found.product]);
  if (node.arithmetic != graph[found.product].arithmetic ||
      !costs.is_gain(node, {&graph[first], &graph[second], &graph[found.product]}))
    return false;
  graph.remove(second);
  graph.remove(found.product);
  graph.replace(first, std::move(node));
  return true;
}

// Where a view of a product's result begins, if it is the left or the right half of its columns.
std::optional<Size> begin_of_half(TensorId view, TensorId result, Tensors& tensors) {
  Dims dims = tensors.dims(view);
  const Size columns = tensors.dims(result).back();
  if (dims.empty() || is_symbol(columns) || columns == 0 || columns % 2 != 0 || dims.back() != columns / 2)
    return std::nullopt;
  dims.back() = columns;
  if (tensors.sizes.product(dims) != tensors.sizes.product(tensors.dims(result))) return std::nullopt;
  const TensorId whole = tensors.reshape(result, dims);
  for (const Size begin : {Size{0}, columns / 2}) {
    if (tensors.are_same(view, tensors.slice(whole, dims.size() - 1, begin, columns / 2))) return begin;
  }
  return std::nullopt;
}

// The product of some of the columns, into a new tensor.
Node part_of_product(Node node, Size begin, Size columns, Tensors& tensors) {
  const TensorId whole = node.plain_result();
  Dims dims = tensors.dims(whole);
  for (const int id : {FUSEPRIM_ARG_WEIGHTS, FUSEPRIM_ARG_BIAS}) {
    const TensorId tensor = node.tensor(id);
    if (tensor != kNoTensor && tensors.rank(tensor) != 0 && tensors.dims(tensor).back() == dims.back())
      node.bind(id, tensors.slice(tensor, tensors.rank(tensor) - 1, begin, columns));
  }
  dims.back() = columns;
  node.after = {};
  node.bind(FUSEPRIM_ARG_DST, tensors.add(dims, tensors.type(whole)), /*writes=*/true);
  return node;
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

// It takes whole rows of a matrix as they are.
bool gathers_rows(Graph& graph, int index) {
  const Node& node = graph[index];
  const Tensors& tensors = graph.tensors;
  if (!node.is(fuseprim_gather) || !node.has_plain_attributes() || !graph.has_own_result(index)) return false;
  const TensorId table = node.tensor(FUSEPRIM_ARG_SRC);
  return node.parameter<fuseprim_indexing_t>(0) == fuseprim_indexing_slices && node.parameter<int>(1) == 0 &&
         tensors.rank(table) == 2 && tensors.rank(node.tensor(FUSEPRIM_ARG_INDICES)) == 1 &&
         tensors.type(table) == tensors.type(node.plain_result());
}

// The grouped product that finds the rows itself.
std::optional<Node> with_indices(Graph& graph, int gather, int index) {
  Tensors& tensors = graph.tensors;
  const Node& rows = graph[gather];
  const Node& given = graph[index];
  const auto is_overwritten = [&](const Access& access) {
    return access.reads && graph.is_written(access.tensor, gather, index + 1);
  };
  const auto reads_rows = [&](const Access& access) {
    return tensors.root(access.tensor) == tensors.root(rows.plain_result());
  };
  if (!given.is(fuseprim_grouped_matmul) || given.tensor(FUSEPRIM_ARG_INDICES) != kNoTensor ||
      !given.quantizes_only_weights() || given.plain_result() == kNoTensor || given.is_constant ||
      !tensors.are_same(given.tensor(FUSEPRIM_ARG_SRC), rows.plain_result()) ||
      std::ranges::count_if(given.accesses(), reads_rows) != 1 ||
      std::ranges::any_of(rows.accesses(), is_overwritten))
    return std::nullopt;
  const Factor product{given, true};
  const Node indexed =
      new_node(graph, fuseprim_grouped_matmul_primitive_desc_create, Given{rows.tensor(FUSEPRIM_ARG_SRC)},
               product[FUSEPRIM_ARG_WEIGHTS], product[FUSEPRIM_ARG_ENDS],
               Given{rows.tensor(FUSEPRIM_ARG_INDICES)}, product[FUSEPRIM_ARG_BIAS], product.result());
  Node node = given;
  node.call = indexed.call;
  node.ids = indexed.ids;
  for (const int id : {FUSEPRIM_ARG_SRC, FUSEPRIM_ARG_INDICES}) node.bind(id, rows.tensor(id));
  node.names.insert(node.names.begin(), rows.names.begin(), rows.names.end());
  return node;
}

}  // namespace

void index_grouped_products(Graph& graph) {
  Costs costs(graph);
  for (int gather = 0; gather < graph.count(); ++gather) {
    if (!gathers_rows(graph, gather) || graph[gather].is_constant) continue;
    const std::vector<int> readers = graph.readers(graph[gather].plain_result());
    std::vector<Node> changed;
    for (const int reader : readers) {
      std::optional<Node> node = with_indices(graph, gather, reader);
      if (!node || !costs.is_gain(*node, {&graph[gather], &graph[reader]})) break;
      changed.push_back(std::move(*node));
    }
    if (changed.size() != readers.size()) continue;
    for (size_t at = 0; at < readers.size(); ++at) graph.replace(readers[at], std::move(changed[at]));
  }
}

// f(one half of a product) * the other becomes a gate of two products, or else a chain on the second.
void split_products(Graph& graph) {
  Tensors& tensors = graph.tensors;
  for (int index = 0; index < graph.count(); ++index) {
    const Node& node = graph[index];
    if (!is_plain_product(node) || !node.has_plain_attributes() || !graph.has_own_result(index)) continue;
    const TensorId result = node.plain_result();
    const TensorId weights = node.tensor(FUSEPRIM_ARG_WEIGHTS);
    const std::vector<int> readers = graph.readers(result);
    if (readers.size() != 2 || tensors.rank(weights) != 2 || tensors.buffer(weights).packed ||
        is_narrow(tensors.type(weights)))
      continue;
    Node function = graph[readers[0]];
    Node product = graph[readers[1]];
    if (!is_function(function) || !is_product_of_two(product)) continue;
    const auto loads = std::span(product.after.terms).first(2);
    const auto root_of = [&](const Term& load) { return tensors.root(load.tensor); };
    const auto up = std::ranges::find(loads, tensors.root(result), root_of);
    if (up == loads.end() || std::ranges::count(loads, root_of(function.after.terms.back()), root_of) != 1)
      continue;
    const std::array halves{&function.after.terms.front().tensor, &up->tensor};
    const std::optional<Size> first = begin_of_half(*halves[0], result, tensors);
    const std::optional<Size> second = begin_of_half(*halves[1], result, tensors);
    if (!first || !second || first == second) continue;

    const Size columns = tensors.dims(result).back() / 2;
    std::array parts{part_of_product(node, *first, columns, tensors),
                     part_of_product(node, *second, columns, tensors)};
    for (const int part : {0, 1})
      *halves[part] = tensors.reshape(parts[part].plain_result(), tensors.dims(*halves[part]));
    graph.insert_before(index, std::move(parts[0]));
    graph.replace(index, std::move(parts[1]));
    graph.replace(readers[0], std::move(function));
    graph.replace(readers[1], std::move(product));
  }
}

void form_gates(Graph& graph) {
  Costs costs(graph);
  for (int index = 0; index < graph.count(); ++index) {
    const Node& node = graph[index];
    if (!is_product_of_two(node)) continue;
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

// Weights that are not constant cannot be joined, but a gated product streams two at once. With few rows that
// saves a launch, and its own result, which nothing reads, costs next to nothing.
void pair_products(Graph& graph) {
  constexpr int64_t kFewRows = 32;
  Tensors& tensors = graph.tensors;
  Costs costs(graph);
  for (int first = 0; first < graph.count() && graph.engine.device->time_of_pass(0) != 0; ++first) {
    if (!is_plain_product(graph[first]) || graph[first].arithmetic != Arithmetic::f32) continue;
    const TensorId result = graph[first].plain_result();
    const Dims& dims = tensors.dims(result);
    if (dims.empty() || has_symbols(dims) || dims.first(dims.size() - 1).product() > kFewRows) continue;
    for (const int second : graph.readers(graph[first].tensor(FUSEPRIM_ARG_SRC))) {
      if (second <= first || !can_pair(graph, first, second)) continue;
      Node node = gated_node(graph, {}, {graph[first], true}, {graph[second], true},
                             tensors.add(dims, tensors.type(result)));
      if (!costs.is_gain(node, {&graph[first], &graph[second]})) continue;
      graph.remove(second);
      graph.replace(first, std::move(node));
      break;
    }
  }
}

}  // namespace fuseprim::impl::graph
