#include "common/problems/top_k.hpp"

#include "common/api/primitive_desc.hpp"
#include "common/api/sized_struct.hpp"
#include "common/problems/lines.hpp"

using namespace fuseprim::impl;

namespace {

View declare_indices(Describer& describer, const MemoryDesc& indices, int64_t length) {
  describer.require_output_dims(FUSEPRIM_ARG_INDICES, indices);
  if (indices.type != fuseprim_s64 && indices.type != fuseprim_s32)
    fail(fuseprim_unimplemented, "indices must be s64 or s32, got ", indices.type);
  require(indices.type == fuseprim_s64 || length <= int64_t{1} << 31, "an axis of ", length,
          " has indices beyond s32");
  return describer.side_output(FUSEPRIM_ARG_INDICES, indices);
}

Description describe(Describer& describer, int axis, const fuseprim_top_k_params_t& params,
                     const MemoryDesc& src, const MemoryDesc* indices) {
  require(params.smallest == 0 || params.smallest == 1, "smallest must be 0 or 1, got ", params.smallest);
  axis = checked_axis(axis, src.dims);
  const Dims& dims = describer.output().dims;
  Dims wanted = src.dims;
  if (dims.size() == wanted.size()) wanted[axis] = dims[axis];
  require(dims == wanted, "dst ", dims, " must have the dims of src ", src.dims, ", but for axis ", axis);
  require(dims[axis] <= src.dims[axis], "k is ", dims[axis], ", but axis ", axis, " of src ", src.dims,
          " has only ", src.dims[axis], " values");
  if (is_complex(src.type)) fail(fuseprim_unimplemented, "src must be real, got ", src.type);

  TopKProblem problem{.smallest = params.smallest != 0,
                      .length = src.dims[axis],
                      .src = describer.input(FUSEPRIM_ARG_SRC, src)};
  std::vector views{&problem.src};
  if (indices != nullptr)
    views.push_back(&problem.indices.emplace(declare_indices(describer, *indices, problem.length)));
  describer.apply_attributes();
  problem.epilogue = describer.epilogue();
  settle_domain(problem.epilogue, {.tensors = {&src.type, 1}, .bound = bound_of(src.type)});
  if (describer.output().elements() == 0) return describer.finish(MapProblem{});
  arrange_lines(problem.epilogue, axis, views, /*follows_dst=*/false);
  return describer.finish(std::move(problem));
}

// A model fixes k and the length of the axis, unless it sorts.
void resize(Resizer& sizes, int axis, const std::vector<Resizer::Tensor>& tensors) {
  axis = checked_axis(axis, tensors[0].get()->dims);
  const bool sorts = Resizer::size_of({tensors[0], axis}) == Resizer::size_of({tensors[1], axis});
  sizes.vary_broadcast(tensors, sorts ? 0 : 1 << axis);
}

}  // namespace

fuseprim_status_t fuseprim_top_k_primitive_desc_create(
    fuseprim_primitive_desc_t* desc, const_fuseprim_engine_t engine, int axis,
    const fuseprim_top_k_params_t* params, const_fuseprim_memory_desc_t src, const_fuseprim_memory_desc_t dst,
    const_fuseprim_memory_desc_t indices, const_fuseprim_primitive_attr_t attr) {
  return create_primitive_desc(
      fuseprim_top_k, desc, engine, attr, FUSEPRIM_ARG_DST, dst,
      [&](Describer& describer) {
        return describe(describer, axis, read_sized(params), FUSEPRIM_GIVEN(src), indices);
      },
      [&](Resizer& sizes) { resize(sizes, axis, {src, dst, indices}); },
      call_of<fuseprim_top_k_primitive_desc_create>(axis, params, src, dst, indices));
}
