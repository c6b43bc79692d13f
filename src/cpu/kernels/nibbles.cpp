#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/nibbles.cpp"  // NOLINT(bugprone-suspicious-include)
#include <hwy/foreach_target.h>

#include "cpu/kernels/nibble.hpp"
#include "cpu/kernels/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace fuseprim::impl::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kFewestLanes = 8;

template <int64_t kWidth>
HWY_INLINE void unpack_pairs(const uint8_t* from, uint8_t* to, int64_t pairs) {
  if (pairs >= kWidth) {
    const hn::CappedTag<uint16_t, kWidth> d;
    for (int64_t next = 0; next < pairs; next += kWidth) {
      const int64_t pair = std::min(next, pairs - kWidth);
      const auto both = hn::PromoteTo(d, hn::LoadU(hn::Rebind<uint8_t, decltype(d)>{}, from + pair));
      const hn::Repartition<uint8_t, decltype(d)> bytes;
      hn::StoreU(hn::BitCast(bytes, (both | hn::ShiftLeft<4>(both)) & hn::Set(d, 0x0f0f)), bytes,
                 to + 2 * pair);
    }
  } else if constexpr (kWidth > kFewestLanes / 2) {
    unpack_pairs<kWidth / 2>(from, to, pairs);
  } else {
    for (int64_t pair = 0; pair < pairs; ++pair)
      to[2 * pair] = from[pair] & 15, to[2 * pair + 1] = from[pair] >> 4;
  }
}

template <int64_t kWidth>
HWY_INLINE void pack_pairs(const uint8_t* from, uint8_t* to, int64_t pairs) {
  if (pairs >= kWidth) {
    const hn::CappedTag<uint16_t, kWidth> d;
    const hn::Rebind<uint8_t, decltype(d)> packed;
    for (int64_t next = 0; next < pairs; next += kWidth) {
      const int64_t pair = std::min(next, pairs - kWidth);
      const auto both = hn::BitCast(d, hn::LoadU(hn::Repartition<uint8_t, decltype(d)>{}, from + 2 * pair));
      hn::StoreU(hn::TruncateTo(packed, both | hn::ShiftRight<4>(both)), packed, to + pair);
    }
  } else if constexpr (kWidth > kFewestLanes / 2) {
    pack_pairs<kWidth / 2>(from, to, pairs);
  } else {
    for (int64_t pair = 0; pair < pairs; ++pair) to[pair] = from[2 * pair] | from[2 * pair + 1] << 4;
  }
}

template <bool kPacks>
void move_nibbles(const Grid nibbles, const Grid bytes, int64_t rows, int64_t columns) {
  const auto move_one = [&](int64_t row, int64_t column) {
    const Nibble nibble(nibbles.at(row, column));
    char& byte = *bytes.at(row, column);
    kPacks ? nibble.set(byte) : static_cast<void>(byte = nibble.get());
  };
  const bool is_dense = nibbles.column == 1 && bytes.column == 1;
  if (is_dense && nibbles.row == columns && bytes.row == columns) columns *= std::exchange(rows, 1);
  for (int64_t row = 0; row < rows; ++row) {
    int64_t column = 0;
    if (is_dense) {
      if (Nibble(nibbles.at(row, 0)).is_high()) move_one(row, column++);
      const int64_t pairs = (columns - column) / 2;
      uint8_t* const packed = Nibble(nibbles.at(row, column)).byte();
      auto* const unpacked = reinterpret_cast<uint8_t*>(bytes.at(row, column));
      kPacks ? pack_pairs<kLanes<uint16_t>>(unpacked, packed, pairs)
             : unpack_pairs<kLanes<uint16_t>>(packed, unpacked, pairs);
      column += 2 * pairs;
    }
    for (; column < columns; ++column) move_one(row, column);
  }
}

void unpack(const Grid& from, const Grid& to, int64_t rows, int64_t columns) {
  move_nibbles<false>(from, to, rows, columns);
}
void pack(const Grid& from, const Grid& to, int64_t rows, int64_t columns) {
  move_nibbles<true>(to, from, rows, columns);
}

void shuffle(const Grid& given_from, const uint8_t* places, const Grid& given_to, int64_t rows) {
  const Grid from = given_from;
  const Grid to = given_to;
  const hn::Full128<uint8_t> d;
  const auto indices = hn::IndicesFromVec(d, hn::LoadU(d, places));
#pragma GCC unroll 4
  for (int64_t row = 0; row < rows; ++row) {
    const auto* const window = reinterpret_cast<const uint8_t*>(from.at(row, 0));
    hn::StoreU(
        hn::TwoTablesLookupLanes(d, hn::LoadU(d, window), hn::LoadU(d, window + kShuffledBytes), indices), d,
        reinterpret_cast<uint8_t*>(to.at(row, 0)));
  }
}

}  // namespace
}  // namespace fuseprim::impl::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace fuseprim::impl::cpu {

Mover nibble_unpacker() { return FUSEPRIM_FOR_TARGET(unpack); }

Shuffler shuffler() { return FUSEPRIM_FOR_TARGET(shuffle); }

Mover nibble_packer() { return FUSEPRIM_FOR_TARGET(pack); }

}  // namespace fuseprim::impl::cpu
#endif
