#pragma once

#include "common/data_type.hpp"

namespace fuseprim::impl {

inline void require_product_type(int id, DataType type) {
  if (is_complex(type) || type == fuseprim_bool || (is_integer(type) && bits_of(type) > 8)) {
    fail(fuseprim_unimplemented, ArgName{id}, " is ", type,
         "; the operands are real floating-point types, s8, u8, s4 or u4");
  }
}

}  // namespace fuseprim::impl
