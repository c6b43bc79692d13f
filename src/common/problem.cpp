#include "common/problem.hpp"

namespace fuseprim::impl {
namespace {

void write_walk(Text& out, const Map& epilogue) {
  write(out, "\n", epilogue.dims, epilogue.dst().strides);
  for (const View& output : std::span(epilogue.outputs).subspan(1)) write(out, " ", output.strides);
  for (const View& input : epilogue.inputs) write(out, " ", input.slot, input.strides);
}

}  // namespace

Summary& Summary::add(const Map& epilogue) {
  write(lines, "\n  epilogue ", epilogue);
  write_walk(walk, epilogue);
  return *this;
}

Summary& Summary::add_prologue(const std::optional<Map>& prologue) {
  if (!prologue) return *this;
  write(lines, "\n  prologue ", *prologue);
  write_walk(walk, *prologue);
  return *this;
}

Summary& Summary::add_groups(const Operand& operand) {
  if (!operand.groups.empty()) write(lines, "\n  groups of ", operand.groups);
  for (const std::optional<View>& parameter : {operand.scales, operand.zero_point}) {
    if (parameter) write(walk, " ", parameter->slot, parameter->strides);
  }
  return *this;
}

Summary summarize(const MapProblem& problem) {
  Summary summary;
  if (problem.maps.empty()) return summary;
  summary.add(problem.maps.front());
  for (const Map& map : std::span(problem.maps).subspan(1)) write_walk(summary.walk, map);
  return summary;
}

Summary summarize(const ReductionProblem& problem) {
  Summary summary;
  write(summary.lines, "\n  ", problem.alg, " of ", problem.reduced_dims.product(), " values");
  write(summary.walk, "\n", problem.reduced_dims, problem.reduced_strides);
  return summary.add_prologue(problem.prologue).add(problem.epilogue);
}

Summary summarize(const MatmulProblem& problem) {
  Summary summary{.multiply_adds = static_cast<double>(problem.epilogue.dims.product()) *
                                   static_cast<double>(problem.k * problem.factors())};
  if (problem.up) summary.add_groups(*problem.up);
  return summary.add_groups(problem.src).add_groups(problem.weights).add(problem.epilogue);
}

}  // namespace fuseprim::impl
