// The bias's gradient of a grouped product. A block sums some columns over one group's rows, in a fixed
// order.
#include "expression/epilogue.cuh"
#include "kernels/quantized/row_groups.cuh"

constexpr int kVector = kConfig.vector;
constexpr int kColumns = kConfig.lanes * kVector;
constexpr int kRowLanes = kThreads / kConfig.lanes;
constexpr int kAtOnce = 8;

FP_KERNEL(parameters) {
  using Terms = Packed<TypeOf<kConfig.terms.type>, kVector>;
  __shared__ T parts[kRowLanes][kColumns + 1];
  const Loop& loop = parameters.loop;
  const RowGroups<kConfig.groups> groups{loop, parameters.groups};
  Run run{Place::of(static_cast<Index>(blockIdx.x), loop.dims), 0, 1};
  run.place.inner() *= kColumns;
  const int top = threadIdx.x / kConfig.lanes;
  const int left = threadIdx.x % kConfig.lanes * kVector;
  Place own = run.place;
  own.inner() = smaller<Index>(own.inner() + left, loop.row_length - kVector);

  follow_previous_kernel(parameters.loop);
  groups.check();
  const Index end = groups.ends().start_of(own.at[0] + 1);
  const auto* const first = loop.address<kConfig.terms>(own);
  T sums[kVector] = {};
#pragma unroll 1
  for (Index row = groups.ends().start_of(own.at[0]) + top; row < end; row += kAtOnce * kRowLanes) {
    Terms terms[kAtOnce] = {};
#pragma unroll
    for (int index = 0; index < kAtOnce; ++index) {
      if (row + index * kRowLanes < end)
        terms[index] = Terms::load_whole(first + (row + index * kRowLanes) * parameters.pitch);
    }
#pragma unroll
    for (int index = 0; index < kAtOnce * kVector; ++index)
      sums[index % kVector] += to<T>(terms[index / kVector][index % kVector]);
  }
#pragma unroll
  for (int element = 0; element < kVector; ++element) parts[top][left + element] = sums[element];
  __syncthreads();

  run.place.inner() += threadIdx.x;
  if (threadIdx.x >= kColumns || run.place.inner() >= loop.row_length) return;
  T total = 0;
#pragma unroll
  for (int lane = 0; lane < kRowLanes; ++lane) total += parts[lane][threadIdx.x];
  finish_run(loop, run, [&](int) { return total; });
}
