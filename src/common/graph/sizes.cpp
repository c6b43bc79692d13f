#include "common/graph/sizes.hpp"

#include <numeric>
#include <ranges>

namespace fuseprim::impl::graph {
namespace {

// Codes lie far apart, and each graph has its own offset among them. So neither plain arithmetic on a code,
// nor another graph's, passes for a symbol.
constexpr int64_t kFirstCode = -3 * kLargestSize - 12345;
constexpr int64_t kCodeSpacing = (int64_t{1} << 28) + 1;
// Beyond these a polynomial is not multiplied out.
constexpr size_t kMostTerms = 64;
constexpr size_t kMostFactors = 16;

size_t index_of(Size symbol) { return (kFirstCode - symbol) / kCodeSpacing; }

int64_t compute(fuseprim_binary_alg_t alg, __int128_t left, __int128_t right) {
  const auto quotient = [&] {
    return right == 0 ? 0 : left / right - (left % right != 0 && (left < 0) != (right < 0) ? 1 : 0);
  };
  __int128_t result = 0;
  switch (alg) {
    case fuseprim_binary_add: result = left + right; break;
    case fuseprim_binary_sub: result = left - right; break;
    case fuseprim_binary_mul: result = left * right; break;
    case fuseprim_binary_floor_div: result = quotient(); break;
    case fuseprim_binary_remainder: result = left - right * quotient(); break;
    case fuseprim_binary_min: result = std::min(left, right); break;
    case fuseprim_binary_max: result = std::max(left, right); break;
    default:
      fail(fuseprim_invalid_argument, "sizes take add, sub, mul, floor_div, remainder, min and max, not ",
           alg);
  }
  require(result >= -kLargestSize && result <= kLargestSize, "a size overflows the limit of 2^60");
  return static_cast<int64_t>(result);
}

template <class Polynomial, class Monomial>
void add_term(Polynomial& terms, const Monomial& factors, int64_t coefficient) {
  int64_t& sum = terms[factors];
  sum = compute(fuseprim_binary_add, sum, coefficient);
  if (sum == 0) terms.erase(factors);
}

}  // namespace

int64_t Values::operator()(Size size) const { return is_symbol(size) ? of_symbols_[index_of(size)] : size; }

Dims Values::operator()(Dims sizes) const {
  for (Size& size : sizes) size = (*this)(size);
  return sizes;
}

Sizes::Sizes(uint32_t owner) : offset_(owner % kCodeSpacing) {}

Size Sizes::add_symbol(Function function, std::string name, int64_t example) {
  const Size code = kFirstCode - kCodeSpacing * std::ssize(symbols_) - offset_;
  symbols_.push_back({{{{code}, 1}}, std::move(function), std::move(name)});
  examples_.of_symbols_.push_back(example);
  return by_terms_[symbols_.back().terms] = code;
}

Size Sizes::add_variable(int64_t example) {
  require(example >= 0 && example <= kLargestSize, "a size's example must be from 0 to 2^60, got ", example);
  return variables_.emplace_back(add_symbol(nullptr, text("s", variables_.size()), example));
}

Size Sizes::add_function(Function function) {
  const int64_t example = function(examples_);
  return add_symbol(std::move(function), "?", example);
}

Size Sizes::add_opaque(fuseprim_binary_alg_t alg, Size left, Size right) {
  constexpr size_t kLongestName = 80;
  const auto [entry, is_new] = derived_.try_emplace({alg, left, right}, 0);
  if (!is_new) return entry->second;
  try {
    entry->second = add_function([=](const Values& at) { return compute(alg, at(left), at(right)); });
  } catch (...) {
    derived_.erase(entry);
    throw;
  }
  symbols_.back().name = text(alg, "(", name_of(left).substr(0, kLongestName), ", ",
                              name_of(right).substr(0, kLongestName), ")");
  return entry->second;
}

Sizes::Polynomial Sizes::terms_of(Size size) const {
  if (is_symbol(size)) return symbols_[index_of(size)].terms;
  return size == 0 ? Polynomial{} : Polynomial{{{}, size}};
}

Size Sizes::size_of(const Polynomial& terms) {
  if (terms.empty()) return 0;
  if (terms.rbegin()->first.empty()) return terms.begin()->second;
  if (const auto found = by_terms_.find(terms); found != by_terms_.end()) return found->second;
  const Size code = add_function([terms](const Values& at) {
    int64_t sum = 0;
    for (auto [factors, term] : terms) {
      for (const Size factor : factors) term = compute(fuseprim_binary_mul, term, at(factor));
      sum = compute(fuseprim_binary_add, sum, term);
    }
    return sum;
  });
  symbols_.back().terms = terms;
  symbols_.back().name.clear();
  return by_terms_[terms] = code;
}

// The terms that the divisor goes into stay polynomial.
Size Sizes::divide(Size left, Size right) {
  const Polynomial divisor = terms_of(right);
  if (divisor.size() != 1) return left == right ? 1 : add_opaque(fuseprim_binary_floor_div, left, right);
  const auto& [common, scale] = *divisor.begin();
  Polynomial whole;
  Polynomial rest;
  for (const auto& [factors, coefficient] : terms_of(left)) {
    if (coefficient % scale != 0 || !std::ranges::includes(factors, common)) {
      rest[factors] = coefficient;
      continue;
    }
    Monomial others;
    std::ranges::set_difference(factors, common, std::back_inserter(others));
    whole[others] = coefficient / scale;
  }
  const Size remaining = size_of(rest);
  const Size part = remaining == 0 || !(is_symbol(remaining) || is_symbol(right))
                        ? compute(fuseprim_binary_floor_div, remaining, right)
                        : add_opaque(fuseprim_binary_floor_div, remaining, right);
  return add(size_of(whole), part);
}

Size Sizes::derive(fuseprim_binary_alg_t alg, Size left, Size right) {
  if (alg == fuseprim_binary_floor_div) return divide(left, right);
  if (alg == fuseprim_binary_remainder) return sub(left, mul(right, divide(left, right)));
  if (alg == fuseprim_binary_min || alg == fuseprim_binary_max) {
    const Size excess = sub(left, right);
    if (!is_symbol(excess)) return (excess < 0) == (alg == fuseprim_binary_min) ? left : right;
    return add_opaque(alg, std::min(left, right), std::max(left, right));
  }
  Polynomial terms = alg == fuseprim_binary_mul ? Polynomial{} : terms_of(left);
  for (const auto& [factors, coefficient] : terms_of(right)) {
    if (alg != fuseprim_binary_mul) {
      add_term(terms, factors, compute(alg, 0, coefficient));
      continue;
    }
    for (const auto& [others, scale] : terms_of(left)) {
      Monomial all;
      std::ranges::merge(factors, others, std::back_inserter(all));
      if (all.size() > kMostFactors) return add_opaque(alg, left, right);
      add_term(terms, all, compute(alg, coefficient, scale));
    }
  }
  return terms.size() > kMostTerms ? add_opaque(alg, left, right) : size_of(terms);
}

Size Sizes::apply(fuseprim_binary_alg_t alg, Size left, Size right) {
  if (!is_symbol(left) && !is_symbol(right)) return compute(alg, left, right);
  const std::tuple key(alg, left, right);
  if (const auto found = derived_.find(key); found != derived_.end()) return found->second;
  compute(alg, 0, 0);  // refuses any other algorithm
  const Size result = derive(alg, left, right);
  return derived_[key] = result;
}

Size Sizes::product(const Dims& sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), Size{1},
                         [&](Size all, Size size) { return mul(all, size); });
}

Dims Sizes::strides_in_order(const Dims& dims, const Dims& order) {
  Dims strides = Dims::filled(dims.size(), 0);
  Size stride = 1;
  for (int back = 0; back < order.size(); ++back) {
    const auto axis = static_cast<int>(order.from_end(back));
    if (dims[axis] != 1) strides[axis] = stride;
    if (dims[axis] != 0) stride = mul(stride, dims[axis]);
  }
  return strides;
}

Size Sizes::checked(Size size) const {
  const bool is_known = is_symbol(size)
                            ? size <= kFirstCode && (kFirstCode - size) % kCodeSpacing == offset_ &&
                                  index_of(size) < symbols_.size()
                            : size <= kLargestSize;
  require(is_known, size, " is neither a number up to 2^60 nor one of this graph's symbols");
  return size;
}

void Sizes::require_not_negative(Size size, const std::function<std::string()>& complaint) {
  if (examples_(size) < 0) fail(fuseprim_invalid_argument, complaint());
  if (is_symbol(size) && not_negative_.insert(size).second) requirements_.emplace_back(size, complaint());
}

void Sizes::require_equal(Size left, Size right, const std::function<std::string()>& complaint) {
  if (examples_(left) != examples_(right)) fail(fuseprim_invalid_argument, complaint());
  require_not_negative(sub(left, right), complaint);
  require_not_negative(sub(right, left), complaint);
}

Values Sizes::evaluate(std::span<const int64_t> of_variables) const {
  require(of_variables.size() == variables_.size(), "the graph has ", variables_.size(), " sizes, got ",
          of_variables.size(), " values");
  for (const int64_t value : of_variables)
    require(value >= 0 && value <= kLargestSize, "a size must be from 0 to 2^60, got ", value);
  Values values;
  values.of_symbols_.reserve(symbols_.size());
  for (auto next = of_variables.begin(); const Symbol& symbol : symbols_)
    values.of_symbols_.push_back(symbol.function ? symbol.function(values) : *next++);
  for (const auto& [size, complaint] : requirements_) require(values(size) >= 0, complaint);
  return values;
}

std::string Sizes::name_of(Size size) const {
  if (!is_symbol(size)) return text(size);
  const Symbol& symbol = symbols_[index_of(size)];
  if (!symbol.name.empty()) return symbol.name;
  Text out;
  for (const auto& [factors, coefficient] : std::views::reverse(symbol.terms)) {
    write(out, coefficient < 0 ? (out.chars.empty() ? "-" : " - ") : out.chars.empty() ? "" : " + ");
    const bool shows_coefficient = factors.empty() || std::abs(coefficient) != 1;
    if (shows_coefficient) write(out, std::abs(coefficient));
    for (size_t index = 0; index < factors.size(); ++index)
      write(out, index != 0 || shows_coefficient ? " * " : "", name_of(factors[index]));
  }
  return std::move(out.chars);
}

std::string Sizes::name_of(const Dims& sizes) const {
  Text out{"["};
  for (int axis = 0; axis < sizes.size(); ++axis) write(out, axis == 0 ? "" : ", ", name_of(sizes[axis]));
  return std::move(write(out, "]").chars);
}

Dims axes_up_to(int rank) {
  Dims axes = Dims::filled(rank, 0);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

}  // namespace fuseprim::impl::graph
