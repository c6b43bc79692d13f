#include "common/primitives/convolution.hpp"

#include "common/primitives/factors.hpp"
#include "common/primitives/product.hpp"

namespace fuseprim::test {
namespace {

// The three tensors of the forward pass. Each pass computes one, or its gradient, from the other two.
enum Role : uint8_t { kSrc, kWeights, kDst };
using Ids = std::array<int, 3>;  // by role

dim entry(const dims& list, size_t axis, dim usual) { return list.empty() ? usual : list[axis]; }

// Of src and the weights: whether docs/reference/convolution.md has it dequantized first.
std::array<bool, 2> dequantized_first(const Tensor& src, const Tensor& weights) {
  const int summed = weights.rank() > src.rank() ? 2 : 1;
  const auto has_integers = [&](const Tensor& tensor, int first_summed) {
    if (weights.sizes[summed] == 0 && tensor.has_scales()) return false;
    return !has_real_zero_points(tensor) && scales_mask_of(tensor) >> first_summed == 0;
  };
  const std::array integers{has_integers(src, weights.sizes[summed] > 1 ? 1 : 2),
                            has_integers(weights, summed)};
  const std::array masks{zero_points_mask_of(src), zero_points_mask_of(weights)};
  const bool is_exact = is_integer(src.type) && is_integer(weights.type) && integers[0] && integers[1] &&
                        masks[0] >> 2 == 0 && masks[1] >> summed == 0;
  return {!integers[0] || (!is_exact && masks[0] != 0), !integers[1] || (!is_exact && masks[1] != 0)};
}

class Convolution {
 public:
  Convolution(const Inputs& inputs, const convolution_params& params, const Ids& ids,
              std::array<bool, 2> dequantized)
      : unknown_(static_cast<Role>(std::ranges::find(ids, inputs.problem.output_id) - ids.begin())),
        first_(unknown_ == kSrc ? kDst : kSrc),
        second_(unknown_ == kWeights ? kDst : kWeights) {
    std::array<dims, 3> sizes;
    for (const Role role : {kSrc, kWeights, kDst}) sizes[role] = inputs.problem.tensors.at(ids[role]).sizes;
    count_ = std::ssize(sizes[kSrc]) - 2;
    groups_ =
        sizes[kWeights].size() > sizes[kSrc].size() ? sizes[kWeights][0] : std::max<dim>(params.groups, 1);
    batch_ = sizes[kSrc][0];
    src_channels_ = sizes[kSrc][1] / groups_;
    dst_channels_ = sizes[kDst][1] / groups_;
    for (const Role role : {kSrc, kWeights, kDst}) {
      spatial_[role].assign(sizes[role].end() - count_, sizes[role].end());
      if (role != unknown_) read(inputs, ids[role], role != kDst && dequantized[role], values_[role]);
    }
    for (dim axis = 0; axis < count_; ++axis) list_meetings(params, axis);
  }

  // The sum, and whether the padding may have turned it into NaN.
  std::pair<Sum, bool> at(const dims& index) const {
    std::vector<Pair> pairs{{0, 0}};
    for (dim axis = 0; axis < count_; ++axis) {
      std::vector<Pair> longer;
      for (const auto& [first, second] : pairs) {
        for (const Pair& met : meetings_[axis][index[index.size() - count_ + axis]]) {
          longer.emplace_back(first * spatial_[first_][axis] + met.first,
                              second * spatial_[second_][axis] + met.second);
        }
      }
      pairs = std::move(longer);
    }
    const dim first_size = product_of(spatial_[first_]);
    const dim second_size = product_of(spatial_[second_]);
    Sum sum;
    bool meets_special = false;
    for_each_plane(index, [&](dim first_plane, dim second_plane) {
      const double* first = values_[first_].data() + first_plane * first_size;
      const double* second = values_[second_].data() + second_plane * second_size;
      for (const auto& [at_first, at_second] : pairs) sum.add(Real{first[at_first]} * second[at_second]);
      if (all_finite_) return;
      const auto has_unmet_special = [&](const double* plane, dim size) {
        return std::ssize(pairs) < size &&
               std::any_of(plane, plane + size, [](double x) { return !std::isfinite(x); });
      };
      meets_special = meets_special || (pads_second_ ? has_unmet_special(first, first_size)
                                                     : has_unmet_special(second, second_size));
    });
    sum.whole = small_integers_;
    return {sum, meets_special};
  }

  // The indices of src's and the weights' scales that a result takes.
  dims src_index(dims index) const {
    index[1] = index[1] / dst_channels_ * src_channels_;
    return index;
  }
  dims weights_index(const dims& index, int rank) const {
    dims result(rank, 0);
    const bool grouped = rank > std::ssize(index);
    result[0] = grouped ? index[1] / dst_channels_ : index[1];
    if (grouped) result[1] = index[1] % dst_channels_;
    return result;
  }

 private:
  using Pair = std::pair<dim, dim>;

  void read(const Inputs& inputs, int id, bool dequantizes, std::vector<double>& values) {
    const Buffer& buffer = inputs.buffer(id);
    const auto zero_point = inputs.zero_points(id);
    const auto scale = inputs.scales(id);
    const auto rounded = [&](Real value) { return stored(inputs.arithmetic.type(), value); };
    for_each_index(buffer.tensor().sizes, [&](const dims& index) {
      Real element = buffer.at(index) - zero_point(index);
      if (dequantizes) element = scale(index).nan ? kNaN : rounded(rounded(element) * scale(index).lo);
      const double value = values.emplace_back(element);
      small_integers_ = small_integers_ && value == std::rint(value) && std::abs(value) <= 1024;
      all_finite_ = all_finite_ && std::isfinite(value);
    });
  }

  void list_meetings(const convolution_params& params, dim axis) {
    const Role strided = params.transposed ? kSrc : kDst;
    const Role padded = params.transposed ? kDst : kSrc;
    pads_second_ = second_ == padded;
    meetings_[axis].resize(spatial_[unknown_][axis]);
    std::array<dim, 3> at{};
    for (at[strided] = 0; at[strided] < spatial_[strided][axis]; ++at[strided]) {
      for (at[kWeights] = 0; at[kWeights] < spatial_[kWeights][axis]; ++at[kWeights]) {
        at[padded] = at[strided] * entry(params.strides, axis, 1) +
                     at[kWeights] * entry(params.dilations, axis, 1) - entry(params.padding_begin, axis, 0);
        if (at[padded] < 0 || at[padded] >= spatial_[padded][axis]) continue;
        meetings_[axis][at[unknown_]].emplace_back(at[first_], at[second_]);
      }
    }
  }

  // Visits the pairs of spatial planes, one from each factor, that a result sums over.
  template <class Visit>
  void for_each_plane(const dims& index, const Visit& visit) const {
    const auto src = [&](dim sample, dim group, dim channel) {
      return (sample * groups_ + group) * src_channels_ + channel;
    };
    const auto dst = [&](dim sample, dim channel) { return sample * groups_ * dst_channels_ + channel; };
    if (unknown_ == kDst) {
      for (dim in = 0; in < src_channels_; ++in) {
        visit(src(index[0], index[1] / dst_channels_, in), index[1] * src_channels_ + in);
      }
    } else if (unknown_ == kSrc) {
      const dim first = index[1] / src_channels_ * dst_channels_;
      for (dim out = first; out < first + dst_channels_; ++out) {
        visit(dst(index[0], out), out * src_channels_ + index[1] % src_channels_);
      }
    } else {
      const bool grouped = std::ssize(index) == count_ + 3;
      const dim out = grouped ? index[0] * dst_channels_ + index[1] : index[0];
      for (dim sample = 0; sample < batch_; ++sample) {
        visit(src(sample, out / dst_channels_, index[grouped ? 2 : 1]), dst(sample, out));
      }
    }
  }

  Role unknown_;
  Role first_;
  Role second_;
  dim count_;
  dim groups_;
  dim batch_;
  dim src_channels_;
  dim dst_channels_;
  bool small_integers_ = true;  // which even tf32 holds exactly
  bool all_finite_ = true;
  bool pads_second_ = false;
  std::array<dims, 3> spatial_;
  std::array<std::vector<double>, 3> values_;
  // By axis and by the unknown's position: the positions in the two factors.
  std::array<std::vector<std::vector<Pair>>, 3> meetings_;
};

Reference reference(const Inputs& inputs, const convolution_params& params, const Ids& ids) {
  const Problem& problem = inputs.problem;
  std::vector<const Tensor*> factors;
  for (const int id : ids) {
    if (id != problem.output_id) factors.push_back(&problem.tensors.at(id));
  }
  const auto dequantized =
      problem.output_id == ids[kDst] ? dequantized_first(*factors[0], *factors[1]) : std::array{false, false};
  std::array<data_type, 2> types{};
  bool scaled = false;
  for (const int number : {0, 1}) {
    const data_type type = factors[number]->type;
    types[number] = dequantized[number] || type == e8m0 ? f32
                    : type == f4_e2m1                   ? f8_e4m3
                    : is_integer(type)                  ? s8
                                                        : type;
    scaled = scaled || (factors[number]->has_scales() && !dequantized[number]);
  }
  const auto scales = [&](Role role) {
    return dequantized[role] ? [](const dims&) { return Range::of(1); } : inputs.scales(ids[role]);
  };
  return
      [=, &inputs, convolution = Convolution(inputs, params, ids, dequantized), src_scale = scales(kSrc),
       weights_scale = scales(kWeights),
       bias = problem.tensors.contains(arg::bias) ? inputs.operand(arg::bias) : nullptr](const dims& index) {
        const auto [sum, may_be_nan] = convolution.at(index);
        Range t = bounded_product(inputs, types[0], types[1], sum);
        t.nan = t.nan || may_be_nan;
        if (scaled) {
          t = scaled_product(inputs.arithmetic, t, src_scale(convolution.src_index(index)),
                             weights_scale(convolution.weights_index(index, factors[1]->rank())));
        }
        return bias ? inputs.arithmetic.binary(binary_alg::add, Number{t}, bias({index[1]})) : Number{t};
      };
}

Reference bias_gradient(const Inputs& inputs) {
  const Buffer& diff_dst = inputs.buffer(arg::diff_dst);
  std::vector<Sum> sums(diff_dst.tensor().sizes[1]);
  for_each_index(diff_dst.tensor().sizes, [&](const dims& index) { sums[index[1]].add(diff_dst.at(index)); });
  return [&inputs, sums](const dims& index) { return Number{sums[index[0]].total(inputs.arithmetic)}; };
}

Problem problem_over(const convolution_params& params, const Ids& ids, const std::array<Tensor, 3>& tensors,
                     Role unknown) {
  Problem problem{.output_id = ids[unknown]};
  problem.operation.reference = [=](const Inputs& inputs) { return reference(inputs, params, ids); };
  const dims& dst = tensors[kDst].sizes;
  const dim terms = product_of(tensors[unknown == kWeights ? kDst : kWeights].sizes) /
                    std::max<dim>(dst.size() > 1 ? dst[1] : 1, 1);
  for (const Role role : {kSrc, kWeights, kDst}) {
    Tensor& tensor = problem.tensors[ids[role]] = tensors[role];
    if (role != unknown) tensor.combined = std::max<dim>(terms, 2);
  }
  return problem;
}

}  // namespace

Problem convolution_problem(const convolution_params& params, const Tensor& src, const Tensor& weights,
                            const Tensor& dst, const std::optional<Tensor>& bias) {
  Problem problem = problem_over(params, {arg::src, arg::weights, arg::dst}, {src, weights, dst}, kDst);
  if (bias) problem.tensors[arg::bias] = *bias;
  if (src.has_zero_points() || weights.has_zero_points())
    problem.operation.keeps_integers = dequantized_first(src, weights) == std::array{false, false};
  problem.operation.describe = [params](const engine& on, const Problem& given, const primitive_attr& attr) {
    return primitive_desc::convolution(on, params, given.desc(arg::src), given.desc(arg::weights),
                                       given.desc_if_given(arg::bias), given.desc(arg::dst), attr);
  };
  return problem;
}

Problem data_gradient_problem(const convolution_params& params, const Tensor& weights, const Tensor& diff_dst,
                              const Tensor& diff_src) {
  Problem problem =
      problem_over(params, {arg::diff_src, arg::weights, arg::diff_dst}, {diff_src, weights, diff_dst}, kSrc);
  problem.operation.describe = [params](const engine& on, const Problem& given, const primitive_attr& attr) {
    return primitive_desc::convolution_backward_data(
        on, params, given.desc(arg::weights), given.desc(arg::diff_dst), given.desc(arg::diff_src), attr);
  };
  return problem;
}

Problem weights_gradient_problem(const convolution_params& params, const Tensor& src, const Tensor& diff_dst,
                                 const Tensor& diff_weights, const std::optional<Tensor>& diff_bias) {
  Problem problem = problem_over(params, {arg::src, arg::diff_weights, arg::diff_dst},
                                 {src, diff_weights, diff_dst}, kWeights);
  if (diff_bias) {
    problem.tensors[arg::diff_bias] = *diff_bias;
    problem.operation.side_outputs[arg::diff_bias] = bias_gradient;
  }
  problem.operation.describe = [params](const engine& on, const Problem& given, const primitive_attr& attr) {
    return primitive_desc::convolution_backward_weights(
        on, params, given.desc(arg::src), given.desc(arg::diff_dst), given.desc(arg::diff_weights),
        given.desc_if_given(arg::diff_bias), attr);
  };
  return problem;
}

Tensor channels_last(const dims& sizes, data_type type, int channels) {
  dims stored = sizes;
  std::rotate(stored.begin() + channels, stored.begin() + channels + 1, stored.end());
  dims strides = row_major(stored);
  std::rotate(strides.begin() + channels, strides.end() - 1, strides.end());
  return {sizes, type, strides};
}

}  // namespace fuseprim::test
