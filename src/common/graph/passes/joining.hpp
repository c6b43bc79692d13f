#pragma once

#include "common/graph/passes/costs.hpp"

// What all fusion of formulas shares.
namespace fuseprim::impl::graph {

// `other` if one of the two would compute in another type than alone.
Arithmetic common_arithmetic(Arithmetic left, Arithmetic right);
fuseprim_nan_mode_t common_nan_mode(const Node& left, const Node& right);

// Whether a formula leaves a kernel its registers. A product's sums take most of them.
bool fits(const Node& node, Tensors& tensors);

// A node with a formula after it. Nothing for an operation that cannot have one.
std::optional<Node> with_formula(const Node& node, const Tensors& tensors);

// The store of a formula that writes the tensor's root, if there is only one.
const Term* store_to(const Formula& formula, TensorId tensor, const Tensors& tensors);

// Makes one node of two, where the second's formula loads what the first's stores.
class Joiner {
 public:
  explicit Joiner(Graph& graph) : graph_(graph), costs_(graph) {}

  // A node at its position, with its formula over the dims that both share.
  struct Part {
    int index;
    Node node;
  };

  // `formula` names the second's. The first's is the one after it. At most one of the two has a call.
  std::optional<Part> join(const Part& first, const Part& second, Formula Node::* formula);
  void commit(int first, int second, Part joined);
  Costs& costs() { return costs_; }

 private:
  bool are_independent(const Node& first, const Node& second, Formula Node::* formula);
  Formula concatenate(const Part& first, const Part& second, const Formula& later);

  Graph& graph_;
  Costs costs_;
};

}  // namespace fuseprim::impl::graph
