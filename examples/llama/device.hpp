#pragma once

#include <fuseprim/fuseprim.hpp>

namespace llama {

namespace fp = fuseprim;

struct Device {
  fp::engine engine;
  fp::stream stream{engine};

  fp::memory allocate(const fp::dims& dims, fp::data_type type) const { return {engine, {dims, type}}; }
  void run(const fp::primitive_desc& desc, const std::vector<fp::memory_arg>& args) const {
    fp::primitive(desc).execute(stream, args);
  }
};

// For a primitive that runs at one size, so that CUDA compiles no kernels for others.
inline fp::primitive_attr at_one_size() {
  return fp::primitive_attr().set_tuning_mode(fp::tuning_mode::specialize).set_pointer_alignment(16);
}

}  // namespace llama
