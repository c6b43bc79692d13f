/* One layer's 4-bit weights in five checkpoint formats. docs/guide/weight-formats.md quotes the marked parts.
 */
#include "../example.h"

enum { K = 96, N = 16, GROUP = 32, G = K / GROUP, MOST_TENSORS = 64 };

static device_t device;
static tensor_t tensors[MOST_TENSORS];
static int tensor_count;

/* The layer: its elements, the zero points of the asymmetric formats, and the powers of two that scale it. */
static int element(int k, int n) { return (k * k + 3 * k + 5 * n) % 13 + k % 4; }
static int zero_point(int g, int n) { return (5 * g + n) % 16; }
static int exponent(int g, int n) { return (g + 2 * n) % 3; }
static uint16_t scale_as_f16(int g, int n) { return (uint16_t)((15 + exponent(g, n)) << 10); }

static void set_nibble(void* bytes, int index, int value) {
  ((uint8_t*)bytes)[index / 2] |= (uint8_t)((value & 15) << index % 2 * 4);
}

#define DIMS(...) COUNT(((fuseprim_dim_t[]){__VA_ARGS__})), ((fuseprim_dim_t[]){__VA_ARGS__})
#define STRIDES(...) ((fuseprim_dim_t[]){__VA_ARGS__})

static tensor_t* describe(fuseprim_data_type_t type, int ndims, const fuseprim_dim_t* dims,
                          const fuseprim_dim_t* strides) {
  if (tensor_count == MOST_TENSORS) abort();
  tensor_t* tensor = &tensors[tensor_count++];
  check(fuseprim_memory_desc_create(&tensor->desc, ndims, dims, type, strides));
  check(fuseprim_memory_desc_get_size(tensor->desc, &tensor->bytes));
  return tensor;
}

static tensor_t allocate(fuseprim_data_type_t type, int ndims, const fuseprim_dim_t* dims,
                         const fuseprim_dim_t* strides) {
  tensor_t* tensor = describe(type, ndims, dims, strides);
  check(fuseprim_memory_create(&tensor->memory, device.engine, tensor->desc));
  return *tensor;
}

static tensor_t view(tensor_t of, int byte_offset, fuseprim_data_type_t type, int ndims,
                     const fuseprim_dim_t* dims, const fuseprim_dim_t* strides) {
  tensor_t* tensor = describe(type, ndims, dims, strides);
  check(fuseprim_memory_create_view(&tensor->memory, of.memory, tensor->desc, byte_offset));
  return *tensor;
}

static tensor_t upload(const void* bytes, size_t size) {
  const tensor_t tensor = allocate(fuseprim_u8, DIMS((fuseprim_dim_t)size), NULL);
  check(fuseprim_memory_write(tensor.memory, device.stream, bytes, size));
  return tensor;
}

static void reorder(tensor_t src, tensor_t dst, const_fuseprim_primitive_attr_t attr) {
  fuseprim_primitive_desc_t desc;
  check(fuseprim_reorder_primitive_desc_create(&desc, device.engine, src.desc, dst.desc, attr));
  const fuseprim_memory_arg_t args[] = {{FUSEPRIM_ARG_SRC, src.memory}, {FUSEPRIM_ARG_DST, dst.memory}};
  run_once(device, desc, COUNT(args), args);
  fuseprim_primitive_desc_destroy(desc);
}

// [layer]
typedef struct {
  tensor_t weights;     /* [K, N] */
  tensor_t scales;      /* [G, N], where G is ceil(K / GROUP) */
  tensor_t zero_points; /* [G, N], or one for all */
} layer_t;

static void multiply(tensor_t x, layer_t layer, tensor_t y) {
  fuseprim_primitive_attr_t attr;
  check(fuseprim_primitive_attr_create(&attr));
  check(fuseprim_primitive_attr_set_quantization(attr, FUSEPRIM_ARG_WEIGHTS, layer.scales.desc,
                                                 layer.zero_points.desc, DIMS(GROUP, 1)));
  fuseprim_primitive_desc_t desc;
  check(fuseprim_matmul_primitive_desc_create(&desc, device.engine, x.desc, layer.weights.desc, NULL, y.desc,
                                              attr));
  const fuseprim_memory_arg_t args[] = {
      {FUSEPRIM_ARG_SRC, x.memory},
      {FUSEPRIM_ARG_WEIGHTS, layer.weights.memory},
      {FUSEPRIM_ARG_SCALES(FUSEPRIM_ARG_WEIGHTS), layer.scales.memory},
      {FUSEPRIM_ARG_ZERO_POINT(FUSEPRIM_ARG_WEIGHTS), layer.zero_points.memory},
      {FUSEPRIM_ARG_DST, y.memory},
  };
  run_once(device, desc, COUNT(args), args);
  fuseprim_primitive_desc_destroy(desc);
  fuseprim_primitive_attr_destroy(attr);
}
// [end]

// [compressed-tensors]
static tensor_t eight(void) { return view(upload((uint8_t[]){8}, 1), 0, fuseprim_u4, DIMS(1), NULL); }

static layer_t from_compressed_tensors(tensor_t weight_packed, tensor_t weight_scale) {
  return (layer_t){view(weight_packed, 0, fuseprim_u4, DIMS(K, N), STRIDES(1, (K + 7) / 8 * 8)),
                   view(weight_scale, 0, fuseprim_f16, DIMS(G, N), STRIDES(1, G)), eight()};
}
// [end]

// [MatMulNBits]
static layer_t from_matmul_nbits(tensor_t b, tensor_t scales, tensor_t zero_points) {
  return (layer_t){view(b, 0, fuseprim_u4, DIMS(K, N), STRIDES(1, G * GROUP)),
                   view(scales, 0, fuseprim_f16, DIMS(G, N), STRIDES(1, G)),
                   view(zero_points, 0, fuseprim_u4, DIMS(G, N), STRIDES(1, G + G % 2))};
}
// [end]

// [GPTQ]
static layer_t from_gptq(tensor_t qweight, tensor_t qzeros, tensor_t scales) {
  const layer_t layer = {allocate(fuseprim_u4, DIMS(K, N), STRIDES(1, K)),
                         view(scales, 0, fuseprim_f16, DIMS(G, N), NULL),
                         allocate(fuseprim_u4, DIMS(G, N), NULL)};
  reorder(view(qweight, 0, fuseprim_u4, DIMS(K / 8, 8, N), STRIDES(8 * N, 1, 8)),
          view(layer.weights, 0, fuseprim_u4, DIMS(K / 8, 8, N), STRIDES(8, 1, K)), NULL);

  /* Version 1 stores each zero point less 1, and 0 as 15. */
  fuseprim_post_ops_t steps;
  fuseprim_primitive_attr_t attr;
  check(fuseprim_post_ops_create(&steps));
  check(fuseprim_post_ops_append_binary_scalar(steps, fuseprim_binary_add, fuseprim_operand_second, 1));
  check(fuseprim_post_ops_append_binary_scalar(steps, fuseprim_binary_bitwise_and, fuseprim_operand_second,
                                               15));
  check(fuseprim_primitive_attr_create(&attr));
  check(fuseprim_primitive_attr_set_post_ops(attr, steps));
  reorder(view(qzeros, 0, fuseprim_u4, DIMS(G, N), NULL), layer.zero_points, attr);
  fuseprim_primitive_attr_destroy(attr);
  fuseprim_post_ops_destroy(steps);
  return layer;
}
// [end]

// [AWQ]
static tensor_t in_order(tensor_t words, int rows) {
  const tensor_t copy = allocate(fuseprim_u4, DIMS(rows, N), NULL);
  reorder(view(words, 0, fuseprim_u4, DIMS(rows, N / 8, 4, 2), STRIDES(N, 8, 1, 4)),
          view(copy, 0, fuseprim_u4, DIMS(rows, N / 8, 4, 2), NULL), NULL);
  return copy;
}

static layer_t from_awq(tensor_t qweight, tensor_t qzeros, tensor_t scales) {
  return (layer_t){in_order(qweight, K), view(scales, 0, fuseprim_f16, DIMS(G, N), NULL),
                   in_order(qzeros, G)};
}
// [end]

// [GGUF]
static layer_t from_q4_0(tensor_t blocks) {
  const layer_t layer = {allocate(fuseprim_u4, DIMS(K, N), STRIDES(1, K)),
                         allocate(fuseprim_f16, DIMS(G, N), NULL), eight()};
  /* A block has 18 bytes, which are 36 halves or 9 f16 values. */
  reorder(view(blocks, 2, fuseprim_u4, DIMS(N, G, 2, 16), STRIDES(36 * G, 36, 1, 2)),
          view(layer.weights, 0, fuseprim_u4, DIMS(N, G, 2, 16), NULL), NULL);
  reorder(view(blocks, 0, fuseprim_f16, DIMS(G, N), STRIDES(9, 9 * G)), layer.scales, NULL);
  return layer;
}
// [end]

static void verify(layer_t layer, int is_symmetric) {
  float x[K];
  float expected[N] = {0};
  for (int k = 0; k < K; ++k) {
    x[k] = (float)(k % 7 - 3);
    for (int n = 0; n < N; ++n) {
      const int centred = element(k, n) - (is_symmetric ? 8 : zero_point(k / GROUP, n));
      expected[n] += x[k] * (float)(centred * (1 << exponent(k / GROUP, n)));
    }
  }
  const tensor_t y = allocate(fuseprim_f32, DIMS(1, N), NULL);
  multiply(view(upload(x, sizeof x), 0, fuseprim_f32, DIMS(1, K), NULL), layer, y);
  expect_values(device, y, expected);
}

/* The layer as each format stores it. */
static struct {
  uint8_t by_row[N][K / 2], gptq[K / 8][N][4], awq[K][N / 2];
  uint8_t nbits_zeros[N][(G + 1) / 2], gptq_zeros[G][N / 2], awq_zeros[G][N / 2];
  uint16_t scales_by_row[N][G], scales[G][N], q4_0[N][G][9];
} files;

static void write_files(void) {
  for (int n = 0; n < N; ++n) {
    const int awq_place = n / 8 * 8 + n % 2 * 4 + n % 8 / 2;
    for (int k = 0; k < K; ++k) {
      set_nibble(files.by_row[n], k, element(k, n));
      set_nibble(files.gptq[k / 8][n], k % 8, element(k, n));
      set_nibble(files.awq[k], awq_place, element(k, n));
      set_nibble(&files.q4_0[n][k / 32][1], k % 16 * 2 + k % 32 / 16, element(k, n));
    }
    for (int g = 0; g < G; ++g) {
      files.scales_by_row[n][g] = files.scales[g][n] = files.q4_0[n][g][0] = scale_as_f16(g, n);
      set_nibble(files.nbits_zeros[n], g, zero_point(g, n));
      set_nibble(files.gptq_zeros[g], n, zero_point(g, n) - 1);
      set_nibble(files.awq_zeros[g], awq_place, zero_point(g, n));
    }
  }
}

#define FILE_OF(name) upload(files.name, sizeof files.name)

int main(int argc, char** argv) {
  device = open_device(argc, argv);
  write_files();
  const tensor_t by_row = FILE_OF(by_row), scales_by_row = FILE_OF(scales_by_row), scales = FILE_OF(scales);
  verify(from_compressed_tensors(by_row, scales_by_row), 1);
  verify(from_matmul_nbits(by_row, scales_by_row, FILE_OF(nbits_zeros)), 0);
  verify(from_gptq(FILE_OF(gptq), FILE_OF(gptq_zeros), scales), 0);
  verify(from_awq(FILE_OF(awq), FILE_OF(awq_zeros), scales), 0);
  verify(from_q4_0(FILE_OF(q4_0)), 1);
  while (tensor_count > 0) destroy_tensor(tensors[--tensor_count]);
  close_device(device);
  return EXIT_SUCCESS;
}
