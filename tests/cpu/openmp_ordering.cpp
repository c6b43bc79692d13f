// libgomp synchronizes through futexes, which the thread sanitizer does not see. These functions stand in
// front of the only two that our code and oneDNN order their threads with, and tell it what OpenMP promises.
#include <dlfcn.h>
#include <sanitizer/tsan_interface.h>

#include <utility>

namespace {

struct Region {
  void (*body)(void*);
  void* data;
  char start;
  char barrier;
  char end;
};

thread_local Region* current_region = nullptr;

void run_member(void* given) {
  auto* region = static_cast<Region*>(given);
  __tsan_acquire(&region->start);
  Region* const outer = std::exchange(current_region, region);
  region->body(region->data);
  current_region = outer;
  __tsan_release(&region->end);
}

}  // namespace

#pragma GCC visibility push(default)

extern "C" void GOMP_parallel(void (*body)(void*), void* data, unsigned threads, unsigned flags) {
  static const auto real = reinterpret_cast<decltype(&GOMP_parallel)>(dlsym(RTLD_NEXT, "GOMP_parallel"));
  Region region{body, data};
  __tsan_release(&region.start);
  real(run_member, &region, threads, flags);
  __tsan_acquire(&region.end);
}

extern "C" void GOMP_barrier() {
  static const auto real = reinterpret_cast<decltype(&GOMP_barrier)>(dlsym(RTLD_NEXT, "GOMP_barrier"));
  if (current_region == nullptr) return real();
  __tsan_release(&current_region->barrier);
  real();
  __tsan_acquire(&current_region->barrier);
}

// Nobody joins libgomp's workers. glibc frees such a thread's storage only once the kernel says that it is
// gone. NOLINTNEXTLINE(bugprone-reserved-identifier): the sanitizer's name.
extern "C" const char* __tsan_default_suppressions() { return "race:_dl_deallocate_tls\n"; }

#pragma GCC visibility pop
