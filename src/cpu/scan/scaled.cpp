#include "cpu/kernels/scaled.hpp"

#include <utility>

#include "cpu/scan/kernels.hpp"

namespace fuseprim::impl::cpu {
namespace {

// Calls step(total, at) for each value in the scan's order. at(matrix, pitch) is its element of a matrix.
template <class T, bool kAlongRows, class Step>
void for_each_value(const ScanBlock& block, const Step& step) {
  auto* const carries = static_cast<Scaled*>(block.carries);
  const auto element = [](int64_t row, int64_t column) {
    return [=](const void* matrix, int64_t pitch) -> T& {
      return static_cast<T*>(const_cast<void*>(matrix))[row * pitch + column];
    };
  };
  for (int64_t row = 0; row < block.rows; ++row) {
    if constexpr (kAlongRows) {
      Scaled total = carries[row];
      for (int64_t column = 0; column < block.columns; ++column)
        step(total, element(row, block.reverse ? block.columns - 1 - column : column));
      carries[row] = total;
    } else {
      for (int64_t column = 0; column < block.columns; ++column)
        step(carries[column], element(block.reverse ? block.rows - 1 - row : row, column));
    }
  }
}

template <class T, bool kAlongRows>
[[gnu::flatten]] void multiply(const ScanBlock& given) {
  const ScanBlock block = given;
  for_each_value<T, kAlongRows>(block, [&](Scaled& total, const auto& at) {
    const Scaled before = std::exchange(total, total * Scaled{at(block.values, block.value_pitch)});
    const Scaled result = block.exclusive ? before : total;
    at(block.results, block.result_pitch) = static_cast<T>(result.exponent == 0 ? result.mantissa : result.rounded());
  });
}

template <class T, bool kAlongRows>
[[gnu::flatten]] void recur(const ScanBlock& given) {
  const ScanBlock block = given;
  for_each_value<T, kAlongRows>(block, [&](Scaled& total, const auto& at) {
    const Scaled x = Scaled::of(at(block.values, block.value_pitch));
    const Scaled factor{at(block.factors, block.factor_pitch)};
    const Scaled weighed = block.weighs_own_value ? total + x : total;
    total = factor.mantissa == 0 || weighed.mantissa == 0 ? Scaled{0} : factor * weighed;
    if (!block.weighs_own_value) total = total + x;
    at(block.results, block.result_pitch) =
        static_cast<T>((weighed * Scaled{at(block.weights, block.weight_pitch)}).rounded());
  });
}

template <class T>
ScanKernel kernel_in(const ScanProblem& problem, bool along_rows) {
  if (problem.weights) return along_rows ? &recur<T, true> : &recur<T, false>;
  return along_rows ? &multiply<T, true> : &multiply<T, false>;
}

}  // namespace

ScanKernel scaled_scan_kernel(const ScanProblem& problem, bool along_rows) {
  return problem.epilogue.domain == Domain::f32 ? kernel_in<float>(problem, along_rows)
                                                : kernel_in<double>(problem, along_rows);
}

}  // namespace fuseprim::impl::cpu
