#pragma once

#include <vector>

#include "common/attributes.hpp"

namespace fuseprim::impl {

// The type that an expression computes in, or that of a complex value's two parts. s64 arithmetic wraps.
enum class Domain : uint8_t { s64, f32, f64 };

constexpr DataType type_of(Domain domain, bool complex = false) {
  if (domain == Domain::f64) return complex ? fuseprim_c128 : fuseprim_f64;
  if (domain == Domain::f32) return complex ? fuseprim_c64 : fuseprim_f32;
  return fuseprim_s64;
}

inline void append(Text& out, Domain domain) { append(out, type_of(domain)); }

// What a node takes, or an output is given.
struct Value {
  enum class Kind : uint8_t {
    result,  // of the operation that the expression follows; a gated product has two
    constant,
    input,
    node,
  };

  static Value second_result() { return {.index = 1}; }
  static Value constant(double number) { return {.kind = Kind::constant, .number = number}; }
  static Value input(int index) { return {.kind = Kind::input, .index = index}; }
  static Value node(int index) { return {.kind = Kind::node, .index = index}; }

  bool is_constant() const { return kind == Kind::constant; }
  bool is_input() const { return kind == Kind::input; }
  bool is_node() const { return kind == Kind::node; }
  bool operator==(const Value&) const = default;

  Kind kind = Kind::result;
  int index = 0;
  double number = 0;
};

// x, y and z are a node's arguments.
enum class Op : uint8_t {
  eltwise,     // f(x)
  derivative,  // f'(x), where x is the src or the dst of f
  binary,      // alg(x, y)
  add_scaled,  // x + scale y, which may round once
  select,      // x != 0 ? y : z, where x is an 8-bit input or a comparison
  round,       // x as if it were stored in `type` and read again
  // Only these two read an index view, as x.
  index,
  // The high bits of word x % 4 of Philox4x32-10, as an integer. Its counter is x / 4 and offset + z, and its
  // key seed + y. y and z are s64 inputs, or the constant 0.
  random,
  // Only CUDA plans have it. The s32 product of 8-bit tensors less their zero points, from the product of
  // the tensors as they are, or shifted into s8. It takes that product and K, then for each tensor its sums
  // along K, its shift and its zero point.
  compensate,
};

struct Draw {
  int64_t seed = 0;
  int64_t offset = 0;
  int bits = 24;  // as many as every domain but s64 holds
};

struct Node {
  Op op;
  std::vector<Value> arguments;
  Eltwise eltwise;
  fuseprim_binary_alg_t binary = fuseprim_binary_add;
  double scale = 1;
  DataType type = fuseprim_f32;
  Draw draw;

  bool is(fuseprim_binary_alg_t alg) const { return op == Op::binary && binary == alg; }
  bool is(fuseprim_eltwise_alg_t alg) const { return op == Op::eltwise && eltwise.alg == alg; }
};

// A node that takes the value before it, and at most one constant or input. Vendors' post-ops are chains of
// these.
struct Step : Node {
  Value operand;
  bool is_reversed = false;  // the operand is the first argument
};

// A small DAG that computes one element of each output from one of each input. Each node rounds its own
// result. It knows its tensors only by number.
struct Expression {
  Domain domain = Domain::f32;
  bool has_complex_result = false;
  // The type whose bits a bitwise step works on, where wider tensors stand in for the caller's.
  std::optional<DataType> word;
  std::vector<Node> nodes;       // each after its arguments
  std::vector<Value> stored{1};  // one for each output, which rounds it to its type
  // Likewise, for one that takes the reduction of its values along the axes where it has the stride 0.
  std::vector<std::optional<fuseprim_reduction_alg_t>> reduced_by{1};

  // What dst is given so far.
  Value& t() { return stored.front(); }
  Value t() const { return stored.front(); }

  Value add(Node node);
  Value add(fuseprim_binary_alg_t alg, Value left, Value right);
  // These apply to t.
  void append(const Eltwise& function);
  void append(fuseprim_binary_alg_t alg, Value operand) { t() = add(alg, t(), operand); }
  // These apply to the result, before all else.
  void prepend(Node node);
  void prepend(const Eltwise& function);
  void prepend(fuseprim_binary_alg_t alg, Value operand);
  void replace_result(Value value, Value result = {});
  // Takes out the nodes that reach no output.
  void prune();

  bool reads_result() const;
  bool has_reductions() const;
  // Nothing is left to do once this many leading steps are done and their value is in dst.
  bool ends_after(size_t steps) const { return nodes.size() == steps && stored.size() == 1; }
  bool is_bare() const { return ends_after(0); }
  // The leading nodes, for as long as they are a chain from the result that nothing else reads from.
  std::vector<Step> steps() const;
  // Takes out the first `count` steps, which something else has applied to the result.
  void drop_steps(size_t count);
};

}  // namespace fuseprim::impl
