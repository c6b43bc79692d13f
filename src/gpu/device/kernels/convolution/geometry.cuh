// What every convolution kernel knows of its problem; the host's ImplicitGemm explains the terms.
#pragma once

#include "expression/epilogue.cuh"

using Data = TypeOf<kConfig.data.type>;
using Other = TypeOf<kConfig.other.type>;
using Result = TypeOf<kConfig.accumulator>;
using Accumulator = Wrapping<Result>;
// Positions in the padding have offsets that no index type need hold.
using Offset = Wrapping<Index>;
inline constexpr bool kTransposed = kConfig.pass == Pass::transposed;
inline constexpr bool kFindsWeights = kConfig.pass == Pass::weights;

inline Offset times(Offset count, const Count& stride) { return count * static_cast<Offset>(stride.value); }

// The taps that one pixel meets along one axis.
struct Window {
  Offset start;  // the first one's position in the data
  Offset first_tap;
  Index taps;
  bool has_fewer;

  static Window of(const Axis& axis, Index pixel) {
    if constexpr (kTransposed) {
      const Index kernel = axis.kernel;
      const Index period = axis.tap_period;
      Index start = pixel + axis.padding;
      Index first = 0;
      if (axis.dilation.value == 1) {
        first = take_remainder(start, axis.stride);
      } else {
        const Index stride = axis.stride;
        for (; start % stride != 0; start -= axis.dilation) {
          if (++first == smaller(period, kernel)) return {};
        }
        start /= stride;
      }
      const Index most = axis.taps[0];
      const bool has_fewer = first >= kernel - (most - 1) * period;
      return {static_cast<Offset>(start), static_cast<Offset>(first), most - (has_fewer ? 1 : 0), has_fewer};
    } else {
      return {times(pixel, axis.stride) - static_cast<Offset>(axis.padding), 0, axis.kernel, false};
    }
  }

  Offset in_kernel(const Axis& axis, Index tap) const {
    return kTransposed ? first_tap + times(tap, axis.tap_period) : static_cast<Offset>(tap);
  }
};

// `outer` is the data's image, or the weights' line. Absent ones are 0.
template <Tensor kTensor>
class ZeroPoints {
 public:
  static constexpr bool kVary = kTensor.access != Access::scalar;

  explicit ZeroPoints(const Loop& loop) : loop_(loop), first_(kTensor ? *loop.address<kTensor, s32>() : 0) {}

  Accumulator at(Index group, Index outer, Index channel = 0) const {
    return kVary ? *loop_.address<kTensor, s32>({{group, outer, 0, 0, 0, channel}}) : first_;
  }

 private:
  const Loop& loop_;
  Accumulator first_;
};
using DataZeroPoints = ZeroPoints<kConfig.data_zero_point>;
using OtherZeroPoints = ZeroPoints<kConfig.other_zero_point>;

template <class Type>
Accumulator shifted(Type value, Accumulator zero_point) {
  return static_cast<Accumulator>(to<Result>(value)) - zero_point;
}
