// Every function and gradient over the whole range of f32 and f64.
#include "common/primitives/sweep.hpp"
#include "harness/fixture.hpp"

namespace fuseprim::test {
namespace {

Problems eltwise_sweep(eltwise_alg alg, data_type type) {
  const Tensor x = vector_of(wide_range(type), type);
  const Tensor result{x.sizes, type};
  const Tensor ones = holding(x.sizes, {1}, type);
  Problems problems;
  for (Function function : variants_of(alg)) {
    problems.push_back(eltwise_problem(function, x, result));
    problems.push_back(gradient_problem(function, x, ones, result));
    function.source = gradient_source::dst;
    if (function.has_gradient_from_dst()) problems.push_back(gradient_problem(function, x, ones, result));
  }
  return problems;
}

const bool kRegistered = [] {
  for (const eltwise_alg alg : kAll<eltwise_alg>) {
    if (row_of(alg).bitwise) continue;
    for (const data_type type : {f32, f64}) {
      add_problems("EltwiseSweep", std::string(name_of(alg)) + "_" + name_of(type),
                   [=] { return eltwise_sweep(alg, type); });
    }
  }
  return true;
}();

}  // namespace
}  // namespace fuseprim::test
