#include "common/primitives/factors.hpp"
#include "common/primitives/layers.hpp"
#include "common/primitives/matmul.hpp"
#include "common/primitives/product.hpp"
#include "harness/random_tests.hpp"

namespace fuseprim::test {
namespace {

struct Groups {
  explicit Groups(const Inputs& inputs) {
    const std::map<int, Tensor>& tensors = inputs.problem.tensors;
    const auto entry = [&](int id, dim index) { return static_cast<dim>(inputs.buffer(id).at(dims{index})); };
    for (dim group = 0; group < tensors.at(arg::ends).sizes[0]; ++group)
      starts.push_back(entry(arg::ends, group));
    for (dim row = 0; row < starts.back(); ++row) {
      const dim index = tensors.contains(arg::indices) ? entry(arg::indices, row) : row;
      src_rows.push_back(index < 0 ? index + tensors.at(arg::src).sizes[0] : index);
    }
  }

  std::vector<dim> starts{0};
  std::vector<dim> src_rows;  // for those before the last end
};

Reference product(const Inputs& inputs) {
  const std::map<int, Tensor>& tensors = inputs.problem.tensors;
  const bool quantized = std::ranges::any_of(std::array{arg::src, arg::weights}, [&](int id) {
    const Tensor& factor = tensors.at(id);
    return bits_of(factor.type) <= 8 || factor.has_scales();
  });
  return [&, groups = Groups(inputs), rows = Factor(inputs, arg::src, 1, quantized),
          columns = Factor(inputs, arg::weights, 1, quantized),
          bias = tensors.contains(arg::bias) ? inputs.operand(arg::bias) : nullptr](const dims& index) {
    if (index[0] >= groups.starts.back()) return Number{inputs.arithmetic.settled(Range::of(0))};
    const dim group = std::ranges::upper_bound(groups.starts, index[0]) - groups.starts.begin() - 1;
    const Number t{sum_of_products(inputs, rows, rows.line({groups.src_rows[index[0]], 0}), columns,
                                   columns.line({group, 0, index[1]}), rows.k())};
    return bias ? inputs.arithmetic.binary(binary_alg::add, t, bias({group, index[1]})) : t;
  };
}

Reference weights_gradient(const Inputs& inputs) {
  const Groups groups(inputs);
  Factor src(inputs, arg::src, 0, /*is_quantized=*/false);
  src.gather(groups.src_rows);
  return [&, groups, src,
          diff_dst = Factor(inputs, arg::diff_dst, 0, /*is_quantized=*/false)](const dims& index) {
    const dim first = groups.starts[index[0]];
    return Number{sum_of_products(inputs, src, src.line({0, index[1]}).from(first), diff_dst,
                                  diff_dst.line({0, index[2]}).from(first),
                                  groups.starts[index[0] + 1] - first)};
  };
}

Reference bias_gradient(const Inputs& inputs) {
  return [&, groups = Groups(inputs)](const dims& index) {
    const Buffer& diff_dst = inputs.buffer(arg::diff_dst);
    Sum sum;
    for (dim row = groups.starts[index[0]]; row < groups.starts[index[0] + 1]; ++row)
      sum.add(diff_dst.at({row, index[1]}));
    if (inputs.problem.nan == nan_mode::any && std::isnan(sum.special)) return Number::anything();
    // It may be a product with ones.
    const Real error = sum.usual_error(inputs.arithmetic) * (size_of(diff_dst.tensor().type) == 2 ? 2 : 1);
    return Number{sum.total(inputs.arithmetic, error, 1 / inputs.arithmetic.unit())};
  };
}

// Rows past the last end must have no effect.
void spoil_unused_rows(const Problem& problem, Buffers& buffers) {
  const Tensor& ends = problem.tensors.at(arg::ends);
  const Real used = ends.sizes[0] == 0 ? 0 : buffers.at(arg::ends).at(dims{ends.sizes[0] - 1});
  for (const int id : {arg::src, arg::diff_dst}) {
    if (!buffers.contains(id) || (id == arg::src && buffers.contains(arg::indices))) continue;
    Buffer& buffer = buffers.at(id);
    const Tensor& tensor = buffer.tensor();
    const bool is_dense = tensor.strides == row_major(tensor.sizes);
    if (!is_dense || is_integer(tensor.type) || bits_of(tensor.type) < 8) continue;
    for_each_index(tensor.sizes, [&](const dims& index) {
      if (index[0] >= used) buffer.set(index, kNaN);
    });
  }
}

Problem with_groups(Problem problem, const Tensor& ends, const std::optional<Tensor>& indices) {
  problem.tensors[arg::ends] = ends;
  if (indices) problem.tensors[arg::indices] = *indices;
  problem.operation.keeps_integers = false;
  problem.operation.adjust_inputs = spoil_unused_rows;
  return problem;
}

struct Routing {
  Tensor ends;
  std::optional<Tensor> indices;
  dim src_rows;
};

Routing random_routing(Generator& draw, dim count, dim rows) {
  const auto listing = [&](dim size) { return draw.output({size}, draw.pick({s32, s64})); };
  Routing routing{listing(count), {}, rows};
  const dim used = count == 0 ? 0 : draw.chance(0.7) ? rows : draw.between(0, rows);
  std::vector<Real>& ends = routing.ends.values;
  // Some groups are empty, and now and then one has nearly all rows.
  const dim crowded = draw.chance(0.2) ? used / 8 : used;
  for (dim group = 1; group < count; ++group)
    ends.push_back(draw.chance(0.2) ? (ends.empty() ? 0 : ends.back()) : draw.between(0, crowded));
  ends.push_back(used);
  std::ranges::sort(ends);
  if (draw.chance(0.35)) {
    routing.src_rows = draw.between(1, rows + 2);
    routing.indices = listing(rows);
    for (dim row = 0; row < rows; ++row) {
      const dim index = draw.between(draw.chance(0.2) ? -routing.src_rows : 0, routing.src_rows - 1);
      routing.indices->values.push_back(row < used ? index : draw.pick({-1'000'000, 1 << 30}));
    }
  }
  return routing;
}

struct Shape {
  dim count;
  dim rows;
  dim k;
  dim n;
};

Shape random_shape(Generator& draw) {
  const dim count = draw.is_wild() ? draw.size(9) : draw.between(1, 9);
  const auto side =
      static_cast<dim>(std::sqrt(std::min<dim>(draw.budget(), 400'000) / std::max<dim>(count, 1)));
  return {count, draw.size(std::min<dim>(3 * side, 500)), draw.size(side), draw.size(side)};
}

Problem wild_product(Generator& draw) {
  const auto [count, rows, k, n] = random_shape(draw);
  const auto [src_type, weights_type, dst_type] = random_product_types(draw);
  const Routing routing = random_routing(draw, count, rows);
  Tensor src = draw.input({routing.src_rows, k}, src_type);
  Tensor weights = draw.input({count, k, n}, weights_type);
  if (draw.chance(0.6)) {
    src = wild_operand(draw, src, /*is_weights=*/false);
    weights = wild_operand(draw, weights, /*is_weights=*/true);
  }
  weights.any_layout = draw.chance(0.2);
  std::optional<Tensor> bias;
  if (draw.chance(0.5)) {
    const dims sizes = draw.broadcast_from({count, n});
    bias = draw.input(sizes, draw.real_type());
  }
  return grouped_matmul_problem(src, weights, routing.ends, draw.output({rows, n}, dst_type), bias,
                                routing.indices);
}

Problem layer_product(Generator& draw) {
  const dim count = draw.spread(1, draw.style() == Style::large ? 24 : 5);
  const Layer layer(draw, count);
  const dim rows = layer.m * draw.between(1, std::min<dim>(count, 4));
  const Routing routing = random_routing(draw, count, rows);
  const Tensor src = layer.src({routing.src_rows});
  const Tensor weights = layer.weights({count});
  const Tensor dst = layer.dst({rows});
  return grouped_matmul_problem(
      src, weights, routing.ends, dst,
      draw.chance(0.4) ? std::optional(Tensor{{count, layer.n}, dst.type}) : std::nullopt, routing.indices);
}

Problem random_product(Generator& draw) {
  return draw.with_attributes(draw.is_wild() ? wild_product(draw) : layer_product(draw), false);
}

Problem random_gradient(Generator& draw) {
  const auto [count, rows, k, n] = random_shape(draw);
  const Routing routing = random_routing(draw, count, rows);
  const data_type usual = draw.pick({bf16, bf16, f16, f32});
  const auto float_type = [&] {
    const data_type type = draw.is_wild() ? draw.real_type() : usual;
    return is_integer(type) ? usual : type;
  };
  const Tensor src = draw.input({routing.src_rows, k}, float_type());
  const Tensor diff_dst = draw.input({rows, n}, float_type());
  const data_type result = draw.is_wild() ? draw.type() : draw.pick({f32, usual});
  std::optional<Tensor> diff_bias;
  if (draw.chance(0.4)) diff_bias = draw.output({count, n}, draw.chance(0.5) ? f32 : float_type());
  return draw.with_attributes(
      grouped_gradient_problem(src, diff_dst, routing.ends, draw.output({count, k, n}, result), diff_bias,
                               routing.indices),
      false);
}

const bool kRegistered = add_random_tests(
    {{"grouped_matmul", primitive_kind::grouped_matmul, random_product, 1},
     {"grouped_gradient", primitive_kind::grouped_matmul_backward_weights, random_gradient, 1}});

}  // namespace

Problem grouped_matmul_problem(Tensor src, Tensor weights, const Tensor& ends, const Tensor& dst,
                               const std::optional<Tensor>& bias, const std::optional<Tensor>& indices) {
  src.combined = weights.combined = std::max<dim>(src.sizes.back(), 2);
  const auto describe = [](const engine& on, const Problem& problem, const primitive_attr& attr) {
    return primitive_desc::grouped_matmul(on, problem.desc(arg::src), problem.desc(arg::weights),
                                          problem.desc(arg::ends), problem.desc_if_given(arg::indices),
                                          problem.desc_if_given(arg::bias), problem.desc(arg::dst), attr);
  };
  Problem problem{{describe, product}, {{arg::src, src}, {arg::weights, weights}, {arg::dst, dst}}};
  if (bias) problem.tensors[arg::bias] = *bias;
  return with_groups(problem, ends, indices);
}

Problem grouped_gradient_problem(Tensor src, Tensor diff_dst, const Tensor& ends, const Tensor& diff_weights,
                                 const std::optional<Tensor>& diff_bias,
                                 const std::optional<Tensor>& indices) {
  src.combined = diff_dst.combined = std::max<dim>(diff_dst.sizes[0], 2);
  const auto describe = [](const engine& on, const Problem& problem, const primitive_attr& attr) {
    return primitive_desc::grouped_matmul_backward_weights(
        on, problem.desc(arg::src), problem.desc(arg::diff_dst), problem.desc(arg::ends),
        problem.desc_if_given(arg::indices), problem.desc(arg::diff_weights),
        problem.desc_if_given(arg::diff_bias), attr);
  };
  Problem problem{{describe, weights_gradient},
                  {{arg::src, src}, {arg::diff_dst, diff_dst}, {arg::diff_weights, diff_weights}},
                  arg::diff_weights};
  if (diff_bias) {
    problem.tensors[arg::diff_bias] = *diff_bias;
    problem.operation.side_outputs = {{arg::diff_bias, bias_gradient}};
  }
  return with_groups(problem, ends, indices);
}

}  // namespace fuseprim::test
