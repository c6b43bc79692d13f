// Keeps hidden infinities and NaNs out of the weighted sums, where tensor cores would multiply them by their
// weights of 0. On a partial step, the threads look through the walked tile. In the rare case that it has
// any, each warp adds the ones that its lines see to its accumulators, and then all are replaced by 0. Other
// results keep their bits.
#pragma once

#include "kernels/attention/tensor_cores.cuh"
#include "mma/warp.cuh"
#include "values/words.cuh"

// Calls visit(chunk) for this thread's share of a tile's chunks of 16 bytes.
template <int kTeam, int kUnroll, class Tile, class Visit>
void for_each_chunk(Tile& tile, const Visit& visit) {
#pragma unroll kUnroll
  for (int first = 0; first < Tile::kChunks; first += kTeam) {
    const int index = first + threadIdx.x % kTeam;
    if (Tile::kChunks % kTeam == 0 || index < Tile::kChunks)
      visit(*reinterpret_cast<Packed<u32, 4>::Piece*>(tile.any_chunk(index)));
  }
}

template <int kTeam, class Tile>
bool sees_special(Tile& tile) {
  using Type = typename Tile::Element;
  if constexpr (kIsNarrowFloat<Type>) {
    SpecialFinder<Type> finders[2];
    for_each_chunk<kTeam, 4>(tile, [&](const Packed<u32, 4>::Piece chunk) {
#pragma unroll
      for (int index = 0; index < 4; ++index) finders[index % 2].take(chunk.words[index]);
    });
    return finders[0].has_found() || finders[1].has_found();
  }
  return false;
}

template <int kTeam, class Tile>
void clear_specials(Tile& tile) {
  using Type = typename Tile::Element;
  for_each_chunk<kTeam, 1>(tile, [](Packed<u32, 4>::Piece& chunk) {
#pragma unroll
    for (u32& word : chunk.words) word &= ~spread_flags<Type>(flag_specials<Type>(word));
  });
}

// load_weights(words, band, step) and load_values(words, step, square) give the operands of mma.sync. For
// each pair of signs, one product counts the special values that have a weight. A NaN counts as both
// infinities.
template <class Operand, int kLength, class LoadWeights, class LoadValues>
void add_specials(Accumulator<kLength>& accumulator, const LoadWeights& load_weights,
                  const LoadValues& load_values) {
  constexpr u32 kSigns = kSignBits<Operand>;
  constexpr int kPairs = kConfig.value_scales_vary ? 4 : 2;
#pragma unroll 1
  for (int round = 0; round < kPairs * (kLength / 16); ++round) {
    const int square = round / kPairs;
    const u32 value_sign = round % 2 * kSigns;
    const u32 weight_sign = round % kPairs / 2 * kSigns;
    Accumulator<16> counts = {};
#pragma unroll
    for (int step = 0; step < kWalked / 16; ++step) {
      const auto weights = [&](u32(&words)[4], int band) {
        load_weights(words, band, step);
        if constexpr (kPairs == 4) {
#pragma unroll
          for (u32& word : words) word &= ~(spread_flags<Operand>((word ^ weight_sign) & kSigns) | kSigns);
        }
      };
      warp_multiply<Operand, Operand>(counts, weights, [&](u32(&words)[4], int) {
        load_values(words, step, square);
        // A sign bit, moved down by one, is the number 2.
#pragma unroll
        for (u32& word : words) {
          const u32 is_nan = flag_from<Operand>(word, kLeastSpecial<Operand> + 1);
          word = (flag_specials<Operand>(word) & (~(word ^ value_sign) | is_nan)) >> 1;
        }
      });
    }
    const f32 infinity = value_sign == weight_sign ? -minus_infinity() : minus_infinity();
    accumulator.for_each([&](f32& value, int line, int column) {
      if (column / 4 == square && counts(line, column % 4) > 0) value += infinity;
    });
  }
}
