#include "cpu/convolution/convolution.hpp"

#include <cstring>
#include <numeric>
#include <utility>

#include "cpu/reduction/reduction.hpp"

namespace fuseprim::impl::cpu::convolution {
namespace {

constexpr double kCachedBytesPerThread = 512 * 1024;
// Every post-op can bring an operand, its scales, its zero point and a condition.
constexpr int kMaxSlots = 4 * (FUSEPRIM_MAX_POST_OPS + 8);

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

bool is_in_range(const std::optional<View>& zero_point, DataType type, Slots slots) {
  if (!zero_point) return true;
  int32_t value = 0;
  std::memcpy(&value, zero_point->address(slots), sizeof value);
  return type == fuseprim_s8 ? std::in_range<int8_t>(value) : std::in_range<uint8_t>(value);
}

void add_bias_gradient(Plan& plan, const ConvolutionProblem& problem) {
  if (problem.bias_sum) add_reduction(plan, *problem.bias_sum);
  if (problem.bias_copy) add_maps(plan, "store the bias gradient", {*problem.bias_copy});
}

int64_t images_at_once(const ConvolutionProblem& problem, double bytes_per_image, int threads) {
  // A round cannot move on within the scratchpad, where its own tensors are too.
  const auto moves_on = [](const View& view) { return view.slot == kScratchpadSlot && view.strides[0] != 0; };
  if (std::ranges::any_of(problem.epilogue.outputs, moves_on)) return problem.batch;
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
  for (const View& view : problem.epilogue.inputs) note(view, view.strides[0]);
  for (const View& view : problem.epilogue.outputs) note(view, view.strides[0]);
  for (const View& view : {problem.input, problem.output}) note(view, view.strides[0]);
  for (const auto& view :
       {std::optional<View>(problem.weights), problem.data().zero_point, problem.weights.zero_point}) {
    if (view) note(*view, 0);
  }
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
