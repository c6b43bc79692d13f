#include "gpu/quantized/product.hpp"

#include <cmath>
#include <utility>

#include "gpu/matmul/cost.hpp"
#include "gpu/runtime/bad_indices.hpp"

namespace fuseprim::impl::gpu {
namespace {

using namespace quantized;

bool moves(const Operand& operand, int axis) {
  const auto does = [axis](const std::optional<View>& view) { return view && view->strides[axis] != 0; };
  return does(operand) || does(operand.scales) || does(operand.zero_point);
}

// K's place in the loop goes to the other operand's lines, along which this one stays put.
std::pair<OperandTensors, OperandSteps> declare_operand(KernelBuilder& kernel, const Operand& operand,
                                                        const Dims& dims, int k_axis) {
  Dims groups = operand.groups.empty() ? Dims::filled(dims.size(), 1) : operand.groups;
  Dims blocks = dims;
  for (int axis = 0; axis < dims.size(); ++axis) blocks[axis] = ceil_div(dims[axis], groups[axis]);
  const auto add = [&](std::optional<View> view, const Dims& over) {
    if (!view) return Tensor{};
    kernel.count_up_to(reach_of(over, view->strides));
    view->strides[k_axis] = 0;
    return kernel.add_tensor(view, over);
  };
  const auto k_stride = [&](const std::optional<View>& view) { return view ? view->strides[k_axis] : 0; };
  const int64_t k_group = std::exchange(groups[k_axis], 1);
  return {{add(operand, dims), add(operand.scales, blocks), add(operand.zero_point, blocks)},
          {groups, k_group, k_stride(operand), k_stride(operand.scales), k_stride(operand.zero_point)}};
}

}  // namespace

QuantizedProduct::QuantizedProduct(const MatmulProblem& problem)
    : k(problem.k),
      src(problem.src),
      weights(problem.weights),
      up(problem.up),
      epilogue(problem.epilogue),
      is_quantized(!is_bare(src) || !is_bare(weights)) {
  const auto changes_weights = [&](int axis) {
    return axis < rank() - 2 && (moves(weights, axis) || (up && moves(*up, axis)));
  };
  Dims order;
  for (int axis = 0; axis < rank(); ++axis) order.insert(changes_weights(axis) ? matrix_axes++ : axis, axis);
  epilogue.permute(order);
  const auto permute = [&](Dims& values, int64_t /*filler*/) { values = permuted(values, order); };
  src.change_axes(permute);
  weights.change_axes(permute);
  if (up) up->change_axes(permute);
}

QuantizedProduct::QuantizedProduct(const GroupedMatmulProblem& problem)
    : k(problem.k),
      src(problem.src),
      weights(problem.weights),
      groups(problem.groups),
      bias(problem.bias),
      epilogue(problem.epilogue),
      matrix_axes(1),
      is_quantized(!is_bare(src) || !is_bare(weights)) {
  epilogue.add_leading_axes(3);
  src.change_axes([](Dims& values, int64_t filler) { values.insert(0, filler); });
  if (bias) bias->strides.insert(1, 0);
}

Dims QuantizedProduct::dims_of_src() const {
  Dims dims = epilogue.dims;
  dims.back() = k;
  if (groups) dims[1] = groups->src_rows;
  return own_dims(src, dims);
}

Dims QuantizedProduct::dims_of_weights() const {
  Dims dims = joined(epilogue.dims.first(matrix_axes), Dims::filled(rank() - matrix_axes, 1));
  dims.from_end(1) = k;
  dims.back() = n();
  if (groups) dims[0] = groups->count;
  return dims;
}

int64_t QuantizedProduct::tiles(int tile_rows, int tile_columns) const {
  const int64_t down = std::min(rows(), ceil_div(rows(), tile_rows) + (groups ? groups->count : 0));
  return matrices() * down * ceil_div(n(), tile_columns);
}

double QuantizedProduct::likely_tiles_down(int tile_rows) const {
  if (!groups || groups->count == 1) return static_cast<double>(matrices() * ceil_div(rows(), tile_rows));
  const auto count = static_cast<double>(groups->count);
  const double mean = static_cast<double>(rows()) / count;
  // Routers are less even than chance.
  const double deviation = std::sqrt(mean + mean * mean / 200);
  if (deviation > tile_rows) return count * (mean / tile_rows + 0.5);
  // The chance of having more rows than each multiple of the tile.
  const double certain = std::max(std::floor((mean - 4 * deviation) / tile_rows), 0.0);
  double each = certain + 1 - std::exp(-mean);
  for (int more = 1; more < 10; ++more)
    each += std::erfc(((certain + more) * tile_rows + 0.5 - mean) / deviation / std::sqrt(2)) / 2;
  return count * each;
}

double QuantizedProduct::operand_bytes() const {
  const double read =
      groups ? 1 - std::exp(-static_cast<double>(rows()) / static_cast<double>(groups->count)) : 1;
  return bytes_of(src, dims_of_src()) +
         factors() * weights_terms * read * bytes_of(weights, dims_of_weights());
}

QuantizedProduct QuantizedProduct::split_off_up(ScratchpadLayout& scratchpad) {
  const View product = reserve_like(scratchpad, epilogue.dims, type_of(epilogue.domain), epilogue.dst());
  const Operand second = std::exchange(up, std::nullopt).value_or(Operand{});
  QuantizedProduct first = *this;
  first.weights = second;
  first.epilogue = {epilogue.dims, product, epilogue.domain};
  epilogue.replace_result(epilogue.load(product), Value::second_result());
  return first;
}

void QuantizedProduct::add_leading_axis() {
  epilogue.add_leading_axes(rank() + 1);
  const auto add = [](Dims& values, int64_t filler) { values.insert(0, filler); };
  src.change_axes(add);
  weights.change_axes(add);
  if (up) up->change_axes(add);
  ++matrix_axes;
}

std::pair<ProductConfig, ProductArguments> QuantizedProduct::declare(KernelBuilder& kernel, int tile_rows,
                                                                     int tile_columns, int width) const {
  const auto [src_tensors, src_steps] = declare_operand(kernel, src, dims_of_src(), rank() - 1);
  const auto [weights_tensors, weights_steps] =
      declare_operand(kernel, weights, dims_of_weights(), rank() - 2);
  const OperandTensors up_tensors =
      up ? declare_operand(kernel, *up, dims_of_weights(), rank() - 2).first : OperandTensors{};
  const auto [group_tensors, group_limits] = declare_groups(kernel, groups);
  const int64_t down = ceil_div(rows(), tile_rows);
  const int64_t across = ceil_div(n(), tile_columns);
  kernel.count_up_to(k);
  // Bad ends can give any group all the rows.
  if (groups) kernel.count_up_to(tiles(tile_rows, tile_columns) + kWarp * down * across);
  kernel.set_loop(joined(kernel.epilogue().dims.first(rank() - 1), {1}), width);
  // About as many rows as the tiles in flight have columns.
  const int64_t band_height = std::min<int64_t>(down, std::max(2048 / tile_rows, 1));
  return {{src_tensors, weights_tensors, up_tensors, group_tensors,
           kernel.add_tensor(bias, dims_of_weights()), tile_rows, tile_columns},
          {.k = k,
           .rows = rows(),
           .tiles = tiles(tile_rows, tile_columns),
           .tiles_across = across,
           .band_height = band_height,
           .tiles_per_matrix = down * across,
           .tiles_per_band = band_height * across,
           .src = src_steps,
           .weights = weights_steps,
           .groups = group_limits}};
}

std::pair<GroupTensors, GroupLimits> declare_groups(KernelBuilder& kernel,
                                                    const std::optional<RowGroups>& groups) {
  if (!groups) return {{}, {0, {0, 0, 0}, {0, 0, 0}}};
  kernel.count_up_to(groups->rows);
  return {{kernel.add_tensor(groups->ends, {groups->count}),
           kernel.add_tensor(groups->indices, {std::max<int64_t>(groups->rows, 1)}),
           kernel.add_tensor(bad_index_record())},
          {groups->count, limits_of(groups->range_of_ends()), limits_of(groups->range_of_indices())}};
}

Dims own_dims(const Operand& operand, Dims dims) {
  for (int axis = 0; axis < dims.size() - 2; ++axis) dims[axis] = moves(operand, axis) ? dims[axis] : 1;
  return dims;
}

double bytes_of(const Operand& operand, const Dims& dims) {
  const auto bytes = [&](const std::optional<View>& view, bool by_group) {
    double total = view ? bits_of(view->type) / 8.0 : 0;
    for (int axis = 0; view && axis < dims.size(); ++axis)
      total *= view->strides[axis] == 0
                   ? 1
                   : static_cast<double>(ceil_div(dims[axis], by_group ? operand.group(axis) : 1));
    return total;
  };
  return bytes(operand, false) + bytes(operand.scales, true) + bytes(operand.zero_point, true);
}

double reorder_time(const DeviceFacts& device, const Operand& operand, const Dims& dims, DataType type) {
  // The next launch overlaps it in part.
  return 0.7 * kLaunchTime +
         1.3 * memory_time(device,
                           bytes_of(operand, dims) + static_cast<double>(dims.product()) * bits_of(type) / 8);
}

}  // namespace fuseprim::impl::gpu
