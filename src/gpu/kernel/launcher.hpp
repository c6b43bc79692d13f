#pragma once

#include "gpu/runtime/gpu.hpp"

namespace fuseprim::impl::gpu {

inline constexpr int64_t kMostTmaStrideBytes = int64_t{1} << 40;

// A tensor that Hopper's TMA reads in swizzled boxes, 64 or 128 bytes wide. The view's inner stride is 1.
struct TensorMapLayout {
  View view;
  Dims dims;
  Dims box;  // the sizes of the inner dimensions; the others are 1

  // Where a convolution's windows start along one axis: from `first` to `past_last` beyond the last position.
  struct Windows {
    int first;
    int past_last;
    int stride;
  };
  // Set for the dimensions between the first and the last, it makes `box` count windows and channels.
  std::vector<Windows> windows;
};

struct Grid {
  int64_t blocks;
  int threads;
  int resident_blocks = 0;       // on a multiprocessor, that the compiler must leave registers for
  int shared_bytes = 0;          // dynamic
  int cluster_blocks = 1;        // from sm_90 on; at most 8, and a divisor of `blocks`
  int fixed_cluster_blocks = 1;  // the same, compiled into the kernel
  bool overlaps = true;          // the kernel may start early, and calls follow_previous_kernel
  bool has_successor = false;    // its plan always goes on with another kernel
};

struct KernelCall {
  struct Address {
    size_t word;  // of the parameters
    int slot;
    int64_t offset;
  };

  KernelSource source;
  std::vector<Address> addresses;
  std::vector<int64_t> parameters;
  size_t successor_word = 0;
  std::vector<TensorMapLayout> tensor_maps;
  Grid grid;

  // For a kernel that takes several pieces.
  void append(const KernelCall& piece) {
    for (const Address& address : piece.addresses)
      addresses.push_back({parameters.size() + address.word, address.slot, address.offset});
    parameters.insert(parameters.end(), piece.parameters.begin(), piece.parameters.end());
    grid.blocks += piece.grid.blocks;
  }
};

Launcher load(Gpu& gpu, const KernelCall& call);

}  // namespace fuseprim::impl::gpu
