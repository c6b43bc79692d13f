#pragma once

#include <atomic>

#include "common/index_range.hpp"
#include "gpu/device/contracts/bad_index.hpp"
#include "gpu/runtime/gpu.hpp"

// How kernels report an index out of range, without a trap that would end the context. A planner gives its
// kernel the two things below, for device/values/indices.cuh, and the stream's queue fails on what it finds.
namespace fuseprim::impl::gpu {

inline View bad_index_record() { return {.slot = kBadIndexSlot, .type = fuseprim_s64}; }
IndexLimits limits_of(const IndexRange& range);

// It lies in pinned memory of the host, where looking costs one load from the cache.
class BadIndexReport {
 public:
  bool is_filled() const { return __atomic_load_n(&record_.origin, __ATOMIC_ACQUIRE) != 0; }
  // Empties it, and says what it held.
  std::optional<std::string> take();
  // Drops what an earlier stream with the same handle has left.
  void claim_for(unsigned long long stream_id);

 private:
  BadIndexRecord record_{};
  std::atomic<unsigned long long> stream_id_ = 0;
};

// The reports that concern one stream. They last as long as the context, so that all handles of the stream
// share them, and queued work may outlive those.
class BadIndices {
 public:
  BadIndices(Gpu& gpu, CUstream stream);

  // Before any use of the stream's report. The stream must not be capturing.
  void claim() const;
  BadIndexReport& of_stream() const { return *of_stream_; }
  // A graph may replay on any stream, so all of a device's graphs share one.
  BadIndexReport& of_graphs() const { return *of_graphs_; }

 private:
  CUstream stream_;
  BadIndexReport* of_stream_;
  BadIndexReport* of_graphs_;
};

}  // namespace fuseprim::impl::gpu
