/* What every primitive shares. Include <fuseprim/fuseprim.h>, not this. */
#ifndef FUSEPRIM_CORE_H
#define FUSEPRIM_CORE_H

/* NOLINTBEGIN(modernize-*): this header is C99. */
#include <fuseprim/functions.h>
#include <fuseprim/types.h>

#define FUSEPRIM_API __attribute__((visibility("default")))

#ifdef __cplusplus
extern "C" {
#endif

#define FUSEPRIM_VERSION_MAJOR 1
#define FUSEPRIM_VERSION_MINOR 0
#define FUSEPRIM_VERSION_PATCH 0

#define FUSEPRIM_MAX_NDIMS 12
#define FUSEPRIM_MAX_SPATIAL_DIMS 3
#define FUSEPRIM_MAX_FFT_AXES 3
#define FUSEPRIM_MAX_POST_OPS 32
#define FUSEPRIM_MAX_CONCAT_SOURCES 4096

/* ---- Status ---------------------------------------------------------------------------------------- */

typedef FUSEPRIM_ENUM{
  fuseprim_success = 0,
  fuseprim_out_of_memory = 1,    /* dst is unspecified; the library stays usable */
  fuseprim_invalid_argument = 2, /* the caller broke a rule; outputs are untouched */
  fuseprim_unimplemented = 3,    /* types outside the support table; outputs are untouched */
  fuseprim_runtime_error = 4     /* a driver, compiler or vendor library failed; dst is unspecified */
} fuseprim_status_t;

/* The calling thread's latest message; "" before the first. Valid until that thread's next failure. */
FUSEPRIM_API const char* fuseprim_last_error(void);

/* The version of the library that is loaded. Any pointer may be null. */
FUSEPRIM_API fuseprim_status_t fuseprim_get_version(int* major, int* minor, int* patch);

/* ---- Enums ----------------------------------------------------------------------------------------- */

typedef FUSEPRIM_ENUM{ fuseprim_cpu = 1, fuseprim_cuda = 2 } fuseprim_engine_kind_t;

typedef FUSEPRIM_ENUM{
  fuseprim_layout_strided = 0,
  fuseprim_layout_any = 1,   /* asks the primitive descriptor to choose */
  fuseprim_layout_packed = 2 /* chosen by a primitive descriptor; only a reorder can fill it */
} fuseprim_layout_t;

/* Which tensor of the forward pass a gradient is computed from. */
typedef FUSEPRIM_ENUM{
  fuseprim_from_src = 0,
  fuseprim_from_dst = 1 /* for the functions whose row in functions.h has an f' from dst */
} fuseprim_gradient_source_t;

typedef FUSEPRIM_ENUM{
  fuseprim_operand_second = 0, /* t = alg(t, operand) */
  fuseprim_operand_first = 1   /* t = alg(operand, t) */
} fuseprim_operand_order_t;

typedef FUSEPRIM_ENUM{
  fuseprim_post_op_sum = 1,
  fuseprim_post_op_eltwise = 2,
  fuseprim_post_op_eltwise_backward = 3,
  fuseprim_post_op_binary = 4,
  fuseprim_post_op_binary_scalar = 5,
  fuseprim_post_op_select = 6,
  fuseprim_post_op_round = 7,
  fuseprim_post_op_store = 8,
  fuseprim_post_op_reduce = 9,
  fuseprim_post_op_dropout = 10,
  fuseprim_post_op_restore = 11
} fuseprim_post_op_kind_t;

/* Which of a random generator's seed and offset get an s64 added to them at each execution. */
typedef FUSEPRIM_ENUM{
  fuseprim_at_runtime_none = 0,
  fuseprim_at_runtime_seed = 1,
  fuseprim_at_runtime_offset = 2,
  fuseprim_at_runtime_both = 3
} fuseprim_at_runtime_t;

typedef FUSEPRIM_ENUM{
  fuseprim_scratchpad_mode_library = 0,
  fuseprim_scratchpad_mode_user = 1 /* pass FUSEPRIM_ARG_SCRATCHPAD, one per concurrent execution */
} fuseprim_scratchpad_mode_t;

typedef FUSEPRIM_ENUM{
  fuseprim_math_mode_strict = 0, /* f32 is f32 */
  fuseprim_math_mode_tf32 = 1    /* products may round f32 inputs to 10 bits of mantissa */
} fuseprim_math_mode_t;

typedef FUSEPRIM_ENUM{
  fuseprim_nan_mode_propagate = 0, /* as NumPy */
  fuseprim_nan_mode_any = 1        /* the result for a NaN is unspecified */
} fuseprim_nan_mode_t;

typedef FUSEPRIM_ENUM{
  fuseprim_tuning_mode_heuristic = 0, /* choose by estimate, and compile for other sizes too */
  fuseprim_tuning_mode_measure = 1,   /* time the candidates at creation and remember the winner on disk */
  fuseprim_tuning_mode_specialize = 2 /* choose by estimate, for these sizes alone */
} fuseprim_tuning_mode_t;

/* ---- Handles --------------------------------------------------------------------------------------- */

#define FUSEPRIM_HANDLE(name)                          \
  typedef struct fuseprim_##name* fuseprim_##name##_t; \
  typedef const struct fuseprim_##name* const_fuseprim_##name##_t

FUSEPRIM_HANDLE(engine);
FUSEPRIM_HANDLE(stream);
FUSEPRIM_HANDLE(memory_desc);
FUSEPRIM_HANDLE(memory);
FUSEPRIM_HANDLE(post_ops);
FUSEPRIM_HANDLE(primitive_attr);
FUSEPRIM_HANDLE(primitive_desc);
FUSEPRIM_HANDLE(primitive);

#undef FUSEPRIM_HANDLE

/* ---- Engines --------------------------------------------------------------------------------------- */

/* Set struct_size to sizeof the struct and every other field to 0, then change what you need. */
typedef struct {
  size_t struct_size;
  int32_t device_index; /* the CUDA device; 0 for the CPU */
  int32_t max_threads;  /* the CPU engine's thread limit; 0 follows OpenMP */
} fuseprim_engine_options_t;

/* Succeeds with a count of 0 when the kind is unavailable; fuseprim_engine_create then says why. */
FUSEPRIM_API fuseprim_status_t fuseprim_engine_get_count(fuseprim_engine_kind_t kind, int* count);
/* options may be null. */
FUSEPRIM_API fuseprim_status_t fuseprim_engine_create(fuseprim_engine_t* engine, fuseprim_engine_kind_t kind,
                                                      const fuseprim_engine_options_t* options);
FUSEPRIM_API fuseprim_status_t fuseprim_engine_destroy(fuseprim_engine_t engine);
FUSEPRIM_API fuseprim_status_t fuseprim_engine_get_kind(const_fuseprim_engine_t engine,
                                                        fuseprim_engine_kind_t* kind);
FUSEPRIM_API fuseprim_status_t fuseprim_engine_get_device_index(const_fuseprim_engine_t engine, int* index);
/* How many threads a CPU primitive plans for if the calling thread creates it now. 0 on CUDA. */
FUSEPRIM_API fuseprim_status_t fuseprim_engine_get_thread_count(const_fuseprim_engine_t engine, int* count);
/* One line on the device and the vendor libraries behind the engine. */
FUSEPRIM_API fuseprim_status_t fuseprim_engine_get_description(const_fuseprim_engine_t engine,
                                                               const char** description);

/* ---- Streams: one thread at a time may use a stream handle -------------------------------------------- */

/* On CUDA it is ordered with the legacy default stream, as one from cudaStreamCreate is. */
FUSEPRIM_API fuseprim_status_t fuseprim_stream_create(fuseprim_stream_t* stream,
                                                      const_fuseprim_engine_t engine);
/* native is a cudaStream_t (null is the legacy default stream), or null for a CPU engine. */
FUSEPRIM_API fuseprim_status_t fuseprim_stream_wrap(fuseprim_stream_t* stream, const_fuseprim_engine_t engine,
                                                    void* native);
FUSEPRIM_API fuseprim_status_t fuseprim_stream_destroy(fuseprim_stream_t stream);
FUSEPRIM_API fuseprim_status_t fuseprim_stream_get_native(const_fuseprim_stream_t stream, void** native);
FUSEPRIM_API fuseprim_status_t fuseprim_stream_wait(fuseprim_stream_t stream);

/* ---- Memory descriptors ---------------------------------------------------------------------------- */

/* Strides are in elements; null means dense row-major. */
FUSEPRIM_API fuseprim_status_t fuseprim_memory_desc_create(fuseprim_memory_desc_t* desc, int ndims,
                                                           const fuseprim_dim_t* dims,
                                                           fuseprim_data_type_t data_type,
                                                           const fuseprim_dim_t* strides);
/* Row-major, with rows of the last dimension pitch_bytes apart, as cudaMallocPitch lays them out. */
FUSEPRIM_API fuseprim_status_t fuseprim_memory_desc_create_pitched(fuseprim_memory_desc_t* desc, int ndims,
                                                                   const fuseprim_dim_t* dims,
                                                                   fuseprim_data_type_t data_type,
                                                                   size_t pitch_bytes);
/* For weights: query the layout that the primitive descriptor chose, and reorder into it once. That layout
 * differs between machines and releases, so do not save its bytes. */
FUSEPRIM_API fuseprim_status_t fuseprim_memory_desc_create_any(fuseprim_memory_desc_t* desc, int ndims,
                                                               const fuseprim_dim_t* dims,
                                                               fuseprim_data_type_t data_type);
FUSEPRIM_API fuseprim_status_t fuseprim_memory_desc_clone(fuseprim_memory_desc_t* desc,
                                                          const_fuseprim_memory_desc_t existing);
FUSEPRIM_API fuseprim_status_t fuseprim_memory_desc_destroy(fuseprim_memory_desc_t desc);
FUSEPRIM_API fuseprim_status_t fuseprim_memory_desc_get_dims(const_fuseprim_memory_desc_t desc, int* ndims,
                                                             const fuseprim_dim_t** dims);
FUSEPRIM_API fuseprim_status_t fuseprim_memory_desc_get_data_type(const_fuseprim_memory_desc_t desc,
                                                                  fuseprim_data_type_t* data_type);
FUSEPRIM_API fuseprim_status_t fuseprim_memory_desc_get_layout(const_fuseprim_memory_desc_t desc,
                                                               fuseprim_layout_t* layout);
/* Fails unless the layout is strided. */
FUSEPRIM_API fuseprim_status_t fuseprim_memory_desc_get_strides(const_fuseprim_memory_desc_t desc,
                                                                const fuseprim_dim_t** strides);
/* The bytes from the tensor's lowest address to its highest. Fails for the layout any. */
FUSEPRIM_API fuseprim_status_t fuseprim_memory_desc_get_size(const_fuseprim_memory_desc_t desc, size_t* size);
/* Strides that address nothing, such as that of a size-1 dimension, are not compared. */
FUSEPRIM_API fuseprim_status_t fuseprim_memory_desc_equal(const_fuseprim_memory_desc_t left,
                                                          const_fuseprim_memory_desc_t right, int* equal);

/* ---- Memory: its address is that of element (0, ..., 0) ----------------------------------------------- */

/* Allocates uninitialized memory, whose lowest address is aligned to 256 bytes. */
FUSEPRIM_API fuseprim_status_t fuseprim_memory_create(fuseprim_memory_t* memory,
                                                      const_fuseprim_engine_t engine,
                                                      const_fuseprim_memory_desc_t desc);
/* The caller keeps the storage alive while work uses it. address may be null, to be set later. */
FUSEPRIM_API fuseprim_status_t fuseprim_memory_wrap(fuseprim_memory_t* memory, const_fuseprim_engine_t engine,
                                                    const_fuseprim_memory_desc_t desc, void* address);
/* A view byte_offset bytes after parent's address. It must lie within parent, and keeps its storage alive. */
FUSEPRIM_API fuseprim_status_t fuseprim_memory_create_view(fuseprim_memory_t* memory,
                                                           const_fuseprim_memory_t parent,
                                                           const_fuseprim_memory_desc_t desc,
                                                           int64_t byte_offset);
FUSEPRIM_API fuseprim_status_t fuseprim_memory_destroy(fuseprim_memory_t memory);
FUSEPRIM_API fuseprim_status_t fuseprim_memory_get_desc(const_fuseprim_memory_t memory,
                                                        const_fuseprim_memory_desc_t* desc);
FUSEPRIM_API fuseprim_status_t fuseprim_memory_get_address(const_fuseprim_memory_t memory, void** address);
/* Points the memory at the caller's storage. */
FUSEPRIM_API fuseprim_status_t fuseprim_memory_set_address(fuseprim_memory_t memory, void* address);
/* Copy all bytes from the lowest address up, padding included, after the stream's earlier work, and wait.
 * size must be the descriptor's. */
FUSEPRIM_API fuseprim_status_t fuseprim_memory_write(const_fuseprim_memory_t memory, fuseprim_stream_t stream,
                                                     const void* host, size_t size);
FUSEPRIM_API fuseprim_status_t fuseprim_memory_read(const_fuseprim_memory_t memory, fuseprim_stream_t stream,
                                                    void* host, size_t size);

/* ---- Post-ops: steps applied in order to the result t ------------------------------------------------- */

FUSEPRIM_API fuseprim_status_t fuseprim_post_ops_create(fuseprim_post_ops_t* post_ops);
FUSEPRIM_API fuseprim_status_t fuseprim_post_ops_clone(fuseprim_post_ops_t* post_ops,
                                                       const_fuseprim_post_ops_t existing);
FUSEPRIM_API fuseprim_status_t fuseprim_post_ops_destroy(fuseprim_post_ops_t post_ops);
FUSEPRIM_API fuseprim_status_t fuseprim_post_ops_get_count(const_fuseprim_post_ops_t post_ops, int* count);
FUSEPRIM_API fuseprim_status_t fuseprim_post_ops_get_kind(const_fuseprim_post_ops_t post_ops, int index,
                                                          fuseprim_post_op_kind_t* kind);

/* t + scale (old dst - zero_point). With scale 0, dst is not read. */
FUSEPRIM_API fuseprim_status_t fuseprim_post_ops_append_sum(fuseprim_post_ops_t post_ops, double scale,
                                                            int32_t zero_point);
FUSEPRIM_API fuseprim_status_t fuseprim_post_ops_append_eltwise(fuseprim_post_ops_t post_ops,
                                                                fuseprim_eltwise_alg_t alg, double alpha,
                                                                double beta);
/* t f'(operand), where the operand is the forward pass's src or dst. */
FUSEPRIM_API fuseprim_status_t fuseprim_post_ops_append_eltwise_backward(
    fuseprim_post_ops_t post_ops, fuseprim_eltwise_alg_t alg, double alpha, double beta,
    fuseprim_gradient_source_t source, const_fuseprim_memory_desc_t operand);
FUSEPRIM_API fuseprim_status_t fuseprim_post_ops_append_binary(fuseprim_post_ops_t post_ops,
                                                               fuseprim_binary_alg_t alg,
                                                               fuseprim_operand_order_t order,
                                                               const_fuseprim_memory_desc_t operand);
FUSEPRIM_API fuseprim_status_t fuseprim_post_ops_append_binary_scalar(fuseprim_post_ops_t post_ops,
                                                                      fuseprim_binary_alg_t alg,
                                                                      fuseprim_operand_order_t order,
                                                                      double operand);
/* condition ? t : operand. The condition is bool, s8 or u8. */
FUSEPRIM_API fuseprim_status_t fuseprim_post_ops_append_select(fuseprim_post_ops_t post_ops,
                                                               const_fuseprim_memory_desc_t condition,
                                                               const_fuseprim_memory_desc_t operand);

/* t as if it were stored in this type and read again. The type counts like a tensor's in choosing t's. */
FUSEPRIM_API fuseprim_status_t fuseprim_post_ops_append_round(fuseprim_post_ops_t post_ops,
                                                              fuseprim_data_type_t data_type);
/* Writes t to FUSEPRIM_ARG_POST_OP(index), which has dst's dims; t goes on unrounded. */
FUSEPRIM_API fuseprim_status_t fuseprim_post_ops_append_store(fuseprim_post_ops_t post_ops,
                                                              const_fuseprim_memory_desc_t output);
/* Reduces t into FUSEPRIM_ARG_POST_OP(index), along the axes where that broadcasts to dst; t goes on. */
FUSEPRIM_API fuseprim_status_t fuseprim_post_ops_append_reduce(fuseprim_post_ops_t post_ops,
                                                               fuseprim_reduction_alg_t alg,
                                                               const_fuseprim_memory_desc_t output);
/* 0 with probability p, or else t / (1 - p). The seed, the offset and the element's row-major index decide.
 */
FUSEPRIM_API fuseprim_status_t fuseprim_post_ops_append_dropout(fuseprim_post_ops_t post_ops, double p,
                                                                int64_t seed, int64_t offset,
                                                                fuseprim_at_runtime_t at_runtime);
/* t as it was before the earlier post-op `step`, so that a chain can branch into several results. */
FUSEPRIM_API fuseprim_status_t fuseprim_post_ops_append_restore(fuseprim_post_ops_t post_ops, int step);

/* Each fails when post-op `index` is of another kind. Any output pointer may be null. */
FUSEPRIM_API fuseprim_status_t fuseprim_post_ops_get_sum(const_fuseprim_post_ops_t post_ops, int index,
                                                         double* scale, int32_t* zero_point);
FUSEPRIM_API fuseprim_status_t fuseprim_post_ops_get_eltwise(const_fuseprim_post_ops_t post_ops, int index,
                                                             fuseprim_eltwise_alg_t* alg, double* alpha,
                                                             double* beta);
FUSEPRIM_API fuseprim_status_t fuseprim_post_ops_get_eltwise_backward(const_fuseprim_post_ops_t post_ops,
                                                                      int index, fuseprim_eltwise_alg_t* alg,
                                                                      double* alpha, double* beta,
                                                                      fuseprim_gradient_source_t* source,
                                                                      const_fuseprim_memory_desc_t* operand);
FUSEPRIM_API fuseprim_status_t fuseprim_post_ops_get_binary(const_fuseprim_post_ops_t post_ops, int index,
                                                            fuseprim_binary_alg_t* alg,
                                                            fuseprim_operand_order_t* order,
                                                            const_fuseprim_memory_desc_t* operand);
FUSEPRIM_API fuseprim_status_t fuseprim_post_ops_get_binary_scalar(const_fuseprim_post_ops_t post_ops,
                                                                   int index, fuseprim_binary_alg_t* alg,
                                                                   fuseprim_operand_order_t* order,
                                                                   double* operand);
FUSEPRIM_API fuseprim_status_t fuseprim_post_ops_get_select(const_fuseprim_post_ops_t post_ops, int index,
                                                            const_fuseprim_memory_desc_t* condition,
                                                            const_fuseprim_memory_desc_t* operand);
FUSEPRIM_API fuseprim_status_t fuseprim_post_ops_get_round(const_fuseprim_post_ops_t post_ops, int index,
                                                           fuseprim_data_type_t* data_type);
FUSEPRIM_API fuseprim_status_t fuseprim_post_ops_get_store(const_fuseprim_post_ops_t post_ops, int index,
                                                           const_fuseprim_memory_desc_t* output);
FUSEPRIM_API fuseprim_status_t fuseprim_post_ops_get_reduce(const_fuseprim_post_ops_t post_ops, int index,
                                                            fuseprim_reduction_alg_t* alg,
                                                            const_fuseprim_memory_desc_t* output);
FUSEPRIM_API fuseprim_status_t fuseprim_post_ops_get_dropout(const_fuseprim_post_ops_t post_ops, int index,
                                                             double* p, int64_t* seed, int64_t* offset,
                                                             fuseprim_at_runtime_t* at_runtime);
FUSEPRIM_API fuseprim_status_t fuseprim_post_ops_get_restore(const_fuseprim_post_ops_t post_ops, int index,
                                                             int* step);

/* ---- Attributes: setters copy; getters read a null attribute as the defaults -------------------------- */

FUSEPRIM_API fuseprim_status_t fuseprim_primitive_attr_create(fuseprim_primitive_attr_t* attr);
FUSEPRIM_API fuseprim_status_t fuseprim_primitive_attr_clone(fuseprim_primitive_attr_t* attr,
                                                             const_fuseprim_primitive_attr_t existing);
FUSEPRIM_API fuseprim_status_t fuseprim_primitive_attr_destroy(fuseprim_primitive_attr_t attr);

/* Bit i of mask gives each slice along dst's dimension i its own scale. Scales are row-major over the
 * masked dimensions. count is checked when a primitive descriptor is created. */
FUSEPRIM_API fuseprim_status_t fuseprim_primitive_attr_set_output_scales(fuseprim_primitive_attr_t attr,
                                                                         fuseprim_dim_t count, int mask,
                                                                         const float* scales);
/* The scales come with each execution, as FUSEPRIM_ARG_OUTPUT_SCALES. They read back as count 0. */
FUSEPRIM_API fuseprim_status_t
fuseprim_primitive_attr_set_runtime_output_scales(fuseprim_primitive_attr_t attr, int mask);
FUSEPRIM_API fuseprim_status_t fuseprim_primitive_attr_get_output_scales(const_fuseprim_primitive_attr_t attr,
                                                                         fuseprim_dim_t* count, int* mask,
                                                                         const float** scales);

/* Input arg is multiplied by FUSEPRIM_ARG_SCALES(arg). mask is over that input's own dimensions; -1, the
 * default, means no scales. */
FUSEPRIM_API fuseprim_status_t fuseprim_primitive_attr_set_input_scales(fuseprim_primitive_attr_t attr,
                                                                        int arg, int mask);
FUSEPRIM_API fuseprim_status_t fuseprim_primitive_attr_get_input_scales(const_fuseprim_primitive_attr_t attr,
                                                                        int arg, int* mask);
/* FUSEPRIM_ARG_ZERO_POINT(arg) is subtracted from integer input arg, or added before an integer output is
 * stored. They are dense s32, with a mask as for scales; -1, the default, means none. */
FUSEPRIM_API fuseprim_status_t fuseprim_primitive_attr_set_zero_points(fuseprim_primitive_attr_t attr,
                                                                       int arg, int mask);
FUSEPRIM_API fuseprim_status_t fuseprim_primitive_attr_get_zero_points(const_fuseprim_primitive_attr_t attr,
                                                                       int arg, int* mask);

/* The general form of both: the values of arg are (element - zero point) * scale, and each block of `groups`
 * elements has its own. groups is aligned with arg's dims at the right, and counts as 1 where it is absent;
 * the last block along an axis may be partial. scales and zero_points have any strides, and broadcast to
 * ceil(dims / groups). Either may be null. It replaces what was set for arg before. */
FUSEPRIM_API fuseprim_status_t fuseprim_primitive_attr_set_quantization(
    fuseprim_primitive_attr_t attr, int arg, const_fuseprim_memory_desc_t scales,
    const_fuseprim_memory_desc_t zero_points, int group_count, const fuseprim_dim_t* groups);
/* Any output pointer may be null. What was set by a mask reads back as null. */
FUSEPRIM_API fuseprim_status_t fuseprim_primitive_attr_get_quantization(
    const_fuseprim_primitive_attr_t attr, int arg, const_fuseprim_memory_desc_t* scales,
    const_fuseprim_memory_desc_t* zero_points, int* group_count, const fuseprim_dim_t** groups);
/* The same for the main output, whose scales and zero points the primitive computes from each block's values,
 * and writes. Without zero_points the quantization is symmetric. Null scales turn it off. */
FUSEPRIM_API fuseprim_status_t fuseprim_primitive_attr_set_computed_quantization(
    fuseprim_primitive_attr_t attr, const_fuseprim_memory_desc_t scales,
    const_fuseprim_memory_desc_t zero_points, int group_count, const fuseprim_dim_t* groups);
FUSEPRIM_API fuseprim_status_t fuseprim_primitive_attr_get_computed_quantization(
    const_fuseprim_primitive_attr_t attr, const_fuseprim_memory_desc_t* scales,
    const_fuseprim_memory_desc_t* zero_points, int* group_count, const fuseprim_dim_t** groups);

FUSEPRIM_API fuseprim_status_t fuseprim_primitive_attr_set_post_ops(fuseprim_primitive_attr_t attr,
                                                                    const_fuseprim_post_ops_t post_ops);
FUSEPRIM_API fuseprim_status_t fuseprim_primitive_attr_get_post_ops(const_fuseprim_primitive_attr_t attr,
                                                                    const_fuseprim_post_ops_t* post_ops);
/* A chain on the SRC of a softmax, normalization or reduction, or on the DIFF_DST of their gradients. It has
 * no sum. Its arguments are FUSEPRIM_ARG_PRE_OP(index) and FUSEPRIM_ARG_PRE_OP_CONDITION(index). */
FUSEPRIM_API fuseprim_status_t fuseprim_primitive_attr_set_pre_ops(fuseprim_primitive_attr_t attr,
                                                                   const_fuseprim_post_ops_t pre_ops);
FUSEPRIM_API fuseprim_status_t fuseprim_primitive_attr_get_pre_ops(const_fuseprim_primitive_attr_t attr,
                                                                   const_fuseprim_post_ops_t* pre_ops);
FUSEPRIM_API fuseprim_status_t fuseprim_primitive_attr_set_scratchpad_mode(fuseprim_primitive_attr_t attr,
                                                                           fuseprim_scratchpad_mode_t mode);
FUSEPRIM_API fuseprim_status_t fuseprim_primitive_attr_get_scratchpad_mode(
    const_fuseprim_primitive_attr_t attr, fuseprim_scratchpad_mode_t* mode);
FUSEPRIM_API fuseprim_status_t fuseprim_primitive_attr_set_math_mode(fuseprim_primitive_attr_t attr,
                                                                     fuseprim_math_mode_t mode);
FUSEPRIM_API fuseprim_status_t fuseprim_primitive_attr_get_math_mode(const_fuseprim_primitive_attr_t attr,
                                                                     fuseprim_math_mode_t* mode);
FUSEPRIM_API fuseprim_status_t fuseprim_primitive_attr_set_nan_mode(fuseprim_primitive_attr_t attr,
                                                                    fuseprim_nan_mode_t mode);
FUSEPRIM_API fuseprim_status_t fuseprim_primitive_attr_get_nan_mode(const_fuseprim_primitive_attr_t attr,
                                                                    fuseprim_nan_mode_t* mode);
FUSEPRIM_API fuseprim_status_t fuseprim_primitive_attr_set_tuning_mode(fuseprim_primitive_attr_t attr,
                                                                       fuseprim_tuning_mode_t mode);
FUSEPRIM_API fuseprim_status_t fuseprim_primitive_attr_get_tuning_mode(const_fuseprim_primitive_attr_t attr,
                                                                       fuseprim_tuning_mode_t* mode);
/* Promises that every address, those of scales, zero points and the scratchpad aside, is a multiple of
 * bytes: a power of two up to 256. Execution checks it. 0, the default, promises only the scalar's. */
FUSEPRIM_API fuseprim_status_t fuseprim_primitive_attr_set_pointer_alignment(fuseprim_primitive_attr_t attr,
                                                                             size_t bytes);
FUSEPRIM_API fuseprim_status_t
fuseprim_primitive_attr_get_pointer_alignment(const_fuseprim_primitive_attr_t attr, size_t* bytes);
/* For tests and benchmarks: only the named implementation is tried, and creation is unimplemented if it
 * declines. Null or "" lets the library choose. The names may change between releases. */
FUSEPRIM_API fuseprim_status_t fuseprim_primitive_attr_set_implementation(fuseprim_primitive_attr_t attr,
                                                                          const char* name);
FUSEPRIM_API fuseprim_status_t
fuseprim_primitive_attr_get_implementation(const_fuseprim_primitive_attr_t attr, const char** name);

/* ---- Primitive descriptors: operations.h creates them ------------------------------------------------- */

FUSEPRIM_API fuseprim_status_t fuseprim_primitive_desc_destroy(fuseprim_primitive_desc_t desc);
/* The ids of the arguments that an execution needs. */
FUSEPRIM_API fuseprim_status_t fuseprim_primitive_desc_get_args(const_fuseprim_primitive_desc_t desc,
                                                                int* count, const int** args);
/* The layout of an argument. Scales by a mask are a dense f32 vector, and zero points an s32 vector, of rank
 * 0 if the mask is 0. The scratchpad is a u8 vector. */
FUSEPRIM_API fuseprim_status_t fuseprim_primitive_desc_get_memory_desc(
    const_fuseprim_primitive_desc_t desc, int arg, const_fuseprim_memory_desc_t* memory_desc);
/* The bytes to pass as FUSEPRIM_ARG_SCRATCHPAD, at any alignment. 0 in library mode. Always ask: it differs
 * between machines and releases. */
FUSEPRIM_API fuseprim_status_t
fuseprim_primitive_desc_get_scratchpad_size(const_fuseprim_primitive_desc_t desc, size_t* size);
FUSEPRIM_API fuseprim_status_t
fuseprim_primitive_desc_get_implementation(const_fuseprim_primitive_desc_t desc, const char** name);
/* For people to read: the problem, the implementation, its launches, and why earlier ones declined. */
FUSEPRIM_API fuseprim_status_t fuseprim_primitive_desc_get_plan(const_fuseprim_primitive_desc_t desc,
                                                                const char** plan);

/* ---- Primitives: any threads and streams may run one at once ------------------------------------------ */

typedef struct {
  int arg;
  const_fuseprim_memory_t memory;
} fuseprim_memory_arg_t;

typedef struct {
  int arg;
  const void* address; /* written through when the argument is an output */
} fuseprim_address_arg_t;

/* Compiles and loads what the plan needs. */
FUSEPRIM_API fuseprim_status_t fuseprim_primitive_create(fuseprim_primitive_t* primitive,
                                                         const_fuseprim_primitive_desc_t desc);
FUSEPRIM_API fuseprim_status_t fuseprim_primitive_destroy(fuseprim_primitive_t primitive);
FUSEPRIM_API fuseprim_status_t fuseprim_primitive_get_desc(const_fuseprim_primitive_t primitive,
                                                           const_fuseprim_primitive_desc_t* desc);
/* Each memory must have the layout of its argument. Dense scales, dense zero points and the scratchpad need
 * only be dense, with the right number of elements (or at least that many bytes). CUDA execution is queued on
 * the stream; CPU execution is over on return. */
FUSEPRIM_API fuseprim_status_t fuseprim_primitive_execute(const_fuseprim_primitive_t primitive,
                                                          fuseprim_stream_t stream, int count,
                                                          const fuseprim_memory_arg_t* args);
/* The same with bare addresses, whose layouts and sizes the caller vouches for. */
FUSEPRIM_API fuseprim_status_t fuseprim_primitive_execute_addresses(const_fuseprim_primitive_t primitive,
                                                                    fuseprim_stream_t stream, int count,
                                                                    const fuseprim_address_arg_t* args);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*) */

#endif
