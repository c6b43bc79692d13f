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

// A partial group gets a map of its own, and no block may lie in two maps.
bool parts_blocks(const Operand& operand, const Dims& dims, const Quantizer& quantizer) {
  for (int back = 0; back < operand.groups.size(); ++back) {
    if (dims.from_end(back) % operand.groups.from_end(back) != 0 &&
        quantizer.scales.strides.from_end(back) == 0)
      return true;
  }
  return false;
}

}  // namespace

std::optional<View> Describer::parameter(int parameter_id, const Quantization::Parameter& given,
                                         ArgName tensor, const Dims& blocks, Role role) {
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
  View view = role == Role::output ? declare_output(parameter_id, desc) : declare(parameter_id, role, desc);
  const std::optional<Dims> strides = desc.strides_over(blocks);
  if (!strides) {
    fail(fuseprim_invalid_argument, ArgName{parameter_id}, " ", desc.dims, " must broadcast to ", blocks,
         ", which counts the groups of ", tensor);
  }
  view.strides = *strides;
  // What has no memory must never be staged.
  if (desc.elements() == 0) view.type = widened(view.type);
  return view;
}

Operand Describer::with_parameters(const View& view, int id, const MemoryDesc& desc,
                                   const Quantization& given, Role role) {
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
  operand.zero_point = parameter(FUSEPRIM_ARG_ZERO_POINT(id), given.zero_points, {id}, blocks, role);
  operand.scales = parameter(FUSEPRIM_ARG_SCALES(id), given.scales, {id}, blocks, role);
  operand.settle_groups();
  return operand;
}

Operand Describer::quantized(const View& view, int id, const MemoryDesc& desc) {
  const Operand operand = with_parameters(view, id, desc, attributes_.quantization_of(id));
  const bool may_split = groups_ && !(quantizer_ && parts_blocks(operand, desc.dims, *quantizer_));
  return may_split && groups_->add(operand) ? operand : stager().without_groups(desc.dims, operand);
}

Operand Describer::narrow_input(int id, const MemoryDesc& desc,
                                std::optional<fuseprim_primitive_kind_t> consumer) {
  return with_parameters(declare_input(id, desc, consumer), id, desc, attributes_.quantization_of(id));
}

void Describer::declare_quantizer() {
  const ArgName name = output_name();
  const DataType type = output().type;
  const Quantization& wanted = attributes_.computed_quantization;
  const Quantization& given = attributes_.quantization_of(name.id);
  require(!given.scales && !given.zero_points, "the quantization of ", name, " is both given and computed");
  require(!output().packed && kind_ != fuseprim_scatter, "quantization cannot be computed for ",
          output().packed ? "a packed dst" : "a scatter, which leaves parts of dst as they are");
  if (bits_of(type) > 8 || type == fuseprim_bool || type == fuseprim_e8m0)
    fail(fuseprim_unimplemented, "quantization is computed for s8, u8, s4, u4, f8 and f4_e2m1, but ", name,
         " is ", type);

  const Operand target = with_parameters(epilogue_.dst(), name.id, output(), wanted, Role::output);
  const Quantizer& quantizer =
      quantizer_.emplace(type, target, target.scales.value_or(View{}), target.zero_point, target.groups);
  const auto desc_of = [&](const View& view) {
    return description_.arguments[view.slot - kFirstArgumentSlot].desc;
  };
  const MemoryDesc scales = desc_of(quantizer.scales);
  // Computed like those of a block of zeros.
  const auto fill = [&](View view, double value) {
    view.strides = desc_of(view).strides_over(scales.dims).value_or(Dims{});
    if (output().elements() == 0 && scales.elements() != 0)
      unstaging_.emplace_back(as_map_problem(Map(scales.dims, view).starting_from(value)));
  };
  fill(quantizer.scales, quantizer.rule().least_scale);
  if (!target.zero_point) return;

  const MemoryDesc zero_points = desc_of(*target.zero_point);
  require(zero_points.dims == scales.dims, "computed scales ", scales.dims, " and zero points ",
          zero_points.dims, " must have the same dims");
  const std::array types{type, zero_points.type};
  require(!is_integer(zero_points.type) || common_type(types) == zero_points.type, "zero points of ",
          zero_points.type, " cannot hold those of ", type);
  fill(*target.zero_point, lowest_of(type));
  if (is_nibble(zero_points.type) && output().elements() != 0) {
    quantizer_->zero_points = stage_output(
        *target.zero_point, joined(Dims::filled(output().rank() - scales.rank(), 1), scales.dims),
        widened(zero_points.type));
  }
}

std::optional<Quantizer> Describer::quantize_output(const std::function<bool(const Quantizer&)>& takes) {
  const Dims& dims = output().dims;
  View& dst = epilogue_.dst();
  if (!quantizer_) {
    const Operand given = quantized(dst, output_name().id, output());
    if (given.scales) epilogue_.append(fuseprim_binary_div, epilogue_.load(*given.scales));
    if (given.zero_point) epilogue_.append(fuseprim_binary_add, epilogue_.load(*given.zero_point));
    dst = writable(dst, dims);
    return std::nullopt;
  }
  const Quantizer& quantizer = *quantizer_;
  if (dims.product() != 0 && !reduces_ && takes && takes(quantizer)) {
    dst = unstored(dims.size(), dst.type);
    return quantizer;
  }
  dst = stager().reserve_like(dims, dst, type_of_staged());
  if (dims.product() != 0) unstaging_.emplace(unstaging_.begin(), QuantizeProblem(dims, dst, quantizer));
  return std::nullopt;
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
