#include "gpu/attention/candidates.hpp"
#include "gpu/attention/launch.hpp"

namespace fuseprim::impl::gpu::attention {
namespace {

constexpr int kThreads = kSide * kSide;
constexpr int kWidth = 4;

// Values of f64 need twice the registers. Large tiles halve the loads from shared memory for each product.
struct Shape : TiledShape {
  Shape(const Job& job, bool is_large, bool is_small = false) : size(size_of(type_of(job.epilogue.domain))) {
    runs = job.epilogue.dims.back() <= kSide * kWidth || size == 8 ? 1 : 2;
    own = is_small || job.own_lines() <= kSide ? 1 : (is_large ? 32 : 16) / size;
    walked = (is_large && runs == 1 && !job.needs_diff_scores() ? 32 : 16) / size;
    chunks = ceil_div(job.epilogue.dims.back(), kSide * kWidth * runs);
  }

  int64_t blocks_per_pair(const Job& job) const { return ceil_div(job.own_lines(), kSide * own) * chunks; }
  int shared_bytes() const {
    const auto matrix = [](int lines, int length) { return lines * (length + kWidth); };
    const int walking = matrix(kSide * own, kSide * walked) + std::max(matrix(kSide * (own + walked), kSlice),
                                                                       matrix(kSlice, kSide * kWidth * runs));
    return size * std::max(walking, kThreads * own * runs * kWidth);
  }

  int size;
  int64_t chunks;
};

// Variant 1 is the size that is not expected to win.
Shape shape_of(const DeviceFacts& device, const Job& job, int variant) {
  const Shape large(job, true);
  const bool is_filled = std::min(job.own_lines(), job.walked_lines()) > 6 * kSide &&
                         pairs_of(job.problem) * large.blocks_per_pair(job) >= 2 * device.multiprocessors;
  const bool fits = large.size == 4 && !job.problem.mask && (large.runs == 1 || job.pass == Pass::forward) &&
                    large.shared_bytes() <= device.shared_memory_per_block;
  // A gradient is not split along its walk, so only small tiles can spread a small one over the device.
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

}  // namespace

std::optional<Declined> add_tiled(Plan& plan, const AttentionProblem& problem, int variant) {
  const Job whole{problem, Pass::forward, problem.epilogue};
  const Shape shape = shape_of(facts_of(plan), whole, variant);
  const int wanted_blocks = (shape.own == 1 ? 6 : 2) * facts_of(plan).multiprocessors;
  add_forward(plan, problem, splits_for(problem, shape.blocks_per_pair(whole), wanted_blocks, false),
              [&](const Job& job) { add_job(plan, job, shape); });
  return std::nullopt;
}

std::optional<Declined> add_tiled(Plan& plan, const AttentionBackwardProblem& problem, int variant) {
  add_backward(plan, problem, false,
               [&](const Job& job) { add_job(plan, job, shape_of(facts_of(plan), job, variant)); });
  return std::nullopt;
}

}  // namespace fuseprim::impl::gpu::attention
