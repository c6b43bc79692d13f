#pragma once

#include "cpu/grouped_matmul/groups.hpp"

namespace fuseprim::impl::cpu {

void add_grouped_product(Plan& plan, const GroupedMatmulProblem& problem);
void add_grouped_gradient(Plan& plan, const GroupedGradientProblem& problem);

}  // namespace fuseprim::impl::cpu
