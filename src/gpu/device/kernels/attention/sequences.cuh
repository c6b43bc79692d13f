// Sequences that lie end to end, by their cumulative ends.
#pragma once

#include "kernels/attention/constants.cuh"
#include "values/ends.cuh"

struct Span {
  int first;
  int count;
};

template <Tensor kEnds>
struct Sequences {
  const Parameters& parameters;
  const IndexLimits& limits;

  // The lines past the last end make one more sequence.
  Span lines_of(int sequence) const {
    const int first = start_of(sequence);
    const int end = sequence == parameters.batch ? static_cast<int>(limits.highest) : start_of(sequence + 1);
    return {first, larger(end - first, 0)};
  }

  // Each sequence has one tile to spare, so its first tile follows from its start alone. A token is `lines`
  // lines.
  int first_tile_of(int sequence, int lines) const {
    return divide(start_of(sequence) * lines, parameters.tile_lines) + sequence;
  }

  // The whole warp calls these two.
  int sequence_of_tile(int tile, int lines) const {
    int low = 0;
    for (int count = static_cast<int>(parameters.batch) + 1; count > 1;) {
      const int stride = (count + kWarp - 1) / kWarp;
      const int probe = threadIdx.x % kWarp * stride;
      const int passed = __popc(warp_ballot(probe < count && first_tile_of(low + probe, lines) <= tile)) - 1;
      low += passed * stride;
      count = smaller(stride, count - passed * stride);
    }
    return low;
  }
  void check() const { ends().check(parameters.loop.address<kConfig.bad_index>()); }

  int start_of(int sequence) const { return static_cast<int>(ends().start_of(sequence)); }
  Ends<TypeOf<kEnds.type>> ends() const {
    return {parameters.loop.address<kEnds>(), parameters.loop.strides[kEnds.number][0],
            static_cast<int>(parameters.batch), limits};
  }
};
