#include <cstring>

#include "cpu/convolution/candidates.hpp"
#include "cpu/convolution/cost.hpp"
#include "cpu/convolution/parts.hpp"
#include "cpu/convolution/windows.hpp"
#include "cpu/runtime/indexing.hpp"

// An unknown input as a product and col2im. Each position of the output is multiplied by the weights of all
// taps and input channels, and the products are added where they fall.
namespace fuseprim::impl::cpu::convolution {
namespace {

constexpr int64_t kPanel = 64;
constexpr int64_t kStripRows = 8 * kProductRows;  // whose products stay in the first-level cache
constexpr int64_t kMostDepth = 640;
constexpr int64_t kChunkBytes = 384 * 1024;
constexpr int64_t kMostChunkPositions = 1024;
constexpr int64_t kCachedSumsBytes = 256 * 1024;
constexpr int64_t kMostSumsBytes = 16 * kCachedSumsBytes;
constexpr double kMostBufferBytes = 0x1p26;
constexpr int64_t kFewestChannels = 8;

// Orders of [channel, spatial...] in the lanes of the product. The sums have their channels at the same end.
const Dims kChannelsOuter{0, 1, 2, 3};
const Dims kChannelsInner{1, 2, 3, 0};

// The outputs from which some of these taps reach some of these inputs.
Range reaching(const ConvolutionAxis& axis, Range inputs, Range taps) {
  const auto before = [&](int64_t input, int64_t tap) {
    const int64_t distance = std::max<int64_t>(input + axis.padding - tap * axis.dilation, 0);
    return std::min(axis.output, ceil_div(distance, axis.stride));
  };
  const int64_t first = before(inputs.first, taps.first + taps.count - 1);
  return {first, before(inputs.first + inputs.count, taps.first) - first};
}

// The output as the input of a 1x1 convolution, whose windows are then its positions.
ConvolutionProblem reading_output(ConvolutionProblem problem) {
  problem.input = problem.output;
  problem.input_channels = problem.output_channels;
  for (ConvolutionAxis& axis : problem.axes) axis = {.input = axis.output, .output = axis.output};
  return problem;
}

// A task owns a box of the result in some channels. Its sums have margins for the products that fall outside.
struct Tiling {
  Tiling(const ConvolutionProblem& problem, const Method& method, const Dims& order, int64_t channels,
         int64_t positions)
      : order(order),
        channels(channels),
        boxes(positions_of(problem.input_dims()), positions),
        margins{0},
        extents{boxes.sizes()[0]},
        sources(extents) {
    for (int index = 0; index < 3; ++index) {
      const ConvolutionAxis& axis = problem.axes[index];
      const int64_t size = boxes.sizes()[1 + index];
      const auto margin = [&](int64_t padding) {
        return size == axis.input ? std::clamp<int64_t>(padding, 0, axis.reach() - 1) : axis.reach() - 1;
      };
      margins.push_back(margin(axis.padding));
      extents.push_back(margins.back() + size + margin(axis.end_padding()));
      sources.push_back(std::min(axis.output, ceil_div(size + axis.reach() - 1, axis.stride)));
    }
    sums_bytes = static_cast<double>(channels * method.size);
    for (const int64_t extent : extents) sums_bytes *= static_cast<double>(extent);
    tasks = boxes.count() * problem.groups * (problem.input_channels / channels);
  }

  Dims sum_strides() const {
    const Dims dims = with_channels(extents, 1, channels);
    return strides_in_order(dims, order == kChannelsInner ? kChannelsLast : Dims{1, 2, 0, 3, 4, 5});
  }
  Boxes chunks(const ConvolutionProblem& problem, const Method& method) const {
    return {sources, std::clamp(kChunkBytes / (problem.output_channels * method.size), kStripRows,
                                kMostChunkPositions)};
  }
  Dims lane_dims(const ConvolutionProblem& problem) const {
    return {channels, problem.axes[0].kernel, problem.axes[1].kernel, problem.axes[2].kernel};
  }
  // Whether the weights of one output channel are a dense row of lanes.
  bool reads(const ConvolutionProblem& problem) const {
    const Dims dims = lane_dims(problem);
    const Dims wanted = strides_in_order(dims, order);
    for (int axis = 0; axis < dims.size(); ++axis) {
      if (dims[axis] != 1 && problem.weights.strides[kChannelAxis + axis] != wanted[axis]) return false;
    }
    return true;
  }

  Dims order;
  int64_t channels;  // divides those of a group
  Boxes boxes;
  Dims margins;  // before a box, as [batch, spatial...] like the next two
  Dims extents;
  Dims sources;  // the most outputs that reach a box
  double sums_bytes;
  int64_t tasks;
};

double cycles_of(const ConvolutionProblem& problem, const Method& method, const Tiling& tiling, int team) {
  if (tiling.sums_bytes > kMostBufferBytes) return kNeverFastest;
  const Dims lane_dims = tiling.lane_dims(problem);
  const Dims lane_strides = strides_in_order(lane_dims, tiling.order);
  const int64_t lanes = lane_dims.product();
  const int64_t terms = problem.output_channels;
  const Boxes chunks = tiling.chunks(problem, method);

  // A panel that keeps to one tap of an axis only takes the outputs from which that tap reaches the box.
  auto rows = static_cast<double>(tiling.sources.product());
  for (int index = 0; index < 3; ++index) {
    const ConvolutionAxis& axis = problem.axes[index];
    const int64_t size = tiling.boxes.sizes()[1 + index];
    const int64_t taps =
        std::min(axis.kernel, ceil_div(kPanel, std::max<int64_t>(lane_strides[1 + index], 1)));
    const Range quarter = reaching(axis, {(axis.input - size) / 2, size}, {(axis.kernel - taps) / 4, taps});
    rows *= static_cast<double>(std::max<int64_t>(quarter.count, 1)) /
            static_cast<double>(tiling.sources[1 + index]);
  }
  const int64_t width = std::min(lanes, kPanel);
  const int64_t run = std::min(width, (tiling.order == kChannelsInner ? tiling.channels : 1) *
                                          (problem.axes[2].dilation == 1 ? problem.axes[2].kernel : 1));
  const double adding =
      static_cast<double>(ceil_div(terms, kMostDepth)) * static_cast<double>(lanes) *
      (6 / static_cast<double>(run) + 1.5 / static_cast<double>(method.kernel.vector_lanes));
  const double packing = static_cast<double>(lanes) / static_cast<double>(width) *
                         (block_cycles({terms, width}, 1, lanes, 1) + 300);
  const Windows windows(reading_output(problem), method, with_channels(chunks.sizes(), 1, terms), true);
  const double task = rows * (product_cycles(method, kProductRows, lanes, terms) / kProductRows + adding) +
                      static_cast<double>(chunks.count()) * packing +
                      chunks.equivalent_count() * windows.cycles() +
                      clearing_cycles(static_cast<int64_t>(tiling.sums_bytes)) *
                          (tiling.sums_bytes > 2 * kCachedSumsBytes ? 4 : 1) +
                      BoxMap::cycles(with_channels(tiling.boxes.sizes(), 1, tiling.channels),
                                     tiling.sum_strides(), problem.epilogue.dst().strides);
  return kPassCycles + (tiling.reads(problem) ? 0 : copy_cycles(problem.weights_dims(), true)) +
         task * static_cast<double>(round_up(tiling.tasks, team)) * tiling.boxes.equivalent_count() /
             static_cast<double>(tiling.boxes.count());
}

std::pair<Tiling, double> choose_tiling(const ConvolutionProblem& problem, const Method& method, int team) {
  std::optional<std::pair<Tiling, double>> best;
  const auto consider = [&](const Tiling& tiling) {
    const double cycles = cycles_of(problem, method, tiling, team);
    if (!best || cycles < best->second) best.emplace(tiling, cycles);
  };
  const int64_t positions = positions_of(problem.input_dims()).product();
  for (const Dims& order : {kChannelsInner, kChannelsOuter}) {
    for (int64_t channels = problem.input_channels;; channels /= 2) {
      const int64_t sharers = ceil_div(team, problem.groups * (problem.input_channels / channels));
      const int64_t share = ceil_div(positions, sharers);
      // Larger boxes multiply fewer outputs twice.
      for (int64_t bytes = kCachedSumsBytes; bytes <= kMostSumsBytes; bytes *= 4) {
        const int64_t fitting = bytes / (channels * method.size);
        consider({problem, method, order, channels, std::min(fitting, share)});
        if (fitting >= share) break;
      }
      const bool is_small = sharers == 1 && positions * channels * method.size <= kCachedSumsBytes;
      if (is_small || channels % 2 != 0 || channels * problem.taps() <= 4 * kPanel ||
          channels <= kFewestChannels)
        break;
    }
  }
  return best.value();  // NOLINT(bugprone-unchecked-optional-access)
}

// Over [group, range of channels, output channel], with the lanes dense from there.
View add_weights(Plan& plan, const ConvolutionProblem& problem, const Tiling& tiling) {
  View weights = problem.weights;
  weights.strides.insert(1, weights.strides[kChannelAxis] * tiling.channels);
  if (tiling.reads(problem)) return weights;
  const Dims dims =
      joined({problem.groups, problem.input_channels / tiling.channels, problem.output_channels},
             tiling.lane_dims(problem));
  Dims order{0, 1, 2};
  for (const int64_t axis : tiling.order) order.push_back(3 + axis);
  const View copy = plan.scratchpad().reserve(dims, weights.type, order);
  add_maps(plan, "reorder the weights", {conversion(dims, weights, copy)});
  return copy;
}

// A task goes through the outputs that reach its box in chunks, and through the lanes in panels. That fixes
// the order of each sum.
class Col2im {
 public:
  Col2im(Plan& plan, const ConvolutionProblem& problem, const Method& method)
      : axes_(problem.axes),
        method_(method),
        threads_(threads_of(plan)),
        team_(threads_.planned_for(work_of(problem))),
        tiling_(choose_tiling(problem, method, team_).first),
        ranges_(problem.input_channels / tiling_.channels),
        summed_(problem.output_channels),
        depth_(even_piece(summed_, std::min(kMostDepth, method.most_terms))),
        lane_dims_(permuted(tiling_.lane_dims(problem), tiling_.order)),
        width_(std::min(kPanel, round_up(lane_dims_.product(), method.kernel.vector_lanes))),
        chunks_(tiling_.chunks(problem, method)),
        windows_({reading_output(problem), method, with_channels(chunks_.sizes(), 1, summed_), true}, method),
        weights_(add_weights(plan, problem, tiling_)),
        zero_point_(problem.weights.zero_point),
        packer_({weights_.type, weights_.strides[2], 1, zero_point_.has_value()},
                {depth_, std::min(width_, lane_dims_.product())}, method.domain, width_),
        sum_strides_(tiling_.sum_strides()),
        finisher_(plan, problem.epilogue.reading(method.sums(kBlockSlot, 0, sum_strides_)), box_sizes(),
                  box_sizes()),
        product_rows_(list_offsets({kStripRows}, {width_})) {
    for (int64_t term = 0; term < depth_; ++term)
      terms_.push_back({term * windows_.channel_stride(), term * width_});
    ScratchpadLayout own;
    own.reserve(windows_.buffer_bytes());
    sums_offset_ = own.reserve(static_cast<int64_t>(tiling_.sums_bytes));
    panel_offset_ = own.reserve(depth_ * width_ * method.size);
    products_offset_ = own.reserve(kStripRows * width_ * method.size);
    rows_offset_ = own.reserve(2 * chunks_.sizes().product() * size_of(fuseprim_s64));
    thread_bytes_ = own.size();
    team_ = static_cast<int>(std::min<int64_t>(team_, tiling_.tasks));
    threads_offset_ = plan.scratchpad().reserve(team_ * thread_bytes_);
  }

  std::string description() const {
    return text("products in ", method_.domain, " and col2im with channels ",
                tiling_.order == kChannelsInner ? "last" : "first", ", boxes of ", tiling_.boxes.sizes(),
                " by ", tiling_.channels, " channels, with the epilogue");
  }

  void add_merges(Plan& plan) const { finisher_.partials().add_merges(plan); }

  void run(Slots slots) const {
    threads_.deal(team_, tiling_.tasks, [&](int thread, int64_t task) {
      const int64_t per_box = tiling_.tasks / tiling_.boxes.count();
      run_task(slots, {.box = tiling_.boxes.at(task / per_box),
                       .group = task % per_box / ranges_,
                       .range = task % ranges_,
                       .own = scratchpad_at(slots, threads_offset_ + thread * thread_bytes_)});
    });
  }

 private:
  struct Task {
    Box box;
    int64_t group;
    int64_t range;
    char* own;
  };

  struct Panel {
    Range lanes;
    std::array<Run, kPanel> runs;
    int64_t run_count = 0;
    std::array<Range, 3> taps;  // bound those of its lanes
  };

  Dims box_sizes() const { return with_channels(tiling_.boxes.sizes(), 1, tiling_.channels); }

  Panel panel_at(int64_t lane) const {
    Panel panel;
    panel.lanes = {lane, std::min(width_, lane_dims_.product() - lane)};
    Dims steps{sum_strides_[kChannelAxis]};
    for (int index = 0; index < 3; ++index)
      steps.push_back(sum_strides_[kSpatialAxis + index] * axes_[index].dilation);
    steps = permuted(steps, tiling_.order);
    Dims index = index_at(lane, lane_dims_);
    const Dims first = index;
    const Dims last = index_at(lane + panel.lanes.count - 1, lane_dims_);
    for (int64_t done = 0; done < panel.lanes.count; advance(index, lane_dims_)) {
      const int64_t target = offset_at(index, steps);
      const int64_t length =
          steps.back() == 1 ? std::min(lane_dims_.back() - index.back(), panel.lanes.count - done) : 1;
      Run* const previous = panel.run_count == 0 ? nullptr : &panel.runs[panel.run_count - 1];
      if (previous != nullptr && previous->target + previous->length == target) {
        previous->length += length;
      } else {
        panel.runs[panel.run_count++] = {target, length};
      }
      done += length;
      index.back() += length - 1;
    }
    bool has_wrapped = false;
    for (int place = 0; place < lane_dims_.size(); ++place) {
      if (const int64_t axis = tiling_.order[place]; axis != 0) {
        panel.taps[axis - 1] =
            has_wrapped ? Range{0, lane_dims_[place]} : Range{first[place], last[place] - first[place] + 1};
      }
      has_wrapped = has_wrapped || first[place] != last[place];
    }
    return panel;
  }

  // The part of `outputs` from which some of `taps` reach the box.
  Box sources_of(const Box& box, const std::array<Range, 3>& taps, Box outputs) const {
    for (int axis = 1; axis < box.sizes.size(); ++axis) {
      const auto [first, count] =
          reaching(axes_[axis - 1], {box.origin[axis], box.sizes[axis]}, taps[axis - 1]);
      const int64_t end = std::min(first + count, outputs.origin[axis] + outputs.sizes[axis]);
      outputs.origin[axis] = std::max(first, outputs.origin[axis]);
      outputs.sizes[axis] = std::max<int64_t>(end - outputs.origin[axis], 0);
    }
    return outputs;
  }

  void run_task(Slots slots, const Task& task) const {
    char* const sums = task.own + sums_offset_;
    std::memset(sums, 0, static_cast<size_t>(tiling_.sums_bytes));
    const Box sources =
        sources_of(task.box, {{{0, axes_[0].kernel}, {0, axes_[1].kernel}, {0, axes_[2].kernel}}},
                   {{task.box.origin[0], 0, 0, 0},
                    {task.box.sizes[0], axes_[0].output, axes_[1].output, axes_[2].output}});
    const Boxes chunks = chunks_.within(sources.sizes);
    for (int64_t index = 0; index < chunks.count(); ++index) {
      Box chunk = chunks.at(index);
      for (int axis = 0; axis < chunk.origin.size(); ++axis) chunk.origin[axis] += sources.origin[axis];
      const char* const data =
          windows_.fetch(slots, with_channels(chunk, {task.group, 1}, {0, summed_}), task.own);
      for (int64_t lane = 0; lane < lane_dims_.product(); lane += width_)
        run_panel(slots, task, chunk, data, panel_at(lane));
    }
    finisher_.run(slots,
                  with_channels(task.box, {task.group, 1}, {task.range * tiling_.channels, tiling_.channels}),
                  sums + offset_at(tiling_.margins, positions_of(sum_strides_)) * method_.size);
  }

  void run_panel(Slots slots, const Task& task, const Box& chunk, const char* data,
                 const Panel& panel) const {
    const Box sources = sources_of(task.box, panel.taps, chunk);
    const int64_t count = sources.sizes.product();
    if (count == 0) return;
    // Where each of those outputs is read, and where its first tap falls.
    auto* const rows = reinterpret_cast<int64_t*>(task.own + rows_offset_);
    int64_t* const targets = rows + count;
    int64_t first_row = 0;
    int64_t first_target = 0;
    Dims steps = positions_of(sum_strides_);
    for (int axis = 0; axis < steps.size(); ++axis) {
      const ConvolutionAxis along = axis == 0 ? ConvolutionAxis{} : axes_[axis - 1];
      const int64_t input = sources.origin[axis] * along.stride - along.padding;
      first_row += (sources.origin[axis] - chunk.origin[axis]) * windows_.position_strides()[axis];
      first_target += (input - task.box.origin[axis] + tiling_.margins[axis]) * steps[axis];
      steps[axis] *= along.stride;
    }
    list_offsets(sources.sizes, windows_.position_strides(), first_row, rows);
    list_offsets(sources.sizes, steps, first_target, targets);

    char* const packed = task.own + panel_offset_;
    // Stale subnormals in unused lanes would slow the kernel down.
    if (panel.lanes.count % method_.kernel.vector_lanes != 0)
      std::memset(packed, 0, depth_ * width_ * method_.size);
    GatheredProduct product{.terms = terms_.data(),
                            .operand = packed,
                            .panel_width = width_,
                            .lanes = panel.lanes.count,
                            .sums = task.own + products_offset_,
                            .sum_rows = product_rows_.data()};
    for (int64_t term = 0; term < summed_; term += depth_) {
      product.data = data + term * windows_.channel_stride() * method_.size;
      product.term_count = std::min(depth_, summed_ - term);
      packer_.run(address_at(weights_, slots, {task.group, task.range, term}) +
                      panel.lanes.first * size_of(weights_.type),
                  {product.term_count, product.lanes}, packed,
                  zero_point_ ? zero_point_->address(slots) : nullptr);
      for (int64_t row = 0; row < count; row += kStripRows) {
        product.rows = rows + row;
        product.row_count = std::min(kStripRows, count - row);
        method_.kernel.multiply(product);
        method_.kernel.scatter({product.sums, width_, targets + row, product.row_count, panel.runs.data(),
                                panel.run_count, task.own + sums_offset_});
      }
    }
  }

  std::array<ConvolutionAxis, 3> axes_;
  Method method_;
  Threads threads_;
  int team_;
  Tiling tiling_;
  int64_t ranges_;  // of channels in a group
  int64_t summed_;
  int64_t depth_;  // terms per kernel call
  Dims lane_dims_;
  int64_t width_;  // of a panel
  Boxes chunks_;
  WindowReader windows_;
  View weights_;
  std::optional<View> zero_point_;
  BlockReader packer_;
  Dims sum_strides_;
  BoxMap finisher_;
  std::vector<int64_t> product_rows_;
  std::vector<Term> terms_;

  int64_t sums_offset_ = 0;  // within a thread's part of the scratchpad, which starts with a chunk
  int64_t panel_offset_ = 0;
  int64_t products_offset_ = 0;
  int64_t rows_offset_ = 0;
  int64_t thread_bytes_ = 0;
  int64_t threads_offset_ = 0;
};

}  // namespace

double col2im_cycles(const ConvolutionProblem& problem, Threads threads) {
  if (problem.unknown != Unknown::input || weights_zero_point_varies(problem)) return kNeverFastest;
  return unpacking_cycles(problem) + choose_tiling(with_live_taps(with_plain_weights(problem)),
                                                   {problem, Lanes::channels},
                                                   threads.planned_for(work_of(problem)))
                                         .second;
}

std::optional<Declined> add_col2im(Plan& plan, const ConvolutionProblem& problem, const Modes& /*modes*/) {
  if (problem.unknown != Unknown::input)
    return Declined{"it is for transposed convolutions and data gradients"};
  if (weights_zero_point_varies(problem)) return Declined{"it takes one zero point for all the weights"};
  if (col2im_cycles(problem, threads_of(plan)) == kNeverFastest) return Declined{"the windows reach too far"};
  add_exactly(plan, problem, [&](Plan& branch) {
    const auto pass = std::make_shared<const Col2im>(
        branch, with_live_taps(add_plain_weights(branch, problem)), Method(problem, Lanes::channels));
    branch.add(pass->description(), pass);
    pass->add_merges(branch);
  });
  return std::nullopt;
}

}  // namespace fuseprim::impl::cpu::convolution
