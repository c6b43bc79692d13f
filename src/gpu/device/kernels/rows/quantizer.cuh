// Computed quantization. A thread keeps the epilogue's t for its whole chunk, and the lanes of each block,
// which is a row or a group of neighbouring runs, agree on how far its values reach.
#pragma once

#include "kernels/rows/operations.cuh"

constexpr bool kQuantizes = static_cast<bool>(kConfig.scales);
constexpr bool kHasZeroPoints = static_cast<bool>(kConfig.zero_points);
constexpr bool kHasPowersOfTwo = kSame<TypeOf<kConfig.scales.type>, e8m0>;
// The largest magnitude, or how far the values reach above 0 and below it.
constexpr int kSides = kHasZeroPoints ? 2 : 1;

inline void widen_extent(T* sides, T t) {
  sides[0] = binary_max(sides[0], kHasZeroPoints ? t : fabs(t));
  if constexpr (kHasZeroPoints) sides[kSides - 1] = binary_max(sides[kSides - 1], -t);
}

class QuantizedBlock {
 public:
  QuantizedBlock() = default;
  QuantizedBlock(const T* sides, const ScaleRule& rule) {
    const T below = sides[kSides - 1];
    scale_ =
        rounded_scale((kHasZeroPoints ? below / 2 + sides[0] / 2 : sides[0]) / constant<T>(rule.reach), rule);
    if constexpr (kHasZeroPoints) {
      const T exact = binary_min(below / scale_ + constant<T>(rule.lowest), constant<T>(rule.highest));
      zero_point_ = to<T>(to<TypeOf<kConfig.zero_points.type>>(exact));
    }
    boost_ = !kHasPowersOfTwo && scale_ < T{0x1p-60} ? 0x1p64 : 1;
    reciprocal_ = 1 / (scale_ * boost_);
  }

  // With a remainder that is exact, one correction gives the bits of a division. The boost keeps it from
  // underflowing.
  T quantized(T t) const {
    const T guess = binary_mul(t * boost_, reciprocal_);
    const T quotient =
        kHasPowersOfTwo ? guess : fma(-fma(guess, scale_ * boost_, -(t * boost_)), reciprocal_, guess);
    return kHasZeroPoints ? binary_add(quotient, zero_point_) : quotient;
  }

  void store(const Rows& rows, const Position& at, int element) const {
    Operand<kConfig.scales>::store(rows, at, element, scale_);
    Operand<kConfig.zero_points>::store(rows, at, element, zero_point_);
  }

 private:
  static T rounded_scale(T quotient, const ScaleRule& rule) {
    if (quotient - quotient != 0) return bits_as<f32>(0x7fc00000);
    const T least = constant<T>(rule.least_scale);
    const auto scale = static_cast<f32>(clamp(quotient, least, constant<T>(rule.largest_scale)));
    if (scale < constant<T>(rule.least_normal_scale)) return ceil(scale / least) * least;
    const auto spare = static_cast<u32>(rule.spare_bits.value);
    return bits_as<f32>((bits_as<u32>(scale) + spare) & ~spare);
  }

  T scale_;
  T zero_point_ = 0;
  T boost_;
  T reciprocal_;
};

// A template, so that the kernels without one do not compile it.
template <Tensor kTarget = kConfig.target>
class Quantizer {
 public:
  template <int kCount>
  void keep(int step, const auto& run) {
#pragma unroll
    for (int element = 0; element < kCount; ++element) values_[step][element] = to<T>(run[element]);
  }

  // All threads must call it.
  void store(const Chunk& chunk) const {
    if constexpr (kConfig.group_runs == 0) {
      store_rows(chunk);
    } else {
      store_groups(chunk);
    }
  }

 private:
  using Target = Operand<kTarget>;
  using Type = TypeOf<kTarget.type>;

  void store_rows(const Chunk& chunk) const {
    const Rows& rows = chunk.rows;
    T sides[kOwnRows * kSides] = {};
#pragma unroll
    for (int step = 0; step < Chunk::kSteps; ++step) {
#pragma unroll
      for (int element = 0; element < kWidth; ++element) {
        if (element < Chunk::width_of(step))
          widen_extent(&sides[kAlongRows ? 0 : element * kSides], values_[step][element]);
      }
    }
    combine_lanes<Offers<2, kOwnRows * kSides>>(sides, 0, [](T x, T y) { return binary_max(x, y); });
    QuantizedBlock blocks[kOwnRows];
#pragma unroll
    for (int row = 0; row < kOwnRows; ++row) {
      blocks[row] = {&sides[row * kSides], rows.parameters.rule};
      if (own_lane() == 0 && rows.start.exists) blocks[row].store(rows, rows.start, row);
    }
#pragma unroll
    for (int step = 0; step < Chunk::kSteps; ++step) {
      if constexpr (Target::kExists) store_run(chunk, step, blocks);
    }
  }

  void store_groups(const Chunk& chunk) const {
    constexpr int kGroupRuns = larger(kConfig.group_runs, 1);
#pragma unroll
    for (int step = 0; step < Chunk::kSteps; ++step) {
      T sides[kSides] = {};
#pragma unroll
      for (const T t : values_[step]) widen_extent(sides, t);
#pragma unroll
      for (int distance = 1; distance < kGroupRuns; distance *= 2) {
#pragma unroll
        for (T& side : sides) side = binary_max(side, shuffle_across(side, distance));
      }
      const QuantizedBlock block(sides, chunk.rows.parameters.rule);
      Position group = chunk.position(step);
      group.place.inner() /= kGroupRuns * kWidth;
      if (group.exists && own_lane() % kGroupRuns == 0) block.store(chunk.rows, group, 0);
      store_run(chunk, step, &block);
    }
  }

  void store_run(const Chunk& chunk, int step, const QuantizedBlock* blocks) const {
    const Position at = chunk.position(step);
    if (!at.exists) return;
    T quotients[kWidth];
#pragma unroll
    for (int element = 0; element < kWidth; ++element)
      quotients[element] = blocks[kAlongRows ? 0 : element].quantized(values_[step][element]);
    const auto run = PackedRun<Type, kWidth>::rounded(quotients);
    if constexpr (kBitsOf<Type> == 4) {
      // An Operand steps by a byte for each element.
      Type* const tensor = chunk.rows.parameters.loop.template address<kTarget>();
      run.store(tensor, static_cast<Index>(Target::address(chunk.rows, at) - tensor), kWidth);
    } else if (Chunk::width_of(step) == kWidth) {
      Target::store(chunk.rows, at, run);
    } else {
      Target::store(chunk.rows, at, 0, run[0]);
    }
  }

  T values_[Chunk::kSteps][kWidth] = {};
};

struct NoQuantizer {
  template <int kCount>
  void keep(int /*step*/, const auto& /*run*/) {}
  void store(const Chunk& /*chunk*/) const {}
};
