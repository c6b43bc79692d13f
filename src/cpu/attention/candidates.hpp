#pragma once

#include "common/problems/attention.hpp"
#include "cpu/expression/map.hpp"

// No depth is 0 here, a mask has its summary, and ends and pages are checked.
namespace fuseprim::impl::cpu::attention {

// It takes the sequences with up to kMostDecodeRows rows for each key head.
void add_decode(Plan& plan, const AttentionProblem& problem);
// It takes those with at least so many.
void add_forward(Plan& plan, const AttentionProblem& problem, int64_t least_rows);
void add_backward(Plan& plan, const AttentionBackwardProblem& problem);

// Adds the pass, in the problem's domain.
template <template <class> class Pass, class Family, class... More>
void add_in_domain(Plan& plan, const Family& problem, More... more) {
  const auto add = [&](const auto& pass) { plan.add(pass->description(), pass); };
  if (problem.epilogue.domain == Domain::f64)
    return add(std::make_shared<const Pass<double>>(plan, problem, more...));
  add(std::make_shared<const Pass<float>>(plan, problem, more...));
}

}  // namespace fuseprim::impl::cpu::attention
