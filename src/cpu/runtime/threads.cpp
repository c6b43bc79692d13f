#include "cpu/runtime/threads.hpp"

#include <omp.h>
#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <exception>

namespace fuseprim::impl::cpu {
namespace {

// A child lacks its parent's workers, and libgomp would wait for them forever.
bool is_forked_child = false;
[[maybe_unused]] const int kForkHandler = pthread_atfork(nullptr, nullptr, [] { is_forked_child = true; });

// glibc allocates a library's thread-local data on first use, and ends the process if that fails. For the
// C++ runtime's, that would be a thread's first throw: just when memory has run out.
void prepare_to_throw() {
  [[maybe_unused]] thread_local const volatile int kInFlight = std::uncaught_exceptions();
}

}  // namespace

int Threads::usable_limit(int wanted) {
  return std::min(wanted, std::max(omp_get_max_threads(), omp_get_num_procs()));
}

int Threads::planned() const {
  if (is_forked_child) return 1;
  return std::min(limit_ == 0 ? omp_get_max_threads() : limit_, omp_get_thread_limit());
}

int Threads::available() const {
  return is_forked_child || omp_in_parallel() != 0 || omp_get_max_active_levels() == 0 ? 1 : planned();
}

void Threads::run_team(int64_t wanted, void (*body)(const void*, int, int), const void* context) const {
  const int threads = available();
  if (threads == 1) return body(context, 0, 1);
  std::exception_ptr failure;
  std::atomic_flag has_failed;
  // libgomp ends the workers that a smaller team leaves out, so spare ones join in and do nothing.
#pragma omp parallel num_threads(threads)
  try {
    prepare_to_throw();
    const int team = static_cast<int>(std::min<int64_t>(wanted, omp_get_num_threads()));
    if (omp_get_thread_num() < team) body(context, omp_get_thread_num(), team);
  } catch (...) {
    if (!has_failed.test_and_set()) failure = std::current_exception();
  }
  if (failure) std::rethrow_exception(failure);
}

ThreadScope::ThreadScope(int threads)
    : previous_(omp_get_max_threads()), was_dynamic_(omp_get_dynamic() != 0) {
  if (was_dynamic_) omp_set_dynamic(0);
  if (threads == previous_) {
    previous_ = 0;
  } else {
    omp_set_num_threads(threads);
  }
}

ThreadScope::~ThreadScope() {
  if (previous_ != 0) omp_set_num_threads(previous_);
  if (was_dynamic_) omp_set_dynamic(1);
}

}  // namespace fuseprim::impl::cpu
