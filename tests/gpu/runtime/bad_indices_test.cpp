#include "common/primitives/indexed.hpp"
#include "common/primitives/primitives.hpp"
#include "gpu/runtime/driver_fixture.hpp"

namespace fuseprim::test {
namespace {

class BadIndices : public Driver {
 protected:
  void SetUp() override {
    Driver::SetUp();
    if (IsSkipped()) return;
    table_ = memory(engine_, {{4}, f32});
    indices_ = memory(engine_, {{1}, s32});
    taken_ = memory(engine_, {{1}, f32});
    table_.write(stream_, std::vector<float>{1, 2, 3, 4});
    gather_ = primitive(
        primitive_desc::gather(engine_, indexing::slices, 0, table_.desc(), indices_.desc(), taken_.desc()));
  }

  void set_index(int32_t index) const { indices_.write(stream_, std::vector{index}); }
  void gather(const stream& on) const {
    gather_.execute(on, {{arg::src, table_}, {arg::indices, indices_}, {arg::dst, taken_}});
  }
  static testing::AssertionResult reports(const char* which, const std::function<void()>& call) {
    return fails(status::invalid_argument, {which, "gather failed: 7 in indices is out of the range -4 to 3"},
                 call);
  }

  memory table_;
  memory indices_;
  memory taken_;
  primitive gather_;
};
INSTANTIATE_TEST_SUITE_P(, BadIndices, testing::Values(engine_kind::cuda),
                         [](const auto& test) { return name_of(test.param); });

TEST_P(BadIndices, FailTheNextExecutionOnceAndOnTheirOwnStream) {
  const stream wrapped(engine_, native_);
  set_index(7);
  gather(wrapped);
  DRIVER(cuStreamSynchronize, native_);
  set_index(2);
  gather(stream_);
  stream_.wait();
  EXPECT_TRUE(reports("an earlier", [&] { gather(wrapped); }));
  set_index(-1);
  gather(wrapped);
  EXPECT_EQ(taken_.read<float>(wrapped), std::vector<float>{4});
}

TEST_P(BadIndices, ReachAnyHandleOfTheStream) {
  set_index(7);
  gather(stream(engine_, native_));
  EXPECT_TRUE(reports("an earlier", [&] { stream(engine_, native_).wait(); }));
  gather(stream(engine_, nullptr));
  EXPECT_TRUE(reports("an earlier", [&] { taken_.read<float>(stream(engine_, CU_STREAM_LEGACY)); }));
}

TEST_P(BadIndices, DoNotReachALaterStreamWithTheSameHandle) {
  set_index(7);
  const CUstream old = native_;
  const stream kept(engine_, old);
  gather(kept);
  DRIVER(cuStreamSynchronize, native_);
  DRIVER(cuStreamDestroy, native_);
  DRIVER(cuStreamCreate, &native_, CU_STREAM_NON_BLOCKING);
  if (native_ != old) GTEST_SKIP() << "the driver gave another handle";
  EXPECT_NO_THROW(kept.wait());
  gather(kept);
  EXPECT_TRUE(reports("an earlier", [&] { stream(engine_, native_).wait(); }));
}

TEST_P(BadIndices, AreFoundInEachReplayOfAGraph) {
  set_index(0);
  const CUgraphExec graph = capture([&] { gather(stream(engine_, native_)); });
  const auto replay_and_wait = [&] {
    DRIVER(cuGraphLaunch, graph, static_cast<CUstream>(stream_.native()));
    stream_.wait();
  };
  for (const int32_t index : {1, 7, 2, 7}) {
    set_index(index);
    if (index == 7) {
      EXPECT_TRUE(reports("a CUDA graph's", replay_and_wait));
    } else {
      replay_and_wait();
      EXPECT_EQ(taken_.read<float>(stream_), std::vector<float>{index + 1.0F});
    }
  }

  // The library's own streams, which upload constants and time plans, leave the report to the caller's.
  DRIVER(cuGraphLaunch, graph, native_);
  DRIVER(cuStreamSynchronize, native_);
  Problem tuned = matmul_problem({{24, 40}}, {{40, 2}}, {{24, 2}}).scale(1 << 1, {1, 2});
  tuned.tuning = tuning_mode::measure;
  const primitive created(tuned.describe(engine_));
  EXPECT_TRUE(reports("a CUDA graph's", [&] { gather(stream_); }));
  DRIVER(cuGraphExecDestroy, graph);
}

}  // namespace
}  // namespace fuseprim::test
