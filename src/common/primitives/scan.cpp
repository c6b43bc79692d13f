#include "common/problems/scan.hpp"

#include "common/api/primitive_desc.hpp"
#include "common/api/sized_struct.hpp"
#include "common/problems/lines.hpp"

using namespace fuseprim::impl;

namespace {

ScanProblem read_options(fuseprim_reduction_alg_t alg, const fuseprim_scan_params_t* given) {
  require(checked(alg) == fuseprim_reduction_sum || alg == fuseprim_reduction_product ||
              alg == fuseprim_reduction_min || alg == fuseprim_reduction_max,
          "the algorithm must be sum, product, min or max, got ", alg);
  const fuseprim_scan_params_t params = read_sized(given);
  require(params.exclusive == 0 || params.exclusive == 1, "exclusive must be 0 or 1, got ", params.exclusive);
  require(params.reverse == 0 || params.reverse == 1, "reverse must be 0 or 1, got ", params.reverse);
  return {.alg = alg, .exclusive = params.exclusive != 0, .reverse = params.reverse != 0};
}

View real_input(Describer& describer, int id, const MemoryDesc& desc) {
  describer.require_output_dims(id, desc);
  if (is_complex(desc.type)) fail(fuseprim_unimplemented, ArgName{id}, " must be real, got ", desc.type);
  return describer.in_place_input(id, desc);
}

Description describe(Describer& describer, ScanProblem problem, int axis, const MemoryDesc& src) {
  problem.src = real_input(describer, FUSEPRIM_ARG_SRC, src);
  axis = checked_axis(axis, src.dims);
  describer.apply_attributes();
  problem.epilogue = describer.epilogue();
  // An extreme of no values is at the end of the caller's type, and not of the one that stands in for it.
  const bool picks = problem.alg == fuseprim_reduction_min || problem.alg == fuseprim_reduction_max;
  if (picks && problem.exclusive && is_integer(src.type) && is_narrow(src.type))
    problem.epilogue.prepend({fuseprim_eltwise_clip, lowest_of(src.type), largest_of(src.type)});
  Producer producer{.tensors = {&src.type, 1}};
  if (is_integer(src.type) && problem.alg != fuseprim_reduction_product) {
    const int64_t terms = problem.alg == fuseprim_reduction_sum ? src.dims[axis] : 1;
    producer.bound = bound_of(src.type) * static_cast<double>(terms);
  }
  settle_domain(problem.epilogue, producer);
  if (src.elements() == 0) return describer.finish(MapProblem{});
  arrange_lines(problem.epilogue, axis, {&problem.src}, /*follows_dst=*/true);
  return describer.finish(std::move(problem));
}

Description describe_gradient(Describer& describer, ScanProblem forward, int axis, const MemoryDesc* src,
                              const MemoryDesc& diff_dst) {
  const bool is_sum = forward.alg == fuseprim_reduction_sum;
  require((src == nullptr) == is_sum, "the gradient of a running ", forward.alg,
          is_sum ? " takes no src" : " needs src");
  View incoming = real_input(describer, FUSEPRIM_ARG_DIFF_DST, diff_dst);
  forward.src = src == nullptr ? incoming : real_input(describer, FUSEPRIM_ARG_SRC, *src);
  axis = checked_axis(axis, diff_dst.dims);
  describer.apply_attributes();
  forward.epilogue = describer.epilogue();
  const std::array types{forward.src.type, incoming.type};
  settle_domain(forward.epilogue, {.tensors = types, .integer_valued = false});
  if (diff_dst.elements() == 0) return describer.finish(MapProblem{});
  arrange_lines(forward.epilogue, axis, {&forward.src, &incoming}, /*follows_dst=*/true);
  return describer.finish(ScanGradientProblem{std::move(forward), incoming});
}

}  // namespace

fuseprim_status_t fuseprim_scan_primitive_desc_create(
    fuseprim_primitive_desc_t* desc, const_fuseprim_engine_t engine, fuseprim_reduction_alg_t alg, int axis,
    const fuseprim_scan_params_t* params, const_fuseprim_memory_desc_t src, const_fuseprim_memory_desc_t dst,
    const_fuseprim_primitive_attr_t attr) {
  return create_primitive_desc(
      fuseprim_scan, desc, engine, attr, FUSEPRIM_ARG_DST, dst,
      [&](Describer& describer) {
        return describe(describer, read_options(alg, params), axis, FUSEPRIM_GIVEN(src));
      },
      [&](Resizer& sizes) { sizes.vary_broadcast({dst, src}); },
      call_of<fuseprim_scan_primitive_desc_create>(alg, axis, params, src, dst));
}

fuseprim_status_t fuseprim_scan_backward_primitive_desc_create(
    fuseprim_primitive_desc_t* desc, const_fuseprim_engine_t engine, fuseprim_reduction_alg_t alg, int axis,
    const fuseprim_scan_params_t* params, const_fuseprim_memory_desc_t src,
    const_fuseprim_memory_desc_t diff_dst, const_fuseprim_memory_desc_t diff_src,
    const_fuseprim_primitive_attr_t attr) {
  return create_primitive_desc(
      fuseprim_scan_backward, desc, engine, attr, FUSEPRIM_ARG_DIFF_SRC, diff_src,
      [&](Describer& describer) {
        return describe_gradient(describer, read_options(alg, params), axis, src, FUSEPRIM_GIVEN(diff_dst));
      },
      [&](Resizer& sizes) { sizes.vary_broadcast({diff_src, diff_dst, src}); },
      call_of<fuseprim_scan_backward_primitive_desc_create>(alg, axis, params, src, diff_dst, diff_src));
}
