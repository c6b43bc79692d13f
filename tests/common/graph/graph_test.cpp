// What only C and C++ reach. The Python tests beside this file check what graphs compute.
#include <fuseprim/graph.hpp>
#include <future>

#include "harness/fixture.hpp"

namespace fuseprim::test {
namespace {

constexpr data_type kF32 = data_type::f32;

class Graphs : public OnEachEngine {
 protected:
  memory holding(const dims& sizes, const std::vector<float>& values) const {
    memory result(engine_, {sizes, kF32});
    result.write(stream_, values);
    return result;
  }

  // The sums of each pair of rows of x [2 n, 4] times twos [4, 4], through a tensor in the scratchpad.
  graph sums_of_pairs(const primitive_attr& attr = {}) const {
    graph built(engine_, attr);
    const graph_size rows = built.add_size(6);
    const memory_desc x = built.add_input({rows, 4}, kF32);
    const memory_desc product = built.add_tensor({rows, 4}, kF32);
    const memory_desc sums = built.add_tensor({rows / 2}, kF32);
    // The graph holds the only reference to it.
    const memory_desc twos = built.add_constant(holding({4, 4}, std::vector<float>(16, 2)));
    built.add_operation(primitive_desc::matmul(engine_, x, twos, {}, product));
    built.add_operation(primitive_desc::reduction(engine_, reduction_alg::sum, 2,
                                                  built.reshape(product, {rows / 2, 8}), sums),
                        {}, "sums");
    built.add_output(sums);
    built.compile(stream_);
    return built;
  }
};

TEST_P(Graphs, ThreadsPlanAndRunAtOnce) {
  const graph built = sums_of_pairs();
  const auto work = [&](int thread) {
    const stream own(engine_);
    // There are more sizes than the graph keeps plans for.
    const dim most = GetParam() == engine_kind::cpu ? 150 : 4;
    for (dim pairs = 1; pairs < most; ++pairs) {
      const memory x(engine_, {{2 * pairs, 4}, kF32});
      const memory sums(engine_, {{pairs}, kF32});
      x.write(own, std::vector<float>(8 * pairs, static_cast<float>(thread)));
      built.execute(own, {x, sums});
      EXPECT_EQ(sums.read<float>(own), std::vector<float>(pairs, static_cast<float>(64 * thread)));
    }
  };
  std::vector<std::future<void>> threads;
  for (const int thread : {1, 2, 3}) threads.push_back(std::async(std::launch::async, work, thread));
  for (std::future<void>& thread : threads) thread.get();
}

TEST_P(Graphs, APlanOutlivesItsGraphAndTakesAScratchpadAnywhere) {
  const graph_plan plan =
      sums_of_pairs(primitive_attr().set_scratchpad_mode(scratchpad_mode::user)).plan({2});
  const memory x = holding({2, 4}, {1, 2, 3, 4, 5, 6, 7, 8});
  const memory sums(engine_, plan.desc_of(1));
  const memory scratchpad(engine_, {{static_cast<dim>(plan.scratchpad_size()) + 1}, data_type::u8});
  plan.execute(stream_, {x.address(), sums.address()}, static_cast<char*>(scratchpad.address()) + 1);
  EXPECT_EQ(sums.read<float>(stream_), std::vector<float>{288});
  EXPECT_TRUE(fails(status::invalid_argument, {"scratchpad is missing"},
                    [&] { plan.execute(stream_, {x.address(), sums.address()}); }));
}

TEST_P(Graphs, SymbolsTakeNoPlainArithmetic) {
  const graph built(engine_);
  const graph_size rows = built.add_size(4);
  EXPECT_EQ(((2 * rows + 2) / 2 - 1).get(), rows.get());
  EXPECT_EQ(max(rows, rows + 1).get(), (1 + rows).get());
  EXPECT_EQ((graph_size(-7) % 2).get(), 1);
  for (const dim wrong : {rows.get() + 1, rows.get() * 2, graph(engine_).add_size(1).get()})
    EXPECT_TRUE(fails(status::invalid_argument, {"nor one of this graph's symbols"},
                      [&] { built.add_input({wrong}, kF32); }));
  dim result = 0;
  EXPECT_EQ(fuseprim_graph_derive_size(built.get(), fuseprim_binary_pow, rows.get(), 2, &result),
            fuseprim_invalid_argument);
}

FUSEPRIM_INSTANTIATE_ON_EACH_ENGINE(Graphs);

}  // namespace
}  // namespace fuseprim::test
