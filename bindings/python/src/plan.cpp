#include "plan.hpp"

#include <nanobind/stl/pair.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

namespace fuseprim::python {
namespace {

// A stream handle serves one thread at a time, so each thread keeps its own for the last few that it used.
const stream& wrapped_stream(const engine& on, uintptr_t native) {
  struct Entry {
    engine on;
    uintptr_t native = 0;
    stream wrapped;
  };
  thread_local std::array<Entry, 16> entries;
  thread_local size_t next = 0;
  for (const Entry& entry : entries) {
    if (entry.on.get() == on.get() && entry.native == native) return entry.wrapped;
  }
  Entry& entry = entries[next++ % entries.size()];
  entry = {on, native, stream(on, reinterpret_cast<void*>(native))};
  return entry.wrapped;
}

nb::object gather(const std::vector<int>& results, const Signature& call,
                  const std::vector<nb::object>& allocated) {
  const auto array_in = [&](size_t slot) {
    return slot < call.arrays.size() ? call.arrays[slot].object : allocated[slot - call.arrays.size()];
  };
  if (results.size() == 1) return array_in(results.front());
  nb::list several;
  for (const int slot : results) several.append(array_in(slot));
  return nb::tuple(several);
}

}  // namespace

Plan::Plan(nb::handle schedule, nb::handle future)
    : on(nb::cast<engine>(schedule.attr("engine"))),
      steps(nb::cast<std::vector<Step>>(schedule.attr("steps"))),
      results(nb::cast<std::vector<int>>(schedule.attr("results"))),
      hooks(nb::getattr(schedule, "hooks")),
      allocators(nb::getattr(schedule, "allocators")),
      current_stream(schedule.attr("device").attr("current_stream")),
      allocate_on(schedule.attr("device").attr("allocate_on")),
      completion(nb::borrow(future)) {}

nb::object Plan::run(const Signature& call) const {
  const Array& first = call.arrays.front();
  for (const nb::handle hook : hooks) hook(first.object);

  uintptr_t native = 0;
  std::vector<nb::object> allocated;
  if (call.stream) {
    std::tie(native, allocated) =
        nb::cast<std::pair<uintptr_t, std::vector<nb::object>>>(allocate_on(call.stream, allocators));
  } else {
    if (!current_stream.is_none()) native = nb::cast<uintptr_t>(current_stream());
    for (const nb::handle allocate : allocators) allocated.push_back(allocate());
  }

  std::vector<const char*> addresses;
  addresses.reserve(call.arrays.size() + allocated.size());
  for (const Array& array : call.arrays) addresses.push_back(array.address);
  for (const nb::object& array : allocated) addresses.push_back(address_of(array, first.library));

  {
    // Even a CUDA launch can block, once its stream's queue is full.
    const GilReleased released;
    const stream& queue = wrapped_stream(on, native);
    thread_local std::vector<address_arg> args;
    for (const auto& [step, bindings] : steps) {
      args.clear();
      for (const auto& [id, slot, offset] : bindings) args.push_back({id, addresses[slot] + offset});
      step.execute_addresses(queue, args);
    }
  }

  return gather(results, call, allocated);
}

nb::object Plan::allocate_results(const Signature& call) const {
  std::vector<nb::object> allocated;
  for (const nb::handle allocate : allocators) allocated.push_back(allocate());
  return gather(results, call, allocated);
}

}  // namespace fuseprim::python
