// The weights' gradient of a grouped product with mma.sync. A block takes one tile, whose depth is its
// group's rows, and each warp a quarter of that. Lines past the group's end are zeros.
#include "expression/epilogue.cuh"
#include "kernels/quantized/row_groups.cuh"
#include "mma/swizzled_tile.cuh"
#include "mma/warp.cuh"
#include "pipeline/cp_async_ring.cuh"
#include "ptx/warp.cuh"

using Half = TypeOf<kConfig.a.type>;
constexpr int kDepth = 32;  // of a stage
constexpr int kStages = 4;
constexpr int kWarpSide = kMmaSide / 2;

using Panel = SwizzledTile<Half, kDepth, kMmaSide>;
struct Stage {
  Panel a, b;
};
using Accumulator = AccumulatorTile<f32, kWarpSide / 16, kWarpSide>;
using FinishedTile = f32[kMmaSide][kMmaPitch];

// A warp copies 8 lines of each stage, two at a time.
template <Tensor kTensor, bool kIsGathered>
class Copier {
 public:
  Copier(const Loop& loop, Index first_column, Index columns, const Count& pitch)
      : bytes_(2 * clamp<Index>(columns - first_column - 8 * chunk(), 0, 8)),
        first_(loop.address<kTensor>() + (bytes_ > 0 ? first_column + 8 * chunk() : 0)),
        pitch_(pitch) {}

  // Stages must come in order, since a warp looks up the rows of four at once.
  void fill(Panel& panel, const RowGroups<kConfig.groups>& groups, Index start, Index end, int number) {
    const int lane = threadIdx.x % kWarp;
    const int top = threadIdx.x / kWarp * 8;
    if (kIsGathered && number % 4 == 0) {
      const Index row = start + (number + lane / 8) * kDepth + top + lane % 8;
      looked_up_ = row < end ? groups.src_row(row) : 0;
    }
#pragma unroll
    for (int pair = 0; pair < 4; ++pair) {
      const int line = 2 * pair + lane / 16;
      const Index own = start + number * kDepth + top + line;
      const Index row = kIsGathered ? from_lane(looked_up_, number % 4 * 8 + line) : smaller(own, end - 1);
      copy_part_async<16>(const_cast<Half*>(panel.chunk(top + line, chunk())), first_ + row * pitch_,
                          own < end ? bytes_ : 0);
    }
  }

 private:
  static int chunk() { return threadIdx.x % 16; }

  int bytes_;
  const Half* first_;
  Index pitch_;
  u32 looked_up_ = 0;
};

inline int warp_top() { return threadIdx.x / kWarp / 2 * kWarpSide; }
inline int warp_left() { return threadIdx.x / kWarp % 2 * kWarpSide; }

inline void multiply(Accumulator& accumulator, const Stage& stage, int step) {
  const int line = 16 * step + threadIdx.x % 8;
  const int odd = threadIdx.x / 8 % 2;
  const int upper = threadIdx.x / 16 % 2;
  warp_multiply<Half, Half>(
      accumulator,
      [&](auto& words, int band) {
        ldmatrix<true>(words,
                       shared_address(stage.a.chunk(line + 8 * upper, warp_top() / 8 + 2 * band + odd)));
      },
      [&](auto& words, int square) {
        ldmatrix<true>(words,
                       shared_address(stage.b.chunk(line + 8 * odd, warp_left() / 8 + 2 * square + upper)));
      });
}

// A thread keeps its columns, and loads the inputs of several rows before it stores any.
inline void finish_tile(const FinishedTile& sums, Place corner, const Parameters& parameters) {
  constexpr int kLanes = kMmaSide / kWidth;
  constexpr int kSpacing = kThreads / kLanes;
  const Loop& loop = parameters.loop;
  const int column = threadIdx.x % kLanes * kWidth;
  corner.inner() += column;
  const int valid = valid_in_run(loop.row_length - corner.inner());
  const int rows = valid > 0 ? valid_in_run(parameters.rows - corner.at[1], kMmaSide) : 0;
  const auto run_at = [&](int row) {
    return Run{{{corner.at[0], corner.at[1] + row, corner.inner()}}, 0, valid};
  };
#pragma unroll 1
  for (int top = threadIdx.x / kLanes; top < rows; top += kConfig.rows_at_once * kSpacing) {
    Inputs inputs[kConfig.rows_at_once];
#pragma unroll
    for (int index = 0; index < kConfig.rows_at_once; ++index) {
      if (top + index * kSpacing < rows) inputs[index].load(loop, run_at(top + index * kSpacing));
    }
#pragma unroll
    for (int index = 0; index < kConfig.rows_at_once; ++index) {
      const int row = top + index * kSpacing;
      if (row >= rows) continue;
      const auto results = Packed<f32, kWidth>::load_whole(&sums[row][column]);
      finish_run(loop, run_at(row), inputs[index], [&](int element) { return results[element]; });
    }
  }
}

FP_KERNEL(parameters) {
  static_assert(kStages * sizeof(Stage) <= kSharedBytes && sizeof(FinishedTile) <= kSharedBytes);
  char* const memory = dynamic_shared_memory<kSharedBytes>();
  Stage* const stages = reinterpret_cast<Stage*>(memory);
  const Loop& loop = parameters.loop;
  const RowGroups<kConfig.groups> groups{loop, parameters.groups};
  Place corner = Place::of(static_cast<Index>(blockIdx.x), loop.dims);
  corner.at[1] *= kMmaSide;
  corner.inner() *= kMmaSide;
  Copier<kConfig.a, kConfig.gathered == Gathered::a> a(loop, corner.at[1], parameters.rows,
                                                       parameters.a_pitch);
  Copier<kConfig.b, kConfig.gathered == Gathered::b> b(loop, corner.inner(), loop.row_length,
                                                       parameters.b_pitch);

  follow_previous_kernel(parameters.loop);
  groups.check();
  const Index start = groups.ends().start_of(corner.at[0]);
  const Index end = groups.ends().start_of(corner.at[0] + 1);
  const int count = static_cast<int>((end - start + kDepth - 1) / kDepth);
  const auto fill = [&](int stage, int number) {
    if (number >= count) return;
    a.fill(stages[stage].a, groups, start, end, number);
    b.fill(stages[stage].b, groups, start, end, number);
  };
  CpAsyncRing<kStages> ring;
  ring.start(fill);
  Accumulator accumulator = {};
#pragma unroll 1
  for (int number = 0; number < count; ++number, ring.advance()) {
    ring.wait();
    multiply(accumulator, stages[ring.current()], 0);
    ring.refill([&](int stage) { fill(stage, number + kStages - 1); });
    multiply(accumulator, stages[ring.current()], 1);
  }

  __syncthreads();
  FinishedTile& sums = *reinterpret_cast<FinishedTile*>(memory);
  const u32 own = shared_address(&sums[warp_top() + accumulator_row(0)][warp_left() + accumulator_column(0)]);
#pragma unroll
  for (int row = 0; row < accumulator.kRowsEach; ++row) {
#pragma unroll
    for (int column = 0; column < accumulator.kColumnsEach; column += 2) {
      store_shared_pair(own + (8 * row * kMmaPitch + 4 * column) * sizeof(f32),
                        bits_as<u32>(accumulator(row, column)), bits_as<u32>(accumulator(row, column + 1)));
    }
  }
  __syncthreads();
  finish_tile(sums, corner, parameters);
}
