#include "cpu/pooling/scatter_kernels.hpp"

namespace fuseprim::impl::cpu {
namespace {

// The windows of one row of outputs, along the layers and the rows.
struct OutputRow {
  int64_t first_position;  // at column 0
  const WindowRun* layers;
  const WindowRun* rows;
  int64_t value_offset;
  int64_t index_offset;
};

std::vector<OutputRow> list_rows(const Slab& slab) {
  const PoolingAxes& axes = *slab.axes;
  const auto each_window = [&](int axis, const auto& visit) {
    for (const WindowRun& run : slab.runs[axis]) {
      for (int64_t step = 0; step < run.outputs; ++step)
        visit(run, run.first_output + step, run.first_input + step * axes[axis].stride);
    }
  };
  std::vector<OutputRow> listed;
  listed.reserve(64);
  each_window(0, [&](const WindowRun& layers, int64_t layer, int64_t first_layer) {
    each_window(1, [&](const WindowRun& rows, int64_t row, int64_t first_row) {
      const auto offset = [&](const Slab::Input& input) {
        return layer * input.strides[0] + row * input.strides[1];
      };
      listed.push_back({(first_layer * axes[1].input + first_row) * axes[2].input, &layers, &rows,
                        offset(slab.values), offset(slab.indices)});
    });
  });
  return listed;
}

// Compares remainders without dividing: a product with the reciprocal keeps them in its fraction.
class Modulus {
 public:
  explicit Modulus(int64_t divisor) : reciprocal_(~uint64_t{0} / divisor + 1) {}

  uint64_t scaled(uint64_t dividend) const { return dividend * reciprocal_; }
  // Above the scaled dividends whose remainder is less than `count`, and below the others.
  uint64_t limit(int64_t count) const { return scaled(count - 1) + Slab::kLargestPlane; }

 private:
  uint64_t reciprocal_;
};

// Each has the tests of the one before it, and more.
enum class Windows : uint8_t { flat, layered, dilated };

template <class T, class Index, Windows kWindows>
class MaxScatter {
 public:
  static void run(const Slab& slab) {
    const MaxScatter scatter(slab);
    const std::vector<OutputRow> rows = list_rows(slab);
    const std::span<const WindowRun> runs = slab.runs[2];
    const int64_t outputs = slab.axes->back().output;  // of a row
    if (slab.lane_stride == 1 && slab.lanes > 1) {
      for (const OutputRow& row : rows) {
        for (const WindowRun& columns : runs) scatter.add_across_lanes(row, columns);
      }
    } else if (slab.lanes >= 4 && std::ssize(rows) * outputs <= kMostListed &&
               scatter.has_even_outputs(rows) &&
               outputs < (std::is_same_v<T, float> && slab.pair_kernel != nullptr
                              ? PairRow::kFewestOutputs
                              : 2 * kLongLine * std::ssize(runs))) {
      scatter.add_listed(rows);
    } else {
      for (int64_t lane = 0; lane < slab.lanes; ++lane) {
        for (const OutputRow& row : rows) {
          for (const WindowRun& columns : runs) scatter.add_along_row(row, columns, lane);
        }
      }
    }
  }

 private:
  static constexpr int64_t kLongLine = 8;
  static constexpr int64_t kMostListed = 4096;

  // Outputs along the columns or the lanes, and the steps between them.
  struct Line {
    const T* values;
    const Index* indices;
    T* sums;
    uint64_t corner;  // the position of the window's first tap
    int64_t count;
  };

  // A window's extent, in the forms that a distance from its corner is compared with.
  struct Box {
    uint64_t positions;
    uint64_t rows;
    uint64_t columns;
  };

  explicit MaxScatter(const Slab& slab)
      : slab_(slab),
        axes_(*slab.axes),
        width_(axes_[2].input),
        area_(axes_[1].input * width_),
        by_width_(width_),
        by_area_(area_),
        is_dense_(slab.has_dense_columns()) {}

  Box box_of(const OutputRow& row, const WindowRun& columns) const {
    return {static_cast<uint64_t>((row.layers->span - 1) * area_ + row.rows->span * width_),
            by_area_.limit(row.rows->span * width_), by_width_.limit(columns.span)};
  }

  Line line_at(const OutputRow& row, const WindowRun& columns, int64_t step, int64_t lane,
               int64_t count) const {
    const auto offset = [&](const Slab::Input& input) {
      return (columns.first_output + step) * input.strides[2] + lane * input.strides[3];
    };
    return {static_cast<const T*>(slab_.values.data) + (row.value_offset + offset(slab_.values)),
            static_cast<const Index*>(slab_.indices.data) + (row.index_offset + offset(slab_.indices)),
            static_cast<T*>(slab_.sums) + lane * slab_.lane_stride,
            static_cast<uint64_t>(row.first_position + columns.first_input + step * axes_[2].stride), count};
  }

  // Whether one stride steps through all the outputs of a lane.
  bool has_even_outputs(const std::vector<OutputRow>& rows) const {
    int64_t outputs = 0;
    for (const WindowRun& columns : slab_.runs[2]) {
      if (columns.first_output != slab_.runs[2][0].first_output + outputs) return false;
      outputs += columns.outputs;
    }
    for (size_t row = 1; row < rows.size(); ++row) {
      if (rows[row].value_offset - rows[row - 1].value_offset != outputs * slab_.values.strides[2] ||
          rows[row].index_offset - rows[row - 1].index_offset != outputs * slab_.indices.strides[2])
        return false;
    }
    return !rows.empty() && outputs > 0;
  }

  // Where runs are short, all lanes share one list of the windows. It has to stay in the first-level cache.
  void add_listed(const std::vector<OutputRow>& rows) const {
    struct Window {
      uint32_t corner;
      uint32_t box;
    };
    thread_local std::vector<Window> kept_windows;
    thread_local std::vector<Box> kept_boxes;
    kept_windows.clear();
    kept_boxes.clear();
    for (const OutputRow& row : rows) {
      for (const WindowRun& columns : slab_.runs[2]) {
        const int64_t corner = row.first_position + columns.first_input;
        for (int64_t step = 0; step < columns.outputs; ++step) {
          kept_windows.push_back({static_cast<uint32_t>(corner + step * axes_[2].stride),
                                  static_cast<uint32_t>(kept_boxes.size())});
        }
        kept_boxes.push_back(box_of(row, columns));
      }
    }
    const std::span<const Window> windows = kept_windows;
    const Box* const boxes = kept_boxes.data();
    const auto add_lanes = [&](auto value_step, auto index_step, auto position_stride) {
      const int64_t origin = -slab_.first_position * position_stride;
      for (int64_t lane = 0; lane < slab_.lanes; ++lane) {
        const Line line = line_at(rows[0], slab_.runs[2][0], 0, lane, std::ssize(windows));
        in_batches(
            line.count, [&](int64_t at) { return line.indices[at * index_step]; },
            [&](int64_t at, int64_t index) {
              if (holds(boxes[windows[at].box], index - uint64_t{windows[at].corner})) [[likely]]
                add(line.sums[origin + index * position_stride], line.values[at * value_step]);
            });
      }
    };
    constexpr std::integral_constant<int64_t, 1> kOne;
    is_dense_ ? add_lanes(kOne, kOne, kOne)
              : add_lanes(slab_.values.strides[2], slab_.indices.strides[2], slab_.position_stride);
  }

  void add_across_lanes(const OutputRow& row, const WindowRun& columns) const {
    const Box box = box_of(row, columns);
    Line line = line_at(row, columns, 0, 0, slab_.lanes);
    const bool has_dense_lanes = slab_.values.strides[3] == 1 && slab_.indices.strides[3] == 1;
    for (int64_t step = 0; step < columns.outputs; ++step) {
      has_dense_lanes ? add_line<3, true>(line, box) : add_line<3, false>(line, box);
      line.values += slab_.values.strides[2];
      line.indices += slab_.indices.strides[2];
      line.corner += axes_[2].stride;
    }
  }

  void add_along_row(const OutputRow& row, const WindowRun& columns, int64_t lane) const {
    const Line line = line_at(row, columns, 0, lane, columns.outputs);
    if (!is_dense_) return add_line<2, false>(line, box_of(row, columns));
    if constexpr (std::is_same_v<T, float>) {
      if (slab_.pair_kernel != nullptr && line.count >= PairRow::kFewestOutputs) {
        for (int64_t layer = 0; layer < row.layers->span; ++layer) {
          const auto corner = static_cast<int64_t>(line.corner) + layer * area_;
          slab_.pair_kernel({line.values, line.indices, line.count,
                             line.sums + (corner - slab_.first_position), corner, row.rows->span, width_});
        }
        return;
      }
    }
    add_line<2, true>(line, box_of(row, columns));
  }

  template <int kAxis, bool kIsDense>
  [[gnu::always_inline]] void add_line(Line line, const Box box) const {
    const int64_t value_step = kIsDense ? 1 : slab_.values.strides[kAxis];
    const int64_t index_step = kIsDense ? 1 : slab_.indices.strides[kAxis];
    const int64_t position_stride = kIsDense && kAxis == 2 ? 1 : slab_.position_stride;
    const int64_t corner_step = kAxis == 2 ? axes_[2].stride : 0;
    const int64_t sums_step = kAxis == 2 ? 0 : 1;
    const int64_t origin = -slab_.first_position * position_stride;
    in_batches(
        line.count, [&](int64_t step) { return line.indices[step * index_step]; },
        [&](int64_t step, int64_t index) {
          if (holds(box, index - line.corner - step * corner_step)) [[likely]]
            add(line.sums[origin + step * sums_step + index * position_stride],
                line.values[step * value_step]);
        });
  }

  // A load may have to wait until the address of each earlier store is known, so several indices go first.
  [[gnu::always_inline]] static void in_batches(int64_t count, const auto& index_at, const auto& use) {
    constexpr int64_t kBatch = 4;
    int64_t at = 0;
    for (; at + kBatch <= count; at += kBatch) {
      const std::array<int64_t, kBatch> indices{index_at(at), index_at(at + 1), index_at(at + 2),
                                                index_at(at + 3)};
#pragma GCC unroll 4
      for (int64_t step = 0; step < kBatch; ++step) use(at + step, indices[step]);
    }
    for (; at < count; ++at) use(at, index_at(at));
  }

  // s64 wraps.
  static void add(T& sum, T value) {
    if constexpr (std::is_integral_v<T>) {
      sum = static_cast<T>(static_cast<uint64_t>(sum) + static_cast<uint64_t>(value));
    } else {
      sum += value;
    }
  }

  bool holds(const Box& box, uint64_t distance) const {
    if (distance >= box.positions || by_width_.scaled(distance) >= box.columns) return false;
    if (kWindows != Windows::flat && by_area_.scaled(distance) >= box.rows) return false;
    return kWindows != Windows::dilated || is_tap(static_cast<int64_t>(distance));
  }

  bool is_tap(int64_t distance) const {
    return distance % width_ % axes_[2].dilation == 0 && distance % area_ / width_ % axes_[1].dilation == 0 &&
           distance / area_ % axes_[0].dilation == 0;
  }

  const Slab& slab_;
  const PoolingAxes& axes_;
  int64_t width_;
  int64_t area_;
  Modulus by_width_;
  Modulus by_area_;
  bool is_dense_;  // along the columns
};

template <class T>
void add_to_window(const PoolingAxes& axes, const OutputRow& row, int64_t columns, T share, T* corner) {
  for (int64_t layer = 0; layer < row.layers->span; layer += axes[0].dilation) {
    for (int64_t line = 0; line < row.rows->span; line += axes[1].dilation) {
      T* const sums = corner + (layer * axes[1].input + line) * axes[2].input;
#pragma GCC unroll 4
      for (int64_t column = 0; column < columns; ++column) sums[column] += share;
    }
  }
}

template <class T>
void scatter_averages(const Slab& slab) {
  const std::vector<OutputRow> rows = list_rows(slab);
  for (int64_t lane = 0; lane < slab.lanes; ++lane) {
    for (const OutputRow& row : rows) {
      const T* const values =
          static_cast<const T*>(slab.values.data) + (row.value_offset + lane * slab.values.strides[3]);
      for (const WindowRun& columns : slab.runs[2]) {
        const auto weight = static_cast<T>(1 / (row.layers->divisor * row.rows->divisor * columns.divisor));
        const int64_t corner =
            lane * slab.lane_stride + row.first_position - slab.first_position + columns.first_input;
        for (int64_t step = 0; step < columns.outputs; ++step) {
          add_to_window(*slab.axes, row, columns.span,
                        weight * values[(columns.first_output + step) * slab.values.strides[2]],
                        static_cast<T*>(slab.sums) + (corner + step * (*slab.axes)[2].stride));
        }
      }
    }
  }
}

template <class T, Windows kWindows>
ScatterKernel max_scatter_of(DataType indices) {
  return indices == fuseprim_s32 ? &MaxScatter<T, int32_t, kWindows>::run
                                 : &MaxScatter<T, int64_t, kWindows>::run;
}

template <class T>
ScatterKernel max_scatter_of(DataType indices, const PoolingAxes& axes) {
  if (std::ranges::any_of(axes, [](const PoolingAxis& axis) { return axis.dilation > 1; }))
    return max_scatter_of<T, Windows::dilated>(indices);
  return axes[0].input == 1 ? max_scatter_of<T, Windows::flat>(indices)
                            : max_scatter_of<T, Windows::layered>(indices);
}

}  // namespace

ScatterKernel max_scatter_kernel(DataType type, DataType indices, const PoolingAxes& axes) {
  if (type == fuseprim_s64) return max_scatter_of<int64_t, Windows::dilated>(indices);
  if (size_of(type) == 2) return max_scatter_of<uint16_t>(indices, axes);
  return type == fuseprim_f32 ? max_scatter_of<float>(indices, axes) : max_scatter_of<double>(indices, axes);
}

ScatterKernel average_scatter_kernel(Domain domain) {
  return domain == Domain::f32 ? &scatter_averages<float> : &scatter_averages<double>;
}

}  // namespace fuseprim::impl::cpu
