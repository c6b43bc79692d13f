#pragma once

#include "common/attributes.hpp"
#include "common/graph/tensors.hpp"

namespace fuseprim::impl::graph {

// One value of a formula, or one of its results. x, y and z are earlier terms.
struct Term {
  enum class Kind : uint8_t {
    result,    // of the operation that the formula follows
    load,      // of `tensor`
    constant,  // `number`, or the value of `size`
    eltwise,   // f(x)
    gradient,  // x f'(y)
    binary,    // alg(x, y)
    select,    // z ? x : y
    round,     // x, as if it were stored in `type`
    dropout,   // of x, with the probability `number`
    store,     // x, to `tensor`
    reduce,    // the same, along the axes where that repeats its elements
    source,    // x is what the operation that the formula precedes takes
  };
  static constexpr int kNone = -1;

  Kind kind;
  int x = kNone;
  int y = kNone;
  int z = kNone;
  TensorId tensor = kNoTensor;  // over the formula's dims
  Eltwise eltwise;
  fuseprim_binary_alg_t binary = fuseprim_binary_add;
  fuseprim_reduction_alg_t reduction = fuseprim_reduction_sum;
  DataType type = fuseprim_f32;
  // Of a round, or of the one that a store implies: the caller asked for it, so fusion keeps it.
  bool is_cast = false;
  bool subtracts = false;  // an add, one of whose operands was negated
  double number = 0;
  Size size = 0;
  Seeding seeding;
  TensorId seed = kNoTensor;
  TensorId offset = kNoTensor;

  bool writes() const { return kind == Kind::store || kind == Kind::reduce; }
  bool is_effect() const { return writes() || kind == Kind::source; }
  bool computes() const { return x != kNone && !is_effect(); }
  bool is(fuseprim_binary_alg_t alg) const { return kind == Kind::binary && binary == alg; }
  bool is(fuseprim_eltwise_alg_t alg) const { return kind == Kind::eltwise && eltwise.alg == alg; }
  bool compares() const { return kind == Kind::binary && row_of(binary).compares; }
  // All that tells it from another, but for its tensors.
  void add_key(std::string& key) const;
};

// Work on each element, as a DAG. All its loads come before any of its stores.
struct Formula {
  Dims dims;
  std::vector<Term> terms;

  bool empty() const { return terms.empty(); }
  int add(const Term& term);
  int count(Term::Kind kind) const { return static_cast<int>(std::ranges::count(terms, kind, &Term::kind)); }
  // The value that a load of what this store writes would give.
  int add_reload(const Term& store, const Tensors& tensors) {
    return add({.kind = Term::Kind::round,
                .x = store.x,
                .type = tensors.type(store.tensor),
                .is_cast = store.is_cast});
  }
  // Appends another's terms. `replaced` may give an earlier term for one of them, or else kNone.
  void append(const Formula& other, const std::function<int(const Term&)>& replaced);
  // Whether a term is a negation, or a product with a negative number.
  bool negates(int index) const;
  std::vector<bool> needed_terms() const;
  // Joins equal terms, and drops those that no effect needs.
  void tidy(Tensors& tensors);
  // The same over the dims at the route's end, if all its tensors have such views.
  std::optional<Formula> along(std::span<const Viewing> route, Tensors& tensors) const;
};

// Appends the bytes of plain values.
template <class... Parts>
void add_key(std::string& key, const Parts&... parts) {
  const auto add = [&]<class Part>(const Part& part) {
    if constexpr (std::ranges::contiguous_range<Part>) {
      add_key(key, std::size(part));
      key.append(reinterpret_cast<const char*>(std::to_address(std::begin(part))),
                 std::size(part) * sizeof(*std::begin(part)));
    } else {
      static_assert(std::is_scalar_v<Part>);
      key.append(reinterpret_cast<const char*>(&part), sizeof part);
    }
  };
  (add(parts), ...);
}

}  // namespace fuseprim::impl::graph
