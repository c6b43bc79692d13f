// Broken rules get the right status and a message that names the cause, and leave outputs untouched.
#include <thread>

#include "common/primitives/primitives.hpp"
#include "harness/fixture.hpp"

namespace fuseprim::test {
namespace {

class Refusal : public OnEachEngine {
 protected:
  testing::AssertionResult invalid(std::initializer_list<std::string> parts, const Problem& problem) const {
    return fails(status::invalid_argument, parts, [&] { problem.describe(engine_); });
  }
  testing::AssertionResult unimplemented(std::initializer_list<std::string> parts,
                                         const Problem& problem) const {
    return fails(status::unimplemented, parts, [&] { problem.describe(engine_); });
  }
  bool is_supported(const Problem& problem) const {
    try {
      return static_cast<bool>(problem.describe(engine_));
    } catch (const error& failure) {
      EXPECT_EQ(failure.status(), status::unimplemented) << failure.what();
      return false;
    }
  }

  const Tensor matrix_{{8, 32}};
  const Problem product_ = matmul_problem({{8, 4}}, {{4, 32}}, matrix_);
};
FUSEPRIM_INSTANTIATE_ON_EACH_ENGINE(Refusal);

TEST_P(Refusal, CountsOutputScalesAtCreation) {
  EXPECT_TRUE(invalid({"matmul: output scales: mask 0b10 over dst [8, 32] needs 32 scales, got 31"},
                      Problem(product_).scale(0b10, std::vector(31, 1.0F))));
  EXPECT_TRUE(invalid({"0b100", "[8, 32]"}, Problem(product_).scale(0b100, {1})));
}

TEST_P(Refusal, NamesShapesThatDisagree) {
  EXPECT_TRUE(invalid({"reorder", "[32, 8]", "[8, 32]"}, reorder_problem({{32, 8}}, matrix_)));
  EXPECT_TRUE(invalid({"eltwise", "[32]"}, eltwise_problem({}, {{32}}, matrix_)));
  EXPECT_TRUE(invalid({"diff_dst", "[32]"}, gradient_problem({}, matrix_, {{32}}, matrix_)));
  EXPECT_TRUE(
      invalid({"binary", "[8]", "broadcast"}, binary_problem(binary_alg::add, matrix_, {{8}}, matrix_)));
  EXPECT_TRUE(invalid({"[32]", "[8, 32]"}, binary_problem(binary_alg::add, {{32}}, {{32}}, matrix_)));
  EXPECT_TRUE(invalid({"one element"}, fill_problem(Tensor{{2}}, matrix_)));
  EXPECT_TRUE(invalid({"concat", "16"}, concat_problem(1, {{{8, 16}}}, matrix_)));
  EXPECT_TRUE(invalid({"src 1", "[7, 16]"}, concat_problem(1, {{{8, 16}}, {{7, 16}}}, matrix_)));
  EXPECT_TRUE(invalid({"axis 2"}, concat_problem(2, {matrix_}, matrix_)));
  EXPECT_TRUE(
      invalid({"reduction", "[8, 1]", "[32]"}, reduction_problem(reduction_alg::sum, 0b10, matrix_, {{32}})));
  EXPECT_TRUE(invalid({"K = 4", "K = 5"}, matmul_problem({{8, 4}}, {{5, 32}}, matrix_)));
  EXPECT_TRUE(invalid({"batch"}, matmul_problem({{2, 8, 4}}, {{3, 4, 32}}, {{3, 8, 32}})));
  EXPECT_TRUE(invalid({"bias", "[8]"}, matmul_problem({{8, 4}}, {{4, 32}}, matrix_, Tensor{{8}})));
  EXPECT_TRUE(
      invalid({"post-op 0", "[2, 8, 32]"}, Problem(product_).then(binary_alg::add, Tensor{{2, 8, 32}})));
}

TEST_P(Refusal, NeedsADstThatDoesNotOverlapItself) {
  for (const dims& strides : {dims{0, 1}, dims{31, 1}, dims{3, 7}}) {
    EXPECT_TRUE(invalid({"overlaps"}, fill_problem(1, {{8, 32}, f32, strides})));
  }
  // Interleaved, but no two elements meet.
  EXPECT_TRUE(solves(fill_problem(1, {{3, 2}, f32, {2, 3}})));
}

TEST_P(Refusal, KeepsAttributesWhereTheyMeanSomething) {
  Problem problem = product_;

  problem.output().has_zero_point = true;
  EXPECT_TRUE(invalid({"f32", "zero point"}, problem));
  problem = product_;
  problem.tensors[arg::src].any_layout = true;
  EXPECT_TRUE(invalid({"src", "layout any"}, problem));
  problem = reduction_problem(reduction_alg::sum, 0b10, matrix_, {{8}});
  problem.tensors[arg::src].scales_mask = 0;
  EXPECT_TRUE(invalid({"src scales"}, problem));
  EXPECT_TRUE(invalid({"sum", "zero point"}, Problem(product_).then_sum(1, 3)));
}

TEST_P(Refusal, HasNoExtremeOfNothingOrOfTwoAxes) {
  EXPECT_TRUE(invalid({"max", "no values"}, reduction_problem(reduction_alg::max, 0b10, {{8, 0}}, {{8}})));
  EXPECT_TRUE(invalid({"one axis"}, reduction_problem(reduction_alg::argmax, 0b11, matrix_, {{}, s64})));
  EXPECT_TRUE(invalid({"argmax", "post-ops"},
                      reduction_problem(reduction_alg::argmax, 0b10, matrix_, {{8}, s64}).then_sum()));
}

TEST_P(Refusal, FollowsTheSupportTable) {
  for (const data_type type : kAllTypes) {
    SCOPED_TRACE(name_of(type));
    const Tensor given{matrix_.sizes, type};
    const bool is_factor =
        !is_complex(type) && (!is_integer(type) || (type != boolean && bits_of(type) <= 8));
    EXPECT_EQ(is_supported(matmul_problem({{8, 4}, type}, {{4, 32}}, matrix_)), is_factor);
    EXPECT_EQ(is_supported(matmul_problem({{8, 4}}, {{4, 32}, type}, matrix_)), is_factor);
    EXPECT_TRUE(is_supported(matmul_problem({{8, 4}}, {{4, 32}}, given, given)));
    EXPECT_EQ(is_supported(reorder_problem(given, matrix_)), !is_complex(type));
    EXPECT_EQ(is_supported(eltwise_problem({eltwise_alg::exp}, given, given)), !is_complex(type));
    EXPECT_EQ(is_supported(binary_problem(binary_alg::max, given, given, given)), !is_complex(type));
    EXPECT_EQ(is_supported(select_problem(given, matrix_, matrix_, matrix_)),
              is_integer(type) && bits_of(type) <= 8);
    EXPECT_TRUE(is_supported(reduction_problem(reduction_alg::mean, 0b10, given, {{8}, type})));
    EXPECT_EQ(is_supported(reduction_problem(reduction_alg::l2, 0b10, given, {{8}, type})),
              !is_complex(type));
    EXPECT_EQ(is_supported(reduction_problem(reduction_alg::argmin, 0b10, matrix_, {{8}, type})),
              type == s64 || type == s32);
  }
  EXPECT_TRUE(unimplemented({"src", "s32"}, matmul_problem({{8, 4}, s32}, {{4, 32}}, matrix_)));
  EXPECT_TRUE(unimplemented({"complex", "abs"}, reorder_problem({matrix_.sizes, c64}, matrix_)));
}

TEST_P(Refusal, KnowsNoSuchImplementation) {
  EXPECT_TRUE(fails(status::unimplemented, {"imaginary"}, [&] { product_.describe(engine_, "imaginary"); }));
}

TEST_P(Refusal, ChecksTheArgumentsOfAnExecution) {
  const memory_desc square({4, 4}, f32);
  const std::vector<float> sevens(16, 7);
  const memory a(engine_, square);
  const memory dst(engine_, square);
  const memory wider(engine_, {{5, 5}, f32});
  dst.write(stream_, sevens);
  primitive product(primitive_desc::matmul(engine_, square, square, std::nullopt, square));
  const auto refused = [&](std::initializer_list<std::string> parts, std::vector<memory_arg> args) {
    args.insert(args.end(), {{arg::src, a}, {arg::dst, dst}});
    return fails(status::invalid_argument, parts, [&] { product.execute(stream_, args); });
  };
  EXPECT_TRUE(refused({"matmul", "weights is missing"}, {}));
  EXPECT_TRUE(refused({"src", "twice"}, {{arg::src, a}, {arg::weights, a}}));
  EXPECT_TRUE(refused({"takes no bias"}, {{arg::weights, a}, {arg::bias, a}}));
  EXPECT_TRUE(refused({"weights", "[4, 4]", "[5, 5]"}, {{arg::weights, wider}}));
  EXPECT_TRUE(refused({"weights", "strides"}, {{arg::weights, wider.view({{4, 4}, f32, {5, 1}})}}));
  EXPECT_TRUE(refused({"weights", "null"}, {{arg::weights, memory(engine_, square, nullptr)}}));
  EXPECT_TRUE(refused({"weights", "aligned to 4"}, {{arg::weights, wider.view(square, 2)}}));
  EXPECT_TRUE(refused({"dst", "address of weights"}, {{arg::weights, dst}}));
  product = primitive(primitive_desc::matmul(engine_, square, square, std::nullopt, square,
                                             primitive_attr().set_pointer_alignment(16)));
  EXPECT_TRUE(refused({"weights", "aligned to 16"}, {{arg::weights, wider.view(square, 4)}}));

  const primitive transpose(primitive_desc::reorder(engine_, {{4, 4}, f32, {1, 4}}, square));
  EXPECT_TRUE(fails(status::invalid_argument, {"very same view"}, [&] {
    transpose.execute_addresses(stream_, {{arg::src, dst.address()}, {arg::dst, dst.address()}});
  }));
  EXPECT_EQ(dst.read<float>(stream_), sevens);
}

TEST_P(Refusal, ChecksMemory) {
  const memory four(engine_, {{4}, f32});
  EXPECT_TRUE(
      fails(status::invalid_argument, {"16", "12"}, [&] { four.write(stream_, std::vector<float>(3)); }));
  EXPECT_TRUE(fails(status::invalid_argument, {"not 32-bit integers"},
                    [&] { four.write(stream_, std::vector{1, 2, 3, 4}); }));
  EXPECT_TRUE(fails(status::invalid_argument, {"not 64-bit floating"}, [&] { four.read<double>(stream_); }));
  EXPECT_TRUE(fails(status::invalid_argument, {"within"}, [&] { four.view({{2}, f32}, 12); }));
  EXPECT_TRUE(fails(status::invalid_argument, {"within"}, [&] { four.view({{2}, f32, {-1}}); }));
  EXPECT_TRUE(fails(status::invalid_argument, {"any"},
                    [&] { memory(engine_, memory_desc::any({4}, f32)).address(); }));
}

TEST_P(Refusal, SurvivesRunningOutOfMemory) {
  EXPECT_TRUE(
      fails(status::out_of_memory, {"memory"}, [&] { memory(engine_, {{dim{1} << 55}, u8}).address(); }));
  EXPECT_TRUE(solves(product_));
}

TEST_P(Refusal, ChecksEngineOptions) {
  struct Newer {
    fuseprim_engine_options_t known{sizeof(Newer), 0, 0};
    int64_t unknown = 0;
  } newer;
  EXPECT_EQ(engine(GetParam(), newer.known).kind(), GetParam());
  newer.unknown = 1;
  const auto refused = [&](const std::string& part, const fuseprim_engine_options_t& options) {
    return fails(status::invalid_argument, {part}, [&] { engine(GetParam(), options).kind(); });
  };
  EXPECT_TRUE(refused("does not know", newer.known));
  EXPECT_TRUE(refused("struct_size", {}));
  EXPECT_TRUE(refused("device_index is 999", {sizeof(fuseprim_engine_options_t), 999, 0}));
  EXPECT_TRUE(refused("max_threads", {sizeof(fuseprim_engine_options_t), 0, -1}));
}

TEST(LastError, BelongsToItsThreadAndOutlastsSuccesses) {
  ASSERT_EQ(fuseprim_stream_wait(nullptr), fuseprim_invalid_argument);
  const std::string message = fuseprim_last_error();
  std::thread([] {
    EXPECT_STREQ(fuseprim_last_error(), "");
    EXPECT_EQ(fuseprim_post_ops_create(nullptr), fuseprim_invalid_argument);
  }).join();
  check(fuseprim_get_version(nullptr, nullptr, nullptr));
  EXPECT_EQ(fuseprim_last_error(), message);
}

}  // namespace
}  // namespace fuseprim::test
