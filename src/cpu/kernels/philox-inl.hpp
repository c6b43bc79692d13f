// Included once per Highway target.
#if defined(FUSEPRIM_CPU_PHILOX_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef FUSEPRIM_CPU_PHILOX_INL
#undef FUSEPRIM_CPU_PHILOX_INL
#else
#define FUSEPRIM_CPU_PHILOX_INL
#endif

#include "cpu/kernels/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace fuseprim::impl::cpu::HWY_NAMESPACE {

// Each round waits for the one before, so several vectors of counters run side by side.
constexpr int kPhiloxSides = 3;

// Philox4x32-10. A word is the low half of a lane, whose high half means nothing.
HWY_INLINE void philox(const Draw& draw, const uint64_t* counters,
                       Vector<uint64_t> (&state)[kPhiloxSides][4]) {
  using Wide = Vector<uint64_t>;
  constexpr Tag<uint64_t> kTag;
  const auto times = [](Wide word, uint32_t factor) HWY_ATTR {
    return hn::MulEven(hn::BitCast(Tag<uint32_t>{}, word), hn::Set(Tag<uint32_t>{}, factor));
  };
  const auto offset = static_cast<uint64_t>(draw.offset);
  for (int side = 0; side < kPhiloxSides; ++side) {
    state[side][0] = hn::LoadU(kTag, counters + side * kLanes<uint64_t>);
    state[side][1] = hn::ShiftRight<32>(state[side][0]);
    state[side][2] = hn::Set(kTag, offset);
    state[side][3] = hn::Set(kTag, offset >> 32);
  }
  Wide low_key = hn::Set(kTag, static_cast<uint64_t>(draw.seed));
  Wide high_key = hn::ShiftRight<32>(low_key);
  for (int round = 0; round < 10; ++round) {
    HWY_UNROLL(kPhiloxSides)
    for (auto& [a, b, c, d] : state) {
      const Wide of_a = times(a, 0xD2511F53);
      const Wide of_c = times(c, 0xCD9E8D57);
      a = hn::Xor3(hn::ShiftRight<32>(of_c), b, low_key);
      c = hn::Xor3(hn::ShiftRight<32>(of_a), d, high_key);
      b = of_c;
      d = of_a;
    }
    low_key += hn::Set(kTag, 0x9E3779B9);
    high_key += hn::Set(kTag, 0xBB67AE85);
  }
}

}  // namespace fuseprim::impl::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
