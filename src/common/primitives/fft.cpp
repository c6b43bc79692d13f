#include "common/problems/fft.hpp"

#include "common/api/primitive_desc.hpp"
#include "common/api/sized_struct.hpp"

using namespace fuseprim::impl;

namespace {

std::vector<int> read_axes(const fuseprim_fft_params_t& params, const Dims& src) {
  require(params.axis_count >= 0 && params.axis_count <= FUSEPRIM_MAX_FFT_AXES, "axis_count is ",
          params.axis_count, "; a transform has 1 to ", FUSEPRIM_MAX_FFT_AXES, " axes");
  std::vector<int> axes;
  for (int index = 0; index < std::max(params.axis_count, 1); ++index) {
    const int given = params.axis_count == 0 ? -1 : params.axes[index];
    require(given >= -src.size() && given < src.size(), "axis ", given, " is outside src ", src);
    const int axis = given < 0 ? given + src.size() : given;
    require(std::ranges::count(axes, axis) == 0, "axis ", axis, " is named twice");
    axes.push_back(axis);
  }
  return axes;
}

void check_dims(const FftProblem& problem, const Dims& src, const Dims& dst) {
  const bool is_real = problem.reads_reals() || problem.gives_reals();
  const int halved = problem.axes.back();
  require(src.size() == dst.size(), "src ", src, " and dst ", dst, " must have the same rank");
  for (int axis = 0; axis < src.size(); ++axis) {
    require(src[axis] == dst[axis] || (is_real && axis == halved), "src ", src, " and dst ", dst,
            " must have the same size along axis ", axis);
  }
  if (!is_real) return;
  const Dims& spectrum = problem.reads_reals() ? dst : src;
  require(spectrum == problem.spectrum_dims(), "a real length of ", problem.length(), " along axis ", halved,
          " has a spectrum of ", problem.length() / 2 + 1, " values, but ",
          problem.reads_reals() ? "dst " : "src ", spectrum, " has ", spectrum[halved]);
}

View declare_window(Describer& describer, const MemoryDesc& window, const Dims& src) {
  View view = describer.input(FUSEPRIM_ARG_WINDOW, window);
  if (is_complex(window.type)) fail(fuseprim_unimplemented, "the window must be real, got ", window.type);
  const std::optional<Dims> strides = window.strides_over(src);
  if (!strides)
    fail(fuseprim_invalid_argument, "the window ", window.dims, " does not broadcast to src ", src);
  return broadcast_to_rank(view, src.size());
}

// A transform of one point changes nothing, except that complex_to_real drops the imaginary part.
void drop_unit_axes(FftProblem& problem) {
  if (problem.reads_reals() && problem.length() == 1) problem.alg = fuseprim_fft_forward;
  const int kept = problem.gives_reals() ? problem.axes.back() : -1;
  std::erase_if(problem.axes, [&](int axis) { return axis != kept && problem.dims[axis] == 1; });
}

// For a problem with no axis left.
Map as_map(const FftProblem& problem) {
  Map map = problem.epilogue;
  if (problem.window) map.prepend(fuseprim_binary_mul, map.load(*problem.window));
  map = map.reading(problem.src);
  const DataType type = type_of(map.domain);
  settle_domain(map, {.tensors = {&type, 1}});
  return map;
}

Description describe(Describer& describer, fuseprim_fft_alg_t alg, const fuseprim_fft_params_t& params,
                     const MemoryDesc& src, const MemoryDesc* window) {
  const Dims dst = describer.output().dims;
  FftProblem problem{.alg = alg, .axes = read_axes(params, src.dims)};
  problem.dims = problem.gives_reals() ? dst : src.dims;
  check_dims(problem, src.dims, dst);
  if (problem.reads_reals() && is_complex(src.type))
    fail(fuseprim_unimplemented, alg, " takes a real src, got ", src.type);
  problem.src = problem.reads_reals() || problem.gives_reals()
                    ? describer.input(FUSEPRIM_ARG_SRC, src)
                    : describer.in_place_input(FUSEPRIM_ARG_SRC, src);
  if (window != nullptr) problem.window = declare_window(describer, *window, src.dims);

  describer.apply_attributes();
  problem.epilogue = describer.epilogue();
  const std::array types{src.type, window != nullptr ? window->type : src.type};
  settle_domain(problem.epilogue,
                {.tensors = types, .integer_valued = false, .complex = !problem.gives_reals()});

  if (describer.output().elements() == 0) return describer.finish(MapProblem{});
  if (src.elements() == 0) return describer.finish(as_map_problem(problem.epilogue.starting_from(0)));
  drop_unit_axes(problem);
  if (problem.axes.empty()) return describer.finish(as_map_problem(as_map(problem)));
  return describer.finish(std::move(problem));
}

}  // namespace

fuseprim_status_t fuseprim_fft_primitive_desc_create(fuseprim_primitive_desc_t* desc,
                                                     const_fuseprim_engine_t engine, fuseprim_fft_alg_t alg,
                                                     const fuseprim_fft_params_t* params,
                                                     const_fuseprim_memory_desc_t src,
                                                     const_fuseprim_memory_desc_t window,
                                                     const_fuseprim_memory_desc_t dst,
                                                     const_fuseprim_primitive_attr_t attr) {
  return create_primitive_desc(
      fuseprim_fft, desc, engine, attr, FUSEPRIM_ARG_DST, dst,
      [&](Describer& describer) {
        return describe(describer, checked(alg), read_sized(params), FUSEPRIM_GIVEN(src), window);
      },
      [&](Resizer& sizes) {
        int transformed = 0;
        for (const int axis : read_axes(read_sized(params), src->dims)) transformed |= 1 << axis;
        sizes.vary_broadcast({dst, src, window}, transformed);
      },
      call_of<fuseprim_fft_primitive_desc_create>(alg, params, src, window, dst));
}
