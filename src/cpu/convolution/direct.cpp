#include "cpu/convolution/candidates.hpp"
#include "cpu/convolution/cost.hpp"
#include "cpu/convolution/direct_pass.hpp"
#include "cpu/convolution/stages.hpp"

namespace fuseprim::impl::cpu::convolution {
namespace {

// Weights that are this large, and used this rarely, would leave the cache between their packing and their
// use.
constexpr int64_t kLargeWeights = 64 * 1024;
constexpr int64_t kFewPositions = 256;

int lane_axis(const ConvolutionProblem& problem, const Method& method) {
  return method.side_by_side() ? 0 : problem.unknown == Unknown::input ? 2 : 1;
}

BlockedLayout layout_for(const ConvolutionProblem& problem, const Method& method, const View& plain) {
  const int64_t width =
      std::min(method.kernel.tile_lanes, round_up(method.lanes, method.kernel.vector_lanes));
  return BlockedLayout::panels(problem.weights_dims(), plain, lane_axis(problem, method), width);
}

bool has_panels(const ConvolutionProblem& problem, const Method& method, const BlockedLayout& layout) {
  return layout.blocks.size() == 1 && layout.blocks[0].axis == lane_axis(problem, method) &&
         layout.blocks[0].size % method.kernel.vector_lanes == 0;
}

// The caller's weights, if tasks should pack their own parts of them.
std::optional<Panels> plain_panels(const ConvolutionProblem& problem, const Method& method, Threads threads) {
  const int64_t positions = problem.output_dims().product() / (problem.groups * problem.output_channels);
  if (problem.unknown != Unknown::output || problem.packed_weights || problem.weights.zero_point ||
      method.side_by_side() || positions > kFewPositions || problem.weights_dims().product() < kLargeWeights)
    return std::nullopt;
  Dims terms = permuted(problem.weights_dims(), {2, 3, 4, 5});
  Dims strides = permuted(problem.weights.strides, {2, 3, 4, 5});
  collapse(terms, std::array{&strides});
  // Such a pass takes every tap.
  if (terms.size() != 1 || Parts(problem).multiply_adds() < problem.multiply_adds() / 2) return std::nullopt;
  const int64_t narrowest = std::min(2 * method.kernel.vector_lanes, method.kernel.tile_lanes);
  for (int64_t width = method.kernel.tile_lanes; width >= narrowest; width /= 2) {
    if (method.outer * (method.lanes / width) >= threads.planned())
      return Panels{problem.weights, width, 0, strides[0]};
  }
  return std::nullopt;
}

bool reads_packed(const ConvolutionProblem& problem, const Method& method) {
  const BlockedLayout* const packed = packed_layout(problem);
  return packed != nullptr && has_panels(problem, method, *packed) && !weights_zero_point_varies(problem);
}

// Leaves the problem with only the taps that the panels hold.
Panels add_panels(Plan& plan, ConvolutionProblem& problem, const Method& method) {
  const DataType type = type_of(method.domain);
  BlockedLayout layout;
  View view = problem.weights;
  if (!reads_packed(problem, method)) {
    problem = with_live_taps(add_plain_weights(plan, problem));
    layout = layout_for(problem, method, problem.weights);
    view = plan.scratchpad().reserve({layout.extent()}, type);
    view.strides = layout.strides;
    add_packing(plan, layout, method.converting(layout.dims, problem.weights, view));
  } else if (layout = *packed_layout(problem); view.type != type) {
    Operand flat = problem.weights;
    flat.strides = {1};
    if (flat.zero_point) flat.zero_point->strides = {0};
    view = plan.scratchpad().reserve({layout.extent()}, type);
    add_maps(plan, "convert the weights", {method.converting({layout.extent()}, flat, view)});
  }
  view.strides = layout.strides;
  const int64_t width = layout.blocks[0].size;
  const int64_t stride = layout.strides[lane_axis(problem, method)];
  return {view, stride == width ? round_up(method.lanes, width) : width, stride};
}

void add_with(Plan& plan, ConvolutionProblem problem, const Method& method) {
  if (const auto plain = plain_panels(problem, method, threads_of(plan)))
    return add_direct_pass(plan, problem, method, *plain);
  const Panels panels = add_panels(plan, problem, method);
  Stages(problem, method).add_to(plan, panels.view, [&](Plan& branch, const ConvolutionProblem& part) {
    add_direct_pass(branch, part, method, {part.weights, panels.width, panels.stride});
  });
}

}  // namespace

BlockedLayout direct_layout(const ConvolutionProblem& problem) {
  View plain = problem.weights;
  // Consecutive terms then read neighbouring channels.
  plain.strides = strides_in_order(problem.weights_dims(), {0, 3, 4, 5, 1, 2});
  return layout_for(problem, Method::direct(problem), plain);
}

bool reads_in_place(const ConvolutionProblem& problem, const BlockedLayout& layout) {
  return has_panels(problem, Method::direct(problem), layout);
}

bool packs_as_it_goes(const ConvolutionProblem& problem, Threads threads) {
  return plain_panels(problem, Method::direct(problem), threads).has_value();
}

double direct_cycles(const ConvolutionProblem& problem, Threads /*threads*/) {
  if (problem.unknown == Unknown::weights) return direct_gradient_cycles(with_live_taps(problem));
  const Method method = Method::direct(problem);
  const double packing =
      problem.packed_weights ? 0 : copy_cycles(with_live_taps(problem).weights_dims(), true);
  return packing + Stages(problem, method).cycles([&](const ConvolutionProblem& part) {
    return direct_pass_cycles(part, method);
  });
}

void add_direct(Plan& plan, const ConvolutionProblem& problem) {
  if (problem.unknown == Unknown::weights) return add_direct_gradient(plan, problem);
  add_exactly(plan, problem, [&](Plan& branch) { add_with(branch, problem, Method::direct(problem)); });
}

void add_exactly(Plan& plan, const ConvolutionProblem& problem, const std::function<void(Plan&)>& add_usual) {
  if (!is_integer_product(problem) || !problem.has_zero_points()) return add_usual(plan);
  Plan exact = plan.branch();
  Plan wrapping = plan.branch();
  add_usual(exact);
  add_with(wrapping, problem, Method::direct(problem, /*wraps=*/true));
  const auto is_exact = [problem](Slots slots) {
    return is_in_range(problem.data(), data_dims(problem), slots) &&
           is_in_range(problem.weights, problem.weights_dims(), slots);
  };
  plan.add_choice(exact, is_exact, "in s64 if a zero point lies outside its tensor's type", wrapping);
}

}  // namespace fuseprim::impl::cpu::convolution
