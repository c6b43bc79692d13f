#include "gpu/attention/passes.hpp"

#include "gpu/map/map.hpp"

namespace fuseprim::impl::gpu::attention {
namespace {

static_assert(kMostTrusted == AttentionBackwardProblem::kMostTrusted);

constexpr int kSmallThreads = 128;
constexpr int64_t kLeastSplitKeys = 128;

void add_statistics(Plan& plan, const AttentionBackwardProblem& problem, Job job) {
  constexpr int kRun = 8;
  constexpr int kLanes = 8;
  job.saved_dst = problem.dst;
  job.log_sum_exp = problem.log_sum_exp;
  KernelBuilder kernel(plan, job.epilogue);
  const bool has_runs = problem.value_depth % kRun == 0 && plan.has_vectors(problem.diff_dst, 3, kRun) &&
                        use_vectors(plan, problem.dst, 3, kRun) &&
                        use_vectors(plan, problem.diff_dst, 3, kRun);
  const Arguments arguments = arguments_of(job, {kSmallThreads / kLanes});
  kernel.launch(attention_statistics_kernel,
                {add_tensors(kernel, job, 1), {.lanes = kLanes, .run = has_runs ? kRun : 1}}, arguments,
                {arguments.tasks, kSmallThreads}, "each row's delta");
}

void add_in_splits(Plan& plan, Job job, int64_t splits, const AddJob& add) {
  if (splits == 1) return add(job);
  const Domain domain = job.epilogue.domain;
  const int64_t rows = job.problem.query_rows(1).product();
  const int64_t columns = job.epilogue.dims.back();
  job.partials = plan.scratchpad().reserve({1, rows, splits, partial_length(columns)}, type_of(domain));
  job.partials->strides = Dims::filled(4, 0);
  job.partial_count = splits;
  // The first kernel has no use for the chain, and so serves all of them.
  Job first = job;
  first.epilogue = Map(job.epilogue.dims, *job.partials, domain);
  first.log_sum_exp.reset();
  add(first);
  // Few rows need all the warps that they can have.
  const int run = rows < 1024 ? 1 : 4;
  KernelBuilder kernel(plan, job.epilogue);
  const Arguments arguments =
      arguments_of(job, {.own_lines = kSmallThreads / kWarp, .chunks = ceil_div(columns, kWarp * run)});
  kernel.launch(attention_merge_kernel, add_tensors(kernel, job, run), arguments,
                {arguments.tasks, kSmallThreads}, text(splits, " partial sums"));
}

void add_sum(Plan& plan, const View& terms, const Map& epilogue) {
  add_totals(plan, {total_of(fuseprim_reduction_sum, terms, epilogue)});
}

}  // namespace

bool joins_key_and_value(Plan& plan, const AttentionBackwardProblem& problem) {
  constexpr int kRun = 8;
  return is_shallow(problem) && problem.value_depth % kRun == 0 &&
         plan.has_vectors(problem.diff_value, 3, kRun);
}

void add_forward(Plan& plan, const AttentionProblem& problem, int64_t splits, const AddJob& add) {
  add_in_splits(plan, {problem, Pass::forward, problem.epilogue, problem.log_sum_exp}, splits, add);
}

void add_backward(Plan& plan, const AttentionBackwardProblem& problem, int64_t splits,
                  bool joins_key_and_value, bool keeps_bits, const AddJob& add) {
  const Domain domain = problem.epilogue.domain;
  const auto reserve = [&](int64_t each) {
    return plan.scratchpad().reserve(problem.query_rows(each), type_of(domain));
  };
  const View statistics = reserve(statistics_length(problem.adds_mask()));
  // Drawing dropout's bits takes 40% of the keys' pass. The bound keeps the scratchpad linear in the queries.
  constexpr int64_t kMostKeysOfKeptBits = 4096;
  std::optional<View> kept_bits;
  if (keeps_bits && problem.dropout && !problem.key_ends && problem.keys <= kMostKeysOfKeptBits)
    kept_bits = plan.scratchpad().reserve(problem.query_rows(ceil_div(problem.keys, kCell)), fuseprim_s32);
  const auto job = [&](Pass pass, Map epilogue) {
    return Job{.problem = problem,
               .pass = pass,
               .epilogue = std::move(epilogue),
               .diff_dst = problem.diff_dst,
               .statistics = statistics,
               .kept_bits = kept_bits};
  };
  add_statistics(plan, problem, job(Pass::for_query, Map(problem.query_rows(2), statistics, domain)));

  Job for_query = job(Pass::for_query, problem.epilogue);
  if (problem.diff_slopes) for_query.slope_terms = reserve(1);
  if (problem.diff_sinks) for_query.sink_terms = reserve(1);
  add_in_splits(plan, for_query, splits, add);
  for (const auto& [terms, sums] :
       {std::pair(for_query.slope_terms, problem.diff_slopes), {for_query.sink_terms, problem.diff_sinks}}) {
    if (terms && sums) add_sum(plan, *terms, Map(problem.query_rows(1), *sums, domain));
  }
  if (problem.diff_mask)
    add(job(Pass::for_mask, Map(problem.query_rows(problem.keys), *problem.diff_mask, domain)));

  Job for_key = job(joins_key_and_value ? Pass::for_key_and_value : Pass::for_key,
                    Map(problem.key_rows(problem.depth), problem.diff_key, domain));
  if (joins_key_and_value) for_key.diff_value = problem.diff_value;
  add(for_key);
  if (!joins_key_and_value)
    add(job(Pass::for_value, Map(problem.key_rows(problem.value_depth), problem.diff_value, domain)));
}

// Blocks sum over the batch and the key heads as far as that leaves enough of them. A reduction does the
// rest.
void add_mask_sums(
    Plan& plan, Job job, int rows, int keys,
    const std::function<void(const Job&, const Joined<Arguments, MaskGradientArguments>&)>& launch) {
  const Attention& problem = job.problem;
  const Map whole = job.epilogue;
  Division division{.own_lines = rows, .splits = ceil_div(problem.keys, keys), .batch = problem.batch};
  int64_t missing = ceil_div(4 * facts_of(plan).multiprocessors,
                             ceil_div(problem.group() * problem.queries, rows) * division.splits);
  const bool shares_batch = whole.dst().strides[0] == 0 && !problem.is_packed();
  if (!shares_batch) missing = ceil_div(missing, whole.dims[0]);
  division.key_heads = whole.dst().strides[1] == 0 ? std::min(missing, problem.key_heads) : problem.key_heads;
  if (shares_batch) division.batch = std::min(ceil_div(missing, division.key_heads), problem.batch);

  Map sums = whole;
  sums.dims[0] = std::min(division.batch, whole.dims[0]);
  sums.dims[1] = division.key_heads * problem.group();
  if (uses_of_each(sums.dims, whole.dst().strides) != 1)
    job.epilogue.dst() = plan.scratchpad().reserve(sums.dims, type_of(whole.domain));
  job.epilogue.dims = sums.dims;
  add_map(plan, job.epilogue.starting_from(0));
  launch(job, {arguments_of(job, division), {.batch_step = division.batch}});
  if (job.epilogue.dst() != whole.dst()) add_sum(plan, job.epilogue.dst(), sums);
}

int64_t splits_for(const Attention& problem, int64_t blocks_per_pair, int64_t wanted_blocks,
                   bool has_tensor_cores) {
  // For tensor cores, storing and merging a row's partial sums takes as long as several keys do.
  const int64_t least_keys =
      std::clamp<int64_t>(has_tensor_cores ? 6 * rows_of(problem) : 0, kLeastSplitKeys, 6 * kLeastSplitKeys);
  return std::max<int64_t>(
      std::min(wanted_blocks / (pairs_of(problem) * blocks_per_pair), keys_in_sight(problem) / least_keys),
      1);
}

}  // namespace fuseprim::impl::gpu::attention
