// Tensors past 2^31 elements. They need 6 GB on the engine, so they run only with FUSEPRIM_TEST_LARGE=1.
#include "harness/fixture.hpp"
#include "harness/settings.hpp"

namespace fuseprim::test {
namespace {

constexpr dim kRows = 65'600;
constexpr dim kColumns = 32'768;
constexpr dim kElements = kRows * kColumns;
static_assert(kElements > dim{1} << 31);

class Large : public OnEachEngine {
 protected:
  void SetUp() override {
    if (setting("FUSEPRIM_TEST_LARGE", 0) == 0) GTEST_SKIP() << "FUSEPRIM_TEST_LARGE is not 1";
    OnEachEngine::SetUp();
  }

  memory filled(const dims& sizes, double value) const {
    memory result(engine_, {sizes, s8});
    primitive(primitive_desc::fill(engine_, value, result.desc())).execute(stream_, {{arg::dst, result}});
    return result;
  }
  memory element(const memory& whole, dim offset) const { return whole.view({{1}, s8}, offset); }
  // Ones, but for a 9 in the last element.
  memory marked() const {
    memory result = filled({kRows, kColumns}, 1);
    element(result, kElements - 1).write(stream_, std::vector<int8_t>{9});
    return result;
  }
  std::vector<int64_t> reduce(reduction_alg alg, int axis_mask, const memory& src, const dims& sizes) const {
    const memory dst(engine_, {sizes, s64});
    primitive(primitive_desc::reduction(engine_, alg, axis_mask, src.desc(), dst.desc()))
        .execute(stream_, {{arg::src, src}, {arg::dst, dst}});
    return dst.read<int64_t>(stream_);
  }
  int64_t total(const memory& src) const { return reduce(reduction_alg::sum, 0b11, src, {})[0]; }
};
FUSEPRIM_INSTANTIATE_ON_EACH_ENGINE(Large);

std::vector<int64_t> repeated_but_last(dim count, int64_t value, int64_t last) {
  std::vector<int64_t> values(count, value);
  values.back() = last;
  return values;
}

TEST_P(Large, Reduces) {
  const memory src = marked();
  EXPECT_EQ(total(src), kElements + 8);
  EXPECT_EQ(reduce(reduction_alg::sum, 0b10, src, {kRows}), repeated_but_last(kRows, kColumns, kColumns + 8));
  EXPECT_EQ(reduce(reduction_alg::max, 0b01, src, {kColumns}), repeated_but_last(kColumns, 1, 9));
  EXPECT_EQ(reduce(reduction_alg::argmax, 0b1, src.view({{kElements}, s8}), {})[0], kElements - 1);
}

TEST_P(Large, Scans) {
  const memory src = marked();
  const memory dst = filled({kRows, kColumns}, 0);
  // Only the end of a line comes near its length.
  const auto excess = [&](const dims& sizes, int axis) {
    primitive_attr attr;
    attr.set_post_ops(post_ops()
                          .append_binary_scalar(binary_alg::sub, sizes[axis] - 1)
                          .append_eltwise(eltwise_alg::relu, 0, 0));
    const memory_desc desc{sizes, s8};
    primitive(primitive_desc::scan(engine_, reduction_alg::sum, axis, {}, desc, desc, attr))
        .execute(stream_, {{arg::src, src.view(desc)}, {arg::dst, dst.view(desc)}});
    return total(dst);
  };
  EXPECT_EQ(excess({kRows, kColumns}, 1), kRows + 8);
  EXPECT_EQ(excess({kRows, kColumns}, 0), kColumns + 8);
  EXPECT_EQ(excess({kElements}, 0), 9);
}

TEST_P(Large, FindsTheTop) {
  const memory src = marked().view({{kElements}, s8});
  const memory values(engine_, {{3}, s8});
  const memory indices(engine_, {{3}, s64});
  primitive(primitive_desc::top_k(engine_, 0, {}, src.desc(), values.desc(), indices.desc()))
      .execute(stream_, {{arg::src, src}, {arg::dst, values}, {arg::indices, indices}});
  EXPECT_EQ(indices.read<int64_t>(stream_), (std::vector<int64_t>{kElements - 1, 0, 1}));
}

// Under 2^31 elements, but over 2^31 bytes.
TEST_P(Large, Convolves) {
  const auto ones = [&](const dims& sizes) {
    memory result(engine_, {sizes, bf16});
    primitive(primitive_desc::fill(engine_, 1, result.desc())).execute(stream_, {{arg::dst, result}});
    return result;
  };
  const memory src = ones({1, 16, 124, 1282, 722});
  const memory weights = ones({16, 16, 1, 3, 3});
  const memory dst(engine_, {{1, 16, 124, 1280, 720}, u8});
  primitive(primitive_desc::convolution(engine_, {}, src.desc(), weights.desc(), std::nullopt, dst.desc()))
      .execute(stream_, {{arg::src, src}, {arg::weights, weights}, {arg::dst, dst}});
  for (const reduction_alg alg : {reduction_alg::min, reduction_alg::max}) {
    EXPECT_EQ(reduce(alg, 0b11111, dst, {})[0], 144);
  }
}

TEST_P(Large, BroadcastsInPlace) {
  const memory tensor = marked();
  const memory row = filled({kColumns}, 2);
  primitive(primitive_desc::binary(engine_, binary_alg::add, tensor.desc(), row.desc(), tensor.desc()))
      .execute(stream_, {{arg::src0, tensor}, {arg::src1, row}, {arg::dst, tensor}});
  EXPECT_EQ(element(tensor, kElements - 1).read<int8_t>(stream_)[0], 11);
  EXPECT_EQ(total(tensor), 3 * kElements + 8);
}

TEST_P(Large, Transposes) {
  const memory src = marked();
  element(src, kElements - kColumns).write(stream_, std::vector<int8_t>{5});
  const memory dst = filled({kRows, kColumns}, 0).view({{kRows, kColumns}, s8, {1, kRows}});
  primitive(primitive_desc::reorder(engine_, src.desc(), dst.desc()))
      .execute(stream_, {{arg::src, src}, {arg::dst, dst}});
  EXPECT_EQ(element(dst, kRows - 1).read<int8_t>(stream_)[0], 5);
  EXPECT_EQ(element(dst, kElements - 1).read<int8_t>(stream_)[0], 9);
  EXPECT_EQ(total(dst), kElements + 12);
}

TEST_P(Large, Multiplies) {
  const memory src = marked();
  const memory weights = filled({kColumns}, 1);
  const memory dst(engine_, {{kRows}, s64});
  primitive(primitive_desc::matmul(engine_, src.desc(), weights.desc(), std::nullopt, dst.desc()))
      .execute(stream_, {{arg::src, src}, {arg::weights, weights}, {arg::dst, dst}});
  EXPECT_EQ(dst.read<int64_t>(stream_), repeated_but_last(kRows, kColumns, kColumns + 8));
}

}  // namespace
}  // namespace fuseprim::test
