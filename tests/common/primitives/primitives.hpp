// Each primitive has a file here that builds its problems, gives its reference and draws random ones. Its
// pinned cases are in the _test.cpp beside it. Only what other files use is declared in a header.
#pragma once

#include "harness/generator.hpp"
#include "reference/formula.hpp"

namespace fuseprim::test {

Problem reorder_problem(const Tensor& src, const Tensor& dst);
Problem fill_problem(double value, const Tensor& dst);
Problem fill_problem(const Tensor& src, const Tensor& dst);
Problem concat_problem(int axis, const std::vector<Tensor>& srcs, const Tensor& dst);
Problem eltwise_problem(const Function& function, const Tensor& src, const Tensor& dst);
Problem gradient_problem(const Function& function, const Tensor& forward, const Tensor& diff_dst,
                         const Tensor& diff_src);
Problem binary_problem(binary_alg alg, const Tensor& src0, const Tensor& src1, const Tensor& dst);
Problem select_problem(const Tensor& condition, const Tensor& src0, const Tensor& src1, const Tensor& dst);
Problem reduction_problem(reduction_alg alg, int axis_mask, Tensor src, const Tensor& dst);
Problem matmul_problem(Tensor src, Tensor weights, const Tensor& dst, const std::optional<Tensor>& bias = {});
// The matmul as a gate's first product. The second has weights like its own.
Problem gated(Problem matmul, const Function& f, bool keeps_products = false);
Problem iota_problem(int axis, double start, double step, const Tensor& dst);
Problem random_problem(distribution kind, double a, double b, Seeding seeding, const Tensor& dst);
Problem pad_problem(pad_alg alg, double value, const dims& begin, const Tensor& src, const Tensor& dst);
Problem rotary_problem(pairing pairs, bool is_backward, const Tensor& src, const Tensor& cos,
                       const Tensor& sin, const Tensor& dst);

Problem random_matmul(Generator& draw);

}  // namespace fuseprim::test
