#include <numeric>

#include "common/primitives/scan.hpp"
#include "harness/random_tests.hpp"

namespace fuseprim::test {
namespace {

// The position in src of the value at an index of dst.
auto positions_of_best(const Inputs& inputs, int axis, bool smallest) {
  const Buffer& src = inputs.buffer(arg::src);
  return along_lines(axis, size_along(src.tensor(), axis), [=, &src](const Line& line) {
    std::vector<Real> values;
    for (const dims& index : line) values.push_back(src.at(index));
    const auto is_below = [&](dim one, dim other) {
      return !std::isnan(values[one]) && (std::isnan(values[other]) || values[one] < values[other]);
    };
    dims order(line.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(
        order, [&](dim one, dim other) { return smallest ? is_below(one, other) : is_below(other, one); });
    return order;
  });
}

}  // namespace

Problem top_k_problem(int axis, top_k_params params, const Tensor& src, const Tensor& dst,
                      const std::optional<Tensor>& indices) {
  const auto describe = [=](const engine& on, const Problem& problem, const primitive_attr& attr) {
    return primitive_desc::top_k(on, axis, params, problem.desc(arg::src), problem.desc(arg::dst),
                                 problem.desc_if_given(arg::indices), attr);
  };
  const auto values = [=](const Inputs& inputs) -> Reference {
    return [axis, position = positions_of_best(inputs, axis, params.smallest),
            x = inputs.operand(arg::src)](dims index) {
      const dim found = position(index);
      index[axis < 0 ? axis + index.size() : axis] = found;
      return x(index);
    };
  };
  Problem problem{{describe, values}, {{arg::src, src}, {arg::dst, dst}}};
  // Special values are then so rare that they do not fill dst.
  problem.tensors[arg::src].combined = std::max<dim>(size_along(src, axis) / 8, 1);
  if (!indices) return problem;
  problem.tensors[arg::indices] = *indices;
  problem.operation.side_outputs[arg::indices] = [=](const Inputs& inputs) -> Reference {
    return [position = positions_of_best(inputs, axis, params.smallest)](const dims& index) {
      return Number{.real = Range::of(position(index)), .copied = true};
    };
  };
  return problem;
}

namespace {

Problem random_top_k(Generator& draw) {
  const Tensor src = draw.input(draw.shape(1), draw.real_type());
  const auto longest = static_cast<int>(std::ranges::max_element(src.sizes) - src.sizes.begin());
  const int axis = draw.chance(0.6) ? longest : static_cast<int>(draw.between(-src.rank(), src.rank() - 1));
  dims sizes = src.sizes;
  dim& k = sizes[axis < 0 ? axis + src.rank() : axis];
  if (draw.chance(0.8)) k = std::min(k, draw.chance(0.02) ? 0 : draw.spread(1, std::max<dim>(k, 1)));
  std::optional<Tensor> indices;
  if (draw.chance(0.9)) indices = draw.output(sizes, draw.pick({s64, s64, s32}));
  return draw.with_attributes(top_k_problem(axis, {draw.chance(0.4)}, src, draw.output(sizes), indices),
                              false);
}

const bool kRegistered = add_random_tests({{"top_k", primitive_kind::top_k, random_top_k, 2}});

}  // namespace
}  // namespace fuseprim::test
