#include "common/graph/executable.hpp"

#include <atomic>
#include <bit>
#include <future>
#include <thread>

#include "common/verbose.hpp"

namespace fuseprim::impl::graph {
namespace {

// An address, as one of the execution's slots and an offset. The index slot is null, and serves constants.
struct Address {
  int slot = kIndexSlot;
  int64_t offset = 0;
};

// All that an execution does: it has no check and no lookup left.
struct Steps {
  struct Step {
    std::shared_ptr<const Program> program;
    int64_t scratchpad;
    int argument_count;
    bool has_successor = false;
  };

  std::vector<Step> steps;
  std::vector<Address> addresses;
  int most_arguments = 0;

  void run(Slots outer) const {
    auto* const slots =
        static_cast<void**>(__builtin_alloca((kFirstArgumentSlot + most_arguments) * sizeof(void*)));
    std::copy_n(outer, kFirstArgumentSlot, slots);
    const auto at = [&](int slot, int64_t offset) {
      return reinterpret_cast<void*>(reinterpret_cast<uintptr_t>(outer[slot]) + offset);
    };
    const Address* next = addresses.data();
    for (const Step& step : steps) {
      slots[kScratchpadSlot] = at(kScratchpadSlot, step.scratchpad);
      slots[kSuccessorSlot] = step.has_successor ? static_cast<void*>(slots) : nullptr;
      for (int index = 0; index < step.argument_count; ++index, ++next)
        slots[kFirstArgumentSlot + index] = at(next->slot, next->offset);
      step.program->run(slots, outer[kStreamSlot]);
    }
  }
};

bool is_empty(const Dims& dims, const Values& values) {
  return std::ranges::any_of(dims, [&](Size size) { return values(size) == 0; });
}

class Planner {
 public:
  Planner(const Schedule& schedule, std::span<const int64_t> variables)
      : schedule_(schedule), values_(schedule.sizes.evaluate(variables)) {}

  const Values& values() const { return values_; }

  std::vector<std::shared_ptr<const Primitive>> primitives(SharedPrimitives& shared, bool is_first) const {
    std::vector<Wanted> wanted;
    std::vector<int> wanted_by_kind(2 * schedule_.stages.size(), -1);
    std::vector<int> of_stages;
    for (int index = 0; index < std::ssize(schedule_.stages); ++index) {
      const bool is_aligned = has_aligned_arguments(schedule_.stages[index]);
      int& known = wanted_by_kind[2 * schedule_.kinds[index] + (is_aligned ? 1 : 0)];
      if (known < 0) {
        known = static_cast<int>(wanted.size());
        wanted.push_back({index, is_aligned, key_of(index, is_aligned)});
        wanted.back().primitive = shared.find(wanted.back().key);
      }
      of_stages.push_back(known);
    }
    create(wanted, is_first);
    for (Wanted& each : wanted) {
      if (each.desc.planned) shared.add(std::move(each.key), each.primitive);
    }
    std::vector<std::shared_ptr<const Primitive>> all(of_stages.size());
    std::ranges::transform(of_stages, all.begin(), [&](int index) { return wanted[index].primitive; });
    return all;
  }

  MemoryPlanner::Layout lay_out(std::span<const std::shared_ptr<const Primitive>> primitives) const {
    std::vector<int64_t> bytes;
    bytes.reserve(schedule_.blocks.size() + primitives.size());
    for (const Placement& block : schedule_.blocks) bytes.push_back(block.desc(values_).bytes().size());
    for (const auto& primitive : primitives) bytes.push_back(primitive->scratchpad_bytes);
    return schedule_.memory.lay_out(bytes);
  }

  Steps steps(std::span<const std::shared_ptr<const Primitive>> primitives,
              const MemoryPlanner::Layout& layout) const {
    Steps all;
    bool follows_own_kernels = false;
    for (size_t index = 0; index < primitives.size(); ++index) {
      const Primitive& primitive = *primitives[index];
      if (!primitive.program) continue;
      const auto count = static_cast<int>(primitive.ids.size());
      // A vendor's kernel that started early might read its operands too soon.
      if (follows_own_kernels) all.steps.back().has_successor = primitive.has_only_own_kernels;
      follows_own_kernels = primitive.has_only_own_kernels;
      all.steps.push_back({primitive.program, layout.offsets[schedule_.blocks.size() + index], count});
      all.most_arguments = std::max(all.most_arguments, count);
      const std::vector<Stage::Argument>& arguments = schedule_.stages[index].arguments;
      for (const int id : primitive.ids)
        all.addresses.push_back(address_of(*std::ranges::find(arguments, id, &Stage::Argument::id), layout));
    }
    return all;
  }

 private:
  struct Wanted {
    int stage;
    bool is_aligned;
    std::string key;
    std::shared_ptr<const Primitive> primitive;
    fuseprim_primitive_desc desc;  // if that had to be made
  };

  bool has_aligned_arguments(const Stage& stage) const {
    bool is_aligned = true;
    for (const Stage::Argument& argument : stage.arguments) {
      const Schedule::Root& root = schedule_.roots[argument.root];
      if (root.home == Home::coordinates || is_empty(argument.dims, values_)) continue;
      const int64_t bits = values_(argument.offset);
      if (bits % 8 != 0)
        fail(fuseprim_invalid_argument, stage.node.name(), ": ", ArgName{argument.id},
             " starts in the middle of a byte");
      // No promise covers scales, zero points and seeds.
      if (argument.reads &&
          (argument.id >= FUSEPRIM_ARG_SCALES(0) || argument.id == FUSEPRIM_ARG_OUTPUT_SCALES))
        continue;
      const bool is_callers = root.home == Home::input || root.home == Home::output;
      is_aligned = is_aligned && (!is_callers || schedule_.modes.pointer_alignment >= kVectorBytes) &&
                   (reinterpret_cast<intptr_t>(root.address) + bits / 8) % kVectorBytes == 0;
    }
    return is_aligned;
  }

  std::string key_of(int index, bool is_aligned) const {
    const Stage& stage = schedule_.stages[index];
    std::string key;
    add_key(key, schedule_.kinds[index], is_aligned, schedule_.engine.device->thread_count());
    for (const Stage::Argument& argument : stage.arguments)
      add_key(key, values_(argument.dims), values_(argument.strides));
    for (const auto& [id, size] : stage.scalars) add_key(key, values_(size));
    return key;
  }

  void create(std::vector<Wanted>& wanted, bool is_first) const {
    // Other work on the device would disturb a measurement.
    const bool is_parallel = is_first && schedule_.engine.place.kind != fuseprim_cpu &&
                             schedule_.modes.tuning != fuseprim_tuning_mode_measure;
    const auto count = static_cast<int>(wanted.size());
    for_each_index(count, is_parallel, [&](int index) {
      Wanted& each = wanted[index];
      if (!each.primitive) each.desc = describe(schedule_.stages[each.stage], each.is_aligned);
    });
    std::vector<const KernelSource*> kernels;
    for (const Wanted& each : wanted) {
      if (each.desc.planned)
        std::ranges::copy(each.desc.planned->plans.kernels(), std::back_inserter(kernels));
    }
    schedule_.engine.device->require_alive();
    schedule_.engine.device->compile(kernels);
    for_each_index(count, is_parallel, [&](int index) {
      Wanted& each = wanted[index];
      if (!each.primitive) each.primitive = build(schedule_.stages[each.stage], each.desc);
    });
  }

  fuseprim_primitive_desc describe(const Stage& stage, bool is_aligned) const {
    Modes modes = schedule_.modes;
    modes.pointer_alignment = is_aligned ? kVectorBytes : 0;
    // Where other stages have sizes that change, one without any needs no family of kernels.
    const bool is_fixed = std::ranges::none_of(stage.arguments, &Placement::has_symbols);
    return stage.describe(schedule_.engine,
                          {.values = values_,
                           .modes = modes,
                           .is_planned = true,
                           .has_other_sizes = !is_fixed || schedule_.sizes.variables().empty()});
  }

  static std::shared_ptr<const Primitive> build(const Stage& stage, const fuseprim_primitive_desc& desc) {
    const Planned& planned = *desc.planned;
    Primitive primitive{.program = planned.description.is_empty() ? nullptr : build_program(desc),
                        .scratchpad_bytes = planned.plans.scratchpad_bytes()};
    for (const Argument& argument : planned.description.arguments) primitive.ids.push_back(argument.id);
    const auto is_own = [](const Plan& plan) {
      const auto has_source = [](const Launch& launch) { return !launch.kernel.text.empty(); };
      return !plan.launches().empty() && std::ranges::all_of(plan.launches(), has_source);
    };
    primitive.has_only_own_kernels =
        is_own(planned.plans.aligned) && (!planned.plans.unaligned || is_own(*planned.plans.unaligned));
    const size_t launches = planned.plans.aligned.launches().size();
    primitive.summary = impl::text(stage.is_map ? "map" : name_of(planned.kind), " by ",
                                   planned.implementation, ", ", planned.description.arguments.front().desc,
                                   ", ", launches, launches == 1 ? " launch" : " launches");
    return std::make_shared<const Primitive>(std::move(primitive));
  }

  Address address_of(const Stage::Argument& argument, const MemoryPlanner::Layout& layout) const {
    if (is_empty(argument.dims, values_)) return {};
    const Schedule::Root& root = schedule_.roots[argument.root];
    const int64_t offset = values_(argument.offset) / 8;
    if (root.home == Home::scratchpad) return {kScratchpadSlot, layout.offsets[root.index] + offset};
    if (root.home == Home::constant) return {kIndexSlot, reinterpret_cast<intptr_t>(root.address) + offset};
    return {kFirstArgumentSlot + root.index, offset};
  }

  const Schedule& schedule_;
  Values values_;
};

}  // namespace

void for_each_index(int count, bool is_parallel, const std::function<void(int)>& work) {
  constexpr int kMostThreads = 32;
  std::vector<std::exception_ptr> failures(count);
  std::atomic<int> next = 0;
  const auto take_turns = [&] {
    for (int index = next++; index < count; index = next++) {
      try {
        work(index);
      } catch (...) {
        failures[index] = std::current_exception();
        next = count;
      }
    }
  };
  const int threads =
      is_parallel ? std::min({count, kMostThreads, static_cast<int>(std::thread::hardware_concurrency())})
                  : 1;
  std::vector<std::future<void>> others(std::max(threads - 1, 0));
  for (std::future<void>& other : others) other = std::async(std::launch::async, take_turns);
  take_turns();
  for (std::future<void>& other : others) other.get();
  for (const std::exception_ptr& failure : failures) {
    if (failure) std::rethrow_exception(failure);
  }
}

std::shared_ptr<const Primitive> SharedPrimitives::find(const std::string& key) {
  const std::lock_guard lock(mutex_);
  const auto found = by_key_.find(key);
  return found == by_key_.end() ? nullptr : found->second.lock();
}

void SharedPrimitives::add(std::string key, const std::shared_ptr<const Primitive>& primitive) {
  const std::lock_guard lock(mutex_);
  by_key_[std::move(key)] = primitive;
  if (by_key_.size() < next_sweep_) return;
  std::erase_if(by_key_, [](const auto& entry) { return entry.second.expired(); });
  next_sweep_ = 2 * by_key_.size();
}

Executable::Executable(std::shared_ptr<const Schedule> schedule, std::span<const int64_t> variables,
                       SharedPrimitives& shared, bool is_first)
    : schedule_(std::move(schedule)), variables_(variables.begin(), variables.end()) {
  const Planner planner(*schedule_, variables);
  descs_.reserve(schedule_->arguments.size());
  for (const Schedule::Argument& argument : schedule_->arguments) {
    fuseprim_memory_desc& desc = descs_.emplace_back(argument.desc(planner.values()));
    // An axis of size 1 shows the stride that it would have in a dense tensor.
    for (int64_t back = 0, dense = 1; back < desc.rank() && !desc.packed; ++back) {
      const auto axis = static_cast<int>(argument.order.from_end(static_cast<int>(back)));
      if (argument.dims[axis] == 1) desc.strides[axis] = dense;
      dense *= std::max<int64_t>(desc.dims[axis], 1);
    }
    are_empty_.push_back(desc.elements() == 0);
  }
  primitives_ = planner.primitives(shared, is_first);
  const MemoryPlanner::Layout layout = planner.lay_out(primitives_);
  scratchpad_bytes_ = layout.bytes;
  // As one program, it is one execution to a stream, and what a captured CUDA graph keeps alive.
  Plans plans{Plan(*schedule_->engine.device)};
  plans.aligned.add("", std::make_shared<const Steps>(planner.steps(primitives_, layout)));
  program_ = std::make_shared<const Program>(
      "fuseprim graph", plans,
      std::const_pointer_cast<std::vector<std::shared_ptr<void>>>(schedule_->constants));
  if (is_verbose(Verbosity::creation)) log_line(Verbosity::creation, "planned ", text());
}

// The slack lets the caller's scratchpad lie at any address.
int64_t Executable::scratchpad_bytes() const {
  return schedule_->has_user_scratchpad && scratchpad_bytes_ != 0
             ? scratchpad_bytes_ + kScratchpadAlignment - 1
             : 0;
}

const std::string& Executable::text() const {
  std::call_once(has_text_, [&] {
    Text out;
    write(out, "graph on ", schedule_->engine.place);
    for (size_t index = 0; index < variables_.size(); ++index)
      write(out, ", s", index, " = ", variables_[index]);
    write(out, ": ", primitives_.size(), primitives_.size() == 1 ? " step" : " steps", ", scratchpad ",
          scratchpad_bytes_, " bytes, derived constants ", schedule_->derived_bytes, " bytes");
    for (size_t index = 0; index < primitives_.size(); ++index)
      write(out, "\n  ", primitives_[index]->summary, ": ", schedule_->stages[index].node.name());
    text_ = std::move(out.chars);
  });
  return text_;
}

void Executable::check_addresses(std::span<const void* const> addresses) const {
  const std::vector<Schedule::Argument>& arguments = schedule_->arguments;
  require(addresses.size() == arguments.size(), "it has ", schedule_->input_count, " inputs and ",
          arguments.size() - schedule_->input_count, " outputs, got ", addresses.size(), " arguments");
  // A hash table of the addresses, which holds each argument's number plus 1.
  const int bits = std::bit_width(2 * addresses.size() + 1);
  std::vector<uint32_t> seen(size_t{1} << bits);
  for (size_t index = 0; index < addresses.size(); ++index) {
    if (are_empty_[index]) continue;
    const Schedule::Argument& argument = arguments[index];
    const auto address = reinterpret_cast<uintptr_t>(addresses[index]);
    require(address != 0, argument.name, " has a null address");
    require((address & (argument.alignment - 1)) == 0, argument.name, " must be aligned to ",
            argument.alignment, " bytes");
    size_t place = address * 0x9E3779B97F4A7C15 >> (64 - bits);
    while (seen[place] != 0 && addresses[seen[place] - 1] != addresses[index])
      place = (place + 1) & (seen.size() - 1);
    if (seen[place] != 0) {
      const Schedule::Argument& other = arguments[seen[place] - 1];
      require(!argument.is_written && !other.is_written, argument.name, " is at the address of ", other.name,
              ", and the graph writes to one of them");
    }
    seen[place] = index + 1;
  }
}

void Executable::execute(fuseprim_stream& stream, std::span<const void* const> addresses,
                         void* scratchpad) const {
  const Place place = schedule_->engine.place;
  require(stream.place == place, "the stream is on ", stream.place, ", the graph on ", place);
  check_addresses(addresses);
  std::vector<void*> slots(kFirstArgumentSlot + addresses.size());
  std::ranges::transform(addresses, slots.begin() + kFirstArgumentSlot,
                         [](const void* address) { return const_cast<void*>(address); });
  if (scratchpad_bytes() != 0) {
    require(scratchpad != nullptr, "the scratchpad is missing");
    slots[kScratchpadSlot] =
        static_cast<char*>(scratchpad) + -reinterpret_cast<uintptr_t>(scratchpad) % kScratchpadAlignment;
  }
  if (is_verbose(Verbosity::execution)) log_line(Verbosity::execution, "executing ", text());
  stream.queue->execute(program_, slots.data(), schedule_->has_user_scratchpad ? 0 : scratchpad_bytes_);
}

}  // namespace fuseprim::impl::graph
