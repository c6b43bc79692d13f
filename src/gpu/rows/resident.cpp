#include "gpu/reduction/reduction.hpp"
#include "gpu/rows/candidates.hpp"

namespace fuseprim::impl::gpu {
namespace {

using rows::kLargestCluster;

constexpr int kSmallBlock = 128;
constexpr int kHeldWords = 32;  // at most, by a thread

// A row gets more lanes until each holds `words` registers of it, or the block has `threads`. Then it fills
// the registers, then a cluster, and then larger blocks. But one block of up to `lone_threads` beats a
// cluster.
struct Preference {
  int words;
  int threads;
  int lone_threads;
};
constexpr std::array<Preference, kResidentVariants> kPreferences{
    {{16, 256, 512}, {8, 512, 512}, {32, 128, 128}, {32, 1024, 1024}}};

// Few counts make few kernels. Narrow runs wrap only in small planes, which many requests may differ in.
int rounded_runs(const RowsLoop& loop, int64_t runs) {
  const int power = ceil_power_of_two(runs);
  const bool is_coarse = loop.wraps && loop.run_bytes() < kVectorBytes;
  return !is_coarse && power >= 4 && runs <= power / 4 * 3 ? power / 4 * 3 : power;
}

// The neighbouring rows that a block must take for its loads to cover so many bytes in a line.
int slots_for(const RowsLoop& loop, int bytes) {
  // The sums that the slots exchange must fit in shared memory.
  const int most = loop.problem.epilogue.domain == Domain::f32 ? kWarp : kWarp / 2;
  if (!loop.along_rows)
    return std::min(
        {floor_power_of_two(bytes / loop.run_bytes()), ceil_power_of_two(loop.counted.back()), most});
  const bool pairs_up =
      loop.interleaves_rows() && std::has_single_bit(static_cast<uint64_t>(loop.counted.back()));
  return pairs_up ? std::min(floor_power_of_two(bytes / loop.run_bytes() / loop.counted.back()), most) : 1;
}

// Whether a thread that holds all it can still gets by with 64 registers, which lets a multiprocessor hold
// twice as much.
bool is_light(const RowsLoop& loop) {
  constexpr int kMostInstructions = 32;
  return loop.along_rows && !loop.problem.prologue && !loop.problem.quantizer &&
         loop.problem.epilogue.domain == Domain::f32 && loop.words_of_inputs() <= 16 &&
         instruction_estimate(loop.problem.epilogue) <= kMostInstructions &&
         (!loop.is_ragged || loop.counted.size() - loop.kept_rank == 1);
}

std::optional<RowsSpread> fit(const RowsLoop& loop, const DeviceFacts& device, Preference preferred,
                              int slots, int most_runs, int most_parts) {
  const int64_t runs = loop.value_runs();
  const bool has_many_states = !loop.along_rows && loop.width > 1;
  const int most_threads = !has_many_states ? (loop.problem.quantizer ? 512 : 1024) : slots <= 16 ? 512 : 256;
  const bool fits_alone = is_light(loop) && runs * slots <= int64_t{preferred.lone_threads} * most_runs &&
                          runs * slots > int64_t{preferred.threads} * most_runs;
  const int usual_lanes =
      std::max(std::min(fits_alone ? preferred.lone_threads : preferred.threads, most_threads) / slots,
               kLargestCluster);
  const int usual_runs =
      std::min(most_runs, loop.affordable_runs(preferred.words + (loop.problem.diff_dst ? 8 : 0)));
  // Along rows, each store of a row's lanes should cover whole sectors.
  const int stored_bytes = !loop.along_rows || loop.is_staged ? 0
                           : loop.is_ragged                   ? kCacheLineBytes
                                                              : 2 * kSectorBytes;
  // Each lane of a block works out its scale, so short blocks get fewer. A group's runs lie in neighbouring
  // lanes.
  const int most_shared = ceil_power_of_two(loop.problem.quantizer ? runs / 2 : runs);
  const int fewest =
      std::max(std::min({most_shared, floor_power_of_two(stored_bytes / loop.run_bytes()), usual_lanes}),
               loop.group_runs());
  int lanes = std::clamp(ceil_power_of_two(ceil_div(runs, usual_runs)), fewest, usual_lanes);
  while (lanes < usual_lanes && lanes < runs && !loop.is_staged && !loop.has_varying_rows() &&
         loop.row_runs() * lanes < device.multiprocessors * kSmallBlock)
    lanes *= 2;
  while (int64_t{lanes} * most_runs * most_parts < runs) {
    if (lanes * slots >= most_threads) return std::nullopt;
    lanes *= 2;
  }
  const int64_t parts = ceil_div(runs, int64_t{lanes} * most_runs);
  const int inner_lanes = !loop.along_rows ? 1
                          : slots == 1     ? lanes
                                           : std::min<int>(lanes, loop.counted.back());
  const auto held = static_cast<int>(ceil_div(runs, lanes * parts));
  // A cluster is as slow as its fullest block, so its count is exact.
  RowsSpread spread{.threads = std::max(lanes * slots, kSmallBlock),
                    .lanes = lanes,
                    .inner_lanes = inner_lanes,
                    .runs = parts > 1 ? held : rounded_runs(loop, held),
                    .parts = parts,
                    .is_clustered = parts > 1};
  if (parts == 1 && !loop.is_ragged && (loop.is_staged || spread.slots() == 1)) {
    while (rounded_runs(loop, spread.sure_runs + 1) < spread.runs) ++spread.sure_runs;
  }
  return spread;
}

// Short lines without whole vectors would leave few bytes in flight, and store parts of sectors. So they pass
// through shared memory, which changes the loop.
std::optional<RowsSpread> fit_staged(RowsLoop& loop, const Plan& plan, const DeviceFacts& device,
                                     Preference preferred, int most_values) {
  constexpr int kLongestLine = 512;  // in bytes, as is the next
  constexpr int kStageBytes = 40 << 10;
  const RowsProblem& problem = loop.problem;
  const int64_t bytes = problem.epilogue.dims.back() * size_of(problem.src.type);
  if (bytes % kVectorBytes == 0 || bytes > kLongestLine || (loop.is_ragged && loop.width > 4))
    return std::nullopt;
  std::optional<RowsLoop> staged = loop.staged(plan);
  if (!staged) return std::nullopt;
  const int most_runs = std::min(staged->affordable_runs(kHeldWords), most_values / staged->width);
  std::optional<RowsSpread> spread = fit(*staged, device, preferred, 1, most_runs, 1);
  if (!spread) return std::nullopt;
  int value_bytes = 0;
  for (const std::optional<View>& view : {{problem.src}, {problem.epilogue.dst()}, problem.diff_dst}) {
    if (!view) continue;
    value_bytes += size_of(view->type);
    // Every block's lines must start at an aligned address.
    spread->threads = std::max(spread->threads, spread->lanes * kVectorBytes / size_of(view->type));
  }
  if (spread->threads > 512 || spread->threads * spread->runs * staged->width * value_bytes > kStageBytes)
    return std::nullopt;
  loop = std::move(*staged);
  return spread;
}

// Whether the lines of neighbouring rows share so many sectors that it is better to read across them twice.
bool is_better_split(const RowsLoop& loop) {
  const int64_t bytes = loop.counted.back() * loop.run_bytes();
  if (loop.interleaves_rows() && bytes < 2 * kSectorBytes) return slots_for(loop, kCacheLineBytes) == 1;
  return loop.interleaves_rows(2 * kCacheLineBytes) && loop.run_bytes() < 8;
}

}  // namespace

bool add_persistent_rows(Plan& plan, const RowsProblem& problem, int variant) {
  RowsLoop loop(problem, plan);
  const Preference preferred = kPreferences.at(variant);
  const DeviceFacts& device = facts_of(plan);
  constexpr int kResidentThreads = 512;  // on a multiprocessor
  const Domain domain = loop.problem.epilogue.domain;
  if (!loop.along_rows || loop.wraps || loop.interleaves_rows() ||
      (loop.is_ragged && loop.counted.size() > 2))
    return false;
  // The sums of each gradient take 16 registers of a thread, or 24 if a line needs them.
  const int values = 64 / size_of(type_of(domain));
  std::optional<RowsSpread> spread = fit_staged(loop, plan, device, preferred, values);
  const int most_runs = std::min(loop.affordable_runs(48), values / loop.width);
  if (!spread) spread = fit(loop, device, preferred, 1, most_runs, 1);
  if (spread && spread->threads > kResidentThreads && loop.run_bytes() == kVectorBytes && loop.width == 8)
    spread = fit(loop, device, preferred, 1, most_runs * 3 / 2, 1);
  if (!spread || spread->threads > kResidentThreads) return false;
  spread->sums_over_rows = true;
  // In ragged lines, all the rows of a thread must be out of line by the same amount.
  const int unit = loop.is_ragged ? loop.width : 1;
  const int64_t resident =
      std::max(device.multiprocessors * (kResidentThreads / spread->threads) / unit, 1) * int64_t{unit};
  spread->blocks =
      round_up(ceil_div(loop.row_blocks(*spread), ceil_div(loop.row_blocks(*spread), resident)), unit);
  spread->blocks = std::min(spread->blocks, loop.row_blocks(*spread));

  Dims dims = loop.problem.epilogue.dims;
  std::fill_n(dims.begin(), loop.kept_rank, 1);
  std::vector<ReductionProblem> totals;
  const auto reserve = [&] {
    const PartialSums sums =
        reserve_partial_sums(plan.scratchpad(), dims, spread->blocks * spread->slots(), domain);
    spread->part_stride = sums.part_stride;
    return sums;
  };
  for (std::optional<View>* gradient : {&loop.problem.diff_weights, &loop.problem.diff_bias}) {
    if (!*gradient) continue;
    const PartialSums sums = reserve();
    totals.push_back(total_of(sums, **gradient, domain));
    *gradient = sums.first_part;
  }
  for (const size_t output : outputs_across_rows(loop.problem))
    totals.push_back(fold_into_sums(loop.problem.epilogue, output, reserve()));
  loop.launch(plan, rows::rows_resident_kernel, *spread, loop.problem.values_per_row());
  for (const ReductionProblem& total : totals) add_total(plan, total);
  return true;
}

std::optional<Declined> add_resident_rows(Plan& plan, const RowsProblem& problem, int variant) {
  const DeviceFacts& device = facts_of(plan);
  if (problem.has_given_statistics) return Declined{"the statistics are given, so no row need be held"};
  const Preference preferred = kPreferences.at(variant);
  RowsProblem rest = problem;
  if (!has_gradients_by_row(problem)) {
    if (problem.has_channels) return Declined{"the sums for the weights' gradient serve the rows too"};
    if (add_persistent_rows(plan, problem, variant)) return std::nullopt;
    add_parameter_gradients(plan, problem);
    rest.diff_weights = rest.diff_bias = std::nullopt;
  }
  RowsLoop loop(rest, plan);
  if (loop.has_varying_rows() && plan.alignment_of(problem.src) < kVectorBytes)
    return Declined{"unaligned rows of any length would need too many kernels"};
  const bool is_small = problem.epilogue.dims.product() * size_of(problem.src.type) < device.l2_bytes / 8;
  if (!is_small && is_better_split(loop)) return Declined{"its lines are parts of sectors"};

  if (loop.problem.quantizer && !loop.can_quantize(plan, *loop.problem.quantizer))
    return Declined{"its runs do not suit the quantizer"};

  const int most_parts = device.architecture >= 90 && !problem.quantizer ? kLargestCluster : 1;
  std::optional<RowsSpread> best = fit_staged(loop, plan, device, preferred, 4 * kHeldWords);
  // Shorter stretches of memory are worth it for smaller blocks, several of which share a multiprocessor so
  // that one loads while another computes. Where L2 holds everything, they cost little.
  for (int bytes = kCacheLineBytes; !loop.is_staged && bytes >= (is_small ? 1 : 2) * kSectorBytes;
       bytes /= 2) {
    const std::optional<RowsSpread> spread =
        fit(loop, device, preferred, slots_for(loop, bytes), loop.affordable_runs(kHeldWords), most_parts);
    if (spread && (!best || best->threads > std::max(spread->threads, preferred.threads))) best = spread;
  }
  // That is better than a pass through memory.
  if (!best && problem.quantizer && loop.along_rows && !loop.interleaves_rows())
    best = fit(loop, device, preferred, 1, loop.affordable_runs(2 * kHeldWords), 1);
  if (!best)
    return Declined{text("a row of ", problem.values_per_row(), " values does not fit in the registers")};
  // The code for sm_100 would spill at 64.
  if (is_light(loop)) best->registers = device.architecture < 100 ? 64 : 80;

  loop.launch(plan, rows::rows_resident_kernel, *best, problem.values_per_row());
  return std::nullopt;
}

}  // namespace fuseprim::impl::gpu
