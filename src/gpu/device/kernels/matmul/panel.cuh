// The part of an operand that one thread loads straight into registers: some lines by kDepth steps along K.
#pragma once

#include "kernels/matmul/split_k.cuh"
#include "ptx/warp.cuh"

constexpr int kDepth = kConfig.depth;
// The lanes that share K: step by step, unless a load takes several steps.
constexpr int kDepthLanes = kWarp / kConfig.columns.lanes;
constexpr bool kLanesInterleave = kConfig.rows.piece.depth == 1 && kConfig.columns.piece.depth == 1;
constexpr int kStepsBetweenLanes = kLanesInterleave ? 1 : kDepth;

template <class Type, PanelShape kShape>
class Panel {
 public:
  static constexpr int kLines = kShape.lines;
  static constexpr int kLinePiece = kShape.piece.lines;
  static constexpr int kDepthPiece = kShape.piece.depth;

  static int line_of(int lane, int index) {
    return (index / kLinePiece * kShape.lanes + lane) * kLinePiece + index % kLinePiece;
  }

  struct Source {
    Index k_stride;
    const Type* starts[kLines / kLinePiece];

    // Lines past the end repeat the last ones: nothing reads their results.
    Source(const Type* matrix, const OperandShape& shape, Index first_line, int lane)
        : k_stride(kShape.is_dense_along_k ? 1 : Index{shape.k_stride}) {
      const Index last = shape.lines - kLinePiece;
#pragma unroll
      for (int index = 0; index < kLines; index += kLinePiece) {
        const Index line = first_line + line_of(lane, index);
        starts[index / kLinePiece] = matrix + (line < last ? line : last) * shape.line_stride;
      }
    }
  };

  // Takes the steps from `k + ahead` on. Unless kWhole, those from `end` on are zeros.
  template <bool kWhole>
  void load(const Source& source, Index k, int ahead, Index end) {
#pragma unroll
    for (int step = 0; step < kDepth; step += kDepthPiece) {
#pragma unroll
      for (int index = 0; index < kLines / kLinePiece; ++index) {
        Loaded& piece = pieces_[index][step / kDepthPiece];
        piece = {};
        const int distance = ahead + step * (kLanesInterleave ? kDepthLanes : 1);
        if (kWhole || k + distance < end) {
          const Type* first = source.starts[index] + k * source.k_stride;
          piece = Loaded::template load_whole<kHint>(first + distance * source.k_stride);
        }
      }
    }
  }

  Type at(int line, int step) const {
    return pieces_[line / kLinePiece][step / kDepthPiece][line % kLinePiece + step % kDepthPiece];
  }

  // Neighbouring steps of a line in one register, as tensor cores take them.
  u32 word(int line, int number) const {
    constexpr int kSteps = 4 / sizeof(Type);
    const int first = number * kSteps;
    if constexpr (kDepthPiece >= kSteps) {
      return pieces_[line][first / kDepthPiece].words[first % kDepthPiece / kSteps];
    } else {
      Packed<Type, kSteps> packed{};
#pragma unroll
      for (int step = 0; step < kSteps; ++step) packed.insert(step, at(line, first + step));
      return packed.words[0];
    }
  }

 private:
  using Loaded = Packed<Type, kLinePiece * kDepthPiece>;
  static constexpr CacheHint kHint = kShape.streams ? CacheHint::streaming : CacheHint::none;

  Loaded pieces_[kLines / kLinePiece][kDepth / kDepthPiece];
};

using Narrow = TypeOf<kConfig.narrow.type>;
using Wide = TypeOf<kConfig.wide.type>;
using Rows = Panel<Narrow, kConfig.rows>;
using Columns = Panel<Wide, kConfig.columns>;
