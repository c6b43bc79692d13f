#include "common/problems/quantize_passes.hpp"

namespace fuseprim::impl {
namespace {

using Piece = QuantizeProblem::Piece;

// Rows follow the layout of their source, so that is the widest tensor that the map reads all of.
std::optional<Value> choose_source(const Map& map) {
  std::optional<Value> best;
  for (int index = 0; index < std::ssize(map.inputs); ++index) {
    const View& input = map.inputs[index];
    if (input.is_index() || input.is_parameter || is_narrow(input.type) || is_complex(input.type) ||
        uses_of_each(map.dims, input.strides) != 1)
      continue;
    if (!best || size_of(input.type) > size_of(map.input(*best).type)) best = Value::input(index);
  }
  return best;
}

bool only_reads(const Map& map) { return map.outputs.size() == 1 && map.t() == choose_source(map); }

// Each block is a row, and the map its pre-ops.
std::optional<RowsProblem> as_rows(Piece piece) {
  Map& map = piece.map;
  const std::optional<Value> source = choose_source(map);
  const auto is_unfit = [](const View& output) { return is_nibble(output.type) || is_complex(output.type); };
  if (!source || std::ranges::any_of(map.outputs, is_unfit) ||
      std::ranges::any_of(map.inputs, [](const View& input) { return is_complex(input.type); }))
    return std::nullopt;
  RowsProblem rows{.operation = RowsOperation::identity,
                   .src = map.input(*source),
                   .epilogue = {map.dims, map.dst(), map.domain},
                   .quantizer = piece.quantizer};
  for (int axis = 0; axis < map.dims.size(); ++axis)
    rows.value_axes |= piece.quantizer.scales.strides[axis] == 0 ? 1 << axis : 0;
  if (only_reads(map)) return rows;
  map.replace_result({}, *source);
  map.dst() = index_view(rows.src.strides);
  Map& prologue = rows.prologue.emplace(map.dims, map.dst(), map.domain);
  prologue.absorb(map);
  prologue.drop_output(0);
  return rows;
}

// t, where it lies already or in the scratchpad.
View add_values(Plan& plan, const Piece& piece, const Modes& modes) {
  Map map = piece.map;
  if (only_reads(map)) return map.input(map.t());
  map.dst() = reserve_like(plan.scratchpad(), map.dims, type_of(map.domain),
                           piece.quantizer.target.value_or(map.dst()));
  add_best(plan, MapProblem{.maps = {map}}, modes);
  return map.dst();
}

// A block's scale depends only on its extremes. So those are found first, and then stand in for the block.
void add_scales(Plan& plan, const Piece& piece, const View& values, const Modes& modes,
                QuantizingRows add_rows) {
  const Domain domain = piece.map.domain;
  Quantizer quantizer = piece.quantizer;
  quantizer.target.reset();
  Dims blocks = piece.map.dims;
  for (int axis = 0; axis < blocks.size(); ++axis)
    blocks[axis] = quantizer.scales.strides[axis] == 0 ? 1 : blocks[axis];
  std::vector algs{fuseprim_reduction_min, fuseprim_reduction_max};
  if (!quantizer.zero_points) algs = {fuseprim_reduction_abs_max};
  blocks.push_back(std::ssize(algs));
  const View extremes = plan.scratchpad().reserve(blocks, type_of(domain));
  for (int64_t position = 0; const fuseprim_reduction_alg_t alg : algs) {
    View total = extremes;
    total.slice(blocks.size() - 1, position++, 1);
    total.strides = total.strides.first(blocks.size() - 1);
    add_best(plan, total_of(alg, values, Map(piece.map.dims, total, domain)), modes);
  }
  for (View* view : quantizer.views()) view->strides.push_back(0);
  const RowsProblem rows{.operation = RowsOperation::identity,
                         .value_axes = 1 << (blocks.size() - 1),
                         .src = extremes,
                         .epilogue = {blocks, unstored(blocks.size(), type_of(domain)), domain},
                         .quantizer = quantizer};
  if (!add_rows(plan, rows)) fail(fuseprim_runtime_error, "no kernel computes the scales of ", blocks);
}

void add_elements(Plan& plan, const Piece& piece, const View& values, const Modes& modes) {
  const Quantizer& quantizer = piece.quantizer;
  Map map = Map(piece.map.dims, quantizer.target.value_or(View{}), piece.map.domain).reading(values);
  map.append(fuseprim_binary_div, map.load(quantizer.scales));
  if (quantizer.zero_points) map.append(fuseprim_binary_add, map.load(*quantizer.zero_points));
  add_best(plan, MapProblem{.maps = {map}}, modes);
}

}  // namespace

void add_quantize_candidates(Candidates& candidates, QuantizingRows add_rows) {
  const auto one_pass = [add_rows](Plan& plan, const QuantizeProblem& problem,
                                   const Modes&) -> std::optional<Declined> {
    for (const Piece& piece : problem.pieces) {
      const std::optional<RowsProblem> rows = as_rows(piece);
      if (!rows || !add_rows(plan, *rows)) return Declined{"no kernel holds such blocks of these tensors"};
    }
    return std::nullopt;
  };
  const auto two_passes = [add_rows](Plan& plan, const QuantizeProblem& problem, const Modes& modes) {
    for (const Piece& piece : problem.pieces) {
      const View values = add_values(plan, piece, modes);
      add_scales(plan, piece, values, modes, add_rows);
      add_elements(plan, piece, values, modes);
    }
    return std::optional<Declined>();
  };
  candidates.add<QuantizeProblem>({{"held_blocks", one_pass}, {"two_passes", two_passes}});
}

}  // namespace fuseprim::impl
