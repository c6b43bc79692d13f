#include "gpu/quantized/widening_operands.hpp"

#include <numeric>
#include <utility>

#include "common/problems/quantization.hpp"
#include "gpu/quantized/terms.hpp"

namespace fuseprim::impl::gpu {
namespace {

constexpr int kLongestSpan = 128;
constexpr int kStepBytes = 32;

bool is_half(DataType type) { return type == fuseprim_bf16 || type == fuseprim_f16; }
int elements_in(int bytes, DataType type) { return 8 * bytes / bits_of(type); }

int64_t span_of(const std::optional<View>& parameter, const Operand& operand, int k_axis) {
  return parameter && parameter->strides[k_axis] != 0 ? std::gcd(operand.group(k_axis), kLongestSpan)
                                                      : kLongestSpan;
}

int64_t span_of_weights(const QuantizedProduct& product) {
  const Operand& weights = product.weights;
  const int k_axis = product.rank() - 2;
  return std::min(span_of(weights.scales, weights, k_axis), span_of(weights.zero_point, weights, k_axis));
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

bool has_long_groups(const QuantizedProduct& product) { return span_of_weights(product) >= kStepBytes / 2; }

std::variant<WideningOperands, Declined> WideningOperands::of(const Plan& plan,
                                                              const QuantizedProduct& product) {
  const Operand& weights = product.weights;
  if (product.epilogue.domain != Domain::f32 || product.k == 0) return Declined{"it takes sums in f32"};
  if (bits_of(weights.type) > 16 || weights.type == fuseprim_e8m0)
    return Declined{text("it does not take weights of ", weights.type)};

  WideningOperands result;
  result.longest_span = span_of_weights(product);
  if (!has_long_groups(product)) return Declined{"the groups along K are no multiples of 16"};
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
  if (!product.is_quantized && is_float(weights) && !row_of(weights).no_infinity)
    return Declined{"an infinite weight would give NaN with src's terms"};
  src_type = fuseprim_bf16;
  terms = std::max(count_terms(src), 2);
  return std::nullopt;
}

double WideningOperands::time(const DeviceFacts& device, const QuantizedProduct& product) const {
  const auto pass = [&](const Operand& operand, DataType type) {
    return reorder_time(device, operand, product.dims_of_src(), type);
  };
  const bool dequantizes = terms > 1 && !is_bare(product.src);
  return (copies_src_ ? pass(product.src, src_type) : 0) +
         (dequantizes ? pass(product.src, fuseprim_f32) : 0) +
         (terms > 1 ? pass(product.src, fuseprim_f64) : 0) +
         (needs_sums ? pass(product.src, fuseprim_u4) : 0) +
         (copies_weights_ ? product.factors() * reorder_time(device, product.weights,
                                                             product.dims_of_weights(), product.weights.type)
                          : 0);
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
  if (copies_src_ || (terms > 1 && !is_bare(src))) {
    Operand read = src;
    if (has_src_scales) read.scales.reset();
    read.settle_groups();
    const View copy = reserve_lines(plan.scratchpad(), dims, terms > 1 ? fuseprim_f32 : src_type);
    add_reorder(plan, dims, read, copy);
    src = has_src_scales ? Operand{copy, std::nullopt, src.scales, src.groups} : Operand{copy};
  }
  std::optional<View> sums;
  if (needs_sums) sums = add_sums(plan, dims, src, span);
  if (terms > 1) {
    const Terms split = split_into_terms(plan.scratchpad(), dims, src, terms);
    add_totals(plan, {split.splitting});
    src = {split.smallest};
    product.src_term_stride = split.stride;
  }
  plan.rely_on(src, kVectorBytes);
  return sums;
}

}  // namespace fuseprim::impl::gpu
