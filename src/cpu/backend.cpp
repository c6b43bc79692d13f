#include "common/backend.hpp"

#include <cstdlib>
#include <cstring>

#include "common/problems/cross_entropy.hpp"
#include "cpu/convolution/candidates.hpp"
#include "cpu/expression/folds.hpp"
#include "cpu/kernels/target.hpp"
#include "cpu/matmul/packed.hpp"
#include "cpu/onednn/onednn.hpp"

namespace fuseprim::impl::cpu {

// Each is defined in the folder of its family.
void add_attention_candidates(Candidates& candidates);
void add_convolution_candidates(Candidates& candidates);
void add_fft_candidates(Candidates& candidates);
void add_grouped_matmul_candidates(Candidates& candidates);
void add_indexed_candidates(Candidates& candidates);
void add_mask_summary_candidates(Candidates& candidates);
void add_matmul_candidates(Candidates& candidates);
void add_reduction_candidates(Candidates& candidates);
void add_rotary_candidates(Candidates& candidates);
void add_rows_candidates(Candidates& candidates);
void add_pooling_candidates(Candidates& candidates);
void add_scan_candidates(Candidates& candidates);
void add_top_k_candidates(Candidates& candidates);

namespace {

std::shared_ptr<void> allocate_aligned(size_t bytes) {
  void* memory = nullptr;
  if (posix_memalign(&memory, kScratchpadAlignment, std::max<size_t>(bytes, 1)) != 0) {
    fail(fuseprim_out_of_memory, "cannot allocate ", bytes, " bytes");
  }
  return {memory, &std::free};
}

class CpuQueue final : public Queue {
 public:
  void execute(const std::shared_ptr<const Program>& program, void** slots,
               int64_t library_scratchpad) override {
    if (library_scratchpad > scratchpad_bytes_) {
      scratchpad_.reset();
      scratchpad_bytes_ = 0;
      scratchpad_ = allocate_aligned(library_scratchpad);
      scratchpad_bytes_ = library_scratchpad;
    }
    if (library_scratchpad != 0) slots[kScratchpadSlot] = scratchpad_.get();
    program->run(slots, nullptr);
  }

  void write(void* device, const void* host, size_t bytes) override { std::memmove(device, host, bytes); }
  void read(void* host, const void* device, size_t bytes) override { std::memmove(host, device, bytes); }
  void wait() override {}
  void* native() const override { return nullptr; }

 private:
  std::shared_ptr<void> scratchpad_;
  int64_t scratchpad_bytes_ = 0;
};

void add_reducing_map(Plan& plan, MapProblem problem) {
  const std::vector<Problem> totals = problem.maps.size() == 1 && !problem.whole
                                          ? start_folds(plan, problem.maps[0])
                                          : stage_reductions(problem, plan.scratchpad());
  add_maps(plan, "one pass over tiles", problem.maps);
  add_totals(plan, totals);
}

void add_map(Plan& plan, const MapProblem& problem) {
  if (has_reductions(problem)) return add_reducing_map(plan, problem);
  if (!problem.packed) return add_maps(plan, "one pass over tiles", problem.maps);
  if (problem.packed->consumer == fuseprim_matmul) return add_packing(plan, problem.maps[0], *problem.packed);
  convolution::add_weights_packing(plan, problem.maps[0], *problem.packed);
}

// It is here because a reorder packs weights for other families.
void add_map_candidates(Candidates& candidates) {
  candidates.add<MapProblem>({{.name = "tiles", .add = always(add_map), .reduces = true}});
}

class CpuDevice final : public Device {
 public:
  explicit CpuDevice(int thread_limit) : thread_limit_(thread_limit), threads_(thread_limit) {}

  std::string description() const override {
    return text("CPU, ", threads_.planned(), threads_.planned() == 1 ? " thread, " : " threads, ",
                target_name(), " kernels, ", onednn::description());
  }
  int thread_limit() const override { return thread_limit_; }
  int thread_count() const override { return threads_.planned(); }
  const Candidates& candidates() const override {
    static const auto* const all = new Candidates{
        add_attention_candidates,     add_convolution_candidates,  add_fft_candidates,
        add_map_candidates,           add_matmul_candidates,       add_pooling_candidates,
        add_reduction_candidates,     add_rotary_candidates,       add_rows_candidates,
        add_indexed_candidates,       add_scan_candidates,         add_top_k_candidates,
        add_cross_entropy_candidates, add_mask_summary_candidates, add_grouped_matmul_candidates};
    return *all;
  }
  MemoryDesc choose_matmul_weights(const MemoryDesc& src, const MemoryDesc& weights,
                                   const Modes& /*modes*/) const override {
    return choose_packed_weights(src, weights);
  }
  MemoryDesc choose_convolution_weights(const ConvolutionProblem& problem, const MemoryDesc& weights,
                                        const Modes& modes) const override {
    return convolution::choose_weights(problem, weights, modes, threads_);
  }
  std::shared_ptr<void> allocate(size_t bytes) const override { return allocate_aligned(bytes); }
  std::unique_ptr<Queue> create_queue() const override { return std::make_unique<CpuQueue>(); }
  std::unique_ptr<Queue> wrap_queue(void* /*native*/) const override { return create_queue(); }

 private:
  int thread_limit_;
  Threads threads_;
};

class CpuBackend final : public Backend {
 public:
  int device_count() const override { return 1; }
  std::shared_ptr<const Device> open(const fuseprim_engine_options_t& options) const override {
    return std::make_shared<CpuDevice>(Threads::usable_limit(options.max_threads));
  }
};

}  // namespace
}  // namespace fuseprim::impl::cpu

const fuseprim::impl::Backend* fuseprim_backend() {
  static const auto* const backend = new fuseprim::impl::cpu::CpuBackend;
  return backend;
}
