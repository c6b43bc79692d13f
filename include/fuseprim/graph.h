/* Graphs: operations over placeholders, which the library fuses and runs with one call.
 *
 * A placeholder is a memory descriptor that stands for a tensor of one graph; destroy it like any other. It
 * has the tensor's dims at the examples of the graph's sizes. A primitive descriptor whose main output is a
 * placeholder is checked but not planned, and is what a graph takes as an operation.
 *
 * Wherever these functions take or give a fuseprim_dim_t, but for examples and a plan's values, it is a
 * number or one of the graph's symbols. One thread at a time builds a graph; once it is compiled, any use it.
 */
#ifndef FUSEPRIM_GRAPH_H
#define FUSEPRIM_GRAPH_H

/* NOLINTBEGIN(modernize-*): this header is C99. */
#include <fuseprim/fuseprim.h>

#ifdef __cplusplus
extern "C" {
#endif

#define FUSEPRIM_HANDLE(name)                          \
  typedef struct fuseprim_##name* fuseprim_##name##_t; \
  typedef const struct fuseprim_##name* const_fuseprim_##name##_t

FUSEPRIM_HANDLE(graph);
FUSEPRIM_HANDLE(graph_plan);

#undef FUSEPRIM_HANDLE

/* attr, which may be null, gives the whole graph its scratchpad mode, tuning mode and pointer alignment. */
FUSEPRIM_API fuseprim_status_t fuseprim_graph_create(fuseprim_graph_t* graph, const_fuseprim_engine_t engine,
                                                     const_fuseprim_primitive_attr_t attr);
FUSEPRIM_API fuseprim_status_t fuseprim_graph_destroy(fuseprim_graph_t graph);

/* ---- Sizes ------------------------------------------------------------------------------------------- */

/* A symbol for a size that may change between executions. The graph is checked and fused at the example. */
FUSEPRIM_API fuseprim_status_t fuseprim_graph_add_size(fuseprim_graph_t graph, fuseprim_dim_t example,
                                                       fuseprim_dim_t* size);
/* The only arithmetic on symbols. alg is add, sub, mul, floor_div, remainder, min or max. For two
 * numbers the graph may be null. */
FUSEPRIM_API fuseprim_status_t fuseprim_graph_derive_size(fuseprim_graph_t graph, fuseprim_binary_alg_t alg,
                                                          fuseprim_dim_t left, fuseprim_dim_t right,
                                                          fuseprim_dim_t* size);

/* ---- Tensors: each function makes a placeholder -------------------------------------------------------- */

/* An argument of each execution, which operations may write too. Null strides are dense row-major. */
FUSEPRIM_API fuseprim_status_t fuseprim_graph_add_input(fuseprim_memory_desc_t* tensor,
                                                        fuseprim_graph_t graph, int ndims,
                                                        const fuseprim_dim_t* dims,
                                                        fuseprim_data_type_t data_type,
                                                        const fuseprim_dim_t* strides);
/* The same for one whose sizes are fixed. It may be packed. */
FUSEPRIM_API fuseprim_status_t fuseprim_graph_add_input_like(fuseprim_memory_desc_t* tensor,
                                                             fuseprim_graph_t graph,
                                                             const_fuseprim_memory_desc_t desc);
/* Values that stay as they are from the compilation until the graph and its plans are destroyed. */
FUSEPRIM_API fuseprim_status_t fuseprim_graph_add_constant(fuseprim_memory_desc_t* tensor,
                                                           fuseprim_graph_t graph,
                                                           const_fuseprim_memory_t memory);
/* For operations to write. The graph chooses its layout, if it needs memory at all. */
FUSEPRIM_API fuseprim_status_t fuseprim_graph_add_tensor(fuseprim_memory_desc_t* tensor,
                                                         fuseprim_graph_t graph, int ndims,
                                                         const fuseprim_dim_t* dims,
                                                         fuseprim_data_type_t data_type);
/* An s64 of rank 0 that holds a size. */
FUSEPRIM_API fuseprim_status_t fuseprim_graph_add_size_value(fuseprim_memory_desc_t* tensor,
                                                             fuseprim_graph_t graph, fuseprim_dim_t size);

/* The same elements in row-major order. If the layout allows no such view, it can only be read, as a copy. */
FUSEPRIM_API fuseprim_status_t fuseprim_graph_reshape(fuseprim_memory_desc_t* view, fuseprim_graph_t graph,
                                                      const_fuseprim_memory_desc_t tensor, int ndims,
                                                      const fuseprim_dim_t* dims);
/* Axis i is the tensor's axes[i]. */
FUSEPRIM_API fuseprim_status_t fuseprim_graph_permute(fuseprim_memory_desc_t* view, fuseprim_graph_t graph,
                                                      const_fuseprim_memory_desc_t tensor, int ndims,
                                                      const int* axes);
/* The `size` indices begin, begin + step, ... of one axis. The step is any number but 0, and no symbol. */
FUSEPRIM_API fuseprim_status_t fuseprim_graph_slice(fuseprim_memory_desc_t* view, fuseprim_graph_t graph,
                                                    const_fuseprim_memory_desc_t tensor, int axis,
                                                    fuseprim_dim_t begin, fuseprim_dim_t size,
                                                    fuseprim_dim_t step);
FUSEPRIM_API fuseprim_status_t fuseprim_graph_broadcast(fuseprim_memory_desc_t* view, fuseprim_graph_t graph,
                                                        const_fuseprim_memory_desc_t tensor, int ndims,
                                                        const fuseprim_dim_t* dims);
/* Any view within the memory that a tensor spans. One from add_tensor is then row-major. */
FUSEPRIM_API fuseprim_status_t fuseprim_graph_reinterpret(
    fuseprim_memory_desc_t* view, fuseprim_graph_t graph, const_fuseprim_memory_desc_t tensor, int ndims,
    const fuseprim_dim_t* dims, fuseprim_data_type_t data_type, const fuseprim_dim_t* strides,
    fuseprim_dim_t byte_offset);
/* A placeholder's dims, with their symbols. They are valid until the graph is compiled. */
FUSEPRIM_API fuseprim_status_t fuseprim_graph_get_dims(const_fuseprim_graph_t graph,
                                                       const_fuseprim_memory_desc_t tensor, int* ndims,
                                                       const fuseprim_dim_t** dims);

/* ---- Operations and outputs: they mean what they would if they ran in the order that they are added ---- */

typedef struct {
  int arg;
  const_fuseprim_memory_desc_t tensor;
} fuseprim_graph_arg_t;

/* args gives placeholders for the arguments that the descriptor has none for, such as seeds and scales by a
 * mask. name, which may be null, is for messages and plans. */
FUSEPRIM_API fuseprim_status_t fuseprim_graph_add_operation(fuseprim_graph_t graph,
                                                            const_fuseprim_primitive_desc_t desc, int count,
                                                            const fuseprim_graph_arg_t* args,
                                                            const char* name);
/* An argument of each execution, which gets the values that the tensor has now. Null strides are row-major.
 */
FUSEPRIM_API fuseprim_status_t fuseprim_graph_add_output(fuseprim_graph_t graph,
                                                         const_fuseprim_memory_desc_t tensor,
                                                         const fuseprim_dim_t* strides);
/* The same, dense in an order of axes that the graph chooses. */
FUSEPRIM_API fuseprim_status_t fuseprim_graph_add_output_any(fuseprim_graph_t graph,
                                                             const_fuseprim_memory_desc_t tensor);

/* Ends the building. It fuses, compiles, and computes what follows from constants alone, which it does on the
 * stream, and waits for. */
FUSEPRIM_API fuseprim_status_t fuseprim_graph_compile(fuseprim_graph_t graph, fuseprim_stream_t stream);
/* The axes of an output that add_output_any added, the outermost first, at any sizes. `output` counts all. */
FUSEPRIM_API fuseprim_status_t fuseprim_graph_get_output_order(const_fuseprim_graph_t graph, int output,
                                                               int* ndims, const fuseprim_dim_t** axes);

/* ---- Execution: the arguments are the inputs and then the outputs, each in the order of their adding ----
 */

/* Takes each size from a dim or a stride of the memories. scratchpad may be null in library mode. */
FUSEPRIM_API fuseprim_status_t fuseprim_graph_execute(const_fuseprim_graph_t graph, fuseprim_stream_t stream,
                                                      int count, const const_fuseprim_memory_t* memories,
                                                      const_fuseprim_memory_t scratchpad);

/* The graph at one value for each of add_size's symbols. The graph keeps the plans for recent values. */
FUSEPRIM_API fuseprim_status_t fuseprim_graph_plan_create(fuseprim_graph_plan_t* plan,
                                                          const_fuseprim_graph_t graph, int count,
                                                          const fuseprim_dim_t* values);
FUSEPRIM_API fuseprim_status_t fuseprim_graph_plan_destroy(fuseprim_graph_plan_t plan);
FUSEPRIM_API fuseprim_status_t fuseprim_graph_plan_get_memory_desc(const_fuseprim_graph_plan_t plan,
                                                                   int argument,
                                                                   const_fuseprim_memory_desc_t* desc);
/* At any alignment. 0 in library mode. */
FUSEPRIM_API fuseprim_status_t fuseprim_graph_plan_get_scratchpad_size(const_fuseprim_graph_plan_t plan,
                                                                       size_t* size);
/* For people to read: a line for each step, with the operations that it stands for. */
FUSEPRIM_API fuseprim_status_t fuseprim_graph_plan_get_text(const_fuseprim_graph_plan_t plan,
                                                            const char** text);
/* With bare addresses, whose layouts and sizes the caller vouches for. Outputs are written through them. */
FUSEPRIM_API fuseprim_status_t fuseprim_graph_plan_execute(const_fuseprim_graph_plan_t plan,
                                                           fuseprim_stream_t stream, int count,
                                                           const void* const* addresses, void* scratchpad);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*) */

#endif
