// How a Describer keeps narrow types and groups from the primitives that do not take them.
#include "common/dispatch/description.hpp"

namespace fuseprim::impl {

View Describer::readable(const View& view, const Dims& dims) {
  return takes_narrow_ ? view : stager().converted(dims, view, widened(view.type));
}

// An integer saturates alike in two steps. Any other value must reach the scratchpad unrounded.
View Describer::writable(const View& view, const Dims& dims, bool is_observer) {
  if (takes_narrow_ || !is_narrow(view.type)) return view;
  if (is_integer(view.type)) return stage_output(view, dims, widened(view.type));
  return stage_output(view, dims, is_observer && is_integer(output().type) ? fuseprim_f64 : type_of_staged());
}

View Describer::stage_output(const View& view, const Dims& dims, DataType type) {
  // A scatter leaves most of its outputs as they are.
  const View staged = kind_ == fuseprim_scatter ? stager().converted(dims, view, type)
                                                : stager().reserve_like(dims, view, type);
  Stager{description_.staged, unstaging_}.reorder(dims, {staged}, view);
  return staged;
}

Operand Describer::plain(const Operand& operand, const Dims& dims) {
  Operand result = stager().without_groups(dims, operand);
  result.move_to(readable(operand, dims));
  return result;
}

View Describer::dequantized(const Operand& operand, const Dims& dims) {
  const View staged = reserve_like(description_.staged, dims, type_of_staged(), operand);
  stager().reorder(dims, operand, staged);
  return staged;
}

std::optional<DataType> Describer::word() const {
  if (description_.staged.size() == 0) return std::nullopt;
  std::vector types{output().type};
  for (const Argument& argument : description_.arguments) {
    if (argument.role == Role::input && argument.id != FUSEPRIM_ARG_INDICES)
      types.push_back(argument.desc.type);
  }
  for (const PostOp& step : attributes_.post_ops.chain)
    types.push_back(step.type_for_t().value_or(fuseprim_bool));
  return common_type(types);
}

}  // namespace fuseprim::impl
