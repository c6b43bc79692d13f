#include "common/graph/graph.hpp"

#include <utility>

namespace fuseprim::impl::graph {
namespace {

std::span<const Graph::Use> between(const std::vector<Graph::Use>& uses, int begin, int end) {
  const auto first = std::ranges::lower_bound(uses, begin, {}, &Graph::Use::node);
  return {first, std::ranges::lower_bound(first, uses.end(), end, {}, &Graph::Use::node)};
}

}  // namespace

std::vector<Graph::Use>& Graph::uses_of_root(TensorId root) {
  if (root >= std::ssize(uses_)) uses_.resize(tensors.count());
  return uses_[root];
}

const std::vector<Graph::Use>& Graph::uses(TensorId tensor) { return uses_of_root(tensors.root(tensor)); }

void Graph::link(int index) {
  for (const Access& access : nodes_[index].accesses()) {
    std::vector<Use>& all = uses_of_root(tensors.root(access.tensor));
    all.insert(std::ranges::upper_bound(all, index, {}, &Use::node), {access, index});
  }
}

void Graph::append(Node node) {
  nodes_.push_back(std::move(node));
  link(count() - 1);
}

void Graph::replace(int index, Node node) {
  for (const Access& access : nodes_[index].accesses())
    std::erase_if(uses_of_root(tensors.root(access.tensor)),
                  [&](const Use& use) { return use.node == index; });
  nodes_[index] = std::move(node);
  link(index);
}

void Graph::renumber() {
  if (inserted_.empty() && std::ranges::none_of(nodes_, &Node::is_gone)) return;
  std::deque<Node> old = std::exchange(nodes_, {});
  for (std::vector<Use>& all : uses_) all.clear();
  auto next = inserted_.begin();
  for (int index = 0; index <= std::ssize(old); ++index) {
    for (; next != inserted_.end() && next->first == index; ++next) append(std::move(next->second));
    if (index < std::ssize(old) && !old[index].is_gone()) append(std::move(old[index]));
  }
  inserted_.clear();
}

int Graph::last_writer(TensorId tensor, int end) {
  int writer = kNoNode;
  for (const Use& use : between(uses(tensor), 0, end)) writer = use.writes ? use.node : writer;
  return writer;
}

bool Graph::is_used(TensorId tensor, int begin, int end) {
  return !between(uses(tensor), begin, end).empty();
}

bool Graph::is_written(TensorId tensor, int begin, int end) {
  return std::ranges::any_of(between(uses(tensor), begin, end), &Use::writes);
}

int Graph::only_writer(TensorId tensor) {
  const std::vector<Use>& all = uses(tensor);
  if (std::ranges::count_if(all, &Use::writes) != 1 || tensors.home(tensor) == Home::input) return kNoNode;
  const Use& first = all.front();
  const bool is_alone = all.size() == 1 || all[1].node != first.node;
  return first.writes && !first.reads && is_alone && tensors.covers_root(first.tensor) ? first.node : kNoNode;
}

bool Graph::has_own_result(int index) {
  const TensorId result = nodes_[index].plain_result();
  return result != kNoTensor && tensors.home(result) == Home::scratchpad &&
         !tensors.buffer(result).is_fixed && only_writer(result) == index && tensors.route_to_root(result);
}

std::string Graph::key_of_values(TensorId tensor, int index) {
  const Placement at = tensors.place(tensor);
  std::string key;
  add_key(key, at.type, at.dims, at.strides, at.offset,
          tensors.home(tensor) == Home::coordinates ? kNoTensor : at.root, last_writer(tensor, index));
  return key;
}

std::vector<int> Graph::readers(TensorId tensor) {
  std::vector<int> nodes;
  for (const Use& use : uses(tensor)) {
    if (use.reads && (nodes.empty() || nodes.back() != use.node)) nodes.push_back(use.node);
  }
  return nodes;
}

bool Graph::is_needed_after(TensorId tensor, int index, int ignored) {
  const Home home = tensors.home(tensor);
  return home == Home::input || home == Home::output ||
         std::ranges::any_of(between(uses(tensor), index + 1, count()),
                             [&](const Use& use) { return use.reads && use.node != ignored; });
}

bool Graph::can_move(int index, int to) {
  const int begin = std::min(index, to) + 1;
  const int end = std::max(index, to);
  return std::ranges::none_of(nodes_[index].accesses(), [&](const Access& access) {
    return access.writes ? is_used(access.tensor, begin, end) : is_written(access.tensor, begin, end);
  });
}

bool Graph::are_placed(const std::vector<Use>& all) {
  return std::ranges::all_of(all, [&](const Use& use) { return tensors.try_place(use.tensor).has_value(); });
}

bool Graph::try_order(TensorId tensor, const Dims& order) {
  Buffer& buffer = tensors.buffer(tensor);
  const std::optional<Dims> of_root = buffer.is_fixed ? std::nullopt : tensors.order_of_root(tensor, order);
  if (!of_root) return false;
  const Dims before = std::exchange(
      buffer.strides, tensors.sizes.strides_in_order(tensors.dims(tensors.root(tensor)), *of_root));
  if (buffer.strides == before || are_placed(uses(tensor))) return true;
  buffer.strides = before;
  return false;
}

bool Graph::can_redirect(TensorId root, TensorId target) {
  if (tensors.root(target) == root) return false;
  tensors.redirect(root, target);
  const bool can = are_placed(uses_of_root(root));
  tensors.redirect(root, kNoTensor);
  return can;
}

bool Graph::try_redirect(TensorId root, TensorId target) {
  if (!can_redirect(root, target)) return false;
  tensors.redirect(root, target);
  std::vector<Use>& moved = uses_of_root(root);
  std::vector<Use>& all = uses_of_root(tensors.root(target));
  const auto added = all.insert(all.end(), moved.begin(), moved.end());
  std::ranges::inplace_merge(all, added, {}, &Use::node);
  moved.clear();
  return true;
}

}  // namespace fuseprim::impl::graph
