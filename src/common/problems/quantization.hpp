#pragma once

#include "common/plan.hpp"
#include "common/problem.hpp"

// Scales and zero points by group, in terms of maps.
namespace fuseprim::impl {

// Stores the values of any operand in a tensor of any type. Both are over `dims`.
void add_reorder(Plan& plan, const Dims& dims, const Operand& src, const View& dst);

// Lets a map have tensors that take one step for each group of indices. An axis with groups becomes two, and
// a partial last group another map.
class Groups {
 public:
  explicit Groups(int rank) : sizes_(Dims::filled(rank, 1)) {}

  // Both are aligned at the right. It refuses a second size along an axis, and too many axes.
  bool add(const View& view, const Dims& groups);
  // Adds an operand's scales and zero points, both or neither.
  bool add(const Operand& operand);
  std::vector<Map> split(const Map& map) const;

 private:
  struct Grouped {
    int slot;
    int64_t offset;
    Dims groups;
  };

  Dims sizes_;
  std::vector<Grouped> views_;
};

// Makes tensors in a scratchpad, and lists the problems that fill them. Views are over `dims`.
struct Stager {
  // Its axes lie like those of `view`, and it repeats where that does.
  View reserve_like(const Dims& dims, const View& view, DataType type) const;
  View converted(const Dims& dims, const View& view, DataType type) const;
  // The operand with a scale and a zero point for each index, of types that are not narrow. It keeps its
  // elements.
  Operand without_groups(const Dims& dims, Operand operand) const;
  void reorder(const Dims& dims, const Operand& src, const View& dst) const;

  ScratchpadLayout& scratchpad;
  std::vector<Problem>& problems;
};

}  // namespace fuseprim::impl
