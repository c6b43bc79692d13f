// Reads a warp's weights from a stage, as the left operand of its products. A thread's 4 columns are rows
// lane / 4 and lane / 4 + 8 of two slabs.
#pragma once

#include "kernels/widening/stages.cuh"
#include "values/widening.cuh"

// Two 8-bit floats are multiplied as they are.
constexpr bool kWidens = kBitsOf<Weight> < kBitsOf<Src>;
using Multiplied = Either<kWidens, Src, Weight>;
using Widener = Widening<Multiplied, Weight>;

// For each step of each slab: the upper and the lower row in its first half, and then in its second.
template <int kSlabs, int kSteps>
struct Fragments {
  u32 words[kSlabs][kSteps][4];
};

// The same as they come from shared memory. Reading them ahead of their widening hides that latency.
template <int kSlabs, int kSteps>
class NarrowFragments {
 public:
  void read(const WeightsTile& tile, int first_slab, u32 first_step) {
    if constexpr (kConfig.is_along_k) {
      read_along_k(tile, first_slab, first_step);
    } else {
      read_across_k(tile, first_step);
    }
  }

  // `addends` has one for each of the thread's columns.
  Fragments<kSlabs, kSteps> widened(int first_slab, u32 first_step, const Packed<u32, 4>& addends) const {
    Fragments<kSlabs, kSteps> result;
#pragma unroll
    for (int index = 0; index < kSlabs * kSteps * 4; ++index) {
      const Position at{index / 4 % kSlabs, index / 4 / kSlabs, index % 2, index % 4 / 2};
      const int column = 2 * (first_slab + at.slab) + at.row;
      u32 word =
          kConfig.is_along_k ? pair_along_k(at, column, first_step) : pair_across_k(at, column, first_step);
      if constexpr (kWidens) {
        // Where two weights of 4 bits are left in one byte, both words come from it without a shift.
        const int shift = kBits == 8 ? 0 : !kConfig.is_along_k ? 4 * at.row : kPermutes ? 4 * at.half : 0;
        word = Widener::of(word, shift, kSplitsBytes ? 4 : shift, addends[column]);
      }
      result.words[at.slab][at.step][index % 4] = word;
    }
    return result;
  }

 private:
  struct Position {
    int slab, step, row, half;
  };

  static constexpr int kBits = kBitsOf<Weight>;
  // A pair is the two halves of one byte.
  static constexpr bool kSplitsBytes = kConfig.is_along_k && !kPermutes && kAmong<Weight, s4, u4>;
  static constexpr int kPitch = WeightsTile::kPitch;
  static constexpr int kChunksOfLine = kBits == 4 ? 1 : kSteps;
  static constexpr int kWordsOfLine = (kBits + 7) / 8;  // across K, of 4 columns

  template <int kWords>
  static void read_words(u32* words, const WeightsTile& tile, u32 offset) {
    const auto all = Packed<u32, kWords>::load_whole(reinterpret_cast<const u32*>(tile.bytes + offset));
#pragma unroll
    for (int index = 0; index < kWords; ++index) words[index] = all[index];
  }

  void read_along_k(const WeightsTile& tile, int first_slab, u32 first_step) {
    const u32 lane = threadIdx.x % kWarp;
    const u32 start = shared_address(tile.bytes);
    if constexpr (!kWidens) {
      const u32 own = WeightsTile::offset(thread_in_slice() - lane + lane % 16, lane / 16 * 16);
#pragma unroll
      for (int index = 0; index < kSlabs * kSteps; ++index) {
        ldmatrix<false>(chunks_[index], start + (own ^ (first_step + index / kSlabs) * 32) +
                                            (first_slab + index % kSlabs) * 16 * kPitch);
      }
    } else if constexpr (kPermutes) {
      ldmatrix<false>(chunks_[0], start + (WeightsTile::offset(thread_in_slice(), 0) ^ first_step * 8));
    } else {
      // The four lanes of a line read the same chunk, and each picks its own pairs.
      const u32 own = WeightsTile::offset(thread_in_slice() - lane + lane / 4, 0);
#pragma unroll
      for (int index = 0; index < 2 * kSlabs * kChunksOfLine; ++index) {
        const u32 chunk = first_step * kBits / 8 + index % kChunksOfLine;
        read_words<4>(chunks_[index], tile,
                      (own ^ chunk * 16) + (2 * first_slab + index / kChunksOfLine) * 8 * kPitch);
      }
    }
  }

  u32 pair_along_k(Position at, int column, u32 first_step) const {
    if (!kWidens) return chunks_[at.step * kSlabs + at.slab][2 * at.half + at.row];
    if (kPermutes) return chunks_[0][column] >> 8 * at.step;
    const u32 own = threadIdx.x % 4;
    const auto& chunk = chunks_[(2 * at.slab + at.row) * kChunksOfLine + at.step % kChunksOfLine];
    if (kBits == 8) return __byte_perm(chunk[2 * at.half], chunk[2 * at.half + 1], own * 0x202 + 0x100);
    const u32 word = chunk[(first_step + at.step) % 2 * 2 + at.half];
    return kSplitsBytes ? __byte_perm(word, 0, own * 0x101) : __byte_perm(word, 0, 0x4440 | own) * 0x1001;
  }

  void read_across_k(const WeightsTile& tile, u32 first_step) {
    const u32 lane = threadIdx.x % kWarp;
    if constexpr (kBits == 4) {
      // Transposing 16 bits at a time gives each half of a word 4 columns, at neighbouring steps along K.
      ldmatrix<true>(chunks_[0], shared_address(tile.bytes) +
                                     WeightsTile::offset(lane, thread_in_slice() / kWarp * 16) +
                                     first_step / 2 * 32 * kPitch);
    } else {
      // Each half of a step has two lines for a thread.
      const u32 own = WeightsTile::offset(lane % 4 * 2, thread_in_slice() / 4 * 4 * kWordsOfLine);
#pragma unroll
      for (int half = 0; half < 2 * kSteps; ++half) {
        const u32 lines = (2 * first_step + half) * 8 * kPitch;
        read_words<kWordsOfLine>(chunks_[half], tile, own + lines);
        read_words<kWordsOfLine>(chunks_[half] + 2, tile, (own ^ 16) + lines + kPitch);
      }
    }
  }

  u32 pair_across_k(Position at, int column, u32 first_step) const {
    if (kBits == 4) return chunks_[0][(first_step + at.step) % 2 * 2 + at.half] >> 8 * (column / 2);
    const auto& lines = chunks_[2 * at.step + at.half];
    const int byte = column * kWordsOfLine;
    return __byte_perm(lines[byte / 4], lines[2 + byte / 4],
                       (kBits == 8 ? 0x4400 : 0x5410) + byte % 4 * 0x1111);
  }

  u32 chunks_[2 * kSlabs * kSteps][4];  // the compiler drops those that a layout does not need
};
