// Attention and its gradient: random problems and known hard cases.
#include "common/primitives/attention_fixture.hpp"
#include "harness/random_tests.hpp"
#include "reference/formula.hpp"

namespace fuseprim::test {
namespace {

const bool kRegistered = add_random_tests({
    {"attention", primitive_kind::attention, random_attention, 1},
    {"attention_backward", primitive_kind::attention_backward, random_attention_backward, 1},
});

class AttentionCase : public AttentionTest {};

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

// The log-sum-exp has lost the logarithm of the sum to rounding.
TEST_P(AttentionCase, GradientUnderALargeFiniteMask) {
  for (const data_type type : {f32, bf16}) {
    for (const Real added : {-1e9L, -largest(f32)}) {
      Attention attention = dense_attention({1, 1, 1, 1, 4, 8}, type);
      attention.query.values = attention.key.values = {0};
      attention.mask = holding({4}, {added});
      Problem problem = attention_backward_problem(attention);
      problem.tensors.at(arg::diff_dst).values = {1};
      // What the engine's own forward pass saves must serve too.
      const Real saved = results_of(attention_problem(attention))[0].at(arg::log_sum_exp)[0];
      for (const Real log_sum_exp : {added, saved}) {
        problem.operation.adjust_inputs = nullptr;
        problem.tensors.at(arg::log_sum_exp).values = {log_sum_exp};
        for (const Results& results : results_of(problem)) {
          for (const Real value : results.at(arg::diff_value)) EXPECT_NEAR(value, 0.25, 1e-6) << added;
        }
      }
    }
  }
}

// As when the keys are spread over several devices.
TEST_P(AttentionCase, TheLogSumExpMayCoverOtherKeysToo) {
  Attention attention = dense_attention({1, 1, 1, 1, 4, 8}, bf16);
  attention.query.values = attention.key.values = {0};
  attention.mask = holding({4}, {-2});
  Problem problem = attention_backward_problem(attention);
  problem.operation.adjust_inputs = nullptr;
  problem.tensors.at(arg::diff_dst).values = {1};
  problem.tensors.at(arg::log_sum_exp).values = {std::log(8.0L) - 2};
  for (const Results& results : results_of(problem)) {
    for (const Real value : results.at(arg::diff_value)) EXPECT_EQ(value, 0.125);
  }
}

TEST_P(AttentionCase, HalfGradientsDoNotOverflowOnTheWay) {
  for (const dim depth : {8, 64}) {
    Attention attention = dense_attention({1, 1, 1, 1, 2, depth}, f16);
    attention.scale = 0.25;
    attention.query.values = {0};
    for (const Real sign : {1, -1}) {
      attention.key.values.insert(attention.key.values.end(), depth, sign / 64);
      attention.value.values.insert(attention.value.values.end(), depth, sign * 256);
    }
    Problem problem = attention_backward_problem(attention);
    problem.tensors.at(arg::diff_dst).values = {256};
    // Each diff_score is 32768 times the depth.
    EXPECT_TRUE(solves(problem.expect({256.0L * depth}, 0.5L * depth)));
  }
}

TEST_P(AttentionCase, ALaterValueDoesNotReachEarlierQueries) {
  for (const data_type type : {f32, bf16}) {
    Attention attention = averaging({1, 3, kNaN}, type, 3);
    attention.causal = causal::top_left;
    EXPECT_TRUE(solves(attention_problem(attention).expect({1, 2, kNaN})));
  }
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

FUSEPRIM_INSTANTIATE_ON_EACH_ENGINE(AttentionCase);

class HiddenAttention : public AttentionTest {
 protected:
  // Spoils one line of each input in turn. What that does not reach must keep its bits.
  void expect_the_same_bits(const Problem& problem, dim line) const {
    const Buffers clean = filled_buffers(problem, Fill::dense, 1);
    std::vector<std::pair<primitive, Results>> candidates;
    for (const primitive& each : candidates_for(engine_, problem))
      candidates.emplace_back(each, results_of(problem, clean, each));
    for (const int spoiled : {arg::query, arg::key, arg::value, arg::diff_dst}) {
      if (!clean.contains(spoiled)) continue;
      Buffers buffers = clean;
      Buffer& buffer = buffers.at(spoiled);
      for (const auto& [column, value] : {std::pair(1, kNaN), {4, kInfinity}})
        buffer.set({0, 0, line, column}, value);
      problem.operation.adjust_inputs(problem, buffers);
      const Results reached = where_reached(problem, buffers);
      for (const auto& [candidate, before] : candidates) {
        for (const auto& [id, after] : results_of(problem, buffers, candidate)) {
          EXPECT_EQ(wrong_values(reached.at(id), before.at(id), after), 0)
              << "of output " << id << " after a NaN in input " << spoiled << "\n"
              << candidate.desc().plan();
        }
      }
    }
  }

 private:
  // NaN where a result must be NaN, 1 where it may change, and otherwise 0.
  static Results where_reached(const Problem& problem, const Buffers& buffers) {
    const Inputs inputs(problem, buffers);
    Results reached;
    for (const auto& [id, tensor] : problem.tensors) {
      if (!problem.writes(id)) continue;
      const Reference reference =
          id == problem.output_id ? inputs.result(id) : problem.operation.side_outputs.at(id)(inputs);
      for_each_index(tensor.sizes, [&, &values = reached[id]](const dims& index) {
        const Range t = reference(index).real;
        values.push_back(!t.has_numbers() ? kNaN : t.is_finite() ? 0 : 1);
      });
      EXPECT_GT(2 * std::ranges::count(reached[id], 0), std::ssize(reached[id]));
    }
    return reached;
  }

  static dim wrong_values(const std::vector<Real>& reached, const std::vector<Real>& before,
                          const std::vector<Real>& after) {
    dim wrong = 0;
    for (size_t at = 0; at < reached.size(); ++at) {
      if (std::isnan(reached[at]) ? !std::isnan(after[at]) : reached[at] == 0 && after[at] != before[at])
        ++wrong;
    }
    return wrong;
  }
};

TEST_P(HiddenAttention, NaNOutsideTheWindowChangesNoBit) {
  for (const data_type type : {f32, bf16}) {
    Attention attention = dense_attention({1, 2, 1, 140, 140, 16}, type, causal::top_left);
    attention.left = 20;
    expect_the_same_bits(attention_problem(attention), 70);
    expect_the_same_bits(attention_backward_problem(attention), 70);
  }
}

TEST_P(HiddenAttention, NaNUnderTheMaskChangesNoBit) {
  for (const auto& [type, mask_type] : {std::pair(f32, boolean), {f16, f16}}) {
    Attention attention = dense_attention({1, 1, 1, 100, 100, 16}, type);
    attention.mask = Tensor{{100, 100}, mask_type};
    for_each_index({100, 100}, [&, is_bool = mask_type == boolean](const dims& at) {
      const bool shows = at[0] / 23 == at[1] / 23;
      attention.mask->values.push_back(shows ? 1 : is_bool ? 0 : -kInfinity);
    });
    expect_the_same_bits(attention_problem(attention), 50);
    expect_the_same_bits(attention_backward_problem(attention), 50);
  }
}

FUSEPRIM_INSTANTIATE_ON_EACH_ENGINE(HiddenAttention);

}  // namespace
}  // namespace fuseprim::test
