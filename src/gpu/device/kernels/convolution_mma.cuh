// Tiles on tensor cores. Pieces are 16 aligned bytes of channels, which asynchronous copies bring into a ring
// of stages. A stage holds the rows' operand and then the columns', in lines of 8 pieces that are
// swizzled against bank conflicts. A line is a row or a column; for the weights it is one of 64 pixels, in a
// panel for each 64 rows or columns, and is transposed as it is read.
#include "kernels/convolution/tile.cuh"
#include "mma/warp.cuh"
#include "pipeline/cp_async_ring.cuh"

constexpr int kLinePieces = kLineBytes / 16;
constexpr int kStageDepth = kFindsWeights ? kPanelSide : kLinePieces;
constexpr int kRowBytes = kTileRows * kLineBytes;
constexpr int kStageBytes = kRowBytes + kTileColumns * kLineBytes;
constexpr int kLinesAtOnce = kThreads / kLinePieces;

inline int swizzled(int line, int piece) { return line * kLineBytes + (piece ^ line % 8) * 16; }

// A thread copies the same piece of every kLinesAtOnce-th line.
struct Copier {
  static constexpr int kDataCount = kFindsWeights ? kTileColumns / kPanelSide : kTileRows / kLinesAtOnce;
  static constexpr int kOtherCount = kFindsWeights ? kTileRows / kPanelSide : kTileColumns / kLinesAtOnce;

  const Tile& tile;
  const Data* data;
  const Other* other;
  Term data_lines[kDataCount];
  Term other_lines[kOtherCount];

  static int piece() { return threadIdx.x % kLinePieces; }
  static int first_line() { return threadIdx.x / kLinePieces; }
  static int in_tile(int index) {
    return kFindsWeights ? index * kPanelSide + piece() * kPiece : first_line() + index * kLinesAtOnce;
  }

  Copier(const Tile& tile, const Loop& loop)
      : tile(tile), data(loop.address<kConfig.data>()), other(loop.address<kConfig.other>()) {
#pragma unroll
    for (int index = 0; index < kDataCount; ++index) data_lines[index] = tile.data_line(in_tile(index));
#pragma unroll
    for (int index = 0; index < kOtherCount; ++index) other_lines[index] = tile.other_line(in_tile(index));
  }

  template <bool kThroughL1, class Type>
  static void copy(char* target, const Type* start, const Spot& spot) {
    if constexpr (kConfig.whole_pieces) {
      copy_async<16, kThroughL1>(target, start + spot.offset, spot.exists);
    } else {
      copy_part_async<16, kThroughL1>(target, start + spot.offset,
                                      spot.exists ? spot.count * int{sizeof(Type)} : 0);
    }
  }

  void fill(char* stage, Index first) const {
    constexpr int kSpacing = (kFindsWeights ? kPanelSide : kLinesAtOnce) * kLineBytes;
#pragma unroll
    for (int line = 0; line < (kFindsWeights ? kPanelSide : 1); line += kLinesAtOnce) {
      const Term depth = tile.at_depth(first + (kFindsWeights ? line + first_line() : piece()));
      char* target = stage + swizzled(first_line(), piece()) + line * kLineBytes;
#pragma unroll
      for (int index = 0; index < kDataCount; ++index) {
        copy<kConfig.data_stays_in_l1>(target + (kFindsWeights ? kRowBytes : 0) + index * kSpacing, data,
                                       tile.in_data(data_lines[index], depth));
      }
#pragma unroll
      for (int index = 0; index < kOtherCount; ++index) {
        copy<false>(target + (kFindsWeights ? 0 : kRowBytes) + index * kSpacing, other,
                    tile.in_other(other_lines[index], depth));
      }
    }
  }
};

// 16 rows or columns from `first` on, and a quarter of a stage's depth. The instruction wants the two halves
// of 16 rows in neighbouring registers, and the two halves of the depth for 8 columns.
template <bool kOfRows>
void load_fragment(u32 (&words)[4], const char* operand, int first, int quarter) {
  const int lane = threadIdx.x % 32;
  const int side_half = kOfRows ? lane / 8 % 2 : lane / 16;
  const int depth_half = kOfRows ? lane / 16 : lane / 8 % 2;
  if constexpr (kFindsWeights) {
    const int panel = first / kPanelSide * kPanelSide;
    ldmatrix<true>(words,
                   shared_address(operand + (panel + 16 * quarter) * kLineBytes +
                                  swizzled(8 * depth_half + lane % 8, first % kPanelSide / 8 + side_half)));
  } else {
    ldmatrix<false>(words, shared_address(operand + first * kLineBytes +
                                          swizzled(8 * side_half + lane % 8, 2 * quarter + depth_half)));
  }
#pragma unroll
  for (u32& word : words) word = as_multiplied<Data>(word);
}

struct WarpTile {
  int top = threadIdx.x / 32 / (kTileColumns / kConfig.warp_columns) * kConfig.warp_rows;
  int left = threadIdx.x / 32 % (kTileColumns / kConfig.warp_columns) * kConfig.warp_columns;
  AccumulatorTile<Result, kConfig.warp_rows / 16, kConfig.warp_columns> accumulator = {};

  void multiply(const char* stage, int quarter) {
    warp_multiply<Data, Other>(
        accumulator,
        [&](auto& words, int band) { load_fragment<true>(words, stage, top + 16 * band, quarter); },
        [&](auto& words, int square) {
          load_fragment<false>(words, stage + kRowBytes, left + 16 * square, quarter);
        });
  }

  void publish(StagedTile& staged) const {
    struct alignas(8) Pair {
      Result of[2];
    };
    const int lane = threadIdx.x % 32;
#pragma unroll
    for (int row = 0; row < accumulator.kRowsEach; ++row) {
#pragma unroll
      for (int column = 0; column < accumulator.kColumnsEach; column += 2) {
        *reinterpret_cast<Pair*>(&staged.at[top + 8 * row + lane / 4][left + 4 * column + lane % 4 * 2]) = {
            {accumulator(row, column), accumulator(row, column + 1)}};
      }
    }
  }
};

FP_KERNEL(parameters) {
  static_assert(kConfig.stages * kStageBytes <= kSharedBytes && sizeof(StagedTile) <= kSharedBytes);
  char* const stages = dynamic_shared_memory<kSharedBytes>();
  const Tile tile(parameters);
  const Copier copier(tile, parameters.loop);

  follow_previous_kernel(parameters.loop);
  constexpr int kAhead = (kConfig.stages - 1) * kStageDepth;
  CpAsyncRing<kConfig.stages, kStageBytes> ring;
  ring.start([&](int stage, int step) {
    const Index first = tile.begin + step * kStageDepth;
    if (first < tile.end) copier.fill(stages + stage, first);
  });
  WarpTile warp;
  const auto take_step = [&](Index first, bool refills) {
    ring.wait();
    warp.multiply(stages + ring.current(), 0);
    ring.refill([&](int stage) {
      if (refills) copier.fill(stages + stage, first + kAhead);
    });
#pragma unroll
    for (int quarter = 1; quarter < 4; ++quarter) warp.multiply(stages + ring.current(), quarter);
    ring.advance();
  };
  // Without a branch in the loop, the copies' arithmetic is spread among the products.
  Index first = tile.begin;
#pragma unroll 1
  for (; first + kAhead < tile.end; first += kStageDepth) take_step(first, true);
#pragma unroll 1
  for (; first < tile.end; first += kStageDepth) take_step(first, false);

  __syncthreads();
  StagedTile& staged = *reinterpret_cast<StagedTile*>(stages);
  warp.publish(staged);
  __syncthreads();
  finish_tile(tile, staged);
}
