#include "gpu/convolution/candidates.hpp"
#include "gpu/map/map.hpp"

namespace fuseprim::impl::gpu::convolution {
namespace {

using Unknown = ConvolutionProblem::Unknown;

constexpr int kVariants = 4;

std::optional<Declined> check(const ConvolutionProblem& problem) {
  if (problem.data_zero_point_varies_in_sum()) return Declined{"src's zero points vary within a sum"};
  for (const ConvolutionAxis& axis : problem.axes) {
    if (axis.padding > 0 || axis.end_padding() > 0) return Declined{"a window reaches into the padding"};
    if (axis.output > 1 && axis.reach() > axis.stride) return Declined{"the windows overlap"};
    if (problem.unknown == Unknown::input && axis.input != axis.output * axis.kernel)
      return Declined{"the windows leave gaps"};
  }
  return std::nullopt;
}

Dims joined(std::initializer_list<Dims> parts) {
  Dims result;
  for (const Dims& part : parts) {
    for (const int64_t value : part) result.push_back(value);
  }
  return result;
}

// Windows that neither overlap nor leave the input make a matrix product. It starts from a loop over the
// groups, the batch, three axes of pixels, the output's channels, three axes of taps and the input's
// channels.
class AsProduct {
 public:
  AsProduct(const ConvolutionProblem& problem, ScratchpadLayout& scratchpad)
      : problem_(problem), epilogue_(epilogue_with_zero_points(problem)) {
    const Dims pixels{1, 2, 3, 4};
    const Dims lines{5};
    const Dims patch{6, 7, 8, 9};
    const Dims output = problem.output_dims();
    const Dims weights = problem.weights_dims();
    dims_ = joined({permuted(output, {1, 0, 3, 4, 5, 2}), permuted(weights, {3, 4, 5, 2})});
    const bool finds_output = problem.unknown == Unknown::output;
    const bool finds_weights = problem.unknown == Unknown::weights;
    rows_ = finds_weights ? lines : pixels;
    columns_ = finds_output ? lines : patch;
    depth_ = finds_weights ? pixels : finds_output ? patch : lines;
    a_ = finds_output ? problem.input : problem.output;
    b_ = finds_weights ? problem.input : problem.weights;
    spread(a_.strides, finds_output ? Unknown::input : Unknown::output);
    spread(b_.strides, finds_weights ? Unknown::input : Unknown::weights);
    for (Dims* strides : epilogue_.all_strides()) spread(*strides, problem.unknown);

    sort_by(rows_, epilogue_.dst());
    sort_by(columns_, epilogue_.dst());
    sort_by(depth_, finds_weights ? b_ : a_);
    pack_if_needed(a_, rows_, scratchpad);
    pack_if_needed(b_, columns_, scratchpad);
    merge();
  }

  const MatmulProblem& product() const { return product_; }
  const std::vector<Map>& copies() const { return copies_; }

 private:
  // Turns the strides of a tensor that is shaped like `shape` into strides over the loop.
  void spread(Dims& strides, Unknown shape) const {
    const Dims own = strides;
    if (shape == Unknown::weights) {
      strides = joined({{own[0], 0, 0, 0, 0}, permuted(own, {1, 3, 4, 5, 2})});
    } else if (shape == Unknown::output) {
      strides = joined({permuted(own, {1, 0, 3, 4, 5, 2}), {0, 0, 0, 0}});
    } else {
      strides = {own[1], own[0], 0, 0, 0, 0, 0, 0, 0, own[2]};
      for (int index = 0; const ConvolutionAxis& axis : problem_.axes) {
        if (axis.output > 1) strides[2 + index] = own[3 + index] * axis.stride;
        if (axis.kernel > 1) strides[6 + index] = own[3 + index] * axis.dilation;
        ++index;
      }
    }
  }

  // Drops the axes of size 1, and puts the view's densest last.
  void sort_by(Dims& axes, const View& view) const {
    for (int index = axes.size() - 1; index >= 0; --index) {
      if (dims_[static_cast<int>(axes[index])] == 1) axes.erase(index);
    }
    std::ranges::stable_sort(axes, std::greater{},
                             [&](int64_t axis) { return std::abs(view.strides[static_cast<int>(axis)]); });
  }

  // Whether an axis of the list goes on where the next one ends.
  bool continues(const Dims& strides, const Dims& axes, int index) const {
    const auto inner = static_cast<int>(axes[index + 1]);
    return strides[static_cast<int>(axes[index])] == strides[inner] * dims_[inner];
  }
  bool result_continues(const Dims& axes, int index) {
    return std::ranges::all_of(epilogue_.all_strides(),
                               [&](const Dims* strides) { return continues(*strides, axes, index); });
  }

  // An operand's depth must merge into one dimension, and its lines wherever the result's do.
  void pack_if_needed(View& operand, const Dims& lines, ScratchpadLayout& scratchpad) {
    bool merges = true;
    for (int index = 0; index + 1 < depth_.size(); ++index)
      merges = merges && continues(operand.strides, depth_, index);
    for (int index = 0; index + 1 < lines.size(); ++index)
      merges = merges && (continues(operand.strides, lines, index) || !result_continues(lines, index));
    if (merges) return;

    // The weights' operands keep their channels innermost, which spares a transposition.
    const bool lines_are_inner = problem_.unknown == Unknown::weights;
    const Dims& outer = lines_are_inner ? depth_ : lines;
    const Dims& inner = lines_are_inner ? lines : depth_;
    const int64_t pitch = round_up(permuted(dims_, inner).product(), kVectorBytes / size_of(operand.type));
    View packed = scratchpad.reserve({dims_[0], permuted(dims_, outer).product(), pitch}, operand.type);
    packed.strides = joined({{packed.strides[0]}, Dims::filled(dims_.size() - 1, 0)});
    const auto lay_out = [&](const Dims& axes, int64_t step) {
      const Dims dense = row_major_strides(permuted(dims_, axes));
      for (int index = 0; index < axes.size(); ++index)
        packed.strides[static_cast<int>(axes[index])] = dense[index] * step;
    };
    lay_out(inner, 1);
    lay_out(outer, pitch);

    const Dims own = joined({{0}, outer, inner});
    Map copy = conversion(permuted(dims_, own), operand, packed);
    for (Dims* strides : copy.all_strides()) *strides = permuted(*strides, own);
    copies_.push_back(std::move(copy));
    operand = packed;
  }

  // Merges what it can of a list into its last axis, and returns that. The others are left for the batch.
  int64_t merge_lines(Dims& axes) {
    if (axes.empty()) return dims_.size() - 1;
    for (int index = axes.size() - 2; index >= 0; --index) {
      if (!result_continues(axes, index)) continue;
      dims_[static_cast<int>(axes[index + 1])] *= dims_[static_cast<int>(axes[index])];
      axes.erase(index);
    }
    const int64_t last = axes.back();
    axes.erase(axes.size() - 1);
    return last;
  }

  void merge() {
    // One more axis, of size 1, stands for empty lists.
    dims_.push_back(1);
    for (Dims* strides : epilogue_.all_strides()) strides->push_back(0);
    a_.strides.push_back(0);
    b_.strides.push_back(0);
    const int64_t row = merge_lines(rows_);
    const int64_t column = merge_lines(columns_);
    const int64_t step = depth_.empty() ? dims_.size() - 1 : depth_.back();
    const Dims batch = joined({{0}, rows_, columns_});
    const Dims of_result = joined({batch, {row, column}});
    epilogue_.dims = dims_;
    epilogue_.permute(of_result);
    a_.strides = permuted(a_.strides, joined({batch, {row, step}}));
    b_.strides = permuted(b_.strides, joined({batch, {step, column}}));
    product_ = {.k = permuted(dims_, depth_).product(), .src = {a_}, .weights = {b_}, .epilogue = epilogue_};
    take_zero_points(product_, problem_);
  }

  const ConvolutionProblem& problem_;
  Map epilogue_;
  Dims dims_;
  Dims rows_;  // these three list axes of the loop
  Dims columns_;
  Dims depth_;
  View a_;
  View b_;
  std::vector<Map> copies_;
  MatmulProblem product_{};
};

// Images seldom have so few pixels in all that the kernels for a few rows win, and those are many.
std::vector<Ranked> ranked_products(const Plan& plan, const ConvolutionProblem& problem,
                                    const MatmulProblem& product, const Modes& modes) {
  std::vector<Ranked> ranked = rank(plan.device(), product, modes);
  const int64_t pixels = problem.axes[0].output * problem.axes[1].output * problem.axes[2].output;
  const int64_t channels = std::min(problem.output_channels, problem.input_channels * problem.taps());
  if (modes.tuning == fuseprim_tuning_mode_heuristic && problem.unknown != Unknown::weights && pixels > 1 &&
      channels > 32) {
    std::erase_if(ranked,
                  [](Ranked each) { return std::string_view(each.candidate->name).starts_with("skinny"); });
  }
  return ranked;
}

std::optional<Declined> add(Plan& plan, const ConvolutionProblem& problem, const Modes& modes) {
  if (std::optional<Declined> declined = check(problem)) return declined;
  const AsProduct lowered(problem, plan.scratchpad());
  for (const Map& copy : lowered.copies()) add_map(plan, copy);
  add_first(plan, ranked_products(plan, problem, lowered.product(), modes), lowered.product(), modes,
            modes.variant);
  return std::nullopt;
}

// Matmul's model is for deep products of whole vectors, whose matrices lie apart unless they merge into one.
double slowness_of(const ConvolutionProblem& problem, const MatmulProblem& product) {
  double slowness = 1;
  // With channels last, one sector holds a little of several narrow groups.
  for (const View* images : {&problem.input, &problem.output}) {
    const double bytes = static_cast<double>(std::abs(images->strides[1])) * size_of(images->type);
    if (problem.groups > 1 && bytes > 0) slowness = std::max(slowness, kSectorBytes / bytes);
  }
  if (product.batch().product() > problem.groups)
    slowness *= static_cast<double>(round_up(product.m(), 64)) / static_cast<double>(product.m());
  if (const int size = size_of(product.src.type); size <= 2)
    slowness *= product.k * size % kVectorBytes != 0 ? 1.3 : product.k * size < kCacheLineBytes ? 1.8 : 1;
  return slowness;
}

double estimate(const Plan& plan, const ConvolutionProblem& problem, const Modes& modes) {
  if (check(problem)) return kNeverFastest;
  ScratchpadLayout unused;
  const AsProduct lowered(problem, unused);
  const MatmulProblem& product = lowered.product();
  double time =
      ranked_products(plan, problem, product, modes).front().estimate * slowness_of(problem, product);
  for (const Map& copy : lowered.copies()) time += copying_time(facts_of(plan), {copy.dst(), copy.dims});
  return time;
}

}  // namespace

Candidate<ConvolutionProblem> matmul_candidate() {
  return {.name = "matmul", .add = add, .estimate = estimate, .variants = kVariants, .reduces = true};
}

}  // namespace fuseprim::impl::gpu::convolution
