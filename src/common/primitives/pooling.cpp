#include "common/api/primitive_desc.hpp"
#include "common/api/sized_struct.hpp"
#include "common/primitives/pooling_shape.hpp"

using namespace fuseprim::impl;

namespace {

using Params = fuseprim_pooling_params_t;
using Rule = PoolingAxis::Rule;

constexpr int64_t kMostDistance = int64_t{1} << 56;
constexpr int64_t kMostDilation = int64_t{1} << 24;
// From this size a window is worth a reduction, which spreads it over lanes and threads.
constexpr int64_t kManyTaps = 128;

void check_fields(const Params& params, int spatial_rank) {
  for (const auto& [name, flag] : {std::pair{"ceil_mode", params.ceil_mode}, {"adaptive", params.adaptive}})
    require(flag == 0 || flag == 1, name, " must be 0 or 1, got ", flag);
  require(params.adaptive == 0 || params.ceil_mode == 0, "adaptive pooling has no ceil mode");
  const auto check = [&](const char* name, std::span<const int64_t> values, int64_t least, int64_t most) {
    for (int axis = 0; axis < FUSEPRIM_MAX_SPATIAL_DIMS; ++axis) {
      const int64_t value = values[axis];
      if (params.adaptive != 0) {
        require(value == 0, name, "[", axis, "] is ", value, ", but adaptive pooling takes none");
      } else if (axis >= spatial_rank) {
        require(value == 0, name, "[", axis, "] is ", value, ", but there are ", spatial_rank,
                " spatial dimensions");
      } else {
        require(value >= least && value <= most, name, "[", axis, "] must be from ", least, " to ", most,
                ", got ", value);
      }
    }
  };
  check("kernel", params.kernel, 1, kMostDistance);
  check("strides", params.strides, 0, kMostDistance);
  check("dilations", params.dilations, 0, kMostDilation);
  check("padding_begin", params.padding_begin, 0, kMostDistance);
  check("padding_end", params.padding_end, 0, kMostDistance);
}

// Takes the output size from the parameters.
PoolingAxis sliding_axis(const Params& params, int spatial, int64_t input) {
  PoolingAxis axis{.input = input,
                   .kernel = params.kernel[spatial],
                   .stride = params.strides[spatial] == 0 ? params.kernel[spatial] : params.strides[spatial],
                   .dilation = std::max<int64_t>(params.dilations[spatial], 1),
                   .padding_begin = params.padding_begin[spatial],
                   .padding_end = params.padding_end[spatial]};
  if (axis.kernel == 1) axis.dilation = 1;
  const int64_t padded = axis.padding_begin + input + axis.padding_end;
  const int64_t room = padded + (params.ceil_mode != 0 ? axis.stride - 1 : 0);
  require(room > 0 && axis.kernel - 1 <= (room - 1) / axis.dilation, "spatial dimension ", spatial,
          ": the kernel of ", axis.kernel, " with dilation ", axis.dilation,
          " is larger than the padded input of ", padded);
  axis.output = (room - axis.reach()) / axis.stride + 1;
  if (params.ceil_mode != 0 && (axis.output - 1) * axis.stride >= axis.padding_begin + input) --axis.output;
  return axis;
}

PoolingAxes axes_of(fuseprim_pooling_alg_t alg, const Params& params, const PoolingTensors& tensors) {
  PoolingAxes axes;
  Dims wanted = tensors.dst.dims;
  for (int spatial = 0; spatial < tensors.spatial_rank(); ++spatial) {
    PoolingAxis& axis = axes[spatial];
    if (params.adaptive == 0) {
      axis = sliding_axis(params, spatial, tensors.src.dims[2 + spatial]);
      axis.backward = tensors.backward;
      axis.counts_padding = alg == fuseprim_pooling_avg_include_padding;
      wanted[2 + spatial] = axis.output;
      continue;
    }
    axis = tensors.axis(spatial, Rule::adaptive);
    axis.is_adaptive = true;
    if (axis.output > 0 && axis.input > 0 && axis.input % axis.output == 0) {
      axis.rule = Rule::sliding;
      axis.kernel = axis.stride = axis.input / axis.output;
    }
  }
  require_dims(tensors.dst_name().id, tensors.dst, wanted);
  return axes;
}

void check_indices(fuseprim_pooling_alg_t alg, const MemoryDesc* indices, const PoolingTensors& tensors) {
  if (indices == nullptr) {
    require(alg != fuseprim_pooling_max || !tensors.backward, "the gradient of max pooling needs indices");
    return;
  }
  require(alg == fuseprim_pooling_max, "only max pooling has indices, not ", alg);
  require_dims(FUSEPRIM_ARG_INDICES, *indices, tensors.dst.dims);
  if (indices->type != fuseprim_s64 && indices->type != fuseprim_s32) {
    fail(fuseprim_unimplemented, "indices must be s64 or s32, got ", indices->type);
  }
  const int64_t plane = Dims(tensors.src.dims.begin() + 2, tensors.src.dims.end()).product();
  require(indices->type == fuseprim_s64 || plane <= int64_t{1} << 31, tensors.src_name(), " ",
          tensors.src.dims, " has indices beyond s32");
}

bool stays_inside(const PoolingAxis& axis) {
  return axis.rule == Rule::sliding && axis.padding_begin == 0 &&
         (axis.output - 1) * axis.stride + axis.reach() <= axis.input;
}

bool is_global(const PoolingAxis& axis) {
  return stays_inside(axis) && axis.output == 1 && axis.kernel == axis.input;
}

std::optional<ReductionProblem> as_reduction(const PoolingLoop& problem) {
  const bool is_worth_it =
      problem.most_taps() >= (std::ranges::all_of(problem.axes, is_global) ? 2 : kManyTaps);
  if (problem.indices || !is_worth_it || !std::ranges::all_of(problem.axes, stays_inside))
    return std::nullopt;
  ReductionProblem reduction{
      .alg = problem.combine == Combine::max ? fuseprim_reduction_max : fuseprim_reduction_mean,
      .src = problem.source,
      .epilogue = problem.epilogue};
  for (int spatial = 0; spatial < std::ssize(problem.axes); ++spatial) {
    const PoolingAxis& axis = problem.axes[spatial];
    int64_t& stride = reduction.src.strides[1 + spatial];
    reduction.reduced_dims.push_back(axis.kernel);
    reduction.reduced_strides.push_back(stride * axis.dilation);
    stride *= axis.output == 1 ? 0 : axis.stride;
  }
  collapse(reduction.reduced_dims, std::array{&reduction.reduced_strides});
  return reduction;
}

// The gradient of a global average is one value for each plane.
std::optional<MapProblem> as_broadcast(const PoolingLoop& problem) {
  if (problem.combine != Combine::weighted || !std::ranges::all_of(problem.axes, is_global))
    return std::nullopt;
  Map map = problem.epilogue;
  map.prepend(fuseprim_binary_mul, Value::constant(1 / static_cast<double>(problem.plane())));
  return as_map_problem(map.reading(problem.source));
}

// An empty src becomes one value that every window misses, since a map could not write the indices.
void move_windows_into_padding(PoolingLoop& problem, int spatial_rank) {
  for (PoolingAxis& axis : std::span(problem.axes).first(spatial_rank))
    axis = {.output = axis.output, .padding_begin = axis.output};
  std::ranges::fill(problem.source.strides, 0);
}

// Kernels leave an empty maximum at the lowest value of the type that they compare in, which may be wider.
void raise_empty_maxima(PoolingLoop& problem, DataType type) {
  if (!is_integer(type) || type == fuseprim_s64 || !problem.may_have_empty_windows()) return;
  problem.epilogue.prepend(fuseprim_binary_max, Value::constant(lowest_of(type)));
}

Description describe(Describer& describer, fuseprim_pooling_alg_t alg, const Params& params,
                     const PoolingTensors& tensors, const MemoryDesc* indices) {
  tensors.check();
  check_fields(params, tensors.spatial_rank());
  const PoolingAxes axes = axes_of(alg, params, tensors);
  check_indices(alg, indices, tensors);

  const bool is_max = alg == fuseprim_pooling_max;
  const Combine forward = is_max ? Combine::max : Combine::mean;
  const Combine backward = is_max ? Combine::matched : Combine::weighted;
  PoolingLoop problem = describe_pooling(describer, tensors, tensors.backward ? backward : forward, axes);
  if (indices != nullptr) {
    problem.indices = tensors.backward ? describer.input(FUSEPRIM_ARG_INDICES, *indices)
                                       : describer.side_output(FUSEPRIM_ARG_INDICES, *indices);
  }
  if (problem.combine == Combine::max && tensors.src.elements() == 0 && tensors.dst.elements() != 0) {
    move_windows_into_padding(problem, tensors.spatial_rank());
  } else if (const auto map = as_empty(problem, tensors)) {
    return describer.finish(*map);
  }
  problem = arranged(std::move(problem));
  if (problem.combine == Combine::max) raise_empty_maxima(problem, tensors.source().type);
  if (const auto map = as_broadcast(problem)) return describer.finish(*map);
  if (const auto reduction = tensors.backward ? std::nullopt : as_reduction(problem))
    return describer.finish(*reduction);
  return describer.finish(PoolingProblem{std::move(problem)});
}

void resize(Resizer& sizes, const Params& params, Resizer::Tensor src,
            std::initializer_list<Resizer::Tensor> pooled) {
  sizes.vary_images({src}, pooled, [&](int spatial, int64_t size) {
    return params.adaptive != 0 ? Resizer::size_of({*pooled.begin(), 2 + spatial})
                                : sliding_axis(params, spatial, size).output;
  });
}

}  // namespace

fuseprim_status_t fuseprim_pooling_primitive_desc_create(
    fuseprim_primitive_desc_t* desc, const_fuseprim_engine_t engine, fuseprim_pooling_alg_t alg,
    const fuseprim_pooling_params_t* params, const_fuseprim_memory_desc_t src,
    const_fuseprim_memory_desc_t dst, const_fuseprim_memory_desc_t indices,
    const_fuseprim_primitive_attr_t attr) {
  return create_primitive_desc(
      fuseprim_pooling, desc, engine, attr, FUSEPRIM_ARG_DST, dst,
      [&](Describer& describer) {
        return describe(describer, checked(alg), read_sized(params), {FUSEPRIM_GIVEN(src), *dst, false},
                        indices);
      },
      [&](Resizer& sizes) { resize(sizes, read_sized(params), src, {dst, indices}); },
      call_of<fuseprim_pooling_primitive_desc_create>(alg, params, src, dst, indices));
}

fuseprim_status_t fuseprim_pooling_backward_primitive_desc_create(
    fuseprim_primitive_desc_t* desc, const_fuseprim_engine_t engine, fuseprim_pooling_alg_t alg,
    const fuseprim_pooling_params_t* params, const_fuseprim_memory_desc_t indices,
    const_fuseprim_memory_desc_t diff_dst, const_fuseprim_memory_desc_t diff_src,
    const_fuseprim_primitive_attr_t attr) {
  return create_primitive_desc(
      fuseprim_pooling_backward, desc, engine, attr, FUSEPRIM_ARG_DIFF_SRC, diff_src,
      [&](Describer& describer) {
        return describe(describer, checked(alg), read_sized(params),
                        {*diff_src, FUSEPRIM_GIVEN(diff_dst), true}, indices);
      },
      [&](Resizer& sizes) { resize(sizes, read_sized(params), diff_src, {diff_dst, indices}); },
      call_of<fuseprim_pooling_backward_primitive_desc_create>(alg, params, indices, diff_dst, diff_src));
}
