// Finding keys among sorted ones.
#pragma once

#include "base/types.cuh"

// The first of [begin, end) whose key is above this one.
template <class Key>
Index first_above(const Key* keys, Index begin, Index end, Index key) {
  while (begin < end) {
    const Index middle = begin + (end - begin) / 2;
    if (keys[middle] > key) {
      end = middle;
    } else {
      begin = middle + 1;
    }
  }
  return begin;
}

// The same where `first` has the key, and few others are likely to.
template <class Key>
Index end_of_key(const Key* keys, Index first, Index end, Index key) {
  s64 step = 1;
  for (; step < end - first && keys[first + step] == key; step *= 2) first += step;
  return first_above(keys, first + 1, static_cast<Index>(smaller<s64>(first + step, end)), key);
}
