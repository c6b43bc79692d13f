#pragma once

#include "common/domain.hpp"
#include "gpu/device/base/contract.hpp"

namespace fuseprim::impl::gpu {

// The functions that device/expression/epilogue.cuh and the like call, and the values that they read at run
// time.
struct LoweredExpression {
  std::string source;
  std::vector<int64_t> constants;
};

// Appends a function, for a map whose outputs and then inputs are the kernel's tensors from `first_tensor`
// on.
void lower(LoweredExpression& lowered, const Map& map, std::string_view name, int first_tensor);

inline TypeId id_of(DataType type) { return static_cast<TypeId>(type); }
// Tells device code which of its types each id stands for.
std::string type_table();

// For kernels that compute in `domain`, which is no integer.
Real real_in(Domain domain, double value);

// Roughly the instructions for one element, which decides how many copies of it a kernel can afford.
int instruction_estimate(const Map& map);

}  // namespace fuseprim::impl::gpu
