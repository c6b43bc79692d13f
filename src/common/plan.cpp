#include "common/plan.hpp"

#include <numeric>

#include "common/backend.hpp"

namespace fuseprim::impl {
namespace {

int vector_alignment(const View& view, int width) {
  return std::min(kVectorBytes, static_cast<int>(bytes_of(view.type, width)));
}

}  // namespace

int64_t ScratchpadLayout::reserve(int64_t bytes) {
  const int64_t offset = size_;
  size_ = round_up(size_ + bytes, kScratchpadAlignment);
  if (size_ > int64_t{1} << 61) fail(fuseprim_out_of_memory, "the scratchpad would pass 2^61 bytes");
  return offset;
}

View ScratchpadLayout::reserve(const Dims& dims, DataType type) {
  const MemoryDesc desc = MemoryDesc::dense(dims, type);
  return {kScratchpadSlot, reserve(desc.bytes().size()), type, desc.strides_over(dims).value_or(Dims{})};
}

View ScratchpadLayout::reserve(const Dims& dims, DataType type, const Dims& order) {
  return {kScratchpadSlot, reserve(dims, type).offset, type, strides_in_order(dims, order)};
}

Plan::Plan(const Device& device, int pointer_alignment, bool is_sample)
    : device_(&device),
      thread_limit_(device.thread_limit()),
      pointer_alignment_(pointer_alignment),
      is_sample_(is_sample) {}

void Plan::add(std::string description, std::function<Launcher()> build, KernelSource kernel) {
  // Sizes far beyond any device's memory would otherwise be split until the host's ran out.
  constexpr size_t kMostLaunches = size_t{1} << 18;
  if (launches_.size() == kMostLaunches) {
    fail(fuseprim_out_of_memory, "the problem is too large: it would take over ", kMostLaunches, " launches");
  }
  launches_.push_back({std::move(description), std::move(build), std::move(kernel)});
}

Launcher Plan::build() const {
  if (launches_.size() == 1) return launches_[0].build();
  std::vector<Launcher> launchers;
  launchers.reserve(launches_.size());
  for (const Launch& launch : launches_) launchers.push_back(launch.build());
  return [launchers = std::move(launchers)](Slots slots) {
    for (const Launcher& launcher : launchers) launcher(slots);
  };
}

void Plan::recycle_scratchpad(const ScratchpadLayout& kept) {
  recycled_bytes_ = scratchpad_bytes();
  scratchpad_ = kept;
}

int Plan::alignment_of(const View& view) const {
  int64_t assumed = view.slot < kFirstArgumentSlot ? kVectorBytes : pointer_alignment_;
  if (view.is_parameter && view.slot != kScratchpadSlot) assumed = 1;
  return std::max(impl::alignment_of(view.type), static_cast<int>(std::gcd(assumed, view.offset)));
}

bool Plan::has_vectors(const View& view, int axis, int width) const {
  if (view.strides[axis] != 1) return false;
  if (width == 1) return true;
  if (view.is_odd) return false;
  const int alignment = vector_alignment(view, width);
  for (int other = 0; other < view.strides.size(); ++other) {
    if (other != axis && view.strides[other] * bits_of(view.type) % (8 * alignment) != 0) return false;
  }
  return alignment_of(view) >= alignment;
}

void Plan::rely_on(const View& view, int alignment) {
  if (view.slot >= kFirstArgumentSlot && alignment > impl::alignment_of(view.type))
    reliances_.push_back({view.slot, alignment});
}

void Plan::rely_on_vectors(const View& view, int width) {
  if (width > 1) rely_on(view, vector_alignment(view, width));
}

bool Plan::relies_on_more_than(int pointer_alignment) const {
  return std::ranges::any_of(reliances_, [&](Reliance need) { return need.alignment > pointer_alignment; });
}

Plan Plan::branch(int thread_limit) const {
  Plan branch(*device_, pointer_alignment_, is_sample_);
  branch.thread_limit_ = thread_limit;
  branch.scratchpad_ = scratchpad_;
  return branch;
}

void Plan::make_room_for(const Plan& branch) {
  if (branch.scratchpad_.size() > scratchpad_.size()) scratchpad_ = branch.scratchpad_;
  recycled_bytes_ = std::max(recycled_bytes_, branch.recycled_bytes_);
  reliances_.insert(reliances_.end(), branch.reliances_.begin(), branch.reliances_.end());
}

void Plan::add(const Plan& branch) {
  make_room_for(branch);
  for (const Launch& launch : branch.launches_) add(launch.description, launch.build, launch.kernel);
}

void Plan::add_choice(const Plan& usual, const std::function<bool(Slots)>& holds,
                      const std::string& condition, const Plan& other) {
  make_room_for(usual);
  make_room_for(other);
  add(text(usual.summary(), ", or ", condition), [usual, other, holds]() -> Launcher {
    return [holds, first = usual.build(), second = other.build()](Slots slots) {
      (holds(slots) ? first : second)(slots);
    };
  });
}

std::string Plan::summary() const {
  Text out;
  for (const Launch& launch : launches_) write(out, out.chars.empty() ? "" : "; ", launch.description);
  return std::move(out.chars);
}

}  // namespace fuseprim::impl
