#pragma once

#include "common/dispatch/handles.hpp"
#include "common/graph/node.hpp"

namespace fuseprim::impl::graph {

// Nodes in the order that they run, and the questions that passes ask about them. A node's number is its
// position. Dependencies go by roots, so two views of one always count as overlapping.
class Graph {
 public:
  struct Use : Access {
    int node;
  };
  static constexpr int kNoNode = -1;

  Graph(fuseprim_engine on, const Attributes& given)
      : engine(std::move(on)), modes(given.modes), scratchpad_mode(given.scratchpad_mode) {}

  fuseprim_engine engine;
  Modes modes;
  fuseprim_scratchpad_mode_t scratchpad_mode;
  Tensors tensors;
  std::vector<TensorId> inputs;
  std::vector<TensorId> outputs;

  int count() const { return static_cast<int>(nodes_.size()); }
  const Node& operator[](int index) const { return nodes_[index]; }
  void append(Node node);
  void replace(int index, Node node);
  void remove(int index) { replace(index, {}); }
  // It counts from the next `renumber` on.
  void insert_before(int index, Node node) { inserted_.emplace(index, std::move(node)); }
  // Drops the nodes that are gone, and places those that were inserted.
  void renumber();

  // Of the tensor's root, by rising node.
  const std::vector<Use>& uses(TensorId tensor);
  // The last node before `end` that writes to the tensor's root.
  int last_writer(TensorId tensor, int end);
  // These look at the nodes from `begin` to before `end`.
  bool is_used(TensorId tensor, int begin, int end);
  bool is_written(TensorId tensor, int begin, int end);
  // The node that writes all of the tensor's root at once, if nothing else writes to that.
  int only_writer(TensorId tensor);
  // Whether the node's plain result is all of a root that nothing else writes, and whose layout is free.
  bool has_own_result(int index);
  // Equal for two tensors that hold the same elements, when these nodes read them.
  std::string key_of_values(TensorId tensor, int index);
  // The nodes that read the tensor's root, each once.
  std::vector<int> readers(TensorId tensor);
  // Whether a node after `index`, but for `ignored`, or the caller may read what is in the tensor's root.
  bool is_needed_after(TensorId tensor, int index, int ignored = kNoNode);
  // Whether the node does the same at another position, whose own node is not asked.
  bool can_move(int index, int to);

  // These change nothing, and say so, if a view that is in use would be lost.
  bool try_order(TensorId tensor, const Dims& order);
  bool try_redirect(TensorId root, TensorId target);
  bool can_redirect(TensorId root, TensorId target);

 private:
  std::vector<Use>& uses_of_root(TensorId root);
  bool are_placed(const std::vector<Use>& uses);
  void link(int index);

  std::deque<Node> nodes_;
  std::multimap<int, Node> inserted_;
  std::deque<std::vector<Use>> uses_;  // by root
};

}  // namespace fuseprim::impl::graph
