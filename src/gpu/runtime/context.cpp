#include "gpu/runtime/context.hpp"

namespace fuseprim::impl::gpu {

Context::Context(CUdevice device) {
  check(cuDevicePrimaryCtxRetain(&native_, device), "to start the device");
  check(cuCtxGetId(native_, &id_), "to start the device");
}

bool Context::is_alive() const {
  unsigned long long id = 0;
  return cuCtxGetId(native_, &id) == CUDA_SUCCESS && id == id_;
}

void Context::require_alive() const {
  unsigned long long id = 0;
  const CUresult result = cuCtxGetId(native_, &id);
  if (result != CUDA_ERROR_CONTEXT_IS_DESTROYED) check(result, "to find the device's context");
  if (result != CUDA_SUCCESS || id != id_) {
    fail(fuseprim_runtime_error,
         "the CUDA device was reset since this handle was created; create the engine and its handles again");
  }
}

WorkScope::WorkScope(const Context& context) : pushed_(context_to_push(context)) {}

CUcontext WorkScope::context_to_push(const Context& context) {
  context.require_alive();
  CUcontext current = nullptr;
  cuCtxGetCurrent(&current);
  if (current == context.native()) return nullptr;
  CUcontext primary = nullptr;
  CUgreenCtx green = nullptr;
  is_green_ = current != nullptr && cuStreamGetCtx_v2(CU_STREAM_LEGACY, &primary, &green) == CUDA_SUCCESS &&
              primary == context.native();
  return is_green_ ? nullptr : context.native();
}

bool is_foreign(CUstream stream, const Context& context) {
  const SetupScope scope(context);
  CUcontext primary = nullptr;
  CUgreenCtx green = nullptr;
  check(cuStreamGetCtx_v2(stream, &primary, &green), "to query the stream");
  return primary != context.native();
}

CUcontext green_context_of(CUstream stream) {
  CUcontext context = nullptr;
  CUgreenCtx green = nullptr;
  check(cuStreamGetCtx_v2(stream, &context, &green), "to query the stream");
  if (green == nullptr) return nullptr;
  check(cuCtxFromGreenCtx(&context, green), "to find the stream's green context");
  return context;
}

std::shared_ptr<CUstream_st> create_stream(const Context& context, CUstream_flags flags) {
  const SetupScope scope(context);
  CUstream stream = nullptr;
  check(cuStreamCreate(&stream, flags), "to create a stream");
  return context.own(stream, cuStreamDestroy);
}

std::shared_ptr<CUevent_st> create_event(const Context& context, CUevent_flags flags) {
  const SetupScope scope(context);
  CUevent event = nullptr;
  check(cuEventCreate(&event, flags), "to create an event");
  return context.own(event, cuEventDestroy);
}

}  // namespace fuseprim::impl::gpu
