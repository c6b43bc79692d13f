// A bit for each of a warp's scores in one step, for a mask or for dropout. They come in words of 32 keys of
// one row, which are transposed if the own lines are keys. Each lane gets a few words well before they are
// needed, and shuffles take them to the lanes that need them.
#pragma once

#include "kernels/attention/tensor_cores.cuh"

class StepBits {
 public:
  // That one word has to give, and what the first of them is a multiple of.
  static constexpr int kKeys = kOwnsKeys ? 16 * kConfig.bands : smaller(kWalked, 32);
  static constexpr int kAlignment = kOwnsKeys ? kKeys : kWalked % 32 == 0 ? 32 : 16;

  static StepBits of_mask(const Task& task, const Walk& walk) {
    return gather(task, walk, [&](int row, int key) {
      return SummaryReader{task}.shown_keys<kKeys, (kConfig.key_ends ? 1 : kAlignment)>(row, key);
    });
  }
  static StepBits of_dropout(const Task& task, const Walk& walk) {
    static_assert(kAlignment >= kKeys || !kConfig.has_dropout);
    return gather(task, walk, [&](int row, int key) { return kept_keys(task, row, key); });
  }

  // Calls visit(is_set, line, column).
  template <class Visit>
  void for_each(const Visit& visit) const {
    const int lane = threadIdx.x % kWarp;
#pragma unroll
    for (int item = 0; item < kLinesEach * kAcross; ++item) {
      const int line = item % kLinesEach;
      const int across = item / kLinesEach;
      const u32 word =
          kOwnsKeys ? from_lane(words_[across / kPacked], across % kPacked * 16 + accumulator_row(line))
                    : from_lane(words_[item / 4], lane / 4 * 4 + item % 4);
      const u32 bits = word >> lane % 4 * 2;
#pragma unroll
      for (int index = 0; index < 8; ++index) {
        const int column = across * 8 + index;
        if (column < kWalked / 4) visit((bits & 1U << column_distance(index)) != 0, line, column);
      }
    }
  }

  void clear_unset(Scores& scores, f32 replacement) const {
    for_each([&](bool is_set, int line, int column) {
      if (!is_set) scores(line, column) = replacement;
    });
  }

 private:
  static constexpr int kAcross = (kWalked + 31) / 32;
  static constexpr int kPacked = 2 / kConfig.bands;  // rows whose bits for a warp's own keys fit in one word
  static constexpr int kWords =
      kOwnsKeys ? (kAcross + kPacked - 1) / kPacked : (kLinesEach * kAcross + 3) / 4;

  template <class WordAt>
  static StepBits gather(const Task& task, const Walk& walk, const WordAt& word_at) {
    const int lane = threadIdx.x % kWarp;
    StepBits bits;
#pragma unroll
    for (int index = 0; index < kWords; ++index) {
      u32& word = bits.words_[index];
      if constexpr (kOwnsKeys) {
        const auto of_rows = [&](int across) {
          return word_at(walk.first + 32 * across + lane, task.tile * kOwn + warp_line());
        };
        word = of_rows(kPacked * index);
        if (kPacked == 2 && 2 * index + 1 < kAcross) word = __byte_perm(word, of_rows(2 * index + 1), 0x5410);
        word = transpose_bits(word);
      } else {
        const int item = 4 * index + lane % 4;
        word = word_at(own_number(task, item % kLinesEach), walk.first + item / kLinesEach * 32);
      }
    }
    return bits;
  }

  u32 words_[kWords] = {};
};
