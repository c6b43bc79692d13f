#include "gpu/runtime/bad_indices.hpp"

#include <map>

#include "common/ends.hpp"

namespace fuseprim::impl::gpu {
namespace {

// One context's. The driver gives the handles of destroyed streams out again, which bounds their number.
class Reports {
 public:
  BadIndexReport* of(std::optional<CUstream> stream, const Context& context) {
    BadIndexReport*& report = by_stream_[stream];
    if (report == nullptr) report = allocate(context);
    return report;
  }

 private:
  BadIndexReport* allocate(const Context& context) {
    constexpr size_t kAtOnce = 1024;
    if (unused_.empty()) {
      const SetupScope scope(context);
      void* pinned = nullptr;
      check(cuMemHostAlloc(&pinned, kAtOnce * sizeof(BadIndexReport), CU_MEMHOSTALLOC_DEVICEMAP),
            "to allocate pinned memory");
      unused_ = {static_cast<BadIndexReport*>(pinned), kAtOnce};
    }
    BadIndexReport* report = std::construct_at(unused_.data());
    unused_ = unused_.subspan(1);
    return report;
  }

  std::map<std::optional<CUstream>, BadIndexReport*> by_stream_;
  std::span<BadIndexReport> unused_;
};

}  // namespace

IndexLimits limits_of(const IndexRange& range) {
  return {range.lowest, range.highest, int64_t{range.primitive} << 32 | range.argument};
}

std::optional<std::string> BadIndexReport::take() {
  const int64_t origin = __atomic_exchange_n(&record_.origin, 0, __ATOMIC_ACQ_REL);
  if (origin == 0) return std::nullopt;
  const IndexRange range{static_cast<fuseprim_primitive_kind_t>(origin >> 32), static_cast<int32_t>(origin),
                         record_.lowest, record_.highest};
  return text(range.primitive, " failed: ", explained_complaint(range, record_.index));
}

void BadIndexReport::claim_for(unsigned long long stream_id) {
  if (stream_id_ == stream_id) return;
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  if (stream_id_ == stream_id) return;
  take();
  stream_id_ = stream_id;
}

// A caller may keep its wrapper of a handle while the stream behind it changes, so this asks each time.
void BadIndices::claim() const {
  // These are never destroyed, and each stands for several streams.
  if (stream_ == nullptr || stream_ == CU_STREAM_LEGACY || stream_ == CU_STREAM_PER_THREAD) return;
  unsigned long long id = 0;
  check(cuStreamGetId(stream_, &id), "to query the stream");
  of_stream_->claim_for(id);
}

BadIndices::BadIndices(Gpu& gpu, CUstream stream) : stream_(stream) {
  static std::mutex mutex;
  static auto& by_gpu = *new std::map<const Gpu*, Reports>;
  gpu.context().require_alive();
  const std::lock_guard lock(mutex);
  Reports& reports = by_gpu[&gpu];
  of_stream_ = reports.of(stream == CU_STREAM_LEGACY ? nullptr : stream, gpu.context());
  of_graphs_ = reports.of(std::nullopt, gpu.context());
}

}  // namespace fuseprim::impl::gpu
