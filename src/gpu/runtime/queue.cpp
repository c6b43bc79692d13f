#include "gpu/runtime/queue.hpp"

#include <nvtx3/nvToolsExt.h>

#include "gpu/runtime/graph_resources.hpp"

namespace fuseprim::impl::gpu {
namespace {

class ProfilerRange {
 public:
  explicit ProfilerRange(const std::string& label) { nvtxRangePushA(label.c_str()); }
  ProfilerRange(const ProfilerRange&) = delete;
  ~ProfilerRange() { nvtxRangePop(); }
};

bool is_capturing(CUstream stream) {
  CUstreamCaptureStatus status{};
  check(cuStreamIsCapturing(stream, &status), "to query the stream");
  return status != CU_STREAM_CAPTURE_STATUS_NONE;
}

}  // namespace

void* GrowingScratchpad::at_least(int64_t bytes, Gpu& gpu) {
  if (bytes > bytes_) {
    const int64_t grown = std::max(bytes, bytes_ + bytes_ / 2);
    allocations_.push_back(gpu.allocate(grown));
    bytes_ = grown;
  }
  return allocations_.back().get();
}

void GrowingScratchpad::free_outgrown() {
  if (allocations_.size() > 1) allocations_.erase(allocations_.begin(), allocations_.end() - 1);
}

// A blocking stream, so that it is ordered with the caller's plain cudaMemcpy calls.
CudaQueue::CudaQueue(Gpu& gpu)
    : gpu_(gpu),
      owned_(create_stream(gpu.context(), CU_STREAM_DEFAULT)),
      stream_(owned_.get()),
      bad_indices_(gpu, stream_) {}

CudaQueue::CudaQueue(Gpu& gpu, CUstream borrowed) : gpu_(gpu), stream_(borrowed), bad_indices_(gpu, stream_) {
  require(
      !is_foreign(stream_, gpu_.context()),
      "the stream is neither of the primary context of the engine's device, nor of a green context on it");
}

void CudaQueue::run_with_shared_scratchpad(const Program& program, void** slots, int64_t bytes) {
  slots[kScratchpadSlot] = shared_scratchpad_.at_least(bytes, gpu_);
  if (!turn_ended_) turn_ended_ = create_event(gpu_.context(), CU_EVENT_DISABLE_TIMING);
  check(cuStreamWaitEvent(stream_, turn_ended_.get(), 0), "to wait for the scratchpad");
  try {
    program.run(slots, stream_);
  } catch (...) {
    cuEventRecord(turn_ended_.get(), stream_);
    throw;
  }
  check(cuEventRecord(turn_ended_.get(), stream_), "to hand the scratchpad on");
}

void* CudaQueue::prepare_capture(const std::shared_ptr<const Program>& program, int64_t scratchpad_bytes) {
  CUstreamCaptureStatus status{};
  cuuint64_t id = 0;
  CUgraph graph = nullptr;
  check(cuStreamGetCaptureInfo(stream_, &status, &id, &graph, nullptr, nullptr, nullptr),
        "to query the capture");
  if (status != CU_STREAM_CAPTURE_STATUS_ACTIVE) {
    fail(fuseprim_runtime_error, "the stream's graph capture has already been invalidated");
  }
  std::shared_ptr<void> scratchpad;
  if (scratchpad_bytes != 0) {
    if (id == capture_id_ && scratchpad_bytes <= capture_scratchpad_bytes_)
      scratchpad = capture_scratchpad_.lock();
    if (!scratchpad) {
      capture_scratchpad_ = scratchpad = gpu_.allocate(scratchpad_bytes);
      capture_scratchpad_bytes_ = scratchpad_bytes;
      capture_id_ = id;
    }
  }
  give_to_graph(graph, std::make_shared<std::pair<std::shared_ptr<const Program>, std::shared_ptr<void>>>(
                           program, scratchpad));
  return scratchpad.get();
}

void CudaQueue::execute(const std::shared_ptr<const Program>& program, void** slots,
                        int64_t library_scratchpad) {
  const WorkScope scope(gpu_.context());
  const ProfilerRange range(program->label());
  if (is_capturing(stream_)) {
    if (void* scratchpad = prepare_capture(program, library_scratchpad)) slots[kScratchpadSlot] = scratchpad;
    slots[kBadIndexSlot] = &bad_indices_.of_graphs();
    return program->run(slots, stream_);
  }
  fail_on_bad_index();
  slots[kBadIndexSlot] = &bad_indices_.of_stream();
  if (library_scratchpad != 0) {
    const bool is_legacy = stream_ == nullptr || stream_ == CU_STREAM_LEGACY;
    if (stream_ == CU_STREAM_PER_THREAD || (is_legacy && scope.is_green())) {
      run_with_shared_scratchpad(*program, slots, library_scratchpad);
      return;
    }
    slots[kScratchpadSlot] = scratchpad_.at_least(library_scratchpad, gpu_);
  }
  program->run(slots, stream_);
}

void CudaQueue::require_no_capture() const {
  require(!is_capturing(stream_), "the stream is capturing a graph, so it cannot be waited for");
}

void CudaQueue::write(void* device, const void* host, size_t bytes) {
  const WorkScope scope(gpu_.context());
  const RelaxedCapture relaxed;
  require_no_capture();
  check(cuMemcpyHtoDAsync(reinterpret_cast<CUdeviceptr>(device), host, bytes, stream_),
        "to copy to the device");
  synchronize();
}

void CudaQueue::read(void* host, const void* device, size_t bytes) {
  const WorkScope scope(gpu_.context());
  const RelaxedCapture relaxed;
  require_no_capture();
  check(cuMemcpyDtoHAsync(host, reinterpret_cast<CUdeviceptr>(device), bytes, stream_),
        "to copy to the host");
  wait();
}

void CudaQueue::wait() {
  const WorkScope scope(gpu_.context());
  const RelaxedCapture relaxed;
  require_no_capture();
  synchronize();
  fail_on_bad_index();
}

void CudaQueue::fail_on_bad_index() {
  bad_indices_.claim();
  const bool is_own = bad_indices_.of_stream().is_filled();
  if (!is_own && !(reports_for_graphs_ && bad_indices_.of_graphs().is_filled())) return;
  // Kernels that are still running would report the same fault again.
  const RelaxedCapture relaxed;
  synchronize();
  const std::optional<std::string> fault =
      (is_own ? bad_indices_.of_stream() : bad_indices_.of_graphs()).take();
  if (fault) fail(fuseprim_invalid_argument, is_own ? "an earlier " : "a CUDA graph's ", *fault);
}

void CudaQueue::synchronize() {
  check(cuStreamSynchronize(stream_), "while running queued work");
  scratchpad_.free_outgrown();
  shared_scratchpad_.free_outgrown();
  free_dropped_resources();
}

}  // namespace fuseprim::impl::gpu
