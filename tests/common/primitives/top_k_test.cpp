#include "common/primitives/scan.hpp"
#include "common/primitives/sweep.hpp"
#include "harness/fixture.hpp"

namespace fuseprim::test {
namespace {

Problem best_of(const Tensor& src, dim k, bool smallest = false) {
  dims sizes = src.sizes;
  sizes.back() = k;
  return top_k_problem(-1, {smallest}, src, {sizes, src.type}, Tensor{sizes, s64});
}

// Drawn values, and the orders that make a selection work hardest.
Problems top_k_sweep(dim length, dim k) {
  Values rising(length);
  for (dim position = 0; position < length; ++position) rising[position] = position - 0.5L * length;
  const Tensor sorted = vector_of(rising, f32);
  return {best_of({{3, length}}, k),
          best_of({{length}, s64}, k, true),
          best_of(sorted, k),
          best_of(sorted, k, true),
          best_of(holding({length}, {-kInfinity}), k),
          best_of(holding({length}, {kNaN}), k, true)};
}

const bool kRegistered = [] {
  for (const auto& [length, k] : std::vector<std::pair<dim, dim>>{{100, 8},
                                                                  {500, 40},
                                                                  {500, 500},
                                                                  {1000, 1},
                                                                  {4097, 300},
                                                                  {30000, 50},
                                                                  {20000, 1000},
                                                                  {13000, 5000},
                                                                  {9000, 9000}}) {
    add_problems("TopKSweep", std::to_string(k) + "_of_" + std::to_string(length),
                 [length, k] { return top_k_sweep(length, k); });
  }
  return true;
}();

class TopK : public OnEachEngine {
 protected:
  testing::AssertionResult picks(const Values& values, bool smallest, const Values& positions) const {
    Problem problem = best_of(vector_of(values, f32), std::ssize(positions), smallest);
    problem.operation.side_outputs[arg::indices] = [positions](const Inputs&) -> Reference {
      return [positions](const dims& index) { return Number{Range::of(positions[index[0]])}; };
    };
    return solves(problem);
  }
};
FUSEPRIM_INSTANTIATE_ON_EACH_ENGINE(TopK);

TEST_P(TopK, TakesAnyNaNAsTheLargest) {
  EXPECT_TRUE(picks({1, -kNaN, -kInfinity, -kInfinity}, false, {1, 0, 2}));
  EXPECT_TRUE(picks({-kNaN, kInfinity, kNaN, 1}, true, {3, 1, 0, 2}));
}

TEST_P(TopK, TakesBothZerosAsEqual) {
  EXPECT_TRUE(picks({-0.0L, 0, -0.0L, -1}, false, {0, 1, 2}));
  EXPECT_TRUE(picks({0, -0.0L, 0, 1}, true, {0, 1, 2}));
}

TEST_P(TopK, SortsTheEdgesOfEveryType) {
  for (const data_type type : kAllTypes) {
    if (is_complex(type)) continue;
    const Real least = is_integer(type) ? 1 : smallest_normal(type) / 2;
    const Values values =
        with_both_signs({1, 0, largest(type) - 1, kInfinity, least, largest(type), 2 * least, kNaN});
    EXPECT_TRUE(solves(best_of(vector_of(values, type), std::ssize(values), size_of(type) % 4 != 0)))
        << name_of(type);
  }
}

TEST_P(TopK, SortsLongLinesOfEveryType) {
  for (const data_type type : {f64, bf16, f16, f8_e4m3, s32, s8, u8, boolean})
    EXPECT_TRUE(solves(best_of({{2, 4200}, type}, 4200, size_of(type) == 1))) << name_of(type);
}

TEST_P(TopK, RefusesBadArguments) {
  const Tensor x{{2, 3}};
  const auto refuses = [&](status wanted, const char* message, const Tensor& dst, const Tensor& indices) {
    return fails(wanted, {message}, [&] { top_k_problem(1, {}, x, dst, indices).describe(engine_); });
  };
  EXPECT_TRUE(refuses(status::invalid_argument, "k is 4, but axis 1", {{2, 4}}, {{2, 4}, s64}));
  EXPECT_TRUE(refuses(status::invalid_argument, "but for axis 1", {{1, 2}}, {{1, 2}, s64}));
  EXPECT_TRUE(refuses(status::invalid_argument, "must have the same dims", {{2, 2}}, {{2, 1}, s64}));
  EXPECT_TRUE(refuses(status::unimplemented, "indices must be s64 or s32", {{2, 2}}, {{2, 2}, u8}));
}

}  // namespace
}  // namespace fuseprim::test
