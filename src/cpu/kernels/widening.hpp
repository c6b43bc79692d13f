#pragma once

#include "cpu/kernels/fetcher.hpp"

// Kernels for operands that are narrower than their sums. Getters give null for a type or an instruction set
// that has none.
namespace fuseprim::impl::cpu {

// What each code of a 4-bit type stands for.
const std::array<float, 16>& nibble_values(DataType type);

// Dense lines, each of which starts a byte.
struct Lines {
  DataType type;
  const char* data;
  int64_t pitch;  // in bytes
  int64_t count;
  int64_t length;
};

// To f32, or to bf16 if that holds the type's values. The pitch is in elements.
using Widen = void (*)(const Lines& from, void* to, int64_t pitch);
Widen widen_kernel(DataType from, DataType to);

// Makes (value - zero point) * scale of f32 or f64 values, with one of each for a column. Either may be null.
using Rescale = void (*)(void* values, int64_t pitch, int64_t rows, int64_t columns, const void* zero_points,
                         const void* scales);
Rescale rescale_kernel(DataType type);

// The bare products of a run of K over which no scale or zero point changes. Rows are padded to kGroup.
struct RunSums {
  const float* products;
  int64_t pitch;
  int64_t rows;
  int64_t columns;
  // These may be null.
  const float* zero_points;  // for each column
  const float* row_sums;     // of src, which the zero points need
  const float* column_scales;
  const float* row_scales;
  int64_t row_scales_step;
};
using AddRun = void (*)(const RunSums& run, float* sums, int64_t pitch, bool accumulate);
AddRun add_run_kernel();

// So few rows are fastest with all of K at once, since the weights then stream without a break.
constexpr int64_t kStreamedRows = 2;

// c += a b for few rows, where b is widened in registers. The rows of a and c are dense.
struct WideningProduct {
  // Null where there is none. Its steps are 0 where it repeats, and a vector may be read from any value on.
  struct Parameter {
    const float* values;
    int64_t run_step;
    int64_t column_step;
    Footprint upcoming;  // which the kernel fetches as it goes
  };

  DataType type;  // of b
  const float* a;
  int64_t a_row;
  const char* b;
  int64_t b_pitch;  // in bytes, from one dense line to the next
  float* c;
  int64_t c_row;
  int64_t m;
  int64_t n;
  int64_t k;
  int64_t run;  // of K, that shares a scale and a zero point
  Parameter scales;
  Parameter zero_points;
  // Of each run of each row. The zero points of a 4-bit b that is dense along K need them.
  const float* a_sums;
  int64_t a_sums_row;
  // For `widening_along_n_with_copies`: where in a the copy for each kGroup columns starts.
  const int64_t* a_copies = nullptr;
};

struct WideningKernel {
  void (*multiply)(const WideningProduct&);
  int64_t unit;  // of the size along which b is dense
  int64_t rows;  // that one pass over b serves
  // If set, a's rows must pass through this first.
  void (*reorder_a)(float* values, int64_t count) = nullptr;
};
// Of a 4-bit b that is dense along K. Its last unit may end at any word, if zeros fill up that of a.
constexpr int64_t kWordElements = 8;

// For a b that is dense along K, as its parameters are. `run` is a multiple of the unit, or for a 4-bit b of
// 8, up to 256.
WideningKernel widening_along_k(DataType type);
// The same for a 4-bit b and an a whose values bf16 holds. It needs the processor's dot products of those.
WideningKernel widening_pairs_along_k();
// For one that is dense along N, as its parameters are.
WideningKernel widening_along_n(DataType type);
// The same without parameters, where columns have copies of a of their own.
WideningKernel widening_along_n_with_copies(DataType type);

// Copies rows once for each line of scales, which multiply them. All pitches leave room for whole vectors.
struct ScaledCopies {
  const float* values;
  int64_t row_pitch;
  int64_t rows;
  int64_t columns;
  int64_t count;
  // Either may be null.
  const float* scales;
  const float* zero_points;
  float* copies;   // over [count, rows, columns]
  int64_t pitch;   // of those three
  float* offsets;  // over [count, rows]: it adds the copies' inner products with the zero points
};
using CopyScaled = void (*)(const ScaledCopies&);
CopyScaled copy_scaled_kernel();

}  // namespace fuseprim::impl::cpu
