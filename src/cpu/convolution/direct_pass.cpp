#include "cpu/convolution/direct_pass.hpp"

#include <cstring>

#include "cpu/convolution/cost.hpp"
#include "cpu/expression/tail.hpp"
#include "cpu/runtime/indexing.hpp"

namespace fuseprim::impl::cpu::convolution {
namespace {

// These three stay in the second-level cache together.
constexpr int64_t kWindowsBytes = 384 * 1024;
constexpr int64_t kWeightsBytes = 320 * 1024;
constexpr int64_t kSumsBytes = 128 * 1024;
constexpr int64_t kPackedBytes = 128 * 1024;  // of weights that a task packs at once
constexpr int64_t kMostPositions = 512;
// Weights from beyond that cache need this many positions to pay for the wait, even if the windows crowd it.
constexpr int64_t kPayingPositions = 256;
constexpr int64_t kLargestWindowsBytes = 800 * 1024;
constexpr int64_t kFewestPositions = 2 * kProductRows;
constexpr int64_t kTasksPerThread = 4;

// The share of one task.
struct Division {
  int64_t positions;
  int64_t lanes;
};

Division divide_work(const ConvolutionProblem& problem, const Method& method, int64_t unit, int team,
                     bool packs) {
  Division division{kMostPositions, round_up(method.lanes, unit)};
  // A few long runs are faster to transpose than many short ones.
  if (method.side_by_side() && std::abs(problem.input.strides[kGroupAxis]) > problem.input_channels)
    division.lanes = unit;
  // Tasks that pack would do it again for each box.
  const int64_t wanted = team == 1 || packs ? team : team * kTasksPerThread;
  const bool has_distant_weights =
      !method.side_by_side() &&
      problem.weights_dims().product() / problem.groups > (kWindowsBytes + kWeightsBytes) / method.size;
  for (;;) {
    const Boxes boxes(problem, division.positions);
    const int64_t positions = boxes.sizes().product();
    const Windows windows = Windows::for_lanes(problem, method, boxes, division.lanes, true);
    const int64_t read = std::max(
        windows.buffer_bytes(), method.side_by_side() ? 0 : positions * problem.input_channels * method.size);
    const int64_t room =
        has_distant_weights && positions <= kPayingPositions ? kLargestWindowsBytes : kWindowsBytes;
    const int64_t tasks =
        boxes.count() * ceil_div(method.lanes, division.lanes) * (method.side_by_side() ? 1 : method.outer);
    if (read <= room && tasks >= wanted) return division;
    // More boxes read the weights more often, and more ranges of lanes the windows, unless those are apart
    // too.
    const bool halves_lanes =
        division.lanes > unit &&
        (method.side_by_side() ? windows.is_copied() || positions <= kFewestPositions
                               : read <= room && (packs || positions <= kFewestPositions ||
                                                  division.lanes * problem.taps() >= 2 * positions));
    if (halves_lanes) {
      division.lanes = round_up(ceil_div(division.lanes, 2), unit);
    } else if (positions > kFewestPositions) {
      division.positions = positions * 2 / 3;
    } else {
      return division;
    }
  }
}

// Each task fetches the windows of a box, and goes through its lanes in strips whose weights stay in the
// cache.
class DirectPass {
 public:
  DirectPass(Plan& plan, const ConvolutionProblem& problem, const Method& method, const Panels& panels)
      : method_(method),
        panels_(panels),
        threads_(threads_of(plan)),
        team_(threads_.planned_for(work_of(problem))),
        unit_(panels.width >= method.lanes && !panels.plain_term_stride ? method.kernel.tile_lanes
                                                                        : panels.width),
        division_(divide_work(problem, method, unit_, team_, panels.plain_term_stride.has_value())),
        boxes_(problem, division_.positions),
        windows_(Windows::for_lanes(problem, method, boxes_, division_.lanes, true), method),
        rows_(boxes_.offsets(windows_.position_strides())),
        ranges_(ceil_div(method.lanes, division_.lanes)) {
    list_terms(problem);
    const auto terms = std::ssize(terms_);
    const auto positions = std::ssize(rows_);
    reads_one_matrix_ = !windows_.is_copied() && problem.taps() == 1 && positions > 1 &&
                        windows_.channel_stride() == 1 && rows_[1] == terms;
    const bool packs = panels.plain_term_stride.has_value();
    const int64_t cached_depth = (packs ? kPackedBytes : kWeightsBytes) / (unit_ * method.size);
    depth_ = even_piece(terms, method.accumulator == fuseprim_s32 ? method.most_terms : cached_depth);
    if (packs) {
      for (int64_t term = 0; term < terms; ++term) terms_[term].operand = term % depth_ * unit_;
      packer_.emplace(
          BlockReader::Source{panels.view.type, *panels.plain_term_stride, panels.view.strides[1]},
          TileShape{depth_, std::min(unit_, method.lanes)}, method.domain, unit_);
    }

    const Map epilogue = permuted(problem.epilogue, method.order());
    if (method.accumulator == fuseprim_f32)
      tail_ = TailPlan::match(epilogue, 4, std::bind_front(&Boxes::offsets, &boxes_));
    const bool keeps_sums = !tail_ || depth_ < terms;
    int64_t widest = packs ? unit_ : kWeightsBytes / (depth_ * method.size);
    if (keeps_sums) widest = std::min(widest, kSumsBytes / (positions * method.size));
    strip_ = even_piece(division_.lanes, widest / unit_ * unit_, unit_);
    const int64_t lanes = std::min(strip_, method.lanes);
    const int64_t pitch = round_up(lanes, method.kernel.vector_lanes);
    sum_rows_ = list_offsets({positions}, {pitch});
    if (!tail_) {
      const View sums = method.sums(kBlockSlot, 0, method.strip_strides(boxes_.sizes(), pitch));
      const auto sizes_with = [&](int64_t count) { return method.strip(boxes_.at(0), 0, {0, count}).sizes; };
      finisher_.emplace(plan, problem.epilogue.reading(sums), sizes_with(lanes), sizes_with(division_.lanes));
    }

    ScratchpadLayout own;
    own.reserve(windows_.buffer_bytes());
    sums_offset_ = own.reserve(keeps_sums ? positions * pitch * method.size : 0);
    panel_offset_ = own.reserve(packs ? depth_ * unit_ * method.size : 0);
    tail_offset_ = own.reserve(tail_ ? TailPlan::buffer_bytes(lanes) : 0);
    skipped_offset_ = own.reserve(windows_.skips() ? positions * size_of(fuseprim_s64) : 0);
    thread_bytes_ = own.size();
    team_ = static_cast<int>(std::min<int64_t>(team_, tasks()));
    threads_offset_ = plan.scratchpad().reserve(team_ * thread_bytes_);
  }

  std::string description() const {
    return text("direct sums in ", method_.domain, " along ", method_.side_by_side() ? "groups" : "channels",
                ", ", windows_.is_copied() ? "copied" : "in place", " boxes of ", boxes_.sizes(),
                packer_ ? ", packing the weights" : "", ", with the epilogue", tail_ ? " in registers" : "");
  }

  void add_merges(Plan& plan) const {
    if (finisher_) finisher_->partials().add_merges(plan);
  }

  void run(Slots slots) const {
    threads_.deal(team_, tasks(), [&](int thread, int64_t task) {
      char* const own = scratchpad_at(slots, threads_offset_ + thread * thread_bytes_);
      const int64_t groups = method_.side_by_side() ? 1 : method_.outer;
      // Neighbouring tasks share their weights if those are the larger part, and their positions otherwise.
      const bool is_by_range = ranges_ > 1 && !method_.side_by_side();
      const int64_t range = is_by_range ? task / (boxes_.count() * groups) : task % ranges_;
      const int64_t rest = is_by_range ? task % (boxes_.count() * groups) : task / ranges_;
      run_task(slots, boxes_.at(rest / groups), rest % groups, range * division_.lanes, own);
    });
  }

 private:
  int64_t tasks() const { return boxes_.count() * ranges_ * (method_.side_by_side() ? 1 : method_.outer); }

  // In the order in which the weights lie.
  void list_terms(const ConvolutionProblem& problem) {
    const Dims dims{problem.input_channels, problem.axes[0].kernel, problem.axes[1].kernel,
                    problem.axes[2].kernel};
    const Dims strides(panels_.view.strides.begin() + kChannelAxis, panels_.view.strides.end());
    const Dims order = order_in_memory(strides);
    const Dims sizes = permuted(dims, order);
    const std::vector<int64_t> data = windows_.term_offsets(order);
    const std::vector<int64_t> operands = list_offsets(sizes, permuted(strides, order));
    terms_.resize(data.size());
    for (size_t term = 0; term < data.size(); ++term) terms_[term] = {data[term], operands[term]};
    for (int64_t term = 0; windows_.skips() && term < std::ssize(terms_); ++term) {
      const Dims index = index_at(term, sizes);
      std::array<int64_t, 3>& tap = taps_.emplace_back();
      for (int axis = 0; axis < order.size(); ++axis) {
        if (order[axis] != 0) tap[order[axis] - 1] = index[axis];
      }
    }
  }

  void run_task(Slots slots, const Box& box, int64_t group, int64_t first_lane, char* own) const {
    const bool side_by_side = method_.side_by_side();
    const int64_t end_lane = std::min(first_lane + division_.lanes, method_.lanes);
    const Range groups = side_by_side ? Range{first_lane, end_lane - first_lane} : Range{group, 1};
    const char* const data = windows_.fetch(slots, with_channels(box, groups, {0, windows_.channels()}), own);
    GatheredProduct product{.rows = rows_.data(),
                            .row_count = box.sizes.product(),
                            .panel_width = panels_.width,
                            .panel_stride = panels_.stride,
                            .sums = own + sums_offset_,
                            .sum_rows = sum_rows_.data()};
    if (windows_.skips()) {
      auto* const skipped = reinterpret_cast<uint64_t*>(own + skipped_offset_);
      windows_.find_skipped(box, taps_, skipped);
      product.skipped = skipped;
    }
    for (int64_t lane = first_lane; lane < end_lane; lane += strip_) {
      product.lanes = std::min(strip_, end_lane - lane);
      product.data = data + (side_by_side ? (lane - first_lane) * method_.size : 0);
      for (int64_t outer = group; outer < (side_by_side ? method_.outer : group + 1); ++outer)
        run_strip(slots, product, box, outer, lane, own);
    }
  }

  void run_strip(Slots slots, GatheredProduct product, const Box& box, int64_t outer, int64_t lane,
                 char* own) const {
    const View& weights = panels_.view;
    const int64_t offset =
        outer * weights.strides[method_.side_by_side() ? 1 : 0] +
        (packer_ ? lane * weights.strides[1] : lane / panels_.width * panels_.stride + lane % panels_.width);
    const char* const operand = weights.address(slots) + offset * size_of(weights.type);
    char* const panel = own + panel_offset_;
    product.operand = packer_ ? panel : operand;
    // Stale subnormals in unused lanes would slow the kernel down.
    if (packer_ && product.lanes < unit_) std::memset(panel, 0, depth_ * unit_ * method_.size);
    Tail tail;
    for (int64_t first = 0; first < std::ssize(terms_); first += depth_) {
      product.terms = &terms_[first];
      product.term_count = std::min(depth_, std::ssize(terms_) - first);
      product.accumulate = first != 0;
      if (reads_one_matrix_) product.fetched_ahead = kProductRows * (std::ssize(terms_) + first);
      if (packer_) {
        packer_->run(operand + first * panels_.plain_term_stride.value_or(0) * size_of(weights.type),
                     {product.term_count, product.lanes}, panel);
      }
      if (tail_ && first + depth_ >= std::ssize(terms_)) {
        tail = tail_->at(slots, {outer, box.origin[0], box.origin[1], box.origin[2], box.origin[3], lane},
                         product.lanes, own + tail_offset_);
        product.tail = &tail;
      }
      method_.kernel.multiply(product);
    }
    if (finisher_)
      finisher_->run(slots, method_.strip(box, outer, {lane, product.lanes}), own + sums_offset_);
  }

  Method method_;
  Panels panels_;
  Threads threads_;
  int team_;
  int64_t unit_;  // of lanes
  Division division_;
  Boxes boxes_;
  WindowReader windows_;
  std::vector<int64_t> rows_;
  int64_t ranges_;
  std::vector<int64_t> sum_rows_;
  std::vector<Term> terms_;
  std::vector<std::array<int64_t, 3>> taps_;
  bool reads_one_matrix_ = false;  // in place, so each tile's rows come from memory
  int64_t depth_ = 0;              // terms per kernel call
  int64_t strip_ = 0;              // lanes per kernel call
  std::optional<BlockReader> packer_;
  std::optional<TailPlan> tail_;
  std::optional<BoxMap> finisher_;

  int64_t sums_offset_ = 0;  // within a thread's part of the scratchpad, which starts with the windows
  int64_t panel_offset_ = 0;
  int64_t tail_offset_ = 0;
  int64_t skipped_offset_ = 0;
  int64_t thread_bytes_ = 0;
  int64_t threads_offset_ = 0;
};

}  // namespace

double lanes_cycles(const ConvolutionProblem& problem, const Method& method, const Boxes& boxes,
                    int64_t lanes, bool may_stay, const View* mapped, double multiplying) {
  const auto outer = static_cast<double>(method.outer);
  const double fetching = kTaskCycles + Windows::for_lanes(problem, method, boxes, lanes, may_stay).cycles();
  const Dims buffer = method.strip_strides(boxes.sizes(), round_up(lanes, method.kernel.vector_lanes));
  const double mapping = mapped == nullptr ? 0
                                           : BoxMap::cycles(method.strip(boxes.at(0), 0, {0, lanes}).sizes,
                                                            buffer, mapped->strides);
  return boxes.equivalent_count() * static_cast<double>(method.lanes) / static_cast<double>(lanes) *
         (fetching * (method.side_by_side() ? 1 : outer) + (multiplying + mapping) * outer);
}

double direct_pass_cycles(const ConvolutionProblem& problem, const Method& method) {
  const Division division = divide_work(problem, method, method.kernel.tile_lanes, 1, false);
  const Boxes boxes(problem, division.positions);
  const int64_t lanes = std::min(division.lanes, method.lanes);
  const View& dst = problem.epilogue.dst();
  const bool has_tail =
      dst.type == fuseprim_f32 && std::abs(permuted(dst.strides, method.order()).back()) <= 1;
  return kPassCycles + lanes_cycles(problem, method, boxes, lanes, true, has_tail ? nullptr : &dst,
                                    product_cycles(method, boxes.sizes().product(), lanes,
                                                   problem.input_channels * problem.taps()));
}

void add_direct_pass(Plan& plan, const ConvolutionProblem& problem, const Method& method,
                     const Panels& panels) {
  const auto pass = std::make_shared<const DirectPass>(plan, problem, method, panels);
  plan.add(pass->description(), pass);
  pass->add_merges(plan);
}

}  // namespace fuseprim::impl::cpu::convolution
