#pragma once

#include <nanobind/nanobind.h>
#include <unistd.h>

#include <fuseprim/fuseprim.hpp>

namespace nb = nanobind;

// An attribute name, interned once.
#define NAME(text)                                                   \
  [] {                                                               \
    static const nb::handle name = PyUnicode_InternFromString(text); \
    return name;                                                     \
  }()

namespace fuseprim::python {

class GilReleased {
 public:
  GilReleased() = default;
  GilReleased(const GilReleased&) = delete;
  GilReleased& operator=(const GilReleased&) = delete;
  // Once the interpreter shuts down, Python before 3.14 ends a daemon thread that asks for the GIL by
  // unwinding its stack, which would abort here. The thread waits for the process to end instead.
  ~GilReleased() {
    try {
      PyEval_RestoreThread(state_);
    } catch (...) {
      while (true) pause();
    }
  }

 private:
  PyThreadState* state_ = PyEval_SaveThread();
};

using without_gil = nb::call_guard<GilReleased>;

// Raises ValueError.
[[noreturn]] inline void refuse(const std::string& message) {
  throw error(status::invalid_argument, message);
}

// Raises where PyTorch would have to see work on the tensors that these Memory objects wrap.
void refuse_transformed_memories(nb::handle memories);

void bind_tables(nb::module_& module);
void bind_engine(nb::module_& module);
void bind_memory(nb::module_& module);
void bind_attributes(nb::module_& module);
void bind_primitives(nb::module_& module);
void bind_graph(nb::module_& module);
void bind_dispatch(nb::module_& module);

}  // namespace fuseprim::python
