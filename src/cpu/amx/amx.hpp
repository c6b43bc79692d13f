#pragma once

#include "cpu/kernels/product.hpp"

// Products of bf16 on the tiles of Intel's Advanced Matrix Extensions.
namespace fuseprim::impl::cpu {

struct Amx {
  static constexpr int64_t kRows = 16;  // of a tile, and its f32 columns
  static constexpr int64_t kDepth = 32;

  // Like the outer kernel for bf16, where a has dense rows and nothing is fetched. It rounds m and n up to
  // kRows, and k up to kDepth, so the matrices must be padded: along k with zeros in one and finite values in
  // the other.
  Multiply multiply;
  void (*configure)();
  void (*release)();
};

// Null where the processor, the system or a cap on the instruction set rules the tiles out. With
// FUSEPRIM_EMULATED_AMX=1, plain loops stand in for their instructions.
const Amx* amx();

// A thread may multiply while it has one of these, and must not call oneDNN meanwhile.
class AmxScope {
 public:
  explicit AmxScope(const Amx* tiles) : tiles_(tiles) {
    if (tiles_ != nullptr) tiles_->configure();
  }
  ~AmxScope() {
    if (tiles_ != nullptr) tiles_->release();
  }
  AmxScope(const AmxScope&) = delete;
  AmxScope& operator=(const AmxScope&) = delete;

 private:
  const Amx* tiles_;
};

}  // namespace fuseprim::impl::cpu
