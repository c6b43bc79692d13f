// A^T B in f32 for tall A and B. Arithmetic can take as long as memory here, so copies into shared memory run
// some stages ahead of it. A thread accumulates a few rows by a few columns over its slice of a stage.
#include "kernels/matmul/split_k.cuh"
#include "mma/scalar.cuh"
#include "pipeline/cp_async_ring.cuh"

constexpr int kDepth = kConfig.depth;
constexpr int kVector = 4;
using Vector = Packed<f32, kVector>;

// One operand's part of a stage: kDepth steps along K by kTileLines lines, copied in pieces of kPiece lines.
template <int kTileLines, int kLines, int kPiece>
class Strip {
 public:
  static constexpr int kLanes = kTileLines / kLines;

  Strip(const f32* matrix, const OperandShape& shape, Index first_line)
      : first_step_(static_cast<int>(threadIdx.x / kPieces)),
        line_(static_cast<int>(threadIdx.x % kPieces) * kPiece),
        k_stride_(shape.k_stride) {
    // Lines past the end repeat the last ones: nothing reads their results.
    const Index line = clamp<Index>(first_line + line_, 0, shape.lines - kPiece);
    source_ = matrix + line * shape.line_stride;
  }

  // Starts to copy the steps from `k` on. Unless kWhole, those from `end` on are zeros.
  template <bool kWhole>
  void copy(f32* strip, Index k, Index end) const {
    if (kThreads % kPieces != 0 && first_step_ >= kStepsAtOnce) return;
#pragma unroll
    for (int ahead = 0; ahead < kDepth; ahead += kStepsAtOnce) {
      const int step = first_step_ + ahead;
      if (ahead + kStepsAtOnce > kDepth && step >= kDepth) break;
      const bool exists = kWhole || k + step < end;
      copy_async<kPiece * sizeof(f32)>(strip + step * kTileLines + line_,
                                       source_ + (exists ? k + step : 0) * k_stride_, exists);
    }
  }

  // Lanes alternate vector by vector, which keeps them in different banks.
  static int line_of(int lane, int index) {
    return (index / kVector * kLanes + lane) * kVector + index % kVector;
  }

  static void read(f32 (&values)[kLines], const f32* strip, int step, int lane) {
#pragma unroll
    for (int first = 0; first < kLines; first += kVector) {
      const Vector vector = Vector::load_whole(strip + step * kTileLines + line_of(lane, first));
#pragma unroll
      for (int index = 0; index < kVector; ++index) values[first + index] = vector[index];
    }
  }

 private:
  static constexpr int kPieces = kTileLines / kPiece;
  static constexpr int kStepsAtOnce = kThreads / kPieces;

  int first_step_;
  int line_;
  Index k_stride_;
  const f32* source_;
};

using Rows = Strip<kTileRows, kConfig.rows.lines, kConfig.rows.piece>;
using Columns = Strip<kTileColumns, kConfig.columns.lines, kConfig.columns.piece>;
constexpr int kColumnsStart = kDepth * kTileRows;
constexpr int kStageSize = kDepth * (kTileRows + kTileColumns);
constexpr int kFittingCopies = kTallStages * kStageSize / kTileCells;

FP_KERNEL(parameters) {
  alignas(16) __shared__ f32 shared[kTallStages * kStageSize];
  const SplitKTile tile(parameters);
  const Rows rows(tile.matrix<kConfig.narrow>(), parameters.narrow, tile.first_row);
  const Columns columns(tile.matrix<kConfig.wide>(), parameters.wide, tile.first_column);
  const Index end = parameters.k;
  const Index stride = parameters.grid[0] * kDepth;
  const auto fill = [&](int stage, Index k) {
    f32* target = shared + stage * kStageSize;
    if (k + kDepth <= end) {
      rows.copy<true>(target, k, end);
      columns.copy<true>(target + kColumnsStart, k, end);
    } else if (k < end) {
      rows.copy<false>(target, k, end);
      columns.copy<false>(target + kColumnsStart, k, end);
    }
  };
  const Index begin = tile.split * kDepth;
  CpAsyncRing<kTallStages> ring;
  ring.start([&](int stage, int step) { fill(stage, begin + step * stride); });

  const auto column_lane = static_cast<int>(threadIdx.x % Columns::kLanes);
  const auto row_lane = static_cast<int>(threadIdx.x / Columns::kLanes % Rows::kLanes);
  const auto slice = static_cast<int>(threadIdx.x / (Columns::kLanes * Rows::kLanes));
  f32 accumulator[kConfig.rows.lines][kConfig.columns.lines] = {};
#pragma unroll 1
  for (Index k = begin; k < end; k += stride, ring.advance()) {
    ring.wait();
    ring.refill([&](int stage) { fill(stage, k + (kTallStages - 1) * stride); });
    const f32* current = shared + ring.current() * kStageSize;
#pragma unroll
    for (int first = 0; first < kDepth; first += kConfig.slices) {
      // Threads that are left over repeat the first slices.
      const int step = first + slice % kConfig.slices;
      f32 left[kConfig.rows.lines];
      f32 right[kConfig.columns.lines];
      Rows::read(left, current, step, row_lane);
      Columns::read(right, current + kColumnsStart, step, column_lane);
      add_outer_product(accumulator, left, right);
    }
  }

  __syncthreads();
  tile.finish<smaller(kConfig.slices, kFittingCopies)>(shared, slice, [&](const auto& take) {
#pragma unroll
    for (int index = 0; index < kConfig.rows.lines * kConfig.columns.lines; ++index) {
      const int row = index / kConfig.columns.lines;
      const int column = index % kConfig.columns.lines;
      take(Rows::line_of(row_lane, row), Columns::line_of(column_lane, column), accumulator[row][column]);
    }
  });
}
