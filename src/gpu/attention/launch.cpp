#include "gpu/attention/launch.hpp"

#include <numbers>

#include "gpu/runtime/bad_indices.hpp"

namespace fuseprim::impl::gpu::attention {
namespace {

// Kernels count lines and columns in 32 bits, a little past their ends, and add up two such counts.
constexpr int64_t kMostLines = int64_t{1} << 30;
constexpr int64_t kMostHalfDepth = 256;

// In f32, powers of 2 are one instruction. But an added mask may be too low to be scaled.
bool is_base_two(const Job& job) { return job.epilogue.domain == Domain::f32 && !job.problem.adds_mask(); }

bool value_scales_vary(const Attention& problem) {
  const std::optional<View>& scales = problem.value.scales;
  return scales && (scales->strides[2] != 0 || (problem.pages && scales->strides[0] != 0));
}

int64_t section_of(int64_t pairs, int64_t most) {
  int64_t section = std::min(pairs, most);
  while (pairs % section != 0) --section;
  return section;
}

std::optional<Declined> check_operands(const Attention& problem, Domain domain, bool takes_bytes,
                                       DataType further_type) {
  const DataType type = problem.query.type;
  const auto suits = [&](const View& cache) {
    return cache.type == type || (takes_bytes && size_of(cache.type) == 1);
  };
  if ((type != fuseprim_bf16 && type != fuseprim_f16) || !suits(problem.key) || !suits(problem.value) ||
      further_type != type)
    return Declined{"the operands are not all bf16, nor all f16"};
  if (value_scales_vary(problem) && problem.value.type == fuseprim_f16)
    return Declined{"the weights times their scales may not fit f16"};
  if (domain != Domain::f32) return Declined{"it sums in f32"};
  if (std::max(problem.depth, problem.value_depth) > kMostHalfDepth)
    return Declined{text("a depth is over ", kMostHalfDepth)};
  return std::nullopt;
}

DropoutArguments dropout_arguments(const std::optional<Dropout>& given, Domain domain) {
  const Dropout dropout = given.value_or(Dropout{});
  return {dropout.threshold, dropout.seeding.seed, dropout.seeding.offset, dropout.row_strides,
          real_in(domain, dropout.scale)};
}

}  // namespace

int64_t Job::own_lines() const { return owns_keys() ? problem.mean_keys() : rows_of(problem); }
int64_t Job::walked_lines() const { return owns_keys() ? rows_of(problem) : problem.mean_keys(); }

int64_t keys_in_sight(const Attention& problem) {
  const int64_t queries = problem.mean_queries();
  const int64_t keys = problem.mean_keys();
  if (problem.counts_from_top_left()) return std::min(keys, queries);
  return std::min(keys, queries + problem.left.value_or(keys));
}

TaskConfig add_tensors(KernelBuilder& kernel, const Job& job, int width) {
  const Attention& problem = job.problem;
  if (std::max({problem.group() * problem.queries, problem.keys, problem.depth, problem.value_depth,
                problem.is_packed() ? 2 * problem.batch : 0, problem.pages ? problem.pages->count : 0}) >
      kMostLines) {
    fail(fuseprim_out_of_memory,
         "the problem is too large: a depth, the keys, the pages, or the queries for one key head pass ",
         kMostLines);
  }
  kernel.access_by_rows(width);
  kernel.set_loop(job.epilogue.dims, width);
  kernel.count_up_to(pairs_of(problem));
  // Those of the scratchpad have no dims here, and their kernels know their layouts.
  const auto add = [&](std::optional<View> view, const Dims& dims = {}) {
    while (view && view->strides.size() < job.epilogue.dims.size()) view->strides.push_back(0);
    if (view && dims.empty()) view->strides = {};
    return kernel.add_tensor(view, dims);
  };
  const Dims results = problem.query_rows(problem.value_depth);
  const Dims rows = problem.query_rows(1);
  const std::optional<MaskSummary>& summary = problem.mask_summary;
  const std::optional<Pages>& pages = problem.pages;
  if (summary) kernel.count_up_to(summary->size());
  const bool reports = problem.is_packed() || pages;
  return {
      .query = add(problem.query, problem.query_rows(problem.depth)),
      .key = add(problem.key, problem.key_rows(problem.depth)),
      .value = add(problem.value, problem.key_rows(problem.value_depth)),
      .mask = add(problem.mask, problem.query_rows(problem.keys)),
      .summary = summary ? add(summary->records(), {1}) : Tensor{},
      .key_lengths = add(problem.key_lengths, {problem.batch}),
      .query_ends = add(problem.query_ends, {problem.batch}),
      .key_ends = add(problem.key_ends, {problem.batch}),
      .page_table = pages ? add(pages->table, {problem.batch, problem.keys / pages->size}) : Tensor{},
      .key_scales = add(problem.key.scales, problem.key_rows(1)),
      .value_scales = add(problem.value.scales, problem.key_rows(1)),
      .slopes = add(problem.slopes, rows),
      .sinks = add(problem.sinks, rows),
      .seed = problem.dropout ? add(problem.dropout->seed) : Tensor{},
      .offset = problem.dropout ? add(problem.dropout->offset) : Tensor{},
      .bad_index = reports ? add(bad_index_record()) : Tensor{},
      .log_sum_exp = add(job.log_sum_exp, rows),
      .saved_dst = add(job.saved_dst, results),
      .diff_dst = add(job.diff_dst, results),
      .diff_value = add(job.diff_value, problem.key_rows(problem.value_depth)),
      .statistics = add(job.statistics),
      .partials = add(job.partials),
      .task_counter = add(job.task_counter),
      .slope_terms = add(job.slope_terms, rows),
      .sink_terms = add(job.sink_terms, rows),
      .kept_bits = add(job.kept_bits),
      .pass = job.pass,
      .is_grouped = problem.group() > 1,
      .has_left = problem.left.has_value(),
      .has_right = problem.right.has_value(),
      .is_bottom_right = !problem.counts_from_top_left() && (problem.left || problem.right || problem.slopes),
      .has_softcap = problem.softcap != 0,
      .has_dropout = problem.dropout.has_value(),
      .has_dense_mask = problem.mask && problem.mask->strides[3] == 1,
      .value_scales_vary = value_scales_vary(problem),
      .is_base_two = is_base_two(job),
      // Only a positive scale keeps the order of the scores, and -inf.
      .scales_first =
          problem.softcap != 0 || problem.slopes || problem.scale < 0x1p-100 || problem.scale > 0x1p100};
}

Arguments arguments_of(const Job& job, const Division& division) {
  const Attention& problem = job.problem;
  const int64_t rows = problem.group() * problem.queries;
  const int64_t lines = job.owns_keys() ? problem.keys : rows;
  // Each packed sequence may end within a tile, and so may the lines past the last.
  const bool is_packed = (job.owns_keys() ? problem.key_ends : problem.query_ends).has_value();
  const int64_t tiles =
      is_packed ? lines / division.own_lines + problem.batch + 1 : ceil_div(lines, division.own_lines);
  const int64_t key_heads = division.key_heads != 0 ? division.key_heads : problem.key_heads;
  const int64_t pairs = (is_packed ? 1 : division.batch != 0 ? division.batch : problem.batch) * key_heads;
  const int64_t section = section_of(pairs, division.most_section_pairs);
  const Dims grid{pairs / section, tiles, section, division.splits, division.chunks};

  const Domain domain = job.epilogue.domain;
  const double unit = is_base_two(job) ? std::numbers::log2e : 1;
  const std::optional<MaskSummary>& summary = problem.mask_summary;
  const auto kind = job.pass == Pass::forward ? fuseprim_attention : fuseprim_attention_backward;
  return {.grid = grid,
          .grid_heads = key_heads,
          .group = problem.group(),
          .tile_lines = division.own_lines,
          .page_size = problem.pages ? problem.pages->size : 1,
          .tasks = grid.product(),
          .batch = problem.batch,
          .key_heads = problem.key_heads,
          .rows = rows,
          .queries = problem.queries,
          .keys = problem.keys,
          .depth = problem.depth,
          .value_depth = problem.value_depth,
          .partials = job.partial_count,
          .left = problem.left.value_or(0),
          .right = problem.right.value_or(0),
          .cells = summary ? summary->cells() : 0,
          .row_cells = summary && summary->dims[2] != 1 ? summary->cells() : 0,
          .scale = real_in(domain, problem.scale),
          .score_scale = real_in(domain, (problem.softcap != 0 ? problem.softcap : problem.scale) * unit),
          .cap_scale = real_in(domain, problem.softcap != 0 ? problem.scale / problem.softcap : 0),
          .dropout = dropout_arguments(problem.dropout, domain),
          .query_end_limits = limits_of(end_range(kind, problem, false)),
          .key_end_limits = limits_of(end_range(kind, problem, true)),
          .page_limits = limits_of(page_range(problem))};
}

std::string splits_of(const Job& job) {
  return job.partial_count == 1 ? "" : text(", keys in ", job.partial_count, " splits");
}

bool has_whole_vectors(const Plan& plan, const View& view, int64_t depth) {
  const int width = kVectorBytes / size_of(view.type);
  return depth % width == 0 && plan.has_vectors(view, 3, width);
}

bool use_whole_vectors(Plan& plan, const Job& job) {
  const Attention& problem = job.problem;
  std::vector<std::pair<View, int64_t>> operands{
      {problem.query, problem.depth}, {problem.key, problem.depth}, {problem.value, problem.value_depth}};
  if (job.diff_dst) operands.emplace_back(*job.diff_dst, problem.value_depth);
  for (const auto& [view, depth] : operands) {
    if (!has_whole_vectors(plan, view, depth)) return false;
  }
  for (const auto& [view, depth] : operands) plan.rely_on_vectors(view, kVectorBytes / size_of(view.type));
  return true;
}

std::optional<Declined> check_half_precision(const AttentionProblem& problem) {
  return check_operands(problem, problem.epilogue.domain, true, problem.query.type);
}
std::optional<Declined> check_half_precision(const AttentionBackwardProblem& problem) {
  return check_operands(problem, problem.epilogue.domain, false, problem.diff_dst.type);
}

}  // namespace fuseprim::impl::gpu::attention
