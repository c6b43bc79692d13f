#pragma once

#include "gpu/quantized/scalar.hpp"
#include "gpu/quantized/widening.hpp"

// For any family that a QuantizedProduct can be made of.
namespace fuseprim::impl::gpu {

template <class Family>
Candidate<Family> widening_candidate(bool (*takes)(const Family&) = nullptr) {
  const auto add = [takes](Plan& plan, const Family& problem, const Modes& modes) -> std::optional<Declined> {
    if (takes != nullptr && !takes(problem))
      return Declined{"it is for 8-bit weights and a wider src, with no zero points"};
    return add_widening(plan, QuantizedProduct(problem), modes);
  };
  const auto estimate = [takes](const Plan& plan, const Family& problem, const Modes& /*modes*/) {
    return takes != nullptr && !takes(problem) ? kNeverFastest
                                               : widening_time(plan, QuantizedProduct(problem));
  };
  return {.name = "widening",
          .add = add,
          .estimate = estimate,
          .variants = kWideningVariants,
          .is_for_aligned_pointers = true};
}

template <class Family>
Candidate<Family> scalar_candidate() {
  const auto add = [](Plan& plan, const Family& problem) {
    add_scalar_product(plan, QuantizedProduct(problem));
  };
  const auto estimate = [](const Plan& plan, const Family& problem, const Modes& /*modes*/) {
    return scalar_product_time(facts_of(plan), QuantizedProduct(problem));
  };
  return {"scalar", always(+add), estimate};
}

}  // namespace fuseprim::impl::gpu
