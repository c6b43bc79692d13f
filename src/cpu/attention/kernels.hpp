#pragma once

#include "cpu/kernels/product.hpp"

// The vectorized loops between attention's products.
namespace fuseprim::impl::cpu::attention {

constexpr int64_t kPanelRows = 64;       // as wide as a register tile of the product kernel
constexpr int64_t kMostDecodeRows = 12;  // for each key head, where the lanes are keys
constexpr int64_t kWordKeys = 32;

template <class T>
constexpr T kHidden = -std::numeric_limits<T>::infinity();

// What the columns of a block of scores stand for. Its lines stand for the other.
enum class Lanes : uint8_t { rows, keys };

template <class T>
struct Block {
  T* values;
  int64_t lines;
  int64_t columns;  // whole vectors
  int64_t pitch;
};

// An operand of a product, with dense lines.
struct Matrix {
  const char* data;
  DataType type;
  int64_t pitch;
  int64_t lines;
  int64_t columns;

  Matrix slice(int64_t first, int64_t count) const {
    return {data + first * pitch * size_of(type), type, pitch, count, columns};
  }
};

// Bit key % 32 of words[key / 32 * pitch + row]. Without words, all are set.
struct Bits {
  const uint32_t* words = nullptr;
  int64_t pitch = 0;
};

// In the order in which they apply. All that is null or 0 is left out.
template <class T>
struct Scoring {
  T scale;
  const T* key_scales = nullptr;
  T softcap = 0;
  T* derivatives = nullptr;  // gets those of the cap, laid out like the block
  const T* slopes = nullptr;
  const T* positions = nullptr;  // of the rows, counted from the block's first key
  const T* mask = nullptr;       // laid out like the block
  Bits visible;
};

// What dropout and the values' scales do to weights.
template <class T>
struct Thinning {
  Bits kept;
  T scale = 1;
  const T* value_scales = nullptr;
};

// Blocks are laid out like that of the products.
template <class T>
struct Differentiation {
  const T* weights;
  const T* deltas;
  Thinning<T> dropout;
  T* diff_scores = nullptr;  // gets them
  const T* positions = nullptr;
  T* diff_slopes = nullptr;  // of each row; they are added to
  const T* derivatives = nullptr;
  T scale;
};

template <class T>
struct Kernels {
  // Turns products into scores, which are -inf where hidden, and raises each row's maximum.
  void (*score)(const Block<T>& block, const Scoring<T>& scoring, T* maxima);
  // Replaces x by e^(x - offset), and adds that to its row's sum. No x is above its offset, and one of -inf
  // counts as 0.
  void (*exponentiate)(const Block<T>& block, const T* offsets, T* sums);
  // A weight of 0 stays that.
  void (*thin)(const Block<T>& weights, const Thinning<T>& thinning, T* results);
  // By a value for each row.
  void (*multiply)(const Block<T>& block, const T* operands);
};

// For the gradient, whose lanes are rows.
template <class T>
struct GradientKernels {
  // Replaces x by e^(x - offset) * factor, and -inf by 0 whatever those are.
  void (*weigh)(const Block<T>& block, const T* offsets, const T* factors);
  // Turns the products of diff_dst and values into the gradients of those of queries and keys, which are 0
  // where the weight is.
  void (*differentiate)(const Block<T>& block, const Differentiation<T>& given);
  // Sums the products with another block's values.
  void (*dot)(const Block<T>& block, const T* other, T* sums);
};

template <class T>
Kernels<T> kernels(Lanes lanes);
template <class T>
GradientKernels<T> gradient_kernels();

// They lay out bf16 operands, where the processor multiplies those.
struct Bf16Kernels {
  // These two round, and pad with zeros to whole words of keys. The first makes each two lines one of pairs.
  void (*pair_lines)(const Block<float>& block, uint16_t* pairs);
  // The columns from `rows` on become 0.
  void (*keep_lines)(const Block<float>& block, int64_t rows, uint16_t* lines);
  // Pairs an even number of padded lines.
  void (*interleave)(const Matrix& matrix, uint16_t* pairs);
};
Bf16Kernels bf16_kernels();

// c += a b in f32, for a few dense rows of a, and a b of bf16, f16 or s8 that is converted in registers. n is
// a multiple of kGroup. Null for other types, and on the baseline.
Multiply converting_kernel(DataType b);

// Whether a matrix of bf16, f32 or f64 has a NaN or an infinity.
bool has_specials(const Matrix& matrix);

// Gives the words of kept weights that start at these counters of the generator.
using DropoutKernel = void (*)(const Draw& draw, int64_t threshold, const uint64_t* counters, int64_t count,
                               uint32_t* words);
DropoutKernel dropout_kernel();

}  // namespace fuseprim::impl::cpu::attention
