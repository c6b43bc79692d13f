// Shapes, types and layouts.
#include "harness/generator.hpp"

#include <numeric>

#include "harness/settings.hpp"

namespace fuseprim::test {

Generator::Generator(uint64_t seed, Style style) : Random(seed), style_(style) {
  using enum Palette;
  palette_ =
      is_wild()
          ? pick({Palette::uniform, integers, mixed, mixed, mixed, complex})
          : pick({Palette::uniform, Palette::uniform, Palette::uniform, Palette::uniform, integers, mixed});
  main_type_ = chance(0.75) ? pick({f32, f32, f32, bf16, f16, f64}) : any_type();
  main_type_ = narrowed(main_type_);
  budget_ = is_wild()              ? spread(30, 6000)
            : style == Style::tidy ? spread(500, 30'000)
                                   : spread(100'000, 3'000'000);
  // Most large problems stay near the low end, which keeps the reference quick.
  if (style == Style::large && chance(0.7)) budget_ = std::min(budget_, spread(100'000, 400'000));
  budget_ = std::max<dim>(1, std::min(budget_, max_elements()));
  irregularity_ = is_wild() ? pick({0.2, 0.6, 1.0}) : pick({0.0, 0.0, 0.5});
  ragged_ = is_wild() || chance(style == Style::large ? 0.5 : 0.15);
  aligned_ = chance(is_wild() ? 0.4 : 0.85);
}

dim Generator::size(dim limit) {
  limit = std::max<dim>(limit, 1);
  if (is_wild()) return chance(0.015) ? 0 : spread(1, limit);
  const dim drawn = between((limit + 1) / 2, limit);
  const dim multiple = ragged_ ? 1 : drawn >= 128 ? pick({16, 64}) : drawn >= 16 ? 16 : drawn >= 4 ? 4 : 1;
  return drawn / multiple * multiple;
}

dims Generator::smaller_shape(int min_rank) {
  dims sizes = shape(min_rank);
  while (product_of(sizes) > std::max<dim>(budget() / 16, 8000)) *std::ranges::max_element(sizes) /= 2;
  return sizes;
}

dims Generator::shape(int min_rank) {
  const dim highest = !is_wild() ? 4 : chance(0.15) ? FUSEPRIM_MAX_NDIMS : 5;
  dims sizes(between(std::max(min_rank, is_wild() ? 0 : 1), highest));
  dim room = budget_;
  for (auto left = std::ssize(sizes); left > 0; --left) {
    // Uneven shares of the budget give long and short rows alike.
    const double share = left == 1 ? 1 : std::min(uniform(0.1, is_wild() ? 2.5 : 1.9) / left, 1.0);
    const dim limit = std::llround(std::pow(room, share));
    sizes[left - 1] = is_wild() && chance(0.6) ? std::max<dim>(limit, 1) : size(limit);
    room /= std::max<dim>(sizes[left - 1], 1);
  }
  if (is_wild() && !sizes.empty() && chance(0.5))
    std::swap(sizes.front(), sizes[between(0, std::ssize(sizes) - 1)]);
  return sizes;
}

dims Generator::broadcast_from(const dims& sizes) {
  if (sizes.empty() || chance(0.4)) return sizes;
  dims result = sizes;
  const int kept = mask(static_cast<int>(sizes.size()));
  for (size_t axis = 0; axis < sizes.size(); ++axis) result[axis] = (kept >> axis & 1) != 0 ? sizes[axis] : 1;
  while (!result.empty() && result.front() == 1 && chance(0.5)) result.erase(result.begin());
  return result;
}

std::vector<dims> Generator::broadcast_together(const dims& sizes, int count) {
  std::vector<dims> all(count);
  for (dims& one : all) one = broadcast_from(sizes);
  dims& widest = all[between(0, count - 1)];
  widest.insert(widest.begin(), sizes.size() - widest.size(), 1);
  for (size_t back = 1; back <= sizes.size(); ++back) {
    const dim wanted = sizes[sizes.size() - back];
    const auto has_it = [&](const dims& one) {
      return back <= one.size() && one[one.size() - back] == wanted;
    };
    if (std::ranges::none_of(all, has_it)) widest[sizes.size() - back] = wanted;
  }
  return all;
}

int Generator::mask(int rank) {
  if (rank == 0 || chance(0.2)) return 0;
  if (chance(is_wild() ? 0.3 : 0.8)) return 1 << (chance(0.5) ? rank - 1 : between(0, rank - 1));
  return static_cast<int>(between(0, (1 << rank) - 1));
}

data_type Generator::any_type() { return narrowed(among(f64, c128)); }

data_type Generator::narrowed(data_type type) {
  if (style_ != Style::narrow || is_complex(type) || is_narrow(type) || !chance(0.4)) return type;
  return is_integer(type) ? pick({s4, u4}) : pick({f4_e2m1, f4_e2m1, f4_e2m1, e8m0});
}

data_type Generator::real_type() {
  switch (palette_) {
    case Palette::uniform: return part_of(main_type_);
    case Palette::integers: return narrowed(among(s64, boolean));
    default:
      return chance(0.3) ? part_of(main_type_)
                         : narrowed(chance(0.4) ? among(f32, f16) : among(f32, boolean));
  }
}

data_type Generator::type() {
  if (palette_ == Palette::complex && chance(0.6)) return pick({c64, c64, c64, c128});
  return palette_ == Palette::uniform ? main_type_ : real_type();
}

dims Generator::strides(const dims& sizes) {
  if (!chance(irregularity_)) return row_major(sizes);
  const auto rank = std::ssize(sizes);
  dims order(rank);
  std::iota(order.begin(), order.end(), 0);
  if (chance(0.7)) {
    for (auto axis = rank - 1; axis > 0; --axis) std::swap(order[axis], order[between(0, axis)]);
  }
  const double each = 1.0 / std::max<dim>(rank, 2);
  dims result(rank);
  dim step = is_wild() && chance(0.2) ? between(2, 3) : 1;
  for (auto position = rank - 1; position >= 0; --position) {
    const dim axis = order[position];
    result[axis] = is_wild() && chance(0.5 * each) ? -step : step;
    // The stride of a size-1 dimension means nothing.
    if (sizes[axis] == 1 && chance(0.3)) result[axis] = between(-1000, 1000);
    step *= std::max<dim>(sizes[axis], 1);
    if (chance(each)) step += ragged_ ? between(1, 5) : 16;
  }
  return result;
}

int Generator::shift() { return aligned_ || chance(0.4) ? 0 : pick({1, 1, 2, 3, 4, 8}); }

Tensor Generator::output(const dims& sizes, data_type type) {
  return {.sizes = sizes, .type = type, .strides = strides(sizes), .shift = shift()};
}

Tensor Generator::input(const dims& sizes, data_type type) {
  Tensor tensor = output(sizes, type);
  if (is_wild() && !sizes.empty() && chance(0.25 * irregularity_)) {
    tensor.strides[between(0, tensor.rank() - 1)] = pick({0, 0, 1, 2, -1});
  }
  return tensor;
}

Tensor Generator::operand(const dims& sizes, const Tensor& dst, bool may_be_complex) {
  if (sizes == dst.sizes && (may_be_complex || !is_complex(dst.type)) && chance(0.15)) {
    return {.sizes = sizes, .type = dst.type, .strides = dst.strides, .shift = dst.shift, .is_output = true};
  }
  return input(sizes, may_be_complex ? type() : real_type());
}

Problem Generator::with_modes(Problem problem) {
  if (chance(0.5)) problem.scratchpad = scratchpad_mode::user;
  if (chance(0.15)) problem.math = math_mode::tf32;
  if (chance(is_wild() ? 0.15 : 0.35) && problem.pre_ops.empty()) problem.nan = nan_mode::any;
  if (aligned_ && chance(0.5)) problem.promised_alignment = pick({4, 16, 16, 256});
  problem.passes_addresses = chance(0.3);
  return problem;
}

}  // namespace fuseprim::test
