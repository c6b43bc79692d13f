/* The primitives: their kinds, their arguments, and for each a function that creates its descriptor. Include
 * <fuseprim/fuseprim.h>, not this.
 *
 * attr may be null. It applies to the primitive's main output, which is the first named here, and never to
 * statistics, indices or further gradients. A params struct may be null too. Set its struct_size to sizeof
 * the struct and every other field to 0, which is the default, then change what you need. Do not name a
 * field called reserved: a later release may give it a use.
 */
#ifndef FUSEPRIM_OPERATIONS_H
#define FUSEPRIM_OPERATIONS_H

/* NOLINTBEGIN(modernize-*): this header is C99. */
#include <fuseprim/core.h>

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Kinds ------------------------------------------------------------------------------------------- */

typedef FUSEPRIM_ENUM{
  fuseprim_reorder = 1,
  fuseprim_fill = 2,
  fuseprim_concat = 3,
  fuseprim_eltwise = 4,
  fuseprim_eltwise_backward = 5,
  fuseprim_binary = 6,
  fuseprim_select = 7,
  fuseprim_reduction = 8,
  fuseprim_matmul = 9,
  fuseprim_convolution = 10,
  fuseprim_convolution_backward_data = 11,
  fuseprim_convolution_backward_weights = 12,
  fuseprim_pooling = 13,
  fuseprim_pooling_backward = 14,
  fuseprim_resampling = 15,
  fuseprim_resampling_backward = 16,
  fuseprim_softmax = 17,
  fuseprim_softmax_backward = 18,
  fuseprim_normalization = 19,
  fuseprim_normalization_backward = 20,
  fuseprim_attention = 21,
  fuseprim_attention_backward = 22,
  fuseprim_fft = 23,
  fuseprim_iota = 24,
  fuseprim_random = 25,
  fuseprim_pad = 26,
  fuseprim_gated_matmul = 27,
  fuseprim_gate_backward = 28,
  fuseprim_rotary = 29,
  fuseprim_rotary_backward = 30,
  fuseprim_gather = 31,
  fuseprim_gather_backward = 32,
  fuseprim_scatter = 33,
  fuseprim_scan = 34,
  fuseprim_scan_backward = 35,
  fuseprim_top_k = 36,
  fuseprim_cross_entropy = 37,
  fuseprim_cross_entropy_backward = 38,
  fuseprim_mask_summary = 39,
  fuseprim_grouped_matmul = 40,
  fuseprim_grouped_matmul_backward_weights = 41,
} fuseprim_primitive_kind_t;

FUSEPRIM_API fuseprim_status_t fuseprim_primitive_desc_get_kind(const_fuseprim_primitive_desc_t desc,
                                                                fuseprim_primitive_kind_t* kind);
/* The implementations of a primitive in the order that they are tried; *name is null past the last. */
FUSEPRIM_API fuseprim_status_t fuseprim_engine_get_implementation(const_fuseprim_engine_t engine,
                                                                  fuseprim_primitive_kind_t kind, int index,
                                                                  const char** name);

/* ---- Argument ids ---------------------------------------------------------------------------------- */

#define FUSEPRIM_ARG_SRC 1
#define FUSEPRIM_ARG_SRC_0 FUSEPRIM_ARG_SRC
#define FUSEPRIM_ARG_SRC_1 2
#define FUSEPRIM_ARG_CONDITION 3
#define FUSEPRIM_ARG_WEIGHTS 4
#define FUSEPRIM_ARG_BIAS 5
#define FUSEPRIM_ARG_DST 6
#define FUSEPRIM_ARG_DIFF_SRC 7
#define FUSEPRIM_ARG_DIFF_DST 8
#define FUSEPRIM_ARG_OUTPUT_SCALES 9
#define FUSEPRIM_ARG_SCRATCHPAD 10
#define FUSEPRIM_ARG_DIFF_WEIGHTS 11
#define FUSEPRIM_ARG_DIFF_BIAS 12
#define FUSEPRIM_ARG_INDICES 13
#define FUSEPRIM_ARG_MEAN 14
#define FUSEPRIM_ARG_VARIANCE 15
#define FUSEPRIM_ARG_QUERY 16
#define FUSEPRIM_ARG_KEY 17
#define FUSEPRIM_ARG_VALUE 18
#define FUSEPRIM_ARG_MASK 19
#define FUSEPRIM_ARG_KEY_LENGTHS 20
#define FUSEPRIM_ARG_LOG_SUM_EXP 21
#define FUSEPRIM_ARG_DIFF_QUERY 22
#define FUSEPRIM_ARG_DIFF_KEY 23
#define FUSEPRIM_ARG_DIFF_VALUE 24
#define FUSEPRIM_ARG_WINDOW 25
#define FUSEPRIM_ARG_UP_WEIGHTS 26
#define FUSEPRIM_ARG_UP_BIAS 27
#define FUSEPRIM_ARG_GATE 28
#define FUSEPRIM_ARG_UP 29
#define FUSEPRIM_ARG_DIFF_GATE 30
#define FUSEPRIM_ARG_DIFF_UP 31
#define FUSEPRIM_ARG_COS 32
#define FUSEPRIM_ARG_SIN 33
#define FUSEPRIM_ARG_LABELS 34
#define FUSEPRIM_ARG_SLOPES 35
#define FUSEPRIM_ARG_SINKS 36
#define FUSEPRIM_ARG_QUERY_ENDS 37
#define FUSEPRIM_ARG_KEY_ENDS 38
#define FUSEPRIM_ARG_PAGE_TABLE 39
#define FUSEPRIM_ARG_MASK_SUMMARY 40
#define FUSEPRIM_ARG_DIFF_MASK 41
#define FUSEPRIM_ARG_DIFF_SLOPES 42
#define FUSEPRIM_ARG_DIFF_SINKS 43
#define FUSEPRIM_ARG_ENDS 44
/* The operand of post-op `index`, and the condition of a select post-op. */
#define FUSEPRIM_ARG_POST_OP(index) (0x1000 + (index))
#define FUSEPRIM_ARG_POST_OP_CONDITION(index) (0x2000 + (index))
#define FUSEPRIM_ARG_PRE_OP(index) (0x3000 + (index))
#define FUSEPRIM_ARG_PRE_OP_CONDITION(index) (0x4000 + (index))
/* Source `index` of a concat. */
#define FUSEPRIM_ARG_MULTIPLE_SRC(index) (0x10000 + (index))
/* The scales, and the zero points, of another argument. */
#define FUSEPRIM_ARG_SCALES(arg) (0x100000 | (arg))
#define FUSEPRIM_ARG_ZERO_POINT(arg) (0x200000 | (arg))
/* The s64 run-time seed and offset of a dropout's POST_OP or PRE_OP, or of the DST of a random fill or of
 * attention. */
#define FUSEPRIM_ARG_SEED(arg) (0x400000 | (arg))
#define FUSEPRIM_ARG_OFFSET(arg) (0x800000 | (arg))

/* ---- Maps, reductions and products ------------------------------------------------------------------- */

/* DST = SRC, of equal dims. */
FUSEPRIM_API fuseprim_status_t fuseprim_reorder_primitive_desc_create(fuseprim_primitive_desc_t* desc,
                                                                      const_fuseprim_engine_t engine,
                                                                      const_fuseprim_memory_desc_t src,
                                                                      const_fuseprim_memory_desc_t dst,
                                                                      const_fuseprim_primitive_attr_t attr);
/* DST = value. */
FUSEPRIM_API fuseprim_status_t fuseprim_fill_primitive_desc_create(fuseprim_primitive_desc_t* desc,
                                                                   const_fuseprim_engine_t engine,
                                                                   double value,
                                                                   const_fuseprim_memory_desc_t dst,
                                                                   const_fuseprim_primitive_attr_t attr);
/* DST = SRC, one element in the engine's memory that is read at execution. */
FUSEPRIM_API fuseprim_status_t fuseprim_fill_from_memory_primitive_desc_create(
    fuseprim_primitive_desc_t* desc, const_fuseprim_engine_t engine, const_fuseprim_memory_desc_t src,
    const_fuseprim_memory_desc_t dst, const_fuseprim_primitive_attr_t attr);
/* DST = MULTIPLE_SRC(0), ..., MULTIPLE_SRC(count - 1), joined along axis; a negative axis counts from the
 * end. */
FUSEPRIM_API fuseprim_status_t fuseprim_concat_primitive_desc_create(fuseprim_primitive_desc_t* desc,
                                                                     const_fuseprim_engine_t engine, int axis,
                                                                     int count,
                                                                     const const_fuseprim_memory_desc_t* srcs,
                                                                     const_fuseprim_memory_desc_t dst,
                                                                     const_fuseprim_primitive_attr_t attr);
/* DST = f(SRC). */
FUSEPRIM_API fuseprim_status_t fuseprim_eltwise_primitive_desc_create(
    fuseprim_primitive_desc_t* desc, const_fuseprim_engine_t engine, fuseprim_eltwise_alg_t alg, double alpha,
    double beta, const_fuseprim_memory_desc_t src, const_fuseprim_memory_desc_t dst,
    const_fuseprim_primitive_attr_t attr);
/* DIFF_SRC = DIFF_DST f'(x). `forward` describes the argument SRC or DST, as source says. */
FUSEPRIM_API fuseprim_status_t fuseprim_eltwise_backward_primitive_desc_create(
    fuseprim_primitive_desc_t* desc, const_fuseprim_engine_t engine, fuseprim_eltwise_alg_t alg, double alpha,
    double beta, fuseprim_gradient_source_t source, const_fuseprim_memory_desc_t forward,
    const_fuseprim_memory_desc_t diff_dst, const_fuseprim_memory_desc_t diff_src,
    const_fuseprim_primitive_attr_t attr);
/* DST = alg(SRC_0, SRC_1), which broadcast together to dst's dims. */
FUSEPRIM_API fuseprim_status_t fuseprim_binary_primitive_desc_create(
    fuseprim_primitive_desc_t* desc, const_fuseprim_engine_t engine, fuseprim_binary_alg_t alg,
    const_fuseprim_memory_desc_t src0, const_fuseprim_memory_desc_t src1, const_fuseprim_memory_desc_t dst,
    const_fuseprim_primitive_attr_t attr);
/* DST = CONDITION ? SRC_0 : SRC_1, which broadcast together to dst's dims. */
FUSEPRIM_API fuseprim_status_t fuseprim_select_primitive_desc_create(
    fuseprim_primitive_desc_t* desc, const_fuseprim_engine_t engine, const_fuseprim_memory_desc_t condition,
    const_fuseprim_memory_desc_t src0, const_fuseprim_memory_desc_t src1, const_fuseprim_memory_desc_t dst,
    const_fuseprim_primitive_attr_t attr);
/* DST = SRC reduced over the dimensions whose bits are set in axis_mask. dst either keeps them all, with
 * size 1, or drops them all. */
FUSEPRIM_API fuseprim_status_t fuseprim_reduction_primitive_desc_create(
    fuseprim_primitive_desc_t* desc, const_fuseprim_engine_t engine, fuseprim_reduction_alg_t alg,
    int axis_mask, const_fuseprim_memory_desc_t src, const_fuseprim_memory_desc_t dst,
    const_fuseprim_primitive_attr_t attr);
/* DST = SRC [..., M, K] x WEIGHTS [..., K, N] + BIAS, with NumPy's rules for vectors and batches. */
FUSEPRIM_API fuseprim_status_t fuseprim_matmul_primitive_desc_create(
    fuseprim_primitive_desc_t* desc, const_fuseprim_engine_t engine, const_fuseprim_memory_desc_t src,
    const_fuseprim_memory_desc_t weights, const_fuseprim_memory_desc_t bias /* or null */,
    const_fuseprim_memory_desc_t dst, const_fuseprim_primitive_attr_t attr);

/* ---- Generated values and padding -------------------------------------------------------------------- */

/* DST = start + step i, where i counts along axis; a negative axis counts from the end. */
FUSEPRIM_API fuseprim_status_t fuseprim_iota_primitive_desc_create(fuseprim_primitive_desc_t* desc,
                                                                   const_fuseprim_engine_t engine, int axis,
                                                                   double start, double step,
                                                                   const_fuseprim_memory_desc_t dst,
                                                                   const_fuseprim_primitive_attr_t attr);

typedef FUSEPRIM_ENUM{
  fuseprim_distribution_uniform = 1, /* from a up to b */
  fuseprim_distribution_normal = 2   /* with the mean a and the standard deviation b */
} fuseprim_distribution_t;

/* DST = random numbers from dropout's generator. */
FUSEPRIM_API fuseprim_status_t fuseprim_random_primitive_desc_create(
    fuseprim_primitive_desc_t* desc, const_fuseprim_engine_t engine, fuseprim_distribution_t distribution,
    double a, double b, int64_t seed, int64_t offset, fuseprim_at_runtime_t at_runtime,
    const_fuseprim_memory_desc_t dst, const_fuseprim_primitive_attr_t attr);

/* After each: how it pads 1 2 3 by two on either side. */
typedef FUSEPRIM_ENUM{
  fuseprim_pad_constant = 1,  /* v v 1 2 3 v v */
  fuseprim_pad_edge = 2,      /* 1 1 1 2 3 3 3 */
  fuseprim_pad_reflect = 3,   /* 3 2 1 2 3 2 1 */
  fuseprim_pad_symmetric = 4, /* 2 1 1 2 3 3 2 */
  fuseprim_pad_wrap = 5       /* 2 3 1 2 3 1 2 */
} fuseprim_pad_alg_t;

typedef struct {
  size_t struct_size;
  int32_t reserved;
  int32_t axis_count;                       /* that of src's axes, or 0 for no padding in front */
  fuseprim_dim_t begin[FUSEPRIM_MAX_NDIMS]; /* in front of each axis; dst's dims tell the rest */
} fuseprim_pad_params_t;

/* DST = SRC with padding around it. Negative padding crops. */
FUSEPRIM_API fuseprim_status_t fuseprim_pad_primitive_desc_create(
    fuseprim_primitive_desc_t* desc, const_fuseprim_engine_t engine, fuseprim_pad_alg_t alg, double value,
    const fuseprim_pad_params_t* params, const_fuseprim_memory_desc_t src, const_fuseprim_memory_desc_t dst,
    const_fuseprim_primitive_attr_t attr);

/* ---- Products by groups of rows, for mixtures of experts --------------------------------------------- */

/* DST [M, N] = SRC [M, K] x WEIGHTS [E, K, N] + BIAS [E, N], where group e has the rows from ENDS[e - 1] to
 * before ENDS[e]. Rows past the last end are an empty sum, with no bias. With INDICES [M], SRC has any number
 * of rows, and row m takes its row INDICES[m]. With transposed weights, this is also SRC's gradient. */
FUSEPRIM_API fuseprim_status_t fuseprim_grouped_matmul_primitive_desc_create(
    fuseprim_primitive_desc_t* desc, const_fuseprim_engine_t engine, const_fuseprim_memory_desc_t src,
    const_fuseprim_memory_desc_t weights, const_fuseprim_memory_desc_t ends,
    const_fuseprim_memory_desc_t indices /* or null */, const_fuseprim_memory_desc_t bias /* or null */,
    const_fuseprim_memory_desc_t dst, const_fuseprim_primitive_attr_t attr);
/* DIFF_WEIGHTS [E, K, N] and DIFF_BIAS [E, N], from the rows of each group. */
FUSEPRIM_API fuseprim_status_t fuseprim_grouped_matmul_backward_weights_primitive_desc_create(
    fuseprim_primitive_desc_t* desc, const_fuseprim_engine_t engine, const_fuseprim_memory_desc_t src,
    const_fuseprim_memory_desc_t diff_dst, const_fuseprim_memory_desc_t ends,
    const_fuseprim_memory_desc_t indices /* or null */, const_fuseprim_memory_desc_t diff_weights,
    const_fuseprim_memory_desc_t diff_bias /* or null */, const_fuseprim_primitive_attr_t attr);

/* ---- Gates and rotary embeddings --------------------------------------------------------------------- */

/* DST = f(GATE) UP, where GATE = SRC x WEIGHTS + BIAS and UP = SRC x UP_WEIGHTS + UP_BIAS are matmuls whose
 * weights have the same dims and type. GATE and UP are written for the gradient, unless they are null. */
FUSEPRIM_API fuseprim_status_t fuseprim_gated_matmul_primitive_desc_create(
    fuseprim_primitive_desc_t* desc, const_fuseprim_engine_t engine, fuseprim_eltwise_alg_t alg, double alpha,
    double beta, const_fuseprim_memory_desc_t src, const_fuseprim_memory_desc_t weights,
    const_fuseprim_memory_desc_t up_weights, const_fuseprim_memory_desc_t bias /* or null */,
    const_fuseprim_memory_desc_t up_bias /* or null */, const_fuseprim_memory_desc_t dst,
    const_fuseprim_memory_desc_t gate /* or null */, const_fuseprim_memory_desc_t up /* or null */,
    const_fuseprim_primitive_attr_t attr);
/* DIFF_GATE = DIFF_DST UP f'(GATE), and DIFF_UP = DIFF_DST f(GATE). */
FUSEPRIM_API fuseprim_status_t fuseprim_gate_backward_primitive_desc_create(
    fuseprim_primitive_desc_t* desc, const_fuseprim_engine_t engine, fuseprim_eltwise_alg_t alg, double alpha,
    double beta, const_fuseprim_memory_desc_t gate, const_fuseprim_memory_desc_t up,
    const_fuseprim_memory_desc_t diff_dst, const_fuseprim_memory_desc_t diff_gate,
    const_fuseprim_memory_desc_t diff_up, const_fuseprim_primitive_attr_t attr);

/* Which elements of a last axis of 2 n make pair i. */
typedef FUSEPRIM_ENUM{
  fuseprim_pairing_halves = 0,     /* i and n + i */
  fuseprim_pairing_interleaved = 1 /* 2 i and 2 i + 1 */
} fuseprim_pairing_t;

/* Each pair (x, y) of SRC becomes (x COS - y SIN, y COS + x SIN) in DST. The tables broadcast to [..., n]. */
FUSEPRIM_API fuseprim_status_t fuseprim_rotary_primitive_desc_create(
    fuseprim_primitive_desc_t* desc, const_fuseprim_engine_t engine, fuseprim_pairing_t pairing,
    const_fuseprim_memory_desc_t src, const_fuseprim_memory_desc_t cos, const_fuseprim_memory_desc_t sin,
    const_fuseprim_memory_desc_t dst, const_fuseprim_primitive_attr_t attr);
/* DIFF_SRC is DIFF_DST, rotated back. */
FUSEPRIM_API fuseprim_status_t fuseprim_rotary_backward_primitive_desc_create(
    fuseprim_primitive_desc_t* desc, const_fuseprim_engine_t engine, fuseprim_pairing_t pairing,
    const_fuseprim_memory_desc_t diff_dst, const_fuseprim_memory_desc_t cos, const_fuseprim_memory_desc_t sin,
    const_fuseprim_memory_desc_t diff_src, const_fuseprim_primitive_attr_t attr);

/* ---- Convolution ------------------------------------------------------------------------------------- */

/* The arrays have an entry for each spatial dimension, outermost first. The rest are 0. */
typedef struct {
  size_t struct_size;
  fuseprim_dim_t groups;                               /* 0 is 1, or the G of weights that have that axis */
  fuseprim_dim_t strides[FUSEPRIM_MAX_SPATIAL_DIMS];   /* 0 is 1 */
  fuseprim_dim_t dilations[FUSEPRIM_MAX_SPATIAL_DIMS]; /* 0 is 1, which is dense */
  fuseprim_dim_t padding_begin[FUSEPRIM_MAX_SPATIAL_DIMS];
  fuseprim_dim_t padding_end[FUSEPRIM_MAX_SPATIAL_DIMS];
  fuseprim_dim_t output_padding[FUSEPRIM_MAX_SPATIAL_DIMS]; /* lengthens a transposed convolution's dst */
  int32_t transposed;                                       /* 0 or 1 */
  int32_t reserved;
} fuseprim_convolution_params_t;

/* DST [N, OC, ...] = SRC [N, IC, ...] * WEIGHTS + BIAS [OC]. Weights are [OC, IC / G, kernel...] or
 * [G, OC / G, IC / G, kernel...], also when transposed. */
FUSEPRIM_API fuseprim_status_t fuseprim_convolution_primitive_desc_create(
    fuseprim_primitive_desc_t* desc, const_fuseprim_engine_t engine,
    const fuseprim_convolution_params_t* params, const_fuseprim_memory_desc_t src,
    const_fuseprim_memory_desc_t weights, const_fuseprim_memory_desc_t bias /* or null */,
    const_fuseprim_memory_desc_t dst, const_fuseprim_primitive_attr_t attr);
/* DIFF_SRC from WEIGHTS and DIFF_DST. params are those of the forward pass. */
FUSEPRIM_API fuseprim_status_t fuseprim_convolution_backward_data_primitive_desc_create(
    fuseprim_primitive_desc_t* desc, const_fuseprim_engine_t engine,
    const fuseprim_convolution_params_t* params, const_fuseprim_memory_desc_t weights,
    const_fuseprim_memory_desc_t diff_dst, const_fuseprim_memory_desc_t diff_src,
    const_fuseprim_primitive_attr_t attr);
/* DIFF_WEIGHTS, and DIFF_BIAS unless that is null, from SRC and DIFF_DST. */
FUSEPRIM_API fuseprim_status_t fuseprim_convolution_backward_weights_primitive_desc_create(
    fuseprim_primitive_desc_t* desc, const_fuseprim_engine_t engine,
    const fuseprim_convolution_params_t* params, const_fuseprim_memory_desc_t src,
    const_fuseprim_memory_desc_t diff_dst, const_fuseprim_memory_desc_t diff_weights,
    const_fuseprim_memory_desc_t diff_bias /* or null */, const_fuseprim_primitive_attr_t attr);

/* ---- Pooling ----------------------------------------------------------------------------------------- */

typedef FUSEPRIM_ENUM{
  fuseprim_pooling_max = 1,
  fuseprim_pooling_avg_exclude_padding = 2,
  fuseprim_pooling_avg_include_padding = 3 /* but not what ceil mode adds beyond the padding */
} fuseprim_pooling_alg_t;

/* The arrays have an entry for each spatial dimension, outermost first. The rest are 0. */
typedef struct {
  size_t struct_size;
  fuseprim_dim_t kernel[FUSEPRIM_MAX_SPATIAL_DIMS];    /* needed unless adaptive */
  fuseprim_dim_t strides[FUSEPRIM_MAX_SPATIAL_DIMS];   /* 0 is the kernel's size */
  fuseprim_dim_t dilations[FUSEPRIM_MAX_SPATIAL_DIMS]; /* 0 is 1, which is dense */
  fuseprim_dim_t padding_begin[FUSEPRIM_MAX_SPATIAL_DIMS];
  fuseprim_dim_t padding_end[FUSEPRIM_MAX_SPATIAL_DIMS];
  int32_t ceil_mode; /* 0 or 1: rounds dst's sizes up, if the last window starts before the end padding */
  int32_t adaptive;  /* 0 or 1: takes the windows from src's and dst's sizes, with all other fields 0 */
} fuseprim_pooling_params_t;

/* DST [N, C, ...] from windows of SRC. Max pooling also writes INDICES unless that is null: s64 or s32 with
 * dst's dims, each the maximum's row-major position in src's spatial dimensions, or -1 in bare padding. */
FUSEPRIM_API fuseprim_status_t fuseprim_pooling_primitive_desc_create(
    fuseprim_primitive_desc_t* desc, const_fuseprim_engine_t engine, fuseprim_pooling_alg_t alg,
    const fuseprim_pooling_params_t* params, const_fuseprim_memory_desc_t src,
    const_fuseprim_memory_desc_t dst, const_fuseprim_memory_desc_t indices /* or null */,
    const_fuseprim_primitive_attr_t attr);
/* DIFF_SRC from DIFF_DST. Max pooling reads INDICES; for an average that is null. */
FUSEPRIM_API fuseprim_status_t fuseprim_pooling_backward_primitive_desc_create(
    fuseprim_primitive_desc_t* desc, const_fuseprim_engine_t engine, fuseprim_pooling_alg_t alg,
    const fuseprim_pooling_params_t* params, const_fuseprim_memory_desc_t indices /* or null */,
    const_fuseprim_memory_desc_t diff_dst, const_fuseprim_memory_desc_t diff_src,
    const_fuseprim_primitive_attr_t attr);

/* ---- Resampling -------------------------------------------------------------------------------------- */

typedef FUSEPRIM_ENUM{ fuseprim_resampling_nearest = 1, fuseprim_resampling_linear = 2 } fuseprim_resampling_alg_t;

/* Where index i of dst lies in src, when their sizes are O and I, and the factor is f. */
typedef FUSEPRIM_ENUM{
  fuseprim_coordinates_half_pixel = 0,    /* (i + 0.5) / f - 0.5; nearest rounds halves up */
  fuseprim_coordinates_align_corners = 1, /* i (I - 1) / (O - 1); nearest rounds halves up */
  fuseprim_coordinates_asymmetric = 2     /* i / f; nearest rounds down */
} fuseprim_coordinates_t;

typedef struct {
  size_t struct_size;
  double factors[FUSEPRIM_MAX_SPATIAL_DIMS]; /* 0 is exactly O / I */
  fuseprim_coordinates_t coordinates;
  int32_t reserved;
} fuseprim_resampling_params_t;

/* DST [N, C, ...] is SRC at other spatial sizes. */
FUSEPRIM_API fuseprim_status_t fuseprim_resampling_primitive_desc_create(
    fuseprim_primitive_desc_t* desc, const_fuseprim_engine_t engine, fuseprim_resampling_alg_t alg,
    const fuseprim_resampling_params_t* params, const_fuseprim_memory_desc_t src,
    const_fuseprim_memory_desc_t dst, const_fuseprim_primitive_attr_t attr);
/* DIFF_SRC from DIFF_DST. */
FUSEPRIM_API fuseprim_status_t fuseprim_resampling_backward_primitive_desc_create(
    fuseprim_primitive_desc_t* desc, const_fuseprim_engine_t engine, fuseprim_resampling_alg_t alg,
    const fuseprim_resampling_params_t* params, const_fuseprim_memory_desc_t diff_dst,
    const_fuseprim_memory_desc_t diff_src, const_fuseprim_primitive_attr_t attr);

/* ---- Softmax ----------------------------------------------------------------------------------------- */

typedef FUSEPRIM_ENUM{ fuseprim_softmax_plain = 1, fuseprim_softmax_log = 2 } fuseprim_softmax_alg_t;

/* DST = softmax of SRC along axis; a negative axis counts from the end. */
FUSEPRIM_API fuseprim_status_t fuseprim_softmax_primitive_desc_create(
    fuseprim_primitive_desc_t* desc, const_fuseprim_engine_t engine, fuseprim_softmax_alg_t alg, int axis,
    const_fuseprim_memory_desc_t src, const_fuseprim_memory_desc_t dst, const_fuseprim_primitive_attr_t attr);
/* DIFF_SRC from the forward pass's DST, and DIFF_DST. */
FUSEPRIM_API fuseprim_status_t fuseprim_softmax_backward_primitive_desc_create(
    fuseprim_primitive_desc_t* desc, const_fuseprim_engine_t engine, fuseprim_softmax_alg_t alg, int axis,
    const_fuseprim_memory_desc_t dst, const_fuseprim_memory_desc_t diff_dst,
    const_fuseprim_memory_desc_t diff_src, const_fuseprim_primitive_attr_t attr);

/* ---- Normalization ----------------------------------------------------------------------------------- */

/* After each: what shares statistics; the dims of mean and variance; those of weights and bias. */
typedef FUSEPRIM_ENUM{
  fuseprim_normalization_layer = 1, /* the last axes; src's other dims; the last dims */
  fuseprim_normalization_rms = 2,   /* the same with no mean, so that the variance is the mean square */
  fuseprim_normalization_group = 3, /* a group of channels of one sample of [N, C, ...]; [N, G]; [C] */
  fuseprim_normalization_batch = 4  /* a channel of [N, C, ...]; [C]; [C] */
} fuseprim_normalization_alg_t;

typedef FUSEPRIM_ENUM{
  fuseprim_statistics_computed = 0,
  fuseprim_statistics_given = 1 /* MEAN and VARIANCE are inputs, and constants to the gradient */
} fuseprim_statistics_t;

typedef struct {
  size_t struct_size;
  fuseprim_dim_t groups; /* of group normalization; 0 is 1 */
  int32_t axis_count;    /* how many last axes layer and RMS normalization take; 0 is 1 */
  fuseprim_statistics_t statistics;
} fuseprim_normalization_params_t;

/* DST = (SRC - MEAN) / sqrt(VARIANCE + epsilon) WEIGHTS + BIAS. Computed statistics are written unless they
 * are null; the variance is the biased one. */
FUSEPRIM_API fuseprim_status_t fuseprim_normalization_primitive_desc_create(
    fuseprim_primitive_desc_t* desc, const_fuseprim_engine_t engine, fuseprim_normalization_alg_t alg,
    double epsilon, const fuseprim_normalization_params_t* params, const_fuseprim_memory_desc_t src,
    const_fuseprim_memory_desc_t weights /* or null */, const_fuseprim_memory_desc_t bias /* or null */,
    const_fuseprim_memory_desc_t dst, const_fuseprim_memory_desc_t mean /* or null */,
    const_fuseprim_memory_desc_t variance /* or null */, const_fuseprim_primitive_attr_t attr);
/* DIFF_SRC, and DIFF_WEIGHTS and DIFF_BIAS unless they are null, from the forward pass's SRC, WEIGHTS,
 * MEAN (null for RMS) and VARIANCE, and DIFF_DST. */
FUSEPRIM_API fuseprim_status_t fuseprim_normalization_backward_primitive_desc_create(
    fuseprim_primitive_desc_t* desc, const_fuseprim_engine_t engine, fuseprim_normalization_alg_t alg,
    double epsilon, const fuseprim_normalization_params_t* params, const_fuseprim_memory_desc_t src,
    const_fuseprim_memory_desc_t weights /* or null */, const_fuseprim_memory_desc_t mean /* or null */,
    const_fuseprim_memory_desc_t variance, const_fuseprim_memory_desc_t diff_dst,
    const_fuseprim_memory_desc_t diff_src, const_fuseprim_memory_desc_t diff_weights /* or null */,
    const_fuseprim_memory_desc_t diff_bias /* or null */, const_fuseprim_primitive_attr_t attr);

/* ---- Attention --------------------------------------------------------------------------------------- */

/* The last key that query i of L sees, when there are S keys, or S is the batch entry's key length. */
typedef FUSEPRIM_ENUM{
  fuseprim_causal_none = 0,
  fuseprim_causal_top_left = 1,    /* i */
  fuseprim_causal_bottom_right = 2 /* i + S - L */
} fuseprim_causal_t;

/* The sides on which a sliding window ends. */
typedef FUSEPRIM_ENUM{
  fuseprim_window_sides_none = 0,
  fuseprim_window_sides_left = 1,
  fuseprim_window_sides_right = 2,
  fuseprim_window_sides_both = 3
} fuseprim_window_sides_t;

/* A query's position p is the last key that the causal rule shows it, or that bottom_right would. Each
 * descriptor may be null, and otherwise describes the argument of the same name. */
typedef struct {
  size_t struct_size;
  fuseprim_causal_t causal;
  int32_t reserved;
  fuseprim_window_sides_t window_sides;
  fuseprim_at_runtime_t dropout_at_runtime;
  fuseprim_dim_t window_left;  /* a query sees the keys from p - window_left */
  fuseprim_dim_t window_right; /* to p + window_right */
  double softcap;              /* unless it is 0, a product s becomes softcap tanh(s / softcap) */
  double dropout_p;            /* of the weights */
  int64_t dropout_seed;
  int64_t dropout_offset;
  const_fuseprim_memory_desc_t slopes;       /* [H] or [B, H]: ALiBi adds -slope |p - key| */
  const_fuseprim_memory_desc_t sinks;        /* the same dims: a score that only joins the softmax's sum */
  const_fuseprim_memory_desc_t query_ends;   /* [B], cumulative: QUERY and its like are [tokens, H, depth] */
  const_fuseprim_memory_desc_t key_ends;     /* the same for KEY and VALUE */
  const_fuseprim_memory_desc_t page_table;   /* [B, pages]: KEY and VALUE are [all pages, Hk, size, depth] */
  const_fuseprim_memory_desc_t mask_summary; /* MASK's, from the primitive below; it only saves time */
  const_fuseprim_memory_desc_t diff_mask;    /* these three are further outputs of the gradient alone */
  const_fuseprim_memory_desc_t diff_slopes;
  const_fuseprim_memory_desc_t diff_sinks;
} fuseprim_attention_params_t;

/* DST [B, H, L, Dv] = softmax(scale QUERY KEY^T + MASK) VALUE, for QUERY [B, H, L, D], KEY [B, Hk, S, D] and
 * VALUE [B, Hk, S, Dv], where Hk divides H. MASK broadcasts to [B, H, L, S]: a bool is true where a query
 * attends, and a floating-point value is added. KEY_LENGTHS [B], s32 or s64, says how many keys count.
 * LOG_SUM_EXP [B, H, L] is written for the gradient. KEY and VALUE take input scales. */
FUSEPRIM_API fuseprim_status_t fuseprim_attention_primitive_desc_create(
    fuseprim_primitive_desc_t* desc, const_fuseprim_engine_t engine, double scale,
    const fuseprim_attention_params_t* params, const_fuseprim_memory_desc_t query,
    const_fuseprim_memory_desc_t key, const_fuseprim_memory_desc_t value,
    const_fuseprim_memory_desc_t mask /* or null */, const_fuseprim_memory_desc_t key_lengths /* or null */,
    const_fuseprim_memory_desc_t dst, const_fuseprim_memory_desc_t log_sum_exp /* or null */,
    const_fuseprim_primitive_attr_t attr);
/* DIFF_QUERY, DIFF_KEY and DIFF_VALUE from the forward pass's tensors, and DIFF_DST. */
FUSEPRIM_API fuseprim_status_t fuseprim_attention_backward_primitive_desc_create(
    fuseprim_primitive_desc_t* desc, const_fuseprim_engine_t engine, double scale,
    const fuseprim_attention_params_t* params, const_fuseprim_memory_desc_t query,
    const_fuseprim_memory_desc_t key, const_fuseprim_memory_desc_t value,
    const_fuseprim_memory_desc_t mask /* or null */, const_fuseprim_memory_desc_t key_lengths /* or null */,
    const_fuseprim_memory_desc_t dst, const_fuseprim_memory_desc_t log_sum_exp,
    const_fuseprim_memory_desc_t diff_dst, const_fuseprim_memory_desc_t diff_query,
    const_fuseprim_memory_desc_t diff_key, const_fuseprim_memory_desc_t diff_value,
    const_fuseprim_primitive_attr_t attr);
/* DST = what attention has to know of MASK to pass over the parts that it hides or shows whole. The layers
 * that share a mask can share that. dst comes from the function below, and attr changes no value. */
FUSEPRIM_API fuseprim_status_t fuseprim_mask_summary_primitive_desc_create(
    fuseprim_primitive_desc_t* desc, const_fuseprim_engine_t engine, const_fuseprim_memory_desc_t mask,
    const_fuseprim_memory_desc_t dst, const_fuseprim_primitive_attr_t attr);
FUSEPRIM_API fuseprim_status_t fuseprim_memory_desc_create_mask_summary(fuseprim_memory_desc_t* desc,
                                                                        const_fuseprim_memory_desc_t mask);

/* ---- FFT --------------------------------------------------------------------------------------------- */

/* None is normalized: an output scale does that. */
typedef FUSEPRIM_ENUM{
  fuseprim_fft_forward = 1,         /* complex to complex, with e^(-2 pi i j k / n) */
  fuseprim_fft_inverse = 2,         /* complex to complex, with e^(+2 pi i j k / n) */
  fuseprim_fft_real_to_complex = 3, /* forward; the last listed axis keeps n / 2 + 1 of its n values */
  fuseprim_fft_complex_to_real = 4  /* inverse, from those; dst tells n */
} fuseprim_fft_alg_t;

typedef struct {
  size_t struct_size;
  int32_t axis_count;                  /* 0 transforms the last axis */
  int32_t axes[FUSEPRIM_MAX_FFT_AXES]; /* a negative axis counts from the end */
} fuseprim_fft_params_t;

/* DST = the transform of SRC WINDOW. The window is real, and broadcasts to src. */
FUSEPRIM_API fuseprim_status_t fuseprim_fft_primitive_desc_create(
    fuseprim_primitive_desc_t* desc, const_fuseprim_engine_t engine, fuseprim_fft_alg_t alg,
    const fuseprim_fft_params_t* params, const_fuseprim_memory_desc_t src,
    const_fuseprim_memory_desc_t window /* or null */, const_fuseprim_memory_desc_t dst,
    const_fuseprim_primitive_attr_t attr);

/* ---- Gather and scatter ------------------------------------------------------------------------------ */

/* INDICES, s32 or s64, name places along one axis of a table; negative ones, and a negative axis, count from
 * the end. After each: the dims of what they select. An index out of range is fuseprim_invalid_argument: from
 * the execution on the CPU, and from the stream's next wait, read or execution on CUDA. */
typedef FUSEPRIM_ENUM{
  fuseprim_indexing_slices = 1,  /* the table's, with those of indices in place of the axis */
  fuseprim_indexing_elements = 2 /* those of indices, whose other axes broadcast with the table's */
} fuseprim_indexing_t;

typedef FUSEPRIM_ENUM{
  fuseprim_scatter_assign = 1, /* among equal indices the last wins */
  fuseprim_scatter_add = 2
} fuseprim_scatter_alg_t;

typedef struct {
  size_t struct_size;
  fuseprim_dim_t padding_index; /* a place whose gradient is 0 */
  int32_t has_padding_index;    /* 0 or 1 */
  int32_t reserved;
} fuseprim_gather_params_t;

/* DST = what INDICES select of the table SRC. */
FUSEPRIM_API fuseprim_status_t fuseprim_gather_primitive_desc_create(
    fuseprim_primitive_desc_t* desc, const_fuseprim_engine_t engine, fuseprim_indexing_t indexing, int axis,
    const_fuseprim_memory_desc_t src, const_fuseprim_memory_desc_t indices, const_fuseprim_memory_desc_t dst,
    const_fuseprim_primitive_attr_t attr);
/* DIFF_SRC from INDICES and DIFF_DST. It is 0 where nothing was taken. */
FUSEPRIM_API fuseprim_status_t fuseprim_gather_backward_primitive_desc_create(
    fuseprim_primitive_desc_t* desc, const_fuseprim_engine_t engine, fuseprim_indexing_t indexing, int axis,
    const fuseprim_gather_params_t* params, const_fuseprim_memory_desc_t indices,
    const_fuseprim_memory_desc_t diff_dst, const_fuseprim_memory_desc_t diff_src,
    const_fuseprim_primitive_attr_t attr);
/* Assigns or adds SRC, which broadcasts, to what INDICES select of the table DST. The rest of dst stays. */
FUSEPRIM_API fuseprim_status_t fuseprim_scatter_primitive_desc_create(
    fuseprim_primitive_desc_t* desc, const_fuseprim_engine_t engine, fuseprim_scatter_alg_t alg,
    fuseprim_indexing_t indexing, int axis, const_fuseprim_memory_desc_t src,
    const_fuseprim_memory_desc_t indices, const_fuseprim_memory_desc_t dst,
    const_fuseprim_primitive_attr_t attr);

/* ---- Scan and top-k ---------------------------------------------------------------------------------- */

typedef struct {
  size_t struct_size;
  int32_t exclusive; /* 0 or 1: leaves out the value at each result's own index */
  int32_t reverse;   /* 0 or 1: starts from the end of the axis */
} fuseprim_scan_params_t;

/* DST = the running sum, product, min or max of SRC along axis; a negative axis counts from the end. */
FUSEPRIM_API fuseprim_status_t fuseprim_scan_primitive_desc_create(
    fuseprim_primitive_desc_t* desc, const_fuseprim_engine_t engine, fuseprim_reduction_alg_t alg, int axis,
    const fuseprim_scan_params_t* params, const_fuseprim_memory_desc_t src, const_fuseprim_memory_desc_t dst,
    const_fuseprim_primitive_attr_t attr);
/* DIFF_SRC from SRC and DIFF_DST. For a sum src is null. params are those of the forward pass. */
FUSEPRIM_API fuseprim_status_t fuseprim_scan_backward_primitive_desc_create(
    fuseprim_primitive_desc_t* desc, const_fuseprim_engine_t engine, fuseprim_reduction_alg_t alg, int axis,
    const fuseprim_scan_params_t* params, const_fuseprim_memory_desc_t src /* or null */,
    const_fuseprim_memory_desc_t diff_dst, const_fuseprim_memory_desc_t diff_src,
    const_fuseprim_primitive_attr_t attr);

typedef struct {
  size_t struct_size;
  int32_t smallest; /* 0 or 1: takes the smallest values, in rising order */
  int32_t reserved;
} fuseprim_top_k_params_t;

/* DST = the k largest values of SRC along axis, in falling order; dst's size there is k. NaN is the largest,
 * and the first of equal values comes first. INDICES, unless null, are their positions, as s64 or s32. */
FUSEPRIM_API fuseprim_status_t fuseprim_top_k_primitive_desc_create(
    fuseprim_primitive_desc_t* desc, const_fuseprim_engine_t engine, int axis,
    const fuseprim_top_k_params_t* params, const_fuseprim_memory_desc_t src, const_fuseprim_memory_desc_t dst,
    const_fuseprim_memory_desc_t indices /* or null */, const_fuseprim_primitive_attr_t attr);

/* ---- Cross-entropy ----------------------------------------------------------------------------------- */

typedef struct {
  size_t struct_size;
  double label_smoothing;      /* from 0 to 1 */
  fuseprim_dim_t ignore_index; /* a label whose loss and gradient are 0 */
  int32_t has_ignore_index;    /* 0 or 1 */
  int32_t reserved;
} fuseprim_cross_entropy_params_t;

/* DST = the loss of the logits SRC, whose classes lie along axis; a negative axis counts from the end. DST
 * and LABELS, s32 or s64, have src's other dims, and WEIGHTS has one value for each class. A label that is
 * neither a class nor ignored fails like a gather's index. */
FUSEPRIM_API fuseprim_status_t fuseprim_cross_entropy_primitive_desc_create(
    fuseprim_primitive_desc_t* desc, const_fuseprim_engine_t engine, int axis,
    const fuseprim_cross_entropy_params_t* params, const_fuseprim_memory_desc_t src,
    const_fuseprim_memory_desc_t labels, const_fuseprim_memory_desc_t weights /* or null */,
    const_fuseprim_memory_desc_t dst, const_fuseprim_primitive_attr_t attr);
/* DIFF_SRC, for a DIFF_DST that broadcasts to the labels' dims, or for 1. The same pass writes the loss to
 * DST, unless that is null. */
FUSEPRIM_API fuseprim_status_t fuseprim_cross_entropy_backward_primitive_desc_create(
    fuseprim_primitive_desc_t* desc, const_fuseprim_engine_t engine, int axis,
    const fuseprim_cross_entropy_params_t* params, const_fuseprim_memory_desc_t src,
    const_fuseprim_memory_desc_t labels, const_fuseprim_memory_desc_t weights /* or null */,
    const_fuseprim_memory_desc_t diff_dst /* or null */, const_fuseprim_memory_desc_t diff_src,
    const_fuseprim_memory_desc_t dst /* or null */, const_fuseprim_primitive_attr_t attr);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*) */

#endif
