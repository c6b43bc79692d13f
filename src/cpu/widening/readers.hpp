#pragma once

#include "cpu/expression/block.hpp"
#include "cpu/kernels/widening.hpp"

// Bring blocks of any operand into buffers with dense rows. An operand's last two axes are its matrix.
namespace fuseprim::impl::cpu::widening {

// Where a matrix starts, which may be within a byte.
struct Origin {
  const char* address = nullptr;
  int64_t element = 0;
  // If set, the matrix has these rows of the tensor.
  const int64_t* rows = nullptr;
};

struct Matrix {
  Origin elements;
  Origin zero_points;
  Origin scales;
};

Matrix matrix_at(const Operand& operand, Slots slots, const Dims& batch, const int64_t* rows = nullptr);

struct Region {
  int64_t row;
  int64_t column;
  TileShape shape;

  Region transposed() const { return {column, row, {shape.columns, shape.rows}}; }
};

// The elements as they are stored, in a type that holds them.
class ElementReader {
 public:
  ElementReader(const View& view, TileShape largest, DataType type, int64_t pitch);

  void run(const Origin& origin, const Region& region, char* to) const;
  // Empty unless its rows or its columns are dense.
  Footprint footprint(const Origin& origin, const Region& region) const;

 private:
  void read(const char* address, int64_t first, TileShape shape, char* to) const;
  void widen(const char* first, TileShape shape, char* to) const;

  DataType from_;
  DataType to_;
  int64_t bits_;
  int64_t size_;  // of what it gives
  int64_t row_;
  int64_t column_;
  int64_t pitch_;
  Widen widen_ = nullptr;
  Mover mover_;
  std::optional<BlockMap> map_;
};

// So many indices along an axis of the matrix share a value. kOneGroup where all do.
constexpr int64_t kOneGroup = int64_t{1} << 62;
int64_t group_of(const Operand& operand, const std::optional<View>& parameter, int back);
// The same for both of its parameters.
inline int64_t group_of(const Operand& operand, int back) {
  return std::min(group_of(operand, operand.scales, back), group_of(operand, operand.zero_point, back));
}

// The scales or the zero points of elements that lie `steps` apart, which is no more than their groups.
class ParameterReader {
 public:
  ParameterReader(const Operand& operand, const View& parameter, TileShape steps, TileShape largest,
                  DataType type, int64_t pitch);

  // The region starts at an element, and its shape counts steps.
  void run(const Origin& origin, const Region& region, char* to) const;
  Footprint footprint(const Origin& origin, const Region& region) const {
    return values_.footprint(origin, groups_in(region));
  }

 private:
  // Of the parameter itself.
  Region groups_in(const Region& region) const;
  void read(const Origin& origin, const Region& region, char* to) const;

  TileShape groups_;
  TileShape steps_;
  int64_t size_;
  int64_t pitch_;
  ElementReader values_;
};

// (element - zero point) * scale, in f32 or f64.
class ValueReader {
 public:
  ValueReader(const Operand& operand, TileShape largest, DataType type, int64_t pitch);

  int64_t workspace_bytes() const { return zero_points_ || scales_ ? 2 * kGroupsAtOnce * row_bytes_ : 0; }
  void run(const Matrix& matrix, const Region& region, char* to, char* workspace) const;
  // Of the elements, the zero points and the scales.
  std::array<Footprint, 3> footprints(const Matrix& matrix, const Region& region) const;

 private:
  static constexpr int64_t kGroupsAtOnce = 16;

  int64_t pitch_;
  int64_t row_bytes_;
  int64_t row_group_;
  ElementReader elements_;
  std::optional<ParameterReader> zero_points_;
  std::optional<ParameterReader> scales_;
  Rescale rescale_;
};

}  // namespace fuseprim::impl::cpu::widening
