#include "common/primitives/scan.hpp"

#include "gpu/kernel_families.hpp"
#include "gpu/planned_kernels.hpp"

namespace fuseprim::test {
namespace {

using enum reduction_alg;

TEST_F(KernelFamilies, ScansCompileOn_cuda) {
  const Tensor rows{{4096, 4096}, bf16};
  const Tensor columns{{1 << 20, 16}};
  expect_to_compile(scan_problem(sum, 1, {}, rows, rows), primitive_kind::scan);
  expect_to_compile(scan_problem(max, 0, {.reverse = true}, columns, columns), primitive_kind::scan);
  expect_to_compile(scan_gradient_problem(product, 0, {}, rows, rows, rows), primitive_kind::scan_backward);
  for (const Tensor& x : {rows, columns, Tensor{{1 << 23}}, Tensor{{4096, 4096}, f64}}) {
    for (const int axis : {0, -1})
      expect_to_compile(scan_problem(product, axis, {}, x, x), primitive_kind::scan);
    expect_to_compile(scan_gradient_problem(product, -1, {}, x, x, x), primitive_kind::scan_backward);
  }
}

TEST_F(KernelFamilies, TopKCompilesOn_cuda) {
  for (const dim k : {50, 20000}) {
    for (const data_type type : {bf16, f64}) {
      expect_to_compile(top_k_problem(1, {}, {{64, 50257}, type}, {{64, k}, type}, Tensor{{64, k}, s64}),
                        primitive_kind::top_k);
    }
  }
}

// More tiles than lanes make a tree of several levels.
TEST_F(PlannedKernels, ScanLooksBackThroughATreeOn_cuda) {
  const Tensor x{{9000, 9}};
  EXPECT_TRUE(solves_with("tiles", "16 lanes, looking back", scan_problem(sum, 0, {}, x, x)));
  EXPECT_TRUE(solves_with("scans", "16 lanes, looking back", scan_gradient_problem(product, 0, {}, x, x, x)));
}

}  // namespace
}  // namespace fuseprim::test
