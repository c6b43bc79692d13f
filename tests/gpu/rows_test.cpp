#include "common/primitives/normalization.hpp"

#include "common/primitives/convolution.hpp"
#include "common/primitives/quantization.hpp"
#include "common/primitives/softmax.hpp"
#include "gpu/kernel_families.hpp"

namespace fuseprim::test {
namespace {

TEST_F(KernelFamilies, SoftmaxCompilesOn_cuda) {
  const Tensor vocabulary{{1024, 131'072}, bf16};
  expect_to_compile(softmax_problem(softmax_alg::plain, -1, vocabulary, vocabulary), primitive_kind::softmax);
}

TEST_F(KernelFamilies, NormalizationCompilesOn_cuda) {
  const Tensor images = channels_last({16, 512, 64, 64}, bf16);
  expect_to_compile(full_normalization({normalization_alg::group, {.groups = 32}}, images, images)
                        .then({eltwise_alg::swish, 1}),
                    primitive_kind::normalization);
  expect_to_compile(full_normalization_gradient({}, {{16'384, 4096}, bf16}),
                    primitive_kind::normalization_backward);
}

TEST_F(KernelFamilies, QuantizersCompileOn_cuda) {
  const auto expect_own_choice_to_compile = [&](Problem problem) {
    problem.promised_alignment = 16;
    const primitive_desc desc = problem.describe(engine_);
    EXPECT_NE(desc.plan().find(", quantized"), std::string::npos) << desc.plan();
    EXPECT_NO_THROW(primitive{desc}) << desc.plan();
  };
  const Tensor hidden{{16'384, 4096}, bf16};
  const Tensor wide{{4096, 28'672}, bf16};
  expect_own_choice_to_compile(residual_norm(hidden, computed_scales({hidden.sizes, f8_e4m3}, {4096})));
  expect_own_choice_to_compile(residual_norm(hidden, computed_scales({hidden.sizes, f4_e2m1}, {32}, e8m0)));
  expect_own_choice_to_compile(swiglu(wide, computed_scales({wide.sizes, f8_e4m3}, {28'672})));
  expect_own_choice_to_compile(
      reorder_problem(hidden, computed_scales({hidden.sizes, u4}, {128, 1}, f16, true)));
  expect_own_choice_to_compile(reorder_problem(hidden, computed_scales({hidden.sizes, f8_e4m3}, {128, 128})));
}

// Each way that the CUDA kernels reach memory, on both sides of the sizes where it changes.
class RowKernels : public KernelFamilies {
 protected:
  void expect_right(Problem problem) const {
    problem.promised_alignment = 16;
    EXPECT_TRUE(solves(problem));
  }

  void expect_right_rows(const Tensor& rows) const {
    expect_right(softmax_problem(softmax_alg::plain, -1, rows, rows));
    expect_right(full_normalization({}, rows, rows));
    expect_right(full_normalization_gradient({}, rows));
  }

  void expect_right_images(const Tensor& images, dim groups) const {
    for (const Normalization& how :
         {Normalization{normalization_alg::batch}, {normalization_alg::group, {.groups = groups}}}) {
      expect_right(full_normalization(how, images, images));
      expect_right(full_normalization_gradient(how, images));
    }
  }
};

// From sm_90 on, these rows take clusters.
TEST_F(RowKernels, LongRowsAreRightOn_cuda) {
  const Tensor rows{{2, 18'001}};
  expect_right(full_normalization({}, rows, rows));
}

TEST_F(RowKernels, StageShortRowsOn_cuda) {
  for (const Tensor& rows : {Tensor{{301, 13}, bf16}, {{77, 100}, f16}, {{35, 127}}, {{131, 7}, f64}})
    expect_right_rows(rows);
  const dims sizes{45, 127};
  expect_right(
      softmax_problem(softmax_alg::plain, -1, {sizes, bf16}, {sizes, u8}).then(binary_alg::mul, 255.0));
  expect_right(softmax_gradient_problem(softmax_alg::log, -1, {sizes, f16}, {sizes}, {sizes, bf16}));
}

// Nine rows of an odd length start at every phase.
TEST_F(RowKernels, TakeTheEdgesOfRaggedRowsOn_cuda) {
  for (const Tensor& rows : {Tensor{{9, 129}, bf16}, {{9, 4119}, f16}, {{9, 1001}}, {{9, 257}, f64}})
    expect_right_rows(rows);
}

TEST_F(RowKernels, TakeRaggedPlanesOn_cuda) {
  expect_right_images({{3, 6, 13, 13}, f16}, 2);
  expect_right_images({{9, 3, 35, 35}, bf16}, 3);
}

// There are more rows than blocks, so that each takes several turns.
TEST_F(RowKernels, SumParameterGradientsOverManyRowsOn_cuda) {
  for (const dims& sizes : {dims{70'001, 5}, {4500, 131}, {270, 2051}, {3, 12'000}})
    expect_right(full_normalization_gradient({}, {sizes, bf16}));
}

TEST_F(RowKernels, WrapRunsFromRowToRowOn_cuda) {
  expect_right_images({{5, 32, 7, 7}, f16}, 2);
  expect_right_images(channels_last({2, 40, 9, 9}, bf16), 4);
}

TEST_F(RowKernels, MergeThePartsOfClustersOn_cuda) {
  for (const Tensor& rows : {Tensor{{3, 50'257}, bf16}, {{2, 20'000}, f64}}) expect_right_rows(rows);
  const Tensor images = channels_last({1, 64, 60, 60}, bf16);
  expect_right(full_normalization({normalization_alg::group, {.groups = 4}}, images, images)
                   .then({eltwise_alg::swish, 1}));
  const Tensor columns{{1500, 64}, f16};
  expect_right(softmax_problem(softmax_alg::log, 0, columns, columns));
  expect_right(full_normalization({normalization_alg::batch}, columns, columns));
}

}  // namespace
}  // namespace fuseprim::test
