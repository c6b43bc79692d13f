// Attention's options, for one score or one row. Each is nothing where the configuration lacks it.
#pragma once

#include "kernels/attention/task.cuh"

struct Score {
  T value;
  T cap_slope;  // the derivative of the softcap
};

// Never fused with a later subtraction, which would see a value other than the one that was compared.
inline Score score_of(const Parameters& parameters, T product) {
  if constexpr (kConfig.has_softcap)
    product = hyperbolic_tangent(product * constant<T>(parameters.cap_scale));
  // The slope is never NaN, which would outlast the weight 0 of a hidden key.
  return {binary_mul(product, constant<T>(parameters.score_scale)),
          kConfig.has_softcap ? fmax(1 - product * product, T{0}) : 1};
}

// ALiBi for one row, whose keys count from `origin`.
struct Bias {
  T position;
  T slope = 0;

  Bias(const Task& task, int row, int origin) : position(to<T>(task.position_of(row) - origin)) {
    if constexpr (kConfig.slopes) slope = to<T>(of_head<kConfig.slopes>(task, row)) * kScoreUnit;
  }
  T distance(int key) const { return fabs(position - static_cast<T>(key)); }
  T added_to(T score, int key) const { return kConfig.slopes ? fma(-slope, distance(key), score) : score; }

  // The row need not exist.
  template <Tensor kTensor>
  static auto of_head(const Task& task, int row) {
    return task.lines<kTensor, false>()[task.member_of(row) * task.stride<kTensor>(1)];
  }
};

inline T sink_of(const Task& task, int row) {
  return binary_mul(to<T>(Bias::of_head<kConfig.sinks>(task, row)), kScoreUnit);
}

// As a number to add, in either case. A constant number of `further` keys costs no arithmetic.
inline T mask_at(const Task& task, int row, int key, int further = 0) {
  const Index stride = kConfig.has_dense_mask ? 1 : task.stride<kConfig.mask>(3);
  const T value =
      to<T>((task.line<kConfig.mask, false>(row) + (task.first_key() + key) * stride)[further * stride]);
  return kAddsMask ? value : value != 0 ? 0 : minus_infinity();
}
// `unit` is what the score still has to be multiplied by. A hidden one may be NaN.
inline T masked(T score, T unit, T mask) { return fma(mask == minus_infinity() ? 0 : score, unit, mask); }

inline T keep_scale(const Parameters& parameters) {
  return kConfig.has_dropout ? constant<T>(parameters.dropout.scale) : 1;
}

// A bit for each key that dropout keeps, from `key` up to the next multiple of 32. Each random word has one
// bit of all their numbers, the highest first, so the comparisons with the threshold are nearly always over
// after 12 or 16.
inline u32 kept_keys(const Task& task, int row, int key) {
  constexpr int kBits = 24;
  const Parameters& parameters = task.parameters;
  const DropoutArguments& dropout = parameters.dropout;
  u64 seed = dropout.seed.value;
  u64 offset = dropout.offset.value;
  if constexpr (kConfig.seed) seed += *parameters.loop.address<kConfig.seed>();
  if constexpr (kConfig.offset) offset += *parameters.loop.address<kConfig.offset>();
  const u64 row_number = task.batch * dropout.row_strides[0].value +
                         (task.key_head * task.group() + task.member_of(row)) * dropout.row_strides[1].value +
                         (task.first_query() + task.query_of(row)) * dropout.row_strides[2].value;
  const u64 start = (row_number * ((static_cast<u32>(parameters.keys.value) + 31) / 32) + key / 32) * 32;
  u32 threshold = static_cast<u32>(dropout.threshold.value) << (32 - kBits);
  u32 above = 0;
  u32 equal = ~0U;
  const auto compare_four = [&](u32 first) {
#pragma unroll
    for (int word = 0; word < 4; ++word, threshold <<= 1) {
      const u32 bits = random_word(static_cast<s64>(start | first | word), seed, offset);
      const u32 wanted = static_cast<s32>(threshold) >> 31;
      above |= equal & bits & ~wanted;
      equal &= ~(bits ^ wanted);
    }
  };
  // These go side by side.
#pragma unroll
  for (u32 first = 0; first < 12; first += 4) compare_four(first);
#pragma unroll 1
  for (u32 call = 3; equal != 0 && threshold != 0; ++call) compare_four(4 * call);
  return (above | equal) >> key % 32;
}
