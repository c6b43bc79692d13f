#include "common/primitives/attention_reference.hpp"

#include <memory>
#include <numeric>

#include "reference/bounded.hpp"
#include "reference/scale_position.hpp"

namespace fuseprim::test {
namespace {

// Of keys or values: whether docs/reference/attention.md has their quantization applied beforehand.
bool is_dequantized(const Tensor& tensor) {
  if (tensor.has_zero_points() || tensor.type == u8 || tensor.type == u4) return true;
  if (!tensor.quantization)
    return tensor.scales_mask != kNoMask && tensor.scales_mask >> (tensor.rank() - 1) != 0;
  const std::optional<Tensor>& scales = tensor.quantization->scales;
  return scales && scales->rank() != 0 && scales->sizes.back() > 1 && scales->strides.back() != 0;
}

// A dense copy of a tensor, whose last dimension makes the lines, and the scale of each line.
class Lines {
 public:
  Lines(const Inputs& inputs, int id) : width_(inputs.buffer(id).tensor().sizes.back()) {
    const Buffer& buffer = inputs.buffer(id);
    dims starts = buffer.tensor().sizes;
    starts.back() = 1;
    const auto scale = [at = inputs.scales(id)](const dims& index) {
      return at(index).nan ? kNaN : at(index).lo;
    };
    const auto rounded = [&](Real value) { return stored(inputs.arithmetic.type(), value); };
    const bool dequantizes = is_dequantized(buffer.tensor());
    for_each_index(starts, [&, zero_point = inputs.zero_points(id)](dims index) {
      scales_.push_back(dequantizes ? 1 : scale(index));
      bool is_finite = true;
      for (; index.back() < width_; ++index.back()) {
        values_.push_back(dequantizes ? rounded(rounded(buffer.at(index) - zero_point(index)) * scale(index))
                                      : buffer.at(index));
        is_finite = is_finite && std::isfinite(values_.back());
      }
      is_finite_.push_back(is_finite);
    });
  }

  dim width() const { return width_; }
  dim count() const { return std::ssize(scales_); }
  std::span<const Real> operator[](dim line) const {
    return std::span(values_).subspan(line * width_, width_);
  }
  Real scale(dim line) const { return scales_[line]; }

  void accumulate(Bounded* sums, const Bounded& weight, dim line) const {
    const std::span<const Real> values = (*this)[line];
    if (!is_finite_[line] || !weight.is_finite() || weight.may_be_nan) {
      for (dim column = 0; column < width_; ++column) sums[column] += weighted(weight, {values[column]});
      return;
    }
    for (dim column = 0; column < width_; ++column) {
      sums[column].value += weight.value * values[column];
      sums[column].error += weight.error * std::abs(values[column]);
    }
  }

 private:
  dim width_;
  std::vector<Real> values_;
  std::vector<Real> scales_;
  std::vector<bool> is_finite_;
};

// One query with one key that it sees.
struct Pair {
  SeenKey key;
  Bounded score;
  Bounded derivative{1};  // of the soft cap
  bool is_faint = false;  // so that it may count as hidden
  Real kept = 1;          // dropout's factor
  Bounded weight;
};

struct Softmax {
  std::vector<Pair> pairs;
  Bounded sink{-kInfinity};
  Bounded sink_weight;
  Bounded log_sum_exp{-kInfinity};
};

class Evaluation {
 public:
  Evaluation(const Inputs& inputs, const AttentionRules& rules)
      : inputs_(inputs),
        rules_(rules),
        rows_(query_rows(inputs, rules)),
        query_(inputs, arg::query),
        key_(inputs, arg::key),
        value_(inputs, arg::value),
        unit_(inputs.arithmetic.unit()),
        flushed_(4 * inputs.arithmetic.tiny()) {
    const data_type type = tensor(arg::query).type;
    const auto fits = [&](int id) { return tensor(id).type == type || bits_of(tensor(id).type) <= 8; };
    if (inputs.arithmetic.type() != f32 || size_of(type) != 2 || !fits(arg::key) || !fits(arg::value)) return;
    const int scales = tensor(arg::value).quantization ? 0b111 : tensor(arg::value).scales_mask;
    const int along_keys = has(arg::key_ends) ? 0b001 : has(arg::page_table) ? 0b101 : 0b100;
    weight_unit_ = type == bf16 || (scales != kNoMask && (scales & along_keys) != 0) ? 0x1p-8 : 0x1p-11;
    if (type == f16) flushed_ = 0x1p-24;
  }

  // Row-major.
  std::vector<Bounded> results(int id) const {
    if (id != arg::dst && id != arg::log_sum_exp) return gradient(id);
    return std::move(forward(id == arg::dst)[id]);
  }

  std::map<int, std::vector<Bounded>> forward(bool with_dst) const {
    std::vector<Bounded> dst(with_dst ? query_.count() * value_.width() : 0);
    std::vector<Bounded> log_sum_exp;
    for (dim row = 0; row < query_.count(); ++row) {
      Softmax softmax = scores(row);
      normalize(softmax, rows_[row].length);
      log_sum_exp.push_back(softmax.log_sum_exp);
      if (!with_dst) continue;
      Bounded* const sums = dst.data() + row * value_.width();
      for (const Pair& pair : softmax.pairs) {
        const Bounded factor = weighted({pair.kept * value_.scale(pair.key.line)}, pair.weight);
        value_.accumulate(sums, factor.widened(summing(rows_[row].length) + weight_unit_, flushed_),
                          pair.key.line);
      }
      // Zeros may be divided by the sum too.
      for (dim column = 0; column < value_.width() && softmax.log_sum_exp.range().nan; ++column)
        sums[column].may_be_nan = true;
    }
    return {{arg::dst, std::move(dst)}, {arg::log_sum_exp, std::move(log_sum_exp)}};
  }

 private:
  bool has(int id) const { return inputs_.problem.tensors.contains(id); }
  const Tensor& tensor(int id) const { return inputs_.problem.tensors.at(id); }
  bool adds_mask() const { return has(arg::mask) && tensor(arg::mask).type != boolean; }
  Real summing(dim keys) const { return 4 * (keys + 8) * unit_; }
  Real of_head(int id, dim row) const {
    return inputs_.buffer(id).at({rows_[row].index[0], rows_[row].index[1]});
  }

  void cap(Pair& pair) const {
    const Bounded x = weighted({1 / static_cast<Real>(rules_.softcap)}, pair.score).widened(2 * unit_);
    Bounded y{std::tanh(x.value), 20 * unit_};
    if (x.is_finite()) {
      const Real steepest = 1 - std::pow(std::tanh(std::max<Real>(std::abs(x.value) - x.error, 0)), 2);
      y.error = steepest * (x.error + 16 * unit_ * std::abs(x.value)) + unit_ * (16 * std::abs(y.value) + 4);
    }
    pair.score = weighted({rules_.softcap}, y).widened(2 * unit_);
    pair.derivative = {1 - y.value * y.value, weighted(y, y).error + 4 * unit_};
  }

  // A mask's value may be so large that adding it rounds all else away.
  Bounded plus(Bounded score, Real added) const {
    if (score.is_finite() && std::abs(added) > 0x1p100 && score.magnitude() < 0x1p30) return {added};
    return score += Bounded{added}.widened(4 * unit_);
  }

  void mark_faint(std::vector<Pair>& pairs) const {
    if (!adds_mask() || size_of(tensor(arg::mask).type) == 1) return;
    const Real faint = -largest(tensor(arg::mask).type);
    const Real ordinary = std::max<Real>(faint / 64, -0x1p120);
    if (std::ranges::none_of(pairs, [&](const Pair& pair) { return pair.key.added >= ordinary; })) return;
    for (Pair& pair : pairs) pair.is_faint = pair.key.added == faint;
  }

  void drop_out(dim row, std::vector<Pair>& pairs) const {
    const auto word = inputs_.random_words(arg::dst, rules_.seeding, {INT64_MAX});
    const dim blocks = (key_columns(inputs_.problem) + 31) / 32;
    std::array<uint32_t, 24> words{};
    dim loaded = -1;
    for (Pair& pair : pairs) {
      if (const dim block = row * blocks + pair.key.number / 32; block != loaded) {
        for (dim bit = 0; bit < 24; ++bit) words[bit] = word({block * 32 + bit});
        loaded = block;
      }
      uint32_t number = 0;
      for (const uint32_t each : words) number = number << 1 | (each >> pair.key.number % 32 & 1);
      pair.kept = number * 0x1p-24 < rules_.dropout ? 0 : 1 / (1 - static_cast<Real>(rules_.dropout));
    }
  }

  Softmax scores(dim row) const {
    Softmax softmax;
    if (has(arg::sinks)) softmax.sink = Bounded{of_head(arg::sinks, row)}.widened(4 * unit_);
    const Real slope = has(arg::slopes) ? of_head(arg::slopes, row) : 0;
    softmax.pairs.reserve(rows_[row].keys.size());
    for (const SeenKey& key : rows_[row].keys) {
      const Bounded product = bounded_dot(query_[row], key_[key.line], unit_);
      const Real scale = rules_.scale * key_.scale(key.line);
      Pair pair{key, {scale * product.value, std::abs(scale) * product.error}};
      if (rules_.softcap != 0) cap(pair);
      pair.score += Bounded{-slope * std::abs(rows_[row].position - key.number)}.widened(4 * unit_);
      pair.score = plus(pair.score, key.added);
      softmax.pairs.push_back(pair);
    }
    mark_faint(softmax.pairs);
    if (rules_.dropout != 0) drop_out(row, softmax.pairs);
    return softmax;
  }

  // e^(score - offset), for a finite offset
  Bounded exponential(const Bounded& score, Real offset) const {
    if (score.value == -kInfinity) return {};
    const Real exponent = score.value - offset;
    const Real error = score.error + 20 * unit_ * (1 + std::abs(exponent));
    if (exponent + error < -1000) return {0, flushed_};
    // Extended precision is slow, and only f64 needs it.
    const Real value = unit_ < 0x1p-30 ? std::exp(exponent) : std::exp(static_cast<double>(exponent));
    return {value, (error < 1 ? value * error * (1 + error) : std::exp(exponent + error)) + flushed_};
  }

  // For a log-sum-exp that is not finite. Only a key that would have some weight is sure to be reached.
  static void spread(Softmax& softmax, const Bounded& log_sum_exp) {
    const auto weight_for = [&](const Bounded& score, bool is_faint) {
      if (is_faint || score.value == -kInfinity) return Bounded{0, 0, log_sum_exp.range().nan};
      return log_sum_exp;
    };
    for (Pair& pair : softmax.pairs) pair.weight = weight_for(pair.score, pair.is_faint);
    softmax.sink_weight = weight_for(softmax.sink, false);
    softmax.log_sum_exp = log_sum_exp;
  }

  static void leave_open(Softmax& softmax) {
    for (Pair& pair : softmax.pairs) pair.weight = Bounded::anything();
    softmax.sink_weight = softmax.log_sum_exp = Bounded::anything();
  }

  void normalize(Softmax& softmax, dim keys) const {
    Real highest = softmax.sink.value;
    Real highest_faint = -kInfinity;
    bool is_nan = std::isnan(highest);
    bool may_be_nan = false;
    for (const Pair& pair : softmax.pairs) {
      if (pair.score.value < kInfinity) {
        Real& own = pair.is_faint ? highest_faint : highest;
        own = std::max(own, pair.score.value);
      } else {
        (pair.is_faint ? may_be_nan : is_nan) = true;
      }
    }
    if (is_nan) return spread(softmax, {kNaN});
    if (highest == kInfinity || highest_faint > highest - 1000) return leave_open(softmax);
    if (highest == -kInfinity) return spread(softmax, {-kInfinity, 0, may_be_nan});

    Bounded total = softmax.sink_weight = exponential(softmax.sink, highest);
    Real worst_score = softmax.sink.is_finite() ? softmax.sink.error : 0;
    for (Pair& pair : softmax.pairs) {
      total += pair.weight = pair.is_faint ? Bounded{0, flushed_} : exponential(pair.score, highest);
      if (pair.weight.error > flushed_) worst_score = std::max(worst_score, pair.score.error);
    }
    total = total.widened(summing(keys));
    // However wrong the scores are, the weights add up to 1.
    const bool is_lost = !(total.error < total.value / 2);
    const Real relative = total.error / (total.value - total.error);
    const auto divide = [&](Bounded& weight) {
      const Real error = is_lost ? 1 : (weight.error + relative * weight.magnitude()) / total.value;
      weight = {weight.value / total.value, weight.magnitude() == 0 ? 0 : error, may_be_nan};
    };
    for (Pair& pair : softmax.pairs) divide(pair.weight);
    divide(softmax.sink_weight);
    const Real logarithm = std::log(total.value);
    softmax.log_sum_exp = {
        highest + logarithm,
        (is_lost ? worst_score + 1 : relative) + 20 * unit_ * (1 + std::abs(highest) + logarithm),
        may_be_nan};
  }

  Softmax weights_from(dim row, Real log_sum_exp) const {
    Softmax softmax = scores(row);
    if (std::isnan(log_sum_exp)) {
      spread(softmax, {kNaN});
      return softmax;
    }
    const Real rounding =
        std::abs(log_sum_exp) > 0x1p100 && adds_mask() ? 0 : 4 * unit_ * std::abs(log_sum_exp);
    for (Pair& pair : softmax.pairs) pair.score.error += rounding;
    softmax.sink.error += rounding;
    if (std::isinf(log_sum_exp)) {
      // No score counts, or their sum is out of its type's range.
      const auto counts = [](const Pair& pair) { return pair.score.value != -kInfinity; };
      spread(softmax, {-kInfinity, 0, true});
      if (std::ranges::any_of(softmax.pairs, counts)) leave_open(softmax);
    } else if (adds_mask() && std::abs(log_sum_exp) > 1024) {
      normalize(softmax, rows_[row].length);
      // A faint key's infinite score may take all the weight.
      const auto is_infinite = [](const Pair& pair) { return pair.score.value == kInfinity; };
      if (std::ranges::any_of(softmax.pairs, is_infinite)) leave_open(softmax);
    } else {
      for (Pair& pair : softmax.pairs) pair.weight = exponential(pair.score, log_sum_exp);
      softmax.sink_weight = exponential(softmax.sink, log_sum_exp);
    }
    return softmax;
  }

  // A gradient's term: `factor` times a line of another tensor, or alone, goes to a line or an element.
  struct Term {
    dim row;
    dim line;  // of the key
    dim target;
    Bounded factor;
  };

  std::vector<Term> terms(int id, const Lines& diff_dst) const {
    const Lines dst(inputs_, arg::dst);
    const dims& sizes = tensor(id).sizes;
    std::vector<Term> all;
    for (dim row = 0; row < query_.count(); ++row) {
      const QueryRow& place = rows_[row];
      if (!place.sequence) continue;
      const dims& at = place.index;
      const Softmax softmax = weights_from(
          row, inputs_.buffer(arg::log_sum_exp).at(has(arg::query_ends) ? dims{at[2], at[1]} : at));
      const Bounded delta = bounded_dot(diff_dst[row], dst[row], unit_);
      const bool is_per_head = id == arg::diff_sinks || id == arg::diff_slopes;
      const dim head = is_per_head ? scale_position(sizes, ~0, {at[0], at[1]}) : 0;
      if (id == arg::diff_sinks) {
        const Bounded term = weighted(softmax.sink_weight, -delta);
        all.push_back({row, 0, head, place.keys.empty() ? weighted({}, term) : term});
        continue;
      }
      dims score{at[0], at[1], at[2], 0};
      for (const Pair& pair : softmax.pairs) {
        const dim line = pair.key.line;
        if (id == arg::diff_value) {
          all.push_back({row, line, line, weighted({pair.kept}, pair.weight).widened(0, flushed_)});
          continue;
        }
        Bounded excess = weighted({pair.kept}, bounded_dot(diff_dst[row], value_[line], unit_));
        const Bounded diff_score = weighted(pair.weight, excess += -delta);
        score[3] = pair.key.column;
        if (id == arg::diff_mask) {
          all.push_back({row, line, scale_position(sizes, ~0, score), diff_score});
        } else if (id == arg::diff_slopes) {
          const Real distance = std::abs(place.position - pair.key.number);
          all.push_back({row, line, head, weighted({-distance}, diff_score)});
        } else {
          all.push_back(
              {row, line, id == arg::diff_query ? row : line, weighted(pair.derivative, diff_score)});

          if (pair.is_faint && !pair.derivative.is_finite()) all.back().factor = {0, 0, true};
        }
      }
    }
    return all;
  }

  // In f16, the largest of a row or a column decides how finely the others are rounded.
  void round_diff_scores(std::vector<Term>& all) const {
    std::vector<Real> of_row(query_.count(), 0x1p13);
    std::vector<Real> of_line(key_.count(), 0x1p13);
    for (const Term& term : all) {
      if (!std::isfinite(term.factor.magnitude()) || weight_unit_ != 0x1p-11) continue;
      for (Real* most : {&of_row[term.row], &of_line[term.line]})
        *most = std::max(*most, term.factor.magnitude());
    }
    for (Term& term : all) {
      const Real step = flushed_ * 0x1p-13 * std::max(of_row[term.row], of_line[term.line]);
      const Bounded rounded = term.factor.widened(0, step);
      term.factor = {rules_.scale * rounded.value, std::abs(rules_.scale) * rounded.error,
                     rounded.may_be_nan};
    }
  }

  std::vector<Bounded> gradient(int id) const {
    std::vector<Bounded> sums(product_of(tensor(id).sizes));
    if (value_.width() == 0 || sums.empty()) return sums;
    const Lines diff_dst(inputs_, arg::diff_dst);
    std::vector<Term> all = terms(id, diff_dst);
    if (id == arg::diff_query || id == arg::diff_key) round_diff_scores(all);
    std::vector<dim> counts(sums.size());
    for (const Term& term : all) ++counts[term.target];
    const Lines* lines = id == arg::diff_query   ? &key_
                         : id == arg::diff_key   ? &query_
                         : id == arg::diff_value ? &diff_dst
                                                 : nullptr;
    for (const Term& term : all) {
      Bounded factor = term.factor.widened(2 * (counts[term.target] + 8) * unit_ + weight_unit_,
                                           inputs_.arithmetic.tiny());
      // Another order of the products may turn an infinity into NaN.
      factor.may_be_nan = factor.may_be_nan || std::isinf(factor.value);
      if (lines == nullptr) {
        sums[term.target] += factor;
      } else {
        lines->accumulate(&sums[term.target * lines->width()], factor,
                          id == arg::diff_query ? term.line : term.row);
      }
    }
    return sums;
  }

  const Inputs& inputs_;
  AttentionRules rules_;
  std::vector<QueryRow> rows_;
  Lines query_;
  Lines key_;
  Lines value_;
  Real unit_;
  Real weight_unit_ = 0;  // of the type that the weights are rounded to
  Real flushed_;          // what a weight may lose below that type's normal numbers
};

}  // namespace

Reference attention_reference(const Inputs& inputs, const AttentionRules& rules, int id) {
  return [&inputs, id,
          results = std::make_shared<const std::vector<Bounded>>(Evaluation(inputs, rules).results(id)),
          strides = row_major(inputs.problem.tensors.at(id).sizes)](const dims& index) {
    const Bounded& result =
        (*results)[std::inner_product(index.begin(), index.end(), strides.begin(), dim{0})];
    Range range = result.range();
    if (range.nan && inputs.problem.nan == nan_mode::any) return Number{Range::anything()};
    // The gradient needs it finite even under the lowest mask.
    const Real lowest = -inputs.arithmetic.huge();
    if (id == arg::log_sum_exp && !range.nan && result.value >= lowest) range.lo = std::max(range.lo, lowest);
    return Number{inputs.arithmetic.settled(range)};
  };
}

void fill_forward_results(const AttentionRules& rules, const Problem& problem, Buffers& buffers) {
  const Inputs inputs(problem, buffers);
  for (const auto& [id, results] : Evaluation(inputs, rules).forward(true)) {
    buffers.at(id).generate([next = results.begin()]() mutable {
      const Bounded& result = *next++;
      return std::isfinite(result.error) ? result.value : kNaN;
    });
  }
}

}  // namespace fuseprim::test
