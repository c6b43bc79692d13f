// Shapes on either side of the points where the CPU backend plans products differently.
#include "cpu/cpu_fixture.hpp"

namespace fuseprim::test {
namespace {

class CpuMatmul : public CpuTest {};

TEST_F(CpuMatmul, PackedWeightsServeOtherProducts) {
  constexpr dim kDepth = 70;
  constexpr dim kColumns = 100;
  for (const data_type type : {f32, bf16, s8}) {
    const memory_desc any = memory_desc::any({kDepth, kColumns}, type);
    const memory_desc layout =
        primitive_desc::matmul(engine_, {{64, kDepth}, type}, any, {}, {{64, kColumns}, f32})
            .desc_of(arg::weights);
    std::vector<float> by_column(kColumns);
    for (dim column = 0; column < kColumns; ++column) by_column[column] = static_cast<float>(column);
    const memory plain(engine_, {{kDepth, kColumns}, f32, {0, 1}}, by_column.data());
    const memory weights(engine_, layout);
    primitive(primitive_desc::reorder(engine_, plain.desc(), layout))
        .execute(stream_, {{arg::src, plain}, {arg::dst, weights}});

    for (const data_type src_type : {type, f32, f64}) {
      for (const dim rows : {1, 50}) {
        const memory src(engine_, {{rows, kDepth}, src_type});
        const memory dst(engine_, {{rows, kColumns}, f32});
        const auto negated = primitive_attr().set_post_ops(post_ops().append_eltwise(eltwise_alg::neg));
        primitive(primitive_desc::fill(engine_, -1, src.desc())).execute(stream_, {{arg::dst, src}});
        primitive(primitive_desc::matmul(engine_, src.desc(), layout, {}, dst.desc(), negated))
            .execute(stream_, {{arg::src, src}, {arg::weights, weights}, {arg::dst, dst}});
        const std::vector<float> results = dst.read<float>(stream_);
        for (size_t index = 0; index < results.size(); ++index)
          ASSERT_EQ(results[index], kDepth * by_column[index % kColumns]);
      }
    }
  }
}

TEST_F(CpuMatmul, ProductsSpanSeveralBlocks) {
  for (const data_type type : {f32, f64, bf16, s8}) {
    const data_type result = type == s8 ? s32 : type;
    EXPECT_TRUE(solves(product(1030, 270, 5, type, result).then(binary_alg::add, Tensor{{1030, 1}, result})));
    EXPECT_TRUE(solves(matmul_problem({{50, 400}, type}, packed({{400, 270}, type}), {{50, 270}, result})));
    EXPECT_TRUE(solves(matmul_problem({{3, 2100}, type}, column_major(2100, 270, type), {{3, 270}, result})));
    EXPECT_TRUE(solves(product(2, 2100, 70, type, result)));
    EXPECT_TRUE(solves(product(300, 1, 1100, type, result)));
    EXPECT_TRUE(solves(matmul_problem(column_major(13, 9000, type), {{9000, 17}, type}, {{13, 17}, result})));
  }
}

TEST_F(CpuMatmul, ProductsEndInRegistersOrTransposed) {
  const auto ending = [](Problem problem) {
    const Tensor dst = problem.output();
    return problem.then(binary_alg::mul, Tensor{{dst.sizes[0], 1}})
        .then(binary_alg::add, dst)
        .then({eltwise_alg::relu});
  };
  for (const dim m : {1, 17, 71, 140}) {
    const Tensor src{{m, 1100}};
    for (const Tensor& weights :
         {Tensor{{1100, 259}}, packed({{1100, 259}}), column_major(1100, 259), Tensor{{1100, 272}}}) {
      const dim n = weights.sizes[1];
      EXPECT_TRUE(solves(ending(matmul_problem(src, weights, {{m, n}}, Tensor{{n}}))));
    }
  }
}

// Groups of 2 and 4 along K end anywhere, and one of two 8-bit operands of one type changes its signedness.
TEST_F(CpuMatmul, NarrowOperandsTakeEveryLayoutAndSignedness) {
  const std::vector<std::pair<data_type, data_type>> types{{bf16, bf16}, {s8, s8},   {u8, s8}, {s8, u8},
                                                           {u8, u8},     {f16, f16}, {f32, s8}};
  for (const auto& [src_type, type] : types) {
    const data_type result = src_type == s8 || src_type == u8 ? s32 : f32;
    for (const auto& [m, n, k] : {std::array<dim, 3>{1, 21, 283}, {7, 9, 70}, {14, 83, 5}, {70, 18, 35}}) {
      const Tensor by_rows{{k, n}, type};
      for (const Tensor& weights :
           {by_rows, column_major(k, n, type), packed(by_rows), Tensor{{k, n}, type, {2 * n, 2}}}) {
        for (const Tensor& src : {Tensor{{m, k}, src_type}, column_major(m, k, src_type)})
          EXPECT_TRUE(solves(matmul_problem(src, weights, {{m, n}, result})));
      }
    }
  }
}

TEST_F(CpuMatmul, OperandsThatBf16HoldsMayBeWidened) {
  EXPECT_TRUE(solves(matmul_problem({{130, 33}, bf16}, column_major(33, 70, s8), {{130, 70}})));
  EXPECT_TRUE(solves(product(130, 70, 33, f8_e4m3)));
}

TEST_F(CpuMatmul, FewRowsStreamLargeWeights) {
  for (const data_type type : {bf16, s8})
    EXPECT_TRUE(solves(product(2, 4115, 259, type, type == s8 ? s32 : f32)));
  EXPECT_TRUE(solves(matmul_problem({{4, 9}}, column_major(9, 30011), {{4, 30011}})));
}

TEST_F(CpuMatmul, ThinProductsTakeAnyDepth) {
  for (const data_type type : {f32, f64, bf16, s8}) {
    const data_type result = type == s8 ? s32 : type;
    for (const dim k : {2, 3, 17, 40}) EXPECT_TRUE(solves(product(2101, 1, k, type, result)));
    for (const dim n : {1, 5, 27}) EXPECT_TRUE(solves(product(2, n, 4001, type, result)));
  }
}

TEST_F(CpuMatmul, SmallMatricesGoInChunks) {
  const auto matrices = [](dim batch, dim heads, dim rows, dim columns, data_type type, bool is_transposed) {
    const dim size = rows * columns;
    return Tensor{{batch, heads, rows, columns},
                  type,
                  {heads * size, size, is_transposed ? 1 : columns, is_transposed ? rows : 1}};
  };
  for (const data_type type : {f32, f64, bf16, s8}) {
    for (const auto& [m, n, k] :
         {std::array<dim, 3>{3, 3, 3}, {1, 1, 9}, {9, 1, 20}, {7, 19, 2}, {13, 2, 5}}) {
      for (const bool is_transposed : {false, true}) {
        // The weights repeat along one batch axis, so the two do not merge.
        Problem problem = matmul_problem(matrices(67, 3, m, k, type, is_transposed),
                                         matrices(67, 1, k, n, type, !is_transposed),
                                         {{67, 3, m, n}, type == s8 ? s32 : type});
        if (is_transposed) problem.then(binary_alg::add, Tensor{{67, 1, 1, n}}).then_sum();
        EXPECT_EQ(problem.describe(engine_, "small").implementation(), "small");
        EXPECT_TRUE(solves(problem));
      }
    }
  }
}

TEST_F(CpuMatmul, NewSizesGenerateNoCodeWithoutAmx) {
  if (std::string(engine_.description()).find("AMX") != std::string::npos) GTEST_SKIP();
  for (const data_type type : {f32, bf16, f16, s8}) {
    for (dim size = 1; size < 3000; size += 97) {
      const Tensor weights{{384, size}, type};
      for (const Tensor& layout : {weights, packed(weights)}) {
        const Problem problem = matmul_problem({{3001 - size, 384}, type}, layout, {{3001 - size, size}});
        EXPECT_EQ(problem.describe(engine_).plan().find("oneDNN"), std::string::npos);
      }
    }
  }
}

}  // namespace
}  // namespace fuseprim::test
