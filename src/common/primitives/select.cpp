#include "common/api/primitive_desc.hpp"

using namespace fuseprim::impl;

fuseprim_status_t fuseprim_select_primitive_desc_create(
    fuseprim_primitive_desc_t* desc, const_fuseprim_engine_t engine, const_fuseprim_memory_desc_t condition,
    const_fuseprim_memory_desc_t src0, const_fuseprim_memory_desc_t src1, const_fuseprim_memory_desc_t dst,
    const_fuseprim_primitive_attr_t attr) {
  return create_primitive_desc(
      fuseprim_select, desc, engine, attr, FUSEPRIM_ARG_DST, dst,
      [&](Describer& describer) {
        describer.require_broadcast_to_output(
            {FUSEPRIM_GIVEN(condition).dims, FUSEPRIM_GIVEN(src0).dims, FUSEPRIM_GIVEN(src1).dims});
        const Value chosen = describer.dequantize(FUSEPRIM_ARG_SRC_0, *src0);
        const Value other = describer.dequantize(FUSEPRIM_ARG_SRC_1, *src1);
        Map& map = describer.epilogue();
        map.t() = map.add(
            {Op::select, {describer.load_condition(FUSEPRIM_ARG_CONDITION, *condition), chosen, other}});
        return describer.finish_map();
      },
      [&](Resizer& sizes) { sizes.vary_broadcast({dst, condition, src0, src1}); },
      call_of<fuseprim_select_primitive_desc_create>(condition, src0, src1, dst));
}
