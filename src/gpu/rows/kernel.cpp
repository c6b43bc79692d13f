#include "gpu/rows/kernel.hpp"

#include <cstdlib>
#include <numeric>
#include <utility>

#include "common/candidate.hpp"

namespace fuseprim::impl::gpu {
namespace {

// Copies of the epilogue that one thread may hold, in estimated instructions. Compile time sets the limit.
constexpr int kInstructionBudget = 2048;
constexpr int kQuantizerInstructions = 6;

int instructions_of(const RowsProblem& problem) {
  return instruction_estimate(problem.epilogue) +
         (problem.prologue ? instruction_estimate(*problem.prologue) : 0) +
         (problem.quantizer ? kQuantizerInstructions : 0);
}

std::span<const View> prologue_inputs(const RowsProblem& problem) {
  return problem.prologue ? problem.prologue->inputs : std::span<const View>();
}

rows::Operation operation_of(const RowsProblem& problem) {
  switch (problem.operation) {
    case RowsOperation::softmax: return rows::Operation::softmax;
    case RowsOperation::log_softmax: return rows::Operation::log_softmax;
    case RowsOperation::normalization: return rows::Operation::normalization;
    case RowsOperation::identity: return rows::Operation::identity;
    case RowsOperation::softmax_backward: return rows::Operation::softmax_backward;
    case RowsOperation::log_softmax_backward: return rows::Operation::log_softmax_backward;
    case RowsOperation::normalization_backward: break;
  }
  return rows::Operation::normalization_backward;
}

rows::ScaleRule rule_of(const RowsProblem& problem) {
  const ScaleRule rule = problem.quantizer ? problem.quantizer->rule() : ScaleRule{};
  const auto real = [&](double value) { return real_in(problem.epilogue.domain, value); };
  return {real(rule.reach),
          real(rule.lowest),
          real(rule.highest),
          real(rule.least_scale),
          real(rule.least_normal_scale),
          real(rule.largest_scale),
          rule.spare_bits};
}

}  // namespace

bool varies_within_rows(const RowsProblem& problem, const std::optional<View>& view) {
  for (int axis = 0; view && axis < view->strides.size(); ++axis) {
    if (problem.is_value_axis(axis) && view->strides[axis] != 0) return true;
  }
  return false;
}

bool is_across_rows(const RowsProblem& problem, const View& output) {
  return reach_of(problem.dims_of_rows(), output.strides) == 0 && !problem.is_constant_in_rows(output);
}

std::vector<size_t> outputs_across_rows(const RowsProblem& problem) {
  const Map& map = problem.epilogue;
  std::vector<size_t> outputs;
  for (size_t output = 1; output < map.outputs.size(); ++output) {
    if (map.reduced_by[output] && is_across_rows(problem, map.outputs[output])) outputs.push_back(output);
  }
  return outputs;
}

bool has_gradients_by_row(const RowsProblem& problem) {
  const std::optional<View>& gradient = problem.diff_weights ? problem.diff_weights : problem.diff_bias;
  for (int axis = 0; gradient && axis < gradient->strides.size(); ++axis) {
    if (problem.epilogue.dims[axis] != 1 && problem.is_value_axis(axis) != (gradient->strides[axis] == 0))
      return false;
  }
  return true;
}

RowsLoop::RowsLoop(RowsProblem given, const Plan& plan, const std::optional<View>& states, bool is_merge)
    : problem(std::move(given)) {
  problem.states = states;
  kept_rank = problem.arrange();
  // One image then runs the same kernels as a batch.
  if (problem.has_groups && kept_rank == 1) {
    problem.epilogue.dims.insert(0, 1);
    for (Dims* strides : problem.all_strides()) strides->insert(0, 0);
    problem.value_axes <<= 1;
    ++kept_rank;
  }
  const Dims& dims = problem.epilogue.dims;
  const Dims& strides = problem.src.strides;
  const int last = dims.size() - 1;
  along_rows = is_merge || dims[kept_rank - 1] == 1 || strides[kept_rank - 1] == 0 ||
               (dims[last] != 1 && std::abs(strides[last]) <= std::abs(strides[kept_rank - 1]));
  for (int moved = 0; !along_rows && moved < kept_rank; ++moved) problem.move_axis(0, last);
  if (!is_merge) choose_width(plan);
  count_runs();
}

void RowsLoop::count_runs() {
  counted = problem.epilogue.dims;
  if (wraps) counted.back() *= std::exchange(counted[counted.size() - 2], 1);
  counted.back() = (counted.back() - 2 * margin) / width;
}

void RowsLoop::choose_width(const Plan& plan) {
  const View& src = problem.src;
  const int size = size_of(src.type);
  const int64_t length = problem.epilogue.dims.back();
  if (src.strides.back() != 1) return;
  // Down columns each element has a State, and those of a block must fit in shared memory.
  const int most = along_rows ? 8 : 32 / size_of(type_of(problem.epilogue.domain));
  const int full = std::min({kVectorBytes / size, plan.alignment_of(src) / size, most,
                             floor_power_of_two(kInstructionBudget / 4 / instructions_of(problem))});
  // The widest runs that are whole and aligned, if the last `axes` axes count as one.
  const auto even_width = [&](int axes) {
    const Dims& dims = problem.epilogue.dims;
    int64_t common = std::gcd(full, axes == 1 ? length : length * dims.from_end(1));
    for (int axis = 0; axis < dims.size() - axes; ++axis) common = std::gcd(common, src.strides[axis]);
    return std::min(static_cast<int>(common), floor_power_of_two(length));
  };
  width = even_width(1);
  if (width == full || (run_bytes() >= kVectorBytes / 2 && !(has_varying_rows() && along_rows))) return;
  const int inner_axes = along_rows ? src.strides.size() - kept_rank : kept_rank;
  const int wrapped = inner_axes > 1 && src.strides.from_end(1) == length ? even_width(2) : 1;
  // Short ragged lines would be mostly edges. Where a row has several, each edge needs a run to go with.
  const int needed_margin = has_lines_in_other_phase() ? full : 0;
  const int fewest_runs = inner_axes == 1 ? 16 : 2 * (needed_margin + full) + 4;
  constexpr int kMostWrappingRuns = 64;
  is_ragged = along_rows && length >= (wrapped < full ? fewest_runs : kMostWrappingRuns) * full;
  wraps = !is_ragged && wrapped > width;
  width = is_ragged ? full : std::max(width, wrapped);
  margin = is_ragged ? needed_margin : 0;
}

bool RowsLoop::has_lines_in_other_phase() const {
  const auto differs = [&](const std::optional<View>& view) {
    return view && !view->is_index() && view->strides.back() == 1 && view->strides != problem.src.strides;
  };
  return std::ranges::any_of(problem.epilogue.inputs, differs) ||
         std::ranges::any_of(prologue_inputs(problem), differs) || differs(problem.weights) ||
         differs(problem.diff_dst);
}

std::optional<RowsLoop> RowsLoop::staged(const Plan& plan) const {
  const Dims& dims = problem.epilogue.dims;
  const auto is_dense = [&](const View& view) {
    return view.strides == Dims{dims.back(), 1} && plan.alignment_of(view) == kVectorBytes &&
           !is_complex(view.type) && !view.is_index();
  };
  if (!along_rows || !is_dense(problem.src) || !is_dense(problem.epilogue.dst()) ||
      !is_dense(problem.diff_dst.value_or(problem.src))) {
    return std::nullopt;
  }
  RowsLoop loop = *this;
  loop.is_staged = true;
  loop.is_ragged = false;
  loop.margin = 0;
  loop.width = static_cast<int>(std::gcd(width, dims.back()));
  loop.count_runs();
  return loop;
}

int64_t RowsLoop::row_runs() const {
  int64_t runs = 1;
  for (int axis = 0; axis < counted.size(); ++axis) runs *= problem.is_value_axis(axis) ? 1 : counted[axis];
  return runs;
}

int RowsLoop::words_of(const View& view) const {
  const int size = size_of(view.type);
  if (view.strides.back() == 1) return (width * size + 3) / 4;
  const bool is_one_value = view.strides.back() == 0 && (!wraps || view.strides.from_end(1) == 0);
  return (is_one_value ? 1 : width) * ((size + 3) / 4);
}

int RowsLoop::words_per_run() const {
  int words = words_of(problem.source());
  for (const View& input : prologue_inputs(problem))
    words += input.is_scalar() || input.is_index() ? 0 : words_of(input);
  // A prologue's results take the place of its inputs, and so do the values that a quantizer keeps.
  if (problem.prologue || problem.quantizer)
    words = std::max(words, width * size_of(type_of(problem.epilogue.domain)) / 4);
  words += problem.diff_dst ? words_of(problem.src) : 0;
  for (const std::optional<View>& view : {problem.weights, problem.mean, problem.variance})
    words += view && varies_within_rows(problem, view) ? words_of(*view) : 0;
  return words;
}

int RowsLoop::words_of_inputs() const {
  int words = problem.states ? words_of(*problem.states) * (margin != 0 ? 2 : 1) : 0;
  for (const View& input : problem.epilogue.inputs) words += words_of(input) * (margin != 0 ? 2 : 1);
  return words;
}

int RowsLoop::affordable_runs(int words) const {
  constexpr int kMostRuns = 16;
  const int instructions = width * instructions_of(problem);
  return std::min({kMostRuns, floor_power_of_two(words / words_per_run()),
                   floor_power_of_two(kInstructionBudget / instructions)});
}

bool RowsLoop::has_varying_rows() const {
  return problem.has_channels ||
         (problem.operation != RowsOperation::normalization && problem.operation != RowsOperation::identity &&
          problem.operation != RowsOperation::normalization_backward);
}

bool RowsLoop::interleaves_rows(int bytes) const {
  const Dims& dims = problem.epilogue.dims;
  return along_rows && dims.size() - kept_rank > 1 && problem.src.strides.back() == 1 &&
         problem.src.strides[kept_rank - 1] == dims.back() && dims.back() * size_of(problem.src.type) < bytes;
}

Access RowsLoop::choose_access(Plan& plan, const View& view, bool is_output) const {
  const Dims& strides = view.strides;
  const int last = strides.size() - 1;
  if (view.is_index() && is_ragged && strides[last] == 1) return Access::contiguous;
  // In ragged lines a tensor has vectors if it is out of line by as much as src. Where runs wrap, it must go
  // on from line to line.
  View relative = view;
  for (int axis = 0; is_ragged && axis < last; ++axis) relative.strides[axis] -= problem.src.strides[axis];
  if (wraps) relative.strides[last - 1] = 0;
  if (plan.has_vectors(relative, last, width) &&
      (!wraps || strides[last - 1] == problem.epilogue.dims[last])) {
    plan.rely_on_vectors(view, width);
    return Access::contiguous;
  }
  if (is_output || view.is_index()) return Access::strided;
  if (strides[last] == 0) return wraps && strides[last - 1] != 0 ? Access::stepping : Access::broadcast;
  if (margin != 0 && strides[last] == 1 && width * size_of(view.type) >= 4 && !is_complex(view.type))
    return Access::shifted;
  return Access::strided;
}

bool RowsLoop::keeps_column(const RowsSpread& spread) const {
  const bool has_fixed_lines = !has_varying_rows() || interleaves_rows(std::numeric_limits<int>::max());
  return along_rows && !wraps && has_fixed_lines && counted.size() - kept_rank == 2 &&
         spread.lanes % counted.back() == 0;
}

bool RowsLoop::repeats(const View& view, const RowsSpread& spread) const {
  for (int axis = 0; axis < counted.size() - (keeps_column(spread) ? 1 : 0); ++axis) {
    if (problem.is_value_axis(axis) && view.strides[axis] != 0) return false;
  }
  return !is_ragged || counted.size() - kept_rank == 1;
}

rows::Operands RowsLoop::add_operands(KernelBuilder& kernel, const RowsSpread& spread) const {
  Plan& plan = kernel.plan();
  const auto choose = [&](std::span<Tensor> tensors, size_t outputs) {
    for (size_t index = 0; Tensor& tensor : tensors) {
      const bool is_output = index++ < outputs;
      tensor.access = tensor.fold != Fold::none ? Access::strided
                                                : choose_access(plan, kernel.view_of(tensor), is_output);
    }
  };
  choose(kernel.tensors(), problem.epilogue.outputs.size());
  for (const size_t output : outputs_across_rows(problem)) kernel.tensors()[output].repeats = true;
  if (problem.prologue) choose(kernel.prologue_tensors(), problem.prologue->outputs.size());
  for (Tensor& input : kernel.inputs()) input.repeats = repeats(kernel.view_of(input), spread);
  for (const View& view : {problem.epilogue.dst(), problem.src, problem.diff_dst.value_or(problem.src)}) {
    if (is_staged) plan.rely_on(view, kVectorBytes);
  }
  const auto add = [&](const std::optional<View>& view) {
    Tensor tensor = kernel.add_tensor(view);
    if (view) tensor.access = choose_access(plan, *view, false);
    return tensor;
  };
  return {.src = add(problem.src),
          .diff_dst = add(problem.diff_dst),
          .weights = add(problem.weights),
          .mean = add(problem.mean),
          .variance = add(problem.variance),
          .states = add(problem.states),
          .diff_bias = add(problem.diff_bias),
          .diff_weights = add(problem.diff_weights),
          .operation = operation_of(problem),
          .is_centered = problem.is_centered,
          .has_given_statistics = problem.has_given_statistics,
          .reads_statistics = problem.has_given_statistics || problem.is_backward(),
          .weights_vary = varies_within_rows(problem, problem.weights),
          .statistics_vary =
              varies_within_rows(problem, problem.mean) || varies_within_rows(problem, problem.variance)};
}

int RowsLoop::group_runs() const {
  const int64_t group = problem.quantizer ? problem.quantizer->group_size() : 1;
  return group == 1 ? 0 : static_cast<int>(std::min<int64_t>(group / width, 2 * kWarp));
}

bool RowsLoop::can_quantize(const Plan& plan, const Quantizer& quantizer) const {
  const auto has_narrow = [](const View& view) { return is_nibble(view.type); };
  const bool has_whole_runs = !is_ragged && !wraps;
  const bool fits_blocks =
      quantizer.group_size() == 1
          ? along_rows || problem.operation == RowsOperation::identity
          : along_rows && has_whole_runs && group_runs() * width == quantizer.group_size() &&
                std::has_single_bit(static_cast<unsigned>(group_runs())) && group_runs() <= kWarp;
  const bool fits_target =
      !quantizer.target || !is_nibble(quantizer.type) ||
      (has_whole_runs && width > 1 && plan.has_vectors(*quantizer.target, counted.size() - 1, width));
  return fits_blocks && fits_target && std::ranges::none_of(prologue_inputs(problem), has_narrow);
}

rows::QuantizerConfig RowsLoop::add_quantizer(KernelBuilder& kernel) const {
  if (!problem.quantizer) return {};
  const Quantizer& quantizer = *problem.quantizer;
  Tensor target = kernel.add_tensor(quantizer.target);
  if (quantizer.target) target.access = choose_access(kernel.plan(), *quantizer.target, /*is_output=*/true);
  return {target, kernel.add_tensor(quantizer.scales), kernel.add_tensor(quantizer.zero_points),
          group_runs()};
}

rows::Sharing RowsLoop::sharing_of(const RowsSpread& spread) const {
  const int spare_words = spread.runs * words_per_run() <= 24 ? 16 : 8;
  // Unpacked, narrow values would crowd out other blocks.
  const bool is_narrow =
      !problem.prologue && size_of(problem.src.type) < size_of(type_of(problem.epilogue.domain));
  return {
      .slots = spread.slots(),
      .inner_lanes = spread.inner_lanes,
      .runs = spread.runs,
      .sure_runs = spread.sure_runs,
      .batch = std::clamp(spare_words / std::max(words_of_inputs(), 1), 1, std::min(spread.runs, 4)),
      .keeps_column = keeps_column(spread),
      .unpacks_again = is_narrow && spread.runs * width * (problem.diff_dst ? 2 : 1) > (along_rows ? 32 : 16),
      .is_clustered = spread.is_clustered,
      .sums_over_rows = spread.sums_over_rows};
}

void RowsLoop::launch(Plan& plan, const Contract<rows::Config, rows::Arguments>& contract,
                      const RowsSpread& spread, int64_t values_per_row) const {
  Map epilogue = problem.epilogue;
  Dims parts = problem.dims_of_rows();
  parts[along_rows ? kept_rank : 0] = spread.parts;
  std::vector<Problem> totals;
  for (size_t output = 1; output < epilogue.outputs.size(); ++output) {
    if (!epilogue.reduced_by[output] || is_across_rows(problem, epilogue.outputs[output])) continue;
    Map ending = epilogue_of_total(epilogue, output);
    make_foldable(epilogue, output, ending);
    if (!are_totals(parts, ending))
      totals.push_back(fold_into_parts(epilogue, output, parts, std::move(ending), plan.scratchpad()));
  }
  KernelBuilder kernel(plan, epilogue, problem.prologue);
  const int64_t blocks = spread.blocks != 0 ? spread.blocks : row_blocks(spread) * spread.parts;
  kernel.count_up_to(row_blocks(spread) * spread.slots() * width + blocks);
  kernel.count_up_to(spread.parts * spread.iterations * spread.runs * spread.lanes * width);
  kernel.set_loop(wraps ? problem.epilogue.dims : counted, width);
  kernel.launch(
      contract, {add_operands(kernel, spread), *this, sharing_of(spread), add_quantizer(kernel)},
      {.row_runs = row_runs(),
       .value_runs = value_runs(),
       .row_blocks = row_blocks(spread),
       .parts = spread.parts,
       .blocks = blocks,
       .chunks = spread.iterations,
       .part_stride = spread.part_stride,
       .share = real_in(problem.epilogue.domain, 1 / static_cast<double>(values_per_row)),
       .epsilon = real_in(problem.epilogue.domain, problem.epsilon),
       .lines_per_step = spread.lanes / counted.back(),
       .rule = rule_of(problem)},
      {.blocks = blocks,
       .threads = spread.threads,
       .resident_blocks = std::max(kRegistersPerMultiprocessor / spread.registers / spread.threads, 1),
       .cluster_blocks = spread.is_clustered ? static_cast<int>(spread.parts) : 1},
      text(along_rows ? "along " : "across ",
           is_ragged   ? "ragged "
           : is_staged ? "staged "
                       : "",
           "rows, ", spread.runs, wraps ? " wrapping" : "", " runs of ", width, ", ", spread.lanes,
           " lanes x ", spread.parts, spread.is_clustered ? " clustered" : "", " blocks for each row",
           problem.quantizer ? ", quantized" : ""));
  add_totals(plan, totals);
}

}  // namespace fuseprim::impl::gpu
