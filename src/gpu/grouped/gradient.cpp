#include "gpu/grouped/gradient.hpp"

#include <cmath>
#include <numeric>

#include "gpu/device/contracts/grouped.hpp"
#include "gpu/map/map.hpp"
#include "gpu/matmul/cost.hpp"
#include "gpu/matmul/hopper.hpp"
#include "gpu/quantized/product.hpp"

namespace fuseprim::impl::gpu {
namespace {

using namespace grouped;

constexpr int kHalfBytes = 2;
constexpr int kChunk = kVectorBytes / kHalfBytes;
constexpr int kStageDepth = kStageDepthBytes / kHalfBytes;
constexpr int64_t kMostSide = int64_t{1} << 30;

// src or diff_dst.
struct Factor {
  View view;
  Dims dims;

  bool is_readable(const Plan& plan, DataType type) const {
    const int64_t pitch = view.strides[0];
    return view.type == type && plan.alignment_of(view) == kVectorBytes &&
           (view.strides[1] == 1 || dims[1] == 1) &&
           (dims[0] == 1 || (pitch > 0 && pitch % kChunk == 0 && pitch <= kMostSide));
  }
  int64_t pitch() const { return dims[0] == 1 ? round_up(dims[1], kChunk) : view.strides[0]; }
  double bytes() const { return static_cast<double>(dims.product()) * kHalfBytes; }
};

// Both 16-bit types hold every f8 value.
std::optional<DataType> multiplied_type(const GroupedGradientProblem& problem) {
  if (!problem.src || problem.epilogue.domain != Domain::f32) return std::nullopt;
  for (const DataType type : {fuseprim_f16, fuseprim_bf16}) {
    const auto fits = [&](const View& view) { return view.type == type || is_f8(view.type); };
    if (fits(*problem.src) && fits(problem.diff_dst)) return type;
  }
  return std::nullopt;
}

std::optional<Declined> check(const GroupedGradientProblem& problem) {
  const RowGroups& groups = problem.groups;
  if (!multiplied_type(problem)) return Declined{"tensor cores do not multiply these types exactly"};
  if (groups.rows == 0) return Declined{"there are no rows"};
  if (std::max({groups.rows, groups.src_rows, std::ranges::max(problem.epilogue.dims)}) > kMostSide)
    return Declined{"a size is beyond 2^30"};
  return std::nullopt;
}

// The problem as a^T b for each group, where the result's rows are its denser direction.
struct Gradient {
  explicit Gradient(const GroupedGradientProblem& problem)
      : groups(problem.groups),
        a{problem.src.value_or(View{}), {groups.src_rows, problem.k()}},
        b{problem.diff_dst, {groups.rows, problem.n()}},
        type(multiplied_type(problem).value_or(fuseprim_f16)),
        gathered(groups.indices ? Gathered::a : Gathered::none),
        epilogue(problem.epilogue) {
    const Dims& strides = epilogue.dst().strides;
    if (strides[1] == 0 || std::abs(strides[1]) >= std::abs(strides[2])) return;
    std::swap(a, b);
    epilogue.transpose();
    if (groups.indices) gathered = Gathered::b;
  }

  double mean_rows() const { return static_cast<double>(groups.rows) / static_cast<double>(groups.count); }
  int64_t tiles(int rows, int columns) const {
    return groups.count * ceil_div(a.dims[1], rows) * ceil_div(b.dims[1], columns);
  }

  double packing_time(const Plan& plan) const {
    double time = 0;
    for (const Factor* factor : {&a, &b}) {
      if (!factor->is_readable(plan, type))
        time += kLaunchTime + 1.3 * memory_time(facts_of(plan), 2 * factor->bytes());
    }
    return time;
  }

  // Copies the factors that are not dense and aligned rows of the multiplied type.
  void add_packing(Plan& plan) {
    for (Factor* factor : {&a, &b}) {
      if (!factor->is_readable(plan, type)) {
        const View copy =
            plan.scratchpad().reserve({factor->dims[0], round_up(factor->dims[1], kChunk)}, type);
        add_map(plan, conversion(factor->dims, factor->view, copy));
        factor->view = copy;
      }
      plan.rely_on(factor->view, kVectorBytes);
    }
  }

  std::pair<GroupsConfig, GradientArguments> declare(KernelBuilder& kernel) const {
    for (const Factor* factor : {&a, &b}) kernel.count_up_to(factor->dims[0] * factor->pitch());
    const auto [tensors, limits] = declare_groups(kernel, groups);
    return {{tensors}, {a.pitch(), b.pitch(), limits}};
  }

  RowGroups groups;
  Factor a;
  Factor b;
  DataType type;
  Gathered gathered;
  Map epilogue;
};

std::optional<Declined> check_hopper(const Plan& plan, const GroupedGradientProblem& problem,
                                     const HopperTile& tile) {
  if (facts_of(plan).architecture != 90) return Declined{"the device is no Hopper"};
  if (std::optional<Declined> declined = check(problem)) return declined;
  const Dims dims = Gradient(problem).epilogue.dims;
  if ((tile.rows() > 64 && tile.rows() >= 2 * dims[1]) || (tile.columns > 64 && tile.columns >= 2 * dims[2]))
    return Declined{"half the tile would do"};
  return std::nullopt;
}

// Only TMA can share its loads in a cluster.
HopperTile fitted(HopperTile tile, const Gradient& gradient) {
  if (gradient.gathered == Gathered::b || gradient.a.dims[1] <= tile.rows()) tile.cluster_size = 1;
  return tile;
}

std::optional<Declined> add_hopper(Plan& plan, const GroupedGradientProblem& problem, HopperTile tile) {
  if (std::optional<Declined> declined = check_hopper(plan, problem, tile)) return declined;
  Gradient gradient(problem);
  gradient.add_packing(plan);
  tile = fitted(tile, gradient);
  const auto across_k = [&](const Factor& factor) {
    View view = factor.view;
    view.strides = {1, factor.pitch()};
    return MatrixOperand{view, factor.dims[1], {}, gradient.type};
  };
  const Operands operands(across_k(gradient.a), across_k(gradient.b));
  // No box reaches past the last end, so the maps may be longer than their tensors.
  const int64_t k = std::max<int64_t>(problem.groups.rows, kStageDepth);
  const TileOrder order = order_tiles(tile, operands, /*goes_across=*/false);
  const auto launch = [&](KernelBuilder& kernel, const Config& config, const TileCounts& counts,
                          const Grid& grid, const std::string& details) {
    const auto [groups, arguments] = gradient.declare(kernel);
    kernel.launch(hopper_gradient_kernel, {config, groups}, {counts, order, arguments}, grid, details);
  };
  return add_hopper_tiles(plan, launch, tile, operands, k, gradient.epilogue,
                          {.tiles = problem.groups.count * order.tiles_per_matrix.value,
                           .weights_period = 0,
                           .src = tensor_map_of(operands.src, {}, k, tile.rows(), /*shared=*/false),
                           .weights_batch = {},
                           .stages = 1,
                           .feed = {.is_ragged = true, .gathered = gradient.gathered}});
}

double estimate_hopper(const Plan& plan, const GroupedGradientProblem& problem, HopperTile tile) {
  if (check_hopper(plan, problem, tile)) return kNeverFastest;
  const Gradient gradient(problem);
  tile = fitted(tile, gradient);
  // On the mean, half of a group's first step is zeros.
  const double depth = gradient.mean_rows() + 0.5 * kStageDepth / kStageSteps;
  const auto stages = static_cast<int64_t>(std::ceil(depth / kStageDepth));
  const double share = depth / static_cast<double>(stages * kStageDepth);
  const HopperWork work{
      .tiles = tile.cluster_size * gradient.tiles(tile.rows() * tile.cluster_size, tile.columns),
      .type = gradient.type,
      .k = stages * kStageDepth,
      .read_bytes = gradient.a.bytes() + gradient.b.bytes(),
      .loading_share = share,
      .multiplied_share = share};
  return hopper_kernel_time(facts_of(plan), tile, work, gradient.epilogue) + gradient.packing_time(plan);
}

std::optional<Declined> add_mma(Plan& plan, const GroupedGradientProblem& problem, const Modes& /*modes*/) {
  constexpr int kResidentBlocks = 2;
  if (std::optional<Declined> declined = check(problem)) return declined;
  Gradient gradient(problem);
  gradient.add_packing(plan);
  const Map& epilogue = gradient.epilogue;
  const int affordable = floor_power_of_two(400 / instruction_estimate(epilogue));
  const int width = widest_vectors(plan, epilogue.dst(), 2,
                                   std::min({8, kVectorBytes / size_of(epilogue.dst().type), affordable}));
  KernelBuilder kernel(plan, epilogue);
  kernel.access_by_rows(width);
  const auto add = [&](const View& view) {
    return kernel.add_tensor(View{view.slot, view.offset, view.type});
  };
  const MmaConfig config{add(gradient.a.view), add(gradient.b.view), gradient.gathered,
                         std::min(4, affordable / width)};
  const auto [groups, arguments] = gradient.declare(kernel);
  const Dims tiles{epilogue.dims[0], ceil_div(epilogue.dims[1], kMmaSide),
                   ceil_div(epilogue.dims[2], kMmaSide)};
  kernel.set_loop(tiles, width);
  kernel.launch(mma_gradient_kernel, {config, groups}, {{epilogue.dims[1]}, arguments},
                {tiles.product(), kMmaThreads, kResidentBlocks, kMmaSide * kMmaPitch * size_of(fuseprim_f32)},
                text("tiles of ", kMmaSide, " x ", kMmaSide, ", runs of ", width));
  return std::nullopt;
}

double estimate_mma(const Plan& plan, const GroupedGradientProblem& problem, const Modes& /*modes*/) {
  constexpr double kTileTime = 2;  // of waiting for the first stage, and of finishing
  if (check(problem)) return kNeverFastest;
  const DeviceFacts& device = facts_of(plan);
  const Gradient gradient(problem);
  const auto waves =
      static_cast<double>(ceil_div(gradient.tiles(kMmaSide, kMmaSide), device.multiprocessors));
  // From Hopper on, these instructions reach about 60% of what an H100's own do.
  const double slowness = device.architecture == 90 ? 1.9 : device.architecture == 100 ? 3.8 : 1.4;
  const double each =
      multiply_time(device, gradient.type, false,
                    (gradient.mean_rows() + 16) * kMmaSide * kMmaSide * device.multiprocessors);
  const double computing = waves * (slowness * each + kTileTime);
  const double moving =
      1.2 * memory_time(device, gradient.a.bytes() + gradient.b.bytes() + epilogue_bytes(gradient.epilogue));
  return kLaunchTime + std::max(computing, moving) + 0.2 * std::min(computing, moving) +
         gradient.packing_time(plan);
}

std::optional<Declined> add_sums(Plan& plan, const GroupedGradientProblem& problem, const Modes& /*modes*/) {
  constexpr int kThreads = 256;
  if (problem.src) return Declined{"it is for the bias's gradient"};
  View terms = problem.diff_dst;
  const int64_t pitch = terms.strides[0];
  const int vector = widest_vectors(
      plan, terms, 1, static_cast<int>(std::gcd(kVectorBytes / size_of(terms.type), problem.n())));
  plan.rely_on_vectors(terms, vector);
  const int lanes = std::min(kWarp, kCacheLineBytes / size_of(terms.type) / vector);
  KernelBuilder kernel(plan, problem.epilogue);
  kernel.count_up_to(reach_of({problem.groups.rows, problem.n()}, terms.strides));
  terms.strides[0] = 0;
  const SumsConfig config{kernel.add_tensor(terms), lanes, vector};
  const auto [tensors, limits] = declare_groups(kernel, problem.groups);
  const Dims blocks{problem.groups.count, 1, ceil_div(problem.n(), lanes * vector)};
  kernel.set_loop(blocks, 1);
  kernel.launch(group_sums_kernel, {config, {tensors}}, {pitch, limits}, {blocks.product(), kThreads},
                text("loads of ", vector));
  return std::nullopt;
}

double estimate_sums(const Plan& plan, const GroupedGradientProblem& problem, const Modes& /*modes*/) {
  if (problem.src) return kNeverFastest;
  const double terms = static_cast<double>(problem.groups.rows) * static_cast<double>(problem.n());
  return kLaunchTime + memory_time(facts_of(plan), terms * size_of(problem.diff_dst.type));
}

}  // namespace

std::vector<Candidate<GroupedGradientProblem>> gradient_candidates() {
  std::vector<Candidate<GroupedGradientProblem>> candidates;
  for (const auto& [name, tile] : kHopperTiles) {
    // A warp gathers whole lines, and the widest and the smallest tiles span the rest.
    if (tile.columns == 192 || (tile.cluster_size == 1 && tile.rows() != tile.columns)) continue;
    candidates.push_back({.name = name,
                          .add = [tile](Plan& plan, const auto& problem,
                                        const Modes&) { return add_hopper(plan, problem, tile); },
                          .estimate = [tile](const Plan& plan, const auto& problem,
                                             const Modes&) { return estimate_hopper(plan, problem, tile); },
                          .is_for_aligned_pointers = true,
                          .reduces = true});
  }
  candidates.push_back(
      {.name = "mma", .add = add_mma, .estimate = estimate_mma, .is_for_aligned_pointers = true});
  candidates.push_back({"column_sums", add_sums, estimate_sums});
  return candidates;
}

}  // namespace fuseprim::impl::gpu
