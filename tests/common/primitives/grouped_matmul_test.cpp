// Grouped products with their results worked out beforehand, and what they refuse.
#include "common/primitives/matmul.hpp"
#include "harness/prepared.hpp"

namespace fuseprim::test {
namespace {

Tensor listing(const std::vector<Real>& values, data_type type = s32) {
  return holding({std::ssize(values)}, values, type);
}

class GroupedMatmul : public OnEachEngine {
 protected:
  // An execution or the wait after it must fail, and all that is no output must stay as it was.
  testing::AssertionResult reports(std::initializer_list<std::string> parts, const Problem& problem) const {
    const primitive_desc desc = problem.describe(engine_);
    const Prepared prepared(engine_, stream_, problem, desc);
    const testing::AssertionResult failed = fails(status::invalid_argument, parts, [&] {
      prepared.execution.run(primitive(desc), stream_);
      stream_.wait();
    });
    EXPECT_EQ(prepared.execution.damage(stream_), "");
    Buffer output = prepared.execution.output(stream_, problem.output_id);
    output.copy_elements(prepared.buffers.at(problem.output_id));
    EXPECT_EQ(output.bytes, prepared.buffers.at(problem.output_id).bytes);
    return failed;
  }
};
FUSEPRIM_INSTANTIATE_ON_EACH_ENGINE(GroupedMatmul);

TEST_P(GroupedMatmul, GivesEachGroupItsWeightsAndBias) {
  const Tensor src = holding({4, 1}, {1, 2, 3, 4});
  const Tensor weights = holding({3, 1, 1}, {10, kNaN, 100});
  const Tensor bias = holding({3, 1}, {1, kNaN, 2});
  EXPECT_TRUE(solves(grouped_matmul_problem(src, weights, listing({1, 1, 3}), {{4, 1}}, bias)
                         .then(binary_alg::add, 0.5)
                         .expect({11.5, 202.5, 302.5, 0.5})));
  EXPECT_TRUE(solves(
      grouped_matmul_problem(src, weights, listing({2, 2, 3}, s64), {{4, 1}}, {}, listing({-1, 0, 0, 99}))
          .expect({40, 10, 100, 0})));
}

TEST_P(GroupedMatmul, AddsTheBiasToAnEmptySum) {
  EXPECT_TRUE(
      solves(grouped_matmul_problem({{3, 0}}, {{2, 0, 1}}, listing({1, 2}), {{3, 1}}, holding({2, 1}, {5, 6}))
                 .expect({5, 6, 0})));
  EXPECT_TRUE(solves(grouped_matmul_problem({{3, 2}}, {{0, 2, 1}}, listing({}), {{3, 1}}).expect({0})));
}

TEST_P(GroupedMatmul, GradientOfAnEmptyGroupIsZero) {
  const Tensor ones = holding({2, 1}, {1});
  EXPECT_TRUE(solves(
      grouped_gradient_problem(ones, ones, listing({2, 2}), {{2, 1, 1}}, Tensor{{2, 1}}).expect({2, 0})));
  EXPECT_TRUE(solves(grouped_gradient_problem({{0, 3}}, {{0, 2}}, listing({0}), {{1, 3, 2}}).expect({0})));
}

TEST_P(GroupedMatmul, GradientReadsNoRowPastTheLastEnd) {
  EXPECT_TRUE(solves(
      grouped_gradient_problem(holding({2, 1}, {1, kNaN}), holding({2, 1}, {1}), listing({1}), {{1, 1, 1}})
          .expect({1})));
}

TEST_P(GroupedMatmul, ReportsBadEndsAndIndices) {
  const Tensor src{{8, 64}, bf16};
  for (const bool is_gradient : {false, true}) {
    const auto problem = [&](const Tensor& ends, const std::optional<Tensor>& indices = {}) {
      const Tensor weights{{2, 64, 64}, bf16, {4096, 1, 64}};
      return is_gradient ? grouped_gradient_problem(src, src, ends, weights, {}, indices)
                         : grouped_matmul_problem(src, weights, ends, src, {}, indices);
    };
    EXPECT_TRUE(reports({"9 in ends", "to 8"}, problem(listing({3, 9}))));
    EXPECT_TRUE(reports({"-1 in ends"}, problem(listing({-1, 8}))));
    EXPECT_TRUE(reports({"2 in ends", "5 to 8"}, problem(listing({5, 2}))));
    EXPECT_TRUE(reports({"4294967300 in ends"}, problem(listing({3, 0x1p32 + 4}, s64))));
    for (const Real bad : {8, -9})
      EXPECT_TRUE(
          reports({"in indices", "-8 to 7"}, problem(listing({3, 8}), listing({0, 1, 2, 3, bad, 5, 6, 7}))));
    EXPECT_TRUE(solves(problem(listing({3, 8}))));
  }
}

TEST_P(GroupedMatmul, NamesWhatDoesNotFit) {
  const auto refuses = [&](std::initializer_list<std::string> parts, const Problem& problem,
                           status wanted = status::invalid_argument) {
    return fails(wanted, parts, [&] { problem.describe(engine_); });
  };
  const Tensor src{{5, 4}};
  const Tensor weights{{2, 4, 3}};
  const Tensor ends{{2}, s32};
  const Tensor dst{{5, 3}};
  EXPECT_TRUE(
      refuses({"weights", "[groups, K, N]", "[4, 3]"}, grouped_matmul_problem(src, {{4, 3}}, ends, dst)));
  EXPECT_TRUE(refuses({"K = 4", "K = 6"}, grouped_matmul_problem(src, {{2, 6, 3}}, ends, dst)));
  EXPECT_TRUE(refuses({"ends", "[2]", "[3]"}, grouped_matmul_problem(src, weights, {{3}, s32}, dst)));
  EXPECT_TRUE(refuses({"bias", "[5, 3]", "[2, 3]"}, grouped_matmul_problem(src, weights, ends, dst, dst)));
  EXPECT_TRUE(refuses({"dst", "[7, 3]", "[5, 3]"},
                      grouped_matmul_problem(src, weights, ends, dst, {}, Tensor{{7}, s32})));
  EXPECT_TRUE(
      refuses({"no rows"}, grouped_matmul_problem({{0, 4}}, weights, ends, dst, {}, Tensor{{5}, s32})));
  EXPECT_TRUE(refuses({"diff_bias", "[2, 3]", "[3]"},
                      grouped_gradient_problem(src, dst, ends, weights, Tensor{{3}})));
  EXPECT_TRUE(refuses({"ends", "s32 or s64"}, grouped_matmul_problem(src, weights, {{2}}, dst),
                      status::unimplemented));
  EXPECT_TRUE(refuses({"src", "floating-point"}, grouped_gradient_problem({{5, 4}, s8}, dst, ends, weights),
                      status::unimplemented));
}

}  // namespace
}  // namespace fuseprim::test
