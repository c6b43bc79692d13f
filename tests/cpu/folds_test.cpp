// The passes that fold a chain's reductions as they go, and the reductions that run their pre-ops.
#include "common/primitives/convolution.hpp"
#include "common/primitives/normalization.hpp"
#include "cpu/cpu_fixture.hpp"
#include "harness/settings.hpp"

namespace fuseprim::test {
namespace {

using enum reduction_alg;

class Folds : public CpuTest {
 protected:
  // The plan must have `part`, and need less scratchpad beyond that of `plain` than half of the `values` in
  // f32.
  testing::AssertionResult folds(const char* name, const std::string& part, Problem plain, const dims& values,
                                 const std::function<Problem(Problem)>& with_chain) const {
    plain.scratchpad = scratchpad_mode::user;
    const Problem problem = with_chain(plain);
    const primitive_desc desc = problem.describe(engine_, name);
    const size_t most = plain.describe(engine_, name).scratchpad_size() + Tensor{values}.desc().size() / 2;
    if (desc.plan().find(part) == std::string::npos || desc.scratchpad_size() > most)
      return testing::AssertionFailure() << desc.scratchpad_size() << " bytes for " << desc.plan();
    const std::string fault = find_fault(engine_, problem, first_seed(), name);
    return fault.empty() ? testing::AssertionSuccess() : testing::AssertionFailure() << fault;
  }

  testing::AssertionResult folds(const char* name, const std::string& part, const Problem& plain,
                                 const std::vector<dims>& outputs) const {
    return folds(name, part, plain, plain.output().sizes, [&](Problem problem) {
      for (size_t index = 0; const dims& sizes : outputs)
        problem.then_reduce(std::array{sum, max, l2}[index++ % 3], {sizes});
      return problem;
    });
  }
};

TEST_F(Folds, InMaps) {
  const Tensor rows{{300, 130}, bf16};
  EXPECT_TRUE(folds("tiles", "starting parts", reorder_problem(rows, rows), {{130}, {300, 1}, {}}));
  EXPECT_TRUE(folds("tiles", "folding", reorder_problem(column_major(300, 130), rows), {{130}, {}}));
  const Tensor planes{{40, 21, 7, 7}, f16};
  EXPECT_TRUE(folds("tiles", "starting parts", reorder_problem(planes, planes), {{21, 1, 1}, {21, 7, 7}}));
  const Tensor wide{{9, 4200}, f16};
  EXPECT_TRUE(folds("tiles", "starting parts", reorder_problem(wide, wide), {{9, 1}, {4200}}));
}

TEST_F(Folds, InProducts) {
  EXPECT_TRUE(
      folds("general", "starting totals", test::product(700, 70, 3, f32, bf16), {{70}, {700, 1}, {}}));
  EXPECT_TRUE(folds("general", "starting parts",
                    matmul_problem({{5, 60, 3}}, {{5, 3, 70}}, {{5, 60, 70}, f16}), {{70}, {5, 1, 1}}));
}

TEST_F(Folds, InConvolutions) {
  const convolution_params padded{.padding_begin = {1, 1}, .padding_end = {1, 1}};
  for (const Tensor& dst : {channels_last({3, 20, 24, 24}, f16), Tensor{{3, 20, 24, 24}, f16}}) {
    const Problem layer = convolution_problem(padded, {{3, 1, 24, 24}}, {{20, 1, 3, 3}}, dst);
    for (const char* name : {"direct", "planar"})
      EXPECT_TRUE(folds(name, "starting totals", layer, {{20, 1, 1}, {}}));
  }
}

TEST_F(Folds, AcrossTheRowsOfNorms) {
  const Tensor rows{{600, 72}, bf16};
  const Problem gradient = full_normalization_gradient({}, rows);
  EXPECT_TRUE(folds("set_tiles", "starting totals", gradient, {{72}, {600, 1}, {72}}));
  EXPECT_TRUE(folds("set_tiles", "starting totals", gradient, rows.sizes, [](Problem problem) {
    return problem.then_reduce(mean, {{72}}).as_pre_ops(arg::diff_dst);
  }));
}

TEST_F(Folds, AfterPreOps) {
  const Tensor x{{300, 7, 11}, bf16};
  const auto multiplied = [&](Problem problem) {
    return problem.then(binary_alg::mul, x).then_store(x).as_pre_ops(arg::src);
  };
  for (const auto& [mask, dst] : {std::pair(0b110, dims{300}), {0b001, {7, 11}}, {0b101, {7}}, {0b111, {}}})
    EXPECT_TRUE(
        folds("fold", "run the pre-ops", reduction_problem(sum, mask, x, {dst}), x.sizes, multiplied));
  EXPECT_TRUE(folds("fold", "run the pre-ops", reduction_problem(argmax, 0b001, x, {{7, 11}, s64}), x.sizes,
                    multiplied));
}

}  // namespace
}  // namespace fuseprim::test
