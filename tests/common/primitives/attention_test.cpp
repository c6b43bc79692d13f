// Attention and its gradient: random problems, known hard cases and broken rules.
#include "common/primitives/attention.hpp"

#include "harness/fixture.hpp"
#include "harness/random_tests.hpp"

namespace fuseprim::test {
namespace {

const bool kRegistered = add_random_tests({
    {"attention", primitive_kind::attention, random_attention, 1},
    {"attention_backward", primitive_kind::attention_backward, random_attention_backward, 1},
});

class AttentionCase : public OnEachEngine {
 protected:
  void expect_both_passes(const Attention& attention) const {
    EXPECT_TRUE(solves(attention_problem(attention)));
    EXPECT_TRUE(solves(attention_backward_problem(attention)));
  }
  testing::AssertionResult refuses(status wanted, std::initializer_list<std::string> parts,
                                   const Problem& problem) const {
    return fails(wanted, parts, [&] { problem.describe(engine_); });
  }
};

// One query that gives each key the same score.
Attention averaging(const std::vector<Real>& values) {
  const dim keys = std::ssize(values);
  return {holding({1, 1, 1, 1}, {0}), holding({1, 1, keys, 1}, {1}), holding({1, 1, keys, 1}, values)};
}

TEST_P(AttentionCase, CausalCorners) {
  Attention attention = averaging({1, 2, 3, 4});
  attention.causal = causal::top_left;
  EXPECT_TRUE(solves(attention_problem(attention).expect({1})));
  attention.causal = causal::bottom_right;
  EXPECT_TRUE(solves(attention_problem(attention).expect({2.5}, 1e-6)));
  attention.key_lengths = holding({1}, {2}, s32);
  EXPECT_TRUE(solves(attention_problem(attention).expect({1.5}, 1e-6)));
}

TEST_P(AttentionCase, WhollyMaskedRowsGiveZeros) {
  Attention attention = averaging({1, kNaN});
  for (const Tensor& mask : {holding({2}, {0}, boolean), holding({2}, {-kInfinity})}) {
    attention.mask = mask;
    EXPECT_TRUE(solves(attention_problem(attention).expect({0})));
  }
  attention.value.values = {1, 2};
  EXPECT_TRUE(solves(attention_backward_problem(attention).expect({0})));
}

// Models mask with the lowest finite number, which must not overflow into -inf.
TEST_P(AttentionCase, HugeEqualScoresAverage) {
  Attention attention = averaging({1, 2});
  attention.query.type = attention.key.type = attention.value.type = bf16;
  attention.mask = holding({2}, {-largest(f32)});
  EXPECT_TRUE(solves(attention_problem(attention).expect({1.5})));
  attention.mask.reset();
  attention.query.values = {-1e30};
  EXPECT_TRUE(solves(attention_problem(attention).expect({1.5})));
}

TEST_P(AttentionCase, UnusedCacheSlotsAreNotRead) {
  Attention attention = dense_attention({2, 4, 1, 1, 8192, 8}, bf16, causal::bottom_right);
  attention.key_lengths = holding({2}, {256, 77}, s64);
  EXPECT_TRUE(solves(attention_problem(attention)));
}

TEST_P(AttentionCase, LengthsAreClamped) {
  Attention attention = dense_attention({3, 1, 1, 3, 5, 8});
  attention.key_lengths = holding({3}, {-7, 0x1p40, 0}, s64);
  expect_both_passes(attention);
}

TEST_P(AttentionCase, AnySizeMayBeZero) {
  for (dim AttentionSizes::* size :
       {&AttentionSizes::batch, &AttentionSizes::heads, &AttentionSizes::queries, &AttentionSizes::keys,
        &AttentionSizes::depth, &AttentionSizes::value_depth}) {
    AttentionSizes sizes{2, 2, 1, 3, 4, 5};
    sizes.*size = 0;
    expect_both_passes(dense_attention(sizes, f32, causal::top_left));
  }
}

TEST_P(AttentionCase, GroupsAndCornersCrossTiles) {
  expect_both_passes(dense_attention({1, 3, 1, 70, 150, 24, 40}, bf16, causal::bottom_right));
  expect_both_passes(dense_attention({1, 1, 1, 200, 110, 64}, f16, causal::bottom_right));
  Attention masked = dense_attention({2, 2, 2, 135, 100, 8}, bf16, causal::top_left);
  masked.mask = Tensor{{2, 1, 135, 100}, boolean};
  masked.key_lengths = holding({2}, {70, 99}, s32);
  expect_both_passes(masked);
}

TEST_P(AttentionCase, DeepHeads) {
  expect_both_passes(dense_attention({1, 1, 1, 20, 40, 128}, bf16, causal::top_left));
  expect_both_passes(dense_attention({1, 2, 1, 5, 35, 192, 256}, f16));
  expect_both_passes(dense_attention({1, 1, 1, 3, 9, 300, 515}));
}

TEST_P(AttentionCase, ScratchpadGrowsWithTheLengthOnly) {
  for (const data_type type : {f32, bf16}) {
    const Attention attention = dense_attention({1, 1, 1, 1 << 20, 1 << 20, 16}, type);
    for (Problem problem : {attention_problem(attention), attention_backward_problem(attention)}) {
      problem.scratchpad = scratchpad_mode::user;
      EXPECT_LT(problem.describe(engine_).scratchpad_size(), size_t{1} << 37);
    }
  }
}

TEST_P(AttentionCase, BrokenRulesAreNamed) {
  const Attention valid = dense_attention({2, 4, 2, 3, 5, 8});
  const auto with = [&](int id, const Tensor& tensor, bool backward = false) {
    Problem problem = backward ? attention_backward_problem(valid) : attention_problem(valid);
    problem.tensors[id] = tensor;
    return problem;
  };
  const status invalid = status::invalid_argument;
  EXPECT_TRUE(refuses(invalid, {"query", "4 dims", "[4, 3, 8]"}, with(arg::query, {{4, 3, 8}})));
  EXPECT_TRUE(refuses(invalid, {"batch of 1", "of 2"}, with(arg::query, {{1, 4, 3, 8}})));
  EXPECT_TRUE(refuses(invalid, {"depth of 8", "of 7"}, with(arg::key, {{2, 2, 5, 7}})));
  EXPECT_TRUE(refuses(invalid, {"3 heads must divide", "4"}, with(arg::key, {{2, 3, 5, 8}})));
  EXPECT_TRUE(refuses(invalid, {"0 heads must divide"}, with(arg::key, {{2, 0, 5, 8}})));
  EXPECT_TRUE(refuses(invalid, {"value [2, 2, 6, 8]", "length"}, with(arg::value, {{2, 2, 6, 8}})));
  EXPECT_TRUE(refuses(invalid, {"mask [5, 3]", "[2, 4, 3, 5]"}, with(arg::mask, {{5, 3}})));
  EXPECT_TRUE(refuses(invalid, {"lengths", "[2]", "[3]"}, with(arg::key_lengths, {{3}, s32})));
  EXPECT_TRUE(refuses(invalid, {"dst", "[2, 4, 3, 8]"}, with(arg::dst, {{2, 4, 3, 9}})));
  EXPECT_TRUE(refuses(invalid, {"[2, 4, 3]", "[2, 4]"}, with(arg::log_sum_exp, {{2, 4}})));
  EXPECT_TRUE(refuses(invalid, {"diff_key", "[2, 2, 5, 8]"}, with(arg::diff_key, {{2, 4, 5, 8}}, true)));
  EXPECT_TRUE(refuses(invalid, {"diff_value", "overlaps"},
                      with(arg::diff_value, {{2, 2, 5, 8}, f32, {0, 40, 8, 1}}, true)));
  Attention unscaled = valid;
  unscaled.scale = kNaN;
  EXPECT_TRUE(refuses(invalid, {"scale must be finite"}, attention_problem(unscaled)));

  const status absent = status::unimplemented;
  EXPECT_TRUE(refuses(absent, {"key", "u8"}, with(arg::key, {{2, 2, 5, 8}, u8})));
  EXPECT_TRUE(refuses(absent, {"mask", "u8"}, with(arg::mask, {{5}, u8})));
  EXPECT_TRUE(refuses(absent, {"s32 or s64", "f32"}, with(arg::key_lengths, {{2}})));
  EXPECT_TRUE(refuses(absent, {"f32 or f64", "bf16"}, with(arg::log_sum_exp, {{2, 4, 3}, bf16})));
}

FUSEPRIM_INSTANTIATE_ON_EACH_ENGINE(AttentionCase);

}  // namespace
}  // namespace fuseprim::test
