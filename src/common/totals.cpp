#include "common/totals.hpp"

#include <numeric>
#include <utility>

namespace fuseprim::impl {
namespace {

bool takes_magnitudes(fuseprim_reduction_alg_t alg) {
  return alg == fuseprim_reduction_l1 || alg == fuseprim_reduction_l2 || alg == fuseprim_reduction_abs_max;
}

DataType staged_type(const Map& map, size_t output) {
  return type_of(map.domain, is_complex(map.outputs[output].type));
}

// The parts of a floating-point product need a wider range than t has.
bool can_fold(const Map& map, size_t output) {
  return !is_complex(map.outputs[output].type) && epilogue_of_total(map, output).domain == map.domain &&
         (map.reduced_by[output] != fuseprim_reduction_product || map.domain == Domain::s64);
}

// An output that has a reduction's values anyway, unrounded.
std::optional<View> holder_of(const Map& map, size_t reduced) {
  for (size_t output = 0; output < map.outputs.size(); ++output) {
    const View& view = map.outputs[output];
    if (!map.reduced_by[output] && !view.is_index() && map.stored[output] == map.stored[reduced] &&
        view.type == staged_type(map, reduced))
      return view;
  }
  return std::nullopt;
}

}  // namespace

Map as_map(const ReductionProblem& problem) {
  Map map = problem.epilogue;
  if (problem.reduced_dims.product() != 1 || problem.is_arg())
    return map.starting_from(row_of(problem.alg).of_none.value_or(0));
  if (takes_magnitudes(problem.alg)) map.prepend({fuseprim_eltwise_abs});
  return map.reading(problem.src);
}

Problem total_of(fuseprim_reduction_alg_t alg, const View& values, Map epilogue) {
  ReductionProblem total{.alg = alg, .src = values, .epilogue = std::move(epilogue)};
  for (int axis = 0; axis < values.strides.size(); ++axis) {
    if (total.epilogue.dst().strides[axis] != 0) continue;
    total.reduced_dims.push_back(std::exchange(total.epilogue.dims[axis], 1));
    total.reduced_strides.push_back(std::exchange(total.src.strides[axis], 0));
  }
  if (total.reduced_dims.product() == 1) return MapProblem{.maps = {as_map(total)}};
  collapse(total.reduced_dims, std::array{&total.reduced_strides});
  return total;
}

Map neutral_values(const Map& map, size_t output, const Dims& dims, const View& target) {
  const fuseprim_reduction_alg_t alg = map.reduced_by[output].value_or(fuseprim_reduction_sum);
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const double neutral = alg == fuseprim_reduction_min       ? kInfinity
                         : alg == fuseprim_reduction_max     ? -kInfinity
                         : alg == fuseprim_reduction_product ? 1
                                                             : 0;
  return Map(dims, target).starting_from(neutral);
}

Map epilogue_of_total(const Map& map, size_t output) {
  const bool leaves_integers =
      map.domain == Domain::s64 &&
      !row_of(map.reduced_by[output].value_or(fuseprim_reduction_sum)).keeps_integers;
  return {map.dims, map.outputs[output], leaves_integers ? Domain::f64 : map.domain};
}

void make_foldable(Map& map, size_t output, Map& epilogue) {
  std::optional<fuseprim_reduction_alg_t>& alg = map.reduced_by[output];
  Value& value = map.stored[output];
  if (alg == fuseprim_reduction_mean) {
    const int64_t count = uses_of_each(map.dims, epilogue.dst().strides);
    epilogue.prepend(fuseprim_binary_div, Value::constant(static_cast<double>(count)));
  } else if (alg == fuseprim_reduction_l1 || alg == fuseprim_reduction_abs_max) {
    value = map.add({Op::eltwise, {value}, {fuseprim_eltwise_abs}});
  } else if (alg == fuseprim_reduction_l2) {
    value = map.add(fuseprim_binary_mul, value, value);
    epilogue.prepend({fuseprim_eltwise_sqrt});
  } else {
    return;
  }
  alg = alg == fuseprim_reduction_abs_max ? fuseprim_reduction_max : fuseprim_reduction_sum;
}

Problem fold_into_parts(Map& map, size_t output, const Dims& parts, Map epilogue,
                        ScratchpadLayout& scratchpad) {
  epilogue.dims = parts;
  map.outputs[output] = scratchpad.reserve(parts, type_of(map.domain));
  return total_of(map.reduced_by[output].value_or(fuseprim_reduction_sum), map.outputs[output],
                  std::move(epilogue));
}

View reserve_like(ScratchpadLayout& scratchpad, const Dims& dims, DataType type, const View& other) {
  Dims order = dims;
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater{}, [&](int64_t axis) {
    const int64_t stride = std::abs(other.strides[static_cast<int>(axis)]);
    return stride == 0 ? std::numeric_limits<int64_t>::max() : stride;
  });
  return scratchpad.reserve(dims, type, order);
}

Problem stage_reduction(Map& map, size_t output, ScratchpadLayout& scratchpad,
                        const std::optional<View>& holder) {
  Map epilogue = epilogue_of_total(map, output);
  map.outputs[output] =
      holder ? *holder : reserve_like(scratchpad, map.dims, staged_type(map, output), map.dst());
  const fuseprim_reduction_alg_t alg =
      std::exchange(map.reduced_by[output], {}).value_or(fuseprim_reduction_sum);
  return total_of(alg, map.outputs[output], std::move(epilogue));
}

void stage_reductions(Map& map, ScratchpadLayout& scratchpad, std::vector<Problem>& totals,
                      const std::function<bool(size_t)>& folds) {
  for (size_t output = map.outputs.size() - 1; output > 0; --output) {
    if (!map.reduced_by[output] || (folds && can_fold(map, output) && folds(output))) continue;
    const std::optional<View> holder = holder_of(map, output);
    totals.push_back(stage_reduction(map, output, scratchpad, holder));
    if (holder) map.drop_output(output);
  }
}

std::vector<Problem> stage_reductions(MapProblem& problem, ScratchpadLayout& scratchpad) {
  std::vector<Problem> totals;
  if (!problem.whole) {
    for (Map& map : problem.maps) stage_reductions(map, scratchpad, totals);
    return totals;
  }
  const Map& whole = *problem.whole;
  for (size_t output = 1; output < whole.outputs.size(); ++output) {
    const std::optional<fuseprim_reduction_alg_t> alg = whole.reduced_by[output];
    if (!alg) continue;
    const View values = reserve_like(scratchpad, whole.dims, staged_type(whole, output), whole.dst());
    totals.push_back(total_of(*alg, values, epilogue_of_total(whole, output)));
    for (size_t piece = 0; piece < problem.maps.size(); ++piece) {
      Map& map = problem.maps[piece];
      map.reduced_by[output].reset();
      map.outputs[output] = values;
      for (int axis = 0; axis < map.dims.size(); ++axis)
        map.outputs[output].slice(axis, problem.origins[piece][axis], map.dims[axis]);
    }
  }
  return totals;
}

}  // namespace fuseprim::impl
