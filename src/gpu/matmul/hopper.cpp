#include "gpu/matmul/hopper.hpp"

#include <variant>

#include "gpu/matmul/candidates.hpp"
#include "gpu/matmul/cost.hpp"

namespace fuseprim::impl::gpu {
namespace {

using hopper::kStageDepthBytes;

// The problem as the kernel takes it: rows of dst are its denser direction.
struct Oriented {
  Operands operands;
  Map epilogue;
};

std::optional<std::pair<DataType, DataType>> tensor_core_types(const MatmulProblem& problem,
                                                               const DeviceFacts& device,
                                                               const Modes& modes) {
  const std::pair given(problem.src.type, problem.weights.type);
  if (problem.accumulator() == fuseprim_s32 || allows_tf32(problem, modes)) return given;
  if (problem.accumulator() != fuseprim_f32) return std::nullopt;
  if (is_f8(given.first) && is_f8(given.second)) return given;
  const auto converted = multiplied_types(problem, device);
  return size_of(converted.first) == 2 ? std::optional(converted) : std::nullopt;
}

double full_inputs(const Map& epilogue) {
  const auto is_full = [](const View& input) {
    return !input.is_index() && input.strides.back() != 0 && input.strides.from_end(1) != 0;
  };
  return static_cast<double>(std::ranges::count_if(epilogue.inputs, is_full));
}

// Each stage of a row needs one scale of src, and one of the weights for each band.
bool has_whole_blocks(const MatrixOperand& operand, int lines) {
  if (!operand.scales) return true;
  const Dims& strides = operand.scales->view.strides;
  return (strides.back() == 0 || operand.scales->depth % kStageDepthBytes == 0) &&
         (strides.from_end(1) == 0 || operand.scales->lines % lines == 0);
}

bool has_whole_blocks(const Operands& operands) {
  return has_whole_blocks(operands.src, 1) && has_whole_blocks(operands.weights, hopper::kBandColumns) &&
         (!operands.up || has_whole_blocks(*operands.up, hopper::kBandColumns));
}

std::variant<Oriented, Declined> orient(const DeviceFacts& device, const MatmulProblem& problem,
                                        const Modes& modes, const HopperTile& tile) {
  if (device.architecture != 90) return Declined{"the device is no Hopper"};
  const auto types = tensor_core_types(problem, device, modes);
  if (!types) return Declined{"tensor cores do not multiply these types exactly"};
  if (!problem.has_like_factors()) return Declined{"a gate's weights must lie alike, with no zero points"};
  if (tile.columns % (problem.factors() * hopper::kBandColumns) != 0)
    return Declined{"a gate needs tiles of 128 or 256 columns"};
  Oriented oriented{Operands(problem, *types), problem.epilogue};
  if (!has_whole_blocks(oriented.operands))
    return Declined{"blocks of scales must have multiples of 128 along K, and of 64 of the weights' columns"};
  Map& epilogue = oriented.epilogue;
  const int64_t row_stride = std::abs(epilogue.dst().strides.from_end(1));
  if (problem.n() > 1 && !problem.up && row_stride != 0 &&
      has_whole_blocks(oriented.operands.src, hopper::kBandColumns) &&
      row_stride < std::abs(epilogue.dst().strides.back())) {
    std::swap(oriented.operands.src, oriented.operands.weights);
    epilogue.transpose();
  }
  if (tile.promotion != hopper::Promotion::plain &&
      (!is_f8(types->first) || tile.slabs > 1 || tile.columns == 64))
    return Declined{"its variants are for f8, and for consumers with 64 rows of more than 64 columns"};
  if (tile.promotion != hopper::Promotion::plain && tile.columns > 128 &&
      (epilogue.has_reductions() || full_inputs(epilogue) > 0))
    return Declined{"the registers do not hold src beside this tile and this chain"};
  const int64_t columns = epilogue.dims.back();
  const int tile_columns = tile.columns / problem.factors();
  if ((tile_columns > 64 && tile_columns >= 2 * columns) ||
      (tile.rows() > 64 && tile.rows() >= 2 * epilogue.dims.product() / columns)) {
    return Declined{"half the tile would do"};
  }
  return oriented;
}

std::optional<Declined> add_hopper(Plan& plan, const MatmulProblem& problem, const Modes& modes,
                                   HopperTile tile) {
  tile.promotion = static_cast<hopper::Promotion>(modes.variant);
  auto outcome = orient(facts_of(plan), problem, modes, tile);
  if (auto* declined = std::get_if<Declined>(&outcome)) return std::move(*declined);
  auto& [operands, epilogue] = std::get<Oriented>(outcome);
  add_compensation(plan, operands, problem.k, epilogue);
  const auto make_readable = [&](MatrixOperand& operand) {
    if (!suits_tma(plan, operand, problem.k))
      operand.view = add_packing(plan, operand, operand.dims(problem.batch(), problem.k), operand.lines);
    plan.rely_on(operand.view, kVectorBytes);
  };
  make_readable(operands.src);
  make_readable(operands.weights);
  if (operands.up) make_readable(*operands.up);
  return add_hopper_kernel(plan, tile, operands, problem.k, std::move(epilogue));
}

double packing_time(const Plan& plan, const MatmulProblem& problem, const MatrixOperand& operand) {
  if (suits_tma(plan, operand, problem.k)) return 0;
  const auto elements = static_cast<double>(operand.dims(problem.batch(), problem.k).product());
  return kLaunchTime + 1.3 * memory_time(facts_of(plan), elements * (size_of(operand.view.type) +
                                                                     size_of(operand.multiplied_as)));
}

// The cycles that a warpgroup's epilogue takes for each accumulator that a thread holds.
double finishing_cycles(const Map& epilogue) {
  // Without vectors, each store of a warp takes the cache several cycles.
  const double waiting = (epilogue.dst().strides.back() > 1 ? 40 : 24) + 16 * full_inputs(epilogue);
  return waiting * (epilogue.dims.back() % 4 == 0 ? 1 : 2) + 1.8 * instruction_estimate(epilogue);
}

// The bytes that a plain copy would move in the time that the kernel needs for its own.
double effective_bytes(const HopperTile& tile, int64_t line_bytes, double read_bytes, const Map& epilogue) {
  // Where tiles meet within a cache line of dst, two multiprocessors write it at different times.
  const int64_t columns = epilogue.dims.back();
  const bool splits_lines =
      columns > tile.columns && columns * size_of(epilogue.dst().type) % kCacheLineBytes != 0;
  // Beside many accumulators few inputs are loaded ahead, and one stage leaves no time to prefetch others.
  const bool waits_for_inputs =
      tile.accumulators_per_thread() > 64 && line_bytes <= kStageDepthBytes && full_inputs(epilogue) > 0;
  // Lines shorter than a stage are measured to arrive more slowly.
  const double reading = line_bytes < kStageDepthBytes ? 1.3 : 1.08;
  return reading * read_bytes +
         (1.08 + (splits_lines ? 16.0 / tile.columns : 0) + (waits_for_inputs ? 0.1 : 0)) *
             epilogue_bytes(epilogue);
}

// No tile spans two matrices.
int64_t rows_of_matrix(const Plan& plan, const MatmulProblem& problem, const Operands& given,
                       const Map& epilogue) {
  if (problem.batch().product() == 1) return given.src.lines;
  Operands operands = given;
  if (!suits_tma(plan, given.src, problem.k)) {
    ScratchpadLayout unused;
    operands.src.view = unused.reserve(given.src.dims(problem.batch(), problem.k), given.src.multiplied_as);
  }
  Map merged = epilogue;
  merge_batch(operands, merged, problem.k);
  return operands.src.lines;
}

double estimate_hopper(const Plan& plan, const MatmulProblem& problem, const Modes& modes,
                       const HopperTile& tile) {
  const DeviceFacts& device = facts_of(plan);
  const auto outcome = orient(device, problem, modes, tile);
  if (std::holds_alternative<Declined>(outcome)) return kNeverFastest;
  const auto& [operands, epilogue] = std::get<Oriented>(outcome);
  // Without scales the model is fitted to f8 tiles of one piece across.
  if (is_f8(operands.src.multiplied_as) && !operands.has_scales() && tile.piece_columns() < tile.columns)
    return kNeverFastest;
  const int64_t rows = rows_of_matrix(plan, problem, operands, epilogue);
  const int64_t matrices = epilogue.dims.product() / epilogue.dims.back() / rows;
  const int64_t tiles = matrices * round_up(ceil_div(rows, tile.rows()), tile.cluster_size) *
                        ceil_div(epilogue.dims.back(), tile.columns / problem.factors());
  HopperWork work{tiles, operands.src.multiplied_as, problem.k, operand_bytes(problem)};

  const View& src = operands.src.view;
  if (src.strides.back() == 1 && suits_tma(plan, operands.src, problem.k)) {
    work.least_stage_cycles = static_cast<double>(std::min<int64_t>(rows, tile.rows())) *
                              unaligned_line_cycles(src.strides.from_end(1) * size_of(src.type));
  }
  return hopper_kernel_time(device, tile, work, epilogue) + packing_time(plan, problem, operands.src) +
         problem.factors() * packing_time(plan, problem, operands.weights);
}

}  // namespace

double unaligned_line_cycles(int64_t pitch_bytes) {
  return pitch_bytes % kSectorBytes != 0 ? 5.4 : pitch_bytes % kCacheLineBytes != 0 ? 3.6 : 0;
}

// The constants are in cycles of the highest clock, fitted to the benchmark's sweep on an H100.
double hopper_kernel_time(const DeviceFacts& device, const HopperTile& tile, const HopperWork& work,
                          const Map& epilogue) {
  const auto [tiles, type, k, read_bytes, loading_share, multiplied_share, least_stage_cycles] = work;
  const auto waves = static_cast<double>(ceil_div(tiles, device.multiprocessors));
  const double busy = static_cast<double>(tiles) / waves / device.multiprocessors;

  const double promotion = !is_f8(type) ? 1 : tile.is_ping_pong ? 1.6 : 1.1;
  const double multiplying =
      std::max(250.0, multiplied_share * promotion * tile.rows() * tile.columns / 30.5);
  const double loading =
      1.5 * loading_share * busy * (tile.rows() + static_cast<double>(tile.columns) / tile.cluster_size);
  const double main_loop = static_cast<double>(ceil_div(k * size_of(type), kStageDepthBytes)) *
                           std::max(multiplying + loading, least_stage_cycles);
  // Rows that are no whole vectors are measured to come out faster from tiles of one slab.
  const double raggedness = epilogue.dims.back() % 4 != 0 && tile.slabs > 1 ? 1.3 : 1;
  const double finishing = raggedness * tile.accumulators_per_thread() * finishing_cycles(epilogue);
  const double cycles = tile.is_ping_pong ? main_loop + finishing +
                                                (waves - 1) * std::max(main_loop, (main_loop + finishing) / 2)
                                          : waves * (main_loop + finishing);
  const double computing = cycles / device.cycles_per_us;
  // A few multiprocessors cannot keep the memory busy.
  const double moving = memory_time(device, effective_bytes(tile, k * size_of(type), read_bytes, epilogue)) /
                        std::min(1.0, 0.25 + busy);
  return kLaunchTime + std::max(computing, moving) + 0.1 * std::min(computing, moving);
}

std::vector<Candidate<MatmulProblem>> hopper_candidates(int factors) {
  std::vector<Candidate<MatmulProblem>> candidates;
  for (const auto& [name, tile] : kHopperTiles) {
    if (tile.columns % (factors * hopper::kBandColumns) != 0) continue;
    candidates.push_back({.name = name,
                          .add = [tile](auto&... given) { return add_hopper(given..., tile); },
                          .estimate = [tile](auto&... given) { return estimate_hopper(given..., tile); },
                          .variants = tile.slabs == 1 && tile.columns > 64 ? 3 : 1,
                          .reduces = true});
  }
  return candidates;
}

std::vector<Candidate<QuantizedMatmulProblem>> hopper_scaled_candidates() {
  const auto takes = [](const MatmulProblem& problem) {
    const auto is_grouped_by_matrix = [](const Operand& operand) {
      const int batch_axes = std::max(operand.groups.size() - 2, 0);
      return operand.groups.first(batch_axes).product() == 1;
    };
    return is_f8(problem.src.type) && is_f8(problem.weights.type) && is_grouped_by_matrix(problem.src) &&
           is_grouped_by_matrix(problem.weights) && (!problem.up || is_grouped_by_matrix(*problem.up));
  };
  std::vector<Candidate<QuantizedMatmulProblem>> candidates;
  for (const Candidate<MatmulProblem>& plain : hopper_candidates(/*factors=*/1)) {
    const auto add = [=](Plan& plan, const MatmulProblem& problem, const Modes& modes) {
      return takes(problem)
                 ? plain.add(plan, problem, modes)
                 : Declined{"it takes two f8 operands, whose blocks of scales do not span matrices"};
    };
    const auto estimate = [=](const Plan& plan, const MatmulProblem& problem, const Modes& modes) {
      return takes(problem) ? plain.estimate(plan, problem, modes) : kNeverFastest;
    };
    candidates.push_back({.name = plain.name,
                          .add = add,
                          .estimate = estimate,
                          .variants = plain.variants,
                          .is_for_aligned_pointers = true,
                          .reduces = true});
  }
  return candidates;
}

}  // namespace fuseprim::impl::gpu
