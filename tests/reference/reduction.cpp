#include "reference/reduction.hpp"

#include "reference/product.hpp"
#include "reference/sum.hpp"

namespace fuseprim::test {
namespace {

using Alg = reduction_alg;
using Values = std::vector<Real>;
using Ranges = std::vector<Range>;

bool is_known(const Range& range) {
  return range.has_numbers() ? !range.nan && range.lo == range.hi : range.nan;
}
Real value_of(const Range& range) { return range.nan ? kNaN : range.lo; }

Range position_of_extreme(Alg alg, const Values& values) {
  auto found = std::ranges::find_if(values, [](Real value) { return std::isnan(value); });
  if (found == values.end())
    found = alg == Alg::argmin ? std::ranges::min_element(values) : std::ranges::max_element(values);
  return Range::of(found - values.begin());
}

// For operations whose order does not matter.
Range folded(const Arithmetic& arithmetic, binary_alg alg, Range total, const Ranges& terms) {
  for (const Range& term : terms) total = arithmetic.binary(alg, total, term);
  return arithmetic.settled(total);
}

Range product(const Arithmetic& arithmetic, const Values& values) {
  Product all;
  for (const Real value : values) all.multiply(value);
  return all.total(arithmetic);
}

Range sum_of(const Arithmetic& arithmetic, const Ranges& terms) {
  Sum sum;
  Real doubt = 0;
  for (const Range& term : terms) {
    if (is_known(term)) {
      sum.add(value_of(term));
      continue;
    }
    if (!term.is_finite()) return Range::anything();
    sum.add((term.lo + term.hi) / 2);
    sum.whole = false;
    doubt += (term.hi - term.lo) / 2;
  }
  sum.magnitude += doubt;
  const Range total = sum.total(arithmetic);
  return doubt == 0 ? total : total.widened(doubt);
}

Range reduce(const Arithmetic& arithmetic, nan_mode nan, Alg alg, Ranges terms) {
  if (alg == Alg::abs_max) {
    for (Range& term : terms) term = arithmetic.abs(term);
    if (terms.size() != 1) terms.push_back(Range::of(0));
    alg = Alg::max;
  }
  if (nan == nan_mode::any && picks(alg) && std::ranges::any_of(terms, &Range::nan)) return Range::anything();
  if (alg == Alg::min || alg == Alg::max)
    return folded(arithmetic, alg == Alg::min ? binary_alg::min : binary_alg::max, terms.front(), terms);
  if (is_arg(alg) || (alg == Alg::product && !arithmetic.wraps())) {
    if (!std::ranges::all_of(terms, is_known)) return Range::anything();
    Values values(terms.size());
    std::ranges::transform(terms, values.begin(), value_of);
    return is_arg(alg) ? position_of_extreme(alg, values) : product(arithmetic, values);
  }
  if (alg == Alg::product) return folded(arithmetic, binary_alg::mul, Range::of(1), terms);
  for (Range& term : terms) {
    if (alg == Alg::l1 || alg == Alg::l2) term = arithmetic.abs(term);
    if (alg == Alg::l2 && term.has_numbers()) term = {term.lo * term.lo, term.hi * term.hi, term.nan};
  }
  if (arithmetic.wraps()) return folded(arithmetic, binary_alg::add, Range::of(0), terms);
  const Range total = sum_of(arithmetic, terms);
  if (alg == Alg::l2) return apply(arithmetic, {eltwise_alg::sqrt}, {arithmetic.abs(total)}).real;
  if (alg != Alg::mean) return total;
  // A mean may divide by the count, or multiply by its reciprocal.
  const Range count = arithmetic.converted(std::ssize(terms));
  Range mean = arithmetic.div(total, count);
  mean.include(arithmetic.mul(total, arithmetic.div(Range::of(1), count)));
  return mean;
}

}  // namespace

Reference reduced(const Arithmetic& arithmetic, nan_mode nan, reduction_alg alg, Reference values,
                  const dims& sizes, int axis_mask) {
  dims along = sizes;
  for (size_t axis = 0; axis < sizes.size(); ++axis)
    along[axis] = (axis_mask >> axis & 1) != 0 ? sizes[axis] : 1;
  return [=, values = std::move(values)](const dims& first) {
    std::array<Ranges, 2> parts;
    Number t;
    dims index = first;
    for_each_index(along, [&](const dims& step) {
      std::ranges::transform(first, step, index.begin(), std::plus{});
      const Number term = values(index);
      t.complex = t.complex || term.complex;
      parts[0].push_back(term.real);
      parts[1].push_back(term.complex ? term.imaginary : Range::of(0));
    });
    t.real = reduce(arithmetic, nan, alg, parts[0]);
    if (t.complex) t.imaginary = reduce(arithmetic, nan, alg, parts[1]);
    // The mean of no complex values is NaN, whichever parts show it.
    if (alg == Alg::mean && parts[0].empty()) t.imaginary = Range::anything();
    return t;
  };
}

}  // namespace fuseprim::test
