// The CUDA engine among the caller's own streams, allocations and graphs.
#include <fuseprim/graph.hpp>
#include <list>
#include <mutex>
#include <thread>
#include <utility>

#include "common/primitives/fft.hpp"
#include "common/primitives/primitives.hpp"
#include "gpu/runtime/driver_fixture.hpp"
#include "harness/scratch_cache.hpp"

namespace fuseprim::test {
namespace {

INSTANTIATE_TEST_SUITE_P(, Driver, testing::Values(engine_kind::cuda),
                         [](const auto& test) { return name_of(test.param); });

TEST_P(Driver, RunsOnWrappedStreams) {
  for (CUstream native : {native_, CUstream{}, CU_STREAM_PER_THREAD}) {
    for (const Problem& problem : stateful_problems()) {
      const stream wrapped(engine_, native);
      EXPECT_EQ(wrapped.native(), native);
      const primitive to_run(problem.describe(engine_));
      const Prepared prepared(engine_, stream_, problem, to_run.desc());
      prepared.execution.run(to_run, wrapped);
      DRIVER(cuStreamSynchronize, native);
      EXPECT_EQ(prepared.fault(stream_), "");
    }
  }
}

TEST_P(Driver, KeepsThreadsOfAPerThreadStreamOutOfEachOthersScratchpad) {
  const stream wrapped(engine_, CU_STREAM_PER_THREAD);
  const Problem problem = reduction_problem(reduction_alg::sum, 1 << 0, {{20000, 48}}, {{48}});
  const primitive to_run(problem.describe(engine_));
  ASSERT_EQ(to_run.desc().plan().find("scratchpad 0 bytes"), std::string::npos);
  std::list<Prepared> inputs;
  for (int seed = 1; seed <= 4; ++seed) inputs.emplace_back(engine_, stream_, problem, to_run.desc(), seed);
  std::mutex one_at_a_time;
  {
    std::vector<std::jthread> threads;
    for (const Prepared& own : inputs) {
      threads.emplace_back([&] {
        for (int turn = 0; turn < 200; ++turn) {
          const std::lock_guard lock(one_at_a_time);
          own.execution.run(to_run, wrapped);
        }
      });
    }
  }
  DRIVER(cuCtxSynchronize);
  for (const Prepared& own : inputs) EXPECT_EQ(own.fault(stream_), "");
}

TEST_P(Driver, TakesPitchedMemoryAndLeavesItsPadding) {
  constexpr dim kRows = 4;
  constexpr dim kColumns = 6;
  CUdeviceptr address = 0;
  size_t pitch = 0;
  DRIVER(cuMemAllocPitch, &address, &pitch, kColumns * sizeof(float), kRows, sizeof(float));
  const auto row = static_cast<dim>(pitch / sizeof(float));
  const memory whole(engine_, {{kRows, row}, f32}, reinterpret_cast<void*>(address));
  std::vector<float> values(kRows * row, 3);
  whole.write(stream_, values);

  const memory matrix(engine_, memory_desc::pitched({kRows, kColumns}, f32, pitch), whole.address());
  primitive(primitive_desc::eltwise(engine_, eltwise_alg::square, 0, 0, matrix.desc(), matrix.desc()))
      .execute(stream_, {{arg::src, matrix}, {arg::dst, matrix}});
  for (dim index = 0; index < kRows; ++index) std::fill_n(values.begin() + index * row, kColumns, 9);
  EXPECT_EQ(whole.read<float>(stream_), values);
  DRIVER(cuMemFree, address);
}

TEST_P(Driver, CapturesAFirstExecution) {
  for (Problem& problem : stateful_problems()) {
    for (const scratchpad_mode mode : {scratchpad_mode::library, scratchpad_mode::user}) {
      problem.scratchpad = mode;
      const stream wrapped(engine_, native_);
      const primitive to_run(problem.describe(engine_));
      const Prepared prepared(engine_, stream_, problem, to_run.desc());
      CUgraphExec graph = capture([&] { prepared.execution.run(to_run, wrapped); });
      EXPECT_TRUE(prepared.execution.output(stream_).bytes == prepared.buffers.at(arg::dst).bytes)
          << "work escaped the capture";
      replay_twice_and_destroy(graph);
      EXPECT_EQ(prepared.fault(stream_), "") << to_run.desc().plan();
    }
  }
}

TEST_P(Driver, CapturesEveryPrimitive) {
  const stream wrapped(engine_, native_);
  for (const Problem& problem : one_of_each_primitive(Style::tidy)) {
    for (const primitive& to_run : candidates_for(engine_, problem)) {
      const Prepared prepared(engine_, stream_, problem, to_run.desc());
      replay_twice_and_destroy(capture([&] { prepared.execution.run(to_run, wrapped); }));
      EXPECT_EQ(prepared.fault(stream_), "") << to_run.desc().plan();
    }
  }
}

TEST_P(Driver, CreatesAndCapturesEachFusedImplementation) {
  const Problem problem = fusable_problem();
  const stream wrapped(engine_, native_);
  std::vector<primitive> candidates;
  replay_twice_and_destroy(capture([&] { candidates = candidates_for(engine_, problem); }));
  for (primitive& to_run : candidates) {
    const std::string plan = to_run.desc().plan();
    const Prepared prepared(engine_, stream_, problem, to_run.desc());
    CUgraphExec graph = capture([&] { prepared.execution.run(std::exchange(to_run, {}), wrapped); });
    EXPECT_TRUE(prepared.execution.output(stream_).bytes == prepared.buffers.at(arg::dst).bytes) << plan;
    replay_twice_and_destroy(graph);
    EXPECT_EQ(prepared.fault(stream_), "") << plan;
  }
}

// Nothing but the capture keeps the graph's constants, kernels and scratchpad.
TEST_P(Driver, CapturesAGraphAtANewSize) {
  const stream wrapped(engine_, native_);
  graph built(engine_);
  const graph_size rows = built.add_size(2);
  const memory_desc product = built.add_tensor({rows, 4}, f32);
  const memory_desc chances = built.add_tensor({rows, 4}, f32);
  {
    const memory ones(engine_, {{4, 4}, f32});
    ones.write(stream_, std::vector<float>(16, 1));
    built.add_operation(primitive_desc::matmul(engine_, built.add_input({rows, 4}, f32),
                                               built.add_constant(ones), {}, product));
  }
  built.add_operation(primitive_desc::softmax(engine_, softmax_alg::plain, 1, product, chances));
  built.add_output(chances);
  built.compile(stream_);

  const memory x(engine_, {{3, 4}, f32});
  const memory y(engine_, {{3, 4}, f32});
  const std::vector<float> twos(12, 2);
  for (const memory& each : {x, y}) each.write(stream_, twos);
  CUgraphExec captured = capture([&] { std::exchange(built, {}).execute(wrapped, {x, y}); });
  EXPECT_EQ(y.read<float>(stream_), twos) << "work escaped the capture";
  replay_twice_and_destroy(captured);
  for (const float chance : y.read<float>(stream_)) EXPECT_FLOAT_EQ(chance, 0.25);
}

TEST_P(Driver, CapturesAFirstFft) {
  for (const dim length : {131, 120}) {
    const Problem problem =
        fft_problem(fft_alg::forward, {1}, {{3, length}, c64}, {{3, length}, c64}).scale(0, {0.5});
    const stream wrapped(engine_, native_);
    for (const primitive& to_run : candidates_for(engine_, problem)) {
      const Prepared prepared(engine_, stream_, problem, to_run.desc());
      replay_twice_and_destroy(capture([&] { prepared.execution.run(to_run, wrapped); }));
      EXPECT_EQ(prepared.fault(stream_), "") << to_run.desc().plan();
    }
  }
}

TEST_P(Driver, MeasuresDuringACapture) {
  const ScratchCache cache;
  for (Problem& problem : stateful_problems()) {
    const stream wrapped(engine_, native_);
    const Prepared prepared(engine_, stream_, problem, problem.describe(engine_));
    problem.tuning = tuning_mode::measure;
    replay_twice_and_destroy(
        capture([&] { prepared.execution.run(primitive(problem.describe(engine_)), wrapped); }));
    EXPECT_EQ(prepared.fault(stream_), "");
  }
}

TEST_P(Driver, ReplaysAfterTheHandlesAreGone) {
  const Problem larger =
      matmul_problem({{96, 128}, bf16, {300, 2}}, {{128, 96}, bf16}, {{96, 96}, s8}).scale(0, {0.5});
  for (const Problem& problem : stateful_problems()) {
    engine own(engine_kind::cuda);
    stream wrapped(own, native_);
    primitive to_run(problem.describe(own));
    const Prepared prepared(engine_, stream_, problem, to_run.desc());
    CUgraphExec graph = capture([&] { prepared.execution.run(to_run, wrapped); });
    // A larger scratchpad replaces the stream's, and later allocations reuse whatever was freed.
    to_run = primitive(larger.describe(own));
    const Prepared other(engine_, stream_, larger, to_run.desc());
    other.execution.run(to_run, wrapped);
    wrapped.wait();
    to_run = {};
    wrapped = {};
    own = {};
    EXPECT_TRUE(solves(larger));
    replay_twice_and_destroy(graph);
    EXPECT_EQ(prepared.fault(stream_), "");
    EXPECT_EQ(other.fault(stream_), "");
  }
}

TEST_P(Driver, FinishesWorkOfADestroyedStream) {
  for (const Problem& problem : stateful_problems()) {
    const Prepared prepared(engine_, stream_, problem, problem.describe(engine_));
    prepared.execution.run(primitive(problem.describe(engine_)), stream(engine_));
    DRIVER(cuCtxSynchronize);
    EXPECT_EQ(prepared.fault(stream_), "");
  }
}

TEST_P(Driver, RefusesTheCpusMemoryAndStreams) {
  if (engine::count(engine_kind::cpu) == 0) GTEST_SKIP() << "no cpu engine";
  const engine cpu(engine_kind::cpu);
  const memory_desc desc({4}, f32);
  const primitive fill(primitive_desc::fill(engine_, 1, desc));
  EXPECT_TRUE(fails(status::invalid_argument, {"dst", "cpu", "cuda"},
                    [&] { fill.execute(stream_, {{arg::dst, memory(cpu, desc)}}); }));
  EXPECT_TRUE(fails(status::invalid_argument, {"stream", "cpu", "cuda"},
                    [&] { fill.execute(stream(cpu), {{arg::dst, memory(engine_, desc)}}); }));
}

}  // namespace
}  // namespace fuseprim::test
