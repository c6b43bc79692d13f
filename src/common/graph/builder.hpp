#pragma once

#include <fuseprim/graph.h>

#include "common/graph/operations.hpp"

namespace fuseprim::impl::graph {

// Checks what the caller adds to a graph. A call that fails changes nothing that the graph computes.
class Builder {
 public:
  Builder(const fuseprim_engine& engine, const Attributes& attributes);

  Graph& graph() { return graph_; }
  Sizes& sizes() { return graph_.tensors.sizes; }
  TensorId tensor_of(const MemoryDesc& placeholder) const;
  fuseprim_memory_desc placeholder(TensorId tensor) {
    return placeholder_of(graph_.tensors, tensor, serial_);
  }
  Dims read_dims(int ndims, const fuseprim_dim_t* dims);
  // Null gives those of a row-major tensor.
  Dims read_strides(const Dims& dims, const fuseprim_dim_t* strides);

  TensorId add_input(const Dims& dims, DataType type, const Dims& strides);
  TensorId add_input(const MemoryDesc& desc);
  TensorId add_constant(const fuseprim_memory& memory);
  TensorId add_tensor(const Dims& dims, DataType type);
  TensorId add_size_value(Size size);

  TensorId reshape(TensorId tensor, const Dims& dims);
  TensorId permute(TensorId tensor, const Dims& order);
  TensorId slice(TensorId tensor, int axis, Size begin, Size size, int64_t step);
  TensorId broadcast(TensorId tensor, const Dims& dims);
  TensorId reinterpret(TensorId tensor, const Dims& dims, DataType type, const Dims& strides, Size offset);

  void add_operation(const fuseprim_primitive_desc& desc, std::span<const fuseprim_graph_arg_t> args,
                     const char* name);
  // Without strides, the graph chooses.
  void add_output(TensorId tensor, const std::optional<Dims>& strides);

 private:
  Tensors& tensors() { return graph_.tensors; }
  void require_strided(TensorId tensor);
  void require_values(TensorId tensor, const std::string& name);
  void check_accesses(const Node& node);
  void check_aliases(const Node& node);
  // The same values in a tensor that has a place, which may take copies.
  TensorId readable(TensorId tensor);

  Graph graph_;
  uint32_t serial_;
  int operations_ = 0;
};

}  // namespace fuseprim::impl::graph
