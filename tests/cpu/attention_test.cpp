// The ways in which threads share attention, and its products in bf16.
#include "common/primitives/attention.hpp"

#include <cstdlib>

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

// The first sequence is sliced, and the others are not.
TEST_F(CpuAttention, ThreadsShareUnevenGradients) {
  Attention attention = dense_attention({4, 1, 1, 1, 1, 5}, f32, causal::bottom_right);
  attention.pack_queries(260, {200, 200, 240, 243}).pack_keys(270, {210, 215, 255, 258});
  attention.sinks = Tensor{{1}};
  attention.gradients = {arg::diff_sinks};
  expect_plan("long rows in slices", attention_backward_problem(attention));
}

TEST_F(CpuAttention, SingleTokensBesideAPromptAreDecoded) {
  Attention attention = dense_attention({4, 2, 1, 1, 700, 8}, f32, causal::bottom_right);
  attention.pack_queries(50, {1, 41, 43, 44}).page_keys(10);
  attention.key_lengths = holding({4}, {700, 60, 333, 5}, s32);
  attention.left = 610;
  expect_plan("long keys in slices", attention_problem(attention));
}

// With three key heads, the two threads meet within one of them.
TEST_F(CpuAttention, ThreadsShareAMasksGradient) {
  Attention attention = dense_attention({2, 3, 3, 40, 100, 4});
  attention.gradients = {arg::diff_mask};
  for (const dims& sizes : {dims{3, 40, 100}, dims{2, 1, 1, 100}}) {
    attention.mask = Tensor{sizes};
    EXPECT_TRUE(solves(attention_backward_problem(attention)));
  }
}

TEST_F(CpuAttention, TheSumsOfABroadcastMaskAreAsSmallAsIt) {
  Attention attention = dense_attention({64, 16, 16, 1024, 1024, 16});
  attention.mask = Tensor{{1024, 1024}};
  attention.gradients = {arg::diff_mask};
  Problem problem = attention_backward_problem(attention);
  problem.scratchpad = scratchpad_mode::user;
  EXPECT_LT(problem.describe(engine_).scratchpad_size(), 3 * sizeof(float) * 1024 * 1024);
}

// No size is a whole number of AMX's tiles.
TEST_F(CpuAttention, Bf16ProductsArePadded) {
  Attention attention = dense_attention({1, 2, 1, 71, 117, 33, 17}, bf16, causal::top_left);
  attention.left = 40;
  const char* const emulated = std::getenv("FUSEPRIM_EMULATED_AMX");
  const bool multiplies_bf16 =
      attention_problem(attention).describe(engine_).plan().find("bf16 products") != std::string::npos;
  const std::string words =
      multiplies_bf16 && emulated != nullptr && emulated == std::string("1") ? "on AMX" : "blocks of";
  expect_plan(words, attention_problem(attention));
  expect_plan(words, attention_backward_problem(attention));
}

TEST_F(CpuAttention, PanelsTakeSeveralHeads) {
  Attention attention = dense_attention({1, 14, 2, 11, 100, 6}, f64, causal::bottom_right);
  attention.mask = Tensor{{14, 11, 100}, f32};
  expect_plan("blocks of", attention_problem(attention));
  expect_plan("blocks of", attention_backward_problem(attention));
}

}  // namespace
}  // namespace fuseprim::test
