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

nb::object dispatch(nb::handle planner, const nb::tuple& arguments, const nb::dict& options) {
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

}  // namespace

void bind_dispatch(nb::module_& module) {
  module.attr("promised_alignment") = kPromisedAlignment;

  nb::class_<Tensor>(module, "Tensor")
      .def("__repr__", [](const Tensor& self) { return nb::repr(self.object); })
      .def_ro("slot", &Tensor::slot)
      .def_ro("array", &Tensor::object)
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
