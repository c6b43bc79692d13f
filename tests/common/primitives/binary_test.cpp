#include "common/primitives/sweep.hpp"
#include "harness/fixture.hpp"

namespace fuseprim::test {
namespace {

using enum binary_alg;

// Each of a list of telling values meets each other, and then drawn values meet.
Problems binary_sweep(binary_alg alg) {
  Problems problems;
  for (const data_type type : {f32, f64, s64}) {
    if (row_of(alg).bitwise && type != s64) continue;
    const Values values = with_both_signs(
        {0, 0.5, 1, 2, 3, 7.3, 100, 1e-10, 1e10, 0x1p24 + 1, 0x1p53L + 1, largest(type), kInfinity, kNaN});
    const dim count = std::ssize(values);
    problems.push_back(binary_problem(alg, holding({count, 1}, values, type), holding({count}, values, type),
                                      {{count, count}, type}));
    const Tensor drawn{{1000}, type};
    problems.push_back(binary_problem(alg, drawn, drawn, drawn));
  }
  for (int halves = -9; alg == pow && halves <= 9; ++halves) {
    for (const data_type type : {f32, f64}) {
      const Tensor bases = vector_of(wide_range(type), type);
      problems.push_back(
          binary_problem(pow, bases, holding({1}, {halves / 2.0L}, type), {bases.sizes, type}));
    }
  }
  if (row_of(alg).complex) {
    for (const data_type type : {c64, c128})
      problems.push_back(binary_problem(alg, {{500}, type}, {{500}, type}, {{500}, type}));
  }
  return problems;
}

const bool kRegistered = [] {
  for (const binary_alg alg : kAll<binary_alg>) {
    add_problems("BinarySweep", name_of(alg), [=] { return binary_sweep(alg); });
  }
  return true;
}();

class Binary : public OnEachEngine {};
FUSEPRIM_INSTANTIATE_ON_EACH_ENGINE(Binary);

TEST_P(Binary, CombinesTensorsWithATrailingUnitDimension) {
  Tensor scaled{{17, 17, 1}, f32, {17, 1, 1}};
  const Tensor dst = scaled;
  scaled.scales_mask = 0;
  for (const binary_alg alg : {add, mul, min, max}) {
    // With beta 0, the poison in dst must not be read.
    for (const double beta : {0.5, 0.0}) {
      const Problem problem = binary_problem(alg, scaled, scaled, dst).then_sum(beta);
      EXPECT_TRUE(solves(problem));
      const std::string plan = problem.describe(engine_).plan();
      EXPECT_EQ(plan.find("launch:"), plan.rfind("launch:")) << plan;
    }
  }
}

TEST_P(Binary, BroadcastsPartially) {
  EXPECT_TRUE(solves(binary_problem(mul, {{1, 3, 4, 4}}, {{2, 1, 4, 4}}, {{2, 3, 4, 4}})));
  EXPECT_TRUE(solves(binary_problem(add, {{5, 4, 3, 2}}, {{5, 1, 1, 2}}, {{5, 4, 3, 2}})));
}

TEST_P(Binary, FollowsAZeroStrideOnEitherOperand) {
  Tensor repeated = holding({2, 3}, {1, 1, 1, 4, 4, 4});
  repeated.strides = {3, 0};
  const Tensor zeros = holding({2, 3}, {0});
  EXPECT_TRUE(solves(binary_problem(add, repeated, zeros, {{2, 3}}).expect(repeated.values)));
  EXPECT_TRUE(solves(binary_problem(add, zeros, repeated, {{2, 3}}).expect(repeated.values)));
}

TEST_P(Binary, TurnsTwoInterleavedInputsIntoPlanes) {
  const Tensor interleaved{{8, 2500}, s8, {1, 8}};
  EXPECT_TRUE(solves(binary_problem(add, interleaved, interleaved, {{8, 2500}, s8})));
}

}  // namespace
}  // namespace fuseprim::test
