#include "common/api/primitive_desc.hpp"

using namespace fuseprim::impl;

fuseprim_status_t fuseprim_eltwise_primitive_desc_create(fuseprim_primitive_desc_t* desc,
                                                         const_fuseprim_engine_t engine,
                                                         fuseprim_eltwise_alg_t alg, double alpha,
                                                         double beta, const_fuseprim_memory_desc_t src,
                                                         const_fuseprim_memory_desc_t dst,
                                                         const_fuseprim_primitive_attr_t attr) {
  return create_primitive_desc(
      fuseprim_eltwise, desc, engine, attr, FUSEPRIM_ARG_DST, dst,
      [&](Describer& describer) {
        describer.require_output_dims(FUSEPRIM_ARG_SRC, FUSEPRIM_GIVEN(src));
        describer.epilogue().t() = describer.dequantize(FUSEPRIM_ARG_SRC, *src);
        describer.epilogue().append(checked(Eltwise{alg, alpha, beta}));
        return describer.finish_map();
      },
      [&](Resizer& sizes) { sizes.vary_broadcast({dst, src}); },
      call_of<fuseprim_eltwise_primitive_desc_create>(alg, alpha, beta, src, dst));
}

fuseprim_status_t fuseprim_eltwise_backward_primitive_desc_create(
    fuseprim_primitive_desc_t* desc, const_fuseprim_engine_t engine, fuseprim_eltwise_alg_t alg, double alpha,
    double beta, fuseprim_gradient_source_t source, const_fuseprim_memory_desc_t forward,
    const_fuseprim_memory_desc_t diff_dst, const_fuseprim_memory_desc_t diff_src,
    const_fuseprim_primitive_attr_t attr) {
  return create_primitive_desc(
      fuseprim_eltwise_backward, desc, engine, attr, FUSEPRIM_ARG_DIFF_SRC, diff_src,
      [&](Describer& describer) {
        const Eltwise function = checked(Eltwise{alg, alpha, beta, source});
        const int forward_id = source == fuseprim_from_src ? FUSEPRIM_ARG_SRC : FUSEPRIM_ARG_DST;
        describer.require_output_dims(FUSEPRIM_ARG_DIFF_DST, FUSEPRIM_GIVEN(diff_dst));
        describer.require_output_dims(forward_id, FUSEPRIM_GIVEN(forward));
        describer.epilogue().t() = describer.load(FUSEPRIM_ARG_DIFF_DST, *diff_dst);
        describer.append_gradient(function, describer.load(forward_id, *forward));
        return describer.finish_map();
      },
      [&](Resizer& sizes) { sizes.vary_broadcast({diff_src, forward, diff_dst}); },
      call_of<fuseprim_eltwise_backward_primitive_desc_create>(alg, alpha, beta, source, forward, diff_dst,
                                                               diff_src));
}
