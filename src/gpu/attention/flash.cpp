#include "gpu/attention/candidates.hpp"

namespace fuseprim::impl::gpu::attention {
namespace {

constexpr int kWidth = 8;
constexpr int kBand = 16;

using Shape = FlashShape;

int shared_bytes(const Job& job, const Shape& shape) {
  const Attention& problem = job.problem;
  const Depths depths = depths_of(problem);
  const auto side_bytes = [&](bool of_keys, int lines, bool has_v) {
    const auto line = [&](const View& cache, int depth) {
      return depth * (of_keys ? size_of(cache.type) : 2) + kVectorBytes;
    };
    return lines * line(problem.key, depths.depth) +
           (has_v ? lines : 1) * line(problem.value, depths.value_depth);
  };
  const bool has_lines = job.owns_keys() || problem.key.scales || problem.value.scales;
  const int stage = side_bytes(!job.owns_keys(), shape.walked, true) +
                    (has_lines ? shape.walked : 2) * statistics_bytes(problem);
  const int results = shape.warps * kBand * 4 * (std::max(depths.depth, depths.value_depth) + kWidth);
  return std::max(side_bytes(job.owns_keys(), shape.own(), job.needs_diff_scores()) + shape.stages * stage,
                  results);
}

int resident_blocks(const DeviceFacts& device, const Job& job, const Shape& shape) {
  return blocks_in_shared_memory(device, shared_bytes(job, shape));
}

// Shrinks a shape until it fits, and then while that gives a multiprocessor eight warps.
Shape fitted(const DeviceFacts& device, const Job& job, Shape shape) {
  while (resident_blocks(device, job, shape) == 0) {
    int& halved =
        shape.walked > 2 * kBand || (shape.walked > kBand && shape.warps <= 4) ? shape.walked : shape.warps;
    halved /= 2;
  }
  if (shape.walked > 2 * kBand && resident_blocks(device, job, shape) * shape.warps < 8) shape.walked /= 2;
  return shape;
}

void add_job(Plan& plan, const Job& job, const Shape& shape) {
  const Attention& problem = job.problem;
  KernelBuilder kernel(plan, job.epilogue);
  const bool has_vectors = use_whole_vectors(plan, job);
  if (job.diff_value) plan.rely_on_vectors(*job.diff_value, kWidth);
  const Arguments arguments = arguments_of(job, {shape.own(), job.partial_count});
  // Where shared memory leaves all the registers free, the compiler should not spill to save some.
  const int resident = resident_blocks(facts_of(plan), job, shape);
  kernel.launch(
      attention_flash_kernel, {add_tensors(kernel, job, kWidth), depths_of(problem), shape, {has_vectors}},
      arguments,
      {.blocks = arguments.tasks,
       .threads = shape.warps * kWarp,
       .resident_blocks = resident * shape.warps <= 8 ? 1 : 0,
       .shared_bytes = shared_bytes(job, shape),
       .has_successor = job.partials.has_value()},
      text("tiles of ", shape.own(), " x ", shape.walked, ", ", shape.stages, " stages", splits_of(job)));
}

bool has_few_options(const Attention& problem) {
  return has_light_scores(problem) && !problem.mask && !problem.is_packed() && !problem.pages &&
         size_of(problem.key.type) == 2 && size_of(problem.value.type) == 2;
}

// Two bands halve the loads from shared memory for each product, but leave no registers for options.
bool suits_two_bands(const DeviceFacts& device, const Job& job) {
  return is_shallow(job.problem) && has_few_options(job.problem) && job.own_lines() > 4 * kBand &&
         pairs_of(job.problem) * ceil_div(job.own_lines(), 8 * kBand) >= device.multiprocessors;
}

Shape forward_shape(const DeviceFacts& device, const Job& job, int variant) {
  const int walked = is_shallow(job.problem) ? 64 : 32;
  const int bands = is_shallow(job.problem) && has_few_options(job.problem) ? 2 : 1;
  const std::array<Shape, kFlashVariants> shapes{{{4, suits_two_bands(device, job) ? 2 : 1, walked},
                                                  {8, 1, walked},
                                                  {4, bands, 32, 3},
                                                  {8, bands, walked}}};
  return fitted(device, job, shapes.at(variant));
}

// The gradients hold two sets of scores, and those of the keys two accumulators as well.
Shape backward_shape(const DeviceFacts& device, const Job& job, int variant) {
  const Attention& problem = job.problem;
  const bool is_tiny = std::max(problem.depth, problem.value_depth) <= 64 && has_light_scores(problem);
  const bool has_room = is_tiny || (is_shallow(problem) && !job.owns_keys() && has_light_scores(problem));
  const int bands = has_room && has_few_options(problem) ? 2 : 1;
  const std::array<Shape, kFlashVariants> shapes{
      {{4, 1, has_room ? 64 : 32}, {8, 1, has_room ? 64 : 32}, {4, bands, 32}, {8, bands, 32}}};
  return fitted(device, job, shapes.at(variant));
}

}  // namespace

std::optional<Declined> add_flash(Plan& plan, const AttentionProblem& problem, int variant) {
  if (auto declined = check_half_precision(problem)) return declined;
  const DeviceFacts& device = facts_of(plan);
  const Shape shape = forward_shape(device, {problem, Pass::forward}, variant);
  add_forward(plan, problem,
              splits_for(problem, ceil_div(rows_of(problem), shape.own()), 2 * device.multiprocessors),
              [&](const Job& job) { add_job(plan, job, shape); });
  return std::nullopt;
}

std::optional<Declined> add_flash(Plan& plan, const AttentionBackwardProblem& problem, int variant) {
  if (auto declined = check_half_precision(problem)) return declined;
  const DeviceFacts& device = facts_of(plan);
  const int64_t tiles =
      ceil_div(rows_of(problem), backward_shape(device, {problem, Pass::for_query}, variant).own());
  add_backward(plan, problem, splits_for(problem, tiles, 2 * device.multiprocessors),
               joins_key_and_value(plan, problem), /*keeps_bits=*/true, [&](const Job& job) {
                 job.pass == Pass::for_mask ? add_flash_diff_mask(plan, job)
                                            : add_job(plan, job, backward_shape(device, job, variant));
               });
  return std::nullopt;
}

void add_flash_diff_mask(Plan& plan, const Job& whole) {
  const Shape shape = fitted(facts_of(plan), whole, {4, 1, 64, 1});
  add_mask_sums(plan, whole, shape.own(), shape.walked, [&](const Job& job, const auto& arguments) {
    KernelBuilder kernel(plan, job.epilogue);
    kernel.launch(
        attention_flash_diff_mask_kernel,
        {add_tensors(kernel, job, 1), depths_of(job.problem), shape, {use_whole_vectors(plan, job)}},
        arguments,
        {.blocks = arguments.tasks, .threads = shape.warps * kWarp, .shared_bytes = shared_bytes(job, shape)},
        text("tiles of ", shape.own(), " x ", shape.walked));
  });
}

// All the rows of a key head are in one block, so each key is read once. Blocks are small, and the keys are
// split until the blocks fill the device: their stages are what keeps the memory busy.
std::optional<Declined> add_decode(Plan& plan, const AttentionProblem& problem, int variant) {
  if (auto declined = check_half_precision(problem)) return declined;
  const DeviceFacts& device = facts_of(plan);
  if (rows_of(problem) > kMostDecodeRows)
    return Declined{text("over ", kMostDecodeRows, " query rows share a key head")};
  struct Choice {
    int walked;
    int stages;
    int half_waves;
  };
  constexpr std::array<Choice, kDecodeVariants> kChoices{
      {{32, 2, 2}, {32, 3, 2}, {16, 3, 2}, {32, 2, 6}, {32, 2, 1}}};
  const Choice choice = kChoices.at(variant);
  const Job whole{problem, Pass::forward};
  const Shape shape = fitted(
      device, whole, {ceil_power_of_two(ceil_div(rows_of(problem), kBand)), 1, choice.walked, choice.stages});
  // Eight warps fit in a multiprocessor's registers, however many each takes.
  const int64_t wave =
      int64_t{device.multiprocessors} * std::min(resident_blocks(device, whole, shape), 8 / shape.warps);
  add_forward(plan, problem,
              splits_for(problem, ceil_div(rows_of(problem), shape.own()), wave * choice.half_waves / 2),
              [&](const Job& job) { add_job(plan, job, shape); });
  return std::nullopt;
}

}  // namespace fuseprim::impl::gpu::attention
