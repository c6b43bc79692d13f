#include <numeric>

#include "common/primitives/sweep.hpp"
#include "harness/fixture.hpp"

namespace fuseprim::test {
namespace {

Problems reduction_sweep(reduction_alg alg, data_type type) {
  const bool is_arg = row_of(alg).gives_index;
  const Tensor src{{5, 37, 150}, type};
  Problems problems;
  for (const int axis_mask : is_arg ? std::array{0b001, 0b010, 0b100} : std::array{0b111, 0b011, 0b100}) {
    dims kept = src.sizes;
    for (int axis = 0; axis < src.rank(); ++axis) kept[axis] = (axis_mask >> axis & 1) != 0 ? 1 : kept[axis];
    problems.push_back(reduction_problem(alg, axis_mask, src, {kept, is_arg ? s64 : type}));
  }
  return problems;
}

const bool kRegistered = [] {
  for (const reduction_alg alg : kAll<reduction_alg>) {
    for (const data_type type : {f32, f64, f16, s32}) {
      add_problems("ReductionSweep", std::string(name_of(alg)) + "_" + name_of(type),
                   [=] { return reduction_sweep(alg, type); });
    }
  }
  return true;
}();

Problem reduce_all(reduction_alg alg, const std::vector<Real>& values, data_type type = f32,
                   data_type result = f32) {
  return reduction_problem(alg, 1, holding({std::ssize(values)}, values, type), {{}, result});
}

class Reduction : public OnEachEngine {};
FUSEPRIM_INSTANTIATE_ON_EACH_ENGINE(Reduction);

TEST_P(Reduction, ReducesOneValueOrNone) {
  EXPECT_TRUE(
      solves(reduction_problem(reduction_alg::l1, 0b10, holding({1, 1}, {-1}), {{1, 1}}).expect({1})));
  EXPECT_TRUE(solves(reduce_all(reduction_alg::sum, {}).expect({0})));
  EXPECT_TRUE(solves(reduce_all(reduction_alg::product, {}).expect({1})));
  EXPECT_TRUE(solves(reduce_all(reduction_alg::mean, {}).expect({kNaN})));
}

TEST_P(Reduction, AccumulatesHalvesInF32) {
  const std::vector<Real> values{32000, 32000, 32000, 32000, -32000, -32000, -32000, -32000};
  EXPECT_TRUE(solves(reduce_all(reduction_alg::sum, values, f16, f16).expect({0})));
  EXPECT_TRUE(
      solves(matmul_problem(holding({16, 8}, values, f16), holding({8, 16}, {1}, f16), {{16, 16}, f16})
                 .expect({0})));
}

TEST_P(Reduction, MultipliesValuesWhosePartialProductsAreOutOfRange) {
  constexpr reduction_alg kProduct = reduction_alg::product;
  std::vector<Real> counts(70'000);
  std::iota(counts.begin(), counts.end(), 0);
  EXPECT_TRUE(solves(reduce_all(kProduct, counts).expect({0})));
  for (const auto& [type, large, subnormal] :
       {std::tuple(f32, 0x1p70L, 0x1p-140L), {f64, 0x1p520L, 0x1p-1040L}}) {
    const Tensor x = holding({64 * 3, 100}, {large, subnormal, -large}, type);
    EXPECT_TRUE(solves(reduction_problem(kProduct, 0b11, x, {{}, type}).expect({1})));
    EXPECT_TRUE(solves(reduction_problem(kProduct, 0b01, x, {{100}, type}).expect({1})));
    EXPECT_TRUE(solves(reorder_problem(x, {x.sizes, type}).then_reduce(kProduct, {{}, type}, {1})));
    EXPECT_TRUE(solves(reduction_problem(kProduct, 0b11, x, {{}, type})
                           .then({eltwise_alg::neg})
                           .as_pre_ops(arg::src)
                           .expect({1})));
  }
}

TEST_P(Reduction, PropagatesSpecialValues) {
  EXPECT_TRUE(solves(reduce_all(reduction_alg::max, {1, kNaN, 2}).expect({kNaN})));
  EXPECT_TRUE(solves(reduce_all(reduction_alg::max, {-kInfinity, -kInfinity}).expect({-kInfinity})));
  EXPECT_TRUE(solves(reduce_all(reduction_alg::argmax, {1, 9, kNaN, kNaN}, f32, s32).expect({2})));
  EXPECT_TRUE(solves(reduce_all(reduction_alg::argmin, {1, 0, -0.0, 0}, f32, s32).expect({1})));
  EXPECT_TRUE(solves(eltwise_problem({eltwise_alg::relu}, holding({1}, {kNaN}), {{1}}).expect({kNaN})));
  EXPECT_TRUE(solves(matmul_problem(holding({32, 32}, {kNaN}), holding({32, 32}, {1}), {{32, 32}})
                         .then({eltwise_alg::relu})
                         .expect({kNaN})));
}

}  // namespace
}  // namespace fuseprim::test
