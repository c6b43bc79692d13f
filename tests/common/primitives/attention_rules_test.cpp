// What attention refuses, and how it says so.
#include "common/primitives/attention_fixture.hpp"

namespace fuseprim::test {
namespace {

constexpr status kInvalid = status::invalid_argument;
constexpr status kAbsent = status::unimplemented;

Attention valid() { return dense_attention({2, 4, 2, 3, 5, 8}); }

Problem with(int id, const Tensor& tensor, bool backward = false, const Attention& attention = valid()) {
  Problem problem = backward ? attention_backward_problem(attention) : attention_problem(attention);
  problem.tensors[id] = tensor;
  return problem;
}

class AttentionRule : public AttentionTest {
 protected:
  testing::AssertionResult refuses_params(std::initializer_list<std::string> parts,
                                          const attention_params& params) const {
    const memory_desc x({1, 1, 4, 8}, f32);
    return fails(kInvalid, parts,
                 [&] { primitive_desc::attention(engine_, 1, params, x, x, x, {}, {}, x, {}); });
  }

  // Runs with one bad value in an input. Only CUDA may write elements, and nothing their surroundings.
  void expect_bad_index(const Problem& problem, int id, const dims& at, dim bad,
                        const std::string& name) const {
    Buffers buffers = filled_buffers(problem, Fill::dense, 1);
    Buffer& indices = buffers.at(id);
    indices.set(at, bad);
    for (const primitive& candidate : candidates_for(engine_, problem)) {
      SCOPED_TRACE(candidate.desc().plan());
      const Execution execution(engine_, stream_, problem, candidate.desc(), buffers);
      EXPECT_TRUE(
          fails(kInvalid, {"attention", std::to_string(bad) + " in " + name, "out of the range"}, [&] {
            execution.run(candidate, stream_);
            stream_.wait();
          }));
      EXPECT_EQ(execution.damage(stream_), "");
      for (const auto& [output, before] : buffers) {
        if (!problem.writes(output)) continue;
        std::vector<std::byte> after = execution.output(stream_, output).bytes;
        if (GetParam() == engine_kind::cuda) {
          std::copy_n(before.bytes.begin() + before.origin(),
                      product_of(before.tensor().sizes) * size_of(before.tensor().type),
                      after.begin() + before.origin());
        }
        EXPECT_TRUE(after == before.bytes) << output;
      }
    }
  }
};
FUSEPRIM_INSTANTIATE_ON_EACH_ENGINE(AttentionRule);

TEST_P(AttentionRule, Tensors) {
  EXPECT_TRUE(refuses(kInvalid, {"query", "4 dims", "[4, 3, 8]"}, with(arg::query, {{4, 3, 8}})));
  EXPECT_TRUE(refuses(kInvalid, {"batch of 1", "of 2"}, with(arg::query, {{1, 4, 3, 8}})));
  EXPECT_TRUE(refuses(kInvalid, {"depth of 8", "of 7"}, with(arg::key, {{2, 2, 5, 7}})));
  EXPECT_TRUE(refuses(kInvalid, {"3 heads must divide", "4"}, with(arg::key, {{2, 3, 5, 8}})));
  EXPECT_TRUE(refuses(kInvalid, {"0 heads must divide"}, with(arg::key, {{2, 0, 5, 8}})));
  EXPECT_TRUE(refuses(kInvalid, {"value [2, 2, 6, 8]", "length"}, with(arg::value, {{2, 2, 6, 8}})));
  EXPECT_TRUE(refuses(kInvalid, {"mask [5, 3]", "[2, 4, 3, 5]"}, with(arg::mask, {{5, 3}})));
  EXPECT_TRUE(refuses(kInvalid, {"lengths", "[2]", "[3]"}, with(arg::key_lengths, {{3}, s32})));
  EXPECT_TRUE(refuses(kInvalid, {"dst", "[2, 4, 3, 8]"}, with(arg::dst, {{2, 4, 3, 9}})));
  EXPECT_TRUE(refuses(kInvalid, {"[2, 4, 3]", "[2, 4]"}, with(arg::log_sum_exp, {{2, 4}})));
  EXPECT_TRUE(refuses(kInvalid, {"diff_key", "[2, 2, 5, 8]"}, with(arg::diff_key, {{2, 4, 5, 8}}, true)));
  EXPECT_TRUE(refuses(kInvalid, {"diff_value", "overlaps"},
                      with(arg::diff_value, {{2, 2, 5, 8}, f32, {0, 40, 8, 1}}, true)));
  Attention unscaled = valid();
  unscaled.scale = kNaN;
  EXPECT_TRUE(refuses(kInvalid, {"scale must be finite"}, attention_problem(unscaled)));

  EXPECT_TRUE(refuses(kAbsent, {"key", "s32"}, with(arg::key, {{2, 2, 5, 8}, s32})));
  EXPECT_TRUE(refuses(kAbsent, {"mask", "u8"}, with(arg::mask, {{5}, u8})));
  EXPECT_TRUE(refuses(kAbsent, {"s32 or s64", "f32"}, with(arg::key_lengths, {{2}})));
  EXPECT_TRUE(refuses(kAbsent, {"f32 or f64", "bf16"}, with(arg::log_sum_exp, {{2, 4, 3}, bf16})));
}

TEST_P(AttentionRule, Numbers) {
  EXPECT_TRUE(refuses_params({"softcap", "got -1"}, {.softcap = -1}));
  EXPECT_TRUE(refuses_params({"softcap", "2^30"}, {.softcap = kInfinity}));
  EXPECT_TRUE(refuses_params({"softcap", "2^-30"}, {.softcap = 1e-20}));
  for (const double p : {-0.1, 1.5, kNaN})
    EXPECT_TRUE(refuses_params({"p must be from 0 to 1"}, {.dropout_p = p}));
  EXPECT_TRUE(refuses_params({"window_left is 3", "none"}, {.window_left = 3}));
  EXPECT_TRUE(
      refuses_params({"window_right is 2", "left"}, {.window_sides = window_sides::left, .window_right = 2}));
  EXPECT_TRUE(refuses_params({"window_left must not be negative", "-1"},
                             {.window_sides = window_sides::both, .window_left = -1}));
  // NOLINTBEGIN(clang-analyzer-optin.core.EnumCastOutOfRange)
  EXPECT_TRUE(refuses_params({"7"}, {.causal = static_cast<causal>(7)}));
  EXPECT_TRUE(refuses_params({"7"}, {.window_sides = static_cast<window_sides>(7)}));
  EXPECT_TRUE(refuses_params({"7"}, {.dropout_at_runtime = static_cast<at_runtime>(7)}));
  // NOLINTEND(clang-analyzer-optin.core.EnumCastOutOfRange)
}

TEST_P(AttentionRule, SlopesSinksAndTheirGradients) {
  EXPECT_TRUE(refuses(kInvalid, {"slopes [3]", "heads [2, 4]"}, with(arg::slopes, {{3}})));
  EXPECT_TRUE(refuses(kInvalid, {"sinks [4, 2]", "heads [2, 4]"}, with(arg::sinks, {{4, 2}})));
  EXPECT_TRUE(refuses(kAbsent, {"sinks", "s32"}, with(arg::sinks, {{4}, s32})));
  EXPECT_TRUE(refuses(kInvalid, {"diff_mask needs mask"}, with(arg::diff_mask, {{5}}, true)));
  EXPECT_TRUE(refuses(kInvalid, {"diff_slopes needs slopes"}, with(arg::diff_slopes, {{4}}, true)));
  EXPECT_TRUE(refuses(kInvalid, {"diff_sinks needs sinks"}, with(arg::diff_sinks, {{4}}, true)));
  Attention attention = valid();
  attention.mask = Tensor{{5}, boolean};
  attention.sinks = Tensor{{4}};
  EXPECT_TRUE(refuses(kAbsent, {"mask", "bool"}, with(arg::diff_mask, {{5}}, true, attention)));
  EXPECT_TRUE(refuses(kInvalid, {"diff_sinks", "[4]"}, with(arg::diff_sinks, {{2, 4}}, true, attention)));
  // One struct may serve both passes.
  EXPECT_EQ(with(arg::diff_sinks, {{4}}, false, attention).describe(engine_).args(),
            attention_problem(attention).describe(engine_).args());
}

TEST_P(AttentionRule, PackedSequences) {
  const Attention packed = valid().pack_queries(6, {2, 6}).pack_keys(9, {4, 9});
  const auto changed = [&](int id, const Tensor& tensor) { return with(id, tensor, false, packed); };
  EXPECT_TRUE(refuses(kInvalid, {"query", "3 dims [tokens"}, with(arg::query_ends, {{2}, s32})));
  EXPECT_TRUE(refuses(kInvalid, {"key", "3 dims [tokens"}, with(arg::key_ends, {{2}, s32})));
  EXPECT_TRUE(refuses(kInvalid, {"query_ends", "1 dim", "[2, 1]"}, changed(arg::query_ends, {{2, 1}, s32})));
  EXPECT_TRUE(refuses(kInvalid, {"key_ends", "1 dim", "[]"}, changed(arg::key_ends, {{}, s32})));
  EXPECT_TRUE(refuses(kInvalid, {"query_ends [2] has a batch of 2", "key_ends [3]"},
                      changed(arg::key_ends, {{3}, s32})));
  EXPECT_TRUE(refuses(kAbsent, {"query_ends", "s32 or s64"}, changed(arg::query_ends, {{2}})));
  EXPECT_TRUE(refuses(kInvalid, {"mask [2, 1, 6, 9]", "[1, 4, 6, 9]"}, changed(arg::mask, {{2, 1, 6, 9}})));
  EXPECT_TRUE(refuses(kInvalid, {"slopes [2, 4]", "[1, 4]"}, changed(arg::slopes, {{2, 4}})));
  EXPECT_TRUE(refuses(kInvalid, {"either packed or in pages"}, changed(arg::page_table, {{2, 1}, s32})));
}

TEST_P(AttentionRule, Caches) {
  const Attention paged = valid().page_keys(2);
  const auto changed = [&](int id, const Tensor& tensor) { return with(id, tensor, false, paged); };
  EXPECT_TRUE(refuses(kInvalid, {"key", "4 dims [pages"}, changed(arg::key, {{14, 2, 8}})));
  EXPECT_TRUE(refuses(kInvalid, {"page_table", "2 dims", "[6]"}, changed(arg::page_table, {{6}, s32})));
  EXPECT_TRUE(
      refuses(kInvalid, {"batch of 2", "page_table [3, 2] of 3"}, changed(arg::page_table, {{3, 2}, s32})));
  EXPECT_TRUE(refuses(kAbsent, {"page_table", "s32 or s64"}, changed(arg::page_table, {{2, 3}, u8})));
  Attention empty = paged;
  empty.key = empty.value = {{0, 2, 2, 8}};
  EXPECT_TRUE(refuses(kInvalid, {"[2, 3]", "has no page"}, attention_problem(empty)));
  EXPECT_TRUE(refuses(kAbsent, {"no gradient"}, attention_backward_problem(paged)));

  Tensor cache{{2, 2, 5, 8}, s8};
  EXPECT_TRUE(refuses(kAbsent, {"key", "s8"}, with(arg::key, cache, true)));
  EXPECT_TRUE(refuses(kAbsent, {"query", "s8"}, with(arg::query, {{2, 4, 3, 8}, s8})));
  cache.scales_mask = 1 << 3;
  EXPECT_TRUE(solves(with(arg::value, cache)));
  cache.scales_mask = 0;
  EXPECT_TRUE(refuses(kAbsent, {"no gradient"}, with(arg::value, cache, true)));
  cache.has_zero_point = true;
  EXPECT_TRUE(solves(with(arg::key, cache)));
}

TEST_P(AttentionRule, Summaries) {
  EXPECT_TRUE(refuses(kInvalid, {"summary needs the mask"}, with(arg::mask_summary, {{4}, s32})));
  Attention masked = valid();
  masked.mask = Tensor{{3, 5}, boolean};
  EXPECT_TRUE(refuses(kInvalid, {"the summary of mask", "[999]"},
                      with(arg::mask_summary, {{999}, s32}, false, masked)));
}

TEST_P(AttentionRule, ABadEndIsReported) {
  for (const data_type type : {f32, bf16}) {
    Attention attention = dense_attention({3, 2, 1, 1, 1, 16}, type, causal::bottom_right);
    attention.pack_queries(40, {10, 25, 40}).pack_keys(50, {20, 30, 50});
    attention.key_ends = holding({3}, {20, 30, 50}, s64);
    for (const Problem& problem : {attention_problem(attention), attention_backward_problem(attention)}) {
      expect_bad_index(problem, arg::query_ends, {2}, 41, "query_ends");
      expect_bad_index(problem, arg::query_ends, {0}, -1, "query_ends");
      expect_bad_index(problem, arg::key_ends, {1}, 19, "key_ends");
      expect_bad_index(problem, arg::key_ends, {2}, (dim{1} << 32) + 50, "key_ends");
      EXPECT_TRUE(solves(problem));
    }
  }
}

TEST_P(AttentionRule, ABadPageIsReported) {
  for (const auto& [type, queries] : {std::pair(f32, 1), {bf16, 1}, {bf16, 40}}) {
    Problem problem = attention_problem(dense_attention({2, 2, 1, queries, 48, 16}, type).page_keys(16));
    problem.tensors.at(arg::page_table).type = s64;
    for (const dim bad : {dim{7}, dim{-1}, dim{1} << 32})
      expect_bad_index(problem, arg::page_table, {1, 2}, bad, "page_table");
    EXPECT_TRUE(solves(problem));
  }
}

TEST_P(AttentionRule, TheParamsOfRelease1StillServe) {
  struct {
    size_t struct_size = 16;
    fuseprim_causal_t causal = fuseprim_causal_top_left;
    int32_t reserved = 0;
    std::array<int64_t, 16> what_follows{-1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1};
  } const old;
  const Attention attention = dense_attention({1, 1, 1, 2, 3, 8}, f32, causal::top_left);
  const memory_desc query = attention.query.desc();
  const memory_desc key = attention.key.desc();
  fuseprim_primitive_desc_t desc = nullptr;
  check(fuseprim_attention_primitive_desc_create(
      &desc, engine_.get(), 1, reinterpret_cast<const fuseprim_attention_params_t*>(&old), query.get(),
      key.get(), key.get(), nullptr, nullptr, query.get(), nullptr, nullptr));
  const char* plan = nullptr;
  check(fuseprim_primitive_desc_get_plan(desc, &plan));
  EXPECT_EQ(
      plan,
      primitive_desc::attention(engine_, 1, {causal::top_left}, query, key, key, {}, {}, query, {}).plan());
  fuseprim_primitive_desc_destroy(desc);
}

}  // namespace
}  // namespace fuseprim::test
