#include "gpu/map/map.hpp"

#include <bit>
#include <cstdlib>

#include "common/problems/nibbles.hpp"
#include "gpu/device/contracts/map.hpp"
#include "gpu/map/folding.hpp"
#include "gpu/map/streaming.hpp"

namespace fuseprim::impl::gpu {
namespace {

// The axis along which an input lies most densely, if that is not the loop's inner one. The innermost of
// equals wins, so that the answer follows an axis that is moved next to the inner one.
std::optional<int> crossing_axis(const View& input) {
  if (input.is_index()) return std::nullopt;
  const int inner = input.strides.size() - 1;
  int densest = inner;
  for (int axis = inner - 1; axis >= 0; --axis) {
    if (input.strides[axis] != 0 && std::abs(input.strides[axis]) < std::abs(input.strides[densest]))
      densest = axis;
  }
  return densest == inner ? std::nullopt : std::optional(densest);
}

// The axis to tile with the inner one, for the sake of the largest input that crosses it.
std::optional<int> tiling_axis(const Map& map) {
  std::optional<int> best;
  int64_t best_bytes = 0;
  for (const View& input : map.inputs) {
    const std::optional<int> axis = crossing_axis(input);
    int64_t bytes = unpacked_size_of(input.type);
    for (int other = 0; other < map.dims.size(); ++other)
      bytes *= input.strides[other] == 0 ? 1 : map.dims[other];
    if (axis && bytes > best_bytes) {
      best = axis;
      best_bytes = bytes;
    }
  }
  return best;
}

// Square, unless one side of the problem is shorter than that. Few shapes, so that new sizes rarely compile.
map::TileShape choose_tile(int64_t rows, int64_t columns, int elements) {
  const int side = 1 << (std::countr_zero(static_cast<unsigned>(elements)) / 2);
  const auto fitted = [side](int64_t size) {
    return size <= 4 ? 4 : size <= 16 ? std::min(16, side) : size <= 32 ? std::min(32, side) : side;
  };
  if (columns <= side / 2) return {elements / fitted(columns), fitted(columns)};
  return {fitted(rows), elements / fitted(rows)};
}

// Padding can double a tile of few rows.
bool fits_shared_memory(const map::TileShape& tile, const std::vector<View>& staged) {
  constexpr int kMostStaticBytes = 48 << 10;
  int64_t bytes = 0;
  for (const View& input : staged) {
    const int size = unpacked_size_of(input.type);
    bytes += round_up(map::staged_position(tile.rows, size, 0, tile.columns) * size, kVectorBytes);
  }
  return bytes <= kMostStaticBytes;
}

void add_tiled(Plan& plan, Map map, int axis) {
  constexpr int kMostStagedBytes = 16;
  // One matrix then runs the same kernels as a batch.
  if (map.dims.size() == 2) {
    map.add_leading_axes(3);
    ++axis;
  }
  const int inner = map.dims.size() - 1;
  const int cross = inner - 1;
  map.swap_axes(axis, cross);

  KernelBuilder kernel(plan, map);
  std::vector<View> staged;
  int staged_bytes = 0;
  int staged_width = kVectorBytes;
  for (Tensor& tensor : kernel.inputs()) {
    const View& input = kernel.view_of(tensor);
    if (crossing_axis(input) != cross || staged_bytes + unpacked_size_of(input.type) > kMostStagedBytes)
      continue;
    tensor.access = Access::staged;
    staged.push_back(input);
    staged_bytes += unpacked_size_of(input.type);
    staged_width = std::min(staged_width, kVectorBytes / unpacked_size_of(input.type));
  }
  for (const View& input : staged) staged_width = widest_vectors(plan, input, cross, staged_width);
  // A thread holds all its staged runs at once. Tiles of 16-bit values are fastest with sides of 256 bytes.
  const int threads = staged_width == 1 ? 512 : 256;
  const int tile_bytes = staged_bytes == 2 ? 32768 : 16384;
  int elements = std::min(floor_power_of_two(tile_bytes / staged_bytes),
                          (staged_bytes < 4 ? 16 : 8) * threads * staged_width);
  while (!fits_shared_memory(choose_tile(map.dims[cross], map.dims[inner], elements), staged)) elements /= 2;
  const map::TileShape tile = choose_tile(map.dims[cross], map.dims[inner], elements);
  staged_width = std::min({staged_width, tile.rows, elements / threads});
  for (const View& input : staged) plan.rely_on_vectors(input, staged_width);
  int width = std::min({kVectorBytes / unpacked_size_of(map.dst().type), affordable_elements(map),
                        tile.columns, elements / threads});
  width = widest_runs(plan, map, width);
  kernel.access_by_rows(width);

  Dims counted = map.dims;
  counted[cross] = ceil_div(counted[cross], tile.rows);
  counted[inner] = ceil_div(counted[inner], tile.columns);
  kernel.set_loop(counted, width);
  const int unroll = std::clamp(affordable_elements(map) / width, 1, 4);
  kernel.launch(map::transpose_kernel, {.tile = tile, .staged_width = staged_width, .unroll = unroll},
                {.rows = map.dims[cross]}, {counted.product(), threads},
                text("tiles of ", tile.rows, " x ", tile.columns, ", runs of ", staged_width, " in and ",
                     width, " out"));
}

// Below this, the runs of a few neighbouring rows are close enough for the streaming kernel to gather.
constexpr int64_t kFewestTiledColumns = 8;

std::optional<int> worthwhile_tiling_axis(const Map& map) {
  const std::optional<int> axis = tiling_axis(map);
  if (!axis || map.dims.back() < kFewestTiledColumns) return std::nullopt;
  // A block takes one matrix at most, so a large batch of tiny ones would leave most threads idle.
  const int64_t matrix = map.dims.back() * map.dims[*axis];
  return matrix < 1024 && map.dims.product() > 1024 * matrix ? std::nullopt : axis;
}

}  // namespace

bool is_transposing(const Map& map) { return worthwhile_tiling_axis(collapsed(map)).has_value(); }

void add_maps(Plan& plan, std::span<const Map> maps, bool may_tile) {
  for (const std::vector<Map>& pass : nibble_passes(plan, maps)) {
    std::vector<Map> streaming;
    for (const Map& map : pass) {
      Map loop = collapsed(map);
      if (const std::optional<int> axis = may_tile ? worthwhile_tiling_axis(loop) : std::nullopt) {
        add_tiled(plan, std::move(loop), *axis);
      } else {
        streaming.push_back(std::move(loop));
      }
    }
    add_streaming(plan, std::move(streaming));
  }
}

void add_map_candidates(Candidates& candidates) {
  const auto tiled = [](Plan& plan, const MapProblem& problem, const Modes&) -> std::optional<Declined> {
    // A copy of 4-bit words may only lie across them once it is one of words.
    Plan unused = plan.branch();
    const auto transposes = [](const std::vector<Map>& pass) {
      return std::ranges::any_of(pass, is_transposing);
    };
    if (std::ranges::none_of(nibble_passes(unused, problem.maps), transposes))
      return Declined{"no input lies across dst's rows"};
    add_maps(plan, problem.maps);
    return std::nullopt;
  };
  const auto folding = [](Plan& plan, const MapProblem& problem, const Modes&) -> std::optional<Declined> {
    if (problem.maps.size() > 1 || problem.whole || !has_reductions(problem))
      return Declined{"it is for one map with reductions"};
    return add_folding(plan, problem.maps.front());
  };
  const auto streaming = [](Plan& plan, const MapProblem& problem) {
    add_maps(plan, problem.maps, /*may_tile=*/false);
  };
  candidates.add<MapProblem>({{"tiled", tiled},
                              {.name = "folding", .add = folding, .reduces = true},
                              {"streaming", always<MapProblem>(streaming)}});
}

}  // namespace fuseprim::impl::gpu
