// A gather, or a scatter that assigns: a map whose coordinate on axis 0 comes from the indices. Each thread
// loads the indices of several runs, then their inputs, and only then computes.
#include "expression/epilogue.cuh"
#include "kernels/indexed/claims.cuh"
#include "ptx/warp.cuh"

inline bool is_last_for_target(const Place& place, const Parameters& parameters) {
  const Index position = position_at(place, parameters.loop);
  if constexpr (kConfig.rivals == Rivals::claimed) {
    return *winner_at<false>(place, parameters) == static_cast<Claim>(position + 1);
  } else {
    const GivenIndex* own = index_at(place, parameters.loop);
    bool is_overwritten = false;
#pragma unroll 8
    for (Index ahead = 1 + threadIdx.x % kConfig.lanes; ahead < parameters.list_length - position;
         ahead += kConfig.lanes)
      is_overwritten |= names(own[ahead * parameters.list_stride], place.at[0], parameters.limits);
    return !(kConfig.lanes == 1 ? is_overwritten : in_any_lane(is_overwritten));
  }
}

FP_KERNEL(parameters) {
  follow_previous_kernel(parameters.loop);
  const Loop& loop = parameters.loop;
  const Index first =
      static_cast<Index>(blockIdx.x) * (kThreads * kConfig.unroll) + static_cast<Index>(threadIdx.x);
  Run runs[kConfig.unroll];
  GivenIndex indices[kConfig.unroll];
  bool is_live[kConfig.unroll];
  Inputs inputs[kConfig.unroll];
#pragma unroll
  for (int step = 0; step < kConfig.unroll; ++step) {
    is_live[step] = first + step * kThreads < parameters.runs;
    runs[step] = run_among_axes<1>(is_live[step] ? first + step * kThreads : 0, loop);
    indices[step] = *index_at(runs[step].place, loop);
  }
#pragma unroll
  for (int step = 0; step < kConfig.unroll; ++step) {
    Place& place = runs[step].place;
    place.at[0] = checked(indices[step], parameters);
    is_live[step] = is_live[step] && place.at[0] >= 0;
    if constexpr (kConfig.rivals != Rivals::none)
      is_live[step] = is_live[step] && is_last_for_target(place, parameters);
  }
#pragma unroll
  for (int step = 0; step < kConfig.unroll; ++step) {
    if (is_live[step]) inputs[step].load(loop, runs[step]);
  }
#pragma unroll
  for (int step = 0; step < kConfig.unroll; ++step) {
    if (is_live[step]) finish_run(loop, runs[step], inputs[step], NoResult{});
  }
}
