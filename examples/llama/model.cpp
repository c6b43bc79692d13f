#include "model.hpp"

#include <cmath>

namespace llama {
namespace {

using fp::binary_alg;
using fp::data_type;
using fp::eltwise_alg;
using fp::primitive_desc;
using Tensor = fp::memory_desc;

// Adds plain operations. Fusing them, and placing the tensors between them, is the graph's work.
class Builder {
 public:
  Builder(const Device& device, const Config& config, const ModelOptions& options)
      : device_(device), config_(config), options_(options) {}

  fp::graph build(const Weights& weights) const {
    const fp::dim pages = options_.pages_per_sequence;
    const Tensor rows = graph_.add_input({batch_, 2 + pages + 3 * length_}, data_type::s64);
    const auto of_tokens = [&](int field) { return graph_.slice(rows, 1, 2 + pages + field, length_, 3); };
    const Tensor angles = angles_at(of_tokens(1));
    const Step step{.lengths = graph_.reshape(graph_.slice(rows, 1, 1, 1), {batch_}),
                    .page_table = graph_.slice(rows, 1, 2, pages),
                    .cache_lines = of_tokens(2),
                    .cos = eltwise(eltwise_alg::cos, angles),
                    .sin = eltwise(eltwise_alg::sin, angles)};

    Tensor x = embed(of_tokens(0), weights.embedding);
    for (const Layer& layer : weights.layers) {
      const Tensor attended = attend(linear(norm(x, layer.attention_norm), layer.qkv), step);
      x = binary(binary_alg::add, x, linear(attended, layer.output));
      const Tensor normed = norm(x, layer.mlp_norm);
      const Tensor gate = eltwise(eltwise_alg::swish, linear(normed, layer.gate), 1);
      const Tensor gated = binary(binary_alg::mul, gate, linear(normed, layer.up));
      x = binary(binary_alg::add, x, linear(gated, layer.down));
    }
    const Tensor last = graph_.reshape(graph_.slice(x, 1, length_ - 1, 1), {batch_, config_.width});
    const Tensor logits = linear(norm(last, weights.final_norm), weights.head, data_type::f32);
    const Tensor step_number = graph_.reinterpret(rows, {}, data_type::s64);
    graph_.add_output(options_.sampling.temperature == 0 ? argmax(logits) : sample(logits, step_number));
    graph_.compile(device_.stream);
    return graph_;
  }

 private:
  // What all layers share.
  struct Step {
    Tensor lengths;
    Tensor page_table;
    Tensor cache_lines;
    Tensor cos;
    Tensor sin;
  };

  Tensor like(const Tensor& x) const { return graph_.add_tensor(graph_.dims_of(x), x.data_type()); }

  Tensor eltwise(eltwise_alg alg, const Tensor& x, double alpha = 0, double beta = 0) const {
    Tensor y = like(x);
    graph_.add_operation(primitive_desc::eltwise(engine_, alg, alpha, beta, x, y));
    return y;
  }

  Tensor binary(binary_alg alg, const Tensor& x, const Tensor& other) const {
    Tensor y = like(x);
    graph_.add_operation(primitive_desc::binary(engine_, alg, x, other, y));
    return y;
  }

  Tensor norm(const Tensor& x, const fp::memory& weights) const {
    Tensor y = like(x);
    graph_.add_operation(primitive_desc::normalization(engine_, fp::normalization_alg::rms, config_.epsilon,
                                                       {}, x, graph_.add_constant(weights), {}, y, {}, {}));
    return y;
  }

  Tensor linear(const Tensor& x, const Linear& layer, std::optional<data_type> type = {}) const {
    const auto transposed = [&](const fp::memory& matrix) {
      return graph_.permute(graph_.add_constant(matrix), {1, 0});
    };
    fp::primitive_attr attr;
    if (layer.scales) attr.set_quantization(fp::arg::weights, {transposed(layer.scales), {}, {kGroup, 1}});
    const auto bias = layer.bias ? std::optional(graph_.add_constant(layer.bias)) : std::nullopt;
    fp::graph_dims dims = graph_.dims_of(x);
    dims.back() = layer.matrix.desc().dims()[0];
    Tensor y = graph_.add_tensor(dims, type.value_or(options_.activations));
    graph_.add_operation(primitive_desc::matmul(engine_, x, transposed(layer.matrix), bias, y, attr));
    return y;
  }

  Tensor embed(const Tensor& tokens, const Linear& table) const {
    fp::primitive_attr attr;
    if (table.scales)
      attr.set_quantization(fp::arg::src, {graph_.add_constant(table.scales), {}, {1, kGroup}});
    Tensor y = graph_.add_tensor({batch_, length_, config_.width}, options_.activations);
    graph_.add_operation(primitive_desc::gather(engine_, fp::indexing::slices, 0,
                                                graph_.add_constant(table.matrix), tokens, y, attr));
    return y;
  }

  Tensor angles_at(const Tensor& positions) const {
    const fp::memory frequencies = device_.allocate({config_.depth / 2}, data_type::f32);
    frequencies.write(device_.stream, config_.frequencies);
    Tensor angles = graph_.add_tensor({batch_, length_, 1, config_.depth / 2}, data_type::f32);
    graph_.add_operation(primitive_desc::binary(engine_, binary_alg::mul,
                                                graph_.reshape(positions, {batch_, length_, 1, 1}),
                                                graph_.add_constant(frequencies), angles));
    return angles;
  }

  // The heads of queries, keys and values lie side by side. So one operation rotates the first two kinds, and
  // one stores the last two.
  Tensor attend(const Tensor& qkv, const Step& step) const {
    const fp::dim heads = config_.heads;
    const fp::dim kv_heads = config_.kv_heads;
    const fp::dim depth = config_.depth;
    const Tensor all = graph_.reshape(qkv, {batch_, length_, heads + 2 * kv_heads, depth});
    const Tensor rotated = graph_.slice(all, 2, 0, heads + kv_heads);
    graph_.add_operation(
        primitive_desc::rotary(engine_, fp::pairing::halves, rotated, step.cos, step.sin, rotated));

    const Tensor cache =
        graph_.add_input({options_.pages * kPageSize, 2 * kv_heads, depth}, options_.activations);
    graph_.add_operation(primitive_desc::scatter(engine_, fp::scatter_alg::assign, fp::indexing::slices, 0,
                                                 graph_.slice(all, 2, heads, 2 * kv_heads), step.cache_lines,
                                                 cache));

    const auto heads_of = [&](const Tensor& x, fp::dim first, fp::dim count) {
      return graph_.permute(graph_.slice(x, 2, first, count), {0, 2, 1, 3});
    };
    const Tensor pages = graph_.reshape(cache, {options_.pages, kPageSize, 2 * kv_heads, depth});
    fp::attention_params params{.causal = fp::causal::bottom_right, .page_table = step.page_table};
    if (config_.window != 0) {
      params.window_sides = fp::window_sides::left;
      params.window_left = config_.window - 1;
    }
    const Tensor y = graph_.add_tensor({batch_, heads, length_, depth}, options_.activations);
    graph_.add_operation(primitive_desc::attention(
        engine_, 1 / std::sqrt(depth), params, heads_of(all, 0, heads), heads_of(pages, 0, kv_heads),
        heads_of(pages, kv_heads, kv_heads), {}, step.lengths, y, {}));
    return graph_.reshape(graph_.permute(y, {0, 2, 1, 3}), {batch_, length_, heads * depth});
  }

  Tensor argmax(const Tensor& scores) const {
    Tensor index = graph_.add_tensor({batch_, 1}, data_type::s64);
    graph_.add_operation(
        primitive_desc::reduction(engine_, fp::reduction_alg::argmax, 1 << 1, scores, index));
    return index;
  }

  Tensor sample(const Tensor& logits, const Tensor& step_number) const {
    const Sampling& sampling = options_.sampling;
    const fp::dim count = std::min(sampling.top_k, config_.vocabulary);
    const Tensor best = graph_.add_tensor({batch_, count}, data_type::f32);
    const Tensor tokens = graph_.add_tensor({batch_, count}, data_type::s64);
    graph_.add_operation(primitive_desc::top_k(engine_, 1, {}, logits, best, tokens));
    const Tensor chances = like(best);
    graph_.add_operation(primitive_desc::softmax(engine_, fp::softmax_alg::plain, 1,
                                                 eltwise(eltwise_alg::linear, best, 1 / sampling.temperature),
                                                 chances));

    // A token stays while the likelier ones add up to less than top_p.
    const Tensor stays = like(best);
    const auto below_top_p = fp::post_ops().append_binary_scalar(binary_alg::lt, sampling.top_p);
    graph_.add_operation(primitive_desc::scan(engine_, fp::reduction_alg::sum, 1, {.exclusive = true},
                                              chances, stays,
                                              fp::primitive_attr().set_post_ops(below_top_p)));

    // Divided by exponential noise, each is the largest in proportion to its chance.
    const Tensor uniform = like(best);
    graph_.add_operation(primitive_desc::random(engine_, fp::distribution::uniform, 0, 1, sampling.seed, 0,
                                                fp::at_runtime::offset, uniform),
                         {{fp::arg::offset(fp::arg::dst), step_number}});
    const Tensor noise = eltwise(eltwise_alg::abs, eltwise(eltwise_alg::log, uniform));
    const Tensor winner = argmax(binary(binary_alg::div, binary(binary_alg::mul, chances, stays), noise));
    Tensor token = like(winner);
    graph_.add_operation(primitive_desc::gather(engine_, fp::indexing::elements, 1, tokens, winner, token));
    return token;
  }

  const Device& device_;
  const fp::engine& engine_ = device_.engine;
  const Config& config_;
  const ModelOptions& options_;
  fp::graph graph_{engine_, fp::primitive_attr().set_pointer_alignment(16)};
  fp::graph_size batch_ = graph_.add_size(2);
  fp::graph_size length_ = graph_.add_size(2);
};

}  // namespace

fp::graph build_model(const Device& device, const Config& config, const Weights& weights,
                      const ModelOptions& options) {
  return Builder(device, config, options).build(weights);
}

}  // namespace llama
