#pragma once

#include "common/graph/operations.hpp"

namespace fuseprim::impl::graph {

// Turns the node's formulas into chains, with only the roundings that the graph promises.
Stage lower(Graph& graph, const Node& node);

}  // namespace fuseprim::impl::graph
