#pragma once

#include "cpu/kernels/kernels.hpp"

namespace fuseprim::impl::cpu {

// Some dense keys of one query of a mask.
struct MaskRow {
  const void* values;
  int64_t keys;
  double faint;
  double lowest_ordinary;
};

// Adds to the flags of the row's cells, where a faint value does not show, and writes its words. Gives
// whether it has an ordinary value.
using MaskKernel = bool (*)(const MaskRow& row, int32_t* flags, uint32_t* words);
// For bool, f32 or f64.
MaskKernel mask_kernel(DataType type);

}  // namespace fuseprim::impl::cpu
