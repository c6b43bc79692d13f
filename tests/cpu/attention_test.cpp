// The ways in which threads share attention.
#include "common/primitives/attention.hpp"

#include "cpu/cpu_fixture.hpp"

namespace fuseprim::test {
namespace {

class CpuAttention : public CpuTest {
 protected:
  void SetUp() override { engine_ = engine(engine_kind::cpu, {sizeof(fuseprim_engine_options_t), 0, 2}); }

  void expect_plan(const std::string& words, const Problem& problem) const {
    const std::string plan = problem.describe(engine_).plan();
    EXPECT_NE(plan.find(words), std::string::npos) << plan;
    EXPECT_TRUE(solves(problem));
  }
};

TEST_F(CpuAttention, ThreadsSplitTheKeysOfOneQuery) {
  Attention attention = dense_attention({3, 2, 1, 2, 700, 20}, f32, causal::bottom_right);
  attention.key_lengths = holding({3}, {700, 33, 0}, s32);
  expect_plan("long keys in slices", attention_problem(attention));
}

TEST_F(CpuAttention, ThreadsSplitTheRowsOfOneGradient) {
  expect_plan("long rows in slices",
              attention_backward_problem(dense_attention({1, 2, 1, 330, 100, 5}, f32, causal::top_left)));
}

TEST_F(CpuAttention, PanelsTakeSeveralHeads) {
  Attention attention = dense_attention({1, 14, 2, 11, 100, 6}, f64, causal::bottom_right);
  attention.mask = Tensor{{14, 11, 100}, f32};
  expect_plan("blocks of", attention_problem(attention));
  expect_plan("blocks of", attention_backward_problem(attention));
}

}  // namespace
}  // namespace fuseprim::test
