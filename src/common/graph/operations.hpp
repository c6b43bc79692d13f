#pragma once

#include "common/api/primitive_desc.hpp"
#include "common/graph/graph.hpp"

// How calls of entry points become nodes, and how nodes become such calls again.
namespace fuseprim::impl::graph {

// What stands for a tensor in a call. `owner` tells graphs apart.
fuseprim_memory_desc placeholder_of(Tensors& tensors, TensorId tensor, uint32_t owner = 0);
TensorId tensor_of(const MemoryDesc& placeholder);
inline uint32_t owner_of(const MemoryDesc& placeholder) { return placeholder.placeholder >> 32; }

// `find` gives the tensor for an argument, from its id and the descriptor that the call has for it.
Node node_of(Graph& graph, const RecordedCall& call,
             const std::function<TensorId(int id, const MemoryDesc& given)>& find);

// Run-time seeds and output scales have none, nor do scales and zero points by a mask.
bool has_descriptor(Node& node, int id);

// Takes what an entry point gives, or throws its error.
fuseprim_primitive_desc created(const std::function<fuseprim_status_t(fuseprim_primitive_desc_t*)>& create);

// For passes: the node for a call of an entry point, given its parameters between the engine and the
// attributes. A Given stands for a descriptor.
struct Given {
  TensorId tensor;
};

template <class... Declared, class... Parameters>
Node new_node(Graph& graph, fuseprim_status_t (*entry_point)(Declared...), const Parameters&... parameters) {
  std::deque<fuseprim_memory_desc> descs;
  std::vector<const_fuseprim_memory_desc_t> list;
  const auto desc_of = [&](TensorId tensor) {
    return tensor == kNoTensor ? nullptr : &descs.emplace_back(placeholder_of(graph.tensors, tensor));
  };
  const auto pass = [&]<class Type>(const Type& parameter) {
    if constexpr (std::is_same_v<Type, Given>) {
      return desc_of(parameter.tensor);
    } else if constexpr (std::is_same_v<Type, std::vector<TensorId>>) {
      std::ranges::transform(parameter, std::back_inserter(list), desc_of);
      return list.data();
    } else {
      return parameter;
    }
  };
  const fuseprim_primitive_desc desc = created([&](fuseprim_primitive_desc_t* made) {
    return entry_point(made, &graph.engine, pass(parameters)..., nullptr);
  });
  return node_of(graph, *desc.call, [](int /*id*/, const MemoryDesc& given) { return tensor_of(given); });
}

// A new tensor of the sources joined along an axis, and the node that writes it.
Node concat_node(Graph& graph, const std::vector<TensorId>& sources, int axis, const Dims& order);

// Whether a primitive lets an output be at the address of another argument.
inline bool may_share(const Argument& output, const Argument& other) {
  return output.elementwise_view != 0 && other.elementwise_view == output.elementwise_view &&
         other.role != Role::output && (other.is_of_pre_ops || !output.is_of_pre_ops);
}

// A node as a call, whose formulas have become chains.
struct Stage {
  struct Argument : Placement {
    int id;
    bool reads;
    bool writes;
  };

  Node node;  // with no formulas and no bindings
  std::vector<Argument> arguments;
  std::vector<std::pair<int, Size>> scalars;  // steps, by their argument ids, whose scalar is a size
  bool is_map = false;

  // Equal for stages that share their primitives.
  std::string key() const;

  struct Request {
    const Values& values;
    Modes modes;              // of the graph
    bool is_planned = false;  // or only checked
    std::vector<int> any;     // weights whose layout the engine is to choose
    bool has_other_sizes = true;
  };
  // An error names the operations.
  fuseprim_primitive_desc describe(const fuseprim_engine& engine, const Request& request) const;
  // It is only checked, at the examples.
  fuseprim_primitive_desc describe(const Graph& graph, std::vector<int> any = {}) const {
    return describe(graph.engine, {graph.tensors.sizes.examples(), graph.modes, false, std::move(any)});
  }
};

}  // namespace fuseprim::impl::graph
