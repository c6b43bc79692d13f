#include "gpu/quantized/widening_operands.hpp"

#include <numeric>
#include <utility>

#include "common/problems/quantization.hpp"
#include "gpu/map/map.hpp"

namespace fuseprim::impl::gpu {
namespace {

constexpr int kLongestSpan = 128;
constexpr int kStepBytes = 32;
constexpr int kTerms = 3;

bool is_half(DataType type) { return type == fuseprim_bf16 || type == fuseprim_f16; }
int elements_in(int bytes, DataType type) { return 8 * bytes / bits_of(type); }

std::pair<int, int> range_of(DataType type) {
  const int values = 1 << bits_of(type);
  return row_of(type).kind == TypeKind::signed_integer ? std::pair(-values / 2, values / 2 - 1)
                                                       : std::pair(0, values - 1);
}

int64_t span_of(const std::optional<View>& parameter, const Operand& operand, int k_axis) {
  return parameter && parameter->strides[k_axis] != 0 ? std::gcd(operand.group(k_axis), kLongestSpan)
                                                      : kLongestSpan;
}

// Dense along one of its last two axes, in aligned lines.
View reserve_lines(ScratchpadLayout& scratchpad, Dims dims, DataType type, bool is_transposed = false) {
  if (is_transposed) std::swap(dims.from_end(0), dims.from_end(1));
  dims.back() = round_up(dims.back(), elements_in(kVectorBytes, type));
  const View view = scratchpad.reserve(dims, type);
  return is_transposed ? transposed(view) : view;
}

// The smallest term comes first. Clipping keeps an infinity from meeting itself, so it ends up in that term.
View add_terms(Plan& plan, const Dims& dims, const View& src) {
  constexpr double kLargest = 0x1.fep127;
  const View all = reserve_lines(plan.scratchpad(), joined({kTerms}, dims), fuseprim_bf16);
  const auto term = [&](int number) {
    View view = all;
    view.slice(0, number, 1);
    view.strides.erase(0);
    return view;
  };
  Map map = Map(dims, term(0)).reading(src);
  for (int number = kTerms - 1; number > 0; --number) {
    const Value clipped = map.add({Op::eltwise, {map.t()}, {fuseprim_eltwise_clip, -kLargest, kLargest}});
    const Value rounded = map.add({.op = Op::round, .arguments = {clipped}, .type = fuseprim_bf16});
    map.store(rounded, term(number));
    map.append(fuseprim_binary_sub, rounded);
  }
  add_map(plan, map);
  return term(0);
}

View add_sums(Plan& plan, const Dims& dims, const View& src, int span) {
  const int64_t k = dims.back();
  const Dims rows = dims.first(dims.size() - 1);
  View sums = plan.scratchpad().reserve(joined(rows, {ceil_div(k, span)}), fuseprim_f32);
  const auto add = [&](int64_t first, int64_t count, int64_t length) {
    if (count * length == 0) return;
    View values = src;
    values.strides.insert(rows.size(), span * src.strides.back());
    View totals = sums;
    totals.strides.push_back(0);
    for (View* view : {&values, &totals}) view->slice(rows.size(), first, count);
    add_totals(plan, {total_of(fuseprim_reduction_sum, values, Map(joined(rows, {count, length}), totals))});
  };
  add(0, k / span, span);
  add(k / span, 1, k % span);
  sums.strides.back() = 0;
  return sums;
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

std::variant<WideningOperands, Declined> WideningOperands::of(const Plan& plan,
                                                              const QuantizedProduct& product) {
  const Operand& weights = product.weights;
  const int k_axis = product.rank() - 2;
  if (product.epilogue.domain != Domain::f32 || product.k == 0) return Declined{"it takes sums in f32"};
  if (bits_of(weights.type) > 16 || weights.type == fuseprim_e8m0)
    return Declined{text("it does not take weights of ", weights.type)};

  WideningOperands result;
  result.longest_span =
      std::min(span_of(weights.scales, weights, k_axis), span_of(weights.zero_point, weights, k_axis));
  if (result.longest_span < kStepBytes / 2) return Declined{"the groups along K are no multiples of 16"};
  result.choose_weights(plan, product);
  if (auto declined = result.choose_src(plan, product)) return std::move(*declined);
  result.needs_sums = weights.zero_point && !holds_exactly(result.src_type, weights);
  // Tensor cores truncate, and keep few bits of f8 products. That is too much error for long sums of those,
  // and of f32.
  if (!weights.scales && !weights.zero_point && !result.has_src_scales && result.terms == 1 &&
      is_half(result.src_type))
    result.longest_span = 0;
  return result;
}

void WideningOperands::choose_weights(const Plan& plan, const QuantizedProduct& product) {
  const Operand& weights = product.weights;
  const int64_t k_stride = std::abs(weights.strides.from_end(1));
  is_along_k = weights.strides.back() != 1 || k_stride == 1;
  const auto has_pieces = [&](int bytes) {
    const auto has = [&](const View& view) {
      return plan.has_vectors(view, product.rank() - (is_along_k ? 2 : 1), elements_in(bytes, view.type));
    };
    return has(weights) && (!product.up || has(*product.up));
  };
  copies_weights_ = !has_pieces(4);
  piece_bytes = copies_weights_ || has_pieces(kVectorBytes) ? kVectorBytes : 4;
}

std::optional<Declined> WideningOperands::choose_src(const Plan& plan, const QuantizedProduct& product) {
  const Operand& src = product.src;
  const DataType weights = product.weights.type;
  const int k_axis = product.rank() - 1;
  const int64_t span = std::min(longest_span, span_of(src.scales, src, k_axis));
  // Before Hopper, this f8 instruction is missing, or its accumulators are too narrow.
  const bool stays_f8 = is_f8(src.type) && is_f8(weights) && is_along_k && span >= kStepBytes &&
                        facts_of(plan).architecture >= 90;
  src_type = stays_f8 ? src.type : is_half(weights) ? weights : is_half(src.type) ? src.type : fuseprim_bf16;
  if ((stays_f8 || holds_exactly(src_type, src)) && span >= kStepBytes / 2) {
    longest_span = span;
    has_src_scales = src.scales.has_value();
    copies_src_ = src.type != src_type || !plan.has_vectors(src, k_axis, elements_in(kVectorBytes, src_type));
    return std::nullopt;
  }
  if (weights == fuseprim_f16) return Declined{"f16 does not hold src's values"};
  src_type = fuseprim_bf16;
  terms = kTerms;
  return std::nullopt;
}

double WideningOperands::time(const DeviceFacts& device, const QuantizedProduct& product) const {
  const auto pass = [&](const Operand& operand, DataType type) {
    return reorder_time(device, operand, product.dims_of_src(), type);
  };
  const bool dequantizes =
      terms > 1 && (!product.src.is_plain() || product.src.scales || product.src.zero_point);
  return (copies_src_ ? pass(product.src, src_type) : 0) +
         (dequantizes ? pass(product.src, fuseprim_f32) : 0) +
         (terms > 1 ? pass(product.src, fuseprim_f64) : 0) +
         (needs_sums ? pass(product.src, fuseprim_u4) : 0) +
         (copies_weights_ ? product.factors() * reorder_time(device, product.weights,
                                                             product.dims_of_weights(), product.weights.type)
                          : 0);
}

int64_t WideningOperands::term_stride(const QuantizedProduct& product) const {
  return terms == 1 ? 0
                    : product.dims_of_src().product() / product.k *
                          round_up(product.k, elements_in(kVectorBytes, src_type));
}

std::optional<View> WideningOperands::add_passes(Plan& plan, QuantizedProduct& product, int span) const {
  const auto prepare_weights = [&](Operand& weights) {
    if (!copies_weights_) return plan.rely_on(weights, piece_bytes);
    const View copy = reserve_lines(plan.scratchpad(), product.dims_of_weights(), weights.type, is_along_k);
    add_reorder(plan, product.dims_of_weights(), {static_cast<const View&>(weights)}, copy);
    weights.move_to(copy);
  };
  prepare_weights(product.weights);
  if (product.up) prepare_weights(*product.up);

  Operand& src = product.src;
  const Dims dims = product.dims_of_src();
  if (copies_src_ || (terms > 1 && (!src.is_plain() || src.scales || src.zero_point))) {
    Operand read = src;
    if (has_src_scales) read.scales.reset();
    read.settle_groups();
    const View copy = reserve_lines(plan.scratchpad(), dims, terms > 1 ? fuseprim_f32 : src_type);
    add_reorder(plan, dims, read, copy);
    src = has_src_scales ? Operand{copy, std::nullopt, src.scales, src.groups} : Operand{copy};
  }
  std::optional<View> sums;
  if (needs_sums) sums = add_sums(plan, dims, src, span);
  if (terms > 1) src = {add_terms(plan, dims, src)};
  plan.rely_on(src, kVectorBytes);
  return sums;
}

}  // namespace fuseprim::impl::gpu
