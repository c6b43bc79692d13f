#pragma once

#include <span>

#include "cpu/kernels/kernels.hpp"

// What the processor's dot-product instructions need done to their operands and sums.
namespace fuseprim::impl::cpu {

struct GroupingKernels {
  // Copies a matrix of 8-bit or 16-bit values into 32-bit words, each with a group of consecutive rows. The
  // words' rows are `pitch` words apart, a multiple of kGroup. The last group is padded with zeros.
  void (*group_rows)(int size, const Grid& from, int64_t rows, int64_t columns, char* to, int64_t pitch);
  // Adds 128 to whole cache lines of 8-bit values, which takes them from one signedness to the other.
  void (*flip_signs)(char* values, int64_t count);
  // Subtracts a term for each row and one for each column, modulo 2^32.
  using Subtract = void (*)(uint32_t* sums, int64_t pitch, std::span<const uint32_t> row_terms,
                            std::span<const uint32_t> column_terms);
  Subtract subtract_terms;
  // The same for the product of the two.
  Subtract subtract_products;
};
GroupingKernels grouping_kernels();

}  // namespace fuseprim::impl::cpu
