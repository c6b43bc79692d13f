#pragma once

#include "gpu/convolution/implicit_gemm.hpp"

namespace fuseprim::impl::gpu::convolution {

// Of the data and of the other operand.
using Types = std::pair<DataType, DataType>;

// Whether an operand is made of pieces of `type` as it lies: 16 aligned bytes along the channels.
bool is_readable(const Plan& plan, const GemmOperand& operand, DataType type);
// Room for one that is. The rest of each last piece is never read.
View reserve_pieces(Plan& plan, const Dims& dims, DataType type, int alignment = kVectorBytes);

// Brings a gemm's operands into what tensor cores read: pieces of 16 aligned bytes along the channels. With
// few channels it also folds the window's rows: the taps of a row and their channels become the channels of
// one tap.
class Packing {
 public:
  // It reserves the scratchpad, and adds no launch yet.
  Packing(Plan& plan, const ImplicitGemm& gemm, Types types);

  // The same problem on the packed operands.
  const ImplicitGemm& gemm() const { return packed_; }
  bool is_folded() const { return pitch_ != 0; }
  double time(const DeviceFacts& device) const;

  // These go before and after the launches for gemm().
  void add_copies(Plan& plan) const;
  void add_unfolding(Plan& plan) const;

 private:
  void fold(Plan& plan, Types types);

  ImplicitGemm given_;
  ImplicitGemm packed_;
  int64_t pitch_ = 0;         // of positions in a folded row
  int64_t folded_width_ = 0;  // in positions
};

}  // namespace fuseprim::impl::gpu::convolution
