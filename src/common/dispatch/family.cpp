#include "common/dispatch/family.hpp"

#include <set>
#include <unordered_map>
#include <utility>

#include "common/dispatch/choice.hpp"
#include "common/verbose.hpp"

namespace fuseprim::impl {
namespace {

// Larger tensors need 64-bit indices, which would double every family.
constexpr int64_t kMostElements = int64_t{1} << 30;

// The search ends after so many samples without a new kernel, for each that it has found.
constexpr int kPatience = 384;
constexpr int kMostPatience = 4096;
// It bounds the wait for a first size. The rarest of a larger family compile when a size needs them.
constexpr size_t kMostKernels = 80;
constexpr size_t kMostLaunches = 50'000;
constexpr size_t kMostFamilies = 4096;

bool is_turned_off() {
  const char* value = std::getenv("FUSEPRIM_COMPILE_AHEAD");
  return (value != nullptr && std::string_view(value) == "0") || disk_cache::is_cache_only();
}

// No kernel has a chain's constants in it, so the summary counts without its digits.
std::string key_without_sizes(const fuseprim_engine& engine, const Attributes& attributes,
                              const Description& largest) {
  const Modes& modes = attributes.modes;
  Text key = largest.problem.summary().lines;
  std::erase_if(key.chars, [](char letter) { return std::isalpha(letter) == 0; });
  write(key, engine.description, modes.math, modes.nan, modes.pointer_alignment, attributes.implementation);
  for (const Argument& argument : largest.arguments) {
    const Dims strides = argument.desc.strides_over(argument.desc.dims).value_or(Dims{});
    write(key, " ", argument.id, argument.desc.type, " ");
    for (const int64_t stride : strides) write(key, std::min<int64_t>(stride, 2));
  }
  return std::move(key.chars);
}

// Families that differ only in sizes which seemed fixed. Requests may decide those too, as they do the length
// of a mask that looks like a bias, and each would then pay for a search.
class Relatives {
 public:
  bool are_exhausted() const {
    const std::lock_guard lock(mutex_);
    return fruitless_searches_ >= kMostFruitless;
  }

  void add(const std::vector<KernelSource>& found) {
    const std::lock_guard lock(mutex_);
    const size_t before = kernels_.size();
    for (const KernelSource& kernel : found) kernels_.insert(std::hash<std::string>{}(kernel.text));
    fruitless_searches_ = kernels_.size() == before ? fruitless_searches_ + 1 : 0;
  }

 private:
  static constexpr int kMostFruitless = 6;

  mutable std::mutex mutex_;
  std::set<size_t> kernels_;
  int fruitless_searches_ = 0;
};

std::optional<Plans> plan_sample(const Device& device, const Attributes& attributes,
                                 const KernelFamily::Sampler& sampler, int sample) try {
  const Description description = sampler(sample);
  const auto is_large = [](const Argument& argument) { return argument.desc.elements() > kMostElements; };
  if (std::ranges::any_of(description.arguments, is_large)) return std::nullopt;
  Modes modes = attributes.modes;
  modes.is_sample = true;
  return choose_by_estimate({device, description, modes, attributes.implementation}).plans;
} catch (const Error&) {
  return std::nullopt;
}

std::vector<KernelSource> list_kernels(const Device& device, const Attributes& attributes,
                                       const KernelFamily::Sampler& sampler) {
  std::map<KernelSource, int> uses;
  size_t launches = 0;
  for (int sample = 1, end = kPatience; sample < end && launches < kMostLaunches; ++sample) {
    const std::optional<Plans> plans = plan_sample(device, attributes, sampler, sample);
    if (!plans) continue;
    for (const KernelSource* kernel : plans->kernels()) {
      ++launches;
      if (++uses[*kernel] == 1 && uses.size() <= kMostKernels)
        end = sample + std::min(kPatience * static_cast<int>(uses.size()), kMostPatience);
    }
  }
  log_line(Verbosity::creation, "found a family of ", uses.size(), " kernels");
  std::multimap<int, const KernelSource*, std::greater<>> by_uses;
  for (const auto& [kernel, count] : uses) by_uses.emplace(count, &kernel);
  std::vector<KernelSource> kernels;
  for (const auto& [count, kernel] : by_uses) {
    if (kernels.size() < kMostKernels) kernels.push_back(*kernel);
  }
  return kernels;
}

template <class Known>
std::shared_ptr<Known> known_as(std::string key) {
  static auto* const mutex = new std::mutex;
  static auto* const all = new std::unordered_map<std::string, std::shared_ptr<Known>>;
  const std::lock_guard lock(*mutex);
  if (all->size() == kMostFamilies) all->clear();
  std::shared_ptr<Known>& known = (*all)[std::move(key)];
  if (!known) known = std::make_shared<Known>();
  return known;
}

}  // namespace

std::shared_ptr<KernelFamily> KernelFamily::of(const fuseprim_engine& engine, const Attributes& attributes,
                                               const Sampler& sampler) {
  if (attributes.modes.tuning != fuseprim_tuning_mode_heuristic || engine.place.kind == fuseprim_cpu ||
      !attributes.has_other_sizes || is_turned_off())
    return nullptr;
  Description largest;
  try {
    largest = sampler(0);
  } catch (const Error&) {
    return nullptr;
  }
  const std::string kind = key_without_sizes(engine, attributes, largest);
  Text key{kind};
  for (const Argument& argument : largest.arguments) write(key, " ", argument.desc);
  // The layers of a model have many shapes of weights, each with kernels of its own.
  const auto relatives =
      largest.problem.summary().multiply_adds == 0 ? known_as<Relatives>(text(engine.place, kind)) : nullptr;
  std::shared_ptr<KernelFamily> family = known_as<KernelFamily>(text(engine.place, key.chars));
  std::call_once(family->listed_, [&] {
    if (relatives && relatives->are_exhausted()) return;
    family->record_ = {engine.device->origin_of_kernels(), text("family ", key.chars)};
    if (disk_cache::find(family->record_).value) return;
    family->kernels_ = list_kernels(*engine.device, attributes, sampler);
    if (relatives) relatives->add(family->kernels_);
  });
  return family;
}

void KernelFamily::compile(const Plans& own) {
  std::unique_lock lock(mutex_);
  const std::vector<KernelSource> siblings = std::exchange(kernels_, {});
  lock.unlock();
  if (siblings.empty()) return;
  std::vector<const KernelSource*> kernels = own.kernels();
  for (const KernelSource& sibling : siblings) kernels.push_back(&sibling);
  own.aligned.device().require_alive();
  own.aligned.device().compile(kernels);
  disk_cache::store(record_, "");
}

}  // namespace fuseprim::impl
