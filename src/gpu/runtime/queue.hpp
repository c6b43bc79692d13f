#pragma once

#include "common/backend.hpp"
#include "gpu/runtime/bad_indices.hpp"

namespace fuseprim::impl::gpu {

// Freeing would synchronize, so outgrown allocations stay until the stream is waited for.
class GrowingScratchpad {
 public:
  void* at_least(int64_t bytes, Gpu& gpu);
  void free_outgrown();

 private:
  std::vector<std::shared_ptr<void>> allocations_;  // the last is in use
  int64_t bytes_ = 0;
};

class CudaQueue final : public Queue {
 public:
  explicit CudaQueue(Gpu& gpu);
  CudaQueue(Gpu& gpu, CUstream borrowed);

  void execute(const std::shared_ptr<const Program>& program, void** slots,
               int64_t library_scratchpad) override;
  void write(void* device, const void* host, size_t bytes) override;
  void read(void* host, const void* device, size_t bytes) override;
  void wait() override;
  void* native() const override { return stream_; }

  CUstream stream() const { return stream_; }
  // For a queue of the library's own, whose failures no caller would understand.
  void leave_graphs_to_others() { reports_for_graphs_ = false; }

 private:
  void run_with_shared_scratchpad(const Program& program, void** slots, int64_t bytes);
  void* prepare_capture(const std::shared_ptr<const Program>& program, int64_t scratchpad_bytes);
  void require_no_capture() const;
  void synchronize();
  void fail_on_bad_index();

  Gpu& gpu_;
  std::shared_ptr<CUstream_st> owned_;
  CUstream stream_;
  BadIndices bad_indices_;
  bool reports_for_graphs_ = true;
  GrowingScratchpad scratchpad_;

  // A default stream's handle means another stream in each green context, and CU_STREAM_PER_THREAD on each
  // thread. Those streams take turns at one scratchpad.
  GrowingScratchpad shared_scratchpad_;
  std::shared_ptr<CUevent_st> turn_ended_;

  // A graph replays whenever it likes, so each capture has its own scratchpad, which the graph owns.
  std::weak_ptr<void> capture_scratchpad_;
  int64_t capture_scratchpad_bytes_ = 0;
  cuuint64_t capture_id_ = 0;
};

}  // namespace fuseprim::impl::gpu
