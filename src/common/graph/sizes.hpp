#pragma once

#include <functional>
#include <map>
#include <set>
#include <span>
#include <vector>

#include "common/dims.hpp"
#include "common/names.hpp"

namespace fuseprim::impl::graph {

// A number, or the code of a symbol. Equal polynomials have the same code, so a Dims can hold and compare
// them.
using Size = int64_t;

constexpr int64_t kLargestSize = int64_t{1} << 60;

constexpr bool is_symbol(Size size) { return size < -kLargestSize; }
inline bool has_symbols(const Dims& sizes) { return std::ranges::any_of(sizes, is_symbol); }

// What each symbol comes to, for one value of each variable.
class Values {
 public:
  int64_t operator()(Size size) const;
  Dims operator()(Dims sizes) const;

 private:
  friend class Sizes;

  std::vector<int64_t> of_symbols_;
};

// A graph's symbols: polynomials over its variables, and over functions such as floor_div that have no such
// form.
class Sizes {
 public:
  using Function = std::function<int64_t(const Values&)>;

  explicit Sizes(uint32_t owner = 0);

  Size add_variable(int64_t example);
  // A symbol that equals no other.
  Size add_function(Function function);
  Size apply(fuseprim_binary_alg_t alg, Size left, Size right);
  Size add(Size left, Size right) { return apply(fuseprim_binary_add, left, right); }
  Size sub(Size left, Size right) { return apply(fuseprim_binary_sub, left, right); }
  Size mul(Size left, Size right) { return apply(fuseprim_binary_mul, left, right); }
  Size min(Size left, Size right) { return apply(fuseprim_binary_min, left, right); }
  Size product(const Dims& sizes);
  // Of a dense tensor whose axes lie in this order, the outermost first. A size of 1 gets the stride 0.
  Dims strides_in_order(const Dims& dims, const Dims& order);

  // Throws unless the caller gave a number or one of these symbols.
  Size checked(Size size) const;
  // Checks the examples now, and any other values later.
  void require_not_negative(Size size, const std::function<std::string()>& complaint);
  void require_equal(Size left, Size right, const std::function<std::string()>& complaint);

  // Calls `work`, and if that throws, drops the requirements that it has made.
  template <class Work>
  auto attempt(const Work& work) {
    const size_t before = requirements_.size();
    try {
      return work();
    } catch (...) {
      for (; requirements_.size() > before; requirements_.pop_back())
        not_negative_.erase(requirements_.back().first);
      throw;
    }
  }

  const std::vector<Size>& variables() const { return variables_; }
  const Values& examples() const { return examples_; }
  // Throws if they break a requirement.
  Values evaluate(std::span<const int64_t> of_variables) const;

  std::string name_of(Size size) const;
  std::string name_of(const Dims& sizes) const;

 private:
  using Monomial = std::vector<Size>;              // sorted
  using Polynomial = std::map<Monomial, int64_t>;  // no coefficient is 0

  struct Symbol {
    Polynomial terms;   // of a variable or a function, only itself
    Function function;  // null for a variable
    std::string name;   // empty for a polynomial
  };

  Size add_symbol(Function function, std::string name, int64_t example);
  Size add_opaque(fuseprim_binary_alg_t alg, Size left, Size right);
  Polynomial terms_of(Size size) const;
  Size size_of(const Polynomial& terms);
  Size derive(fuseprim_binary_alg_t alg, Size left, Size right);
  Size divide(Size left, Size right);

  int64_t offset_;
  std::vector<Symbol> symbols_;  // each after those that it is made of
  std::vector<Size> variables_;
  std::map<Polynomial, Size> by_terms_;
  std::map<std::tuple<fuseprim_binary_alg_t, Size, Size>, Size> derived_;
  std::set<Size> not_negative_;
  std::vector<std::pair<Size, std::string>> requirements_;  // the same in order, with their complaints
  Values examples_;
};

// The identity permutation, which is the order of a row-major tensor.
Dims axes_up_to(int rank);

}  // namespace fuseprim::impl::graph
