#include "common/map.hpp"

namespace fuseprim::impl {
namespace {

std::string name_of(const Map& map, Value value) {
  if (value.is_constant()) return text(value.number);
  if (value.is_input() && map.input(value).is_index()) return "the position";
  if (value.is_input()) return text(map.input(value).type, " input ", value.index);
  return value.is_node() ? text("%", value.index) : value == Value{} ? "result" : "second result";
}

std::string name_of(const Node& node) {
  switch (node.op) {
    case Op::eltwise: return text(node.eltwise);
    case Op::derivative: return text(node.eltwise, " gradient from ", node.eltwise.source);
    case Op::binary: return text(node.binary);
    case Op::add_scaled: return text("sum(", node.scale, ")");
    case Op::select: return "select";
    case Op::round: return text("round to ", node.type);
    case Op::index: return "index";
    case Op::random: return text(node.draw.bits, " random bits");
    default: return "compensate";
  }
}

}  // namespace

Value Map::load(const View& view) {
  const View broadcast = broadcast_to_rank(view, dims.size());
  const auto index = static_cast<int>(std::ranges::find(inputs, broadcast) - inputs.begin());
  if (index == std::ssize(inputs)) inputs.push_back(broadcast);
  return Value::input(index);
}

Value Map::dequantize(const Operand& operand) {
  Value value = load(operand);
  if (operand.zero_point) value = add(fuseprim_binary_sub, value, load(*operand.zero_point));
  return operand.scales ? add(fuseprim_binary_mul, value, load(*operand.scales)) : value;
}

void Map::store(Value value, const View& view, std::optional<fuseprim_reduction_alg_t> alg) {
  stored.push_back(value);
  reduced_by.push_back(alg);
  outputs.push_back(broadcast_to_rank(view, dims.size()));
}

void Map::drop_output(size_t output) {
  const auto drop = [&](auto& list) { list.erase(list.begin() + static_cast<ptrdiff_t>(output)); };
  drop(stored), drop(reduced_by), drop(outputs);
}

void Map::absorb(const Map& other, Value result) {
  const auto first_node = static_cast<int>(nodes.size());
  const auto moved = [&](Value value) {
    return value.is_input()   ? load(other.input(value))
           : value.is_node()  ? Value::node(first_node + value.index)
           : value == Value{} ? result
                              : value;
  };
  for (Node node : other.nodes) {
    std::ranges::transform(node.arguments, node.arguments.begin(), moved);
    add(std::move(node));
  }
  for (size_t output = 0; output < other.outputs.size(); ++output)
    store(moved(other.stored[output]), other.outputs[output], other.reduced_by[output]);
}

bool Map::is_copy() const { return outputs.size() == 1 && t().is_input() && input(t()).type == dst().type; }

Map Map::reading(const View& result) const {
  Map map = *this;
  map.replace_result(map.load(result));
  return map;
}

Map Map::starting_from(double constant) const {
  Map map = *this;
  // A bare fill has not been through settle_domain.
  if (is_double(dst().type)) map.domain = Domain::f64;
  for (const Value result : {Value{}, Value::second_result()})
    map.replace_result(Value::constant(constant), result);
  return map;
}

Map Map::slice(int axis, int64_t begin, int64_t size) const {
  Map part = *this;
  part.dims[axis] = size;
  for (View& input : part.inputs) input.slice(axis, begin, size);
  for (View& output : part.outputs) output.slice(axis, begin, size);
  return part;
}

Map Map::split(int axis, int64_t length) const {
  Map map = *this;
  map.dims[axis] = length;
  map.dims.insert(axis, dims[axis] / length);
  for (Dims* strides : map.all_strides()) strides->insert(axis, (*strides)[axis] * length);
  return map;
}

Map collapsed(Map map) {
  collapse(map.dims, map.all_strides());
  return map;
}

void append(Text& out, const Map& map) {
  write(out, "in ", map.domain, ":");
  for (int index = 0; const Node& node : map.nodes) {
    write(out, " %", index++, " = ", name_of(node), " of ", name_of(map, node.arguments[0]));
    for (const Value argument : std::span(node.arguments).subspan(1))
      write(out, ", ", name_of(map, argument));
    write(out, ";");
  }
  for (size_t index = 0; index < map.outputs.size(); ++index) {
    write(out, index == 0 ? " store " : ", ");
    if (const auto alg = map.reduced_by[index]) write(out, "the ", *alg, " of ");
    write(out, name_of(map, map.stored[index]));
    if (!map.outputs[index].is_index()) write(out, " as ", map.outputs[index].type);
  }
}

}  // namespace fuseprim::impl
