#include "common/api/primitive_desc.hpp"

using namespace fuseprim::impl;

namespace {

// Splits src's dimensions into those that index the outputs and those that are reduced.
ReductionProblem split_axes(fuseprim_reduction_alg_t alg, int axis_mask, const View& whole, const Dims& src,
                            const Dims& dst) {
  require(axis_mask >= 0 && axis_mask >> src.size() == 0, "axis mask ", Mask{axis_mask},
          " names a dimension that src ", src, " does not have");
  ReductionProblem problem{.alg = alg, .src = whole};
  Dims kept = src;
  Dims dropped = src;
  for (int axis = src.size() - 1; axis >= 0; --axis) {
    if ((axis_mask >> axis & 1) == 0) continue;
    problem.reduced_dims.insert(0, src[axis]);
    problem.reduced_strides.insert(0, whole.strides[axis]);
    kept[axis] = 1;
    dropped.erase(axis);
    problem.src.strides[axis] = 0;
    if (dst.size() != src.size()) problem.src.strides.erase(axis);
  }
  require(dst == kept || dst == dropped, "src ", src, " reduced over mask ", Mask{axis_mask}, " gives ", kept,
          " or ", dropped, ", but dst is ", dst);
  return problem;
}

void check_arg_reduction(const ReductionProblem& problem, const Map& epilogue) {
  require(problem.reduced_dims.size() == 1, problem.alg, " takes one axis, got ",
          problem.reduced_dims.size());
  require(epilogue.is_bare(), problem.alg, " takes no scales, zero points or post-ops");
  if (epilogue.dst().type != fuseprim_s64 && epilogue.dst().type != fuseprim_s32) {
    fail(fuseprim_unimplemented, problem.alg, " writes s64 or s32, not ", epilogue.dst().type);
  }
  require(epilogue.dst().type == fuseprim_s64 || problem.reduced_dims[0] <= int64_t{1} << 31, "an axis of ",
          problem.reduced_dims[0], " has indices beyond s32");
}

Producer producer_of(const ReductionProblem& problem) {
  return {.tensors = {&problem.src.type, 1},
          .integer_valued = row_of(problem.alg).keeps_integers,
          .bound = bound_after(problem.alg, bound_of(problem.src.type), problem.reduced_dims.product()),
          .complex = is_complex(problem.src.type)};
}

// Gives the epilogue the axes that dst has dropped, and makes the prologue read src.
void join_loops(Map& prologue, Map& epilogue, int axis_mask, const View& src) {
  prologue = prologue.reading(src);
  for (int axis = 0; epilogue.dims.size() < prologue.dims.size(); ++axis) {
    if ((axis_mask >> axis & 1) == 0) continue;
    epilogue.dims.insert(axis, 1);
    for (Dims* strides : epilogue.all_strides()) strides->insert(axis, 0);
  }
}

Description describe(Describer& describer, fuseprim_reduction_alg_t alg, int axis_mask,
                     const MemoryDesc& src) {
  const View whole = describer.input(FUSEPRIM_ARG_SRC, src);
  ReductionProblem problem = split_axes(alg, axis_mask, whole, src.dims, describer.output().dims);
  if (is_complex(src.type) && !row_of(alg).complex) {
    fail(fuseprim_unimplemented, alg, " does not take ", src.type, "; sum and mean do");
  }
  problem.prologue = describer.apply_pre_ops(FUSEPRIM_ARG_SRC, whole, src.dims);
  describer.apply_attributes();
  problem.epilogue = describer.epilogue();
  if (problem.is_arg()) check_arg_reduction(problem, problem.epilogue);
  if (problem.prologue) {
    settle_domain(*problem.prologue, problem.epilogue, producer_of(problem));
  } else {
    settle_domain(problem.epilogue, producer_of(problem));
  }

  if (describer.output().elements() == 0) return describer.finish(MapProblem{});
  const int64_t count = problem.reduced_dims.product();
  require(count > 0 || row_of(alg).of_none, alg, " of no values is undefined: src is ", src.dims,
          ", the axis mask ", Mask{axis_mask});
  if (count <= (problem.prologue ? 0 : 1)) return describer.finish(as_map_problem(as_map(problem)));
  if (problem.prologue) join_loops(*problem.prologue, problem.epilogue, axis_mask, whole);
  collapse(problem.reduced_dims, std::array{&problem.reduced_strides});
  return describer.finish(std::move(problem));
}

void resize(Resizer& sizes, int axis_mask, Resizer::Tensor src, Resizer::Tensor dst) {
  sizes.set_source(src);
  sizes.vary_broadcast({src});
  const Dims& dims = src.get()->dims;
  const bool keeps_axes = dst.get()->rank() == dims.size();
  for (int axis = 0, in_dst = 0; axis < dims.size(); ++axis) {
    if (keeps_axes || (axis_mask >> axis & 1) == 0) sizes.set(dims[axis], {{dst, in_dst++}});
  }
}

}  // namespace

fuseprim_status_t fuseprim_reduction_primitive_desc_create(fuseprim_primitive_desc_t* desc,
                                                           const_fuseprim_engine_t engine,
                                                           fuseprim_reduction_alg_t alg, int axis_mask,
                                                           const_fuseprim_memory_desc_t src,
                                                           const_fuseprim_memory_desc_t dst,
                                                           const_fuseprim_primitive_attr_t attr) {
  return create_primitive_desc(
      fuseprim_reduction, desc, engine, attr, FUSEPRIM_ARG_DST, dst,
      [&](Describer& describer) { return describe(describer, checked(alg), axis_mask, FUSEPRIM_GIVEN(src)); },
      [&](Resizer& sizes) { resize(sizes, axis_mask, src, dst); },
      call_of<fuseprim_reduction_primitive_desc_create>(alg, axis_mask, src, dst));
}
