#include "gpu/attention/candidates.hpp"
#include "gpu/attention/launch.hpp"

namespace fuseprim::impl::gpu::attention {

static_assert(kCell == MaskSummary::kCell && kHeader == MaskSummary::kHeader &&
              kShows == MaskSummary::kShows && kHides == MaskSummary::kHides && kAdds == MaskSummary::kAdds &&
              kIsFaint == MaskSummary::kIsFaint);

void add_mask_summary(Plan& plan, const MaskSummaryProblem& problem) {
  constexpr int kThreads = 512;
  constexpr int64_t kMostKeys = int64_t{1} << 30;
  const MaskSummary& summary = problem.summary;
  const Dims& dims = summary.dims;
  if (dims[3] > kMostKeys)
    fail(fuseprim_out_of_memory, "the mask is too large: it has over ", kMostKeys, " keys");
  const DataType type = problem.mask.type;
  const Domain domain = type == fuseprim_f64 ? Domain::f64 : Domain::f32;
  const Dims grid{dims[0], dims[1], summary.strips()};
  KernelBuilder kernel(plan,
                       Map({dims[0], dims[1], summary.strips(), summary.cells()}, summary.records(), domain));
  kernel.count_up_to(summary.size());
  const SummaryConfig config{.mask = kernel.add_tensor(problem.mask, dims),
                             .summary = kernel.tensors().front(),
                             .has_vectors = use_vectors(plan, problem.mask, 3, kVectorBytes / size_of(type))};
  const int row_lanes =
      std::min({floor_power_of_two(kThreads / summary.cells()), ceil_power_of_two(dims[2]), kWarp});
  const bool is_float = type != fuseprim_bool;
  kernel.launch(mask_summary_kernel, config,
                {.grid = grid,
                 .queries = dims[2],
                 .keys = dims[3] == 1 ? kCell : dims[3],
                 .cells = summary.cells(),
                 .row_bits = std::countr_zero(static_cast<unsigned>(row_lanes)),
                 // Reading a large bias twice costs more than taking it to hide something.
                 .guesses = dims.product() * size_of(type) > facts_of(plan).l2_bytes / 2 ? 1 : 0,
                 .faint = real_in(domain, is_float ? faint_value(type) : 0),
                 .lowest_ordinary = real_in(domain, is_float ? lowest_ordinary(type) : 0)},
                {grid.product(), kThreads}, "a block for each strip");
}

}  // namespace fuseprim::impl::gpu::attention
