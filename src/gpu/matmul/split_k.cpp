#include "gpu/matmul/split_k.hpp"

#include <numeric>

#include "gpu/matmul/cost.hpp"
#include "gpu/reduction/reduction.hpp"

namespace fuseprim::impl::gpu {
namespace {

Lines lines_of(const View& operand, int k_from_end) {
  Lines lines{.view = operand};
  lines.k_stride = std::exchange(lines.view.strides.from_end(k_from_end), 0);
  return lines;
}

// Makes more lines of an axis, if it goes on where the present ones end and the other operand ignores it.
bool extend(Lines& lines, const Lines& other, int axis, int64_t size) {
  const int64_t stride = lines.view.strides[axis];
  if (other.view.strides[axis] != 0 || (lines.count > 1 && stride != lines.count * lines.stride))
    return false;
  if (lines.count == 1) lines.stride = stride;
  lines.count *= size;
  return true;
}

}  // namespace

SplitK::SplitK(const MatmulProblem& problem)
    : k(problem.k),
      narrow(lines_of(problem.src, 0)),
      wide(lines_of(problem.weights, 1)),
      accumulator(problem.accumulator()),
      epilogue(problem.epilogue) {
  // What a step along each axis adds to the number of the row, of the column, or of the matrix.
  const Dims& dims = epilogue.dims;
  Dims row_steps = Dims::filled(dims.size(), 0);
  Dims column_steps = row_steps;
  Dims order = row_steps;
  for (int axis = dims.size() - 1; axis >= 0; --axis) {
    if (dims[axis] == 1) continue;
    if (axis != dims.size() - 1 && extend(narrow, wide, axis, dims[axis])) {
      row_steps[axis] = narrow.count / dims[axis];
    } else if (extend(wide, narrow, axis, dims[axis])) {
      column_steps[axis] = wide.count / dims[axis];
    } else {
      order[axis] = std::exchange(batch, batch * dims[axis]);
      for (Lines* operand : {&narrow, &wide})
        operand->batch_step = std::gcd(operand->batch_step, operand->view.strides[axis]);
    }
  }
  is_transposed = narrow.count > wide.count;
  if (is_transposed) {
    std::swap(narrow, wide);
    std::swap(row_steps, column_steps);
  }
  for (int axis = 0; axis < dims.size(); ++axis)
    order[axis] = (order[axis] * narrow.count + row_steps[axis]) * wide.count + column_steps[axis];
  std::vector<Dims*> strides = epilogue.all_strides();
  strides.insert(strides.begin(), {&order, &narrow.view.strides, &wide.view.strides});
  collapse(epilogue.dims, strides);
  if (problem.up) up.emplace(*problem.up).strides = wide.view.strides;
}

Piece SplitK::piece_of(const Lines& operand, Piece most) const {
  const int aligned =
      std::max<int>(alignment_of(operand.view.type), std::gcd(kVectorBytes, operand.view.offset)) /
      operand.element_bytes();
  const auto dividing = [&](int limit, int64_t size, int64_t other_stride) {
    return static_cast<int>(
        std::gcd(std::gcd(std::gcd(aligned, limit), operand.batch_step), std::gcd(size, other_stride)));
  };
  if (operand.k_stride == 1) return {1, dividing(most.depth, k, operand.stride)};
  return {operand.stride == 1 ? dividing(most.lines, operand.count, operand.k_stride) : 1, 1};
}

double SplitK::finishing_time(const DeviceFacts& device, int64_t splits) const {
  // A multiprocessor takes about a cycle for each result that goes through shared memory.
  const double results = static_cast<double>(epilogue.dims.product()) * static_cast<double>(splits);
  const double storing = results / device.multiprocessors / device.cycles_per_us;
  // The second launch overlaps the first in part.
  return splits == 1 ? storing : 0.7 * kLaunchTime + memory_time(device, 2 * results * size_of(accumulator));
}

template <class Own>
void SplitK::add(Plan& plan, const SplitKContract<Own>& contract, const Own& own,
                 const Tiling& tiling) const {
  Map loop = epilogue;
  if (tiling.splits > 1) {
    const Dims parts = joined({tiling.splits}, epilogue.dims);
    loop = Map(parts, plan.scratchpad().reserve(parts, accumulator));
  }
  KernelBuilder kernel(plan, loop);
  kernel.access_by_rows(1);
  kernel.count_up_to(k);
  for (const Lines* operand : {&narrow, &wide})
    kernel.count_up_to(reach_of(epilogue.dims, operand->view.strides) + k * std::abs(operand->k_stride));

  const matmul::SplitKConfig config{
      .narrow = kernel.add_tensor(narrow.view),
      .wide = kernel.add_tensor(wide.view),
      .up = kernel.add_tensor(up),
      .accumulator = id_of(accumulator),
      .tile_rows = tiling.rows,
      .tile_columns = tiling.columns,
      .slices = tiling.slices,
      .stores_by_column = tiling.splits == 1 && std::abs(epilogue.dst().strides.back()) > 1};
  const Dims grid{tiling.splits, batch, ceil_div(wide.count, tiling.columns),
                  ceil_div(narrow.count, tiling.rows)};
  kernel.launch(contract, {config, own},
                {.grid = grid,
                 .k = k,
                 .narrow = {narrow.count, narrow.stride, narrow.k_stride},
                 .wide = {wide.count, wide.stride, wide.k_stride}},
                {grid.product(), tiling.threads, tiling.resident_blocks},
                text("tiles of ", tiling.rows, " x ", tiling.columns, ", K in ", tiling.slices, " slices x ",
                     tiling.splits, " blocks"));
  if (tiling.splits == 1) return;

  View partial_sums = loop.dst();
  partial_sums.strides.erase(0);
  add_final_reduction(plan, {.alg = fuseprim_reduction_sum,
                             .src = partial_sums,
                             .reduced_dims = {tiling.splits},
                             .reduced_strides = {epilogue.dims.product()},
                             .epilogue = epilogue});
}

template void SplitK::add(Plan&, const SplitKContract<matmul::SkinnyConfig>&, const matmul::SkinnyConfig&,
                          const Tiling&) const;
template void SplitK::add(Plan&, const SplitKContract<matmul::TallConfig>&, const matmul::TallConfig&,
                          const Tiling&) const;

}  // namespace fuseprim::impl::gpu
