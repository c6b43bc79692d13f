// A header-only C++17 wrapper over the C interface, whose header documents each call. Failures throw
// fuseprim::error. Descriptors and attributes are values; copies of the other objects share one handle.
#pragma once

#include <fuseprim/core.hpp>
#include <fuseprim/generated/params.hpp>
#include <initializer_list>

namespace fuseprim {

class primitive_desc
    : public detail::shared_handle<fuseprim_primitive_desc, fuseprim_primitive_desc_destroy> {
 public:
  primitive_desc() = default;

  // Each fuseprim_NAME_primitive_desc_create of operations.h is a static function NAME here. It takes the
  // same parameters, from the engine on, with an optional_desc for a descriptor that may be null.
#include <fuseprim/generated/factories.inc>

  primitive_kind kind() const {
    return static_cast<primitive_kind>(detail::get(fuseprim_primitive_desc_get_kind, get()));
  }
  std::vector<int> args() const {
    int count = 0;
    const int* ids = nullptr;
    check(fuseprim_primitive_desc_get_args(get(), &count, &ids));
    return {ids, ids + count};
  }
  memory_desc desc_of(int arg) const {
    return memory_desc::copy_of(detail::get(fuseprim_primitive_desc_get_memory_desc, get(), arg));
  }
  size_t scratchpad_size() const { return detail::get(fuseprim_primitive_desc_get_scratchpad_size, get()); }
  std::string implementation() const {
    return detail::get(fuseprim_primitive_desc_get_implementation, get());
  }
  std::string plan() const { return detail::get(fuseprim_primitive_desc_get_plan, get()); }

 private:
  static std::vector<const_fuseprim_memory_desc_t> handles_of(const std::vector<memory_desc>& descs) {
    std::vector<const_fuseprim_memory_desc_t> handles;
    handles.reserve(descs.size());
    for (const memory_desc& desc : descs) handles.push_back(desc.get());
    return handles;
  }
  template <class Function, class... Arguments>
  static primitive_desc make(Function function, Arguments... arguments) {
    primitive_desc result;
    result.own(detail::create(function, arguments...));
    return result;
  }
};

// One argument of an execution. It shares the memory, so a list of them may hold temporary views.
struct memory_arg {
  memory_arg(int id, fuseprim::memory given) : arg(id), memory(std::move(given)) {}

  int arg;
  fuseprim::memory memory;
};
using address_arg = fuseprim_address_arg_t;

class primitive : public detail::shared_handle<fuseprim_primitive, fuseprim_primitive_destroy> {
 public:
  primitive() = default;
  explicit primitive(primitive_desc desc) : desc_(std::move(desc)) {
    own(detail::create(fuseprim_primitive_create, desc_.get()));
  }

  const primitive_desc& desc() const { return desc_; }

  void execute(const stream& on, std::initializer_list<memory_arg> args) const {
    execute(on, args.begin(), args.size());
  }
  void execute(const stream& on, const std::vector<memory_arg>& args) const {
    execute(on, args.data(), args.size());
  }
  void execute_addresses(const stream& on, std::initializer_list<address_arg> args) const {
    detail::call(fuseprim_primitive_execute_addresses, get(), on.get(), args.size(), args.begin());
  }
  void execute_addresses(const stream& on, const std::vector<address_arg>& args) const {
    detail::call(fuseprim_primitive_execute_addresses, get(), on.get(), args.size(), args.data());
  }

 private:
  void execute(const stream& on, const memory_arg* args, size_t count) const {
    std::vector<fuseprim_memory_arg_t> handles(count);
    for (size_t index = 0; index < count; ++index)
      handles[index] = {args[index].arg, args[index].memory.get()};
    detail::call(fuseprim_primitive_execute, get(), on.get(), count, handles.data());
  }

  primitive_desc desc_;
};

}  // namespace fuseprim
