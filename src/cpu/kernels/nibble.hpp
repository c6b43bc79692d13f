#pragma once

#include "cpu/kernels/kernels.hpp"

namespace fuseprim::impl::cpu {

// A 4-bit element, known by its `tile_address`.
class Nibble {
 public:
  explicit Nibble(const char* tile_address) : halves_(reinterpret_cast<uintptr_t>(tile_address)) {}

  uint8_t* byte() const {
    return reinterpret_cast<uint8_t*>(halves_ / 2);
  }  // NOLINT(performance-no-int-to-ptr)
  bool is_high() const { return halves_ % 2 != 0; }
  char get() const { return static_cast<char>(*byte() >> shift() & 15); }
  void set(char bits) const { *byte() = (*byte() & ~(15 << shift())) | bits << shift(); }

 private:
  int shift() const { return is_high() ? 4 : 0; }

  uintptr_t halves_;
};

// Fills kShuffledBytes of each row of `to` with the bytes at `places` in that row of `from`. It reads twice
// as many, among which those lie.
constexpr int64_t kShuffledBytes = 16;
using Shuffler = void (*)(const Grid& from, const uint8_t* places, const Grid& to, int64_t rows);
Shuffler shuffler();

}  // namespace fuseprim::impl::cpu
