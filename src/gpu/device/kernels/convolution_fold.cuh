// Copies an operand with few channels into dense rows, with zeros for padding at both ends and in the
// channels.
#include "expression/epilogue.cuh"

FP_KERNEL(parameters) {
  using Source = TypeOf<kConfig.source.type>;
  const Loop& loop = parameters.loop;
  const Index number = thread_number();
  if (number >= parameters.runs) return;
  const Run run = run_in_row(number, loop);
  const Source* row =
      loop.address<kConfig.source>() + run.place.offset<kRank - 1>(loop.strides[kConfig.source.number]);

  follow_previous_kernel(parameters.loop);
  Source values[kWidth] = {};
#pragma unroll
  for (int element = 0; element < kWidth; ++element) {
    Index padded = run.place.inner() + element;
    const Index channel = take_remainder(padded, parameters.pitch);
    const Index position = padded - parameters.padding;
    if (position >= 0 && position < parameters.width && channel < parameters.channels) {
      values[element] = row[position * parameters.position_stride + channel * parameters.channel_stride];
    }
  }
  store_run<kTensorAt[0]>(loop, run, Packed<Dst, kWidth>::rounded(values));
}
