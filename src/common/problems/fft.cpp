#include "common/problems/fft.hpp"

#include <cmath>

namespace fuseprim::impl {
namespace {

bool is_inner(const View& view, int axis) {
  return std::ranges::none_of(view.strides, [&](int64_t stride) {
    return stride != 0 && std::abs(stride) < std::abs(view.strides[axis]);
  });
}

FftProblem with_axis_last(FftProblem pass) {
  const int axis = pass.axes[0];
  const int64_t length = pass.length();
  const int64_t results = pass.epilogue.dims[axis];
  std::vector<Dims*> strides = pass.epilogue.all_strides();
  // The batch is ordered for dst, unless dst's lines are dense and any order suits it.
  strides.insert(is_inner(pass.epilogue.dst(), axis) ? strides.begin() : strides.end(), &pass.src.strides);
  if (pass.window) strides.push_back(&pass.window->strides);
  for (Dims* tensor : strides) std::rotate(tensor->begin() + axis, tensor->begin() + axis + 1, tensor->end());
  pass.dims.erase(axis);
  pass.dims.push_back(results);
  collapse_outer(pass.dims, strides);
  pass.axes = {pass.dims.size() - 1};
  pass.epilogue.dims = pass.dims;
  pass.dims.back() = length;
  return pass;
}

}  // namespace

Dims FftProblem::spectrum_dims() const {
  Dims halved = dims;
  if (reads_reals() || gives_reals()) halved[axes.back()] = length() / 2 + 1;
  return halved;
}

bool FftProblem::may_stage_in_dst() const {
  const View& dst = epilogue.dst();
  return dst.type == result_type() && std::ranges::none_of(epilogue.inputs, [&](const View& input) {
           return input.strides == dst.strides && size_of(input.type) == size_of(dst.type);
         });
}

Map FftProblem::loading(const View& target) const {
  Map map = Map{src_dims(), target, epilogue.domain}.reading(src);
  if (window) map.append(fuseprim_binary_mul, map.load(*window));
  return map;
}

FftProblem FftProblem::first_part(std::vector<int> first_axes, const View& target) const {
  return {.alg = gives_reals() ? fuseprim_fft_inverse : alg,
          .dims = src_dims(),
          .axes = std::move(first_axes),
          .src = src,
          .window = window,
          .epilogue = {spectrum_dims(), target, epilogue.domain}};
}

FftProblem FftProblem::rest_after(const FftProblem& first) const {
  FftProblem rest{.alg = reads_reals() ? fuseprim_fft_forward : alg,
                  .dims = reads_reals() ? spectrum_dims() : dims,
                  .axes = axes,
                  .src = first.epilogue.dst(),
                  .epilogue = epilogue};
  for (const int axis : first.axes) std::erase(rest.axes, axis);
  return rest;
}

Summary summarize(const FftProblem& problem) {
  Dims axes;
  Dims lengths;
  for (const int axis : problem.axes) {
    axes.push_back(axis);
    lengths.push_back(problem.dims[axis]);
  }
  Summary summary{.multiply_adds = 3 * static_cast<double>(problem.dims.product()) *
                                   std::log2(static_cast<double>(lengths.product()))};
  write(summary.lines, "\n  ", problem.alg, " of ", lengths, " points along the axes ", axes);
  return summary.add(problem.epilogue);
}

std::vector<FftProblem> passes_of(const FftProblem& problem, ScratchpadLayout& scratchpad) {
  if (problem.axes.size() == 1) return {with_axis_last(problem)};
  const View between =
      !problem.gives_reals() && problem.may_stage_in_dst()
          ? problem.epilogue.dst()
          : scratchpad.reserve(problem.spectrum_dims(), type_of(problem.epilogue.domain, true));
  std::vector<FftProblem> passes;
  FftProblem rest = problem;
  while (rest.axes.size() > 1) {
    const FftProblem first = rest.first_part({rest.reads_reals() ? rest.axes.back() : rest.axes[0]}, between);
    passes.push_back(with_axis_last(first));
    rest = rest.rest_after(first);
  }
  passes.push_back(with_axis_last(rest));
  return passes;
}

}  // namespace fuseprim::impl
