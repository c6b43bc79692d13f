#include "common/problems/cross_entropy.hpp"

#include "common/api/primitive_desc.hpp"
#include "common/api/sized_struct.hpp"

using namespace fuseprim::impl;

namespace {

Dims without(Dims dims, int axis) {
  dims.erase(axis);
  return dims;
}

std::optional<int64_t> ignored_label(const fuseprim_cross_entropy_params_t& params) {
  require(params.has_ignore_index == 0 || params.has_ignore_index == 1, "has_ignore_index is ",
          params.has_ignore_index, ", which is neither 0 nor 1");
  const int64_t label = params.ignore_index;
  require(params.has_ignore_index == 1 || label == 0, "ignore_index is ", label,
          ", but has_ignore_index is not set");
  constexpr int64_t kLargest = int64_t{1} << 53;
  require(label >= -kLargest && label <= kLargest, "ignore_index is ", label,
          ", whose magnitude is over 2^53");
  return params.has_ignore_index == 1 ? std::optional(label) : std::nullopt;
}

CrossEntropyProblem start(Describer& describer, bool is_backward, int axis,
                          const fuseprim_cross_entropy_params_t& params, const MemoryDesc& src,
                          const MemoryDesc& labels, const MemoryDesc* weights) {
  const int rank = src.dims.size();
  require(axis >= -rank && axis < rank, "axis ", axis, " is outside src ", src.dims);
  require(params.label_smoothing >= 0 && params.label_smoothing <= 1,
          "label_smoothing must be from 0 to 1, got ", params.label_smoothing);
  if (labels.type != fuseprim_s32 && labels.type != fuseprim_s64)
    fail(fuseprim_unimplemented, "labels must be s32 or s64, got ", labels.type);
  CrossEntropyProblem problem{.is_backward = is_backward,
                              .dims = src.dims,
                              .axis = axis < 0 ? axis + rank : axis,
                              .smoothing = params.label_smoothing,
                              .ignored = ignored_label(params),
                              .src = is_backward ? describer.in_place_input(FUSEPRIM_ARG_SRC, src)
                                                 : describer.input(FUSEPRIM_ARG_SRC, src)};
  require_dims(FUSEPRIM_ARG_LABELS, labels, without(src.dims, problem.axis));
  require(problem.classes() > 0 || labels.elements() == 0, "src ", src.dims, " has no classes along axis ",
          problem.axis);
  problem.labels = describer.input(FUSEPRIM_ARG_LABELS, labels);
  problem.labels.strides.insert(problem.axis, 0);
  if (weights != nullptr) {
    require_dims(FUSEPRIM_ARG_WEIGHTS, *weights, {problem.classes()});
    View view = describer.input(FUSEPRIM_ARG_WEIGHTS, *weights);
    const int64_t stride = view.strides[0];
    view.strides = Dims::filled(rank, 0);
    view.strides[problem.axis] = stride;
    problem.weights = view;
  }
  return problem;
}

Description finish(Describer& describer, CrossEntropyProblem problem) {
  describer.apply_attributes();
  Map& epilogue = problem.epilogue = describer.epilogue();
  std::vector<DataType> types{problem.src.type};
  for (const std::optional<View>& view : {problem.weights, problem.loss}) {
    if (view) types.push_back(view->type);
  }
  for (const DataType type : types) {
    if (is_complex(type)) fail(fuseprim_unimplemented, "it takes real types, not ", type);
  }
  // Labels are compared in the type of t.
  if (problem.classes() > 1 << 24) types.push_back(fuseprim_f64);
  settle_domain(epilogue, {.tensors = types, .integer_valued = false});
  if (problem.dims.product() == 0) return describer.finish(MapProblem{});
  if (!problem.is_backward) {
    epilogue.dims.insert(problem.axis, 1);
    for (Dims* strides : epilogue.all_strides()) strides->insert(problem.axis, 0);
  }
  return describer.finish(std::move(problem));
}

// Requests decide all but the classes.
void resize(Resizer& sizes, int axis, Resizer::Tensor src, Resizer::Tensor diff_src,
            std::initializer_list<Resizer::Tensor> of_rows) {
  const int rank = src.get()->rank();
  axis = (axis + rank) % rank;
  sizes.vary_broadcast({src, diff_src}, 1 << axis);
  const Dims dims = without(src.get()->dims, axis);
  for (const Resizer::Tensor tensor : of_rows) {
    for (int each = 0; each < dims.size(); ++each) sizes.set(dims[each], {{tensor, each - dims.size()}});
  }
}

}  // namespace

fuseprim_status_t fuseprim_cross_entropy_primitive_desc_create(
    fuseprim_primitive_desc_t* desc, const_fuseprim_engine_t engine, int axis,
    const fuseprim_cross_entropy_params_t* params, const_fuseprim_memory_desc_t src,
    const_fuseprim_memory_desc_t labels, const_fuseprim_memory_desc_t weights,
    const_fuseprim_memory_desc_t dst, const_fuseprim_primitive_attr_t attr) {
  return create_primitive_desc(
      fuseprim_cross_entropy, desc, engine, attr, FUSEPRIM_ARG_DST, dst,
      [&](Describer& describer) {
        CrossEntropyProblem problem = start(describer, /*is_backward=*/false, axis, read_sized(params),
                                            FUSEPRIM_GIVEN(src), FUSEPRIM_GIVEN(labels), weights);
        require_dims(FUSEPRIM_ARG_DST, describer.output(), labels->dims);
        return finish(describer, std::move(problem));
      },
      [&](Resizer& sizes) { resize(sizes, axis, src, src, {labels, dst}); },
      call_of<fuseprim_cross_entropy_primitive_desc_create>(axis, params, src, labels, weights, dst));
}

fuseprim_status_t fuseprim_cross_entropy_backward_primitive_desc_create(
    fuseprim_primitive_desc_t* desc, const_fuseprim_engine_t engine, int axis,
    const fuseprim_cross_entropy_params_t* params, const_fuseprim_memory_desc_t src,
    const_fuseprim_memory_desc_t labels, const_fuseprim_memory_desc_t weights,
    const_fuseprim_memory_desc_t diff_dst, const_fuseprim_memory_desc_t diff_src,
    const_fuseprim_memory_desc_t dst, const_fuseprim_primitive_attr_t attr) {
  return create_primitive_desc(
      fuseprim_cross_entropy_backward, desc, engine, attr, FUSEPRIM_ARG_DIFF_SRC, diff_src,
      [&](Describer& describer) {
        describer.require_output_dims(FUSEPRIM_ARG_SRC, FUSEPRIM_GIVEN(src));
        CrossEntropyProblem problem = start(describer, /*is_backward=*/true, axis, read_sized(params), *src,
                                            FUSEPRIM_GIVEN(labels), weights);
        if (dst != nullptr) {
          require_dims(FUSEPRIM_ARG_DST, *dst, labels->dims);
          problem.loss = describer.side_output(FUSEPRIM_ARG_DST, *dst);
          problem.loss->strides.insert(problem.axis, 0);
        }
        if (diff_dst != nullptr) {
          View incoming = describer.input(FUSEPRIM_ARG_DIFF_DST, *diff_dst);
          const std::optional<Dims> strides = diff_dst->strides_over(labels->dims);
          require(strides.has_value(), "diff_dst ", diff_dst->dims, " does not broadcast to the labels' ",
                  labels->dims);
          incoming = broadcast_to_rank(incoming, labels->rank());
          incoming.strides.insert(problem.axis, 0);
          Map& epilogue = describer.epilogue();
          epilogue.append(fuseprim_binary_mul, epilogue.load(incoming));
        }
        return finish(describer, std::move(problem));
      },
      [&](Resizer& sizes) { resize(sizes, axis, src, diff_src, {labels, diff_dst, dst}); },
      call_of<fuseprim_cross_entropy_backward_primitive_desc_create>(axis, params, src, labels, weights,
                                                                     diff_dst, diff_src, dst));
}
