#pragma once

#include "common/plan.hpp"
#include "cpu/kernels/kernels.hpp"

namespace fuseprim::impl::cpu::attention {

template <class T>
constexpr Domain kDomainOf = sizeof(T) == 8 ? Domain::f64 : Domain::f32;
template <class T>
constexpr DataType kTypeOf = sizeof(T) == 8 ? fuseprim_f64 : fuseprim_f32;

// A place in a set of buffers, or several like ones.
template <class T>
struct Buffer {
  int64_t offset = 0;
  int64_t bytes = 0;  // of each

  T* in(char* set, int64_t number = 0) const { return reinterpret_cast<T*>(set + offset + number * bytes); }
};

// Lays out the buffers of one thread or task. Each starts on a cache line.
class Buffers {
 public:
  // Of so many lines of `pitch` elements. Without a `T`, the size of these is given.
  template <class T = char>
  Buffer<T> add(int64_t lines, int64_t pitch, int64_t count = 1, int64_t element_size = sizeof(T)) {
    constexpr double kMostElements = 0x1p48;
    if (static_cast<double>(lines) * static_cast<double>(pitch) * static_cast<double>(count) > kMostElements)
      fail(fuseprim_out_of_memory, "a buffer of ", lines, " x ", pitch,
           " values is more than any memory holds");
    const Buffer<T> buffer{bytes_, round_up(lines * pitch * element_size, kCacheLine)};
    bytes_ += buffer.bytes * count;
    return buffer;
  }
  int64_t bytes() const { return bytes_; }

  // After the last `add`.
  void reserve(Plan& plan, int64_t sets) {
    offset_ = plan.scratchpad().reserve({sets, bytes_}, fuseprim_u8).offset;
  }
  char* set(Slots slots, int64_t number) const { return scratchpad_at(slots, offset_) + number * bytes_; }

 private:
  int64_t bytes_ = 0;
  int64_t offset_ = 0;
};

}  // namespace fuseprim::impl::cpu::attention
