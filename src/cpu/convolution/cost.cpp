#include "cpu/convolution/cost.hpp"

namespace fuseprim::impl::cpu::convolution {
namespace {

constexpr double kLatency = 4;  // of a multiply-add
constexpr double kTileCycles = 60;
constexpr double kMaskedCycles = 6;
constexpr double kBlockCycles = 200;

// For each element.
constexpr double kDenseCycles = 0.25;
constexpr double kTransposedCycles = 0.7;
constexpr double kScalarCycles = 1.6;

}  // namespace

double product_cycles(const Method& method, int64_t rows, int64_t lanes, int64_t terms) {
  const GatherKernel& kernel = method.kernel;
  const int64_t vectors = ceil_div(lanes, kernel.vector_lanes);
  // Along positions most vectors straddle two cache lines.
  const double load = method.along == Lanes::positions ? 0.9 : 0.5;
  const auto tile = [&](double height, double width) {
    const double loads = (method.side_by_side() ? height * width : height) / 2 + width * load + 0.5;
    const double step = std::max({height * width / 2, loads, kLatency});
    return width == 0 ? 0 : static_cast<double>(terms) * step + kTileCycles + height * width;
  };
  const auto band = [&](int64_t height, int64_t width) {
    const int64_t whole = vectors / width;
    return static_cast<double>(whole) * tile(static_cast<double>(height), static_cast<double>(width)) +
           tile(static_cast<double>(height), static_cast<double>(vectors % width));
  };
  const int64_t tall = (rows + 1) / kProductRows;
  const int64_t rest = std::max<int64_t>(rows - tall * kProductRows, 0);
  const int64_t pairs = rest / 2;
  // A partial vector is stored through a mask.
  const double masking = lanes % kernel.vector_lanes == 0 ? 0 : kMaskedCycles * static_cast<double>(rows);
  return masking + static_cast<double>(tall) * band(kProductRows, kernel.tile_lanes / kernel.vector_lanes) +
         static_cast<double>(pairs) * band(2, 4) + static_cast<double>(rest % 2) * band(1, 8);
}

double dots_cycles(const Method& method, int64_t rows, int64_t columns, int64_t lanes) {
  const auto vectors = static_cast<double>(ceil_div(lanes, method.kernel.vector_lanes));
  // Columns go in pairs, and each sum ends with a reduction across its lanes.
  return static_cast<double>(rows) *
         (1.15 * vectors * static_cast<double>(ceil_div(columns, 2)) + 12 * static_cast<double>(columns));
}

double block_cycles(TileShape shape, int64_t buffer_column, int64_t row, int64_t column) {
  const auto rows = static_cast<double>(shape.rows);
  const auto elements = static_cast<double>(shape.count());
  if (buffer_column == 1 && column == 1) return kBlockCycles + 6 * rows + kDenseCycles * elements;
  const bool has_vectors =
      buffer_column == 1 && row == 1 && (std::min(shape.rows, shape.columns) >= 4 || column == shape.rows);
  // Elements that lie a round number apart fall into few sets of the cache.
  const double conflicts = !has_vectors && column != 0 && column % 256 == 0 ? 8 : 1;
  return kBlockCycles + conflicts * (has_vectors ? kTransposedCycles : kScalarCycles) * elements;
}

double copy_cycles(const Dims& dims, bool transposes) {
  // Its tensors come from further away than a block's.
  return kPassCycles +
         1.6 * (transposes ? kTransposedCycles : kDenseCycles) * static_cast<double>(dims.product());
}

double clearing_cycles(int64_t bytes) { return static_cast<double>(bytes) / 32; }

}  // namespace fuseprim::impl::cpu::convolution
