#include "common/graph/passes/joining.hpp"

namespace fuseprim::impl::graph {
namespace {

using Kind = Term::Kind;

// All that a node touches, but for the tensors of one of its formulas.
std::vector<Access> accesses_beside(Node node, Formula Node::* formula) {
  for (Term& term : (node.*formula).terms) term.tensor = kNoTensor;
  return node.accesses();
}

}  // namespace

Arithmetic common_arithmetic(Arithmetic left, Arithmetic right) {
  if (left == Arithmetic::small_integers || left == right) return right;
  return right == Arithmetic::small_integers ? left : Arithmetic::other;
}

fuseprim_nan_mode_t common_nan_mode(const Node& left, const Node& right) {
  const auto keeps_nan = [](const Node& node) {
    return node.attributes.modes.nan == fuseprim_nan_mode_propagate &&
           (node.call || std::ranges::any_of(node.after.terms, &Term::computes));
  };
  return keeps_nan(left) || keeps_nan(right) ? fuseprim_nan_mode_propagate : fuseprim_nan_mode_any;
}

bool fits(const Node& node, Tensors& tensors) {
  struct Limits {
    int steps;
    int full_loads;
    int loads;
    int results;
  };
  const Limits most = node.is_map() ? Limits{40, 8, 16, 6} : Limits{16, 3, 8, 3};
  return std::ranges::all_of(std::array{&node.before, &node.after}, [&](const Formula* formula) {
    const auto count = [&](const auto& holds) { return std::ranges::count_if(formula->terms, holds); };
    return count([](const Term& term) { return term.computes() && term.kind != Kind::round; }) <=
               most.steps &&
           count([&](const Term& term) { return term.kind == Kind::load && tensors.is_full(term.tensor); }) <=
               most.full_loads &&
           formula->count(Kind::load) <= most.loads && count(&Term::writes) <= most.results;
  });
}

std::optional<Node> with_formula(const Node& node, const Tensors& tensors) {
  if (node.arithmetic == Arithmetic::other) return std::nullopt;
  if (!node.call || !node.after.empty()) return node;
  // Attention's fastest kernels take no chain, and how many bits a random number has goes by dst's type.
  if (node.is(fuseprim_attention) || node.is(fuseprim_attention_backward) || node.is(fuseprim_random))
    return std::nullopt;
  const int id = node.call->output_id;
  const Binding& dst = *std::ranges::find(node.bindings, id, &Binding::id);
  const Quantization& quantization = node.attributes.quantization_of(id);
  if (dst.reads || tensors.buffer(dst.tensor).packed || quantization.scales || quantization.zero_points ||
      node.attributes.computed_quantization.scales || !node.attributes.implementation.empty())
    return std::nullopt;
  Node result = node;
  result.after = {tensors.dims(dst.tensor),
                  {{.kind = Kind::result}, {.kind = Kind::store, .x = 0, .tensor = dst.tensor}}};
  result.unbind(id);
  return result;
}

const Term* store_to(const Formula& formula, TensorId tensor, const Tensors& tensors) {
  const auto writes_it = [&](const Term& term) {
    return term.writes() && tensors.root(term.tensor) == tensors.root(tensor);
  };
  if (std::ranges::count_if(formula.terms, writes_it) != 1) return nullptr;
  const Term& found = *std::ranges::find_if(formula.terms, writes_it);
  return found.kind == Kind::store ? &found : nullptr;
}

// Where one writes a root that the other touches, both must do so in their formulas, element by element.
bool Joiner::are_independent(const Node& first, const Node& second, Formula Node::* formula) {
  Tensors& tensors = graph_.tensors;
  const auto clash = [&](const std::vector<Access>& some, const std::vector<Access>& others) {
    return std::ranges::any_of(some, [&](const Access& one) {
      return std::ranges::any_of(others, [&](const Access& other) {
        return (one.writes || other.writes) && tensors.root(one.tensor) == tensors.root(other.tensor);
      });
    });
  };
  if (clash(accesses_beside(first, &Node::after), second.accesses()) ||
      clash(accesses_beside(second, formula), first.accesses()))
    return false;
  for (const Term& one : first.after.terms) {
    for (const Term& other : (second.*formula).terms) {
      if (one.tensor == kNoTensor || other.tensor == kNoTensor || !(one.writes() || other.writes()) ||
          tensors.root(one.tensor) != tensors.root(other.tensor))
        continue;
      if (one.kind == Kind::reduce || other.kind == Kind::reduce ||
          !tensors.are_same(one.tensor, other.tensor))
        return false;
    }
  }
  return true;
}

Formula Joiner::concatenate(const Part& first, const Part& second, const Formula& later) {
  Tensors& tensors = graph_.tensors;
  const Formula& earlier = first.node.after;
  Formula result = earlier;
  result.append(later, [&](const Term& term) {
    const Term* const store = term.kind == Kind::load ? store_to(earlier, term.tensor, tensors) : nullptr;
    return store == nullptr ? Term::kNone : result.add_reload(*store, tensors);
  });
  for (size_t index = 0; index < earlier.terms.size(); ++index) {
    Term& term = result.terms[index];
    if (term.kind != Kind::store) continue;
    const bool is_overwritten = store_to(later, term.tensor, tensors) != nullptr;
    // A constant that nothing reads is dropped with the other dead terms.
    if (is_overwritten || !graph_.is_needed_after(term.tensor, first.index, second.index))
      term = {.kind = Kind::constant};
  }
  result.tidy(tensors);
  return result;
}

std::optional<Joiner::Part> Joiner::join(const Part& first, const Part& second, Formula Node::* formula) {
  const Arithmetic arithmetic = common_arithmetic(first.node.arithmetic, second.node.arithmetic);
  if (arithmetic == Arithmetic::other || first.node.is_constant != second.node.is_constant ||
      !are_independent(first.node, second.node, formula))
    return std::nullopt;
  const bool moves_up = graph_.can_move(second.index, first.index);
  if (!moves_up && !graph_.can_move(first.index, second.index)) return std::nullopt;

  Node node = second.node.call ? second.node : first.node;
  node.*formula = concatenate(first, second, second.node.*formula);
  node.arithmetic = arithmetic;
  node.names = first.node.names;
  node.stand_for(second.node);
  node.attributes.modes.nan = common_nan_mode(first.node, second.node);
  const bool has_dst = node.after.empty() || node.after.count(Kind::store) != 0;
  if (!has_dst || !fits(node, graph_.tensors)) return std::nullopt;
  return Part{moves_up ? first.index : second.index, std::move(node)};
}

void Joiner::commit(int first, int second, Part joined) {
  graph_.remove(joined.index == first ? second : first);
  graph_.replace(joined.index, std::move(joined.node));
}

}  // namespace fuseprim::impl::graph
