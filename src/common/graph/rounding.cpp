#include "common/graph/rounding.hpp"

#include <cmath>

#include "common/domain.hpp"

namespace fuseprim::impl::graph {
namespace {

using Kind = Term::Kind;

bool holds_exactly(DataType type, double number) {
  constexpr int kLeastExponent = -13;  // that f16 has
  if (is_integer(type)) {
    const bool is_negative_zero = number == 0 && std::signbit(number);
    return number == std::trunc(number) && number >= lowest_of(type) && number <= largest_of(type) &&
           !is_negative_zero;
  }
  if (bits_of(type) < 16) return number == 0 || number == 1;
  int exponent = 0;
  const double digits = std::ldexp(std::frexp(number, &exponent), row_of(type).mantissa + 1);
  return std::isinf(number) ||
         (digits == std::trunc(digits) && exponent >= kLeastExponent && std::abs(number) <= largest_of(type));
}

class Roundings {
 public:
  Roundings(const Node& node, Tensors& tensors) : tensors_(tensors), arithmetic_(node.arithmetic) {
    const auto count = [&](TensorId tensor) {
      has_floats_ = has_floats_ || is_float(tensors.type(tensor));
      has_doubles_ = has_doubles_ || is_double(tensors.type(tensor));
    };
    for (const Access& access : node.accesses()) {
      if (access.reads) count(access.tensor);
    }
    if (!node.after.empty()) count(node.after.terms[main_store(node.after, tensors)].tensor);
  }

  void drop_from(Formula& formula) const {
    std::vector<Term>& terms = formula.terms;
    for (int index = 0; index < std::ssize(terms); ++index) {
      if (terms[index].kind != Kind::round || !is_needless(formula, index)) continue;
      for (Term& later : terms) {
        for (int* argument : {&later.x, &later.y, &later.z})
          *argument = *argument == index ? terms[index].x : *argument;
      }
    }
    formula.tidy(tensors_);
  }

 private:
  bool is_needless(const Formula& formula, int index) const {
    const std::vector<Term>& terms = formula.terms;
    const Term& round = terms[index];
    const Term& value = terms[round.x];
    // Its type may be all that makes t a float, or an f64.
    if (is_double(round.type)) return has_doubles_;
    if (is_float(round.type) && !has_floats_) return false;
    if (round.type == fuseprim_f32 && arithmetic_ == Arithmetic::f32) return true;
    if (round.type == fuseprim_s64 && arithmetic_ == Arithmetic::integers) return true;
    if (value.compares() || (value.kind == Kind::round && value.type == round.type)) return true;
    if (value.kind == Kind::load) return tensors_.type(value.tensor) == round.type && !is_coordinate(value);
    if (value.kind == Kind::constant) return value.size == 0 && holds_exactly(round.type, value.number);
    if (round.is_cast || bits_of(round.type) != 16) return false;
    // All readers of a tensor see the same values.
    const auto stores_it = [&](const Term& term) { return term.kind == Kind::store && term.x == round.x; };
    return std::ranges::none_of(terms, stores_it) && !may_cancel(formula, index);
  }

  bool is_coordinate(const Term& load) const { return tensors_.home(load.tensor) == Home::coordinates; }

  // Whether the value meets another that may be equal, and may have been rounded, in a difference, a quotient
  // or a comparison.
  static bool may_cancel(const Formula& formula, int index) {
    const std::vector<Term>& terms = formula.terms;
    for (int reader = index + 1; reader < std::ssize(terms); ++reader) {
      const Term& term = terms[reader];
      if (term.x != index && term.y != index) continue;
      if ((term.kind == Kind::round || formula.negates(reader)) && may_cancel(formula, reader)) return true;
      if (term.compares()) return true;
      if (term.kind != Kind::binary || terms[term.x].kind == Kind::constant ||
          terms[term.y].kind == Kind::constant)
        continue;
      if (term.subtracts || term.is(fuseprim_binary_sub) || term.is(fuseprim_binary_div) ||
          term.is(fuseprim_binary_floor_div) || term.is(fuseprim_binary_remainder))
        return true;
    }
    return false;
  }

  Tensors& tensors_;
  Arithmetic arithmetic_;
  bool has_floats_ = false;
  bool has_doubles_ = false;
};

}  // namespace

// The last, but an f64 one if there is any, since that may be all that makes t an f64.
int main_store(const Formula& formula, const Tensors& tensors) {
  int main = Term::kNone;
  for (int index = 0; index < std::ssize(formula.terms); ++index) {
    if (formula.terms[index].kind != Kind::store) continue;
    const auto weight = [&](int store) {
      const DataType type = tensors.type(formula.terms[store].tensor);
      return std::pair(is_double(type), is_float(type));
    };
    if (main == Term::kNone || weight(index) >= weight(main)) main = index;
  }
  return main;
}

void drop_needless_roundings(Node& node, Tensors& tensors) {
  const Roundings roundings(node, tensors);
  for (Formula* formula : {&node.before, &node.after}) roundings.drop_from(*formula);
}

}  // namespace fuseprim::impl::graph
