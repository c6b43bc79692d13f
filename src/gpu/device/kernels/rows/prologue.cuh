// The pre-ops of a run. If there are any, the generated source has defined FP_PROLOGUE_INPUTS,
// FP_PROLOGUE_OUTPUTS and `prepare`, which are like the epilogue's.
#pragma once

#include "kernels/rows/access.cuh"

#ifdef FP_PROLOGUE_INPUTS
struct Prologue {
  static constexpr bool kExists = true;
#define FP_PROLOGUE_OPERAND(number) Operand<kTensorAt[number]> x##number;
  FP_PROLOGUE_INPUTS(FP_PROLOGUE_OPERAND)
  T values[kWidth];

  void for_each([[maybe_unused]] const auto& visit) {
#define FP_VISIT(number) visit(x##number);
    FP_PROLOGUE_INPUTS(FP_VISIT)
  }

  template <int kCount>
  void run(const Rows& rows, [[maybe_unused]] const Position& at, const auto& source) {
    struct {
      FP_PROLOGUE_OUTPUTS(FP_UNROUNDED)
    } further{};
#pragma unroll
    for (int element = 0; element < kCount; ++element)
      values[element] =
          to<T>(prepare(source[element], *this, element, rows.parameters.loop.constants, further));
#define FP_STORE_PREPARED(number)                    \
  Operand<kTensorAt[number]>::store_further<kCount>( \
      rows, at, Operand<kTensorAt[number]>::Vector::rounded(further.x##number.values));
    FP_PROLOGUE_OUTPUTS(FP_STORE_PREPARED)
  }

  T at(const auto& /*source*/, int element) const { return values[element]; }
};
#else
struct Prologue {
  static constexpr bool kExists = false;

  void for_each(const auto& /*visit*/) {}
  template <int kCount>
  void run(const Rows& /*rows*/, const Position& /*at*/, const auto& /*source*/) {}
  T at(const auto& source, int element) const { return source.at(element); }
};
#endif
