#pragma once

#include "cpu/kernels/kernels.hpp"

namespace fuseprim::impl::cpu {

// Runs of bytes that will be read soon. They need not be valid memory.
struct Footprint {
  const char* data = nullptr;
  int64_t bytes = 0;  // of each
  int64_t count = 0;
  int64_t pitch = 0;
};

// Brings a footprint into the cache in even shares, so that the memory works beside the arithmetic.
class Fetcher {
 public:
  Fetcher() = default;
  Fetcher(const Footprint& footprint, int64_t shares)
      : left_(footprint),
        share_(ceil_div(footprint.count * ceil_div(footprint.bytes + kCacheLine - 1, kCacheLine), shares)) {}

  void fetch_share() {
    for (int64_t lines = share_; lines > 0 && left_.count > 0; --lines) {
      __builtin_prefetch(left_.data + std::min(done_, left_.bytes - 1), 0, 2);
      done_ += kCacheLine;
      if (done_ < left_.bytes + kCacheLine - 1) continue;
      done_ = 0;
      left_.data += left_.pitch;
      --left_.count;
    }
  }

 private:
  Footprint left_;
  int64_t share_ = 0;  // cache lines
  int64_t done_ = 0;
};

}  // namespace fuseprim::impl::cpu
