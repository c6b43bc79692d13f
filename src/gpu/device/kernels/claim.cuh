// Finds the last entry of each target. The loop has no axes of a slice.
#include "kernels/indexed/claims.cuh"

static_assert(kTensorAt[0].type == kConfig.winners.type);

FP_KERNEL(parameters) {
  follow_previous_kernel(parameters.loop);
  // The last entries go first, so that the others of a frequent index need no atomic.
  const Index number = parameters.runs - 1 - thread_number();
  if (number < 0) return;
  Place place = run_among_axes<1>(number, parameters.loop).place;
  place.at[0] = checked(*index_at(place, parameters.loop), parameters);
  if (place.at[0] < 0) return;
  Claim* winner = winner_at<true>(place, parameters);
  const Claim own = position_at(place, parameters.loop) + 1;
  if (*winner < own) atomicMax(winner, own);
}
