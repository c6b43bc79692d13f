#include "common/api/boundary.hpp"
#include "common/api/sized_struct.hpp"
#include "common/dispatch/handles.hpp"
#include "common/dispatch/modules.hpp"
#include "common/verbose.hpp"

using namespace fuseprim::impl;

fuseprim_status_t fuseprim_engine_get_count(fuseprim_engine_kind_t kind, int* count) {
  return guarded("engine count", [&] {
    FUSEPRIM_GIVEN(count) = 0;
    checked(kind);
    guarded("engine", [&] { *count = backend_for(kind).device_count(); });
  });
}

fuseprim_status_t fuseprim_engine_create(fuseprim_engine_t* engine, fuseprim_engine_kind_t kind,
                                         const fuseprim_engine_options_t* options) {
  return create_handle("engine", engine, [&] {
    const fuseprim_engine_options_t chosen = read_sized(options);
    require(chosen.max_threads >= 0, "max_threads is ", chosen.max_threads, ", which is negative");
    const Backend& backend = backend_for(kind);
    const int count = backend.device_count();
    require(chosen.device_index >= 0 && chosen.device_index < count, "device_index is ", chosen.device_index,
            ", but the number of ", kind, " devices is ", count);
    fuseprim_engine result{.device = backend.open(chosen)};
    result.place = {kind, chosen.device_index, result.device->earlier_resets()};
    result.description = result.device->description();
    log_line(Verbosity::creation, "engine ", result.place, ": ", result.description);
    return result;
  });
}

fuseprim_status_t fuseprim_engine_destroy(fuseprim_engine_t engine) { return destroy_handle(engine); }

fuseprim_status_t fuseprim_engine_get_kind(const_fuseprim_engine_t engine, fuseprim_engine_kind_t* kind) {
  return guarded("engine", [&] { FUSEPRIM_GIVEN(kind) = FUSEPRIM_GIVEN(engine).place.kind; });
}

fuseprim_status_t fuseprim_engine_get_device_index(const_fuseprim_engine_t engine, int* index) {
  return guarded("engine", [&] { FUSEPRIM_GIVEN(index) = FUSEPRIM_GIVEN(engine).place.index; });
}

fuseprim_status_t fuseprim_engine_get_thread_count(const_fuseprim_engine_t engine, int* count) {
  return guarded("engine", [&] { FUSEPRIM_GIVEN(count) = FUSEPRIM_GIVEN(engine).device->thread_count(); });
}

fuseprim_status_t fuseprim_engine_get_description(const_fuseprim_engine_t engine, const char** description) {
  return guarded("engine", [&] { FUSEPRIM_GIVEN(description) = FUSEPRIM_GIVEN(engine).description.c_str(); });
}

fuseprim_status_t fuseprim_engine_get_implementation(const_fuseprim_engine_t engine,
                                                     fuseprim_primitive_kind_t kind, int index,
                                                     const char** name) {
  return guarded("engine", [&] {
    const Candidates& candidates = FUSEPRIM_GIVEN(engine).device->candidates();
    require(index >= 0, "index is ", index, ", which is negative");
    const auto listed = candidates.names_of(checked(kind));
    FUSEPRIM_GIVEN(name) = index < std::ssize(listed) ? listed[index] : nullptr;
  });
}

fuseprim_status_t fuseprim_stream_create(fuseprim_stream_t* stream, const_fuseprim_engine_t engine) {
  return create_handle("stream", stream, [&] {
    return fuseprim_stream{FUSEPRIM_GIVEN(engine).place, engine->device->create_queue()};
  });
}

fuseprim_status_t fuseprim_stream_wrap(fuseprim_stream_t* stream, const_fuseprim_engine_t engine,
                                       void* native) {
  return create_handle("stream", stream, [&] {
    require(FUSEPRIM_GIVEN(engine).place.kind != fuseprim_cpu || native == nullptr,
            "a CPU engine has no native stream to wrap");
    return fuseprim_stream{engine->place, engine->device->wrap_queue(native)};
  });
}

fuseprim_status_t fuseprim_stream_destroy(fuseprim_stream_t stream) { return destroy_handle(stream); }

fuseprim_status_t fuseprim_stream_get_native(const_fuseprim_stream_t stream, void** native) {
  return guarded("stream", [&] { FUSEPRIM_GIVEN(native) = FUSEPRIM_GIVEN(stream).queue->native(); });
}

fuseprim_status_t fuseprim_stream_wait(fuseprim_stream_t stream) {
  return guarded("stream wait", [&] { FUSEPRIM_GIVEN(stream).queue->wait(); });
}
