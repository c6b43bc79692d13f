// The sums of products in matmul and grouped matmul.
#pragma once

#include "reference/formula.hpp"

namespace fuseprim::test {

// The axes along which an operand's scales or zero points vary, in whichever form it has them.
int scales_mask_of(const Tensor& factor);
int zero_points_mask_of(const Tensor& factor);
bool has_real_zero_points(const Tensor& factor);

// Whether an operand makes its matmul a quantized product, as docs/reference/matmul.md defines that.
bool is_quantized(const Tensor& factor, int k_axis, bool is_integer_product);

// An operand's values, as lines along K.
class Factor {
 public:
  struct Line {
    const double* values;
    const double* magnitudes;

    Line from(dim first) const { return {values + first, magnitudes + first}; }
  };

  // Unless it `is_quantized`, the scales are left out.
  Factor(const Inputs& inputs, int id, int k_axis, bool is_quantized);

  // At an index that the tensor broadcasts to, whose entry for K is ignored.
  Line line(const dims& index) const;
  // Takes these rows of a matrix whose K is its first axis.
  void gather(const std::vector<dim>& rows);
  dim k() const { return k_; }

  // What the bounds allow for the sum of `count` products.
  friend Range sum_of_products(const Inputs& inputs, const Factor& src, Line left, const Factor& weights,
                               Line right, dim count);

 private:
  data_type type_;
  dims sizes_;  // with 1 for K
  dim k_;
  bool is_quantized_;
  bool is_short_ = true;  // even tf32 holds the values, and they are whole, or quantized ones whole quarters
  std::vector<double> values_;
  std::vector<double> magnitudes_;
};

}  // namespace fuseprim::test
