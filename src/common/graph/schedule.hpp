#pragma once

#include "common/graph/memory.hpp"
#include "common/graph/operations.hpp"

namespace fuseprim::impl::graph {

// All that a graph has settled for every size: its stages in order, and where their tensors are.
struct Schedule {
  // Takes the graph's nodes that are not constant, and its sizes.
  explicit Schedule(Graph& graph);

  struct Root {
    Home home;
    int index;      // of its block or its argument
    char* address;  // of a constant
  };
  struct Argument : Placement {
    std::string name;
    bool is_written = false;
    int alignment = 1;
    Dims order;  // of an output
  };

  fuseprim_engine engine;
  Modes modes;
  bool has_user_scratchpad;
  std::vector<Stage> stages;
  std::vector<int> kinds;  // for each stage, the first that has the same key
  std::vector<Root> roots;
  std::vector<Argument> arguments;
  int input_count;
  // The tensors that share the scratchpad. Each stage's own scratchpad is a further block after these.
  std::vector<Placement> blocks;
  MemoryPlanner memory;
  std::shared_ptr<const std::vector<std::shared_ptr<void>>> constants;
  int64_t derived_bytes = 0;  // of the constants that the graph has computed
  Sizes sizes;
};

}  // namespace fuseprim::impl::graph
