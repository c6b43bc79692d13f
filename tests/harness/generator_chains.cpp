// Algorithms, scales and post-op chains.
#include "harness/generator.hpp"
#include "reference/definitions.hpp"
#include "reference/reduction.hpp"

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
    const bool computes = post_op.kind == post_op_kind::eltwise || post_op.kind == post_op_kind::binary ||
                          post_op.kind == post_op_kind::binary_scalar;
    if (!computes || !random.chance(0.4)) continue;
    post_op.alg = any_algorithm<binary_alg>(random, true);
    post_op.function = {Alg::bitwise_not};
  }
}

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
  return prefers_integers() || chance(0.5) ? type() : any_type();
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
  if (chance(0.08)) {
    add_dropout(problem);
    return complex;
  }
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

Seeding Generator::seeding(Problem& problem, int id) {
  for (const int added : {arg::seed(id), arg::offset(id)}) {
    if (chance(0.3)) problem.tensors[added] = {{}, s64};
  }
  const auto number = [&] { return chance(0.5) ? between(0, 9) : static_cast<int64_t>(bits()); };
  return {number(), number()};
}

void Generator::add_dropout(Problem& problem) {
  const double p = pick({0.0, 0.1, 0.1, 0.5, 0.5, 0.75, 1.0});
  problem.then_dropout(p, seeding(problem, arg::post_op(static_cast<int>(problem.post_ops.size()))));
}

void Generator::add_further_output(Problem& problem, const dims& sizes, bool complex) {
  const data_type type = type_for_t(complex);
  if (chance(0.5)) {
    problem.then_store(output(sizes, type));
    return;
  }
  reduction_alg alg = is_complex(type) || chance(0.5) ? among(reduction_alg::sum, reduction_alg::mean)
                                                      : pick(kAll<reduction_alg>);
  if (is_arg(alg) || (picks(alg) && product_of(sizes) == 0)) alg = reduction_alg::sum;
  dims kept = sizes;
  for (int tries = 0; tries < 4 && kept == sizes; ++tries) kept = broadcast_from(sizes);
  // An empty dst may have other results beside it, which rules this out.
  if (product_of(sizes) == 0 && !problem.operation.side_outputs.empty()) kept = sizes;
  problem.then_reduce(alg, output(kept, type));
}

void Generator::share_memory(Problem& problem, const std::function<bool(int, int)>& may_share) {
  for (auto& [store_id, store] : problem.tensors) {
    const PostOp* const step = problem.store_to(store_id);
    if (step == nullptr || step->kind != post_op_kind::store) continue;
    for (auto& [id, tensor] : problem.tensors) {
      const bool is_free =
          !problem.writes(id) && !tensor.is_output && id < arg::seed(0) && may_share(store_id, id);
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
}

Problem Generator::with_pre_ops(Problem problem, int source_id) {
  if (palette_ == Palette::complex || is_complex(main_type_) || chance(0.7)) return problem;
  const dims sizes = problem.tensors.at(source_id).sizes;
  for (dim left = pick({1, 1, 2, 3, 5}); left > 0; --left) {
    const auto other = [&] { return input(broadcast_from(sizes), real_type()); };
    switch (between(0, 8)) {
      case 0: add_dropout(problem); break;
      case 1: problem.then({pick({Alg::neg, Alg::abs, Alg::relu})}); break;
      case 2: problem.then(binary_alg::mul, scalar()); break;
      case 3: problem.then_select(input(broadcast_from(sizes), condition_type()), other()); break;
      case 4: problem.then_round(real_type()); break;
      case 5:
      case 6: problem.then(among(binary_alg::add, binary_alg::mul), other()); break;
      default: add_further_output(problem, sizes, false);
    }
  }
  problem.as_pre_ops(source_id);
  // Their values reach the operation's sums, so they must stay as far from the ends of the range as the
  // source's.
  const dim combined = std::max<dim>(problem.tensors.at(source_id).combined, 2);
  for (auto& [id, tensor] : problem.tensors) {
    if (id >= arg::pre_op(0) && id < arg::pre_op_condition(0)) tensor.combined = combined;
  }
  share_memory(problem, [&](int /*store*/, int id) { return id == source_id || id >= arg::pre_op(0); });
  return problem;
}

void Generator::add_chain(Problem& problem, bool complex) {
  const double output_chance = pick({0.0, 0.0, 0.0, 0.3, 0.6});
  const bool is_long = is_wild() && chance(0.05);
  const dim length = is_long                          ? pick({10, 20, FUSEPRIM_MAX_POST_OPS})
                     : is_wild() || output_chance > 0 ? pick({0, 0, 1, 1, 2, 3, 5})
                                                      : pick({0, 0, 0, 1, 1, 2});
  std::vector<bool> was_complex;
  for (dim left = length; left > 0; --left) {
    const auto steps = static_cast<int>(was_complex.size());
    was_complex.push_back(complex);
    // The last place is kept for making t real.
    if (left == 1 && length == FUSEPRIM_MAX_POST_OPS) {
      problem.then({Alg::abs});
      complex = false;
    } else if (steps > 1 && problem.store_to(arg::post_op(steps - 1)) != nullptr &&
               product_of(problem.output().sizes) != 0 && chance(0.3)) {
      complex =
          was_complex[problem.then_restore(static_cast<int>(between(0, steps - 1))).post_ops.back().step];
    } else if (chance(is_long ? output_chance / 3 : output_chance)) {
      add_further_output(problem, problem.output().sizes, complex);
    } else {
      complex = is_wild() ? add_post_op(problem, complex, is_long) : add_usual_post_op(problem, complex);
    }
  }
  if (complex && !is_complex(problem.output().type)) problem.then({pick({Alg::abs, Alg::abs2})});
}

Problem Generator::with_map_attributes(Problem problem, bool complex, bool in_place) {
  const std::map<int, Tensor> sources = problem.tensors;
  if (chance(prefers_integers() ? 0.15 : is_wild() ? 0.4 : 0.25)) add_output_scales(problem);
  add_chain(problem, complex);
  quantize_output(problem);
  add_bitwise_steps(*this, problem);
  share_memory(problem, [&](int store, int id) {
    return !sources.contains(store) && (in_place || !sources.contains(id));
  });
  return with_modes(std::move(problem));
}

}  // namespace fuseprim::test
