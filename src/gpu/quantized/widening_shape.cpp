#include "gpu/quantized/widening_shape.hpp"

#include <cmath>

#include "gpu/matmul/cost.hpp"

namespace fuseprim::impl::gpu {
namespace {

using namespace quantized;

class Shaper {
 public:
  Shaper(const DeviceFacts& device, const QuantizedProduct& product, const WideningOperands& operands)
      : device_(device),
        product_(product),
        operands_(operands),
        src_bits_(bits_of(operands.src_type)),
        weights_bits_(bits_of(product.weights.type)),
        promotes_(operands.longest_span != 0),
        bytes_(product.operand_bytes() + epilogue_bytes(product.epilogue)),
        instructions_(instruction_estimate(product.epilogue)) {}

  std::vector<WideningShape> list(bool all) {
    for (const int rows : {8, 16, 32, 64, 96, 128, 144, 160}) {
      if (rows > 8 && rows >= 2 * product_.rows()) break;
      // mma.sync has less to set up, and wgmma the higher rate.
      const bool usually_wgmma =
          device_.architecture == 90 && (rows * operands_.terms > 16 || src_bits_ == 8);
      const int usual_columns = rows <= 16 || product_.n() <= 128 ? 128 : 256;
      for (const bool uses_wgmma : {false, true}) {
        if (!has_registers(rows, uses_wgmma)) continue;
        const bool is_usual = uses_wgmma == (usually_wgmma && rows >= 16);
        for (const int columns : {128, 256}) {
          if (all || (is_usual && columns == usual_columns)) add_tile({rows, columns, 1, uses_wgmma}, all);
        }
        // Where tiles are too few to give each multiprocessor two warpgroups.
        if (device_.architecture >= 90 && rows >= 16 && rows <= 64 && (all || (is_usual && !product_.groups)))
          add_tile({rows, 128, 2, uses_wgmma}, all);
      }
    }
    std::ranges::stable_sort(shapes_, {}, &WideningShape::time);
    return std::move(shapes_);
  }

 private:
  struct Tile {
    int rows, columns, slices;
    bool uses_wgmma;
  };

  bool has_registers(int rows, bool uses_wgmma) const {
    if (uses_wgmma ? device_.architecture != 90 || rows < 16 : rows > (promotes_ ? 32 : 64)) return false;
    const bool promotes_much =
        operands_.has_src_scales || operands_.needs_sums || (promotes_ && operands_.longest_span < 128);
    const int most = promotes_much ? 96 : promotes_ || !product_.groups ? 128 : 160;
    // Only groups gain from many widths, since their last tiles are many.
    if (rows > most || (rows == 96 && rows != most && !product_.groups)) return false;
    int inputs = 0;
    for (const View& input : product_.epilogue.inputs)
      inputs += input.strides.back() == 0 ? 1 : std::max(size_of(input.type), 4);
    const int outputs = 4 * static_cast<int>(product_.epilogue.outputs.size());
    return rows + 2 * inputs + outputs <= (rows >= 64 && uses_wgmma ? 200 : rows <= 32 ? 100 : 130);
  }

  // A line of the weights is best a whole cache line, and there should be three stages.
  std::optional<WideningShape> fitted(const Tile& wanted) const {
    const auto [rows, columns, slices, uses_wgmma] = wanted;
    const auto present = [](bool is) { return is ? Tensor{.type = id_of(fuseprim_f32)} : Tensor{}; };
    const ProductConfig tile{.src = {.scales = present(operands_.has_src_scales)},
                             .weights = {.scales = present(product_.weights.scales.has_value()),
                                         .zero_points = present(product_.weights.zero_point.has_value())},
                             .tile_rows = rows,
                             .tile_columns = columns};
    // A slice has whole spans, and two batches of two steps.
    const int least_of_slices =
        slices * std::max(static_cast<int>(operands_.longest_span), 8 * 128 / src_bits_);
    const int least_depth = std::max({8 * kCacheLineBytes / src_bits_, 4 * kCacheLineBytes / weights_bits_,
                                      slices > 1 ? least_of_slices : 0});
    const int line_depth = 8 * kCacheLineBytes / weights_bits_;
    if (slices > 1 && least_depth > line_depth) return std::nullopt;
    const int best_depth = std::max(least_depth, std::min(line_depth, rows > 32 ? 128 : 256));
    for (const int least_stages : {3, 2}) {
      for (int resident = slices * columns == 128 && (rows <= 32 || uses_wgmma) && rows <= 64 ? 2 : 1;
           resident > 0; --resident) {
        const int room = (device_.shared_memory_per_block + 1024) / resident - 1024;
        for (int depth = best_depth; depth >= least_depth; depth /= 2) {
          WideningConfig config{.depth = depth,
                                .span = static_cast<int>(std::min<int64_t>(operands_.longest_span, depth)),
                                .stages = 5,
                                .slices = slices,
                                .terms = operands_.terms,
                                .piece_bytes = operands_.piece_bytes,
                                .is_along_k = operands_.is_along_k,
                                .uses_wgmma = uses_wgmma,
                                .sums = present(operands_.needs_sums)};
          while (config.stages >= least_stages && config.shared_bytes(tile, src_bits_, weights_bits_) > room)
            --config.stages;
          if (config.stages >= least_stages) return WideningShape{rows, columns, resident, 1, config, 0};
        }
      }
    }
    return std::nullopt;
  }

  void add_tile(const Tile& tile, bool all) {
    std::optional<WideningShape> shape = fitted(tile);
    if (!shape) return;
    const int rows = tile.rows;
    const int columns = tile.columns;
    WideningConfig& config = shape->config;
    const bool has_clusters = device_.architecture >= 90;
    const bool holds_sums =
        32 * rows * columns <=
        config.stages * config.depth * (config.terms * rows * src_bits_ + columns * weights_bits_);
    const int64_t slots = int64_t{shape->resident_blocks} * device_.multiprocessors;
    const int64_t tiles = product_.tiles(rows, columns);
    if (tile.slices > 1 && (!holds_sums || tiles * kMostParts >= 1 << 30)) return;
    const double likely =
        product_.likely_tiles_down(rows) * static_cast<double>(ceil_div(product_.n(), columns));
    for (shape->splits = 1; shape->splits * product_.factors() <= kMostParts; ++shape->splits) {
      const int parts = shape->splits * product_.factors();
      if (shape->splits > 1 && (2 * shape->splits > product_.stages(config.depth) ||
                                likely * parts > 4 * static_cast<double>(slots)))
        break;
      const auto add = [&](Parts kind) {
        config.parts = kind;
        shape->time = time_of(*shape, likely);
        shapes_.push_back(*shape);
      };
      const bool may_cluster = has_clusters && (parts == 1 || (holds_sums && tiles * parts < 1 << 30));
      if (may_cluster || parts == 1) add(may_cluster ? Parts::cluster : Parts::none);
      // Each number of stored parts needs a kernel of its own to add them up.
      const bool is_usual = rows > 16 && std::has_single_bit(static_cast<unsigned>(parts));
      if (parts > 1 && !product_.groups && (all || !may_cluster || is_usual)) add(Parts::stored);
    }
  }

  // For a pair of weights. Masks, shifts and permutations have half the rate of the rest.
  double widening_instructions(const WideningShape& shape) const {
    if (weights_bits_ == src_bits_) return 0.5;
    const double converting = is_float(product_.weights.type) ? 2.2 : 0;
    if (weights_bits_ == 8 && shape.config.is_along_k && shape.config.uses_wgmma) return 5 + converting;
    if (weights_bits_ == 8 || (shape.config.is_along_k && shape.config.uses_wgmma)) return 3.6 + converting;
    return 2.4 + converting + (shape.config.is_along_k ? shape.rows / 24.0 : 0);
  }

  // A multiprocessor's cycles for one stage: those of its tensor cores, its issue slots or its path from L2.
  double stage_cycles(const WideningShape& shape, bool is_alone) const {
    const WideningConfig& config = shape.config;
    const double weights = shape.columns * config.depth;
    const double products = weights * shape.rows * config.terms;
    const double peak = 1 / multiply_time(device_, operands_.src_type, false,
                                          device_.multiprocessors * device_.cycles_per_us);
    const double rate = peak * (config.uses_wgmma || device_.architecture < 90 ? 1 : 0.65);
    const double widening = widening_instructions(shape);
    const double promoting = config.span == 0 ? 0
                                              : (1 + operands_.has_src_scales + operands_.needs_sums) *
                                                    weights * shape.rows / config.span;
    const double instructions =
        (widening * weights / 2 + promoting + (config.uses_wgmma ? 0 : products / 48)) / (4 * kWarp);
    const double issuing = instructions / (is_alone ? 0.55 : 0.8);
    // A warp issues little while its own wgmma waits for its turn, and has none in flight while it promotes.
    const double waiting =
        config.span == 0 ? 0 : 200.0 * config.depth / config.span / config.slices * (shape.rows > 64 ? 2 : 1);
    const double warpgroups = config.slices * shape.columns / 128.0;
    const double serial = config.uses_wgmma ? 0.85 * products / rate +
                                                  (is_alone ? 1.7 * instructions + waiting
                                                            : 1.2 * instructions + waiting * warpgroups / 2)
                                            : 0;
    const double loading =
        (weights * weights_bits_ + config.depth * config.terms * shape.rows * src_bits_) / 8 / 40;
    const double longest = std::max({products / rate, issuing, loading, (products / rate + issuing) / 2});
    return std::max(0.88 * longest + 0.12 * (products / rate + issuing + loading), serial);
  }

  // The blocks that the busiest multiprocessor gets. A cluster must lie within one group of them. Most groups
  // have 16 or 18, but one may have far fewer.
  double blocks_each(double tiles, int parts, bool is_cluster, int resident) const {
    if (!is_cluster || parts == 2) return std::ceil(tiles * parts / device_.multiprocessors);
    const auto clusters_at = [&](int each) {
      return std::max((device_.multiprocessors - 12) / 16 * (16 * each / parts) + 8 * each / parts, 1);
    };
    return tiles <= clusters_at(1) ? 1 : resident * std::ceil(tiles / clusters_at(resident));
  }

  double time_of(const WideningShape& shape, double tiles) const {
    const int parts = shape.splits * product_.factors();
    const bool is_cluster = shape.config.parts == Parts::cluster && parts > 1;
    const double each = blocks_each(tiles, parts, is_cluster, shape.resident_blocks);
    const auto stages = static_cast<double>(ceil_div(product_.stages(shape.config.depth), shape.splits));
    const double finishing =
        500 + shape.rows * (24 + 1.8 * instructions_) * shape.columns / 256 / (is_cluster ? parts : 1);
    // A block that is not persistent starts with an empty ring, and ends by adding up sums.
    const double joining = is_cluster                ? 1400 + 200.0 * parts + 16.0 * shape.rows
                           : shape.config.slices > 1 ? 300
                                                     : 0;
    const double starting = joining == 0 ? 0 : 3000;
    const double waves = std::ceil(each / shape.resident_blocks);
    const bool is_alone = each * shape.config.slices * shape.columns == 128;
    const double computing = (each * stages * stage_cycles(shape, is_alone) + waves * finishing +
                              (waves - 1) * (starting + joining)) /
                             device_.cycles_per_us;
    // Further tiles of rows find the weights in L2.
    const double loaded = tiles * shape.columns * static_cast<double>(product_.k) * weights_bits_ / 8;
    const double moving = 0.95 * memory_time(device_, bytes_ + 0.25 * std::max(loaded - bytes_, 0.0)) /
                          std::min(1.0, 0.1 + 1.3 * tiles * parts / device_.multiprocessors);
    const double adding =
        shape.config.parts == Parts::stored
            ? 0.5 * kLaunchTime +
                  memory_time(device_, 5.0 * parts * static_cast<double>(product_.epilogue.dims.product()))
            : 0;
    return 1.1 * kLaunchTime + std::max(computing, moving) + 0.2 * std::min({computing, moving, 10.0}) +
           adding + joining / device_.cycles_per_us;
  }

  const DeviceFacts& device_;
  const QuantizedProduct& product_;
  const WideningOperands& operands_;
  int src_bits_;
  int weights_bits_;
  bool promotes_;
  double bytes_;
  int instructions_;
  std::vector<WideningShape> shapes_;
};

}  // namespace

std::vector<WideningShape> widening_shapes(const DeviceFacts& device, const QuantizedProduct& product,
                                           const WideningOperands& operands, bool all) {
  return Shaper(device, product, operands).list(all);
}

}  // namespace fuseprim::impl::gpu
