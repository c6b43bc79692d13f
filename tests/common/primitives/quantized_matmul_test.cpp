// Quantized products with their results worked out beforehand, and what they refuse.
#include "common/primitives/primitives.hpp"
#include "harness/fixture.hpp"

namespace fuseprim::test {
namespace {

class QuantizedMatmul : public OnEachEngine {};
FUSEPRIM_INSTANTIATE_ON_EACH_ENGINE(QuantizedMatmul);

Tensor by_columns(Tensor weights) {
  weights.strides = {1, weights.sizes[0]};
  return weights;
}

TEST_P(QuantizedMatmul, ScalesAPartialLastGroup) {
  for (const data_type type : {u4, s4, s8, f32}) {
    const Tensor weights =
        with_quantization(holding({3, 2}, {1, 4, 2, 5, 3, 6}, type), {holding({2, 1}, {1, 10}), {}, {2, 1}});
    EXPECT_TRUE(solves(matmul_problem(holding({1, 3}, {1}), weights, {{1, 2}}).expect({33, 69})));
  }
}

TEST_P(QuantizedMatmul, TakesGroupsOnBothSides) {
  const Tensor src = with_quantization(holding({1, 4}, {1, 2, 3, 4}, s8),
                                       {holding({2}, {1, 0.5}, bf16), holding({2}, {0, 2}, s8), {3}});
  const Tensor weights =
      with_quantization(holding({4, 1}, {9, 7, 0, 15}, u4),
                        {holding({2, 1}, {2, 4}, e8m0), holding({2, 1}, {8, 1}, u4), {2, 1}});
  // [1, 2, 3, 1] times [2, -2, -4, 56]
  EXPECT_TRUE(solves(matmul_problem(src, weights, {{1, 1}}).expect({42})));
}

TEST_P(QuantizedMatmul, ReadsEveryCodeInEveryPlace) {
  constexpr dim kSide = 64;
  std::vector<Real> identity(kSide + 1);
  identity[0] = 1;
  for (const data_type type : {s4, u4, f4_e2m1}) {
    std::vector<Real> codes;
    for (int code = 0; code < 17; ++code) {
      const auto bits = static_cast<std::byte>(code % 16);
      codes.push_back(decode(type, &bits));
    }
    const Tensor weights = holding({kSide, kSide}, codes, type);
    for (const dim rows : {dim{3}, kSide}) {
      for (const Tensor& layout : {weights, by_columns(weights)}) {
        EXPECT_TRUE(solves(
            matmul_problem(holding({rows, kSide}, identity, bf16), layout, {{rows, kSide}}).expect(codes)));
      }
    }
  }
}

// 13 (1 + 2^-10) has more bits than bf16 or f16, and 1 + 2^-12 more than either.
TEST_P(QuantizedMatmul, RoundsNeitherWeightsNorActivations) {
  constexpr dim kDepth = 128;
  const Real scale = 1 + 0x1p-10L;
  const Quantization scales{holding({4, 64}, {scale}, f16), {}, {32, 1}};
  const Tensor weights = with_quantization(holding({kDepth, 64}, {13}, u4), scales);
  for (const dim rows : {1, 70}) {
    for (const Tensor& layout : {weights, by_columns(weights)}) {
      for (const data_type type : {bf16, f16}) {
        EXPECT_TRUE(solves(matmul_problem(holding({rows, kDepth}, {1}, type), layout, {{rows, 64}})
                               .expect({kDepth * 13 * scale})));
      }
      EXPECT_TRUE(solves(matmul_problem(holding({rows, kDepth}, {1 + 0x1p-12}), layout, {{rows, 64}})));
    }
  }
}

TEST_P(QuantizedMatmul, KeepsANanScaleToItsColumn) {
  std::vector<Real> scales(64, 0x1p-127);
  std::vector<Real> expected(64, 64 * 6 * 0x1p-27);
  scales[5] = expected[5] = kNaN;
  const Tensor weights = with_quantization(by_columns(holding({64, 64}, {6}, f4_e2m1)),
                                           {holding({2, 64}, scales, e8m0), {}, {32, 1}});
  for (const dim rows : {1, 40})
    EXPECT_TRUE(
        solves(matmul_problem(holding({rows, 64}, {0x1p100}, bf16), weights, {{rows, 64}}).expect(expected)));
}

TEST_P(QuantizedMatmul, GatesWeightsWithScalesOfTheirOwn) {
  const Tensor elements = holding({4, 1}, {1, 2, 3, 4}, s4);
  Problem problem =
      gated(matmul_problem(holding({1, 4}, {1}),
                           with_quantization(elements, {holding({2, 1}, {1, 2}), {}, {2, 1}}), {{1, 1}}),
            {eltwise_alg::relu});
  problem.tensors[arg::up_weights] = with_quantization(elements, {{}, holding({2, 1}, {0, 5}, s8), {3, 1}});
  EXPECT_TRUE(solves(problem.expect({17 * 5})));
}

TEST_P(QuantizedMatmul, TakesWeightsThatWerePackedWithoutTheirGroups) {
  for (const auto& [src_type, type] : {std::pair(f32, u8), {s8, s8}, {bf16, bf16}, {bf16, f8_e4m3}}) {
    for (const dim rows : {3, 70}) {
      Tensor weights = with_quantization({{100, 136}, type}, {Tensor{{4, 136}, f16}, {}, {32, 1}});
      weights.any_layout = true;
      Problem problem = matmul_problem({{rows, 100}, src_type}, weights, {{rows, 136}});
      problem.operation.describe = [](const engine& on, const Problem& self, const primitive_attr& attr) {
        const memory_desc src = self.desc(arg::src);
        const memory_desc dst = self.desc(arg::dst);
        const primitive_desc plain = primitive_desc::matmul(on, src, self.desc(arg::weights), {}, dst);
        return primitive_desc::matmul(on, src, plain.desc_of(arg::weights), {}, dst, attr);
      };
      EXPECT_TRUE(solves(problem));
    }
  }
}

TEST_P(QuantizedMatmul, NamesWhatDoesNotFit) {
  const auto refuses = [&](status wanted, std::initializer_list<std::string> parts, const Tensor& weights,
                           const Quantization& given) {
    return fails(wanted, parts, [&] {
      matmul_problem({{2, 64}}, with_quantization(weights, given), {{2, 8}}).describe(engine_);
    });
  };
  const Tensor weights{{64, 8}, u4};
  const Tensor fitting{{2, 8}};
  constexpr status kInvalid = status::invalid_argument;
  EXPECT_TRUE(
      refuses(kInvalid, {"weights scales", "[8, 2]", "[2, 8]"}, weights, {Tensor{{8, 2}}, {}, {32, 1}}));
  EXPECT_TRUE(
      refuses(kInvalid, {"zero point", "[4, 8]", "[2, 8]"}, weights, {fitting, Tensor{{4, 8}, u4}, {32, 1}}));
  EXPECT_TRUE(refuses(kInvalid, {"[1, 32, 1]", "[64, 8]"}, weights, {fitting, {}, {1, 32, 1}}));
  EXPECT_TRUE(refuses(kInvalid, {"[0, 1]", "positive"}, weights, {fitting, {}, {0, 1}}));
  EXPECT_TRUE(refuses(kInvalid, {"f4_e2m1", "zero point"}, {{64, 8}, f4_e2m1}, {fitting, fitting, {32, 1}}));
  EXPECT_TRUE(refuses(status::unimplemented, {"weights", "s32"}, {{64, 8}, s32}, {fitting, {}, {32, 1}}));
}

}  // namespace
}  // namespace fuseprim::test
