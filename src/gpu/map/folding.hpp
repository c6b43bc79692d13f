#pragma once

#include "gpu/runtime/gpu.hpp"

namespace fuseprim::impl::gpu {

// Runs a map with its reductions. `ending` is the epilogue of its last output, if that is one and has any.
std::optional<Declined> add_folding(Plan& plan, Map map, std::optional<Map> ending = {});

}  // namespace fuseprim::impl::gpu
