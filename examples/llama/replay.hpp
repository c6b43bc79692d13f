#pragma once

#include <functional>

#include "device.hpp"

namespace llama {

// Gives a function that repeats what `work` queues on the device's stream. On CUDA that is one launch of a
// CUDA graph.
std::function<void()> replay_of(const Device& device, const std::function<void()>& work);

}  // namespace llama
