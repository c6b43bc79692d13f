#pragma once

#include "common/primitives/primitives.hpp"

namespace fuseprim::test {

// These draw no attributes but those of the operands.
Problem bare_matmul(Generator& draw, bool is_real);
Problem with_random_gate(Generator& draw, const Problem& matmul);

// `ends` and `indices` list their values.
Problem grouped_matmul_problem(Tensor src, Tensor weights, const Tensor& ends, const Tensor& dst,
                               const std::optional<Tensor>& bias = {},
                               const std::optional<Tensor>& indices = {});
Problem grouped_gradient_problem(Tensor src, Tensor diff_dst, const Tensor& ends, const Tensor& diff_weights,
                                 const std::optional<Tensor>& diff_bias = {},
                                 const std::optional<Tensor>& indices = {});

}  // namespace fuseprim::test
