#pragma once

#include "base/contract.hpp"

namespace fuseprim::impl::gpu::rotary {

struct Config {
  Tensor src, cos, sin;
  Flag is_interleaved, is_backward;
};
struct Arguments {
  Count threads;
  Count pairs;  // in a row
};
FP_CONTRACT(rotary, rotary, Config, Arguments);

}  // namespace fuseprim::impl::gpu::rotary
