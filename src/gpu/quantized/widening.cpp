#include "gpu/quantized/widening.hpp"

#include "gpu/map/map.hpp"
#include "gpu/quantized/widening_shape.hpp"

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
  const int64_t term_stride = operands.term_stride(product);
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
  kernel.count_up_to(operands.terms * term_stride);
  const bool is_cluster = config.parts == Parts::cluster && parts > 1;
  const int64_t resident = std::max(shape.resident_blocks * facts_of(plan).multiprocessors / parts, 1);
  kernel.launch(widening_matmul_kernel, {product_config, config},
                {arguments,
                 {.parts = parts,
                  .splits = shape.splits,
                  .stages = ceil_div(product.k, config.depth),
                  .term_stride = term_stride}},
                {.blocks = parts * (is_cluster ? arguments.tiles.value
                                               : std::min<int64_t>(arguments.tiles.value, resident)),
                 .threads = shape.threads(),
                 .resident_blocks = shape.resident_blocks,
                 .shared_bytes = config.shared_bytes(product_config, bits_of(operands.src_type),
                                                     bits_of(product.weights.type)),
                 .cluster_blocks = is_cluster ? parts : 1},
                text("K ", product.k, ", tiles of ", shape.rows, " x ", shape.columns,
                     config.uses_wgmma ? " with wgmma, " : " with mma.sync, ", config.stages, " stages of ",
                     config.depth, config.is_along_k ? " along K" : " across K", ", spans of ", config.span,
                     ", ", parts,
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

double widening_time(const Plan& plan, const QuantizedProduct& product) {
  if (product.up && !lie_alike(product.weights, *product.up)) {
    QuantizedProduct second = product;
    ScratchpadLayout unused;
    const double first = widening_time(plan, second.split_off_up(unused));
    return first + widening_time(plan, second);
  }
  const auto outcome = WideningOperands::of(plan, product);
  const auto* const operands = std::get_if<WideningOperands>(&outcome);
  if (operands == nullptr) return kNeverFastest;
  const std::vector<WideningShape> shapes = widening_shapes(facts_of(plan), product, *operands, false);
  return shapes.empty() ? kNeverFastest : shapes.front().time + operands->time(facts_of(plan), product);
}

}  // namespace fuseprim::impl::gpu
