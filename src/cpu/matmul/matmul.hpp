#pragma once

#include "common/problem.hpp"
#include "cpu/kernels/kernels.hpp"

namespace fuseprim::impl::cpu {

// Up to here, a product reads its weights about once.
constexpr int64_t kFewRows = 2 * kProductRows;

// A problem with as few batch axes as possible, but at least one. Batches that share their weights have
// become more rows where the strides allow it. Packed weights have their true batch strides.
struct Matmul : MatmulProblem {
  explicit Matmul(const MatmulProblem& problem);

  int batch_axes() const { return epilogue.dims.size() - 2; }
  bool is_integer_product() const { return accumulator() == fuseprim_s32; }
  // Whether the sums are all that is stored, as they are and in dense rows.
  bool stores_bare_sums() const {
    return epilogue.is_bare() && epilogue.dst().type == accumulator() &&
           (n() == 1 || epilogue.dst().strides.back() == 1);
  }
  // Whether that type holds the values of both operands.
  bool fits_bf16() const {
    const auto fits = [](DataType type) { return type == fuseprim_bf16 || size_of(type) == 1; };
    return fits(src.type) && fits(weights.type) && !has_zero_points();
  }

  // In the unit of Threads::worth. Few rows or columns cost what reading the other operand does.
  double work() const;

  // Makes it the same product as weights^T src^T. The weights must not be packed.
  void transpose();
  // Exchanges a gate's two weights, but not their places in the epilogue.
  void swap_factors();

  // The sizes at which an operand is stored: 1 along the batch axes where it repeats.
  Dims stored_src_dims() const { return stored_dims(src, m(), k); }
  Dims stored_weights_dims() const { return stored_dims(weights, k, n()); }

  // Of s64 over [batch..., m, n]: packed 8-bit weights bring them along.
  std::optional<View> column_sums;

 private:
  Dims stored_dims(const View& operand, int64_t rows, int64_t columns) const;
  bool has_groups_of_matrices() const;
  void collapse_batch();
  void merge_batch_into_rows();
  // Of src and the epilogue's tensors.
  std::vector<Dims*> strides_along_rows();
  std::vector<Dims*> strides_of_weights();
};

}  // namespace fuseprim::impl::cpu
