#include "common/primitives/scan.hpp"

#include <numeric>

#include "common/primitives/sweep.hpp"
#include "harness/fixture.hpp"

namespace fuseprim::test {
namespace {

using enum reduction_alg;

constexpr scan_params kExclusive{.exclusive = true};
constexpr scan_params kReverse{.reverse = true};
constexpr scan_params kBoth{.exclusive = true, .reverse = true};

// Lines that take part of a warp, several tiles and several blocks, along rows and across them.
Problems scan_sweep(const dims& sizes, int axis) {
  const Tensor x{sizes};
  return {scan_problem(sum, axis, {}, x, x), scan_problem(max, axis, kBoth, {sizes, bf16}, {sizes, bf16}),
          scan_problem(sum, axis, kReverse, {sizes, s8}, {sizes, s64}),
          scan_gradient_problem(min, axis, {}, x, x, x)};
}

const bool kRegistered = [] {
  for (const auto& [sizes, axis] : std::vector<std::pair<dims, int>>{{{700, 3}, 1},
                                                                     {{90, 40}, 1},
                                                                     {{5, 1000}, 1},
                                                                     {{2, 9001}, 1},
                                                                     {{70000}, 0},
                                                                     {{5, 1200}, 0},
                                                                     {{2, 90, 48}, 1},
                                                                     {{2500, 12}, 0},
                                                                     {{23000, 3}, 0}}) {
    std::string name = "along_" + std::to_string(axis) + "_of";
    for (const dim size : sizes) name += "_" + std::to_string(size);
    add_problems("ScanSweep", name, [sizes, axis] { return scan_sweep(sizes, axis); });
  }
  return true;
}();

Problem scan_of(reduction_alg alg, scan_params params, const Values& values, data_type type = f32) {
  return scan_problem(alg, 0, params, vector_of(values, type), {{std::ssize(values)}, type});
}

Problem gradient_of(reduction_alg alg, scan_params params, const Values& x, const Values& incoming) {
  return scan_gradient_problem(alg, 0, params, vector_of(x, f32), vector_of(incoming, f32),
                               {{std::ssize(x)}});
}

class Scan : public OnEachEngine {};
FUSEPRIM_INSTANTIATE_ON_EACH_ENGINE(Scan);

TEST_P(Scan, GoesEitherWayWithOrWithoutEachValue) {
  EXPECT_TRUE(solves(scan_of(sum, {}, {1, 2, 4}).expect({1, 3, 7})));
  EXPECT_TRUE(solves(scan_of(sum, kExclusive, {1, 2, 4}).expect({0, 1, 3})));
  EXPECT_TRUE(solves(scan_of(product, kReverse, {3, 2, 4}).expect({24, 8, 4})));
  EXPECT_TRUE(solves(scan_of(min, kBoth, {1, 5, 4}).expect({4, 4, kInfinity})));
}

TEST_P(Scan, AccumulatesNarrowTypesInF32) {
  Values counts;
  for (int count = 1; count <= 300; ++count) counts.push_back(stored(bf16, count));
  EXPECT_TRUE(solves(scan_of(sum, {}, Values(300, 1), bf16).expect(counts)));
}

TEST_P(Scan, KeepsIntegersExact) {
  EXPECT_TRUE(solves(scan_of(sum, {}, {0x1p60L, 1, 1}, s64).expect({0x1p60L, 0x1p60L + 1, 0x1p60L + 2})));
  EXPECT_TRUE(solves(scan_of(sum, {}, {100, 100, -90}, s8).expect({100, 127, 110})));
}

TEST_P(Scan, StartsAnExtremeFromTheFarEndOfItsType) {
  EXPECT_TRUE(solves(scan_of(max, kExclusive, {0, 1, 0}, boolean).expect({0, 0, 1})));
  EXPECT_TRUE(solves(scan_of(min, kExclusive, {7, 9}, s64).expect({largest(s64), 7})));
}

TEST_P(Scan, SpreadsANaNOnlyOnward) {
  EXPECT_TRUE(solves(scan_of(max, {}, {1, kNaN, 3}).expect({1, kNaN, kNaN})));
  EXPECT_TRUE(solves(scan_of(sum, kExclusive, {1, kInfinity, kNaN}).expect({0, 1, kInfinity})));
}

TEST_P(Scan, HasAProductsGradientAtZeros) {
  EXPECT_TRUE(solves(gradient_of(product, {}, {2, 0, 3, 0, 5}, {1, 1, 1, 1, 1}).expect({1, 8, 0, 0, 0})));
  EXPECT_TRUE(solves(gradient_of(product, kExclusive, {2, 0, 3, 4}, {1, 1, 1, 1}).expect({1, 8, 0, 0})));
}

TEST_P(Scan, KeepsAProductAtZeroWhereItsLaterValuesOverflow) {
  Values counts(70'000);
  std::iota(counts.begin(), counts.end(), 0);
  EXPECT_TRUE(solves(scan_of(product, {}, counts).expect({0})));
  counts.resize(600);
  Values gradient(counts.size(), 0);
  gradient[0] = kInfinity;
  EXPECT_TRUE(solves(gradient_of(product, {}, counts, Values(counts.size(), 1)).expect(gradient)));
}

// Each running product is in range, but the products of the second and third values, or of the next two, are
// not.
TEST_P(Scan, MultipliesNeighboursWhoseProductIsOutOfRange) {
  for (const auto& [type, large] : {std::pair(f32, 0x1p100L), {f64, 0x1p900L}}) {
    const Values period{large, 1 / large, 1 / large, large, large, 1 / large, 1};
    const Tensor row = holding({7 * 400}, period, type);
    const Tensor columns = holding({7 * 9, 20}, period, type);
    for (const Tensor& x : {row, columns}) {
      const Tensor like{x.sizes, type};
      EXPECT_TRUE(solves(scan_problem(product, 0, {}, x, like)));
      EXPECT_TRUE(solves(
          scan_gradient_problem(product, 0, kExclusive, x, holding(x.sizes, {1 / large}, type), like)));
    }
  }
  EXPECT_TRUE(solves(scan_of(product, {}, {0x1p100L, 0x1p-90L, 0x1p-90L, 1})
                         .expect({0x1p100L, 0x1p10L, 0x1p-80L, 0x1p-80L})));
  EXPECT_TRUE(solves(gradient_of(product, {}, {0x1p100L, 1, 0x1p-90L, 0x1p-90L}, {0, 0, 0, 1})
                         .expect({0, 0x1p-80L, 0x1p10L, 0x1p10L})));
}

TEST_P(Scan, BringsAProductBackIntoRange) {
  EXPECT_TRUE(solves(scan_of(product, {}, {0x1p100L, -0x1p100L, 0x1p-140L, 0, kInfinity})
                         .expect({0x1p100L, -kInfinity, -0x1p60L, 0, kNaN})));
}

TEST_P(Scan, GivesAnExtremesGradientToTheLastOfEqualValues) {
  EXPECT_TRUE(solves(
      gradient_of(max, {}, {3, 1, 3, 2, 4}, {1, 2, 4, 8, kInfinity}).expect({3, 0, 12, 0, kInfinity})));
}

TEST_P(Scan, TakesRowsThatStartAnywhere) {
  const Tensor x{{7, 45}};
  const Tensor pitched{x.sizes, f32, {48, 1}};
  for (const scan_params params : {scan_params{}, kBoth}) {
    EXPECT_TRUE(solves(
        scan_problem(max, 1, params, x, x).then(binary_alg::add, Tensor{{45}}).then(binary_alg::mul, x)));
    EXPECT_TRUE(solves(scan_problem(sum, 1, params, pitched, x)));
  }
}

TEST_P(Scan, RefusesBadArguments) {
  const Tensor x{{2, 3}};
  const auto refuses = [&](status wanted, const char* message, const Problem& problem) {
    return fails(wanted, {message}, [&] { problem.describe(engine_); });
  };
  EXPECT_TRUE(refuses(status::invalid_argument, "sum, product, min or max, got mean",
                      scan_problem(mean, 0, {}, x, x)));
  EXPECT_TRUE(refuses(status::invalid_argument, "axis 2 is outside", scan_problem(sum, 2, {}, x, x)));
  EXPECT_TRUE(
      refuses(status::invalid_argument, "must have the same dims", scan_problem(sum, 0, {}, x, {{3, 2}})));
  EXPECT_TRUE(
      refuses(status::unimplemented, "src must be real", scan_problem(sum, 0, {}, {x.sizes, c64}, x)));
  Problem without_src = scan_gradient_problem(max, 0, {}, x, x, x);
  without_src.tensors.erase(arg::src);
  EXPECT_TRUE(refuses(status::invalid_argument, "needs src", without_src));
}

}  // namespace
}  // namespace fuseprim::test
