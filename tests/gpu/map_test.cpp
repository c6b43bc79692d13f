#include "common/primitives/indexed.hpp"
#include "common/primitives/quantization.hpp"
#include "gpu/kernel_families.hpp"

namespace fuseprim::test {
namespace {

TEST_F(KernelFamilies, MapsCompileOn_cuda) {
  const Tensor rows{{300, 1001}, bf16};
  expect_to_compile(binary_problem(binary_alg::add, rows, {{1001}}, rows).then({eltwise_alg::gelu_erf}),
                    primitive_kind::binary);
  expect_to_compile(reorder_problem({{256, 512}}, {{256, 512}, f8_e4m3, {1, 256}}).scale(1, {}),
                    primitive_kind::reorder);
  expect_to_compile(eltwise_problem({eltwise_alg::pow, 1, 2.5}, {{64}, f64}, {{64}, s64}),
                    primitive_kind::eltwise);
}

TEST_F(KernelFamilies, NarrowMapsCompileOn_cuda) {
  const Tensor weights = given_scales({{4096, 1024}, u4, {1, 4096}}, {128, 1}, f16, true);
  expect_to_compile(reorder_problem(weights, {weights.sizes, bf16}), primitive_kind::reorder);
  expect_to_compile(reorder_problem({weights.sizes, u4, weights.strides}, {weights.sizes, u4}),
                    primitive_kind::reorder);
  expect_to_compile(gather_problem({.axis = 1}, weights, {{64}, s64}, {{4096, 64}, bf16, {1, 4096}}),
                    primitive_kind::gather);
}

}  // namespace
}  // namespace fuseprim::test
