#include "gpu/convolution/groups.hpp"
#include "gpu/convolution/methods.hpp"

namespace fuseprim::impl::gpu::convolution {
namespace {

// Beyond this, one thread's walk is too long, and tiles are full enough.
constexpr int64_t kMostChannels = 16;

std::optional<Declined> check(const Form& form) {
  if (form.finds_weights()) return Declined{"one thread would sum over all pixels"};
  if (form.channels() > kMostChannels) return Declined{"a group has too many channels"};
  return std::nullopt;
}

int choose_width(const Route& route, const Form& form) {
  constexpr int kMostInstructions = 400;
  return run_width(route, form,
                   std::min(8, floor_power_of_two(kMostInstructions / instruction_estimate(form.epilogue))));
}

std::optional<Declined> add(Route& route, Gpu& gpu, const ConvolutionProblem& problem,
                            const Modes& /*modes*/) {
  Form form(problem);
  if (std::optional<Declined> declined = check(form)) return declined;
  const int width = choose_width(route, form);
  form = with_weights_along_groups(route, gpu.facts(), form, width);
  KernelBuilder kernel = start_kernel(route, "convolution_direct", form, along_groups(form.epilogue));
  kernel.access_by_rows(width);
  kernel.define("kHasOneChannel", form.channels() == 1);
  const int64_t threads = pass_threads(kernel, form, form.epilogue.dims, width);
  kernel.launch(ceil_div(threads, kGroupThreads), kGroupThreads, text("runs of ", width));
  return std::nullopt;
}

double estimate(Gpu& gpu, const ConvolutionProblem& problem, const Modes& /*modes*/) {
  const DeviceFacts& device = gpu.facts();
  const Form form(problem);
  if (check(form)) return kNeverFastest;
  const int width = choose_width(Route(kVectorBytes), form);
  const auto channels = static_cast<double>(form.channels());
  // With several channels, neighbouring lanes read from different cache lines.
  const double per_channel = (channels > 1 ? 24 : 6) + 3 * width;
  const double instructions =
      100 + width * instruction_estimate(form.epilogue) + form.mean_taps() * (12 + channels * per_channel);
  const double threads = static_cast<double>(form.epilogue.dims.product()) / width;
  const double busy = 1.3 * instructions * threads / 128 / device.multiprocessors;
  const double waiting = 2000 + 250 * form.mean_taps() * (1 + (channels - 1) / 4);
  const double computing = std::max(busy, waiting) / device.cycles_per_us;
  const double moving = 1.1 * form.streaming_time(device);
  return kLaunchTime + std::max(computing, moving) + 0.2 * std::min(computing, moving);
}

}  // namespace

Method direct_method() { return {"direct", add, estimate}; }

}  // namespace fuseprim::impl::gpu::convolution
