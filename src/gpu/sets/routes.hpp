#pragma once

#include "gpu/sets/kernel.hpp"

// Each takes a problem whose groups are split, and whose forward weights and bias are steps of the epilogue.
namespace fuseprim::impl::gpu {

constexpr int kResidentVariants = 4;
constexpr int kSplitVariants = 2;

// One kernel that holds each set on the chip.
std::optional<Declined> add_resident_sets(Route& route, const DeviceFacts& device, const SetProblem& problem,
                                          int variant);

// Kernels that gather sums, merge them, and read the input again for the results.
void add_split_sets(Route& route, const DeviceFacts& device, const SetProblem& problem, int variant);

// Adds up partial sums, with one launch unless they are very many.
void add_total(Route& route, const DeviceFacts& device, const ReductionProblem& total);

// diff_weights and diff_bias alone. It must come before diff_src is written, which may be over an input.
void add_parameter_gradients(Route& route, const DeviceFacts& device, const SetProblem& problem);

}  // namespace fuseprim::impl::gpu
