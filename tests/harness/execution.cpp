#include "harness/execution.hpp"

namespace fuseprim::test {

Execution::Execution(const engine& on, const stream& queue, const Problem& problem,
                     const primitive_desc& desc, const Buffers& buffers)
    : problem_(problem), buffers_(buffers) {
  for (const auto& [id, buffer] : buffers) {
    const memory given = arguments_[id] = place(on, queue, id, buffer);
    if (!buffer.tensor().any_layout) continue;
    const memory packed = arguments_[id] = memory(on, desc.desc_of(id));
    primitive(primitive_desc::reorder(on, given.desc(), packed.desc()))
        .execute(queue, {{arg::src, given}, {arg::dst, packed}});
  }
  for (const auto& [id, tensor] : problem.tensors) {
    if (tensor.is_output) arguments_[id] = arguments_.at(problem.owner_of(id));
  }
  if (const auto bytes = static_cast<dim>(desc.scratchpad_size()); bytes != 0) {
    // An odd address costs the most slack, and f8 is the one-byte type whose poison reads as NaN.
    scratchpad_.emplace(Tensor{.sizes = {bytes}, .type = f8_e4m3, .shift = 1});
    arguments_[arg::scratchpad] = place(on, queue, arg::scratchpad, *scratchpad_).view({{bytes}, u8});
  }
  // An input that is dst's view only to give a sum its scales or zero point is not an argument.
  std::erase_if(arguments_,
                [ids = desc.args()](const auto& entry) { return std::ranges::count(ids, entry.first) == 0; });
}

memory Execution::place(const engine& on, const stream& queue, int id, const Buffer& buffer) {
  const memory& whole = whole_[id] = memory(on, {{std::ssize(buffer.bytes)}, u8});
  whole.write(queue, buffer.bytes);
  return whole.view(buffer.tensor().desc(), buffer.origin());
}

void Execution::run(const primitive& to_run, const stream& queue) const {
  std::vector<memory_arg> memories;
  std::vector<address_arg> addresses;
  for (const auto& [id, argument] : arguments_) {
    memories.emplace_back(id, argument);
    addresses.push_back({id, argument.address()});
  }
  if (problem_.passes_addresses) {
    to_run.execute_addresses(queue, addresses);
  } else {
    to_run.execute(queue, memories);
  }
}

Buffer Execution::output(const stream& queue, int id) const {
  Buffer result(buffers_.at(id).tensor());
  whole_.at(id).read(queue, result.bytes.data(), result.bytes.size());
  return result;
}

std::string Execution::damage(const stream& queue) const {
  for (const auto& [id, buffer] : buffers_) {
    if (!problem_.writes(id) && whole_.at(id).read<std::byte>(queue) != buffer.bytes) {
      return "the input with id " + std::to_string(id) + " has changed";
    }
  }
  if (!scratchpad_) return "";
  std::vector<std::byte> after = whole_.at(arg::scratchpad).read<std::byte>(queue);
  std::fill_n(after.begin() + scratchpad_->origin(), scratchpad_->tensor().sizes[0], scratchpad_->bytes[0]);
  return after == scratchpad_->bytes ? "" : "bytes outside the scratchpad were written";
}

}  // namespace fuseprim::test
