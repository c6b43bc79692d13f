#pragma once

#include "common/expression.hpp"
#include "common/loop.hpp"

namespace fuseprim::impl {

// An expression at each index of a loop. One that reads the result of an operation is that operation's
// epilogue; any other can run alone. An input may be the very same view as an output, so all of an index's
// inputs are read before any of its outputs is written.
struct Map : Loop, Expression {
  Map() = default;
  // An epilogue that stores the result as it is.
  Map(const Dims& dims, const View& dst, Domain domain = Domain::f32)
      : Loop{.dims = dims, .outputs = {dst}}, Expression{.domain = domain} {}

  // These broadcast the tensor to the loop's rank.
  Value load(const View& view);
  Value dequantize(const Operand& operand);
  void store(Value value, const View& view, std::optional<fuseprim_reduction_alg_t> reduced_by = {});
  void drop_output(size_t output);
  // Runs another map over the same dims too, on this value for its result. Its dst becomes a further output.
  void absorb(const Map& other, Value result = {});

  const View& input(Value value) const { return inputs[value.index]; }
  // It moves one input's bits as they are.
  bool is_copy() const;
  // For plans that leave the operation's result in memory.
  Map reading(const View& result) const;
  Map starting_from(double constant) const;
  // The part at indices [begin, begin + size) of one axis.
  Map slice(int axis, int64_t begin, int64_t size) const;
  // Makes two axes of one. The inner has `length` indices, which divides its size.
  Map split(int axis, int64_t length) const;
};

Map collapsed(Map map);

void append(Text& out, const Map& map);

}  // namespace fuseprim::impl
