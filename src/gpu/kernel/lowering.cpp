#include "gpu/kernel/lowering.hpp"

#include <bit>
#include <utility>

namespace fuseprim::impl::gpu {
namespace {

std::string_view device_type(DataType type) { return type == fuseprim_bool ? "boolean" : name_of(type); }

// Strings together the functions of device/expression. No number appears in the text, so that problems that
// differ only in numbers share a kernel.
class Lowering {
 public:
  Lowering(const Map& map, int first_tensor, std::vector<int64_t>& constants)
      : map_(map), first_tensor_(first_tensor), constants_(constants) {}

  std::string function(std::string_view name) {
    Text out;
    write(out, "template <class Result, class In, class Out = int>\nauto ", name,
          "([[maybe_unused]] Result result, [[maybe_unused]] const In& in, [[maybe_unused]] int e, "
          "[[maybe_unused]] const Real* constants, [[maybe_unused]] Out&& out = 0) {\n");
    for (int index = 0; const Node& node : map_.nodes)
      write(out, "  const auto t", index++, " = ", apply(node), ";\n");
    for (size_t output = 1; output < map_.stored.size(); ++output)
      write(out, "  out.x", first_tensor_ + output, ".set(e, ", in_domain(map_.stored[output]), ");\n");
    // What is stored as it comes rounds only once, to the output's type.
    const bool is_bare = map_.is_copy() || map_.t() == Value{};
    write(out, "  return ", is_bare ? as_given(map_.t()) : in_domain(map_.t()), ";\n}\n");
    return std::move(out.chars);
  }

 private:
  std::string word(int64_t bits) {
    constants_.push_back(bits);
    return text("constants[", constants_.size() - 1, "]");
  }

  std::string integer(double value) { return word(static_cast<int64_t>(value)) + ".bits"; }

  std::string constant(double value) {
    if (map_.domain == Domain::s64) return integer(value);
    return text("constant<T>(", word(real_in(map_.domain, value).bits), ")");
  }

  // In its own type. Only compensate takes constants so, as integers.
  std::string as_given(Value value) {
    if (value.is_constant()) return value.number == 0 ? "0" : integer(value.number);
    if (value.is_input()) return text("in.x", first_tensor_ + map_.outputs.size() + value.index, "[e]");
    return value.is_node() ? text("t", value.index) : text("part<", value.index, ">(result)");
  }

  std::string in_domain(Value value) {
    if (value.is_constant()) return constant(value.number);
    return value.is_node() ? as_given(value) : text("in_domain<T>(", as_given(value), ")");
  }

  std::string call(std::string_view function, const Node& node) {
    const std::string x = in_domain(node.arguments[0]);
    const std::string alpha = constant(node.eltwise.alpha);
    return text(function, "(", x, ", ", alpha, ", ", constant(node.eltwise.beta), ")");
  }

  std::string position(Value index) {
    const View& view = map_.input(index);
    if (map_.domain == Domain::s64 || view.offset + reach_of(map_.dims, view.strides) > 1 << 24)
      return in_domain(index);
    return text("small_position<T>(in.x", first_tensor_ + map_.outputs.size() + index.index, ", e)");
  }

  std::string random(const Node& node) {
    const auto plus = [&](int64_t given, Value added) {
      return text("binary_add(", word(given), ".bits, s64{", as_given(added), "})");
    };
    const std::string seed = plus(node.draw.seed, node.arguments[1]);
    return text("to<T>(random_word(", as_given(node.arguments[0]), ", ", seed, ", ",
                plus(node.draw.offset, node.arguments[2]), ") >> ", 32 - node.draw.bits, ")");
  }

  std::string apply(const Node& node) {
    if (node.op == Op::index) return position(node.arguments[0]);
    if (node.op == Op::random) return random(node);
    const Eltwise& function = node.eltwise;
    if (node.is(fuseprim_eltwise_relu) && function.alpha == 0) return call("eltwise_plain_relu", node);
    if (node.op == Op::eltwise) return call(text("eltwise_", function.alg), node);
    if (node.op == Op::derivative)
      return call(text("gradient_from_", function.source, "_", function.alg), node);

    Text arguments;
    for (const char* separator = ""; const Value& argument : node.arguments) {
      const bool is_condition = node.op == Op::select && arguments.chars.empty();
      write(arguments, std::exchange(separator, ", "),
            is_condition || node.op == Op::compensate ? as_given(argument) : in_domain(argument));
    }
    switch (node.op) {
      case Op::binary: return text("binary_", node.binary, "(", arguments.chars, ")");
      case Op::add_scaled: return text("add_scaled(", arguments.chars, ", ", constant(node.scale), ")");
      case Op::select: return text("select(", arguments.chars, ")");
      case Op::round: return text("in_domain<T>(to<", device_type(node.type), ">(", arguments.chars, "))");
      default: return text("in_domain<T>(compensate(", arguments.chars, "))");
    }
  }

  const Map& map_;
  int first_tensor_;
  std::vector<int64_t>& constants_;
};

int instructions_of(const Map& map, const Node& node) {
  constexpr int kFunction = 12;
  switch (node.op) {
    case Op::eltwise:
    case Op::derivative: return row_of(node.eltwise.alg).cheap ? 1 : kFunction;
    case Op::binary: return row_of(node.binary).cheap ? 1 : kFunction;
    // Four neighbours share the work.
    case Op::random: return map.dims.empty() || map.input(node.arguments[0]).strides.back() <= 1 ? 16 : 56;
    case Op::compensate: return 0;  // its inputs count
    default: return 1;
  }
}

}  // namespace

void lower(LoweredExpression& lowered, const Map& map, std::string_view name, int first_tensor) {
  lowered.source += Lowering(map, first_tensor, lowered.constants).function(name);
}

std::string type_table() {
  Text out;
  for (const auto& row : fuseprim::detail::table_of(DataType{})) {
    write(out, "template <> struct TypeWithId<TypeId{", row.value,
          "}> { using Type = ", device_type(static_cast<DataType>(row.value)), "; };\n");
  }
  return std::move(out.chars);
}

Real real_in(Domain domain, double value) {
  return Real(domain == Domain::f32 ? std::bit_cast<uint32_t>(static_cast<float>(value))
                                    : std::bit_cast<int64_t>(value));
}

int instruction_estimate(const Map& map) {
  // A map that runs alone must also convert its first value.
  int estimate = 2 * static_cast<int>(map.outputs.size() + map.inputs.size()) + (map.reads_result() ? 0 : 1);
  const std::vector<bool> is_complex = complex_nodes(map);
  for (size_t index = 0; index < map.nodes.size(); ++index)
    estimate += instructions_of(map, map.nodes[index]) * (is_complex[index] ? 4 : 1);
  return estimate;
}

}  // namespace fuseprim::impl::gpu
