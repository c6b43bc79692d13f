// Times the host's part of graphs: one step of an execution, and the plan for a whole model at a new size.
#include <fuseprim/graph.hpp>
#include <random>

#include "host_timing.hpp"

namespace {

using namespace fuseprim;
using Tensor = memory_desc;

// Layers as a framework would give them. Their parameters are inputs, and take no memory here.
class Model {
 public:
  explicit Model(const engine& on)
      : on_(on), type_(on.kind() == engine_kind::cuda ? data_type::bf16 : data_type::f32) {}

  graph bert() const {
    constexpr dim kWidth = 768;
    constexpr dim kHeads = 12;
    const graph_size batch = graph_.add_size(8);
    const graph_size length = graph_.add_size(128);
    const Tensor mask = graph_.add_input({batch, 1, 1, length}, data_type::boolean);
    Tensor x = graph_.add_input({batch * length, kWidth}, type_);
    const auto heads = [&] {
      return graph_.permute(graph_.reshape(linear(x, kWidth), {batch, length, kHeads, kWidth / kHeads}),
                            {0, 2, 1, 3});
    };
    for (int layer = 0; layer < 12; ++layer) {
      const Tensor attended = graph_.add_tensor({batch, kHeads, length, kWidth / kHeads}, type_);
      graph_.add_operation(
          primitive_desc::attention(on_, 0.125, {}, heads(), heads(), heads(), mask, {}, attended, {}));
      const Tensor merged = graph_.reshape(graph_.permute(attended, {0, 2, 1, 3}), {batch * length, kWidth});
      x = norm(add(linear(merged, kWidth), x), normalization_alg::layer);
      x = norm(add(linear(apply(eltwise_alg::gelu_erf, linear(x, 4 * kWidth)), kWidth), x),
               normalization_alg::layer);
    }
    graph_.add_output(x);
    return graph_;
  }

  graph resnet() const {
    const graph_dims images{graph_.add_size(8), 3, graph_.add_size(224), graph_.add_size(224)};
    const Tensor stem = apply(eltwise_alg::relu, convolve(graph_.add_input(images, type_), 64, 7, 2));
    Tensor x = strided_like(stem, 64, 2);
    graph_.add_operation(primitive_desc::pooling(
        on_, pooling_alg::max,
        {.kernel = {3, 3}, .strides = {2, 2}, .padding_begin = {1, 1}, .padding_end = {1, 1}}, stem, x, {}));
    for (const auto& [width, blocks] : {std::pair<dim, int>(64, 3), {128, 4}, {256, 6}, {512, 3}}) {
      for (int block = 0; block < blocks; ++block) {
        const dim stride = block == 0 && width > 64 ? 2 : 1;
        const Tensor inner =
            apply(eltwise_alg::relu,
                  convolve(apply(eltwise_alg::relu, convolve(x, width, 1, 1)), width, 3, stride));
        const Tensor outer = convolve(inner, 4 * width, 1, 1);
        x = apply(eltwise_alg::relu, add(outer, block == 0 ? convolve(x, 4 * width, 1, stride) : x));
      }
    }
    const Tensor pooled = graph_.add_tensor({images[0], 2048}, type_);
    graph_.add_operation(primitive_desc::reduction(on_, reduction_alg::mean, 0b1100, x, pooled));
    graph_.add_output(linear(pooled, 1000));
    return graph_;
  }

 private:
  Tensor like(const Tensor& x) const { return graph_.add_tensor(graph_.dims_of(x), type_); }
  Tensor vector(dim size) const { return graph_.add_input({size}, type_); }

  Tensor strided_like(const Tensor& x, dim channels, dim stride) const {
    const graph_dims sizes = graph_.dims_of(x);
    return graph_.add_tensor({sizes[0], channels, (sizes[2] - 1) / stride + 1, (sizes[3] - 1) / stride + 1},
                             type_);
  }

  Tensor apply(eltwise_alg alg, const Tensor& x) const {
    Tensor y = like(x);
    graph_.add_operation(primitive_desc::eltwise(on_, alg, 0, 0, x, y));
    return y;
  }

  Tensor add(const Tensor& x, const Tensor& other) const {
    Tensor y = like(x);
    graph_.add_operation(primitive_desc::binary(on_, binary_alg::add, x, other, y));
    return y;
  }

  Tensor norm(const Tensor& x, normalization_alg alg) const {
    const dim size = x.dims()[1];
    const bool is_given = alg == normalization_alg::batch;
    const auto statistic = [&] { return is_given ? optional_desc(vector(size)) : std::nullopt; };
    Tensor y = like(x);
    graph_.add_operation(primitive_desc::normalization(
        on_, alg, 1e-5, {.statistics = is_given ? statistics::given : statistics::computed}, x, vector(size),
        vector(size), y, statistic(), statistic()));
    return y;
  }

  Tensor linear(const Tensor& x, dim features) const {
    const Tensor weights = graph_.permute(graph_.add_input({features, x.dims()[1]}, type_), {1, 0});
    Tensor y = graph_.add_tensor({graph_.dims_of(x)[0], features}, type_);
    graph_.add_operation(primitive_desc::matmul(on_, x, weights, vector(features), y));
    return y;
  }

  // With its batch norm.
  Tensor convolve(const Tensor& x, dim channels, dim side, dim stride) const {
    const Tensor weights =
        graph_.permute(graph_.add_input({channels, side, side, x.dims()[1]}, type_), {0, 3, 1, 2});
    const dims padding{side / 2, side / 2};
    const Tensor y = strided_like(x, channels, stride);
    graph_.add_operation(primitive_desc::convolution(
        on_, {.strides = {stride, stride}, .padding_begin = padding, .padding_end = padding}, x, weights, {},
        y));
    return norm(y, normalization_alg::batch);
  }

  engine on_;
  data_type type_;
  graph graph_{on_, primitive_attr().set_pointer_alignment(16)};
};

void time_sizes(const engine& on, const std::string& name) {
  const stream queue(on);
  const bool is_bert = name == "bert";
  graph model;
  const auto print = [&](const char* subject, double time) {
    bench::print_sample((name + subject).c_str(), "fuseprim", time);
  };
  print("_building", bench::microseconds([&] { model = is_bert ? Model(on).bert() : Model(on).resnet(); }));
  print("_compiling", bench::microseconds([&] { model.compile(queue); }));
  std::mt19937 random;  // NOLINT(bugprone-random-generator-seed): each run meets the same sizes.
  const auto draw = [&](dim low, dim high) { return std::uniform_int_distribution<dim>(low, high)(random); };
  for (int count = 0; count < 60; ++count) {
    const dims sizes =
        is_bert ? dims{draw(2, 32), draw(8, 512)} : dims{draw(2, 16), draw(160, 640), draw(160, 640)};
    print("_size", bench::microseconds([&] { model.plan(sizes); }));
  }
}

// Softmaxes do not fuse, and these are too small to keep a device busy.
void time_steps(const engine& on) {
  constexpr int kSteps = 200;
  const stream queue(on);
  const bench::SmallTensors tensors(on, queue, 4);
  const primitive_attr aligned = primitive_attr().set_pointer_alignment(16);
  const auto softmax = [&](const Tensor& src, const Tensor& dst) {
    return primitive_desc::softmax(on, softmax_alg::plain, 1, src, dst, aligned);
  };
  const graph chain(on, aligned);
  Tensor x = chain.add_input_like(tensors.desc);
  for (int step = 0; step < kSteps; ++step) {
    const Tensor y = chain.add_tensor({4, 4}, data_type::f32);
    chain.add_operation(softmax(std::exchange(x, y), y));
  }
  chain.add_output(x);
  chain.compile(queue);
  const graph_plan plan = chain.plan();
  const std::vector<const void*> addresses{tensors.left.address(), tensors.dst.address()};
  const primitive single(softmax(tensors.desc, tensors.desc));
  const auto at_once = [&] { plan.execute(queue, addresses); };
  const auto one_by_one = [&] {
    for (int step = 0; step < kSteps; ++step)
      single.execute_addresses(queue, {{arg::src, addresses[step == 0 ? 0 : 1]}, {arg::dst, addresses[1]}});
  };
  tensors.expect(0.25F, at_once, one_by_one);
  for (int round = 0; round < 100; ++round) {
    bench::print_sample("step", "fuseprim", bench::microseconds(at_once) / kSteps);
    queue.wait();
    bench::print_sample("step", "primitives", bench::microseconds(one_by_one) / kSteps);
    queue.wait();
  }
}

void measure(const std::vector<std::string>& words) {
  if (words.size() != 2 || (words[1] != "step" && words[1] != "bert" && words[1] != "resnet"))
    throw std::invalid_argument("usage: bench_graphs cpu|cuda step|bert|resnet");
  const engine on(words[0] == "cuda" ? engine_kind::cuda : engine_kind::cpu);
  words[1] == "step" ? time_steps(on) : time_sizes(on, words[1]);
}

}  // namespace

int main(int count, char** arguments) {
  return bench::report_errors([&] { measure({arguments + 1, arguments + count}); });
}
