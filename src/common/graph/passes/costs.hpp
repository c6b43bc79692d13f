#pragma once

#include <unordered_map>

#include "common/graph/operations.hpp"

namespace fuseprim::impl::graph {

// Asks the engine what it would make of a node, at the examples. That keeps fusion from trading a tuned
// kernel for a general one.
class Costs {
 public:
  explicit Costs(Graph& graph) : graph_(graph) {}

  // Whether the engine takes the node, and expects it to be no slower than its parts. With no estimates, it
  // is.
  bool is_gain(const Node& whole, std::initializer_list<const Node*> parts);
  int64_t scratchpad_bytes(const Node& node) { return cost_of(node, /*is_planned=*/true).scratchpad_bytes; }

 private:
  struct Cost {
    bool is_valid = false;
    double microseconds = 0;
    int64_t scratchpad_bytes = 0;
  };

  const Cost& cost_of(const Node& node, bool is_planned);

  Graph& graph_;
  std::unordered_map<std::string, Cost> known_;
};

}  // namespace fuseprim::impl::graph
