// A bit for each of a warp's scores in one step, for a mask or for dropout. They come in words of 32 keys of
// one row. Each lane gets a few words, well before they are needed, and shuffles take them to the lanes that
// need them.
#pragma once

#include "kernels/attention/tensor_cores.cuh"

class StepBits {
 public:
  // No word has to span a multiple of 32 keys.
  static constexpr bool kIsAligned = kOwnsKeys || kWalked % 32 == 0 || kWalked == 16;

  static StepBits of_mask(const Task& task, const Walk& walk) {
    return gather(task, walk, [&](int row, int key) {
      return SummaryReader{task}.shown_keys < kIsAligned && !kConfig.key_ends > (row, key);
    });
  }
  static StepBits of_dropout(const Task& task, const Walk& walk) {
    static_assert(kIsAligned || !kConfig.has_dropout);
    return gather(task, walk, [&](int row, int key) { return kept_keys(task, row, key); });
  }

  // Calls visit(is_set, line, column).
  template <class Visit>
  void for_each(const Visit& visit) const {
    const int lane = threadIdx.x % kWarp;
    if constexpr (kOwnsKeys) {
#pragma unroll
      for (int column = 0; column < kWalked / 4; ++column) {
        const u32 bits = from_lane(words_[column / 8], accumulator_column(column % 8));
#pragma unroll
        for (int line = 0; line < kLinesEach; ++line)
          visit((bits & 1U << accumulator_row(line)) != 0, line, column);
      }
    } else {
#pragma unroll
      for (int item = 0; item < kLinesEach * kAcross; ++item) {
        const u32 bits = from_lane(words_[item / 4], lane / 4 * 4 + item % 4) >> lane % 4 * 2;
#pragma unroll
        for (int index = 0; index < 8; ++index) {
          const int column = item % kAcross * 8 + index;
          if (column < kWalked / 4) visit((bits & 1U << column_distance(index)) != 0, item / kAcross, column);
        }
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
  static constexpr int kWords = kOwnsKeys ? kAcross : (kLinesEach * kAcross + 3) / 4;

  template <class WordAt>
  static StepBits gather(const Task& task, const Walk& walk, const WordAt& word_at) {
    StepBits bits;
#pragma unroll
    for (int word = 0; word < kWords; ++word) {
      const int item = 4 * word + threadIdx.x % 4;
      bits.words_[word] =
          kOwnsKeys ? word_at(walk.first + 32 * word + threadIdx.x % kWarp, task.tile * kOwn + warp_line())
                    : word_at(own_number(task, item / kAcross), walk.first + item % kAcross * 32);
    }
    return bits;
  }

  u32 words_[kWords] = {};
};
