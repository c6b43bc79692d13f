#include "plan.hpp"

#include <nanobind/stl/pair.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

namespace fuseprim::python {
namespace {

nb::object gather(const std::vector<int>& results, const Signature& call,
                  const std::vector<nb::object>& allocated) {
  const auto array_in = [&](size_t slot) {
    if (slot >= call.arrays.size()) return allocated[slot - call.arrays.size()];
    const Array& given = call.arrays[slot];
    return given.nibbles ? given.nibbles : given.object;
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
      int_writers(nb::cast<decltype(int_writers)>(schedule.attr("int_writers"))),
      results(nb::cast<std::vector<int>>(schedule.attr("results"))),
      hooks(nb::cast<std::vector<Hook>>(schedule.attr("hooks"))),
      allocators(nb::getattr(schedule, "allocators")),
      current_stream(schedule.attr("device").attr("current_stream")),
      enter_stream(schedule.attr("device").attr("enter_stream")),
      completion(nb::borrow(future)) {}

nb::object Plan::run(const Signature& call, StreamPool& streams) const {
  std::vector<Step> writes;
  for (const auto& [writer, slot] : int_writers)
    std::ranges::move(nb::cast<std::vector<Step>>(writer(call.ints[slot])), std::back_inserter(writes));
  for (const auto& [hook, slot] : hooks) hook(call.arrays[slot].object);

  uintptr_t native = 0;
  std::vector<nb::object> allocated;
  nb::object leave_stream;
  if (call.stream) {
    nb::list on_device;
    for (const Array& array : call.arrays) {
      if (!array.by_value) on_device.append(array.object);
    }
    const nb::object entered = enter_stream(call.stream, on_device, allocators);
    native = nb::cast<uintptr_t>(entered[0]);
    allocated = nb::cast<std::vector<nb::object>>(entered[1]);
    leave_stream = entered[2];
  } else {
    if (!current_stream.is_none()) native = nb::cast<uintptr_t>(current_stream());
    for (const nb::handle allocate : allocators) allocated.push_back(allocate());
  }

  std::vector<const char*> addresses;
  addresses.reserve(call.arrays.size() + allocated.size());
  for (const Array& array : call.arrays) addresses.push_back(array.address);
  for (const nb::object& array : allocated)
    addresses.push_back(address_of(array, call.arrays.front().library));

  StreamPool::Entry queue = streams.take(on, native);
  {
    // Even a CUDA launch can block, once its stream's queue is full.
    const GilReleased released;
    thread_local std::vector<address_arg> args;
    const auto execute = [&](const Step& step) {
      args.clear();
      for (const auto& [id, slot, offset] : step.second) args.push_back({id, addresses[slot] + offset});
      step.first.execute_addresses(queue.wrapped, args);
    };
    std::ranges::for_each(writes, execute);
    std::ranges::for_each(steps, execute);
  }
  streams.put_back(std::move(queue));
  if (leave_stream && !leave_stream.is_none()) leave_stream();

  return gather(results, call, allocated);
}

nb::object Plan::allocate_results(const Signature& call) const {
  std::vector<nb::object> allocated;
  for (const nb::handle allocate : allocators) allocated.push_back(allocate());
  return gather(results, call, allocated);
}

}  // namespace fuseprim::python
