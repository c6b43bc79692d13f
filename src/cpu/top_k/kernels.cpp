#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/top_k/kernels.cpp"  // NOLINT(bugprone-suspicious-include)
#include "cpu/top_k/kernels.hpp"

#include <hwy/foreach_target.h>

#include <bit>
#include <numeric>

#include "cpu/kernels/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace fuseprim::impl::cpu::HWY_NAMESPACE {
namespace {

// Up to here, counting each key's betters is quicker than a radix sort.
constexpr int64_t kFewKeys = 256;

template <class T>
struct Selector {
  using Key = hwy::MakeSigned<T>;
  using Bits = hwy::MakeUnsigned<T>;
  using V = Vector<Key>;
  static constexpr int64_t kWidth = kLanes<T>;
  static constexpr Key kLowest = std::numeric_limits<Key>::min();
  static constexpr Key kHighest = std::numeric_limits<Key>::max();

  static Key* keys_in(const Shortlist::Arrays& arrays) { return static_cast<Key*>(arrays.keys); }

  // All NaNs share a key, and so do both zeros.
  static HWY_INLINE V rising_keys(Vector<T> x) {
    const Tag<Key> d;
    const V bits = hn::BitCast(d, x);
    if constexpr (hwy::IsFloat<T>()) {
      const V sign = hn::BroadcastSignBit(bits);
      const V key = hn::Xor(hn::And(bits, hn::Set(d, kHighest)), sign) - sign;
      return hn::IfThenElse(hn::RebindMask(d, hn::IsNaN(x)), hn::Set(d, kHighest), key);
    }
    return bits;
  }

  // Fills up the last vector with keys that exceed nothing.
  static HWY_INLINE void pad(const Shortlist& list) {
    hn::StoreU(hn::Set(Tag<Key>{}, kLowest), Tag<Key>{}, keys_in(list.held) + list.count);
  }

  static HWY_INLINE int64_t count_above(const Key* keys, int64_t begin, int64_t end, Key bar) {
    const Tag<Key> d;
    int64_t count = 0;
    // A lane must not overflow.
    for (constexpr int64_t kStretch = 1 << 30; begin < end; begin += kStretch) {
      V counts = hn::Zero(d);
      const int64_t last = std::min(end, begin + kStretch);
#pragma GCC unroll 4
      for (int64_t index = begin; index < last; index += kWidth)
        counts = counts - hn::VecFromMask(d, hn::LoadU(d, keys + index) > hn::Set(d, bar));
      count += hn::ReduceSum(d, counts);
    }
    return count;
  }

  // Appends the lanes whose bits are set.
  template <class PositionOf>
  static HWY_INLINE void append(Key* keys, int64_t* positions, int64_t& count, V some, uint64_t lanes,
                                const PositionOf& position_of) {
    Key listed[kWidth];
    hn::StoreU(some, Tag<Key>{}, listed);
    for (; lanes != 0; lanes &= lanes - 1, ++count) {
      const int lane = std::countr_zero(lanes);
      keys[count] = listed[lane];
      positions[count] = position_of(lane);
    }
  }

  // Bisects for a bar that k keys reach, and few more, and drops the others. Of too many equal keys, the
  // first stay.
  static void shorten(Shortlist& list) {
    const Tag<Key> d;
    const int64_t enough = list.k + list.k / 8 + 4;
    if (list.count <= enough) return;
    Key* const keys = keys_in(list.held);
    pad(list);
    V best = hn::Set(d, kLowest);
    for (int64_t index = 0; index < list.count; index += kWidth)
      best = hn::Max(best, hn::LoadU(d, keys + index));
    // Each lane has a key that reaches the least of the lanes' best.
    Key low = std::max<Key>(list.bar.value_or(kLowest), list.k <= kWidth ? hn::ReduceMin(d, best) : kLowest);
    int64_t reaching = list.count;
    for (Key high = hn::ReduceMax(d, best); reaching > enough && low < high;) {
      const Key probe = std::midpoint(low, high);
      const int64_t found = count_above(keys, 0, list.count, probe);
      const bool is_low = found >= list.k;
      low = is_low ? probe + 1 : low;
      high = is_low ? high : probe;
      reaching = is_low ? found : reaching;
    }

    int64_t ties = reaching <= enough ? reaching : list.k - count_above(keys, 0, list.count, low);
    int64_t* const positions = list.held.positions;
    int64_t kept = 0;
    for (int64_t index = 0; index < list.count; index += kWidth) {
      const V some = hn::LoadU(d, keys + index);
      uint64_t lanes = hn::BitsFromMask(d, some > hn::Set(d, low));
      for (uint64_t equal = hn::BitsFromMask(
               d, hn::And(some == hn::Set(d, low), hn::FirstN(d, std::min(kWidth, list.count - index))));
           equal != 0 && ties > 0; equal &= equal - 1, --ties)
        lanes |= equal & -equal;
      append(keys, positions, kept, some, lanes, [&](int lane) { return positions[index + lane]; });
    }
    list.count = kept;
    list.bar = low;
  }

  static HWY_FLATTEN void offer(Shortlist& list, const void* piece, int64_t count, int64_t first_position) {
    const Tag<Key> d;
    // A bar that rises early spares most of the appending.
    if (list.count + count > list.capacity || (!list.bar && list.count > 8 * list.k)) shorten(list);
    const T* const values = static_cast<const T*>(piece);
    Key* const keys = keys_in(list.held);
    int64_t* const positions = list.held.positions;
    const V flip = hn::Set(d, list.smallest ? -1 : 0);
    const V bar = hn::Set(d, static_cast<Key>(list.bar.value_or(0)));
    const uint64_t unbarred = list.bar ? 0 : ~uint64_t{0};
    int64_t held = list.count;
    const auto take = [&](int64_t index, Vector<T> x, int64_t valid) HWY_ATTR {
      const V some = hn::Xor(rising_keys(x), flip);
      const uint64_t all = (uint64_t{1} << valid) - 1;
      const uint64_t lanes = (hn::BitsFromMask(d, some > bar) | unbarred) & all;
      if (lanes == 0) return;
      if (lanes != all)
        return append(keys, positions, held, some, lanes,
                      [&](int lane) { return first_position + index + lane; });
      hn::StoreU(some, d, keys + held);
      const Tag<int64_t> wide;
      for (int64_t lane = 0; lane < kWidth; lane += kLanes<int64_t>)
        hn::StoreU(hn::Iota(wide, 0) + hn::Set(wide, first_position + index + lane), wide,
                   positions + held + lane);
      held += valid;
    };
    int64_t index = 0;
    for (; index + kWidth <= count; index += kWidth) {
      __builtin_prefetch(reinterpret_cast<const char*>(values + index) + kPrefetchBytes);
      take(index, hn::LoadU(Tag<T>{}, values + index), kWidth);
    }
    if (index < count) take(index, load_first(Tag<T>{}, values + index, count - index), count - index);
    list.count = held;
  }

  // A vector of keys counts its betters at once. An equal key is better if it comes earlier.
  static void sort_by_ranks(Shortlist& list) {
    const Tag<Key> d;
    const Key* const keys = keys_in(list.held);
    pad(list);
    for (int64_t first = 0; first < list.count; first += kWidth) {
      const V own = hn::LoadU(d, keys + first);
      const int64_t end = std::min(list.count, first + kWidth);
      V ranks = hn::Set(d, static_cast<Key>(first));
      for (int64_t other = 0; other < first; ++other)
        ranks = ranks + hn::VecFromMask(d, own > hn::Set(d, keys[other]));
      for (int64_t other = first; other < list.count; ++other)
        ranks = ranks - hn::VecFromMask(d, hn::Set(d, keys[other]) > own);
      for (int64_t other = first; other < end; ++other) {
        const auto is_earlier = hn::Iota(d, 0) > hn::Set(d, static_cast<Key>(other - first));
        ranks = ranks - hn::VecFromMask(d, hn::And(is_earlier, hn::Set(d, keys[other]) == own));
      }
      Key listed[kWidth];
      hn::StoreU(ranks, d, listed);
      for (int64_t index = first; index < end; ++index)
        list.spare.positions[listed[index - first]] = list.held.positions[index];
    }
    std::swap(list.held, list.spare);
  }

  // From the lowest byte up, skipping those that all keys share.
  static void sort_by_bytes(Shortlist& list) {
    const auto digit = [](Key key, size_t byte) {
      return static_cast<Bits>(key ^ kHighest) >> 8 * byte & 255;
    };
    std::array<std::array<int64_t, 256>, sizeof(Key)> places{};
    const int64_t count = list.count;
    for (const Key key : std::span(keys_in(list.held), count)) {
#pragma GCC unroll 8
      for (size_t byte = 0; byte < sizeof(Key); ++byte) ++places[byte][digit(key, byte)];
    }
    for (size_t byte = 0; byte < sizeof(Key); ++byte) {
      std::array<int64_t, 256>& next = places[byte];
      const Shortlist::Arrays from = list.held;
      const Shortlist::Arrays to = list.spare;
      if (next[digit(*keys_in(from), byte)] == count) continue;
      std::exclusive_scan(next.begin(), next.end(), next.begin(), int64_t{0});
      for (int64_t index = 0; index < count; ++index) {
        const Key key = keys_in(from)[index];
        const int64_t place = next[digit(key, byte)]++;
        keys_in(to)[place] = key;
        to.positions[place] = from.positions[index];
      }
      std::swap(list.held, list.spare);
    }
  }

  static void sort(Shortlist& list) {
    if (list.count > 2 * kWidth) shorten(list);
    list.count <= kFewKeys ? sort_by_ranks(list) : sort_by_bytes(list);
  }

  static constexpr TopKKernels kKernels{&offer, &sort};
};

TopKKernels find_top_k(Domain domain) {
  if (domain == Domain::s64) return Selector<int64_t>::kKernels;
  return domain == Domain::f32 ? Selector<float>::kKernels : Selector<double>::kKernels;
}

}  // namespace
}  // namespace fuseprim::impl::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace fuseprim::impl::cpu {

TopKKernels top_k_kernels(Domain domain) { return FUSEPRIM_FOR_TARGET(find_top_k)(domain); }

}  // namespace fuseprim::impl::cpu
#endif
