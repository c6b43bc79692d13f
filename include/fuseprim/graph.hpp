// The C++ wrapper over graph.h, which documents each call.
#pragma once

#include <fuseprim/graph.h>

#include <fuseprim/fuseprim.hpp>

namespace fuseprim {

namespace detail {
using graph_handle = shared_handle<fuseprim_graph, fuseprim_graph_destroy>;
}  // namespace detail

// A number, or a symbol of a graph. Division and remainder round down, as Python's do.
class graph_size {
 public:
  graph_size(dim number) : value_(number) {}  // NOLINT(google-explicit-constructor)

  // As the C functions take it.
  dim get() const { return value_; }

  friend graph_size operator+(const graph_size& x, const graph_size& y) { return of(binary_alg::add, x, y); }
  friend graph_size operator-(const graph_size& x, const graph_size& y) { return of(binary_alg::sub, x, y); }
  friend graph_size operator*(const graph_size& x, const graph_size& y) { return of(binary_alg::mul, x, y); }
  friend graph_size operator/(const graph_size& x, const graph_size& y) {
    return of(binary_alg::floor_div, x, y);
  }
  friend graph_size operator%(const graph_size& x, const graph_size& y) {
    return of(binary_alg::remainder, x, y);
  }
  friend graph_size min(const graph_size& x, const graph_size& y) { return of(binary_alg::min, x, y); }
  friend graph_size max(const graph_size& x, const graph_size& y) { return of(binary_alg::max, x, y); }

 private:
  friend class graph;

  graph_size(dim value, detail::graph_handle owner) : value_(value), owner_(std::move(owner)) {}
  static graph_size of(binary_alg alg, const graph_size& x, const graph_size& y) {
    graph_size result = x.owner_ ? x : y;
    detail::call(fuseprim_graph_derive_size, result.owner_.get(), alg, x.value_, y.value_, &result.value_);
    return result;
  }

  dim value_;
  detail::graph_handle owner_;
};

using graph_dims = std::vector<graph_size>;

class graph_plan : public detail::shared_handle<fuseprim_graph_plan, fuseprim_graph_plan_destroy> {
 public:
  graph_plan() = default;

  memory_desc desc_of(int argument) const {
    return memory_desc::copy_of(detail::get(fuseprim_graph_plan_get_memory_desc, get(), argument));
  }
  size_t scratchpad_size() const { return detail::get(fuseprim_graph_plan_get_scratchpad_size, get()); }
  std::string text() const { return detail::get(fuseprim_graph_plan_get_text, get()); }
  void execute(const stream& on, const std::vector<const void*>& addresses,
               void* scratchpad = nullptr) const {
    detail::call(fuseprim_graph_plan_execute, get(), on.get(), addresses.size(), addresses.data(),
                 scratchpad);
  }

 private:
  friend class graph;
};

class graph : public detail::graph_handle {
 public:
  graph() = default;
  explicit graph(const engine& on, const primitive_attr& attr = {}) {
    own(detail::create(fuseprim_graph_create, on.get(), attr.get()));
  }

  graph_size add_size(dim example) const {
    dim symbol = 0;
    check(fuseprim_graph_add_size(get(), example, &symbol));
    return {symbol, *this};
  }

  // Empty strides are dense row-major.
  memory_desc add_input(const graph_dims& sizes, data_type type, const graph_dims& strides = {}) const {
    return make(fuseprim_graph_add_input, sizes.size(), values_of(sizes).data(), type,
                or_null(strides_of(sizes.size(), strides)));
  }
  memory_desc add_input_like(const memory_desc& desc) const {
    return make(fuseprim_graph_add_input_like, desc.get());
  }
  memory_desc add_constant(const memory& values) const {
    return make(fuseprim_graph_add_constant, values.get());
  }
  memory_desc add_tensor(const graph_dims& sizes, data_type type) const {
    return make(fuseprim_graph_add_tensor, sizes.size(), values_of(sizes).data(), type);
  }
  memory_desc add_size_value(const graph_size& size) const {
    return make(fuseprim_graph_add_size_value, size.get());
  }

  memory_desc reshape(const memory_desc& tensor, const graph_dims& sizes) const {
    return make(fuseprim_graph_reshape, tensor.get(), sizes.size(), values_of(sizes).data());
  }
  memory_desc permute(const memory_desc& tensor, const std::vector<int>& axes) const {
    return make(fuseprim_graph_permute, tensor.get(), axes.size(), axes.data());
  }
  memory_desc slice(const memory_desc& tensor, int axis, const graph_size& begin, const graph_size& size,
                    dim step = 1) const {
    return make(fuseprim_graph_slice, tensor.get(), axis, begin.get(), size.get(), step);
  }
  memory_desc broadcast(const memory_desc& tensor, const graph_dims& sizes) const {
    return make(fuseprim_graph_broadcast, tensor.get(), sizes.size(), values_of(sizes).data());
  }
  memory_desc reinterpret(const memory_desc& tensor, const graph_dims& sizes, data_type type,
                          const graph_dims& strides = {}, const graph_size& byte_offset = 0) const {
    return make(fuseprim_graph_reinterpret, tensor.get(), sizes.size(), values_of(sizes).data(), type,
                or_null(strides_of(sizes.size(), strides)), byte_offset.get());
  }
  graph_dims dims_of(const memory_desc& tensor) const {
    int rank = 0;
    const dim* sizes = nullptr;
    check(fuseprim_graph_get_dims(get(), tensor.get(), &rank, &sizes));
    graph_dims result;
    for (int axis = 0; axis < rank; ++axis) result.push_back(graph_size(sizes[axis], *this));
    return result;
  }

  void add_operation(const primitive_desc& desc, const std::vector<std::pair<int, memory_desc>>& args = {},
                     const std::string& name = {}) const {
    std::vector<fuseprim_graph_arg_t> handles(args.size());
    for (size_t index = 0; index < args.size(); ++index)
      handles[index] = {args[index].first, args[index].second.get()};
    detail::call(fuseprim_graph_add_operation, get(), desc.get(), handles.size(), handles.data(),
                 name.c_str());
  }
  void add_output(const memory_desc& tensor, const graph_dims& strides = {}) const {
    check(fuseprim_graph_add_output(get(), tensor.get(), or_null(strides_of(tensor.dims().size(), strides))));
  }
  void add_output_any(const memory_desc& tensor) const {
    check(fuseprim_graph_add_output_any(get(), tensor.get()));
  }

  void compile(const stream& on) const { check(fuseprim_graph_compile(get(), on.get())); }
  dims output_order(int output) const {
    int rank = 0;
    const dim* axes = nullptr;
    check(fuseprim_graph_get_output_order(get(), output, &rank, &axes));
    return {axes, axes + rank};
  }
  graph_plan plan(const dims& values = {}) const {
    graph_plan result;
    result.own(detail::create(fuseprim_graph_plan_create, get(), values.size(), values.data()));
    return result;
  }
  void execute(const stream& on, const std::vector<memory>& memories, const memory& scratchpad = {}) const {
    std::vector<const_fuseprim_memory_t> handles(memories.size());
    for (size_t index = 0; index < memories.size(); ++index) handles[index] = memories[index].get();
    detail::call(fuseprim_graph_execute, get(), on.get(), handles.size(), handles.data(), scratchpad.get());
  }

 private:
  static dims values_of(const graph_dims& sizes) {
    dims values(sizes.size());
    for (size_t axis = 0; axis < sizes.size(); ++axis) values[axis] = sizes[axis].get();
    return values;
  }
  static dims strides_of(size_t rank, const graph_dims& strides) {
    if (strides.empty() || strides.size() == rank) return values_of(strides);
    throw error(status::invalid_argument, "graph: got " + std::to_string(rank) + " dims and " +
                                              std::to_string(strides.size()) + " strides");
  }
  static const dim* or_null(const dims& values) { return values.empty() ? nullptr : values.data(); }
  template <class Function, class... Arguments>
  memory_desc make(Function function, Arguments... arguments) const {
    const std::unique_ptr<fuseprim_memory_desc, decltype(&fuseprim_memory_desc_destroy)> made(
        detail::create(function, get(), arguments...), fuseprim_memory_desc_destroy);
    return memory_desc::copy_of(made.get());
  }
};

}  // namespace fuseprim
