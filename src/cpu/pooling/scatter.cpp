#include "cpu/pooling/scatter.hpp"

#include <cstring>

#include "common/domain.hpp"
#include "cpu/expression/map.hpp"
#include "cpu/pooling/scatter_kernels.hpp"
#include "cpu/runtime/indexing.hpp"

namespace fuseprim::impl::cpu {
namespace {

constexpr int kLaneAxis = PoolingLoop::kLaneAxis;
constexpr int64_t kSlabBytes = 24 * 1024;  // stays in the first-level cache

constexpr int64_t kMostDenseLanes = 128;
constexpr int64_t kSharingValues = 96 * 1024;  // stay in the second-level cache
constexpr int64_t kSharingLanes = 32;
// Where windows overlap, two slabs both read those between them, so a slab is this many windows thick.
constexpr int64_t kWindowsInSlab = 32;
constexpr int64_t kWideWindow = 16;

bool has_channels_last(const PoolingLoop& problem) {
  return problem.lanes() > 1 && problem.epilogue.dst().strides[kLaneAxis] == 1;
}

int64_t taps_of(PoolingAxis axis) {
  axis.backward = false;
  return axis.most_taps();
}

// The gather tests every tap of every window, but a vector of lanes at a time.
bool is_worth_scattering(const PoolingLoop& problem) {
  const auto& [layers, rows, columns] = problem.axes;
  if (!columns.backward || problem.plane() > Slab::kLargestPlane) return false;
  if (problem.combine == Combine::matched) {
    const bool is_direct = problem.source.type == type_of(problem.domain());
    return !is_direct || !has_channels_last(problem) || problem.lanes() < 2 * kGroup ||
           static_cast<double>(taps_of(layers)) * static_cast<double>(taps_of(rows) * taps_of(columns)) > 4;
  }
  const auto overlaps = [](const PoolingAxis& axis) { return axis.most_taps() > 2; };
  return !has_channels_last(problem) && problem.epilogue.dst().strides[3] == 1 && columns.dilation == 1 &&
         taps_of(columns) >= kWideWindow && std::ranges::none_of(problem.axes, overlaps);
}

bool has_pairs(const PoolingLoop& problem) {
  const auto is_tiled = [](const PoolingAxis& axis) {
    return axis.rule == PoolingAxis::Rule::sliding && axis.dilation == 1 && axis.kernel <= axis.stride;
  };
  const PoolingAxis& columns = problem.axes[2];
  return columns.kernel == 2 && columns.stride == 2 && std::ranges::all_of(problem.axes, is_tiled);
}

// Over [outer, positions, lanes]. Nothing unless each tensor steps evenly through a plane.
std::optional<Map> over_positions(Map map) {
  const Dims plane(map.dims.begin() + 1, map.dims.begin() + kLaneAxis);
  for (Dims* strides : map.all_strides()) {
    int64_t stride = 0;
    for (int64_t inner = 1, axis = 2; axis >= 0; inner *= plane[static_cast<int>(axis--)]) {
      const int64_t own = (*strides)[1 + static_cast<int>(axis)];
      if (inner == 1) stride = own;
      if (plane[static_cast<int>(axis)] > 1 && own != stride * inner) return std::nullopt;
    }
    *strides = {(*strides)[0], plane.product() == 1 ? 1 : stride, strides->back()};
  }
  map.dims = {map.dims[0], plane.product(), map.dims.back()};
  return map;
}

// Each slab of diff_src belongs to one thread, which clears it and adds to it in the order of the outputs. So
// the sums are the same on every run.
class ScatterPass {
 public:
  ScatterPass(const PoolingLoop& problem, Map epilogue, Plan& plan)
      : problem_(problem),
        size_(size_of(problem.source.type)),
        channels_last_(has_channels_last(problem)),
        dst_(epilogue.dst()),
        kernel_(problem.indices ? max_scatter_kernel(problem.source.type, problem.indices->type, problem.axes)
                                : average_scatter_kernel(problem.domain())),
        threads_(threads_of(plan)) {
    divide_work();
    for (int axis = cut_axis_ + 1; axis < 3; ++axis)
      find_window_runs(problem.axes[axis], 0, problem.axes[axis].input, whole_runs_[axis]);
    for (int axis = 0; axis < cut_axis_; ++axis)
      find_window_runs(problem.axes[axis], 0, 1, whole_runs_[axis]);
    if (epilogue.is_bare() && dst_.type == problem.source.type) return;

    const int64_t positions = thickness_ * pitch_;
    dst_ = {.slot = kBlockSlot,
            .type = problem.source.type,
            .strides = channels_last_ ? Dims{0, lanes_, 1} : Dims{0, 1, positions}};
    epilogue = epilogue.reading(dst_);
    if (!channels_last_) epilogue.transpose();
    epilogue_.emplace(epilogue);
    buffer_bytes_ = round_up(positions * lanes_ * size_, kCacheLine);
    buffers_offset_ = plan.scratchpad().reserve({team_, buffer_bytes_}, fuseprim_u8).offset;
  }

  std::string description() const {
    return text("scatter in ", dst_.type, ", slabs of ", thickness_ * pitch_, " x ", lanes_,
                epilogue_ ? ", with the epilogue" : "");
  }

  void run(Slots slots) const {
    threads_.share(team_, counts_.product(), [&](int thread, int64_t begin, int64_t end) {
      char* const buffer =
          epilogue_ ? scratchpad_at(slots, buffers_offset_ + thread * buffer_bytes_) : nullptr;
      std::vector<WindowRun> runs;
      Dims index = index_at(begin, counts_);
      for (int64_t task = begin; task < end; ++task, advance(index, counts_)) {
        const int64_t first = index[2] * thickness_;
        const int64_t last = std::min(first + thickness_, problem_.axes[cut_axis_].input);
        if (task == begin || counts_[2] > 1) find_window_runs(problem_.axes[cut_axis_], first, last, runs);
        run_slab(slots, {index[0], first * pitch_, index[1] * lanes_}, (last - first) * pitch_, runs, buffer);
      }
    });
  }

 private:
  void divide_work() {
    while (cut_axis_ < 2 && problem_.axes[cut_axis_].input == 1) ++cut_axis_;
    const PoolingAxis& axis = problem_.axes[cut_axis_];
    pitch_ = problem_.plane() / axis.input;
    // Small planes share a list of their windows, which takes many to pay for.
    const bool has_small_planes = !channels_last_ && problem_.plane() <= kSharingValues / 4 &&
                                  problem_.indices && pair_kernel_ == nullptr;
    const int64_t capacity =
        std::max(has_small_planes ? std::min(kSharingLanes * problem_.plane(), kSharingValues) : 0,
                 kSlabBytes / size_);
    lanes_ = even_piece(problem_.lanes(),
                        std::max(capacity / problem_.plane(), channels_last_ ? kMostDenseLanes : 1));
    const bool slides = axis.rule == PoolingAxis::Rule::sliding;
    const bool shares_windows = !slides || axis.reach() > axis.stride || axis.padding_begin != 0;
    // Adaptive windows hardly overlap, so large ones are too few to matter.
    const int64_t sharing = slides ? kWindowsInSlab * std::min(axis.reach(), axis.input)
                                   : ceil_div(kWindowsInSlab * axis.output, axis.input);
    const int64_t thinnest = problem_.indices && shares_windows ? sharing : 1;
    thickness_ = std::min(axis.input, even_piece(axis.input, std::max(capacity / (lanes_ * pitch_), thinnest),
                                                 slides ? std::min(axis.stride, axis.input) : 1));
    counts_ = {problem_.epilogue.dims[0], ceil_div(problem_.lanes(), lanes_),
               ceil_div(axis.input, thickness_)};
    const double work = static_cast<double>(problem_.epilogue.dims.product()) * static_cast<double>(size_) +
                        static_cast<double>(problem_.source_dims().product()) * kGroup;
    team_ = static_cast<int>(std::min<int64_t>(threads_.planned_for(work), counts_.product()));
  }

  // `origin` is over [outer, positions, lanes].
  void run_slab(Slots slots, const Dims& origin, int64_t positions, std::span<const WindowRun> cut_runs,
                char* buffer) const {
    const auto input = [&](const View& view) {
      return Slab::Input{address_at(view, slots, {origin[0], 0, 0, 0, origin[2]}),
                         {view.strides[1], view.strides[2], view.strides[3], view.strides[kLaneAxis]}};
    };
    const int64_t lanes = std::min(lanes_, problem_.lanes() - origin[2]);
    Slab slab{.axes = &problem_.axes,
              .runs = {whole_runs_[0], whole_runs_[1], whole_runs_[2]},
              .lanes = lanes,
              .values = input(problem_.source),
              .indices = problem_.indices ? input(*problem_.indices) : Slab::Input{},
              .pair_kernel = pair_kernel_,
              .sums = epilogue_ ? buffer : address_at(dst_, slots, origin),
              .first_position = origin[1],
              .position_stride = dst_.strides[1],
              .lane_stride = dst_.strides[2]};
    slab.runs[cut_axis_] = cut_runs;
    if (!pairs_cover(slab)) clear(slab, positions);
    kernel_(slab);
    if (!epilogue_) return;
    channels_last_ ? epilogue_->run(slots, origin, {positions, lanes}, buffer)
                   : epilogue_->run(slots, {origin[0], origin[2], origin[1]}, {lanes, positions}, buffer);
  }

  // The kernel for pairs writes the zeros of its windows too.
  bool pairs_cover(const Slab& slab) const {
    const auto has_no_gaps = [](const PoolingAxis& axis) {
      return axis.kernel == axis.stride && axis.padding_begin == 0 && axis.input == axis.output * axis.stride;
    };
    return pair_kernel_ != nullptr && problem_.source.type == fuseprim_f32 && !channels_last_ &&
           slab.has_dense_columns() && slab.runs[2].size() == 1 &&
           slab.runs[2][0].outputs >= PairRow::kFewestOutputs &&
           std::ranges::all_of(problem_.axes, has_no_gaps);
  }

  void clear(const Slab& slab, int64_t positions) const {
    const bool is_dense =
        channels_last_ ? slab.position_stride == slab.lanes
                       : slab.position_stride == 1 && (slab.lanes == 1 || slab.lane_stride == positions);
    if (is_dense) {
      std::memset(slab.sums, 0, positions * slab.lanes * size_);
      return;
    }
    int64_t zero = 0;
    mover_({reinterpret_cast<char*>(&zero), 0, 0},
           {static_cast<char*>(slab.sums), slab.position_stride * size_, slab.lane_stride * size_}, positions,
           slab.lanes);
  }

  PoolingLoop problem_;
  int64_t size_;
  bool channels_last_;
  View dst_;  // or the buffer, over [outer, positions, lanes]
  ScatterKernel kernel_;
  PairKernel pair_kernel_ =
      problem_.indices && has_pairs(problem_) ? pair_kernel(problem_.indices->type) : nullptr;
  Mover mover_ = mover(static_cast<int>(size_));
  Threads threads_;

  int cut_axis_ = 0;   // slabs hold all of the other axes
  int64_t pitch_ = 0;  // of that axis, in positions
  int64_t thickness_ = 0;
  int64_t lanes_ = 0;
  Dims counts_;  // along the outer axis, the lanes and the cut axis
  int team_ = 1;
  std::array<std::vector<WindowRun>, 3> whole_runs_;

  std::optional<BlockMap> epilogue_;
  int64_t buffers_offset_ = 0;
  int64_t buffer_bytes_ = 0;
};

// Then no two values meet, and nothing is computed.
bool only_moves_halves(const PoolingLoop& problem) {
  const auto is_disjoint = [](const PoolingAxis& axis) {
    return axis.rule == PoolingAxis::Rule::sliding ? axis.output == 1 || axis.reach() <= axis.stride
                                                   : axis.input % axis.output == 0;
  };
  const Map& epilogue = problem.epilogue;
  return problem.indices && size_of(problem.source.type) == 2 && epilogue.dst().type == problem.source.type &&
         epilogue.is_bare() && std::ranges::all_of(problem.axes, is_disjoint);
}

// The kernels add only in the type of t.
void widen_source(Plan& plan, PoolingLoop& problem) {
  const DataType type = type_of(problem.domain());
  if (problem.source.type == type || only_moves_halves(problem)) return;
  const Dims dims = problem.source_dims();
  const View widened = plan.scratchpad().reserve(
      dims, type, has_channels_last(problem) ? Dims{0, 1, 2, 3, 4} : Dims{0, 4, 1, 2, 3});
  add_maps(plan, text("convert diff_dst to ", type), {conversion(dims, problem.source, widened)});
  problem.source = widened;
}

}  // namespace

bool add_scatter(Plan& plan, const PoolingLoop& problem) {
  const std::optional<Map> epilogue =
      is_worth_scattering(problem) ? over_positions(problem.epilogue) : std::nullopt;
  if (!epilogue) return false;
  PoolingLoop widened = problem;
  widen_source(plan, widened);
  const auto pass = std::make_shared<const ScatterPass>(widened, *epilogue, plan);
  plan.add(pass->description(), pass);
  return true;
}

}  // namespace fuseprim::impl::cpu
