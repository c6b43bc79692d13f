#pragma once

#include <chrono>

#include "common/candidate.hpp"
#include "common/program.hpp"

// What a backend module gives the library. Both sides are built together, so this is no stable interface.
namespace fuseprim::impl {

struct ConvolutionProblem;

// A stream's backend. One thread at a time uses it.
class Queue {
 public:
  virtual ~Queue() = default;
  // Puts `library_scratchpad` bytes, if any, into the scratchpad slot, and runs the program.
  virtual void execute(const std::shared_ptr<const Program>& program, void** slots,
                       int64_t library_scratchpad) = 0;
  // Both come after earlier work, and are over on return.
  virtual void write(void* device, const void* host, size_t bytes) = 0;
  virtual void read(void* host, const void* device, size_t bytes) = 0;
  virtual void wait() = 0;
  virtual void* native() const = 0;
};

// Times work for tuning, on a queue that nothing else uses. This one is for queues that work at once.
class Stopwatch {
 public:
  explicit Stopwatch(std::unique_ptr<Queue> queue) : queue_(std::move(queue)) {}
  virtual ~Stopwatch() = default;

  Queue& queue() const { return *queue_; }
  // The microseconds that the queue spends on what `enqueue` gives it, which is over on return.
  virtual double time(const std::function<void()>& enqueue) {
    const auto start = std::chrono::steady_clock::now();
    enqueue();
    return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count();
  }

 private:
  std::unique_ptr<Queue> queue_;
};

// An engine's backend. Plans, queues and allocations may outlive it.
class Device {
 public:
  virtual ~Device() = default;
  virtual std::string description() const = 0;
  // For the CPU: the engine's option, and what that comes to on the calling thread.
  virtual int thread_limit() const { return 0; }
  virtual int thread_count() const { return 0; }
  // What was made before a reset of the device is gone.
  virtual int earlier_resets() const { return 0; }
  virtual void require_alive() const {}
  virtual const Candidates& candidates() const = 0;

  // The microseconds of a map that moves so many bytes, to weigh against candidates' estimates; or 0.
  virtual double time_of_pass(double /*bytes*/) const { return 0; }

  // What the disk cache files its kernels under, if it compiles any.
  virtual std::string origin_of_kernels() const { return {}; }
  // Compiles side by side what launches are about to load one by one.
  virtual void compile(std::span<const KernelSource* const> /*kernels*/) const {}
  // The layout for matmul weights described as `any`, with their dims and type. src has rank 2 or more.
  virtual MemoryDesc choose_matmul_weights(const MemoryDesc& src, const MemoryDesc& weights,
                                           const Modes& modes) const = 0;
  // The same for a grouped matmul. It is a strided one.
  virtual MemoryDesc choose_grouped_weights(const MemoryDesc& weights) const {
    return dense_along_k(weights);
  }
  // The same for a convolution, whose problem reads the weights as if they were row-major.
  virtual MemoryDesc choose_convolution_weights(const ConvolutionProblem& problem, const MemoryDesc& weights,
                                                const Modes& modes) const = 0;
  // Aligned to kScratchpadAlignment. Releasing it waits for work that uses it.
  virtual std::shared_ptr<void> allocate(size_t bytes) const = 0;
  virtual std::unique_ptr<Queue> create_queue() const = 0;
  virtual std::unique_ptr<Queue> wrap_queue(void* native) const = 0;
  virtual std::unique_ptr<Stopwatch> create_stopwatch() const {
    return std::make_unique<Stopwatch>(create_queue());
  }
};

class Backend {
 public:
  virtual ~Backend() = default;
  // At least 1; throws with the reason otherwise.
  virtual int device_count() const = 0;
  virtual std::shared_ptr<const Device> open(const fuseprim_engine_options_t& options) const = 0;
};

}  // namespace fuseprim::impl

// A module's one export.
extern "C" FUSEPRIM_API const fuseprim::impl::Backend* fuseprim_backend();
