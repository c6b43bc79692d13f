#include "common/problems/rows.hpp"

#include <utility>

#include "common/domain.hpp"
#include "common/totals.hpp"

namespace fuseprim::impl {
namespace {

std::vector<View*> operands_of(RowsProblem& problem) {
  std::vector<View*> views{&problem.src};
  for (std::optional<View>* view :
       {&problem.diff_dst, &problem.weights, &problem.bias, &problem.mean, &problem.variance,
        &problem.diff_weights, &problem.diff_bias, &problem.states}) {
    if (*view) views.push_back(&**view);
  }
  return views;
}

Dims selected(const Dims& values, int mask) {
  Dims result;
  for (int axis = 0; axis < values.size(); ++axis) {
    if ((mask >> axis & 1) != 0) result.push_back(values[axis]);
  }
  return result;
}

// The dims along some axes, followed by each tensor's strides.
std::vector<Dims> part_of_loop(const std::vector<Dims*>& loop, int mask, bool collapses) {
  std::vector<Dims> part(loop.size());
  std::vector<Dims*> strides;
  for (size_t index = 0; index < loop.size(); ++index) {
    part[index] = selected(*loop[index], mask);
    if (index != 0) strides.push_back(&part[index]);
  }
  if (collapses) collapse(part[0], strides);
  return part;
}

std::vector<Dims*> dims_and_strides(RowsProblem& problem) {
  std::vector<Dims*> loop = problem.all_strides();
  loop.insert(loop.begin(), &problem.epilogue.dims);
  return loop;
}

}  // namespace

int64_t RowsProblem::values_per_row() const {
  return selected(epilogue.dims, value_axes).product() * std::max<int64_t>(group_size, 1);
}

Dims RowsProblem::dims_of_rows() const {
  Dims dims = epilogue.dims;
  for (int axis = 0; axis < dims.size(); ++axis) dims[axis] = is_value_axis(axis) ? 1 : dims[axis];
  return dims;
}

bool RowsProblem::is_constant_in_rows(const View& view) const {
  return reach_of(dims_of_rows(), view.strides) == reach_of(epilogue.dims, view.strides);
}

std::vector<Dims*> RowsProblem::all_strides() {
  std::vector<Dims*> strides;
  for (View* view : operands_of(*this)) strides.push_back(&view->strides);
  for (Dims* more : epilogue.all_strides()) strides.push_back(more);
  if (prologue) std::ranges::copy(prologue->all_strides(), std::back_inserter(strides));
  for (View* view : quantizer ? quantizer->views() : std::vector<View*>{}) strides.push_back(&view->strides);
  return strides;
}

bool RowsProblem::can_take(const Quantizer& offered, const Dims& dims) const {
  if (is_backward() || has_channels || has_given_statistics) return false;
  for (int axis = 0; axis < dims.size(); ++axis) {
    const bool scales_move = offered.scales.strides[axis] != 0;
    const int64_t group = offered.groups.empty() ? 1 : offered.groups[axis];
    const bool fits = !is_value_axis(axis) ? scales_move && group == 1
                      : offered.groups.empty()
                          ? !scales_move
                          : group > 1 && dims[axis] == selected(dims, value_axes).product();
    if (dims[axis] != 1 && !fits) return false;
  }
  return true;
}

void RowsProblem::drop_prologue_stores() {
  if (!prologue) return;
  while (prologue->outputs.size() > 1) prologue->drop_output(1);
  prologue->prune();
}

int RowsProblem::arrange() {
  const std::vector<Dims*> loop = dims_and_strides(*this);
  const std::vector<Dims> front = part_of_loop(loop, ~value_axes, group_size == 0);
  const std::vector<Dims> back = part_of_loop(loop, value_axes, true);
  for (size_t index = 0; index < loop.size(); ++index) {
    *loop[index] = front[index];
    for (const int64_t value : back[index]) loop[index]->push_back(value);
  }
  value_axes = ((1 << back[0].size()) - 1) << front[0].size();
  return front[0].size();
}

void RowsProblem::move_axis(int from, int to) {
  Dims is_value;
  for (int axis = 0; axis < epilogue.dims.size(); ++axis) is_value.push_back(value_axes >> axis & 1);
  std::vector<Dims*> loop = dims_and_strides(*this);
  loop.push_back(&is_value);
  for (Dims* values : loop) {
    const int64_t value = (*values)[from];
    values->erase(from);
    values->insert(to, value);
  }
  value_axes = 0;
  for (int axis = 0; axis < is_value.size(); ++axis) value_axes |= static_cast<int>(is_value[axis]) << axis;
}

void RowsProblem::split_groups() {
  if (group_size == 0) return;
  const int64_t groups = epilogue.dims[1] /= group_size;
  epilogue.dims.insert(2, group_size);
  for (Dims* strides : all_strides()) {
    const bool follows_groups =
        (mean && strides == &mean->strides) || (variance && strides == &variance->strides);
    strides->insert(2, follows_groups || group_size == 1 ? 0 : (*strides)[1]);
    if (!follows_groups) (*strides)[1] *= groups == 1 ? 0 : group_size;
  }
  value_axes = value_axes << 1 | 1 << 2;
  group_size = 0;
}

Summary summarize(const RowsProblem& problem) {
  static constexpr auto kNames = std::to_array<std::string_view>(
      {"softmax", "log-softmax", "normalization", "identity", "softmax", "log-softmax", "normalization"});
  Summary summary;
  write(summary.lines, "\n  ", problem.is_backward() ? "gradient of " : "", problem.is_centered ? "" : "RMS ",
        kNames.at(static_cast<size_t>(problem.operation)), " in rows of ", problem.values_per_row(),
        " values along axes ", Mask{problem.value_axes});
  if (problem.group_size != 0) write(summary.lines, " and ", problem.group_size, " channels");
  if (problem.operation == RowsOperation::normalization ||
      problem.operation == RowsOperation::normalization_backward) {
    write(summary.lines, ", epsilon ", problem.epsilon, ", statistics ",
          problem.has_given_statistics ? "given" : "computed");
  }
  if (problem.quantizer) add_to(summary, *problem.quantizer);
  return summary.add_prologue(problem.prologue).add(problem.epilogue);
}

void settle_types(RowsProblem& problem) {
  std::vector<DataType> types;
  for (const View* view : operands_of(problem)) {
    if (is_complex(view->type)) fail(fuseprim_unimplemented, "it takes real types, not ", view->type);
    types.push_back(view->type);
  }
  const Producer producer{.tensors = types, .integer_valued = false};
  if (problem.prologue) {
    settle_domain(*problem.prologue, problem.epilogue, producer);
  } else {
    settle_domain(problem.epilogue, producer);
  }
  if (problem.quantizer) problem.epilogue.dst().type = type_of(problem.epilogue.domain);
}

std::vector<Problem> stage_quantizer(RowsProblem& problem, ScratchpadLayout& scratchpad) {
  const std::optional<Quantizer> quantizer = std::exchange(problem.quantizer, std::nullopt);
  if (!quantizer) return {};
  Map& map = problem.epilogue;
  map.dst() = reserve_like(scratchpad, map.dims, type_of(map.domain), problem.src);
  return {QuantizeProblem(map.dims, map.dst(), *quantizer)};
}

std::vector<Problem> stage_reductions(RowsProblem& problem, ScratchpadLayout& scratchpad,
                                      const FoldsOutput& folds) {
  std::vector<Problem> totals;
  const auto stage = [&](Map& map, bool is_prologue) {
    map.dims = problem.epilogue.dims;
    stage_reductions(map, scratchpad, totals,
                     [&](size_t output) { return folds(map.outputs[output], is_prologue); });
  };
  if (problem.prologue) stage(*problem.prologue, true);
  stage(problem.epilogue, false);
  return totals;
}

PartialSums reserve_partial_sums(ScratchpadLayout& scratchpad, const Dims& dims, int64_t parts,
                                 Domain domain) {
  const int64_t part_stride = round_up(dims.product(), 16);
  PartialSums sums{dims, scratchpad.reserve({parts, part_stride}, type_of(domain)), parts, part_stride};
  sums.first_part.strides = MemoryDesc::dense(dims, fuseprim_u8).strides_over(dims).value_or(Dims{});
  return sums;
}

ReductionProblem total_of(const PartialSums& sums, const View& target, Domain domain) {
  ReductionProblem total{.alg = fuseprim_reduction_sum,
                         .src = sums.first_part,
                         .reduced_dims = {sums.parts},
                         .reduced_strides = {sums.part_stride},
                         .epilogue = {sums.dims, target, domain}};
  for (int axis = 0; axis < sums.dims.size(); ++axis) {
    if (target.strides[axis] != 0) continue;
    total.reduced_dims.push_back(std::exchange(total.epilogue.dims[axis], 1));
    total.reduced_strides.push_back(std::exchange(total.src.strides[axis], 0));
  }
  collapse(total.reduced_dims, std::array{&total.reduced_strides});
  return total;
}

ReductionProblem fold_into_sums(Map& map, size_t output, const PartialSums& sums) {
  ReductionProblem total = total_of(sums, map.outputs[output], map.domain);
  Map ending = epilogue_of_total(map, output);
  make_foldable(map, output, ending);
  ending.dims = total.epilogue.dims;
  total.epilogue = std::move(ending);
  total.alg = map.reduced_by[output].value_or(fuseprim_reduction_sum);
  map.outputs[output] = sums.first_part;
  return total;
}

}  // namespace fuseprim::impl
