#include "gpu/matmul/hopper.hpp"

#include <cmath>
#include <numeric>

#include "gpu/convolution/candidates.hpp"
#include "gpu/convolution/mma.hpp"
#include "gpu/convolution/stacked_gemm.hpp"
#include "gpu/map/map.hpp"

namespace fuseprim::impl::gpu::convolution {
namespace {

constexpr int kVariants = 4;
// TMA takes coordinates of 32 bits, and strides under 2^40 bytes.
constexpr int64_t kMostSide = int64_t{1} << 28;
constexpr int64_t kMostStride = int64_t{1} << 37;

std::optional<Declined> check(const DeviceFacts& device, const ImplicitGemm& gemm,
                              const std::optional<Types>& types) {
  if (device.architecture != 90) return Declined{"the device is no Hopper"};
  if (!types) return Declined{"tensor cores do not multiply these types exactly"};
  if (gemm.finds_weights()) return Declined{"it takes no weights' gradient"};
  if ((gemm.groups() > 1 || gemm.pass == Pass::transposed) && (gemm.data.zero_point || gemm.other.zero_point))
    return Declined{"groups and phases take no zero points"};

  const auto is_short = [](const ConvolutionAxis& axis) {
    return std::max({axis.input, axis.reach(), std::abs(axis.padding), axis.output * axis.stride}) <=
           kMostSide;
  };
  if (!std::ranges::all_of(gemm.axes, is_short) ||
      std::max(gemm.batch(), gemm.other.dims.product()) > kMostSide ||
      gemm.data.dims.product() > kMostStride / kVectorBytes) {
    return Declined{"a size is too large for TMA"};
  }
  return std::nullopt;
}

// What a tile's rows go along.
enum class Rows : uint8_t {
  pixels,  // all of them, in device/kernels/hopper_convolution_im2col.cuh
  images,  // these two in device/kernels/hopper_convolution.cuh
  x,
};

TensorMapLayout::Windows windows_of(const ConvolutionAxis& axis) {
  return {.first = static_cast<int>(-axis.padding),
          .past_last = static_cast<int>(axis.end_padding() - (axis.reach() - 1)),
          .stride = static_cast<int>(axis.stride)};
}

// Merges the `count` axes before the last, if every tensor steps evenly through them.
std::optional<Map> with_rows_merged(Map flat, int count) {
  const int first = flat.dims.size() - 1 - count;
  int64_t rows = 1;
  for (Dims* strides : flat.all_strides()) {
    int64_t step = 0;
    rows = 1;
    for (int axis = first + count - 1; axis >= first; rows *= flat.dims[axis--]) {
      if (rows == 1) step = (*strides)[axis];
      if (flat.dims[axis] > 1 && (*strides)[axis] != step * rows) return std::nullopt;
    }
    *strides = joined(strides->first(first), {step, strides->back()});
  }
  flat.dims = joined(flat.dims.first(first), {rows, flat.dims.back()});
  return flat;
}

// One way to walk over a stack, for any tile.
class HopperConvolution {
 public:
  static std::optional<HopperConvolution> of(const ImplicitGemm& gemm, const StackedGemm& stack,
                                             const Types& types, Rows rows) {
    HopperConvolution plan(gemm, stack, types, rows);
    if (rows == Rows::pixels) return plan.suits_im2col() ? std::optional(plan) : std::nullopt;
    if (gemm.groups() > 1 || gemm.pass == Pass::transposed || (rows == Rows::x && gemm.axes[2].stride > 1))
      return std::nullopt;
    // With channels first, boxes of images would scatter their stores.
    if (rows == Rows::images && plan.shape_.stores_by_row) return std::nullopt;
    const bool rivals_im2col = rows == Rows::images && plan.fills_boxes(hopper::kSlabRows);
    return rivals_im2col || !plan.suits_im2col() ? std::optional(plan) : std::nullopt;
  }

  double time(const Plan& aligned, const HopperTile& tile) const {
    const DeviceFacts& device = facts_of(aligned);
    const bool has_taps = stack_.taps() > 1;
    const double slowness = (rows_ == Rows::pixels) == fills_boxes(tile.rows()) ? 1.03 : 1;
    // Stores by row fill half a sector each, which L2 may have to complete from memory.
    const double scattering = shape_.stores_by_row ? 5 : 0;
    const HopperWork work{
        .tiles = tiles(tile),
        .type = types_.first,
        .k = stack_.taps() * stages_per_tap() * stage_depth(),
        .read_bytes = gemm_->read_bytes() + scattering * epilogue_bytes(loop_),
        // Each tap meets much of the last one's data, which makes loads cheaper than a plain product's.
        .loading_share = has_taps ? 0.64 : 1,
        .multiplied_share =
            static_cast<double>(pitch()) / static_cast<double>(stages_per_tap() * stage_depth()),
        .least_stage_cycles = filling_cycles(aligned, tile)};
    return slowness * hopper_kernel_time(device, tile, work, loop_) +
           (data_suits_tma(aligned) ? 0 : copying_time(device, gemm_->data)) +
           (weights_suit_tma(aligned) ? 0 : copying_time(device, gemm_->other)) +
           (pitch() == stack_.group_channels ? 0 : 1.2 * kLaunchTime);
  }

  std::optional<Declined> add(Plan& plan, const HopperTile& tile) const {
    View data = stack_.data.view;
    if (!data_suits_tma(plan)) {
      data = reserve_pieces(plan, stack_.data.dims, types_.first, kSectorBytes);
      add_map(plan, conversion(stack_.data.dims, stack_.data.view, data));
    }
    const bool packs = !weights_suit_tma(plan);
    View weights = packs ? stack_.add_weights_packing(plan, types_.second, pitch()) : stack_.weights.view;
    plan.rely_on(data, kVectorBytes);
    plan.rely_on(weights, kVectorBytes);
    data.strides = permuted(data.strides, order_);
    data.strides.back() = 1;
    const int64_t k = stack_.taps() * pitch();
    weights.strides = {packs ? k : stack_.line_stride().value_or(k), 1};

    const Operands operands({data, rows(), {}, types_.first},
                            {weights, stack_.matrices() * stack_.lines(), {}, types_.second});
    HopperWalk walk{.tiles = tiles(tile),
                    .weights_period = weights_period(tile),
                    .src = {data, permuted(stack_.data.dims, order_), {tile.rows(), stage_depth()}},
                    .weights_batch = {},
                    .stages = stack_.taps() * stages_per_tap(),
                    .stages_per_tap = stages_per_tap(),
                    .shape = shape_,
                    .goes_across = true};
    const hopper::ConvolutionArguments arguments{.tiles_across = tiles_across(tile),
                                                 .matrices = matrices(),
                                                 .tap_pitch = pitch(),
                                                 .kernel = listed(&ConvolutionAxis::kernel),
                                                 .strides = listed(&ConvolutionAxis::stride),
                                                 .dilations = listed(&ConvolutionAxis::dilation),
                                                 .padding = listed(&ConvolutionAxis::padding)};
    if (rows_ != Rows::pixels)
      return add_hopper_tiles(plan, launching(hopper::hopper_convolution_kernel, arguments), tile, operands,
                              k, loop_, walk);
    std::ranges::transform(axes(), std::back_inserter(walk.src.windows), windows_of);
    const int count = shape_.im2col_axes;
    const hopper::Im2colArguments own{.pixels = joined({gemm_->batch()}, listed(&ConvolutionAxis::output)),
                                      .phases = std::span(stack_.phases.end() - count, count),
                                      .phase_shifts = std::span(stack_.phase_shifts.end() - count, count),
                                      .bundle_channels = stack_.channels(),
                                      .group_lines = stack_.group_lines,
                                      .group_channels = stack_.group_channels,
                                      .data_dims = walk.src.dims,
                                      .data_strides = data.strides};
    return add_hopper_tiles(plan, launching(hopper::hopper_convolution_im2col_kernel, {arguments, own}), tile,
                            operands, k, loop_, walk);
  }

 private:
  HopperConvolution(const ImplicitGemm& gemm, StackedGemm stack, Types types, Rows rows)
      : gemm_(&gemm),
        stack_(std::move(stack)),
        types_(std::move(types)),
        rows_(rows),
        loop_(stack_.epilogue) {
    const int first_axis = gemm.is_planar() ? 1 : 0;
    const int row_axis = rows == Rows::images ? kOuter : kX;
    for (int axis = kOuter; axis < kInner; ++axis) {
      if (axis != row_axis && (axis != kSpatial || first_axis == 0)) order_.push_back(axis);
    }
    order_.push_back(row_axis);
    order_.push_back(kInner);

    shape_.last_steps =
        static_cast<int>((pitch() - 1) % stage_depth() * size_of(types_.first) / hopper::kStepBytes) + 1;
    shape_.has_groups = stack_.bundles() > 1;
    shape_.has_phases = stack_.phases.product() > 1;
    shape_.stores_by_row = !is_denser_than_pixels(gemm.epilogue.dst(), kInner) &&
                           !is_denser_than_pixels(gemm.epilogue.dst(), kGroup);
    shape_.repairs = gemm.groups() > 1 && pitch() > stack_.group_channels && !is_integer(gemm.accumulator);
    Dims kept = shape_.has_groups ? Dims{0} : Dims{};
    for (int axis = first_axis; shape_.has_phases && axis < 3; ++axis) kept.push_back(1 + axis);
    for (const int64_t axis : order_) kept.push_back(3 + axis);
    loop_.permute(kept);
    if (rows != Rows::pixels) return;
    shape_.im2col_axes = 3 - first_axis;
    shape_.row_axes = 4 - first_axis;
    // The others could merge at some sizes, but would need kernels of their own.
    if (shape_.stores_by_row || shape_.has_phases) return;
    if (std::optional<Map> merged = with_rows_merged(loop_, shape_.row_axes)) {
      loop_ = std::move(*merged);
      shape_.row_axes = 1;
    }
  }

  // What TMA takes to fill one stage. Tiles side by side share their data's way through L2.
  double filling_cycles(const Plan& plan, const HopperTile& tile) const {
    const int64_t pixel_pitch = data_suits_tma(plan)
                                    ? stack_.data.view.strides[kX]
                                    : round_up(stack_.data.dims.back(), kSectorBytes / size_of(types_.first));
    const int64_t line_pitch = shape_.has_groups ? std::gcd(pixel_pitch, stack_.channels()) : pixel_pitch;
    const auto across = static_cast<double>(tiles_across(tile));
    const double of_data =
        std::max(unaligned_line_cycles(line_pitch * size_of(types_.first)), 2.2 / std::sqrt(across));
    const int64_t stages = stack_.taps() * stages_per_tap();
    const int64_t blocks = facts_of(plan).multiprocessors;
    const bool is_kept = could_keep_weights(tile, stages) && tiles(tile) >= 2 * blocks &&
                         (stages > 8 || blocks % weights_period(tile) == 0);
    const double of_weights = is_kept ? 0 : pitch() % stage_depth() == 0 ? 0.77 : 2.7;
    return 21 + 170 / static_cast<double>(stages_per_tap()) + of_data * tile.rows() +
           of_weights * static_cast<double>(stack_.lines()) / across;
  }

  // Full boxes of narrow pixels measure faster than the same tiles by im2col, and any others slower.
  bool fills_boxes(int rows) const {
    return stack_.taps() > 1 && stages_per_tap() <= 2 && gemm_->batch() % rows == 0;
  }

  bool suits_im2col() const {
    // The descriptor and the instruction share 16 bits among the axes for each of these.
    const int limit = gemm_->is_planar() ? 128 : 16;
    return std::ranges::all_of(stack_.axes, [&](const ConvolutionAxis& axis) {
      const auto [first, past_last, stride] = windows_of(axis);
      return std::min(first, past_last) >= -limit && std::max(first, past_last) < limit &&
             axis.reach() + (shape_.has_phases ? 1 : 0) <= 2 * int64_t{limit} && stride <= 8;
    });
  }

  // Those that the kernel's arguments list. Among boxes, the batch is an axis with one tap.
  std::vector<ConvolutionAxis> axes() const {
    std::vector<ConvolutionAxis> result;
    for (const int64_t axis : order_.first(order_.size() - 1)) {
      if (axis != kOuter) result.push_back(stack_.axes.at(axis - kSpatial));
      if (axis == kOuter && rows_ != Rows::pixels) result.emplace_back();
    }
    return result;
  }
  Dims listed(int64_t ConvolutionAxis::* field) const {
    Dims values;
    for (const ConvolutionAxis& axis : axes()) values.push_back(axis.*field);
    return values;
  }

  int64_t stage_depth() const { return hopper::kStageDepthBytes / size_of(types_.first); }
  // Of taps along the weights' lines.
  int64_t pitch() const { return round_up(stack_.channels(), hopper::kStepBytes / size_of(types_.first)); }

  int64_t stages_per_tap() const { return ceil_div(pitch(), stage_depth()); }
  int64_t matrices() const { return loop_.dims.first(loop_.dims.size() - 1 - shape_.row_axes).product(); }
  int64_t rows() const { return loop_.dims.product() / stack_.lines() / matrices(); }
  int64_t tiles_across(const HopperTile& tile) const { return ceil_div(stack_.lines(), tile.columns); }
  int64_t weights_period(const HopperTile& tile) const { return tiles_across(tile) * stack_.matrices(); }
  int64_t tiles(const HopperTile& tile) const {
    return matrices() * ceil_div(rows(), tile.rows()) * tiles_across(tile);
  }

  // Whether TMA reads an operand as it lies.
  bool data_suits_tma(const Plan& plan) const {
    for (int axis = kOuter; axis < kInner; ++axis) {
      const int64_t stride = stack_.data.view.strides[axis];
      if (stack_.data.dims[axis] > 1 && (stride <= 0 || stride > kMostStride)) return false;
    }
    return is_readable(plan, stack_.data, types_.first);
  }
  bool weights_suit_tma(const Plan& plan) const {
    const View& view = stack_.weights.view;
    const std::optional<int64_t> stride = stack_.line_stride();
    return stride && *stride <= kMostStride && *stride * size_of(view.type) % kVectorBytes == 0 &&
           pitch() == stack_.channels() && view.type == types_.second &&
           plan.alignment_of(view) == kVectorBytes;
  }

  const ImplicitGemm* gemm_;
  StackedGemm stack_;
  Types types_;
  Rows rows_;
  Map loop_;
  Dims order_;  // the gemm's axes as the data's tensor map has them
  hopper::WalkShape shape_;
};

// As many groups as fill a stage, or else the fewest with which each bundle starts where TMA can.
int64_t bundle_of(const ImplicitGemm& gemm, DataType type) {
  const int64_t bytes = gemm.channels() * size_of(type);
  const int64_t fewest = kVectorBytes / std::gcd<int64_t>(bytes, kVectorBytes);
  int64_t best = gemm.groups() % fewest == 0 ? fewest : gemm.groups();
  for (int64_t count = fewest; count * bytes <= hopper::kStageDepthBytes && count * gemm.lines() <= 256;
       count += fewest) {
    if (gemm.groups() % count == 0) best = count;
  }
  return best;
}

// The walks, and from the fastest on each pair of one and a tile.
struct Ranking {
  Ranking(const Plan& aligned, const ImplicitGemm& gemm, const Types& types) {
    const std::optional<StackedGemm> stack = StackedGemm::of(gemm, bundle_of(gemm, types.first));
    // Beyond this, the zeros among the weights would cost more than tensor cores gain.
    constexpr int64_t kMostBundle = 32;
    constexpr int64_t kMostBundleBytes = int64_t{8} * hopper::kStageDepthBytes;
    if (!stack || stack->bundle > kMostBundle ||
        (stack->bundle > 1 && stack->channels() * size_of(types.first) > kMostBundleBytes))
      return;
    for (const Rows rows : {Rows::pixels, Rows::images, Rows::x}) {
      if (std::optional<HopperConvolution> walk = HopperConvolution::of(gemm, *stack, types, rows))
        walks.push_back(std::move(*walk));
    }
    for (const NamedHopperTile& named : kHopperTiles) {
      HopperTile tile = named.tile;
      // Sharing weights in a cluster measures slower than reading them from L2, as all blocks read the same
      // ones.
      tile.cluster_size = 1;
      if (tile.columns > 64 && tile.columns >= 2 * stack->lines()) continue;
      for (size_t walk = 0; walk < walks.size(); ++walk)
        options.emplace(walks[walk].time(aligned, tile), std::pair(walk, tile));
    }
  }

  std::vector<HopperConvolution> walks;
  std::multimap<double, std::pair<size_t, HopperTile>> options;
};

std::optional<Declined> add(Plan& plan, const ConvolutionProblem& problem, const Modes& modes) {
  const DeviceFacts& device = facts_of(plan);
  const std::optional<Types> types = tensor_core_types(device, problem, modes);
  const ImplicitGemm given(problem);
  if (std::optional<Declined> declined = check(device, given, types)) return declined;
  const ImplicitGemm gemm = without_zero_points(plan, given);

  Declined last{"no further tile suits these windows, groups and phases, and this dst"};
  int skipped = modes.variant;
  const Ranking ranking(Plan(plan.device()), gemm, types.value_or(Types{}));
  for (const auto& [time, option] : ranking.options) {
    Plan branch = plan.branch();
    if (std::optional<Declined> declined = ranking.walks[option.first].add(branch, option.second)) {
      last = std::move(*declined);
    } else if (skipped-- == 0) {
      plan.add(branch);
      return std::nullopt;
    }
  }
  return last;
}

double estimate(const Plan& plan, const ConvolutionProblem& problem, const Modes& modes) {
  const DeviceFacts& device = facts_of(plan);
  const std::optional<Types> types = tensor_core_types(device, problem, modes);
  const ImplicitGemm gemm(problem);
  if (!types || check(device, gemm, types)) return kNeverFastest;
  const Ranking ranking(Plan(plan.device()), gemm, *types);
  return ranking.options.empty() ? kNeverFastest
                                 : with_compensation_time(problem, ranking.options.begin()->first);
}

}  // namespace

Candidate<ConvolutionProblem> hopper_candidate() {
  return {.name = "hopper", .add = add, .estimate = estimate, .variants = kVariants, .reduces = true};
}

}  // namespace fuseprim::impl::gpu::convolution
