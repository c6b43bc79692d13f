#pragma once

#include "common/problems/quantization.hpp"

// Computed quantization: each block of t gets a scale, and perhaps a zero point, from its own values.
namespace fuseprim::impl {

// The numbers in docs/reference/quantization.md's formulas.
struct ScaleRule {
  double reach;   // what divides the largest magnitude; with zero points, half the span of the values
  double lowest;  // of an element, and so of a zero point
  double highest;
  double least_scale;
  double least_normal_scale;  // below it, scales are multiples of the least
  double largest_scale;
  uint32_t spare_bits;  // those of an f32's mantissa that the scales' type lacks
};

// A block is a group, and extends along all the axes where the scales have the stride 0.
struct Quantizer {
  DataType type;               // of the elements
  std::optional<View> target;  // unless only the other two are wanted
  View scales;
  std::optional<View> zero_points;  // not of 4 bits
  Dims groups;                      // as in an Operand

  ScaleRule rule() const;
  int64_t group_size() const { return groups.product(); }
  std::vector<View*> views();
};

// The dst of a map whose t goes to a quantizer.
inline View unstored(int rank, DataType type) { return {kIndexSlot, 0, type, Dims::filled(rank, 0)}; }

// A map with computed quantization.
struct QuantizeProblem {
  static constexpr auto kKinds = MapProblem::kKinds;

  // It has no groups left, and its map's dst is unstored.
  struct Piece {
    Map map;
    Quantizer quantizer;
  };

  // `groups` has those of the quantizer and of the map's inputs. The map has no reductions.
  QuantizeProblem(Map map, Quantizer quantizer, const Groups& groups);
  // For values that lie in memory.
  QuantizeProblem(const Dims& dims, const View& values, const Quantizer& quantizer);

  std::vector<Piece> pieces;
};

// Just the quantizer's own. Fails if they are along too many axes.
Groups groups_of(const Quantizer& quantizer);

Summary summarize(const QuantizeProblem& problem);
void add_to(Summary& summary, const Quantizer& quantizer);

inline bool has_reductions(const QuantizeProblem& /*problem*/) { return false; }
inline std::vector<Problem> stage_reductions(QuantizeProblem& /*problem*/, ScratchpadLayout& /*scratchpad*/) {
  return {};
}

}  // namespace fuseprim::impl
