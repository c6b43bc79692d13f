#include <numeric>

#include "common/problems/rotary.hpp"
#include "gpu/device/contracts/rotary.hpp"
#include "gpu/map/streaming.hpp"

namespace fuseprim::impl::gpu {
namespace {

void add_pairs(Plan& plan, const RotaryProblem& given) {
  constexpr int kThreads = 128;
  RotaryProblem problem = given;
  Map& epilogue = problem.epilogue;
  std::vector<Dims*> strides = epilogue.all_strides();
  strides.insert(strides.end(), {&problem.src.strides, &problem.cos.strides, &problem.sin.strides});
  collapse_outer(epilogue.dims, strides);
  const int inner = epilogue.dims.size() - 1;
  const int most = std::min({preferred_width(epilogue), kVectorBytes / size_of(problem.src.type), 8});
  const int width =
      widest_vectors(plan, epilogue.dst(), inner, static_cast<int>(std::gcd(most, problem.pairs())));

  KernelBuilder kernel(plan, epilogue);
  kernel.access_by_rows(width);
  const auto add = [&](const View& view) {
    Tensor tensor = kernel.add_tensor(view);
    if (use_vectors(plan, view, inner, width)) tensor.access = Access::contiguous;
    return tensor;
  };
  Dims counted = epilogue.dims;
  counted.back() = problem.pairs() / width;
  kernel.set_loop(counted, width);
  kernel.launch(
      rotary::rotary_kernel,
      {add(problem.src), add(problem.cos), add(problem.sin), problem.is_interleaved, problem.is_backward},
      {.threads = counted.product(), .pairs = problem.pairs()},
      {ceil_div(counted.product(), kThreads), kThreads}, text("2 runs of ", width));
}

}  // namespace

void add_rotary_candidates(Candidates& candidates) {
  candidates.add<RotaryProblem>({{"pairs", always(add_pairs)}});
}

}  // namespace fuseprim::impl::gpu
