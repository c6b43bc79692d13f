#include <cstring>

#include "cpu/convolution/candidates.hpp"
#include "cpu/convolution/cost.hpp"
#include "cpu/convolution/stages.hpp"
#include "cpu/convolution/weights_gradient.hpp"
#include "cpu/convolution/windows.hpp"
#include "cpu/expression/tail.hpp"
#include "cpu/runtime/indexing.hpp"

// Vectors run along the positions of each channel's plane. They are full however few the channels are, and
// tensors with channels first need no transposing.
namespace fuseprim::impl::cpu::convolution {
namespace {

constexpr int64_t kPlanesBytes = 128 * 1024;
constexpr int64_t kOutputsBytes = 256 * 1024;
constexpr int64_t kNearBytes = 24 * 1024;  // stay in the first-level cache
constexpr int64_t kMostPositions = 4096;
constexpr int64_t kFewestPositions = 64;
// A kernel call with this many terms pays for loading and storing its sums.
constexpr int64_t kPayingTerms = 48;
constexpr int64_t kTasksPerThread = 4;
constexpr double kMostWaste = 1.34;

// What is in the cache at once: a box of some groups, and of some of their input channels.
struct Planes {
  Boxes boxes;
  int64_t groups;
  int64_t channels;
  Windows windows;
  int64_t pitch;  // between the planes of the output, whose rows lie as those of the windows do

  Dims output_strides(int64_t output_channels) const {
    return with_channels(windows.position_strides(), output_channels * pitch, pitch);
  }
};

Planes cut_planes(const ConvolutionProblem& problem, const Method& method, int team) {
  const int64_t filters = problem.output_channels;
  // With channels last, the copies transpose, and need several groups at once.
  const bool interleaves_groups = problem.input.strides[kGroupAxis] == problem.input_channels;
  const int64_t fewest_groups = interleaves_groups ? std::min(problem.groups, kGroup) : 1;
  for (int64_t most = std::max(kMostPositions / 4, kMostPositions / ceil_div(filters * fewest_groups, 2));;) {
    const Boxes boxes(problem, most);
    const Windows plane(problem, method, with_channels(boxes.sizes(), 1, 1), false);
    const int64_t pitch = round_up(plane.lanes_of(boxes.sizes()), kGroup) | kGroup;
    const int64_t channels = even_piece(problem.input_channels, kPlanesBytes / plane.buffer_bytes());
    const bool has_all = channels == problem.input_channels;
    const int64_t outputs_bytes = filters * pitch * method.size;
    const bool fits = plane.buffer_bytes() <= kPlanesBytes &&
                      (has_all || channels * problem.taps() >= kPayingTerms) &&
                      (outputs_bytes <= kOutputsBytes || (has_all && problem.unknown == Unknown::output));
    most = boxes.sizes().product() * 2 / 3;
    if (most >= kFewestPositions && (!fits || boxes.count() * problem.groups < team)) continue;
    const int64_t group_bytes = channels * plane.buffer_bytes() + outputs_bytes;
    const int64_t fitting =
        has_all ? std::max(kNearBytes / group_bytes, std::min(fewest_groups, kOutputsBytes / group_bytes))
                : 1;
    const int64_t groups =
        even_piece(problem.groups, std::min(fitting, problem.groups / ceil_div(team, boxes.count())));
    return {boxes, groups, channels,
            Windows(problem, method, with_channels(boxes.sizes(), groups, channels), false), pitch};
  }
}

// The output channels that are multiplied, and then finished, together.
int64_t strip_of(const ConvolutionProblem& problem, const Method& method, const Planes& planes) {
  if (planes.groups > 1 || planes.channels < problem.input_channels) return problem.output_channels;
  return std::min(problem.output_channels,
                  round_up(ceil_div(kNearBytes, planes.pitch * method.size), kProductRows));
}

double share(int64_t whole, int64_t part) { return static_cast<double>(whole) / static_cast<double>(part); }

// For either pass, given one group's estimates in one box: for multiplying its planes, and for its output.
double cycles_of(const ConvolutionProblem& problem, const Planes& planes, double multiplying, double output) {
  const double group = share(problem.input_channels, planes.channels) *
                           (planes.windows.cycles() / static_cast<double>(planes.groups) + multiplying) +
                       output;
  return kPassCycles + planes.boxes.equivalent_count() * (clearing_cycles(planes.windows.cleared_bytes()) +
                                                          static_cast<double>(problem.groups) * group);
}

double mapping_cycles(const ConvolutionProblem& problem, const Planes& planes, int64_t strip,
                      const View& output) {
  return share(problem.output_channels, strip * planes.groups) *
         BoxMap::cycles(with_channels(planes.boxes.sizes(), planes.groups, strip),
                        planes.output_strides(strip), output.strides);
}

// The kernel can finish stretches of lanes without waste itself: the rows of a box, or its slabs of rows.
struct Stretches {
  int axes;  // the last so many make one
  TailPlan tail;

  static std::optional<Stretches> match(const ConvolutionProblem& problem, const Method& method,
                                        const Planes& planes) {
    if (method.accumulator != fuseprim_f32) return std::nullopt;
    Map epilogue = problem.epilogue;
    const Dims& sizes = planes.boxes.sizes();
    const bool joins_rows = planes.windows.position_strides()[2] == sizes[3] &&
                            std::ranges::all_of(epilogue.all_strides(), [&](const Dims* strides) {
                              return strides->from_end(1) == strides->back() * sizes[3];
                            });
    const int64_t lanes = sizes[3] * (joins_rows ? sizes[2] : 1);
    // Few rows take wider tiles.
    const int64_t tile = method.kernel.tile_lanes * (problem.output_channels < kProductRows ? 16 : 1);
    if (share(round_up(lanes, tile), lanes) > kMostWaste) return std::nullopt;
    epilogue.permute(kPlanarOrder);
    if (epilogue.dst().strides.back() != 1) return std::nullopt;
    const std::optional<TailPlan> tail = TailPlan::match(
        epilogue, 1, [&](const Dims& strides) { return list_offsets({problem.output_channels}, strides); });
    if (!tail) return std::nullopt;
    return Stretches{joins_rows ? 2 : 1, *tail};
  }
};

// The gathering kernel, with the weights as its data and the planes as its operand.
class PlanarPass {
 public:
  PlanarPass(Plan& plan, const ConvolutionProblem& problem, const Method& method)
      : method_(method),
        weights_(problem.weights),
        dims_(problem.weights_dims()),
        threads_(threads_of(plan)),
        team_(threads_.planned_for(work_of(problem))),
        planes_(cut_planes(problem, method, team_)),
        windows_(planes_.windows, method),
        stretches_(Stretches::match(problem, method, planes_)),
        strip_(stretches_ ? dims_[1] : strip_of(problem, method, planes_)),
        rows_(list_offsets({strip_}, {weights_.strides[1]})),
        sum_rows_(list_offsets({strip_}, {planes_.pitch})),
        steps_(ceil_div(problem.groups, planes_.groups)),
        ranges_(team_ == 1 ? 1 : std::min(steps_, ceil_div(team_ * kTasksPerThread, planes_.boxes.count()))) {
    const std::vector<int64_t> weights = list_offsets({planes_.channels, dims_[3], dims_[4], dims_[5]},
                                                      permuted(weights_.strides, {2, 3, 4, 5}));
    for (const int64_t offset : windows_.term_offsets({0, 1, 2, 3}))
      terms_.push_back({weights[terms_.size()], offset});
    if (!stretches_) {
      finisher_.emplace(plan,
                        problem.epilogue.reading(method.sums(kBlockSlot, 0, planes_.output_strides(strip_))),
                        with_channels(planes_.boxes.sizes(), planes_.groups, strip_),
                        with_channels(planes_.boxes.sizes(), planes_.groups, dims_[1]));
    }
    const bool keeps_sums = !stretches_ || planes_.channels < dims_[2];
    ScratchpadLayout own;
    own.reserve(windows_.buffer_bytes());
    // The last stretch starts anywhere, and is read in whole vectors.
    sums_offset_ =
        own.reserve(keeps_sums ? planes_.groups * strip_ * planes_.pitch * method.size + kCacheLine : 0);
    tail_offset_ = own.reserve(stretches_ ? TailPlan::buffer_bytes(planes_.pitch) : 0);
    thread_bytes_ = own.size();
    team_ = static_cast<int>(std::min<int64_t>(team_, planes_.boxes.count() * ranges_));
    threads_offset_ = plan.scratchpad().reserve(team_ * thread_bytes_);
  }

  static double cycles(const ConvolutionProblem& problem, const Method& method) {
    const Planes planes = cut_planes(problem, method, 1);
    const int64_t filters = problem.output_channels;
    const int64_t terms = planes.channels * problem.taps();
    const double multiplying =
        product_cycles(method, filters, planes.windows.lanes_of(planes.boxes.sizes()), terms) +
        static_cast<double>(filters * terms) * 0.5;
    return cycles_of(
        problem, planes, 1.1 * multiplying,
        Stretches::match(problem, method, planes)
            ? 0
            : mapping_cycles(problem, planes, strip_of(problem, method, planes), problem.epilogue.dst()));
  }

  std::string description() const {
    return text("sums in ", method_.domain, " along positions, boxes of ", planes_.boxes.sizes(),
                ", with the epilogue", stretches_ ? " in registers" : "");
  }

  void add_merges(Plan& plan) const {
    if (finisher_) finisher_->partials().add_merges(plan);
  }

  void run(Slots slots) const {
    threads_.deal(team_, planes_.boxes.count() * ranges_, [&](int thread, int64_t task) {
      char* const own = scratchpad_at(slots, threads_offset_ + thread * thread_bytes_);
      const Box box = planes_.boxes.at(task / ranges_);
      const int64_t range = task % ranges_;
      windows_.clear(own);
      for (int64_t step = range * steps_ / ranges_; step < (range + 1) * steps_ / ranges_; ++step)
        run_groups(slots, box, range_at(step, planes_.groups, dims_[0]), own);
    });
  }

 private:
  void run_groups(Slots slots, const Box& box, Range groups, char* own) const {
    const int64_t lanes = windows_.lanes_of(box.sizes);
    const int64_t taps = std::ssize(terms_) / planes_.channels;
    GatheredProduct product{
        .rows = rows_.data(), .panel_width = lanes, .lanes = lanes, .sum_rows = sum_rows_.data()};
    for (int64_t channel = 0; channel < dims_[2]; channel += planes_.channels) {
      const int64_t channels = std::min(planes_.channels, dims_[2] - channel);
      const bool is_last = channel + channels == dims_[2];
      const char* const planes = windows_.fetch(slots, with_channels(box, groups, {channel, channels}), own);
      for (int64_t filter = 0; filter < dims_[1]; filter += strip_) {
        product.row_count = std::min(strip_, dims_[1] - filter);
        for (int64_t group = 0; group < groups.count; ++group) {
          product.data = address_at(weights_, slots, {groups.first + group, filter, channel});
          product.operand = planes + group * windows_.group_stride() * method_.size;
          product.sums = own + sums_offset_ + group * strip_ * planes_.pitch * method_.size;
          for (int64_t term = 0; term < channels * taps; term += method_.most_terms) {
            product.terms = &terms_[term];
            product.term_count = std::min(method_.most_terms, channels * taps - term);
            product.accumulate = channel != 0 || term != 0;
            stretches_&& is_last ? finish_stretches(slots, product, box, groups.first + group, own)
                                 : method_.kernel.multiply(product);
          }
        }
        if (finisher_ && is_last)
          finisher_->run(slots, with_channels(box, groups, {filter, product.row_count}), own + sums_offset_);
      }
    }
  }

  void finish_stretches(Slots slots, const GatheredProduct& whole, const Box& box, int64_t group,
                        char* own) const {
    if (!stretches_) return;
    const Dims counts = box.sizes.first(box.sizes.size() - stretches_->axes);
    GatheredProduct product = whole;
    product.lanes = box.sizes.product() / counts.product();
    Dims index = Dims::filled(counts.size(), 0);
    for (int64_t left = counts.product(); left > 0; --left, advance(index, counts)) {
      Dims at = box.origin;
      for (int axis = 0; axis < index.size(); ++axis) at[axis] += index[axis];
      const Tail tail = stretches_->tail.at(slots, {at[0], group, at[1], at[2], 0, at[3]}, product.lanes,
                                            own + tail_offset_);
      const int64_t offset = offset_at(index, windows_.position_strides()) * method_.size;
      product.operand = static_cast<const char*>(whole.operand) + offset;
      product.sums = static_cast<char*>(whole.sums) + offset;
      product.tail = &tail;
      method_.kernel.multiply(product);
    }
  }

  Method method_;
  View weights_;
  Dims dims_;  // of the weights
  Threads threads_;
  int team_;
  Planes planes_;
  WindowReader windows_;
  std::optional<Stretches> stretches_;
  int64_t strip_;
  std::optional<BoxMap> finisher_;
  std::vector<int64_t> rows_;
  std::vector<int64_t> sum_rows_;
  int64_t steps_;  // through the groups
  int64_t ranges_;
  std::vector<Term> terms_;

  int64_t sums_offset_ = 0;  // within a thread's part of the scratchpad, which starts with the windows
  int64_t tail_offset_ = 0;
  int64_t thread_bytes_ = 0;
  int64_t threads_offset_ = 0;
};

// Each weight is the dot product of a plane of the output and a shifted plane of the input.
class PlanarWeightsGradient {
 public:
  PlanarWeightsGradient(Plan& plan, const ConvolutionProblem& problem)
      : method_(problem, Lanes::positions),
        dims_(problem.weights_dims()),
        threads_(threads_of(plan)),
        team_(threads_.planned_for(work_of(problem))),
        planes_(cut_planes(problem, method_, team_)),
        windows_(planes_.windows, method_),
        gradient_(method_.converting(problem.output_dims(), problem.output,
                                     method_.sums(kBlockSlot, 0, planes_.output_strides(dims_[1]))),
                  with_channels(planes_.boxes.sizes(), planes_.groups, dims_[1])),
        rows_(windows_.term_offsets({0, 1, 2, 3})),
        is_position_(planes_.pitch * method_.size),
        chunks_(ceil_div(dims_[2], planes_.channels)),
        steps_(ceil_div(dims_[0], planes_.groups) * chunks_),
        slices_(plan, method_, dims_.product(), std::min<int64_t>(team_, planes_.boxes.count())),
        ranges_(std::min(steps_, ceil_div(team_, slices_.count()))) {
    for (const int64_t lane : planes_.boxes.offsets(windows_.position_strides()))
      std::memset(&is_position_[lane * method_.size], -1, method_.size);
    ScratchpadLayout own;
    own.reserve(windows_.buffer_bytes());
    gradient_offset_ = own.reserve(planes_.groups * dims_[1] * planes_.pitch * method_.size);
    thread_bytes_ = own.size();
    team_ = static_cast<int>(std::min<int64_t>(team_, slices_.count() * ranges_));
    threads_offset_ = plan.scratchpad().reserve(team_ * thread_bytes_);
  }

  static double cycles(const ConvolutionProblem& problem) {
    const Method method(problem, Lanes::positions);
    const Planes planes = cut_planes(problem, method, 1);
    return cycles_of(problem, planes,
                     dots_cycles(method, planes.channels * problem.taps(), problem.output_channels,
                                 planes.windows.lanes_of(planes.boxes.sizes())),
                     mapping_cycles(problem, planes, problem.output_channels, problem.output)) +
           copy_cycles(problem.weights_dims(), false);
  }

  std::string description() const {
    return text("dot products in ", method_.domain, " along positions, boxes of ", planes_.boxes.sizes(),
                slices_.description());
  }
  std::vector<Map> finishing(const Map& epilogue) const {
    return {epilogue.reading(slices_.totals(strides_in_order(dims_, {0, 1, 2, 3, 4, 5})))};
  }

  void run(Slots slots) const {
    threads_.deal(team_, slices_.count() * ranges_, [&](int thread, int64_t task) {
      run_task(slots, task / ranges_, task % ranges_,
               scratchpad_at(slots, threads_offset_ + thread * thread_bytes_));
    });
    slices_.add_up(slots, threads_);
  }

 private:
  void run_task(Slots slots, int64_t slice, int64_t range, char* own) const {
    const int64_t taps = std::ssize(rows_) / planes_.channels;
    const Range boxes = slices_.share_of(slice, planes_.boxes.count());
    const int64_t first_step = range * steps_ / ranges_;
    GatheredDots dots{.rows = rows_.data(),
                      .column_stride = planes_.pitch,
                      .column_count = dims_[1],
                      .mask = is_position_.data(),
                      .sum_stride = dims_[2] * taps};
    for (int64_t index = 0; index < boxes.count; ++index) {
      const Box box = planes_.boxes.at(boxes.first + index);
      windows_.clear(own);
      dots.lanes = windows_.lanes_of(box.sizes);
      dots.accumulate = index != 0;
      for (int64_t step = first_step; step < (range + 1) * steps_ / ranges_; ++step) {
        const Range groups = range_at(step / chunks_, planes_.groups, dims_[0]);
        const Range channels = range_at(step % chunks_, planes_.channels, dims_[2]);
        if (step == first_step || channels.first == 0)
          gradient_.run(slots, with_channels(box, groups, {0, dims_[1]}), own + gradient_offset_);
        const char* const planes = windows_.fetch(slots, with_channels(box, groups, channels), own);
        dots.row_count = channels.count * taps;
        for (int64_t group = 0; group < groups.count; ++group) {
          dots.data = planes + group * windows_.group_stride() * method_.size;
          dots.columns = own + gradient_offset_ + group * dims_[1] * planes_.pitch * method_.size;
          dots.sums = slices_.at(slots, slice,
                                 ((groups.first + group) * dims_[1] * dims_[2] + channels.first) * taps);
          method_.kernel.multiply_dots(dots);
        }
      }
    }
  }

  Method method_;
  Dims dims_;  // of the weights
  Threads threads_;
  int team_;
  Planes planes_;
  WindowReader windows_;
  BoxMap gradient_;
  std::vector<int64_t> rows_;
  std::vector<char> is_position_;  // a mask over the lanes
  int64_t chunks_;                 // of input channels
  int64_t steps_;                  // through the groups and those
  Slices slices_;
  int64_t ranges_;

  int64_t gradient_offset_ = 0;  // within a thread's part of the scratchpad, which starts with the windows
  int64_t thread_bytes_ = 0;
  int64_t threads_offset_ = 0;
};

bool converts_weights(const ConvolutionProblem& problem, const Method& method) {
  // The terms go through the taps first. With channels last, each would read another cache line.
  const bool jumps = problem.taps() > 1 && problem.weights.strides[kChannelAxis] == 1 &&
                     problem.input_channels * method.size >= kCacheLine;
  return jumps || problem.weights.type != type_of(method.domain) || problem.weights.zero_point;
}

void add_passes(Plan& plan, const ConvolutionProblem& given) {
  const ConvolutionProblem problem = with_live_taps(add_plain_weights(plan, given));
  const Method method(problem, Lanes::positions);
  View weights = problem.weights;
  if (converts_weights(problem, method)) {
    const Dims dims = problem.weights_dims();
    weights = plan.scratchpad().reserve(dims, type_of(method.domain), {0, 1, 2, 3, 4, 5});
    add_maps(plan, "convert the weights", {method.converting(dims, problem.weights, weights)});
  }
  Stages(problem, method).add_to(plan, weights, [&](Plan& branch, const ConvolutionProblem& part) {
    const auto pass = std::make_shared<const PlanarPass>(branch, part, method);
    branch.add(pass->description(), pass);
    pass->add_merges(branch);
  });
}

}  // namespace

double planar_cycles(const ConvolutionProblem& problem, Threads /*threads*/) {
  if (problem.unknown == Unknown::weights) return PlanarWeightsGradient::cycles(with_live_taps(problem));
  const Method method(problem, Lanes::positions);
  return unpacking_cycles(problem) +
         (converts_weights(with_plain_weights(problem), method) ? copy_cycles(problem.weights_dims(), true)
                                                                : 0) +
         Stages(problem, method).cycles([&](const ConvolutionProblem& part) {
           return PlanarPass::cycles(part, method);
         });
}

void add_planar(Plan& plan, const ConvolutionProblem& problem) {
  if (problem.unknown == Unknown::weights) return add_weights_gradient<PlanarWeightsGradient>(plan, problem);
  add_exactly(plan, problem, [&](Plan& branch) { add_passes(branch, problem); });
}

}  // namespace fuseprim::impl::cpu::convolution
