#include "common/api/primitive_desc.hpp"

using namespace fuseprim::impl;

fuseprim_status_t fuseprim_gate_backward_primitive_desc_create(
    fuseprim_primitive_desc_t* desc, const_fuseprim_engine_t engine, fuseprim_eltwise_alg_t alg, double alpha,
    double beta, const_fuseprim_memory_desc_t gate, const_fuseprim_memory_desc_t up,
    const_fuseprim_memory_desc_t diff_dst, const_fuseprim_memory_desc_t diff_gate,
    const_fuseprim_memory_desc_t diff_up, const_fuseprim_primitive_attr_t attr) {
  return create_primitive_desc(
      fuseprim_gate_backward, desc, engine, attr, FUSEPRIM_ARG_DIFF_GATE, diff_gate,
      [&](Describer& describer) {
        const Eltwise function = checked(Eltwise{alg, alpha, beta});
        const auto load = [&](int id, const MemoryDesc& input) {
          describer.require_output_dims(id, input);
          return describer.load(id, input);
        };
        const Value g = load(FUSEPRIM_ARG_GATE, FUSEPRIM_GIVEN(gate));
        const Value u = load(FUSEPRIM_ARG_UP, FUSEPRIM_GIVEN(up));
        const Value incoming = load(FUSEPRIM_ARG_DIFF_DST, FUSEPRIM_GIVEN(diff_dst));
        Map& map = describer.epilogue();
        describer.store(map.add(fuseprim_binary_mul, incoming, map.add({Op::eltwise, {g}, function})),
                        FUSEPRIM_ARG_DIFF_UP, FUSEPRIM_GIVEN(diff_up));
        map.t() = map.add(fuseprim_binary_mul, incoming, u);
        describer.append_gradient(function, g);
        return describer.finish_map();
      },
      [&](Resizer& sizes) { sizes.vary_broadcast({diff_gate, diff_up, gate, up, diff_dst}); },
      call_of<fuseprim_gate_backward_primitive_desc_create>(alg, alpha, beta, gate, up, diff_dst, diff_gate,
                                                            diff_up));
}
