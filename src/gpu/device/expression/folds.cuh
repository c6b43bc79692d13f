// How threads combine the values of a reduction.
#pragma once

#include "expression/epilogue.cuh"
#include "expression/reducers.cuh"
#include "ptx/warp.cuh"

constexpr reduction::Alg alg_of(Fold fold) {
  using enum reduction::Alg;
  return fold == Fold::sum ? sum : fold == Fold::product ? product : fold == Fold::min ? min : max;
}
template <Tensor kOutput>
using FolderOf = ReducerOf<alg_of(kOutput.fold), T, s32>;

// Combines threads whose numbers differ only in the bits from `nearest` up to `beyond`, into the first of
// them. Each kUse has a buffer of its own.
template <class Reducer, int kUse = 0, class State, int kCount>
void fold_lanes(State (&states)[kCount], int nearest, int beyond, bool is_first) {
  for (int distance = nearest; distance < beyond && distance < kWarp; distance *= 2) {
#pragma unroll
    for (State& state : states) state = Reducer::combine(state, shuffle_across(state, distance));
  }
  const int apart = nearest < kWarp ? kWarp : nearest;
  if (apart >= beyond) return;
  __shared__ State shared[kCount][kThreads];
#pragma unroll
  for (int element = 0; element < kCount; ++element) shared[element][threadIdx.x] = states[element];
  __syncthreads();
  if (!is_first) return;
#pragma unroll 1
  for (int other = apart; other < beyond; other += apart) {
#pragma unroll
    for (int element = 0; element < kCount; ++element)
      states[element] = Reducer::combine(states[element], shared[element][threadIdx.x + other]);
  }
}
