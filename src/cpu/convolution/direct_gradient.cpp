#include <cstring>
#include <numeric>

#include "cpu/convolution/cost.hpp"
#include "cpu/convolution/direct_pass.hpp"
#include "cpu/convolution/weights.hpp"
#include "cpu/convolution/weights_gradient.hpp"
#include "cpu/runtime/indexing.hpp"

namespace fuseprim::impl::cpu::convolution {
namespace {

constexpr int64_t kWindowsBytes = 384 * 1024;
constexpr int64_t kMostPositions = 256;
constexpr int64_t kFewestPositions = 32;
constexpr int64_t kFewChannels = 32;
const Dims kRowOrder{1, 2, 3, 0};  // of [channel, spatial...]

int64_t panel_width(const Method& method) {
  return std::min(method.kernel.tile_lanes, round_up(method.lanes, method.kernel.vector_lanes));
}

// Each tile goes through all positions of a box. Far apart, they would compete for the same cache sets.
bool may_stay(const ConvolutionProblem& problem) {
  return !has_padding(problem) && problem.groups * problem.input_channels <= kFewChannels;
}

int64_t fitting_positions(const ConvolutionProblem& problem, const Method& method, int64_t groups, int team) {
  for (int64_t most = kMostPositions;; most /= 2) {
    const Boxes boxes(problem, most);
    const bool fits =
        Windows::for_lanes(problem, method, boxes, groups, may_stay(problem)).buffer_bytes() <= kWindowsBytes;
    const bool is_shared =
        boxes.count() * method.outer * ceil_div(method.lanes, method.kernel.tile_lanes) >= team;
    if ((fits && is_shared) || most <= kFewestPositions) return most;
  }
}

// The forward kernels, with the weights of one output channel as their rows and the positions of a box as
// their terms. Each task adds up a slice of the boxes for a range of lanes.
class DirectGradient {
 public:
  DirectGradient(Plan& plan, const ConvolutionProblem& problem)
      : method_(Method::direct(problem)),
        threads_(threads_of(plan)),
        team_(threads_.planned_for(work_of(problem))),
        width_(panel_width(method_)),
        panels_(ceil_div(method_.lanes, width_)),
        boxes_(problem, fitting_positions(problem, method_, width_, team_)),
        windows_(Windows::for_lanes(problem, method_, boxes_, width_, may_stay(problem)), method_),
        gradient_(
            method_.converting(problem.output_dims(), problem.output,
                               method_.sums(kBlockSlot, 0, method_.strip_strides(boxes_.sizes(), width_))),
            method_.strip(boxes_.at(0), 0, {0, std::min(width_, method_.lanes)}).sizes),
        rows_(windows_.term_offsets(kRowOrder)),
        slices_(divide(plan, problem)) {
    for (const int64_t offset : boxes_.offsets(windows_.position_strides()))
      terms_.push_back({offset, std::ssize(terms_) * width_});
    // Neighbouring rows read neighbouring channels, but their sums lie in the order of dst.
    const Dims dims = permuted(problem.weights_dims(), {2, 3, 4, 5});
    row_strides_ =
        strides_in_order(dims, order_in_memory(permuted(problem.epilogue.dst().strides, {2, 3, 4, 5})));
    for (int64_t& stride : row_strides_) stride *= width_;
    sum_rows_ = list_offsets(permuted(dims, kRowOrder), permuted(row_strides_, kRowOrder));
    team_ = static_cast<int>(std::min<int64_t>(team_, tasks()));

    ScratchpadLayout own;
    own.reserve(windows_.buffer_bytes());
    gradient_offset_ = own.reserve(std::ssize(terms_) * width_ * method_.size);
    thread_bytes_ = own.size();
    threads_offset_ = plan.scratchpad().reserve(team_ * thread_bytes_);
  }

  std::string description() const {
    return text("direct sums in ", method_.domain, " along ", method_.side_by_side() ? "groups" : "channels",
                ", boxes of ", boxes_.sizes(), slices_.description());
  }

  // The maps that take the finished sums through the epilogue.
  std::vector<Map> finishing(const Map& epilogue) const {
    BlockedLayout layout{.dims = epilogue.dims, .blocks = {{method_.side_by_side() ? 0 : 1, width_}}};
    const Dims leading{panels_ * panel_elements(), panel_elements()};
    layout.strides = joined(method_.side_by_side() ? Dims{leading[1], leading[0]} : leading, row_strides_);
    const View sums = slices_.totals(layout.strides);
    return layout.parts_of(epilogue.reading(sums), sums);
  }

  void run(Slots slots) const {
    const int64_t per_slice = tasks() / slices_.count();
    threads_.deal(team_, tasks(), [&](int thread, int64_t task) {
      run_task(slots, task / per_slice, task % per_slice / ranges_, task % ranges_,
               scratchpad_at(slots, threads_offset_ + thread * thread_bytes_));
    });
    slices_.add_up(slots, threads_);
  }

 private:
  int64_t groups_apart() const { return method_.side_by_side() ? 1 : method_.outer; }
  int64_t tasks() const { return slices_.count() * ranges_ * groups_apart(); }
  int64_t panel_elements() const { return std::ssize(rows_) * width_; }

  // As few tasks as give every thread the same number, since each copies its own windows.
  Slices divide(Plan& plan, const ConvolutionProblem& problem) {
    const int64_t elements = method_.outer * panels_ * panel_elements();
    const int64_t most = std::min(boxes_.count(), Slices::most(method_, elements));
    const int64_t groups = groups_apart();
    // Planes stream best one panel at a time, and dense groups all together.
    const bool has_planes =
        method_.side_by_side() && std::abs(problem.input.strides[kGroupAxis]) > problem.input_channels;
    ranges_ = has_planes ? panels_ : std::gcd(panels_, team_ / std::gcd<int64_t>(team_, groups));
    int64_t slices = team_ / std::gcd<int64_t>(team_, groups * ranges_);
    if (slices > most) {
      ranges_ = panels_;
      slices = std::min(most, ceil_div(team_, groups * ranges_));
    }
    return {plan, method_, elements, slices};
  }

  void run_task(Slots slots, int64_t slice, int64_t group, int64_t range, char* own) const {
    const bool side_by_side = method_.side_by_side();
    const int64_t first_panel = range * panels_ / ranges_;
    const Range boxes = slices_.share_of(slice, boxes_.count());
    const auto lanes_of = [&](int64_t panel) { return range_at(panel, width_, method_.lanes); };

    // Stale subnormals in unused lanes would slow the kernel down.
    if (method_.lanes % width_ != 0) std::memset(own, 0, thread_bytes_);
    GatheredProduct product{.rows = rows_.data(),
                            .row_count = std::ssize(rows_),
                            .terms = terms_.data(),
                            .operand = own + gradient_offset_,
                            .panel_width = width_,
                            .sum_rows = sum_rows_.data()};
    for (int64_t index = 0; index < boxes.count; ++index) {
      const Box box = boxes_.at(boxes.first + index);

      product.term_count = box.sizes.product();
      product.accumulate = index != 0;
      for (int64_t panel = first_panel; panel < (range + 1) * panels_ / ranges_; ++panel) {
        if (side_by_side || panel == first_panel) {
          const Range groups = side_by_side ? lanes_of(panel) : Range{group, 1};
          product.data = windows_.fetch(slots, with_channels(box, groups, {0, windows_.channels()}), own);
        }
        product.lanes = lanes_of(panel).count;
        for (int64_t outer = group; outer < (side_by_side ? method_.outer : group + 1); ++outer) {
          product.sums = slices_.at(slots, slice, (outer * panels_ + panel) * panel_elements());
          gradient_.run(slots, method_.strip(box, outer, lanes_of(panel)), own + gradient_offset_);
          method_.kernel.multiply(product);
        }
      }
    }
  }

  Method method_;
  Threads threads_;
  int team_;
  int64_t width_;  // of a panel
  int64_t panels_;
  Boxes boxes_;
  WindowReader windows_;
  BoxMap gradient_;
  std::vector<int64_t> rows_;
  int64_t ranges_ = 1;
  Slices slices_;  // each is [outer, panel, row, lane]
  std::vector<Term> terms_;
  std::vector<int64_t> sum_rows_;
  Dims row_strides_;  // of the sums, as [channel, spatial...]

  int64_t gradient_offset_ = 0;  // within a thread's part of the scratchpad, which starts with the windows
  int64_t thread_bytes_ = 0;
  int64_t threads_offset_ = 0;
};

}  // namespace

double direct_gradient_cycles(const ConvolutionProblem& problem) {
  const Method method = Method::direct(problem);
  const Boxes boxes(problem, fitting_positions(problem, method, panel_width(method), 1));
  const int64_t lanes = method.side_by_side() ? std::min(panel_width(method), method.lanes) : method.lanes;
  return kPassCycles + copy_cycles(problem.weights_dims(), true) +
         lanes_cycles(
             problem, method, boxes, lanes, may_stay(problem), &problem.output,
             product_cycles(method, problem.input_channels * problem.taps(), lanes, boxes.sizes().product()));
}

void add_direct_gradient(Plan& plan, const ConvolutionProblem& problem) {
  add_weights_gradient<DirectGradient>(plan, problem);
}

}  // namespace fuseprim::impl::cpu::convolution
