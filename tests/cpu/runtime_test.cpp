// The CPU backend among a host's own threads and processes.
#include <omp.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <filesystem>
#include <thread>

#include "cpu/cpu_fixture.hpp"
#include "harness/prepared.hpp"

namespace fuseprim::test {
namespace {

// Primitives that are large enough for threads, and whose every result is kDepth. K is long enough to be
// split.
class Work {
 public:
  explicit Work(const engine& on) : engine_(on) {
    const memory_desc src({kSide, kDepth}, f32);
    for (const std::string& name : on.implementations(primitive_kind::matmul)) {
      if (name == "small" || name == "widening") continue;  // they take only batches, or narrower weights
      products_.emplace_back(primitive_desc::matmul(on, src, {{kDepth, kSide}, f32}, {},
                                                    {{kSide, kSide}, f32},
                                                    primitive_attr().set_implementation(name)));
    }
    sum_ = primitive(primitive_desc::reduction(on, reduction_alg::sum, 0b10, src, {{kSide}, f32}));
    fill_ = primitive(primitive_desc::fill(on, 1, src));
  }

  bool is_right() const {
    const stream queue(engine_);
    std::vector<float> ones(kSide * kDepth);
    fill_.execute_addresses(queue, {{arg::dst, ones.data()}});
    std::vector<float> sums(kSide);
    sum_.execute_addresses(queue, {{arg::src, ones.data()}, {arg::dst, sums.data()}});
    return std::ranges::count(sums, kDepth) == kSide &&
           std::ranges::all_of(products_, [&](const primitive& matmul) {
             std::vector<float> results(kSide * kSide);
             matmul.execute_addresses(
                 queue, {{arg::src, ones.data()}, {arg::weights, ones.data()}, {arg::dst, results.data()}});
             return std::ranges::count(results, kDepth) == kSide * kSide;
           });
  }

 private:
  static constexpr dim kSide = 72;
  static constexpr dim kDepth = 8192;

  engine engine_;
  std::vector<primitive> products_;
  primitive sum_;
  primitive fill_;
};

std::ptrdiff_t threads_in_process() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/task"), {});
}

class CpuThreads : public CpuTest {};

TEST_F(CpuThreads, PrimitivesMadeOnOneThreadServeManyAtOnce) {
  std::optional<Work> work;
  std::thread([&] { work.emplace(engine_); }).join();
  std::atomic<int> wrong = 0;
  std::vector<std::jthread> callers(4);
  for (std::jthread& caller : callers) {
    caller = std::jthread([&] {
      for (int round = 0; round < 5; ++round) wrong += work->is_right() ? 0 : 1;
    });
  }
  callers.clear();
  EXPECT_EQ(wrong, 0);
}

TEST_F(CpuThreads, PrimitivesRunInsideTheCallersParallelRegion) {
  const Work made_outside(engine_);
  int wrong = 0;
#pragma omp parallel num_threads(3) reduction(+ : wrong)
  wrong += made_outside.is_right() && Work(engine_).is_right() ? 0 : 1;
  EXPECT_EQ(wrong, 0);
}

TEST_F(CpuThreads, EveryPrimitiveRunsInsideTheCallersParallelRegion) {
  for (const Problem& problem : one_of_each_primitive(Style::large)) {
    for (const primitive& made_outside : candidates_for(engine_, problem)) {
      const Prepared prepared(engine_, stream_, problem, made_outside.desc());
#pragma omp parallel num_threads(2)
      if (omp_get_thread_num() == 1) prepared.execution.run(made_outside, stream_);
      EXPECT_EQ(prepared.fault(stream_), "") << made_outside.desc().plan();
    }
  }
}

TEST_F(CpuThreads, PrimitivesFollowALaterChangeInOpenMp) {
  const int before = omp_get_max_threads();
  omp_set_num_threads(4);
  const Work work(engine_);
  for (const int threads : {1, 3, 6}) {
    omp_set_num_threads(threads);
    EXPECT_TRUE(work.is_right());
    EXPECT_EQ(omp_get_max_threads(), threads);
    EXPECT_EQ(engine_.thread_count(), threads);
  }
  omp_set_num_threads(before);
}

TEST_F(CpuThreads, ALimitOfOneStartsNoThread) {
  // A new thread has no workers yet.
  std::thread([] {
    const std::ptrdiff_t before = threads_in_process();
    EXPECT_TRUE(Work(engine::cpu(1)).is_right());
    EXPECT_LE(threads_in_process(), before);
  }).join();
}

TEST_F(CpuThreads, AForkedChildDoesNotHang) {
  const Work work(engine_);
  ASSERT_TRUE(work.is_right());
  const pid_t child = fork();
  ASSERT_NE(child, -1);
  if (child == 0) {
    alarm(60);
    _exit(work.is_right() && Work(engine_).is_right() ? 0 : 1);
  }
  int outcome = -1;
  ASSERT_EQ(waitpid(child, &outcome, 0), child);
  EXPECT_EQ(outcome, 0);
}

}  // namespace
}  // namespace fuseprim::test
