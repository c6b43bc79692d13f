#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/random.cpp"  // NOLINT(bugprone-suspicious-include)
#include <hwy/foreach_target.h>

#include "cpu/kernels/philox-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace fuseprim::impl::cpu::HWY_NAMESPACE {
namespace {

using Wide = Vector<uint64_t>;
constexpr int64_t kCounters = kLanes<uint64_t>;
constexpr int64_t kWords = 4 * kCounters * kPhiloxSides;

HWY_INLINE void draw_words(const Draw& draw, const uint64_t* counters, uint32_t* words) {
  constexpr Tag<uint64_t> kTag;
  Wide state[kPhiloxSides][4];
  philox(draw, counters, state);
  const auto pair = [&](Wide low, Wide high) HWY_ATTR {
    return hn::OrAnd(hn::ShiftLeft<32>(high), low, hn::Set(kTag, 0xFFFFFFFF));
  };
  alignas(kCacheLine) uint64_t pairs[kWords / 2];
  for (int side = 0; side < kPhiloxSides; ++side) {
    const auto& [a, b, c, d] = state[side];
    hn::StoreInterleaved2(pair(a, b), pair(c, d), kTag, pairs + 2 * kCounters * side);
  }
  hwy::CopyBytes<sizeof pairs>(pairs, words);
}

template <class T>
void convert(const uint32_t* words, int64_t count, int bits, T* values) {
  using Exact = std::conditional_t<sizeof(T) == 4, int32_t, int64_t>;
  for (int64_t index = 0; index < count; ++index)
    values[index] = static_cast<T>(static_cast<Exact>(words[index] >> (32 - bits)));
}

template <class T>
void run_random(const Draw& draw, Progression indices, void* out) {
  std::array<uint64_t, kWords / 4> counters;
  std::array<uint32_t, kWords> words;
  T* values = static_cast<T*>(out);
  for (auto [index, step, left] = indices; left > 0;) {
    // Neighbours share a counter. Otherwise each element has its own, and uses one word in four.
    const int64_t count = std::min(left, step == 1 ? kWords - index % 4 : kWords / 4);
    for (int64_t lane = 0; lane < kWords / 4; ++lane)
      counters[lane] = static_cast<uint64_t>(index + lane * (step == 1 ? 4 : step)) / 4;
    draw_words(draw, counters.data(), words.data());
    for (int64_t lane = 0; step != 1 && lane < count; ++lane)
      words[lane] = words[4 * lane + (index + lane * step) % 4];
    convert(words.data() + (step == 1 ? index % 4 : 0), count, draw.bits, values);
    index += count * step, values += count, left -= count;
  }
}

RandomKernel find_random(Domain domain) {
  return domain == Domain::f32 ? &run_random<float> : &run_random<double>;
}

}  // namespace
}  // namespace fuseprim::impl::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace fuseprim::impl::cpu {

RandomKernel random_kernel(Domain domain) { return FUSEPRIM_FOR_TARGET(find_random)(domain); }

}  // namespace fuseprim::impl::cpu
#endif
