#include "gpu/runtime/kernel_cache.hpp"

#include <sched.h>

#include <atomic>
#include <future>
#include <unordered_set>

#include "common/verbose.hpp"
#include "gpu/runtime/compiler.hpp"

namespace fuseprim::impl::gpu {

namespace {

// The cores that the process may use, up to a limit, since each compiler takes about 100 MB.
size_t compiling_threads() {
  cpu_set_t allowed{};
  sched_getaffinity(0, sizeof allowed, &allowed);
  return std::clamp(CPU_COUNT(&allowed), 2, 32);
}

}  // namespace

LoadedKernel::LoadedKernel(const Context& context, const std::string& image, const char* entry) {
  const SetupScope scope(context);
  CUmodule module = nullptr;
  check(cuModuleLoadData(&module, image.c_str()), "to load a kernel");
  // cuModuleUnload waits for the work that is queued.
  module_ = context.own(module, cuModuleUnload);
  check(cuModuleGetFunction(&function_, module, entry), "to find a kernel");
}

KernelCache::KernelCache(const Context& context, int capability)
    : context_(context), capability_(capability), compilers_(static_cast<ptrdiff_t>(compiling_threads())) {}

void KernelCache::prepare(std::vector<const KernelSource*> sources) {
  {
    std::unordered_set<std::string_view> seen;
    const std::lock_guard lock(mutex_);
    std::erase_if(sources, [&](const KernelSource* source) {
      return by_source_.contains(source->text) || !seen.insert(source->text).second;
    });
  }
  if (sources.empty()) return;
  std::atomic<size_t> next = 0;
  const auto work = [&] {
    for (size_t index = next++; index < sources.size(); index = next++) {
      try {
        get(*sources[index]);
      } catch (const Error& failure) {
        // A launch that needs this kernel will ask for it again.
        log_line(Verbosity::creation, "left out a kernel: ", failure.what());
      }
    }
  };
  std::vector<std::future<void>> others(std::min(sources.size(), compiling_threads()) - 1);
  for (std::future<void>& other : others) other = std::async(work);
  work();
  for (std::future<void>& other : others) other.get();
}

void KernelCache::clear() {
  const std::lock_guard lock(mutex_);
  by_source_.clear();
  newest_first_.clear();
}

LoadedKernel KernelCache::get(const KernelSource& wanted) {
  const std::string& source = wanted.text;
  std::unique_lock lock(mutex_);
  if (const auto found = by_source_.find(source); found != by_source_.end()) {
    newest_first_.splice(newest_first_.begin(), newest_first_, found->second);
    return found->second->second;
  }
  // Threads compile side by side, and one that wants what another is compiling waits for that.
  std::packaged_task<LoadedKernel()> task([&] { return load_and_keep(wanted); });
  const auto [entry, is_first] = in_progress_.try_emplace(source, task.get_future());
  const std::shared_future<LoadedKernel> result = entry->second;
  lock.unlock();
  if (is_first) {
    task();
    lock.lock();
    in_progress_.erase(source);
  }
  return result.get();
}

LoadedKernel KernelCache::load_and_keep(const KernelSource& source) {
  compilers_.acquire();
  const std::unique_ptr<std::counting_semaphore<>, void (*)(std::counting_semaphore<>*)> turn(
      &compilers_, [](auto* taken) { taken->release(); });
  LoadedKernel kernel(context_, compile(source.text, capability_), source.entry.c_str());
  const std::lock_guard lock(mutex_);
  newest_first_.emplace_front(source.text, kernel);
  by_source_.emplace(newest_first_.front().first, newest_first_.begin());
  if (newest_first_.size() > kCapacity) {
    by_source_.erase(newest_first_.back().first);
    newest_first_.pop_back();
  }
  return kernel;
}

}  // namespace fuseprim::impl::gpu
