#pragma once

#include "common/primitives/attention.hpp"
#include "harness/execution.hpp"
#include "harness/fixture.hpp"

namespace fuseprim::test {

class AttentionTest : public OnEachEngine {
 protected:
  void expect_both_passes(const Attention& attention) const {
    EXPECT_TRUE(solves(attention_problem(attention)));
    EXPECT_TRUE(solves(attention_backward_problem(attention)));
  }
  testing::AssertionResult refuses(status wanted, std::initializer_list<std::string> parts,
                                   const Problem& problem) const {
    return fails(wanted, parts, [&] { problem.describe(engine_); });
  }

  // The values of all outputs, in row-major order.
  using Results = std::map<int, std::vector<Real>>;
  Results results_of(const Problem& problem, const Buffers& buffers, const primitive& chosen) const {
    const Execution execution(engine_, stream_, problem, chosen.desc(), buffers);
    execution.run(chosen, stream_);
    EXPECT_EQ(execution.damage(stream_), "");
    Results results;
    for (const auto& [id, tensor] : problem.tensors) {
      if (!problem.writes(id)) continue;
      for_each_index(tensor.sizes, [&values = results[id], output = execution.output(stream_, id)](
                                       const dims& index) { values.push_back(output.at(index)); });
    }
    return results;
  }
  // From each implementation.
  std::vector<Results> results_of(const Problem& problem) const {
    std::vector<Results> all;
    const Buffers buffers = filled_buffers(problem, Fill::dense, 1);
    for (const primitive& candidate : candidates_for(engine_, problem))
      all.push_back(results_of(problem, buffers, candidate));
    return all;
  }
};

// Queries that give each key the same score.
inline Attention averaging(const std::vector<Real>& values, data_type type = f32, dim queries = 1) {
  const dim keys = std::ssize(values);
  return {holding({1, 1, queries, 1}, {0}, type), holding({1, 1, keys, 1}, {1}, type),
          holding({1, 1, keys, 1}, values, type)};
}

}  // namespace fuseprim::test
