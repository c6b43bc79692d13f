#include <numeric>

#include "common/primitives/sweep.hpp"
#include "harness/fixture.hpp"

namespace fuseprim::test {
namespace {

Values every_pattern(data_type type) {
  Values values;
  for (unsigned bits = 0; bits < 1U << bits_of(type); ++bits) {
    const std::array bytes{static_cast<std::byte>(bits), static_cast<std::byte>(bits >> 8)};
    values.push_back(type == boolean ? bits : decode(type, bytes.data()));
  }
  return values;
}

Problem conversion(data_type from, data_type to) {
  const data_type part = part_of(from);
  const Tensor src = vector_of(size_of(part) <= 2 ? every_pattern(part) : ties_and_neighbours(part), from);
  return reorder_problem(src, {src.sizes, to});
}

const bool kRegistered = [] {
  for (const data_type from : kAllTypes) {
    for (const data_type to : kAllTypes) {
      if (is_complex(from) && !is_complex(to)) continue;
      add_problems("ConversionSweep", std::string(name_of(from)) + "_to_" + name_of(to),
                   [=] { return Problems{conversion(from, to)}; });
    }
  }
  return true;
}();

class Reorder : public OnEachEngine {};
FUSEPRIM_INSTANTIATE_ON_EACH_ENGINE(Reorder);

TEST_P(Reorder, ScalesEachChannelInAnyLayout) {
  const dims sizes{2, 32, 14, 14};
  std::vector<Real> channels(32);
  std::iota(channels.begin(), channels.end(), 1);
  std::vector<Real> expected;
  for (const Real channel : channels) expected.insert(expected.end(), size_t{14} * 14, channel);
  for (const dims& strides : {row_major(sizes), dims{6272, 1, 448, 32}}) {
    EXPECT_TRUE(solves(reorder_problem(holding(sizes, {1}), {sizes, f32, strides})
                           .scale(1 << 1, {channels.begin(), channels.end()})
                           .expect(expected)));
  }
}

TEST_P(Reorder, KeepsIntegersBeyondF32) {
  const Tensor odd = holding({2, 3}, {16777217}, s32);
  EXPECT_TRUE(solves(reorder_problem(odd, {{2, 3}, s32, {1, 2}}).expect({16777217})));
  EXPECT_TRUE(
      solves(binary_problem(binary_alg::add, odd, holding({}, {2}, s8), {{2, 3}, s32}).expect({16777219})));
  EXPECT_TRUE(solves(
      reorder_problem(holding({3}, {3e9, -3e9, kNaN}), {{3}, s32}).expect({2147483647, -2147483648.0, 0})));
}

TEST_P(Reorder, TakesTheLowestIntegerAsAConstant) {
  const memory tensor(engine_, {{1}, s64});
  tensor.write(stream_, std::vector<int64_t>{16777217});
  const auto attr = primitive_attr().set_post_ops(post_ops().append_binary_scalar(binary_alg::max, -0x1p63));
  primitive(primitive_desc::reorder(engine_, tensor.desc(), tensor.desc(), attr))
      .execute(stream_, {{arg::src, tensor}, {arg::dst, tensor}});
  EXPECT_EQ(tensor.read<int64_t>(stream_)[0], 16777217);
}

TEST_P(Reorder, TurnsFourChannelsIntoPlanes) {
  EXPECT_TRUE(solves(reorder_problem({{4, 5000}, f16, {1, 4}}, {{4, 5000}, f16})));
}

TEST_P(Reorder, ReadsOverlappingViews) {
  EXPECT_TRUE(solves(reorder_problem({{4, 5, 16}, f32, {1, 1, 8}}, {{4, 5, 16}})));
}

}  // namespace
}  // namespace fuseprim::test
