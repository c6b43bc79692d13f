#pragma once

#include "common/problem.hpp"
#include "gpu/device/contracts/matmul.hpp"
#include "gpu/kernel/builder.hpp"

// The host's side of device/kernels/matmul/split_k.cuh.
namespace fuseprim::impl::gpu {

// An operand as lines along K: the rows of the one, or the columns of the other.
struct Lines {
  View view;  // over the product's outputs: where each one's line starts
  int64_t count = 1;
  int64_t stride = 0;
  int64_t k_stride = 0;
  int64_t batch_step = 0;  // divides every batch stride

  int element_bytes() const { return size_of(view.type); }
  // Neighbouring lines lie closer together than neighbouring steps along K.
  bool lies_across() const { return stride != 0 && (k_stride == 0 || std::abs(stride) < std::abs(k_stride)); }
};

using matmul::Piece;

struct Tiling {
  int rows;
  int columns;
  int slices;      // of K, among a block's threads
  int64_t splits;  // of K, among blocks
  int threads;
  int resident_blocks;
};

template <class Own>
using SplitKContract = Contract<Joined<matmul::SplitKConfig, Own>, matmul::SplitKArguments>;

// A product that is transposed, if need be, to have no more rows than columns. Batch dimensions that only one
// operand has become more of its lines where its strides allow.
struct SplitK {
  explicit SplitK(const MatmulProblem& problem);

  int64_t tiles(int rows, int columns) const {
    return batch * ceil_div(narrow.count, rows) * ceil_div(wide.count, columns);
  }
  // The largest within `most` that the operand is made of, given an aligned pointer.
  Piece piece_of(const Lines& operand, Piece most) const;
  // The time after the last multiplication, with that of a second launch if K is split.
  double finishing_time(const DeviceFacts& device, int64_t splits) const;

  template <class Own>
  void add(Plan& plan, const SplitKContract<Own>& contract, const Own& own, const Tiling& tiling) const;

  int64_t batch = 1;
  int64_t k;
  Lines narrow;
  Lines wide;
  std::optional<View> up;  // a gate's second weights, which lie like `wide`
  DataType accumulator;
  Map epilogue;  // its outputs are in the order [batch, rows, columns], whatever its dims
  bool is_transposed = false;
};

}  // namespace fuseprim::impl::gpu
