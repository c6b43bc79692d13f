// The post-op store.
#include "common/primitives/primitives.hpp"
#include "harness/fixture.hpp"
#include "harness/scratch_cache.hpp"

namespace fuseprim::test {
namespace {

class Store : public OnEachEngine {
 protected:
  testing::AssertionResult refuses(status wanted, std::initializer_list<std::string> parts,
                                   const Problem& problem) const {
    return fails(wanted, parts, [&] { problem.describe(engine_); });
  }
};
FUSEPRIM_INSTANTIATE_ON_EACH_ENGINE(Store);

// The input becomes the very same view as dst, or as the store with this id.
Tensor overwritten(Tensor input, int store_id = 0) {
  input.is_output = true;
  input.store_id = store_id;
  return input;
}

TEST_P(Store, WritesTSoFarWhichGoesOnUnrounded) {
  Problem problem = reorder_problem(holding({2, 2}, {1, 3, 600, -5}), {{2, 2}, s32})
                        .scale(0, {0.5})
                        .then_store({{2, 2}, u8, {1, 2}}, {0, 2, 255, 0})
                        .then(binary_alg::mul, 4.0)
                        .then_store({{2, 2}, c64, {-5, 2}}, {2, 0, 6, 0, 1200, 0, -10, 0});
  problem.output().has_zero_point = true;
  problem.tensors[arg::zero_point(arg::dst)] = holding({}, {100}, s32);
  EXPECT_TRUE(solves(problem.expect({102, 106, 1300, 90})));
}

TEST_P(Store, LeavesTheTypeOfTAlone) {
  // Through f32, it would fall on a tie of bf16.
  constexpr Real kOdd = 0x1p24 + 0x1p16 + 1;
  const Problem copy = reorder_problem(holding({1}, {kOdd}, s32), {{1}, s32}).expect({kOdd});
  EXPECT_TRUE(solves(Problem(copy).then_store({{1}, s8}, {127})));
  EXPECT_TRUE(solves(Problem(copy).then_store({{1}, f32}, {kOdd - 1})));
  EXPECT_TRUE(solves(Problem(copy).then_store({{1}, bf16}, {0x1p24 + 0x1p17})));
  EXPECT_TRUE(solves(Problem(copy).then_store({{1}, c128}, {kOdd, 0})));
  Problem third = reorder_problem(holding({1}, {1}), {{1}, f32}).then(binary_alg::div, 3.0);
  EXPECT_TRUE(solves(third.then_store({{1}, f64}, {1 / 3.0F}).expect({1 / 3.0F})));
}

TEST_P(Store, FillsAWholeChain) {
  for (const data_type type : {f32, c64}) {
    Problem copies = reorder_problem({{3, 37}, type}, {{3, 37}, type});
    Problem steps = copies;
    for (int index = 0; index < FUSEPRIM_MAX_POST_OPS; ++index) {
      const data_type stored_as =
          type == c64 ? (index % 3 == 0 ? c128 : c64) : kAllTypes[index % kAllTypes.size()];
      copies.then_store({{3, 37}, stored_as});
      index % 2 == 0 ? steps.then_store({{3, 37}, stored_as})
                     : steps.then(binary_alg::add, Tensor{{37}, type});
    }
    EXPECT_TRUE(solves(copies));
    EXPECT_TRUE(solves(steps));
  }
}

TEST_P(Store, SwapsTwoTensorsInPlace) {
  for (const Tensor& each : {Tensor{{4096}}, {{67}, bf16}, {{64}, c64}, {{40, 48}, s64, {1, 40}}}) {
    const Tensor other = overwritten(each, arg::post_op(0));
    EXPECT_TRUE(solves(reorder_problem(overwritten(each), each)
                           .then_store(each)
                           .then_select(holding({}, {0}, boolean), other)));
  }
}

TEST_P(Store, OverwritesASourceThatDstStillNeeds) {
  const Tensor x{{4096}};
  EXPECT_TRUE(solves(reorder_problem(overwritten(x, arg::post_op(2)), x)
                         .then_store(x)
                         .then({eltwise_alg::neg})
                         .then_store(x)
                         .then_sum()));
}

TEST_P(Store, TakesConstantsAndScalars) {
  const Tensor bytes{{5, 33}, s8};
  EXPECT_TRUE(solves(fill_problem(2.5, {{5, 33}}).then_store(bytes, {2}).expect({2.5})));
  EXPECT_TRUE(solves(fill_problem(holding({}, {3.5}), {{5, 33}}).then_store(bytes, {4}).expect({3.5})));
  EXPECT_TRUE(solves(reorder_problem(holding({}, {7}), {}).then_store({{}, f16}, {7}).expect({7})));
}

TEST_P(Store, TakesEmptyTensors) {
  EXPECT_TRUE(solves(reorder_problem({{3, 0}}, {{3, 0}}).then_store({{3, 0}, f16}).then_store({{3, 0}})));
}

TEST_P(Store, SpansTheSourcesOfAConcat) {
  const std::vector<Tensor> sources{holding({2, 1}, {1, 2}), {{2, 0}}, holding({2, 2}, {3, 4, 5, 6}, s8)};
  EXPECT_TRUE(solves(concat_problem(1, sources, {{2, 3}})
                         .then_store({{2, 3}, f16, {1, 2}}, {1, 3, 4, 2, 5, 6})
                         .then({eltwise_alg::neg})
                         .expect({-1, -3, -4, -2, -5, -6})));
}

TEST_P(Store, HasEitherLayoutInATransposition) {
  const Tensor rows{{192, 260}};
  const Tensor columns{rows.sizes, f32, {1, 192}};
  for (const Tensor& src : {rows, overwritten(columns, arg::post_op(1))}) {
    EXPECT_TRUE(solves(reorder_problem(src, rows)
                           .then_store({rows.sizes, bf16})
                           .then_store(columns)
                           .then({eltwise_alg::abs})
                           .then_store({rows.sizes, s8, columns.strides})));
  }
}

TEST_P(Store, IsMeasuredAndToldApartByItsLayout) {
  const ScratchCache cache;
  Problem problem = reorder_problem({{64, 64}, f32, {1, 64}}, {{64, 64}}).then_store({{64, 64}, f16});
  problem.tuning = tuning_mode::measure;
  EXPECT_TRUE(solves(problem));
  problem.tensors.at(arg::post_op(0)).strides = {1, 64};
  EXPECT_EQ(problem.describe(engine_).plan().find("measured earlier"), std::string::npos);
}

TEST_P(Store, RefusesAnOutputThatCannotHoldT) {
  const Problem copy = reorder_problem({{2, 3}}, {{2, 3}});
  constexpr status kInvalid = status::invalid_argument;
  EXPECT_TRUE(refuses(kInvalid, {"post-op 0", "[3]", "same dims"}, Problem(copy).then_store({{3}})));
  EXPECT_TRUE(
      refuses(kInvalid, {"post-op 0", "overlaps itself"}, Problem(copy).then_store({{2, 3}, f32, {0, 1}})));
  EXPECT_TRUE(refuses(kInvalid, {"post-op 0", "does not take"},
                      Problem(copy).then_store({.sizes = {2, 3}, .scales_mask = 0})));
  EXPECT_TRUE(refuses(status::unimplemented, {"complex", "stored as f32"},
                      reorder_problem({{2}, c64}, {{2}, c64}).then_store({{2}})));
}

TEST_P(Store, CannotGoWithAPackedDst) {
  const memory_desc plain({64, 64}, f32);
  const memory_desc chosen =
      primitive_desc::matmul(engine_, plain, memory_desc::any({64, 64}, f32), {}, plain)
          .desc_of(arg::weights);
  if (chosen.layout() != layout::packed) GTEST_SKIP() << "the engine does not pack these weights";
  const auto attr = primitive_attr().set_post_ops(post_ops().append_store(plain));
  EXPECT_TRUE(fails(status::invalid_argument, {"post-op 0", "packed dst"},
                    [&] { primitive_desc::reorder(engine_, plain, chosen, attr); }));
}

TEST_P(Store, SharesAnAddressOnlyWithTheSameViewOfAnInput) {
  const Tensor rows{{4, 4}};
  const primitive map(binary_problem(binary_alg::add, rows, {{4, 4}, f32, {1, 4}}, rows)
                          .then_store(rows)
                          .then_store(rows)
                          .describe(engine_));
  const auto refuses_sharing = [&](int other, const std::string& message) {
    std::map<int, memory> memories;
    for (const int id : map.desc().args()) memories[id] = memory(engine_, rows.desc());
    memories.at(arg::post_op(1)) = memories.at(other);
    std::vector<address_arg> addresses;
    addresses.reserve(memories.size());
    for (const auto& [id, each] : memories) addresses.push_back({id, each.address()});
    return fails(status::invalid_argument, {"post-op 1", "is at the address of", message},
                 [&] { map.execute_addresses(stream_, addresses); });
  };
  EXPECT_TRUE(refuses_sharing(arg::dst, "dst"));
  EXPECT_TRUE(refuses_sharing(arg::post_op(0), "post-op 0"));
  EXPECT_TRUE(refuses_sharing(arg::src1, "very same view"));
}

}  // namespace
}  // namespace fuseprim::test
