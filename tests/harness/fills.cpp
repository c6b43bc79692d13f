#include "harness/fills.hpp"

#include "harness/random.hpp"

namespace fuseprim::test {
namespace {

Real any_integer(Random& random, data_type type) {
  return random.between(static_cast<int64_t>(lowest(type)), static_cast<int64_t>(largest(type)));
}

Real small_integer(Random& random, const Tensor& tensor) {
  if (tensor.type == boolean) return random.between(0, 1);
  if (tensor.type == e8m0) return random.pick({1, 1, 2, 4});
  const bool is_unsigned = lowest(tensor.type) == 0;
  if (tensor.multiplied)
    return (is_unsigned ? 1 : random.sign()) * (random.chance(3.0 / tensor.combined) ? 2 : 1);
  // An occasional outlier gives a long row one extreme, at any position.
  const int limit = tensor.combined > 16 && random.chance(2.0 / tensor.combined) ? 8 : 3;
  return random.between(is_unsigned ? 0 : -limit, limit);
}

Real dense_value(Random& random, const Tensor& tensor) {
  if (tensor.multiplied) {
    if (is_integer(tensor.type) || is_narrow(tensor.type)) return small_integer(random, tensor);
    return random.sign() * (1 + random.uniform(-0.5, 0.5) / std::sqrt(tensor.combined));
  }
  switch (tensor.type) {
    case boolean: return random.between(0, 1);
    case s4:
    case u4:
    case s8:
    case u8: return any_integer(random, tensor.type);
    case f4_e2m1: return random.sign() * random.pick({0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0});
    case e8m0: return std::exp2(random.between(-4, 2));
    case s32:
    case s64: {
      const int64_t width = random.chance(0.75) ? 8 : random.between(9, 8 * size_of(tensor.type));
      return static_cast<int64_t>(random.bits()) >> (64 - width);
    }
    default: return random.uniform(-3, 3) / (random.chance(0.25) ? 7 : 1.1);
  }
}

Real special_value(Random& random, const Tensor& tensor) {
  // Rare enough that most sums stay finite.
  if (!random.chance(0.4 / tensor.combined)) return dense_value(random, tensor);
  // Its infinity and its zero would be the ends of the range, where sums overflow.
  if (tensor.type == e8m0 && tensor.combined > 1) return kNaN;
  const Real sign = random.sign();
  if (tensor.combined > 1 || random.chance(0.5)) return sign * random.pick({kNaN, kInfinity, 0.0});
  const data_type type = part_of(tensor.type);
  return sign * random.pick<Real>({largest(type), smallest_normal(type), 1e-20, 0.5, 1, 1.5, 2.5, 20, 89, 104,
                                   127.5, 255.5, 464, 65520, 0x1p24 + 1, 0x1p31, 0x1p63, 1e20});
}

Real draw(Random& random, int id, const Tensor& tensor, Fill fill) {
  const bool exact = fill == Fill::small_integers;
  if (id == arg::output_scales || (id & arg::scales(0)) != 0) {
    const Real scale = exact ? random.pick({-2.0, -1.0, 0.25, 0.5, 1.0, 2.0, 3.0})
                             : random.uniform(0.05, 2) * (random.chance(0.2) ? -1 : 1);
    return tensor.type == e8m0 ? std::abs(scale) : scale;
  }
  if ((id & arg::zero_point(0)) != 0) {
    if (exact) return random.between(-3, 3);
    if (!is_integer(tensor.type)) return random.uniform(-8, 16);
    return tensor.type == s32 ? random.between(-128, 255) : any_integer(random, tensor.type);
  }
  if (exact) return small_integer(random, tensor);
  return fill == Fill::dense ? dense_value(random, tensor) : special_value(random, tensor);
}

}  // namespace

const char* name_of(Fill fill) {
  return std::array{"small integers", "dense random values", "special values"}[static_cast<int>(fill)];
}

Buffers filled_buffers(const Problem& problem, Fill fill, uint64_t seed) {
  Random random(seed);
  Buffers buffers;
  for (const auto& argument : problem.arguments()) {
    const int id = argument.first;
    const Tensor& tensor = argument.second;
    if (tensor.is_output) continue;
    Buffer& buffer = buffers.emplace(id, tensor).first->second;
    if (!tensor.values.empty() && !problem.computes(id)) {
      size_t position = 0;
      buffer.generate([&] { return tensor.values[position++ % tensor.values.size()]; });
    } else if (problem.receives_t(id) ? problem.reads_output() : !problem.writes(id)) {
      buffer.generate([&] { return draw(random, id, tensor, fill); });
    }
  }
  if (problem.operation.adjust_inputs) problem.operation.adjust_inputs(problem, buffers);
  return buffers;
}

}  // namespace fuseprim::test
