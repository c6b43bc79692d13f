#include "common/primitives/primitives.hpp"
#include "harness/random_tests.hpp"

namespace fuseprim::test {
namespace {

Problem random_gate_gradient(Generator& draw) {
  const Function f = draw.chance(0.5) ? Function{eltwise_alg::swish, 1} : draw.function();
  const auto describe = [f](const engine& on, const Problem& problem, const primitive_attr& attr) {
    return primitive_desc::gate_backward(on, f.alg, f.alpha, f.beta, problem.desc(arg::gate),
                                         problem.desc(arg::up), problem.desc(arg::diff_dst),
                                         problem.desc(arg::diff_gate), problem.desc(arg::diff_up), attr);
  };
  const auto of_gate = [f](const Inputs& inputs) -> Reference {
    return [f, &in = inputs.arithmetic, g = inputs.operand(arg::gate), u = inputs.operand(arg::up),
            dy = inputs.operand(arg::diff_dst)](const dims& at) {
      return apply_gradient(in, f, in.step(binary_alg::mul, dy(at), u(at)), g(at));
    };
  };
  const auto of_up = [f](const Inputs& inputs) -> Reference {
    return [f, &in = inputs.arithmetic, g = inputs.operand(arg::gate), dy = inputs.operand(arg::diff_dst)](
               const dims& at) { return in.step(binary_alg::mul, dy(at), apply(in, f, g(at))); };
  };
  const dims sizes = draw.smaller_shape();
  const Tensor diff_gate = draw.output(sizes, draw.real_type());
  Problem problem{{describe, of_gate, false, {{arg::diff_up, of_up}}},
                  {{arg::diff_gate, diff_gate}, {arg::diff_up, draw.output(sizes, diff_gate.type)}},
                  arg::diff_gate};
  for (const int id : {arg::gate, arg::up, arg::diff_dst})
    problem.tensors[id] = draw.operand(sizes, diff_gate, false);
  return draw.with_map_attributes(problem, false);
}

const bool kRegistered =
    add_random_tests({{"gate_backward", primitive_kind::gate_backward, random_gate_gradient, 1}});

}  // namespace
}  // namespace fuseprim::test
