#pragma once

#include "common/primitives/primitives.hpp"

namespace fuseprim::test {

Reference log_softmax_of_src(const Inputs& inputs, int axis);
Problem softmax_problem(softmax_alg alg, int axis, Tensor src, const Tensor& dst);
Problem softmax_gradient_problem(softmax_alg alg, int axis, Tensor dst, Tensor diff_dst,
                                 const Tensor& diff_src);

Problem random_softmax(Generator& draw);
Problem random_softmax_gradient(Generator& draw);

// An element, converted to the type of t.
std::function<Real(const dims&)> values_in_domain(const Inputs& inputs, int id);

// An input of the output's shape. It mostly lies as the output does, and may be the very same view.
Tensor input_like(Generator& draw, const Tensor& output);

}  // namespace fuseprim::test
