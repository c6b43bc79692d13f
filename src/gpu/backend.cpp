#include "common/problems/cross_entropy.hpp"
#include "gpu/convolution/candidates.hpp"
#include "gpu/matmul/candidates.hpp"
#include "gpu/matmul/cost.hpp"
#include "gpu/runtime/compiler.hpp"
#include "gpu/runtime/queue.hpp"

#include "gpu/runtime/stopwatch.hpp"

namespace fuseprim::impl::gpu {

// Each is defined in the folder of its family.
void add_attention_candidates(Candidates& candidates);
void add_convolution_candidates(Candidates& candidates);
void add_fft_candidates(Candidates& candidates);
void add_map_candidates(Candidates& candidates);
void add_indexed_candidates(Candidates& candidates);
void add_matmul_candidates(Candidates& candidates);
void add_widening_candidates(Candidates& candidates);
void add_quantized_candidates(Candidates& candidates);
void add_grouped_candidates(Candidates& candidates);
void add_reduction_candidates(Candidates& candidates);
void add_rotary_candidates(Candidates& candidates);
void add_rows_candidates(Candidates& candidates);
void add_pooling_candidates(Candidates& candidates);
void add_scan_candidates(Candidates& candidates);
void add_top_k_candidates(Candidates& candidates);

namespace {

class CudaDevice final : public GpuDevice {
 public:
  using GpuDevice::GpuDevice;

  std::string description() const override {
    const DeviceFacts& facts = gpu().facts();
    const size_t cublas = cublasLtGetVersion();
    return text(
        facts.name, ", sm_", facts.capability,
        facts.architecture == facts.capability ? "" : text(" through PTX for sm_", facts.architecture), ", ",
        facts.multiprocessors, " multiprocessors; cuBLASLt ", cublas / 10000, ".", cublas / 100 % 100, ".",
        cublas % 100, "; ", origin_of_code(facts.architecture),
        is_tf32_overridden() ? "; NVIDIA_TF32_OVERRIDE=0" : "");
  }
  std::string origin_of_kernels() const override { return origin_of_code(gpu().facts().architecture); }
  int earlier_resets() const override { return gpu().earlier_resets(); }
  void require_alive() const override { gpu().context().require_alive(); }
  const Candidates& candidates() const override {
    static const auto* const all =
        new Candidates{add_attention_candidates,    add_convolution_candidates, add_fft_candidates,
                       add_map_candidates,          add_widening_candidates,    add_matmul_candidates,
                       add_quantized_candidates,    add_grouped_candidates,     add_pooling_candidates,
                       add_reduction_candidates,    add_rotary_candidates,      add_rows_candidates,
                       add_indexed_candidates,      add_scan_candidates,        add_top_k_candidates,
                       add_cross_entropy_candidates};
    return *all;
  }

  double time_of_pass(double bytes) const override { return kLaunchTime + memory_time(gpu().facts(), bytes); }

  void compile(std::span<const KernelSource* const> kernels) const override {
    gpu().kernels().prepare({kernels.begin(), kernels.end()});
  }
  MemoryDesc choose_matmul_weights(const MemoryDesc& /*src*/, const MemoryDesc& weights,
                                   const Modes& /*modes*/) const override {
    return dense_along_k(weights);
  }
  MemoryDesc choose_convolution_weights(const ConvolutionProblem& problem, const MemoryDesc& weights,
                                        const Modes& /*modes*/) const override {
    return convolution::choose_weights(problem, weights);
  }
  std::shared_ptr<void> allocate(size_t bytes) const override { return gpu().allocate(bytes); }
  std::unique_ptr<Queue> create_queue() const override { return std::make_unique<CudaQueue>(gpu()); }
  std::unique_ptr<Queue> wrap_queue(void* native) const override {
    return std::make_unique<CudaQueue>(gpu(), static_cast<CUstream>(native));
  }
  std::unique_ptr<Stopwatch> create_stopwatch() const override {
    return std::make_unique<CudaStopwatch>(gpu());
  }
};

// An older driver starts and counts its devices, and fails only when it is given a kernel.
void require_recent_driver() {
  constexpr int kMajor = CUDA_VERSION / 1000;
  int version = 0;
  check(cuDriverGetVersion(&version), "to tell its version");
  if (version / 1000 < kMajor) {
    fail(fuseprim_runtime_error, "the driver is for CUDA ", version / 1000, ".", version / 10 % 100,
         ", but one for CUDA ", kMajor, " or later is needed");
  }
}

class CudaBackend final : public Backend {
 public:
  int device_count() const override {
    check(cuInit(0), "to start");
    require_recent_driver();
    int count = 0;
    check(cuDeviceGetCount(&count), "to count devices");
    if (count == 0) fail(fuseprim_runtime_error, "CUDA finds no device");
    return count;
  }
  std::shared_ptr<const Device> open(const fuseprim_engine_options_t& options) const override {
    return std::make_shared<CudaDevice>(Gpu::at(options.device_index));
  }
};

}  // namespace
}  // namespace fuseprim::impl::gpu

const fuseprim::impl::Backend* fuseprim_backend() {
  static const auto* backend = new fuseprim::impl::gpu::CudaBackend;
  return backend;
}
