#include "common/primitives/primitives.hpp"
#include "harness/random_tests.hpp"

namespace fuseprim::test {
namespace {

// Where in src an index outside it leads.
dim repeated(pad_alg alg, dim index, dim size) {
  const dim edge = alg == pad_alg::symmetric ? 1 : 0;
  if (alg == pad_alg::edge) return std::clamp<dim>(index, 0, size - 1);
  if (alg == pad_alg::wrap) return (index + size) % size;
  return index < 0 ? -index - edge : 2 * (size - 1) - index + edge;
}

}  // namespace

Problem pad_problem(pad_alg alg, double value, const dims& begin, const Tensor& src, const Tensor& dst) {
  const auto describe = [=](const engine& on, const Problem& problem, const primitive_attr& attr) {
    return primitive_desc::pad(on, alg, value, {begin}, problem.desc(arg::src), problem.desc(arg::dst), attr);
  };
  const auto reference = [=](const Inputs& inputs) -> Reference {
    return [=, load = inputs.operand(arg::src), filler = inputs.arithmetic.constant(value)](dims index) {
      for (size_t axis = 0; axis < index.size(); ++axis) {
        index[axis] -= begin[axis];
        if (index[axis] >= 0 && index[axis] < src.sizes[axis]) continue;
        if (alg == pad_alg::constant) return Number{filler, Range::of(0), is_complex(src.type)};
        index[axis] = repeated(alg, index[axis], src.sizes[axis]);
      }
      return load(index);
    };
  };
  return {{describe, reference, is_whole(value)}, {{arg::src, src}, {arg::dst, dst}}};
}

namespace {

Problem random_pad(Generator& draw) {
  const dims shape = draw.shape();
  const Tensor src = draw.input(shape, draw.type());
  const pad_alg alg =
      product_of(shape) == 0 || draw.chance(0.3) ? pad_alg::constant : draw.pick(kAll<pad_alg>);
  dims begin(shape.size());
  dims sizes = shape;
  for (dim left = std::min<dim>(src.rank(), draw.between(1, 3)); left > 0; --left) {
    const dim axis = draw.between(0, src.rank() - 1);
    const dim size = shape[axis];
    const dim most = std::min<dim>(alg == pad_alg::reflect ? size - 1 : alg <= pad_alg::edge ? 5 : size, 9);
    begin[axis] = draw.between(draw.chance(0.2) ? -size / 2 : 0, most);
    sizes[axis] = begin[axis] + size + draw.between(draw.chance(0.2) ? -size / 2 : 0, most);
  }
  const Tensor dst = draw.output(sizes);
  const double value = alg == pad_alg::constant && !is_integer(src.type) ? draw.scalar() : draw.between(0, 3);
  return draw.with_attributes(pad_problem(alg, value, begin, src, dst), is_complex(src.type));
}

const bool kRegistered = add_random_tests({{"pad", primitive_kind::pad, random_pad, 1}});

}  // namespace
}  // namespace fuseprim::test
