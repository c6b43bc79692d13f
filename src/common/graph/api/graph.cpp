// The entry points of graph.h.
#include "common/graph/builder.hpp"
#include "common/graph/compiled.hpp"
#include "common/graph/passes/passes.hpp"

using namespace fuseprim::impl;
using namespace fuseprim::impl::graph;

// It has one of the two, or neither after a compilation that failed.
struct fuseprim_graph {
  std::unique_ptr<Builder> builder;
  std::unique_ptr<Compiled> compiled;
};

struct fuseprim_graph_plan {
  std::shared_ptr<const Executable> executable;
};

namespace {

constexpr std::string_view kContext = "graph";

Builder& builder_of(const_fuseprim_graph_t graph) {
  FUSEPRIM_GIVEN(graph);
  require(graph->builder != nullptr,
          graph->compiled ? "it is compiled already" : "its compilation has failed");
  return *graph->builder;
}

Compiled& compiled_of(const_fuseprim_graph_t graph) {
  FUSEPRIM_GIVEN(graph);
  require(graph->compiled != nullptr,
          graph->builder ? "it is not compiled yet" : "its compilation has failed");
  return *graph->compiled;
}

template <class Element>
std::span<Element> read_list(int count, Element* list, const char* name) {
  require(count >= 0, "count is ", count, ", which is negative");
  require(count == 0 || list != nullptr, name, " is null");
  return {list, static_cast<size_t>(count)};
}

template <class Add>
fuseprim_status_t add_tensor(fuseprim_memory_desc_t* placeholder, fuseprim_graph_t graph, const Add& add) {
  return create_handle(kContext, placeholder, [&] {
    Builder& builder = builder_of(graph);
    return builder.sizes().attempt([&] { return builder.placeholder(add(builder)); });
  });
}

template <class Add>
fuseprim_status_t add_view(fuseprim_memory_desc_t* view, fuseprim_graph_t graph,
                           const_fuseprim_memory_desc_t tensor, const Add& add) {
  return add_tensor(
      view, graph, [&](Builder& builder) { return add(builder, builder.tensor_of(FUSEPRIM_GIVEN(tensor))); });
}

}  // namespace

fuseprim_status_t fuseprim_graph_create(fuseprim_graph_t* graph, const_fuseprim_engine_t engine,
                                        const_fuseprim_primitive_attr_t attr) {
  return create_handle(kContext, graph, [&] {
    return fuseprim_graph{std::make_unique<Builder>(FUSEPRIM_GIVEN(engine), or_defaults(attr))};
  });
}

fuseprim_status_t fuseprim_graph_destroy(fuseprim_graph_t graph) { return destroy_handle(graph); }

fuseprim_status_t fuseprim_graph_add_size(fuseprim_graph_t graph, fuseprim_dim_t example,
                                          fuseprim_dim_t* size) {
  return guarded(kContext, [&] {
    fuseprim_dim_t& result = FUSEPRIM_GIVEN(size);
    result = builder_of(graph).sizes().add_variable(example);
  });
}

fuseprim_status_t fuseprim_graph_derive_size(fuseprim_graph_t graph, fuseprim_binary_alg_t alg,
                                             fuseprim_dim_t left, fuseprim_dim_t right,
                                             fuseprim_dim_t* size) {
  return guarded(kContext, [&] {
    Sizes none;
    Sizes& sizes = is_symbol(left) || is_symbol(right) ? builder_of(graph).sizes() : none;
    FUSEPRIM_GIVEN(size) = sizes.apply(checked(alg), sizes.checked(left), sizes.checked(right));
  });
}

fuseprim_status_t fuseprim_graph_add_input(fuseprim_memory_desc_t* tensor, fuseprim_graph_t graph, int ndims,
                                           const fuseprim_dim_t* dims, fuseprim_data_type_t data_type,
                                           const fuseprim_dim_t* strides) {
  return add_tensor(tensor, graph, [&](Builder& builder) {
    const Dims sizes = builder.read_dims(ndims, dims);
    return builder.add_input(sizes, data_type, builder.read_strides(sizes, strides));
  });
}

fuseprim_status_t fuseprim_graph_add_input_like(fuseprim_memory_desc_t* tensor, fuseprim_graph_t graph,
                                                const_fuseprim_memory_desc_t desc) {
  return add_tensor(tensor, graph, [&](Builder& builder) { return builder.add_input(FUSEPRIM_GIVEN(desc)); });
}

fuseprim_status_t fuseprim_graph_add_constant(fuseprim_memory_desc_t* tensor, fuseprim_graph_t graph,
                                              const_fuseprim_memory_t memory) {
  return add_tensor(tensor, graph,
                    [&](Builder& builder) { return builder.add_constant(FUSEPRIM_GIVEN(memory)); });
}

fuseprim_status_t fuseprim_graph_add_tensor(fuseprim_memory_desc_t* tensor, fuseprim_graph_t graph, int ndims,
                                            const fuseprim_dim_t* dims, fuseprim_data_type_t data_type) {
  return add_tensor(tensor, graph, [&](Builder& builder) {
    return builder.add_tensor(builder.read_dims(ndims, dims), data_type);
  });
}

fuseprim_status_t fuseprim_graph_add_size_value(fuseprim_memory_desc_t* tensor, fuseprim_graph_t graph,
                                                fuseprim_dim_t size) {
  return add_tensor(tensor, graph,
                    [&](Builder& builder) { return builder.add_size_value(builder.sizes().checked(size)); });
}

fuseprim_status_t fuseprim_graph_reshape(fuseprim_memory_desc_t* view, fuseprim_graph_t graph,
                                         const_fuseprim_memory_desc_t tensor, int ndims,
                                         const fuseprim_dim_t* dims) {
  return add_view(view, graph, tensor, [&](Builder& builder, TensorId given) {
    return builder.reshape(given, builder.read_dims(ndims, dims));
  });
}

fuseprim_status_t fuseprim_graph_permute(fuseprim_memory_desc_t* view, fuseprim_graph_t graph,
                                         const_fuseprim_memory_desc_t tensor, int ndims, const int* axes) {
  return add_view(view, graph, tensor, [&](Builder& builder, TensorId given) {
    require(ndims == tensor->rank(), "got ", ndims, " axes to permute ", tensor->dims);
    Dims order;
    for (const int axis : read_list(ndims, axes, "axes")) order.push_back(axis < 0 ? axis + ndims : axis);
    return builder.permute(given, order);
  });
}

fuseprim_status_t fuseprim_graph_slice(fuseprim_memory_desc_t* view, fuseprim_graph_t graph,
                                       const_fuseprim_memory_desc_t tensor, int axis, fuseprim_dim_t begin,
                                       fuseprim_dim_t size, fuseprim_dim_t step) {
  return add_view(view, graph, tensor, [&](Builder& builder, TensorId given) {
    return builder.slice(given, axis, builder.sizes().checked(begin), builder.sizes().checked(size), step);
  });
}

fuseprim_status_t fuseprim_graph_broadcast(fuseprim_memory_desc_t* view, fuseprim_graph_t graph,
                                           const_fuseprim_memory_desc_t tensor, int ndims,
                                           const fuseprim_dim_t* dims) {
  return add_view(view, graph, tensor, [&](Builder& builder, TensorId given) {
    return builder.broadcast(given, builder.read_dims(ndims, dims));
  });
}

fuseprim_status_t fuseprim_graph_reinterpret(fuseprim_memory_desc_t* view, fuseprim_graph_t graph,
                                             const_fuseprim_memory_desc_t tensor, int ndims,
                                             const fuseprim_dim_t* dims, fuseprim_data_type_t data_type,
                                             const fuseprim_dim_t* strides, fuseprim_dim_t byte_offset) {
  return add_view(view, graph, tensor, [&](Builder& builder, TensorId given) {
    const Dims sizes = builder.read_dims(ndims, dims);
    return builder.reinterpret(given, sizes, data_type, builder.read_strides(sizes, strides),
                               builder.sizes().checked(byte_offset));
  });
}

fuseprim_status_t fuseprim_graph_get_dims(const_fuseprim_graph_t graph, const_fuseprim_memory_desc_t tensor,
                                          int* ndims, const fuseprim_dim_t** dims) {
  return guarded(kContext, [&] {
    Builder& builder = builder_of(graph);
    const Dims& sizes = builder.graph().tensors.dims(builder.tensor_of(FUSEPRIM_GIVEN(tensor)));
    FUSEPRIM_GIVEN(ndims) = sizes.size();
    FUSEPRIM_GIVEN(dims) = sizes.begin();
  });
}

fuseprim_status_t fuseprim_graph_add_operation(fuseprim_graph_t graph, const_fuseprim_primitive_desc_t desc,
                                               int count, const fuseprim_graph_arg_t* args,
                                               const char* name) {
  return guarded(kContext, [&] {
    builder_of(graph).add_operation(FUSEPRIM_GIVEN(desc), read_list(count, args, "args"), name);
  });
}

fuseprim_status_t fuseprim_graph_add_output(fuseprim_graph_t graph, const_fuseprim_memory_desc_t tensor,
                                            const fuseprim_dim_t* strides) {
  return guarded(kContext, [&] {
    Builder& builder = builder_of(graph);
    const TensorId given = builder.tensor_of(FUSEPRIM_GIVEN(tensor));
    builder.add_output(given, builder.read_strides(builder.graph().tensors.dims(given), strides));
  });
}

fuseprim_status_t fuseprim_graph_add_output_any(fuseprim_graph_t graph, const_fuseprim_memory_desc_t tensor) {
  return guarded(kContext, [&] {
    Builder& builder = builder_of(graph);
    builder.add_output(builder.tensor_of(FUSEPRIM_GIVEN(tensor)), std::nullopt);
  });
}

fuseprim_status_t fuseprim_graph_compile(fuseprim_graph_t graph, fuseprim_stream_t stream) {
  return guarded(kContext, [&] {
    const Place place = builder_of(graph).graph().engine.place;
    require(FUSEPRIM_GIVEN(stream).place == place, "the stream is on ", stream->place, ", the graph on ",
            place);
    const std::unique_ptr<Builder> builder = std::move(graph->builder);
    optimize(builder->graph(), *stream->queue);
    graph->compiled = std::make_unique<Compiled>(builder->graph());
  });
}

fuseprim_status_t fuseprim_graph_get_output_order(const_fuseprim_graph_t graph, int output, int* ndims,
                                                  const fuseprim_dim_t** axes) {
  return guarded(kContext, [&] {
    const Schedule& schedule = compiled_of(graph).schedule();
    const auto outputs = std::span(schedule.arguments).subspan(schedule.input_count);
    require(output >= 0 && output < std::ssize(outputs), "there is no output ", output, " among ",
            outputs.size());
    FUSEPRIM_GIVEN(ndims) = outputs[output].order.size();
    FUSEPRIM_GIVEN(axes) = outputs[output].order.begin();
  });
}

fuseprim_status_t fuseprim_graph_execute(const_fuseprim_graph_t graph, fuseprim_stream_t stream, int count,
                                         const const_fuseprim_memory_t* memories,
                                         const_fuseprim_memory_t scratchpad) {
  return guarded(kContext, [&] {
    compiled_of(graph).execute(FUSEPRIM_GIVEN(stream), read_list(count, memories, "memories"), scratchpad);
  });
}

fuseprim_status_t fuseprim_graph_plan_create(fuseprim_graph_plan_t* plan, const_fuseprim_graph_t graph,
                                             int count, const fuseprim_dim_t* values) {
  return create_handle(kContext, plan, [&] {
    return fuseprim_graph_plan{compiled_of(graph).plan(read_list(count, values, "values"))};
  });
}

fuseprim_status_t fuseprim_graph_plan_destroy(fuseprim_graph_plan_t plan) { return destroy_handle(plan); }

fuseprim_status_t fuseprim_graph_plan_get_memory_desc(const_fuseprim_graph_plan_t plan, int argument,
                                                      const_fuseprim_memory_desc_t* desc) {
  return guarded(kContext, [&] {
    const std::vector<fuseprim_memory_desc>& descs = FUSEPRIM_GIVEN(plan).executable->descs();
    require(argument >= 0 && argument < std::ssize(descs), "there is no argument ", argument, " among ",
            descs.size());
    FUSEPRIM_GIVEN(desc) = &descs[argument];
  });
}

fuseprim_status_t fuseprim_graph_plan_get_scratchpad_size(const_fuseprim_graph_plan_t plan, size_t* size) {
  return guarded(kContext,
                 [&] { FUSEPRIM_GIVEN(size) = FUSEPRIM_GIVEN(plan).executable->scratchpad_bytes(); });
}

fuseprim_status_t fuseprim_graph_plan_get_text(const_fuseprim_graph_plan_t plan, const char** text) {
  return guarded(kContext, [&] { FUSEPRIM_GIVEN(text) = FUSEPRIM_GIVEN(plan).executable->text().c_str(); });
}

fuseprim_status_t fuseprim_graph_plan_execute(const_fuseprim_graph_plan_t plan, fuseprim_stream_t stream,
                                              int count, const void* const* addresses, void* scratchpad) {
  return guarded(kContext, [&] {
    FUSEPRIM_GIVEN(plan).executable->execute(FUSEPRIM_GIVEN(stream), read_list(count, addresses, "addresses"),
                                             scratchpad);
  });
}
