#include "common/primitives/matmul.hpp"

#include "common/primitives/factors.hpp"
#include "common/primitives/product.hpp"
#include "harness/random_tests.hpp"

namespace fuseprim::test {
namespace {

int k_axis_of(int id, const Tensor& factor) {
  return factor.rank() - (id != arg::src && factor.rank() > 1 ? 2 : 1);
}

bool is_quantized_product(const std::map<int, Tensor>& tensors) {
  const bool is_integer_product =
      is_int8(tensors.at(arg::src).type) && is_int8(tensors.at(arg::weights).type);
  return std::ranges::any_of(std::array{arg::src, arg::weights, arg::up_weights}, [&](int id) {
    return tensors.contains(id) &&
           is_quantized(tensors.at(id), k_axis_of(id, tensors.at(id)), is_integer_product);
  });
}

Reference product(const Inputs& inputs, int weights_id, int bias_id) {
  const std::map<int, Tensor>& tensors = inputs.problem.tensors;
  const Tensor& src = tensors.at(arg::src);
  const Tensor& weights = tensors.at(weights_id);
  const bool quantized = is_quantized_product(tensors);
  return [&, quantized, rows = Factor(inputs, arg::src, k_axis_of(arg::src, src), quantized),
          columns = Factor(inputs, weights_id, k_axis_of(weights_id, weights), quantized),
          row_scale = inputs.scales(arg::src), column_scale = inputs.scales(weights_id),
          bias = tensors.contains(bias_id) ? inputs.operand(bias_id) : nullptr,
          full = dims()](const dims& index) mutable {
    const Arithmetic& arithmetic = inputs.arithmetic;
    // Over [batch..., M, N], with 0 for an axis that a vector lacks.
    full = index;
    if (weights.rank() == 1) full.push_back(0);
    if (src.rank() == 1) full.insert(full.end() - 1, 0);
    Range t = sum_of_products(inputs, rows, rows.line(full), columns, columns.line(full), rows.k());
    if (!quantized && rows.k() != 0 && (src.has_scales() || weights.has_scales()))
      t = scaled_product(arithmetic, t, row_scale(full), column_scale(full));
    return bias ? arithmetic.binary(binary_alg::add, Number{t}, bias(index)) : Number{t};
  };
}

Reference reference(const Inputs& inputs) { return product(inputs, arg::weights, arg::bias); }
Reference up_product(const Inputs& inputs) { return product(inputs, arg::up_weights, arg::up_bias); }

struct Shape {
  dims batch;
  dim m;
  dim n;
  dim k;
};

Shape random_shape(Generator& draw) {
  Shape shape;
  dim room = draw.style() == Style::large ? draw.budget() / 3 : draw.budget();
  if (draw.chance(draw.is_wild() ? 0.5 : 0.2)) {
    shape.batch.resize(draw.is_wild() ? draw.pick({1, 1, 2, 2, 3, 10}) : draw.between(1, 2));
    for (dim& size : shape.batch) {
      size = draw.size(std::min<dim>(room / 16, 5));
      room /= std::max<dim>(size, 1);
    }
  }
  const dim side = std::min<dim>(std::llround(std::sqrt(room)), 400);
  std::array<dim, 3> limits{side, side, side};
  if (draw.chance(0.4)) {
    // Skinny: one size is long, and the others short enough to pay for it.
    const dim narrow = std::min<dim>(side, draw.pick({1, 4, 16, 32}));
    limits.fill(narrow);
    limits[draw.between(0, 2)] = room / std::max<dim>(narrow, 1);
  } else if (draw.chance(0.25)) {
    limits[draw.between(0, 2)] = draw.pick({1, 1, 3, 8});
  }
  shape.m = draw.size(limits[0]);
  shape.n = draw.size(limits[1]);
  shape.k = draw.size(limits[2]);
  return shape;
}

Tensor random_factor(Generator& draw, dims sizes, const dims& matrix, data_type type, int k_from_end) {
  sizes.insert(sizes.end(), matrix.begin(), matrix.end());
  Tensor factor = draw.input(sizes, type);
  const int rank = factor.rank();
  if (rank > 1 && draw.chance(0.35)) {
    std::swap(sizes[rank - 1], sizes[rank - 2]);
    factor.strides = row_major(sizes);
    std::swap(factor.strides[rank - 1], factor.strides[rank - 2]);
  }
  const int lines = ~(1 << std::max(rank - k_from_end, 0));
  factor = draw.quantized(factor, lines);
  if (factor.has_zero_point && draw.prefers_integers() && draw.chance(0.6))
    factor.zero_point_mask = draw.mask(rank) & lines;
  return factor;
}

}  // namespace

Problem matmul_problem(Tensor src, Tensor weights, const Tensor& dst, const std::optional<Tensor>& bias) {
  src.combined = weights.combined = std::max<dim>(src.sizes.empty() ? 0 : src.sizes.back(), 2);
  const auto describe = [](const engine& on, const Problem& problem, const primitive_attr& attr) {
    const auto bias_desc =
        problem.tensors.contains(arg::bias) ? std::optional(problem.desc(arg::bias)) : std::nullopt;
    return primitive_desc::matmul(on, problem.desc(arg::src), problem.desc(arg::weights), bias_desc,
                                  problem.desc(arg::dst), attr);
  };
  Problem problem{{describe, reference}, {{arg::src, src}, {arg::weights, weights}, {arg::dst, dst}}};
  if (bias) problem.tensors[arg::bias] = *bias;
  problem.operation.keeps_integers = !is_quantized_product(problem.tensors);
  return problem;
}

Problem gated(Problem matmul, const Function& f, bool keeps_products) {
  std::map<int, Tensor>& tensors = matmul.tensors;
  tensors[arg::up_weights] = tensors.at(arg::weights);
  Operation& operation = matmul.operation;
  operation.describe = [f](const engine& on, const Problem& problem, const primitive_attr& attr) {
    const auto given = [&](int id) { return problem.desc_if_given(id); };
    return primitive_desc::gated_matmul(on, f.alg, f.alpha, f.beta, problem.desc(arg::src),
                                        problem.desc(arg::weights), problem.desc(arg::up_weights),
                                        given(arg::bias), given(arg::up_bias), problem.desc(arg::dst),
                                        given(arg::gate), given(arg::up), attr);
  };
  operation.reference = [f](const Inputs& inputs) -> Reference {
    return [&inputs, f, gate = reference(inputs), up = up_product(inputs)](const dims& index) {
      const Number g = gate(index);
      if (inputs.problem.nan == nan_mode::any && g.may_be_nan()) return Number::anything();
      return inputs.arithmetic.binary(binary_alg::mul, apply(inputs.arithmetic, f, g), up(index));
    };
  };
  operation.keeps_integers = false;
  if (keeps_products) {
    tensors[arg::gate] = tensors[arg::up] = matmul.output();
    operation.side_outputs = {{arg::gate, reference}, {arg::up, up_product}};
  }
  return matmul;
}

Problem bare_matmul(Generator& draw, bool is_real) {
  const auto [batch, m, n, k] = random_shape(draw);
  auto [src_type, weights_type, dst_type] = random_product_types(draw);
  if (is_real) dst_type = part_of(dst_type);
  std::vector<dims> batches = draw.broadcast_together(batch, 2);
  const bool src_is_vector = draw.chance(m == 1 ? 0.4 : 0.03);
  const bool weights_is_vector = draw.chance(n == 1 ? 0.4 : 0.03);
  if (src_is_vector) batches = {{}, batch};
  if (weights_is_vector) batches = {src_is_vector ? dims{} : batch, {}};

  const Tensor src = random_factor(draw, batches[0], src_is_vector ? dims{k} : dims{m, k}, src_type, 1);
  Tensor weights = random_factor(draw, batches[1], weights_is_vector ? dims{k} : dims{k, n}, weights_type, 2);
  weights.any_layout = draw.chance(0.2);
  dims sizes = src_is_vector && weights_is_vector ? dims{} : batch;
  if (!src_is_vector) sizes.push_back(m);
  if (!weights_is_vector) sizes.push_back(n);
  const Tensor dst = draw.output(sizes, dst_type);

  std::optional<Tensor> bias;
  if (draw.chance(0.5)) {
    const bool is_usual = !sizes.empty() && draw.chance(draw.is_wild() ? 0.3 : 0.8);
    const dims bias_sizes = is_usual ? dims{sizes.back()} : draw.broadcast_from(sizes);
    bias = draw.input(bias_sizes, is_usual  ? draw.pick({dst_type, dst_type, f32})
                                  : is_real ? draw.real_type()
                                            : draw.type());
  }
  return matmul_problem(src, weights, dst, bias);
}

Problem with_random_gate(Generator& draw, const Problem& matmul) {
  const Function f = draw.chance(0.8)
                         ? draw.pick({Function{eltwise_alg::swish, 1}, Function{eltwise_alg::relu},
                                      Function{eltwise_alg::logistic}})
                         : draw.function();
  Problem problem = gated(matmul, f, draw.chance(0.3));
  if (Tensor& up = problem.tensors.at(arg::up_weights); draw.chance(0.15))
    up.strides = draw.input(up.sizes, up.type).strides;
  if (problem.tensors.contains(arg::bias) && draw.chance(0.7))
    problem.tensors[arg::up_bias] = problem.tensors.at(arg::bias);
  return problem;
}

namespace {

Problem random_gated_matmul(Generator& draw) {
  return draw.with_attributes(with_random_gate(draw, bare_matmul(draw, true)), false);
}

const bool kRegistered =
    add_random_tests({{"matmul", primitive_kind::matmul, random_matmul, 5},
                      {"gated_matmul", primitive_kind::gated_matmul, random_gated_matmul, 1}});

}  // namespace

Problem random_matmul(Generator& draw) {
  const Problem problem = bare_matmul(draw, false);
  const auto bias = problem.tensors.find(arg::bias);
  return draw.with_attributes(problem, bias != problem.tensors.end() && is_complex(bias->second.type));
}

}  // namespace fuseprim::test
