#include "reference/discrete.hpp"

namespace fuseprim::test {
namespace {

using Wide = __int128;

// The value of `type` that is congruent to this one.
Real wrapped(data_type type, Wide value) {
  const auto low = static_cast<Wide>(lowest(type));
  const Wide modulus = static_cast<Wide>(largest(type)) - low + 1;
  return static_cast<Real>(((value - low) % modulus + modulus) % modulus + low);
}

Wide rounded_down(Wide x, Wide y) { return x / y - (x % y != 0 && (x < 0) != (y < 0) ? 1 : 0); }

}  // namespace

data_type word_type(const Problem& problem) {
  Range values = Range::of(0);
  const auto hold = [&](data_type type) {
    if (is_integer(type)) values.include(Range{lowest(type), largest(type)});
  };
  for (const auto& [id, tensor] : problem.tensors) {
    const bool is_aside =
        problem.writes(id) ? id != problem.output_id : id >= arg::scales(0) || id == arg::indices;
    if (!is_aside) hold(tensor.type);
  }
  for (const PostOp& post_op : problem.post_ops) hold(post_op.type);
  for (const data_type type : {boolean, u4, s4, u8, s8, s32}) {
    if (lowest(type) <= values.lo && values.hi <= largest(type)) return type;
  }
  return s64;
}

Range logical(binary_alg alg, const Range& x, const Range& y) {
  const auto may_be = [](const Range& one, bool truth) {
    return truth ? one.nan || one.lo < 0 || one.hi > 0 : one.contains(0);
  };
  Range result;
  for (const bool a : {false, true}) {
    for (const bool b : {false, true}) {
      const bool holds = alg == binary_alg::logical_and  ? a && b
                         : alg == binary_alg::logical_or ? a || b
                                                         : a != b;
      if (may_be(x, a) && may_be(y, b)) result.include(holds ? 1 : 0);
    }
  }
  return result;
}

Range bitwise(data_type word, binary_alg alg, const Range& x, const Range& y) {
  const auto a = static_cast<Wide>(x.lo);
  const auto b = static_cast<Wide>(y.lo);
  const bool shifts_all_out = b < 0 || b > 63;
  switch (alg) {
    case binary_alg::bitwise_and: return Range::of(a & b);
    case binary_alg::bitwise_or: return Range::of(a | b);
    case binary_alg::bitwise_xor: return Range::of(a ^ b);
    case binary_alg::shift_left: return Range::of(shifts_all_out ? 0 : wrapped(word, a * (Wide{1} << b)));
    default: return Range::of(rounded_down(a, Wide{1} << (shifts_all_out ? 64 : b)));
  }
}

Range floor_division(const Arithmetic& arithmetic, binary_alg alg, const Range& x, const Range& y) {
  const bool wants_quotient = alg == binary_alg::floor_div;
  if (arithmetic.wraps()) {
    const auto a = static_cast<Wide>(x.lo);
    const auto b = static_cast<Wide>(y.lo);
    if (b == 0) return Range::of(0);
    return Range::of(wrapped(s64, wants_quotient ? rounded_down(a, b) : a - b * rounded_down(a, b)));
  }
  if (!x.has_numbers() || !y.has_numbers()) return Range::of(kNaN);
  if (wants_quotient && y.lo == 0 && y.hi == 0) return arithmetic.div(x, y);
  // Both jump, so only values that are known tell much.
  const auto is_known = [&](const Range& one) {
    return !one.nan && one.lo == one.hi && stored(arithmetic.type(), one.lo) == one.lo;
  };
  if (!is_known(x) || !is_known(y)) return Range::anything();
  const Real rest = std::fmod(x.lo, y.lo);
  const bool is_over = rest != 0 && (rest < 0) != (y.lo < 0);
  if (!wants_quotient) return arithmetic.rounded(Range::of(is_over ? rest + y.lo : rest));
  const Real quotient = std::rint((x.lo - rest) / y.lo) - (is_over ? 1 : 0);
  const Real error = 4 * arithmetic.unit() * std::abs(quotient);
  return Range::of(quotient).widened(error < 1 || !std::isfinite(error) ? 0 : error + 1);
}

}  // namespace fuseprim::test
