// Shapes on either side of the points where the CPU backend plans reductions differently.
#include <sys/mman.h>
#include <unistd.h>

#include "cpu/cpu_fixture.hpp"

namespace fuseprim::test {
namespace {

class CpuReduction : public CpuTest {};

TEST_F(CpuReduction, IntegerExtremesKeepTheirType) {
  for (const data_type type : {s8, u8, s32}) {
    for (const reduction_alg alg : {reduction_alg::min, reduction_alg::argmax}) {
      const data_type result = alg == reduction_alg::argmax ? s64 : type;
      EXPECT_TRUE(solves(reduction_problem(alg, 0b10, {{2, 40001}, type}, {{2}, result})));
      EXPECT_TRUE(solves(reduction_problem(alg, 0b10, {{70, 23}, type}, {{70}, result})));
      EXPECT_TRUE(solves(reduction_problem(alg, 0b01, {{700, 23}, type}, {{23}, result})));
    }
  }
}

TEST_F(CpuReduction, ReductionsMergeTheirSlices) {
  for (const reduction_alg alg :
       {reduction_alg::sum, reduction_alg::l2, reduction_alg::min, reduction_alg::argmax}) {
    const data_type result = alg == reduction_alg::argmax ? s64 : f32;
    EXPECT_TRUE(solves(reduction_problem(alg, 0b10, {{3, 70001}}, {{3}, result})));
    EXPECT_TRUE(solves(reduction_problem(alg, 0b01, {{70001, 3}, bf16}, {{3}, result})));
    EXPECT_TRUE(solves(reduction_problem(alg, 0b01, {{90, 2100}}, {{2100}, result})));
  }
  EXPECT_TRUE(solves(reduction_problem(reduction_alg::mean, 0b01, {{40001, 3}, c64}, {{3}, c64})));
}

TEST_F(CpuReduction, ShortRunsShareAPiece) {
  for (const reduction_alg alg : {reduction_alg::mean, reduction_alg::l2, reduction_alg::max}) {
    EXPECT_TRUE(solves(reduction_problem(alg, 0b11, {{40001, 3}, f32, {5, 1}}, {{}})));
    EXPECT_TRUE(solves(reduction_problem(alg, 0b101, {{701, 2, 24}, bf16}, {{2}})));
    EXPECT_TRUE(solves(reduction_problem(alg, 0b001, {{5, 2, 300}, f16, {600, 1, 2}}, {{2, 300}})));
  }
  EXPECT_TRUE(solves(reduction_problem(reduction_alg::sum, 0b11, {{3001, 3}, c64, {5, 1}}, {{}, c64})));
}

TEST_F(CpuReduction, SumsReadHalvesInPlace) {
  for (const data_type type : {bf16, f16}) {
    EXPECT_TRUE(solves(reduction_problem(reduction_alg::sum, 0b10, {{37, 9001}, type}, {{37}})));
    EXPECT_TRUE(solves(reduction_problem(reduction_alg::mean, 0b10, {{37, 67}, type, {70, 1}}, {{37}})));
    EXPECT_TRUE(solves(reduction_problem(reduction_alg::sum, 0b01, {{37, 2101}, type}, {{2101}})));
  }
}

TEST_F(CpuReduction, PairsOfOutputsAreTakenApart) {
  EXPECT_TRUE(
      solves(reduction_problem(reduction_alg::sum, 0b010, {{2, 55, 61}, f32, {1, 122, 2}}, {{2, 61}})));
}

// Its last vector is loaded through a mask, and reaches into a page that cannot be read.
TEST_F(CpuReduction, ARaggedRowMayEndAMapping) {
  const dim page = sysconf(_SC_PAGESIZE);
  auto* const pages =
      static_cast<char*>(mmap(nullptr, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  ASSERT_EQ(mprotect(pages + page, page, PROT_NONE), 0);
  for (dim count = 2; count < 20; ++count) {
    float* const values = reinterpret_cast<float*>(pages + page) - count;
    std::fill_n(values, count, 1);
    const memory src(engine_, {{count}, f32}, values);
    const memory dst(engine_, {{}, f32});
    primitive(primitive_desc::reduction(engine_, reduction_alg::sum, 0b1, src.desc(), dst.desc()))
        .execute(stream_, {{arg::src, src}, {arg::dst, dst}});
    EXPECT_EQ(dst.read<float>(stream_)[0], count);
  }
  munmap(pages, 2 * page);
}

// One running f32 sum would stop growing at 2^24.
TEST_F(CpuReduction, LongSumsStayAccurate) {
  constexpr dim kCount = dim{1} << 27;
  std::vector<float> tenths(dim{1} << 10, 0.1F);
  const memory src(engine_, {{kCount / std::ssize(tenths), std::ssize(tenths)}, f32, {0, 1}}, tenths.data());
  const memory dst(engine_, {{}, f32});
  primitive(primitive_desc::reduction(engine_, reduction_alg::mean, 0b11, src.desc(), dst.desc()))
      .execute(stream_, {{arg::src, src}, {arg::dst, dst}});
  EXPECT_NEAR(dst.read<float>(stream_)[0], 0.1, 1e-6);
}

}  // namespace
}  // namespace fuseprim::test
