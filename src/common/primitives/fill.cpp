#include "common/api/primitive_desc.hpp"

using namespace fuseprim::impl;

fuseprim_status_t fuseprim_fill_primitive_desc_create(fuseprim_primitive_desc_t* desc,
                                                      const_fuseprim_engine_t engine, double value,
                                                      const_fuseprim_memory_desc_t dst,
                                                      const_fuseprim_primitive_attr_t attr) {
  return create_primitive_desc(
      fuseprim_fill, desc, engine, attr, FUSEPRIM_ARG_DST, dst,
      [&](Describer& describer) {
        describer.epilogue().t() = Value::constant(value);
        return describer.finish_map();
      },
      [&](Resizer& sizes) { sizes.vary_broadcast({dst}); },
      call_of<fuseprim_fill_primitive_desc_create>(value, dst));
}

fuseprim_status_t fuseprim_fill_from_memory_primitive_desc_create(fuseprim_primitive_desc_t* desc,
                                                                  const_fuseprim_engine_t engine,
                                                                  const_fuseprim_memory_desc_t src,
                                                                  const_fuseprim_memory_desc_t dst,
                                                                  const_fuseprim_primitive_attr_t attr) {
  return create_primitive_desc(
      fuseprim_fill, desc, engine, attr, FUSEPRIM_ARG_DST, dst,
      [&](Describer& describer) {
        const int64_t count = FUSEPRIM_GIVEN(src).elements();
        require(count == 1, "src must hold one element, got ", src->dims);
        View scalar = describer.input(FUSEPRIM_ARG_SRC, *src);
        scalar.strides = {};
        describer.epilogue().t() = describer.epilogue().load(scalar);
        return describer.finish_map();
      },
      [&](Resizer& sizes) { sizes.vary_broadcast({dst}); },
      call_of<fuseprim_fill_from_memory_primitive_desc_create>(src, dst));
}
