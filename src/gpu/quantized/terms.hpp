#pragma once

#include "common/plan.hpp"
#include "common/problem.hpp"

// Values with more significant bits than tensor cores take, as exact sums of several bf16.
namespace fuseprim::impl::gpu {

// Whether a type of 16 bits holds each of an operand's elements less its zero point.
bool holds_exactly(DataType half, const Operand& operand);
// How many bf16 hold each of its values, as f32 has them.
int count_terms(const Operand& operand);

// Dense along one of its last two axes, in aligned lines.
View reserve_lines(ScratchpadLayout& scratchpad, Dims dims, DataType type, bool is_transposed = false);

struct Terms {
  View smallest;
  int64_t stride;  // to the next
  MapProblem splitting;
};
// The operand's groups must be along few enough axes for a map.
Terms split_into_terms(ScratchpadLayout& scratchpad, const Dims& dims, const Operand& operand, int count,
                       bool is_transposed = false);

}  // namespace fuseprim::impl::gpu
