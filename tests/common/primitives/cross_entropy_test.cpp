#include "common/primitives/cross_entropy.hpp"

#include "harness/prepared.hpp"

namespace fuseprim::test {
namespace {

class CrossEntropy : public OnEachEngine {};
FUSEPRIM_INSTANTIATE_ON_EACH_ENGINE(CrossEntropy);

const Real kLog2 = std::log(2.0L);

Problem loss_of(const Loss& loss, const Tensor& logits, const Tensor& labels) {
  return cross_entropy_problem(loss, {{arg::src, logits}, {arg::labels, labels}, {arg::dst, {labels.sizes}}});
}

Problem gradient_of(const Loss& loss, const Tensor& logits, const Tensor& labels) {
  return cross_entropy_problem(loss, {{arg::src, logits},
                                      {arg::labels, labels},
                                      {arg::diff_src, {logits.sizes, logits.type}},
                                      {arg::dst, {labels.sizes}}});
}

// PyTorch's mean divides by the weights of the labels that count, here 3.
TEST_P(CrossEntropy, TakesWeightsSmoothingAndAnIgnoredLabelTogether) {
  Problem problem = loss_of({.smoothing = 0.5}, holding({2, 2}, {0}), holding({2}, {-100, 1}, s64));
  problem.tensors[arg::weights] = holding({2}, {1, 3});
  EXPECT_TRUE(solves(problem.then(binary_alg::div, 3).expect({0, 0.5776}, 5e-5)));
}

TEST_P(CrossEntropy, IgnoredRowsAndMaskedClassesHaveNoEffect) {
  const Tensor logits = holding({2, 3}, {kNaN, kInfinity, 1, 0, -kInfinity, 0});
  const Tensor labels = holding({2}, {1, 2}, s32);
  EXPECT_TRUE(solves(loss_of({.ignored = 1}, logits, labels).expect({0, kLog2}, 1e-6)));
  EXPECT_TRUE(solves(gradient_of({.ignored = 1}, logits, labels).expect({0, 0, 0, 0.5, 0, -0.5}, 1e-6)));
}

TEST_P(CrossEntropy, LargeLogitsCostNoDigits) {
  EXPECT_TRUE(solves(loss_of({}, holding({1, 2}, {1e7}), holding({1}, {0}, s64)).expect({kLog2}, 1e-6)));
}

// A row in some lanes, a block, a cluster, and more than those hold; and classes down columns.
TEST_P(CrossEntropy, TakesEachSizeOfRow) {
  for (const auto& [rows, classes] : {std::pair<dim, dim>{70, 10}, {9, 1000}, {8, 50257}, {1, 540000}}) {
    EXPECT_TRUE(solves(gradient_of({}, {{rows, classes}, bf16}, {{rows}, s64})));
    EXPECT_TRUE(solves(loss_of({}, {{rows, classes}, bf16}, {{rows}, s64})));
    EXPECT_TRUE(solves(loss_of({.smoothing = 0.1}, {{rows, classes}, bf16}, {{rows}, s64})));
  }
  EXPECT_TRUE(solves(gradient_of({.axis = 1}, {{2, 21, 30, 32}}, {{2, 30, 32}, s64})));
}

TEST_P(CrossEntropy, FailsOnALabelThatIsNoClass) {
  for (const std::optional<dim> ignored : {std::optional<dim>(), {-100}}) {
    for (const dim bad : {dim{-1}, dim{5}, dim{1} << 40}) {
      const Problem problem =
          gradient_of({.ignored = ignored}, {{3, 5}}, holding({3}, {0, static_cast<Real>(bad), 4}, s64));
      const Prepared prepared(engine_, stream_, problem, problem.describe(engine_));
      EXPECT_TRUE(fails(status::invalid_argument,
                        {"cross_entropy_backward", std::to_string(bad) + " in labels", "0 to 4"}, [&] {
                          prepared.execution.run(primitive(problem.describe(engine_)), stream_);
                          stream_.wait();
                        }));
      EXPECT_EQ(prepared.execution.damage(stream_), "");
    }
  }
}

TEST_P(CrossEntropy, RefusesWhatDoesNotFit) {
  const auto refuses = [&](status code, const std::string& message, const Problem& problem) {
    return fails(code, {message}, [&] { problem.describe(engine_); });
  };
  const Tensor logits{{3, 5}};
  EXPECT_TRUE(refuses(status::invalid_argument, "labels", loss_of({}, logits, {{5}, s64})));
  EXPECT_TRUE(refuses(status::unimplemented, "s32 or s64", loss_of({}, logits, {{3}})));
  EXPECT_TRUE(
      refuses(status::invalid_argument, "from 0 to 1", loss_of({.smoothing = 2}, logits, {{3}, s64})));
  EXPECT_TRUE(refuses(status::invalid_argument, "no classes", loss_of({}, {{3, 0}}, {{3}, s64})));
}

}  // namespace
}  // namespace fuseprim::test
