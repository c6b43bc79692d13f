#include "gpu/quantized/terms.hpp"

#include "common/problems/quantization.hpp"

namespace fuseprim::impl::gpu {
namespace {

int digits_of(DataType type) { return is_float(type) ? row_of(type).mantissa + 1 : bits_of(type); }

std::pair<int, int> range_of(DataType type) {
  const int values = 1 << bits_of(type);
  return row_of(type).kind == TypeKind::signed_integer ? std::pair(-values / 2, values / 2 - 1)
                                                       : std::pair(0, values - 1);
}

}  // namespace

bool holds_exactly(DataType half, const Operand& operand) {
  if (bits_of(operand.type) > 8 || operand.type == fuseprim_e8m0) return operand.type == half;
  if (!operand.zero_point) return true;
  const DataType type = operand.zero_point->type;
  if (!is_integer(type) || bits_of(type) > 8) return false;
  const auto [lowest, highest] = range_of(operand.type);
  const auto [lowest_zero, highest_zero] = range_of(type);
  return std::max(highest - lowest_zero, highest_zero - lowest) <= 2 << row_of(half).mantissa;
}

// bf16 has the range of f32, so only the significant bits count.
int count_terms(const Operand& operand) {
  constexpr int kMost = 3;
  int digits = digits_of(operand.type);
  if (operand.zero_point) {
    if (!holds_exactly(fuseprim_bf16, operand)) return kMost;
    digits = std::min(std::max(digits, digits_of(operand.zero_point->type)) + 1, digits_of(fuseprim_bf16));
  }
  if (operand.scales && operand.scales->type != fuseprim_e8m0) digits += digits_of(operand.scales->type);
  return std::min(static_cast<int>(ceil_div(digits, digits_of(fuseprim_bf16))), kMost);
}

View reserve_lines(ScratchpadLayout& scratchpad, Dims dims, DataType type, bool is_transposed) {
  if (is_transposed) std::swap(dims.from_end(0), dims.from_end(1));
  dims.back() = round_up(dims.back(), 8 * kVectorBytes / bits_of(type));
  const View view = scratchpad.reserve(dims, type);
  return is_transposed ? transposed(view) : view;
}

// Clipping keeps an infinity from meeting itself, so it ends up in the smallest term.
Terms split_into_terms(ScratchpadLayout& scratchpad, const Dims& dims, const Operand& operand, int count,
                       bool is_transposed) {
  constexpr double kLargest = 0x1.fep127;
  const View all = reserve_lines(scratchpad, joined({count}, dims), fuseprim_bf16, is_transposed);
  const auto term = [&](int number) {
    View view = all;
    view.slice(0, number, 1);
    view.strides.erase(0);
    return view;
  };
  Map map(dims, term(0));
  map.t() = map.dequantize(operand);
  for (int number = count - 1; number > 0; --number) {
    const Value clipped = map.add({Op::eltwise, {map.t()}, {fuseprim_eltwise_clip, -kLargest, kLargest}});
    const Value rounded = map.add({.op = Op::round, .arguments = {clipped}, .type = fuseprim_bf16});
    map.store(rounded, term(number));
    map.append(fuseprim_binary_sub, rounded);
  }
  Groups groups(dims.size());
  groups.add(operand);
  return {term(0), all.strides[0], {.maps = groups.split(map)}};
}

}  // namespace fuseprim::impl::gpu
