#include "gpu/families.hpp"
#include "gpu/fft/cufft_call.hpp"
#include "gpu/fft/cufft_route.hpp"
#include "gpu/fft/on_chip.hpp"

namespace fuseprim::impl::gpu {
namespace {

// Of a launch that reads and writes the spectrum at the speed of a copy.
double microseconds_per_pass(const DeviceFacts& facts, const FftProblem& problem) {
  constexpr double kLaunchMicroseconds = 3;
  constexpr double kShareOfPeak = 0.9;
  const double bytes = 2 * static_cast<double>(problem.spectrum_dims().product()) *
                       size_of(type_of(problem.epilogue.domain, true));
  return kLaunchMicroseconds + bytes / (kShareOfPeak * facts.memory_bytes_per_us);
}

// cuFFT takes about one pass for the innermost axis, and more for each strided one.
double cufft_passes(const FftProblem& problem) {
  const bool has_dense_axis =
      std::ranges::any_of(problem.axes, [&](int axis) { return problem.src.strides[axis] == 1; });
  return (has_dense_axis ? 1 : 1.25) + 1.15 * static_cast<double>(problem.axes.size() - 1) +
         maps_around_cufft(problem);
}

}  // namespace

void add_fft_candidates(Candidates& candidates, Gpu& gpu) {
  const auto on_chip = [&gpu](const FftProblem& problem, const Modes& modes) {
    const Planner planner = [&](Route& route) {
      return add_on_chip_fft(route, gpu.facts(), problem, modes.variant);
    };
    return plan_routes(gpu, modes, planner, planner);
  };
  const auto with_callback = [&gpu](const FftProblem& problem, const Modes& modes) {
    const auto plain = [&](Route& route) {
      add_cufft(route, gpu, problem);
      return std::nullopt;
    };
    return plan_routes(
        gpu, modes, [&](Route& route) { return add_cufft_with_callback(route, gpu, problem); }, plain);
  };
  const auto general = [&gpu](const FftProblem& problem, const Modes& modes) {
    return plan_routes(gpu, modes, [&](Route& route) { add_cufft(route, gpu, problem); });
  };
  const auto estimate = [&gpu](const std::function<double(const FftProblem&)>& passes) {
    return [&gpu, passes](const FftProblem& problem, const Modes& /*modes*/) {
      return passes(problem) * microseconds_per_pass(gpu.facts(), problem);
    };
  };
  const auto on_chip_passes = [&gpu](const FftProblem& problem) {
    return on_chip_fft_passes(gpu.facts(), problem);
  };
  // Linking a callback makes creation slow, so it is only chosen by measuring.
  const auto callback_passes = [](const FftProblem& problem) { return 1.01 * cufft_passes(problem); };
  candidates.add_all<FftProblem>(
      {{"on_chip", on_chip, estimate(on_chip_passes), kOnChipVariants},
       {"cufft_callback", with_callback, estimate(callback_passes), 1, cufft_version},
       {"cufft", general, estimate(cufft_passes), 1, cufft_version}});
}

}  // namespace fuseprim::impl::gpu
