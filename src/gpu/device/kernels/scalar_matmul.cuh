// A quantized or grouped product of any types, groups and strides, which dequantizes as it reads.
#include "kernels/quantized/scalar_product.cuh"
#include "kernels/quantized/tiles.cuh"

FP_KERNEL(parameters) {
  const Loop& loop = parameters.loop;
  __shared__ Line<kConfig.src> rows[kTileRows];
  __shared__ Line<kConfig.weights> columns[kTileColumns];
  follow_previous_kernel(parameters.loop);
  row_groups(parameters).check();
  TileFinder finder;
  for (Index number = blockIdx.x;; number += gridDim.x) {
    const Tile tile = finder.find(number, parameters);
    if (tile.rows == 0) return;
    const int valid_columns = valid_in_run(loop.row_length - tile.first_column, kTileColumns);
    // Lines past the edge repeat the last.
    if (const int line = threadIdx.x; line < kTileRows) {
      rows[line] =
          Line<kConfig.src>::at(tile.in_src(smaller(line, tile.rows - 1), parameters), parameters.src, loop);
    } else if (const int column = line - kTileRows; column < kTileColumns) {
      columns[column] = Line<kConfig.weights>::at(
          tile.in_weights(tile.first_column + smaller(column, valid_columns - 1), loop), parameters.weights,
          loop);
    }
    __syncthreads();
    multiply_tile(
        tile.is_past_ends ? 0 : Index{parameters.k}, parameters,
        [&](int row, Index k) { return rows[row].value(k, parameters.src, loop); },
        [&](int column, Index k) { return columns[column].value(k, parameters.weights, loop); },
        [&](int row, int column, const T(&sums)[kWidth]) {
          if (row >= tile.rows || column >= valid_columns) return;
          const Run run{tile.place(row, tile.first_column + column, loop), 0,
                        valid_in_run(valid_columns - column)};
          finish_run(loop, run, [&](int element) {
            return tile.with_bias(sums[element], run.place.inner() + smaller(element, run.valid - 1), loop);
          });
        });
  }
}
