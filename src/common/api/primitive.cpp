#include <chrono>

#include "common/api/primitive_desc.hpp"
#include "common/disk_cache.hpp"
#include "common/dispatch/binder.hpp"
#include "common/verbose.hpp"

using namespace fuseprim::impl;

struct fuseprim_primitive {
  fuseprim_primitive_desc desc;
  std::string_view kind_name;
  Binder binder;
  std::shared_ptr<const Program> program;
};

namespace {

template <class Arg>
void execute(const fuseprim_primitive& primitive, fuseprim_stream& stream, std::span<const Arg> args) {
  const Planned& planned = *primitive.desc.planned;
  require(stream.place == planned.place, "the stream is on ", stream.place, ", the primitive on ",
          planned.place);

  std::array<void*, 64> few_slots;
  std::vector<void*> many_slots;
  if (primitive.binder.slot_count() > std::ssize(few_slots)) many_slots.resize(primitive.binder.slot_count());
  void** slots = many_slots.empty() ? few_slots.data() : many_slots.data();
  primitive.binder.bind(args, slots);

  const int64_t library_scratchpad = planned.user_scratchpad ? 0 : primitive.program->scratchpad_bytes(slots);
  log_line(Verbosity::execution, "executing ", planned.plan_text);
  stream.queue->execute(primitive.program, slots, library_scratchpad);
}

template <class Arg>
fuseprim_status_t checked_execute(const_fuseprim_primitive_t primitive, fuseprim_stream_t stream, int count,
                                  const Arg* args) {
  return guarded(primitive == nullptr ? "execute" : primitive->kind_name, [&] {
    require(count >= 0, "count is ", count, ", which is negative");
    require(count == 0 || args != nullptr, "args is null");
    execute(FUSEPRIM_GIVEN(primitive), FUSEPRIM_GIVEN(stream), std::span(args, count));
  });
}

}  // namespace

std::shared_ptr<const Program> fuseprim::impl::build_program(const fuseprim_primitive_desc& desc) try {
  const Planned& planned = *desc.planned;
  const auto start = std::chrono::steady_clock::now();
  if (desc.family) desc.family->compile(planned.plans);
  auto program =
      std::make_shared<const Program>(text("fuseprim ", planned.kind, " ", planned.implementation),
                                      planned.plans, upload_constants(planned.description, *planned.device));
  const auto spent =
      std::chrono::duration_cast<std::chrono::microseconds>(std::chrono::steady_clock::now() - start);
  log_line(Verbosity::creation, "created ", planned.kind, " ", planned.implementation, " in ", spent.count(),
           " us");
  return program;
} catch (const disk_cache::Forbidden& refusal) {
  fail_naming_problem(refusal, desc.planned->kind, desc.planned->description);
}

fuseprim_status_t fuseprim_primitive_create(fuseprim_primitive_t* primitive,
                                            const_fuseprim_primitive_desc_t desc) {
  return create_handle("primitive", primitive, [&] {
    const Planned& planned = *FUSEPRIM_GIVEN(desc).planned;
    require(!planned.implementation.empty(), "this ", planned.kind,
            " writes a graph's placeholder, so only that graph can run it");
    return fuseprim_primitive{*desc, name_of(planned.kind), Binder(planned), build_program(*desc)};
  });
}

fuseprim_status_t fuseprim_primitive_destroy(fuseprim_primitive_t primitive) {
  return destroy_handle(primitive);
}

fuseprim_status_t fuseprim_primitive_get_desc(const_fuseprim_primitive_t primitive,
                                              const_fuseprim_primitive_desc_t* desc) {
  return guarded("primitive", [&] { FUSEPRIM_GIVEN(desc) = &FUSEPRIM_GIVEN(primitive).desc; });
}

fuseprim_status_t fuseprim_primitive_execute(const_fuseprim_primitive_t primitive, fuseprim_stream_t stream,
                                             int count, const fuseprim_memory_arg_t* args) {
  return checked_execute(primitive, stream, count, args);
}

fuseprim_status_t fuseprim_primitive_execute_addresses(const_fuseprim_primitive_t primitive,
                                                       fuseprim_stream_t stream, int count,
                                                       const fuseprim_address_arg_t* args) {
  return checked_execute(primitive, stream, count, args);
}
