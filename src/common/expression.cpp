#include "common/expression.hpp"

namespace fuseprim::impl {
namespace {

// Visits each use of a value.
template <class AnyExpression, class Visit>
void for_each_use(AnyExpression& expression, const Visit& visit) {
  for (auto& node : expression.nodes) std::ranges::for_each(node.arguments, visit);
  std::ranges::for_each(expression.stored, visit);
}

int uses_of(const Expression& expression, Value value) {
  int uses = 0;
  for_each_use(expression, [&](Value used) { uses += used == value ? 1 : 0; });
  return uses;
}

}  // namespace

Value Expression::add(Node node) {
  nodes.push_back(std::move(node));
  return Value::node(static_cast<int>(nodes.size()) - 1);
}

Value Expression::add(fuseprim_binary_alg_t alg, Value left, Value right) {
  return add({.op = Op::binary, .arguments = {left, right}, .binary = alg});
}

void Expression::append(const Eltwise& function) { t() = add({Op::eltwise, {t()}, function}); }

void Expression::prepend(Node node) {
  for_each_use(*this, [](Value& used) { used.index += used.is_node() ? 1 : 0; });
  replace_result(Value::node(0));
  nodes.insert(nodes.begin(), std::move(node));
}

void Expression::prepend(const Eltwise& function) { prepend({Op::eltwise, {Value{}}, function}); }

void Expression::prepend(fuseprim_binary_alg_t alg, Value operand) {
  prepend({.op = Op::binary, .arguments = {Value{}, operand}, .binary = alg});
}

void Expression::replace_result(Value value, Value result) {
  for_each_use(*this, [&](Value& used) { used = used == result ? value : used; });
}

void Expression::prune() {
  for (int index = static_cast<int>(nodes.size()) - 1; index >= 0; --index) {
    if (uses_of(*this, Value::node(index)) != 0) continue;
    nodes.erase(nodes.begin() + index);
    for_each_use(*this, [&](Value& used) { used.index -= used.is_node() && used.index > index ? 1 : 0; });
  }
}

bool Expression::has_reductions() const {
  return std::ranges::any_of(reduced_by, [](const auto& alg) { return alg.has_value(); });
}

bool Expression::reads_result() const { return uses_of(*this, {}) != 0; }

std::vector<Step> Expression::steps() const {
  std::vector<Step> steps;
  for (Value before; const Node& node : nodes) {
    const std::vector<Value>& arguments = node.arguments;
    const bool is_reversed = arguments.size() == 2 && arguments[1] == before;
    const Value operand = arguments.size() == 2 ? arguments[is_reversed ? 0 : 1] : Value{};
    if (arguments.size() > 2 || arguments[is_reversed ? 1 : 0] != before || operand.is_node() ||
        uses_of(*this, before) != 1)
      break;
    before = Value::node(static_cast<int>(steps.size()));
    steps.push_back({node, operand, is_reversed});
  }
  return steps;
}

void Expression::drop_steps(size_t count) {
  const auto dropped = static_cast<int>(count);
  nodes.erase(nodes.begin(), nodes.begin() + dropped);
  for_each_use(*this, [&](Value& used) {
    if (used.is_node()) used = used.index < dropped ? Value{} : Value::node(used.index - dropped);
  });
}

}  // namespace fuseprim::impl
