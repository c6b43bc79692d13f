#include "common/api/primitive_desc.hpp"

using namespace fuseprim::impl;

fuseprim_status_t fuseprim_reorder_primitive_desc_create(fuseprim_primitive_desc_t* desc,
                                                         const_fuseprim_engine_t engine,
                                                         const_fuseprim_memory_desc_t src,
                                                         const_fuseprim_memory_desc_t dst,
                                                         const_fuseprim_primitive_attr_t attr) {
  return create_primitive_desc(
      fuseprim_reorder, desc, engine, attr, FUSEPRIM_ARG_DST, dst,
      [&](Describer& describer) {
        describer.require_output_dims(FUSEPRIM_ARG_SRC, FUSEPRIM_GIVEN(src));
        describer.epilogue().t() = describer.dequantize(FUSEPRIM_ARG_SRC, *src);
        return describer.finish_map();
      },
      [&](Resizer& sizes) { sizes.vary_broadcast({dst, src}); },
      call_of<fuseprim_reorder_primitive_desc_create>(src, dst));
}
