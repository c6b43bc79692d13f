#include "bindings.hpp"

namespace fuseprim::python {
namespace {

PyObject* exception_for(status code) {
  switch (code) {
    case status::invalid_argument: return PyExc_ValueError;
    case status::unimplemented: return PyExc_NotImplementedError;
    case status::out_of_memory: return PyExc_MemoryError;
    default: return PyExc_RuntimeError;
  }
}

void translate(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const error& failure) {
    PyErr_SetString(exception_for(failure.status()), failure.what());
  }
}

nb::str version() {
  int major = 0;
  int minor = 0;
  int patch = 0;
  check(fuseprim_get_version(&major, &minor, &patch));
  return nb::str("{}.{}.{}").format(major, minor, patch);
}

}  // namespace
}  // namespace fuseprim::python

NB_MODULE(_core, module) {
  using namespace fuseprim::python;
  // The cache lives as long as the process, since daemon threads may still use it during shutdown.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(translate);
  module.attr("version") = version();
  bind_tables(module);
  bind_engine(module);
  bind_memory(module);
  bind_attributes(module);
  bind_primitives(module);
  bind_graph(module);
  bind_dispatch(module);
}
