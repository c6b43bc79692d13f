// The values and parameters that systematic sweeps go through.
#pragma once

#include "common/primitives/primitives.hpp"

namespace fuseprim::test {

using Problems = std::vector<Problem>;
using Values = std::vector<Real>;

inline Values with_both_signs(const Values& magnitudes) {
  Values values;
  for (const Real magnitude : magnitudes) values.insert(values.end(), {magnitude, -magnitude});
  return values;
}

inline Tensor vector_of(const Values& values, data_type type) {
  return holding({std::ssize(values) / (is_complex(type) ? 2 : 1)}, values, type);
}

// All magnitudes, and more closely where functions bend, overflow and underflow.
inline Values wide_range(data_type type) {
  Values values{kNaN, kInfinity, largest(type), smallest_normal(type), smallest_normal(type) / 8};
  Random random(1);
  const double top = std::log2(static_cast<double>(largest(type)));
  for (int step = 0; step <= 48; ++step) values.push_back(step / 8.0);
  for (int count = 0; count < 400; ++count) {
    values.insert(values.end(), {random.uniform(0, 8), random.uniform(0, top * 0.75),
                                 std::exp2(random.uniform(-top, top)), std::exp2(random.uniform(-26, 26)),
                                 1 + random.sign() * std::exp2(random.uniform(-24, -1))});
  }
  return with_both_signs(values);
}

inline std::vector<Function> variants_of(eltwise_alg alg) {
  switch (alg) {
    case eltwise_alg::relu: return {{alg}, {alg, 0.1}, {alg, -2}};
    case eltwise_alg::clip:
    case eltwise_alg::clip_v2: return {{alg, -1, 2.5}, {alg, 0, kInfinity}};
    case eltwise_alg::pow:
      return {{alg, 1, 2}, {alg, -2, 3}, {alg, 1, 0.5}, {alg, 0.5, -1},
              {alg, 3, 0}, {alg, 1, 1},  {alg, 1, -1.3}};
    default: break;
  }
  if (row_of(alg).parameter_count == 2) return {{alg, 1.0 / 6, 0.5}, {alg, -0.25, 0.75}};
  if (row_of(alg).parameter_count == 1) return {{alg, 1}, {alg, 1.702}, {alg, -0.5}};
  return {{alg}};
}

// Ties of every narrower type, and their neighbours in this one, which a second rounding would turn into
// ties.
inline Values ties_and_neighbours(data_type type) {
  Values ties{0,     0.5, 1.5,   2.5,   126.5,        127.5,  128.5, 254.5,
              255.5, 464, 61440, 65520, 0x1p31 - 0.5, 0x1p31, 0x1p63};
  for (const int mantissa_bits : {0, 1, 2, 3, 7, 10, 23}) {
    for (const int exponent : {-127, -126, -15, -14, -7, -6, -1, 0, 1, 2, 3, 8, 15, 24, 30, 53, 62, 127}) {
      for (const Real half_steps : {1.0L, 3.0L, std::exp2(mantissa_bits + 1.0L) - 1}) {
        ties.push_back(std::ldexp(1 + std::ldexp(half_steps, -mantissa_bits - 1), exponent));
      }
    }
  }
  for (const int subnormal_exponent : {-2, -10, -17, -25, -134, -150}) {
    for (const Real half_steps : {1, 3, 5}) ties.push_back(std::ldexp(half_steps, subnormal_exponent));
  }
  Values values{kNaN, kInfinity, largest(type)};
  for (const Real tie : ties) {
    const Real step = is_integer(type) ? 1 : tie * (type == f64 ? 0x1p-52 : 0x1p-23);
    values.insert(values.end(), {tie - step, tie, tie + step});
  }
  return with_both_signs(values);
}

}  // namespace fuseprim::test
