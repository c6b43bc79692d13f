#pragma once

#include "common/problems/indexed.hpp"
#include "common/problems/quantization.hpp"

// A gather from a table with groups, which reads only the selected elements and their own scales and zero
// points. The table is over the gather's loop, whose axes are not arranged yet.
namespace fuseprim::impl {

// Whether the other two take these groups.
bool can_split(const GatherProblem& gather, const Operand& table);

// Gathers beforehand the scales and zero points that have groups along the indexed axis, and gives the table
// those.
void gather_parameters(const GatherProblem& gather, Operand& table, const Stager& stager);

// For a gather that reads the table, and groups along the other axes. The pieces are arranged.
std::vector<GatherProblem> split_groups(GatherProblem gather, const Operand& table);

}  // namespace fuseprim::impl
