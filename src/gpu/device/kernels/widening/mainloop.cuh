// A consumer warp's products over one stage. The weights are the instructions' left operand, so an
// accumulator's rows are the result's columns, and its columns the result's rows.
#pragma once

#include "kernels/widening/fragments.cuh"
#include "mma/warpgroup.cuh"
#include "ptx/wgmma_widths.cuh"

using Accumulator = AccumulatorTile<f32, 2, kTileRows>;

constexpr int kSpanSteps = kSpan / kStep;
constexpr int kStepsAtOnce = smaller(kSpanSteps, 2);
// Beside a wide accumulator there is room for only one slab of a span's sums.
constexpr int kSlabsAtOnce = kPromotes && kTileRows > 64 ? 1 : 2;
using SpanSums = AccumulatorTile<f32, kSlabsAtOnce, kTileRows>;
using Batch = Fragments<kSlabsAtOnce, kStepsAtOnce>;

template <bool kExists>
Packed<f32, 4> of_own_columns(const Factors<kExists, kTileColumns>& factors, u32 span) {
  if constexpr (!kExists) return {};
  return Packed<f32, 4>::load_whole(&factors.at[kExists ? span : 0][kExists ? threadIdx.x / 4 * 4 : 0]);
}

// Both halves of two steps of 8 rows, as mma.sync's right operand.
inline void load_rows(u32 (&words)[4], const SrcTile& tile, int octet, u32 pair_of_steps) {
  const u32 lane = threadIdx.x % kWarp;
  const u32 row = kPermutes ? lane / 4 : lane % 8;
  const u32 own = row * kSwizzleBytes + swizzled_chunk(kPermutes ? lane % 4 : lane / 8, row) * 16;
  const char* const chunk =
      reinterpret_cast<const char*>(tile.at[pair_of_steps / 2][8 * octet]) + (own ^ pair_of_steps % 2 * 64);
  if constexpr (kPermutes) {
    const auto pairs = Packed<u32, 4>::load_whole(reinterpret_cast<const u32*>(chunk));
#pragma unroll
    for (int index = 0; index < 4; ++index)
      words[index] = __byte_perm(pairs[index / 2], pairs[index / 2 + 2], index % 2 == 0 ? 0x5410 : 0x7632);
  } else {
    ldmatrix<false>(words, shared_address(chunk));
  }
}

// With wgmma it returns once the batch before is done. The smallest terms come first.
template <class Sums>
void multiply_batch(Sums& sums, Batch& batch, const SrcTile (&src)[kConfig.terms], u32 first_step,
                    bool accumulates) {
  if constexpr (kConfig.uses_wgmma) {
    pin(batch.words);
    wgmma_fence();
#pragma unroll
    for (int index = 0; index < kStepsAtOnce * kConfig.terms; ++index) {
      const int step = index / kConfig.terms;
#pragma unroll
      for (int slab = 0; slab < kSlabsAtOnce; ++slab) {
        wgmma<Multiplied, Src>(sums.fragments[slab], batch.words[slab][step],
                               src[index % kConfig.terms].template operand<false>().at(first_step + step),
                               accumulates || index > 0);
      }
    }
    wgmma_commit();
    wgmma_wait<1>();
  } else {
    if (!accumulates) sums = {};

#pragma unroll
    for (int index = 0; index < kConfig.terms * kTileRows / 8; ++index) {
      const int octet = index % (kTileRows / 8);
      u32 rows[4];
      load_rows(rows, src[index / (kTileRows / 8)], octet, first_step / 2);
#pragma unroll
      for (int each = 0; each < kStepsAtOnce * kSlabsAtOnce; ++each) {
        const int step = each / kSlabsAtOnce;
        const u32 half = (first_step + step) % 2;
        mma_sync<Multiplied, Src>(sums.fragments[each % kSlabsAtOnce][octet],
                                  batch.words[each % kSlabsAtOnce][step], rows[2 * half], rows[2 * half + 1]);
      }
    }
  }
}

// Applies a span's scales and zero points to its sums.
inline void promote(Accumulator& accumulator, const SpanSums& sums, int first_slab,
                    const StageFactors& factors, u32 span) {
  [[maybe_unused]] const auto scales = of_own_columns(factors.scales, span);
  [[maybe_unused]] const auto zero_points = of_own_columns(factors.zero_points, span);
#pragma unroll
  for (int pair = 0; pair < kTileRows / 8; ++pair) {
    const auto of_rows = [&]<bool kExists>(const Factors<kExists, kTileRows>& all) {
      return Packed<f32, 2>::load_whole(
          &all.at[kExists ? span : 0][kExists ? accumulator_column(2 * pair) : 0]);
    };
#pragma unroll
    for (int index = 0; index < 4 * kSlabsAtOnce; ++index) {
      const int column = 2 * first_slab + index / 2;
      f32 value = sums(index / 2, 2 * pair + index % 2);
      if constexpr (kConfig.sums) value = fmaf(-zero_points[column], of_rows(factors.sums)[index % 2], value);
      if constexpr (kConfig.src.scales) value *= of_rows(factors.src_scales)[index % 2];
      f32& total = accumulator(column, 2 * pair + index % 2);
      total = kConfig.weights.scales ? fmaf(value, scales[column], total) : total + value;
    }
  }
}

// Unless it promotes, wgmma may still be reading the stage on return. The one before is free at
// `on_progress`.
template <class Sums>
void multiply_span(Sums& sums, const Shared& shared, int stage, u32 span, int first_slab,
                   const auto& on_progress) {
  Packed<u32, 4> addends{};
  if constexpr (kSubtracts)
    addends = bits_as<Packed<u32, 4>>(of_own_columns(shared.factors[stage].zero_points, span));
#pragma unroll
  for (int step = 0; step < kSpanSteps; step += kStepsAtOnce) {
    Batch batch;
    batch.load(shared.weights[stage], first_slab, span * kSpanSteps + step, addends);
    multiply_batch(sums, batch, shared.src[stage], span * kSpanSteps + step, !kPromotes || step > 0);
    if (step == 0) on_progress();
  }
}

void multiply_stage(Accumulator& accumulator, const Shared& shared, int stage, const auto& on_progress) {
  if constexpr (!kPromotes) {
    multiply_span(accumulator, shared, stage, 0, 0, on_progress);
  } else {
    // With many spans side by side, the compiler would load their factors so early that registers run out.
    constexpr int kSpansAtOnce = kSpans <= 2 ? kSpans : larger((kTileRows > 16 ? 32 : 64) / kSpan, 1);
#pragma unroll 1
    for (u32 first = 0; first < kSpans / kSpansAtOnce; ++first) {
#pragma unroll
      for (int index = 0; index < kSpansAtOnce * 2; index += kSlabsAtOnce) {
        const u32 span = first * kSpansAtOnce + index / 2;
        SpanSums sums;
        multiply_span(sums, shared, stage, span, index % 2, [] {});
        if constexpr (kConfig.uses_wgmma) {
          wgmma_wait<0>();
          pin(sums);
        }
        promote(accumulator, sums, index % 2, shared.factors[stage], span);
      }
      // The assembler may unroll the loop all the same, but moves no load across this.
      if constexpr (kSpans > 2 && !kConfig.uses_wgmma) __syncwarp();
    }
  }
}
