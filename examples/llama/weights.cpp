#include "weights.hpp"

namespace llama {
namespace {

using fp::data_type;
using fp::primitive_desc;

// Tensors by their names and rows.
using Parts = std::vector<std::pair<std::string, fp::dim>>;

struct Loader {
  const Device& device;
  Checkpoint& checkpoint;

  // Puts the parts one below the other. Each row has these dims.
  fp::memory stacked(const Parts& parts, const std::string& suffix, fp::dims dims, data_type type) const {
    std::vector<fp::memory_desc> descs;
    std::vector<fp::memory_arg> args;
    fp::dim all_rows = 0;
    dims.insert(dims.begin(), 0);
    for (const auto& [name, rows] : parts) {
      dims[0] = rows;
      all_rows += rows;
      args.emplace_back(fp::arg::multiple_src(args.size()), checkpoint.take(device, name + suffix, dims));
      descs.push_back(args.back().memory.desc());
    }
    dims[0] = all_rows;
    fp::memory whole = device.allocate(dims, type);
    args.emplace_back(fp::arg::dst, whole);
    device.run(primitive_desc::concat(device.engine, 0, descs, whole.desc(), at_one_size()), args);
    return whole;
  }

  Linear quantized(const fp::memory& matrix, data_type type) const {
    const fp::dims dims = matrix.desc().dims();
    Linear result{device.allocate(dims, type),
                  device.allocate({dims[0], (dims[1] + kGroup - 1) / kGroup}, data_type::f16)};
    const auto attr = at_one_size().set_computed_quantization({result.scales.desc(), {}, {1, kGroup}});
    device.run(primitive_desc::reorder(device.engine, matrix.desc(), result.matrix.desc(), attr),
               {{fp::arg::src, matrix},
                {fp::arg::dst, result.matrix},
                {fp::arg::scales(fp::arg::dst), result.scales}});
    return result;
  }

  Linear linear(const Parts& parts, fp::dim inputs, Precision precision, bool has_bias = false) const {
    const data_type real = precision == Precision::bf16 ? data_type::bf16 : data_type::f32;
    Linear result{stacked(parts, ".weight", {inputs}, real)};
    if (precision == Precision::q8) result = quantized(result.matrix, data_type::s8);
    if (precision == Precision::q4) result = quantized(result.matrix, data_type::s4);
    if (has_bias) result.bias = stacked(parts, ".bias", {}, real);
    return result;
  }

  fp::memory norm(const std::string& name, fp::dim width) const {
    return stacked({{name, width}}, ".weight", {}, data_type::f32);
  }
};

size_t bytes_of(const Linear& linear) {
  return linear.matrix.desc().size() + (linear.scales ? linear.scales.desc().size() : 0);
}

}  // namespace

Weights load_weights(const Device& device, const Config& config, Checkpoint& checkpoint,
                     Precision precision) {
  const Loader load{device, checkpoint};
  const fp::dim width = config.width;
  const fp::dim inner = config.inner_width;
  const fp::dim queries = config.heads * config.depth;
  const fp::dim keys = config.kv_heads * config.depth;
  // With 4 bits here too, the text gets much worse.
  const Precision of_tokens = precision == Precision::q4 ? Precision::q8 : precision;

  Weights weights;
  weights.embedding = load.linear({{"model.embed_tokens", config.vocabulary}}, width, of_tokens);
  for (int64_t number = 0; number < config.layers; ++number) {
    const std::string layer = "model.layers." + std::to_string(number) + ".";
    const std::string attention = layer + "self_attn.";
    const Parts qkv{
        {attention + "q_proj", queries}, {attention + "k_proj", keys}, {attention + "v_proj", keys}};
    weights.layers.push_back({
        .attention_norm = load.norm(layer + "input_layernorm", width),
        .qkv = load.linear(qkv, width, precision, config.has_qkv_bias),
        .output = load.linear({{attention + "o_proj", width}}, queries, precision, config.has_output_bias),
        .mlp_norm = load.norm(layer + "post_attention_layernorm", width),
        .gate = load.linear({{layer + "mlp.gate_proj", inner}}, width, precision, config.has_mlp_bias),
        .up = load.linear({{layer + "mlp.up_proj", inner}}, width, precision, config.has_mlp_bias),
        .down = load.linear({{layer + "mlp.down_proj", width}}, inner, precision, config.has_mlp_bias),
    });
  }
  weights.final_norm = load.norm("model.norm", width);
  weights.head = config.has_tied_head && !checkpoint.has("lm_head.weight")
                     ? weights.embedding
                     : load.linear({{"lm_head", config.vocabulary}}, width, of_tokens);
  for (const std::string& name : checkpoint.names_left()) {
    // Old checkpoints also hold the rotary frequencies.
    if (!name.ends_with("inv_freq"))
      throw std::runtime_error("the checkpoint has " + name + ", for which config.json gives no place");
  }
  return weights;
}

size_t Weights::bytes_read_per_step() const {
  size_t bytes = bytes_of(head);
  for (const Layer& layer : layers) {
    for (const Linear& each : {layer.qkv, layer.output, layer.gate, layer.up, layer.down})
      bytes += bytes_of(each);
  }
  return bytes;
}

}  // namespace llama
