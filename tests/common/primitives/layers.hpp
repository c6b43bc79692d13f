// Operands of quantized products.
#pragma once

#include "harness/generator.hpp"

namespace fuseprim::test {

// Of any type and groups, and mostly quantized.
Tensor wild_operand(Generator& draw, Tensor tensor, bool is_weights);

// Draws a layer like those of real models, so that the fast kernels get it.
class Layer {
 public:
  // It has so many matrices of weights.
  Layer(Generator& draw, dim matrices);

  Tensor src(const dims& rows) const;
  // `batch` goes before K and N.
  Tensor weights(const dims& batch = {}) const;
  Tensor dst(const dims& rows) const;

  dim m;
  dim n;
  dim k;

 private:
  Tensor parameter(const dims& sizes, data_type type, bool runs_along_k) const;

  Generator& draw_;
  data_type src_type_;
  data_type weights_type_;
  dim group_;  // along K
  bool runs_along_k_;
};

}  // namespace fuseprim::test
