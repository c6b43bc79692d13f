#include "common/dispatch/binder.hpp"

namespace fuseprim::impl {
namespace {

// Marks a slot that has not been given; null will not do, since empty tensors may be null.
char unbound;

}  // namespace

Binder::Binder(const Planned& planned) : place_(planned.place), rules_(kFirstArgumentSlot) {
  if (planned.scratchpad.elements() != 0) {
    rules_[kScratchpadSlot] = {
        .id = FUSEPRIM_ARG_SCRATCHPAD, .role = Role::output, .empty = false, .desc = &planned.scratchpad};
  }
  for (const Argument& argument : planned.description.arguments) {
    const uintptr_t promised = argument.role == Role::parameter ? 0 : planned.pointer_alignment;
    rules_.push_back({.id = argument.id,
                      .role = argument.role,
                      .elementwise_view = argument.elementwise_view,
                      .is_of_pre_ops = argument.is_of_pre_ops,
                      .empty = argument.desc.elements() == 0,
                      .alignment = std::max<uintptr_t>(promised, alignment_of(argument.desc.type)),
                      .desc = &argument.desc});
  }
  for (int slot = 0; slot < slot_count(); ++slot) {
    if (rules_[slot].role == Role::output && !rules_[slot].empty) output_slots_.push_back(slot);
    if (rules_[slot].id != 0) slots_by_id_.emplace_back(rules_[slot].id, slot);
  }
  std::ranges::sort(slots_by_id_);
}

int Binder::slot_of(int id) const {
  const auto found = std::ranges::lower_bound(slots_by_id_, id, {}, &std::pair<int, int>::first);
  require(found != slots_by_id_.end() && found->first == id, "this primitive takes no ", ArgName{id});
  return found->second;
}

const void* Binder::address_of(const fuseprim_memory_arg_t& arg, const Rule& rule) const {
  const ArgName name{arg.arg};
  if (arg.memory == nullptr) {
    require(rule.empty, "the memory for ", name, " is null");
    return nullptr;
  }
  require(arg.memory->place == place_, name, " is on ", arg.memory->place, ", the primitive on ", place_);
  const MemoryDesc& given = arg.memory->desc;
  const MemoryDesc& wanted = *rule.desc;
  if (arg.arg == FUSEPRIM_ARG_SCRATCHPAD) {
    require(given.is_row_major(), "the scratchpad must be dense, got ", given);
    require(given.bytes().size() >= wanted.dims[0], "the scratchpad needs ", wanted.dims[0], " bytes, got ",
            given.bytes().size());
  } else if (rule.id >= FUSEPRIM_ARG_SCALES(0) && wanted.is_row_major()) {
    require(given.type == wanted.type && given.elements() == wanted.elements() && given.is_row_major(), name,
            " must be ", wanted.elements(), " dense ", wanted.type, ", got ", given);
  } else {
    require(given == wanted, name, " must be ", wanted, ", got ", given);
  }
  return arg.memory->address;
}

void Binder::check_addresses(void** slots) const {
  for (int slot = 0; slot < slot_count(); ++slot) {
    const Rule& rule = rules_[slot];
    const ArgName name{rule.id};
    if (rule.empty) {
      slots[slot] = nullptr;
      continue;
    }
    require(slots[slot] != &unbound, name, " is missing");
    require(slots[slot] != nullptr, name, " has a null address");
    const uintptr_t excess = reinterpret_cast<uintptr_t>(slots[slot]) & (rule.alignment - 1);
    require(excess == 0, name, " must be aligned to ", rule.alignment, " bytes, but is ", excess,
            " past that");
  }
}

void Binder::check_outputs(void** slots) const {
  for (const int written : output_slots_) {
    const Rule& output = rules_[written];
    for (int slot = 0; slot < slot_count(); ++slot) {
      if (slot == written || slots[slot] != slots[written]) continue;
      const Rule& other = rules_[slot];
      const bool may_share = output.elementwise_view != 0 && other.role != Role::output &&
                             (other.is_of_pre_ops || !output.is_of_pre_ops);
      require(
          may_share && other.elementwise_view == output.elementwise_view, ArgName{output.id},
          " is at the address of ", ArgName{other.id},
          may_share ? "; only the very same view of an elementwise input or a post-op operand may be" : "");
    }
  }
}

template <class Arg>
void Binder::bind_all(std::span<const Arg> args, void** slots) const {
  std::fill_n(slots, slot_count(), &unbound);
  for (const Arg& arg : args) {
    // A caller may always pass a scratchpad, whether or not this plan needs one.
    if (arg.arg == FUSEPRIM_ARG_SCRATCHPAD && rules_[kScratchpadSlot].empty) continue;
    const int slot = slot_of(arg.arg);
    require(slots[slot] == &unbound, ArgName{arg.arg}, " is given twice");
    slots[slot] = const_cast<void*>(address_of(arg, rules_[slot]));
  }
  check_addresses(slots);
  check_outputs(slots);
  if (char* scratchpad = static_cast<char*>(slots[kScratchpadSlot])) {
    slots[kScratchpadSlot] = scratchpad + -reinterpret_cast<uintptr_t>(scratchpad) % kScratchpadAlignment;
  }
}

void Binder::bind(std::span<const fuseprim_memory_arg_t> args, void** slots) const { bind_all(args, slots); }
void Binder::bind(std::span<const fuseprim_address_arg_t> args, void** slots) const { bind_all(args, slots); }

}  // namespace fuseprim::impl
