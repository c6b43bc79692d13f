#include "gpu/convolution/candidates.hpp"
#include "gpu/map/map.hpp"
#include "gpu/reduction/reduction.hpp"

namespace fuseprim::impl::gpu {

void add_convolution_candidates(Candidates& candidates) {
  using namespace convolution;
  std::vector all{matmul_candidate(),  hopper_candidate(), patch_candidate(),
                  mma_candidate(),     col2im_candidate(), depthwise_candidate(),
                  sliding_candidate(), direct_candidate(), general_candidate()};
#ifdef FUSEPRIM_CUDNN
  all.insert(all.end() - 1, {cudnn_fused_candidate(), cudnn_bare_candidate()});
#endif
  for (Candidate<ConvolutionProblem>& candidate : all) {
    candidate.add = [add = candidate.add](Plan& plan, const ConvolutionProblem& problem, const Modes& modes) {
      std::optional<Declined> declined = add(plan, problem, modes);
      if (!declined && problem.bias_sum) add_reduction(plan, *problem.bias_sum);
      if (!declined && problem.bias_copy) add_map(plan, *problem.bias_copy);
      return declined;
    };
  }
  candidates.add(all);
}

// The channels that are summed over go innermost, in aligned lines; the groups do, if each has only one.
MemoryDesc convolution::choose_weights(const ConvolutionProblem& problem, const MemoryDesc& weights) {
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
