#include <bit>

#include "common/api/boundary.hpp"
#include "common/dispatch/handles.hpp"

using namespace fuseprim::impl;

namespace {

constexpr std::string_view kContext = "attributes";

int checked_mask(int mask) {
  require(mask >= 0 && mask >> FUSEPRIM_MAX_NDIMS == 0, "mask ", mask, " has bits beyond the ",
          FUSEPRIM_MAX_NDIMS, " dimensions that a tensor can have");
  return mask;
}

Quantization& quantization_of(fuseprim_primitive_attr_t attr, int arg) {
  require(arg > 0 && arg < FUSEPRIM_ARG_SCALES(0), "arg must be the id of a tensor, got ", ArgName{arg});
  return FUSEPRIM_GIVEN(attr).quantization[arg];
}

Quantization::Parameter by_mask(int mask) {
  return {.mask = mask == Quantization::Parameter::kNoMask ? mask : checked_mask(mask)};
}

Quantization read_quantization(const_fuseprim_memory_desc_t scales, const_fuseprim_memory_desc_t zero_points,
                               int group_count, const fuseprim_dim_t* groups) {
  require(group_count >= 0 && group_count <= FUSEPRIM_MAX_NDIMS, "group_count is ", group_count,
          ", outside 0 to ", FUSEPRIM_MAX_NDIMS);
  Quantization result;
  if (group_count != 0) result.groups = Dims(&FUSEPRIM_GIVEN(groups), groups + group_count);
  require(std::ranges::all_of(result.groups, [](int64_t size) { return size > 0; }), "groups ", result.groups,
          " must be positive");
  for (const MemoryDesc* desc : {scales, zero_points}) {
    if (desc != nullptr) require(desc->layout == fuseprim_layout_strided, *desc, " must be strided");
  }
  if (scales != nullptr) {
    if (!is_float(scales->type) || is_double(scales->type) || bits_of(scales->type) < 8)
      fail(fuseprim_unimplemented, "scales are f32, bf16, f16, f8 or e8m0, got ", scales->type);
    result.scales.desc = *scales;
  }
  if (zero_points != nullptr) {
    const DataType type = zero_points->type;
    if (bits_of(type) > 32 || type == fuseprim_bool || (is_float(type) && bits_of(type) < 16))
      fail(fuseprim_unimplemented, "zero points are s32, s8, u8, s4, u4, f32, bf16 or f16, got ", type);
    result.zero_points.desc = *zero_points;
  }
  return result;
}

void write_quantization(const Quantization& source, const_fuseprim_memory_desc_t* scales,
                        const_fuseprim_memory_desc_t* zero_points, int* group_count,
                        const fuseprim_dim_t** groups) {
  set_if_wanted(scales, source.scales.desc ? &*source.scales.desc : nullptr);
  set_if_wanted(zero_points, source.zero_points.desc ? &*source.zero_points.desc : nullptr);
  set_if_wanted(group_count, source.groups.size());
  set_if_wanted(groups, source.groups.begin());
}

}  // namespace

fuseprim_status_t fuseprim_primitive_attr_create(fuseprim_primitive_attr_t* attr) {
  return create_handle(kContext, attr, [] { return fuseprim_primitive_attr{}; });
}

fuseprim_status_t fuseprim_primitive_attr_clone(fuseprim_primitive_attr_t* attr,
                                                const_fuseprim_primitive_attr_t existing) {
  return create_handle(kContext, attr, [&] { return or_defaults(existing); });
}

fuseprim_status_t fuseprim_primitive_attr_destroy(fuseprim_primitive_attr_t attr) {
  return destroy_handle(attr);
}

fuseprim_status_t fuseprim_primitive_attr_set_output_scales(fuseprim_primitive_attr_t attr,
                                                            fuseprim_dim_t count, int mask,
                                                            const float* scales) {
  return guarded("output scales", [&] {
    fuseprim_primitive_attr& target = FUSEPRIM_GIVEN(attr);
    checked_mask(mask);
    require(count >= 0 && count < int64_t{1} << 40, "count is ", count, ", outside 0 to 2^40");
    require(count == 0 || scales != nullptr, "scales is null");
    // Through a temporary, since `scales` may be what the getter returned.
    target.output_scales = std::vector<float>(scales, scales + count);
    target.output_scales_mask = mask;
    target.runtime_output_scales = false;
  });
}

fuseprim_status_t fuseprim_primitive_attr_set_runtime_output_scales(fuseprim_primitive_attr_t attr,
                                                                    int mask) {
  return guarded("output scales", [&] {
    FUSEPRIM_GIVEN(attr).output_scales_mask = checked_mask(mask);
    attr->output_scales.clear();
    attr->runtime_output_scales = true;
  });
}

fuseprim_status_t fuseprim_primitive_attr_get_output_scales(const_fuseprim_primitive_attr_t attr,
                                                            fuseprim_dim_t* count, int* mask,
                                                            const float** scales) {
  return guarded("output scales", [&] {
    const Attributes& source = or_defaults(attr);
    FUSEPRIM_GIVEN(count) = std::ssize(source.output_scales);
    FUSEPRIM_GIVEN(mask) = source.output_scales_mask;
    FUSEPRIM_GIVEN(scales) = source.output_scales.empty() ? nullptr : source.output_scales.data();
  });
}

fuseprim_status_t fuseprim_primitive_attr_set_input_scales(fuseprim_primitive_attr_t attr, int arg,
                                                           int mask) {
  return guarded("input scales", [&] { quantization_of(attr, arg).scales = by_mask(mask); });
}

fuseprim_status_t fuseprim_primitive_attr_get_input_scales(const_fuseprim_primitive_attr_t attr, int arg,
                                                           int* mask) {
  return guarded("input scales",
                 [&] { FUSEPRIM_GIVEN(mask) = or_defaults(attr).quantization_of(arg).scales.mask; });
}

fuseprim_status_t fuseprim_primitive_attr_set_zero_points(fuseprim_primitive_attr_t attr, int arg, int mask) {
  return guarded("zero points", [&] { quantization_of(attr, arg).zero_points = by_mask(mask); });
}

fuseprim_status_t fuseprim_primitive_attr_get_zero_points(const_fuseprim_primitive_attr_t attr, int arg,
                                                          int* mask) {
  return guarded("zero points",
                 [&] { FUSEPRIM_GIVEN(mask) = or_defaults(attr).quantization_of(arg).zero_points.mask; });
}

fuseprim_status_t fuseprim_primitive_attr_set_quantization(fuseprim_primitive_attr_t attr, int arg,
                                                           const_fuseprim_memory_desc_t scales,
                                                           const_fuseprim_memory_desc_t zero_points,
                                                           int group_count, const fuseprim_dim_t* groups) {
  return guarded("quantization", [&] {
    quantization_of(attr, arg) = read_quantization(scales, zero_points, group_count, groups);
  });
}

fuseprim_status_t fuseprim_primitive_attr_get_quantization(const_fuseprim_primitive_attr_t attr, int arg,
                                                           const_fuseprim_memory_desc_t* scales,
                                                           const_fuseprim_memory_desc_t* zero_points,
                                                           int* group_count, const fuseprim_dim_t** groups) {
  return guarded("quantization", [&] {
    write_quantization(or_defaults(attr).quantization_of(arg), scales, zero_points, group_count, groups);
  });
}

fuseprim_status_t fuseprim_primitive_attr_set_computed_quantization(fuseprim_primitive_attr_t attr,
                                                                    const_fuseprim_memory_desc_t scales,
                                                                    const_fuseprim_memory_desc_t zero_points,
                                                                    int group_count,
                                                                    const fuseprim_dim_t* groups) {
  return guarded("computed quantization", [&] {
    require(scales != nullptr || zero_points == nullptr, "zero points are only computed with scales");
    FUSEPRIM_GIVEN(attr).computed_quantization = read_quantization(scales, zero_points, group_count, groups);
  });
}

fuseprim_status_t fuseprim_primitive_attr_get_computed_quantization(const_fuseprim_primitive_attr_t attr,
                                                                    const_fuseprim_memory_desc_t* scales,
                                                                    const_fuseprim_memory_desc_t* zero_points,
                                                                    int* group_count,
                                                                    const fuseprim_dim_t** groups) {
  return guarded("computed quantization", [&] {
    write_quantization(or_defaults(attr).computed_quantization, scales, zero_points, group_count, groups);
  });
}

fuseprim_status_t fuseprim_primitive_attr_set_post_ops(fuseprim_primitive_attr_t attr,
                                                       const_fuseprim_post_ops_t post_ops) {
  return guarded(kContext,
                 [&] { FUSEPRIM_GIVEN(attr).post_ops = fuseprim_post_ops(FUSEPRIM_GIVEN(post_ops)); });
}

fuseprim_status_t fuseprim_primitive_attr_get_post_ops(const_fuseprim_primitive_attr_t attr,
                                                       const_fuseprim_post_ops_t* post_ops) {
  return guarded(kContext, [&] { FUSEPRIM_GIVEN(post_ops) = &or_defaults(attr).post_ops; });
}

fuseprim_status_t fuseprim_primitive_attr_set_pre_ops(fuseprim_primitive_attr_t attr,
                                                      const_fuseprim_post_ops_t pre_ops) {
  return guarded(kContext,
                 [&] { FUSEPRIM_GIVEN(attr).pre_ops = fuseprim_post_ops(FUSEPRIM_GIVEN(pre_ops)); });
}

fuseprim_status_t fuseprim_primitive_attr_get_pre_ops(const_fuseprim_primitive_attr_t attr,
                                                      const_fuseprim_post_ops_t* pre_ops) {
  return guarded(kContext, [&] { FUSEPRIM_GIVEN(pre_ops) = &or_defaults(attr).pre_ops; });
}

#define FUSEPRIM_MODE_ACCESSORS(name, field)                                                 \
  fuseprim_status_t fuseprim_primitive_attr_set_##name(fuseprim_primitive_attr_t attr,       \
                                                       fuseprim_##name##_t mode) {           \
    return guarded(kContext, [&] { FUSEPRIM_GIVEN(attr).field = checked(mode); });           \
  }                                                                                          \
  fuseprim_status_t fuseprim_primitive_attr_get_##name(const_fuseprim_primitive_attr_t attr, \
                                                       fuseprim_##name##_t* mode) {          \
    return guarded(kContext, [&] { FUSEPRIM_GIVEN(mode) = or_defaults(attr).field; });       \
  }

FUSEPRIM_MODE_ACCESSORS(scratchpad_mode, scratchpad_mode)
FUSEPRIM_MODE_ACCESSORS(math_mode, modes.math)
FUSEPRIM_MODE_ACCESSORS(nan_mode, modes.nan)
FUSEPRIM_MODE_ACCESSORS(tuning_mode, modes.tuning)

fuseprim_status_t fuseprim_primitive_attr_set_pointer_alignment(fuseprim_primitive_attr_t attr,
                                                                size_t bytes) {
  return guarded("pointer alignment", [&] {
    require(bytes == 0 || (std::has_single_bit(bytes) && bytes <= 256), bytes,
            " is no power of two up to 256");
    FUSEPRIM_GIVEN(attr).modes.pointer_alignment = bytes;
  });
}

fuseprim_status_t fuseprim_primitive_attr_get_pointer_alignment(const_fuseprim_primitive_attr_t attr,
                                                                size_t* bytes) {
  return guarded(kContext, [&] { FUSEPRIM_GIVEN(bytes) = or_defaults(attr).modes.pointer_alignment; });
}

fuseprim_status_t fuseprim_primitive_attr_set_implementation(fuseprim_primitive_attr_t attr,
                                                             const char* name) {
  return guarded(kContext, [&] { FUSEPRIM_GIVEN(attr).implementation = name == nullptr ? "" : name; });
}

fuseprim_status_t fuseprim_primitive_attr_get_implementation(const_fuseprim_primitive_attr_t attr,
                                                             const char** name) {
  return guarded(kContext, [&] { FUSEPRIM_GIVEN(name) = or_defaults(attr).implementation.c_str(); });
}
