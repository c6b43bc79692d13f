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
    StepBits bits = gather(task, walk, [&](int row, int key) -> u32 {
      if constexpr (!kConfig.kept_bits) return kept_keys(task, row, key);
      // The keys' pass loads what the queries' pass has stored, which is all but hidden words.
      const bool exists = row < task.rows() && key < task.keys();
      if (kOwnsKeys) return exists ? *stored_word(task, row, key) : 0;
      const u32 word = kept_keys(task, row, key / 32 * 32);
      if (kPass == Pass::for_query && exists) *stored_word(task, row, key) = word;
      return word >> key % 32;
    });
    // Loaded words are shifted only when they are used, so that nothing waits for them yet.
    if constexpr (kOwnsKeys && kConfig.kept_bits) bits.shift_ = (task.tile * kOwn + warp_line()) % 32;
    return bits;
  }

  // Calls visit(is_set, line, column).
  template <class Visit>
  void for_each(const Visit& visit) const {
    const int lane = threadIdx.x % kWarp;
    u32 of_keys[kWords];
#pragma unroll
    for (int index = 0; kOwnsKeys && index < kWords; index += kPacked) {
      const u32 first = words_[index] >> shift_;
      const u32 second = words_[smaller(index + 1, kWords - 1)] >> shift_;
      of_keys[index] = transpose_bits(kPacked == 2 ? __byte_perm(first, second, 0x5410) : first);
    }
#pragma unroll
    for (int item = 0; item < kLinesEach * kAcross; ++item) {
      const int line = item % kLinesEach;
      const int across = item / kLinesEach;
      const u32 word = kOwnsKeys ? from_lane(of_keys[across / kPacked * kPacked],
                                             across % kPacked * 16 + accumulator_row(line))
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
  static constexpr int kWords = kOwnsKeys ? kAcross : (kLinesEach * kAcross + 3) / 4;

  // A pair has those of all its rows for each 32 keys.
  static u32* stored_word(const Task& task, int row, int key) {
    const s64 cells = (static_cast<int>(task.parameters.keys) + 31) / 32;
    return task.parameters.loop.address<kConfig.kept_bits, u32>() +
           (task.first_row() * cells + key / 32 * s64{task.rows()} + row);
  }

  template <class WordAt>
  static StepBits gather(const Task& task, const Walk& walk, const WordAt& word_at) {
    const int lane = threadIdx.x % kWarp;
    StepBits bits;
#pragma unroll
    for (int index = 0; index < kWords; ++index) {
      u32& word = bits.words_[index];
      if constexpr (kOwnsKeys) {
        word = word_at(walk.first + 32 * index + lane, task.tile * kOwn + warp_line());
      } else {
        const int item = 4 * index + lane % 4;
        word = word_at(own_number(task, item % kLinesEach), walk.first + item / kLinesEach * 32);
      }
    }
    return bits;
  }

  u32 words_[kWords] = {};
  int shift_ = 0;
};
