#pragma once

#include "common/candidate.hpp"

// How passes fold the reductions of a chain as they finish each block. A reduced output first becomes running
// totals in the scratchpad, which any number of passes fold into, one after the other.
namespace fuseprim::impl::cpu {

constexpr int64_t kFewestFolded = 4;  // values for each total

// With 1 along the axes that an output takes in.
Dims dims_of_totals(Dims dims, const View& output);

// Starts those totals, and stages the outputs that would gain nothing. Returns what must follow the passes.
std::vector<Problem> start_folds(Plan& plan, Map& map);

// Whether dst is all that would be left to write if the reductions were staged, since it holds their values.
bool dst_holds_all(Map map);

// For a product or convolution whose passes all fold. Storing dst straight from the registers gains more than
// reading it again costs.
template <class Family>
Candidate<Family> folding(Candidate<Family> candidate) {
  candidate.reduces = true;
  candidate.add = [add = candidate.add](Plan& plan, const Family& given, const Modes& modes) {
    if (!has_reductions(given)) return add(plan, given, modes);
    Family problem = given;
    const std::vector<Problem> totals = dst_holds_all(given.epilogue)
                                            ? stage_reductions(problem, plan.scratchpad())
                                            : start_folds(plan, problem.epilogue);
    std::optional<Declined> declined = add(plan, problem, modes);
    if (!declined) add_totals(plan, totals);
    return declined;
  };
  return candidate;
}

// The tasks of one pass that would meet in a total each get a part, so no order depends on timing.
class PartialTotals {
 public:
  PartialTotals() = default;
  // Tasks cut the map's loop into boxes of these sizes. It redirects the map's outputs, and adds the launch
  // that starts the parts.
  PartialTotals(Plan& plan, Map& map, const Dims& task_sizes);

  // These two are for BlockMap.
  const std::vector<Dims>& part_strides() const { return part_strides_; }
  Dims task_at(const Dims& origin) const;

  // After the pass.
  void add_merges(Plan& plan) const { add_totals(plan, merges_); }

 private:
  Dims task_sizes_;
  std::vector<Dims> part_strides_;
  std::vector<Problem> merges_;
};

}  // namespace fuseprim::impl::cpu
