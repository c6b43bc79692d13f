#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/attention/kernels.cpp"  // NOLINT(bugprone-suspicious-include)
#include <hwy/foreach_target.h>

#include "cpu/attention/kernels.hpp"
#include "cpu/kernels/math-inl.hpp"
#include "cpu/kernels/philox-inl.hpp"
#include "cpu/kernels/product-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace fuseprim::impl::cpu::HWY_NAMESPACE {
namespace {

using attention::Bits;
using attention::Block;
using attention::kWordKeys;

// A block by its rows and keys, whichever of them run along the lanes.
template <class T, attention::Lanes kAlong>
struct Layout {
  static constexpr bool kAlongKeys = kAlong == attention::Lanes::keys;
  static constexpr int64_t kRowStep = kAlongKeys ? 1 : kLanes<T>;
  static constexpr int64_t kKeyStep = kAlongKeys ? kLanes<T> : 1;
  static constexpr Tag<T> kTag{};
  using V = Vector<T>;

  explicit Layout(const Block<T>& block)
      : values(block.values),
        rows(kAlongKeys ? block.lines : block.columns),
        keys(kAlongKeys ? block.columns : block.lines),
        pitch(block.pitch) {}

  HWY_INLINE int64_t at(int64_t row, int64_t key) const {
    return kAlongKeys ? row * pitch + key : key * pitch + row;
  }
  static HWY_INLINE V of_row(const T* array, int64_t row) {
    return kAlongKeys ? hn::Set(kTag, array[row]) : hn::LoadU(kTag, array + row);
  }
  static HWY_INLINE V of_key(const T* array, int64_t key) {
    return kAlongKeys ? hn::LoadU(kTag, array + key) : hn::Set(kTag, array[key]);
  }
  static HWY_INLINE V distance(const T* positions, int64_t row, int64_t key) {
    const V number = hn::Set(kTag, static_cast<T>(key));
    return hn::Abs(of_row(positions, row) - (kAlongKeys ? number + hn::Iota(kTag, 0) : number));
  }
  static HWY_INLINE V offset(const T* offsets, int64_t row) {
    const V given = of_row(offsets, row);
    return hn::IfThenZeroElse(given == like(given, -kInfinity), given);
  }
  static HWY_INLINE auto is_set(Bits bits, int64_t row, uint64_t key) {
    const hn::RebindToUnsigned<Tag<T>> du;
    const uint32_t* const words = bits.words + key / kWordKeys * bits.pitch + row;
    const auto bit = hn::Set(du, uint32_t{1} << key % kWordKeys);
    if constexpr (kAlongKeys) {
      return hn::RebindMask(kTag, hn::TestBit(hn::Set(du, *words), bit << hn::Iota(du, 0)));
    } else if constexpr (sizeof(T) == 4) {
      return hn::RebindMask(kTag, hn::TestBit(hn::LoadU(du, words), bit));
    } else {
      const hn::Rebind<uint32_t, Tag<T>> stored;
      return hn::RebindMask(kTag, hn::TestBit(hn::PromoteTo(du, hn::LoadU(stored, words)), bit));
    }
  }
  static HWY_INLINE void store_maximum(V highest, T* maxima, int64_t row) {
    if constexpr (kAlongKeys) {
      maxima[row] = hn::ReduceMax(kTag, highest);
    } else {
      hn::StoreU(highest, kTag, maxima + row);
    }
  }
  static HWY_INLINE void add_sum(V sum, T* sums, int64_t row) {
    if constexpr (kAlongKeys) {
      sums[row] += hn::ReduceSum(kTag, sum);
    } else {
      hn::StoreU(hn::LoadU(kTag, sums + row) + sum, kTag, sums + row);
    }
  }

  // For a function that is one long chain of operations, which several vectors go through side by side.
  template <class Function>
  HWY_INLINE void transform_row(int64_t row, const Function& function) const {
    constexpr int64_t kStep = kSides<T> * kKeyStep;
    int64_t key = 0;
    for (; key + kStep <= keys; key += kStep) {
      V sides[kSides<T>];
      HWY_UNROLL(4)
      for (size_t side = 0; side < kSides<T>; ++side)
        sides[side] = function(hn::LoadU(kTag, values + at(row, key + side * kKeyStep)));
      HWY_UNROLL(4)
      for (size_t side = 0; side < kSides<T>; ++side)
        hn::StoreU(sides[side], kTag, values + at(row, key + side * kKeyStep));
    }
    for (; key < keys; key += kKeyStep)
      hn::StoreU(function(hn::LoadU(kTag, values + at(row, key))), kTag, values + at(row, key));
  }

  T* values;
  int64_t rows;
  int64_t keys;
  int64_t pitch;
};

template <class T>
using AlongRows = Layout<T, attention::Lanes::rows>;

// A plain loop only scales, and has none of the others' branches.
template <class L, bool kIsPlain, class T>
HWY_INLINE void score_with(const L block, const attention::Scoring<T> scoring, T* maxima) {
  const Tag<T> d;
  const Vector<T> scale = hn::Set(d, scoring.scale);
  const Vector<T> hidden = like(scale, -kInfinity);
  const Vector<T> inverse_cap = hn::Set(d, kIsPlain || scoring.softcap == 0 ? 0 : 1 / scoring.softcap);
  for (int64_t row = 0; row < block.rows; row += L::kRowStep) {
    // Two maxima take turns, since one would wait for itself.
    Vector<T> highest = L::of_row(maxima, row);
    Vector<T> other_highest = highest;
    for (int64_t key = 0; key < block.keys; key += L::kKeyStep) {
      const int64_t at = block.at(row, key);
      Vector<T> x = hn::LoadU(d, block.values + at) * scale;
      if constexpr (!kIsPlain) {
        if (scoring.key_scales != nullptr) x *= L::of_key(scoring.key_scales, key);
        if (scoring.softcap != 0) {
          const Vector<T> y = tanh(x * inverse_cap);
          if (scoring.derivatives != nullptr)
            hn::StoreU(hn::NegMulAdd(y, y, like(y, 1)), d, scoring.derivatives + at);
          x = y * hn::Set(d, scoring.softcap);
        }
        if (scoring.slopes != nullptr)
          x = hn::NegMulAdd(L::of_row(scoring.slopes, row), L::distance(scoring.positions, row, key), x);
        if (scoring.mask != nullptr) {
          const Vector<T> added = hn::LoadU(d, scoring.mask + at);
          x = hn::IfThenElse(added == hidden, hidden, x + added);
        }
        if (scoring.visible.words != nullptr)
          x = hn::IfThenElse(L::is_set(scoring.visible, row, key), x, hidden);
      }
      hn::StoreU(x, d, block.values + at);
      x = hn::Max(x, highest);
      highest = other_highest;
      other_highest = x;
    }
    L::store_maximum(hn::Max(highest, other_highest), maxima, row);
  }
}

template <class L, class T>
void score(const Block<T>& block, const attention::Scoring<T>& scoring, T* maxima) {
  if (scoring.key_scales == nullptr && scoring.softcap == 0 && scoring.slopes == nullptr &&
      scoring.mask == nullptr && scoring.visible.words == nullptr)
    return score_with<L, true>(L(block), scoring, maxima);
  score_with<L, false>(L(block), scoring, maxima);
}

// Subnormal weights would slow the products down a hundredfold. The error grows with |x|, as does that of x.
template <class V>
HWY_INLINE V flushed_exp(V given) {
  const V lowest = like(given, kIsF32<V> ? -87 : -708);
  const V x = at_least(given, lowest);
  if constexpr (kIsF32<V>) {
    const V n = nearest_multiple_of_ln2(x);
    const V fraction = exp2_of_fraction(hn::MulSub(x, like(x, std::numbers::log2e), n));
    return hn::IfThenZeroElse(given < lowest, times_power_of_two(fraction, n));
  }
  const auto [exponent, excess] = split_exponential(x);
  return hn::IfThenZeroElse(given < lowest, times_power_of_two(excess + like(x, 1), exponent));
}

template <class L, class T>
void exponentiate(const Block<T>& given, const T* offsets, T* sums) {
  const Tag<T> d;
  const L block(given);
  for (int64_t row = 0; row < block.rows; row += L::kRowStep) {
    const Vector<T> offset = L::offset(offsets, row);
    Vector<T> sum = hn::Zero(d);
    block.transform_row(row, [&](Vector<T> x) HWY_ATTR {
      const Vector<T> weight = flushed_exp(x - offset);
      sum += weight;
      return weight;
    });
    L::add_sum(sum, sums, row);
  }
}

template <class L, class T>
HWY_INLINE Vector<T> thinned(Vector<T> x, const attention::Thinning<T>& thinning, int64_t row, int64_t key) {
  if (thinning.kept.words != nullptr)
    x = hn::IfThenElseZero(L::is_set(thinning.kept, row, key), x * hn::Set(Tag<T>{}, thinning.scale));
  if (thinning.value_scales == nullptr) return x;
  return hn::IfThenZeroElse(x == like(x, 0), x * L::of_key(thinning.value_scales, key));
}

template <class L, class T>
void thin(const Block<T>& given, const attention::Thinning<T>& rules, T* results) {
  const Tag<T> d;
  const L block(given);
  const attention::Thinning<T> thinning = rules;
  for (int64_t row = 0; row < block.rows; row += L::kRowStep) {
    for (int64_t key = 0; key < block.keys; key += L::kKeyStep) {
      const int64_t at = block.at(row, key);
      hn::StoreU(thinned<L>(hn::LoadU(d, block.values + at), thinning, row, key), d, results + at);
    }
  }
}

template <class L, class T>
void multiply(const Block<T>& given, const T* operands) {
  const Tag<T> d;
  const L block(given);
  for (int64_t row = 0; row < block.rows; row += L::kRowStep) {
    const Vector<T> operand = L::of_row(operands, row);
    if (hn::AllTrue(d, operand == like(operand, 1))) continue;
    for (int64_t key = 0; key < block.keys; key += L::kKeyStep) {
      T* const values = block.values + block.at(row, key);
      hn::StoreU(hn::LoadU(d, values) * operand, d, values);
    }
  }
}

template <class T, class L = AlongRows<T>>
void weigh(const Block<T>& given, const T* offsets, const T* factors) {
  const L block(given);
  for (int64_t row = 0; row < block.rows; row += L::kRowStep) {
    const Vector<T> offset = L::offset(offsets, row);
    const Vector<T> factor = L::of_row(factors, row);
    block.transform_row(row, [&](Vector<T> x) HWY_ATTR {
      const Vector<T> exponent = at_most(x - offset, like(x, sizeof(T) == 4 ? 90 : 711));
      return hn::IfThenZeroElse(x == like(x, -kInfinity), flushed_exp(exponent) * factor);
    });
  }
}

template <class T, class L = AlongRows<T>>
void differentiate(const Block<T>& given, const attention::Differentiation<T>& rules) {
  const Tag<T> d;
  const L block(given);
  const attention::Differentiation<T> with = rules;
  for (int64_t row = 0; row < block.rows; row += L::kRowStep) {
    const Vector<T> delta = L::of_row(with.deltas, row);
    Vector<T> diff_slope = hn::Zero(d);
    for (int64_t key = 0; key < block.keys; ++key) {
      const int64_t at = block.at(row, key);
      const Vector<T> weight = hn::LoadU(d, with.weights + at);
      const auto is_out = weight == hn::Zero(d);
      const Vector<T> excess = thinned<L>(hn::LoadU(d, block.values + at), with.dropout, row, key) - delta;
      Vector<T> x = hn::IfThenZeroElse(is_out, weight * excess);
      if (with.diff_scores != nullptr) hn::StoreU(x, d, with.diff_scores + at);
      if (with.diff_slopes != nullptr)
        diff_slope = hn::NegMulAdd(L::distance(with.positions, row, key), x, diff_slope);
      if (with.derivatives != nullptr)
        x = hn::IfThenZeroElse(is_out, x * hn::LoadU(d, with.derivatives + at));
      hn::StoreU(x * hn::Set(d, with.scale), d, block.values + at);
    }
    if (with.diff_slopes != nullptr) L::add_sum(diff_slope, with.diff_slopes, row);
  }
}

template <class T>
void dot(const Block<T>& block, const T* other, T* sums) {
  const Tag<T> d;
  for (int64_t column = 0; column < block.columns; column += kLanes<T>) {
    Vector<T> sum = hn::Zero(d);
    for (int64_t line = 0, at = column; line < block.lines; ++line, at += block.pitch)
      sum = hn::MulAdd(hn::LoadU(d, block.values + at), hn::LoadU(d, other + at), sum);
    hn::StoreU(sum, d, sums + column);
  }
}

template <class T, class L>
constexpr attention::Kernels<T> kKernels{&score<L, T>, &exponentiate<L, T>, &thin<L, T>, &multiply<L, T>};

template <class T>
attention::Kernels<T> find_kernels(attention::Lanes lanes) {
  if (lanes == attention::Lanes::rows) return kKernels<T, AlongRows<T>>;
  return kKernels<T, Layout<T, attention::Lanes::keys>>;
}

template <class T>
attention::GradientKernels<T> find_gradient_kernels() {
  return {&weigh<T>, &differentiate<T>, &dot<T>};
}

#if HWY_TARGET <= HWY_AVX3
// In assembly, for the reason at DotProducts.
HWY_INLINE Vector<uint16_t> rounded(Vector<float> low, Vector<float> high) {
  Vector<uint16_t> both;
  asm("vcvtne2ps2bf16 %2, %1, %0" : "=v"(both.raw) : "v"(high.raw), "v"(low.raw));
  return both;
}

void pair_lines(const Block<float>& given, uint16_t* pairs) {
  const Tag<float> d;
  const Tag<uint16_t> halves;
  const Block<float> block = given;
  const auto lane = hn::Iota(halves, 0);
  const auto in_turns =
      hn::IndicesFromVec(halves, hn::ShiftRight<1>(lane) + hn::ShiftLeft<4>(lane & hn::Set(halves, 1)));
  for (int64_t line = 0; line < round_up(block.lines, kWordKeys); line += 2) {
    for (int64_t column = 0; column < block.columns; column += kLanes<float>) {
      const auto load = [&](int64_t from) HWY_ATTR {
        return from < block.lines ? hn::LoadU(d, block.values + from * block.pitch + column) : hn::Zero(d);
      };
      hn::StoreU(hn::TableLookupLanes(rounded(load(line), load(line + 1)), in_turns), halves,
                 pairs + line * block.pitch + 2 * column);
    }
  }
}

void keep_lines(const Block<float>& given, int64_t rows, uint16_t* lines) {
  const Tag<float> d;
  const Tag<uint16_t> halves;
  const Block<float> block = given;
  for (int64_t column = 0; column < rows; column += kLanes<uint16_t>) {
    const auto is_row = hn::FirstN(halves, rows - column);
    int64_t at = column;
    for (int64_t line = 0; line < block.lines; ++line, at += block.pitch) {
      const auto both =
          rounded(hn::LoadU(d, block.values + at), hn::LoadU(d, block.values + at + kLanes<float>));
      hn::StoreU(hn::IfThenElseZero(is_row, both), halves, lines + at);
    }
    for (int64_t line = block.lines; line % kWordKeys != 0; ++line, at += block.pitch)
      hn::StoreU(hn::Zero(halves), halves, lines + at);
  }
}

void interleave(const attention::Matrix& matrix, uint16_t* pairs) {
  const Tag<uint16_t> d;
  const auto* const values = reinterpret_cast<const uint16_t*>(matrix.data);
  const int64_t pitch = matrix.pitch;
  for (int64_t first = 0; first < matrix.lines * pitch; first += 2 * pitch) {
    for (int64_t column = 0; column < pitch; column += kLanes<uint16_t>) {
      hn::StoreInterleaved2(hn::LoadU(d, values + first + column),
                            hn::LoadU(d, values + first + pitch + column), d, pairs + first + 2 * column);
    }
  }
}

attention::Bf16Kernels find_bf16_kernels() { return {&pair_lines, &keep_lines, &interleave}; }
#else
attention::Bf16Kernels find_bf16_kernels() { return {}; }
#endif

template <class Stored, int kRows, int kVectors>
HWY_INLINE void converting_tile(const Product& product, int64_t first_row, int64_t first_column) {
  const Tag<float> d;
  const auto* a = static_cast<const float*>(product.a) + first_row * product.a_row;
  const auto* b = static_cast<const Stored*>(product.b) + first_column;
  Vector<float> sums[kRows][kVectors];
  for_each_sum<kRows, kVectors>([&](int row, int vector)
                                    FUSEPRIM_INLINE_LAMBDA { sums[row][vector] = hn::Zero(d); });
  for (int64_t line = 0; line < product.k; ++line, ++a, b += product.b_row) {
    for_each_sum<kRows, kVectors>([&](int row, int vector) FUSEPRIM_INLINE_LAMBDA {
      sums[row][vector] =
          hn::MulAdd(hn::Set(d, a[row * product.a_row]),
                     load_operand<MultiplyAdds<float>>(b + vector * kLanes<float>), sums[row][vector]);
    });
  }
  float* const c = static_cast<float*>(product.c) + first_row * product.c_row + first_column;
  for_each_sum<kRows, kVectors>([&](int row, int vector) FUSEPRIM_INLINE_LAMBDA {
    deposit(sums[row][vector], c + row * product.c_row + vector * kLanes<float>, true);
  });
}

template <class Stored, int kRows = 4>
void multiply_converting(const Product& given) {
  constexpr int kVectors = kIsAvx512 || kRows <= 2 ? 4 : 2;
  Product product = given;
  for (; product.m >= kRows; product.m -= kRows) {
    int64_t column = 0;
    for (; column + kVectors * kLanes<float> <= product.n; column += kVectors * kLanes<float>)
      converting_tile<Stored, kRows, kVectors>(product, product.m - kRows, column);
    for (; column < product.n; column += kLanes<float>)
      converting_tile<Stored, kRows, 1>(product, product.m - kRows, column);
  }
  if constexpr (kRows > 1) {
    if (product.m != 0) multiply_converting<Stored, kRows - 1>(product);
  }
}

template <bool kConverts = !kIsBaseline>
Multiply find_converting_kernel(DataType type) {
  if constexpr (kConverts) {
    if (type == fuseprim_bf16) return &multiply_converting<hwy::bfloat16_t>;
    if (type == fuseprim_f16) return &multiply_converting<hwy::float16_t>;
    if (type == fuseprim_s8) return &multiply_converting<int8_t>;
  }
  return nullptr;
}

// Only an exponent of all ones carries into the sign when 1 is added to it.
template <class Word>
bool has_full_exponent(const attention::Matrix& matrix, int mantissa_bits) {
  const Tag<Word> d;
  const auto one = hn::Set(d, static_cast<Word>(Word{1} << mantissa_bits));
  const auto magnitude = hn::Set(d, std::numeric_limits<Word>::max() >> 1);
  auto carries = hn::Zero(d);
  for (int64_t line = 0; line < matrix.lines; ++line) {
    const Word* const words = reinterpret_cast<const Word*>(matrix.data) + line * matrix.pitch;
    int64_t column = 0;
    for (; column + kLanes<Word> <= matrix.columns; column += kLanes<Word>)
      carries |= (hn::LoadU(d, words + column) & magnitude) + one;
    if (column != matrix.columns)
      carries |= (load_first(d, words + column, matrix.columns - column) & magnitude) + one;
  }
  return !hn::AllTrue(d, hn::AndNot(magnitude, carries) == hn::Zero(d));
}

bool find_specials(const attention::Matrix& matrix) {
  if (matrix.type == fuseprim_bf16) return has_full_exponent<uint16_t>(matrix, 7);
  if (matrix.type == fuseprim_f32) return has_full_exponent<uint32_t>(matrix, 23);
  return has_full_exponent<uint64_t>(matrix, 52);
}

// Compares the numbers with the threshold from their highest bits on, until all differ from it.
void draw_kept(const Draw& draw, int64_t threshold, const uint64_t* counters, int64_t count,
               uint32_t* words) {
  constexpr Tag<uint64_t> kTag;
  constexpr int64_t kAtOnce = kPhiloxSides * kLanes<uint64_t>;
  for (int64_t first = 0; first < count; first += kAtOnce) {
    const int64_t used = std::min(kAtOnce, count - first);
    std::array<uint64_t, kAtOnce> lanes;
    for (int64_t lane = 0; lane < kAtOnce; ++lane) lanes[lane] = counters[first + std::min(lane, used - 1)];
    Vector<uint64_t> are_above[kPhiloxSides];
    Vector<uint64_t> are_level[kPhiloxSides];
    for (int side = 0; side < kPhiloxSides; ++side) {
      are_above[side] = hn::Zero(kTag);
      are_level[side] = hn::Set(kTag, 0xFFFFFFFF);
    }
    for (auto rest = static_cast<uint32_t>(threshold << (32 - draw.bits)); rest != 0; rest <<= 4) {
      Vector<uint64_t> drawn[kPhiloxSides][4];
      philox(draw, lanes.data(), drawn);
      Vector<uint64_t> any_level = hn::Zero(kTag);
      HWY_UNROLL(kPhiloxSides)
      for (int side = 0; side < kPhiloxSides; ++side) {
        HWY_UNROLL(4)
        for (int word = 0; word < 4; ++word) {
          const auto wanted = hn::Set(kTag, -uint64_t{rest << word >> 31});
          are_above[side] |= hn::AndNot(wanted, drawn[side][word]) & are_level[side];
          are_level[side] = hn::AndNot(wanted ^ drawn[side][word], are_level[side]);
        }
        any_level |= are_level[side];
      }
      if (hn::AllTrue(kTag, any_level == hn::Zero(kTag))) break;
      for (uint64_t& counter : lanes) ++counter;
    }
    for (int side = 0; side < kPhiloxSides; ++side)
      hn::StoreU(are_above[side] | are_level[side], kTag, lanes.data() + side * kLanes<uint64_t>);
    std::copy_n(lanes.begin(), used, words + first);
  }
}

}  // namespace
}  // namespace fuseprim::impl::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace fuseprim::impl::cpu::attention {

template <class T>
Kernels<T> kernels(Lanes lanes) {
  return FUSEPRIM_FOR_TARGET(find_kernels<T>)(lanes);
}
template Kernels<float> kernels(Lanes lanes);
template Kernels<double> kernels(Lanes lanes);

template <class T>
GradientKernels<T> gradient_kernels() {
  return FUSEPRIM_FOR_TARGET(find_gradient_kernels<T>)();
}
template GradientKernels<float> gradient_kernels();
template GradientKernels<double> gradient_kernels();

Bf16Kernels bf16_kernels() { return FUSEPRIM_FOR_TARGET(find_bf16_kernels)(); }

Multiply converting_kernel(DataType b) { return FUSEPRIM_FOR_TARGET(find_converting_kernel<>)(b); }

bool has_specials(const Matrix& matrix) { return FUSEPRIM_FOR_TARGET(find_specials)(matrix); }

DropoutKernel dropout_kernel() { return FUSEPRIM_FOR_TARGET(draw_kept); }

}  // namespace fuseprim::impl::cpu::attention
#endif
