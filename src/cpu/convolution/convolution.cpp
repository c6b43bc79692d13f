#include "cpu/convolution/convolution.hpp"

#include <numeric>

#include "cpu/reduction/reduction.hpp"

namespace fuseprim::impl::cpu::convolution {
namespace {

constexpr double kCachedBytesPerThread = 512 * 1024;
// Every post-op can bring an operand, its scales, its zero point and a condition.
constexpr int kMaxSlots = 4 * (FUSEPRIM_MAX_POST_OPS + 8);

std::vector<View> views_over_batch(const ConvolutionProblem& problem) {
  std::vector<View> views{problem.input, problem.output};
  if (const std::optional<View>& zero_point = problem.data().zero_point) views.push_back(*zero_point);
  for (const std::vector<View>* more : {&problem.epilogue.inputs, &problem.epilogue.outputs})
    views.insert(views.end(), more->begin(), more->end());
  return views;
}

}  // namespace

double work_of(const ConvolutionProblem& problem) {
  return problem.multiply_adds() + 4 * (static_cast<double>(problem.input_dims().product()) +
                                        static_cast<double>(problem.output_dims().product()));
}

Map permuted(Map map, const Dims& order) {
  map.permute(order);
  return map;
}

Dims order_in_memory(const Dims& strides) {
  Dims order = strides;
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater{},
                           [&](int64_t axis) { return std::abs(strides[static_cast<int>(axis)]); });
  return order;
}

bool is_in_range(const Operand& operand, const Dims& dims, Slots slots) {
  if (!operand.zero_point) return true;
  const Dims& strides = operand.zero_point->strides;
  const auto count = [&](int axis) { return strides[axis] == 0 ? 1 : dims[axis]; };
  const auto* const first = reinterpret_cast<const uint32_t*>(operand.zero_point->address(slots));
  const uint32_t bias = operand.type == fuseprim_s8 ? 128 : 0;
  uint32_t bits = 0;
  for (int64_t outer = 0; outer < count(0); ++outer) {
    for (int64_t middle = 0; middle < count(1); ++middle) {
      const uint32_t* const line = first + outer * strides[0] + middle * strides[1];
      for (int64_t inner = 0; inner < count(2); ++inner) bits |= line[inner * strides[2]] + bias;
    }
  }
  return bits < 256;
}

void add_bias_gradient(Plan& plan, const ConvolutionProblem& problem) {
  if (problem.bias_sum) add_reduction(plan, *problem.bias_sum);
  if (problem.bias_copy) add_maps(plan, "store the bias gradient", {*problem.bias_copy});
}

int64_t images_at_once(const ConvolutionProblem& problem, double bytes_per_image, int threads) {
  // A round cannot move on within the scratchpad, where its own tensors are too.
  const auto moves_on = [](const View& view) { return view.slot == kScratchpadSlot && view.strides[0] != 0; };
  if (std::ranges::any_of(views_over_batch(problem), moves_on)) return problem.batch;
  // Each round reads all the weights again.
  const double bytes =
      std::max(kCachedBytesPerThread * threads,
               static_cast<double>(problem.weights_dims().product()) * size_of(problem.weights.type));
  const auto wanted = static_cast<int64_t>(std::max(bytes / bytes_per_image, 1.0));
  for (int64_t images = wanted; images <= std::min(problem.batch / 2, 8 * wanted); ++images) {
    if (problem.batch % images == 0) return images;
  }
  return problem.batch;
}

ConvolutionProblem first_images(ConvolutionProblem problem, int64_t images) {
  // The strides stay even for one image, since they tell which operands differ from round to round.
  problem.batch = problem.epilogue.dims[0] = images;
  return problem;
}

void add_for_images(Plan& plan, const ConvolutionProblem& problem, int64_t images,
                    const std::function<void(Plan&, const ConvolutionProblem&)>& add_launches) {
  if (images == problem.batch) return add_launches(plan, problem);
  Plan round = plan.branch();
  add_launches(round, first_images(problem, images));

  // Later rounds are the first with moved addresses.
  std::vector<int64_t> steps(kFirstArgumentSlot);
  const auto note = [&](const View& view, int64_t stride) {
    steps.resize(std::max<size_t>(steps.size(), view.slot + 1));
    steps[view.slot] = stride * images * size_of(view.type);
  };
  for (const View& view : views_over_batch(problem)) note(view, view.strides[0]);
  note(problem.weights, 0);
  if (problem.weights.zero_point) note(*problem.weights.zero_point, 0);
  plan.make_room_for(round);
  plan.add(text("for every ", images, images == 1 ? " image: " : " images: ", round.summary()),
           [round, steps, rounds = problem.batch / images]() -> Launcher {
             return [stage = round.build(), steps, rounds](Slots slots) {
               std::array<void*, kMaxSlots> moved;
               for (int64_t index = 0; index < rounds; ++index) {
                 for (size_t slot = 0; slot < steps.size(); ++slot)
                   moved[slot] = static_cast<char*>(slots[slot]) + index * steps[slot];
                 stage(moved.data());
               }
             };
           });
}

}  // namespace fuseprim::impl::cpu::convolution
