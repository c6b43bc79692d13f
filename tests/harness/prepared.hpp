#pragma once

#include "harness/execution.hpp"
#include "harness/fixture.hpp"
#include "harness/generator.hpp"

namespace fuseprim::test {

// A problem with its inputs in place, for tests that execute it in their own way.
struct Prepared {
  Prepared(const engine& on, const stream& queue, const Problem& given, const primitive_desc& desc,
           uint64_t seed = 1)
      : problem(given),
        buffers(filled_buffers(problem, Fill::dense, seed)),
        execution(on, queue, problem, desc, buffers) {
    queue.wait();
  }
  Prepared(const Prepared&) = delete;
  Prepared& operator=(const Prepared&) = delete;

  // What is wrong with the outputs as they are now; empty if nothing.
  std::string fault(const stream& queue) const {
    return execution.damage(queue) + judge_outputs(problem, buffers, execution, queue);
  }

  const Problem problem;
  const Buffers buffers;
  const Execution execution;
};

// A map, a reduction and two matmuls. They hold constants, and all but the map tend to need a scratchpad.
std::vector<Problem> stateful_problems();

// One random problem of each primitive, of which a second run leaves the same result.
std::vector<Problem> one_of_each_primitive(Style style);

// A layer that the fused tensor-core kernels take, with constants among its steps.
Problem fusable_problem();

}  // namespace fuseprim::test
