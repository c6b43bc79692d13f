#include "common/api/primitive_desc.hpp"

using namespace fuseprim::impl;

namespace {

void check_shapes(std::span<const const_fuseprim_memory_desc_t> srcs, const Dims& dst, int axis) {
  int64_t total = 0;
  for (int index = 0; index < std::ssize(srcs); ++index) {
    const ArgName name{FUSEPRIM_ARG_MULTIPLE_SRC(index)};
    require(srcs[index] != nullptr, name, " is null");
    const Dims& dims = srcs[index]->dims;
    Dims expected = dst;
    if (dims.size() == dst.size()) expected[axis] = dims[axis];
    require(dims == expected, name, " ", dims, " must match dst ", dst, " except along axis ", axis);
    total += dims[axis];
    require(total <= dst[axis], "the first ", index + 1, " sources add up to ", total, " along axis ", axis,
            ", more than dst ", dst);
  }
  require(total == dst[axis], "the sources add up to ", total, " along axis ", axis, ", less than dst ", dst);
}

Description describe(Describer& describer, std::span<const const_fuseprim_memory_desc_t> srcs, int axis) {
  const Dims dst = describer.output().dims;
  require(axis >= -dst.size() && axis < dst.size(), "axis ", axis, " is outside dst ", dst);
  if (axis < 0) axis += dst.size();
  check_shapes(srcs, dst, axis);

  std::vector<Piece> pieces;
  Dims origin = Dims::filled(dst.size(), 0);
  for (int index = 0; const MemoryDesc* src : srcs) {
    pieces.push_back({origin, src->dims, describer.input(FUSEPRIM_ARG_MULTIPLE_SRC(index++), *src)});
    origin[axis] += src->dims[axis];
  }
  return describer.finish_pieces(pieces);
}

void resize(Resizer& sizes, std::span<const_fuseprim_memory_desc_t> srcs, Resizer::Tensor dst, int axis) {
  std::vector<Resizer::Tensor> tensors{dst};
  tensors.insert(tensors.end(), srcs.begin(), srcs.end());
  sizes.vary_broadcast(tensors, 1 << (axis < 0 ? axis + dst.get()->rank() : axis));
  int64_t total = 0;
  for (const_fuseprim_memory_desc_t& src : srcs) {
    sizes.vary(kBatchBits, {{src, axis}});
    total += Resizer::size_of({src, axis});
  }
  sizes.set(total, {{dst, axis}});
}

}  // namespace

fuseprim_status_t fuseprim_concat_primitive_desc_create(fuseprim_primitive_desc_t* desc,
                                                        const_fuseprim_engine_t engine, int axis, int count,
                                                        const const_fuseprim_memory_desc_t* srcs,
                                                        const_fuseprim_memory_desc_t dst,
                                                        const_fuseprim_primitive_attr_t attr) {
  std::vector<const_fuseprim_memory_desc_t> sources;
  return create_primitive_desc(
      fuseprim_concat, desc, engine, attr, FUSEPRIM_ARG_DST, dst,
      [&](Describer& describer) {
        require(count >= 1 && count <= FUSEPRIM_MAX_CONCAT_SOURCES, "count is ", count, ", outside 1 to ",
                FUSEPRIM_MAX_CONCAT_SOURCES);
        if (sources.empty()) sources.assign(&FUSEPRIM_GIVEN(srcs), srcs + count);
        return describe(describer, sources, axis);
      },
      [&](Resizer& sizes) { resize(sizes, sources, dst, axis); },
      call_of<fuseprim_concat_primitive_desc_create>(axis, count, srcs, dst));
}
