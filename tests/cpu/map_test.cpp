// Shapes on either side of the points where the CPU backend plans maps differently.
#include <numeric>

#include "cpu/cpu_fixture.hpp"

namespace fuseprim::test {
namespace {

class CpuMap : public CpuTest {};

TEST_F(CpuMap, LargeResultsBypassTheCaches) {
  Tensor dst{{1600, 2003}, f64, {2011, 1}};
  dst.shift = 3;
  EXPECT_TRUE(solves(fill_problem(2, dst)));
  dst.sizes[0] = 800;
  EXPECT_TRUE(solves(reorder_problem(column_major(800, 2003, s8), dst)));
}

TEST_F(CpuMap, TransposesTakeEachElementSize) {
  for (const data_type type : {u8, bf16, f32, f64, c128}) {
    for (const dims& sizes : {dims{512, 300}, dims{3, 500}, dims{500, 3}, dims{17, 19}}) {
      EXPECT_TRUE(solves(reorder_problem(column_major(sizes[0], sizes[1], type), {sizes, type})));
    }
  }
}

TEST_F(CpuMap, LargeTransposesPassThroughABuffer) {
  EXPECT_TRUE(solves(reorder_problem(column_major(129, 8200, s32), {{129, 8200}, s32})));
  EXPECT_TRUE(
      solves(binary_problem(binary_alg::mul, column_major(701, 803, f64), {{803}}, {{701, 803}, s8})));
  EXPECT_TRUE(solves(
      binary_problem(binary_alg::sub, {{701, 803}, bf16}, column_major(701, 803, f64), {{701, 803}, bf16})));
}

// Listed values take one run where drawn ones take two. Their period divides no size.
Tensor listed(Tensor tensor) {
  tensor.values.resize(251);
  std::iota(tensor.values.begin(), tensor.values.end(), -125.5);
  return tensor;
}

TEST_F(CpuMap, StagesEitherSideOfATranspositionWithStores) {
  const Tensor columns = column_major(700, 750, f64);
  Tensor src = columns;
  src.is_output = true;
  src.store_id = arg::post_op(1);
  for (const data_type type : {f64, f16}) {
    EXPECT_TRUE(solves(reorder_problem(src, listed({columns.sizes, type}))
                           .then({eltwise_alg::neg})
                           .then_store(listed(columns))));
  }
  EXPECT_TRUE(solves(reorder_problem(listed(columns), {columns.sizes, f16}).then_store({columns.sizes, s8})));
}

TEST_F(CpuMap, StreamsStoresThatAreNotAlignedLikeDst) {
  const dims sizes{1201, 1310};
  EXPECT_TRUE(solves(reorder_problem(listed({sizes, f16}), {sizes, f64})
                         .then_store({.sizes = sizes, .type = s8, .strides = {1313, 1}, .shift = 3})));
}

TEST_F(CpuMap, ConvertsLongRowsWithoutTiles) {
  for (const Tensor& narrow :
       {Tensor{{5, 203}, bf16}, Tensor{{5, 203}, s8, {210, 1}}, Tensor{{3, 128}, f16, {0, 1}}}) {
    EXPECT_TRUE(solves(reorder_problem(narrow, {narrow.sizes})));
    EXPECT_TRUE(solves(reorder_problem({narrow.sizes, f64, {300, 1}}, {narrow.sizes, narrow.type})));
  }
}

TEST_F(CpuMap, ConvertsInPlaceBetweenTypesOfOneSize) {
  std::vector<int32_t> values(40);
  std::iota(values.begin(), values.end(), 0);
  const std::vector<float> expected(values.begin(), values.end());
  const memory src(engine_, {{40}, s32}, values.data());
  const memory dst(engine_, {{40}, f32}, values.data());
  primitive(primitive_desc::reorder(engine_, src.desc(), dst.desc()))
      .execute(stream_, {{arg::src, src}, {arg::dst, dst}});
  EXPECT_EQ(dst.read<float>(stream_), expected);
}

TEST_F(CpuMap, OneLoopTakesRowsLongerThanARegister) {
  for (const data_type type : {u8, f32, c64}) {
    const Tensor rows{.sizes = {2, 20011}, .type = type, .shift = 1};
    EXPECT_TRUE(solves(binary_problem(binary_alg::sub, rows, {{2, 1}, type}, rows)));
    EXPECT_TRUE(solves(binary_problem(binary_alg::mul, rows, rows, rows)));
  }
}

TEST_F(CpuMap, KernelsConvertHalvesAndMaskTheirEnds) {
  for (const dim columns : {1, 31, 65, 301, 1100}) {
    const Tensor brain{{19, columns}, bf16};
    const Tensor half{brain.sizes, f16, {columns + 3, 1}};
    EXPECT_TRUE(solves(binary_problem(binary_alg::sub, brain, half, {brain.sizes})));
    EXPECT_TRUE(solves(binary_problem(binary_alg::div, half, {{19, 1}, bf16}, brain)));
    EXPECT_TRUE(solves(reorder_problem(brain, half).then_store(brain).then({eltwise_alg::tanh}).then_sum()));
  }
}

TEST_F(CpuMap, OneOperationKeepsItsType) {
  for (const data_type type : {s8, u8, s32, bf16, f16, c64, c128}) {
    for (const binary_alg alg : kAll<binary_alg>) {
      if ((is_complex(type) && !row_of(alg).complex) || row_of(alg).bitwise) continue;
      const Tensor full{{37, 45}, type};
      const Tensor dst{full.sizes, row_of(alg).compares ? data_type::boolean : type};
      for (const Tensor& other : {full, Tensor{{1, 1}, type}, Tensor{{45}, type}, column_major(37, 45, type)})
        EXPECT_TRUE(solves(binary_problem(alg, full, other, dst)));
      // Some types hold these constants, and some do not.
      for (const double constant : {3.0, -2.0, 0.3, 257.0})
        EXPECT_TRUE(solves(reorder_problem(full, dst).then(alg, constant, operand_order::first)));
    }
  }
}

TEST_F(CpuMap, KernelsStepFromRowToRow) {
  for (const data_type type : {u8, s32, bf16, f32, f64, c128}) {
    const Tensor dense{{70, 101}, type};
    const Tensor pitched{dense.sizes, type, {110, 1}};
    for (const Tensor& other : {Tensor{{70, 1}, type}, Tensor{{101}, type}, Tensor{{1, 1}, type}, pitched})
      EXPECT_TRUE(solves(binary_problem(binary_alg::sub, dense, other, pitched)));
  }
  // Only the first row's exponent is a short one.
  EXPECT_TRUE(solves(binary_problem(binary_alg::pow, {{2, 101}}, holding({2, 1}, {2, 5}), {{2, 101}})));
}

TEST_F(CpuMap, ProductsOfS32Saturate) {
  EXPECT_TRUE(solves(binary_problem(binary_alg::mul, holding({5}, {65536, -65536, 65536, 46340, -65536}, s32),
                                    holding({5}, {32768, 32768, -32769, 46340, -65536}, s32), {{5}, s32})
                         .expect({2147483647, -2147483648, -2147483648, 2147395600, 2147483647})));
}

TEST_F(CpuMap, WholePowersAreExact) {
  EXPECT_TRUE(solves(binary_problem(binary_alg::pow, holding({4}, {3, -7, 4095, 11}),
                                    holding({4}, {15, 7, 2, 6}), {{4}, s32})
                         .expect({14348907, -823543, 16769025, 1771561})));
  EXPECT_TRUE(solves(reorder_problem(holding({2}, {-255, 11}), {{2}, s32})
                         .then(binary_alg::pow, 3)
                         .expect({-16581375, 1331})));
}

}  // namespace
}  // namespace fuseprim::test
