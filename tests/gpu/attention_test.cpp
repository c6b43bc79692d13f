#include "common/primitives/attention.hpp"

#include "gpu/kernel_families.hpp"
#include "harness/random_tests.hpp"
#include "harness/settings.hpp"

namespace fuseprim::test {
namespace {

TEST_F(KernelFamilies, AttentionCompilesOn_cuda) {
  const Attention causal_rows = dense_attention({4, 32, 32, 4096, 4096, 128}, bf16, causal::top_left);
  expect_to_compile(attention_problem(causal_rows).then({eltwise_alg::tanh}), primitive_kind::attention);
  expect_to_compile(attention_backward_problem(causal_rows), primitive_kind::attention_backward);
}

class CudaAttention : public EngineTest {
 protected:
  void SetUp() override { open(engine_kind::cuda); }
};

TEST_F(CudaAttention, EnoughBlocksToFillTheDeviceTakeLargerTilesOn_cuda) {
  const Problem problem = attention_problem(dense_attention({3, 50, 50, 70, 66, 8}, bf16, causal::top_left));
  EXPECT_NE(problem.describe(engine_, "flash").plan().find("tiles of 128 x 64"), std::string::npos);
  EXPECT_TRUE(solves(problem));
}

TEST_F(CudaAttention, FewQueriesOverGigabytesOfKeysCompileOn_cuda) {
  Problem problem = attention_backward_problem(dense_attention({64, 32, 32, 32, 16384, 64}, bf16));
  problem.promised_alignment = 16;
  EXPECT_NO_THROW(primitive(problem.describe(engine_)));
}

// The maximum's rounding error must not reach the exponential.
TEST_F(CudaAttention, HugeEqualScoresAverageInWholeVectorsOn_cuda) {
  Attention attention = dense_attention({1, 1, 1, 2, 2, 8}, bf16);
  attention.query.values = {-1e30};
  attention.key.values = {1};
  attention.value.values = {1, 1, 1, 1, 1, 1, 1, 1, 2, 2, 2, 2, 2, 2, 2, 2};
  EXPECT_TRUE(solves(attention_problem(attention).expect(std::vector<Real>(16, 1.5))));
}

TEST_F(CudaAttention, CudnnNeedsNoLogSumExpOn_cuda) {
  const Attention attention = dense_attention({1, 2, 2, 70, 70, 64}, f16);
  const Problem problem = attention_problem(attention, {attention.dst_sizes(), f16}, std::nullopt);
  try {
    attention_problem(attention).describe(engine_, "cudnn");
  } catch (const error& absence) {
    GTEST_SKIP() << absence.what();
  }
  EXPECT_NO_THROW(problem.describe(engine_, "cudnn"));
  EXPECT_TRUE(solves(problem));
}

// Lines that TMA can read, which few random problems have. Some have many tiles for each
// multiprocessor, and some many steps for each tile.
Attention with_whole_vectors(Generator& draw, bool has_gradient) {
  const bool is_emulated = setting("FUSEPRIM_EMULATED_MULTIPROCESSORS", 0) != 0;
  const auto depth = [&] { return 8 * draw.between(1, draw.pick<dim>({1, 2, 2, 8, 16, 32})); };
  AttentionSizes sizes{.batch = draw.between(1, 3), .depth = depth()};
  sizes.value_depth = draw.chance(0.7) ? sizes.depth : depth();
  const dim group = draw.pick({1, 1, 1, 2, 3, 4, 7});
  sizes.key_heads = !is_emulated && draw.chance(0.4) ? draw.between(45, 150) : draw.between(1, 2);
  sizes.heads = sizes.key_heads * group;
  const dim scores = 1 + std::min<dim>(32 * max_elements(), 4'000'000) /
                             (sizes.batch * sizes.heads * (sizes.depth + sizes.value_depth));
  sizes.queries = draw.chance(0.2) ? 1 : 1 + std::llround(std::sqrt(scores) * std::exp(draw.uniform(-2, 2)));
  sizes.keys = std::min<dim>(1 + scores / sizes.queries, 3000);
  Attention attention =
      dense_attention(sizes, draw.pick({bf16, f16}), draw.among(causal::none, causal::bottom_right));
  attention.scale *= draw.pick({1.0, 1.0, 8.0, 8.0, -1.0});
  attention.poisons_hidden_lines = false;
  if (draw.chance(0.6)) return with_random_options(draw, std::move(attention), has_gradient);
  if (draw.chance(0.4)) attention.mask = random_mask(draw, attention.score_sizes(), attention.query.type);
  // Heads inside the lines, or one cache for the whole batch.
  if (draw.chance(0.3))
    attention.query.strides = {sizes.queries * sizes.heads * sizes.depth, sizes.depth,
                               sizes.heads * sizes.depth, 1};
  if (!attention.mask && draw.chance(0.3)) attention.key.strides[0] = attention.value.strides[0] = 0;
  return attention;
}

class AlignedAttention : public CudaAttention {
 protected:
  template <class MakeProblem>
  void expect_to_solve(const std::string& name, const MakeProblem& problem_of) const {
    uint64_t seed = first_seed();
    for (uint64_t left = setting("FUSEPRIM_TEST_PROBLEMS", 8); left > 0; --left, seed = Random(seed).bits()) {
      Generator draw(mix(seed, name), Style::tidy);
      Problem problem = problem_of(with_whole_vectors(draw, name == "backward"));
      if (draw.chance(0.3)) {
        problem = draw.with_attributes(problem, false);
      } else {
        problem.promised_alignment = 16;
      }
      EXPECT_EQ(find_fault(engine_, problem, seed), "") << "with FUSEPRIM_TEST_SEED=" << seed;
    }
  }
};

TEST_F(AlignedAttention, ForwardOn_cuda) {
  expect_to_solve("forward", [](const Attention& attention) { return attention_problem(attention); });
}
TEST_F(AlignedAttention, BackwardOn_cuda) { expect_to_solve("backward", attention_backward_problem); }

}  // namespace
}  // namespace fuseprim::test
