#include "common/primitives/layers.hpp"

namespace fuseprim::test {
namespace {

dim round_up(dim size, dim multiple) { return (size + multiple - 1) / multiple * multiple; }

// Of matrices whose lines are `pitch` apart.
dims matrix_strides(dims sizes, bool by_columns, dim pitch) {
  if (by_columns) std::swap(sizes.end()[-2], sizes.end()[-1]);
  sizes.back() = pitch;
  dims strides = row_major(sizes);
  if (by_columns) std::swap(strides.end()[-2], strides.end()[-1]);
  return strides;
}

}  // namespace

Tensor wild_operand(Generator& draw, Tensor tensor, bool is_weights) {
  if (draw.chance(is_weights ? 0.7 : 0.2)) {
    tensor.type = draw.pick({s4, s4, s4, u4, u4, u4, f4_e2m1, f4_e2m1, s8, u8, f8_e4m3, e8m0});
    tensor.has_zero_point = tensor.has_zero_point && takes_zero_point(tensor.type);
  }
  if (draw.chance(is_weights ? 0.75 : 0.3)) return draw.grouped(tensor);
  if (draw.chance(0.3)) {
    tensor.scales_mask = draw.mask(tensor.rank());
    tensor.zero_point_mask = draw.mask(tensor.rank());
  }
  return tensor;
}

Layer::Layer(Generator& draw, dim matrices)
    : draw_(draw),
      src_type_(draw.pick({bf16, bf16, bf16, bf16, f16, f16, f32, f32, f8_e4m3, s8})),
      weights_type_(
          draw.pick({u4, u4, u4, s4, s4, f4_e2m1, f4_e2m1, s8, s8, u8, f8_e4m3, f8_e5m2, bf16, f16})),
      group_(draw.pick({16, 32, 32, 48, 64, 96, 128, 128, 128, 128, 256})),
      runs_along_k_(draw.chance(0.65)) {
  if (bits_of(weights_type_) == 16 && draw.chance(0.7)) weights_type_ = src_type_;
  if (src_type_ == f8_e4m3 && draw.chance(0.6)) weights_type_ = f8_e4m3;
  const dim room = std::max<dim>(std::min<dim>(draw.budget(), 400'000) / matrices, 4096);
  k = std::min(round_up(draw.spread(64, room / 32), draw.pick<dim>({group_, group_, 64, 128})), room / 16);
  n = round_up(draw.between(room / k / 2, room / k), draw.pick({8, 16, 64, 64}));
  if (draw.chance(0.15)) k -= draw.pick<dim>({8, 16, 32, draw.between(1, 31)});
  if (draw.chance(0.15)) n -= draw.between(1, 7);
  // The reference takes a nanosecond or two for each product, and a hundred for each element.
  const dim most_rows = std::clamp<dim>(std::min(32 * room / (k + n), 20'000'000 / (k * n)), 1, 300);
  m = draw.spread(
      1, draw.style() == Style::large || draw.chance(0.2) ? most_rows : std::min<dim>(most_rows, 40));
}

Tensor Layer::parameter(const dims& sizes, data_type type, bool runs_along_k) const {
  return {sizes, type, matrix_strides(sizes, runs_along_k, sizes.end()[runs_along_k ? -2 : -1])};
}

Tensor Layer::src(const dims& rows) const {
  dims sizes = rows;
  sizes.push_back(k);
  Tensor src{sizes, src_type_};
  if (!draw_.chance(bits_of(src_type_) == 8 ? 0.85 : 0.05)) return src;
  const dims groups{draw_.pick<dim>({group_, group_, 128, k})};
  const dims counts = count_groups(sizes, groups);
  Quantization given{
      parameter(counts, draw_.pick({f32, f32, f32, bf16, e8m0}), draw_.chance(0.3)), {}, groups};
  if (src_type_ == s8 && draw_.chance(0.2)) given.zero_points = Tensor{counts, draw_.pick({s8, s32})};
  return with_quantization(src, given);
}

Tensor Layer::weights(const dims& batch) const {
  dims sizes = batch;
  sizes.insert(sizes.end(), {k, n});
  const dim line = runs_along_k_ ? k : n;
  Tensor weights{sizes, weights_type_,
                 matrix_strides(sizes, runs_along_k_, round_up(line, draw_.chance(0.8) ? 32 : 2))};
  weights.any_layout = draw_.chance(0.2);
  if (draw_.chance(bits_of(weights_type_) >= 16 ? 0.85 : 0.05)) return weights;
  dims groups{draw_.chance(bits_of(weights_type_) == 8 ? 0.6 : 0.9) ? group_ : k, 1};
  // As in a data gradient.
  if (draw_.chance(0.15)) groups = {1, groups[0] == k ? n : group_};
  if (is_f8(weights_type_) && draw_.chance(0.6)) groups = {128, 128};
  const dims counts = count_groups(sizes, groups);
  const data_type usual = weights_type_ == f4_e2m1   ? draw_.pick({e8m0, f8_e4m3})
                          : bits_of(src_type_) == 16 ? src_type_
                                                     : f32;
  const bool runs_along_k = draw_.chance(runs_along_k_ ? 0.6 : 0.2);
  const data_type type = draw_.chance(0.6) ? usual : draw_.pick({f32, bf16, f16, f8_e4m3, f8_e5m2, e8m0});
  Quantization given{parameter(counts, type, runs_along_k), {}, groups};
  if (takes_zero_point(weights_type_) && draw_.chance(lowest(weights_type_) == 0 ? 0.9 : 0.2)) {
    const data_type of_zeros = draw_.chance(0.5) ? weights_type_ : draw_.pick({u8, s8, s32, f32, bf16, f16});
    given.zero_points = draw_.chance(0.25) ? Tensor{{}, of_zeros} : parameter(counts, of_zeros, runs_along_k);
  }
  return with_quantization(weights, given);
}

Tensor Layer::dst(const dims& rows) const {
  dims sizes = rows;
  sizes.push_back(n);
  // A narrow dst would hide most errors.
  return {sizes, draw_.chance(0.6) ? f32 : bits_of(src_type_) >= 16 ? src_type_ : bf16};
}

}  // namespace fuseprim::test
