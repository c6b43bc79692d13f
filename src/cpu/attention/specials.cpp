#include "cpu/attention/specials.hpp"

#include <bit>
#include <cmath>

namespace fuseprim::impl::cpu::attention {
namespace {

float value_of(uint16_t bf16) { return std::bit_cast<float>(uint32_t{bf16} << 16); }
template <class T>
T value_of(T value) {
  return value;
}

// Calls visit(elements) with a pointer of the matrix's type.
template <class Visit>
void with_elements(const Matrix& matrix, const Visit& visit) {
  if (matrix.type == fuseprim_bf16) return visit(reinterpret_cast<const uint16_t*>(matrix.data));
  if (matrix.type == fuseprim_f32) return visit(reinterpret_cast<const float*>(matrix.data));
  visit(reinterpret_cast<const double*>(matrix.data));
}

}  // namespace

Matrix finite_copy(const Matrix& matrix, char* buffer, int64_t pitch) {
  with_elements(matrix, [&]<class Element>(const Element* elements) {
    for (int64_t line = 0; line < matrix.lines; ++line) {
      const Element* const from = elements + line * matrix.pitch;
      std::transform(from, from + matrix.columns, reinterpret_cast<Element*>(buffer) + line * pitch,
                     [](Element element) { return std::isfinite(value_of(element)) ? element : Element{}; });
    }
  });
  return {buffer, matrix.type, pitch, matrix.lines, matrix.columns};
}

template <class T>
void add_specials(const Matrix& matrix, const SpecialProduct<T>& product) {
  with_elements(matrix, [&](const auto* elements) {
    for (int64_t line = 0; line < matrix.lines; ++line) {
      if (!has_specials(matrix.slice(line, 1))) continue;
      for (int64_t target = 0; target < product.targets; ++target) {
        const int64_t at = target * product.factor_pitches.row + line * product.factor_pitches.column;
        if (product.weights[at] == 0) continue;
        T* const sums = product.sums + target * product.sum_pitches.row;
        for (int64_t column = 0; column < matrix.columns; ++column) {
          const auto value = static_cast<T>(value_of(elements[line * matrix.pitch + column]));
          if (!std::isfinite(value)) sums[column * product.sum_pitches.column] += product.factors[at] * value;
        }
      }
    }
  });
}

template void add_specials(const Matrix& matrix, const SpecialProduct<float>& product);
template void add_specials(const Matrix& matrix, const SpecialProduct<double>& product);

}  // namespace fuseprim::impl::cpu::attention
