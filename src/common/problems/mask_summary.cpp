#include "common/problems/mask_summary.hpp"

#include <cmath>

namespace fuseprim::impl {

Dims MaskSummary::dims_of(const MemoryDesc& mask) {
  require(mask.rank() <= 4, "mask has at most the 4 dims [batch, heads, queries, keys], got ", mask.dims);
  Dims dims = Dims::filled(4, 1);
  for (int back = 0; back < mask.rank(); ++back) {
    if (mask.strides.from_end(back) != 0 || mask.elements() == 0)
      dims.from_end(back) = mask.dims.from_end(back);
  }
  return dims;
}

View MaskSummary::records() const {
  View view = words;
  view.strides = {dims[1] * strips() * record_words(), strips() * record_words(), record_words(), 1};
  for (int axis = 0; axis < dims.size(); ++axis) {
    if (dims[axis] == 1) view.strides[axis] = 0;
  }
  return view;
}

double faint_value(DataType mask) {
  const auto& type = row_of(mask);
  if (type.bits < 16) return -std::numeric_limits<double>::infinity();
  return -std::ldexp(2 - std::ldexp(1, -type.mantissa), (1 << (type.exponent - 1)) - 1);
}

double lowest_ordinary(DataType mask) { return std::max(faint_value(mask) / 64, -0x1p120); }

void require_mask_type(DataType type) {
  if (type != fuseprim_bool && !is_float(type))
    fail(fuseprim_unimplemented, "mask must be bool or have a real floating-point type, got ", type);
}

Summary summarize(const MaskSummaryProblem& /*problem*/) { return {}; }

}  // namespace fuseprim::impl
