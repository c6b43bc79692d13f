#include "gpu/matmul/hopper_kernel.hpp"

#include <numeric>

#include "gpu/matmul/hopper_folds.hpp"

namespace fuseprim::impl::gpu {
namespace {

using namespace hopper;

constexpr int kMostRingBytes = 201 << 10;
constexpr int kValuesPerBand = kBandRows * kBandColumns / kWarp;  // for each thread
constexpr int64_t kMostSide = int64_t{1} << 30;

bool is_along_k(const MatrixOperand& operand, int64_t k) {
  return operand.view.strides.back() == 1 || k == 1;
}

// Collapses the batch, and makes its innermost dimension more rows where every tensor allows.
void merge_into_rows(Operands& operands, Map& epilogue, int64_t k) {
  std::vector<Dims*> tensors = epilogue.all_strides();
  tensors.push_back(&operands.src.view.strides);
  const size_t of_src = tensors.size() - 1;
  if (operands.src.scales) tensors.push_back(&operands.src.scales->view.strides);
  const size_t with_rows = tensors.size();
  const auto list_weights = [&](MatrixOperand& weights) {
    tensors.push_back(&weights.view.strides);
    if (weights.scales) tensors.push_back(&weights.scales->view.strides);
  };
  list_weights(operands.weights);
  if (operands.up) list_weights(*operands.up);
  const int old_rank = epilogue.dims.size() - 2;
  std::vector<Dims> outer;
  std::vector<Dims*> outer_pointers;
  outer.reserve(tensors.size());
  outer_pointers.reserve(tensors.size());
  for (const Dims* strides : tensors) outer_pointers.push_back(&outer.emplace_back(strides->first(old_rank)));
  Dims batch = epilogue.dims.first(old_rank);
  collapse(batch, outer_pointers);

  int64_t rows = operands.src.lines;
  const bool has_own_rows = is_along_k(operands.src, k) && outer[of_src].back() != 0 &&
                            (!operands.src.scales || operands.src.scales->lines == 1);
  bool merges = rows * batch.back() <= kMostSide && (batch.back() == 1 || has_own_rows);
  for (size_t number = 0; number < tensors.size(); ++number) {
    const int64_t step = outer[number].back();
    merges = merges && (number >= with_rows
                            ? step == 0
                            : batch.back() == 1 || rows == 1 || step == rows * tensors[number]->from_end(1));
  }
  const int rank = batch.size() - (merges ? 1 : 0);
  for (size_t number = 0; number < tensors.size(); ++number) {
    Dims strides = outer[number].first(rank);
    const bool takes_batch_stride = merges && rows == 1 && number < with_rows;
    strides.push_back(takes_batch_stride ? outer[number].back() : tensors[number]->from_end(1));
    strides.push_back(tensors[number]->back());
    *tensors[number] = strides;
  }
  if (merges) rows *= batch.back();
  operands.src.lines = rows;
  epilogue.dims = batch.first(rank);
  epilogue.dims.push_back(rows);
  epilogue.dims.push_back(operands.weights.lines);
}

// One step of an operand that lies across K, from any line along K on. Both outer axes go along K, so a box
// that starts before the second begins with as many lines of zeros.
TensorMapLayout step_map_of(const MatrixOperand& operand, int64_t k) {
  View view = operand.view;
  const int size = size_of(view.type);
  view.strides = {view.strides.back(), view.strides.back(), 1};
  return {.view = view,
          .dims = {k, kStepBytes / size, operand.lines},
          .box = {kStepBytes / size, kStageDepthBytes / size}};
}

// Orders the weights' lines so that the two columns in each 8 that a thread gets join up into runs of
// `width`.
TensorMapLayout permuted_map_of(const MatrixOperand& weights, int64_t k, int box_lines, int width) {
  View view = weights.view;
  const int64_t line = view.strides.from_end(1);
  view.strides = {4 * width * line, 2 * line, width * line, line, 1};
  return {.view = view,
          .dims = {weights.lines / (4 * width), width / 2, 4, 2, k},
          .box = {box_lines / (4 * width), width / 2, 4, 2, kStageDepthBytes / size_of(view.type)}};
}

// The registers that hold the epilogue's inputs for some bands. With `keeps_row`, a thread's runs in a band
// are all in one row.
int input_registers(KernelBuilder& kernel, int width, int bands, bool keeps_row) {
  const int column_runs = keeps_row ? kValuesPerBand / width : width == 1 ? 2 : 1;
  const int runs = bands * kValuesPerBand / width;
  int registers = 0;
  for (const Tensor& input : kernel.inputs()) {
    const int size = size_of(kernel.view_of(input).type);
    const int one = static_cast<int>(ceil_div(size, 4));
    const int packed = static_cast<int>(ceil_div(width * size, 4));
    switch (input.access) {
      case Access::scalar: registers += one; break;
      case Access::broadcast: registers += std::min(runs, (keeps_row ? 1 : 8) * bands) * one; break;
      case Access::columns: registers += column_runs * packed; break;
      case Access::spread_columns: registers += column_runs * width * one; break;
      case Access::contiguous: registers += runs * packed; break;
      default: registers += runs * width * one;
    }
  }
  return registers;
}

// Those for what it writes beside dst.
int output_registers(KernelBuilder& kernel, const HopperTile& tile, int bands) {
  int registers = 0;
  for (const Tensor& output : kernel.tensors().subspan(1, kernel.epilogue().outputs.size() - 1)) {
    registers += output.fold == Fold::none ? bands * kValuesPerBand * size_of(kernel.view_of(output).type) / 4
                                           : kValuesPerBand / 2 + 2 * tile.columns / kBandColumns;
  }
  return registers;
}

// The most overlap that the registers beside the accumulators have room for. Skipping shared memory is only
// worth it with all the overlap.
std::optional<EpilogueSchedule> schedule_epilogue(KernelBuilder& kernel, const HopperTile& tile, int width,
                                                  bool may_permute, const HopperWalk& walk, int factors) {
  const int instructions = instruction_estimate(kernel.epilogue());
  const int value_registers = size_of(type_of(kernel.epilogue().domain)) / 4;
  for (const EpilogueSchedule schedule :
       {EpilogueSchedule{2, true, true}, {2, true}, {1, true}, {1, false}}) {
    const int bands = schedule.bands_at_once;
    if ((schedule.permutes && !may_permute) || (bands == 2 && (instructions > 48 || width < 4))) continue;
    const int needed = tile.accumulators_per_thread() + factors * bands * kValuesPerBand * value_registers +
                       output_registers(kernel, tile, bands) + (width < 4 ? 24 : 0) +
                       (walk.shape.repairs ? 24 : 0) +
                       input_registers(kernel, width, bands, schedule.permutes || walk.shape.stores_by_row) *
                           (schedule.loads_ahead ? 2 : 1);
    if (needed + (schedule.permutes ? 16 : 40) <= walk.feed.consumer_registers()) return schedule;
  }
  return std::nullopt;
}

// Permuted runs cover half as much of a row at once, which slows dst and full-sized inputs unless the product
// is deep enough to hide them.
bool may_permute(KernelBuilder& kernel, const MatrixOperand& weights, const HopperWalk& walk, int64_t k,
                 int box_lines, int width) {
  int64_t streamed_bytes = 0;
  for (const Tensor& tensor : kernel.tensors()) {
    if (tensor.access == Access::contiguous && !tensor.is_index)
      streamed_bytes += size_of(kernel.view_of(tensor).type);
  }
  return width >= 4 && std::gcd<int64_t>(kernel.epilogue().dims.back(), box_lines) % (4 * width) == 0 &&
         is_along_k(weights, k) && weights.dims(walk.weights_batch, 1).product() == weights.lines &&
         walk.stages >= 4 * streamed_bytes;
}

// If all of a block's tiles have the same weights, and the ring holds whole tiles, each stage always gets the
// same weights. Many blocks that read the same few lines over and over would queue up in L2.
RingShape shape_ring(int room, int stage_bytes, const HopperWalk& walk, int64_t clusters) {
  const int64_t tile_stages = walk.stages;
  // What is left over serves as L1, which the epilogue's loads and stores need.
  const int stages = std::min(kMostRingBytes, room) / stage_bytes;
  const int64_t whole = tile_stages == stages + 1 ? tile_stages : stages / tile_stages * tile_stages;
  const bool keeps = walk.weights_period != 0 && clusters % walk.weights_period == 0 &&
                     4 * whole >= int64_t{3} * stages && whole * stage_bytes <= room &&
                     walk.tiles / clusters * tile_stages >= 2 * whole;
  return {keeps ? static_cast<int>(whole) : stages, keeps};
}

HopperLaunch launching_with_scales(const MatmulArguments& arguments, const Operands& operands,
                                   const Dims& batch, int64_t k) {
  return [=](KernelBuilder& kernel, const Config& config, const TileCounts& counts, const Grid& grid,
             const std::string& details) {
    const auto add = [&](const std::optional<MatrixOperand>& operand) -> std::pair<Tensor, ScaleBlock> {
      if (!operand || !operand->scales) return {{}, {1, 1}};
      const auto& [view, lines, depth] = *operand->scales;
      return {kernel.add_tensor(view, joined(batch, {ceil_div(operand->lines, lines), ceil_div(k, depth)})),
              {lines, ceil_div(depth, kStageDepthBytes)}};
    };
    const auto [a_scales, a_block] = add(operands.src);
    const auto [b_scales, b_block] = add(operands.weights);
    const auto [up_scales, up_block] = add(operands.up);
    kernel.launch(hopper_scaled_matmul_kernel, {config, {a_scales, b_scales, up_scales}},
                  {counts, arguments, {a_block, b_block, up_block}}, grid, details);
  };
}

const char* text_of(Promotion promotion) {
  return promotion == Promotion::plain        ? ""
         : promotion == Promotion::overlapped ? ", overlapped pieces"
                                              : ", src in registers";
}

}  // namespace

bool could_keep_weights(const HopperTile& tile, int64_t stages) {
  return stages <= kMostRingBytes / ((tile.rows() + tile.columns) * kStageDepthBytes) +
                       (tile.cluster_size == 1 ? 1 : 0);
}

TensorMapLayout tensor_map_of(const MatrixOperand& operand, const Dims& batch, int64_t k, int tile_lines,
                              bool shared) {
  const int size = size_of(operand.view.type);
  Dims dims = operand.dims(batch, k);
  Dims strides = operand.view.strides;
  std::array<int, 2> box{kStageDepthBytes / size, tile_lines};
  if (!is_along_k(operand, k)) {
    std::swap(dims.from_end(0), dims.from_end(1));
    std::swap(strides.from_end(0), strides.from_end(1));
    box[1] = box[0];
  }
  if (shared) box[1] /= 2;
  return {.view = {operand.view.slot, operand.view.offset, operand.view.type, strides},
          .dims = dims,
          .box = {box[1], box[0]}};
}

TileOrder order_tiles(const HopperTile& tile, const Operands& operands, bool goes_across) {
  const int64_t down = ceil_div(operands.src.lines, tile.rows() * tile.cluster_size);
  const int64_t across = ceil_div(operands.weights.lines, tile.columns / operands.factors());
  // Otherwise, about as many rows as the tiles in flight have columns.
  const int64_t group_height =
      goes_across ? 1 : std::min<int64_t>(down, 2048 / tile.rows() / tile.cluster_size);
  return {.tiles_per_matrix = down * across,
          .tiles_per_group = group_height * across,
          .tiles_down = down,
          .group_height = group_height};
}

int merge_batch(Operands& operands, Map& epilogue, int64_t k) {
  merge_into_rows(operands, epilogue, k);
  // Tall matrices fill their tiles anyway, and keep more of the epilogue's inputs in registers.
  constexpr int64_t kTallRows = 256;
  if (operands.src.lines >= kTallRows || epilogue.has_reductions()) return 1;
  const int axes = epilogue.dims.size() - 1;
  const auto is_shared = [&](const MatrixOperand& weights) {
    return weights.dims(epilogue.dims.first(axes - 1), 1).product() == weights.lines;
  };
  if (axes == 1 || !is_along_k(operands.src, k) || operands.has_scales() || !is_shared(operands.weights) ||
      (operands.up && !is_shared(*operands.up)))
    return 1;
  // If only the epilogue's tensors keep the rest apart, there is one matrix, whose rows go in src's order.
  const Dims strides = operands.src.view.strides;
  Dims order;
  for (int axis = 0; axis < axes; ++axis) order.push_back(axis);
  std::ranges::stable_sort(order, {}, [&](int64_t axis) { return strides[static_cast<int>(axis)]; });
  int64_t rows = 1;
  int64_t pitch = 0;
  for (const int64_t each : order) {
    const auto axis = static_cast<int>(each);
    if (epilogue.dims[axis] == 1) continue;
    if (rows == 1) pitch = strides[axis];
    if (pitch <= 0 || strides[axis] != rows * pitch) return 1;
    rows *= epilogue.dims[axis];
  }
  if (rows > kMostSide) return 1;
  std::ranges::reverse(order);
  epilogue.permute(joined(order, {axes}));
  operands.src.lines = rows;
  operands.src.view.strides = {pitch, strides.back()};
  const auto drop_batch = [](View& view) { view.strides = {view.strides.from_end(1), view.strides.back()}; };
  drop_batch(operands.weights.view);
  if (operands.up) drop_batch(operands.up->view);
  return axes;
}

bool suits_tma(const Plan& plan, const MatrixOperand& operand, int64_t k) {
  const View& view = operand.view;
  const int rank = view.strides.size();
  const bool along_k = is_along_k(operand, k);
  const bool across_k = size_of(view.type) == 2 && (view.strides.from_end(1) == 1 || operand.lines == 1);
  if (view.type != operand.multiplied_as || !(along_k || across_k) || plan.alignment_of(view) < kVectorBytes)
    return false;
  const int outer_axis = rank - (along_k ? 2 : 1);
  if (view.strides[outer_axis] == 0 && (along_k ? operand.lines : k) > 1) return false;
  for (int axis = 0; axis < rank; ++axis) {
    const int64_t bytes = view.strides[axis] * size_of(view.type);
    const bool steps = axis < rank - 2 || axis == outer_axis;
    if (steps && (bytes < 0 || bytes % kVectorBytes != 0 || bytes >= kMostTmaStrideBytes)) return false;
  }
  return true;
}

std::optional<Declined> add_hopper_tiles(Plan& plan, const HopperLaunch& launch, HopperTile tile,
                                         const Operands& operands, int64_t k, Map epilogue,
                                         const HopperWalk& walk) {
  const DeviceFacts& device = facts_of(plan);
  const int rank = epilogue.dims.size();
  const int64_t columns = epilogue.dims.back();
  const auto most =
      static_cast<int>(std::gcd(std::min(8, kVectorBytes / size_of(epilogue.dst().type)), columns));
  const int width = walk.shape.stores_by_row ? most : widest_vectors(plan, epilogue.dst(), rank - 1, most);
  const Dims counted =
      walk.shape.row_axes > 1 ? epilogue.dims : joined(epilogue.dims.first(rank - 2), {1, 1});
  const int tile_columns = tile.columns / operands.factors();
  const int64_t tiles_across = ceil_div(columns, tile_columns);
  const HopperFolds folds(plan, epilogue, tile, walk, width, tiles_across);
  KernelBuilder kernel(plan, std::move(epilogue));
  kernel.access_by_columns(width, rank - 1 - walk.shape.row_axes);
  folds.set_access(kernel);
  const int box_lines = tile_columns / tile.cluster_size;
  const std::optional<EpilogueSchedule> schedule =
      schedule_epilogue(kernel, tile, width, may_permute(kernel, operands.weights, walk, k, box_lines, width),
                        walk, operands.factors());
  if (!schedule) return Declined{"the epilogue's inputs do not fit in the registers beside this tile"};

  const DataType type = operands.src.view.type;

  const int stage_bytes = (tile.rows() + tile.columns) * kStageDepthBytes + 16;
  const int band_bytes = schedule->permutes ? 0 : 4 * kConsumers * kBandCells * size_of(fuseprim_f32);
  const int other_bytes = band_bytes + (walk.feed.has_scales ? tile.scale_ring_bytes() : 0);
  const auto ring_for = [&](int64_t count) {
    return shape_ring(device.shared_memory_per_block - other_bytes, stage_bytes, walk, count);
  };
  int64_t clusters = std::min<int64_t>(walk.tiles, device.multiprocessors / tile.cluster_size);
  // Deep weights are worth keeping even if a few multiprocessors then idle.
  const int64_t fewer = clusters - clusters % std::max<int64_t>(walk.weights_period, 1);
  if (walk.stages > 8 && 20 * fewer >= 19 * clusters && ring_for(fewer).keeps_weights) clusters = fewer;
  if (folds.keeping_clusters != 0) clusters = folds.keeping_clusters;
  const RingShape ring = ring_for(clusters);
  const auto describe = [&](const MatrixOperand& operand, const TensorMapLayout& map,
                            const TensorMapLayout& edge) {
    const TensorMapId whole = kernel.add_tensor_map(map);
    const bool along_k = is_along_k(operand, k);
    const View start{map.view.slot, map.view.offset, map.view.type};
    const bool is_gathered = walk.feed.gathered == (&operand == &operands.src ? Gathered::a : Gathered::b);
    return TmaOperand{id_of(operand.view.type), along_k, whole,
                      walk.feed.is_ragged ? kernel.add_tensor_map(step_map_of(operand, k))
                      : along_k           ? kernel.add_tensor_map(edge)
                                          : whole,
                      walk.shape.repairs || is_gathered ? kernel.add_tensor(start) : Tensor{}};
  };
  const auto describe_weights = [&](const MatrixOperand& weights) {
    const auto map_of = [&](int lines, int sharers) {
      return schedule->permutes ? permuted_map_of(weights, k, lines / sharers, width)
                                : tensor_map_of(weights, walk.weights_batch, k, lines, sharers > 1);
    };
    return describe(weights, map_of(tile_columns, tile.cluster_size),
                    map_of(static_cast<int>((columns - 1) % tile_columns) + 1, 1));
  };
  TensorMapLayout src_edge = walk.src;
  src_edge.box[0] = (operands.src.lines - 1) % tile.rows() + 1;
  const ProductConfig product{
      .a = describe(operands.src, walk.src, src_edge),
      .b = describe_weights(operands.weights),
      .factors = operands.factors(),
      .up = operands.up ? describe_weights(*operands.up) : TmaOperand{.along_k = false},
      .accumulator = id_of(is_int8(type) ? fuseprim_s32 : fuseprim_f32),
      .promotes = is_f8(type)};
  kernel.set_loop(counted, width);
  launch(kernel, {tile, *schedule, ring, product, walk.shape, walk.feed},
         {.rows = operands.src.lines,
          .stages = walk.stages,
          .stages_per_tap = walk.stages_per_tap,
          .tiles = walk.tiles,
          .tiles_across_if_kept = folds.keeping_clusters != 0 ? tiles_across : 0},
         {.blocks = clusters * tile.cluster_size,
          .threads = (kConsumers + 1) * kWarpgroup,
          .resident_blocks = 1,
          .shared_bytes = ring.stages * stage_bytes + other_bytes,
          .fixed_cluster_blocks = tile.cluster_size},
         text("K ", k, ", tiles of ", tile.rows(), " x ", tile.columns,
              tile.is_ping_pong ? " ping-pong" : " cooperative", text_of(tile.promotion), ", ", ring.stages,
              ring.keeps_weights ? " stages, weights kept" : " stages", ", clusters of ", tile.cluster_size,
              schedule->permutes ? ", permuted" : ", staged", " runs of ", width,
              walk.shape.stores_by_row ? " stored by row, " : ", ", schedule->bands_at_once,
              schedule->loads_ahead ? " bands loaded ahead" : " band"));
  add_totals(plan, folds.totals);
  return std::nullopt;
}

std::optional<Declined> add_hopper_kernel(Plan& plan, HopperTile tile, Operands operands, int64_t k,
                                          Map epilogue) {
  const int row_axes = merge_batch(operands, epilogue, k);
  const int rank = epilogue.dims.size();
  const Dims batch = epilogue.dims.first(rank - 1 - row_axes);
  if (rank > kMostRank) return Declined{"the batch does not merge into three dimensions"};
  if (std::max(k, std::ranges::max(epilogue.dims)) > kMostSide) return Declined{"a size is beyond 2^30"};
  const int64_t across = ceil_div(operands.weights.lines, tile.columns / operands.factors());
  const int64_t stages = ceil_div(k * size_of(operands.src.view.type), kStageDepthBytes);
  // Few weights stay in L2 in any order, and going across first lets a block keep its own.
  const bool goes_across = operands.weights.dims(batch, 1).product() == operands.weights.lines &&
                           could_keep_weights(tile, stages) &&
                           facts_of(plan).multiprocessors / tile.cluster_size % across == 0;
  const auto steps_of = [](Dims strides) {
    for (int64_t& stride : strides) stride = stride == 0 ? 0 : 1;
    return strides;
  };
  const MatmulArguments arguments{
      order_tiles(tile, operands, goes_across),
      {.a_steps = steps_of(operands.src.view.strides), .b_steps = steps_of(operands.weights.view.strides)}};
  const HopperLaunch launch = operands.has_scales() ? launching_with_scales(arguments, operands, batch, k)
                                                    : launching(hopper_matmul_kernel, arguments);
  return add_hopper_tiles(plan, launch, tile, operands, k, std::move(epilogue),
                          {.tiles = batch.product() * arguments.tiles_per_matrix.value,
                           .weights_period = goes_across ? across : 0,
                           .src = tensor_map_of(operands.src, batch, k, tile.rows(), false),
                           .weights_batch = batch,
                           .stages = stages,
                           .shape = {.row_axes = row_axes},
                           .goes_across = goes_across || across == 1,
                           .feed = {.has_scales = operands.has_scales()}});
}

}  // namespace fuseprim::impl::gpu
