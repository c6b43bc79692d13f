#include "gpu/convolution/methods.hpp"
#include "gpu/cudnn/convolution.hpp"
#include "gpu/families.hpp"
#include "gpu/map.hpp"
#include "gpu/reduction.hpp"

namespace fuseprim::impl::gpu {
namespace {

using convolution::Method;

std::vector<Method> own_methods() {
  return {convolution::matmul_method(), convolution::hopper_method(),    convolution::patch_method(),
          convolution::mma_method(),    convolution::depthwise_method(), convolution::direct_method(),
          convolution::general_method()};
}

// `first` if it is our own and takes the problem, and otherwise the best of our own that does.
void add_for_unaligned(Route& route, Gpu& gpu, const Method& first, const ConvolutionProblem& problem,
                       Modes modes) {
  modes.variant = 0;
  std::multimap<double, Method> ranked;
  if (first.dependency == nullptr) ranked.emplace(0, first);
  for (const Method& method : own_methods()) ranked.emplace(method.estimate(gpu, problem, modes), method);
  const Route::Mark before = route.mark();
  for (const auto& [estimate, method] : ranked) {
    if (!method.add(route, gpu, problem, modes)) return;
    route.rewind(before);
  }
}

void add_bias_gradient(Route& route, const DeviceFacts& device, const ConvolutionProblem& problem) {
  if (problem.bias_sum) add_reduction(route, device, *problem.bias_sum);
  if (problem.bias_copy) add_map(route, *problem.bias_copy);
}

Candidate<ConvolutionProblem> candidate_of(Gpu& gpu, const Method& method) {
  const auto plan = [&gpu, method](const ConvolutionProblem& problem, const Modes& modes) {
    const auto aligned = [&](Route& route) {
      std::optional<Declined> declined = method.add(route, gpu, problem, modes);
      if (!declined) add_bias_gradient(route, gpu.facts(), problem);
      return declined;
    };
    const auto unaligned = [&](Route& route) {
      add_for_unaligned(route, gpu, method, problem, modes);
      add_bias_gradient(route, gpu.facts(), problem);
      return std::nullopt;
    };
    return plan_routes(gpu, modes, aligned, unaligned);
  };
  return {method.name, plan, std::bind_front(method.estimate, std::ref(gpu)), method.variants,
          method.dependency};
}

}  // namespace

void add_convolution_candidates(Candidates& candidates, Gpu& gpu) {
  std::vector<Method> methods = own_methods();
#ifdef FUSEPRIM_CUDNN
  methods.insert(methods.end() - 1, {cudnn::fused_convolution(), cudnn::bare_convolution()});
#endif
  for (const Method& method : methods) candidates.add(candidate_of(gpu, method));
}

// The channels that are summed over go innermost, in aligned lines; the groups do, if each has only one.
MemoryDesc choose_convolution_weights(const ConvolutionProblem& problem, const MemoryDesc& weights,
                                      const Modes& /*modes*/, Gpu& /*gpu*/) {
  const Dims& dims = weights.dims;
  const int64_t first_channels = problem.transposed ? problem.input_channels : problem.output_channels;
  const int64_t second_channels = problem.transposed ? problem.output_channels : problem.input_channels;
  const bool has_group_axis =
      dims.size() > 3 && dims.first(3) == Dims{problem.groups, first_channels, second_channels};
  const bool sums_second = (problem.unknown == ConvolutionProblem::Unknown::output) != problem.transposed;
  const int64_t summed = sums_second ? second_channels : first_channels;
  const int inner = summed == 1 && problem.groups > 1 ? 0 : (has_group_axis ? 1 : 0) + (sums_second ? 1 : 0);

  Dims stored = dims;
  stored.erase(inner);
  stored.push_back(round_up(dims[inner], kVectorBytes / size_of(weights.type)));
  Dims strides = MemoryDesc::dense(stored, weights.type).strides.first(dims.size() - 1);
  strides.insert(inner, 1);
  return MemoryDesc::strided(dims, weights.type, strides);
}

}  // namespace fuseprim::impl::gpu
