#include <numbers>

#include "common/primitives/primitives.hpp"
#include "harness/random_tests.hpp"

namespace fuseprim::test {

Problem random_problem(distribution kind, double a, double b, Seeding seeding, const Tensor& dst) {
  const auto describe = [=](const engine& on, const Problem& problem, const primitive_attr& attr) {
    return primitive_desc::random(on, kind, a, b, seeding.seed, seeding.offset,
                                  problem.seeding_at_runtime(arg::dst), problem.desc(arg::dst), attr);
  };
  const auto reference = [=](const Inputs& inputs) -> Reference {
    const std::map<data_type, int> narrow{{bf16, 8},    {f16, 11},    {f8_e4m3, 4},
                                          {f8_e5m2, 3}, {f4_e2m1, 2}, {e8m0, 1}};
    const bool is_uniform = kind == distribution::uniform;
    const int bits = dst.type == f64                           ? 32
                     : is_uniform && narrow.contains(dst.type) ? narrow.at(dst.type)
                                                               : 24;
    return [=, &in = inputs.arithmetic, first = inputs.random_words(arg::dst, seeding, dst.sizes),
            second =
                inputs.random_words(arg::dst, seeding, dst.sizes, uint64_t{1} << 62)](const dims& index) {
      const auto times = [&](const Number& x, double factor) {
        return in.step(binary_alg::mul, x, {in.constant(factor)});
      };
      const double unit = std::ldexp(1, -bits);
      const Real drawn = first(index) >> (32 - bits);
      Number t = times({Range::of(drawn * unit)}, b - a);
      if (!is_uniform) {
        Number square = times(apply(in, {eltwise_alg::log}, {Range::of((drawn + 1) * unit)}), -2);
        square.real = in.abs(square.real);
        const Number angle = times({Range::of(second(index) >> (32 - bits))}, 2 * std::numbers::pi * unit);
        t = times(in.binary(binary_alg::mul, apply(in, {eltwise_alg::sqrt}, square),
                            apply(in, {eltwise_alg::cos}, angle)),
                  b);
      }
      return in.step(binary_alg::add, t, {in.constant(a)});
    };
  };
  return {{describe, reference, false}, {{arg::dst, dst}}};
}

namespace {

Problem random_random(Generator& draw) {
  const dims sizes = draw.smaller_shape();
  const Tensor dst = draw.output(sizes, draw.real_type());
  const distribution kind = draw.pick({distribution::uniform, distribution::normal});
  const double a = draw.pick({0.0, 0.0, -1.5});
  Problem seeded;
  const Seeding seeding = draw.seeding(seeded, arg::dst);
  Problem problem = random_problem(kind, a, draw.pick({1.0, 1.0, 100.0}), seeding, dst);
  problem.tensors.merge(seeded.tensors);
  problem = draw.with_attributes(problem, false);
  if (is_integer(dst.type) && problem.post_ops.empty()) problem.then({eltwise_alg::floor});
  return problem;
}

const bool kRegistered = add_random_tests({{"random", primitive_kind::random, random_random, 1}});

}  // namespace
}  // namespace fuseprim::test
