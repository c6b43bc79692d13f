#include "gpu/quantized/scalar.hpp"

#include <utility>

#include "gpu/matmul/cost.hpp"

namespace fuseprim::impl::gpu {
namespace {

using namespace quantized;

constexpr int kResidentBlocks = 2;

struct ScalarTile {
  int rows;
  int columns;
  ScalarShape shape;

  explicit ScalarTile(double typical_rows) : rows(64), columns(64), shape{4, 4, 16} {
    if (typical_rows > 24) return;
    rows = 8;
    columns = 32;
    shape = {8, 1, 64};
  }

  // A load takes about 20 instructions, and a few blocks cannot hide its latency.
  double time(const DeviceFacts& device, double tiles, double k, Domain domain) const {
    const double issuing =
        shape.depth * (20.0 * (rows + columns) + 1.3 * rows * columns * (domain == Domain::f64 ? 2 : 1)) /
        128;
    const double steps = std::max(k / shape.depth, 1.0);
    return kLaunchTime + steps * std::max(1200.0, issuing * std::ceil(tiles / device.multiprocessors)) /
                             device.cycles_per_us;
  }
};

ScalarTile tile_for(const QuantizedProduct& product) {
  return ScalarTile(static_cast<double>(product.rows()) /
                    static_cast<double>(product.groups ? product.groups->count : 1));
}

bool is_denser(int64_t stride, int64_t other) {
  return other == 0 || (stride != 0 && std::abs(stride) < std::abs(other));
}

}  // namespace

void add_scalar_product(Plan& plan, QuantizedProduct product) {
  constexpr int kMostBlocksEach = 16;
  if (product.up) add_scalar_product(plan, product.split_off_up(plan.scratchpad()));
  const ScalarTile tile = tile_for(product);
  KernelBuilder kernel(plan, product.epilogue);
  const auto [config, arguments] = product.declare(kernel, tile.rows, tile.columns, tile.shape.columns_each);
  const Dims& a = product.src.strides;
  const Dims& b = product.weights.strides;
  kernel.launch(
      scalar_matmul_kernel, {config, tile.shape},
      {arguments, {is_denser(a.back(), a.from_end(1)), is_denser(b.from_end(1), b.back())}},
      {std::min<int64_t>(arguments.tiles.value, int64_t{kMostBlocksEach} * facts_of(plan).multiprocessors),
       kScalarThreads, kResidentBlocks},
      text("K ", product.k, ", tiles of ", tile.rows, " x ", tile.columns));
}

double scalar_product_time(const DeviceFacts& device, const QuantizedProduct& product) {
  const ScalarTile tile = tile_for(product);
  const double tiles =
      product.likely_tiles_down(tile.rows) * static_cast<double>(ceil_div(product.n(), tile.columns));
  return product.factors() *
         tile.time(device, tiles, static_cast<double>(product.k), product.epilogue.domain);
}

void add_scalar_gradient(Plan& plan, const GroupedGradientProblem& problem) {
  const ScalarTile tile(static_cast<double>(problem.k()));
  const RowGroups& groups = problem.groups;
  KernelBuilder kernel(plan, problem.epilogue);
  const View src = problem.src.value_or(View{.strides = {0, 0}});
  const View& diff_dst = problem.diff_dst;
  kernel.count_up_to(reach_of({groups.src_rows, problem.k()}, src.strides));
  kernel.count_up_to(reach_of({groups.rows, problem.n()}, diff_dst.strides));
  const auto over_result = [&](View view, const Dims& strides) {
    view.strides = strides;
    return kernel.add_tensor(view);
  };
  const auto [group_tensors, group_limits] = declare_groups(kernel, groups);
  const GradientConfig config{problem.src ? over_result(src, {0, src.strides[1], 0}) : Tensor{},
                              over_result(diff_dst, {0, 0, diff_dst.strides[1]}), group_tensors, tile.rows,
                              tile.columns};
  const Dims tiles{groups.count, ceil_div(problem.k(), tile.rows), ceil_div(problem.n(), tile.columns)};
  kernel.set_loop(tiles, tile.shape.columns_each);
  kernel.launch(
      scalar_gradient_kernel, {config, tile.shape},
      {{problem.k(), src.strides[0], diff_dst.strides[0], group_limits},
       {is_denser(src.strides[0], src.strides[1]), is_denser(diff_dst.strides[0], diff_dst.strides[1])}},
      {tiles.product(), kScalarThreads, kResidentBlocks}, text("tiles of ", tile.rows, " x ", tile.columns));
}

double scalar_gradient_time(const DeviceFacts& device, const GroupedGradientProblem& problem) {
  const ScalarTile tile(static_cast<double>(problem.k()));
  const RowGroups& groups = problem.groups;
  return tile.time(device,
                   static_cast<double>(groups.count * ceil_div(problem.k(), tile.rows) *
                                       ceil_div(problem.n(), tile.columns)),
                   static_cast<double>(groups.rows) / static_cast<double>(groups.count),
                   problem.epilogue.domain);
}

}  // namespace fuseprim::impl::gpu
