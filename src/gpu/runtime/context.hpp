#pragma once

#include <memory>

#include "gpu/runtime/driver.hpp"

namespace fuseprim::impl::gpu {

// A device's primary context, up to the next cudaDeviceReset. A reset frees all that was made in the context,
// and the driver gives the same handles out again, so the old ones must never reach it.
class Context {
 public:
  explicit Context(CUdevice device);

  CUcontext native() const { return native_; }
  bool is_alive() const;
  void require_alive() const;

  // Owns something that was made in this context. `destroy` is skipped after a reset.
  template <class Object, class Destroy>
  std::shared_ptr<Object> own(Object* object, Destroy destroy) const;

 private:
  CUcontext native_ = nullptr;
  unsigned long long id_ = 0;
};

// Allocating, loading and freeing would otherwise invalidate any graph capture in progress.
class RelaxedCapture {
 public:
  RelaxedCapture() { cuThreadExchangeStreamCaptureMode(&mode_); }
  RelaxedCapture(const RelaxedCapture&) = delete;
  ~RelaxedCapture() { cuThreadExchangeStreamCaptureMode(&mode_); }

 private:
  CUstreamCaptureMode mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
};

// Makes a context current for a while, unless it is null. If that fails, so do the calls in its scope.
class PushedContext {
 public:
  explicit PushedContext(CUcontext context)
      : is_pushed_(context != nullptr && cuCtxPushCurrent(context) == CUDA_SUCCESS) {}
  PushedContext(const PushedContext&) = delete;
  ~PushedContext() {
    CUcontext popped = nullptr;
    if (is_pushed_) cuCtxPopCurrent(&popped);
  }

 private:
  bool is_pushed_;
};

// For making what outlives the call: always in the primary context, since the caller may destroy any other.
class SetupScope {
 public:
  explicit SetupScope(const Context& context) : pushed_(context.native()) { context.require_alive(); }

 private:
  PushedContext pushed_;
  RelaxedCapture relaxed_;
};

// For giving a stream work. A current green context of the device stays, because the default streams then
// mean its own.
class WorkScope {
 public:
  explicit WorkScope(const Context& context);

  bool is_green() const { return is_green_; }

 private:
  CUcontext context_to_push(const Context& context);

  bool is_green_ = false;
  PushedContext pushed_;
};

template <class Object, class Destroy>
std::shared_ptr<Object> Context::own(Object* object, Destroy destroy) const {
  return {object, [context = *this, destroy](Object* owned) {
            if (!context.is_alive()) return;
            const PushedContext pushed(context.native());
            const RelaxedCapture relaxed;
            destroy(owned);
          }};
}

// Unless `context` is the stream's own, or the primary context of the stream's green one.
bool is_foreign(CUstream stream, const Context& context);
// Null if it has none.
CUcontext green_context_of(CUstream stream);

std::shared_ptr<CUstream_st> create_stream(const Context& context, CUstream_flags flags);
std::shared_ptr<CUevent_st> create_event(const Context& context, CUevent_flags flags);

}  // namespace fuseprim::impl::gpu
