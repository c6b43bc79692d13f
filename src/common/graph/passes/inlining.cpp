// Computes cheap values anew in each formula that loads them, through any views.
#include "common/graph/passes/joining.hpp"
#include "common/graph/passes/passes.hpp"

namespace fuseprim::impl::graph {
namespace {

using Kind = Term::Kind;

// The bytes that it loads, if it is a map with one result and a few quick steps.
std::optional<int64_t> bytes_if_cheap(const Node& node, Tensors& tensors) {
  constexpr int kMostSteps = 4;
  const std::vector<Term>& terms = node.after.terms;
  if (!node.is_map() || node.arithmetic == Arithmetic::other ||
      std::ranges::count_if(terms, &Term::writes) != 1 || terms.back().kind != Kind::store)
    return std::nullopt;
  int steps = 0;
  int64_t bytes = 0;
  for (const Term& term : terms) {
    const bool is_slow = term.kind == Kind::gradient || term.kind == Kind::dropout ||
                         (term.kind == Kind::eltwise && !row_of(term.eltwise.alg).cheap) ||
                         (term.kind == Kind::binary && !row_of(term.binary).cheap);
    steps += term.computes() && term.kind != Kind::round ? 1 : 0;
    if (is_slow || steps > kMostSteps) return std::nullopt;
    if (term.kind == Kind::load) bytes += tensors.bytes(term.tensor);
  }
  return bytes;
}

// The map's formula, less its store, for another view of its result. Its last term is the value.
std::optional<Formula> formula_for(const Node& map, TensorId view, Tensors& tensors) {
  Formula value = map.after;
  Term store = value.terms.back();
  value.terms.pop_back();
  // Other readers may find it in memory.
  store.is_cast = true;
  value.add_reload(store, tensors);
  Route route = tensors.route_to_root(store.tensor).value_or(Route{});
  std::ranges::copy(tensors.route_from_root(view), std::back_inserter(route));
  if (std::ranges::count(route, Viewing::Kind::reinterpret, &Viewing::kind) != 0) return std::nullopt;
  return value.along(route, tensors);
}

// Its kernels load 16-bit values as quickly as f32 ones, whatever type they store.
bool widens_its_source(const Node& node) {
  constexpr std::array kKinds{fuseprim_softmax,
                              fuseprim_normalization,
                              fuseprim_reduction,
                              fuseprim_top_k,
                              fuseprim_scan,
                              fuseprim_cross_entropy,
                              fuseprim_cross_entropy_backward};
  return std::ranges::count(kKinds, node.kind()) != 0;
}

// Makes an operation read the tensor that its source is a wider copy of.
void skip_cast(Node& node, const Node& cast, Tensors& tensors) {
  const TensorId src = node.tensor(FUSEPRIM_ARG_SRC);
  const DataType from = tensors.type(cast.after.terms.front().tensor);
  if (src == kNoTensor || tensors.root(src) != tensors.root(cast.after.terms.back().tensor) ||
      tensors.type(src) != fuseprim_f32 || !is_float(from) || bits_of(from) != 16)
    return;
  const std::optional<Formula> value = formula_for(cast, src, tensors);
  if (value && tensors.inner_axis(value->terms.front().tensor) == tensors.inner_axis(src))
    node.bind(FUSEPRIM_ARG_SRC, value->terms.front().tensor);
}

// The reader with the map's terms in place of each load of its result. Nothing if it would still read that.
std::optional<Node> inlined(Graph& graph, int writer, int index) {
  Tensors& tensors = graph.tensors;
  const Node& map = graph[writer];
  const TensorId result = tensors.root(map.after.terms.back().tensor);
  const auto is_overwritten = [&](const Access& access) {
    return access.reads && graph.is_written(access.tensor, writer, index + 1);
  };
  Node node = graph[index];
  // An integer that is only passed on comes out the same in any type.
  const bool only_passes =
      map.arithmetic == Arithmetic::integers && std::ranges::none_of(map.after.terms, &Term::computes);
  if (!only_passes || node.arithmetic == Arithmetic::small_integers)
    node.arithmetic = common_arithmetic(map.arithmetic, node.arithmetic);
  if (node.arithmetic == Arithmetic::other || std::ranges::any_of(map.accesses(), is_overwritten))
    return std::nullopt;

  if (map.is_conversion() && widens_its_source(node)) skip_cast(node, map, tensors);
  Formula formula{node.after.dims};
  formula.append(node.after, [&](const Term& term) {
    const bool loads_result = term.kind == Kind::load && tensors.root(term.tensor) == result;
    const std::optional<Formula> value = loads_result ? formula_for(map, term.tensor, tensors) : std::nullopt;
    if (!value) return Term::kNone;
    formula.append(*value, [](const Term& /*term*/) { return Term::kNone; });
    return static_cast<int>(formula.terms.size()) - 1;
  });
  formula.tidy(tensors);
  node.after = std::move(formula);
  node.attributes.modes.nan = common_nan_mode(map, graph[index]);
  node.names.insert(node.names.begin(), map.names.begin(), map.names.end());
  const auto reads_result = [&](const Access& access) { return tensors.root(access.tensor) == result; };
  if (std::ranges::any_of(node.accesses(), reads_result) || !fits(node, tensors)) return std::nullopt;
  return node;
}

// `needs_all` is for a value that only pays if its node goes.
void inline_value(Graph& graph, int writer, bool needs_all) {
  const TensorId result = graph[writer].after.terms.back().tensor;
  if (graph.only_writer(result) != writer || !graph.tensors.route_to_root(result)) return;
  if (needs_all && graph.tensors.home(result) != Home::scratchpad) return;
  std::vector<std::pair<int, Node>> changed;
  for (const int reader : graph.readers(result)) {
    std::optional<Node> node = inlined(graph, writer, reader);
    if (!node && needs_all) return;
    if (node) changed.emplace_back(reader, std::move(*node));
  }
  for (auto& [reader, node] : changed) graph.replace(reader, std::move(node));
}

}  // namespace

void inline_free_values(Graph& graph) {
  for (int index = 0; index < graph.count(); ++index) {
    const Node& node = graph[index];
    const std::optional<int64_t> loaded = bytes_if_cheap(node, graph.tensors);
    if (!loaded) continue;
    const auto is_in_memory = [&](const Access& access) {
      return access.reads && graph.tensors.home(access.tensor) != Home::coordinates;
    };
    const bool widens = node.is_conversion() && !node.is_constant &&
                        *loaded < graph.tensors.bytes(node.after.terms.back().tensor);
    if (widens || std::ranges::none_of(node.accesses(), is_in_memory))
      inline_value(graph, index, /*needs_all=*/false);
  }
}

void inline_cheap_values(Graph& graph) {
  for (int index = 0; index < graph.count(); ++index) {
    const Node& node = graph[index];
    const std::optional<int64_t> loaded =
        node.is_constant ? std::nullopt : bytes_if_cheap(node, graph.tensors);
    // A little more than the result, for a bias or a mask beside a full tensor.
    if (loaded && 2 * *loaded <= 3 * graph.tensors.bytes(node.after.terms.back().tensor))
      inline_value(graph, index, /*needs_all=*/true);
  }
}

}  // namespace fuseprim::impl::graph
