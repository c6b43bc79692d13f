#include "common/problems/scan.hpp"

#include <bit>
#include <cstdlib>

#include "common/problems/lines.hpp"

namespace fuseprim::impl {
namespace {

int64_t far_end(DataType type, bool highest) {
  if (row_of(type).kind != TypeKind::signed_integer)
    return highest ? static_cast<int64_t>(bound_of(type)) : 0;
  const int64_t lowest = std::numeric_limits<int64_t>::min() >> (64 - bits_of(type));
  return highest ? ~lowest : lowest;
}

template <class Number>
int64_t bits_in(Domain domain, Number number) {
  if (domain == Domain::s64) return static_cast<int64_t>(number);
  if (domain == Domain::f32) return std::bit_cast<uint32_t>(static_cast<float>(number));
  return std::bit_cast<int64_t>(static_cast<double>(number));
}

// Scans what comes before each value of src into the scratchpad, in the order that dst lies in.
ScanProblem scan_of_earlier(Plan& plan, const ScanProblem& forward, DataType type, Domain domain) {
  const Dims& dims = forward.epilogue.dims;
  ScanProblem earlier = forward;
  earlier.exclusive = true;
  earlier.epilogue = Map(dims, reserve_like(plan.scratchpad(), dims, type, forward.epilogue.dst()), domain);
  return earlier;
}

// Whether each value leaves the running extreme as it was. An equal one replaces it, and so does any NaN.
View add_beaten(Plan& plan, const ScanProblem& forward, const Modes& modes) {
  ScanProblem earlier = scan_of_earlier(plan, forward, fuseprim_bool, exact_domain(forward.src.type));
  Map& map = earlier.epilogue;
  const Value x = map.load(forward.src);
  map.append(forward.alg == fuseprim_reduction_max ? fuseprim_binary_le : fuseprim_binary_ge, x);
  // Greater only where x is a number and has not won.
  map.t() = map.add(fuseprim_binary_gt, map.add(fuseprim_binary_eq, x, x), map.t());
  add_best(plan, earlier, modes);
  return map.dst();
}

// diff_dst flows back along the axis. On the way a product's takes on each value as a factor, which needs no
// division, and an extreme's stops at the value that gave it.
std::optional<Declined> add_gradient(Plan& plan, const ScanGradientProblem& problem, const Modes& modes) {
  const ScanProblem& forward = problem.forward;
  ScanProblem back = forward;
  back.alg = fuseprim_reduction_sum;
  back.reverse = !forward.reverse;
  back.src = problem.diff_dst;
  Map& map = back.epilogue;
  if (forward.alg == fuseprim_reduction_product) {
    const ScanProblem earlier = scan_of_earlier(plan, forward, type_of(map.domain), map.domain);
    add_best(plan, earlier, modes);
    back.factors = forward.src;
    back.weights = earlier.epilogue.dst();
  } else if (forward.alg != fuseprim_reduction_sum) {
    back.factors = add_beaten(plan, forward, modes);
    map.prepend(Node{Op::select, {map.load(*back.factors), Value::constant(0), Value{}}});
  }
  if (back.factors && !forward.exclusive) {
    back.exclusive = back.weighs_own_value = true;
    if (!back.weights) map.prepend(fuseprim_binary_add, map.load(problem.diff_dst));
  }
  add_best(plan, back, modes);
  return std::nullopt;
}

}  // namespace

std::vector<Dims*> ScanProblem::source_strides() {
  std::vector strides{&src.strides};
  if (factors) strides.push_back(&factors->strides);
  if (weights) strides.push_back(&weights->strides);
  return strides;
}

int64_t ScanProblem::start_bits() const {
  const bool is_min = alg == fuseprim_reduction_min;
  if (const auto of_none = row_of(alg).of_none) return bits_in(epilogue.domain, *of_none);
  if (is_integer(src.type)) return bits_in(epilogue.domain, far_end(src.type, is_min));
  return bits_in(epilogue.domain, (is_min ? 1 : -1) * std::numeric_limits<double>::infinity());
}

bool ScanProblem::is_along_rows() const {
  const Dims& strides = epilogue.dst().strides;
  return line_count(epilogue.dims) == 1 ||
         (length() > 1 && std::abs(strides.back()) < std::abs(strides.from_end(1)));
}

Summary summarize(const ScanProblem& problem) {
  Summary summary;
  write(summary.lines, "\n  ", problem.exclusive ? "exclusive " : "", problem.reverse ? "reverse " : "",
        "running ", problem.alg, " of ", problem.length(), " values");
  write(summary.walk, "\n", problem.src.strides);
  return summary.add(problem.epilogue);
}

Summary summarize(const ScanGradientProblem& problem) {
  Summary summary = summarize(problem.forward);
  write(summary.walk, "\n", problem.diff_dst.strides);
  return summary;
}

Candidate<ScanGradientProblem> gradient_by_scans() { return {"scans", add_gradient}; }

}  // namespace fuseprim::impl
