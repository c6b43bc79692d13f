// Algorithms, scales and post-op chains.
#include "harness/generator.hpp"
#include "reference/definitions.hpp"

namespace fuseprim::test {
namespace {

using Alg = eltwise_alg;

// A long chain of these would leave nothing but NaN, infinity or a constant to compare.
bool is_harsh(Alg alg) {
  const auto is_tame_at = [alg](Real x) {
    const definitions::Sample at = definitions::sample(alg, x, 1, 1);
    return std::abs(at.value) <= 2 * std::abs(x) + 2 && std::isfinite(at.steepest);
  };
  return alg == Alg::pow || alg == Alg::sign || alg == Alg::logical_not ||
         !(is_tame_at(-10) && is_tame_at(0) && is_tame_at(10));
}

template <class Enum>
Enum any_algorithm(Random& random, bool bitwise) {
  Enum alg = random.pick(kAll<Enum>);
  while (row_of(alg).bitwise != bitwise) alg = random.pick(kAll<Enum>);
  return alg;
}

// Only a whole problem tells whether t is an integer.
void add_bitwise_steps(Random& random, Problem& problem) {
  if (problem.type_of_t() != s64) return;
  for (PostOp& post_op : problem.post_ops) {
    if (post_op.kind == post_op_kind::sum || !random.chance(0.4)) continue;
    post_op.alg = any_algorithm<binary_alg>(random, true);
    post_op.function = {Alg::bitwise_not};
  }
}

bool takes_zero_point(data_type type) { return is_integer(type) && type != boolean; }

}  // namespace

double Generator::scalar() {
  if (chance(prefers_integers() ? 0.9 : 0.4)) return pick({-3, -2, -1, 1, 2, 3, 5});
  return chance(0.5) ? pick({-0.5, 0.25, 0.5, 1.5}) : uniform(-2, 2);
}

Function Generator::function(bool complex) {
  if (complex) return {pick({Alg::neg, Alg::conj, Alg::neg, Alg::conj, Alg::abs, Alg::abs2})};
  if (prefers_integers() && chance(0.85)) return {pick({Alg::neg, Alg::abs, Alg::relu})};
  const Alg alg = any_algorithm<Alg>(*this, false);
  switch (alg) {
    case Alg::relu: return {alg, chance(0.5) ? 0 : scalar()};
    case Alg::clip:
    case Alg::clip_v2: return {alg, pick({-2.0, -0.7, 0.0}), pick({0.3, 1.0, 6.0})};
    case Alg::pow: return {alg, scalar(), pick({-2.0, -1.0, -0.5, 0.0, 0.5, 1.0, 1.7, 2.0, 3.0})};
    case Alg::hardsigmoid:
    case Alg::hardswish: return {alg, pick({1.0 / 6, 0.2, 0.25, -0.5}), pick({0.5, 0.5, 0.3})};
    default: return {alg, chance(0.4) ? 1 : scalar(), scalar()};
  }
}

Function Generator::gradient() {
  Function result = function();
  if (result.has_gradient_from_dst() && chance(0.5)) result.source = gradient_source::dst;
  return result;
}

binary_alg Generator::binary(bool complex) {
  if (complex || chance(0.5))
    return among(binary_alg::add, prefers_integers() ? binary_alg::mul : binary_alg::div);
  return any_algorithm<binary_alg>(*this, false);
}

// To round to or store as. Any, since the palette's own type would often change nothing.
data_type Generator::type_for_t(bool complex) {
  if (complex) return pick({c64, c64, c128});
  return prefers_integers() || chance(0.5) ? type() : pick(kAllTypes);
}

void Generator::add_output_scales(Problem& problem) {
  problem.output_scales_mask = mask(problem.output().rank());
  if (chance(0.4)) return;
  problem.output_scales.resize(scale_count(problem.output().sizes, problem.output_scales_mask));
  const bool exact = chance(0.5);
  for (float& scale : problem.output_scales) {
    scale = static_cast<float>(exact ? pick({-1.0, 0.25, 0.5, 1.0, 2.0, 3.0}) : uniform(0.01, 2));
  }
}

bool Generator::add_post_op(Problem& problem, bool complex, bool in_long_chain) {
  const Tensor dst = problem.output();
  const auto next_operand = [&](bool may_be_complex) {
    return quantized(operand(broadcast_from(dst.sizes), dst, may_be_complex));
  };
  const auto next_binary = [&](bool on_complex) {
    return in_long_chain ? pick({binary_alg::add, binary_alg::sub, binary_alg::mul}) : binary(on_complex);
  };
  const operand_order order = pick({operand_order::second, operand_order::second, operand_order::first});
  using Kind = post_op_kind;
  switch (chance(0.4) ? pick({Kind::eltwise, Kind::binary}) : among(Kind::sum, Kind::round)) {
    case Kind::sum: {
      const double scale = chance(0.1) ? 0 : chance(0.4) ? 1 : scalar();
      if (scale != 0 && chance(0.3)) {
        Tensor old = dst;
        old.is_output = true;
        problem.tensors[arg::post_op(static_cast<int>(problem.post_ops.size()))] = quantized(old);
      }
      problem.then_sum(scale,
                       takes_zero_point(dst.type) && chance(0.4) ? static_cast<int32_t>(between(-5, 5)) : 0);
      return complex || (scale != 0 && is_complex(dst.type));
    }
    case Kind::eltwise_backward:
      if (!complex && !in_long_chain && !prefers_integers()) {
        const Function drawn = gradient();
        problem.then_gradient(drawn, next_operand(false));
        return false;
      }
      [[fallthrough]];
    case Kind::eltwise: {
      Function drawn = function(complex);
      while (in_long_chain && is_harsh(drawn.alg)) drawn = function(complex);
      problem.then(drawn);
      return complex && !drawn.makes_real();
    }
    case Kind::binary: {
      const Tensor other = next_operand(true);
      complex = complex || is_complex(other.type);
      problem.then(next_binary(complex), other, order);
      return complex;
    }
    case Kind::binary_scalar: {
      const double value = scalar();
      problem.then(next_binary(complex), value, order);
      return complex;
    }
    case Kind::round: {
      const data_type type = in_long_chain && !complex ? pick({bf16, f16, f32}) : type_for_t(complex);
      problem.then_round(type);
      return is_complex(type);
    }
    default: break;
  }
  const Tensor other = next_operand(true);
  const dims sizes = broadcast_from(dst.sizes);
  problem.then_select(input(sizes, condition_type()), other);
  return complex || is_complex(other.type);
}

bool Generator::add_usual_post_op(Problem& problem, bool complex) {
  const Tensor dst = problem.output();
  if (complex || is_complex(dst.type) || chance(0.25)) return add_post_op(problem, complex, false);
  if (chance(0.3)) {
    problem.then_sum(chance(0.6) ? 1 : scalar());
  } else if (chance(0.3)) {
    const Tensor other = operand(broadcast_from(dst.sizes), dst, false);
    problem.then(pick({binary_alg::add, binary_alg::mul}), other);
  } else {
    const Alg alg =
        chance(0.6) ? Alg::relu : pick({Alg::gelu_tanh, Alg::gelu_erf, Alg::logistic, Alg::swish});
    problem.then({alg, alg == Alg::swish ? 1.0 : 0.0});
  }
  return false;
}

Problem Generator::with_attributes(Problem problem, bool complex) {
  if (chance(prefers_integers() ? 0.15 : is_wild() ? 0.4 : 0.25)) add_output_scales(problem);
  const bool is_long = is_wild() && chance(0.05);
  const dim length = is_long                          ? pick({10, 20, FUSEPRIM_MAX_POST_OPS})
                     : is_wild() || store_chance_ > 0 ? pick({0, 0, 1, 1, 2, 3, 5})
                                                      : pick({0, 0, 0, 1, 1, 2});
  const bool must_end_real = !is_complex(problem.output().type);
  for (dim left = length; left > 0; --left) {
    // The last place is kept for making t real.
    if (left == 1 && length == FUSEPRIM_MAX_POST_OPS) {
      problem.then({Alg::abs});
      complex = false;
    } else if (chance(store_chance_)) {
      problem.then_store(output(problem.output().sizes, type_for_t(complex)));
    } else {
      complex = is_wild() ? add_post_op(problem, complex, is_long) : add_usual_post_op(problem, complex);
    }
  }
  if (complex && must_end_real) problem.then({pick({Alg::abs, Alg::abs2})});
  problem.output().has_zero_point = takes_zero_point(problem.output().type) && chance(0.25);
  if (store_chance_ == 0) add_bitwise_steps(*this, problem);
  return with_modes(std::move(problem));
}

Problem Generator::with_map_attributes(Problem problem, bool complex, bool in_place) {
  const std::map<int, Tensor> sources = problem.tensors;
  store_chance_ = pick({0.0, 0.0, 0.3, 0.7});
  problem = with_attributes(std::move(problem), complex);
  for (auto& [store_id, store] : problem.tensors) {
    if (problem.store_to(store_id) == nullptr) continue;
    for (auto& [id, tensor] : problem.tensors) {
      const bool is_free = !problem.writes(id) && !tensor.is_output && (in_place || !sources.contains(id));
      const bool holds_t = is_complex(tensor.type) || !is_complex(store.type);
      if (!is_free || !holds_t || tensor.sizes != store.sizes || !chance(0.4)) continue;
      store.type = tensor.type;
      tensor.strides = store.strides;
      tensor.shift = store.shift;
      tensor.is_output = true;
      tensor.store_id = store_id;
      break;
    }
  }
  return problem;
}

}  // namespace fuseprim::test
