#include "common/primitives/primitives.hpp"
#include "harness/random_tests.hpp"

namespace fuseprim::test {

Problem rotary_problem(pairing pairs, bool is_backward, const Tensor& src, const Tensor& cos,
                       const Tensor& sin, const Tensor& dst) {
  const int from = is_backward ? arg::diff_dst : arg::src;
  const int to = is_backward ? arg::diff_src : arg::dst;
  const auto describe = [=](const engine& on, const Problem& problem, const primitive_attr& attr) {
    return (is_backward ? primitive_desc::rotary_backward : primitive_desc::rotary)(
        on, pairs, problem.desc(from), problem.desc(arg::cos), problem.desc(arg::sin), problem.desc(to),
        attr);
  };
  const auto reference = [=](const Inputs& inputs) -> Reference {
    return [=, &in = inputs.arithmetic, x = inputs.operand(from), cosines = inputs.operand(arg::cos),
            sines = inputs.operand(arg::sin), half = src.sizes.back() / 2](const dims& index) {
      const dim own = index.back();
      dims pair = index;
      dims other = index;
      pair.back() = pairs == pairing::halves ? own % half : own / 2;
      other.back() = pairs == pairing::halves ? (own + half) % (2 * half) : own ^ 1;
      return in.step((own < other.back()) == is_backward ? binary_alg::add : binary_alg::sub,
                     in.step(binary_alg::mul, x(index), cosines(pair)),
                     in.step(binary_alg::mul, x(other), sines(pair)));
    };
  };
  return {{describe, reference, false}, {{from, src}, {arg::cos, cos}, {arg::sin, sin}, {to, dst}}, to};
}

namespace {

template <bool kIsBackward>
Problem random_rotary(Generator& draw) {
  const dims pairs = draw.smaller_shape(1);
  dims sizes = pairs;
  sizes.back() *= 2;
  const Tensor dst = draw.output(sizes);
  const Tensor src = draw.operand(sizes, dst, false);
  const dims table = draw.broadcast_from(pairs);
  const Tensor cos = draw.input(table, draw.real_type());
  const Tensor sin = draw.input(table, cos.type);
  return draw.with_attributes(rotary_problem(draw.pick(kAll<pairing>), kIsBackward, src, cos, sin, dst),
                              false);
}

const bool kRegistered =
    add_random_tests({{"rotary", primitive_kind::rotary, random_rotary<false>, 1},
                      {"rotary_backward", primitive_kind::rotary_backward, random_rotary<true>, 1}});

}  // namespace
}  // namespace fuseprim::test
