#include "gpu/convolution/stacked_gemm.hpp"

#include "gpu/map/map.hpp"

namespace fuseprim::impl::gpu::convolution {
namespace {

// Among the axes of a stack's weights.
constexpr int kFirstPhase = 1;
constexpr int kInBundle = 4;
constexpr int kFirstTap = 6;

// Moves `count` groups into the inner axis.
bool merge_groups(Dims& dims, const std::vector<Dims*>& tensors, int64_t count) {
  if (count == 1) return true;
  for (Dims* tensor : tensors) {
    Dims& strides = *tensor;
    if (dims[kInner] == 1) strides[kInner] = strides[kGroup];
    if (strides[kGroup] != strides[kInner] * dims[kInner]) return false;
    strides[kGroup] *= count == dims[kGroup] ? 0 : count;
  }
  dims[kInner] *= count;
  dims[kGroup] /= count;
  return true;
}

}  // namespace

std::optional<StackedGemm> StackedGemm::of(const ImplicitGemm& gemm, int64_t bundle) {
  StackedGemm stack{.bundle = bundle,
                    .group_channels = gemm.channels(),
                    .group_lines = gemm.lines(),
                    .axes = gemm.axes,
                    .data = gemm.data,
                    .weights = gemm.other,
                    .epilogue = gemm.epilogue};
  Map& result = stack.epilogue;
  if (!merge_groups(stack.data.dims, {&stack.data.view.strides}, gemm.groups()) ||
      !merge_groups(result.dims, result.all_strides(), bundle))
    return std::nullopt;

  View& weights = stack.weights.view;
  stack.weights.dims[kGroup] /= bundle;
  stack.weights.dims.insert(1, bundle);
  weights.strides.insert(0, weights.strides[kGroup] * bundle);
  for (int index = 0; index < 3; ++index) {
    ConvolutionAxis& axis = stack.axes.at(index);
    const int64_t phases = gemm.pass == Pass::transposed ? axis.stride : 1;
    if (axis.kernel % phases != 0 || axis.output % phases != 0 || (phases > 1 && axis.dilation > 1))
      return std::nullopt;
    stack.phases.push_back(phases);
    stack.phase_shifts.push_back(axis.padding % phases);
    const int back = 3 - index;
    const auto split = [&](Dims& strides) {
      strides.insert(kFirstPhase + index, phases == 1 ? 0 : int64_t{strides.from_end(back)});
      strides.from_end(back) *= phases;
    };
    split(weights.strides);
    for (Dims* strides : result.all_strides()) split(*strides);
    for (Dims* dims : {&stack.weights.dims, &result.dims}) {
      dims->insert(kFirstPhase + index, phases);
      dims->from_end(back) /= phases;
    }
    if (gemm.pass != Pass::transposed) continue;
    axis = {.input = axis.input,
            .output = axis.output / phases,
            .kernel = axis.kernel / phases,
            .dilation = axis.dilation,
            .padding = -(axis.padding / phases)};
    axis.padding += axis.reach() - 1;
    weights.offset += (axis.kernel - 1) * weights.strides.from_end(back) * size_of(weights.type);
    weights.strides.from_end(back) *= -1;
  }
  return stack;
}

std::optional<int64_t> StackedGemm::line_stride() const {
  if (bundle > 1) return std::nullopt;
  int64_t stride = 0;
  int64_t expected = 1;
  for (int axis = weights.dims.size() - 1; axis >= 0; expected *= weights.dims[axis--]) {
    if (weights.dims[axis] == 1) continue;
    if (axis < kFirstTap && stride == 0) stride = expected = weights.view.strides[axis];
    if (expected <= 0 || weights.view.strides[axis] != expected) return std::nullopt;
  }
  return stride == 0 ? expected : stride;
}

View StackedGemm::add_weights_packing(Plan& plan, DataType type, int64_t pitch) const {
  Dims stored = weights.dims;
  stored.back() = pitch;
  const View matrix = plan.scratchpad().reserve(stored, type);
  if (pitch > group_channels) add_map(plan, Map{stored, matrix}.starting_from(0));
  View blocks = matrix;
  blocks.strides[kInBundle] += group_channels;
  add_map(plan, conversion(weights.dims, weights.view, blocks));
  return matrix;
}

}  // namespace fuseprim::impl::gpu::convolution
