#include "common/graph/compiled.hpp"

namespace fuseprim::impl::graph {
namespace {

constexpr size_t kMostPlans = 128;

}  // namespace

Compiled::Compiled(Graph& graph) {
  schedule_ = std::make_shared<const Schedule>(graph);
  Key examples;
  for (const Size variable : schedule_->sizes.variables()) {
    examples.push_back(schedule_->sizes.examples()(variable));
    clues_.push_back(clue_for(variable));
  }
  recent_.emplace_front(key_of(examples),
                        std::make_shared<const Executable>(schedule_, examples, shared_, true));
}

Compiled::Key Compiled::key_of(std::span<const int64_t> variables) const {
  Key key(variables.size() + 1, schedule_->engine.device->thread_count());
  std::ranges::copy(variables, key.begin());
  return key;
}

Compiled::Clue Compiled::clue_for(Size variable) const {
  for (const bool is_stride : {false, true}) {
    for (int index = 0; const Schedule::Argument& argument : schedule_->arguments) {
      const Dims& sizes = is_stride ? argument.strides : argument.dims;
      if (const auto* found = std::ranges::find(sizes, variable); found != sizes.end())
        return {index, static_cast<int>(found - sizes.begin()), is_stride};
      ++index;
    }
  }
  return {};
}

std::shared_ptr<const Executable> Compiled::plan(std::span<const int64_t> variables) {
  Key key = key_of(variables);
  const auto find = [&] {
    return std::ranges::find(recent_, key, [](const auto& entry) -> auto& { return entry.first; });
  };
  {
    const std::lock_guard lock(mutex_);
    if (const auto found = find(); found != recent_.end()) {
      recent_.splice(recent_.begin(), recent_, found);
      return found->second;
    }
  }
  std::shared_ptr<const Executable> made;
  try {
    made = std::make_shared<const Executable>(schedule_, variables, shared_, false);
  } catch (const Error& error) {
    Text out{error.what()};
    for (size_t index = 0; index < variables.size(); ++index)
      write(out, index == 0 ? "; the sizes are s" : ", s", index, " = ", variables[index]);
    throw Error(error.status(), out.chars);
  }
  // Freeing a plan may wait for the device, so it comes after the lock.
  decltype(recent_) evicted;
  const std::lock_guard lock(mutex_);
  if (find() == recent_.end()) recent_.emplace_front(std::move(key), made);
  if (recent_.size() > kMostPlans) evicted.splice(evicted.begin(), recent_, std::prev(recent_.end()));
  return made;
}

void Compiled::execute(fuseprim_stream& stream, std::span<const const_fuseprim_memory_t> memories,
                       const_fuseprim_memory_t scratchpad) {
  const std::vector<Schedule::Argument>& arguments = schedule_->arguments;
  const Place place = schedule_->engine.place;
  require(memories.size() == arguments.size(), "it has ", schedule_->input_count, " inputs and ",
          arguments.size() - schedule_->input_count, " outputs, got ", memories.size(), " memories");
  std::vector<const void*> addresses(memories.size());
  for (size_t index = 0; index < memories.size(); ++index) {
    const std::string& name = arguments[index].name;
    const fuseprim_memory* const memory = memories[index];
    require(memory != nullptr, "the memory for ", name, " is null");
    require(memory->place == place, name, " is on ", memory->place, ", the graph on ", place);
    require(memory->desc.rank() == arguments[index].dims.size(), name, " must have ",
            arguments[index].dims.size(), " dims, got ", memory->desc);
    addresses[index] = memory->address;
  }
  Key variables;
  for (const Clue& clue : clues_) {
    require(clue.argument >= 0, "s", variables.size(),
            " is no dim or stride of an argument; give its value to a plan");
    const MemoryDesc& desc = memories[clue.argument]->desc;
    variables.push_back((clue.is_stride ? desc.strides : desc.dims)[clue.axis]);
  }
  const std::shared_ptr<const Executable> executable = plan(variables);
  for (size_t index = 0; const MemoryDesc& wanted : executable->descs()) {
    require(memories[index]->desc == wanted, arguments[index].name, " must be ", wanted, ", got ",
            memories[index]->desc);
    ++index;
  }
  if (const int64_t needed = executable->scratchpad_bytes(); needed != 0) {
    require(scratchpad != nullptr, "the scratchpad is missing");
    require(scratchpad->place == place, "the scratchpad is on ", scratchpad->place, ", the graph on ", place);
    require(scratchpad->desc.is_row_major() && scratchpad->desc.bytes().size() >= needed,
            "the scratchpad needs ", needed, " dense bytes, got ", scratchpad->desc);
  }
  executable->execute(stream, addresses, scratchpad == nullptr ? nullptr : scratchpad->address);
}

}  // namespace fuseprim::impl::graph
