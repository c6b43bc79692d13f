#include "gpu/runtime/stopwatch.hpp"

namespace fuseprim::impl::gpu {

// The flush also keeps the device busy while the host queues the work, so launch latency is not timed.
CudaStopwatch::CudaStopwatch(Gpu& gpu)
    : Stopwatch(std::make_unique<CudaQueue>(gpu)),
      gpu_(gpu),
      flush_bytes_(4 * gpu.facts().l2_bytes),
      flush_(gpu.allocate(flush_bytes_)),
      start_(create_event(gpu.context(), CU_EVENT_DEFAULT)),
      end_(create_event(gpu.context(), CU_EVENT_DEFAULT)) {
  static_cast<CudaQueue&>(queue()).leave_graphs_to_others();
}

double CudaStopwatch::time(const std::function<void()>& enqueue) {
  const SetupScope scope(gpu_.context());
  auto* stream = static_cast<CUstream>(queue().native());
  check(cuMemsetD8Async(reinterpret_cast<CUdeviceptr>(flush_.get()), 0, flush_bytes_, stream), "to flush L2");
  check(cuEventRecord(start_.get(), stream), "to record an event");
  enqueue();
  check(cuEventRecord(end_.get(), stream), "to record an event");
  queue().wait();
  float milliseconds = 0;
  check(cuEventElapsedTime(&milliseconds, start_.get(), end_.get()), "to time a plan");
  return milliseconds * 1e3;
}

}  // namespace fuseprim::impl::gpu
