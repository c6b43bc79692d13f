// What every kernel is given. The source that gpu/kernel/builder.cpp generates has defined:
//   Kernel, the contract, and its kConfig; kLoop; kTensorAt, the expression's tensors by number;
//   FP_ENTRY, the kernel's name, and FP_CLUSTER, its attribute if any; and a TypeWithId for each data type.
#pragma once

inline constexpr int kRank = kLoop.rank;
inline constexpr int kWidth = kLoop.width;
inline constexpr int kThreads = kLoop.threads;
inline constexpr int kSharedBytes = kLoop.shared_bytes;
inline constexpr int kTensors = kLoop.tensors;

using Place = Coordinates<kRank>;
using Strides = Count[kRank];

struct Loop {
  void* pointers[kTensors];
  Count has_successor;  // the library itself launches the next kernel
  Divisor dims[kRank];  // as the kernel counts them: in runs, elements or tiles
  Count row_length;     // in elements
  Strides strides[kTensors];
  Real constants[kLoop.constants + 1];

  template <Tensor kTensor, class Type = TypeOf<kTensor.type>>
  Type* address() const {
    return static_cast<Type*>(pointers[kTensor.number]);
  }
  template <Tensor kTensor, class Type = TypeOf<kTensor.type>>
  Type* address(const Place& place) const {
    return address<kTensor, Type>() + place.offset(strides[kTensor.number]);
  }
};
static_assert(sizeof(Loop) == kLoop.bytes);

// Before any access to global memory but a prefetch. A caller's kernel must not start early: some of cuDNN's
// then read their operands without waiting.
inline void follow_previous_kernel(const Loop& loop) {
  wait_for_previous_kernel();
  if (loop.has_successor != 0) start_next_kernel();
}

struct WithLoop {
  Loop loop;
};
using Parameters = Joined<WithLoop, Kernel::Arguments>;

// Starts the kernel's definition. It names its parameters, and then its tensor maps if it has any.
#define FP_KERNEL(...) FP_KERNEL_TAKING(Parameters, __VA_ARGS__)
#define FP_KERNEL_TAKING(Type, parameters, ...)                                                      \
  static_assert(kLoop.tensor_maps == 0 || sizeof #__VA_ARGS__ > 1);                                  \
  extern "C" __global__ void __launch_bounds__(kThreads, kLoop.resident_blocks) FP_CLUSTER FP_ENTRY( \
      const __grid_constant__ Type parameters __VA_OPT__(, const __grid_constant__ TensorMaps __VA_ARGS__))

inline Index thread_number() {
  return static_cast<Index>(blockIdx.x) * kThreads + static_cast<Index>(threadIdx.x);
}

// Where a run starts, and how many of its elements exist.
struct Run {
  Place place;
  Index flat;
  int valid;
};

inline int valid_in_run(Index remaining, int width = kWidth) {
  return remaining < width ? static_cast<int>(remaining) : width;
}

// For loops whose innermost dimension is counted in runs.
inline Run run_in_row(Index number, const Loop& loop) {
  Run run{Place::of(number, loop.dims)};
  run.place.inner() *= kWidth;
  run.valid = kWidth == 1 ? 1 : valid_in_run(loop.row_length - run.place.inner());
  return run;
}
