#pragma once

#include "harness/execution.hpp"
#include "harness/fills.hpp"

namespace fuseprim::test {

// The library's own choice, and every other implementation that takes the problem; or `only` one.
std::vector<primitive> candidates_for(const engine& on, const Problem& problem, const std::string& only = "");

// Judges versions of one output against the reference. Returns what is wrong with each, or an empty string.
std::vector<std::string> judge(const Problem& problem, const Buffers& inputs,
                               const std::vector<Buffer>& outputs, int id);
inline std::vector<std::string> judge(const Problem& problem, const Buffers& inputs,
                                      const std::vector<Buffer>& outputs) {
  return judge(problem, inputs, outputs, problem.output_id);
}

// The first fault in any of an execution's outputs, or an empty string.
std::string judge_outputs(const Problem& problem, Buffers buffers, const Execution& execution,
                          const stream& queue);

// Runs a problem on each fill, with the library's own choice and with every other implementation that takes
// it, or `only` with one. Returns the first fault, or an empty string.
std::string find_fault(const engine& on, const Problem& problem, uint64_t seed, const std::string& only = "");

}  // namespace fuseprim::test
