// Turns bytes into calls of the C interface. Whatever they are, each call must return a status at once, and a
// problem that is accepted must run.
#include "interface_fuzzer.hpp"

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <fuseprim/tables.hpp>
#include <limits>
#include <memory>
#include <span>
#include <tuple>
#include <vector>

namespace {

bool succeeded(fuseprim_status_t status) {
  if (status == fuseprim_runtime_error || (status != fuseprim_success && *fuseprim_last_error() == '\0')) {
    std::fprintf(stderr, "status %d: %s\n", status, fuseprim_last_error());
    std::abort();
  }
  return status == fuseprim_success;
}

// The arguments of one problem. Most draws are small and plausible, so that many problems are valid.
class Arguments {
 public:
  explicit Arguments(std::span<const uint8_t> bytes) : bytes_(bytes) {
    const int rank = rare() ? byte() % 14 : byte() % 6;
    for (int axis = 0; axis < rank; ++axis) shape_.push_back(size());
  }

  int byte() {
    if (bytes_.empty()) return 0;
    const int first = bytes_.front();
    bytes_ = bytes_.subspan(1);
    return first;
  }

  template <class Type>
  Type draw() {
    if constexpr (std::is_same_v<Type, const_fuseprim_memory_desc_t>) {
      return byte() >= 208 ? nullptr : memory_desc();
    } else if constexpr (std::is_same_v<Type, const_fuseprim_primitive_attr_t>) {
      return byte() % 2 == 0 ? nullptr : attributes();
    } else if constexpr (std::is_pointer_v<Type>) {
      return params<std::remove_const_t<std::remove_pointer_t<Type>>>();
    } else if constexpr (std::is_same_v<Type, double>) {
      using limits = std::numeric_limits<double>;
      return std::array{
          1.0, 0.0, 0.5, 2.0, 1e-5, -1.0, 1e300, limits::infinity(), limits::quiet_NaN()}[byte() % 9];
    } else if constexpr (std::is_enum_v<Type>) {
      return static_cast<Type>(rare() ? extreme() : byte() % 4 == 3 ? near_table<Type>() : 1 + byte() % 3);
    } else {
      return static_cast<Type>(rare() ? extreme() : byte() % 5);
    }
  }

  // Draws every parameter after the handle.
  template <class Handle, class... Drawn>
  void call(fuseprim_status_t (*function)(Handle*, Drawn...), Handle* handle) {
    succeeded(std::apply(function, std::tuple<Handle*, Drawn...>{handle, draw<Drawn>()...}));
  }

  const_fuseprim_memory_desc_t memory_desc() {
    std::vector<int64_t> dims = shape_;
    for (int edits = byte() % 4 - 1; edits > 0 && !dims.empty(); --edits) {
      const auto place = dims.begin() + byte() % dims.size();
      const int edit = byte() % 4;
      if (edit == 0) {
        dims.erase(place);
      } else {
        *place = edit == 1 ? 1 : size();
      }
    }
    if (rare() && dims.size() > 1) dims = {dims[1]};
    std::vector<int64_t> strides(byte() % 4 == 3 ? dims.size() : 0);
    for (int64_t& stride : strides) stride = rare() ? extreme() : byte() - 16;
    const auto type = static_cast<fuseprim_data_type_t>(byte() % 3 == 2 ? near_table<fuseprim_data_type_t>()
                                                                        : fuseprim_f32);
    const auto rank = static_cast<int>(dims.size());
    fuseprim_memory_desc_t desc = nullptr;
    succeeded(rare() ? fuseprim_memory_desc_create_any(&desc, rank, dims.data(), type)
              : rare()
                  ? fuseprim_memory_desc_create_pitched(&desc, rank, dims.data(), type, 8 * draw<size_t>())
                  : fuseprim_memory_desc_create(&desc, rank, dims.data(), type,
                                                strides.empty() ? nullptr : strides.data()));
    owned_.emplace_back(desc, fuseprim_memory_desc_destroy);
    return desc;
  }

 private:
  bool rare() { return byte() >= 240; }
  // A value of the enum, or one just outside it.
  template <class Enum>
  int near_table() {
    return byte() % (fuseprim::detail::table_of(Enum{}).count + 2);
  }
  int64_t size() { return rare() ? extreme() : 1 + byte() % 9; }
  int64_t extreme() {
    const auto power = static_cast<int64_t>(uint64_t{1} << byte() % 64);
    return std::array{power, power > 0 ? power - 1 : ~power, power > 0 ? -power : 0, int64_t{0}}[byte() % 4];
  }

  // Every such struct is its size and then whole words, most of which stay 0.
  template <class Params>
  const Params* params() {
    words_.fill(0);
    words_[0] = rare() ? byte() : sizeof(Params);
    for (int edits = byte() % 8; edits > 0; --edits) {
      words_[1 + byte() % (sizeof(Params) / 8 - 1)] = draw<uint64_t>() << (rare() ? 32 : 0);
    }
    if constexpr (std::is_same_v<Params, fuseprim_attention_params_t>) {
      for (size_t word = offsetof(Params, slopes) / 8; word < sizeof(Params) / 8; ++word)
        words_[word] = words_[word] == 0 ? 0 : reinterpret_cast<uintptr_t>(memory_desc());
      // A size that cuts a pointer in two is no caller's.
      words_[0] -= words_[0] % 8;
    }
    return reinterpret_cast<const Params*>(words_.data());
  }

  void add_post_op(fuseprim_post_ops_t chain) {
    switch (byte() % 11) {
      case 0: return call(fuseprim_post_ops_append_sum, chain);
      case 1: return call(fuseprim_post_ops_append_eltwise, chain);
      case 2: return call(fuseprim_post_ops_append_eltwise_backward, chain);
      case 3: return call(fuseprim_post_ops_append_binary, chain);
      case 4: return call(fuseprim_post_ops_append_binary_scalar, chain);
      case 5: return call(fuseprim_post_ops_append_round, chain);
      case 6: return call(fuseprim_post_ops_append_store, chain);
      case 7: return call(fuseprim_post_ops_append_reduce, chain);
      case 8: return call(fuseprim_post_ops_append_dropout, chain);
      case 9: return call(fuseprim_post_ops_append_restore, chain);
      default: return call(fuseprim_post_ops_append_select, chain);
    }
  }

  // The parameters usually count the groups of the problem's shape.
  void add_quantization(fuseprim_primitive_attr_t attr) {
    const std::vector<int64_t> whole = shape_;
    std::vector<int64_t> groups(rare() ? byte() % 14 : shape_.size());
    for (size_t axis = 0; axis < groups.size(); ++axis) {
      groups[axis] = byte() % 2 == 0 ? 1 : size();
      if (axis < shape_.size() && groups[axis] > 0 && shape_[axis] > 0)
        shape_[axis] = (shape_[axis] - 1) / groups[axis] + 1;
    }
    const auto scales = draw<const_fuseprim_memory_desc_t>();
    const auto zero_points = byte() % 2 == 0 ? nullptr : memory_desc();
    shape_ = whole;
    const auto count = static_cast<int>(groups.size());
    succeeded(byte() % 3 == 0 ? fuseprim_primitive_attr_set_computed_quantization(attr, scales, zero_points,
                                                                                  count, groups.data())
                              : fuseprim_primitive_attr_set_quantization(attr, draw<int>(), scales,
                                                                         zero_points, count, groups.data()));
  }

  const_fuseprim_primitive_attr_t attributes() {
    fuseprim_primitive_attr_t attr = nullptr;
    fuseprim_post_ops_t chain = nullptr;
    succeeded(fuseprim_primitive_attr_create(&attr));
    succeeded(fuseprim_post_ops_create(&chain));
    owned_.emplace_back(attr, fuseprim_primitive_attr_destroy);
    for (int count = rare() ? 40 : byte() % 4; count > 0; --count) add_post_op(chain);
    succeeded((byte() % 8 == 7 ? fuseprim_primitive_attr_set_pre_ops : fuseprim_primitive_attr_set_post_ops)(
        attr, chain));
    fuseprim_post_ops_destroy(chain);
    for (int edits = byte() % 3; edits > 0; --edits) {
      const std::vector<float> scales(byte() % 10, 0.5F);
      switch (byte() % 11) {
        case 0: call(fuseprim_primitive_attr_set_runtime_output_scales, attr); break;
        case 1: call(fuseprim_primitive_attr_set_input_scales, attr); break;
        case 2: call(fuseprim_primitive_attr_set_zero_points, attr); break;
        case 3: call(fuseprim_primitive_attr_set_scratchpad_mode, attr); break;
        case 4: call(fuseprim_primitive_attr_set_math_mode, attr); break;
        case 5: call(fuseprim_primitive_attr_set_nan_mode, attr); break;
        case 6: call(fuseprim_primitive_attr_set_pointer_alignment, attr); break;
        case 8:
        case 9:
        case 10: add_quantization(attr); break;
        default:
          succeeded(fuseprim_primitive_attr_set_output_scales(attr, std::ssize(scales), draw<int>(),
                                                              scales.data()));
      }
    }
    return attr;
  }

  std::span<const uint8_t> bytes_;
  std::vector<int64_t> shape_;
  std::array<uint64_t, 32> words_{};
  std::vector<std::shared_ptr<void>> owned_;
};

using Creator = fuseprim_primitive_desc_t (*)(const_fuseprim_engine_t, Arguments&);

template <class... Drawn>
fuseprim_primitive_desc_t create_with(fuseprim_status_t (*function)(fuseprim_primitive_desc_t*,
                                                                    const_fuseprim_engine_t, Drawn...),
                                      const_fuseprim_engine_t engine, Arguments& arguments) {
  fuseprim_primitive_desc_t desc = nullptr;
  succeeded(std::apply(function, std::tuple{&desc, engine, arguments.draw<Drawn>()...}));
  return desc;
}

template <auto function>
fuseprim_primitive_desc_t create(const_fuseprim_engine_t engine, Arguments& arguments) {
  return create_with(function, engine, arguments);
}

template <>
fuseprim_primitive_desc_t create<fuseprim_concat_primitive_desc_create>(const_fuseprim_engine_t engine,
                                                                        Arguments& arguments) {
  std::vector<const_fuseprim_memory_desc_t> srcs(arguments.byte() % 4);
  std::ranges::generate(srcs, [&] { return arguments.memory_desc(); });
  const int axis = arguments.draw<int>();
  const auto dst = arguments.memory_desc();
  fuseprim_primitive_desc_t desc = nullptr;
  succeeded(fuseprim_concat_primitive_desc_create(&desc, engine, axis, static_cast<int>(srcs.size()),
                                                  srcs.data(), dst,
                                                  arguments.draw<const_fuseprim_primitive_attr_t>()));
  return desc;
}

constexpr auto kCreators = std::to_array<Creator>({
#include "creators.inc"
});

bool is_small(const_fuseprim_memory_desc_t desc, size_t bytes) {
  int rank = 0;
  const fuseprim_dim_t* dims = nullptr;
  fuseprim_memory_desc_get_dims(desc, &rank, &dims);
  double elements = 1;
  for (int axis = 0; axis < rank; ++axis) elements *= std::max<double>(dims[axis], 1);
  return bytes <= 1 << 20 && elements <= 1 << 12;
}

// The tensors hold arbitrary bytes, and so do indices and key lengths.
void run_if_small(const_fuseprim_engine_t engine, fuseprim_stream_t stream,
                  const_fuseprim_primitive_desc_t desc, Arguments& arguments) {
  int count = 0;
  const int* ids = nullptr;
  fuseprim_primitive_desc_get_args(desc, &count, &ids);
  std::vector<std::shared_ptr<fuseprim_memory>> memories;
  std::vector<fuseprim_memory_arg_t> args;
  for (const int id : std::span(ids, count)) {
    const_fuseprim_memory_desc_t layout = nullptr;
    size_t bytes = 0;
    fuseprim_memory_t memory = nullptr;
    fuseprim_primitive_desc_get_memory_desc(desc, id, &layout);
    fuseprim_memory_desc_get_size(layout, &bytes);
    if (id != FUSEPRIM_ARG_SCRATCHPAD && !is_small(layout, bytes)) return;
    if (!succeeded(fuseprim_memory_create(&memory, engine, layout))) return;
    memories.emplace_back(memory, fuseprim_memory_destroy);
    fuseprim_memory_write(memory, stream, std::vector<uint8_t>(bytes, arguments.byte()).data(), bytes);
    args.push_back({id, memory});
  }
  fuseprim_primitive_t primitive = nullptr;
  if (succeeded(fuseprim_primitive_create(&primitive, desc)))
    succeeded(fuseprim_primitive_execute(primitive, stream, count, args.data()));
  fuseprim_primitive_destroy(primitive);
}

}  // namespace

bool describe_and_run(std::span<const uint8_t> bytes) {
  static fuseprim_engine_t engine = nullptr;
  static fuseprim_stream_t stream = nullptr;
  if (engine == nullptr) {
    succeeded(fuseprim_engine_create(&engine, fuseprim_cpu, nullptr));
    succeeded(fuseprim_stream_create(&stream, engine));
  }
  Arguments arguments(bytes);
  fuseprim_primitive_desc_t desc = kCreators[arguments.byte() % kCreators.size()](engine, arguments);
  if (desc != nullptr) run_if_small(engine, stream, desc, arguments);
  fuseprim_primitive_desc_destroy(desc);
  return desc != nullptr;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  describe_and_run({data, size});
  return 0;
}
