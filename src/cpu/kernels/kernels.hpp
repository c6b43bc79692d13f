#pragma once

#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>

#include "common/map.hpp"

// The vectorized loops. Each getter returns the version for this process's instruction set.
namespace fuseprim::impl::cpu {

// Elementwise kernels and converters are fastest on multiples of this many elements.
constexpr int64_t kGroup = 16;
constexpr int64_t kCacheLine = 64;
// The processor's own prefetching stops at each page, and loses track of rows that share one.
constexpr int64_t kPrefetchBytes = 4096;
// Less streams so steadily from the last-level cache that prefetches only slow a lone pass down.
constexpr int64_t kSteadyBytes = 12 << 20;
constexpr int kLargestShortExponent = 4;

// How memory holds values. Kernels of the f32 domain convert the 16-bit types in registers.
enum class Storage : uint8_t { plain, bf16, f16 };
// Plain if kernels cannot, and a converter has to.
Storage storage_of(DataType type, Domain domain);

// Dense values, or plain ones that repeat: two groups of them, and at least a cache line.
struct Stream {
  const void* data;
  size_t index_mask;  // all ones, or 0 to repeat
  Storage storage;
  int64_t pitch;  // in bytes, from row to row

  // A wider load than the store before it would wait for all earlier stores, also those that miss the cache.
  void set(const Stream& other) {
    data = other.data;
    index_mask = other.index_mask;
    storage = other.storage;
    pitch = other.pitch;
  }
};

// Memory that will be used next.
struct Upcoming {
  const char* data;
  size_t element_size;
};

struct Sink {
  void* data;  // may be that of an input

  // A kernel fetches these as it goes, so that the memory does not idle.
  std::array<Upcoming, 3> upcoming;
  Storage storage = Storage::plain;
  bool fetches = false;
  bool past_caches = false;  // `data` then starts a cache line
  int64_t rows = 1;          // of `count` elements each
  int64_t pitch = 0;
};

using Kernel = void (*)(const Stream* in, const Sink& out, size_t count);

enum class Arithmetic : uint8_t {
  negate,                  // -a
  magnitude,               // |a|
  multiply_add,            // a b + c
  select,                  // a != 0 ? b : c
  sum_of_products,         // a b + c d
  difference_of_products,  // a b - c d
  hypotenuse,              // |a + b i|
  real_quotient,           // the real part of (a + b i) / (c + d i)
};

Kernel arithmetic_kernel(Domain domain, Arithmetic operation);
Kernel binary_kernel(Domain domain, fuseprim_binary_alg_t alg);
// Takes and gives values of `type` itself, with the results of its domain, but a comparison gives bytes. Null
// where there is none.
Kernel native_binary_kernel(DataType type, fuseprim_binary_alg_t alg);
// neg or abs on the bits of bf16 or f16. It takes x twice.
Kernel half_sign_kernel(bool negates);
// Takes x and y, in a floating-point domain.
Kernel power_kernel(Domain domain);
// Such an exponent, if it repeats, costs only a few products and a square root.
inline bool is_short_exponent(double y) {
  return std::abs(y) <= kLargestShortExponent && 2 * y == std::trunc(2 * y);
}
// Both take x and the constants alpha and beta, in a floating-point domain, and a gradient also a factor.
// Powers, and functions that are plain arithmetic, have no eltwise kernel.
Kernel eltwise_kernel(Domain domain, fuseprim_eltwise_alg_t alg);
Kernel gradient_kernel(Domain domain, fuseprim_eltwise_alg_t alg, fuseprim_gradient_source_t source);

// Numbers that follow each other at a constant distance.
struct Progression {
  int64_t first;
  int64_t step;
  int64_t count;
};

// Writes such numbers, none of them negative, in a domain's type.
using CountKernel = void (*)(Progression numbers, void* values);
CountKernel count_kernel(Domain domain);

// Op::random at these indices, in a floating-point domain.
using RandomKernel = void (*)(const Draw& draw, Progression indices, void* values);
RandomKernel random_kernel(Domain domain);

// Between a real type and a domain; null where they are the same. The two arrays may be one. A 4-bit value
// has a byte to itself here.
using Converter = void (*)(const void* from, void* to, size_t count);
Converter load_converter(DataType type, Domain domain);
Converter store_converter(Domain domain, DataType type);

// A matrix in memory, with strides in bytes.
struct Grid {
  char* data;
  int64_t row;
  int64_t column;

  char* at(int64_t row_index, int64_t column_index) const {
    return data + row_index * row + column_index * column;
  }
  Grid from(int64_t row_index, int64_t column_index) const {
    return {at(row_index, column_index), row, column};
  }
  Grid transposed() const { return {data, column, row}; }
};

// Copies elements of one size between any two layouts.
using Mover = void (*)(const Grid& from, const Grid& to, int64_t rows, int64_t columns);
Mover mover(int element_size);

// The same between 4-bit elements and bytes that hold one each. Their grid counts half bytes from the address
// 0.
Mover nibble_unpacker();
// It leaves the other half of a byte as it was.
Mover nibble_packer();

// Copies rows of bytes past the caches. Other threads see them after finish_streaming.
using Streamer = void (*)(const Grid& from, const Grid& to, int64_t rows, int64_t row_bytes);
Streamer streamer();
void finish_streaming();

enum class Fold : uint8_t { sum, product, min, max, sum_of_magnitudes, sum_of_squares, max_magnitude };

Fold fold_of(fuseprim_reduction_alg_t alg);

// Kernels over a matrix with dense rows, `pitch` elements apart. They take any sizes.
struct FoldKernels {
  using Accumulate = void (*)(const void* values, int64_t pitch, int64_t rows, int64_t columns, void* totals);
  void (*reset)(void* totals, int64_t count);
  Accumulate down_columns;  // one total per column
  Accumulate along_rows;    // one total per row
  // The index of the first NaN or `*value` among values `step` apart, one of which is that.
  int64_t (*find)(const void* values, int64_t step, int64_t count, const void* value);
};
// For the type of a domain, and for min and max also s32, s8 and u8. A sum also reads the 16-bit storages,
// into totals of f32.
FoldKernels fold_kernels(DataType type, Fold fold);

constexpr int64_t kProductRows = 6;  // of one register tile

}  // namespace fuseprim::impl::cpu
