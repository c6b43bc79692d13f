// The weights' gradient of a grouped product, of any types and strides. With no src it is the bias's.
#include "kernels/quantized/row_groups.cuh"
#include "kernels/quantized/scalar_product.cuh"

FP_KERNEL(parameters) {
  const Loop& loop = parameters.loop;
  const RowGroups<kConfig.groups> groups{loop, parameters.groups};
  Place corner = Place::of(static_cast<Index>(blockIdx.x), loop.dims);
  corner.at[1] *= kConfig.tile_rows;
  corner.inner() *= kConfig.tile_columns;
  const int rows = valid_in_run(parameters.rows - corner.at[1], kConfig.tile_rows);
  const int columns = valid_in_run(loop.row_length - corner.inner(), kConfig.tile_columns);
  follow_previous_kernel(parameters.loop);
  groups.check();
  const Index start = groups.ends().start_of(corner.at[0]);
  multiply_tile(
      larger<Index>(groups.ends().start_of(corner.at[0] + 1) - start, 0), parameters,
      [&](int row, Index k) {
        if constexpr (!kConfig.src) return T{1};
        return to<T>(
            loop.address<kConfig.src>(corner)[smaller(row, rows - 1) * loop.strides[kConfig.src.number][1] +
                                              groups.src_row(start + k) * parameters.src_row_stride]);
      },
      [&](int column, Index k) {
        return to<T>(loop.address<kConfig.diff_dst>(
            corner)[smaller(column, columns - 1) * loop.strides[kConfig.diff_dst.number][2] +
                    (start + k) * parameters.diff_dst_row_stride]);
      },
      [&](int row, int column, const T(&sums)[kWidth]) {
        if (row >= rows || column >= columns) return;
        Run run{corner, 0, valid_in_run(columns - column)};
        run.place.at[1] += row;
        run.place.inner() += column;
        finish_run(loop, run, [&](int element) { return sums[element]; });
      });
}
