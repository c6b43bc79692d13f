#include "gpu/top_k/passes.hpp"

#include "common/problems/lines.hpp"

namespace fuseprim::impl::gpu::top_k {

bool has_wide_entries(const TopKProblem& problem) {
  return size_of(problem.src.type) == 8 || problem.length > std::numeric_limits<int32_t>::max();
}

Passes::Pass Passes::next(const Lists& kept, int items) {
  const bool is_last = kept.count() == 1;
  // Lines only shrink, so two arrays serve all passes.
  if (!is_last && !spare_) {
    const int64_t bytes = line_count(problem_.epilogue.dims) * kept.length * entry_bytes(problem_);
    spare_ = View{.offset = plan_.scratchpad().reserve(bytes), .type = fuseprim_s64};
  }
  const std::optional<View> output = is_last ? std::nullopt : spare_;
  Pass pass = start(output, output, kept, items);
  std::swap(entries_, spare_);
  lists_ = kept;
  return pass;
}

Passes::Pass Passes::beside(const View& output, int items) const { return start(output, {}, lists_, items); }

// Only the last kernel, which has no other output, depends on the attributes.
Passes::Pass Passes::start(const std::optional<View>& output, const std::optional<View>& kept,
                           const Lists& lists, int items) const {
  Dims dims = problem_.epilogue.dims;
  KernelBuilder kernel(plan_,
                       output ? Map(dims, broadcast_to_rank(*output, dims.size())) : problem_.epilogue);
  dims.back() = problem_.length;
  const Tensor source = kernel.add_tensor(problem_.src, dims);
  kernel.count_up_to(dims.product());
  dims.back() = 1;
  kernel.set_loop(dims, 1);
  const PassConfig config{.source = source,
                          .given = kernel.add_tensor(entries_),
                          .kept = kernel.add_tensor(kept),
                          .indices = kernel.add_tensor(output ? std::nullopt : problem_.indices),
                          .is_dense = problem_.src.strides.back() == 1,
                          .smallest = problem_.smallest,
                          .wide_entries = has_wide_entries(problem_),
                          .items = items};
  return {std::move(kernel), config, {dims.product(), lists_.length, lists.length, lists.list_length}};
}

}  // namespace fuseprim::impl::gpu::top_k
