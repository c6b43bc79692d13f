// The path of every function call: walk the arguments, find the plan, run it. Python plans on a miss.
#include <malloc.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

#include "cache.hpp"
#include "torch_api.hpp"

namespace fuseprim::python {
namespace {

using namespace nb::literals;

// Never destroyed: plans hold Python objects, and static destructors run after Python is gone.
Cache& cache = *new Cache;
StreamPool& streams = *new StreamPool;

thread_local bool is_preparing = false;
// While `fuse` records, what takes the calls. It keeps that alive.
thread_local PyObject* recorder = nullptr;

// The gradient of such a call would go missing unnoticed.
void refuse_if_recorded(const Signature& call) {
  if (std::ranges::none_of(call.arrays, &Array::requires_grad)) return;
  static const nb::handle is_grad_enabled =
      nb::getattr(nb::module_::import_("torch"), "is_grad_enabled").release();
  if (is_grad_enabled().is(Py_True)) {
    refuse(
        "a tensor requires grad, but fuseprim's functions are not recorded by autograd; "
        "use detach() or torch.no_grad()");
  }
}

void refuse_if_transformed(const Signature& call) {
  const auto is_tensor = [](const Array& array) { return array.library == Kind::torch; };
  if (std::ranges::none_of(call.arrays, is_tensor) || !may_be_transformed()) return;
  nb::list tensors;
  for (const Array& array : call.arrays) {
    if (is_tensor(array)) tensors.append(array.object);
  }
  python::refuse_if_transformed(tensors, call.writes);
}

std::shared_ptr<const Plan> make_plan(nb::handle planner, const Signature& call) {
  const nb::object make_schedule = nb::module_::import_("fuseprim._call").attr("make_schedule");
  const nb::object made =
      make_schedule(planner, call.tensors, call.planner_arguments, call.planner_options, is_preparing);
  return std::make_shared<const Plan>(made[0], made[1]);
}

// A failure leaves nothing in the cache, so the next call starts afresh.
std::shared_ptr<const Plan> wait_for(const Plan& prepared, const Signature& call) {
  cache.erase(call.key);
  return std::make_shared<const Plan>(prepared.completion.attr("result")(), nb::none());
}

Signature walk(nb::handle planner, const nb::tuple& arguments, const nb::dict& options) {
  Signature call(planner, arguments, options, Signature::Purpose::planning);
  refuse_if_recorded(call);
  refuse_if_transformed(call);
  return call;
}

nb::object dispatch(nb::handle planner, const nb::tuple& arguments, const nb::dict& options) {
  if (recorder != nullptr) {
    const Signature call = walk(planner, arguments, options);
    return nb::handle(recorder)(planner, call.tensors, call.planner_arguments, call.planner_options,
                                call.stream.is_valid());
  }
  const Signature call(planner, arguments, options, Signature::Purpose::lookup);
  refuse_if_recorded(call);
  refuse_if_transformed(call);
  std::shared_ptr<const Plan> plan = cache.find(call.key);
  if (!plan || !(plan->completion.is_none() || is_preparing)) {
    const Signature whole(planner, arguments, options, Signature::Purpose::planning);
    plan = plan ? wait_for(*plan, call) : make_plan(planner, whole);
    cache.insert(whole, plan);
    return is_preparing ? plan->allocate_results(whole) : plan->run(whole, streams);
  }
  return is_preparing ? plan->allocate_results(call) : plan->run(call, streams);
}

void bind_for_fuse(nb::module_& module) {
  module.def(
      "exchange_recorder",
      [](nb::handle wanted) {
        const nb::handle before = std::exchange(recorder, wanted.is_none() ? nullptr : wanted.ptr());
        return before.is_valid() ? nb::borrow(before) : nb::none();
      },
      nb::arg().none());
  module.def("is_recording", [] { return recorder != nullptr; });
  module.def("is_preparing", [] { return is_preparing; });
  module.def("inspect_arguments", [](const nb::tuple& arguments) {
    const Signature call = walk(nb::none(), arguments, {});
    return nb::make_tuple(nb::bytes(call.key.data(), call.key.size()), call.tensors, call.planner_arguments,
                          call.identities);
  });
  module.def("has_overlap",
             [](const std::vector<const Tensor*>& tensors, const std::vector<size_t>& written) {
               return has_overlap({tensors.begin(), tensors.end()}, written);
             });
  module.def(
      "execute_graph_plan",
      [](nb::handle plan, const engine& on, uintptr_t native, nb::handle addresses, nb::handle scratchpad) {
        StreamPool::Entry queue = streams.take(on, native);
        plan.attr(NAME("execute"))(queue.wrapped, addresses, scratchpad);
        streams.put_back(std::move(queue));
      },
      nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none());
}

}  // namespace

void bind_dispatch(nb::module_& module) {
  bind_for_fuse(module);
  module.attr("promised_alignment") = kPromisedAlignment;

  nb::class_<Tensor>(module, "Tensor")
      .def("__repr__", [](const Tensor& self) { return nb::repr(self.object); })
      .def_ro("slot", &Tensor::slot)
      .def_ro("array", &Tensor::object)
      .def_prop_ro("address", [](const Tensor& self) { return reinterpret_cast<uintptr_t>(self.address); })
      .def_prop_ro("given", [](const Tensor& self) { return self.nibbles ? self.nibbles : self.object; })
      .def_ro("device", &Tensor::device)
      .def_ro("writable", &Tensor::writable)
      .def_ro("conjugated", &Tensor::conjugated)
      .def_ro("negated", &Tensor::negated)
      .def_ro("zeros", &Tensor::zeros)
      .def_ro("by_value", &Tensor::by_value)
      .def_prop_ro("aligned", [](const Tensor& self) { return self.alignment == Alignment::promised; })
      .def_prop_ro("misaligned", [](const Tensor& self) { return self.alignment == Alignment::none; })
      .def_prop_ro("desc", [](const Tensor& self) { return self.desc(); })
      .def_prop_ro("overlaps_output", [](const Tensor& self) { return self.overlap != Overlap::none; })
      .def_prop_ro("is_output", [](const Tensor& self) { return self.overlap == Overlap::same_view; });

  nb::class_<RuntimeInt>(module, "RuntimeInt")
      .def(nb::init<nb::int_>())
      .def_ro("value", &RuntimeInt::value)
      .def_ro("slot", &RuntimeInt::slot);

  module.def("dispatch", dispatch);
  module.def("exchange_preparing", [](bool wanted) { return std::exchange(is_preparing, wanted); });
  module.def("cache_statistics",
             [] { return nb::make_tuple(cache.hits, cache.misses, cache.size(), cache.capacity()); });
  module.def("clear_plans_and_streams", [] {
    cache.clear();
    streams.clear();
    // glibc keeps what is freed in the middle of its heap.
    malloc_trim(0);
  });
  module.def(
      "set_cache_capacity", [](size_t capacity) { cache.set_capacity(capacity); }, "capacity"_a,
      "Sets how many distinct calls the cache remembers; 0 turns it off.");
}

}  // namespace fuseprim::python
