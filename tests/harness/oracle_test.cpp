// The suite's own instruments: the reference must reject the faults that it is there to find.
#include <bit>

#include "common/primitives/primitives.hpp"
#include "harness/fixture.hpp"
#include "harness/random_tests.hpp"
#include "reference/definitions.hpp"

namespace fuseprim::test {
namespace {

using Implementation = std::function<Real(const Buffers&, const dims&)>;

// What the checker says of an output that `implementation` computes.
std::string verdict(const Problem& problem, const Implementation& implementation, dim stray_offset = 0) {
  const Buffers buffers = filled_buffers(problem, Fill::dense, 1);
  Buffer output = buffers.at(problem.output_id);
  for_each_index(problem.output().sizes,
                 [&](const dims& index) { output.set(index, implementation(buffers, index)); });
  if (stray_offset != 0) output.bytes[output.origin() + stray_offset] = std::byte{0};
  return judge(problem, buffers, {output})[0];
}

Real source(const Buffers& buffers, const dims& index) { return buffers.at(arg::src).at(index); }

unsigned code_of(data_type type, Real value) {
  std::array<std::byte, 2> bytes{};
  encode(type, value, bytes.data());
  return std::bit_cast<uint16_t>(bytes);
}

TEST(Oracle, EncodesKnownValues) {
  EXPECT_EQ(code_of(bf16, -1.5), 0xbfc0);
  EXPECT_EQ(code_of(f16, 65519), 0x7bff);
  EXPECT_EQ(code_of(f16, 65520), 0x7c00);
  EXPECT_EQ(code_of(f16, 0x1.8p-24), 0x0002);
  EXPECT_EQ(code_of(f8_e4m3, 1e9), 0x7e);
  EXPECT_EQ(code_of(f8_e4m3, 1.0625), 0x38);
  EXPECT_EQ(code_of(f8_e5m2, -57344), 0xfb);
  EXPECT_EQ(code_of(f4_e2m1, -5), 0xe);
  EXPECT_EQ(code_of(f4_e2m1, 0.75), 0x2);
  EXPECT_EQ(code_of(f4_e2m1, kInfinity), 0x7);
  EXPECT_EQ(code_of(e8m0, 1.5), 128);
  EXPECT_EQ(code_of(e8m0, -1), 0);
  EXPECT_EQ(code_of(s4, -9), 0x8);
  EXPECT_EQ(stored(f8_e5m2, kInfinity), 57344);
  EXPECT_EQ(stored(s8, -2.5), -2);
  EXPECT_EQ(stored(s64, 1e30), std::numeric_limits<int64_t>::max());
}

TEST(Oracle, DecodesWhatItEncodes) {
  for (const data_type type : {bf16, f16, f8_e4m3, f8_e5m2, f4_e2m1, e8m0, s4, u4}) {
    for (unsigned bits = 0; bits < 1U << bits_of(type); ++bits) {
      const Real value = decode(type, std::bit_cast<std::array<std::byte, 4>>(bits).data());
      if (!std::isnan(value)) {
        ASSERT_EQ(code_of(type, value), bits) << name_of(type);
      }
    }
  }
}

TEST(Oracle, KnowsTheLimitsOfTheTypes) {
  EXPECT_EQ(largest(f64), std::numeric_limits<double>::max());
  EXPECT_EQ(smallest_normal(f32), std::numeric_limits<float>::min());
  EXPECT_EQ(largest(f16), 65504);
  EXPECT_EQ(largest(f8_e4m3), 448);
  EXPECT_EQ(largest(s64), std::numeric_limits<int64_t>::max());
  EXPECT_EQ(largest(u8), 255);
}

// A derivative that is wrong in the table might be copied into both engines.
TEST(Oracle, FindsEachRowOfTheEltwiseTableConsistent) {
  constexpr Real kA = 0.25;
  constexpr Real kB = 0.75;
  constexpr Real kStep = 0x1p-24;
  for (const eltwise_alg alg : kAll<eltwise_alg>) {
    const auto at = [alg](Real x) { return definitions::sample(alg, x, kA, kB); };
    // These points miss every corner.
    for (int point = -120; point <= 120; ++point) {
      const Real x = point * 0.05L - 0.013L;
      const definitions::Sample sample = at(x);
      if (std::isnan(sample.value)) continue;
      SCOPED_TRACE(std::string(name_of(alg)) + " at " + std::to_string(x));
      const Real tolerance = 1e-8L * (1 + std::abs(sample.slope));
      EXPECT_NEAR(sample.slope, (at(x + kStep).value - at(x - kStep).value) / (2 * kStep), tolerance);
      if (row_of(alg).from_dst) {
        EXPECT_NEAR(sample.slope, definitions::slope_from_dst(alg, sample.value, kA, kB), tolerance);
      }
      if (sample.steepest == 0) {
        EXPECT_GE(sample.slope * at(std::copysign(0.5L, x)).slope, 0);
      } else {
        EXPECT_LE(std::abs(sample.slope), sample.steepest);
      }
      const Range allowed = apply(Arithmetic(f64), {alg, kA, kB}, {Range::of(x)}).real;
      EXPECT_TRUE(allowed.widened(tolerance).contains(sample.value));
    }
  }
}

// In a chain, a function's input is only known to lie in an interval.
TEST(Oracle, AllowsWhatAFunctionGivesWithinAnInterval) {
  const Arithmetic arithmetic(f32);
  for (const eltwise_alg alg : kAll<eltwise_alg>) {
    const auto allowed = [&](const Range& x) { return apply(arithmetic, {alg, 0.25, 0.75}, {x}).real; };
    for (const Real width : {0.125L, 4.0L}) {
      for (int start = -80; start <= 80; ++start) {
        const Real low = (start - 0.5L) / 16;
        const Range whole = allowed({low, low + width});
        for (int eighths = 0; eighths <= 8; ++eighths) {
          const Real x = low + eighths * width / 8;
          const Real value = definitions::sample(alg, x, 0.25, 0.75).value;
          ASSERT_TRUE(std::isnan(value) ? whole.nan : whole.widened(1e-15).contains(value))
              << name_of(alg) << " at " << x << ", from " << low << " over " << width;
        }
      }
    }
  }
}

TEST(Oracle, RejectsTf32UnlessAsked) {
  const auto product_keeping = [](uint32_t kept_bits) -> Implementation {
    return [=](const Buffers& buffers, const dims& index) {
      const auto factor = [&](int id, const dims& at) {
        return std::bit_cast<float>(std::bit_cast<uint32_t>(static_cast<float>(buffers.at(id).at(at))) &
                                    kept_bits);
      };
      float sum = 0;
      for (dim k = 0; k < 256; ++k)
        sum += factor(arg::src, {index[0], k}) * factor(arg::weights, {k, index[1]});
      return sum;
    };
  };
  Problem problem = matmul_problem({{16, 256}}, {{256, 16}}, {{16, 16}});
  EXPECT_EQ(verdict(problem, product_keeping(~0U)), "");
  EXPECT_NE(verdict(problem, product_keeping(~0U << 13)), "");
  problem.math = math_mode::tf32;
  EXPECT_EQ(verdict(problem, product_keeping(~0U << 13)), "");
}

TEST(Oracle, RejectsAnIntermediateInDstsType) {
  const Problem problem = reorder_problem({{200}}, {{200}, f16}).then(binary_alg::add, 0.3);
  const auto adding_to = [](data_type intermediate) -> Implementation {
    return [=](const Buffers& buffers, const dims& index) {
      return stored(f32, stored(intermediate, source(buffers, index)) + 0.3F);
    };
  };
  EXPECT_EQ(verdict(problem, adding_to(f32)), "");
  EXPECT_NE(verdict(problem, adding_to(f16)), "");
}

TEST(Oracle, LetsARoundingGoEitherWayOnlyWithinTheErrorOfT) {
  const auto allowed = [](data_type type, Real lo, Real hi) {
    const Range t = Arithmetic(f32).round_to(type, {{lo, hi}}).real;
    return std::pair(t.lo, t.hi);
  };
  EXPECT_EQ(allowed(s8, 2.5, 2.5), std::pair(2.0L, 2.0L));
  EXPECT_EQ(allowed(s8, 2.5 - 0x1p-22, 2.5 + 0x1p-23), std::pair(2.0L, 2.0L));
  EXPECT_EQ(allowed(s8, 2.5, 2.5 + 0x1p-22), std::pair(2.0L, 3.0L));
  EXPECT_EQ(allowed(boolean, -1, 1), std::pair(0.0L, 1.0L));
  EXPECT_NE(verdict(reorder_problem({{200}}, {{200}}).then_round(bf16), source), "");
}

TEST(Oracle, RejectsTheOtherGelu) {
  const auto gelu_erf = [](const Buffers& buffers, const dims& index) {
    const auto x = static_cast<float>(source(buffers, index));
    return x / 2 * (1 + std::erf(x / std::sqrt(2.0F)));
  };
  EXPECT_EQ(verdict(eltwise_problem({eltwise_alg::gelu_erf}, {{200}}, {{200}}), gelu_erf), "");
  EXPECT_NE(verdict(eltwise_problem({eltwise_alg::gelu_tanh}, {{200}}, {{200}}), gelu_erf), "");
}

TEST(Oracle, RejectsWritesToPaddingAndGuardBands) {
  const Problem problem = reorder_problem({{2, 3}}, {{2, 3}, f32, {4, 1}});
  EXPECT_EQ(verdict(problem, source), "");
  for (const dim offset : {-1, 12, 28}) EXPECT_NE(verdict(problem, source, offset), "") << offset;
}

// Ranges that allowed everything would pass any library.
TEST(Oracle, PinsDownMostRandomResults) {
  for (const RandomProblems& family : random_problems()) {
    double pinned = 0;
    int problems = 0;
    for (uint64_t seed = 0; seed < 100; ++seed) {
      Generator generator(seed, Style::wild);
      const Problem problem = family.draw(generator);
      const dim count = product_of(problem.output().sizes);
      Buffers buffers = filled_buffers(problem, Fill::dense, seed);
      const Inputs inputs(problem, buffers);
      for (const int id : {arg::scales(problem.output_id), arg::zero_point(problem.output_id)}) {
        if (!problem.computes(id) || !buffers.contains(id)) continue;
        Buffer& computed = buffers.at(id);
        for_each_index(computed.tensor().sizes, [&, reference = inputs.result(id)](const dims& index) {
          computed.set(index, reference(index).real.lo);
        });
      }
      for_each_index(problem.output().sizes,
                     [&, reference = inputs.result(problem.output_id)](const dims& index) {
                       const Range t = reference(index).real;
                       if (t.is_finite() && t.hi - t.lo <= 1e-3 * (1 + t.magnitude())) pinned += 1.0 / count;
                     });
      problems += count > 0 ? 1 : 0;
    }
    EXPECT_GT(pinned / problems, 0.75) << family.name;
  }
}

}  // namespace
}  // namespace fuseprim::test
