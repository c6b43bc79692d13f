#include "common/api/primitive_desc.hpp"
#include "common/problems/rows.hpp"

using namespace fuseprim::impl;

namespace {

View elementwise_input(Describer& describer, int id, const MemoryDesc& desc) {
  describer.require_output_dims(id, desc);
  return describer.in_place_input(id, desc);
}

Description finish(Describer& describer, RowsProblem problem, int axis) {
  const Dims& dims = describer.output().dims;
  require(axis >= -dims.size() && axis < dims.size(), "axis ", axis, " is outside the dims ", dims);
  problem.value_axes = 1 << (axis < 0 ? axis + dims.size() : axis);
  problem.prologue = describer.apply_pre_ops(problem.is_backward() ? FUSEPRIM_ARG_DIFF_DST : FUSEPRIM_ARG_SRC,
                                             problem.source(), dims);
  problem.quantizer =
      describer.apply_attributes([&](const Quantizer& offered) { return problem.can_take(offered, dims); });
  problem.epilogue = describer.epilogue();
  settle_types(problem);
  if (describer.output().elements() == 0) return describer.finish(MapProblem{});
  return describer.finish(SoftmaxProblem{std::move(problem)});
}

// Rows along the last axis may be a sequence, unless they are as long as a vocabulary. Others are classes.
void resize(Resizer& sizes, int axis, const std::vector<Resizer::Tensor>& tensors) {
  constexpr int64_t kLeastVocabulary = 1 << 14;
  const int rank = tensors.front().get()->rank();
  axis = (axis + rank) % rank;
  const bool is_sequence = axis == rank - 1 && Resizer::size_of({tensors.front(), axis}) < kLeastVocabulary;
  sizes.vary_broadcast(tensors, is_sequence ? 0 : 1 << axis);
}

}  // namespace

fuseprim_status_t fuseprim_softmax_primitive_desc_create(fuseprim_primitive_desc_t* desc,
                                                         const_fuseprim_engine_t engine,
                                                         fuseprim_softmax_alg_t alg, int axis,
                                                         const_fuseprim_memory_desc_t src,
                                                         const_fuseprim_memory_desc_t dst,
                                                         const_fuseprim_primitive_attr_t attr) {
  return create_primitive_desc(
      fuseprim_softmax, desc, engine, attr, FUSEPRIM_ARG_DST, dst,
      [&](Describer& describer) {
        const bool is_log = checked(alg) == fuseprim_softmax_log;
        return finish(describer,
                      {.operation = is_log ? RowsOperation::log_softmax : RowsOperation::softmax,
                       .src = elementwise_input(describer, FUSEPRIM_ARG_SRC, FUSEPRIM_GIVEN(src))},
                      axis);
      },
      [&](Resizer& sizes) { resize(sizes, axis, {dst, src}); },
      call_of<fuseprim_softmax_primitive_desc_create>(alg, axis, src, dst));
}

fuseprim_status_t fuseprim_softmax_backward_primitive_desc_create(
    fuseprim_primitive_desc_t* desc, const_fuseprim_engine_t engine, fuseprim_softmax_alg_t alg, int axis,
    const_fuseprim_memory_desc_t dst, const_fuseprim_memory_desc_t diff_dst,
    const_fuseprim_memory_desc_t diff_src, const_fuseprim_primitive_attr_t attr) {
  return create_primitive_desc(
      fuseprim_softmax_backward, desc, engine, attr, FUSEPRIM_ARG_DIFF_SRC, diff_src,
      [&](Describer& describer) {
        const bool is_log = checked(alg) == fuseprim_softmax_log;
        return finish(
            describer,
            {.operation = is_log ? RowsOperation::log_softmax_backward : RowsOperation::softmax_backward,
             .src = elementwise_input(describer, FUSEPRIM_ARG_DST, FUSEPRIM_GIVEN(dst)),
             .diff_dst = elementwise_input(describer, FUSEPRIM_ARG_DIFF_DST, FUSEPRIM_GIVEN(diff_dst))},
            axis);
      },
      [&](Resizer& sizes) { resize(sizes, axis, {diff_src, dst, diff_dst}); },
      call_of<fuseprim_softmax_backward_primitive_desc_create>(alg, axis, dst, diff_dst, diff_src));
}
