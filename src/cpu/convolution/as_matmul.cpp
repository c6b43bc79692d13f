#include "cpu/convolution/candidates.hpp"
#include "cpu/onednn/onednn.hpp"
#include "cpu/runtime/indexing.hpp"

namespace fuseprim::impl::cpu::convolution {
namespace {

constexpr int64_t kFewestChannels = 8;  // of a group, for matrices that are worth a call
constexpr int64_t kThinChannels = 4;
constexpr double kMostUnfoldedBytes = 0x1p27;  // of one image

bool is_pointwise(const ConvolutionProblem& problem) { return problem.taps() == 1 && !has_padding(problem); }

bool has_channels_first(const ConvolutionProblem& problem, const View& view) {
  return view.strides.back() == 1 && problem.axes[2].output > 1;
}

bool is_dense_pointwise(const ConvolutionProblem& problem) {
  const auto is_dense = [](const ConvolutionAxis& axis) {
    return axis.stride == 1 && axis.input == axis.output;
  };
  return is_pointwise(problem) && std::ranges::all_of(problem.axes, is_dense) && !problem.packed_weights &&
         problem.accumulator() == fuseprim_f32;
}

// Each image is then the weights times a matrix that lies ready, and nothing needs packing or transposing.
bool is_product_of_planes(const ConvolutionProblem& problem) {
  return problem.unknown != Unknown::weights && is_dense_pointwise(problem) &&
         has_channels_first(problem, problem.data()) && has_channels_first(problem, problem.epilogue.dst());
}

// A dense 1x1 weights gradient of one group, if its positions make one axis.
std::optional<MatmulProblem> gradient_product(const ConvolutionProblem& problem) {
  MatmulProblem matmul{
      .src = problem.output, .weights = problem.input, .epilogue = permuted(problem.epilogue, {1, 2})};
  Dims positions = permuted(problem.output_dims(), {0, 3, 4, 5});
  Dims outputs = permuted(problem.output.strides, {0, 3, 4, 5});
  Dims inputs = permuted(problem.input.strides, {0, 3, 4, 5});
  collapse(positions, std::array{&outputs, &inputs});
  if (positions.size() != 1) return std::nullopt;
  matmul.k = positions[0];
  matmul.src.strides = {problem.output.strides[kChannelAxis], outputs[0]};
  matmul.weights.strides = {inputs[0], problem.input.strides[kChannelAxis]};
  return matmul;
}

// The windows of a view as [batch, group, output..., tap..., channel].
View windows_of(const ConvolutionProblem& problem, View view) {
  Dims strides{view.strides[0], view.strides[kGroupAxis]};
  Dims taps;
  for (int index = 0; index < 3; ++index) {
    const ConvolutionAxis& axis = problem.axes[index];
    strides.push_back(axis.output == 1 ? 0 : view.strides[kSpatialAxis + index] * axis.stride);
    taps.push_back(axis.kernel == 1 ? 0 : view.strides[kSpatialAxis + index] * axis.dilation);
  }
  taps.push_back(view.strides[kChannelAxis]);
  view.strides = joined(strides, taps);
  return view;
}

Dims padded_dims(const ConvolutionProblem& problem) {
  Dims dims = problem.input_dims();
  for (int index = 0; index < 3; ++index) {
    const ConvolutionAxis& axis = problem.axes[index];
    dims[kSpatialAxis + index] += axis.padding + std::max<int64_t>(axis.end_padding(), 0);
  }
  return dims;
}

// A copy with channels last, in which the zero point stands for the real zeros around the input.
View add_padded_input(Plan& plan, const ConvolutionProblem& problem) {
  const Dims dims = padded_dims(problem);
  const View padded = plan.scratchpad().reserve(dims, problem.input.type, kChannelsLast);
  Map fill{dims, padded};
  fill = problem.input.zero_point ? fill.reading(*problem.input.zero_point) : fill.starting_from(0);
  std::vector<Map> maps;
  for (int index = 0; index < 3; ++index) {
    const int axis = kSpatialAxis + index;
    const int64_t begin = problem.axes[index].padding;
    const int64_t end = begin + problem.axes[index].input;
    if (begin != 0) maps.push_back(fill.slice(axis, 0, begin));
    if (end != dims[axis]) maps.push_back(fill.slice(axis, end, dims[axis] - end));
    fill = fill.slice(axis, begin, end - begin);
  }
  maps.push_back(conversion(fill.dims, problem.input, fill.dst()));
  add_maps(plan, "pad the input", std::move(maps));
  return padded;
}

// `data` is over [batch, group, spatial..., summed], and `weights` over [group, result channel, summed].
void add_products(Plan& plan, const ConvolutionProblem& problem, View data, const View& weights,
                  const Modes& modes) {
  // The positions merge as far as they can, and the last of what remains is a side of the matrices.
  Map epilogue = epilogue_with_zero_points(problem);
  data.strides = permuted(data.strides, {0, 1, 5, 2, 3, 4});
  std::vector<Dims*> tensors = epilogue.all_strides();
  tensors.push_back(&data.strides);
  Dims positions = permuted(epilogue.dims, {0, 3, 4, 5});
  std::vector<Dims> channels;
  for (Dims* strides : tensors) {
    channels.push_back(permuted(*strides, {kGroupAxis, kChannelAxis}));
    *strides = permuted(*strides, {0, 3, 4, 5});
  }
  collapse(positions, tensors);
  const auto around = [](const Dims& middle, const Dims& ends) {
    return joined(joined({ends[0]}, middle), {ends[1]});
  };
  for (size_t index = 0; index < tensors.size(); ++index)
    *tensors[index] = around(*tensors[index], channels[index]);
  epilogue.dims = around(positions, {problem.groups, result_channels(problem)});

  MatmulProblem matmul{.k = summed_channels(problem) * problem.taps(),
                       .src = {data},
                       .weights = {weights},
                       .epilogue = epilogue};
  take_zero_points(matmul, problem);
  matmul.weights.strides = joined(joined({weights.strides[0]}, Dims::filled(positions.size() - 1, 0)),
                                  {weights.strides[2], weights.strides[1]});
  if (is_product_of_planes(problem)) {
    std::swap(matmul.src, matmul.weights);
    for (View* operand : {&matmul.src, &matmul.weights}) *operand = transposed(*operand);
    matmul.epilogue.transpose();
  }
  add_best(plan, matmul, modes);
}

void add_pointwise(Plan& plan, const ConvolutionProblem& problem, const Modes& modes) {
  View weights = add_plain_weights(plan, problem).weights;
  weights.strides =
      permuted(weights.strides, problem.unknown == Unknown::input ? Dims{0, 2, 1} : Dims{0, 1, 2});
  View data = windows_of(problem, problem.data());
  data.strides = permuted(data.strides, {0, 1, 2, 3, 4, 8});
  add_products(plan, problem, data, weights, modes);
}

double unfolded_bytes_per_image(const ConvolutionProblem& problem) {
  double padded = 1;
  for (const int64_t size : padded_dims(problem)) padded *= static_cast<double>(size);
  const double unfolded = problem.multiply_adds() / static_cast<double>(problem.output_channels);
  return (padded + unfolded) * size_of(problem.input.type) / static_cast<double>(problem.batch);
}

void add_unfolded(Plan& plan, const ConvolutionProblem& problem, const Modes& modes) {
  const Dims dims = problem.weights_dims();
  const int64_t depth = problem.input_channels * problem.taps();
  View weights = add_plain_weights(plan, problem).weights;
  if (weights.strides != strides_in_order(dims, kInputChannelsLast)) {
    const View copy = plan.scratchpad().reserve(dims, weights.type, kInputChannelsLast);
    add_maps(plan, "put the weights' channels last", {conversion(dims, weights, copy)});
    weights = copy;
  }
  weights.strides = {weights.strides[0], weights.strides[1], depth == 1 ? 0 : 1};

  const int64_t images =
      images_at_once(problem, unfolded_bytes_per_image(problem), threads_of(plan).planned());
  add_for_images(plan, problem, images, [&](Plan& round, const ConvolutionProblem& part) {
    const bool is_ready = !has_padding(part) && part.input.strides[kChannelAxis] == 1;
    const View windows = windows_of(part, is_ready ? View(part.input) : add_padded_input(round, part));
    Dims sizes = permuted(part.output_dims(), {0, 1, 3, 4, 5});
    const View matrix = round.scratchpad().reserve(joined(sizes, {depth}), windows.type);
    sizes = joined(sizes, permuted(dims, {3, 4, 5, 2}));
    add_maps(
        round, "unfold the windows",
        {conversion(sizes, windows, {matrix.slot, matrix.offset, matrix.type, row_major_strides(sizes)})});
    add_products(round, part, matrix, weights, modes);
  });
}

void add_unfolded_or_direct(Plan& plan, const ConvolutionProblem& problem, const Modes& modes) {
  if (!problem.data().zero_point || !has_padding(problem)) return add_unfolded(plan, problem, modes);
  Plan unfolded = plan.branch();
  Plan direct = plan.branch();
  add_unfolded(unfolded, problem, modes);
  add_direct(direct, problem);
  const auto can_pad = [problem](Slots slots) {
    return is_in_range(problem.data(), data_dims(problem), slots);
  };
  plan.add_choice(unfolded, can_pad, "direct sums if src's zero point lies outside its type", direct);
}

}  // namespace

bool is_plain_product(const ConvolutionProblem& problem) {
  if (!is_dense_pointwise(problem)) return false;
  if (problem.unknown == Unknown::weights) {
    return problem.groups == 1 &&
           std::min(problem.input_channels, problem.output_channels) <= kThinChannels &&
           problem.input.strides[kChannelAxis] <= 1 && problem.output.strides[kChannelAxis] <= 1 &&
           std::max(problem.input_channels, problem.output_channels) >= kGroup && gradient_product(problem);
  }
  if (is_product_of_planes(problem))
    return problem.groups == 1 || result_channels(problem) >= kFewestChannels;
  // Dot products fill their vectors, where those of the direct kernels would be mostly idle.
  return problem.groups == 1 && result_channels(problem) <= kThinChannels &&
         problem.data().strides[kChannelAxis] == 1 &&
         summed_channels(problem) >= std::min<int64_t>(result_channels(problem), 4) * kGroup;
}

bool prefers_unfolding(const ConvolutionProblem& problem) {
  const DataType data = problem.input.type;
  const DataType weights = problem.weights.type;
  const auto fits_bf16 = [](DataType type) { return type == fuseprim_bf16 || size_of(type) == 1; };
  // Without AMX, 16-bit products are too little faster than f32 to pay for the copies.
  const bool is_faster = is_integer_product(problem)
                             ? onednn::multiplies(fuseprim_s8)
                             : onednn::has_amx() && fits_bf16(data) && fits_bf16(weights) &&
                                   !problem.has_zero_points() && problem.accumulator() == fuseprim_f32;
  return is_faster && problem.unknown == Unknown::output && !problem.data_zero_point_varies_in_sum() &&
         problem.output_channels >= kFewestChannels &&
         (is_pointwise(problem) || unfolded_bytes_per_image(problem) <= kMostUnfoldedBytes);
}

std::optional<Declined> add_as_matmul(Plan& plan, const ConvolutionProblem& problem, const Modes& modes) {
  if (is_plain_product(problem)) {
    if (problem.unknown != Unknown::weights) {
      add_pointwise(plan, problem, modes);
    } else if (const std::optional<MatmulProblem> product = gradient_product(problem)) {
      add_best(plan, *product, modes);
      add_bias_gradient(plan, problem);
    }
    return std::nullopt;
  }
  if (!prefers_unfolding(problem)) return Declined{"our own kernels are as fast"};
  if (is_pointwise(problem)) {
    add_pointwise(plan, problem, modes);
  } else {
    // Each round's product would start the totals afresh.
    ConvolutionProblem staged = problem;
    const std::vector<Problem> totals = stage_reductions(staged, plan.scratchpad());
    add_unfolded_or_direct(plan, staged, modes);
    add_totals(plan, totals);
  }
  return std::nullopt;
}

}  // namespace fuseprim::impl::cpu::convolution
