// Adds MXNet's operators to a graph, which fuses them and places their results.
#pragma once

#include <fuseprim/graph.hpp>

namespace fuseprim::extension {

// A placeholder of the graph.
using Tensor = memory_desc;

inline graph_dims fixed(const dims& sizes) { return {sizes.begin(), sizes.end()}; }

// For one node.
class Builder {
 public:
  Builder(const fuseprim::graph& into, const fuseprim::engine& on, nan_mode nan, const std::string& node)
      : graph_(into), engine_(on), nan_(nan), node_(node) {}

  // `describe` takes the engine, dst and the attributes. `chain` follows it within the same rounding.
  template <class Describe>
  Tensor add(const dims& sizes, data_type type, const Describe& describe, post_ops chain = {}) const {
    // MXNet rounds each result, whereas fusion may pass one of float16 on in f32.
    if (type == data_type::f16) chain.append_round(type);
    Tensor dst = graph_.add_tensor(fixed(sizes), type);
    const auto attr = primitive_attr().set_nan_mode(nan_).set_post_ops(chain);
    graph_.add_operation(describe(engine_, dst, attr), {}, node_);
    return dst;
  }

  Tensor map(const Tensor& src, const post_ops& chain) const;
  // The operands broadcast. By default the result has the first one's type.
  Tensor binary(binary_alg alg, const Tensor& left, const Tensor& right,
                std::optional<data_type> type = {}) const;

  Tensor reshape(const Tensor& tensor, const dims& sizes) const {
    return graph_.reshape(tensor, fixed(sizes));
  }
  Tensor swap_axes(const Tensor& tensor, size_t first, size_t second) const;
  // As a matrix with a row for each sample.
  Tensor flatten(const Tensor& tensor) const;

 private:
  const fuseprim::graph& graph_;
  const fuseprim::engine& engine_;
  nan_mode nan_;
  const std::string& node_;
};

}  // namespace fuseprim::extension
