// Turns batch normalization with given statistics into a map, which the operation before it can take. The
// scales and shifts of all layers that are alike are computed together.
#include "common/graph/passes/passes.hpp"

namespace fuseprim::impl::graph {
namespace {

using Kind = Term::Kind;

// Binds the bias that a layer has taken from the product before it.
constexpr int kProductBias = FUSEPRIM_ARG_SRC_1;
constexpr std::array kParameters{FUSEPRIM_ARG_MEAN, FUSEPRIM_ARG_VARIANCE, FUSEPRIM_ARG_WEIGHTS,
                                 FUSEPRIM_ARG_BIAS, kProductBias};

bool is_expandable(const Node& node, const Tensors& tensors) {
  return node.is(fuseprim_normalization) && node.arithmetic != Arithmetic::other &&
         node.has_plain_attributes() && node.attributes.implementation.empty() &&
         node.parameter<fuseprim_normalization_alg_t>(0) == fuseprim_normalization_batch &&
         node.parameter<fuseprim_normalization_params_t>(2).statistics == fuseprim_statistics_given &&
         std::ranges::all_of(node.bindings, [&](const Binding& binding) {
           return is_float(tensors.type(binding.tensor)) && !is_narrow(tensors.type(binding.tensor));
         });
}

// A mean in the shift cancels the digits of data that lie close to it, which a product's rounding has blurred
// anyway. Without epsilon a scale may be infinite, and the shift would then be NaN.
bool shifts_mean(Graph& graph, int index) {
  const int writer = graph.last_writer(graph[index].tensor(FUSEPRIM_ARG_SRC), index);
  return writer != Graph::kNoNode &&
         (graph[writer].is(fuseprim_convolution) || graph[writer].is(fuseprim_matmul)) &&
         static_cast<float>(graph[index].parameter<double>(1)) > 0;
}

// In the shift it costs nothing, and the product's chain stays short enough for the registers.
void take_product_bias(Graph& graph, int index) {
  Tensors& tensors = graph.tensors;
  Node layer = graph[index];
  const TensorId src = layer.tensor(FUSEPRIM_ARG_SRC);
  const int writer = graph.last_writer(src, index);
  Node product = graph[writer];
  const TensorId bias = product.tensor(FUSEPRIM_ARG_BIAS);
  // A narrower result would be rounded without it.
  if (bias == kNoTensor || !is_float(tensors.type(bias)) || bits_of(tensors.type(src)) < 32 ||
      product.arithmetic != layer.arithmetic || !product.has_plain_attributes() ||
      !graph.has_own_result(writer) || graph.readers(src).size() != 1 ||
      graph.key_of_values(src, index) != graph.key_of_values(product.plain_result(), index) ||
      (product.is(fuseprim_matmul) && tensors.rank(src) != 2) ||
      tensors.dims(bias) != Dims{tensors.dims(src)[1]} || graph.is_written(bias, writer, index))
    return;
  const auto is_in_src = [&](const Binding& binding) {
    return tensors.root(binding.tensor) == tensors.root(src);
  };
  if (std::ranges::count_if(layer.bindings, is_in_src) != 1) return;
  product.unbind(FUSEPRIM_ARG_BIAS);
  std::ranges::replace(product.ids, FUSEPRIM_ARG_BIAS, 0);
  layer.bind(kProductBias, bias);
  graph.replace(writer, std::move(product));
  graph.replace(index, std::move(layer));
}

// A map in the making.
class MapMaker {
 public:
  MapMaker(Tensors& tensors, const Node& layer, TensorId start)
      : tensors_(tensors),
        node_{.attributes = {.modes = layer.attributes.modes},
              .after = {tensors.dims(start)},
              .arithmetic = layer.arithmetic,
              .names = layer.names},
        t_(load(start)) {}

  // It does nothing without a tensor.
  MapMaker& apply(fuseprim_binary_alg_t alg, TensorId tensor) {
    return tensor == kNoTensor ? *this : add({.kind = Kind::binary, .y = load(tensor), .binary = alg});
  }
  MapMaker& add_number(double number) {
    return add({.kind = Kind::binary, .y = node_.after.add({.kind = Kind::constant, .number = number})});
  }
  MapMaker& apply(fuseprim_eltwise_alg_t alg) { return add({.kind = Kind::eltwise, .eltwise = {alg}}); }
  Node store(TensorId tensor) {
    const TensorId target = tensors_.broadcast(tensor, node_.after.dims, text(node_.name(), ": "));
    node_.after.add({.kind = Kind::store, .x = t_, .tensor = target});
    return std::move(node_);
  }

 private:
  int load(TensorId tensor) {
    return node_.after.add(
        {.kind = Kind::load,
         .tensor = tensors_.broadcast(tensor, node_.after.dims, text(node_.name(), ": "))});
  }
  MapMaker& add(Term term) {
    term.x = t_;
    t_ = node_.after.add(term);
    return *this;
  }

  Tensors& tensors_;
  Node node_;
  int t_;
};

void expand(Graph& graph, const std::vector<int>& layers, bool has_mean_in_shift) {
  Tensors& tensors = graph.tensors;
  const int first = layers.front();
  Node like = graph[first];
  like.names = {layers.size() == 1 ? text("the scales of ", like.name())
                                   : text("the scales of ", layers.size(), " batch norms")};
  const auto all_of = [&](int id) {
    if (layers.size() == 1 || like.tensor(id) == kNoTensor) return like.tensor(id);
    std::vector<TensorId> each(layers.size());
    std::ranges::transform(layers, each.begin(), [&](int layer) { return graph[layer].tensor(id); });
    Node node = concat_node(graph, each, 0, {0});
    node.names = like.names;
    const TensorId result = node.plain_result();
    graph.insert_before(first, std::move(node));
    return result;
  };
  const auto computed = [&](MapMaker& map, TensorId like_tensor) {
    const TensorId result = tensors.add(tensors.dims(like_tensor),
                                        like.arithmetic == Arithmetic::f64 ? fuseprim_f64 : fuseprim_f32);
    graph.insert_before(first, map.store(result));
    return result;
  };
  const TensorId weights = all_of(FUSEPRIM_ARG_WEIGHTS);
  const TensorId variances = all_of(FUSEPRIM_ARG_VARIANCE);
  const TensorId scales = computed(MapMaker(tensors, like, variances)
                                       .add_number(like.parameter<double>(1))
                                       .apply(fuseprim_eltwise_rsqrt)
                                       .apply(fuseprim_binary_mul, weights),
                                   variances);
  TensorId shifts = kNoTensor;
  if (has_mean_in_shift) {
    const TensorId biases = all_of(FUSEPRIM_ARG_BIAS);
    const TensorId product_biases = all_of(kProductBias);
    shifts = computed(MapMaker(tensors, like, all_of(FUSEPRIM_ARG_MEAN))
                          .apply(fuseprim_binary_sub, product_biases)
                          .apply(fuseprim_binary_mul, scales)
                          .apply(fuseprim_eltwise_neg)
                          .apply(fuseprim_binary_add, biases),
                      scales);
  }
  Size begin = 0;
  for (const int index : layers) {
    const Node& layer = graph[index];
    const TensorId src = layer.tensor(FUSEPRIM_ARG_SRC);
    const Size channels = tensors.dims(layer.tensor(FUSEPRIM_ARG_VARIANCE))[0];
    const auto by_channel = [&](TensorId vector) {
      if (vector == kNoTensor) return kNoTensor;
      return tensors.reshape(vector, joined(tensors.dims(vector), Dims::filled(tensors.rank(src) - 2, 1)));
    };
    const auto own = [&](TensorId all) { return by_channel(tensors.slice(all, 0, begin, channels)); };
    MapMaker map(tensors, layer, src);
    if (!has_mean_in_shift) map.apply(fuseprim_binary_sub, by_channel(layer.tensor(FUSEPRIM_ARG_MEAN)));
    map.apply(fuseprim_binary_mul, own(scales));
    map.apply(fuseprim_binary_add,
              has_mean_in_shift ? own(shifts) : by_channel(layer.tensor(FUSEPRIM_ARG_BIAS)));
    begin = tensors.sizes.add(begin, channels);
    graph.replace(index, map.store(layer.tensor(FUSEPRIM_ARG_DST)));
  }
}

// Equal for layers whose parameters can be joined: inputs that stay as they are, in whole vectors.
std::string key_of_layer(Graph& graph, int index) {
  constexpr int64_t kVector = 8;
  const Node& layer = graph[index];
  std::string key;
  add_key(key, layer.parameter<double>(1), layer.arithmetic);
  for (const int id : kParameters) {
    const TensorId tensor = layer.tensor(id);
    add_key(key, tensor == kNoTensor ? DataType{} : graph.tensors.type(tensor));
    if (tensor == kNoTensor) continue;
    const Size channels = graph.tensors.dims(tensor)[0];
    if (graph.tensors.home(tensor) != Home::input || graph.is_written(tensor, 0, graph.count()) ||
        is_symbol(channels))
      add_key(key, index);
    add_key(key, channels % kVector == 0);
  }
  return key;
}

}  // namespace

void expand_batch_norms(Graph& graph) {
  std::map<std::pair<std::string, bool>, std::vector<int>> groups;
  for (int index = 0; index < graph.count(); ++index) {
    if (!is_expandable(graph[index], graph.tensors)) continue;
    const bool has_mean_in_shift = shifts_mean(graph, index);
    if (has_mean_in_shift) take_product_bias(graph, index);
    groups[{key_of_layer(graph, index), has_mean_in_shift}].push_back(index);
  }
  for (const auto& [key, layers] : groups) expand(graph, layers, key.second);
}

}  // namespace fuseprim::impl::graph
