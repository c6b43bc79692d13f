#include "common/problems/rotary.hpp"

#include "common/api/primitive_desc.hpp"

using namespace fuseprim::impl;

namespace {

fuseprim_status_t create(fuseprim_primitive_kind_t kind, fuseprim_primitive_desc_t* desc,
                         const_fuseprim_engine_t engine, fuseprim_pairing_t pairing,
                         const_fuseprim_memory_desc_t src, const_fuseprim_memory_desc_t cos,
                         const_fuseprim_memory_desc_t sin, const_fuseprim_memory_desc_t dst,
                         const_fuseprim_primitive_attr_t attr, const auto& record) {
  const bool is_backward = kind == fuseprim_rotary_backward;
  const ArgName source{is_backward ? FUSEPRIM_ARG_DIFF_DST : FUSEPRIM_ARG_SRC};
  const auto describe = [&](Describer& describer) {
    require(src != nullptr, source, " is null");
    describer.require_output_dims(source.id, *src);
    Dims pairs = src->dims;
    require(!pairs.empty() && pairs.back() % 2 == 0, source, " ", pairs, " needs a last axis of even size");
    pairs.back() /= 2;
    const auto table = [&](int id, const MemoryDesc& given) {
      View view = describer.input(id, given);
      const std::optional<Dims> strides = given.strides_over(pairs);
      require(strides.has_value(), ArgName{id}, " ", given.dims, " does not broadcast to the pairs ", pairs,
              " of ", source);
      return broadcast_to_rank(view, pairs.size());
    };
    RotaryProblem problem{.is_interleaved = checked(pairing) == fuseprim_pairing_interleaved,
                          .is_backward = is_backward,
                          .src = describer.in_place_input(source.id, *src),
                          .cos = table(FUSEPRIM_ARG_COS, FUSEPRIM_GIVEN(cos)),
                          .sin = table(FUSEPRIM_ARG_SIN, FUSEPRIM_GIVEN(sin))};
    const std::array types{src->type, cos->type, sin->type};
    for (const DataType type : types) {
      if (is_complex(type)) fail(fuseprim_unimplemented, "it takes real types, not ", type);
    }
    describer.apply_attributes();
    problem.epilogue = describer.epilogue();
    settle_domain(problem.epilogue, {.tensors = types, .integer_valued = false});
    return src->elements() == 0 ? describer.finish(MapProblem{}) : describer.finish(std::move(problem));
  };
  return create_primitive_desc(
      kind, desc, engine, attr, is_backward ? FUSEPRIM_ARG_DIFF_SRC : FUSEPRIM_ARG_DST, dst, describe,
      [&](Resizer& sizes) { sizes.vary_broadcast({dst, src, cos, sin}, 1 << (dst->rank() - 1)); }, record);
}

}  // namespace

fuseprim_status_t fuseprim_rotary_primitive_desc_create(
    fuseprim_primitive_desc_t* desc, const_fuseprim_engine_t engine, fuseprim_pairing_t pairing,
    const_fuseprim_memory_desc_t src, const_fuseprim_memory_desc_t cos, const_fuseprim_memory_desc_t sin,
    const_fuseprim_memory_desc_t dst, const_fuseprim_primitive_attr_t attr) {
  return create(fuseprim_rotary, desc, engine, pairing, src, cos, sin, dst, attr,
                call_of<fuseprim_rotary_primitive_desc_create>(pairing, src, cos, sin, dst));
}

fuseprim_status_t fuseprim_rotary_backward_primitive_desc_create(
    fuseprim_primitive_desc_t* desc, const_fuseprim_engine_t engine, fuseprim_pairing_t pairing,
    const_fuseprim_memory_desc_t diff_dst, const_fuseprim_memory_desc_t cos, const_fuseprim_memory_desc_t sin,
    const_fuseprim_memory_desc_t diff_src, const_fuseprim_primitive_attr_t attr) {
  return create(
      fuseprim_rotary_backward, desc, engine, pairing, diff_dst, cos, sin, diff_src, attr,
      call_of<fuseprim_rotary_backward_primitive_desc_create>(pairing, diff_dst, cos, sin, diff_src));
}
