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
  return Packed<f32, 4>::load_whole(&factors.at[kExists ? span : 0][kExists ? thread_in_slice() / 4 * 4 : 0]);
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

template <bool kIsFirst>
auto& either(auto& first, auto& second) {
  if constexpr (kIsFirst) {
    return first;
  } else {
    return second;
  }
}

// The products of one tile. With wgmma, the last batch is still running when a stage returns, and a span's
// sums are promoted only once the next batch is ready to go.
class Mainloop {
 public:
  Mainloop(Accumulator& accumulator, const Shared& shared) : accumulator_(accumulator), shared_(shared) {
    if constexpr (kConfig.uses_wgmma) pin(either<kPromotes>(sums_, accumulator_));
  }

  // Nothing reads the stage before this one after `on_progress`.
  void multiply(int stage, const auto& on_progress) {
#pragma unroll 1
    for (u32 turn = 0; turn < kSpans / kSpansAtOnce / kSlices; ++turn) {
      const u32 round = turn * kSlices + slice_;
      NarrowFragments<kSlabsAtOnce, kStepsAtOnce> narrow;
      Packed<u32, 4> addends{{addend_, addend_, addend_, addend_}};
      const auto read = [&](BatchPlace at) {
        narrow.read(shared_.weights[stage], at.slab, at.step_in_stage());
        if (kSubtracts && at.step == 0)
          addends = bits_as<Packed<u32, 4>>(of_own_columns(shared_.factors[stage].zero_points, at.span));
      };
      if constexpr (kReadsAhead) read(BatchPlace::of(round, 0));
#pragma unroll
      for (int number = 0; number < kBatches; ++number) {
        const auto at = BatchPlace::of(round, number);
        const bool opens_span = kPromotes && at.step == 0;
        if constexpr (kConfig.uses_wgmma && kBatches == 1) wgmma_wait<0>();
        if constexpr (!kReadsAhead) read(at);
        Batch batch = narrow.widened(at.slab, at.step_in_stage(), addends);
        if constexpr (kConfig.uses_wgmma) pin(batch.words);
        if (opens_span && kConfig.uses_wgmma) promote((at.slab + kSlabsAtOnce) % 2);
        if (kReadsAhead && number + 1 < kBatches) read(BatchPlace::of(round, number + 1));
        multiply_batch(either<kPromotes>(sums_, accumulator_), batch, shared_.src[stage], at.step_in_stage(),
                       !opens_span);
        if (number == 0 && turn == 0) on_progress();
        if (kPromotes && at.step + kStepsAtOnce == kSpanSteps) {
          pending_ = {true, stage, at.span};
          if (!kConfig.uses_wgmma) promote(at.slab);
        }
      }
      // The assembler may unroll the loop all the same, but moves no load across this.
      if constexpr (kSpans > 2 && !kConfig.uses_wgmma) __syncwarp();
    }
  }

  void finish() {
    if constexpr (kConfig.uses_wgmma && kPromotes) {
      promote(2 - kSlabsAtOnce);
    } else if constexpr (kConfig.uses_wgmma) {
      wgmma_wait<0>();
      pin(accumulator_);
    }
  }

 private:
  // With many spans side by side, the compiler would load their factors so early that registers run out.
  static constexpr int kSpansAtOnce =
      kSpans <= 2 ? kSpans / kSlices : larger((kTileRows > 16 ? 32 : 64) / kSpan, 1);
  static constexpr int kBatchesOfSlab = kSpanSteps / kStepsAtOnce;
  static constexpr int kBatches = kSpansAtOnce * 2 / kSlabsAtOnce * kBatchesOfSlab;

  // No register of a batch may be written while it runs, and weights that need no widening are the batch.
  static constexpr bool kReadsAhead = kWidens;

  struct BatchPlace {
    u32 span;
    int slab, step;  // the first ones

    static BatchPlace of(u32 round, int number) {
      const int slabs = number / kBatchesOfSlab * kSlabsAtOnce;
      return {round * kSpansAtOnce + slabs / 2, slabs % 2, number % kBatchesOfSlab * kStepsAtOnce};
    }
    u32 step_in_stage() const { return span * kSpanSteps + step; }
  };

  // Applies the last span's scales and zero points to its sums.
  void promote(int first_slab) {
    const StageFactors& factors = shared_.factors[pending_.stage];
    [[maybe_unused]] const auto scales = of_own_columns(factors.scales, pending_.span);
    [[maybe_unused]] const auto zero_points = of_own_columns(factors.zero_points, pending_.span);
    if constexpr (kConfig.uses_wgmma) {
      wgmma_wait<0>();
      pin(sums_);
    }
    if (!pending_.exists) return;
#pragma unroll
    for (int pair = 0; pair < kTileRows / 8; ++pair) {
      const auto of_rows = [&]<bool kExists>(const Factors<kExists, kTileRows>& all) {
        return Packed<f32, 2>::load_whole(
            &all.at[kExists ? pending_.span : 0][kExists ? accumulator_column(2 * pair) : 0]);
      };
#pragma unroll
      for (int index = 0; index < 4 * kSlabsAtOnce; ++index) {
        const int column = 2 * first_slab + index / 2;
        f32 value = sums_(index / 2, 2 * pair + index % 2);
        if constexpr (kConfig.sums)
          value = fmaf(-zero_points[column], of_rows(factors.sums)[index % 2], value);
        if constexpr (kConfig.src.scales) value *= of_rows(factors.src_scales)[index % 2];
        f32& total = accumulator_(column, 2 * pair + index % 2);
        total = kConfig.weights.scales ? fmaf(value, scales[column], total) : total + value;
      }
    }
  }

  Accumulator& accumulator_;
  const Shared& shared_;
  u32 slice_ = own_slice();
  // An instruction takes only one constant, and the assembler would set a register anew for each. It cannot
  // know that threadIdx.y is 0.
  u32 addend_ = Widener::addend_for(0) + threadIdx.y;
  SpanSums sums_{};
  struct {
    bool exists;
    int stage;
    u32 span;
  } pending_{};
};
