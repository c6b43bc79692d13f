#include "common/candidate.hpp"
#include "common/problems/rotary.hpp"
#include "cpu/expression/map.hpp"

namespace fuseprim::impl::cpu {
namespace {

// The epilogue at the first or the second element of each pair, which it rotates itself.
Map side_of_pairs(const RotaryProblem& problem, int side) {
  const int last = problem.epilogue.dims.size() - 1;
  const auto narrow = [&](View view, int which) {
    view.slice(last, problem.is_interleaved ? which : which * problem.pairs(), problem.pairs());
    view.strides.back() *= problem.is_interleaved ? 2 : 1;
    return view;
  };
  Map rest = problem.epilogue;
  rest.dims.back() = problem.pairs();
  for (std::vector<View>* views : {&rest.inputs, &rest.outputs}) {
    for (View& view : *views) view = narrow(view, side);
  }
  Map map(rest.dims, rest.dst(), rest.domain);
  const auto term = [&](int which, const View& table) {
    return map.add(fuseprim_binary_mul, map.load(narrow(problem.src, which)), map.load(table));
  };
  const Value own = term(side, problem.cos);
  const bool subtracts = (side == 0) != problem.is_backward;
  map.absorb(
      rest, map.add(subtracts ? fuseprim_binary_sub : fuseprim_binary_add, own, term(1 - side, problem.sin)));
  map.drop_output(0);
  return map;
}

// One map has both sides, so that it can work in place.
void add_pairs(Plan& plan, const RotaryProblem& problem) {
  Map map = side_of_pairs(problem, 0);
  map.absorb(side_of_pairs(problem, 1));
  add_maps(plan, "one pass over pairs", {map});
}

}  // namespace

void add_rotary_candidates(Candidates& candidates) {
  candidates.add<RotaryProblem>({{"pairs", always(add_pairs)}});
}

}  // namespace fuseprim::impl::cpu
