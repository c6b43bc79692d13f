#pragma once

#include <utility>

#include "common/problem.hpp"

namespace fuseprim::impl {

// Swaps the two inner dimensions.
inline Operand transposed(Operand operand) {
  operand.change_axes(
      [](Dims& values, int64_t /*filler*/) { std::swap(values.from_end(0), values.from_end(1)); });
  return operand;
}

// Makes it the same product as weights^T src^T. It must not be gated, nor its weights packed.
inline void transpose(MatmulProblem& problem) {
  problem.src = transposed(std::exchange(problem.weights, transposed(problem.src)));
  problem.epilogue.transpose();
}

}  // namespace fuseprim::impl
