// Sizes on either side of the points where quantized and grouped products are planned differently.
#include "common/primitives/matmul.hpp"
#include "cpu/cpu_fixture.hpp"

namespace fuseprim::test {
namespace {

class CpuWidening : public CpuTest {
 protected:
  // The baseline has no kernels that widen in registers.
  void expect_in_registers(const Problem& problem, const std::string& method = "in registers") {
    const bool has_kernels = std::string(engine_.description()).find("baseline") == std::string::npos;
    EXPECT_EQ(problem.describe(engine_).plan().find(method) != std::string::npos, has_kernels);
    EXPECT_TRUE(solves(problem));
  }
};

// With zero points, if the type takes them.
Tensor in_groups(const Tensor& tensor, const dims& groups, data_type scales = f16) {
  const dims counts = count_groups(tensor.sizes, groups);
  Quantization given{Tensor{counts, scales}, {}, groups};
  if (takes_zero_point(tensor.type)) given.zero_points = Tensor{counts, tensor.type};
  return with_quantization(tensor, given);
}

TEST_F(CpuWidening, FewRowsReadEachTypeInRegisters) {
  for (const data_type type : {u4, s4, f4_e2m1, u8, s8, f8_e4m3, f8_e5m2, bf16, f16, f32}) {
    for (const Tensor& layout : {column_major(290, 70, type), Tensor{{290, 70}, type}}) {
      for (const auto& [m, group] : {std::array<dim, 2>{1, 32}, {2, 290}, {7, 96}})
        expect_in_registers(matmul_problem({{m, 290}}, in_groups(layout, {group, 1}, e8m0), {{m, 70}}));
    }
  }
}

TEST_F(CpuWidening, GroupsOfWordsNeedNotDivideALoad) {
  for (const dim group : {24, 48, 96, 160, 248, 264}) {
    for (const dim m : {1, 5})
      expect_in_registers(
          matmul_problem({{m, 4200}}, in_groups(column_major(4200, 6, u4), {group, 1}), {{m, 6}}));
  }
}

TEST_F(CpuWidening, TheLastLoadOfWordsMayBePartial) {
  for (const dim k : {136, 184, 248, 576, 2072}) {
    for (const dim group : {8, 32, 128}) {
      for (const dim m : {1, 3})
        expect_in_registers(
            matmul_problem({{m, k}}, in_groups(column_major(k, 6, s4), {group, 1}), {{m, 6}}));
    }
  }
}

TEST_F(CpuWidening, Bf16RowsMeetWordsInPairs) {
  for (const data_type type : {u4, s4, f4_e2m1}) {
    for (const auto& [m, k, group] : {std::array<dim, 3>{1, 576, 32}, {2, 290, 128}, {7, 4200, 24}}) {
      const Tensor weights = in_groups(column_major(k, 6, type), {group, 1});
      expect_in_registers(matmul_problem({{m, k}, bf16}, weights, {{m, 6}}));
    }
  }
}

TEST_F(CpuWidening, ScalesOfEachRowOfTheWeightsGoOntoSrc) {
  const auto check = [&](dim m, const Tensor& weights, const dims& groups) {
    expect_in_registers(
        matmul_problem({{m, weights.sizes[0]}}, in_groups(weights, groups), {{m, weights.sizes[1]}}),
        "scales on src");
  };
  for (const data_type type : {u4, f4_e2m1, s8, f8_e4m3, bf16}) {
    for (const Tensor& layout : {column_major(290, 200, type), Tensor{{290, 200}, type}}) {
      check(1, layout, {1, 48});
      check(2, layout, {1, 200});
      check(7, layout, {3, 16});
    }
  }
  // Blocks that start within a group, and several steps along K.
  check(1, column_major(128, 1100, u4), {1, 48});
  check(5, {{20, 2200}, u8}, {1, 48});
  for (const Tensor& layout : {column_major(2200, 64, u4), Tensor{{2200, 64}, u4}}) check(3, layout, {1, 32});
}

TEST_F(CpuWidening, NarrowWeightsMayBeOnTheLeft) {
  for (const dim n : {1, 3})
    expect_in_registers(matmul_problem(in_groups({{70, 256}, u4}, {1, 32}), {{256, n}}, {{70, n}}));
}

TEST_F(CpuWidening, PackingPicksALayoutThatSuitsTheGroups) {
  for (const data_type type : {u4, s8, f8_e4m3}) {
    for (const dims& groups : {dims{16, 1}, dims{100, 1}, dims{1, 32}})
      expect_in_registers(
          matmul_problem({{1, 300}}, in_groups(packed({{300, 71}, type}), groups), {{1, 71}}));
  }
}

TEST_F(CpuWidening, OneRowStreamsPlainWeights) {
  for (const data_type type : {bf16, f16}) {
    for (const dim k : {96, 4128})
      EXPECT_TRUE(solves(matmul_problem({{1, k}}, column_major(k, 67, type), {{1, 67}})));
  }
}

TEST_F(CpuWidening, LongSumsTakeSeveralSteps) {
  for (const data_type type : {u4, s8}) {
    EXPECT_TRUE(
        solves(matmul_problem({{1, 33000}}, in_groups(column_major(33000, 5, type), {16, 1}), {{1, 5}})));
    for (const Tensor& layout : {column_major(2200, 66, type), Tensor{{2200, 66}, type}})
      EXPECT_TRUE(solves(matmul_problem({{5, 2200}, bf16}, in_groups(layout, {512, 1}), {{5, 66}})));
  }
  EXPECT_TRUE(solves(matmul_problem({{1, 4096}}, in_groups(column_major(4096, 70, u4), {8, 1}), {{1, 70}})));
}

TEST_F(CpuWidening, WideWeightsSpanSeveralBlocks) {
  EXPECT_TRUE(
      solves(matmul_problem({{2, 128}}, in_groups(column_major(128, 1100, u4), {32, 48}), {{2, 1100}})));
  EXPECT_TRUE(solves(matmul_problem({{1, 16}}, in_groups({{16, 8400}, u4}, {8, 1}), {{1, 8400}})));
  EXPECT_TRUE(solves(matmul_problem({{3, 70}}, in_groups(packed({{70, 600}, u8}), {70, 1}), {{3, 600}})));
}

TEST_F(CpuWidening, Bf16PanelsTakeGroupsOnBothSides) {
  for (const Tensor& layout :
       {column_major(550, 70, u4), Tensor{{550, 70}, s8}, Tensor{{550, 70}, f8_e4m3, {140, 2}}}) {
    const Tensor src = in_groups({{51, 550}, f8_e4m3}, {2, 128}, f32);
    EXPECT_TRUE(solves(matmul_problem(src, in_groups(layout, {64, 3}), {{51, 70}})));
  }
  EXPECT_TRUE(solves(matmul_problem({{35, 547}, bf16}, column_major(547, 65, s8), {{35, 65}})));
}

TEST_F(CpuWidening, ManyRowsSpanSeveralBlocks) {
  for (const data_type type : {bf16, f32, f64})
    EXPECT_TRUE(solves(matmul_problem({{390, 40}, type}, in_groups({{40, 260}, u4}, {32, 1}), {{390, 260}})));
}

TEST_F(CpuWidening, EachGroupTakesTheMethodForItsRows) {
  const Tensor ends = holding({5}, {1, 1, 9, 400, 470}, s32);
  const Tensor weights = in_groups({{5, 128, 20}, u4, {2560, 1, 128}}, {32, 1});
  EXPECT_TRUE(
      solves(grouped_matmul_problem({{480, 128}, bf16}, weights, ends, {{480, 20}}, Tensor{{5, 20}})));
  for (const data_type type : {bf16, f32}) {
    EXPECT_TRUE(
        solves(grouped_gradient_problem({{140, 250}, type}, {{140, 270}, type}, holding({2}, {3, 134}, s64),
                                        {{2, 250, 270}}, Tensor{{2, 270}})));
  }
}

}  // namespace
}  // namespace fuseprim::test
