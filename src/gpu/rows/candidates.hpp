#pragma once

#include "gpu/rows/kernel.hpp"

// Each takes a problem whose groups are split, and whose forward weights and bias are steps of the epilogue.
namespace fuseprim::impl::gpu {

constexpr int kResidentVariants = 4;
constexpr int kSplitVariants = 2;

// One kernel that holds each row on the chip.
// Blocks stay on the device, and each thread sums its own columns over all its rows: the gradients of the
// weights and bias, and the epilogue's reductions across rows. Returns false if the rows do not allow it.
bool add_persistent_rows(Plan& plan, const RowsProblem& problem, int variant);
std::optional<Declined> add_resident_rows(Plan& plan, const RowsProblem& problem, int variant);

// Kernels that gather sums, merge them, and read the input again for the results.
void add_split_rows(Plan& plan, const RowsProblem& problem, int variant);

// diff_weights and diff_bias alone. It must come before diff_src is written, which may be over an input.
void add_parameter_gradients(Plan& plan, const RowsProblem& problem);

}  // namespace fuseprim::impl::gpu
