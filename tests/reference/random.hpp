// The generator of docs/reference/random.md.
#pragma once

#include <array>
#include <cstdint>

namespace fuseprim::test {

inline std::array<uint32_t, 4> philox(std::array<uint32_t, 4> words, std::array<uint32_t, 2> key) {
  for (int round = 0; round < 10; ++round, key = {key[0] + 0x9E3779B9, key[1] + 0xBB67AE85}) {
    const uint64_t first = uint64_t{0xD2511F53} * words[0];
    const uint64_t second = uint64_t{0xCD9E8D57} * words[2];
    words = {static_cast<uint32_t>(second >> 32) ^ words[1] ^ key[0], static_cast<uint32_t>(second),
             static_cast<uint32_t>(first >> 32) ^ words[3] ^ key[1], static_cast<uint32_t>(first)};
  }
  return words;
}

inline uint32_t random_word(uint64_t seed, uint64_t offset, uint64_t index) {
  const auto half = [](uint64_t number, int which) { return static_cast<uint32_t>(number >> 32 * which); };
  return philox({half(index / 4, 0), half(index / 4, 1), half(offset, 0), half(offset, 1)},
                {half(seed, 0), half(seed, 1)})[index % 4];
}

}  // namespace fuseprim::test
