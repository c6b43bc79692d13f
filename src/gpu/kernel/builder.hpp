#pragma once

#include <bit>

#include "gpu/kernel/launcher.hpp"
#include "gpu/kernel/lowering.hpp"

namespace fuseprim::impl::gpu {

template <class Item, int kCapacity>
template <class Range>
List<Item, kCapacity>::List(const Range& range) {
  if (std::ssize(range) > kCapacity)
    fail(fuseprim_runtime_error, "a kernel takes ", kCapacity, " axes at most");
  std::fill(std::copy(range.begin(), range.end(), items), std::end(items), Item());
}

// Puts together the source and the parameters of one kernel that ends in an epilogue. Only this class writes
// the loop, whose size varies; the kernel's contract in device/contracts says all the rest.
class KernelBuilder {
 public:
  // A prologue has the same dims and domain.
  KernelBuilder(Plan& plan, Map epilogue, std::optional<Map> prologue = {});

  const Map& epilogue() const { return epilogue_; }
  Plan& plan() const { return plan_; }
  // The epilogue's outputs and then its inputs. They are strided until they get a better access.
  std::span<Tensor> tensors() { return std::span(tensors_).first(count_tensors(epilogue_)); }
  std::span<Tensor> inputs() { return tensors().subspan(outputs()); }
  std::span<Tensor> prologue_tensors() {
    return std::span(tensors_).subspan(tensors().size(), prologue_ ? count_tensors(*prologue_) : 0);
  }
  const View& view_of(const Tensor& tensor) const { return views_[tensor.number]; }

  // Adds one that the kernel reaches itself. `dims` are those that its strides are over, if not the loop's.
  Tensor add_tensor(const std::optional<View>& view, const Dims& dims = {});
  TensorMapId add_tensor_map(const TensorMapLayout& layout);

  // Gives each tensor that is not staged the best access for runs of `width` along the inner dimension.
  void access_by_rows(int width);
  // The same, where a thread keeps the inputs that do not vary along the axes from `first` up to the inner.
  void access_by_columns(int width, int first);
  // Widens the index type if it has to count this high. The tensors are counted already.
  void count_up_to(int64_t highest);
  bool has_wide_indices() const { return wide_indices_; }
  // The dims as the kernel counts them, and the elements of a run.
  void set_loop(const Dims& counted, int width);
  int loop_bytes() const { return static_cast<int>(loop_words(lowered()).size() * sizeof(int64_t)); }

  template <class Config, class Arguments>
  void launch(const Contract<Config, Arguments>& contract, const std::type_identity_t<Config>& config,
              const std::type_identity_t<Arguments>& arguments, const Grid& grid, std::string_view details) {
    add(call(contract, config, arguments, grid), details);
  }

  // The same in two steps. With `pieces`, the kernel takes the parameters of so many calls, one after
  // another.
  template <class Config, class Arguments>
  KernelCall call(const Contract<Config, Arguments>& contract, const std::type_identity_t<Config>& config,
                  const std::type_identity_t<Arguments>& arguments, const Grid& grid, int pieces = 1) {
    return call(contract.family, contract.name, words_of<int>(config), words_of<int64_t>(arguments), grid,
                pieces);
  }
  void add(const KernelCall& call, std::string_view details) const;

 private:
  template <class Word, class Struct>
  static std::vector<Word> words_of(const Struct& value) {
    static_assert(std::is_empty_v<Struct> ||
                  (std::has_unique_object_representations_v<Struct> && alignof(Struct) == alignof(Word)));
    constexpr size_t kBytes = std::is_empty_v<Struct> ? 0 : sizeof(Struct);
    std::vector<Word> words(kBytes / sizeof(Word));
    std::copy_n(reinterpret_cast<const char*>(&value), kBytes, reinterpret_cast<char*>(words.data()));
    return words;
  }

  static size_t count_tensors(const Map& map) { return map.outputs.size() + map.inputs.size(); }
  void add_tensors(const Map& map);
  LoweredExpression lowered() const;
  size_t outputs() const { return epilogue_.outputs.size(); }
  std::vector<int64_t> loop_words(const LoweredExpression& lowered) const;
  std::string describe_tensors();
  KernelCall call(std::string_view family, std::string_view name, const std::vector<int>& config,
                  const std::vector<int64_t>& arguments, const Grid& grid, int pieces);

  Plan& plan_;
  Map epilogue_;
  std::optional<Map> prologue_;
  std::vector<View> views_;
  std::vector<Tensor> tensors_;
  std::vector<TensorMapLayout> tensor_maps_;
  Dims counted_;
  int width_ = 1;
  bool wide_indices_ = false;
};

// Both keep within 1 to 2^30.
inline int floor_power_of_two(int64_t value) {
  return static_cast<int>(std::bit_floor(static_cast<uint32_t>(std::clamp<int64_t>(value, 1, 1 << 30))));
}
inline int ceil_power_of_two(int64_t value) { return floor_power_of_two(2 * value - 1); }

// Whether a view is made of aligned vectors of `width` along `axis`. If so, the plan relies on it.
inline bool use_vectors(Plan& plan, const View& view, int axis, int width) {
  if (!plan.has_vectors(view, axis, width)) return false;
  plan.rely_on_vectors(view, width);
  return true;
}

// The widest such vectors, from `most` down by halves to `least`.
inline int widest_vectors(const Plan& plan, const View& view, int axis, int most, int least = 1) {
  while (most > least && !plan.has_vectors(view, axis, most)) most /= 2;
  return most;
}

inline constexpr int kRegistersPerMultiprocessor = 64 << 10;
inline constexpr int kSectorBytes = 32;

// On one multiprocessor, as far as shared memory goes. The driver keeps 1 KB of it for each block.
inline int blocks_in_shared_memory(const DeviceFacts& device, int64_t bytes) {
  return static_cast<int>((device.shared_memory_per_block + 1024) / (bytes + 1024));
}

}  // namespace fuseprim::impl::gpu
