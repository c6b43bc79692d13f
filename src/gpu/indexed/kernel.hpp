#pragma once

#include "common/problems/indexed.hpp"
#include "gpu/device/contracts/indexed.hpp"
#include "gpu/kernel/builder.hpp"
#include "gpu/runtime/bad_indices.hpp"

// What the planners of gather and scatter share.
namespace fuseprim::impl::gpu::indexed {

// For a loop whose coordinate on axis 0 is an index: the kernel does not count that axis, but reaches along
// it.
inline KernelBuilder indexed_kernel(Plan& plan, const Map& map) {
  Map counted = map;
  counted.dims[0] = 1;
  KernelBuilder kernel(plan, counted);
  for (const Dims* strides : counted.all_strides()) kernel.count_up_to(reach_of(map.dims, *strides));
  kernel.count_up_to(map.dims[0]);
  return kernel;
}

inline IndexConfig add_indices(KernelBuilder& kernel, const View& indices, int width = 1) {
  return {kernel.add_tensor(indices), kernel.add_tensor(bad_index_record()),
          kernel.epilogue().dims.back() % width == 0};
}

// How many elements a thread can afford to work on at once, for its registers and the time to compile.
inline int affordable_elements(const Map& map) {
  int held_bytes = 0;
  for (const View& input : map.inputs) held_bytes += input.is_scalar() ? 0 : unpacked_size_of(input.type);
  return floor_power_of_two(std::min(512 / instruction_estimate(map), 128 / std::max(held_bytes, 1)));
}

// The elements of a run along the inner axis: a vector of the widest tensor that moves along it.
inline int run_width(const Plan& plan, const Map& map) {
  int widest = 1;
  for (const View& output : map.outputs) widest = std::max(widest, size_of(output.type));
  for (const View& input : map.inputs) {
    if (input.strides.back() != 0 && !input.is_parameter)
      widest = std::max(widest, unpacked_size_of(input.type));
  }
  return widest_vectors(plan, map.dst(), map.dims.size() - 1,
                        std::min(kVectorBytes / widest, affordable_elements(map)));
}

// The type of keys and positions that go up to this.
inline DataType word_for(int64_t highest) { return highest < int64_t{1} << 30 ? fuseprim_s32 : fuseprim_s64; }

}  // namespace fuseprim::impl::gpu::indexed
