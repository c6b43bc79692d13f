// For kernels whose threads each work on a run of kWidth groups. Their epilogue has the groups and the
// inner dimension swapped. The loop counts threads, in the order that channels_first says.
#pragma once

#include "kernels/convolution/geometry.cuh"

// In the geometry's order.
inline Place place_of_thread(const Loop& loop, Index number = thread_number()) {
  const Place counted = Place::of(number, loop.dims);
  const Index* at = counted.at;
  Place place = kConfig.channels_first ? Place{{at[1], at[0], at[3], at[4], at[5], at[2]}}
                                       : Place{{at[4], at[0], at[1], at[2], at[3], at[5]}};
  place.at[kGroup] *= kWidth;
  if (kConfig.first_axis > 0) place.at[kSpatial] = 0;
  return place;
}

inline Run run_at(const Place& place) {
  Run run{place, 0, kWidth};
  run.place.at[kGroup] = place.at[kInner];
  run.place.at[kInner] = place.at[kGroup];
  return run;
}

// The data's runs are always vectors.
inline auto load_other(const Other* first, [[maybe_unused]] const Geometry& geometry) {
  if constexpr (kConfig.other_has_vectors) {
    return Packed<Other, kWidth>::load_whole(first);
  } else {
    return Spread<Other, kWidth>::load(first, kWidth,
                                       [&](int index) { return index * geometry.other_strides[kGroup]; });
  }
}
