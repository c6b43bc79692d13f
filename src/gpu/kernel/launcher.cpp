#include "gpu/kernel/launcher.hpp"

namespace fuseprim::impl::gpu {
namespace {

// The address is a placeholder until each execution.
CUtensorMap encode(const TensorMapLayout& layout) {
  const int rank = layout.dims.size();
  const int size = size_of(layout.view.type);
  std::array<cuuint64_t, 5> dims{};
  std::array<cuuint64_t, 5> stride_bytes{};
  std::array<cuuint32_t, 5> box{1, 1, 1, 1, 1};
  std::array<cuuint32_t, 5> steps = box;
  std::ranges::reverse_copy(layout.box, box.begin());
  for (int axis = 0; axis < rank; ++axis) {
    dims.at(axis) = layout.dims.from_end(axis);
    stride_bytes.at(axis) = dims.at(axis) == 1 ? kVectorBytes : layout.view.strides.from_end(axis) * size;
  }
  // Four bytes are only ever f32 in math mode tf32, which TMA rounds.
  const CUtensorMapDataType type = size == 1   ? CU_TENSOR_MAP_DATA_TYPE_UINT8
                                   : size == 2 ? CU_TENSOR_MAP_DATA_TYPE_UINT16
                                               : CU_TENSOR_MAP_DATA_TYPE_TFLOAT32;
  CUtensorMap map;
  if (!layout.windows.empty()) {
    std::array<int, 3> lower{};
    std::array<int, 3> upper{};
    for (size_t axis = layout.windows.size(); const TensorMapLayout::Windows& windows : layout.windows) {
      steps.at(axis--) = windows.stride;
      lower.at(axis) = windows.first;
      upper.at(axis) = windows.past_last;
    }
    check(cuTensorMapEncodeIm2col(&map, type, rank, reinterpret_cast<void*>(kScratchpadAlignment),
                                  dims.data(), &stride_bytes[1], lower.data(), upper.data(), box[0], box[1],
                                  steps.data(), CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B,
                                  CU_TENSOR_MAP_L2_PROMOTION_L2_256B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE),
          "to describe a convolution's windows to TMA");
    return map;
  }
  const CUtensorMapSwizzle swizzle =
      box[0] * size == 64 ? CU_TENSOR_MAP_SWIZZLE_64B : CU_TENSOR_MAP_SWIZZLE_128B;
  check(
      cuTensorMapEncodeTiled(&map, type, rank, reinterpret_cast<void*>(kScratchpadAlignment), dims.data(),
                             &stride_bytes[1], box.data(), steps.data(), CU_TENSOR_MAP_INTERLEAVE_NONE,
                             swizzle, CU_TENSOR_MAP_L2_PROMOTION_L2_256B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE),
      "to describe a tensor to TMA");
  return map;
}

class KernelLauncher {
 public:
  KernelLauncher(Gpu& gpu, KernelCall call)
      : kernel_(gpu.kernels().get(call.source)), call_(std::move(call)) {
    call_.source = {};
    call_.grid.overlaps = call_.grid.overlaps && gpu.facts().architecture >= 90;
    const SetupScope scope(gpu.context());
    if (call_.grid.shared_bytes != 0) {
      check(cuFuncSetAttribute(kernel_.function(), CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                               call_.grid.shared_bytes),
            "to give a kernel its shared memory");
    }
    for (const TensorMapLayout& layout : call_.tensor_maps) maps_.push_back(encode(layout));
  }

  void operator()(Slots slots) const {
    // Threads launch at the same time, so each patches a copy on its stack.
    auto* parameters = static_cast<int64_t*>(__builtin_alloca(call_.parameters.size() * sizeof(int64_t)));
    std::ranges::copy(call_.parameters, parameters);
    for (const auto& [word, slot, offset] : call_.addresses)
      parameters[word] = reinterpret_cast<int64_t>(slots[slot]) + offset;
    parameters[call_.successor_word] = call_.grid.has_successor || slots[kSuccessorSlot] != nullptr ? 1 : 0;
    auto* maps = static_cast<CUtensorMap*>(
        __builtin_alloca_with_align(maps_.size() * sizeof(CUtensorMap), 8 * alignof(CUtensorMap)));
    for (size_t index = 0; index < maps_.size(); ++index) {
      maps[index] = maps_[index];
      check(cuTensorMapReplaceAddress(&maps[index], call_.tensor_maps[index].view.address(slots)),
            "to point TMA at a tensor");
    }
    // An empty list of maps still takes a byte.
    std::array<void*, 2> arguments{parameters, maps_.empty() ? static_cast<void*>(parameters) : maps};
    const Grid& grid = call_.grid;
    std::array<CUlaunchAttribute, 2> attributes;
    unsigned count = 0;
    if (grid.overlaps) {
      attributes[count] = {.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION};
      attributes[count++].value.programmaticStreamSerializationAllowed = 1;
    }
    if (grid.cluster_blocks > 1) {
      attributes[count] = {.id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION};
      attributes[count++].value.clusterDim = {static_cast<unsigned>(grid.cluster_blocks), 1, 1};
    }
    const unsigned blocks = grid.blocks;
    const unsigned threads = grid.threads;
    const unsigned bytes = grid.shared_bytes;
    const CUlaunchConfig config{blocks, 1, 1, threads, 1, 1, bytes, stream_of(slots), attributes.data(),
                                count};
    check(cuLaunchKernelEx(&config, kernel_.function(), arguments.data(), nullptr), "to launch a kernel");
  }

 private:
  LoadedKernel kernel_;
  KernelCall call_;
  std::vector<CUtensorMap> maps_;
};

}  // namespace

Launcher load(Gpu& gpu, const KernelCall& call) { return KernelLauncher(gpu, call); }

}  // namespace fuseprim::impl::gpu
