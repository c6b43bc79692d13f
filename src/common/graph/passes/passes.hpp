#pragma once

#include "common/graph/operations.hpp"

// Each pass keeps what the graph computes, at any sizes. `optimize` has their order.
namespace fuseprim::impl::graph {

// Leaves the nodes that an execution runs. Constants are computed on the queue, which is then waited for.
void optimize(Graph& graph, Queue& queue);

void turn_into_maps(Graph& graph);
void expand_batch_norms(Graph& graph);
void remove_dead_nodes(Graph& graph);
void remove_repeated_nodes(Graph& graph);
void choose_layouts(Graph& graph);
void remove_copies(Graph& graph);
void remove_concats(Graph& graph);
void share_mask_summaries(Graph& graph);
void split_products(Graph& graph);
void form_gates(Graph& graph);
void merge_products(Graph& graph);
void pair_products(Graph& graph);
void merge_rotaries(Graph& graph);
void merge_maps(Graph& graph);
void index_grouped_products(Graph& graph);
// Casts, and values that come from no tensor.
void inline_free_values(Graph& graph);
void inline_cheap_values(Graph& graph);
void fuse_chains(Graph& graph);
void fuse_reductions(Graph& graph);
void fuse_prologues(Graph& graph);
void fuse_quantization(Graph& graph);
void mark_constants(Graph& graph);
void pack_weights(Graph& graph);
void compute_constants(Graph& graph, Queue& queue);

// Makes the node run once, and what it writes constant.
Node as_constant(Node node, Tensors& tensors);

}  // namespace fuseprim::impl::graph
