// Attention's products with mma.sync. Each warp loads its operands into registers, and widens 8-bit ones
// there.
#pragma once

#include "kernels/attention/tensor_cores.cuh"
#include "mma/warp.cuh"
#include "ptx/cp_async.cuh"
#include "values/words.cuh"

using Key = TypeOf<kConfig.key.type>;
using Value = TypeOf<kConfig.value.type>;
// Weights times scales could leave the range of f16.
using Weight = Either<kConfig.value_scales_vary != 0, bf16, Half>;

// A line is a multiple of 32 bytes. The padding puts eight neighbouring lines in different banks.
template <class Type, int kLines, int kLength>
struct alignas(16) Tile {
  using Element = Type;
  static constexpr int kChunk = 16 / sizeof(Type);
  static constexpr int kChunks = kLines * kLength / kChunk;

  Type at[kLines][kLength + kChunk];

  Type* any_chunk(int index) { return &at[index / (kLength / kChunk)][index % (kLength / kChunk) * kChunk]; }

  // A lane's row for loading a square of 16 lines by 32 bytes, whose second matrix lies below the first or to
  // its right.
  u32 downwards(int line) const {
    return shared_address(&at[line + threadIdx.x % 16][threadIdx.x % 32 / 16 * kChunk]);
  }
  u32 rightwards() const {
    return shared_address(&at[threadIdx.x % 32 / 16 * 8 + threadIdx.x % 8][threadIdx.x % 16 / 8 * kChunk]);
  }
  static constexpr int square(int down, int across) { return 16 * down * int{sizeof at[0]} + 32 * across; }
};

// Starts to copy lines. What lies past `end` or the depth is not read, and becomes 0.
template <Tensor kTensor, bool kOfKeys, class Type, int kLines, int kLength>
void load_tile(const Task& task, Tile<Type, kLines, kLength>& tile, int first, int end, s64 depth) {
  constexpr int kChunk = 16 / sizeof(Type);
  constexpr int kAcross = kLength / kChunk;
  constexpr int kLanes = kAcross > 16 ? 32 : kAcross > 8 ? 16 : kAcross > 4 ? 8 : kAcross;
  constexpr int kAtOnce = kThreads / kLanes;
  const int column = threadIdx.x % kLanes * kChunk;
  const int top_line = threadIdx.x / kLanes;
  if (column >= kLength || top_line >= kLines) return;
  const bool is_inside = column < depth;
  const Type* top = task.lines<kTensor, kOfKeys>() +
                    (is_inside ? column : 0) * (kConfig.has_vectors ? 1 : task.stride<kTensor>(3));
  if (kConfig.has_vectors && first + kLines <= end) {
    // Loads do not pass the copies, so a batch's pages are looked up first.
    constexpr int kCopies = (kLines + kAtOnce - 1) / kAtOnce;
    constexpr int kBatch = kOfKeys && kConfig.page_table ? smaller(kCopies, 8) : 1;
#pragma unroll
    for (int batch = 0; batch < kCopies; batch += kBatch) {
      Index offsets[kBatch];
#pragma unroll
      for (int copy = 0; copy < kBatch; ++copy)
        offsets[copy] = task.offset_of_line<kTensor, kOfKeys>(first + top_line + (batch + copy) * kAtOnce);
#pragma unroll
      for (int copy = 0; copy < kBatch; ++copy)
        copy_async<16>(&tile.at[top_line + (batch + copy) * kAtOnce][column], top + offsets[copy], is_inside);
    }
    return;
  }
#pragma unroll 1
  for (int line = top_line; line < kLines; line += kAtOnce) {
    const bool exists = is_inside && first + line < end;
    const Type* source = top + task.offset_of_line<kTensor, kOfKeys>(exists ? first + line : 0);
    if constexpr (kConfig.has_vectors) {
      copy_async<16>(&tile.at[line][column], source, exists);
    } else {
      Packed<Type, kChunk> chunk{};
#pragma unroll
      for (int element = 0; element < kChunk; ++element) {
        if (exists && column + element < depth)
          chunk.insert(element, source[element * task.stride<kTensor>(3)]);
      }
      chunk.store(&tile.at[line][column], kChunk);
    }
  }
}

// products += the warp's own lines x walked^T
template <class Type, int kOwnLines, int kLength>
void multiply_lines(const Tile<Half, kOwnLines, kLength>& own, const Tile<Type, kWalked, kLength>& walked,
                    Scores& products) {
  const u32 walked_row = walked.rightwards();
  if constexpr (sizeof(Type) == 2) {
    const u32 own_row = own.downwards(warp_line());
#pragma unroll
    for (int step = 0; step < kLength / 16; ++step) {
      warp_multiply<Half, Half>(
          products, [&](auto& words, int band) { ldmatrix<false>(words, own_row + own.square(band, step)); },
          [&](auto& words, int square) { ldmatrix<false>(words, walked_row + walked.square(square, step)); });
    }
  } else {
    // A lane gets four neighbouring bytes of each step. The order of a sum is free, so its queries follow
    // suit.
    u32 bytes[kWalked / 16][4];
#pragma unroll
    for (int step = 0; step < kLength / 16; ++step) {
      const auto load_own = [&](u32(&words)[4], int band) {
#pragma unroll
        for (int half = 0; half < 2; ++half) {
          const auto four = Packed<Half, 4>::load_whole(
              &own.at[own_line(2 * band + half)][16 * step + threadIdx.x % 4 * 4]);
          words[half] = four.words[0];
          words[2 + half] = four.words[1];
        }
      };
      warp_multiply<Half, Half>(products, load_own, [&](u32(&words)[4], int square) {
        if (step % 2 == 0) ldmatrix<false>(bytes[square], walked_row + walked.square(square, step / 2));
#pragma unroll
        for (int half = 0; half < 2; ++half) {
          words[2 * half] = widen_pair<Half, Type, 0, 1>(bytes[square][2 * half + step % 2]);
          words[2 * half + 1] = widen_pair<Half, Type, 2, 3>(bytes[square][2 * half + step % 2]);
        }
      });
    }
  }
}

// Gives 16 lines by 16 columns of a tile as a right operand. Of 8-bit ones, the even columns come before the
// odd.
template <class Type, int kLength>
struct WeightedLines {
  u32 row;
  u32 bytes[4];

  explicit WeightedLines(const Tile<Type, kWalked, kLength>& tile) : row(tile.downwards(0)) {}

  // An odd square may use what the one before it has loaded.
  void load(u32 (&words)[4], int step, int square, bool follows = true) {
    if constexpr (sizeof(Type) == 2) {
      ldmatrix<true>(words, row + Tile<Type, kWalked, kLength>::square(step, square));
    } else {
      if (square % 2 == 0 || !follows)
        ldmatrix<true>(bytes, row + Tile<Type, kWalked, kLength>::square(step, square / 2));
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        const u32 word = square % 2 == 0 ? bytes[half] : bytes[2 + half];
        words[half] = widen_pair<Weight, Type, 0, 2>(word);
        words[2 + half] = widen_pair<Weight, Type, 1, 3>(word);
      }
    }
  }
};
// Where a thread's own column of the sums lies, by that order.
inline int result_column(int column) {
  if (sizeof(Value) == 2) return accumulator_column(column);
  return column / 4 * 16 + threadIdx.x % 4 * 4 + column % 2 * 2 + column / 2 % 2;
}

// accumulator += weights x walked
template <class Type, int kLength>
void add_weighted(const Scores& weights, const Tile<Type, kWalked, kLength>& walked,
                  Accumulator<kLength>& accumulator) {
  WeightedLines lines(walked);
#pragma unroll
  for (int step = 0; step < kWalked / 16; ++step) {
    warp_multiply<Weight, Weight>(
        accumulator,
        [&](auto& words, int band) { round_to_operand<Weight>(words, weights.fragments[band], step); },
        [&](auto& words, int square) { lines.load(words, step, square); });
  }
}

// The tiles of one side of the products.
template <bool kOfKeys, int kLines, bool kHasV = true>
struct Side {
  Tile<Either<kOfKeys, Key, Half>, kLines, kDepth> qk;
  Tile<Either<kOfKeys, Value, Half>, kHasV ? kLines : 1, kValueDepth> v;

  void load(const Task& task, int first, int end) {
    load_tile<kOfKeys ? kConfig.key : kConfig.query, kOfKeys>(task, qk, first, end,
                                                              task.parameters.depth.value);
    if constexpr (kHasV)
      load_tile<kOfKeys ? kConfig.value : kConfig.diff_dst, kOfKeys>(task, v, first, end,
                                                                     task.parameters.value_depth.value);
  }
};
