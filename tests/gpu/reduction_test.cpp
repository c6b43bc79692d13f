#include "common/primitives/primitives.hpp"
#include "gpu/kernel_families.hpp"

namespace fuseprim::test {
namespace {

TEST_F(KernelFamilies, ReductionsCompileOn_cuda) {
  const Tensor src{{4096, 4096}, bf16};
  expect_to_compile(reduction_problem(reduction_alg::mean, 1, src, {{4096}, bf16}),
                    primitive_kind::reduction);
  expect_to_compile(reduction_problem(reduction_alg::argmax, 2, src, {{4096}, s64}),
                    primitive_kind::reduction);
  for (const int axis_mask : {1, 2})
    expect_to_compile(reduction_problem(reduction_alg::product, axis_mask, src, {{4096}}),
                      primitive_kind::reduction);
}

}  // namespace
}  // namespace fuseprim::test
