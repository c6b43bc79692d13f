#pragma once

#include "common/dispatch/dispatch.hpp"

namespace fuseprim::impl {

// Checks an execution's arguments and puts their addresses into slots. All that can be is worked out once.
class Binder {
 public:
  explicit Binder(const Planned& planned);

  int slot_count() const { return static_cast<int>(rules_.size()); }
  // `slots` has slot_count() entries.
  void bind(std::span<const fuseprim_memory_arg_t> args, void** slots) const;
  void bind(std::span<const fuseprim_address_arg_t> args, void** slots) const;

 private:
  struct Rule {
    int id = 0;  // 0 where the caller passes nothing
    Role role = Role::parameter;
    int elementwise_view = 0;
    bool is_of_pre_ops = false;
    bool empty = true;
    uintptr_t alignment = 1;
    const MemoryDesc* desc = nullptr;
  };

  template <class Arg>
  void bind_all(std::span<const Arg> args, void** slots) const;
  int slot_of(int id) const;
  const void* address_of(const fuseprim_memory_arg_t& arg, const Rule& rule) const;
  static const void* address_of(const fuseprim_address_arg_t& arg, const Rule& /*rule*/) {
    return arg.address;
  }
  void check_addresses(void** slots) const;
  void check_outputs(void** slots) const;

  Place place_;
  std::vector<Rule> rules_;                       // by slot
  std::vector<std::pair<int, int>> slots_by_id_;  // sorted
  std::vector<int> output_slots_;                 // and the scratchpad's
};

}  // namespace fuseprim::impl
