// Logical and bitwise operations, and floor division.
#include "common/primitives/sweep.hpp"
#include "harness/fixture.hpp"

namespace fuseprim::test {
namespace {

using enum binary_alg;

Problems integer_sweep(binary_alg alg) {
  Problems problems;
  const Values values =
      with_both_signs({0, 1, 2, 3, 7, 8, 31, 32, 63, 64, 85, 128, 255, 0x1p24 + 1, 0x1p31, 0x1p63});
  const dim count = std::ssize(values);
  for (const data_type type : {boolean, u8, s8, s32, s64}) {
    problems.push_back(binary_problem(alg, holding({count, 1}, values, type), holding({count}, values, type),
                                      {{count, count}, type}));
  }
  const Tensor near_the_limit =
      vector_of(with_both_signs({0x1p50 - 1, 0x1p50 - 2, 0x1p25 + 1, 3, 0x1p50, 0x1p53L + 1}), s64);
  for (const Real divisor : {-1.0L, 3.0L, 0x1p50L - 1})
    problems.push_back(
        binary_problem(alg, near_the_limit, holding({1}, {divisor}, s64), {near_the_limit.sizes, s64}));
  problems.push_back(binary_problem(alg, {{300}, u8}, {{300}, s8}, {{300}, s32}));
  return problems;
}

Problems negation_sweep(eltwise_alg alg) {
  Problems problems;
  for (const data_type type : {boolean, u8, s8, s32, s64})
    problems.push_back(eltwise_problem({alg}, {{300}, type}, {{300}, type}));
  return problems;
}

const bool kRegistered = [] {
  for (const binary_alg alg : kAll<binary_alg>) {
    if (alg >= logical_and && alg <= remainder)
      add_problems("IntegerSweep", name_of(alg), [=] { return integer_sweep(alg); });
  }
  for (const eltwise_alg alg : {eltwise_alg::logical_not, eltwise_alg::bitwise_not})
    add_problems("IntegerSweep", name_of(alg), [=] { return negation_sweep(alg); });
  return true;
}();

Problem combined(binary_alg alg, const Values& x, const Values& y, data_type type) {
  return binary_problem(alg, vector_of(x, type), vector_of(y, type), {{std::ssize(x)}, type});
}

class Discrete : public OnEachEngine {};
FUSEPRIM_INSTANTIATE_ON_EACH_ENGINE(Discrete);

TEST_P(Discrete, DividesAsPythonDoes) {
  for (const data_type type : {s32, f32}) {
    EXPECT_TRUE(solves(combined(floor_div, {7, -7, 7, -7}, {2, 2, -2, -2}, type).expect({3, -4, -4, 3})));
    EXPECT_TRUE(solves(combined(remainder, {7, -7, 7, -7}, {2, 2, -2, -2}, type).expect({1, 1, -1, -1})));
  }
  // The rounded quotient is 10.
  EXPECT_TRUE(solves(combined(floor_div, {1, -1}, {0.1L, kInfinity}, f64).expect({9, -1})));
}

TEST_P(Discrete, GivesZeroForAnIntegerDivisorOfZero) {
  for (const binary_alg alg : {floor_div, remainder})
    EXPECT_TRUE(solves(combined(alg, {5, -5, 0}, {0}, s8).expect({0})));
}

TEST_P(Discrete, WorksOnTheBitsOfItsType) {
  const auto inverted = [](const Values& x, data_type type, data_type result) {
    return eltwise_problem({eltwise_alg::bitwise_not}, vector_of(x, type), {{std::ssize(x)}, result});
  };
  EXPECT_TRUE(solves(inverted({0, 1}, boolean, boolean).expect({1, 0})));
  EXPECT_TRUE(solves(inverted({0, 5}, u8, u8).expect({255, 250})));
  EXPECT_TRUE(solves(inverted({0, 5}, u8, s32).expect({-1, -6})));
  EXPECT_TRUE(solves(combined(shift_left, {0x0f, 0x37}, {4}, s8).then(shift_right, 4).expect({-1, 7})));
}

TEST_P(Discrete, RefusesBitsOfFloats) {
  const auto refuses = [&](const Problem& problem) {
    return fails(status::unimplemented, {"takes only integers, but t is f32"},
                 [&] { problem.describe(engine_); });
  };
  const Tensor x{{4}, s32};
  EXPECT_TRUE(refuses(combined(bitwise_and, {1}, {1}, f32)));
  EXPECT_TRUE(refuses(binary_problem(div, x, x, x).then(shift_right, 1)));
  EXPECT_TRUE(refuses(reorder_problem(x, x).then(bitwise_or, 0.5)));
  EXPECT_TRUE(refuses(gradient_problem({eltwise_alg::bitwise_not}, x, x, x)));
}

}  // namespace
}  // namespace fuseprim::test
