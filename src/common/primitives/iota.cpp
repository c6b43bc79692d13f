#include "common/api/primitive_desc.hpp"

using namespace fuseprim::impl;

fuseprim_status_t fuseprim_iota_primitive_desc_create(fuseprim_primitive_desc_t* desc,
                                                      const_fuseprim_engine_t engine, int axis, double start,
                                                      double step, const_fuseprim_memory_desc_t dst,
                                                      const_fuseprim_primitive_attr_t attr) {
  return create_primitive_desc(
      fuseprim_iota, desc, engine, attr, FUSEPRIM_ARG_DST, dst,
      [&](Describer& describer) {
        const int rank = dst->rank();
        require(axis >= -rank && axis < rank, "axis ", axis, " is outside dst ", dst->dims);
        Dims strides = Dims::filled(rank, 0);
        strides[(axis + rank) % rank] = dst->dims[(axis + rank) % rank] == 1 ? 0 : 1;
        Map& map = describer.epilogue();
        map.t() = map.add({Op::index, {map.load(index_view(strides))}});
        map.append(fuseprim_binary_mul, Value::constant(step));
        map.append(fuseprim_binary_add, Value::constant(start));
        return describer.finish_map();
      },
      [&](Resizer& sizes) { sizes.vary_broadcast({dst}); },
      call_of<fuseprim_iota_primitive_desc_create>(axis, start, step, dst));
}
