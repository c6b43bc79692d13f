#include "common/problems/grouped_matmul.hpp"

#include "common/api/primitive_desc.hpp"
#include "common/primitives/product_operands.hpp"

using namespace fuseprim::impl;

namespace {

void require_rank(int id, const MemoryDesc& desc, int rank, const char* dims) {
  require(desc.rank() == rank, ArgName{id}, " must have the dims ", dims, ", got ", desc.dims);
}

// Checks what both passes share. `weights` and `dst` may be gradients.
RowGroups declare_groups(Describer& describer, fuseprim_primitive_kind_t kind, const MemoryDesc& src,
                         const MemoryDesc& weights, const MemoryDesc& dst, const MemoryDesc& ends,
                         const MemoryDesc* indices) {
  const bool is_forward = kind == fuseprim_grouped_matmul;
  const int weights_id = is_forward ? FUSEPRIM_ARG_WEIGHTS : FUSEPRIM_ARG_DIFF_WEIGHTS;
  require_rank(FUSEPRIM_ARG_SRC, src, 2, "[rows, K]");
  require_rank(weights_id, weights, 3, "[groups, K, N]");
  require(src.dims[1] == weights.dims[1], "src ", src.dims, " has K = ", src.dims[1], ", but ",
          ArgName{weights_id}, " ", weights.dims, " has K = ", weights.dims[1]);
  if (indices != nullptr) require_rank(FUSEPRIM_ARG_INDICES, *indices, 1, "[rows]");
  const int64_t count = weights.dims[0];
  const int64_t src_rows = src.dims[0];
  const int64_t rows = indices != nullptr ? indices->dims[0] : src_rows;
  require_dims(FUSEPRIM_ARG_ENDS, ends, {count});
  require_dims(is_forward ? FUSEPRIM_ARG_DST : FUSEPRIM_ARG_DIFF_DST, dst, {rows, weights.dims[2]});
  require(src_rows > 0 || rows == 0, "src ", src.dims, " has no rows, so no index is in range");

  const auto even_shares = [=](int64_t group) {
    return rows / count * (group + 1) + std::min(group + 1, rows % count);
  };
  RowGroups groups{kind, count,   rows, describer.steering_input(FUSEPRIM_ARG_ENDS, ends, even_shares),
                   {},   src_rows};
  if (indices != nullptr)
    groups.indices =
        describer.steering_input(FUSEPRIM_ARG_INDICES, *indices, [=](int64_t row) { return row % src_rows; });
  return groups;
}

Description describe_forward(Describer& describer, const Device& device, const MemoryDesc& src,
                             MemoryDesc weights, const MemoryDesc& ends, const MemoryDesc* indices,
                             const MemoryDesc* bias) {
  GroupedMatmulProblem problem{
      declare_groups(describer, fuseprim_grouped_matmul, src, weights, describer.output(), ends, indices),
      src.dims[1]};
  require_product_type(FUSEPRIM_ARG_SRC, src.type);
  require_product_type(FUSEPRIM_ARG_WEIGHTS, weights.type);
  if (weights.layout == fuseprim_layout_any) weights = device.choose_grouped_weights(weights);
  problem.src = describer.narrow_input(FUSEPRIM_ARG_SRC, src);
  problem.weights = describer.narrow_input(FUSEPRIM_ARG_WEIGHTS, weights);
  std::vector types{src.type, weights.type};
  if (bias != nullptr) {
    const Dims wanted{problem.groups.count, weights.dims[2]};
    if (is_complex(bias->type)) fail(fuseprim_unimplemented, "bias is ", bias->type, ", but must be real");
    require(bias->strides_over(wanted).has_value(), "bias ", bias->dims, " does not broadcast to ", wanted);
    problem.bias = broadcast_to_rank(describer.input(FUSEPRIM_ARG_BIAS, *bias), 2);
    types.push_back(bias->type);
  }
  describer.apply_attributes();
  Map& epilogue = problem.epilogue = describer.epilogue();
  settle_domain(epilogue, {.tensors = types, .integer_valued = false});
  if (problem.groups.count == 0 || epilogue.dims.product() == 0)
    return describer.finish(as_map_problem(epilogue.starting_from(0)));
  return describer.finish(std::move(problem));
}

View float_input(Describer& describer, int id, const MemoryDesc& desc) {
  if (!is_float(desc.type))
    fail(fuseprim_unimplemented, ArgName{id}, " must be of a real floating-point type, got ", desc.type);
  return describer.input(id, desc);
}

Description describe_gradient(Describer& describer, const MemoryDesc& src, const MemoryDesc& diff_dst,
                              const MemoryDesc& ends, const MemoryDesc* indices,
                              const MemoryDesc* diff_bias) {
  GroupedGradientProblem problem{declare_groups(describer, fuseprim_grouped_matmul_backward_weights, src,
                                                describer.output(), diff_dst, ends, indices),
                                 float_input(describer, FUSEPRIM_ARG_SRC, src),
                                 float_input(describer, FUSEPRIM_ARG_DIFF_DST, diff_dst)};
  std::vector types{src.type, diff_dst.type};
  if (diff_bias != nullptr) types.push_back(diff_bias->type);
  describer.apply_attributes();
  problem.epilogue = describer.epilogue();
  settle_domain(problem.epilogue, {.tensors = types, .integer_valued = false});
  if (diff_bias != nullptr) {
    const Dims dims{problem.groups.count, diff_dst.dims[1]};
    require_dims(FUSEPRIM_ARG_DIFF_BIAS, *diff_bias, dims);
    View sums = describer.side_output(FUSEPRIM_ARG_DIFF_BIAS, *diff_bias);
    sums.strides.insert(1, 0);
    GroupedGradientProblem of_bias{problem.groups, std::nullopt, problem.diff_dst,
                                   Map({dims[0], 1, dims[1]}, sums, problem.epilogue.domain)};
    of_bias.groups.indices.reset();
    if (dims.product() != 0) describer.run_after(std::move(of_bias));
  }
  if (problem.epilogue.dims.product() == 0) return describer.finish(MapProblem{});
  return describer.finish(std::move(problem));
}

}  // namespace

fuseprim_status_t fuseprim_grouped_matmul_primitive_desc_create(
    fuseprim_primitive_desc_t* desc, const_fuseprim_engine_t engine, const_fuseprim_memory_desc_t src,
    const_fuseprim_memory_desc_t weights, const_fuseprim_memory_desc_t ends,
    const_fuseprim_memory_desc_t indices, const_fuseprim_memory_desc_t bias, const_fuseprim_memory_desc_t dst,
    const_fuseprim_primitive_attr_t attr) {
  return create_primitive_desc(
      fuseprim_grouped_matmul, desc, engine, attr, FUSEPRIM_ARG_DST, dst,
      [&](Describer& describer) {
        return describe_forward(describer, *engine->device, FUSEPRIM_GIVEN(src), FUSEPRIM_GIVEN(weights),
                                FUSEPRIM_GIVEN(ends), indices, bias);
      },
      [&](Resizer& sizes) { sizes.vary(kLengthBits, {{src, 0}, {indices, 0}, {dst, 0}}); },
      call_of<fuseprim_grouped_matmul_primitive_desc_create>(src, weights, ends, indices, bias, dst));
}

fuseprim_status_t fuseprim_grouped_matmul_backward_weights_primitive_desc_create(
    fuseprim_primitive_desc_t* desc, const_fuseprim_engine_t engine, const_fuseprim_memory_desc_t src,
    const_fuseprim_memory_desc_t diff_dst, const_fuseprim_memory_desc_t ends,
    const_fuseprim_memory_desc_t indices, const_fuseprim_memory_desc_t diff_weights,
    const_fuseprim_memory_desc_t diff_bias, const_fuseprim_primitive_attr_t attr) {
  return create_primitive_desc(
      fuseprim_grouped_matmul_backward_weights, desc, engine, attr, FUSEPRIM_ARG_DIFF_WEIGHTS, diff_weights,
      [&](Describer& describer) {
        return describe_gradient(describer, FUSEPRIM_GIVEN(src), FUSEPRIM_GIVEN(diff_dst),
                                 FUSEPRIM_GIVEN(ends), indices, diff_bias);
      },
      [&](Resizer& sizes) { sizes.vary(kLengthBits, {{src, 0}, {indices, 0}, {diff_dst, 0}}); },
      call_of<fuseprim_grouped_matmul_backward_weights_primitive_desc_create>(src, diff_dst, ends, indices,
                                                                              diff_weights, diff_bias));
}
