#pragma once

#include "common/plan.hpp"
#include "common/problem.hpp"

// The problems that reach narrow types, and scales and zero points by group.
namespace fuseprim::impl {

// Stores the values of any operand in a tensor of any type. Both are over `dims`.
void add_reorder(Plan& plan, const Dims& dims, const Operand& src, const View& dst);

}  // namespace fuseprim::impl
