#pragma once

#include "reference/problem.hpp"

namespace fuseprim::test {

// How indices are drawn, unless their values are listed. Some are negative in each.
enum class Spread : uint8_t { even, skewed, one_value };

struct Indexing {
  indexing form = indexing::slices;
  int axis = 0;
  Spread spread = Spread::even;
};

dims selected_sizes(const Indexing& how, const dims& table, const dims& indices);

Problem gather_problem(const Indexing& how, const Tensor& src, const Tensor& indices, const Tensor& dst);
Problem gather_gradient_problem(const Indexing& how, const Tensor& indices, Tensor diff_dst,
                                const Tensor& diff_src, std::optional<dim> padding_index = {});
Problem scatter_problem(scatter_alg alg, const Indexing& how, Tensor src, const Tensor& indices,
                        const Tensor& dst);

}  // namespace fuseprim::test
