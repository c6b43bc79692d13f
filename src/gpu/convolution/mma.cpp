#include "gpu/convolution/mma.hpp"

#include "gpu/convolution/methods.hpp"
#include "gpu/convolution/packing.hpp"
#include "gpu/convolution/tiles.hpp"
#include "gpu/map.hpp"
#include "gpu/matmul/candidates.hpp"

namespace fuseprim::impl::gpu::convolution {
namespace {

constexpr int kLineBytes = 128;
constexpr int kPanelSide = 64;
constexpr int kVariants = 4;
constexpr double kImperfectOverlap = 1.45;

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

std::vector<Tiling> ranked_tilings(const DeviceFacts& device, const Packing& packing) {
  const Form& form = packing.form();
  const DataType type = form.data.view.type;
  const int size = size_of(type);
  // From Hopper on, these instructions reach about 60% of what an H100's own do.
  const double peak = multiply_time(device, type, true, 1) * device.multiprocessors * device.cycles_per_us;
  const double cycles_per_product = device.architecture == 90    ? 1.3 * peak
                                    : device.architecture == 100 ? 2.6 * peak
                                                                 : peak;
  std::vector<Tiling> tilings;
  for (const Shape& shape : kShapes) {
    if (form.finds_weights() && shape.columns < kPanelSide) continue;
    const int lines = shape.rows + shape.columns;
    const double multiplying = cycles_per_product * shape.rows * shape.columns * kLineBytes / size;
    // Shared memory moves a line in a cycle, and L2 in about four. Folded rows mostly come from L1.
    const double sharing = 1.15 * (lines + shape.warps() * (shape.warp_rows + shape.warp_columns));
    const double copying = 3.8 * (packing.is_folded() ? lines / 2 : lines);
    tilings.push_back(
        {.rows = shape.rows,
         .columns = shape.columns,
         .threads = 32 * shape.warps(),
         .piece = kVectorBytes / size,
         .step_depth = form.finds_weights() ? kPanelSide : kLineBytes / kVectorBytes,
         .main_loop_bytes = shape.stages * lines * kLineBytes,
         .most_resident = shape.most_resident,
         .step_cycles = kImperfectOverlap * std::max({multiplying, sharing, copying}),
         .step_latency = std::max(1100.0 / (shape.stages - 1), (shape.warps() > 4 ? 1.35 : 1.6) * sharing)});
  }
  return rank_tilings(device, form, std::move(tilings));
}

void add_packed(Route& route, const DeviceFacts& device, const Packing& packing, const Tiling& tiling) {
  const Form& form = packing.form();
  const Shape& shape = *std::ranges::find_if(
      kShapes, [&](const Shape& each) { return each.rows == tiling.rows && each.columns == tiling.columns; });
  packing.add_copies(route);
  add_tiles(route, device, "convolution_mma", form, tiling, [&](KernelBuilder& kernel) {
    define_instruction(kernel, {form.data.view.type, form.other.view.type}, form.total);
    kernel.define("kWarpRows", shape.warp_rows);
    kernel.define("kWarpColumns", shape.warp_columns);
    kernel.define("kStages", shape.stages);
    kernel.define("kDataOverlaps", packing.is_folded());
    kernel.define("kWholePieces", form.channels() % tiling.piece == 0 &&
                                      (!form.finds_weights() || form.lines() % tiling.piece == 0));
  });
  packing.add_unfolding(route);
}

// The form's sums with ones for one factor. They are the same along what only that factor has.
View add_sums_with_ones(Route& route, const DeviceFacts& device, Form form, Operand Form::* replaced) {
  Operand& ones = form.*replaced;
  Dims dims = form.epilogue.dims;
  ones.dims[kOuter] = 1;
  dims[replaced == &Form::data ? kOuter : kInner] = 1;
  for (int index = kSpatial; ConvolutionAxis& axis : form.axes) {
    // Where no window leaves the data, all pixels meet the same taps.
    if (replaced == &Form::data && form.pass == Form::Pass::forward && axis.padding <= 0 &&
        axis.end_padding() <= 0)
      dims[index] = axis.output = 1;
    ++index;
  }
  const Dims line{1, 1, 1, 1, 1, form.channels()};
  ones.view = route.scratchpad().reserve(line, fuseprim_s8);
  add_map(route, Epilogue{.dims = line, .dst = ones.view}.starting_from(1));
  ones.zero_point = form.data.zero_point = std::nullopt;
  form.epilogue = {.dims = dims, .dst = route.scratchpad().reserve(dims, fuseprim_s32)};
  if (form.other.zero_point) {
    add_general(route, device, form);
  } else {
    const Packing packing(route, form, {form.data.view.type, form.other.view.type});
    add_packed(route, device, packing, ranked_tilings(device, packing).front());
  }
  return form.epilogue.dst;
}

std::optional<Declined> add(Route& route, Gpu& gpu, const ConvolutionProblem& problem, const Modes& modes) {
  constexpr double kLeastUtilization = 1.0 / 64;
  const DeviceFacts& device = gpu.facts();
  const std::optional<Types> types = tensor_core_types(device, problem, modes);
  if (!types) return Declined{"tensor cores do not multiply these types exactly"};
  const Packing packing(route, without_zero_points(route, device, Form(problem)), *types);
  const std::vector<Tiling> tilings = ranked_tilings(device, packing);
  if (modes.variant >= std::ssize(tilings)) return Declined{"no further tile fits"};
  const Tiling& tiling = tilings[modes.variant];
  if (problem.groups > 1 && utilization(packing.form(), tiling) < kLeastUtilization)
    return Declined{"a group would fill too little of a tile"};
  add_packed(route, device, packing, tiling);
  return std::nullopt;
}

double estimate(Gpu& gpu, const ConvolutionProblem& problem, const Modes& modes) {
  const DeviceFacts& device = gpu.facts();
  const std::optional<Types> types = tensor_core_types(device, problem, modes);
  if (!types) return kNeverFastest;
  Route unused(kVectorBytes);
  const Packing packing(unused, Form(problem), *types);
  const double time = packing.time(device) + ranked_tilings(device, packing).front().time;
  return with_compensation_time(problem, time);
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

void define_instruction(KernelBuilder& kernel, const Types& types, DataType total) {
  const auto operand = [](DataType type) { return type == fuseprim_f32 ? "tf32" : device_type(type); };
  kernel.declare(text("#define FP_MMA_OPCODE \"mma.sync.aligned.m16n8k", 32 / size_of(types.first),
                      ".row.col.", total, ".", operand(types.first), ".", operand(types.second), ".", total,
                      "\"\n#define FP_MMA_SUM_KIND \"+", is_integer(total) ? "r" : "f", "\""));
}

// Over the taps inside the data, sum (x - a)(w - b) = sum x w - a sum (w - b) - b sum x.
Form without_zero_points(Route& route, const DeviceFacts& device, const Form& given) {
  if (!given.data.zero_point && !given.other.zero_point) return given;
  Form form = given;
  Compensation terms{.k = 0};
  const auto take = [&](Operand Form::* factor, Compensation::Factor& own, Compensation::Factor& opposite) {
    std::optional<View> zero_point = std::exchange((form.*factor).zero_point, std::nullopt);
    if (!zero_point) return;
    zero_point->strides = Dims::filled(form.epilogue.dims.size(), 0);
    own.zero_point = form.epilogue.add_input(*zero_point);
    opposite.sums = form.epilogue.add_input(add_sums_with_ones(route, device, given, factor));
  };
  take(&Form::data, terms.src, terms.weights);
  take(&Form::other, terms.weights, terms.src);
  form.compensation = terms;
  return form;
}

double with_compensation_time(const ConvolutionProblem& problem, double time) {
  const double for_data = 2 * kLaunchTime + time / static_cast<double>(problem.batch);
  return time + (problem.data_zero_point ? for_data : 0) + (problem.weights_zero_point ? time : 0);
}

Method mma_method() { return {"mma", add, estimate, kVariants}; }

}  // namespace fuseprim::impl::gpu::convolution
