#pragma once

#include "common/backend.hpp"
#include "gpu/gpu.hpp"

// A route is what a CUDA candidate plans: launches in order, over the arguments and the scratchpad.
namespace fuseprim::impl::gpu {

// The widest access that kernels make, and the alignment that the fast ones need.
constexpr int kVectorBytes = 16;

using Launcher = std::function<void(CUstream, Slots)>;

struct Launch {
  std::string description;
  std::function<Launcher(Gpu&)> build;
  KernelSource kernel;  // of our own, which `build` will load; empty for a vendor's call
};

class Route {
 public:
  // `pointer_alignment` is what the planner may assume of the arguments' addresses.
  explicit Route(int pointer_alignment) : pointer_alignment_(pointer_alignment) {}

  // The alignment of a view's first element that can be assumed, up to kVectorBytes.
  int alignment_of(const View& view) const;
  // Records that a launch counts on that alignment.
  void rely_on(const View& view, int alignment);
  bool relies_on_more_than(int pointer_alignment) const;
  bool assumes_too_much() const { return relies_on_more_than(pointer_alignment_); }

  void add(Launch launch);
  ScratchpadLayout& scratchpad() { return scratchpad_; }
  // Starts the scratchpad afresh, for launches that need nothing of what earlier ones left beyond `kept`.
  void recycle_scratchpad(const ScratchpadLayout& kept = {});

  struct Mark {
    size_t launches;
    size_t reliances;
    ScratchpadLayout scratchpad;
  };
  Mark mark() const { return {launches_.size(), reliances_.size(), scratchpad_}; }
  // Takes back what was added since the mark.
  void rewind(const Mark& mark);

  struct Reliance {
    int slot;
    uintptr_t alignment;
  };
  const std::vector<Launch>& launches() const { return launches_; }
  const std::vector<Reliance>& reliances() const { return reliances_; }
  int64_t scratchpad_bytes() const { return std::max(recycled_bytes_, scratchpad_.size()); }

 private:
  int pointer_alignment_;
  std::vector<Launch> launches_;
  std::vector<Reliance> reliances_;
  ScratchpadLayout scratchpad_;
  int64_t recycled_bytes_ = 0;
};

// Appends launches to a route, or gives the reason why it will not.
using Planner = std::function<std::optional<Declined>(Route&)>;

// Plans for aligned pointers with `planner`. Unless the caller has promised those, `fallback`, which never
// declines, also plans for any pointers, and each execution picks by its addresses.
Offer plan_routes(Gpu& gpu, const Modes& modes, const Planner& planner, const Planner& fallback);

// For a planner that takes every problem at any alignment.
inline Offer plan_routes(Gpu& gpu, const Modes& modes, const std::function<void(Route&)>& plan) {
  const Planner planner = [&](Route& route) {
    plan(route);
    return std::nullopt;
  };
  return plan_routes(gpu, modes, planner, planner);
}

}  // namespace fuseprim::impl::gpu
