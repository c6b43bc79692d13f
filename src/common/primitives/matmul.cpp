#include "common/api/primitive_desc.hpp"

#include <utility>

#include "common/primitives/product_operands.hpp"
#include "common/problems/transposition.hpp"

using namespace fuseprim::impl;

namespace {

// NumPy treats a vector src as one row and vector weights as one column, and drops that axis from dst.
struct Shape {
  bool src_is_vector;
  bool weights_is_vector;
  Dims batch;
  int64_t m;
  int64_t n;
  int64_t k;

  int rank() const { return batch.size() + 2; }

  Dims dst() const {
    Dims dims = batch;
    if (!src_is_vector) dims.push_back(m);
    if (!weights_is_vector) dims.push_back(n);
    return dims;
  }

  // Each gives a tensor's strides (or sizes, with a filler of 1) the full rank of [batch..., rows, columns].
  void widen(Operand& operand, bool is_weights) const {
    operand.change_axes([&](Dims& values, int64_t filler) {
      if (is_weights && weights_is_vector) values.push_back(filler);
      while (values.size() < rank()) values.insert(0, filler);
    });
  }
  Dims widen_dst(Dims values, int64_t filler = 0) const {
    if (src_is_vector) values.insert(batch.size(), filler);
    if (weights_is_vector) values.push_back(filler);
    return values;
  }
  Dims narrow_to_dst(Dims strides) const {
    if (weights_is_vector) strides.erase(rank() - 1);
    if (src_is_vector) strides.erase(rank() - 2);
    return strides;
  }
};

Shape shape_of(const Dims& src, const Dims& weights) {
  require(!src.empty() && !weights.empty(), "src ", src, " and weights ", weights,
          " need at least 1 dimension");
  Shape shape{.src_is_vector = src.size() == 1, .weights_is_vector = weights.size() == 1};
  shape.m = shape.src_is_vector ? 1 : src.from_end(1);
  shape.n = shape.weights_is_vector ? 1 : weights.back();
  shape.k = src.back();
  const int64_t weights_k = weights.from_end(shape.weights_is_vector ? 0 : 1);
  require(shape.k == weights_k, "src ", src, " has K = ", shape.k, ", but weights ", weights,
          " has K = ", weights_k);
  const auto batch_of = [](const Dims& dims) { return dims.first(std::max(dims.size() - 2, 0)); };
  const std::optional<Dims> batch = broadcast(batch_of(src), batch_of(weights));
  if (!batch) {
    fail(fuseprim_invalid_argument, "the batch dimensions of src ", src, " and weights ", weights,
         " do not broadcast");
  }
  shape.batch = *batch;
  return shape;
}

// Scales that do not vary along K factor out of the sum, and become a step of the epilogue.
std::optional<View> take_scales(const Shape& shape, Operand& operand, int k_from_end) {
  // Where K is 0 there may be none to read.
  if (shape.k == 0 || !operand.scales || operand.scales->strides.from_end(k_from_end) != 0)
    return std::nullopt;
  View scales = *operand.scales;
  Operand alone{.scales = scales, .groups = operand.groups};
  alone.settle_groups();
  if (!alone.is_plain()) return std::nullopt;
  operand.scales.reset();
  operand.settle_groups();
  scales.strides = shape.narrow_to_dst(scales.strides);
  return scales;
}

// An integer product is corrected for the zero points of each row and column, and any other has one
// subtracted.
bool is_quantized(const Operand& operand, int k_from_end, bool is_integer_product) {
  if (is_narrow(operand.type) || operand.scales) return true;
  const std::optional<View>& zero_point = operand.zero_point;
  if (!zero_point) return false;
  return !is_integer(zero_point->type) ||
         (is_integer_product ? zero_point->strides.from_end(k_from_end) != 0 : !zero_point->is_scalar());
}

// Its lines are aligned like those of `dense_along_k`.
MemoryDesc dense_along_n(const MemoryDesc& weights) {
  Dims stored = weights.dims;
  stored.back() = round_up(stored.back(), 128 / bits_of(weights.type));
  return MemoryDesc::strided(weights.dims, weights.type, MemoryDesc::dense(stored, weights.type).strides);
}

MemoryDesc resolve_layout(const Device& device, const MemoryDesc& src, const MemoryDesc& weights,
                          const Dims& groups, const Modes& modes) {
  if (weights.layout != fuseprim_layout_any) return weights;
  if (weights.rank() == 1 || weights.elements() == 0 || src.elements() == 0) {
    return MemoryDesc::dense(weights.dims, weights.type);
  }
  // Kernels that widen the weights, a group at a time, read no other layouts faster.
  const int64_t group = groups.size() > 1 ? groups.from_end(1) : 1;
  const bool has_groups =
      group < weights.dims.from_end(1) && (group > 1 || (!groups.empty() && groups.back() > 1));
  // Along K they need groups of whole loads, and along N enough columns for a tile.
  const bool splits_loads = group % (is_nibble(weights.type) || is_int8(weights.type) ? 16 : 32) != 0;
  if (has_groups && splits_loads && weights.dims.back() >= 64 && groups.back() < weights.dims.back())
    return dense_along_n(weights);
  if (has_groups || is_narrow(weights.type)) return dense_along_k(weights);
  return device.choose_matmul_weights(src.rank() > 1 ? src : MemoryDesc::dense({1, src.dims[0]}, src.type),
                                      weights, modes);
}

class ProductDescriber {
 public:
  ProductDescriber(Describer& describer, const Device& device, const MemoryDesc& src,
                   const MemoryDesc& weights)
      : describer_(describer), device_(device), src_(src), shape_(shape_of(src.dims, weights.dims)) {
    require(describer.output().dims == shape_.dst(), "src ", src.dims, " x weights ", weights.dims, " gives ",
            shape_.dst(), ", but dst is ", describer.output().dims);
    require_product_type(FUSEPRIM_ARG_SRC, src.type);
    require_product_type(FUSEPRIM_ARG_WEIGHTS, weights.type);
    problem_.k = shape_.k;
    problem_.src = describer.narrow_input(FUSEPRIM_ARG_SRC, src);
    shape_.widen(problem_.src, /*is_weights=*/false);
    src_scales_ = take_scales(shape_, problem_.src, 0);
  }

  // Declares the weights and the bias of the product `result`, and returns that with its scales and bias.
  Value product(Value result, const MemoryDesc& given, const MemoryDesc* bias) {
    const bool is_up = result == Value::second_result();
    const int id = is_up ? FUSEPRIM_ARG_UP_WEIGHTS : FUSEPRIM_ARG_WEIGHTS;
    const Attributes& attributes = describer_.attributes();
    const MemoryDesc desc =
        resolve_layout(device_, src_, given, attributes.quantization_of(id).groups, attributes.modes);
    Operand& weights = is_up ? problem_.up.emplace() : problem_.weights;
    weights = describer_.narrow_input(id, desc, fuseprim_matmul);
    shape_.widen(weights, /*is_weights=*/true);
    (is_up ? problem_.packed_up : problem_.packed_weights) = desc.packed;

    Map& map = describer_.epilogue();
    for (const std::optional<View>& scales : {src_scales_, take_scales(shape_, weights, 1)}) {
      if (scales) result = map.add(fuseprim_binary_mul, result, map.load(*scales));
    }
    if (bias == nullptr) return result;
    const int bias_id = is_up ? FUSEPRIM_ARG_UP_BIAS : FUSEPRIM_ARG_BIAS;
    return map.add(fuseprim_binary_add, result,
                   map.load(describer_.broadcast_input(bias_id, *bias, /*may_be_output=*/false)));
  }

  Description finish(Value t) {
    describer_.epilogue().t() = t;
    describer_.apply_attributes();
    Map& epilogue = problem_.epilogue = describer_.epilogue();
    const std::array operands{problem_.src.type, problem_.weights.type};
    const bool is_integer_product = std::ranges::all_of(operands, is_int8);
    const bool has_quantized = is_quantized(problem_.src, 0, is_integer_product) ||
                               is_quantized(problem_.weights, 1, is_integer_product) ||
                               (problem_.up && is_quantized(*problem_.up, 1, is_integer_product));
    Producer product{.tensors = operands, .integer_valued = !problem_.up && !has_quantized};
    if (!problem_.has_zero_points())
      product.bound = static_cast<double>(shape_.k) * bound_of(operands[0]) * bound_of(operands[1]);
    settle_domain(epilogue, product);
    if (shape_.k == 0 || epilogue.dims.product() == 0)
      return describer_.finish(as_map_problem(epilogue.starting_from(0)));

    epilogue.dims = shape_.widen_dst(epilogue.dims, 1);
    for (Dims* strides : epilogue.all_strides()) *strides = shape_.widen_dst(*strides);
    if (has_quantized && has_weights_on_the_left()) transpose(problem_);
    if (has_quantized) return describer_.finish(QuantizedMatmulProblem{std::move(problem_)});
    spell_out_zero_points(problem_.src, {shape_.m, shape_.k});
    spell_out_zero_points(problem_.weights, {shape_.k, shape_.n});
    if (problem_.up) spell_out_zero_points(*problem_.up, {shape_.k, shape_.n});
    if (problem_.up) return describer_.finish(GatedMatmulProblem{std::move(problem_)});
    return describer_.finish(std::move(problem_));
  }

 private:
  // Kernels stream the right operand, and widen it in registers.
  bool has_weights_on_the_left() const {
    return !problem_.up && !problem_.packed_weights && shape_.m > shape_.n &&
           bits_of(problem_.src.type) < bits_of(problem_.weights.type);
  }

  // As s32, and without groups.
  void spell_out_zero_points(Operand& operand, const Dims& matrix) {
    const Dims dims = joined(shape_.batch, matrix);
    const Stager stager = describer_.stager();
    operand = stager.without_groups(dims, operand);
    if (operand.zero_point) operand.zero_point = stager.converted(dims, *operand.zero_point, fuseprim_s32);
  }

  Describer& describer_;
  const Device& device_;
  const MemoryDesc& src_;
  Shape shape_;
  MatmulProblem problem_{};
  std::optional<View> src_scales_;
};

// A layer's rows vary, and in its weights gradient they are K. Where both operands have a batch, as in
// attention, N or K is a length too: the one that equals M, or else the larger. If both do, nothing tells
// which.
void resize(Resizer& sizes, Resizer::Tensor src, Resizer::Tensor weights, Resizer::Tensor bias,
            Resizer::Tensor dst) {
  const Shape shape = shape_of(src.get()->dims, weights.get()->dims);
  const int m_axis = shape.weights_is_vector ? -1 : -2;
  const auto set_k = [&](int64_t k) {
    sizes.set(k, {{src, -1}, {weights, shape.weights_is_vector ? -1 : -2}});
  };
  const bool has_batched_weights = weights.get()->elements() > shape.k * shape.n;
  const bool sums_over_rows = !shape.src_is_vector && !has_batched_weights && shape.m > 1 && shape.k > 1 &&
                              src.get()->strides.from_end(1) == 1 && weights.get()->strides.back() == 1;
  for (int back = 1; back <= shape.batch.size(); ++back) {
    const int in_dst = shape.batch.size() - back - dst.get()->rank();
    sizes.vary(kBatchBits / shape.batch.size() + 1,
               {{src, -2 - back}, {weights, -2 - back}, {bias, in_dst}, {dst, in_dst}});
  }
  if (has_batched_weights && shape.m == shape.n && shape.m == shape.k) return;
  const int64_t length = sizes.draw(has_batched_weights ? kLengthBits - 4 : kLengthBits);
  if (sums_over_rows) return set_k(length);
  if (!shape.src_is_vector) sizes.set(length, {{src, -2}, {bias, m_axis}, {dst, m_axis}});
  if (!has_batched_weights) return;
  if (shape.k == shape.m || (shape.n != shape.m && shape.k > shape.n)) return set_k(length);
  sizes.set(length, {{weights, -1}, {bias, -1}, {dst, -1}});
}

}  // namespace

fuseprim_status_t fuseprim_matmul_primitive_desc_create(
    fuseprim_primitive_desc_t* desc, const_fuseprim_engine_t engine, const_fuseprim_memory_desc_t src,
    const_fuseprim_memory_desc_t weights, const_fuseprim_memory_desc_t bias, const_fuseprim_memory_desc_t dst,
    const_fuseprim_primitive_attr_t attr) {
  return create_primitive_desc(
      fuseprim_matmul, desc, engine, attr, FUSEPRIM_ARG_DST, dst,
      [&](Describer& describer) {
        ProductDescriber products(describer, *engine->device, FUSEPRIM_GIVEN(src), FUSEPRIM_GIVEN(weights));
        return products.finish(products.product({}, *weights, bias));
      },
      [&](Resizer& sizes) { resize(sizes, src, weights, bias, dst); },
      call_of<fuseprim_matmul_primitive_desc_create>(src, weights, bias, dst));
}

fuseprim_status_t fuseprim_gated_matmul_primitive_desc_create(
    fuseprim_primitive_desc_t* desc, const_fuseprim_engine_t engine, fuseprim_eltwise_alg_t alg, double alpha,
    double beta, const_fuseprim_memory_desc_t src, const_fuseprim_memory_desc_t weights,
    const_fuseprim_memory_desc_t up_weights, const_fuseprim_memory_desc_t bias,
    const_fuseprim_memory_desc_t up_bias, const_fuseprim_memory_desc_t dst, const_fuseprim_memory_desc_t gate,
    const_fuseprim_memory_desc_t up, const_fuseprim_primitive_attr_t attr) {
  return create_primitive_desc(
      fuseprim_gated_matmul, desc, engine, attr, FUSEPRIM_ARG_DST, dst,
      [&](Describer& describer) {
        ProductDescriber products(describer, *engine->device, FUSEPRIM_GIVEN(src), FUSEPRIM_GIVEN(weights));
        require(FUSEPRIM_GIVEN(up_weights).dims == weights->dims && up_weights->type == weights->type,
                "both weights must have the same dims and type, got ", *weights, " and ", *up_weights);
        Map& map = describer.epilogue();
        const Value g = products.product({}, *weights, bias);
        const Value opening = map.add({Op::eltwise, {g}, checked(Eltwise{alg, alpha, beta})});
        const Value u = products.product(Value::second_result(), *up_weights, up_bias);
        if (gate != nullptr) describer.store(g, FUSEPRIM_ARG_GATE, *gate);
        if (up != nullptr) describer.store(u, FUSEPRIM_ARG_UP, *up);
        return products.finish(map.add(fuseprim_binary_mul, opening, u));
      },
      [&](Resizer& sizes) {
        resize(sizes, src, weights, bias, dst);
        sizes.follow(weights, {up_weights});
        sizes.follow(dst, {up_bias, gate, up});
      },
      call_of<fuseprim_gated_matmul_primitive_desc_create>(alg, alpha, beta, src, weights, up_weights, bias,
                                                           up_bias, dst, gate, up));
}
