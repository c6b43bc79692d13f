#include "common/primitives/indexed.hpp"

#include "harness/prepared.hpp"
#include "harness/settings.hpp"

namespace fuseprim::test {
namespace {

using enum scatter_alg;
constexpr Indexing kRows;
constexpr Indexing kAlongRows{indexing::elements, 1};

class Indexed : public OnEachEngine {
 protected:
  // An execution and a wait, one of which fails on a bad index.
  void run(const Prepared& prepared) const {
    prepared.execution.run(primitive(prepared.problem.describe(engine_)), stream_);
    stream_.wait();
  }
};
FUSEPRIM_INSTANTIATE_ON_EACH_ENGINE(Indexed);

TEST_P(Indexed, GathersSlicesAndElements) {
  const Tensor table = holding({3, 2}, {1, 2, 3, 4, 5, 6});
  EXPECT_TRUE(
      solves(gather_problem(kRows, table, holding({2}, {-1, 0}, s64), {{2, 2}}).expect({5, 6, 1, 2})));
  EXPECT_TRUE(solves(gather_problem({.axis = -1}, table, holding({}, {1}, s32), {{3}}).expect({2, 4, 6})));
  EXPECT_TRUE(solves(
      gather_problem(kAlongRows, table, holding({3, 1}, {1, 0, -1}, s64), {{3, 1}}).expect({2, 3, 6})));
  EXPECT_TRUE(solves(gather_problem(kRows, table, holding({2}, {2, 1}, s64), {{2, 2}})
                         .then(binary_alg::add, holding({2, 1}, {10, 20}))
                         .expect({15, 16, 23, 24})));
}

TEST_P(Indexed, GradientIsZeroAtThePaddingIndexAndWhereNothingWasTaken) {
  EXPECT_TRUE(solves(gather_gradient_problem(kRows, holding({3}, {1, 1, 3}, s64), holding({3}, {1}), {{4}}, 3)
                         .expect({0, 2, 0, 0})));
  EXPECT_TRUE(solves(gather_gradient_problem(kRows, {{0}, s64}, {{0, 2}}, {{3, 2}}).expect({0})));
}

TEST_P(Indexed, LastUpdateWinsAndNarrowSumsAreWide) {
  const Tensor indices = holding({4}, {2, 0, -1, 0}, s32);
  const Tensor updates = holding({4}, {1, 2, 3, 4});
  EXPECT_TRUE(solves(scatter_problem(assign, kRows, updates, indices, holding({3}, {9})).expect({4, 9, 3})));
  EXPECT_TRUE(solves(scatter_problem(add, kRows, updates, indices, holding({3}, {9})).expect({15, 9, 13})));
  EXPECT_TRUE(solves(
      scatter_problem(add, kRows, holding({}, {1}, bf16), holding({300}, {0}, s64), holding({2}, {4}, bf16))
          .expect({304, 4})));
  EXPECT_TRUE(solves(
      scatter_problem(assign, kRows, updates, indices, holding({3}, {9})).then_sum().expect({13, 9, 12})));
}

// Each length lies past a threshold of one engine: for reading a list, a tile of the sort, or a level of
// sums.
TEST_P(Indexed, TakesListsOfEachLengthAndSpread) {
  for (const Spread spread : {Spread::even, Spread::skewed, Spread::one_value}) {
    for (const dim length : {7, 40, 700, 2500}) {
      const Indexing rows{.spread = spread};
      const Tensor updates{{length, 40}, bf16};
      const Tensor indices{{length}, s64};
      EXPECT_TRUE(solves(gather_gradient_problem(rows, indices, updates, {{300, 40}, bf16}, 0)));
      const Indexing along{indexing::elements, 1, spread};
      for (const scatter_alg alg : {assign, add}) {
        EXPECT_TRUE(solves(scatter_problem(alg, rows, updates, indices, {{300, 40}, f16})));
        EXPECT_TRUE(solves(scatter_problem(alg, along, {{3, length}}, {{3, length}, s32}, {{3, 90}, f16})));
        EXPECT_TRUE(solves(scatter_problem(alg, along, {{3, length}}, {{3, length}, s32}, {{3, 9000}, f16})));
      }
    }
  }
}

TEST_P(Indexed, TakesLongListsAndLongAxes) {
  const Indexing skewed{.spread = Spread::skewed};
  EXPECT_TRUE(solves(scatter_problem(add, skewed, {{150, 512}, bf16}, {{150}, s32}, {{60, 512}, bf16})));
  EXPECT_TRUE(solves(scatter_problem(add, skewed, {{70'000}}, {{70'000}, s32}, {{70'000}, bf16})));
  EXPECT_TRUE(solves(scatter_problem(assign, skewed, {{900}}, {{900}, s64}, {{300'000}, bf16})));
  EXPECT_TRUE(solves(scatter_problem(assign, skewed, {{90, 256}, bf16}, {{90}, s64}, {{50, 256}, f8_e4m3})));
  EXPECT_TRUE(solves(gather_gradient_problem(skewed, {{600}, s64}, {{600, 4}}, {{70, 4}}).then_sum()));
}

TEST_P(Indexed, MovesBitsUnchanged) {
  const std::vector<uint16_t> bits{0x7f81, 0xffff, 0x8000, 0x0001};
  const memory table(engine_, {{4}, bf16});
  const memory indices(engine_, {{4}, s32});
  const memory taken(engine_, {{4}, bf16});
  table.write(stream_, bits);
  indices.write(stream_, std::vector<int32_t>{3, 2, 1, 0});
  primitive(primitive_desc::gather(engine_, indexing::slices, 0, table.desc(), indices.desc(), taken.desc()))
      .execute(stream_, {{arg::src, table}, {arg::indices, indices}, {arg::dst, taken}});
  EXPECT_EQ(taken.read<uint16_t>(stream_), std::vector(bits.rbegin(), bits.rend()));
  table.write(stream_, std::vector<uint16_t>(4));
  primitive(primitive_desc::scatter(engine_, assign, indexing::slices, 0, taken.desc(), indices.desc(),
                                    table.desc()))
      .execute(stream_, {{arg::src, taken}, {arg::indices, indices}, {arg::dst, table}});
  EXPECT_EQ(table.read<uint16_t>(stream_), bits);
}

TEST_P(Indexed, ScatterNeedsNothingThatGrowsWithDst) {
  primitive_attr attr;
  attr.set_scratchpad_mode(scratchpad_mode::user);
  for (const scatter_alg alg : {assign, add}) {
    const auto desc = primitive_desc::scatter(engine_, alg, indexing::slices, 0, {{5000}, f32}, {{5000}, s64},
                                              {{dim{1} << 40}, bf16}, attr);
    EXPECT_LT(desc.scratchpad_size(), size_t{8} << 20);
  }
}

// It needs 2 GB on the engine.
TEST_P(Indexed, ReachesPastTwoToThe31) {
  if (setting("FUSEPRIM_TEST_LARGE", 0) == 0) GTEST_SKIP() << "FUSEPRIM_TEST_LARGE is not 1";
  constexpr dim kSize = (dim{1} << 31) + (1 << 20);
  constexpr dim kCount = 6000;
  // Pairs of equal indices, some of which differ from others only in their top bit.
  std::vector<int64_t> places(kCount);
  for (dim each = 0; each < kCount; ++each) places[each] = each / 4 * 512 + (each % 2 << 31);
  const memory table(engine_, {{kSize}, s8});
  const memory indices(engine_, {{kCount}, s64});
  const memory updates(engine_, {{kCount}, s8});
  const memory taken(engine_, {{kCount}, s8});
  indices.write(stream_, places);
  const auto repeated = [](std::array<int8_t, 4> four) {
    std::vector<int8_t> values(kCount);
    for (dim each = 0; each < kCount; ++each) values[each] = four[each % 4];
    return values;
  };
  updates.write(stream_, repeated({1, 2, 4, 8}));
  const auto gathered = [&] {
    primitive(
        primitive_desc::gather(engine_, indexing::slices, 0, table.desc(), indices.desc(), taken.desc()))
        .execute(stream_, {{arg::src, table}, {arg::indices, indices}, {arg::dst, taken}});
    return taken.read<int8_t>(stream_);
  };
  for (const scatter_alg alg : {assign, add}) {
    primitive(primitive_desc::scatter(engine_, alg, indexing::slices, 0, updates.desc(), indices.desc(),
                                      table.desc()))
        .execute(stream_, {{arg::src, updates}, {arg::indices, indices}, {arg::dst, table}});
    EXPECT_EQ(gathered(), alg == assign ? repeated({4, 8, 4, 8}) : repeated({9, 18, 9, 18}));
  }
  primitive(primitive_desc::gather_backward(engine_, indexing::slices, 0, {}, indices.desc(), updates.desc(),
                                            table.desc()))
      .execute(stream_, {{arg::indices, indices}, {arg::diff_dst, updates}, {arg::diff_src, table}});
  EXPECT_EQ(gathered(), repeated({5, 10, 5, 10}));
}

TEST_P(Indexed, FailsOnABadIndexAndGoesOn) {
  for (const auto& [bad, length] :
       {std::pair<dim, dim>{5, 3}, {-6, 3000}, {dim{1} << 32, 100}, {INT64_MIN, 3}}) {
    std::vector<Real> values(length, 1);
    values[length / 2] = bad;
    const Tensor indices = holding({length}, values, s64);
    const Tensor table{{5, 32}};
    const Tensor selected{{length, 32}};
    for (const auto& [name, problem] :
         {std::pair{"gather", gather_problem(kRows, table, indices, selected)},
          {"gather_backward", gather_gradient_problem(kRows, indices, selected, table)},
          {"scatter", scatter_problem(assign, kRows, selected, indices, table)},
          {"scatter", scatter_problem(add, kRows, selected, indices, table)}}) {
      const Prepared prepared(engine_, stream_, problem, problem.describe(engine_));
      EXPECT_TRUE(fails(status::invalid_argument, {name, std::to_string(bad) + " in indices", "-5 to 4"},
                        [&] { run(prepared); }));
      EXPECT_EQ(prepared.execution.damage(stream_), "");
      const Buffer& before = prepared.buffers.at(problem.output_id);
      std::vector<std::byte> after = prepared.execution.output(stream_, problem.output_id).bytes;
      // Only CUDA may have written the elements, and nothing the guard bands.
      if (GetParam() == engine_kind::cuda) {
        std::copy_n(before.bytes.begin() + before.origin(), product_of(before.tensor().sizes) * sizeof(float),
                    after.begin() + before.origin());
      }
      EXPECT_TRUE(after == before.bytes);
    }
  }
  EXPECT_TRUE(solves(gather_problem(kRows, {{5, 32}}, {{3}, s64}, {{3, 32}})));
}

TEST_P(Indexed, RefusesWhatBreaksARule) {
  const auto refuses = [&](const Problem& problem, const std::string& part,
                           status wanted = status::invalid_argument) {
    return fails(wanted, {part}, [&] { problem.describe(engine_); });
  };
  const Tensor table{{5, 2}};
  const Tensor indices{{3}, s64};
  const Tensor selected{{3, 2}};
  EXPECT_TRUE(
      refuses(gather_problem(kRows, table, {{3}, u8}, selected), "s32 or s64", status::unimplemented));
  EXPECT_TRUE(refuses(gather_problem(kRows, table, indices, {{2, 3}}), "must have the dims [3, 2]"));
  EXPECT_TRUE(refuses(gather_problem(kAlongRows, table, indices, selected), "must have the rank of src"));
  EXPECT_TRUE(
      refuses(gather_problem(kAlongRows, table, {{3, 1}, s64}, selected), "do not broadcast together"));
  EXPECT_TRUE(refuses(gather_problem(kRows, {{0, 2}}, indices, selected), "no index is in range"));
  EXPECT_TRUE(refuses(gather_gradient_problem(kRows, indices, selected, table, 5), "padding index 5"));
  EXPECT_TRUE(refuses(scatter_problem(add, kRows, {{2, 2}}, indices, table), "does not broadcast to [3, 2]"));
  EXPECT_TRUE(
      refuses(scatter_problem(add, kRows, {}, {dims(FUSEPRIM_MAX_NDIMS, 1), s64}, table), "the most is"));
  EXPECT_TRUE(refuses(
      scatter_problem(add, kRows, selected, indices, {.sizes = {5, 2}, .type = s8, .has_zero_point = true}),
      "no zero point"));
  EXPECT_TRUE(fails(status::invalid_argument, {"axis 2 is outside src [5, 2]"}, [&] {
    primitive_desc::gather(engine_, indexing::slices, 2, table.desc(), indices.desc(), selected.desc());
  }));
}

}  // namespace
}  // namespace fuseprim::test
