#include "common/attributes.hpp"

#include <cmath>

namespace fuseprim::impl {

Eltwise checked(const Eltwise& function) {
  const auto& row = row_of(function.alg);
  Eltwise result = function;
  if (row.parameter_count < 1) result.alpha = 0;
  if (row.parameter_count < 2) result.beta = 0;
  require(!std::isnan(result.alpha) && !std::isnan(result.beta), result, ": a parameter is NaN");
  require(row.needs.holds(result.alpha, result.beta), result, " needs ", row.needs.text);
  require(checked(result.source) == fuseprim_from_src ||
              (row.from_dst && row.dst_needs.holds(result.alpha, result.beta)),
          result, " has no gradient from dst; compute it from src");
  return result;
}

std::optional<DataType> PostOp::type_for_t() const {
  switch (kind) {
    case fuseprim_post_op_round: return type;
    case fuseprim_post_op_eltwise_backward:
    case fuseprim_post_op_binary:
    case fuseprim_post_op_select: return operand_step ? std::nullopt : std::optional(operand.type);
    case fuseprim_post_op_restore:
      return origin == Origin::operand ? std::optional(operand.type) : std::nullopt;
    default: return std::nullopt;
  }
}

void append(Text& out, const Eltwise& function) {
  write(out, function.alg);
  const int parameters = row_of(function.alg).parameter_count;
  if (parameters == 2) {
    write(out, "(", function.alpha, ", ", function.beta, ")");
  } else if (parameters == 1 && function.alpha != 0) {
    write(out, "(", function.alpha, ")");
  }
}

}  // namespace fuseprim::impl
