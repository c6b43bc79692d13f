#include "gpu/convolution/tiles.hpp"

#include <cmath>

namespace fuseprim::impl::gpu::convolution {
namespace {

// The matrix product of one group and phase.
struct Extent {
  Extent(const ImplicitGemm& gemm, const Tiling& tiling) : pieces(ceil_div(gemm.channels(), tiling.piece)) {
    int64_t all_pieces = pieces;
    pixels = gemm.batch();
    for (int axis = 0; axis < 3; ++axis) {
      pixels *= gemm.pixels_per_phase(axis);
      all_pieces *= gemm.most_taps(axis);
    }
    rows = gemm.finds_weights() ? gemm.lines() : pixels;
    columns = gemm.finds_weights() ? all_pieces * tiling.piece : gemm.lines();
    depth = gemm.finds_weights() ? pixels : all_pieces;
    steps = ceil_div(depth, tiling.step_depth);
    grid = {tiling.splits,  gemm.groups(),  ceil_div(rows, tiling.rows),      gemm.phases(0),
            gemm.phases(1), gemm.phases(2), ceil_div(columns, tiling.columns)};
  }

  int64_t pieces;  // of one tap
  int64_t pixels;
  int64_t rows;
  int64_t columns;
  int64_t depth;
  int64_t steps;
  Dims grid;
};

int shared_bytes(const ImplicitGemm& gemm, const Tiling& tiling) {
  return std::max(tiling.main_loop_bytes,
                  tiling.rows * (tiling.columns + kTilePadding) * size_of(gemm.accumulator));
}

int resident_blocks(const DeviceFacts& device, const ImplicitGemm& gemm, const Tiling& tiling) {
  return std::min(tiling.most_resident, blocks_in_shared_memory(device, shared_bytes(gemm, tiling)));
}

bool stores_by_row(const ImplicitGemm& gemm, const Tiling& tiling) {
  return !gemm.finds_weights() && tiling.splits == 1 && !is_denser_than_pixels(gemm.epilogue.dst(), kInner);
}

// For each result of a thread. The pixels of one phase lie a stride apart.
double storing_cycles(const ImplicitGemm& gemm, const Tiling& tiling) {
  if (stores_by_row(gemm, tiling))
    return 29 + 6.4 * static_cast<double>(std::min<int64_t>(gemm.phases(2), 16));
  return gemm.lines() % 4 != 0 && !gemm.finds_weights() ? 69 : 26;
}

double time_of(const DeviceFacts& device, const ImplicitGemm& gemm, const Tiling& tiling) {
  constexpr double kFillAndDrainCycles = 710;
  const Extent extent(gemm, tiling);
  const double mean_steps =
      gemm.pass == Pass::transposed
          ? std::ceil(gemm.mean_taps() * static_cast<double>(extent.pieces) / tiling.step_depth)
          : static_cast<double>(extent.steps);
  const double per_result = storing_cycles(gemm, tiling) + instruction_estimate(gemm.epilogue) / 2.0;
  const double finishing = tiling.rows * tiling.columns * per_result / 128;
  const auto splits = static_cast<double>(tiling.splits);
  const int64_t blocks_each = ceil_div(extent.grid.product(), device.multiprocessors);
  const auto waves = static_cast<double>(ceil_div(blocks_each, resident_blocks(device, gemm, tiling)));
  const double busy =
      static_cast<double>(blocks_each) * (mean_steps / splits * tiling.step_cycles + finishing);
  const double waiting = waves * (kFillAndDrainCycles + finishing +
                                  mean_steps / splits * std::max(tiling.step_latency, tiling.step_cycles));
  const double computing = std::max(busy, waiting) / device.cycles_per_us;
  const double moving = 1.3 * gemm.streaming_time(device);
  const double parts = splits * static_cast<double>(gemm.epilogue.dims.product()) * size_of(gemm.accumulator);
  return kLaunchTime + std::max(computing, moving) + 0.4 * std::min(computing, moving) +
         (tiling.splits == 1 ? 0 : 1.1 * kLaunchTime + memory_time(device, 2 * parts));
}

// Blocks never come to more than twice what the device holds, which bounds the scratchpad. Integer parts
// would not wrap when added up.
Tiling with_best_split(const DeviceFacts& device, const ImplicitGemm& gemm, Tiling tiling) {
  tiling.time = time_of(device, gemm, tiling);
  if (is_integer(gemm.accumulator)) return tiling;
  const Extent extent(gemm, tiling);
  Tiling best = tiling;
  for (int blocks = 2 * device.multiprocessors * resident_blocks(device, gemm, tiling); blocks > 1;
       blocks /= 2) {
    const int64_t wanted = std::min(blocks / extent.grid.product(), extent.steps / 2);
    if (wanted < 2) break;
    tiling.splits = ceil_div(extent.steps, ceil_div(extent.steps, wanted));
    tiling.time = time_of(device, gemm, tiling);
    if (tiling.time < best.time) best = tiling;
  }
  return best;
}

// Gives the width of a run too.
std::pair<TileConfig, int> plan_epilogue(KernelBuilder& kernel, const ImplicitGemm& gemm,
                                         const Tiling& tiling) {
  const Map& epilogue = kernel.epilogue();
  constexpr int kMostInstructions = 400;
  constexpr int kMostRegisters = 40;
  const auto affords = [&](int width, int runs) {
    return width * runs * instruction_estimate(epilogue) <= kMostInstructions &&
           input_registers(epilogue, width, runs) <= kMostRegisters;
  };
  // The weights' runs must not cross from one piece into the next.
  int width =
      std::min({8, kVectorBytes / size_of(epilogue.dst().type), gemm.finds_weights() ? tiling.piece : 8,
                tiling.rows * tiling.columns / tiling.threads});
  while (width > 1 && !affords(width, 1)) width /= 2;
  const bool by_row = stores_by_row(gemm, tiling);
  // Neighbouring threads then make up for the vectors that dst does not have.
  if (!by_row) width = widest_vectors(kernel.plan(), epilogue.dst(), kInner, width);
  if (gemm.finds_weights()) {
    kernel.access_by_rows(width);
  } else {
    kernel.access_by_columns(width, kOuter);
  }
  const int row_lanes = std::clamp(by_row ? 32 : tiling.threads * width / tiling.columns, 1, tiling.rows);
  int rows_at_once = std::min(4, tiling.rows / row_lanes);
  while (rows_at_once > 1 && !affords(width, rows_at_once)) rows_at_once /= 2;
  return {{.tile_rows = tiling.rows,
           .tile_columns = tiling.columns,
           .piece = tiling.piece,
           .stores_by_row = by_row,
           .row_lanes = row_lanes,
           .rows_at_once = rows_at_once},
          width};
}

}  // namespace

std::vector<Tiling> rank_tilings(const DeviceFacts& device, const ImplicitGemm& gemm,
                                 std::vector<Tiling> tilings) {
  std::erase_if(tilings, [&](const Tiling& tiling) { return resident_blocks(device, gemm, tiling) == 0; });
  for (Tiling& tiling : tilings) tiling = with_best_split(device, gemm, tiling);
  std::ranges::stable_sort(tilings, {}, &Tiling::time);
  return tilings;
}

double utilization(const ImplicitGemm& gemm, const Tiling& tiling) {
  const Extent extent(gemm, tiling);
  const auto filled = [](int64_t size, int64_t side) {
    return static_cast<double>(size) / static_cast<double>(round_up(size, side));
  };
  return filled(gemm.channels(), tiling.piece) * filled(extent.columns, tiling.columns) *
         (gemm.finds_weights() ? filled(extent.rows, tiling.rows) : filled(extent.depth, tiling.step_depth));
}

template <class Own>
void add_tiles(Plan& plan, const TileContract<Own>& contract, const Own& own, const ImplicitGemm& gemm,
               const Tiling& tiling) {
  const DeviceFacts& device = facts_of(plan);
  const Extent extent(gemm, tiling);
  Map loop = gemm.epilogue;
  int64_t split_stride = 0;
  if (tiling.splits > 1) {
    // Each part is as aligned as the first, by which the stores are planned.
    split_stride = round_up(loop.dims.product(), kVectorBytes / size_of(gemm.accumulator));
    loop = {loop.dims, plan.scratchpad().reserve({tiling.splits, split_stride}, gemm.accumulator)};
    loop.dst().strides = strides_in_order(loop.dims, {0, 1, 2, 3, 4, 5});
  }
  KernelBuilder kernel(plan, loop);
  for (const int64_t count : {extent.rows, extent.columns, 2 * extent.depth}) kernel.count_up_to(count);
  const auto [tile, width] = plan_epilogue(kernel, gemm, tiling);
  kernel.set_loop(loop.dims, width);
  // A chain that is long, or in f64, gets more registers.
  const bool is_heavy = input_registers(loop, 1, 1) > 16 || loop.domain == Domain::f64;
  kernel.launch(contract, {add_operands(kernel, gemm), tile, own},
                {.geometry = geometry_of(gemm),
                 .grid = extent.grid,
                 .pieces = extent.pieces,
                 .pixels = extent.pixels,
                 .lines = gemm.lines(),
                 .depth_per_split = ceil_div(extent.steps, tiling.splits) * tiling.step_depth,
                 .split_stride = split_stride},
                {extent.grid.product(), tiling.threads, is_heavy ? 1 : resident_blocks(device, gemm, tiling),
                 shared_bytes(gemm, tiling)},
                text("tiles of ", tiling.rows, " x ", tiling.columns, ", ", extent.steps, " steps in ",
                     tiling.splits, " parts, runs of ", width));
  if (tiling.splits > 1) add_sum_of_parts(plan, loop.dst(), tiling.splits, split_stride, gemm.epilogue);
}

template void add_tiles(Plan&, const TileContract<GeneralConfig>&, const GeneralConfig&, const ImplicitGemm&,
                        const Tiling&);
template void add_tiles(Plan&, const TileContract<MmaConfig>&, const MmaConfig&, const ImplicitGemm&,
                        const Tiling&);

}  // namespace fuseprim::impl::gpu::convolution
