#include <bit>

#include "common/api/boundary.hpp"
#include "common/dispatch/handles.hpp"

using namespace fuseprim::impl;

namespace {

constexpr std::string_view kContext = "attributes";
constexpr int kNoMask = -1;

int checked_mask(int mask) {
  require(mask >= 0 && mask >> FUSEPRIM_MAX_NDIMS == 0, "mask ", mask, " has bits beyond the ",
          FUSEPRIM_MAX_NDIMS, " dimensions that a tensor can have");
  return mask;
}

void set_mask(std::map<int, int>& masks, int arg, int mask) {
  require(arg > 0 && arg < FUSEPRIM_ARG_SCALES(0), "arg must be the id of a tensor, got ", ArgName{arg});
  if (mask == kNoMask) {
    masks.erase(arg);
  } else {
    masks[arg] = checked_mask(mask);
  }
}

int get_mask(const std::map<int, int>& masks, int arg) {
  const auto found = masks.find(arg);
  return found == masks.end() ? kNoMask : found->second;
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
  return guarded("input scales", [&] { set_mask(FUSEPRIM_GIVEN(attr).input_scales_masks, arg, mask); });
}

fuseprim_status_t fuseprim_primitive_attr_get_input_scales(const_fuseprim_primitive_attr_t attr, int arg,
                                                           int* mask) {
  return guarded("input scales",
                 [&] { FUSEPRIM_GIVEN(mask) = get_mask(or_defaults(attr).input_scales_masks, arg); });
}

fuseprim_status_t fuseprim_primitive_attr_set_zero_points(fuseprim_primitive_attr_t attr, int arg, int mask) {
  return guarded("zero points", [&] {
    require(mask == 0 || mask == kNoMask,
            "a tensor has one zero point, so the mask is 0 (or -1 for none), got ", mask);
    set_mask(FUSEPRIM_GIVEN(attr).zero_point_masks, arg, mask);
  });
}

fuseprim_status_t fuseprim_primitive_attr_get_zero_points(const_fuseprim_primitive_attr_t attr, int arg,
                                                          int* mask) {
  return guarded("zero points",
                 [&] { FUSEPRIM_GIVEN(mask) = get_mask(or_defaults(attr).zero_point_masks, arg); });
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
