#include "common/primitives/scan.hpp"

#include "common/primitives/softmax.hpp"
#include "harness/random_tests.hpp"
#include "reference/product.hpp"
#include "reference/sum.hpp"

namespace fuseprim::test {
namespace {

using Alg = reduction_alg;
using Ranges = std::vector<Range>;
using Values = std::vector<Real>;

// The total of the values so far, whichever way they are grouped.
class Running {
 public:
  Running(const Inputs& inputs, Alg alg) : arithmetic_(inputs.arithmetic), alg_(alg) {
    const data_type type = inputs.problem.tensors.at(arg::src).type;
    const Real highest = is_integer(type) ? largest(type) : kInfinity;
    exact_ = alg == Alg::max       ? (is_integer(type) ? lowest(type) : -kInfinity)
             : alg == Alg::min     ? highest
             : alg == Alg::product ? 1
                                   : 0;
  }

  void take(Real x) {
    sum_.add(x);
    if (alg_ == Alg::min || alg_ == Alg::max) {
      if (std::isnan(x) || (alg_ == Alg::min ? x < exact_ : x > exact_)) exact_ = x;
    } else if (arithmetic_.wraps()) {
      const auto step = alg_ == Alg::sum ? binary_alg::add : binary_alg::mul;
      exact_ = arithmetic_.binary(step, Range::of(exact_), Range::of(x)).lo;
    } else {
      product_.multiply(x);
    }
  }

  Range total() const {
    if (alg_ == Alg::min || alg_ == Alg::max || arithmetic_.wraps())
      return arithmetic_.settled(arithmetic_.converted(exact_));
    return alg_ == Alg::sum ? sum_.total(arithmetic_) : product_.total(arithmetic_);
  }

 private:
  const Arithmetic& arithmetic_;
  Alg alg_;
  Real exact_;
  Sum sum_;
  Product product_;
};

// Gives `solve` the values of tensors in the scan's own order, and takes its results so.
template <class Solve>
Reference in_scan_order(const Inputs& inputs, int axis, bool reverse, Solve solve) {
  const auto at = along_lines(axis, size_along(inputs.problem.output(), axis), [=, &inputs](Line line) {
    if (reverse) std::ranges::reverse(line);
    Ranges results = solve([&](int id) {
      Values values;
      for (const dims& index : line) values.push_back(inputs.buffer(id).at(index));
      return values;
    });
    if (reverse) std::ranges::reverse(results);
    return results;
  });
  return [at](const dims& index) { return Number{at(index)}; };
}

Ranges running_totals(const Inputs& inputs, Alg alg, bool exclusive, const Values& x) {
  Running running(inputs, alg);
  Ranges totals;
  for (const Real value : x) {
    if (exclusive) totals.push_back(running.total());
    running.take(value);
    if (!exclusive) totals.push_back(running.total());
  }
  return totals;
}

// Each result hands its gradient to the value that it is, or for a sum to all that it holds.
Ranges routed_gradient(const Inputs& inputs, Alg alg, bool exclusive, const Values& x,
                       const Values& incoming) {
  const auto length = std::ssize(incoming);
  Ranges gradient(length);
  if (alg == Alg::sum) {
    Sum later;
    for (auto at = length - 1; at >= 0; --at) {
      if (exclusive) gradient[at] = later.total(inputs.arithmetic);
      later.add(incoming[at]);
      if (!exclusive) gradient[at] = later.total(inputs.arithmetic);
    }
    return gradient;
  }
  std::vector<Sum> received(length);
  for (dim at = 0, best = 0; at < length; ++at) {
    if (exclusive && at > 0) received[best].add(incoming[at]);
    if (std::isnan(x[at]) || (alg == Alg::max ? x[at] >= x[best] : x[at] <= x[best])) best = at;
    if (!exclusive) received[best].add(incoming[at]);
  }
  std::ranges::transform(received, gradient.begin(),
                         [&](const Sum& sum) { return sum.total(inputs.arithmetic); });
  return gradient;
}

// The values before each, times a polynomial in those after it.
Ranges product_gradient(const Inputs& inputs, bool exclusive, const Values& x, const Values& incoming) {
  const Arithmetic& arithmetic = inputs.arithmetic;
  const auto length = std::ssize(x);
  Product running;
  Values before;
  Real magnitudes = 0;
  for (dim at = 0; at < length; ++at) {
    before.push_back(running.exact());
    running.multiply(x[at]);
    magnitudes += std::abs(x[at]) + std::abs(incoming[at]);
  }
  Ranges gradient(length, Range::anything());
  if (!std::isfinite(magnitudes)) return gradient;
  Real later = 0;
  Real bound = 0;
  for (auto at = length - 1; at >= 0; --at) {
    const Real own = exclusive ? 0 : incoming[at];
    const Real size = bound + std::abs(own);
    // The reference's own range ends here.
    if (size > 0x1p15000L || (size != 0 && size < 0x1p-15000L)) break;
    // The product before each value is rounded to the type of t.
    const Real weight = std::abs(before[at]);
    const Real lost = weight != 0 && weight < arithmetic.tiny() ? arithmetic.tiny() : 0;
    const Real error = ((4 * length + 4) * arithmetic.unit() * weight + lost) * size + arithmetic.tiny();
    if (weight < arithmetic.huge() / 2)
      gradient[at] = arithmetic.settled(Range::of(before[at] * (later + own)).widened(error));
    later = x[at] * (later + own) + (incoming[at] - own);
    bound = std::abs(x[at]) * size + std::abs(incoming[at] - own);
  }
  return gradient;
}

}  // namespace

Problem scan_problem(reduction_alg alg, int axis, scan_params params, Tensor src, const Tensor& dst) {
  src.combined = std::max<dim>(size_along(src, axis), 1);
  src.multiplied = alg == Alg::product;
  const auto describe = [=](const engine& on, const Problem& problem, const primitive_attr& attr) {
    return primitive_desc::scan(on, alg, axis, params, problem.desc(arg::src), problem.desc(arg::dst), attr);
  };
  const auto reference = [=](const Inputs& inputs) {
    return in_scan_order(inputs, axis, params.reverse, [=, &inputs](const auto& values_of) {
      return running_totals(inputs, alg, params.exclusive, values_of(arg::src));
    });
  };
  return {{describe, reference}, {{arg::src, src}, {arg::dst, dst}}};
}

Problem scan_gradient_problem(reduction_alg alg, int axis, scan_params params, Tensor src, Tensor diff_dst,
                              const Tensor& diff_src) {
  src.combined = diff_dst.combined = std::max<dim>(size_along(src, axis), 1);
  src.multiplied = alg == Alg::product;
  const auto describe = [=](const engine& on, const Problem& problem, const primitive_attr& attr) {
    return primitive_desc::scan_backward(on, alg, axis, params, problem.desc_if_given(arg::src),
                                         problem.desc(arg::diff_dst), problem.desc(arg::diff_src), attr);
  };
  const auto reference = [=](const Inputs& inputs) {
    return in_scan_order(inputs, axis, params.reverse, [=, &inputs](const auto& values_of) {
      const Values x = alg == Alg::sum ? Values{} : values_of(arg::src);
      const Values incoming = values_of(arg::diff_dst);
      return alg == Alg::product ? product_gradient(inputs, params.exclusive, x, incoming)
                                 : routed_gradient(inputs, alg, params.exclusive, x, incoming);
    });
  };
  Problem problem{
      {describe, reference, false}, {{arg::diff_dst, diff_dst}, {arg::diff_src, diff_src}}, arg::diff_src};
  if (alg != Alg::sum) problem.tensors[arg::src] = src;
  return problem;
}

namespace {

template <bool kIsGradient>
Problem random_scan(Generator& draw) {
  const Tensor dst = draw.output(draw.smaller_shape(1));
  const Alg alg = draw.pick({Alg::sum, Alg::sum, Alg::product, Alg::min, Alg::max});
  const int axis = draw.chance(0.3) ? -1 : static_cast<int>(draw.between(-dst.rank(), dst.rank() - 1));
  const scan_params params{.exclusive = draw.chance(0.4), .reverse = draw.chance(0.4)};
  const Tensor src = input_like(draw, dst);
  return draw.with_attributes(kIsGradient
                                  ? scan_gradient_problem(alg, axis, params, src, input_like(draw, dst), dst)
                                  : scan_problem(alg, axis, params, src, dst),
                              false);
}

const bool kRegistered =
    add_random_tests({{"scan", primitive_kind::scan, random_scan<false>, 2},
                      {"scan_backward", primitive_kind::scan_backward, random_scan<true>, 1}});

}  // namespace
}  // namespace fuseprim::test
