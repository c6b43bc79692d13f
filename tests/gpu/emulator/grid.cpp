#include "grid.hpp"

#include <ucontext.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <mutex>

namespace {

constexpr unsigned kMostThreads = 1024;
constexpr unsigned kWarp = 32;
constexpr size_t kStackBytes = 256 << 10;

// The compiler's own setjmp switches stacks without the system call that swapcontext makes.
using Resumption = std::array<void*, 5>;

[[gnu::noipa]] void resume(Resumption& target) { __builtin_longjmp(target.data(), 1); }

// noipa: callers must assume that every register and all memory has changed.
[[gnu::noipa]] void switch_to(Resumption& target, Resumption& current) {
  if (__builtin_setjmp(current.data()) == 0) resume(target);
}

struct Fiber {
  Resumption resumption;
  std::unique_ptr<char[]> stack;
  bool finished;
  unsigned barriers;   // reached so far
  unsigned exchanges;  // likewise
  unsigned arrivals;   // at the cluster's barrier
  std::array<unsigned long long, 2> offered;
};

// The blocks of a cluster run together. Their fibers are numbered one block after the other.
struct Cluster {
  void (*kernel)(void**);
  void** arguments;
  EmulatedGrid grid;
  unsigned running;  // the fiber
  EmulatedThread current;
  unsigned long long arrivals;
  unsigned long long events;  // barriers reached and threads finished, to tell a deadlock
  Resumption scheduler;
  std::array<Fiber, kLargestEmulatedCluster * kMostThreads> fibers;
} cluster;

Fiber& self() { return cluster.fibers[cluster.running]; }
unsigned fibers_in_cluster() { return cluster.grid.cluster_blocks * cluster.grid.threads; }
void yield() { switch_to(cluster.scheduler, self().resumption); }

void run_fiber() {
  while (true) {
    yield();
    cluster.kernel(cluster.arguments);
    self().finished = true;
    ++cluster.events;
  }
}

void start_fiber(Fiber& fiber) {
  fiber.stack = std::make_unique_for_overwrite<char[]>(kStackBytes);
  ucontext_t context;
  getcontext(&context);
  context.uc_stack = {.ss_sp = fiber.stack.get(), .ss_flags = 0, .ss_size = kStackBytes};
  makecontext(&context, run_fiber, 0);
  if (__builtin_setjmp(cluster.scheduler.data()) == 0) setcontext(&context);
}

void run_cluster(unsigned first_block) {
  const unsigned fibers = fibers_in_cluster();
  unsigned& number = cluster.running;
  for (number = 0; number < fibers; ++number) {
    if (!self().stack) start_fiber(self());
    self().finished = false;
    self().barriers = self().exchanges = self().arrivals = 0;
  }
  cluster.arrivals = 0;
  for (bool any_left = true; any_left;) {
    const unsigned long long events_before = cluster.events;
    any_left = false;
    for (number = 0; number < fibers; ++number) {
      const unsigned rank = number / cluster.grid.threads;
      cluster.current = {{number % cluster.grid.threads}, {first_block + rank}, rank};
      if (!self().finished) switch_to(self().resumption, cluster.scheduler);
      any_left = any_left || !self().finished;
    }
    if (any_left && cluster.events == events_before) {
      std::fputs("emulator: threads wait for others that will never come\n", stderr);
      std::abort();
    }
  }
}

void wait_for(unsigned Fiber::* count, unsigned first, unsigned threads) {
  const unsigned reached = ++(self().*count);
  ++cluster.events;
  for (unsigned other = first + threads; other-- > first;) {
    while (cluster.fibers[other].*count < reached) yield();
  }
}

}  // namespace

const EmulatedThread* emulator_thread() { return &cluster.current; }
const EmulatedGrid* emulator_grid() { return &cluster.grid; }

void emulator_wait_for_block() {
  wait_for(&Fiber::barriers, cluster.current.rank_in_cluster * cluster.grid.threads, cluster.grid.threads);
}

void emulator_yield() { yield(); }
void emulator_note_arrival() { ++cluster.events; }

void emulator_arrive_in_cluster() {
  ++self().arrivals;
  ++cluster.arrivals;
  ++cluster.events;
}

// No thread arrives again before all have, so the total tells.
void emulator_wait_in_cluster() {
  while (cluster.arrivals < 1ULL * self().arrivals * fibers_in_cluster()) yield();
}

unsigned long long emulator_exchange(unsigned long long bits, int distance) {
  const unsigned number = cluster.running;
  const unsigned turn = self().exchanges % 2;
  self().offered[turn] = bits;
  wait_for(&Fiber::exchanges, number / kWarp * kWarp, kWarp);
  return cluster.fibers[number ^ distance].offered[turn];
}

unsigned emulator_vote(bool holds) {
  const unsigned turn = self().exchanges % 2;
  emulator_exchange(holds ? 1 : 0, 0);
  unsigned votes = 0;
  for (unsigned lane = 0; lane < kWarp; ++lane)
    votes |= cluster.fibers[cluster.running / kWarp * kWarp + lane].offered[turn] << lane;
  return votes;
}

void run_grid(void (*kernel)(void**), void** arguments, const EmulatedGrid& grid) {
  static std::mutex one_at_a_time;
  const std::lock_guard lock(one_at_a_time);
  cluster.kernel = kernel;
  cluster.arguments = arguments;
  cluster.grid = grid;
  for (unsigned first = 0; first < grid.blocks.x; first += grid.cluster_blocks) run_cluster(first);
}
