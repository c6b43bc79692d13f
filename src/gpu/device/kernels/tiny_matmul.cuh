// Products so shallow and narrow that a block takes many. A thread reads what its kRows x kWidth results need
// straight from memory, and shares it with its neighbours in L1. The loop counts its two inner dimensions in
// such tiles.
#include "expression/epilogue.cuh"

using Result = TypeOf<kConfig.accumulator>;
using Accumulator = Wrapping<Result>;
constexpr int kRows = kConfig.rows;

// kTinyStep steps along K of an operand's lines. Lines past the end repeat the last, and steps are zeros.
template <Tensor kTensor, Tensor kZeroPoint, Piece kPiece, int kLines, int kLineAxis>
struct OperandStep {
  using Type = TypeOf<kTensor.type>;
  using Loaded = Packed<Type, kPiece.elements()>;

  const Type* starts[kLines / kPiece.lines];
  Index k_stride;
  Accumulator zero_points[kLines] = {};
  Loaded pieces[kLines / kPiece.lines][kTinyStep / kPiece.depth];

  OperandStep(const Loop& loop, const SmallOperand& operand, const Place& corner, Index spacing, Index lines)
      : k_stride(kPiece.depth > 1 ? 1 : Index{operand.k_stride}) {
#pragma unroll
    for (int line = 0; kZeroPoint && line < kLines; ++line) {
      const Index offset = smaller(line * spacing, lines - 1) * loop.strides[kZeroPoint.number][kLineAxis];
      zero_points[line] = loop.address<kZeroPoint, s32>(corner)[offset];
    }
#pragma unroll
    for (int line = 0; line < kLines; line += kPiece.lines) {
      starts[line / kPiece.lines] =
          loop.address<kTensor>(corner) +
          smaller(line * spacing, lines - 1) * loop.strides[kTensor.number][kLineAxis];
    }
  }

  void load(Index first, Index k) {
#pragma unroll
    for (int line = 0; line < kLines / kPiece.lines; ++line) {
#pragma unroll
      for (int step = 0; step < kTinyStep; step += kPiece.depth) {
        Loaded& piece = pieces[line][step / kPiece.depth];
        piece = {};
        if (first + step < k) piece = Loaded::load_whole(starts[line] + (first + step) * k_stride);
      }
    }
  }

  Accumulator at(int line, int step, bool exists) const {
    const Type value =
        pieces[line / kPiece.lines][step / kPiece.depth][line % kPiece.lines + step % kPiece.depth];
    return static_cast<Accumulator>(to<Result>(value)) - (kZeroPoint && exists ? zero_points[line] : 0);
  }
};

FP_KERNEL(parameters) {
  if (thread_number() >= parameters.threads) return;
  const Loop& loop = parameters.loop;
  Run run = run_in_row(thread_number(), loop);
  Index& row = run.place.at[kRank - 2];
  // Unless its rows come in one vector, they lie far apart, so that a warp's loads and stores meet few cache
  // lines.
  const Index spacing = kConfig.a_piece.lines > 1 ? 1 : Index{loop.dims[kRank - 2]};
  if (kConfig.a_piece.lines > 1) row *= kRows;
  const Index k = parameters.k;

  follow_previous_kernel(parameters.loop);
  OperandStep<kConfig.a, kConfig.a_zero_point, kConfig.a_piece, kRows, kRank - 2> a(
      loop, parameters.a, run.place, spacing, parameters.rows - row);
  OperandStep<kConfig.b, kConfig.b_zero_point, kConfig.b_piece, kWidth, kRank - 1> b(loop, parameters.b,
                                                                                     run.place, 1, run.valid);
  Accumulator accumulator[kRows][kWidth] = {};
#pragma unroll 2
  for (Index first = 0; first < k; first += kTinyStep) {
    a.load(first, k);
    b.load(first, k);
#pragma unroll
    for (int step = 0; step < kTinyStep; ++step) {
#pragma unroll
      for (int index = 0; index < kRows * kWidth; ++index) {
        accumulator[index / kWidth][index % kWidth] +=
            a.at(index / kWidth, step, first + step < k) * b.at(index % kWidth, step, first + step < k);
      }
    }
  }
#pragma unroll
  for (int index = 0; index < kRows; ++index, row += spacing) {
    if (row < parameters.rows)
      finish_run(loop, run, [&](int element) { return static_cast<Result>(accumulator[index][element]); });
  }
}
