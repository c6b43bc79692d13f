#include "common/primitives/attention.hpp"

#include "gpu/kernel_families.hpp"
#include "gpu/planned_kernels.hpp"
#include "harness/random_tests.hpp"
#include "harness/settings.hpp"

namespace fuseprim::test {
namespace {

TEST_F(KernelFamilies, AttentionCompilesOn_cuda) {
  const Attention causal_rows = dense_attention({4, 32, 32, 4096, 4096, 128}, bf16, causal::top_left);
  expect_to_compile(attention_problem(causal_rows).then({eltwise_alg::tanh}), primitive_kind::attention);
  expect_to_compile(attention_backward_problem(causal_rows), primitive_kind::attention_backward);
}

TEST_F(KernelFamilies, AttentionsOptionsCompileOn_cuda) {
  Attention masked = dense_attention({2, 8, 2, 1024, 1024, 128}, bf16);
  masked.mask = Tensor{{1024, 1024}, boolean};
  expect_to_compile(attention_problem(masked), primitive_kind::attention);
  Attention packed = dense_attention({2, 8, 8, 1024, 1024, 64}, f16, causal::top_left);
  packed.pack_queries(2048, {1000, 2048}).pack_keys(2048, {1000, 2048}).dropout = 0.1;
  expect_to_compile(attention_backward_problem(packed), primitive_kind::attention_backward);
}

// Each leads one kernel down a path that small random problems seldom take.
class AttentionKernels : public HopperKernels {
 protected:
  // Shows runs of keys with gaps between them, which move along with the queries.
  static Tensor scattered_mask(dim queries, dim keys, data_type type, Real hidden) {
    Tensor mask{{queries, keys}, type};
    for_each_index(mask.sizes, [&](const dims& at) {
      const dim place = at[1] - at[0] / 2;
      const bool shows =
          (place > keys / 9 && place < keys / 8) || (place > keys * 7 / 8 && place < keys * 9 / 10);
      mask.values.push_back(!shows ? hidden : type == boolean ? 1 : at[1] % 5 == 0 ? 0.5 : 0);
    });
    return mask;
  }
};

TEST_F(AttentionKernels, AMaskHidesMoreStepsThanOneReadingCoversOn_cuda) {
  for (const auto& [type, hidden] : {std::pair<data_type, Real>(boolean, 0), {bf16, -largest(bf16)}}) {
    Attention attention = dense_attention({2, 2, 1, 3, 12000, 8}, bf16);
    attention.mask = scattered_mask(3, 12000, type, hidden);
    EXPECT_TRUE(solves_with("hopper", "mask_summary", attention_problem(attention)));
    EXPECT_TRUE(solves_with("decode", "splits", attention_problem(attention)));
  }
}

TEST_F(AttentionKernels, KeysWalkOverRowsThatAMaskHidesOn_cuda) {
  Attention attention = dense_attention({1, 3, 1, 1800, 40, 8}, f16);
  attention.mask = scattered_mask(40, 1800, f16, -kInfinity);
  attention.mask->sizes = {1800, 40};
  attention.mask->strides = {40, 1};
  attention.gradients = {arg::diff_mask};
  for (const char* name : {"hopper", "flash"})
    EXPECT_TRUE(solves_with(name, "diff_mask", attention_backward_problem(attention)));
}

TEST_F(AttentionKernels, FewRowsSplitTheKeysOfTheirGradientOn_cuda) {
  Attention attention = dense_attention({1, 1, 1, 5, 700, 16}, bf16);
  attention.mask = Tensor{{5, 700}, f32};
  attention.slopes = attention.sinks = holding({1}, {0.01});
  attention.gradients = {arg::diff_slopes, arg::diff_sinks};
  for (const char* name : {"hopper", "flash", "tiled"})
    EXPECT_TRUE(solves_with(name, "partial sums", attention_backward_problem(attention)));
}

TEST_F(AttentionKernels, MoreSequencesThanLanesAreSearchedOn_cuda) {
  Attention attention = dense_attention({1, 2, 1, 150, 150, 8}, bf16, causal::top_left);
  std::vector<Real> ends;
  for (int sequence = 1; sequence <= 70; ++sequence) ends.push_back(std::floor(sequence * sequence / 35.0));
  attention.pack_queries(150, ends).pack_keys(150, ends).dropout = 0.1;
  EXPECT_TRUE(solves_with("hopper", "hopper_attention", attention_backward_problem(attention)));
}

TEST_F(AttentionKernels, TmaBringsAStepFromSeveralPagesOn_cuda) {
  Attention attention = dense_attention({3, 4, 1, 20, 300, 72}, bf16, causal::bottom_right);
  attention.page_keys(24).left = 150;
  EXPECT_TRUE(solves_with("hopper", "hopper_attention", attention_problem(attention)));
}

TEST_F(AttentionKernels, CachesOfEightBitsAreWidenedInRegistersOn_cuda) {
  for (const auto& [query, cache] : {std::pair(bf16, f8_e4m3), {f16, s8}, {f16, f8_e5m2}}) {
    Attention attention = dense_attention({2, 4, 1, 3, 100, 48}, query, causal::bottom_right);
    attention.page_keys(16).scale = 0.01;
    attention.key.type = attention.value.type = cache;
    attention.key.scales_mask = attention.value.scales_mask = cache == f8_e5m2 ? 0 : 0b111;
    EXPECT_TRUE(solves_with("decode", "attention_flash", attention_problem(attention)));
  }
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
        const auto is_aligned = [](const auto& entry) {
          return entry.second.shift == 0 &&
                 std::ranges::none_of(entry.second.strides, [](dim s) { return s < 0; });
        };
        if (std::ranges::all_of(problem.tensors, is_aligned)) problem.promised_alignment = 16;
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
