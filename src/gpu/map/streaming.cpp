#include "gpu/map/streaming.hpp"

#include "common/problems/nibbles.hpp"
#include "gpu/device/contracts/map.hpp"

namespace fuseprim::impl::gpu {
namespace {

constexpr int kThreads = 128;
// Copies of the epilogue that one thread may hold, in estimated instructions. Compile time sets the limit.
constexpr int kInstructionBudget = 600;
// Input bytes that one thread may hold without crowding out others' registers.
constexpr int kHeldBytesBudget = 192;

// Tensors that are not broadcast are the ones whose traffic counts.
bool streams(const View& view) { return !view.is_index() && std::ranges::count(view.strides, 0) == 0; }

// With a dense dst whose rows are no whole number of vectors, runs go on from one row into the next.
bool access_flat(KernelBuilder& kernel, int width) {
  const Map& map = kernel.epilogue();
  const auto is_flat = [&](const View& view) {
    View as_one_row = view;
    as_one_row.strides = {1};
    return view.strides == row_major_strides(map.dims) && kernel.plan().has_vectors(as_one_row, 0, width);
  };
  if (map.dims.size() == 1 || map.dims.back() % width == 0 || !std::ranges::all_of(map.outputs, is_flat))
    return false;
  for (Tensor& tensor : kernel.tensors()) {
    const View& view = kernel.view_of(tensor);
    if (is_flat(view)) kernel.plan().rely_on_vectors(view, width);
    tensor.access = is_flat(view) ? Access::flat : view.is_scalar() ? Access::scalar : Access::gathered;
  }
  return true;
}

// How a map's threads go through it.
struct Runs {
  int width;
  int unroll;
  std::vector<Access> access;  // of each tensor

  bool operator==(const Runs&) const = default;
};

// A `shared_width` is that of other maps, which this one is to run with.
Runs choose_runs(const Plan& plan, const Map& map, std::optional<int> shared_width = {}) {
  Plan trial = plan.branch();
  KernelBuilder kernel(trial, map);
  Runs runs{.width = shared_width.value_or(preferred_width(map))};
  if (shared_width || !access_flat(kernel, runs.width)) {
    if (!shared_width) runs.width = widest_runs(plan, map, runs.width);
    kernel.access_by_rows(runs.width);
  }
  // Enough loads in flight to cover the memory's latency.
  const int wanted = std::clamp(2 * preferred_width(map) / runs.width, 1, 8);
  runs.unroll = std::clamp(affordable_elements(map) / runs.width, 1, wanted);
  for (const Tensor& tensor : kernel.tensors()) runs.access.push_back(tensor.access);
  return runs;
}

// Runs that suit all of some maps with the same tensors.
Runs shared_runs(const Plan& plan, std::span<const Map> maps) {
  int width = kVectorBytes;
  for (const Map& map : maps) width = widest_runs(plan, map, std::min(width, preferred_width(map)));
  Runs shared = choose_runs(plan, maps.front(), width);
  for (const Map& map : maps.subspan(1)) {
    const Runs own = choose_runs(plan, map, width);
    shared.unroll = std::min(shared.unroll, own.unroll);
    std::ranges::transform(shared.access, own.access, shared.access.begin(),
                           [](Access one, Access other) { return one == other ? one : Access::strided; });
  }
  return shared;
}

// The launch of some pieces that run the same kernel, as it fills up.
class SharedLaunch {
 public:
  SharedLaunch(Plan& plan, Runs runs, int capacity, bool has_wide_indices)
      : plan_(&plan), runs_(std::move(runs)), capacity_(capacity), has_wide_indices_(has_wide_indices) {}

  void add(std::span<const Map> maps) {
    KernelBuilder first = builder_of(maps.front());
    KernelCall all = call_of(first, 0);
    for (const Map& map : maps.subspan(1)) {
      KernelBuilder kernel = builder_of(map);
      all.append(call_of(kernel, all.grid.blocks));
    }
    if (std::ssize(maps) < capacity_) {
      KernelCall unused = call_of(first, all.grid.blocks);
      unused.grid.blocks = 0;
      for (auto count = std::ssize(maps); count < capacity_; ++count) all.append(unused);
    }
    first.add(all, text(maps.size() > 1 ? text("the first of ", maps.size(), " pieces, ") : "", runs_.unroll,
                        " runs of ", runs_.width));
  }

 private:
  KernelBuilder builder_of(const Map& map) const {
    KernelBuilder kernel(*plan_, map);
    if (has_wide_indices_) kernel.count_up_to(std::numeric_limits<int64_t>::max());
    for (Tensor& tensor : kernel.tensors()) {
      tensor.access = runs_.access[tensor.number];
      if (tensor.access == Access::contiguous || tensor.access == Access::flat)
        plan_->rely_on_vectors(kernel.view_of(tensor), runs_.width);
    }
    return kernel;
  }

  KernelCall call_of(KernelBuilder& kernel, int64_t first_block) const {
    const Dims& dims = kernel.epilogue().dims;
    const bool is_flat = runs_.access.front() == Access::flat;
    Dims counted = dims;
    if (!is_flat) counted.back() = ceil_div(dims.back(), runs_.width);
    const int64_t runs = is_flat ? ceil_div(dims.product(), runs_.width) : counted.product();
    kernel.set_loop(counted, runs_.width);
    return kernel.call(map::map_kernel, {.unroll = runs_.unroll},
                       {.runs = runs, .elements = dims.product(), .first_block = first_block},
                       {ceil_div(runs, kThreads * runs_.unroll), kThreads}, capacity_);
  }

  Plan* plan_;
  Runs runs_;
  int capacity_;
  bool has_wide_indices_;
};

// Few counts make few kernels, and a launch has room for 32 KB of parameters.
int capacity_for(Plan& plan, std::span<const Map> maps) {
  constexpr int kMostBytes = 24 << 10;
  if (maps.size() == 1) return 1;
  const int wanted = maps.size() <= 4 ? 4 : maps.size() <= 16 ? 16 : 64;
  return std::min(wanted,
                  floor_power_of_two(kMostBytes / (KernelBuilder(plan, maps.front()).loop_bytes() + 24)));
}

// For maps with the same expression and types.
void add_alike(Plan& plan, std::vector<Map> maps) {
  // About as many bytes move in the time of a further launch.
  constexpr int64_t kLaunchBytes = 8 << 20;
  int rank = 0;
  int64_t elements = 0;
  bool has_wide_indices = false;
  std::vector<Runs> runs;
  for (const Map& map : maps) {
    rank = std::max(rank, map.dims.size());
    elements += map.dims.product();
    has_wide_indices = has_wide_indices || KernelBuilder(plan, map).has_wide_indices();
    runs.push_back(choose_runs(plan, map));
  }
  const bool differ = std::ranges::count(runs, runs.front()) != std::ssize(runs);
  if (differ && elements * unpacked_size_of(maps.front().dst().type) < kLaunchBytes)
    std::ranges::fill(runs, shared_runs(plan, maps));
  for (Map& map : maps) map.add_leading_axes(rank);

  const int capacity = capacity_for(plan, maps);
  std::vector<std::pair<Runs, std::vector<Map>>> groups;
  for (size_t index = 0; index < maps.size(); ++index) {
    auto group = std::ranges::find_if(groups, [&](const auto& each) {
      return each.first == runs[index] && std::ssize(each.second) < capacity;
    });
    if (group == groups.end()) group = groups.insert(group, {runs[index], {}});
    group->second.push_back(std::move(maps[index]));
  }
  for (const auto& [shared, pieces] : groups)
    SharedLaunch(plan, shared, capacity, has_wide_indices).add(pieces);
}

// All that a kernel's source takes from a map itself.
std::string likeness_of(const Map& map) {
  LoweredExpression lowered;
  lower(lowered, map, {}, 0);
  Text out;
  write(out, map.domain, lowered.source);
  for (const View& view : map.outputs)
    write(out, view.type, has_paired_nibbles(view) ? "=" : view.is_odd ? "'" : " ");
  for (const View& view : map.inputs) write(out, view.type, view.is_index() ? "#" : view.is_odd ? "'" : " ");
  return std::move(out.chars);
}

}  // namespace

int affordable_elements(const Map& map) {
  int held_bytes = 1;
  for (const View& input : map.inputs) held_bytes += input.is_scalar() ? 0 : unpacked_size_of(input.type);
  return floor_power_of_two(
      std::min(kInstructionBudget / instruction_estimate(map), kHeldBytesBudget / held_bytes));
}

int preferred_width(const Map& map) {
  int widest = 1;
  for (size_t output = 0; output < map.outputs.size(); ++output)
    widest = std::max(widest, map.reduced_by[output] ? 1 : unpacked_size_of(map.outputs[output].type));
  for (const View& input : map.inputs)
    widest = std::max(widest, streams(input) ? unpacked_size_of(input.type) : 1);
  return std::max(std::min(kVectorBytes / widest, affordable_elements(map)), writes_pairs(map) ? 2 : 1);
}

int widest_runs(const Plan& plan, const Map& map, int most) {
  const int inner = map.dims.size() - 1;
  if (!writes_pairs(map)) return widest_vectors(plan, map.dst(), inner, most);
  for (const View& output : map.outputs)
    most = is_nibble(output.type) ? widest_vectors(plan, output, inner, most) : most;
  return std::max(most, 2);
}

void add_streaming(Plan& plan, std::vector<Map> maps) {
  if (maps.size() == 1) return add_alike(plan, std::move(maps));
  std::map<std::string, std::vector<Map>> alike;
  for (Map& map : maps) alike[likeness_of(map)].push_back(std::move(map));
  for (auto& [likeness, pieces] : alike) add_alike(plan, std::move(pieces));
}

}  // namespace fuseprim::impl::gpu
