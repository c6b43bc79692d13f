#include "gpu/quantized/widening.hpp"

#include "common/problems/quantization.hpp"
#include "gpu/map/map.hpp"
#include "gpu/quantized/terms.hpp"
#include "gpu/quantized/widening_maps.hpp"

namespace fuseprim::impl::gpu {
namespace {

using namespace quantized;

constexpr int kWidth = 4;

bool lie_alike(const Operand& left, const Operand& right) {
  const auto same = [](const std::optional<View>& one, const std::optional<View>& other) {
    return one && other ? one->type == other->type && one->strides == other->strides : !one && !other;
  };
  return same(left, right) && same(left.scales, right.scales) && same(left.zero_point, right.zero_point) &&
         left.groups == right.groups;
}

// Weights whose scales change at almost every step along K, as in a data gradient, are written out for many
// rows. Each of their terms then takes a pass over src.
std::vector<Problem> write_out_weights(QuantizedProduct& product, ScratchpadLayout& scratchpad) {
  std::vector<Problem> passes;
  if (has_long_groups(product) || product.has_few_rows() || !Groups(product.rank()).add(product.weights))
    return passes;
  product.weights_terms = count_terms(product.weights);
  const auto write_out = [&](Operand& weights) {
    const Terms terms = split_into_terms(scratchpad, product.dims_of_weights(), weights,
                                         product.weights_terms, weights.strides.back() != 1);
    weights = {terms.smallest};
    product.weights_term_stride = terms.stride;
    passes.emplace_back(terms.splitting);
  };
  write_out(product.weights);
  if (product.up) write_out(*product.up);
  return passes;
}

// The epilogue on parts that were stored. Those of a gate's two factors alternate.
Map adding_up(Map epilogue, const View& parts, int splits, int factors) {
  Map sum(epilogue.dims, epilogue.dst(), epilogue.domain);
  std::array<Value, 2> totals;
  for (int part = 0; part < splits * factors; ++part) {
    View view = parts;
    view.slice(0, part, 1);
    const Value value = epilogue.load(view);
    totals.at(part % factors) =
        part < factors ? value : sum.add(fuseprim_binary_add, totals.at(part % factors), value);
  }
  const auto added = static_cast<int>(sum.nodes.size());
  const auto move = [&](Value& value) {
    if (value.is_node()) {
      value.index += added;
    } else if (value.kind == Value::Kind::result) {
      value = totals.at(value.index);
    }
  };
  for (Node& node : epilogue.nodes) std::ranges::for_each(node.arguments, move);
  std::ranges::for_each(epilogue.stored, move);
  epilogue.nodes.insert(epilogue.nodes.begin(), sum.nodes.begin(), sum.nodes.end());
  return epilogue;
}

void add_kernel(Plan& plan, QuantizedProduct product, const WideningOperands& operands,
                const WideningShape& shape) {
  WideningConfig config = shape.config;
  const int parts = shape.splits * product.factors();
  if (config.parts == Parts::stored) product.add_leading_axis();

  const std::optional<View> sums = operands.add_passes(plan, product, config.span);
  Map loop = product.epilogue;
  if (config.parts == Parts::stored) {
    loop.dims[0] = parts;
    loop = Map(loop.dims, plan.scratchpad().reserve(loop.dims, fuseprim_f32));
  }
  KernelBuilder kernel(plan, loop);
  kernel.access_by_columns(kWidth, product.matrix_axes);
  const auto [product_config, arguments] = product.declare(kernel, shape.rows, shape.columns, kWidth);
  config.sums = kernel.add_tensor(sums, product.dims_of_src());
  const auto [maps, map_steps] = add_tensor_maps(kernel, product, shape);
  config.maps = maps;
  kernel.count_up_to(std::max(operands.terms * product.src_term_stride,
                              product.weights_terms * product.weights_term_stride));
  const bool is_cluster = config.parts == Parts::cluster && parts > 1;
  const int64_t resident = std::max(shape.resident_blocks * facts_of(plan).multiprocessors / parts, 1);
  kernel.launch(
      widening_matmul_kernel, {product_config, config},
      {arguments,
       {.parts = parts,
        .splits = shape.splits,
        .stages = product.stages(config.depth),
        .stages_per_term = ceil_div(product.k, config.depth),
        .src_term_stride = product.src_term_stride,
        .weights_term_stride = product.weights_term_stride,
        .maps = map_steps}},
      {.blocks =
           parts * (is_cluster || config.slices > 1 ? arguments.tiles.value
                                                    : std::min<int64_t>(arguments.tiles.value, resident)),
       .threads = shape.threads(),
       .resident_blocks = shape.resident_blocks,
       .shared_bytes =
           config.shared_bytes(product_config, bits_of(operands.src_type), bits_of(product.weights.type)),
       .cluster_blocks = is_cluster ? parts : 1,
       .has_successor = config.parts == Parts::stored},
      text("K ", product.k, ", tiles of ", shape.rows, " x ", shape.columns,
           config.uses_wgmma ? " with wgmma, " : " with mma.sync, ", config.stages, " stages of ",
           config.depth, config.is_along_k ? " along K" : " across K", maps.has_weights ? " by TMA" : "",
           ", spans of ", config.span, config.slices > 1 ? " in 2 slices, " : ", ", parts,
           is_cluster  ? " parts in a cluster"
           : parts > 1 ? " parts stored"
                       : " part"));
  if (config.parts == Parts::stored)
    add_map(plan, adding_up(product.epilogue, loop.dst(), shape.splits, product.factors()));
}

}  // namespace

std::optional<Declined> add_widening(Plan& plan, QuantizedProduct product, const Modes& modes) {
  if (product.up && !lie_alike(product.weights, *product.up)) {
    if (auto declined = add_widening(plan, product.split_off_up(plan.scratchpad()), modes)) return declined;
  }
  add_totals(plan, write_out_weights(product, plan.scratchpad()));
  auto outcome = WideningOperands::of(plan, product);
  if (auto* declined = std::get_if<Declined>(&outcome)) return std::move(*declined);
  const auto& operands = std::get<WideningOperands>(outcome);
  const std::vector<WideningShape> shapes =
      widening_shapes(facts_of(plan), product, operands, modes.variant != 0);
  const size_t chosen = std::max(modes.variant - 1, 0);
  if (chosen >= shapes.size())
    return Declined{"no tile has room for the epilogue's tensors, or there are no further ones"};
  add_kernel(plan, std::move(product), operands, shapes[chosen]);
  return std::nullopt;
}

double widening_time(const Plan& plan, QuantizedProduct product) {
  ScratchpadLayout unused;
  double time = 0;
  if (product.up && !lie_alike(product.weights, *product.up))
    time += widening_time(plan, product.split_off_up(unused));
  const double writing =
      reorder_time(facts_of(plan), product.weights, product.dims_of_weights(), fuseprim_bf16);
  const auto passes = static_cast<double>(write_out_weights(product, unused).size());
  time += passes * product.weights_terms * writing;
  const auto outcome = WideningOperands::of(plan, product);
  const auto* const operands = std::get_if<WideningOperands>(&outcome);
  if (operands == nullptr) return kNeverFastest;
  const std::vector<WideningShape> shapes = widening_shapes(facts_of(plan), product, *operands, false);
  return shapes.empty() ? kNeverFastest
                        : time + shapes.front().time + operands->time(facts_of(plan), product);
}

}  // namespace fuseprim::impl::gpu
