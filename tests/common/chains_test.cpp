// The post-ops reduce, dropout and restore, and pre-ops.
#include "common/primitives/normalization.hpp"
#include "common/primitives/primitives.hpp"
#include "common/primitives/softmax.hpp"
#include "harness/fixture.hpp"
#include "reference/random.hpp"

namespace fuseprim::test {
namespace {

using enum reduction_alg;
constexpr status kInvalid = status::invalid_argument;

class Chains : public OnEachEngine {
 protected:
  testing::AssertionResult refuses(std::initializer_list<std::string> parts, const Problem& problem) const {
    return fails(kInvalid, parts, [&] { problem.describe(engine_); });
  }
};
FUSEPRIM_INSTANTIATE_ON_EACH_ENGINE(Chains);

Problem copy_of(const Tensor& src) { return reorder_problem(src, {src.sizes, src.type}); }

// The published answers of Philox4x32-10.
TEST(Oracle, KnowsPhilox) {
  using Words = std::array<uint32_t, 4>;
  EXPECT_EQ(philox({}, {}), (Words{0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8}));
  EXPECT_EQ(philox({0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344}, {0xa4093822, 0x299f31d0}),
            (Words{0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1}));
}

TEST_P(Chains, ReduceAlongTheAxesThatTheOutputLacks) {
  EXPECT_TRUE(solves(copy_of(holding({2, 3}, {1, 2, 3, 4, 5, -6}))
                         .then_reduce(sum, {{3}}, {5, 7, -3})
                         .then_reduce(max, {{2, 1}}, {3, 5})
                         .then_reduce(min, {{}}, {-6})
                         .then_reduce(mean, {{2, 3}}, {1, 2, 3, 4, 5, -6})
                         .expect({1, 2, 3, 4, 5, -6})));
}

TEST_P(Chains, ReduceValuesBeforeTheyAreRounded) {
  EXPECT_TRUE(
      solves(reorder_problem(holding({300}, {257}), {{300}, bf16}).then_reduce(sum, {{}}, {300 * 257})));
}

TEST_P(Chains, SumSmallIntegersExactly) {
  EXPECT_TRUE(solves(copy_of(holding({200'001}, {255}, u8)).then_reduce(sum, {{}, s64}, {200'001 * 255})));
}

TEST_P(Chains, ReduceNothingToTheIdentity) {
  EXPECT_TRUE(solves(copy_of({{0, 2}}).then_reduce(sum, {{2}}, {0})));
  EXPECT_TRUE(refuses({"post-op 0", "max of no values"}, copy_of({{0, 2}}).then_reduce(max, {{2}})));
}

TEST_P(Chains, ReduceOverAllSourcesOfAConcat) {
  EXPECT_TRUE(solves(concat_problem(0, {holding({1, 2}, {1, 2}), holding({2, 2}, {3, 4, 5, 6})}, {{3, 2}})
                         .then_reduce(sum, {{2}}, {9, 12})
                         .then_reduce(sum, {{3, 1}}, {3, 7, 11})));
}

TEST_P(Chains, BranchIntoSeveralResults) {
  EXPECT_TRUE(solves(copy_of(holding({2}, {3, -4}))
                         .then_reduce(sum, {{}}, {-1})
                         .then({eltwise_alg::square})
                         .then_reduce(sum, {{}}, {25})
                         .then_restore(1)
                         .then({eltwise_alg::neg})
                         .expect({-3, 4})));
}

TEST_P(Chains, DropAllOrNothing) {
  EXPECT_TRUE(solves(copy_of(holding({3}, {1, 2, kNaN})).then_dropout(1, {}).expect({0})));
  EXPECT_TRUE(solves(copy_of(holding({2}, {1, 2})).then_dropout(0, {}).expect({1, 2})));
}

// The first words for the seed 0 are about 0.40, 0.88, 0.74 and 0.61 of 2^32.
TEST_P(Chains, DropByTheLogicalIndex) {
  for (const dims& strides : {dims{2, 1}, {1, 2}}) {
    EXPECT_TRUE(solves(reorder_problem(holding({2, 2}, {1}), {{2, 2}, f32, strides})
                           .then_dropout(0.75, {})
                           .expect({0, 4, 0, 0})));
  }
}

TEST_P(Chains, AddARunTimeOffsetToTheGivenOne) {
  Problem problem = copy_of(holding({4}, {1})).then_dropout(0.75, {.offset = 5}).expect({0, 4, 0, 0});
  problem.tensors[arg::offset(arg::post_op(0))] = holding({}, {-5}, s64);
  EXPECT_TRUE(solves(problem));
}

TEST_P(Chains, RunBeforeAnOperation) {
  EXPECT_TRUE(solves(reduction_problem(sum, 2, holding({2, 2}, {1, 2, 3, 4}), {{2}})
                         .then(binary_alg::mul, holding({2}, {10, 1}))
                         .then_store({{2, 2}}, {10, 2, 30, 4})
                         .as_pre_ops(arg::src)
                         .then(binary_alg::add, 1)
                         .expect({13, 35})));
}

// Long rows are read several times, and must not meet their own sums.
TEST_P(Chains, AddToAResidualInPlace) {
  for (const dims& sizes : {dims{5, 64}, {2, 300'000}}) {
    Tensor residual{.sizes = sizes, .is_output = true, .store_id = arg::pre_op(1)};
    EXPECT_TRUE(solves(full_normalization({}, {sizes}, {sizes})
                           .then(binary_alg::add, std::move(residual))
                           .then_store({sizes})
                           .as_pre_ops(arg::src)));
  }
}

TEST_P(Chains, RefuseWhatHasNoMeaning) {
  const Tensor rows{{2, 3}};
  const Problem softmax = softmax_problem(softmax_alg::plain, -1, rows, rows);
  EXPECT_TRUE(refuses({"post-op 0", "[2]", "does not broadcast"}, copy_of(rows).then_reduce(sum, {{2}})));
  EXPECT_TRUE(refuses({"gives an index"}, copy_of(rows).then_reduce(argmax, {{3}})));
  EXPECT_TRUE(refuses({"p must be from 0 to 1", "1.5"}, copy_of(rows).then_dropout(1.5, {})));
  EXPECT_TRUE(refuses({"p must be from 0 to 1"}, copy_of(rows).then_dropout(kNaN, {})));
  EXPECT_TRUE(refuses({"restore names step 0"}, copy_of(rows).then_restore(0)));
  EXPECT_TRUE(refuses({"take pre-ops"}, copy_of(rows).then({eltwise_alg::neg}).as_pre_ops(arg::src)));
  EXPECT_TRUE(refuses({"pre-op 0", "only a post-op"}, Problem(softmax).then_sum().as_pre_ops(arg::src)));
  EXPECT_TRUE(refuses({"pre-op 0 operand", "does not broadcast to src"},
                      Problem(softmax).then(binary_alg::add, Tensor{{2}}).as_pre_ops(arg::src)));
}

TEST_P(Chains, KeepAnEarlyStoreFromALateOperand) {
  const Tensor rows{{2, 3}};
  const primitive softmax(softmax_problem(softmax_alg::plain, -1, rows, rows)
                              .then_store(rows)
                              .as_pre_ops(arg::src)
                              .then(binary_alg::add, rows)
                              .describe(engine_));
  const memory x(engine_, rows.desc());
  const memory shared(engine_, rows.desc());
  EXPECT_TRUE(fails(kInvalid, {"pre-op 0 operand is at the address of post-op 0 operand"}, [&] {
    softmax.execute(stream_,
                    {{arg::src, x}, {arg::dst, x}, {arg::pre_op(0), shared}, {arg::post_op(0), shared}});
  }));
}

}  // namespace
}  // namespace fuseprim::test
