#include "common/dispatch/resizer.hpp"

#include <cmath>
#include <numeric>

namespace fuseprim::impl {
namespace {

// The axes keep their order, and a gap between two of them keeps only its alignment.
MemoryDesc resized(const MemoryDesc& given, const Dims& dims) {
  constexpr int64_t kMostAlignment = 16;
  if (given.layout != fuseprim_layout_strided || dims == given.dims) return given;
  const MemoryDesc checked = MemoryDesc::dense(dims, given.type);
  Dims order = dims;
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](int axis) { return std::abs(given.strides[axis]); });
  Dims strides = Dims::filled(dims.size(), 0);
  int64_t old_extent = 1;
  int64_t extent = 1;
  for (const int axis : order) {
    const int64_t stride = std::abs(given.strides[axis]);
    if (stride == 0 || given.dims[axis] == 1) continue;
    const int64_t step =
        stride == old_extent ? extent : round_up(extent + 1, std::gcd(stride, kMostAlignment));
    strides[axis] = given.strides[axis] < 0 ? -step : step;
    old_extent = stride * given.dims[axis];
    extent = step * dims[axis];
  }
  return MemoryDesc::strided(checked.dims, given.type, strides);
}

void fit(fuseprim_post_ops& steps, const Dims& target) {
  for (PostOp& step : steps.chain) {
    for (MemoryDesc* operand : {&step.operand, &step.condition}) *operand = fitted(*operand, target);
  }
}

// The axis of a tensor's channels, counted from the end: its only one, or its densest if that is not its
// last.
std::optional<int> channel_axis(const MemoryDesc& tensor) {
  const Dims strides = tensor.strides_over(tensor.dims).value_or(Dims{});
  Dims used;
  for (int back = 0; back < strides.size(); ++back) {
    if (strides.from_end(back) != 0) used.push_back(back);
  }
  const auto densest =
      std::ranges::min_element(used, {}, [&](int back) { return std::abs(strides.from_end(back)); });
  return used.size() == 1 || densest != used.begin() ? std::optional<int>(*densest) : std::nullopt;
}

// Indices and masks have no channels, and nor has what they are computed from.
bool goes_by_position(const MemoryDesc& tensor) {
  return tensor.type == fuseprim_s64 || tensor.type == fuseprim_bool;
}

}  // namespace

MemoryDesc fitted(const MemoryDesc& given, const Dims& target) {
  Dims dims = given.dims;
  for (int back = 0; back < std::min(dims.size(), target.size()); ++back) {
    if (dims.from_end(back) != 1) dims.from_end(back) = target.from_end(back);
  }
  return resized(given, dims);
}

Resizer::~Resizer() {
  for (const Change& change : changes_) change.tensor.get() = change.given;
}

int64_t Resizer::size_of(Axis axis) {
  const MemoryDesc* tensor = axis.tensor.get();
  if (tensor == nullptr || axis.index < -tensor->rank() || axis.index >= tensor->rank()) return 1;
  return tensor->dims[axis.index < 0 ? axis.index + tensor->rank() : axis.index];
}

// Kernels are chosen by magnitudes, and by the powers of two that divide a size.
int64_t Resizer::draw(int bits) {
  if (sample_ == 0) return int64_t{1} << bits;
  const auto chance = [&] { return std::ldexp(random_(), -32); };
  // Most choices fall among the sizes that leave the device partly idle.
  const double range = bits * (chance() < 0.5 ? 1 : 0.65);
  const auto size = static_cast<int64_t>(std::exp2(range * chance()));
  const int64_t multiple = chance() < 0.5 ? 1 : 2 << random_() % 7;
  return round_up(size, std::min<int64_t>(multiple, std::bit_floor<uint64_t>(size)));
}

void Resizer::set(int64_t size, std::initializer_list<Axis> axes) {
  for (const auto& [tensor, index] : axes) {
    if (size_of({tensor, index}) <= 1) continue;
    auto change = std::ranges::find(changes_, tensor.get(), [](Change& each) { return &each.resized; });
    if (change == changes_.end()) change = changes_.insert(change, {tensor, tensor, *tensor.get()});
    tensor.get() = &change->resized;
    change->resized.dims[index < 0 ? index + change->resized.rank() : index] = size;
  }
}

void Resizer::follow(Tensor leader, std::initializer_list<Tensor> followers) {
  for (int axis = -leader.get()->rank(); axis < 0; ++axis) {
    for (const Tensor follower : followers) set(size_of({leader, axis}), {{follower, axis}});
  }
}

void Resizer::vary_broadcast(const std::vector<Tensor>& tensors, int kept) {
  const Dims dims = tensors.front().get()->dims;
  const auto keep_channels = [&](const MemoryDesc* tensor) {
    if (tensor == nullptr || goes_by_position(*tensor) || goes_by_position(*tensors.front().get())) return;
    const std::optional<int> back = channel_axis(*tensor);
    if (back && dims.from_end(*back) != dims.product()) kept |= 1 << (dims.size() - 1 - *back);
  };
  std::ranges::for_each(tensors, keep_channels);
  for (const fuseprim_post_ops* steps : {&attributes_->pre_ops, &attributes_->post_ops}) {
    for (const PostOp& step : steps->chain) keep_channels(&step.operand);
  }

  // Blocks and groups lie along a layer's features.
  const auto has_groups = [](const auto& entry) { return !entry.second.groups.empty(); };
  if (dims.size() > 1 && (attributes_->computed_quantization.scales ||
                          std::ranges::any_of(attributes_->quantization, has_groups)))
    kept |= 1 << (dims.size() - 1);

  Dims varied;
  for (int axis = 0; axis < dims.size(); ++axis) {
    if ((kept >> axis & 1) == 0 && dims[axis] != 1) varied.push_back(axis - dims.size());
  }
  for (const int axis : varied) {
    // Only the outermost falls to 1, since each that does makes another kernel.
    const int64_t size = std::max<int64_t>(draw(std::min(24, 40 / varied.size())), axis == varied[0] ? 1 : 2);
    for (const Tensor tensor : tensors) set(size, {{tensor, axis}});
  }
}

void Resizer::vary_images(std::initializer_list<Tensor> first, std::initializer_list<Tensor> second,
                          const std::function<int64_t(int, int64_t)>& resized) {
  const auto set_all = [&](std::initializer_list<Tensor> tensors, int axis, int64_t size) {
    for (const Tensor tensor : tensors) set(size, {{tensor, axis}});
  };
  const int64_t batch = draw(kBatchBits);
  set_all(first, 0, batch);
  set_all(second, 0, batch);
  const int rank = first.begin()->get()->rank();
  for (int axis = 2; axis < rank; ++axis) {
    if (size_of({*first.begin(), axis}) <= 1) continue;
    const int64_t size = std::max<int64_t>(draw(rank == 3 ? kLengthBits : 22 / (rank - 2)), 2);
    if (resized) {
      const int64_t other = resized(axis - 2, size);
      require(other > 1 || size_of({*second.begin(), axis}) == 1, "that is another family");
      set_all(second, axis, other);
    }
    set_all(first, axis, size);
  }
}

Attributes Resizer::finish(const Dims& before, const Dims& after) {
  Attributes attributes = *attributes_;
  attributes.is_resized = true;
  fit(attributes.pre_ops, source_ ? source_->get()->dims : after);
  fit(attributes.post_ops, after);
  // Given scales would have to be as many as the new sizes. Those for run time are read alike.
  for (int axis = 0; axis < before.size(); ++axis) {
    if ((attributes.output_scales_mask >> axis & 1) != 0 && before[axis] != after[axis])
      attributes.runtime_output_scales = true;
  }
  for (Change& change : changes_) change.resized = {resized(*change.given, change.resized.dims)};
  return attributes;
}

}  // namespace fuseprim::impl
