#pragma once

#include <utility>

#include "common/primitives/primitives.hpp"

namespace fuseprim::test {

Problem scan_problem(reduction_alg alg, int axis, scan_params params, Tensor src, const Tensor& dst);
// A sum leaves out src.
Problem scan_gradient_problem(reduction_alg alg, int axis, scan_params params, Tensor src, Tensor diff_dst,
                              const Tensor& diff_src);
Problem top_k_problem(int axis, top_k_params params, const Tensor& src, const Tensor& dst,
                      const std::optional<Tensor>& indices);

// The indices of a line, in order.
using Line = std::vector<dims>;

// Calls `solve` once for each line of `length` along the axis, and picks from the results that it gives.
template <class Solve>
auto along_lines(int axis, dim length, Solve solve) {
  using Results = decltype(solve(Line{}));
  return [=, known = std::make_shared<std::map<dims, Results>>()](dims index) {
    const size_t along = axis < 0 ? axis + index.size() : axis;
    const dim position = std::exchange(index[along], 0);
    const auto [found, is_new] = known->try_emplace(index);
    if (is_new) {
      Line line(length, index);
      for (dim each = 0; each < length; ++each) line[each][along] = each;
      found->second = solve(line);
    }
    return found->second[position];
  };
}

inline dim size_along(const Tensor& tensor, int axis) {
  const int along = axis < 0 ? axis + tensor.rank() : axis;
  return along >= 0 && along < tensor.rank() ? tensor.sizes[along] : 0;
}

}  // namespace fuseprim::test
