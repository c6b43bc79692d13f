#include "common/api/boundary.hpp"
#include "common/dispatch/handles.hpp"

using namespace fuseprim::impl;

namespace {

// It is not known yet whether a chain will run before its operation or after it.
constexpr std::string_view kContext = "chain";

template <class Make>
fuseprim_status_t append_post_op(fuseprim_post_ops_t post_ops, const Make& make) {
  return guarded(kContext, [&] {
    require(FUSEPRIM_GIVEN(post_ops).chain.size() < FUSEPRIM_MAX_POST_OPS, "a chain holds at most ",
            FUSEPRIM_MAX_POST_OPS, " steps");
    post_ops->chain.push_back(make());
  });
}

const PostOp& post_op_at(const_fuseprim_post_ops_t post_ops, int index) {
  const std::vector<PostOp>& chain = FUSEPRIM_GIVEN(post_ops).chain;
  require(index >= 0 && index < std::ssize(chain), "index is ", index, ", but the chain holds ",
          chain.size());
  return chain[index];
}

template <class Read>
fuseprim_status_t read_post_op(const_fuseprim_post_ops_t post_ops, int index, fuseprim_post_op_kind_t kind,
                               const Read& read) {
  return guarded(kContext, [&] {
    const PostOp& post_op = post_op_at(post_ops, index);
    require(post_op.kind == kind, "step ", index, " is ", post_op.kind, ", not ", kind);
    read(post_op);
  });
}

void read_eltwise(const PostOp& post_op, fuseprim_eltwise_alg_t* alg, double* alpha, double* beta) {
  set_if_wanted(alg, post_op.eltwise.alg);
  set_if_wanted(alpha, post_op.eltwise.alpha);
  set_if_wanted(beta, post_op.eltwise.beta);
}

}  // namespace

fuseprim_status_t fuseprim_post_ops_create(fuseprim_post_ops_t* post_ops) {
  return create_handle(kContext, post_ops, [] { return fuseprim_post_ops{}; });
}

fuseprim_status_t fuseprim_post_ops_clone(fuseprim_post_ops_t* post_ops, const_fuseprim_post_ops_t existing) {
  return create_handle(kContext, post_ops, [&] { return FUSEPRIM_GIVEN(existing); });
}

fuseprim_status_t fuseprim_post_ops_destroy(fuseprim_post_ops_t post_ops) { return destroy_handle(post_ops); }

fuseprim_status_t fuseprim_post_ops_get_count(const_fuseprim_post_ops_t post_ops, int* count) {
  return guarded(kContext,
                 [&] { FUSEPRIM_GIVEN(count) = static_cast<int>(FUSEPRIM_GIVEN(post_ops).chain.size()); });
}

fuseprim_status_t fuseprim_post_ops_get_kind(const_fuseprim_post_ops_t post_ops, int index,
                                             fuseprim_post_op_kind_t* kind) {
  return guarded(kContext, [&] { FUSEPRIM_GIVEN(kind) = post_op_at(post_ops, index).kind; });
}

fuseprim_status_t fuseprim_post_ops_append_sum(fuseprim_post_ops_t post_ops, double scale,
                                               int32_t zero_point) {
  return append_post_op(post_ops, [&] {
    return PostOp{.kind = fuseprim_post_op_sum, .scalar = scale, .zero_point = zero_point};
  });
}

fuseprim_status_t fuseprim_post_ops_append_eltwise(fuseprim_post_ops_t post_ops, fuseprim_eltwise_alg_t alg,
                                                   double alpha, double beta) {
  return append_post_op(post_ops, [&] {
    return PostOp{.kind = fuseprim_post_op_eltwise, .eltwise = checked(Eltwise{alg, alpha, beta})};
  });
}

fuseprim_status_t fuseprim_post_ops_append_eltwise_backward(fuseprim_post_ops_t post_ops,
                                                            fuseprim_eltwise_alg_t alg, double alpha,
                                                            double beta, fuseprim_gradient_source_t source,
                                                            const_fuseprim_memory_desc_t operand) {
  return append_post_op(post_ops, [&] {
    return PostOp{.kind = fuseprim_post_op_eltwise_backward,
                  .eltwise = checked(Eltwise{alg, alpha, beta, source}),
                  .operand = FUSEPRIM_GIVEN(operand)};
  });
}

fuseprim_status_t fuseprim_post_ops_append_binary(fuseprim_post_ops_t post_ops, fuseprim_binary_alg_t alg,
                                                  fuseprim_operand_order_t order,
                                                  const_fuseprim_memory_desc_t operand) {
  return append_post_op(post_ops, [&] {
    return PostOp{.kind = fuseprim_post_op_binary,
                  .binary = checked(alg),
                  .order = checked(order),
                  .operand = FUSEPRIM_GIVEN(operand)};
  });
}

fuseprim_status_t fuseprim_post_ops_append_binary_scalar(fuseprim_post_ops_t post_ops,
                                                         fuseprim_binary_alg_t alg,
                                                         fuseprim_operand_order_t order, double operand) {
  return append_post_op(post_ops, [&] {
    return PostOp{.kind = fuseprim_post_op_binary_scalar,
                  .binary = checked(alg),
                  .order = checked(order),
                  .scalar = operand};
  });
}

fuseprim_status_t fuseprim_post_ops_append_select(fuseprim_post_ops_t post_ops,
                                                  const_fuseprim_memory_desc_t condition,
                                                  const_fuseprim_memory_desc_t operand) {
  return append_post_op(post_ops, [&] {
    return PostOp{.kind = fuseprim_post_op_select,
                  .operand = FUSEPRIM_GIVEN(operand),
                  .condition = FUSEPRIM_GIVEN(condition)};
  });
}

fuseprim_status_t fuseprim_post_ops_append_round(fuseprim_post_ops_t post_ops,
                                                 fuseprim_data_type_t data_type) {
  return append_post_op(post_ops,
                        [&] { return PostOp{.kind = fuseprim_post_op_round, .type = checked(data_type)}; });
}

fuseprim_status_t fuseprim_post_ops_append_store(fuseprim_post_ops_t post_ops,
                                                 const_fuseprim_memory_desc_t output) {
  return append_post_op(
      post_ops, [&] { return PostOp{.kind = fuseprim_post_op_store, .operand = FUSEPRIM_GIVEN(output)}; });
}

fuseprim_status_t fuseprim_post_ops_append_reduce(fuseprim_post_ops_t post_ops, fuseprim_reduction_alg_t alg,
                                                  const_fuseprim_memory_desc_t output) {
  return append_post_op(post_ops, [&] {
    require(!row_of(checked(alg)).gives_index, "a chain cannot reduce with ", alg, ", which gives an index");
    return PostOp{.kind = fuseprim_post_op_reduce, .reduction = alg, .operand = FUSEPRIM_GIVEN(output)};
  });
}

fuseprim_status_t fuseprim_post_ops_append_dropout(fuseprim_post_ops_t post_ops, double p, int64_t seed,
                                                   int64_t offset, fuseprim_at_runtime_t at_runtime) {
  return append_post_op(post_ops, [&] {
    require(p >= 0 && p <= 1, "dropout's p must be from 0 to 1, got ", p);
    return PostOp{
        .kind = fuseprim_post_op_dropout, .scalar = p, .seeding = {seed, offset, checked(at_runtime)}};
  });
}

fuseprim_status_t fuseprim_post_ops_append_restore(fuseprim_post_ops_t post_ops, int step) {
  return append_post_op(post_ops, [&] {
    require(step >= 0 && step < std::ssize(post_ops->chain), "restore names step ", step,
            ", but the chain holds ", post_ops->chain.size(), " so far");
    return PostOp{.kind = fuseprim_post_op_restore, .step = step};
  });
}

fuseprim_status_t fuseprim_post_ops_get_sum(const_fuseprim_post_ops_t post_ops, int index, double* scale,
                                            int32_t* zero_point) {
  return read_post_op(post_ops, index, fuseprim_post_op_sum, [&](const PostOp& post_op) {
    set_if_wanted(scale, post_op.scalar);
    set_if_wanted(zero_point, post_op.zero_point);
  });
}

fuseprim_status_t fuseprim_post_ops_get_eltwise(const_fuseprim_post_ops_t post_ops, int index,
                                                fuseprim_eltwise_alg_t* alg, double* alpha, double* beta) {
  return read_post_op(post_ops, index, fuseprim_post_op_eltwise,
                      [&](const PostOp& post_op) { read_eltwise(post_op, alg, alpha, beta); });
}

fuseprim_status_t fuseprim_post_ops_get_eltwise_backward(const_fuseprim_post_ops_t post_ops, int index,
                                                         fuseprim_eltwise_alg_t* alg, double* alpha,
                                                         double* beta, fuseprim_gradient_source_t* source,
                                                         const_fuseprim_memory_desc_t* operand) {
  return read_post_op(post_ops, index, fuseprim_post_op_eltwise_backward, [&](const PostOp& post_op) {
    read_eltwise(post_op, alg, alpha, beta);
    set_if_wanted(source, post_op.eltwise.source);
    set_if_wanted(operand, &post_op.operand);
  });
}

fuseprim_status_t fuseprim_post_ops_get_binary(const_fuseprim_post_ops_t post_ops, int index,
                                               fuseprim_binary_alg_t* alg, fuseprim_operand_order_t* order,
                                               const_fuseprim_memory_desc_t* operand) {
  return read_post_op(post_ops, index, fuseprim_post_op_binary, [&](const PostOp& post_op) {
    set_if_wanted(alg, post_op.binary);
    set_if_wanted(order, post_op.order);
    set_if_wanted(operand, &post_op.operand);
  });
}

fuseprim_status_t fuseprim_post_ops_get_binary_scalar(const_fuseprim_post_ops_t post_ops, int index,
                                                      fuseprim_binary_alg_t* alg,
                                                      fuseprim_operand_order_t* order, double* operand) {
  return read_post_op(post_ops, index, fuseprim_post_op_binary_scalar, [&](const PostOp& post_op) {
    set_if_wanted(alg, post_op.binary);
    set_if_wanted(order, post_op.order);
    set_if_wanted(operand, post_op.scalar);
  });
}

fuseprim_status_t fuseprim_post_ops_get_select(const_fuseprim_post_ops_t post_ops, int index,
                                               const_fuseprim_memory_desc_t* condition,
                                               const_fuseprim_memory_desc_t* operand) {
  return read_post_op(post_ops, index, fuseprim_post_op_select, [&](const PostOp& post_op) {
    set_if_wanted(condition, &post_op.condition);
    set_if_wanted(operand, &post_op.operand);
  });
}

fuseprim_status_t fuseprim_post_ops_get_round(const_fuseprim_post_ops_t post_ops, int index,
                                              fuseprim_data_type_t* data_type) {
  return read_post_op(post_ops, index, fuseprim_post_op_round,
                      [&](const PostOp& post_op) { set_if_wanted(data_type, post_op.type); });
}

fuseprim_status_t fuseprim_post_ops_get_store(const_fuseprim_post_ops_t post_ops, int index,
                                              const_fuseprim_memory_desc_t* output) {
  return read_post_op(post_ops, index, fuseprim_post_op_store,
                      [&](const PostOp& post_op) { set_if_wanted(output, &post_op.operand); });
}

fuseprim_status_t fuseprim_post_ops_get_reduce(const_fuseprim_post_ops_t post_ops, int index,
                                               fuseprim_reduction_alg_t* alg,
                                               const_fuseprim_memory_desc_t* output) {
  return read_post_op(post_ops, index, fuseprim_post_op_reduce, [&](const PostOp& post_op) {
    set_if_wanted(alg, post_op.reduction);
    set_if_wanted(output, &post_op.operand);
  });
}

fuseprim_status_t fuseprim_post_ops_get_dropout(const_fuseprim_post_ops_t post_ops, int index, double* p,
                                                int64_t* seed, int64_t* offset,
                                                fuseprim_at_runtime_t* at_runtime) {
  return read_post_op(post_ops, index, fuseprim_post_op_dropout, [&](const PostOp& post_op) {
    set_if_wanted(p, post_op.scalar);
    set_if_wanted(seed, post_op.seeding.seed);
    set_if_wanted(offset, post_op.seeding.offset);
    set_if_wanted(at_runtime, post_op.seeding.at_runtime);
  });
}

fuseprim_status_t fuseprim_post_ops_get_restore(const_fuseprim_post_ops_t post_ops, int index, int* step) {
  return read_post_op(post_ops, index, fuseprim_post_op_restore,
                      [&](const PostOp& post_op) { set_if_wanted(step, post_op.step); });
}
