// Turns the primitives that work element by element into formulas.
#include <cmath>

#include "common/graph/passes/passes.hpp"

namespace fuseprim::impl::graph {
namespace {

using Kind = Term::Kind;

class Translator {
 public:
  Translator(Tensors& tensors, const Node& node, const Call& call)
      : tensors_(tensors),
        node_(node),
        call_(call),
        dst_(node.tensor(call.output_id)),
        formula_{tensors.dims(dst_)} {}

  std::optional<Formula> translate() {
    int t = own_value();
    if (t == Term::kNone) return std::nullopt;
    std::vector<int> before_steps;
    for (const PostOp& step : node_.attributes.post_ops.chain) {
      before_steps.push_back(t);
      t = step.kind == fuseprim_post_op_restore ? before_steps[step.step]
                                                : apply(step, static_cast<int>(before_steps.size()) - 1, t);
    }
    const bool converts = call_.kind == fuseprim_reorder &&
                          tensors_.type(node_.tensor(FUSEPRIM_ARG_SRC)) != tensors_.type(dst_);
    const bool is_cast =
        before_steps.empty() && (converts || call_.kind == fuseprim_fill || call_.kind == fuseprim_iota);
    formula_.add({.kind = Kind::store, .x = t, .tensor = dst_, .is_cast = is_cast});
    return std::move(formula_);
  }

 private:
  TensorId spread(TensorId tensor) {
    return tensors_.broadcast(tensor, formula_.dims, text(node_.name(), ": "));
  }
  int load_tensor(TensorId tensor) { return formula_.add({.kind = Kind::load, .tensor = spread(tensor)}); }
  int load(int id) { return load_tensor(node_.tensor(id)); }
  int constant(double number) { return formula_.add({.kind = Kind::constant, .number = number}); }
  int binary(fuseprim_binary_alg_t alg, int x, int y) {
    return formula_.add({.kind = Kind::binary, .x = x, .y = y, .binary = alg});
  }
  Eltwise function() const {
    return {call_.parameter<fuseprim_eltwise_alg_t>(0), call_.parameter<double>(1),
            call_.parameter<double>(2)};
  }

  int own_value() {
    switch (call_.kind) {
      case fuseprim_reorder: return load(FUSEPRIM_ARG_SRC);
      case fuseprim_fill:
        return call_.parameters.empty() ? load_tensor(tensors_.reshape(node_.tensor(FUSEPRIM_ARG_SRC), {}))
                                        : constant(call_.parameter<double>(0));
      case fuseprim_iota: return count();
      case fuseprim_eltwise:
        return formula_.add({.kind = Kind::eltwise, .x = load(FUSEPRIM_ARG_SRC), .eltwise = function()});
      case fuseprim_eltwise_backward: {
        Term term{.kind = Kind::gradient, .x = load(FUSEPRIM_ARG_DIFF_DST), .eltwise = function()};
        term.eltwise.source = call_.parameter<fuseprim_gradient_source_t>(3);
        term.y = load(term.eltwise.source == fuseprim_from_src ? FUSEPRIM_ARG_SRC : FUSEPRIM_ARG_DST);
        return formula_.add(term);
      }
      case fuseprim_binary: {
        const int x = load(FUSEPRIM_ARG_SRC_0);
        return binary(call_.parameter<fuseprim_binary_alg_t>(0), x, load(FUSEPRIM_ARG_SRC_1));
      }
      case fuseprim_select:
        return formula_.add(
            {Kind::select, load(FUSEPRIM_ARG_SRC_0), load(FUSEPRIM_ARG_SRC_1), load(FUSEPRIM_ARG_CONDITION)});
      default: return Term::kNone;
    }
  }

  int count() {
    const int rank = formula_.dims.size();
    const int axis = (call_.parameter<int>(0) + rank) % rank;
    const Dims along = joined({formula_.dims[axis]}, Dims::filled(rank - axis - 1, 1));
    int t = load_tensor(tensors_.add(along, fuseprim_u8, {.home = Home::coordinates, .is_fixed = true}));
    if (const auto step = call_.parameter<double>(2); step != 1)
      t = binary(fuseprim_binary_mul, t, constant(step));
    const auto start = call_.parameter<double>(1);
    // Adding 0 turns the -0 of a negative step into 0.
    return start == 0 && call_.parameter<double>(2) > 0 ? t : binary(fuseprim_binary_add, t, constant(start));
  }

  int apply(const PostOp& step, int index, int t) {
    const int id = FUSEPRIM_ARG_POST_OP(index);
    switch (step.kind) {
      case fuseprim_post_op_eltwise:
        return formula_.add({.kind = Kind::eltwise, .x = t, .eltwise = step.eltwise});
      case fuseprim_post_op_eltwise_backward:
        return formula_.add({.kind = Kind::gradient, .x = t, .y = load(id), .eltwise = step.eltwise});
      case fuseprim_post_op_binary:
      case fuseprim_post_op_binary_scalar: {
        const int operand = step.kind == fuseprim_post_op_binary ? load(id) : constant(step.scalar);
        return step.order == fuseprim_operand_first ? binary(step.binary, operand, t)
                                                    : binary(step.binary, t, operand);
      }
      case fuseprim_post_op_select:
        return formula_.add({Kind::select, t, load(id), load(FUSEPRIM_ARG_POST_OP_CONDITION(index))});
      case fuseprim_post_op_round:
        return formula_.add({.kind = Kind::round, .x = t, .type = step.type, .is_cast = true});
      case fuseprim_post_op_dropout:
        return formula_.add({.kind = Kind::dropout,
                             .x = t,
                             .number = step.scalar,
                             .seeding = step.seeding,
                             .seed = node_.tensor(FUSEPRIM_ARG_SEED(id)),
                             .offset = node_.tensor(FUSEPRIM_ARG_OFFSET(id))});
      default:
        formula_.add({.kind = step.kind == fuseprim_post_op_store ? Kind::store : Kind::reduce,
                      .x = t,
                      .tensor = spread(node_.tensor(id)),
                      .reduction = step.reduction});
        return t;
    }
  }

  Tensors& tensors_;
  const Node& node_;
  const Call& call_;
  TensorId dst_;
  Formula formula_;
};

bool is_ordinary(DataType type) { return !is_narrow(type) && !is_complex(type); }

bool can_translate(Node node, const Tensors& tensors) {
  const std::vector<PostOp> chain = std::exchange(node.attributes.post_ops.chain, {});
  return node.has_plain_attributes() && node.attributes.implementation.empty() &&
         std::ranges::all_of(chain,
                             [](const PostOp& step) {
                               return step.kind != fuseprim_post_op_sum && is_ordinary(step.type);
                             }) &&
         std::ranges::all_of(node.bindings, [&](const Binding& binding) {
           return is_ordinary(tensors.type(binding.tensor)) && !tensors.buffer(binding.tensor).packed;
         });
}

bool is_whole(double number) { return number == std::trunc(number) && number >= -0x1p63 && number < 0x1p63; }

// As the manual's table of the types of t has it.
bool keeps_integers(const Term& term) {
  const Eltwise& function = term.eltwise;
  if (term.is(fuseprim_eltwise_clip) || term.is(fuseprim_eltwise_clip_v2))
    return (function.alpha <= -0x1p63 || is_whole(function.alpha)) &&
           (function.beta >= 0x1p63 || is_whole(function.beta));
  if (term.is(fuseprim_eltwise_relu)) return function.alpha == 0;
  if (term.kind == Kind::eltwise) return row_of(function.alg).keeps_integers;
  if (term.kind == Kind::binary) return row_of(term.binary).keeps_integers;
  if (term.kind == Kind::dropout) return term.number == 0;
  return term.kind != Kind::gradient && is_whole(term.number);
}

// Whether f32 gives the same as s64, with no more than one step from values of 8 bits.
bool is_small(const Term& term, const Tensors& tensors) {
  constexpr double kLargest = 256;
  if (term.kind == Kind::load)
    return bits_of(tensors.type(term.tensor)) == 8 && tensors.home(term.tensor) != Home::coordinates;
  if (term.kind == Kind::binary) return row_of(term.binary).cheap && !row_of(term.binary).bitwise;
  return term.kind != Kind::reduce && std::abs(term.number) <= kLargest && !term.is(fuseprim_eltwise_clip) &&
         !term.is(fuseprim_eltwise_clip_v2);
}

void use_logic_for_bools(Formula& formula) {
  for (Term& term : formula.terms) {
    if (term.is(fuseprim_eltwise_bitwise_not)) term.eltwise.alg = fuseprim_eltwise_logical_not;
    if (term.is(fuseprim_binary_bitwise_and)) term.binary = fuseprim_binary_logical_and;
    if (term.is(fuseprim_binary_bitwise_or)) term.binary = fuseprim_binary_logical_or;
    if (term.is(fuseprim_binary_bitwise_xor)) term.binary = fuseprim_binary_logical_xor;
  }
}

// `other` if the formula would not mean what the primitive does. Its last term stores dst.
Arithmetic settle_arithmetic(Formula& formula, const Tensors& tensors) {
  const std::vector<Term>& terms = formula.terms;
  std::vector types{tensors.type(terms.back().tensor)};
  for (const Term& term : terms) {
    if (term.kind == Kind::round) types.push_back(term.type);
    if (term.kind == Kind::load && tensors.home(term.tensor) != Home::coordinates)
      types.push_back(tensors.type(term.tensor));
  }
  const bool is_one_step = std::ranges::count_if(terms, &Term::computes) <= 1;
  const bool has_only_bools = std::ranges::all_of(terms, [&](const Term& term) {
    return term.kind != Kind::constant &&
           (term.tensor == kNoTensor || tensors.type(term.tensor) == fuseprim_bool);
  });
  if (has_only_bools && is_one_step) use_logic_for_bools(formula);

  Arithmetic arithmetic = std::ranges::any_of(types, is_double) ? Arithmetic::f64 : Arithmetic::f32;
  if (std::ranges::all_of(types, is_integer) && std::ranges::all_of(terms, keeps_integers)) {
    const bool are_small =
        is_one_step && std::ranges::all_of(terms, [&](const Term& term) { return is_small(term, tensors); });
    arithmetic = are_small ? Arithmetic::small_integers : Arithmetic::integers;
  }
  for (const Term& term : terms) {
    // These two go by the types of all tensors.
    if (term.is(fuseprim_eltwise_bitwise_not) || term.is(fuseprim_binary_shift_left))
      return Arithmetic::other;
    // Any store may become dst, and its type would then count.
    if (term.kind != Kind::store || is_integer(tensors.type(term.tensor))) continue;
    if (arithmetic < (is_double(tensors.type(term.tensor)) ? Arithmetic::f64 : Arithmetic::f32))
      return Arithmetic::other;
  }
  return arithmetic;
}

void mark_subtractions(Graph& graph, int index, Formula& formula) {
  const auto is_negated = [&](int operand) {
    const Term& term = formula.terms[operand];
    const int writer = term.kind == Kind::load ? graph.last_writer(term.tensor, index) : Graph::kNoNode;
    if (writer == Graph::kNoNode || !graph[writer].is_map()) return formula.negates(operand);
    return graph[writer].after.negates(graph[writer].after.terms.back().x);
  };
  for (Term& term : formula.terms)
    term.subtracts = term.is(fuseprim_binary_add) && (is_negated(term.x) || is_negated(term.y));
}

}  // namespace

void turn_into_maps(Graph& graph) {
  for (int index = 0; index < graph.count(); ++index) {
    const Node& node = graph[index];
    if (!node.call || !can_translate(node, graph.tensors)) continue;
    std::optional<Formula> formula = Translator(graph.tensors, node, *node.call).translate();
    if (!formula) continue;
    const Arithmetic arithmetic = settle_arithmetic(*formula, graph.tensors);
    // A step that reaches no output may still have decided the type of t.
    if (arithmetic == Arithmetic::other || std::ranges::count(formula->needed_terms(), false) != 0) continue;
    mark_subtractions(graph, index, *formula);
    formula->tidy(graph.tensors);
    graph.replace(index, {.attributes = {.modes = node.attributes.modes},
                          .after = std::move(*formula),
                          .arithmetic = arithmetic,
                          .names = node.names});
  }
}

}  // namespace fuseprim::impl::graph
