// Tensor maps, with the limits that cuda.h lists, and the copies that they describe.
#include <cuda.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <span>
#include <utility>

#include "thread.hpp"

namespace {

constexpr int kMostRank = 5;
constexpr int kChunkBytes = 16;
constexpr int kMostLineBytes = 128;

using Position = std::array<int64_t, kMostRank>;

// What a CUtensorMap holds here. All is innermost first.
struct TensorMap {
  const char* address;
  Position dims;
  std::array<int64_t, kMostRank - 1> stride_bytes;  // from the second dimension on
  std::array<uint16_t, kMostRank> box;              // for im2col, its channels and its pixels
  std::array<int16_t, kMostRank - 2> lower, upper;  // im2col's corners, from the first and the last position
  std::array<uint8_t, kMostRank> steps;
  uint8_t rank;
  uint8_t element_bytes;
  bool is_im2col;

  int line_bytes() const { return box[0] * element_bytes; }
  // Windows start before this. The first spatial axis is 0.
  int64_t end_of_windows(int axis) const { return dims.at(axis + 1) + upper.at(axis); }
  // The spatial axes share 16 bits for each corner, and for the offsets of a tap.
  int values_per_axis() const { return 1 << 16 / (rank - 2); }
};
static_assert(sizeof(TensorMap) <= sizeof(CUtensorMap));

bool is_aligned(const void* address, int bytes) { return reinterpret_cast<uintptr_t>(address) % bytes == 0; }

bool all_within(const auto* values, size_t count, int64_t least, int64_t most) {
  return std::ranges::all_of(std::span(values, count), [&](auto value) {
    return std::cmp_less_equal(least, value) && std::cmp_less_equal(value, most);
  });
}

CUresult encode(CUtensorMap* opaque, CUtensorMapDataType type, cuuint32_t rank, void* address,
                const cuuint64_t* dims, const cuuint64_t* strides, const cuuint32_t* box,
                const cuuint32_t* steps, CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle,
                CUtensorMapFloatOOBfill fill) {
  const uint8_t element_bytes = type == CU_TENSOR_MAP_DATA_TYPE_UINT8      ? 1
                                : type == CU_TENSOR_MAP_DATA_TYPE_UINT16   ? 2
                                : type == CU_TENSOR_MAP_DATA_TYPE_TFLOAT32 ? 4
                                                                           : 0;
  // The backend needs nothing else.
  const cuuint32_t line_bytes = swizzle == CU_TENSOR_MAP_SWIZZLE_128B  ? 128
                                : swizzle == CU_TENSOR_MAP_SWIZZLE_64B ? 64
                                                                       : 1;
  if (box[0] * element_bytes != line_bytes || interleave != CU_TENSOR_MAP_INTERLEAVE_NONE ||
      fill != CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE) {
    return CUDA_ERROR_NOT_SUPPORTED;
  }
  if (!is_aligned(opaque, 64) || rank < 1 || rank > kMostRank ||
      !all_within(dims, rank, 1, int64_t{1} << 32) || !all_within(steps, rank, 1, 8) ||
      !all_within(strides, rank - 1, 0, (int64_t{1} << 40) - 1) ||
      std::any_of(strides, strides + rank - 1, [](cuuint64_t stride) { return stride % kChunkBytes != 0; })) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  auto& map = *reinterpret_cast<TensorMap*>(opaque);
  map = {.rank = static_cast<uint8_t>(rank), .element_bytes = element_bytes};
  std::copy_n(dims, rank, map.dims.begin());
  std::copy_n(strides, rank - 1, map.stride_bytes.begin());
  std::copy_n(box, rank, map.box.begin());
  std::copy_n(steps, rank, map.steps.begin());
  return cuTensorMapReplaceAddress(opaque, address);
}

void require(bool holds, const char* rule) {
  if (holds) return;
  std::fprintf(stderr, "emulator: TMA needs %s\n", rule);
  std::abort();
}

void round_to_tf32(uint32_t& bits) {
  if ((bits & 0x7f800000) != 0x7f800000) bits = (bits + 0x1000) & ~0x1fffU;
}

// From `at` on, along the first dimension.
void copy_line(char* line, const TensorMap& map, const Position& at) {
  const int64_t size = map.element_bytes;
  require(at[0] * size % kChunkBytes == 0, "aligned boxes");
  const int64_t first = std::max<int64_t>(at[0], 0);
  int64_t bytes = (std::min(at[0] + map.box[0], map.dims[0]) - first) * size;
  int64_t offset = first * size;
  for (int axis = 1; axis < map.rank && bytes > 0; ++axis) {
    if (at[axis] < 0 || at[axis] >= map.dims[axis]) bytes = 0;
    offset += bytes > 0 ? at[axis] * map.stride_bytes[axis - 1] : 0;
  }
  std::array<uint32_t, kMostLineBytes / 4> words{};
  char* const plain = reinterpret_cast<char*>(words.data());
  if (bytes > 0) std::memcpy(plain + (first - at[0]) * size, map.address + offset, bytes);
  if (size == 4) std::ranges::for_each(words, round_to_tf32);
  const uintptr_t swizzle =
      reinterpret_cast<uintptr_t>(line) / kMostLineBytes * kChunkBytes % map.line_bytes();
  for (int chunk = 0; chunk < map.line_bytes(); chunk += kChunkBytes)
    std::memcpy(line + (chunk ^ swizzle), plain + chunk, kChunkBytes);
}

int copy_box(char* to, const TensorMap& map, const Position& corner) {
  int lines = 1;
  for (int axis = 1; axis < map.rank; ++axis) lines *= map.box[axis];
  for (int line = 0; line < lines; ++line, to += map.line_bytes()) {
    Position at = corner;
    for (int axis = 1, rest = line; axis < map.rank; rest /= map.box[axis++])
      at[axis] += rest % map.box[axis];
    copy_line(to, map, at);
  }
  return lines;
}

// Windows step through the box between the corners, and from its end into the next image.
int copy_windows(char* to, const TensorMap& map, Position window, const unsigned short* tap) {
  const int axes = map.rank - 2;
  require(all_within(tap, axes, 0, map.values_per_axis() - 1), "a tap's offsets to fit in 16 bits");
  for (int axis = 0; axis < axes; ++axis) {
    require(all_within(&window[axis + 1], 1, map.lower[axis], map.end_of_windows(axis) - 1),
            "the first window to start between the corners");
  }
  for (int pixel = 0; pixel < map.box[1]; ++pixel, to += map.line_bytes()) {
    Position at = window;
    for (int axis = 0; axis < axes; ++axis) at[axis + 1] += tap[axis];
    copy_line(to, map, at);
    for (int axis = 0; axis <= axes; ++axis) {
      window[axis + 1] += map.steps[axis + 1];
      if (axis == axes || window[axis + 1] < map.end_of_windows(axis)) break;
      window[axis + 1] = map.lower[axis];
    }
  }
  return map.box[1];
}

}  // namespace

CUresult cuTensorMapReplaceAddress(CUtensorMap* map, void* address) {
  if (!is_aligned(map, 64) || !is_aligned(address, kChunkBytes)) return CUDA_ERROR_INVALID_VALUE;
  reinterpret_cast<TensorMap*>(map)->address = static_cast<const char*>(address);
  return CUDA_SUCCESS;
}

CUresult cuTensorMapEncodeTiled(CUtensorMap* map, CUtensorMapDataType type, cuuint32_t rank, void* address,
                                const cuuint64_t* dims, const cuuint64_t* strides, const cuuint32_t* box,
                                const cuuint32_t* steps, CUtensorMapInterleave interleave,
                                CUtensorMapSwizzle swizzle, CUtensorMapL2promotion /*promotion*/,
                                CUtensorMapFloatOOBfill fill) {
  const CUresult result =
      encode(map, type, rank, address, dims, strides, box, steps, interleave, swizzle, fill);
  if (result != CUDA_SUCCESS) return result;
  if (!all_within(box, rank, 1, 256)) return CUDA_ERROR_INVALID_VALUE;
  return all_within(steps, rank, 1, 1) ? CUDA_SUCCESS : CUDA_ERROR_NOT_SUPPORTED;
}

CUresult cuTensorMapEncodeIm2col(CUtensorMap* opaque, CUtensorMapDataType type, cuuint32_t rank,
                                 void* address, const cuuint64_t* dims, const cuuint64_t* strides,
                                 const int* lower, const int* upper, cuuint32_t channels, cuuint32_t pixels,
                                 const cuuint32_t* steps, CUtensorMapInterleave interleave,
                                 CUtensorMapSwizzle swizzle, CUtensorMapL2promotion /*promotion*/,
                                 CUtensorMapFloatOOBfill fill) {
  if (rank < 3 || pixels < 1 || pixels > 1024) return CUDA_ERROR_INVALID_VALUE;
  const std::array<cuuint32_t, kMostRank> box{channels, pixels};
  const CUresult result =
      encode(opaque, type, rank, address, dims, strides, box.data(), steps, interleave, swizzle, fill);
  if (result != CUDA_SUCCESS) return result;
  auto& map = *reinterpret_cast<TensorMap*>(opaque);
  map.is_im2col = true;
  const int limit = map.values_per_axis() / 2;
  if (!all_within(lower, rank - 2, -limit, limit - 1) || !all_within(upper, rank - 2, -limit, limit - 1))
    return CUDA_ERROR_INVALID_VALUE;
  std::copy_n(lower, rank - 2, map.lower.begin());
  std::copy_n(upper, rank - 2, map.upper.begin());
  for (int axis = 0; axis < map.rank - 2; ++axis) {
    if (map.end_of_windows(axis) <= lower[axis]) return CUDA_ERROR_INVALID_VALUE;
  }
  return CUDA_SUCCESS;
}

int emulator_tma_load(char* to, const void* opaque, int rank, const int* at, const unsigned short* tap) {
  const auto& map = *static_cast<const TensorMap*>(opaque);
  require(rank == map.rank && (tap != nullptr) == map.is_im2col, "the rank and the mode of its map");
  Position corner{};
  std::copy_n(at, rank, corner.begin());
  require(is_aligned(to, kMostLineBytes), "aligned boxes");
  return map.line_bytes() * (map.is_im2col ? copy_windows(to, map, corner, tap) : copy_box(to, map, corner));
}
