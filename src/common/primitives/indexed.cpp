// Gather, its gradient, and scatter.
#include "common/problems/indexed.hpp"

#include "common/api/primitive_desc.hpp"
#include "common/api/sized_struct.hpp"
#include "common/problems/grouped_table.hpp"
#include "common/totals.hpp"

using namespace fuseprim::impl;

namespace {

using Mode = ScatterProblem::Mode;

// Where each axis of a selection comes from.
struct Axes {
  static constexpr int kNone = -1;

  Axes(fuseprim_indexing_t indexing, int given_axis, ArgName name, const Dims& table, const Dims& indices)
      : axis(given_axis < 0 ? given_axis + table.size() : given_axis) {
    require(axis >= 0 && axis < table.size(), "axis ", given_axis, " is outside ", name, " ", table);
    const bool takes_slices = checked(indexing) == fuseprim_indexing_slices;
    require(takes_slices || indices.size() == table.size(), "indices ", indices, " must have the rank of ",
            name, " ", table);
    const int rank = takes_slices ? table.size() - 1 + indices.size() : table.size();
    require(rank <= FUSEPRIM_MAX_NDIMS, "indices ", indices, " select ", rank, " dimensions of ", name, " ",
            table, ", but the most is ", FUSEPRIM_MAX_NDIMS);
    for (int own = 0; own < table.size(); ++own) {
      if (own != axis) {
        add(own, takes_slices ? kNone : own);
      } else if (takes_slices) {
        for (int theirs = 0; theirs < indices.size(); ++theirs) add(kNone, theirs);
      } else {
        add(kNone, own);
      }
    }
  }

  void add(int of_table, int of_indices) {
    in_table.push_back(of_table);
    in_indices.push_back(of_indices);
  }

  int axis;
  Dims in_table;
  Dims in_indices;
};

Dims picked(const Dims& values, const Dims& axes, int64_t otherwise) {
  Dims result;
  for (const int axis : axes) result.push_back(axis == Axes::kNone ? otherwise : values[axis]);
  return result;
}

// What indices select of a table. It turns views into those of the loop that problems/indexed.hpp describes.
class Selection {
 public:
  Selection(Describer& describer, fuseprim_indexing_t indexing, int axis, int table_id,
            const MemoryDesc& table, const MemoryDesc& indices)
      : axes_(indexing, axis, {table_id}, table.dims, indices.dims),
        size_(table.dims[axes_.axis]),
        indices_(describer.input(FUSEPRIM_ARG_INDICES, indices)) {
    if (indices.type != fuseprim_s32 && indices.type != fuseprim_s64)
      fail(fuseprim_unimplemented, "indices must be s32 or s64, got ", indices.type);
    const std::optional<Dims> dims =
        broadcast(picked(table.dims, axes_.in_table, 1), picked(indices.dims, axes_.in_indices, 1));
    if (!dims) {
      fail(fuseprim_invalid_argument, "indices ", indices.dims, " and ", ArgName{table_id}, " ", table.dims,
           " do not broadcast together outside axis ", axes_.axis);
    }
    dims_ = MemoryDesc::dense(*dims, fuseprim_u8).dims;
    require(size_ > 0 || is_empty(), "axis ", axes_.axis, " of ", ArgName{table_id}, " ", table.dims,
            " is empty, so no index is in range");
    indices_.strides = joined({0}, picked(indices_.strides, axes_.in_indices, 0));
  }

  const Dims& dims() const { return dims_; }
  bool is_empty() const { return dims_.product() == 0; }
  int64_t size() const { return size_; }
  const View& indices() const { return indices_; }
  IndexRange range(fuseprim_primitive_kind_t kind) const {
    return {kind, FUSEPRIM_ARG_INDICES, -size_, size_ - 1};
  }

  void lift_from_table(Dims& values, int64_t filler = 0) const {
    values = joined({values[axes_.axis]}, picked(values, axes_.in_table, filler));
  }
  // They may have fewer axes, which broadcast.
  void lift(Dims& strides) const {
    while (strides.size() <= dims_.size()) strides.insert(0, 0);
  }
  Dims loop() const { return joined({size_}, dims_); }

 private:
  Axes axes_;
  int64_t size_;
  View indices_;
  Dims dims_;
};

Description describe_gather(Describer& describer, fuseprim_indexing_t indexing, int axis,
                            const MemoryDesc& src, const MemoryDesc& indices) {
  Operand table = describer.narrow_input(FUSEPRIM_ARG_SRC, src);
  const Selection selection(describer, indexing, axis, FUSEPRIM_ARG_SRC, src, indices);
  require_dims(FUSEPRIM_ARG_DST, describer.output(), selection.dims());
  describer.apply_attributes();

  GatherProblem whole{{describer.epilogue(), selection.indices(), selection.range(fuseprim_gather)}};
  Map& map = whole.map;
  map.dims = selection.loop();
  for (Dims* strides : map.all_strides()) selection.lift(*strides);
  const auto lifted = [&](Operand operand) {
    operand.change_axes([&](Dims& values, int64_t filler) { selection.lift_from_table(values, filler); });
    return operand;
  };
  if (!can_split(whole, lifted(table))) table = describer.stager().without_groups(src.dims, table);
  table = lifted(table);
  if (!selection.is_empty()) gather_parameters(whole, table, describer.stager());
  map = reading(std::move(map), table);
  settle_domain(map, {});
  if (selection.is_empty()) return describer.finish(MapProblem{});

  std::vector<GatherProblem> pieces = split_groups(whole, table);
  for (GatherProblem& piece : std::span(pieces).subspan(1)) describer.run_after(std::move(piece));
  return describer.finish(std::move(pieces.front()));
}

MapProblem totals_of_no_updates(const Map& epilogue) {
  MapProblem problem;
  for (size_t output = 1; output < epilogue.outputs.size() && epilogue.dims.product() != 0; ++output) {
    if (!epilogue.reduced_by[output]) continue;
    const View& view = epilogue.outputs[output];
    Dims dims = epilogue.dims;
    for (int axis = 0; axis < dims.size(); ++axis) dims[axis] = view.strides[axis] == 0 ? 1 : dims[axis];
    problem.maps.push_back(neutral_values(epilogue, output, dims, view));
  }
  return problem;
}

// The epilogue is complete, and still over dst's dims.
Description finish_scatter(Describer& describer, const Selection& selection, ScatterProblem problem) {
  Map& epilogue = problem.epilogue;
  const Operand& updates = problem.updates;
  const int64_t terms = selection.dims().product();
  const double term = bound_of(updates.type) + (updates.zero_point ? bound_of(updates.zero_point->type) : 0);
  settle_domain(epilogue, {.tensors = {&updates.type, 1},
                           .integer_valued = !updates.scales &&
                                             (!updates.zero_point || is_integer(updates.zero_point->type)),
                           .bound = problem.mode == Mode::assign ? term : term * static_cast<double>(terms),
                           .complex = is_complex(updates.type)});
  if (selection.is_empty()) {
    return describer.finish(problem.mode == Mode::gradient ? as_map_problem(epilogue.starting_from(0))
                                                           : totals_of_no_updates(epilogue));
  }
  epilogue.dims = selection.loop();
  for (Dims* strides : epilogue.all_strides()) selection.lift_from_table(*strides);
  problem.updates.change_axes([&](Dims& strides, int64_t /*filler*/) { selection.lift(strides); });
  problem.indices = selection.indices();
  problem.range =
      selection.range(problem.mode == Mode::gradient ? fuseprim_gather_backward : fuseprim_scatter);
  arrange_axes(problem);
  return describer.finish(std::move(problem));
}

Description describe_gradient(Describer& describer, fuseprim_indexing_t indexing, int axis,
                              const fuseprim_gather_params_t& params, const MemoryDesc& indices,
                              const MemoryDesc& diff_dst) {
  const Selection selection(describer, indexing, axis, FUSEPRIM_ARG_DIFF_SRC, describer.output(), indices);
  require_dims(FUSEPRIM_ARG_DIFF_DST, diff_dst, selection.dims());
  ScatterProblem problem{.mode = Mode::gradient,
                         .updates = {describer.input(FUSEPRIM_ARG_DIFF_DST, diff_dst)}};
  require(params.has_padding_index == 0 || params.has_padding_index == 1, "has_padding_index is ",
          params.has_padding_index, ", which is neither 0 nor 1");
  if (const int64_t padding = params.padding_index; params.has_padding_index == 1) {
    require(padding >= -selection.size() && padding < selection.size(), "the padding index ", padding,
            " is outside an axis of ", selection.size());
    problem.padding = padding < 0 ? padding + selection.size() : padding;
  } else {
    require(padding == 0, "padding_index is ", padding, ", but has_padding_index is not set");
  }
  describer.apply_attributes();
  problem.epilogue = describer.epilogue();
  return finish_scatter(describer, selection, std::move(problem));
}

Description describe_scatter(Describer& describer, fuseprim_scatter_alg_t alg, fuseprim_indexing_t indexing,
                             int axis, const MemoryDesc& src, const MemoryDesc& indices) {
  ScatterProblem problem{
      .mode = alg == fuseprim_scatter_add ? Mode::add : Mode::assign,
      .updates = describer.quantized(describer.input(FUSEPRIM_ARG_SRC, src), FUSEPRIM_ARG_SRC, src)};
  const Selection selection(describer, indexing, axis, FUSEPRIM_ARG_DST, describer.output(), indices);
  require(src.strides_over(selection.dims()).has_value(), "src ", src.dims, " does not broadcast to ",
          selection.dims(), ", which the indices select");
  describer.apply_attributes();
  Map& epilogue = problem.epilogue = describer.epilogue();
  if (problem.mode == Mode::add) {
    require(!describer.attributes().quantization_of(FUSEPRIM_ARG_DST).zero_points,
            "add takes no zero point for dst, whose old values have it already");
    epilogue.append(fuseprim_binary_add, epilogue.load(epilogue.dst()));
  }
  return finish_scatter(describer, selection, std::move(problem));
}

// Requests decide the indices' dims and the table's, but for those of a slice after the axis.
void resize(Resizer& sizes, fuseprim_indexing_t indexing, int axis, Resizer::Tensor table,
            Resizer::Tensor indices, Resizer::Tensor selected, bool keeps_axis = false) {
  const Axes axes(indexing, axis, {}, table.get()->dims, indices.get()->dims);
  const int rank = axes.in_table.size();
  const int varied = indexing == fuseprim_indexing_slices ? axes.axis + indices.get()->rank() : rank;
  const int bits = std::min(kLengthBits, 32 / (varied + 1));
  if (!keeps_axis) sizes.set(sizes.draw(kLengthBits) + 1, {{table, axes.axis}});
  for (int each = 0; each < varied; ++each) {
    const int64_t size = sizes.draw(bits);
    sizes.set(size, {{selected, each - rank}});
    if (axes.in_table[each] != Axes::kNone) sizes.set(size, {{table, static_cast<int>(axes.in_table[each])}});
    if (axes.in_indices[each] != Axes::kNone)
      sizes.set(size, {{indices, static_cast<int>(axes.in_indices[each])}});
  }
}

}  // namespace

fuseprim_status_t fuseprim_gather_primitive_desc_create(
    fuseprim_primitive_desc_t* desc, const_fuseprim_engine_t engine, fuseprim_indexing_t indexing, int axis,
    const_fuseprim_memory_desc_t src, const_fuseprim_memory_desc_t indices, const_fuseprim_memory_desc_t dst,
    const_fuseprim_primitive_attr_t attr) {
  return create_primitive_desc(
      fuseprim_gather, desc, engine, attr, FUSEPRIM_ARG_DST, dst,
      [&](Describer& describer) {
        return describe_gather(describer, indexing, axis, FUSEPRIM_GIVEN(src), FUSEPRIM_GIVEN(indices));
      },
      [&](Resizer& sizes) { resize(sizes, indexing, axis, src, indices, dst); },
      call_of<fuseprim_gather_primitive_desc_create>(indexing, axis, src, indices, dst));
}

fuseprim_status_t fuseprim_gather_backward_primitive_desc_create(
    fuseprim_primitive_desc_t* desc, const_fuseprim_engine_t engine, fuseprim_indexing_t indexing, int axis,
    const fuseprim_gather_params_t* params, const_fuseprim_memory_desc_t indices,
    const_fuseprim_memory_desc_t diff_dst, const_fuseprim_memory_desc_t diff_src,
    const_fuseprim_primitive_attr_t attr) {
  return create_primitive_desc(
      fuseprim_gather_backward, desc, engine, attr, FUSEPRIM_ARG_DIFF_SRC, diff_src,
      [&](Describer& describer) {
        return describe_gradient(describer, indexing, axis, read_sized(params), FUSEPRIM_GIVEN(indices),
                                 FUSEPRIM_GIVEN(diff_dst));
      },
      [&](Resizer& sizes) {
        resize(sizes, indexing, axis, diff_src, indices, diff_dst, read_sized(params).has_padding_index != 0);
      },
      call_of<fuseprim_gather_backward_primitive_desc_create>(indexing, axis, params, indices, diff_dst,
                                                              diff_src));
}

fuseprim_status_t fuseprim_scatter_primitive_desc_create(
    fuseprim_primitive_desc_t* desc, const_fuseprim_engine_t engine, fuseprim_scatter_alg_t alg,
    fuseprim_indexing_t indexing, int axis, const_fuseprim_memory_desc_t src,
    const_fuseprim_memory_desc_t indices, const_fuseprim_memory_desc_t dst,
    const_fuseprim_primitive_attr_t attr) {
  return create_primitive_desc(
      fuseprim_scatter, desc, engine, attr, FUSEPRIM_ARG_DST, dst,
      [&](Describer& describer) {
        return describe_scatter(describer, checked(alg), indexing, axis, FUSEPRIM_GIVEN(src),
                                FUSEPRIM_GIVEN(indices));
      },
      [&](Resizer& sizes) { resize(sizes, indexing, axis, dst, indices, src); },
      call_of<fuseprim_scatter_primitive_desc_create>(alg, indexing, axis, src, indices, dst));
}
