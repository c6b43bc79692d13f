#include "gpu/quantized/widening_maps.hpp"

#include <numeric>

namespace fuseprim::impl::gpu {
namespace {

using namespace quantized;

// Coordinates have 32 bits, count elements before bytes, and go a little past the edge.
constexpr int64_t kMostCoordinate = (1 << 30) - 1024;

struct Axis {
  int64_t size = 1;
  int64_t stride = 0;
};

// One axis that has the start of every matrix and term. A negative stride stays one.
Axis matrices_of(const View& view, const Dims& batch, Axis terms) {
  int64_t stride = 0;
  int64_t reach = 0;
  for (int number = 0; number <= batch.size(); ++number) {
    const Axis axis = number < batch.size() ? Axis{batch[number], view.strides[number]} : terms;
    if (axis.size == 1) continue;
    if (axis.stride < 0) return axis;
    stride = std::gcd(stride, axis.stride);
    reach += (axis.size - 1) * axis.stride;
  }
  return stride == 0 ? Axis{} : Axis{reach / stride + 1, stride};
}

std::optional<Axis> rows_of(const QuantizedProduct& product) {
  Axis rows;
  for (int axis = product.rank() - 2; axis >= product.matrix_axes; --axis) {
    const Axis outer{product.epilogue.dims[axis], product.src.strides[axis]};
    if (outer.size == 1) continue;
    if (rows.size > 1 && outer.stride != rows.size * rows.stride) return std::nullopt;
    rows = {rows.size * outer.size, rows.size > 1 ? rows.stride : outer.stride};
  }
  return rows;
}

// Over bytes, since TMA has no type of 4 bits. `length` is that of the dense axis, which follows the others.
std::optional<TensorMapLayout> in_bytes(const View& view, const std::vector<Axis>& axes, int64_t length,
                                        Dims box) {
  const int bits = bits_of(view.type);
  TensorMapLayout layout{.view = {view.slot, view.offset, fuseprim_u8}};
  for (const auto& [size, stride] : axes) {
    if (size > 1 && (stride <= 0 || stride >= kMostTmaStrideBytes / bits * 8)) return std::nullopt;
    layout.dims.push_back(size);
    layout.view.strides.push_back(stride * bits / 8);
  }
  layout.dims.push_back(ceil_div(length * bits, 8));
  layout.view.strides.push_back(1);
  if (std::ranges::max(layout.dims) >= kMostCoordinate) return std::nullopt;
  box.back() = std::min<int64_t>(box.back() * bits / 8, kCacheLineBytes);
  layout.box = box;
  return layout;
}

std::optional<TensorMapLayout> of_weights(const View& view, const QuantizedProduct& product, Axis matrices,
                                          const WideningShape& shape) {
  const WideningConfig& config = shape.config;
  if (config.piece_bytes != kVectorBytes) return std::nullopt;
  if (!config.is_along_k) {
    return in_bytes(view, {matrices, {product.k, view.strides.from_end(1)}}, product.n(),
                    {config.depth, shape.columns});
  }
  // The order of WeightsTile::line_of_column.
  if (product.n() % kWarp != 0 || product.n() >= kMostCoordinate) return std::nullopt;
  const int64_t pitch = view.strides.back();
  return in_bytes(view, {matrices, {product.n() / kWarp, kWarp * pitch}, {4, pitch}, {8, 4 * pitch}},
                  product.k, {shape.columns / kWarp, 4, 8, config.depth});
}

}  // namespace

std::pair<WideningMaps, WideningMapSteps> add_tensor_maps(KernelBuilder& kernel,
                                                          const QuantizedProduct& product,
                                                          const WideningShape& shape) {
  const Axis weights = matrices_of(product.weights, product.dims_of_weights().first(product.matrix_axes),
                                   {product.weights_terms, product.weights_term_stride});
  const Axis src = matrices_of(product.src, product.epilogue.dims.first(product.matrix_axes),
                               {shape.config.terms, product.src_term_stride});
  const WideningMapSteps steps{std::max<int64_t>(src.stride, 1), std::max<int64_t>(weights.stride, 1),
                               product.rows()};
  WideningMaps maps{};
  if (facts_of(kernel.plan()).architecture < 90) return {maps, steps};

  const auto add = [&](const std::optional<TensorMapLayout>& layout, TensorMapId& id) {
    if (layout) id = kernel.add_tensor_map(*layout);
    return layout.has_value();
  };
  maps.has_weights = add(of_weights(product.weights, product, weights, shape), maps.weights);
  // They lie like the first, so TMA takes both or neither.
  if (product.up) add(of_weights(*product.up, product, weights, shape), maps.up);
  // mma.sync has few rows, and may want another swizzle.
  const std::optional<Axis> rows = rows_of(product);
  if (rows && shape.config.uses_wgmma && !(product.groups && product.groups->indices))
    maps.has_src =
        add(in_bytes(product.src, {src, *rows}, product.k, {shape.rows, shape.config.depth}), maps.src);
  return {maps, steps};
}

}  // namespace fuseprim::impl::gpu
