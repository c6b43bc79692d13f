// The part of the CUDA driver that the backend uses. Device memory is host memory, and work runs at once.
#include <cuda.h>
#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "grid.hpp"
#include "saved_devices.hpp"
#include "thread.hpp"

struct CUstream_st {
  std::atomic<unsigned long long> id;  // 0 once it is destroyed
};

namespace {

thread_local std::vector<CUcontext> context_stack;
char the_context;
unsigned long long resets = 0;

// Like the driver, it gives the handles of destroyed streams out again.
CUstream create_stream() {
  static std::mutex mutex;
  static auto& streams = *new std::deque<CUstream_st>;
  static unsigned long long last_id = 0;
  const std::lock_guard lock(mutex);
  const auto unused = std::ranges::find_if(streams, [](const CUstream_st& each) { return each.id == 0; });
  CUstream_st& stream = unused == streams.end() ? streams.emplace_back() : *unused;
  stream.id = ++last_id;
  return &stream;
}

}  // namespace

// The library stays open with its file: dlopen would take another file of the same name for it.
struct CUmod_st {
  int file;
  void* library;
};

#define SUCCEEDS(call, ...) \
  CUresult call {           \
    __VA_ARGS__;            \
    return CUDA_SUCCESS;    \
  }

SUCCEEDS(cuInit(unsigned))
SUCCEEDS(cuDriverGetVersion(int* version), *version = emulated("FUSEPRIM_EMULATED_DRIVER", CUDA_VERSION))
SUCCEEDS(cuGetErrorName(CUresult, const char** name), *name = "an emulated failure")
SUCCEEDS(cuGetErrorString(CUresult, const char** meaning), *meaning = "see the emulator")
SUCCEEDS(cuDeviceGetCount(int* count), *count = 1)
SUCCEEDS(cuDeviceGet(CUdevice* device, int index), *device = index)
SUCCEEDS(cuDeviceGetName(char* name, int size, CUdevice), std::strncpy(name, saved_device().name, size))
SUCCEEDS(cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice),
         *context = reinterpret_cast<CUcontext>(&the_context))
SUCCEEDS(cuDevicePrimaryCtxRelease(CUdevice))
SUCCEEDS(cuDevicePrimaryCtxReset(CUdevice), ++resets)
SUCCEEDS(cuCtxGetId(CUcontext, unsigned long long* id), *id = resets)
SUCCEEDS(cuCtxGetCurrent(CUcontext* context),
         *context = context_stack.empty() ? nullptr : context_stack.back())
SUCCEEDS(cuCtxPushCurrent(CUcontext context), context_stack.push_back(context))
SUCCEEDS(cuCtxPopCurrent(CUcontext* context), *context = context_stack.back(), context_stack.pop_back())
SUCCEEDS(cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode*))
SUCCEEDS(cuStreamCreate(CUstream* stream, unsigned), *stream = create_stream())
SUCCEEDS(cuStreamDestroy(CUstream stream), stream->id = 0)
SUCCEEDS(cuStreamGetId(CUstream stream, unsigned long long* id), *id = stream->id)
SUCCEEDS(cuStreamSynchronize(CUstream))
SUCCEEDS(cuStreamGetCtx_v2(CUstream, CUcontext* context, CUgreenCtx* green), *green = nullptr,
         cuDevicePrimaryCtxRetain(context, 0))
CUresult cuCtxFromGreenCtx(CUcontext* /*context*/, CUgreenCtx /*green*/) { return CUDA_ERROR_NOT_SUPPORTED; }
SUCCEEDS(cuStreamWaitEvent(CUstream, CUevent, unsigned))
SUCCEEDS(cuStreamIsCapturing(CUstream, CUstreamCaptureStatus* status),
         *status = CU_STREAM_CAPTURE_STATUS_NONE)
SUCCEEDS(cuMemFree(CUdeviceptr address), std::free(reinterpret_cast<void*>(address)))
SUCCEEDS(cuMemHostAlloc(void** address, size_t bytes, unsigned), *address = std::malloc(bytes))
SUCCEEDS(cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t bytes, CUstream),
         std::memcpy(reinterpret_cast<void*>(to), from, bytes))
SUCCEEDS(cuMemcpyDtoHAsync(void* to, CUdeviceptr from, size_t bytes, CUstream),
         std::memcpy(to, reinterpret_cast<const void*>(from), bytes))
// The backend sets memory only to flush the cache, and every span between events takes a microsecond.
SUCCEEDS(cuMemsetD8Async(CUdeviceptr, unsigned char, size_t, CUstream))
SUCCEEDS(cuEventCreate(CUevent* event, unsigned), *event = reinterpret_cast<CUevent>(new char))
SUCCEEDS(cuEventDestroy(CUevent event), delete reinterpret_cast<char*>(event))
SUCCEEDS(cuEventRecord(CUevent, CUstream))
SUCCEEDS(cuEventElapsedTime(float* milliseconds, CUevent, CUevent), *milliseconds = 1e-3F)
SUCCEEDS(cuModuleUnload(CUmodule module), dlclose(module->library), close(module->file), delete module)
SUCCEEDS(cuModuleGetFunction(CUfunction* function, CUmodule module, const char*),
         *function = static_cast<CUfunction>(dlsym(module->library, "emulator_entry")))

SUCCEEDS(cuMemsetD32Async(CUdeviceptr address, unsigned word, size_t count, CUstream),
         std::fill_n(reinterpret_cast<unsigned*>(address), count, word))

#define UNSUPPORTED(call) \
  CUresult call { return CUDA_ERROR_NOT_SUPPORTED; }

UNSUPPORTED(cuStreamGetCaptureInfo(CUstream, CUstreamCaptureStatus*, cuuint64_t*, CUgraph*,
                                   const CUgraphNode**, const CUgraphEdgeData**, size_t*))
UNSUPPORTED(cuUserObjectCreate(CUuserObject*, void*, CUhostFn, unsigned, unsigned))
UNSUPPORTED(cuGraphRetainUserObject(CUgraph, CUuserObject, unsigned, unsigned))

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice /*device*/) {
  const SavedDevice& device = saved_device();
  switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: *value = device.architecture / 10; break;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: *value = device.architecture % 10; break;
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT:
      *value = emulated("FUSEPRIM_EMULATED_MULTIPROCESSORS", device.multiprocessors);
      break;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN:
      *value = device.shared_memory_per_block;
      break;
    case CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE: *value = device.l2_bytes; break;
    case CU_DEVICE_ATTRIBUTE_CLOCK_RATE: *value = device.clock_khz; break;
    case CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE: *value = device.memory_clock_khz; break;
    case CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH: *value = device.memory_bus_bits; break;
    case CU_DEVICE_ATTRIBUTE_MPS_ENABLED: *value = emulated("FUSEPRIM_EMULATED_MPS", 0); break;
    default: return CUDA_ERROR_NOT_SUPPORTED;
  }
  return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr* address, size_t bytes) {
  constexpr size_t kDeviceMemory = size_t{16} << 30;
  void* allocated = nullptr;
  if (context_stack.empty()) return CUDA_ERROR_INVALID_CONTEXT;
  if (bytes > kDeviceMemory || posix_memalign(&allocated, 256, bytes) != 0) return CUDA_ERROR_OUT_OF_MEMORY;
  std::memset(allocated, 0xff, bytes);
  *address = reinterpret_cast<CUdeviceptr>(allocated);
  return CUDA_SUCCESS;
}

// An image is the size of a host library, then that library: see compiler.cpp.
CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  ssize_t size = 0;
  std::memcpy(&size, image, sizeof size);
  // A kernel that was only listed has nothing to launch.
  if (size == 0) return *module = new CUmod_st{-1, dlopen(nullptr, RTLD_NOW)}, CUDA_SUCCESS;
  const int file = memfd_create("kernel", MFD_CLOEXEC);
  if (write(file, static_cast<const char*>(image) + sizeof size, size) != size)
    return CUDA_ERROR_INVALID_IMAGE;
  *module = new CUmod_st{file, dlopen(("/proc/self/fd/" + std::to_string(file)).c_str(), RTLD_NOW)};
  return (*module)->library == nullptr ? CUDA_ERROR_INVALID_IMAGE : CUDA_SUCCESS;
}

// The backend only ever raises the limit on dynamic shared memory.
CUresult cuFuncSetAttribute(CUfunction /*function*/, CUfunction_attribute /*attribute*/, int bytes) {
  return bytes <= saved_device().shared_memory_per_block ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuLaunchKernelEx(const CUlaunchConfig* config, CUfunction function, void** arguments,
                          void** /*extra*/) {
  if (context_stack.empty()) return CUDA_ERROR_INVALID_CONTEXT;
  if (function == nullptr) return CUDA_ERROR_NOT_SUPPORTED;
  const unsigned blocks = config->gridDimX;
  const unsigned threads = config->blockDimX;
  if (blocks == 0 || threads > 1024) return CUDA_ERROR_INVALID_VALUE;
  const auto& kernel = *reinterpret_cast<const EmulatedKernel*>(function);
  unsigned cluster = kernel.cluster_blocks;
  for (const CUlaunchAttribute& attribute : std::span(config->attrs, config->numAttrs)) {
    if (attribute.id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION) cluster = attribute.value.clusterDim.x;
  }
  if (cluster > (saved_device().architecture >= 90 ? kLargestEmulatedCluster : 1) || blocks % cluster != 0)
    return CUDA_ERROR_INVALID_CLUSTER_SIZE;
  run_grid(kernel.run, arguments, {{blocks}, threads, cluster, config->sharedMemBytes});
  return CUDA_SUCCESS;
}
