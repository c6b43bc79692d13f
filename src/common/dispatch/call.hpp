#pragma once

#include <cstring>
#include <span>
#include <tuple>
#include <variant>

#include "common/attributes.hpp"

namespace fuseprim::impl {

// A call of a primitive's entry point, less its tensors and attributes, which a graph makes again with
// others.
struct Call {
  using Parameter = std::variant<int64_t, double, std::vector<char>>;  // the last holds a params struct
  using Tensors = std::span<const const_fuseprim_memory_desc_t>;

  fuseprim_primitive_kind_t kind{};
  int output_id = 0;
  std::vector<Parameter> parameters;  // in the entry point's order
  // Takes the tensors in that order too, with those of a params struct or a list in its place.
  fuseprim_status_t (*make)(const Call&, Tensors, fuseprim_primitive_desc_t*, const_fuseprim_engine_t,
                            const_fuseprim_primitive_attr_t) = nullptr;

  template <class Type>
  Type parameter(int index) const {
    if constexpr (std::is_class_v<Type>) {
      Type params;
      std::memcpy(&params, std::get<std::vector<char>>(parameters[index]).data(), sizeof params);
      return params;
    } else {
      using Held = std::conditional_t<std::is_floating_point_v<Type>, double, int64_t>;
      return static_cast<Type>(std::get<Held>(parameters[index]));
    }
  }
};

// A call as the caller made it.
struct RecordedCall : Call {
  std::vector<std::optional<fuseprim_memory_desc>> tensors;
  Attributes attributes;
};

// Where the descriptors of a params struct are.
template <class Params>
auto tensors_in(Params& params) {
  if constexpr (std::is_same_v<Params, fuseprim_attention_params_t>) {
    return std::array{&params.mask_summary, &params.slopes,      &params.sinks,
                      &params.query_ends,   &params.key_ends,    &params.page_table,
                      &params.diff_mask,    &params.diff_slopes, &params.diff_sinks};
  } else {
    return std::array<const_fuseprim_memory_desc_t*, 0>{};
  }
}
// Among the tensors of attention and of its gradient.
constexpr int kPlaceOfMaskSummary = 0;

}  // namespace fuseprim::impl
