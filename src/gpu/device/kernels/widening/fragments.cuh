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

  // `addends` has one for each of the thread's columns.
  void load(const WeightsTile& tile, int first_slab, u32 first_step, const Packed<u32, 4>& addends) {
    if constexpr (kConfig.is_along_k) {
      read_along_k(tile, first_slab, first_step);
    } else {
      read_across_k(tile, first_slab, first_step);
    }
    if constexpr (kWidens) {
      for_each([&](u32& word, int slab, int /*step*/, int row, int half) {
        const int column = 2 * (first_slab + slab) + row;
        // Where the readers leave two weights of 4 bits in one byte, both words come from it without a shift.
        const int shift = kBitsOf<Weight> == 8 ? 0 : !kConfig.is_along_k ? 4 * row : kPermutes ? 4 * half : 0;
        word = Widener::of(word, shift, kSplitsBytes ? 4 : shift,
                           kSubtracts ? addends[column] : Widener::addend_for(0));
      });
    }
  }

 private:
  // A pair is the two halves of one byte.
  static constexpr bool kSplitsBytes = kConfig.is_along_k && !kPermutes && kAmong<Weight, s4, u4>;
  static constexpr int kLineBytes = WeightsTile::kLineBytes;

  void for_each(const auto& visit) {
#pragma unroll
    for (int index = 0; index < kSlabs * kSteps * 4; ++index) {
      const int slab = index / 4 % kSlabs;
      const int step = index / 4 / kSlabs;
      visit(words[slab][step][index % 4], slab, step, index % 2, index % 4 / 2);
    }
  }

  template <int kWords>
  static Packed<u32, kWords> read(const WeightsTile& tile, u32 offset) {
    return Packed<u32, kWords>::load_whole(reinterpret_cast<const u32*>(tile.bytes + offset));
  }

  void read_along_k(const WeightsTile& tile, int first_slab, u32 first_step) {
    const u32 lane = threadIdx.x % kWarp;
    if constexpr (!kWidens) {
      const u32 own = WeightsTile::offset(threadIdx.x - lane + lane % 16, lane / 16 * 16);
      for_each([&](u32& /*word*/, int slab, int step, int row, int half) {
        if (row == 0 && half == 0)
          ldmatrix<false>(words[slab][step], shared_address(tile.bytes) + (own ^ (first_step + step) * 32) +
                                                 (first_slab + slab) * 16 * kLineBytes);
      });
    } else if constexpr (kPermutes) {
      u32 columns[4];
      ldmatrix<false>(columns,
                      shared_address(tile.bytes) + (WeightsTile::offset(threadIdx.x, 0) ^ first_step * 8));
      for_each([&](u32& word, int slab, int step, int row, int /*half*/) {
        word = columns[2 * (first_slab + slab) + row] >> 8 * step;
      });
    } else {
      // The four lanes of a line read the same chunk, and each picks its own pairs.
      const u32 own = WeightsTile::offset(threadIdx.x - lane + lane / 4, 0);
      for_each([&](u32& word, int slab, int step, int row, int half) {
        const u32 byte = (2 * (first_step + step) + half) * kBitsOf<Weight>;
        const auto chunk =
            read<4>(tile, (own ^ byte / 16 * 16) + (2 * (first_slab + slab) + row) * 8 * kLineBytes);
        if constexpr (kSplitsBytes) {
          word = __byte_perm(chunk[byte % 16 / 4], 0, lane % 4 * 0x101);
        } else if constexpr (kBitsOf<Weight> == 4) {
          word = __byte_perm(chunk[byte % 16 / 4], 0, 0x4440 | lane % 4) * 0x1001;
        } else {
          word = __byte_perm(chunk[2 * half], chunk[2 * half + 1], lane % 4 * 0x202 + 0x100);
        }
      });
    }
  }

  void read_across_k(const WeightsTile& tile, int first_slab, u32 first_step) {
    const u32 lane = threadIdx.x % kWarp;
    if constexpr (kBitsOf<Weight> == 4) {
      // Transposing 16 bits at a time gives each half of a word 4 columns, at neighbouring steps along K.
      u32 halves[4];
      ldmatrix<true>(halves, shared_address(tile.bytes) +
                                 WeightsTile::offset(lane, threadIdx.x / kWarp * 16) +
                                 first_step / 2 * 32 * kLineBytes);
      for_each([&](u32& word, int slab, int step, int /*row*/, int half) {
        word = halves[(first_step + step) % 2 * 2 + half] >> 8 * (first_slab + slab);
      });
    } else {
      constexpr int kWords = sizeof(Weight);
      const u32 own = WeightsTile::offset(lane % 4 * 2, threadIdx.x / 4 * 4 * kWords);
      for_each([&](u32& word, int slab, int step, int row, int half) {
        const u32 lines = (2 * (first_step + step) + half) * 8 * kLineBytes;
        const int byte = (2 * (first_slab + slab) + row) * kWords;
        word = __byte_perm(read<kWords>(tile, own + lines)[byte / 4],
                           read<kWords>(tile, (own ^ 16) + lines + kLineBytes)[byte / 4],
                           (kWords == 1 ? 0x4400 : 0x5410) + byte % 4 * 0x1111);
      });
    }
  }
};
