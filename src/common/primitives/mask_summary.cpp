#include "common/problems/mask_summary.hpp"

#include "common/api/primitive_desc.hpp"

using namespace fuseprim::impl;

namespace {

MemoryDesc summary_of(const MemoryDesc& mask) {
  require_mask_type(mask.type);
  return MemoryDesc::dense({MaskSummary{MaskSummary::dims_of(mask)}.size()}, fuseprim_s32);
}

Description describe(Describer& describer, const MemoryDesc& mask) {
  require(describer.output() == summary_of(mask), "the summary of mask ", mask, " is ", summary_of(mask),
          ", got ", describer.output());
  const View view = broadcast_to_rank(describer.input(FUSEPRIM_ARG_MASK, mask), 4);
  describer.apply_attributes();
  require(describer.epilogue().is_bare(), "a summary takes no scales, zero point or post-ops");
  if (describer.output().elements() == 0) return describer.finish(MapProblem{});
  return describer.finish(MaskSummaryProblem{view, {MaskSummary::dims_of(mask), describer.epilogue().dst()}});
}

void resize(Resizer& sizes, Resizer::Tensor mask, Resizer::Tensor dst) {
  const bool is_square = Resizer::size_of({mask, -1}) == Resizer::size_of({mask, -2});
  sizes.vary(kBatchBits, {{mask, -4}});
  sizes.vary(kLengthBits, {{mask, -1}});
  sizes.set(is_square ? Resizer::size_of({mask, -1}) : sizes.draw(kLengthBits), {{mask, -2}});
  sizes.set(summary_of(*mask.get()).elements(), {{dst, 0}});
}

}  // namespace

fuseprim_status_t fuseprim_memory_desc_create_mask_summary(fuseprim_memory_desc_t* desc,
                                                           const_fuseprim_memory_desc_t mask) {
  return create_handle(name_of(fuseprim_mask_summary), desc,
                       [&] { return fuseprim_memory_desc{summary_of(FUSEPRIM_GIVEN(mask))}; });
}

fuseprim_status_t fuseprim_mask_summary_primitive_desc_create(fuseprim_primitive_desc_t* desc,
                                                              const_fuseprim_engine_t engine,
                                                              const_fuseprim_memory_desc_t mask,
                                                              const_fuseprim_memory_desc_t dst,
                                                              const_fuseprim_primitive_attr_t attr) {
  return create_primitive_desc(
      fuseprim_mask_summary, desc, engine, attr, FUSEPRIM_ARG_DST, dst,
      [&](Describer& describer) { return describe(describer, FUSEPRIM_GIVEN(mask)); },
      [&](Resizer& sizes) { resize(sizes, mask, dst); },
      call_of<fuseprim_mask_summary_primitive_desc_create>(mask, dst));
}
