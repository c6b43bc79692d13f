// The main output's scales and zero points, as docs/reference/quantization.md defines them.
#pragma once

#include "reference/formula.hpp"

namespace fuseprim::test {

// t / scale + zero point.
Reference quantized(const Inputs& inputs, Reference t);

// Both take an index of their own tensor. Zero points follow from the scales that `inputs` holds.
Reference computed_scales(const Inputs& inputs, const Reference& t);
Reference computed_zero_points(const Inputs& inputs, const Reference& t);

}  // namespace fuseprim::test
