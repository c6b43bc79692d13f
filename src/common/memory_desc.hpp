#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "common/data_type.hpp"
#include "common/dims.hpp"
#include "common/names.hpp"

namespace fuseprim::impl {

// A weights layout that only its backend understands.
struct PackedLayout {
  fuseprim_engine_kind_t engine;
  int64_t bytes;
  std::vector<uint8_t> description;
  fuseprim_primitive_kind_t consumer = fuseprim_matmul;

  bool operator==(const PackedLayout&) const = default;
};

// Byte offsets from element (0, ..., 0): begin <= 0, and end is one past the last byte.
struct ByteRange {
  int64_t begin = 0;
  int64_t end = 0;

  int64_t size() const { return end - begin; }
};

// The factories validate, so sizes and offsets derived from a MemoryDesc cannot overflow.
struct MemoryDesc {
  DataType type = fuseprim_f32;
  fuseprim_layout_t layout = fuseprim_layout_strided;
  Dims dims;
  Dims strides;  // row-major unless the layout is strided
  std::shared_ptr<const PackedLayout> packed;
  int64_t placeholder = 0;  // unless it is 0, which tensor of which graph this stands for

  static MemoryDesc dense(const Dims& dims, DataType type);
  static MemoryDesc strided(const Dims& dims, DataType type, const Dims& strides);
  static MemoryDesc pitched(const Dims& dims, DataType type, size_t pitch_bytes);

  int rank() const { return dims.size(); }
  int64_t elements() const { return dims.product(); }
  ByteRange bytes() const;
  bool is_row_major() const;
  bool overlaps_itself() const;
  // The strides that read this tensor broadcast to `target`, aligned at the right, if it does broadcast.
  std::optional<Dims> strides_over(const Dims& target) const;

  bool operator==(const MemoryDesc& other) const;
};

void append(Text& out, const MemoryDesc& desc);

// Weights [..., K, N] that are dense along K, in lines that are aligned to 16 bytes.
MemoryDesc dense_along_k(const MemoryDesc& weights);

// NumPy's rule.
std::optional<Dims> broadcast(const Dims& left, const Dims& right);

}  // namespace fuseprim::impl
