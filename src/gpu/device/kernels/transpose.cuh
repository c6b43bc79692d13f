// A map some of whose inputs, FP_STAGED, run along dst's second-innermost dimension. They are read in their
// own order into a tile of shared memory, and out of it in dst's. The loop counts tiles.
#include "expression/epilogue.cuh"

constexpr int kTileRows = kConfig.tile.rows;
constexpr int kTileColumns = kConfig.tile.columns;

template <class Type>
struct alignas(16) Tile {
  Type cells[staged_position(kTileRows, sizeof(Type), 0, kTileColumns)];

  Type& at(int row, int column) { return cells[staged_position(kTileRows, sizeof(Type), row, column)]; }
};

struct TileExtent {
  Place corner;
  int rows;
  int columns;
};

template <Tensor kTensor, class Type>
void stage(Tile<Type>& tile, const Loop& loop, const TileExtent& extent) {
  const Strides& strides = loop.strides[kTensor.number];
  const Index corner = extent.corner.offset(strides) + kTensor.is_odd;
  constexpr int kStagedWidth = kConfig.staged_width;
  constexpr int kRunsPerColumn = kTileRows / kStagedWidth;
  constexpr int kSteps = kRunsPerColumn * kTileColumns / kThreads;
  const Index row_stride = kStagedWidth == 1 ? Index{strides[kRank - 2]} : 1;
  const auto row_of = [](int step) {
    return (step * kThreads + threadIdx.x) % kRunsPerColumn * kStagedWidth;
  };
  const auto column_of = [](int step) { return (step * kThreads + threadIdx.x) / kRunsPerColumn; };

  PackedRun<Type, kStagedWidth> runs[kSteps] = {};
#pragma unroll
  for (int step = 0; step < kSteps; ++step) {
    const int row = row_of(step);
    const int column = column_of(step);
    if (row >= extent.rows || column >= extent.columns) continue;
    runs[step] = load_packed<kStagedWidth>(
        loop.address<kTensor>(), corner + (row * row_stride + column * strides[kRank - 1]),
        kStagedWidth == 1 ? 1 : valid_in_run(extent.rows - row, kStagedWidth));
  }
#pragma unroll
  for (int step = 0; step < kSteps; ++step) {
#pragma unroll
    for (int element = 0; element < kStagedWidth; ++element) {
      tile.at(row_of(step) + element, column_of(step)) = runs[step][element];
    }
  }
}

FP_KERNEL(parameters) {
  follow_previous_kernel(parameters.loop);
  const Loop& loop = parameters.loop;
  TileExtent extent{Place::of(static_cast<Index>(blockIdx.x), loop.dims)};
  extent.corner.at[kRank - 2] *= kTileRows;
  extent.corner.inner() *= kTileColumns;
  extent.rows = valid_in_run(parameters.rows - extent.corner.at[kRank - 2], kTileRows);
  extent.columns = valid_in_run(loop.row_length - extent.corner.inner(), kTileColumns);

#define FP_STAGE(number)                                        \
  __shared__ Tile<TypeOf<kTensorAt[number].type>> tile##number; \
  stage<kTensorAt[number]>(tile##number, loop, extent);
  FP_STAGED(FP_STAGE)
  __syncthreads();

  constexpr int kRunsPerRow = kTileColumns / kWidth;
#pragma unroll kConfig.unroll
  for (int step = 0; step < kRunsPerRow * kTileRows / kThreads; ++step) {
    const int row = (step * kThreads + threadIdx.x) / kRunsPerRow;
    const int column = (step * kThreads + threadIdx.x) % kRunsPerRow * kWidth;
    if (row >= extent.rows || column >= extent.columns) continue;
    Run run{extent.corner, 0, kWidth == 1 ? 1 : valid_in_run(extent.columns - column)};
    run.place.at[kRank - 2] += row;
    run.place.inner() += column;
    Inputs inputs;
    inputs.load(loop, run);
#pragma unroll
    for (int element = 0; element < kWidth; ++element) {
#define FP_UNSTAGE(number) inputs.x##number.values[element] = tile##number.at(row, column + element);
      FP_STAGED(FP_UNSTAGE)
    }
    finish_run(loop, run, inputs, NoResult{});
  }
}
