#pragma once

#include <utility>

#include "common/api/sized_struct.hpp"
#include "common/dispatch/call.hpp"

// Takes an entry point's parameters to a Call and back, by their types alone.
namespace fuseprim::impl {
namespace recording {

using Tensor = const_fuseprim_memory_desc_t;

inline void keep(RecordedCall& call, Tensor tensor) {
  call.tensors.push_back(tensor == nullptr ? std::nullopt : std::optional(*tensor));
}

// A list follows its count.
inline void keep(RecordedCall& call, const Tensor* list) {
  for (const Tensor tensor : std::span(list, std::get<int64_t>(call.parameters.back()))) keep(call, tensor);
}

inline void keep(RecordedCall& call, double number) { call.parameters.emplace_back(number); }

template <class Type>
void keep(RecordedCall& call, Type given) {
  if constexpr (std::is_pointer_v<Type>) {
    auto params = read_sized(given);
    params.struct_size = sizeof params;
    for (Tensor* tensor : tensors_in(params)) keep(call, std::exchange(*tensor, nullptr));
    const auto* const bytes = reinterpret_cast<const char*>(&params);
    call.parameters.emplace_back(std::vector(bytes, bytes + sizeof params));
  } else {
    call.parameters.emplace_back(static_cast<int64_t>(given));
  }
}

// Turns into the pointer that an entry point takes.
template <class Params>
struct Held {
  Params params;

  operator const Params*() const { return &params; }  // NOLINT(google-explicit-constructor)
};

struct Reader {
  const Call& call;
  const Tensor* tensors;
  int index = 0;

  template <class Type>
  auto next() {
    if constexpr (std::is_same_v<Type, Tensor>) {
      return *tensors++;
    } else if constexpr (std::is_same_v<Type, const Tensor*>) {
      return std::exchange(tensors, tensors + call.parameter<int>(index - 1));
    } else if constexpr (std::is_pointer_v<Type>) {
      using Params = std::remove_cvref_t<std::remove_pointer_t<Type>>;
      Held<Params> held{call.parameter<Params>(index++)};
      for (Tensor* tensor : tensors_in(held.params)) *tensor = *tensors++;
      return held;
    } else {
      return call.parameter<Type>(index++);
    }
  }
};

template <auto kEntryPoint, class... Types>
fuseprim_status_t make(const Call& call, Call::Tensors tensors, fuseprim_primitive_desc_t* desc,
                       const_fuseprim_engine_t engine, const_fuseprim_primitive_attr_t attr) {
  Reader reader{call, tensors.data()};
  // Braces keep the order.
  const std::tuple<decltype(reader.next<Types>())...> held{reader.next<Types>()...};
  return std::apply([&](const auto&... each) { return kEntryPoint(desc, engine, each..., attr); }, held);
}

}  // namespace recording

// Takes an entry point's parameters between the engine and the attributes. The result records them, if it is
// called once they have been checked.
template <auto kEntryPoint, class... Types>
auto call_of(Types... given) {
  return [=](RecordedCall& call) {
    (recording::keep(call, given), ...);
    call.make = recording::make<kEntryPoint, Types...>;
  };
}

}  // namespace fuseprim::impl
