#include "reference/problem.hpp"

#include <utility>

namespace fuseprim::test {
namespace {

bool keeps_integers(const PostOp& post_op) {
  switch (post_op.kind) {
    case post_op_kind::sum: return is_whole(post_op.scalar);
    case post_op_kind::eltwise: return post_op.function.keeps_integers();
    case post_op_kind::eltwise_backward: return false;
    case post_op_kind::round: return is_integer(post_op.type);
    case post_op_kind::dropout: return post_op.scalar == 0;
    default: return test::keeps_integers(post_op.alg) && is_whole(post_op.scalar);
  }
}

post_ops chain_of(const Problem& problem, bool is_before) {
  post_ops chain;
  for (const PostOp& post_op : is_before ? problem.pre_ops : problem.post_ops) {
    const int id = step_id(is_before, chain.count());
    const auto operand = [&] { return problem.desc(id); };
    const Function& f = post_op.function;
    switch (post_op.kind) {
      case post_op_kind::sum: chain.append_sum(post_op.scalar, post_op.zero_point); break;
      case post_op_kind::eltwise: chain.append_eltwise(f.alg, f.alpha, f.beta); break;
      case post_op_kind::eltwise_backward:
        chain.append_eltwise_backward(f.alg, f.alpha, f.beta, f.source, operand());
        break;
      case post_op_kind::binary: chain.append_binary(post_op.alg, operand(), post_op.order); break;
      case post_op_kind::binary_scalar:
        chain.append_binary_scalar(post_op.alg, post_op.scalar, post_op.order);
        break;
      case post_op_kind::select: chain.append_select(problem.desc(condition_of(id)), operand()); break;
      case post_op_kind::round: chain.append_round(post_op.type); break;
      case post_op_kind::store: chain.append_store(operand()); break;
      case post_op_kind::reduce: chain.append_reduce(post_op.reduction, operand()); break;
      case post_op_kind::dropout:
        chain.append_dropout(post_op.scalar, post_op.seeding.seed, post_op.seeding.offset,
                             problem.seeding_at_runtime(id));
        break;
      case post_op_kind::restore: chain.append_restore(post_op.step); break;
    }
  }
  return chain;
}

Problem& append(Problem& problem, const PostOp& post_op, std::optional<Tensor> operand = {}) {
  if (operand) problem.tensors[arg::post_op(static_cast<int>(problem.post_ops.size()))] = std::move(*operand);
  problem.post_ops.push_back(post_op);
  return problem;
}

}  // namespace

dim product_of(const dims& sizes) { return scale_count(sizes, ~0); }

dims row_major(const dims& sizes) {
  dims strides(sizes.size(), 1);
  for (auto axis = std::ssize(sizes) - 1; axis > 0; --axis) strides[axis - 1] = strides[axis] * sizes[axis];
  return strides;
}

dim scale_count(const dims& sizes, int mask) {
  dim count = 1;
  for (size_t axis = 0; axis < sizes.size(); ++axis) count *= (mask >> axis & 1) != 0 ? sizes[axis] : 1;
  return count;
}

void for_each_index(const dims& sizes, const std::function<void(const dims&)>& visit) {
  dims index(sizes.size(), 0);
  for (dim left = product_of(sizes); left > 0; --left) {
    visit(index);
    for (auto axis = std::ssize(sizes) - 1; axis >= 0 && ++index[axis] == sizes[axis]; --axis)
      index[axis] = 0;
  }
}

bool Tensor::has_scales() const {
  return quantization ? quantization->scales.has_value() : scales_mask != kNoMask;
}

bool Tensor::has_zero_points() const {
  return quantization ? quantization->zero_points.has_value() : has_zero_point;
}

dims Quantization::groups_over(const dims& sizes) const {
  dims all = groups;
  all.insert(all.begin(), sizes.size() - groups.size(), 1);
  return all;
}

Tensor with_quantization(Tensor tensor, Quantization quantization) {
  tensor.scales_mask = kNoMask;
  tensor.has_zero_point = false;
  tensor.quantization = std::make_shared<const Quantization>(std::move(quantization));
  return tensor;
}

dims count_groups(const dims& sizes, const dims& groups) {
  dims counts = Quantization{.groups = groups}.groups_over(sizes);
  for (size_t axis = 0; axis < sizes.size(); ++axis)
    counts[axis] = (sizes[axis] + counts[axis] - 1) / counts[axis];
  return counts;
}

Tensor holding(const dims& sizes, std::vector<Real> values, data_type type) {
  return {.sizes = sizes, .type = type, .values = std::move(values)};
}

bool keeps_integers(binary_alg alg) {
  return alg != binary_alg::div && alg != binary_alg::pow && alg != binary_alg::prelu;
}

memory_desc Problem::desc(int id) const {
  const Tensor& tensor = tensors.at(id);
  return tensor.any_layout ? memory_desc::any(tensor.sizes, tensor.type) : tensor.desc();
}

const PostOp* Problem::store_to(int id) const {
  for (const bool is_before : {false, true}) {
    for (int index = 0; const PostOp& step : is_before ? pre_ops : post_ops) {
      if (step_id(is_before, index++) != id) continue;
      return step.kind == post_op_kind::store || step.kind == post_op_kind::reduce ? &step : nullptr;
    }
  }
  return nullptr;
}

bool Problem::computes(int id) const {
  if (id != arg::scales(output_id) && id != arg::zero_point(output_id)) return false;
  return output().quantization && output().quantization->is_computed;
}

at_runtime Problem::seeding_at_runtime(int id) const {
  return static_cast<at_runtime>(tensors.count(arg::seed(id)) + 2 * tensors.count(arg::offset(id)));
}

bool Problem::reads_output() const {
  const auto sums = [](const PostOp& post_op) {
    return post_op.kind == post_op_kind::sum && post_op.scalar != 0;
  };
  return std::ranges::any_of(post_ops, sums) ||
         std::ranges::any_of(tensors, [](const auto& entry) { return entry.second.is_output; });
}

int Problem::owner_of(int id) const {
  const auto found = tensors.find(id);
  if (found == tensors.end() || !found->second.is_output) return id;
  return found->second.store_id != 0 ? found->second.store_id : output_id;
}

data_type Problem::type_of_t() const {
  const bool scale_is_whole = output_scales.size() == 1 && is_whole(output_scales[0]);
  bool integers = operation.keeps_integers && (output_scales_mask == kNoMask || scale_is_whole);
  for (const std::vector<PostOp>* chain : {&pre_ops, &post_ops}) {
    for (const PostOp& post_op : *chain) {
      if (part_of(post_op.type) == f64) return f64;
      integers = integers && keeps_integers(post_op);
    }
  }
  for (const auto& [id, tensor] : arguments()) {
    if (store_to(id) != nullptr) continue;
    if (part_of(tensor.type) == f64) return f64;
    integers = integers && is_integer(tensor.type);
  }
  return integers ? s64 : f32;
}

std::map<int, Tensor> Problem::arguments() const {
  std::map<int, Tensor> all = tensors;
  const auto add = [&](int id, const dims& sizes, data_type type, const Tensor& owner) {
    all.try_emplace(id, Tensor{.sizes = sizes, .type = type, .shift = owner.shift});
  };
  for (const auto& [id, tensor] : tensors) {
    if (const auto& given = tensor.quantization) {
      if (given->scales) all.try_emplace(arg::scales(id), *given->scales);
      if (given->zero_points) all.try_emplace(arg::zero_point(id), *given->zero_points);
    }
    if (const int mask = tensor.zero_point_mask; tensor.has_zero_point)
      add(arg::zero_point(id), mask == 0 ? dims{} : dims{scale_count(tensor.sizes, mask)}, s32, tensor);
    if (tensor.scales_mask != kNoMask) {
      add(arg::scales(id), {scale_count(tensor.sizes, tensor.scales_mask)}, f32, tensor);
    }
  }
  if (output_scales_mask != kNoMask && output_scales.empty()) {
    add(arg::output_scales, {scale_count(output().sizes, output_scales_mask)}, f32, output());
  }
  return all;
}

primitive_attr Problem::attributes() const {
  primitive_attr attr;
  if (!output_scales.empty()) {
    attr.set_output_scales(output_scales_mask, output_scales);
  } else if (output_scales_mask != kNoMask) {
    attr.set_runtime_output_scales(output_scales_mask);
  }
  for (const auto& [id, tensor] : tensors) {
    if (tensor.scales_mask != kNoMask) attr.set_input_scales(id, tensor.scales_mask);
    if (tensor.has_zero_point) attr.set_zero_points(id, tensor.zero_point_mask);
    if (!tensor.quantization) continue;
    const auto desc_of = [](const std::optional<Tensor>& parameter) {
      return parameter ? optional_desc(parameter->desc()) : std::nullopt;
    };
    const auto& [scales, zero_points, groups, is_computed] = *tensor.quantization;
    const quantization record{desc_of(scales), desc_of(zero_points), groups};
    is_computed ? attr.set_computed_quantization(record) : attr.set_quantization(id, record);
  }
  attr.set_pre_ops(chain_of(*this, true))
      .set_post_ops(chain_of(*this, false))
      .set_scratchpad_mode(scratchpad)
      .set_pointer_alignment(promised_alignment);
  attr.set_math_mode(math).set_nan_mode(nan).set_tuning_mode(tuning);
  return attr;
}

primitive_desc Problem::describe(const engine& on, const std::string& implementation) const {
  return operation.describe(on, *this, attributes().set_implementation(implementation));
}

Problem& Problem::scale(int mask, std::vector<float> scales) {
  output_scales_mask = mask;
  output_scales = std::move(scales);
  return *this;
}

Problem& Problem::then(const Function& function) { return append(*this, {post_op_kind::eltwise, function}); }

Problem& Problem::then(binary_alg alg, Tensor operand, operand_order order) {
  return append(*this, {.kind = post_op_kind::binary, .alg = alg, .order = order}, std::move(operand));
}

Problem& Problem::then(binary_alg alg, double operand, operand_order order) {
  return append(*this, {.kind = post_op_kind::binary_scalar, .alg = alg, .order = order, .scalar = operand});
}

Problem& Problem::then_sum(double scale, int32_t zero_point) {
  return append(*this, {.kind = post_op_kind::sum, .scalar = scale, .zero_point = zero_point});
}

Problem& Problem::then_gradient(const Function& function, Tensor operand) {
  return append(*this, {post_op_kind::eltwise_backward, function}, std::move(operand));
}

Problem& Problem::then_select(Tensor condition, Tensor operand) {
  tensors[arg::post_op_condition(static_cast<int>(post_ops.size()))] = std::move(condition);
  return append(*this, {post_op_kind::select}, std::move(operand));
}

Problem& Problem::then_round(data_type type) {
  return append(*this, {.kind = post_op_kind::round, .type = type});
}

Problem& Problem::then_store(Tensor output, std::vector<Real> expected_there) {
  return append(*this, {.kind = post_op_kind::store, .expected = std::move(expected_there)},
                std::move(output));
}

Problem& Problem::then_reduce(reduction_alg alg, Tensor output, std::vector<Real> expected_there) {
  return append(*this,
                {.kind = post_op_kind::reduce, .expected = std::move(expected_there), .reduction = alg},
                std::move(output));
}

Problem& Problem::then_dropout(double p, Seeding seeding) {
  return append(*this, {.kind = post_op_kind::dropout, .scalar = p, .seeding = seeding});
}

Problem& Problem::then_restore(int step) {
  return append(*this, {.kind = post_op_kind::restore, .step = step});
}

Problem& Problem::as_pre_ops(int id) {
  source_id = id;
  pre_ops = std::exchange(post_ops, {});
  for (int index = 0; index < std::ssize(pre_ops); ++index) {
    for (int (*const of)(int) : {+[](int own) { return own; }, condition_of, arg::seed, arg::offset}) {
      auto moved = tensors.extract(of(arg::post_op(index)));
      if (!moved) continue;
      moved.key() = of(arg::pre_op(index));
      tensors.insert(std::move(moved));
    }
  }
  return *this;
}

Problem& Problem::expect(std::vector<Real> values, Real within) {
  expected = std::move(values);
  expected_within = within;
  return *this;
}

}  // namespace fuseprim::test
