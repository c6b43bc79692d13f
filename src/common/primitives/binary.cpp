#include "common/api/primitive_desc.hpp"

using namespace fuseprim::impl;

fuseprim_status_t fuseprim_binary_primitive_desc_create(
    fuseprim_primitive_desc_t* desc, const_fuseprim_engine_t engine, fuseprim_binary_alg_t alg,
    const_fuseprim_memory_desc_t src0, const_fuseprim_memory_desc_t src1, const_fuseprim_memory_desc_t dst,
    const_fuseprim_primitive_attr_t attr) {
  return create_primitive_desc(
      fuseprim_binary, desc, engine, attr, FUSEPRIM_ARG_DST, dst,
      [&](Describer& describer) {
        describer.require_broadcast_to_output({FUSEPRIM_GIVEN(src0).dims, FUSEPRIM_GIVEN(src1).dims});
        Map& map = describer.epilogue();
        map.t() = describer.dequantize(FUSEPRIM_ARG_SRC_0, *src0);
        map.append(checked(alg), describer.dequantize(FUSEPRIM_ARG_SRC_1, *src1));
        return describer.finish_map();
      },
      [&](Resizer& sizes) { sizes.vary_broadcast({dst, src0, src1}); },
      call_of<fuseprim_binary_primitive_desc_create>(alg, src0, src1, dst));
}
