#include "gpu/attention/candidates.hpp"

#include "gpu/cudnn/plan.hpp"

// cuDNN recognizes attention by its graph: two products with a softmax of single operations between them.
namespace fuseprim::impl::gpu::attention {
namespace {

using namespace cudnn;

using Id = Graph::Id;

constexpr int64_t kMostDepth = 256;
constexpr int64_t kLineUnit = 8;        // values in 16 bytes
constexpr int64_t kMostBlocks = 65535;  // along the grid's y and z, which hold heads and batch
constexpr int64_t kMostReach = std::numeric_limits<int32_t>::max();

// Lines are dense and aligned, and no dimension is broadcast or reversed.
bool is_readable(const View& view, const Dims& dims) {
  for (int axis = 0; axis < 3; ++axis) {
    if (dims[axis] > 1 && (view.strides[axis] < dims[3] || view.strides[axis] % kLineUnit != 0)) return false;
  }
  return view.strides[3] == 1 && dims[3] % kLineUnit == 0 && dims[3] <= kMostDepth &&
         reach_of(dims, view.strides) <= kMostReach;
}

Id add_product(Graph& graph, Id left, Id right, const Dims& dims) {
  const Id result = graph.intermediate(dims);
  graph.add([=](std::span<const Descriptor> tensors) {
    Descriptor sums(CUDNN_BACKEND_MATMUL_DESCRIPTOR);
    sums.set(CUDNN_ATTR_MATMUL_COMP_TYPE, CUDNN_DATA_FLOAT).finalize();
    return Descriptor(CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR)
        .set(CUDNN_ATTR_OPERATION_MATMUL_ADESC, tensors[left])
        .set(CUDNN_ATTR_OPERATION_MATMUL_BDESC, tensors[right])
        .set(CUDNN_ATTR_OPERATION_MATMUL_CDESC, tensors[result])
        .set(CUDNN_ATTR_OPERATION_MATMUL_DESC, sums)
        .finalize();
  });
  return result;
}

Id add_row_reduction(Graph& graph, cudnnReduceTensorOp_t operation, Id scores) {
  Dims dims = graph.tensors()[scores].dims;
  dims.back() = 1;
  const Id result = graph.intermediate(dims);
  graph.add([=](std::span<const Descriptor> tensors) {
    Descriptor function(CUDNN_BACKEND_REDUCTION_DESCRIPTOR);
    cudnn::check(library().set(function.native(), CUDNN_ATTR_REDUCTION_OPERATOR,
                               CUDNN_TYPE_REDUCTION_OPERATOR_TYPE, 1, &operation),
                 "to describe a reduction");
    function.set(CUDNN_ATTR_REDUCTION_COMP_TYPE, CUDNN_DATA_FLOAT).finalize();
    return Descriptor(CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR)
        .set(CUDNN_ATTR_OPERATION_REDUCTION_XDESC, tensors[scores])
        .set(CUDNN_ATTR_OPERATION_REDUCTION_YDESC, tensors[result])
        .set(CUDNN_ATTR_OPERATION_REDUCTION_DESC, function)
        .finalize();
  });
  return result;
}

// The pattern fixes this node's type, which `Graph::pointwise` would choose otherwise.
Id add_quotient(Graph& graph, Id weights, Id sums, DataType type) {
  const Id result = graph.intermediate(Dims(graph.tensors()[weights].dims), type);
  graph.add([=](std::span<const Descriptor> tensors) {
    Descriptor function(CUDNN_BACKEND_POINTWISE_DESCRIPTOR);
    function.set(CUDNN_ATTR_POINTWISE_MODE, CUDNN_POINTWISE_DIV);
    function.set(CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_DATA_FLOAT);
    Descriptor operation(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR);
    operation.set(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, function.finalize());
    operation.set(CUDNN_ATTR_OPERATION_POINTWISE_XDESC, tensors[weights]);
    operation.set(CUDNN_ATTR_OPERATION_POINTWISE_BDESC, tensors[sums]);
    return operation.set(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, tensors[result]).finalize();
  });
  return result;
}

std::optional<Declined> check_attention(const AttentionProblem& problem) {
  const DataType type = problem.query.type;
  const Map& epilogue = problem.epilogue;
  if ((type != fuseprim_bf16 && type != fuseprim_f16) || problem.key.type != type ||
      problem.value.type != type || epilogue.dst().type != type)
    return Declined{"the tensors are not all bf16, nor all f16"};
  if (!epilogue.is_bare()) return Declined{"it would round before the epilogue"};
  // Under its causal rule, a hidden NaN would reach the results.
  if (problem.mask || problem.key_lengths || problem.left || problem.right)
    return Declined{"some keys are hidden"};
  if (problem.is_packed() || problem.pages || problem.key.scales || problem.value.scales ||
      problem.softcap != 0 || problem.slopes || problem.sinks || problem.dropout)
    return Declined{"it takes only plain attention"};
  if (problem.scale <= 0) return Declined{"the scale is not positive"};
  if (problem.queries == 1 || problem.keys == 1) return Declined{"there is one query or one key"};
  if (std::max(problem.batch, problem.heads) > kMostBlocks)
    return Declined{"the batch or the heads are too many"};
  if (!is_readable(problem.query, problem.query_rows(problem.depth)) ||
      !is_readable(problem.key, problem.key_rows(problem.depth)) ||
      !is_readable(problem.value, problem.key_rows(problem.value_depth)) ||
      !is_readable(epilogue.dst(), epilogue.dims))
    return Declined{text("it needs under 2^31 elements, in dense lines of up to ", kMostDepth,
                         " that are aligned to 16 bytes")};
  const MemoryDesc statistics = MemoryDesc::dense(problem.query_rows(1), fuseprim_f32);
  if (problem.log_sum_exp && (problem.log_sum_exp->type != statistics.type ||
                              problem.log_sum_exp->strides != statistics.strides_over(statistics.dims)))
    return Declined{"the log-sum-exp is not dense f32"};
  return std::nullopt;
}

}  // namespace

std::optional<Declined> add_cudnn(Plan& plan, const AttentionProblem& problem, int variant) {
  if (auto declined = check_attention(problem)) return declined;
  Graph graph({3, 2, 1, 0});
  View transposed = problem.key;
  std::swap(transposed.strides[2], transposed.strides[3]);
  const Id query = graph.input(plan, problem.query, problem.query_rows(problem.depth));
  const Id key =
      graph.input(plan, transposed, {problem.batch, problem.key_heads, problem.depth, problem.keys});
  const Id value = graph.input(plan, problem.value, problem.key_rows(problem.value_depth));

  const Id products = add_product(graph, query, key, problem.query_rows(problem.keys));
  const Id scores = graph.pointwise(CUDNN_POINTWISE_MUL, {products, graph.constant(problem.scale)});
  const Id maxima = add_row_reduction(graph, CUDNN_REDUCE_TENSOR_MAX, scores);
  const Id weights =
      graph.pointwise(CUDNN_POINTWISE_EXP, {graph.pointwise(CUDNN_POINTWISE_SUB, {scores, maxima})});
  const Id sums = add_row_reduction(graph, CUDNN_REDUCE_TENSOR_ADD, weights);
  // The pattern includes the log-sum-exp even where nothing reads it.
  const Id log_sum_exp =
      graph.pointwise(CUDNN_POINTWISE_ADD, {maxima, graph.pointwise(CUDNN_POINTWISE_LOG, {sums})});
  if (problem.log_sum_exp) graph.store(plan, log_sum_exp, *problem.log_sum_exp);
  const Id probabilities = add_quotient(graph, weights, sums, problem.query.type);
  graph.store(plan, add_product(graph, probabilities, value, problem.epilogue.dims), problem.epilogue.dst());
  return add_graph(plan, graph, variant, text("attention in ", problem.query.type));
}

}  // namespace fuseprim::impl::gpu::attention
