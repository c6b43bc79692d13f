#pragma once

#include "common/graph/node.hpp"

namespace fuseprim::impl::graph {

// The store that becomes the primitive's main output. Unlike the others', its type counts in choosing t's.
int main_store(const Formula& formula, const Tensors& tensors);

// Fusion puts a round wherever a tensor was stored and loaded again. This keeps those that change a value
// that the graph promises, or that decide the type of t.
void drop_needless_roundings(Node& node, Tensors& tensors);

}  // namespace fuseprim::impl::graph
