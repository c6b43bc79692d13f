#include <numeric>

#include "gpu/attention/candidates.hpp"

// The host's side of device/kernels/hopper_attention.cuh.
namespace fuseprim::impl::gpu::attention {
namespace {

constexpr int kWidth = 4;
constexpr int kUnit = 16;  // of a product's sides
constexpr int kSlab = 64;
constexpr int kLineUnit = 8;  // values in 16 bytes
constexpr int kMostStages = 6;
constexpr int64_t kMostTasks = int64_t{1} << 30;
constexpr int64_t kMostStride = int64_t{1} << 39;

struct Shape : HopperShape {
  double step_time;  // as measured for 128 walked lines; only the ratios count
  bool stages_mask = false;

  int threads() const { return groups * kWarpgroup + (groups == 1 ? 32 : kWarpgroup); }
  // What each thread that multiplies can have. A lone group's producer cannot lend it any.
  int registers() const { return std::array{240, 160, 112}.at(groups == 1 ? resident - 1 : groups - 2); }
};

int line_bytes(int64_t depth) { return 2 * static_cast<int>(round_up(depth, kSlab)); }

int shared_bytes(const Job& job, const Shape& shape) {
  const int deep = line_bytes(job.problem.depth);
  const int values = line_bytes(job.problem.value_depth);
  const int statistics = statistics_bytes(job.problem) * (job.owns_keys() ? shape.walked : 1);
  const int mask = !shape.stages_mask ? 0
                   : job.owns_keys()  ? shape.walked * line_bytes(shape.own())
                                      : shape.own() * line_bytes(shape.walked);
  constexpr int kBarrierBytes = 640;  // with the queued tasks, at 6 stages and with 64-bit indices
  return shape.own_slots * shape.own() * (deep + (job.needs_diff_scores() ? values : 0)) +
         static_cast<int>(round_up(
             shape.stages * (shape.walked * (deep + values) + mask + statistics) + kBarrierBytes, 1024));
}

// Those that hold accumulators, scores and operands at the same time.
int tile_registers(const Job& job, const Shape& shape) {
  const int deep = padded(job.problem.depth);
  const int values = padded(job.problem.value_depth);
  return ((accumulates_v(job.pass) ? values : 0) + (job.needs_diff_scores() ? deep : 0)) / 2 +
         (job.needs_diff_scores() ? shape.walked : shape.walked * 3 / 4) +
         (shape.own_in_registers ? (deep + (job.needs_diff_scores() ? values : 0)) / 4 : 0);
}

// The producer does, for a task's steps or its sequence.
bool searches(const Attention& problem) { return problem.mask || problem.is_packed(); }

// For addresses, the softmax and the options.
int spare_registers(const Job& job, const Shape& shape) {
  const Attention& problem = job.problem;
  const bool keeps_slopes = problem.softcap != 0 && job.needs_diff_scores();
  const bool loads_mask = problem.adds_mask() && !shape.stages_mask;
  // Each of these keeps some weights from being rounded into the registers that diff_scores free.
  const bool is_f16 = problem.query.type == fuseprim_f16;
  const std::array hinders{is_f16, problem.dropout.has_value(),
                           problem.adds_mask() || (is_f16 && searches(problem))};
  const int obstacles =
      job.pass == Pass::for_key_and_value ? static_cast<int>(std::ranges::count(hinders, true)) : 0;
  return (shape.registers() < 240 ? 28 : 44) + (loads_mask ? (job.owns_keys() ? 48 : 32) : 0) +
         obstacles * shape.walked / 16 + (keeps_slopes ? shape.walked / 2 : 0);
}

// Shortens the steps until the shape fits, and gives the rings what shared memory there is.
Shape fitted(const DeviceFacts& device, const Job& job, Shape shape) {
  const auto fits = [&](int own_slots, int stages) {
    Shape tried = shape;
    tried.own_slots = own_slots;
    tried.stages = stages;
    return blocks_in_shared_memory(device, shared_bytes(job, tried)) >= shape.resident;
  };
  // The gradients multiply by two stages at once.
  shape.stages = job.pass == Pass::forward ? 2 : 3;
  const Attention& problem = job.problem;
  // A step takes whole words of dropout's bits.
  const int unit = problem.dropout ? 2 * kUnit : kUnit;
  while (shape.walked > kUnit &&
         (!fits(1, shape.stages) ||
          tile_registers(job, shape) + spare_registers(job, shape) > shape.registers()))
    shape.walked = std::max(shape.walked - unit, kUnit);
  // Equal steps waste less past the end, but causal ones should line up with the tiles. Where options
  // add to the kernels of a family, the steps have fewer sizes.
  const int64_t steps = ceil_div(job.walked_lines(), shape.walked);
  if (!problem.pages && !problem.is_packed() && (steps == 1 || (!problem.right && !job.owns_keys()))) {
    const int64_t even = round_up(ceil_div(job.walked_lines(), steps), problem.mask ? 2 * kUnit : unit);
    shape.walked = std::min(shape.walked, static_cast<int>(even));
  }
  if (!shape.own_in_registers && fits(2, shape.stages)) shape.own_slots = 2;
  while (shape.stages < kMostStages && fits(shape.own_slots, shape.stages + 1)) ++shape.stages;
  if (fits(2, shape.stages)) shape.own_slots = 2;
  return shape;
}

int64_t own_lines_used(const Job& job, int groups) {
  const int64_t heads = job.owns_keys() ? 1 : job.problem.group();
  return groups * kGroupLines / heads * heads;
}
int64_t tiles_of(const Job& job, int groups) {
  return ceil_div(job.own_lines(), own_lines_used(job, groups));
}

// Shallow heads spend as long on the softmax as on the products, and need more warps to overlap them.
std::vector<Shape> shapes_for(const Job& job, bool stages_mask) {
  const Attention& problem = job.problem;
  const bool has_room = is_shallow(problem) && !problem.dropout && (!problem.adds_mask() || stages_mask);
  // With more than two consumers, the producer has too few registers to search for both.
  const bool is_tiny = has_room && !(problem.mask && problem.is_packed()) &&
                       std::max(problem.depth, problem.value_depth) <= kSlab;
  if (job.pass != Pass::forward) {
    const int walked = job.owns_keys() || std::max(problem.depth, problem.value_depth) <= kSlab ? 128 : 64;
    return {{{2, walked, has_room && !job.owns_keys()}, 1.6}, {{1, walked}, 1.15}};
  }
  if (is_tiny)
    return {
        {{4, 64}, 2.75}, {{3, 128}, 1.9}, {{2, 128, true}, 1.47}, {{1, 128}, 1}, {{1, 64, false, 3}, 2.35}};
  if (has_room) return {{{2, 128, true}, 1.6}, {{1, 128}, 1.15}, {{1, 64, false, 2}, 1.9}};
  return {{{2, 128}, 1.6}, {{1, 128}, 1.15}};
}

// Of the busiest block. Causal tasks differ in length, and so even out.
double relative_time(const DeviceFacts& device, const Job& job, const Shape& shape) {
  const double waves = static_cast<double>(pairs_of(job.problem) * tiles_of(job, shape.groups)) /
                       (device.multiprocessors * shape.resident);
  const Attention& problem = job.problem;
  const bool is_triangle = problem.right && !problem.left && 2 * problem.mean_queries() > problem.mean_keys();
  const double mean_share = 0.5 + 0.5 / static_cast<double>(tiles_of(job, shape.groups));
  return shape.step_time * (is_triangle ? std::max(waves * mean_share, 1.0) : std::ceil(waves));
}

bool suits_tma(const Plan& plan, const View& view) {
  return plan.has_vectors(view, 3, kLineUnit) && std::ranges::all_of(view.strides, [](int64_t stride) {
           return stride >= 0 && stride < kMostStride;
         });
}

// The variants go from the likeliest shape to the least likely.
Shape shape_of(const Plan& plan, const Job& job, int variant) {
  const DeviceFacts& device = facts_of(plan);
  // A box starts at a multiple of 16 bytes, which a packed sequence's keys need not.
  const std::optional<View>& mask = job.problem.mask;
  const bool stages_mask =
      mask && size_of(mask->type) == 2 && !job.problem.key_ends && suits_tma(plan, *mask);
  std::vector<Shape> shapes = shapes_for(job, stages_mask);
  for (Shape& shape : shapes) shape.stages_mask = stages_mask;
  std::ranges::sort(shapes, {}, [&](const Shape& shape) { return relative_time(device, job, shape); });
  return fitted(device, job, shapes.at(std::min<size_t>(variant, shapes.size() - 1)));
}

// With the heads inside the lines, a box lists a group's rows in their order.
TensorMapLayout boxes_of(View view, Dims dims, int64_t lines, int64_t heads) {
  std::swap(view.strides[1], view.strides[2]);
  std::swap(dims[1], dims[2]);
  return {view, dims, {lines / heads, heads, kSlab}};
}
TensorMapLayout boxes_of(const Job& job, bool is_own, bool is_qk, int lines) {
  const Attention& problem = job.problem;
  const int64_t depth = is_qk ? problem.depth : problem.value_depth;
  if (is_own == job.owns_keys())
    return boxes_of(is_qk ? problem.key : problem.value, problem.key_rows(depth), lines, 1);
  return boxes_of(is_qk || !job.diff_dst ? problem.query : *job.diff_dst, problem.query_rows(depth), lines,
                  problem.group());
}

void clear_counter(Plan& plan, const View& counter) {
  plan.add("clear the task counter", [counter]() -> Launcher {
    return [counter](Slots slots) {
      check(cuMemsetD32Async(reinterpret_cast<CUdeviceptr>(counter.address(slots)), 0, 1, stream_of(slots)),
            "to clear a counter");
    };
  });
}

void add_job(Plan& plan, Job job, const Shape& shape) {
  const DeviceFacts& device = facts_of(plan);
  const Attention& problem = job.problem;
  Division division{own_lines_used(job, shape.groups), job.partial_count};
  const int blocks = device.multiprocessors * shape.resident;
  const int64_t tasks = arguments_of(job, division).tasks.value;
  if (tasks > kMostTasks)
    fail(fuseprim_out_of_memory, "the problem is too large: it has over ", kMostTasks, " tiles");
  // Causal tasks go from the longest to the shortest within as many pairs as L2 holds, but there must be
  // enough of them for the short ones to fill the gaps. A mask that varies along the queries is often causal.
  const bool is_causal = problem.right || (problem.mask && problem.mask->strides[2] != 0);
  const int64_t walked_bytes = 2 * (job.owns_keys() ? problem.group() * problem.queries : problem.keys) *
                               (problem.depth + problem.value_depth);
  const int64_t tiles =
      problem.is_packed() ? ceil_div(tasks, problem.key_heads) : tiles_of(job, shape.groups);
  division.most_section_pairs =
      is_causal ? std::max(device.l2_bytes / 3 / walked_bytes, ceil_div(3 * blocks, tiles)) : 1;
  const bool is_sorted =
      !is_causal || division.most_section_pairs >= pairs_of(problem) || job.own_lines() <= shape.own();
  // With one wave the counter is not read, but having it spares a second kernel.
  if (problem.key_lengths || searches(problem) || (!is_sorted && tasks > blocks)) {
    job.task_counter = plan.scratchpad().reserve({1}, fuseprim_s32);
    if (tasks > blocks) clear_counter(plan, *job.task_counter);
  }

  KernelBuilder kernel(plan, job.epilogue);
  use_whole_vectors(plan, job);
  if (job.diff_value) plan.rely_on_vectors(*job.diff_value, kWidth);
  const View mask = problem.mask.value_or(View{});
  if (shape.stages_mask) plan.rely_on_vectors(mask, kLineUnit);
  // A producer that is one thread cannot use the warp's common registers, and one that searches needs more.
  const int lent = shape.groups == 2 && (!job.owns_keys() || searches(problem)) ? 8 : 0;
  const int box_keys =
      problem.pages ? static_cast<int>(std::gcd(problem.pages->size, shape.walked)) : shape.walked;
  const HopperConfig config{
      .own_qk = kernel.add_tensor_map(boxes_of(job, true, true, shape.own())),
      .walked_qk = kernel.add_tensor_map(boxes_of(job, false, true, box_keys)),
      .walked_v = kernel.add_tensor_map(boxes_of(job, false, false, box_keys)),
      .own_v = job.needs_diff_scores() ? kernel.add_tensor_map(boxes_of(job, true, false, shape.own()))
                                       : TensorMapId{},
      .mask_values = shape.stages_mask ? kernel.add_tensor_map(boxes_of(
                                             mask, problem.query_rows(problem.keys),
                                             job.owns_keys() ? shape.walked : shape.own(), problem.group()))
                                       : TensorMapId{},
      .blocks = blocks,
      .group_heads = static_cast<int>(problem.group()),
      .box_keys = box_keys,
      .stages_mask = shape.stages_mask,
      .consumer_registers = shape.registers() - lent,
      .producer_registers = shape.groups == 2 ? 24 + 2 * lent : 32,
      .input_bytes = shape.registers() < 240 ? 32 : 128};
  kernel.launch(
      hopper_attention_kernel, {add_tensors(kernel, job, kWidth), depths_of(problem), shape, config},
      arguments_of(job, division),
      {.blocks = std::min<int64_t>(tasks, blocks),
       .threads = shape.threads(),
       .resident_blocks = shape.resident,
       .shared_bytes = shared_bytes(job, shape),
       .has_successor = job.partials.has_value()},
      text("tiles of ", shape.own(), " x ", shape.walked, shape.own_in_registers ? " from registers" : "",
           ", ", shape.stages, " stages", splits_of(job)));
}

std::optional<Declined> check_boxes(const Plan& plan, const Attention& problem, const View& diff_dst) {
  if (facts_of(plan).architecture != 90) return Declined{"the device is no Hopper"};
  if (size_of(problem.key.type) != 2 || size_of(problem.value.type) != 2 || problem.key.scales ||
      problem.value.scales)
    return Declined{"the cache is quantized"};
  if (problem.depth % kLineUnit != 0 || problem.value_depth % kLineUnit != 0 ||
      !std::ranges::all_of(std::array<View, 4>{problem.query, problem.key, problem.value, diff_dst},
                           [&](const View& view) { return suits_tma(plan, view); }))
    return Declined{"the lines are not dense, aligned to 16 bytes, and in rising order"};
  constexpr int kSwizzledLines = 8;
  if (problem.pages && problem.pages->size % kSwizzledLines != 0)
    return Declined{text("the page size is no multiple of ", kSwizzledLines)};
  if (problem.group() > kGroupLines) return Declined{text("over ", kGroupLines, " heads share a key head")};
  if (std::max(problem.batch, problem.heads) > kMostTasks) return Declined{"a size is beyond 2^30"};
  return std::nullopt;
}

int64_t count_splits(const Plan& plan, const Job& job, int variant) {
  const Shape shape = shape_of(plan, job, variant);
  return splits_for(job.problem, tiles_of(job, shape.groups),
                    int64_t{facts_of(plan).multiprocessors} * shape.resident);
}

}  // namespace

std::optional<Declined> add_hopper(Plan& plan, const AttentionProblem& problem, int variant) {
  if (auto declined = check_half_precision(problem)) return declined;
  if (auto declined = check_boxes(plan, problem, problem.query)) return declined;
  add_forward(plan, problem, count_splits(plan, {problem, Pass::forward}, variant),
              [&](const Job& job) { add_job(plan, job, shape_of(plan, job, variant)); });
  return std::nullopt;
}

std::optional<Declined> add_hopper(Plan& plan, const AttentionBackwardProblem& problem, int variant) {
  if (auto declined = check_half_precision(problem)) return declined;
  if (auto declined = check_boxes(plan, problem, problem.diff_dst)) return declined;
  const auto step_of = [&](Pass pass) { return shape_of(plan, {problem, pass}, variant).walked; };
  // One more product costs less than the shortest steps do.
  const bool joins = joins_key_and_value(plan, problem) &&
                     step_of(Pass::for_key_and_value) >= std::min(2 * kUnit, step_of(Pass::for_key));
  const int step = step_of(joins ? Pass::for_key_and_value : Pass::for_key);
  if (problem.group() > step) return Declined{text("over ", step, " heads share a key head")};
  add_backward(plan, problem, count_splits(plan, {problem, Pass::for_query}, variant), joins,
               /*keeps_bits=*/true, [&](const Job& job) {
                 job.pass == Pass::for_mask ? add_flash_diff_mask(plan, job)
                                            : add_job(plan, job, shape_of(plan, job, variant));
               });
  return std::nullopt;
}

}  // namespace fuseprim::impl::gpu::attention
