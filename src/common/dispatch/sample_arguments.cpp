#include "common/dispatch/sample_arguments.hpp"

#include <unistd.h>

#include <cstring>
#include <random>

namespace fuseprim::impl {
namespace {

// Eight bytes of values: the bits that are drawn, and those that are always set.
struct Pattern {
  uint64_t drawn;
  uint64_t set = 0;
};

// Floating-point values get any sign and mantissa, and a magnitude from 0.5 to 2.
Pattern pattern_of(DataType type) {
  const auto& row = row_of(type);
  const int bits = row.scalar_bits();
  Pattern pattern{row.kind == TypeKind::boolean ? 1U : bits == 8 ? 0xFFU : 0x7FU};
  if (!row.is_integer()) {
    // The exponent's lowest bit is drawn, and its highest is 0.
    const uint64_t sign = type == fuseprim_e8m0 ? 0 : uint64_t{1} << (bits - 1);
    pattern.drawn = sign | ((uint64_t{2} << row.mantissa) - 1);
    pattern.set = ((uint64_t{1} << (row.exponent - 1)) - 2) << row.mantissa;
  }
  for (int filled = bits; filled < 64; filled *= 2) {
    pattern.drawn |= pattern.drawn << filled;
    pattern.set |= pattern.set << filled;
  }
  return pattern;
}

// The host promises memory that it does not have, and ends the process when that is touched.
void require_host_memory(const Description& description) {
  double bytes = 0;
  for (const Argument& argument : description.arguments)
    bytes += static_cast<double>(argument.desc.bytes().size());
  if (bytes > static_cast<double>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE)) / 4) {
    fail(fuseprim_out_of_memory, "the arguments would take over a quarter of the host's memory");
  }
}

void fill_steering(Queue& queue, const Argument& argument, void* address) {
  const MemoryDesc& desc = argument.desc;
  std::vector<char> bytes(desc.bytes().size());
  for (int64_t index = 0; index < desc.elements(); ++index) {
    int64_t offset = 0;
    for (int64_t axis = desc.rank() - 1, rest = index; axis >= 0; rest /= desc.dims[axis--])
      offset += rest % desc.dims[axis] * desc.strides[axis];
    const int64_t value = argument.sample(index);
    std::memcpy(&bytes[offset * size_of(desc.type) - desc.bytes().begin], &value, size_of(desc.type));
  }
  queue.write(static_cast<char*>(address) + desc.bytes().begin, bytes.data(), bytes.size());
}

}  // namespace

SampleArguments::SampleArguments(const fuseprim_engine& engine, const Description& description)
    : device_(*engine.device), slots_(kFirstArgumentSlot), stopwatch_(device_.create_stopwatch()) {
  if (engine.place.kind == fuseprim_cpu) require_host_memory(description);

  for (const Argument& argument : description.arguments) {
    slots_.push_back(argument.desc.elements() == 0 ? nullptr : random_tensor(argument.desc));
    if (argument.sample && slots_.back() != nullptr)
      fill_steering(stopwatch_->queue(), argument, slots_.back());
  }
}

char* SampleArguments::allocate(int64_t bytes) {
  return static_cast<char*>(allocations_.emplace_back(device_.allocate(bytes)).get());
}

char* SampleArguments::random_tensor(const MemoryDesc& desc) {
  const int64_t before = round_up(-desc.bytes().begin, kScratchpadAlignment);
  const int64_t bytes = before + desc.bytes().end;
  char* memory = allocate(bytes);

  constexpr int64_t kPeriod = 2 << 20;
  std::vector<uint64_t> words(ceil_div(std::min(bytes, kPeriod), sizeof(uint64_t)));
  std::mt19937_64 random(slots_.size());
  const Pattern pattern = pattern_of(desc.type);
  for (uint64_t& word : words) word = (random() & pattern.drawn) | pattern.set;
  for (int64_t offset = 0; offset < bytes; offset += kPeriod) {
    stopwatch_->queue().write(memory + offset, words.data(), std::min(kPeriod, bytes - offset));
  }
  return memory + before;
}

double SampleArguments::time(const std::shared_ptr<const Program>& program) {
  const int64_t needed = program->scratchpad_bytes(slots_.data());
  return stopwatch_->time([&] { stopwatch_->queue().execute(program, slots_.data(), needed); });
}

}  // namespace fuseprim::impl
