#include "common/primitives/pooling.hpp"

#include "reference/sum.hpp"

namespace fuseprim::test {
namespace {

struct Tap {
  dim position;
  Real weight = 1;
};
// By index along one axis.
using Lists = std::vector<std::vector<Tap>>;
using ListsOf = std::function<Lists(size_t axis, dim inputs, dim outputs)>;

dim entry(const dims& values, size_t axis, dim absent) {
  return axis < values.size() && values[axis] != 0 ? values[axis] : absent;
}

Lists pooling_lists(pooling_alg alg, const pooling_params& params, size_t axis, dim inputs, dim outputs) {
  Lists lists(outputs);
  for (dim output = 0; output < outputs; ++output) {
    std::vector<Tap>& taps = lists[output];
    dim padded_taps = 0;
    if (params.adaptive) {
      for (dim input = output * inputs / outputs; input * outputs < (output + 1) * inputs; ++input)
        taps.push_back({input});
    }
    for (dim tap = 0; tap < entry(params.kernel, axis, 0); ++tap) {
      const dim input = output * entry(params.strides, axis, params.kernel[axis]) +
                        tap * entry(params.dilations, axis, 1) - entry(params.padding_begin, axis, 0);
      if (input >= 0 && input < inputs) taps.push_back({input});
      if (input < inputs + entry(params.padding_end, axis, 0)) ++padded_taps;
    }
    const bool counts_padding = alg == pooling_alg::avg_include_padding && !params.adaptive;
    for (Tap& tap : taps) tap.weight = Real{1} / (counts_padding ? padded_taps : std::ssize(taps));
  }
  return lists;
}

// The tests' factors are whole numbers of thousandths, which keeps every coordinate an exact fraction.
Lists resampling_lists(resampling_alg alg, const resampling_params& params, size_t axis, dim inputs,
                       dim outputs) {
  const double factor = axis < params.factors.size() ? params.factors[axis] : 0;
  const dim above = factor == 0 ? outputs : std::llround(factor * 1000);
  const dim below = factor == 0 ? inputs : 1000;
  Lists lists(outputs);
  for (dim output = 0; output < outputs && inputs > 0; ++output) {
    dim at = (2 * output + 1) * below - above;
    dim unit = 2 * above;
    if (params.coordinates == coordinates::asymmetric) at = 2 * output * below;
    if (params.coordinates == coordinates::align_corners) {
      at = 2 * output * (inputs - 1);
      unit = 2 * std::max<dim>(outputs - 1, 1);
    }
    at = std::clamp<dim>(at, 0, (inputs - 1) * unit);
    const dim beyond = at % unit;
    if (alg == resampling_alg::nearest) {
      const bool rounds_up = params.coordinates != coordinates::asymmetric && 2 * beyond >= unit;
      lists[output] = {{at / unit + (rounds_up ? 1 : 0)}};
      continue;
    }
    lists[output] = {{at / unit, static_cast<Real>(unit - beyond) / unit}};
    if (beyond != 0) lists[output].push_back({at / unit + 1, static_cast<Real>(beyond) / unit});
  }
  return lists;
}

// The taps of each result, in row-major order.
class Windows {
 public:
  Windows(const Problem& problem, const ListsOf& lists_of) {
    const bool backward = problem.output_id == arg::diff_src;
    const dims& src = problem.tensors.at(backward ? arg::diff_src : arg::src).sizes;
    const dims& dst = problem.tensors.at(backward ? arg::diff_dst : arg::dst).sizes;
    src_sizes_ = src;
    for (size_t axis = 2; axis < src.size(); ++axis) {
      const Lists forward = lists_of(axis - 2, src[axis], dst[axis]);
      Lists& lists = axes_.emplace_back(backward ? Lists(src[axis]) : forward);
      for (dim output = 0; backward && output < dst[axis]; ++output) {
        for (const Tap& tap : forward[output]) lists[tap.position].push_back({output, tap.weight});
      }
    }
  }

  // Calls visit(index in the source, weight).
  template <class Visit>
  void for_each_tap(dims index, const Visit& visit) const {
    descend(index, 0, 1, visit);
  }

  dim position_in_plane(const dims& index) const {
    dim position = 0;
    for (size_t axis = 2; axis < index.size(); ++axis) position = position * src_sizes_[axis] + index[axis];
    return position;
  }

 private:
  template <class Visit>
  void descend(dims& index, size_t axis, Real weight, const Visit& visit) const {
    if (axis == axes_.size()) return visit(index, weight);
    const dim own = index[2 + axis];
    for (const Tap& tap : axes_[axis][own]) {
      index[2 + axis] = tap.position;
      descend(index, axis + 1, weight * tap.weight, visit);
    }
    index[2 + axis] = own;
  }

  dims src_sizes_;
  std::vector<Lists> axes_;
};

using Factory = std::function<Reference(const Inputs&)>;

Real lowest_of(data_type type) { return is_integer(type) ? lowest(type) : -kInfinity; }

Factory maximum(const ListsOf& lists_of, bool gives_index) {
  return [=](const Inputs& inputs) -> Reference {
    return [=, &inputs, &src = inputs.buffer(arg::src),
            windows = Windows(inputs.problem, lists_of)](const dims& index) {
      Real best = lowest_of(src.tensor().type);
      dim position = -1;
      windows.for_each_tap(index, [&](const dims& at, Real /*weight*/) {
        const Real value = src.at(at);
        if (position >= 0 && value <= best) return;
        if (position >= 0 && std::isnan(best) && !std::isnan(value)) return;
        best = value;
        position = windows.position_in_plane(at);
      });
      if (std::isnan(best) && inputs.problem.nan == nan_mode::any) return Number{Range::anything()};
      return Number{gives_index ? Range::of(position)
                                : inputs.arithmetic.settled(inputs.arithmetic.converted(best))};
    };
  };
}

// With indices among the tensors, only the values that they send to a result count.
Factory plain_sum(const ListsOf& lists_of) {
  return [=](const Inputs& inputs) -> Reference {
    const Buffer* indices =
        inputs.problem.tensors.contains(arg::indices) ? &inputs.buffer(arg::indices) : nullptr;
    return [indices, &arithmetic = inputs.arithmetic, &source = inputs.buffer(arg::diff_dst),
            windows = Windows(inputs.problem, lists_of)](const dims& index) {
      Sum sum;
      Range wrapped = Range::of(0);
      windows.for_each_tap(index, [&](const dims& at, Real /*weight*/) {
        if (indices != nullptr && indices->at(at) != windows.position_in_plane(index)) return;
        sum.add(source.at(at));
        if (arithmetic.wraps()) wrapped = arithmetic.add(wrapped, Range::of(source.at(at)));
      });
      return Number{arithmetic.wraps() ? wrapped : sum.total(arithmetic)};
    };
  };
}

Factory mean(const ListsOf& lists_of) {
  return [=](const Inputs& inputs) -> Reference {
    return [&arithmetic = inputs.arithmetic, &src = inputs.buffer(arg::src),
            windows = Windows(inputs.problem, lists_of)](const dims& index) {
      Sum sum;
      Real share = 1;
      windows.for_each_tap(index, [&](const dims& at, Real weight) {
        sum.add(src.at(at));
        share = weight;
      });
      const Range total = sum.total(arithmetic);
      const Range count = arithmetic.converted(std::rint(1 / share));
      Range result = arithmetic.div(total, count);
      if (!is_integer(src.tensor().type))
        result.include(arithmetic.mul(total, arithmetic.div(Range::of(1), count)));
      return Number{result};
    };
  };
}

// Each of three weights has an error of up to 5 u, and their product and its use add 3 u.
Factory weighted_sum(const ListsOf& lists_of, int source_id) {
  return [=](const Inputs& inputs) -> Reference {
    return [&arithmetic = inputs.arithmetic, &source = inputs.buffer(source_id),
            windows = Windows(inputs.problem, lists_of)](const dims& index) {
      Sum sum;
      bool is_unweighted = true;
      windows.for_each_tap(index, [&](const dims& at, Real weight) {
        sum.add(source.at(at) * weight);
        is_unweighted = is_unweighted && weight == 1;
      });
      if (is_unweighted) return Number{sum.total(arithmetic)};
      return Number{sum.total(arithmetic, sum.usual_error(arithmetic) + 18 * arithmetic.unit(), 0)};
    };
  };
}

// Most indices name a tap of their window, as a forward pass's do. The others must be ignored.
void draw_indices(const Problem& problem, const ListsOf& lists_of, Buffer& indices) {
  const dims& sizes = indices.tensor().sizes;
  const dims& src_sizes = problem.output().sizes;
  const Windows forward({.tensors = {{arg::src, {src_sizes}}, {arg::dst, {sizes}}}}, lists_of);
  Random random(product_of(sizes));
  std::vector<Real> values;
  for_each_index(sizes, [&](const dims& index) {
    dim seen = 0;
    dim chosen = 0;
    forward.for_each_tap(index, [&](const dims& at, Real /*weight*/) {
      if (random.between(0, seen++) == 0) chosen = forward.position_in_plane(at);
    });
    values.push_back(chosen + (random.chance(0.9) ? 0 : random.pick<dim>({-1, 1, -1000, dim{1} << 32})));
  });
  size_t next = 0;
  indices.generate([&] { return values[next++]; });
}

ListsOf lists_for(pooling_alg alg, const pooling_params& params) {
  return std::bind_front(pooling_lists, alg, params);
}
ListsOf lists_for(resampling_alg alg, const resampling_params& params) {
  return std::bind_front(resampling_lists, alg, params);
}

// Roughly how many of its values meet in one result.
Tensor combined_into(Tensor source, const Tensor& result) {
  source.combined = std::max({product_of(source.sizes) / std::max<dim>(product_of(result.sizes), 1), dim{4}});
  return source;
}

}  // namespace

Problem pooling_problem(pooling_alg alg, const pooling_params& params, Tensor src, const Tensor& dst,
                        const std::optional<Tensor>& indices) {
  const auto describe = [=](const engine& on, const Problem& problem, const primitive_attr& attr) {
    return primitive_desc::pooling(on, alg, params, problem.desc(arg::src), problem.desc(arg::dst),
                                   problem.desc_if_given(arg::indices), attr);
  };
  const ListsOf lists = lists_for(alg, params);
  const bool is_max = alg == pooling_alg::max;
  Problem problem{{describe, is_max ? maximum(lists, false) : mean(lists), is_max},
                  {{arg::src, combined_into(std::move(src), dst)}, {arg::dst, dst}}};
  if (indices) {
    problem.tensors[arg::indices] = *indices;
    problem.operation.side_outputs[arg::indices] = maximum(lists, true);
  }
  return problem;
}

Problem pooling_backward_problem(pooling_alg alg, const pooling_params& params, Tensor diff_dst,
                                 const Tensor& diff_src, const std::optional<Tensor>& indices) {
  const auto describe = [=](const engine& on, const Problem& problem, const primitive_attr& attr) {
    return primitive_desc::pooling_backward(on, alg, params, problem.desc_if_given(arg::indices),
                                            problem.desc(arg::diff_dst), problem.desc(arg::diff_src), attr);
  };
  const ListsOf lists = lists_for(alg, params);
  const bool is_max = alg == pooling_alg::max;
  Problem problem{{describe, is_max ? plain_sum(lists) : weighted_sum(lists, arg::diff_dst), is_max},
                  {{arg::diff_dst, combined_into(std::move(diff_dst), diff_src)}, {arg::diff_src, diff_src}},
                  arg::diff_src};
  if (!indices) return problem;
  problem.tensors[arg::indices] = *indices;
  if (indices->values.empty()) {
    problem.operation.adjust_inputs = [lists](const Problem& whole, Buffers& buffers) {
      draw_indices(whole, lists, buffers.at(arg::indices));
    };
  }
  return problem;
}

Problem resampling_problem(resampling_alg alg, const resampling_params& params, Tensor src,
                           const Tensor& dst) {
  const auto describe = [=](const engine& on, const Problem& problem, const primitive_attr& attr) {
    return primitive_desc::resampling(on, alg, params, problem.desc(arg::src), problem.desc(arg::dst), attr);
  };
  const ListsOf lists = lists_for(alg, params);
  const bool is_nearest = alg == resampling_alg::nearest;
  if (!is_nearest) src.combined = 4;
  return {{describe, is_nearest ? maximum(lists, false) : weighted_sum(lists, arg::src), is_nearest},
          {{arg::src, src}, {arg::dst, dst}}};
}

Problem resampling_backward_problem(resampling_alg alg, const resampling_params& params, Tensor diff_dst,
                                    const Tensor& diff_src) {
  const auto describe = [=](const engine& on, const Problem& problem, const primitive_attr& attr) {
    return primitive_desc::resampling_backward(on, alg, params, problem.desc(arg::diff_dst),
                                               problem.desc(arg::diff_src), attr);
  };
  const ListsOf lists = lists_for(alg, params);
  const bool is_nearest = alg == resampling_alg::nearest;
  return {{describe, is_nearest ? plain_sum(lists) : weighted_sum(lists, arg::diff_dst), is_nearest},
          {{arg::diff_dst, combined_into(std::move(diff_dst), diff_src)}, {arg::diff_src, diff_src}},
          arg::diff_src};
}

Tensor with_channels_last(Tensor tensor) {
  dim step = tensor.sizes[1];
  tensor.strides[1] = 1;
  for (int axis = tensor.rank() - 1; axis >= 2; --axis) {
    tensor.strides[axis] = step;
    step *= tensor.sizes[axis];
  }
  tensor.strides[0] = step;
  return tensor;
}

}  // namespace fuseprim::test
