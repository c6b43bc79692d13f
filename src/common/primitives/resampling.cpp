#include <cmath>
#include <numeric>
#include <utility>

#include "common/api/primitive_desc.hpp"
#include "common/api/sized_struct.hpp"
#include "common/primitives/pooling_shape.hpp"

using namespace fuseprim::impl;

namespace {

using Rule = PoolingAxis::Rule;

constexpr double kMostFactor = 0x1p30;

struct Fraction {
  int64_t numerator;
  int64_t denominator;
};

// The first convergent of the factor's continued fraction that rounds to it, so that 1.7 is 17 / 10, or else
// the last whose parts keep within `most`.
Fraction as_fraction(double factor, Fraction most) {
  using Wide = __int128_t;
  constexpr int kScale = 83;  // makes every allowed factor whole
  auto dividend = static_cast<Wide>(std::ldexp(factor, kScale));
  Wide divisor = Wide{1} << kScale;
  Fraction earlier{0, 1};
  Fraction latest{1, 0};
  while (divisor != 0) {
    const Wide term = std::min<Wide>(dividend / divisor, Wide{1} << 62);
    const Wide numerator = term * latest.numerator + earlier.numerator;
    const Wide denominator = term * latest.denominator + earlier.denominator;
    if (numerator > most.numerator || denominator > most.denominator) break;
    earlier = std::exchange(latest, {static_cast<int64_t>(numerator), static_cast<int64_t>(denominator)});
    if (static_cast<double>(numerator) / static_cast<double>(denominator) == factor) break;
    dividend = std::exchange(divisor, dividend % divisor);
  }
  return latest;
}

void place_outputs(PoolingAxis& axis, fuseprim_coordinates_t coordinates, double given_factor) {
  Fraction factor{axis.output, axis.input};
  if (coordinates == fuseprim_coordinates_align_corners) {
    factor = axis.output > 1 && axis.input > 1 ? Fraction{axis.output - 1, axis.input - 1} : Fraction{1, 1};
  } else if (given_factor != 0) {
    factor = as_fraction(given_factor,
                         {kMostWindowProduct / 2 / axis.input, kMostWindowProduct / 2 / axis.output});
    require(factor.numerator > 0 && factor.denominator > 0, "the factor ", given_factor,
            " is too far from 1 for the sizes ", axis.input, " and ", axis.output);
  }
  axis.slope = 2 * factor.denominator;
  axis.denominator = 2 * factor.numerator;
  if (coordinates == fuseprim_coordinates_half_pixel) axis.intercept = factor.denominator - factor.numerator;
  if (axis.rule == Rule::nearest && coordinates != fuseprim_coordinates_asymmetric)
    axis.intercept += factor.numerator;
  const int64_t common = std::gcd(std::gcd(axis.slope, axis.denominator), axis.intercept);
  for (int64_t* part : {&axis.slope, &axis.intercept, &axis.denominator}) *part /= common;
}

Description describe(Describer& describer, fuseprim_resampling_alg_t alg,
                     const fuseprim_resampling_params_t& params, const PoolingTensors& tensors) {
  tensors.check();
  const fuseprim_coordinates_t coordinates = checked(params.coordinates);
  const bool is_linear = alg == fuseprim_resampling_linear;
  PoolingAxes axes;
  for (int spatial = 0; spatial < FUSEPRIM_MAX_SPATIAL_DIMS; ++spatial) {
    const double factor = params.factors[spatial];
    if (spatial >= tensors.spatial_rank()) {
      require(factor == 0, "factors[", spatial, "] is ", factor, ", but there are ", tensors.spatial_rank(),
              " spatial dimensions");
      continue;
    }
    require(factor == 0 || (factor >= 1 / kMostFactor && factor <= kMostFactor), "factors[", spatial,
            "] must be 0, or from 2^-30 to 2^30, got ", factor);
    PoolingAxis& axis = axes[spatial] = tensors.axis(spatial, is_linear ? Rule::linear : Rule::nearest);
    if (axis.input > 0 && axis.output > 0) place_outputs(axis, coordinates, factor);
  }
  const Combine nearest = tensors.backward ? Combine::sum : Combine::max;
  PoolingLoop problem = describe_pooling(describer, tensors, is_linear ? Combine::weighted : nearest, axes);
  if (const auto map = as_empty(problem, tensors)) return describer.finish(*map);
  return describer.finish(ResamplingProblem{arranged(std::move(problem))});
}

// A whole factor stays. Otherwise dst has a size of its own, which another request may keep or change.
void resize(Resizer& sizes, const fuseprim_resampling_params_t& params, Resizer::Tensor src,
            Resizer::Tensor dst) {
  sizes.vary_images({src}, {dst}, [&](int spatial, int64_t size) {
    const int64_t input = Resizer::size_of({src, 2 + spatial});
    const int64_t output = Resizer::size_of({dst, 2 + spatial});
    if (const double factor = params.factors[spatial]; factor != 0)
      return static_cast<int64_t>(factor * static_cast<double>(size));
    return output % input == 0 ? output / input * size : sizes.draw(kBatchBits + 1);
  });
}

}  // namespace

fuseprim_status_t fuseprim_resampling_primitive_desc_create(
    fuseprim_primitive_desc_t* desc, const_fuseprim_engine_t engine, fuseprim_resampling_alg_t alg,
    const fuseprim_resampling_params_t* params, const_fuseprim_memory_desc_t src,
    const_fuseprim_memory_desc_t dst, const_fuseprim_primitive_attr_t attr) {
  return create_primitive_desc(
      fuseprim_resampling, desc, engine, attr, FUSEPRIM_ARG_DST, dst,
      [&](Describer& describer) {
        return describe(describer, checked(alg), read_sized(params), {FUSEPRIM_GIVEN(src), *dst, false});
      },
      [&](Resizer& sizes) { resize(sizes, read_sized(params), src, dst); },
      call_of<fuseprim_resampling_primitive_desc_create>(alg, params, src, dst));
}

fuseprim_status_t fuseprim_resampling_backward_primitive_desc_create(
    fuseprim_primitive_desc_t* desc, const_fuseprim_engine_t engine, fuseprim_resampling_alg_t alg,
    const fuseprim_resampling_params_t* params, const_fuseprim_memory_desc_t diff_dst,
    const_fuseprim_memory_desc_t diff_src, const_fuseprim_primitive_attr_t attr) {
  return create_primitive_desc(
      fuseprim_resampling_backward, desc, engine, attr, FUSEPRIM_ARG_DIFF_SRC, diff_src,
      [&](Describer& describer) {
        return describe(describer, checked(alg), read_sized(params),
                        {*diff_src, FUSEPRIM_GIVEN(diff_dst), true});
      },
      [&](Resizer& sizes) { resize(sizes, read_sized(params), diff_src, diff_dst); },
      call_of<fuseprim_resampling_backward_primitive_desc_create>(alg, params, diff_dst, diff_src));
}
