// Merging sorted lists in shared memory.
#pragma once

#include "kernels/top_k/entries.cuh"

struct SharedEntries {
  Entry* first;

  static constexpr int room_for(int count) { return count + count / kEntriesBetweenGaps; }
  Entry& operator[](int index) const { return first[index + static_cast<u32>(index) / kEntriesBetweenGaps]; }
};

// The lists are [begin, middle) and [middle, end) of `from`, and their merger is [begin, end) of `to`. This
// writes up to `count` entries of it, from `at` on. A search along the merge path finds where those start.
inline void merge_stretch(SharedEntries from, SharedEntries to, int begin, int middle, int end, int at,
                          int count) {
  const int diagonal = middle + at;  // the sum of the two lists' next places
  int left = larger(begin, diagonal - end);
  for (int high = smaller(middle, at); left < high;) {
    const int probe = (left + high) >> 1;
    if (from[probe].precedes(from[diagonal - 1 - probe])) {
      left = probe + 1;
    } else {
      high = probe;
    }
  }
  int right = diagonal - left;
  Entry of_left = from[smaller(left, end - 1)];
  Entry of_right = from[smaller(right, end - 1)];
#pragma unroll 1
  for (const int last = smaller(at + count, end); at < last; ++at) {
    const bool takes_left = right == end || (left < middle && of_left.precedes(of_right));
    to[at] = takes_left ? of_left : of_right;
    left += takes_left ? 1 : 0;
    right += takes_left ? 0 : 1;
    const Entry next = from[smaller(takes_left ? left : right, end - 1)];
    of_left = takes_left ? next : of_left;
    of_right = takes_left ? of_right : next;
  }
}
