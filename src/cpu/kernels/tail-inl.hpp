// Included once per Highway target, by files that are compiled without contraction.
#if defined(FUSEPRIM_CPU_TAIL_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef FUSEPRIM_CPU_TAIL_INL
#undef FUSEPRIM_CPU_TAIL_INL
#else
#define FUSEPRIM_CPU_TAIL_INL
#endif

#include "cpu/kernels/tail.hpp"
#include "cpu/kernels/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace fuseprim::impl::cpu::HWY_NAMESPACE {

// Calls body(row, vector) for each sum of a register tile.
template <int kRows, int kVectors, class Body>
HWY_INLINE void for_each_sum(const Body& body) {
#pragma GCC unroll 8
  for (int row = 0; row < kRows; ++row) {
#pragma GCC unroll 8
    for (int vector = 0; vector < kVectors; ++vector) body(row, vector);
  }
}

#undef FUSEPRIM_INLINE_LAMBDA
#define FUSEPRIM_INLINE_LAMBDA HWY_ATTR __attribute__((always_inline))

// Takes the first `rows` of a register tile to dst, from `first_row` and `lane` on, and no further than
// `lanes`.
template <int kRows, int kVectors>
HWY_INLINE void finish_tile(const Tail& tail, int64_t first_row, int rows, int64_t lane, int64_t lanes,
                            Vector<float> (&sums)[kRows][kVectors]) {
  const Tag<float> d;
  const auto apply = [&](Tail::Operand operand, bool multiplies) FUSEPRIM_INLINE_LAMBDA {
    const auto with = [&](const auto& read) FUSEPRIM_INLINE_LAMBDA {
      for_each_sum<kRows, kVectors>([&](int row, int vector) FUSEPRIM_INLINE_LAMBDA {
        sums[row][vector] =
            multiplies ? sums[row][vector] * read(row, vector) : sums[row][vector] + read(row, vector);
      });
    };
    if (operand.values == nullptr) return;
    if (operand.is_by_row) {
      with([&](int row, int) FUSEPRIM_INLINE_LAMBDA {
        return hn::Set(d, operand.values[first_row + std::min(row, rows - 1)]);
      });
    } else {
      with([&](int, int vector) FUSEPRIM_INLINE_LAMBDA {
        return hn::LoadU(d, operand.values + lane + vector * kLanes<float>);
      });
    }
  };
  apply(tail.first_scale, true);
  apply(tail.bias, false);
  apply(tail.second_scale, true);

  const int64_t last_lanes = lanes - lane - (kVectors - 1) * kLanes<float>;
  const auto is_whole = [&](int vector) { return vector < kVectors - 1 || last_lanes >= kLanes<float>; };
  if (tail.addend != nullptr) {
    for_each_sum<kRows, kVectors>([&](int row, int vector) FUSEPRIM_INLINE_LAMBDA {
      if (row >= rows) return;
      const float* const from =
          tail.addend + tail.addend_rows[first_row + row] + lane + vector * kLanes<float>;
      const auto values = is_whole(vector) ? hn::LoadU(d, from) : load_first(d, from, last_lanes);
      sums[row][vector] = hn::MulAdd(values, hn::Set(d, tail.addend_scale), sums[row][vector]);
    });
  }
  if (tail.clamp) {
    for_each_sum<kRows, kVectors>([&, clamp = *tail.clamp](int row, int vector) FUSEPRIM_INLINE_LAMBDA {
      sums[row][vector] = clamped(sums[row][vector], clamp.low, clamp.high);
    });
  }
  for_each_sum<kRows, kVectors>([&, dst = tail.dst + lane, offsets = tail.dst_rows + first_row](
                                    int row, int vector) FUSEPRIM_INLINE_LAMBDA {
    if (row >= rows) return;
    float* const to = dst + offsets[row] + vector * kLanes<float>;
    is_whole(vector) ? hn::StoreU(sums[row][vector], d, to)
                     : hn::StoreN(sums[row][vector], d, to, last_lanes);
  });
}

}  // namespace fuseprim::impl::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
