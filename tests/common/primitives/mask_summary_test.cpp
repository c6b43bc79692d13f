// A summary's words mean nothing to a caller, so it is judged by the attention that takes it.
#include "common/primitives/attention_fixture.hpp"
#include "harness/random_tests.hpp"
#include "harness/settings.hpp"

namespace fuseprim::test {
namespace {

Problem summary_problem(const Tensor& mask) {
  const auto describe = [](const engine& on, const Problem& own, const primitive_attr& attr) {
    return primitive_desc::mask_summary(on, own.desc(arg::mask), own.desc(arg::dst), attr);
  };
  return {.operation = {.describe = describe},
          .tensors = {{arg::mask, mask}, {arg::dst, {memory_desc::mask_summary(mask.desc()).dims(), s32}}}};
}

class AttentionMaskSummary : public AttentionTest {
 protected:
  Problem with_summary_of(const Buffer& mask, Problem problem) const {
    const Problem summarizing = summary_problem(mask.tensor());
    const Buffers buffers{{arg::mask, mask}, {arg::dst, Buffer(summarizing.output())}};
    const Results results = results_of(summarizing, buffers, primitive(summarizing.describe(engine_)));
    problem.tensors[arg::mask_summary] = holding(summarizing.output().sizes, results.at(arg::dst), s32);
    return problem;
  }
  static Buffer mask_of(const Problem& problem) {
    return filled_buffers(problem, Fill::dense, 1).at(arg::mask);
  }
};
FUSEPRIM_INSTANTIATE_ON_EACH_ENGINE(AttentionMaskSummary);

TEST_P(AttentionMaskSummary, SharingItChangesNoBit) {
  uint64_t seed = first_seed();
  const uint64_t usual = GetParam() == engine_kind::cpu ? 30 : 4;
  for (uint64_t left = setting("FUSEPRIM_TEST_PROBLEMS", usual); left > 0;
       --left, seed = Random(seed).bits()) {
    Generator draw(mix(seed, "summary"), seed % 2 == 0 ? Style::wild : Style::tidy);
    const dim queries = draw.size(100);
    Attention attention = dense_attention({2, 2, 1, queries, draw.size(200), 8}, draw.pick({f32, bf16}));
    const bool has_gradient = draw.chance(0.4);
    if (draw.chance(0.4)) attention = with_random_options(draw, attention, has_gradient);
    attention.mask = random_mask(draw, attention.score_sizes(), attention.query.type);
    attention.gradients.clear();
    const Problem problem =
        has_gradient ? attention_backward_problem(attention) : attention_problem(attention);
    EXPECT_TRUE(results_of(with_summary_of(mask_of(problem), problem)) == results_of(problem))
        << "with FUSEPRIM_TEST_SEED=" << seed << "\n"
        << problem.describe(engine_).plan();
  }
}

// The emulator and the sanitizers see stray reads too.
TEST_P(AttentionMaskSummary, ThatOfAnotherMaskTouchesNoOtherMemory) {
  Attention attention = dense_attention({1, 2, 1, 70, 150, 8}, bf16, causal::bottom_right);
  attention.key_lengths = holding({1}, {100}, s32);
  attention.mask = Tensor{{70, 150}, bf16};
  for (const Real other : {0.0, 1.0, -kInfinity}) {
    Attention stranger = attention;
    stranger.mask->values = {other};
    const Buffer mask = mask_of(attention_problem(stranger));
    for (const Problem& problem : {attention_problem(attention), attention_backward_problem(attention)})
      EXPECT_FALSE(results_of(with_summary_of(mask, problem)).empty());
  }
}

TEST_P(AttentionMaskSummary, IsAsSmallAsTheMasksBroadcastAllows) {
  const auto words = [](const memory_desc& mask) { return memory_desc::mask_summary(mask).dims().at(0); };
  const dim square = words({{1024, 1024}, boolean});
  EXPECT_LT(4 * square, 1024 * 1024 / 7);
  EXPECT_EQ(words({{8, 32, 1024, 1024}, bf16, {0, 0, 1024, 1}}), square);
  EXPECT_EQ(words({{8, 1, 1024, 1024}, f32}), 8 * square);
}

TEST_P(AttentionMaskSummary, BrokenRulesAreNamed) {
  EXPECT_TRUE(fails(status::unimplemented, {"mask", "u8"}, [] { memory_desc::mask_summary({{4}, u8}); }));
  EXPECT_TRUE(fails(status::invalid_argument, {"at most the 4 dims"},
                    [] { memory_desc::mask_summary({{1, 1, 1, 1, 4}, boolean}); }));
  Problem problem = summary_problem({{40, 40}, boolean});
  EXPECT_TRUE(refuses(status::invalid_argument, {"no scales"}, Problem(problem).scale(0, {2})));
  problem.output() = {{3}, s32};
  EXPECT_TRUE(refuses(status::invalid_argument, {"the summary of mask", "[3]"}, problem));
}

}  // namespace
}  // namespace fuseprim::test
