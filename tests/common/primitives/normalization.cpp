#include "common/primitives/normalization.hpp"

#include "common/primitives/convolution.hpp"
#include "common/primitives/softmax.hpp"
#include "reference/sum.hpp"

namespace fuseprim::test {
namespace {

using Alg = normalization_alg;

bool has_channels(Alg alg) { return alg == Alg::group || alg == Alg::batch; }

dim position_in(const dims& sizes, const dims& index) {
  dim position = 0;
  for (size_t axis = 0; axis < sizes.size(); ++axis) position = position * sizes[axis] + index[axis];
  return position;
}

// What every element is computed from, with the bounds of docs/reference/normalization.md. Elements, rows
// and parameters are numbered in row-major order.
class Rows {
 public:
  Rows(const Inputs& inputs, const Normalization& how)
      : arithmetic_(inputs.arithmetic),
        alg_(how.alg),
        epsilon_(arithmetic_.constant(how.epsilon)),
        sizes_(inputs.problem.output().sizes),
        is_backward_(inputs.problem.output_id == arg::diff_src),
        is_given_(how.params.statistics == statistics::given),
        rows_(product_of(how.statistics_of(sizes_))),
        by_parameter_(product_of(how.parameters_of(sizes_))),
        src_(values_of(inputs, arg::src, 0, 0)),
        diff_dst_(values_of(inputs, arg::diff_dst, 0, 0)),
        weights_(values_of(inputs, arg::weights, std::ssize(by_parameter_), 1)),
        bias_(values_of(inputs, arg::bias, std::ssize(by_parameter_), 0)) {
    if (src_.empty()) return;
    count_ = std::ssize(src_) / std::ssize(rows_);
    if (has_channels(alg_)) per_channel_ = std::ssize(src_) / sizes_[0] / sizes_[1];
    if (is_backward_ || is_given_) {
      read_statistics(inputs);
    } else {
      take_moments();
    }
    if (is_backward_) take_gradient_sums();
  }

  Range result(const dims& index) const {
    const dim element = position_in(sizes_, index);
    const Row& row = rows_[row_index(element)];
    const Range weight = Range::of(weights_[parameter_of(element)]);
    const Range z = arithmetic_.mul(deviation(src_[element], row), row.factor);
    if (!is_backward_)
      return arithmetic_.add(arithmetic_.mul(z, weight), Range::of(bias_[parameter_of(element)]));
    Range g = arithmetic_.mul(weight, Range::of(diff_dst_[element]));
    if (!is_given_ && alg_ != Alg::rms) g = arithmetic_.sub(g, row.mean_of_g);
    if (!is_given_) g = arithmetic_.sub(g, arithmetic_.mul(z, row.mean_of_gz));
    return arithmetic_.mul(g, row.factor);
  }

  Range side_output(int id, dim position) const {
    if (src_.empty()) return Range::of(is_backward_ ? 0 : kNaN);
    if (id == arg::diff_bias) return total(by_parameter_[position].plain);
    if (id == arg::diff_weights) return total(by_parameter_[position].normalized);
    const Row& row = rows_[position];
    if (id == arg::variance) return variance_of(row);
    if (!is_in_range(row)) return Range::anything();
    return arithmetic_.within(row.mean, 2 * std::abs(row.mean) + 8 * (count_ + 8) * row.spread);
  }

 private:
  struct Row {
    Real mean = 0;
    Real variance = 0;
    Real magnitude = 0;
    Real spread = 0;
    Range factor;
    Range mean_of_g;
    Range mean_of_gz;
  };

  struct GradientSums {
    Sum plain;
    Sum normalized;

    void add(Real g, Real z) {
      plain.add(g);
      normalized.add(g * z);
    }
  };

  static std::vector<Real> values_of(const Inputs& inputs, int id, dim count_if_absent, Real if_absent) {
    std::vector<Real> values;
    if (!inputs.problem.tensors.contains(id)) {
      values.assign(count_if_absent, if_absent);
      return values;
    }
    for_each_index(
        inputs.problem.tensors.at(id).sizes,
        [&, at = values_in_domain(inputs, id)](const dims& index) { values.push_back(at(index)); });
    return values;
  }

  dim parameter_of(dim element) const { return element / per_channel_ % std::ssize(by_parameter_); }
  dim row_index(dim element) const { return alg_ == Alg::batch ? parameter_of(element) : element / count_; }

  void read_statistics(const Inputs& inputs) {
    const std::vector<Real> means = values_of(inputs, arg::mean, std::ssize(rows_), 0);
    const std::vector<Real> variances = values_of(inputs, arg::variance, 0, 0);
    for (size_t row = 0; row < rows_.size(); ++row)
      rows_[row] = {
          .mean = means[row], .variance = variances[row], .factor = factor_of(Range::of(variances[row]))};
  }

  void take_moments() {
    for (dim element = 0; element < std::ssize(src_); ++element) {
      Row& row = rows_[row_index(element)];
      row.mean += alg_ == Alg::rms ? 0 : src_[element];
      row.magnitude += std::abs(src_[element]);
    }
    for (Row& row : rows_) row.mean /= count_;
    for (dim element = 0; element < std::ssize(src_); ++element) {
      Row& row = rows_[row_index(element)];
      row.variance += (src_[element] - row.mean) * (src_[element] - row.mean) / count_;
    }
    for (Row& row : rows_) {
      row.spread = std::sqrt(row.variance) + (count_ + 8) * arithmetic_.unit() * std::abs(row.mean);
      row.factor = factor_of(variance_of(row));
    }
  }

  void take_gradient_sums() {
    std::vector<GradientSums> by_row(rows_.size());
    for (dim element = 0; element < std::ssize(src_); ++element) {
      const Row& row = rows_[row_index(element)];
      const Real z = (src_[element] - row.mean) / std::sqrt(row.variance + epsilon_.lo);
      by_parameter_[parameter_of(element)].add(diff_dst_[element], z);
      by_row[row_index(element)].add(diff_dst_[element] * weights_[parameter_of(element)], z);
    }
    for (size_t row = 0; row < rows_.size(); ++row) {
      rows_[row].mean_of_g = arithmetic_.div(total(by_row[row].plain), Range::of(count_));
      rows_[row].mean_of_gz = arithmetic_.div(total(by_row[row].normalized), Range::of(count_));
    }
  }

  bool is_in_range(const Row& row) const {
    return row.magnitude < arithmetic_.huge() && 32 * count_ * row.spread * row.spread < arithmetic_.huge();
  }

  Range variance_of(const Row& row) const {
    if (std::isnan(row.variance)) return Range::of(kNaN);
    if (!is_in_range(row)) return Range::anything();
    Range variance = arithmetic_.within(row.variance, 32 * (count_ + 8) * row.spread * row.spread);
    variance.lo = std::max<Real>(variance.lo, 0);
    return variance;
  }

  Range factor_of(const Range& variance) const {
    const Range sum = arithmetic_.add(variance, epsilon_);
    if (!sum.has_numbers() || sum.lo < 0) return sum.has_numbers() ? Range::anything() : sum;
    const Real error = 6 * arithmetic_.unit();
    return {(1 - error) / std::sqrt(std::abs(sum.hi)), (1 + error) / std::sqrt(std::abs(sum.lo)), sum.nan};
  }

  Range deviation(Real x, const Row& row) const {
    if (is_backward_ || is_given_) return arithmetic_.sub(Range::of(x), Range::of(row.mean));
    if (alg_ == Alg::rms) return Range::of(x);
    if (std::isnan(row.variance)) return Range::of(kNaN);
    // The reference's own mean is rounded too.
    return arithmetic_.within(x - row.mean, 2 * std::abs(x - row.mean) + 8 * (count_ + 8) * row.spread)
        .widened(row.magnitude * 0x1p-63L);
  }

  // A weight may be applied before or after a sum, which decides between an infinity and NaN.
  Range total(const Sum& sum) const {
    if (sum.special != 0) return Range::anything();
    return sum.total(arithmetic_, (sum.count + 16) * arithmetic_.unit(), 0);
  }

  const Arithmetic& arithmetic_;
  Alg alg_;
  Range epsilon_;
  dims sizes_;
  bool is_backward_;
  bool is_given_;
  std::vector<Row> rows_;
  std::vector<GradientSums> by_parameter_;
  std::vector<Real> src_;
  std::vector<Real> diff_dst_;
  std::vector<Real> weights_;
  std::vector<Real> bias_;
  dim count_ = 0;        // in a row
  dim per_channel_ = 1;  // neighbouring elements that share a weight
};

primitive_desc describe(const Normalization& how, const engine& on, const Problem& problem,
                        const primitive_attr& attr) {
  const auto given = [&](int id) { return problem.desc_if_given(id); };
  if (problem.output_id == arg::dst) {
    return primitive_desc::normalization(on, how.alg, how.epsilon, how.params, problem.desc(arg::src),
                                         given(arg::weights), given(arg::bias), problem.desc(arg::dst),
                                         given(arg::mean), given(arg::variance), attr);
  }
  return primitive_desc::normalization_backward(
      on, how.alg, how.epsilon, how.params, problem.desc(arg::src), given(arg::weights), given(arg::mean),
      problem.desc(arg::variance), problem.desc(arg::diff_dst), problem.desc(arg::diff_src),
      given(arg::diff_weights), given(arg::diff_bias), attr);
}

void make_variance_positive(const Problem& /*problem*/, Buffers& buffers) {
  const Buffer drawn = buffers.at(arg::variance);
  std::vector<Real> values;
  for_each_index(drawn.tensor().sizes,
                 [&](const dims& index) { values.push_back(std::abs(drawn.at(index))); });
  buffers.at(arg::variance).generate([&, next = values.begin()]() mutable { return *next++; });
}

Problem random_problem(Generator& draw, bool is_backward) {
  Normalization how{.alg = draw.among(Alg::layer, Alg::batch), .epsilon = draw.pick({1e-5, 1e-5, 0.25, 0.0})};
  const dims sizes = draw.smaller_shape(has_channels(how.alg) ? 2 : 1);
  if (how.alg == Alg::group) {
    how.params.groups = draw.spread(1, std::max<dim>(sizes[1], 1));
    while (sizes[1] % how.params.groups != 0) --how.params.groups;
  } else if (how.alg != Alg::batch && draw.chance(0.4)) {
    how.params.axis_count = static_cast<int>(draw.between(1, std::ssize(sizes)));
  }
  if (draw.chance(0.2)) how.params.statistics = statistics::given;

  Tensor result = draw.output(sizes);
  if (has_channels(how.alg) && draw.chance(0.4)) result.strides = channels_last(sizes).strides;
  std::map<int, Tensor> tensors{{is_backward ? arg::diff_src : arg::dst, result}};
  tensors[arg::src] = input_like(draw, result);
  const auto add = [&](int id, const dims& own, bool is_input, bool is_needed) {
    if (!is_needed && draw.chance(0.3)) return;
    const data_type type = draw.real_type();
    tensors[id] = is_input ? draw.input(own, type) : draw.output(own, type);
  };
  const bool reads_statistics = is_backward || how.params.statistics == statistics::given;
  if (how.alg != Alg::rms) add(arg::mean, how.statistics_of(sizes), reads_statistics, reads_statistics);
  add(arg::variance, how.statistics_of(sizes), reads_statistics, reads_statistics);
  add(arg::weights, how.parameters_of(sizes), true, false);
  add(is_backward ? arg::diff_bias : arg::bias, how.parameters_of(sizes), !is_backward, false);
  if (is_backward) {
    add(arg::diff_weights, how.parameters_of(sizes), false, false);
    tensors[arg::diff_dst] = input_like(draw, result);
  }
  return draw.with_attributes(draw.with_pre_ops(normalization_problem(how, tensors),
                                                tensors.contains(arg::diff_dst) ? arg::diff_dst : arg::src),
                              false);
}

}  // namespace

dims Normalization::statistics_of(const dims& sizes) const {
  if (alg == Alg::batch) return {sizes[1]};
  if (alg == Alg::group) return {sizes[0], std::max<dim>(params.groups, 1)};
  return {sizes.begin(), sizes.end() - std::max(params.axis_count, 1)};
}

dims Normalization::parameters_of(const dims& sizes) const {
  return has_channels(alg) ? dims{sizes[1]} : dims(sizes.end() - std::max(params.axis_count, 1), sizes.end());
}

Problem normalization_problem(const Normalization& how, std::map<int, Tensor> tensors) {
  const bool is_backward = tensors.contains(arg::diff_src);
  // An element meets the others of its row, and in a gradient those of its weight.
  for (auto& [id, tensor] : tensors) tensor.combined = std::max<dim>(product_of(tensor.sizes) / 4, 2);
  Problem problem{.tensors = std::move(tensors), .output_id = is_backward ? arg::diff_src : arg::dst};
  Operation& operation = problem.operation;
  operation.keeps_integers = false;
  operation.describe = [how](const engine& on, const Problem& described, const primitive_attr& attr) {
    return describe(how, on, described, attr);
  };
  operation.reference = [how](const Inputs& inputs) -> Reference {
    return [rows = std::make_shared<Rows>(inputs, how)](const dims& index) {
      return Number{rows->result(index)};
    };
  };
  const bool reads_statistics = is_backward || how.params.statistics == statistics::given;
  if (reads_statistics) operation.adjust_inputs = make_variance_positive;
  for (const int id : {arg::mean, arg::variance, arg::diff_weights, arg::diff_bias}) {
    if (!problem.tensors.contains(id) || (reads_statistics && (id == arg::mean || id == arg::variance)))
      continue;
    operation.side_outputs[id] = [how, id](const Inputs& inputs) -> Reference {
      return [id, sizes = inputs.problem.tensors.at(id).sizes, rows = std::make_shared<Rows>(inputs, how)](
                 const dims& index) { return Number{rows->side_output(id, position_in(sizes, index))}; };
    };
  }
  return problem;
}

Problem full_normalization(const Normalization& how, const Tensor& src, const Tensor& dst) {
  const Tensor parameter{how.parameters_of(src.sizes), src.type};
  const Tensor statistic{how.statistics_of(src.sizes)};
  std::map<int, Tensor> tensors{{arg::src, src},
                                {arg::weights, parameter},
                                {arg::bias, parameter},
                                {arg::dst, dst},
                                {arg::variance, statistic}};
  if (how.alg != Alg::rms) tensors[arg::mean] = statistic;
  return normalization_problem(how, tensors);
}

Problem full_normalization_gradient(const Normalization& how, const Tensor& src) {
  const Tensor parameter{how.parameters_of(src.sizes), src.type};
  const Tensor statistic{how.statistics_of(src.sizes)};
  std::map<int, Tensor> tensors{
      {arg::src, src},           {arg::diff_dst, src},           {arg::diff_src, src},
      {arg::weights, parameter}, {arg::diff_weights, parameter}, {arg::diff_bias, parameter},
      {arg::variance, statistic}};
  if (how.alg != Alg::rms) tensors[arg::mean] = statistic;
  return normalization_problem(how, tensors);
}

Problem random_normalization(Generator& draw) { return random_problem(draw, false); }
Problem random_normalization_gradient(Generator& draw) { return random_problem(draw, true); }

}  // namespace fuseprim::test
