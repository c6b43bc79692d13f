#include "replay.hpp"

#ifdef HAS_CUDA_RUNTIME
#include <cuda_runtime_api.h>
#endif

namespace llama {

std::function<void()> replay_of([[maybe_unused]] const Device& device, const std::function<void()>& work) {
#ifdef HAS_CUDA_RUNTIME
  if (device.engine.kind() == fp::engine_kind::cuda) {
    const auto check = [](cudaError_t status) {
      if (status != cudaSuccess) throw std::runtime_error(std::string("CUDA: ") + cudaGetErrorString(status));
    };
    auto* const stream = static_cast<cudaStream_t>(device.stream.native());
    cudaGraph_t captured = nullptr;
    cudaGraphExec_t made = nullptr;
    check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    work();
    check(cudaStreamEndCapture(stream, &captured));
    check(cudaGraphInstantiate(&made, captured, 0));
    check(cudaGraphDestroy(captured));
    const std::shared_ptr<CUgraphExec_st> graph(made, cudaGraphExecDestroy);
    return [=] { check(cudaGraphLaunch(graph.get(), stream)); };
  }
#endif
  return work;
}

}  // namespace llama
