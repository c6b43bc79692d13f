#include "common/memory_desc.hpp"

#include <cstdlib>
#include <span>

namespace fuseprim::impl {
namespace {

// Far beyond any real memory, and low enough that padding or widening a tensor stays within 64 bits.
constexpr int64_t kMaxExtent = int64_t{1} << 56;

bool multiply_within_limit(int64_t left, int64_t right, int64_t& product) {
  return !__builtin_mul_overflow(left, right, &product) && product <= kMaxExtent && product >= -kMaxExtent;
}

void check_dims(const Dims& dims) {
  int64_t elements = 1;
  for (const int64_t size : dims) {
    require(size >= 0, "dims ", dims, " hold a negative size");
    require(multiply_within_limit(elements, std::max<int64_t>(size, 1), elements), "dims ", dims,
            " overflow the limit of 2^56 elements");
  }
}

struct Axis {
  int64_t stride;
  int64_t last;   // the highest index
  int64_t reach;  // the farthest that the axes after this one can move
};

// Can index steps along `axes`, not all zero unless `moved`, cancel `offset`? Nested axes leave one step to
// try at each level; interleaved ones leave more, and a spent budget counts as overlap.
bool can_cancel(std::span<const Axis> axes, int64_t offset, bool moved, int64_t& budget) {
  if (axes.empty()) return moved && offset == 0;
  const Axis& axis = axes.front();
  const int64_t lowest = std::max(moved ? -axis.last : 0, (-axis.reach - offset) / axis.stride);
  const int64_t highest = std::min(axis.last, (axis.reach - offset) / axis.stride);
  for (int64_t step = lowest; step <= highest; ++step) {
    if (--budget < 0) return true;
    if (can_cancel(axes.subspan(1), offset + step * axis.stride, moved || step != 0, budget)) return true;
  }
  return false;
}

}  // namespace

MemoryDesc MemoryDesc::dense(const Dims& dims, DataType type) {
  check_dims(dims);
  return strided(dims, type, row_major_strides(dims));
}

MemoryDesc MemoryDesc::strided(const Dims& dims, DataType type, const Dims& strides) {
  check_dims(dims);
  const int64_t size = bytes_of(checked(type), 1);
  int64_t extent = size;
  for (int axis = 0; axis < dims.size() && dims.product() != 0; ++axis) {
    int64_t span = 0;
    const bool fits = multiply_within_limit(strides[axis], dims[axis] - 1, span);
    extent += fits ? std::abs(span) * size : 0;
    require(fits && extent <= kMaxExtent, "dims ", dims, " with strides ", strides,
            " overflow the limit of 2^56 bytes");
  }
  return {.type = type, .dims = dims, .strides = strides};
}

MemoryDesc MemoryDesc::pitched(const Dims& dims, DataType type, size_t pitch_bytes) {
  const size_t element = bytes_of(checked(type), 1);
  require(dims.size() >= 2, "a pitch needs at least 2 dimensions, got dims ", dims);
  require(pitch_bytes % element == 0, "a pitch of ", pitch_bytes, " bytes is no multiple of the ", element,
          " bytes of ", type);
  require(pitch_bytes <= size_t{kMaxExtent}, "a pitch of ", pitch_bytes,
          " bytes overflows the limit of 2^56");
  Dims padded = dims;
  padded.back() = static_cast<int64_t>(8 * pitch_bytes / bits_of(type));
  require(padded.back() >= dims.back(), "a pitch of ", pitch_bytes, " bytes is shorter than a row of ",
          dims.back(), " ", type, " values");
  check_dims(padded);
  return strided(dims, type, row_major_strides(padded));
}

ByteRange MemoryDesc::bytes() const {
  if (packed) return {0, packed->bytes};
  if (elements() == 0) return {};
  int64_t before = 0;
  int64_t after = 0;
  for (int axis = 0; axis < rank(); ++axis)
    (strides[axis] < 0 ? before : after) += std::abs(strides[axis] * (dims[axis] - 1));
  return {-bytes_of(type, before), bytes_of(type, after + 1)};
}

bool MemoryDesc::is_row_major() const {
  return *this == MemoryDesc{.type = type, .dims = dims, .strides = row_major_strides(dims)};
}

bool MemoryDesc::overlaps_itself() const {
  if (elements() == 0) return false;
  std::vector<Axis> axes;
  for (int axis = 0; axis < rank(); ++axis) {
    if (dims[axis] == 1) continue;
    if (strides[axis] == 0) return true;
    axes.push_back({std::abs(strides[axis]), dims[axis] - 1, 0});
  }
  std::ranges::sort(axes, std::greater{}, &Axis::stride);
  for (auto inner = std::ssize(axes) - 1; inner > 0; --inner) {
    axes[inner - 1].reach = axes[inner].reach + axes[inner].stride * axes[inner].last;
  }
  int64_t budget = 1 << 22;
  return can_cancel(axes, 0, false, budget);
}

std::optional<Dims> MemoryDesc::strides_over(const Dims& target) const {
  Dims result = Dims::filled(target.size(), 0);
  if (rank() > target.size()) return std::nullopt;
  for (int back = 0; back < rank(); ++back) {
    if (dims.from_end(back) == 1) continue;
    if (dims.from_end(back) != target.from_end(back)) return std::nullopt;
    if (elements() != 0) result.from_end(back) = strides.from_end(back);
  }
  return result;
}

bool MemoryDesc::operator==(const MemoryDesc& other) const {
  if (type != other.type || layout != other.layout || dims != other.dims) return false;
  if (packed) return packed == other.packed || *packed == *other.packed;
  for (int axis = 0; axis < rank(); ++axis) {
    if (dims[axis] != 1 && strides[axis] != other.strides[axis]) return elements() == 0;
  }
  return true;
}

void append(Text& out, const MemoryDesc& desc) {
  write(out, desc.type, " ", desc.dims);
  if (desc.layout != fuseprim_layout_strided) {
    write(out, desc.packed ? " packed" : " any");
  } else if (!desc.is_row_major()) {
    write(out, " strides ", desc.strides);
  }
}

MemoryDesc dense_along_k(const MemoryDesc& weights) {
  Dims stored = weights.dims;
  stored.from_end(1) = weights.dims.from_end(0);
  stored.from_end(0) = round_up(weights.dims.from_end(1), 128 / bits_of(weights.type));
  Dims strides = MemoryDesc::dense(stored, weights.type).strides;
  std::swap(strides.from_end(0), strides.from_end(1));
  return MemoryDesc::strided(weights.dims, weights.type, strides);
}

std::optional<Dims> broadcast(const Dims& left, const Dims& right) {
  Dims result = left.size() > right.size() ? left : right;
  for (int back = 0; back < std::min(left.size(), right.size()); ++back) {
    const int64_t one = left.from_end(back);
    const int64_t other = right.from_end(back);
    if (one != other && one != 1 && other != 1) return std::nullopt;
    result.from_end(back) = one == 1 ? other : one;
  }
  return result;
}

}  // namespace fuseprim::impl
