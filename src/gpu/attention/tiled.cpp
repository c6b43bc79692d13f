#include "gpu/attention/candidates.hpp"

namespace fuseprim::impl::gpu::attention {
namespace {

constexpr int kThreads = kSide * kSide;
constexpr int kWidth = 4;

// Values of f64 need twice the registers. Large tiles halve the loads from shared memory for each product.
struct Shape : TiledShape {
  Shape(const Job& job, bool is_large, bool is_small = false)
      : size(size_of(type_of(job.epilogue.domain))), draws(job.problem.dropout.has_value()) {
    runs = job.pass == Pass::for_mask || job.epilogue.dims.back() <= kSide * kWidth || size == 8 ? 1 : 2;
    own = is_small || job.own_lines() <= kSide ? 1 : (is_large ? 32 : 16) / size;
    walked = (is_large && runs == 1 && !job.needs_diff_scores() ? 32 : 16) / size;
    chunks = ceil_div(job.epilogue.dims.back(), kSide * kWidth * runs);
  }

  int64_t blocks_per_pair(const Job& job) const { return ceil_div(job.own_lines(), kSide * own) * chunks; }
  int shared_bytes() const {
    const auto matrix = [](int lines, int length) { return lines * (length + kWidth); };
    const int walking = matrix(kSide * own, kSide * walked) + std::max(matrix(kSide * (own + walked), kSlice),
                                                                       matrix(kSlice, kSide * kWidth * runs));
    const int kept = 16 + (draws ? kSide * std::max(own, 2) * kSide * walked / 8 : 0);
    return std::max(size * walking + kept, size * kThreads * own * runs * kWidth);
  }

  int size;
  bool draws;
  int64_t chunks;
};

// Variant 1 is the size that is not expected to win.
Shape shape_of(const DeviceFacts& device, const Job& job, int variant) {
  const Shape large(job, true);
  const bool is_filled = std::min(job.own_lines(), job.walked_lines()) > 6 * kSide &&
                         pairs_of(job.problem) * large.blocks_per_pair(job) >= 2 * device.multiprocessors;
  const bool fits = large.size == 4 && !job.problem.mask && has_light_scores(job.problem) &&
                    !job.problem.pages && (large.runs == 1 || job.pass == Pass::forward) &&
                    large.shared_bytes() <= device.shared_memory_per_block;
  // A walk over rows is not split, so only small tiles can spread a small one over the device.
  const bool is_scarce =
      job.pass != Pass::forward &&
      3 * pairs_of(job.problem) * Shape(job, false).blocks_per_pair(job) <= device.multiprocessors;
  if (is_scarce) return {job, false, variant == 0};
  return {job, fits && is_filled == (variant == 0)};
}

void add_job(Plan& plan, const Job& job, const Shape& shape) {
  KernelBuilder kernel(plan, job.epilogue);
  const Arguments arguments = arguments_of(job, {kSide * shape.own, job.partial_count, shape.chunks});
  // Left to itself, the compiler would spill to fit two blocks on a multiprocessor.
  kernel.launch(attention_tiled_kernel, {add_tensors(kernel, job, kWidth), shape}, arguments,
                {.blocks = arguments.tasks,
                 .threads = kThreads,
                 .resident_blocks = 1,
                 .shared_bytes = shape.shared_bytes()},
                text("tiles of ", kSide * shape.own, " x ", kSide * shape.walked, splits_of(job)));
}

void add_diff_mask(Plan& plan, const Job& whole) {
  const Shape shape(whole, false);
  add_mask_sums(
      plan, whole, kSide * shape.own, kSide * shape.walked, [&](const Job& job, const auto& arguments) {
        KernelBuilder kernel(plan, job.epilogue);
        kernel.launch(attention_tiled_diff_mask_kernel, {add_tensors(kernel, job, 1), shape}, arguments,
                      {.blocks = arguments.tasks,
                       .threads = kThreads,
                       .resident_blocks = 1,
                       .shared_bytes = shape.shared_bytes()},
                      text("tiles of ", kSide * shape.own, " x ", kSide * shape.walked));
      });
}

int64_t count_splits(const DeviceFacts& device, const Job& job, int variant) {
  const Shape shape = shape_of(device, job, variant);
  return splits_for(job.problem, shape.blocks_per_pair(job),
                    (shape.own == 1 ? 6 : 2) * int64_t{device.multiprocessors}, false);
}

}  // namespace

std::optional<Declined> add_tiled(Plan& plan, const AttentionProblem& problem, int variant) {
  const DeviceFacts& device = facts_of(plan);
  add_forward(plan, problem, count_splits(device, {problem, Pass::forward, problem.epilogue}, variant),
              [&](const Job& job) { add_job(plan, job, shape_of(device, job, variant)); });
  return std::nullopt;
}

std::optional<Declined> add_tiled(Plan& plan, const AttentionBackwardProblem& problem, int variant) {
  const DeviceFacts& device = facts_of(plan);
  add_backward(plan, problem, count_splits(device, {problem, Pass::for_query, problem.epilogue}, variant),
               /*joins_key_and_value=*/false, /*keeps_bits=*/false, [&](const Job& job) {
                 job.pass == Pass::for_mask ? add_diff_mask(plan, job)
                                            : add_job(plan, job, shape_of(device, job, variant));
               });
  return std::nullopt;
}

}  // namespace fuseprim::impl::gpu::attention
