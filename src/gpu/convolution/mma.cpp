#include "gpu/convolution/mma.hpp"

#include "gpu/convolution/candidates.hpp"
#include "gpu/convolution/packing.hpp"
#include "gpu/convolution/tiles.hpp"
#include "gpu/map/map.hpp"
#include "gpu/matmul/candidates.hpp"

namespace fuseprim::impl::gpu::convolution {
namespace {

constexpr int kVariants = 4;

struct Shape {
  int rows;
  int columns;
  int warp_rows;
  int warp_columns;
  int stages;
  int most_resident;

  int warps() const { return rows / warp_rows * (columns / warp_columns); }
};

constexpr auto kShapes = std::to_array<Shape>({
    {128, 128, 64, 64, 3, 2},
    {256, 128, 64, 64, 3, 1},
    {128, 64, 64, 32, 3, 3},
    {64, 128, 32, 64, 3, 3},
    {64, 64, 32, 32, 4, 3},
    {128, 32, 32, 32, 3, 3},
    {128, 16, 32, 16, 3, 3},
});

// With a few pieces to a tap, and an odd number, L2 would send each of many sectors twice.
bool splits_sectors(const ImplicitGemm& gemm) {
  const int64_t pieces = ceil_div(gemm.channels() * size_of(gemm.data.view.type), kVectorBytes);
  return pieces % 2 == 1 && pieces < 10;
}

std::vector<Tiling> ranked_tilings(const DeviceFacts& device, const Packing& packing) {
  const ImplicitGemm& gemm = packing.gemm();
  const DataType type = gemm.data.view.type;
  const int size = size_of(type);
  // From Hopper on, these instructions reach about 60% of what an H100's own do.
  const double peak = multiply_time(device, type, true, 1) * device.multiprocessors * device.cycles_per_us;
  const double cycles_per_product = device.architecture == 90    ? 1.3 * peak
                                    : device.architecture == 100 ? 2.6 * peak
                                                                 : peak;
  // A row of a narrow group, or of taps with one piece each, is gathered from many cache lines.
  const bool is_gathered = gemm.channels() * size < (gemm.groups() > 1 ? kCacheLineBytes : 2 * kVectorBytes);
  const double row_cycles = packing.is_folded() ? 2 : is_gathered ? 4 : 2.6;
  const double imperfect_overlap = gemm.finds_weights() ? 2 : 1.45;
  std::vector<Tiling> tilings;
  for (const Shape& shape : kShapes) {
    if (gemm.finds_weights() && shape.columns < kPanelSide) continue;
    const int lines = shape.rows + shape.columns;
    const double multiplying = cycles_per_product * shape.rows * shape.columns * kLineBytes / size;
    // Shared memory moves a line in a cycle, and L2 in two to four. Folded rows mostly come from L1.
    const double sharing = 0.91 * (lines + shape.warps() * (shape.warp_rows + shape.warp_columns));
    const double copying = gemm.finds_weights() ? 2.7 * (packing.is_folded() ? lines / 2 : lines)
                                                : row_cycles * shape.rows + 1.6 * shape.columns;
    tilings.push_back(
        {.rows = shape.rows,
         .columns = shape.columns,
         .threads = 32 * shape.warps(),
         .piece = kVectorBytes / size,
         .step_depth = gemm.finds_weights() ? kPanelSide : kLineBytes / kVectorBytes,
         .main_loop_bytes = shape.stages * lines * kLineBytes,
         .most_resident = shape.most_resident,
         .step_cycles = imperfect_overlap * std::max({multiplying, sharing, copying}),
         .step_latency = std::max(1100.0 / (shape.stages - 1), (shape.warps() > 4 ? 1.4 : 2.1) * sharing)});
  }
  return rank_tilings(device, gemm, std::move(tilings));
}

void add_packed(Plan& plan, const Packing& packing, const Tiling& tiling) {
  const ImplicitGemm& gemm = packing.gemm();
  const Shape& shape = *std::ranges::find_if(
      kShapes, [&](const Shape& each) { return each.rows == tiling.rows && each.columns == tiling.columns; });
  packing.add_copies(plan);
  const bool whole_pieces =
      gemm.channels() % tiling.piece == 0 && (!gemm.finds_weights() || gemm.lines() % tiling.piece == 0);
  add_tiles(plan, convolution_mma_kernel,
            {.warp_rows = shape.warp_rows,
             .warp_columns = shape.warp_columns,
             .stages = shape.stages,
             .data_stays_in_l1 = packing.is_folded() || splits_sectors(gemm),
             .whole_pieces = whole_pieces},
            gemm, tiling);
  packing.add_unfolding(plan);
}

// The gemm's sums with `filler` for one operand. They are the same along what only that operand has.
View add_sums_with(Plan& plan, ImplicitGemm gemm, GemmOperand ImplicitGemm::* replaced, const View& filler) {
  const bool replaces_data = replaced == &ImplicitGemm::data;
  Dims dims = gemm.epilogue.dims;
  if (filler.strides[kOuter] == 0) (gemm.*replaced).dims[kOuter] = dims[replaces_data ? kOuter : kInner] = 1;
  for (int index = kSpatial; ConvolutionAxis& axis : gemm.axes) {
    // Where no window leaves the data, all pixels meet the same taps.
    if (replaces_data && gemm.pass == Pass::forward && axis.padding <= 0 && axis.end_padding() <= 0)
      dims[index] = axis.output = 1;
    ++index;
  }
  (gemm.*replaced).view = filler;
  (gemm.*replaced).zero_point = gemm.data.zero_point = std::nullopt;
  gemm.epilogue = {dims, plan.scratchpad().reserve(dims, fuseprim_s32)};
  if (gemm.other.zero_point || !is_int8(filler.type)) {
    add_general(plan, gemm);
  } else {
    const Packing packing(plan, gemm, {gemm.data.view.type, gemm.other.view.type});
    add_packed(plan, packing, ranked_tilings(facts_of(plan), packing).front());
  }
  return gemm.epilogue.dst();
}

View add_ones(Plan& plan, int64_t channels) {
  const Dims line{1, 1, 1, 1, 1, channels};
  const View ones = plan.scratchpad().reserve(line, fuseprim_s8);
  add_map(plan, Map{line, ones}.starting_from(1));
  return ones;
}

std::optional<Declined> add(Plan& plan, const ConvolutionProblem& problem, const Modes& modes) {
  constexpr double kLeastUtilization = 1.0 / 64;
  const DeviceFacts& device = facts_of(plan);
  const std::optional<Types> types = tensor_core_types(device, problem, modes);
  if (!types) return Declined{"tensor cores do not multiply these types exactly"};
  const Packing packing(plan, without_zero_points(plan, ImplicitGemm(problem)), *types);
  const std::vector<Tiling> tilings = ranked_tilings(device, packing);
  if (modes.variant >= std::ssize(tilings)) return Declined{"no further tile fits"};
  const Tiling& tiling = tilings[modes.variant];
  if (problem.groups > 1 && utilization(packing.gemm(), tiling) < kLeastUtilization)
    return Declined{"a group would fill too little of a tile"};
  add_packed(plan, packing, tiling);
  return std::nullopt;
}

double estimate(const Plan& plan, const ConvolutionProblem& problem, const Modes& modes) {
  const DeviceFacts& device = facts_of(plan);
  const std::optional<Types> types = tensor_core_types(device, problem, modes);
  if (!types) return kNeverFastest;
  Plan unused = plan.branch();
  const Packing packing(unused, ImplicitGemm(problem), *types);
  const double time = packing.time(device) + ranked_tilings(device, packing).front().time;
  // A near tie with Hopper's own kernels is not worth further ones in a family.
  return with_compensation_time(problem, device.architecture == 90 ? 1.02 * time : time);
}

}  // namespace

std::optional<Types> tensor_core_types(const DeviceFacts& device, const ConvolutionProblem& problem,
                                       const Modes& modes) {
  const MatmulProblem product = product_of_types(problem);
  // Only 16-bit lines can be transposed on their way to the tensor cores.
  const bool takes_tf32 =
      allows_tf32(product, modes) && problem.unknown != ConvolutionProblem::Unknown::weights;
  if (product.accumulator() == fuseprim_s32 || takes_tf32)
    return Types(product.src.type, product.weights.type);
  const Types converted = multiplied_types(product, device);
  if (is_f8(converted.first)) return Types(fuseprim_f16, fuseprim_f16);
  return size_of(converted.first) == 2 ? std::optional(converted) : std::nullopt;
}

// Over the taps inside the data, sum (x - a)(w - b) = sum x w - a sum (w - b) - b sum x.
ImplicitGemm without_zero_points(Plan& plan, const ImplicitGemm& given) {
  if (!given.data.zero_point && !given.other.zero_point) return given;
  ImplicitGemm gemm = given;
  // Each zero point, and the sums that it multiplies.
  const auto take = [&](GemmOperand ImplicitGemm::* operand) {
    std::optional<View> zero_point = std::exchange((gemm.*operand).zero_point, std::nullopt);
    if (!zero_point) return std::pair(Value::constant(0), Value::constant(0));
    // Those that vary within a sum stay inside it.
    if (zero_point->strides[kInner] != 0)
      return std::pair(Value::constant(1),
                       gemm.epilogue.load(add_sums_with(plan, given, operand, *zero_point)));
    if (operand == &ImplicitGemm::other) std::swap(zero_point->strides[kOuter], zero_point->strides[kInner]);
    return std::pair{
        gemm.epilogue.load(*zero_point),
        gemm.epilogue.load(add_sums_with(plan, given, operand, add_ones(plan, gemm.channels())))};
  };
  const auto [data_point, weights_sums] = take(&ImplicitGemm::data);
  const auto [weights_point, data_sums] = take(&ImplicitGemm::other);
  const Value zero = Value::constant(0);
  gemm.epilogue.prepend(
      {Op::compensate, {Value{}, zero, data_sums, zero, data_point, weights_sums, zero, weights_point}});
  return gemm;
}

double with_compensation_time(const ConvolutionProblem& problem, double time) {
  const double for_data = 2 * kLaunchTime + time / static_cast<double>(problem.batch);
  return time + (problem.data().zero_point ? for_data : 0) + (problem.weights.zero_point ? time : 0);
}

Candidate<ConvolutionProblem> mma_candidate() { return {"mma", add, estimate, kVariants}; }

}  // namespace fuseprim::impl::gpu::convolution
