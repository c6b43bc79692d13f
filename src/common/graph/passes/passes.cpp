#include "common/graph/passes/passes.hpp"

namespace fuseprim::impl::graph {

void optimize(Graph& graph, Queue& queue) {
  const auto run = [&](std::initializer_list<void (*)(Graph&)> passes) {
    for (const auto pass : passes) {
      pass(graph);
      graph.renumber();
    }
  };
  run({remove_dead_nodes, turn_into_maps, remove_repeated_nodes, expand_batch_norms});
  // Fusion comes after layouts, since it asks which views exist.
  run({choose_layouts, remove_copies, share_mask_summaries, mark_constants});
  run({inline_free_values, remove_dead_nodes, split_products, form_gates, index_grouped_products,
       remove_dead_nodes});
  run({fuse_chains, inline_cheap_values, remove_dead_nodes, fuse_chains});
  run({fuse_reductions, fuse_prologues, fuse_quantization, remove_dead_nodes});
  // These let several nodes write one root, which would hold up fusion.
  run({merge_products, pair_products, merge_rotaries, remove_concats, merge_maps, pack_weights});
  compute_constants(graph, queue);
  graph.renumber();
}

}  // namespace fuseprim::impl::graph
