#pragma once

#include "gpu/convolution/implicit_gemm.hpp"

// The host's side of device/kernels/convolution/groups.cuh.
namespace fuseprim::impl::gpu::convolution {

constexpr int kGroupThreads = 128;

// With the groups innermost, as the runs are.
Map along_groups(Map epilogue);

// The longest runs of groups, up to `most`, that are aligned vectors in the data.
int run_width(const Plan& plan, const ImplicitGemm& gemm, int most);

// Lanes read weights that are not dense along the groups from as many cache lines. So those of a large
// problem are copied first.
ImplicitGemm with_weights_along_groups(Plan& plan, ImplicitGemm gemm, int width);

// Sets the loop. `counted` gives a thread to each index, in the gemm's order, with the groups not yet in
// runs.
std::pair<GroupsConfig, GroupsArguments> spread_threads(KernelBuilder& kernel, const ImplicitGemm& gemm,
                                                        Dims counted, int width);

inline bool is_channels_first(const ImplicitGemm& gemm) {
  // Data of one channel has no order, so the result decides.
  if (gemm.groups() * gemm.channels() == 1 && !gemm.finds_weights())
    return !is_denser_than_pixels(gemm.epilogue.dst(), kInner);
  return !is_denser_than_pixels(gemm.data.view, kGroup) && !is_denser_than_pixels(gemm.data.view, kInner);
}

}  // namespace fuseprim::impl::gpu::convolution
