// A product with few rows, whose time is that of reading the wide operand once. Each warp loads kUnroll
// panels of it straight into registers before it uses any; the narrow operand comes through the caches.
#include "kernels/matmul/panel_product.cuh"

constexpr int kUnroll = kConfig.unroll;
constexpr int kStep = kDepthLanes * kDepth;
// How far along K a warp gets between two waits for memory.
constexpr int kBatchDepth = kUnroll * kStep;
constexpr int kFittingCopies = (40 << 10) / sizeof(Accumulator) / kTileCells;
constexpr int kCopies = smaller(kConfig.slices, kFittingCopies / kFactors * kFactors);
constexpr int kSlicesEach = kConfig.slices / kFactors;

template <bool kWhole>
void multiply_batch(PanelProduct& product, const Rows::Source& narrow, const Columns::Source& wide, Index k,
                    Index end) {
  Columns columns[kUnroll];
#pragma unroll
  for (int step = 0; step < kUnroll; ++step) columns[step].load<kWhole>(wide, k, step * kStep, end);
#pragma unroll
  for (int step = 0; step < kUnroll; ++step) {
    Rows rows;
    rows.load<kWhole>(narrow, k, step * kStep, end);
    product.add(rows, columns[step]);
  }
}

FP_KERNEL(parameters) {
  const SplitKTile tile(parameters);
  const Lane lane(static_cast<int>(threadIdx.x % kWarp));
  const auto slice = static_cast<int>(threadIdx.x / kWarp % kConfig.slices);
  const auto warp_column =
      static_cast<int>(threadIdx.x / kWarp / kConfig.slices) * kConfig.columns.warp_lines();
  const Rows::Source narrow(tile.matrix<kConfig.narrow>(), parameters.narrow, tile.first_row, lane.row());
  const Columns::Source wide(slice % kFactors == 0 ? tile.matrix<kConfig.wide>()
                                                   : tile.matrix<(kConfig.up ? kConfig.up : kConfig.wide)>(),
                             parameters.wide, tile.first_column + warp_column, lane.column);

  PanelProduct product;
  const Index end = parameters.k;
  const Index stride = parameters.grid[0] * (kSlicesEach * kBatchDepth);
  const int offset = lane.depth * kStepsBetweenLanes;
  Index k = (tile.split * kSlicesEach + slice / kFactors) * kBatchDepth;
#pragma unroll 1
  for (; k + kBatchDepth <= end; k += stride) multiply_batch<true>(product, narrow, wide, k + offset, end);
  if (k < end) multiply_batch<false>(product, narrow, wide, k + offset, end);

  __shared__ Accumulator shared[kCopies * kTileCells];
  const bool has_results = product.combine_lanes(lane);
  tile.finish<kCopies>(shared, has_results ? slice : kConfig.slices, [&](const auto& take) {
    product.visit(lane, [&](int row, int column, Accumulator sum) { take(row, warp_column + column, sum); });
  });
}
