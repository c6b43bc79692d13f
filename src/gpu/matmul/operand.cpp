#include "gpu/matmul/operand.hpp"

#include "common/domain.hpp"
#include "gpu/map/map.hpp"
#include "gpu/reduction/reduction.hpp"

namespace fuseprim::impl::gpu {
namespace {

// Over [batch..., lines, 1].
View add_line_sums(Plan& plan, const MatrixOperand& operand, const Dims& batch, int64_t k) {
  const Dims dims = operand.dims(batch, 1);
  const View sums = plan.scratchpad().reserve(dims, fuseprim_s64);
  View first = operand.view;
  first.strides.back() = 0;
  add_reduction(plan, {.alg = fuseprim_reduction_sum,
                       .src = first,
                       .reduced_dims = {k},
                       .reduced_strides = {operand.view.strides.back()},
                       .epilogue = {dims, sums, Domain::s64}});
  return sums;
}

MatrixOperand lines_of(Operand operand, bool are_columns, int64_t lines, DataType multiplied_as) {
  if (are_columns)
    operand.change_axes([](Dims& values, int64_t) { std::swap(values.from_end(0), values.from_end(1)); });
  MatrixOperand result{operand, lines, operand.zero_point, multiplied_as};
  const int k_axis = operand.strides.size() - 1;
  if (operand.scales) result.scales = {*operand.scales, operand.group(k_axis - 1), operand.group(k_axis)};
  return result;
}

}  // namespace

Dims MatrixOperand::dims(const Dims& batch, int64_t k, bool expanded) const {
  Dims result = batch;
  for (int axis = 0; axis < batch.size(); ++axis) {
    if (!expanded && view.strides[axis] == 0) result[axis] = 1;
  }
  result.push_back(lines);
  result.push_back(k);
  return result;
}

Operands::Operands(const MatmulProblem& problem, std::pair<DataType, DataType> multiplied_as)
    : src(lines_of(problem.src, /*are_columns=*/false, problem.m(), multiplied_as.first)),
      weights(lines_of(problem.weights, /*are_columns=*/true, problem.n(), multiplied_as.second)) {
  if (problem.up) up = lines_of(*problem.up, /*are_columns=*/true, problem.n(), multiplied_as.second);
}

View add_packing(Plan& plan, const MatrixOperand& operand, const Dims& dims, int64_t stored_lines) {
  Dims stored = dims;
  stored.from_end(1) = stored_lines;
  stored.back() = round_up(dims.back(), kVectorBytes);
  const View packed = plan.scratchpad().reserve(stored, operand.multiplied_as);
  Map copy = Map{dims, packed}.reading(operand.view);
  if (operand.shift() != 0) {
    copy.append(fuseprim_binary_sub, Value::constant(operand.shift()));
  } else if (operand.zero_point && !is_integer(operand.multiplied_as)) {
    copy.append(fuseprim_binary_sub, copy.load(*operand.zero_point));
  }
  settle_domain(copy, {});
  add_map(plan, copy);
  return packed;
}

void add_compensation(Plan& plan, const Operands& operands, int64_t k, Map& epilogue) {
  const auto is_offset = [](const MatrixOperand& operand) {
    return operand.zero_point || operand.shift() != 0;
  };
  if (!is_integer(operands.src.multiplied_as) || !(is_offset(operands.src) || is_offset(operands.weights)))
    return;
  const Dims batch = epilogue.dims.first(epilogue.dims.size() - 2);
  const Value zero = Value::constant(0);
  Node node{Op::compensate, {Value{}, Value::constant(static_cast<double>(k))}};
  const auto add_terms = [&](const MatrixOperand& operand, const MatrixOperand& other) {
    const auto load = [&](const View& view) {
      return epilogue.load(&operand == &operands.weights ? transposed(view) : view);
    };
    node.arguments.insert(
        node.arguments.end(),
        {is_offset(other) ? load(add_line_sums(plan, operand, batch, k)) : zero,
         Value::constant(operand.shift()), operand.zero_point ? load(*operand.zero_point) : zero});
  };
  add_terms(operands.src, operands.weights);
  add_terms(operands.weights, operands.src);
  epilogue.prepend(std::move(node));
}

}  // namespace fuseprim::impl::gpu
