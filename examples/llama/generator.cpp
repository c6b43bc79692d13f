#include "generator.hpp"

#include "replay.hpp"

namespace llama {

Generator::Generator(const Device& device, const Config& config, const Weights& weights,
                     const ModelOptions& options, size_t most_sequences, bool replays)
    : device_(device),
      options_(options),
      replays_(replays),
      model_(build_model(device, config, weights, options)) {
  const auto sequences = static_cast<fp::dim>(most_sequences);
  const fp::graph_plan widest = model_.plan({sequences, 1});
  const fp::dim rows_size =
      std::max(widest.desc_of(0).dims()[1] * sequences, widest.desc_of(0).dims()[1] + 3 * kLongestStep);
  arguments_.push_back(device.allocate({rows_size}, fp::data_type::s64));
  for (int argument = 1; argument <= config.layers + 1; ++argument)
    arguments_.emplace_back(device.engine, widest.desc_of(argument));
  for (int64_t page = options.pages - 1; page >= 0; --page) free_pages_.push_back(page);
}

void Generator::read_prompt(Sequence& sequence) {
  const int64_t length = std::ssize(sequence.tokens);
  while (length - sequence.cached > kLongestStep) step({&sequence}, kLongestStep);
  sequence.tokens.push_back(step({&sequence}, length - sequence.cached)[0]);
}

void Generator::decode(const std::vector<Sequence*>& batch) {
  const Tokens next = step(batch, 1);
  for (size_t index = 0; index < batch.size(); ++index) batch[index]->tokens.push_back(next[index]);
}

void Generator::release(Sequence& sequence) {
  free_pages_.insert(free_pages_.end(), sequence.pages.rbegin(), sequence.pages.rend());
  sequence.pages.clear();
  sequence.cached = 0;
}

void Generator::append_row(Sequence& sequence, int64_t length, std::vector<int64_t>& rows) {
  const int64_t end = sequence.cached + length;
  while (std::ssize(sequence.pages) < pages_for(end)) {
    if (free_pages_.empty()) throw std::runtime_error("the cache is full");
    sequence.pages.push_back(free_pages_.back());
    free_pages_.pop_back();
  }
  rows.insert(rows.end(), {steps_, end});
  rows.insert(rows.end(), sequence.pages.begin(), sequence.pages.end());
  rows.resize(rows.size() + options_.pages_per_sequence - sequence.pages.size(), -1);
  for (int64_t position = std::exchange(sequence.cached, end); position < end; ++position) {
    const int64_t line = sequence.pages[position / kPageSize] * kPageSize + position % kPageSize;
    rows.insert(rows.end(), {sequence.tokens[position], position, line});
  }
}

Tokens Generator::step(const std::vector<Sequence*>& batch, int64_t length) {
  const auto head_of = [](const fp::memory& memory, int64_t count) {
    return memory.view({{count}, fp::data_type::s64});
  };
  std::vector<int64_t> rows;
  for (Sequence* sequence : batch) append_row(*sequence, length, rows);
  head_of(arguments_.front(), std::ssize(rows)).write(device_.stream, rows);
  ++steps_;

  const auto planned = [&]() -> std::function<void()> {
    std::vector<const void*> addresses;
    addresses.reserve(arguments_.size());
    for (const fp::memory& argument : arguments_) addresses.push_back(argument.address());
    return [addresses, plan = model_.plan({std::ssize(batch), length}), stream = device_.stream] {
      plan.execute(stream, addresses);
    };
  };
  if (length == 1) {
    std::function<void()>& run = decode_steps_[std::ssize(batch)];
    if (!run) run = replays_ ? replay_of(device_, planned()) : planned();
    run();
  } else {
    planned()();
  }
  return head_of(arguments_.back(), std::ssize(batch)).read<int64_t>(device_.stream);
}

}  // namespace llama
