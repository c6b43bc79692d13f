#include "common/problems/attention.hpp"

namespace fuseprim::impl {
namespace {

Summary summarize_shared(const Attention& problem, int64_t multiply_adds_per_score) {
  Summary summary{.multiply_adds = problem.scores() * static_cast<double>(multiply_adds_per_score)};
  write(summary.lines, "\n  scale ", problem.scale, ", causal ", problem.causal);
  if (problem.left) write(summary.lines, ", window from -", *problem.left);
  if (problem.right && problem.causal == fuseprim_causal_none)
    write(summary.lines, ", window to +", *problem.right);
  if (problem.softcap != 0) write(summary.lines, ", softcap ", problem.softcap);
  if (problem.dropout) write(summary.lines, ", dropout scaled by ", problem.dropout->scale);
  return summary;
}

Map zero_in(ScratchpadLayout& scratchpad) {
  const Dims one = Dims::filled(4, 1);
  return Map{one, scratchpad.reserve(one, fuseprim_f32)}.starting_from(0);
}

Map discarded(const Dims& dims, Domain domain, ScratchpadLayout& scratchpad) {
  return {dims, scratchpad.reserve(dims, fuseprim_f32), domain};
}

}  // namespace

double Attention::scores() const {
  const auto rows = static_cast<double>(mean_queries());
  const auto columns = static_cast<double>(mean_keys());
  // Those of a query i with the keys up to i + shift.
  const auto up_to = [&](double shift) {
    const auto triangle = [](double side) { return side > 0 ? side * (side + 1) / 2 : 0; };
    return triangle(rows + shift) - triangle(shift) - triangle(rows + shift - columns) +
           triangle(shift - columns);
  };
  const double first = counts_from_top_left() ? 0 : columns - rows;
  const double seen = (right ? up_to(first + static_cast<double>(*right)) : rows * columns) -
                      (left ? up_to(first - static_cast<double>(*left) - 1) : 0);
  return static_cast<double>(batch) * static_cast<double>(heads) * std::max(seen, 1.0);
}

IndexRange page_range(const Attention& problem) {
  return {fuseprim_attention, FUSEPRIM_ARG_PAGE_TABLE, 0, problem.key_rows(1)[0] - 1};
}

IndexRange end_range(fuseprim_primitive_kind_t kind, const Attention& problem, bool of_keys) {
  return {kind, of_keys ? FUSEPRIM_ARG_KEY_ENDS : FUSEPRIM_ARG_QUERY_ENDS, 0,
          of_keys ? problem.keys : problem.queries};
}

std::optional<MaskSummaryProblem> with_mask_summary(Attention& problem, ScratchpadLayout& scratchpad) {
  if (!problem.mask || problem.mask_summary) return std::nullopt;
  MaskSummary summary{problem.query_rows(problem.keys)};
  for (int axis = 0; axis < summary.dims.size(); ++axis) {
    if (problem.mask->strides[axis] == 0) summary.dims[axis] = 1;
  }
  summary.words = scratchpad.reserve({summary.size()}, fuseprim_s32);
  problem.mask_summary = summary;
  return MaskSummaryProblem{*problem.mask, summary};
}

Summary summarize(const AttentionProblem& problem) {
  return summarize_shared(problem, problem.depth + problem.value_depth).add(problem.epilogue);
}

Summary summarize(const AttentionBackwardProblem& problem) {
  return summarize_shared(problem, 3 * problem.depth + 2 * problem.value_depth).add(problem.epilogue);
}

std::optional<Map> fill_empty_depth(AttentionProblem& problem, ScratchpadLayout& scratchpad) {
  if (problem.depth != 0 && problem.value_depth != 0) return std::nullopt;
  Map zero = zero_in(scratchpad);
  if (problem.depth == 0) {
    problem.depth = 1;
    problem.key.move_to(problem.query = zero.dst());
  }
  if (problem.value_depth == 0) {
    problem.value_depth = 1;
    problem.value.move_to(zero.dst());
    problem.epilogue = discarded(problem.query_rows(1), problem.epilogue.domain, scratchpad);
  }
  return zero;
}

// Without a value depth the gradients are all 0, which is a map.
std::optional<Map> fill_empty_depth(AttentionBackwardProblem& problem, ScratchpadLayout& scratchpad) {
  if (problem.depth != 0) return std::nullopt;
  Map zero = zero_in(scratchpad);
  problem.depth = 1;
  problem.key.move_to(problem.query = zero.dst());
  problem.epilogue = discarded(problem.query_rows(1), problem.epilogue.domain, scratchpad);
  problem.diff_key = scratchpad.reserve(problem.key_rows(1), fuseprim_f32);
  return zero;
}

}  // namespace fuseprim::impl
