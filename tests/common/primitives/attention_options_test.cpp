// Each of attention's options, with results worked out beforehand.
#include <numbers>

#include "common/primitives/attention_fixture.hpp"

namespace fuseprim::test {
namespace {

constexpr Real kLog2 = std::numbers::ln2;

class AttentionOption : public AttentionTest {
 protected:
  void expect_dst(const Attention& attention, const std::vector<Real>& dst) const {
    const Real within = attention.query.type == f32 ? 1e-5 : 0.04;
    EXPECT_TRUE(solves(attention_problem(attention).expect(dst, within)));
  }
  void expect_gradient(Attention attention, int id, const std::vector<Real>& expected) const {
    attention.gradients = {id};
    Problem problem = attention_backward_problem(attention);
    problem.tensors.at(arg::diff_dst).values = {1};
    EXPECT_TRUE(solves(problem));
    for (const Results& results : results_of(problem)) {
      ASSERT_EQ(results.at(id).size(), expected.size());
      for (size_t at = 0; at < expected.size(); ++at)
        EXPECT_NEAR(results.at(id)[at], expected[at], 1e-5) << at;
    }
  }
};
FUSEPRIM_INSTANTIATE_ON_EACH_ENGINE(AttentionOption);

TEST_P(AttentionOption, AWindowWhileDecoding) {
  for (const data_type type : {f32, bf16}) {
    Attention attention = averaging({1, 2, 6}, type);
    attention.left = 1;
    expect_dst(attention, {4});
    attention.causal = causal::bottom_right;
    expect_dst(attention, {4});
    attention.key_lengths = holding({1}, {2}, s32);
    expect_dst(attention, {1.5});
  }
}

TEST_P(AttentionOption, AWindowFollowsTheCorner) {
  Attention attention = averaging({1, 2, 4, 8}, f32, 2);
  attention.left = 0;
  attention.right = 1;
  expect_dst(attention, {6, 8});
  attention.causal = causal::top_left;
  expect_dst(attention, {1, 2});
}

TEST_P(AttentionOption, TheSoftCapComesBeforeTheMask) {
  Attention attention = averaging({0, 9});
  attention.query.values = {1000};
  attention.key.values = {1, -1};
  attention.softcap = kLog2;
  expect_dst(attention, {1.8});
  attention.mask = holding({2}, {0, 3 * kLog2});
  expect_dst(attention, {6});
}

TEST_P(AttentionOption, SlopesPunishDistanceToEitherSide) {
  Attention attention = averaging({7, 0, 0}, f32, 3);
  attention.slopes = holding({1}, {kLog2});
  expect_dst(attention, {4, 1.75, 1});
  expect_gradient(attention, arg::diff_slopes, {16.0L / 7 - 0.875L - 10.0L / 7});
}

TEST_P(AttentionOption, ASinkOnlyJoinsTheSum) {
  Attention attention = averaging({2, 6}, f32, 3);
  attention.causal = causal::bottom_right;
  attention.sinks = holding({1}, {kLog2});
  expect_dst(attention, {0, 2.0L / 3, 2});
  expect_gradient(attention, arg::diff_sinks, {-4.0L / 9 - 1});
}

TEST_P(AttentionOption, TheMasksGradientSumsAlongItsBroadcast) {
  Attention attention = averaging({1, 3, 9}, f32, 2);
  attention.mask = holding({2, 3}, {0, 0, -kInfinity});
  expect_gradient(attention, arg::diff_mask, {-0.5, 0.5, 0, -0.5, 0.5, 0});
  attention.mask = holding({3}, {0, 0, -kInfinity});
  expect_gradient(attention, arg::diff_mask, {-1, 1, 0});
}

TEST_P(AttentionOption, EveryBroadcastHasItsGradient) {
  Attention attention = dense_attention({2, 4, 2, 5, 37, 8}, bf16, causal::bottom_right);
  attention.gradients = {arg::diff_mask, arg::diff_slopes, arg::diff_sinks};
  for (int kept = 0; kept < 16; ++kept) {
    // Each is a kernel to compile, so CUDA takes every third.
    if (GetParam() == engine_kind::cuda && kept % 3 != 0) continue;
    dims sizes = attention.score_sizes();
    for (int axis = 0; axis < 4; ++axis) sizes[axis] = (kept >> axis & 1) != 0 ? sizes[axis] : 1;
    attention.mask = Tensor{sizes};
    attention.slopes = holding({sizes[0], sizes[1]}, {0.25, 0.0625, 0.5});
    attention.sinks = Tensor{{sizes[1]}};
    EXPECT_TRUE(solves(attention_backward_problem(attention))) << kept;
  }
}

TEST_P(AttentionOption, PackedSequencesKeepApart) {
  for (const data_type type : {f32, bf16}) {
    Attention attention = averaging({1, 3, 5, 7, kNaN}, type);
    attention.pack_queries(5, {2, 2, 3, 4}).pack_keys(5, {2, 3, 3, 4});
    expect_dst(attention, {2, 2, 0, 7, 0});
    attention.causal = causal::top_left;
    expect_dst(attention, {1, 2, 0, 7, 0});
    EXPECT_TRUE(solves(attention_backward_problem(attention)));
  }
}

TEST_P(AttentionOption, PagesAreReadInTheTablesOrder) {
  Attention attention = averaging({0});
  attention.query = holding({2, 1, 1, 1}, {0});
  attention.key = holding({3, 1, 2, 1}, {1});
  attention.value = holding({3, 1, 2, 1}, {1, 2, 4, 8, 16, 32});
  attention.page_table = holding({2, 2}, {2, 0, 1, -1}, s32);
  attention.key_lengths = holding({2}, {3, 2}, s32);
  expect_dst(attention, {49.0L / 3, 6});
  // A page that has left the window may be given back.
  attention.left = 0;
  expect_dst(attention, {1, 8});
}

TEST_P(AttentionOption, LongPromptsAndSingleTokensShareAPagedCache) {
  for (const dim page_size : {1, 16, 48}) {
    Attention attention = dense_attention({4, 2, 1, 1, 200, 16}, bf16, causal::bottom_right);
    attention.key_lengths = holding({4}, {200, 150, 0, 77}, s32);
    attention.pack_queries(140, {1, 134, 134, 135}).page_keys(page_size);
    EXPECT_TRUE(solves(attention_problem(attention))) << page_size;
  }
}

TEST_P(AttentionOption, CachesOfEightBitsHaveScales) {
  for (const data_type type : {s8, f8_e4m3}) {
    Attention attention = averaging({4, 8}, bf16);
    attention.query.values = {1};
    attention.scale = kLog2;
    attention.key.type = attention.value.type = type;
    attention.key.scales_mask = attention.value.scales_mask = 1 << 2;
    Problem problem = attention_problem(attention);
    problem.tensors[arg::scales(arg::key)] = holding({2}, {1, 2});
    problem.tensors[arg::scales(arg::value)] = holding({2}, {0.75, 0.1875});
    EXPECT_TRUE(solves(problem.expect({2}, 0.02)));
  }
}

// Its dst holds the weights.
Attention with_dropout(double p, data_type type) {
  Attention attention = dense_attention({2, 2, 1, 50, 72, 8, 72}, type);
  attention.query.values = {0};
  for_each_index({72, 72}, [&](const dims& at) { attention.value.values.push_back(at[0] == at[1] ? 1 : 0); });
  attention.dropout = p;
  attention.seeding = {5, 9};
  return attention;
}

class AttentionDropout : public AttentionTest {
 protected:
  // The same for every implementation.
  std::vector<bool> kept_by(const Problem& problem) const {
    std::vector<std::vector<bool>> all;
    for (const Results& results : results_of(problem)) {
      all.emplace_back(results.at(arg::dst).begin(), results.at(arg::dst).end());
      EXPECT_TRUE(all.back() == all.front());
    }
    return all.front();
  }
};
FUSEPRIM_INSTANTIATE_ON_EACH_ENGINE(AttentionDropout);

TEST_P(AttentionDropout, HasItsRate) {
  for (const double p : {0.02, 0.3, 0.5}) {
    const std::vector<bool> kept = kept_by(attention_problem(with_dropout(p, bf16)));
    const auto count = static_cast<double>(kept.size());
    const auto expect_rate = [&](double seen, double rate) {
      EXPECT_NEAR(seen / count, rate, 5 * std::sqrt(rate * (1 - rate) / count)) << p;
    };
    expect_rate(std::ranges::count(kept, false), p);
    // Neighbouring keys, words, queries and heads are independent.
    for (const size_t distance : {1, 32, 72, 50 * 72}) {
      double both = 0;
      for (size_t at = 0; at < kept.size(); ++at)
        both += !kept[at] && !kept[(at + distance) % kept.size()] ? 1 : 0;
      expect_rate(both, p * p);
    }
  }
}

TEST_P(AttentionDropout, DependsOnSeedAndOffsetAlone) {
  const std::vector<bool> kept = kept_by(attention_problem(with_dropout(0.5, f32)));
  Attention attention = with_dropout(0.5, bf16);
  attention.query.strides = {800, 8, 16, 1};
  EXPECT_TRUE(kept_by(attention_problem(attention, {attention.dst_sizes(), f32, {1, 2, 4, 200}}, {})) ==
              kept);

  attention.seeding = {1, 10};
  EXPECT_FALSE(kept_by(attention_problem(attention)) == kept);
  attention.seeding_at_runtime = at_runtime::both;
  Problem problem = attention_problem(attention);
  problem.tensors.at(arg::seed(arg::dst)).values = {4};
  problem.tensors.at(arg::offset(arg::dst)).values = {-1};
  EXPECT_TRUE(kept_by(problem) == kept);
}

TEST_P(AttentionDropout, OfEverythingGivesZeros) {
  for (const data_type type : {f32, bf16}) {
    Attention attention = averaging({1, 2}, type);
    attention.dropout = 1;
    EXPECT_TRUE(solves(attention_problem(attention).expect({0})));
    Problem backward = attention_backward_problem(attention);
    backward.tensors.at(arg::diff_dst).values = {3};
    EXPECT_TRUE(solves(backward.expect({0})));
  }
}

}  // namespace
}  // namespace fuseprim::test
