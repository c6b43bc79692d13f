// How a Describer turns the attributes' scales and zero points into arguments.
#include "common/dispatch/description.hpp"
#include "common/dispatch/resizer.hpp"

namespace fuseprim::impl {
namespace {

struct MaskedScales {
  int64_t count;
  Dims strides;
};

MaskedScales lay_out_scales(int mask, ArgName scales, ArgName tensor, const Dims& dims) {
  require(mask >> dims.size() == 0, scales, ": mask ", Mask{mask}, " names a dimension that ", tensor, " ",
          dims, " does not have");
  MaskedScales layout{1, Dims::filled(dims.size(), 0)};
  for (int axis = dims.size() - 1; axis >= 0; --axis) {
    if ((mask >> axis & 1) == 0 || dims[axis] == 1) continue;
    layout.strides[axis] = layout.count;
    layout.count *= dims[axis];
  }
  return layout;
}

}  // namespace

std::optional<View> Describer::parameter(int parameter_id, const Quantization::Parameter& given,
                                         ArgName tensor, const Dims& blocks) {
  if (!given) return std::nullopt;
  if (!given.desc) {
    const MaskedScales layout = lay_out_scales(given.mask, {parameter_id}, tensor, blocks);
    const bool is_scales = parameter_id == FUSEPRIM_ARG_SCALES(tensor.id);
    View view = declare(parameter_id, Role::parameter,
                        MemoryDesc::dense(is_scales || given.mask != 0 ? Dims{layout.count} : Dims{},
                                          is_scales ? fuseprim_f32 : fuseprim_s32));
    view.strides = layout.strides;
    return view;
  }
  const MemoryDesc desc = attributes_.is_resized ? fitted(*given.desc, blocks) : MemoryDesc(*given.desc);
  View view = declare(parameter_id, Role::parameter, desc);
  const std::optional<Dims> strides = desc.strides_over(blocks);
  if (!strides) {
    fail(fuseprim_invalid_argument, ArgName{parameter_id}, " ", desc.dims, " must broadcast to ", blocks,
         ", which counts the groups of ", tensor);
  }
  view.strides = *strides;
  return view;
}

Operand Describer::with_parameters(const View& view, int id, const MemoryDesc& desc,
                                   const Quantization& given) {
  Operand operand{view};
  if (!given.scales && !given.zero_points) return operand;
  require(!given.zero_points || (is_integer(desc.type) && desc.type != fuseprim_bool), ArgName{id}, " is ",
          desc.type, ", but only integer tensors have a zero point");
  require(given.groups.size() <= desc.rank(), "groups ", given.groups, " have more dimensions than ",
          ArgName{id}, " ", desc.dims);
  operand.groups = joined(Dims::filled(desc.rank() - given.groups.size(), 1), given.groups);
  Dims blocks = desc.dims;
  for (int axis = 0; axis < blocks.size(); ++axis) {
    operand.groups[axis] = std::clamp<int64_t>(blocks[axis], 1, operand.groups[axis]);
    blocks[axis] = ceil_div(blocks[axis], operand.groups[axis]);
  }
  operand.zero_point = parameter(FUSEPRIM_ARG_ZERO_POINT(id), given.zero_points, {id}, blocks);
  operand.scales = parameter(FUSEPRIM_ARG_SCALES(id), given.scales, {id}, blocks);
  operand.settle_groups();
  return operand;
}

Operand Describer::quantized(const View& view, int id, const MemoryDesc& desc) {
  Operand operand = with_parameters(view, id, desc, attributes_.quantization_of(id));
  if (!operand.is_plain()) fail(fuseprim_unimplemented, ArgName{id}, " has groups or a narrow type");
  return operand;
}

Operand Describer::narrow_input(int id, const MemoryDesc& desc,
                                std::optional<fuseprim_primitive_kind_t> consumer) {
  check_layout(id, desc, consumer.has_value());
  if (desc.packed)
    require(desc.packed->consumer == consumer, "weights are packed for a ", desc.packed->consumer);
  return with_parameters(declare(id, Role::input, desc), id, desc, attributes_.quantization_of(id));
}

void Describer::apply_output_scales() {
  if (!attributes_.has_output_scales()) return;
  const int mask = attributes_.output_scales_mask;
  const ArgName name{FUSEPRIM_ARG_OUTPUT_SCALES};
  const MaskedScales layout = lay_out_scales(mask, name, output_name(), output().dims);
  View scales{.slot = kConstantsSlot, .type = fuseprim_f32};
  if (attributes_.runtime_output_scales) {
    scales = declare(name.id, Role::parameter, MemoryDesc::dense({layout.count}, fuseprim_f32));
  } else {
    const std::vector<float>& given = attributes_.output_scales;
    require(std::ssize(given) == layout.count, name, ": mask ", Mask{mask}, " over ", output_name(), " ",
            output().dims, " needs ", layout.count, layout.count == 1 ? " scale" : " scales", ", got ",
            given.size());
    if (layout.count == 1) return epilogue_.append(fuseprim_binary_mul, Value::constant(given[0]));
    description_.constants = given;
  }
  scales.strides = layout.strides;
  epilogue_.append(fuseprim_binary_mul, epilogue_.load(scales));
}

}  // namespace fuseprim::impl
