// Times a process's first creation of a descriptor and its primitive, then the same at new sizes.
#include "host_timing.hpp"

namespace {

using namespace fuseprim;

primitive_desc describe(const engine& on, const std::string& subject, dim rows, dim columns,
                        primitive_attr attr) {
  const memory_desc matrix({rows, columns}, data_type::bf16);
  const memory_desc row({columns}, data_type::bf16);
  if (subject == "chain") {
    post_ops chain;
    chain.append_binary(binary_alg::add, row).append_eltwise(eltwise_alg::gelu_erf);
    attr.set_post_ops(chain.append_binary_scalar(binary_alg::mul, 0.5));
    return primitive_desc::binary(on, binary_alg::mul, matrix, matrix, matrix, attr);
  }
  if (subject == "reduction") {
    return primitive_desc::reduction(on, reduction_alg::sum, 1 << 1, matrix, {{rows}, data_type::bf16}, attr);
  }
  if (subject == "matmul") {
    // Other weights would be another layer.
    constexpr dim kDepth = 768;
    constexpr dim kFeatures = 3072;
    const memory_desc src({rows, kDepth}, data_type::bf16);
    const memory_desc weights({kDepth, kFeatures}, data_type::bf16, {1, kDepth});
    attr.set_post_ops(post_ops().append_eltwise(eltwise_alg::gelu_erf));
    return primitive_desc::matmul(on, src, weights, memory_desc({kFeatures}, data_type::bf16),
                                  {{rows, kFeatures}, data_type::bf16}, attr);
  }
  if (subject == "softmax") return primitive_desc::softmax(on, softmax_alg::plain, 1, matrix, matrix, attr);
  if (subject == "layer_norm") {
    return primitive_desc::normalization(on, normalization_alg::layer, 1e-5, {}, matrix, row, row, matrix, {},
                                         {}, attr);
  }
  if (subject == "convolution") {
    const auto channels_last = [](dim count, dim side) {
      return memory_desc({count, 128, side, side}, data_type::bf16, {side * side * 128, 1, side * 128, 128});
    };
    const memory_desc images = channels_last(rows / 128, 28);
    attr.set_post_ops(post_ops().append_eltwise(eltwise_alg::relu));
    return primitive_desc::convolution(on, {.padding_begin = {1, 1}, .padding_end = {1, 1}}, images,
                                       channels_last(128, 3), {}, images, attr);
  }
  if (subject == "fft") {
    const memory_desc lines({rows, 1024}, data_type::c64);
    attr.set_post_ops(post_ops().append_binary(binary_alg::mul, {{1024}, data_type::c64}));
    return primitive_desc::fft(on, fft_alg::forward, {}, lines, {}, lines, attr);
  }
  throw std::invalid_argument("no problem is named " + subject);
}

void measure(const std::vector<std::string>& words) {
  if (words.size() != 3) {
    throw std::invalid_argument("usage: bench_creation cpu|cuda PROBLEM heuristic|measure");
  }
  const engine on(words[0] == "cuda" ? engine_kind::cuda : engine_kind::cpu);
  // A copy to the device finishes starting CUDA, which is not part of creation.
  memory(on, {{1}, data_type::f32}).write(stream(on), std::vector<float>{0});

  const auto time_creation = [&](dim rows, dim columns, const primitive_attr& attr) {
    primitive created;  // outlives the timing
    return bench::microseconds([&] { created = primitive(describe(on, words[1], rows, columns, attr)); });
  };
  primitive_attr first;
  first.set_tuning_mode(words[2] == "measure" ? tuning_mode::measure : tuning_mode::heuristic);
  bench::print_sample("first", "fuseprim", time_creation(16384, 3072, first));
  for (dim step = 1; step <= 15; ++step) {
    bench::print_sample("resized", "fuseprim", time_creation(16384 - 101 * step, 3072 + 64 * step, {}));
  }
}

}  // namespace

int main(int count, char** arguments) {
  return bench::report_errors([&] { measure({arguments + 1, arguments + count}); });
}
