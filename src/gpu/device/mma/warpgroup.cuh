// A warpgroup's tile of a product with wgmma. Each band of a warp's accumulator is its 16 of 64 rows.
#pragma once

#include "mma/swizzled_tile.cuh"
#include "mma/warp.cuh"
#include "ptx/registers.cuh"

// 64 rows of a left operand. In registers they spare a third of the reads of shared memory, or half.
template <class Type, int kLength>
struct RegisterOperand {
  using Element = Type;
  static constexpr int kSteps = kLength * sizeof(Type) / 32;

  u32 words[kSteps][4];

  const auto& at(int step, int /*block*/) const { return words[step]; }

  // Each warp takes the 16 lines from `first` on.
  template <int kLines>
  void load(const SwizzledTile<Type, kLines, kLength>& tile, int first) {
#pragma unroll
    for (int step = 0; step < kSteps; ++step)
      ldmatrix<false>(words[step],
                      shared_address(tile.chunk(first + threadIdx.x % 16, 2 * step + threadIdx.x % 32 / 16)));
  }

  void round_from(const AccumulatorTile<f32, 1, kLength>& values) {
#pragma unroll
    for (int step = 0; step < kSteps; ++step) round_to_operand<Type>(words[step], values.fragments[0], step);
    pin(words);
  }
};

template <class Type, int kLength>
void pin(RegisterOperand<Type, kLength>& operand) {
  pin(operand.words);
}
template <class Type, int kBands, int kColumns>
void pin(AccumulatorTile<Type, kBands, kColumns>& accumulator) {
  // Nested loops would take longer to compile.
  pin(reinterpret_cast<Type(&)[kBands * kColumns / 2]>(accumulator.fragments));
}

// Starts accumulator = a x b, plus what it holds if it `accumulates`, as one group for wgmma_wait. Pin the
// registers after that wait. It takes no more than the first kMostSteps along K.
template <int kMostSteps = 64, class Type, int kBands, int kColumns, class A, class B>
void warpgroup_multiply(AccumulatorTile<Type, kBands, kColumns>& accumulator, const A& a, const B& b,
                        bool accumulates = false) {
  static_assert(A::kSteps == B::kSteps);
  wgmma_fence();
#pragma unroll
  for (int step = 0; step < (A::kSteps < kMostSteps ? A::kSteps : kMostSteps); ++step) {
#pragma unroll
    for (int band = 0; band < kBands; ++band) {
      wgmma<typename A::Element, typename B::Element>(accumulator.fragments[band], a.at(step, band),
                                                      b.at(step), accumulates || step > 0);
    }
  }
  wgmma_commit();
}
