// The parts of the interface that need no engine.
#include "harness/fixture.hpp"

namespace fuseprim::test {
namespace {

constexpr status kInvalid = status::invalid_argument;

TEST(Version, IsTheHeaders) {
  std::array<int, 3> version{};
  check(fuseprim_get_version(&version[0], &version[1], &version[2]));
  EXPECT_EQ(version, (std::array{FUSEPRIM_VERSION_MAJOR, FUSEPRIM_VERSION_MINOR, FUSEPRIM_VERSION_PATCH}));
  EXPECT_EQ(fuseprim_get_version(nullptr, nullptr, nullptr), fuseprim_success);
}

TEST(Attributes, HaveTheDocumentedDefaults) {
  const primitive_attr attr;
  EXPECT_EQ(attr.get_output_scales(), std::pair(0, std::vector{1.0F}));
  EXPECT_EQ(attr.get_input_scales(arg::src), kNoMask);
  EXPECT_EQ(attr.get_zero_points(arg::dst), kNoMask);
  EXPECT_EQ(attr.get_post_ops().count(), 0);
  EXPECT_EQ(attr.get_scratchpad_mode(), scratchpad_mode::library);
  EXPECT_EQ(attr.get_math_mode(), math_mode::strict);
  EXPECT_EQ(attr.get_nan_mode(), nan_mode::propagate);
  EXPECT_EQ(attr.get_tuning_mode(), tuning_mode::heuristic);
  EXPECT_EQ(attr.get_pointer_alignment(), 0);
  EXPECT_EQ(attr.get_implementation(), "");
}

TEST(Attributes, ReadNullAsTheDefaults) {
  dim count = 0;
  int mask = -1;
  const float* scales = nullptr;
  check(fuseprim_primitive_attr_get_output_scales(nullptr, &count, &mask, &scales));
  EXPECT_EQ(std::tuple(count, mask, scales[0]), std::tuple(1, 0, 1));
  const_fuseprim_post_ops_t chain = nullptr;
  check(fuseprim_primitive_attr_get_post_ops(nullptr, &chain));
  EXPECT_EQ(post_ops::copy_of(chain).count(), 0);
}

TEST(Attributes, ClonesKeepEverythingAndShareNothing) {
  std::optional<primitive_attr> original(std::in_place);
  original->set_output_scales(0b10, {2, 3}).set_input_scales(arg::src, 1).set_zero_points(arg::dst);
  original->set_post_ops(post_ops().append_sum()).set_scratchpad_mode(scratchpad_mode::user);
  original->set_math_mode(math_mode::tf32).set_nan_mode(nan_mode::any).set_tuning_mode(tuning_mode::measure);
  original->set_pointer_alignment(64).set_implementation("named");
  const primitive_attr clone = *original;
  original->set_output_scales(0, {9}).set_post_ops({});
  original.reset();

  EXPECT_EQ(clone.get_output_scales(), std::pair(0b10, std::vector{2.0F, 3.0F}));
  EXPECT_EQ(clone.get_input_scales(arg::src), 1);
  EXPECT_EQ(clone.get_zero_points(arg::dst), 0);
  EXPECT_EQ(clone.get_post_ops().kind(0), post_op_kind::sum);
  EXPECT_EQ(clone.get_scratchpad_mode(), scratchpad_mode::user);
  EXPECT_EQ(clone.get_math_mode(), math_mode::tf32);
  EXPECT_EQ(clone.get_nan_mode(), nan_mode::any);
  EXPECT_EQ(clone.get_tuning_mode(), tuning_mode::measure);
  EXPECT_EQ(clone.get_pointer_alignment(), 64);
  EXPECT_EQ(clone.get_implementation(), "named");
}

TEST(Attributes, TakeBackWhatTheirGettersReturn) {
  primitive_attr attr;
  attr.set_output_scales(1, {4, 5, 6}).set_post_ops(post_ops().append_sum());
  dim count = 0;
  int mask = 0;
  const float* scales = nullptr;
  const_fuseprim_post_ops_t chain = nullptr;
  check(fuseprim_primitive_attr_get_output_scales(attr.get(), &count, &mask, &scales));
  check(fuseprim_primitive_attr_set_output_scales(attr.get(), 2, mask, scales + 1));
  check(fuseprim_primitive_attr_get_post_ops(attr.get(), &chain));
  check(fuseprim_primitive_attr_set_post_ops(attr.get(), chain));
  EXPECT_EQ(attr.get_output_scales().second, (std::vector{5.0F, 6.0F}));
  EXPECT_EQ(attr.get_post_ops().count(), 1);
}

TEST(Attributes, CanBeUnset) {
  primitive_attr attr;
  EXPECT_EQ(attr.set_runtime_output_scales(0b100).get_output_scales(),
            std::pair(0b100, std::vector<float>{}));
  EXPECT_EQ(attr.set_input_scales(arg::src).set_input_scales(arg::src, kNoMask).get_input_scales(arg::src),
            kNoMask);
  EXPECT_EQ(attr.set_zero_points(arg::src).set_zero_points(arg::src, kNoMask).get_zero_points(arg::src),
            kNoMask);
}

TEST(Attributes, RefuseBadValuesAndStayAsTheyWere) {
  primitive_attr attr;
  attr.set_output_scales(1, {7});
  EXPECT_TRUE(fails(kInvalid, {"mask", "12"}, [&] { attr.set_output_scales(1 << 12, {1}); }));
  EXPECT_TRUE(fails(kInvalid, {"scales is null"},
                    [&] { check(fuseprim_primitive_attr_set_output_scales(attr.get(), 1, 0, nullptr)); }));
  EXPECT_TRUE(fails(kInvalid, {"zero point", "-2"}, [&] { attr.set_zero_points(arg::src, -2); }));
  EXPECT_TRUE(fails(kInvalid, {"24", "power of two"}, [&] { attr.set_pointer_alignment(24); }));
  EXPECT_TRUE(
      fails(kInvalid, {"scratchpad mode", "7"}, [&] { attr.set_scratchpad_mode(scratchpad_mode{7}); }));
  EXPECT_EQ(attr.get_output_scales(), std::pair(1, std::vector{7.0F}));
}

TEST(PostOps, ReadBackInOrder) {
  const memory_desc operand({3}, f16);
  const memory_desc condition({2, 1}, boolean);
  post_ops chain;
  chain.append_sum(0.5, 3).append_eltwise(eltwise_alg::clip, -1, 6);
  chain.append_eltwise_backward(eltwise_alg::elu, 2, 0, gradient_source::dst, operand);
  chain.append_binary(binary_alg::sub, operand, operand_order::first)
      .append_binary_scalar(binary_alg::pow, 1.5);
  chain.append_select(condition, operand).append_round(bf16).append_store(operand);
  ASSERT_EQ(chain.count(), 8);
  for (int index = 0; index < 8; ++index) EXPECT_EQ(chain.kind(index), post_op_kind{index + 1});

  double first = 0;
  double second = 0;
  int32_t zero_point = 0;
  auto function = fuseprim_eltwise_relu;
  fuseprim_gradient_source_t source{};
  auto alg = fuseprim_binary_add;
  fuseprim_operand_order_t order{};
  std::array<const_fuseprim_memory_desc_t, 5> descs{};
  check(fuseprim_post_ops_get_sum(chain.get(), 0, &first, &zero_point));
  EXPECT_EQ(std::tuple(first, zero_point), std::tuple(0.5, 3));
  check(fuseprim_post_ops_get_eltwise(chain.get(), 1, &function, &first, &second));
  EXPECT_EQ(std::tuple(function, first, second), std::tuple(fuseprim_eltwise_clip, -1, 6));
  check(
      fuseprim_post_ops_get_eltwise_backward(chain.get(), 2, &function, &first, nullptr, &source, &descs[0]));
  EXPECT_EQ(std::tuple(function, first, source), std::tuple(fuseprim_eltwise_elu, 2, fuseprim_from_dst));
  check(fuseprim_post_ops_get_binary(chain.get(), 3, &alg, &order, &descs[1]));
  EXPECT_EQ(std::tuple(alg, order), std::tuple(fuseprim_binary_sub, fuseprim_operand_first));
  check(fuseprim_post_ops_get_binary_scalar(chain.get(), 4, &alg, &order, &first));
  EXPECT_EQ(std::tuple(alg, order, first), std::tuple(fuseprim_binary_pow, fuseprim_operand_second, 1.5));
  check(fuseprim_post_ops_get_select(chain.get(), 5, &descs[3], &descs[2]));
  fuseprim_data_type_t type{};
  check(fuseprim_post_ops_get_round(chain.get(), 6, &type));
  EXPECT_EQ(type, fuseprim_bf16);
  check(fuseprim_post_ops_get_store(chain.get(), 7, &descs[4]));
  for (int index = 0; index < 5; ++index)
    EXPECT_TRUE(memory_desc::copy_of(descs[index]) == (index == 3 ? condition : operand));

  EXPECT_TRUE(fails(kInvalid, {"step 1 is eltwise, not sum"},
                    [&] { check(fuseprim_post_ops_get_sum(chain.get(), 1, nullptr, nullptr)); }));
  EXPECT_TRUE(fails(kInvalid, {"step 6 is round, not store"},
                    [&] { check(fuseprim_post_ops_get_store(chain.get(), 6, nullptr)); }));
  EXPECT_TRUE(fails(kInvalid, {"index is 8"}, [&] { chain.kind(8); }));
}

TEST(PostOps, ReadBackReductionsDropoutAndRestores) {
  const memory_desc output({3, 1}, f64);
  post_ops given;
  given.append_reduce(reduction_alg::l2, output)
      .append_dropout(0.25, -7, 9, at_runtime::offset)
      .append_restore(1);
  const post_ops chain = primitive_attr().set_pre_ops(given).get_pre_ops();
  ASSERT_EQ(chain.count(), 3);
  EXPECT_EQ(std::tuple(chain.kind(0), chain.kind(1), chain.kind(2)),
            std::tuple(post_op_kind::reduce, post_op_kind::dropout, post_op_kind::restore));

  auto alg = fuseprim_reduction_sum;
  const_fuseprim_memory_desc_t desc = nullptr;
  check(fuseprim_post_ops_get_reduce(chain.get(), 0, &alg, &desc));
  EXPECT_EQ(alg, fuseprim_reduction_l2);
  EXPECT_TRUE(memory_desc::copy_of(desc) == output);
  double p = 0;
  int64_t seed = 0;
  int64_t offset = 0;
  fuseprim_at_runtime_t added{};
  check(fuseprim_post_ops_get_dropout(chain.get(), 1, &p, &seed, &offset, &added));
  EXPECT_EQ(std::tuple(p, seed, offset, added), std::tuple(0.25, -7, 9, fuseprim_at_runtime_offset));
  int step = 0;
  check(fuseprim_post_ops_get_restore(chain.get(), 2, &step));
  EXPECT_EQ(step, 1);

  check(fuseprim_post_ops_get_reduce(chain.get(), 0, nullptr, nullptr));
  check(fuseprim_post_ops_get_dropout(chain.get(), 1, nullptr, nullptr, nullptr, nullptr));
  check(fuseprim_post_ops_get_restore(chain.get(), 2, nullptr));
  EXPECT_TRUE(fails(kInvalid, {"chain: step 1 is dropout, not reduce"},
                    [&] { check(fuseprim_post_ops_get_reduce(chain.get(), 1, &alg, &desc)); }));
  EXPECT_TRUE(
      fails(kInvalid, {"index is 3"}, [&] { check(fuseprim_post_ops_get_restore(chain.get(), 3, &step)); }));
}

TEST(PostOps, RefuseBadSteps) {
  post_ops chain;
  EXPECT_TRUE(fails(kInvalid, {"type", "99"}, [&] { chain.append_round(data_type{99}); }));
  EXPECT_TRUE(fails(kInvalid, {"output is null"},
                    [&] { check(fuseprim_post_ops_append_store(chain.get(), nullptr)); }));
  EXPECT_TRUE(
      fails(kInvalid, {"clip", "alpha <= beta"}, [&] { chain.append_eltwise(eltwise_alg::clip, 2, 1); }));
  EXPECT_TRUE(
      fails(kInvalid, {"soft_relu", "alpha"}, [&] { chain.append_eltwise(eltwise_alg::soft_relu, 0); }));
  EXPECT_TRUE(fails(kInvalid, {"needs its alpha"}, [&] { chain.append_eltwise(eltwise_alg::swish); }));
  EXPECT_TRUE(fails(kInvalid, {"alpha and beta"}, [&] { chain.append_eltwise(eltwise_alg::pow, 2); }));
  EXPECT_TRUE(fails(kInvalid, {"alpha and beta"}, [&] { chain.append_eltwise(eltwise_alg::hardswish); }));
  EXPECT_TRUE(fails(kInvalid, {"NaN"}, [&] { chain.append_eltwise(eltwise_alg::elu, kNaN); }));
  EXPECT_TRUE(
      fails(kInvalid, {"binary algorithm", "99"}, [&] { chain.append_binary_scalar(binary_alg{99}, 1); }));
  EXPECT_TRUE(fails(kInvalid, {"gelu_erf", "from dst"}, [&] {
    chain.append_eltwise_backward(eltwise_alg::gelu_erf, 0, 0, gradient_source::dst, {{1}, f32});
  }));
  EXPECT_EQ(chain.count(), 0);
  while (chain.count() < FUSEPRIM_MAX_POST_OPS) chain.append_sum();
  EXPECT_TRUE(fails(kInvalid, {"32"}, [&] { chain.append_sum(); }));
}

TEST(MemoryDescs, TellTheirLayout) {
  const memory_desc dense({2, 3, 4}, f16);
  EXPECT_EQ(dense.dims(), (dims{2, 3, 4}));
  EXPECT_EQ(dense.strides(), (dims{12, 4, 1}));
  EXPECT_EQ(dense.data_type(), f16);
  EXPECT_EQ(dense.size(), 48);
  for (const data_type type : kAllTypes)
    EXPECT_EQ(memory_desc({}, type).size(), (bits_of(type) + 7) / 8) << name_of(type);
  EXPECT_EQ(memory_desc({3, 0}, f32).size(), 0);
  EXPECT_EQ(memory_desc({2, 3}, f32, {-10, 0}).size(), 44);
  EXPECT_EQ(memory_desc::pitched({2, 4, 6}, f32, 512).strides(), (dims{512, 128, 1}));
  EXPECT_EQ(memory_desc::any({2, 3}, s8).layout(), layout::any);
}

TEST(MemoryDescs, IgnoreStridesThatAddressNothing) {
  EXPECT_TRUE(memory_desc({4, 1}, f32, {1, 77}) == memory_desc({4, 1}, f32));
  EXPECT_TRUE(memory_desc({4, 0}, f32, {5, 6}) == memory_desc({4, 0}, f32));
  EXPECT_TRUE(memory_desc({4, 2}, f32, {1, 4}) != memory_desc({4, 2}, f32));
  EXPECT_TRUE(memory_desc({4}, s32) != memory_desc({4}, f32));
}

TEST(MemoryDescs, RefuseWhatCannotExist) {
  const auto refused = [](const std::string& part, const dims& sizes, data_type type, const dims& strides) {
    return fails(kInvalid, {part}, [&] { memory_desc(sizes, type, strides).size(); });
  };
  EXPECT_TRUE(refused("13", dims(13, 1), f32, dims(13, 1)));
  EXPECT_TRUE(refused("negative", {2, -1}, f32, {1, 1}));
  EXPECT_TRUE(refused("overflow", {dim{1} << 40, dim{1} << 40}, f32, {0, 0}));
  EXPECT_TRUE(refused("overflow", {3}, f32, {std::numeric_limits<dim>::min()}));
  EXPECT_TRUE(refused("data type", {3}, data_type{0}, {1}));
  EXPECT_TRUE(refused("2 dims and 1 strides", {3, 3}, f32, {1}));
  EXPECT_TRUE(fails(kInvalid, {"pitch", "26"}, [] { memory_desc::pitched({4, 6}, f32, 26); }));
  EXPECT_TRUE(fails(kInvalid, {"pitch", "shorter"}, [] { memory_desc::pitched({4, 6}, f32, 20); }));
  EXPECT_TRUE(fails(kInvalid, {"any"}, [] { memory_desc::any({4, 6}, f32).size(); }));
}

TEST(Handles, MayBeNullOnlyWhenDestroyed) {
  for (const fuseprim_status_t result :
       {fuseprim_engine_destroy(nullptr), fuseprim_stream_destroy(nullptr),
        fuseprim_memory_desc_destroy(nullptr), fuseprim_memory_destroy(nullptr),
        fuseprim_post_ops_destroy(nullptr), fuseprim_primitive_attr_destroy(nullptr),
        fuseprim_primitive_desc_destroy(nullptr), fuseprim_primitive_destroy(nullptr)}) {
    EXPECT_EQ(result, fuseprim_success);
  }
  EXPECT_TRUE(fails(kInvalid, {"null"}, [] { check(fuseprim_primitive_attr_create(nullptr)); }));
  EXPECT_TRUE(fails(kInvalid, {"engine is null"}, [] { stream(engine()).wait(); }));
  EXPECT_TRUE(fails(kInvalid, {"engine is null"}, [] { primitive_desc::fill({}, 1, {{1}, f32}); }));
  EXPECT_TRUE(fails(kInvalid, {"desc is null"}, [] { primitive(primitive_desc()).desc(); }));
  EXPECT_TRUE(
      fails(kInvalid, {"null"}, [] { check(fuseprim_primitive_execute(nullptr, nullptr, 0, nullptr)); }));
}

}  // namespace
}  // namespace fuseprim::test
