// The objects that every primitive shares. Include <fuseprim/fuseprim.hpp>, not this.
#pragma once

#include <fuseprim/generated/enums.hpp>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

namespace fuseprim {

using dim = fuseprim_dim_t;
using dims = std::vector<dim>;

class error : public std::runtime_error {
 public:
  error(fuseprim::status status, const std::string& message) : runtime_error(message), status_(status) {}
  fuseprim::status status() const { return status_; }

 private:
  fuseprim::status status_;
};

// Throws the thread's latest error unless a C call succeeded.
inline void check(fuseprim_status_t result) {
  if (result != fuseprim_success) throw error(static_cast<status>(result), fuseprim_last_error());
}

namespace detail {

template <class T>
struct identity {
  using type = T;
};

// Calls a C function, converting the wrapper's enums to the C ones.
template <class... Parameters, class... Arguments>
void call(fuseprim_status_t (*function)(Parameters...), Arguments... arguments) {
  check(function(static_cast<Parameters>(arguments)...));
}

// Calls a C getter whose last parameter receives the result.
template <class Result, class Handle>
Result get(fuseprim_status_t (*getter)(Handle, Result*), typename identity<Handle>::type handle) {
  Result result;
  check(getter(handle, &result));
  return result;
}

template <class Result, class Handle>
Result get(fuseprim_status_t (*getter)(Handle, int, Result*), typename identity<Handle>::type handle,
           int key) {
  Result result;
  check(getter(handle, key, &result));
  return result;
}

// Calls a C constructor, whose first parameter receives the handle.
template <class Object, class... Parameters, class... Arguments>
Object* create(fuseprim_status_t (*constructor)(Object**, Parameters...), Arguments... arguments) {
  Object* handle = nullptr;
  call(constructor, &handle, arguments...);
  return handle;
}

template <class Params>
Params defaults() {
  Params params{};
  params.struct_size = sizeof(Params);
  return params;
}

template <class Object, fuseprim_status_t (*destroy)(Object*)>
class shared_handle {
 public:
  Object* get() const { return handle_.get(); }
  explicit operator bool() const { return handle_ != nullptr; }

 protected:
  void own(Object* handle) { handle_.reset(handle, destroy); }

 private:
  std::shared_ptr<Object> handle_;
};

template <class Object, fuseprim_status_t (*destroy)(Object*),
          fuseprim_status_t (*clone)(Object**, const Object*)>
class value_handle {
 public:
  value_handle(const value_handle& other) : handle_(create(clone, other.handle_)) {}
  value_handle(value_handle&& other) noexcept : handle_(std::exchange(other.handle_, nullptr)) {}
  value_handle& operator=(value_handle other) noexcept {
    std::swap(handle_, other.handle_);
    return *this;
  }
  ~value_handle() { destroy(handle_); }
  Object* get() const { return handle_; }

 protected:
  explicit value_handle(Object* handle) : handle_(handle) {}

 private:
  Object* handle_;
};

}  // namespace detail

class engine : public detail::shared_handle<fuseprim_engine, fuseprim_engine_destroy> {
 public:
  engine() = default;
  explicit engine(engine_kind kind, int device_index = 0) : engine(kind, options_of(device_index, 0)) {}
  engine(engine_kind kind, const fuseprim_engine_options_t& options) {
    own(detail::create(fuseprim_engine_create, kind, &options));
  }
  static engine cpu(int max_threads) { return {engine_kind::cpu, options_of(0, max_threads)}; }
  static int count(engine_kind kind) {
    return detail::get(fuseprim_engine_get_count, static_cast<fuseprim_engine_kind_t>(kind));
  }

  engine_kind kind() const { return static_cast<engine_kind>(detail::get(fuseprim_engine_get_kind, get())); }
  int device_index() const { return detail::get(fuseprim_engine_get_device_index, get()); }
  int thread_count() const { return detail::get(fuseprim_engine_get_thread_count, get()); }
  std::string description() const { return detail::get(fuseprim_engine_get_description, get()); }
  std::vector<std::string> implementations(primitive_kind kind) const {
    std::vector<std::string> names;
    while (true) {
      const char* name = nullptr;
      detail::call(fuseprim_engine_get_implementation, get(), kind, names.size(), &name);
      if (name == nullptr) return names;
      names.emplace_back(name);
    }
  }

 private:
  static fuseprim_engine_options_t options_of(int device_index, int max_threads) {
    auto options = detail::defaults<fuseprim_engine_options_t>();
    options.device_index = device_index;
    options.max_threads = max_threads;
    return options;
  }
};

class stream : public detail::shared_handle<fuseprim_stream, fuseprim_stream_destroy> {
 public:
  stream() = default;
  explicit stream(const engine& on) { own(detail::create(fuseprim_stream_create, on.get())); }
  // Wraps a cudaStream_t.
  stream(const engine& on, void* native) { own(detail::create(fuseprim_stream_wrap, on.get(), native)); }

  void* native() const { return detail::get(fuseprim_stream_get_native, get()); }
  void wait() const { check(fuseprim_stream_wait(get())); }
};

class memory_desc : public detail::value_handle<fuseprim_memory_desc, fuseprim_memory_desc_destroy,
                                                fuseprim_memory_desc_clone> {
 public:
  memory_desc(const fuseprim::dims& sizes, fuseprim::data_type type)
      : value_handle(detail::create(fuseprim_memory_desc_create, sizes.size(), sizes.data(), type, nullptr)) {
  }
  memory_desc(const fuseprim::dims& sizes, fuseprim::data_type type, const fuseprim::dims& strides)
      : value_handle(detail::create(fuseprim_memory_desc_create, common_rank(sizes, strides), sizes.data(),
                                    type, strides.data())) {}
  static memory_desc pitched(const fuseprim::dims& sizes, fuseprim::data_type type, size_t pitch_bytes) {
    return memory_desc(
        detail::create(fuseprim_memory_desc_create_pitched, sizes.size(), sizes.data(), type, pitch_bytes));
  }
  static memory_desc any(const fuseprim::dims& sizes, fuseprim::data_type type) {
    return memory_desc(detail::create(fuseprim_memory_desc_create_any, sizes.size(), sizes.data(), type));
  }
  static memory_desc mask_summary(const memory_desc& mask) {
    return memory_desc(detail::create(fuseprim_memory_desc_create_mask_summary, mask.get()));
  }
  static memory_desc copy_of(const_fuseprim_memory_desc_t existing) {
    return memory_desc(detail::create(fuseprim_memory_desc_clone, existing));
  }

  fuseprim::dims dims() const {
    int rank = 0;
    const dim* sizes = nullptr;
    check(fuseprim_memory_desc_get_dims(get(), &rank, &sizes));
    return {sizes, sizes + rank};
  }
  fuseprim::dims strides() const {
    const dim* first = detail::get(fuseprim_memory_desc_get_strides, get());
    return {first, first + dims().size()};
  }
  fuseprim::data_type data_type() const {
    return static_cast<fuseprim::data_type>(detail::get(fuseprim_memory_desc_get_data_type, get()));
  }
  fuseprim::layout layout() const {
    return static_cast<fuseprim::layout>(detail::get(fuseprim_memory_desc_get_layout, get()));
  }
  size_t size() const { return detail::get(fuseprim_memory_desc_get_size, get()); }

  bool operator==(const memory_desc& other) const {
    int equal = 0;
    check(fuseprim_memory_desc_equal(get(), other.get(), &equal));
    return equal != 0;
  }
  bool operator!=(const memory_desc& other) const { return !(*this == other); }

 private:
  explicit memory_desc(fuseprim_memory_desc_t handle) : value_handle(handle) {}
  static size_t common_rank(const fuseprim::dims& sizes, const fuseprim::dims& strides) {
    if (sizes.size() == strides.size()) return sizes.size();
    throw error(status::invalid_argument, "memory descriptor: got " + std::to_string(sizes.size()) +
                                              " dims and " + std::to_string(strides.size()) + " strides");
  }
};

class memory : public detail::shared_handle<fuseprim_memory, fuseprim_memory_destroy> {
 public:
  memory() = default;
  memory(const engine& on, const memory_desc& desc) {
    own(detail::create(fuseprim_memory_create, on.get(), desc.get()));
  }
  // Wraps the caller's storage.
  memory(const engine& on, const memory_desc& desc, void* address) {
    own(detail::create(fuseprim_memory_wrap, on.get(), desc.get(), address));
  }
  memory view(const memory_desc& desc, int64_t byte_offset = 0) const {
    memory result;
    result.own(detail::create(fuseprim_memory_create_view, get(), desc.get(), byte_offset));
    return result;
  }

  memory_desc desc() const { return memory_desc::copy_of(detail::get(fuseprim_memory_get_desc, get())); }
  void* address() const { return detail::get(fuseprim_memory_get_address, get()); }
  void set_address(void* address) const { check(fuseprim_memory_set_address(get(), address)); }

  void write(const stream& on, const void* host, size_t size) const {
    check(fuseprim_memory_write(get(), on.get(), host, size));
  }
  void read(const stream& on, void* host, size_t size) const {
    check(fuseprim_memory_read(get(), on.get(), host, size));
  }
  // These convert nothing: a built-in Element must be a byte, or as the tensor stores its values.
  template <class Element>
  void write(const stream& on, const std::vector<Element>& host) const {
    require_stored_as<Element>();
    write(on, host.data(), host.size() * sizeof(Element));
  }
  template <class Element>
  std::vector<Element> read(const stream& on) const {
    require_stored_as<Element>();
    std::vector<Element> host(desc().size() / sizeof(Element));
    read(on, host.data(), host.size() * sizeof(Element));
    return host;
  }

 private:
  template <class Element>
  void require_stored_as() const {
    if constexpr (std::is_arithmetic_v<Element> && sizeof(Element) > 1) {
      constexpr bool is_real = std::is_floating_point_v<Element>;
      const data_type type = desc().data_type();
      const auto types = detail::table_of(type);
      if (types.has(static_cast<int>(type))) {
        const detail::data_type_row& stored = types[static_cast<int>(type)];
        // No built-in type is a 16-bit float, so an integer holds its bits.
        const bool is_alike = stored.is_integer() != is_real || sizeof(Element) == 2;
        if (is_alike && stored.scalar_bits() == 8 * sizeof(Element)) return;
      }
      throw error(status::invalid_argument, "memory: the tensor's values are not " +
                                                std::to_string(8 * sizeof(Element)) +
                                                (is_real ? "-bit floating-point numbers" : "-bit integers"));
    }
  }
};

// The parameters of an appended post-op can be read through the C interface, with get().
class post_ops
    : public detail::value_handle<fuseprim_post_ops, fuseprim_post_ops_destroy, fuseprim_post_ops_clone> {
 public:
  post_ops() : value_handle(detail::create(fuseprim_post_ops_create)) {}
  static post_ops copy_of(const_fuseprim_post_ops_t existing) {
    return post_ops(detail::create(fuseprim_post_ops_clone, existing));
  }

  int count() const { return detail::get(fuseprim_post_ops_get_count, get()); }
  post_op_kind kind(int index) const {
    return static_cast<post_op_kind>(detail::get(fuseprim_post_ops_get_kind, get(), index));
  }

  post_ops& append_sum(double scale = 1, int32_t zero_point = 0) {
    return append(fuseprim_post_ops_append_sum, scale, zero_point);
  }
  // A parameter may be left out if the algorithm does not take it, or if its usual value is 0.
  post_ops& append_eltwise(eltwise_alg alg) {
    require_enough(alg, 0);
    return append_eltwise(alg, 0, 0);
  }
  post_ops& append_eltwise(eltwise_alg alg, double alpha) {
    require_enough(alg, 1);
    return append_eltwise(alg, alpha, 0);
  }
  post_ops& append_eltwise(eltwise_alg alg, double alpha, double beta) {
    return append(fuseprim_post_ops_append_eltwise, alg, alpha, beta);
  }
  post_ops& append_eltwise_backward(eltwise_alg alg, double alpha, double beta, gradient_source source,
                                    const memory_desc& operand) {
    return append(fuseprim_post_ops_append_eltwise_backward, alg, alpha, beta, source, operand.get());
  }
  post_ops& append_binary(binary_alg alg, const memory_desc& operand,
                          operand_order order = operand_order::second) {
    return append(fuseprim_post_ops_append_binary, alg, order, operand.get());
  }
  post_ops& append_binary_scalar(binary_alg alg, double operand,
                                 operand_order order = operand_order::second) {
    return append(fuseprim_post_ops_append_binary_scalar, alg, order, operand);
  }
  post_ops& append_select(const memory_desc& condition, const memory_desc& operand) {
    return append(fuseprim_post_ops_append_select, condition.get(), operand.get());
  }
  post_ops& append_round(data_type type) {
    return append(fuseprim_post_ops_append_round, static_cast<fuseprim_data_type_t>(type));
  }
  post_ops& append_store(const memory_desc& output) {
    return append(fuseprim_post_ops_append_store, output.get());
  }
  post_ops& append_reduce(reduction_alg alg, const memory_desc& output) {
    return append(fuseprim_post_ops_append_reduce, alg, output.get());
  }
  post_ops& append_dropout(double p, int64_t seed, int64_t offset = 0, at_runtime added = at_runtime::none) {
    return append(fuseprim_post_ops_append_dropout, p, seed, offset, added);
  }
  post_ops& append_restore(int step) { return append(fuseprim_post_ops_append_restore, step); }

 private:
  explicit post_ops(fuseprim_post_ops_t handle) : value_handle(handle) {}
  static void require_enough(eltwise_alg alg, int given) {
    const auto functions = detail::table_of(alg);
    if (!functions.has(static_cast<int>(alg))) return;
    const detail::eltwise_alg_row& function = functions[static_cast<int>(alg)];
    const int needed = function.parameter_count == 2 && function.b != 0.0  ? 2
                       : function.parameter_count > 0 && function.a != 0.0 ? 1
                                                                           : 0;
    if (given >= needed) return;
    throw error(status::invalid_argument, std::string("post-ops: this eltwise algorithm needs its ") +
                                              (needed == 1 ? "alpha" : "alpha and beta"));
  }
  template <class Function, class... Arguments>
  post_ops& append(Function function, Arguments... arguments) {
    detail::call(function, get(), arguments...);
    return *this;
  }
};

// A tensor's scales and zero points, one of each for every block of `groups` elements.
struct quantization {
  std::optional<memory_desc> scales;
  std::optional<memory_desc> zero_points;
  fuseprim::dims groups;
};

class primitive_attr : public detail::value_handle<fuseprim_primitive_attr, fuseprim_primitive_attr_destroy,
                                                   fuseprim_primitive_attr_clone> {
 public:
  primitive_attr() : value_handle(detail::create(fuseprim_primitive_attr_create)) {}

  primitive_attr& set_output_scales(int mask, const std::vector<float>& scales) {
    return set(fuseprim_primitive_attr_set_output_scales, scales.size(), mask, scales.data());
  }
  primitive_attr& set_runtime_output_scales(int mask) {
    return set(fuseprim_primitive_attr_set_runtime_output_scales, mask);
  }
  primitive_attr& set_input_scales(int arg, int mask = 0) {
    return set(fuseprim_primitive_attr_set_input_scales, arg, mask);
  }
  primitive_attr& set_zero_points(int arg, int mask = 0) {
    return set(fuseprim_primitive_attr_set_zero_points, arg, mask);
  }
  primitive_attr& set_quantization(int arg, const quantization& given) {
    return set(fuseprim_primitive_attr_set_quantization, arg, or_null(given.scales),
               or_null(given.zero_points), given.groups.size(), given.groups.data());
  }
  primitive_attr& set_computed_quantization(const quantization& wanted) {
    return set(fuseprim_primitive_attr_set_computed_quantization, or_null(wanted.scales),
               or_null(wanted.zero_points), wanted.groups.size(), wanted.groups.data());
  }
  primitive_attr& set_post_ops(const post_ops& chain) {
    return set(fuseprim_primitive_attr_set_post_ops, chain.get());
  }
  primitive_attr& set_pre_ops(const post_ops& chain) {
    return set(fuseprim_primitive_attr_set_pre_ops, chain.get());
  }
  primitive_attr& set_scratchpad_mode(scratchpad_mode mode) {
    return set(fuseprim_primitive_attr_set_scratchpad_mode, mode);
  }
  primitive_attr& set_math_mode(math_mode mode) { return set(fuseprim_primitive_attr_set_math_mode, mode); }
  primitive_attr& set_nan_mode(nan_mode mode) { return set(fuseprim_primitive_attr_set_nan_mode, mode); }
  primitive_attr& set_tuning_mode(tuning_mode mode) {
    return set(fuseprim_primitive_attr_set_tuning_mode, mode);
  }
  primitive_attr& set_pointer_alignment(size_t bytes) {
    return set(fuseprim_primitive_attr_set_pointer_alignment, bytes);
  }
  primitive_attr& set_implementation(const std::string& name) {
    return set(fuseprim_primitive_attr_set_implementation, name.c_str());
  }

  // The mask and the scales.
  std::pair<int, std::vector<float>> get_output_scales() const {
    dim count = 0;
    int mask = 0;
    const float* scales = nullptr;
    check(fuseprim_primitive_attr_get_output_scales(get(), &count, &mask, &scales));
    return {mask, {scales, scales + count}};
  }
  int get_input_scales(int arg) const {
    return detail::get(fuseprim_primitive_attr_get_input_scales, get(), arg);
  }
  int get_zero_points(int arg) const {
    return detail::get(fuseprim_primitive_attr_get_zero_points, get(), arg);
  }
  quantization get_quantization(int arg) const {
    return read_quantization(fuseprim_primitive_attr_get_quantization, arg);
  }
  quantization get_computed_quantization() const {
    return read_quantization(fuseprim_primitive_attr_get_computed_quantization);
  }
  post_ops get_post_ops() const {
    return post_ops::copy_of(detail::get(fuseprim_primitive_attr_get_post_ops, get()));
  }
  post_ops get_pre_ops() const {
    return post_ops::copy_of(detail::get(fuseprim_primitive_attr_get_pre_ops, get()));
  }
  scratchpad_mode get_scratchpad_mode() const {
    return static_cast<scratchpad_mode>(detail::get(fuseprim_primitive_attr_get_scratchpad_mode, get()));
  }
  math_mode get_math_mode() const {
    return static_cast<math_mode>(detail::get(fuseprim_primitive_attr_get_math_mode, get()));
  }
  nan_mode get_nan_mode() const {
    return static_cast<nan_mode>(detail::get(fuseprim_primitive_attr_get_nan_mode, get()));
  }
  tuning_mode get_tuning_mode() const {
    return static_cast<tuning_mode>(detail::get(fuseprim_primitive_attr_get_tuning_mode, get()));
  }
  size_t get_pointer_alignment() const {
    return detail::get(fuseprim_primitive_attr_get_pointer_alignment, get());
  }
  std::string get_implementation() const {
    return detail::get(fuseprim_primitive_attr_get_implementation, get());
  }

 private:
  static const_fuseprim_memory_desc_t or_null(const std::optional<memory_desc>& desc) {
    return desc ? desc->get() : nullptr;
  }
  template <class Function, class... Arguments>
  quantization read_quantization(Function function, Arguments... arguments) const {
    const_fuseprim_memory_desc_t scales = nullptr;
    const_fuseprim_memory_desc_t zero_points = nullptr;
    int count = 0;
    const dim* groups = nullptr;
    check(function(get(), arguments..., &scales, &zero_points, &count, &groups));
    const auto copy = [](const_fuseprim_memory_desc_t desc) {
      return desc != nullptr ? std::optional(memory_desc::copy_of(desc)) : std::nullopt;
    };
    return {copy(scales), copy(zero_points), {groups, groups + count}};
  }
  template <class Function, class... Arguments>
  primitive_attr& set(Function function, Arguments... arguments) {
    detail::call(function, get(), arguments...);
    return *this;
  }
};

}  // namespace fuseprim
