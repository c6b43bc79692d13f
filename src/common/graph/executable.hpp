#pragma once

#include <mutex>
#include <unordered_map>

#include "common/graph/schedule.hpp"

namespace fuseprim::impl::graph {

// One stage's primitive at some sizes.
struct Primitive {
  std::shared_ptr<const Program> program;  // null if there is nothing to do
  std::vector<int> ids;                    // in the order of its slots
  int64_t scratchpad_bytes = 0;
  std::string summary;
  bool has_only_own_kernels = false;
};

// Lets plans share the primitives that their sizes do not tell apart, for as long as one of them lives.
class SharedPrimitives {
 public:
  std::shared_ptr<const Primitive> find(const std::string& key);
  void add(std::string key, const std::shared_ptr<const Primitive>& primitive);

 private:
  std::mutex mutex_;
  std::unordered_map<std::string, std::weak_ptr<const Primitive>> by_key_;
  size_t next_sweep_ = 0;
};

// A schedule at one value of each size. Any threads may run it at once.
class Executable {
 public:
  // The first of a graph has kernels to compile, which it does side by side.
  Executable(std::shared_ptr<const Schedule> schedule, std::span<const int64_t> variables,
             SharedPrimitives& shared, bool is_first);

  const std::vector<fuseprim_memory_desc>& descs() const { return descs_; }
  // That the caller passes.
  int64_t scratchpad_bytes() const;
  const std::string& text() const;
  void execute(fuseprim_stream& stream, std::span<const void* const> addresses, void* scratchpad) const;

 private:
  void check_addresses(std::span<const void* const> addresses) const;

  std::shared_ptr<const Schedule> schedule_;
  std::vector<int64_t> variables_;
  std::vector<fuseprim_memory_desc> descs_;
  std::vector<bool> are_empty_;
  std::vector<std::shared_ptr<const Primitive>> primitives_;  // by stage
  int64_t scratchpad_bytes_ = 0;
  std::shared_ptr<const Program> program_;
  mutable std::once_flag has_text_;
  mutable std::string text_;
};

// Calls work(0) to work(count - 1), and throws the error of the first that fails.
void for_each_index(int count, bool is_parallel, const std::function<void(int)>& work);

}  // namespace fuseprim::impl::graph
