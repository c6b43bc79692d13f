#include "common/primitives/indexed.hpp"

#include "gpu/kernel_families.hpp"

namespace fuseprim::test {
namespace {

TEST_F(KernelFamilies, GatherAndScatterCompileOn_cuda) {
  // The second table needs 64-bit keys and offsets.
  for (const dim rows : {dim{50'000}, dim{1} << 32}) {
    const Tensor table{{rows, 512}, bf16};
    const Tensor indices{{100'000}, s64};
    const Tensor selected{{100'000, 512}, bf16};
    expect_to_compile(gather_problem({}, table, indices, selected), primitive_kind::gather);
    expect_to_compile(gather_gradient_problem({}, indices, selected, table), primitive_kind::gather_backward);
    expect_to_compile(scatter_problem(scatter_alg::assign, {}, selected, indices, table),
                      primitive_kind::scatter);
  }
  const Tensor square{{4096, 4096}, bf16};
  expect_to_compile(
      scatter_problem(scatter_alg::add, {indexing::elements, 1}, square, {square.sizes, s64}, square),
      primitive_kind::scatter);
}

class IndexedPlans : public EngineTest {
 protected:
  void SetUp() override { open(engine_kind::cuda); }
};

TEST_F(IndexedPlans, WriteACacheInOneLaunchOn_cuda) {
  const auto launches = [&](int axis, const dims& updates, const dims& cache) {
    Problem problem = scatter_problem(scatter_alg::assign, {.axis = axis}, {updates, bf16},
                                      {{updates[axis]}, s64}, {cache, f8_e4m3});
    const std::string plan = problem.scale(0, {}).describe(engine_).plan();
    int count = 0;
    for (size_t at = 0; (at = plan.find("launch:", at + 1)) != std::string::npos;) ++count;
    return count;
  };
  EXPECT_EQ(launches(2, {16, 8, 1, 128}, {16, 8, 32'768, 128}), 1);
  EXPECT_EQ(launches(0, {512, 8, 128}, {1'000'000, 8, 128}), 1);
}

}  // namespace
}  // namespace fuseprim::test
