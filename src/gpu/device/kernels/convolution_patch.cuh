// A convolution over few channels, on tensor cores. A block keeps the weights of kColumns lines in shared
// memory, and beside them the patch of data under one tile of pixels after another. Positions in the patch
// are a pitch of channels apart, so a row of a window is a stretch of words, which threads read straight into
// their fragments. The depth is counted in quads of words, one word for each of four neighbouring threads.
#include "kernels/convolution/geometry.cuh"
#include "mma/warp.cuh"
#include "ptx/registers.cuh"

using DataOperand = TypeOf<kConfig.data_operand>;
using OtherOperand = TypeOf<kConfig.other_operand>;
constexpr int kColumns = kConfig.columns;
constexpr int kWarps = kThreads / 32;
constexpr int kPerWord = 4 / sizeof(DataOperand);
constexpr int kWindowRow = kConfig.kernel_x * kConfig.pitch;
constexpr int kQuads = kConfig.kernel_z * kConfig.kernel_y * kConfig.row_quads;
constexpr int kSteps = (kQuads + 1) / 2;
constexpr int kPixelWords = kConfig.stride_x * kConfig.pitch / kPerWord;
constexpr int kPatchWidth = (kConfig.tile_width - 1) * kConfig.stride_x + kConfig.kernel_x;
constexpr int kPatchHeight =
    (kConfig.tile_height - 1) * kConfig.stride_y + kConfig.kernel_y;  // of each plane
constexpr int kRunsAcross = kColumns / 4 / kWidth;

// Each thread's fragments of 16 columns. The lines are ordered so that the two columns in each 8 whose
// results a thread gets join up into runs.
struct Weights {
  using Fragments = Packed<OtherOperand, 4 * kPerWord>;
  alignas(16) Fragments at[kSteps][kColumns / 16][32];

  static int line_of(int column) {
    const int within = column % (4 * kWidth);
    return column - within + within % 8 / 2 * kWidth + within / 8 * 2 + within % 2;
  }

  void load(const Other* weights, const Parameters& parameters, Index first_line) {
    const Count* strides = parameters.geometry.other_strides;
    const int lane = threadIdx.x % 32;
#pragma unroll 1
    for (int across = threadIdx.x / 32; across < kColumns / 16; across += kWarps) {
#pragma unroll
      for (int step = 0; step < kSteps; ++step) {
        Fragments fragments{};
#pragma unroll
        for (int index = 0; index < 4 * kPerWord; ++index) {
          const int word = index / kPerWord;
          const int quad = 2 * step + word % 2;
          const Index line = first_line + line_of(16 * across + 8 * (word / 2) + lane / 4);
          const int in_row = (quad % kConfig.row_quads * 4 + lane % 4) * kPerWord + index % kPerWord;
          const Offset offset = times(line, strides[kOuter]) +
                                times(quad / kConfig.row_quads / kConfig.kernel_y, strides[kSpatial]) +
                                times(quad / kConfig.row_quads % kConfig.kernel_y, strides[kY]) +
                                times(in_row / kConfig.pitch, strides[kX]) +
                                times(in_row % kConfig.pitch, strides[kInner]);
          Other value{};
          if (quad < kQuads && in_row < kWindowRow && in_row % kConfig.pitch < kConfig.channels &&
              line < parameters.loop.row_length) {
            value = weights[static_cast<Index>(offset)];
          }
          fragments.insert(index, to<OtherOperand>(value));
        }
#pragma unroll
        for (u32& word : fragments.words) word = as_multiplied<OtherOperand>(word);
        at[step][across][lane] = fragments;
      }
    }
  }
};

// A thread walks down columns of the patch, with many loads on their way at once.
inline void load_patch(u32* patch, const Data* data, const Parameters& parameters, const Place& corner) {
  constexpr int kPlaneColumns = kPatchWidth * kConfig.pitch;
  constexpr int kAllColumns = kConfig.kernel_z * kPlaneColumns;
  constexpr int kTurns = (kPatchHeight + 23) / 24;
  constexpr int kRowsAtOnce = (kPatchHeight + kTurns - 1) / kTurns;
  constexpr int kColumnsAtOnce = kAllColumns > kThreads ? 24 / kRowsAtOnce : 1;
  const Geometry& geometry = parameters.geometry;
  const Offset front = kConfig.first_axis == 0 ? Window::of(geometry.axes[0], corner.at[kSpatial]).start : 0;
  const Offset top = Window::of(geometry.axes[1], corner.at[kY]).start;
  const Offset left = Window::of(geometry.axes[2], corner.at[kX]).start;
#pragma unroll 1
  for (int first_column = threadIdx.x; first_column < kAllColumns;
       first_column += kColumnsAtOnce * kThreads) {
#pragma unroll 1
    for (int first_row = 0; first_row < kPatchHeight; first_row += kRowsAtOnce) {
      Data values[kColumnsAtOnce][kRowsAtOnce] = {};
#pragma unroll
      for (int index = 0; index < kColumnsAtOnce; ++index) {
        const int column = first_column + index * kThreads;
        const Offset z = front + (kConfig.kernel_z > 1 ? column / kPlaneColumns : 0);
        const Offset x = left + (kConfig.kernel_z > 1 ? column % kPlaneColumns : column) / kConfig.pitch;
        const bool exists = column < kAllColumns && column % kConfig.pitch < kConfig.channels &&
                            z < static_cast<Offset>(geometry.axes[0].data_size) &&
                            x < static_cast<Offset>(geometry.axes[2].data_size);
        const Offset height =
            exists ? clamp<Index>(static_cast<Index>(top) + kPatchHeight, 0, geometry.axes[1].data_size) : 0;
        const Offset offset = times(corner.at[kOuter], geometry.data_strides[kOuter]) +
                              times(z, geometry.data_strides[kSpatial]) +
                              times(x, geometry.data_strides[kX]) +
                              times(column % kConfig.pitch, geometry.data_strides[kInner]);
#pragma unroll
        for (int row = 0; row < kRowsAtOnce; ++row) {
          const Offset y = top + first_row + row;
          if (y < height)
            values[index][row] = data[static_cast<Index>(offset + times(y, geometry.data_strides[kY]))];
        }
      }
#pragma unroll
      for (int index = 0; index < kColumnsAtOnce; ++index) {
        const int column = first_column + index * kThreads;
        const int plane = kConfig.kernel_z > 1 ? column / kPlaneColumns : 0;
        u32* words = patch + (plane * kPatchHeight + first_row) * kConfig.row_words;
#pragma unroll
        for (int row = 0; row < kRowsAtOnce; ++row) {
          if (column < kAllColumns && first_row + row < kPatchHeight)
            reinterpret_cast<DataOperand*>(words + row * kConfig.row_words)[column - plane * kPlaneColumns] =
                to<DataOperand>(values[index][row]);
        }
      }
    }
  }
}

// Of a warp's pixels from `first` on, which are counted row by row through the tile.
struct WarpTile {
  int first;
  AccumulatorTile<Result, kConfig.warp_rows / 16, kColumns> accumulator = {};

  // Both sizes are powers of two, so the parts of a pixel's number never carry into each other.
  static int words_before(int pixel) {
    return pixel / kConfig.tile_width * kConfig.stride_y * kConfig.row_words +
           pixel % kConfig.tile_width * kPixelWords;
  }

  void multiply(const u32* patch, const Weights& weights) {
    const int lane = threadIdx.x % 32;
    const u32* window = patch + words_before(first) + lane / 4 * kPixelWords + lane % 4;
    // A row's last quad reaches past the window, where an infinity would turn its weight of 0 into a NaN.
    const int inside = kWindowRow - (4 * (kConfig.row_quads - 1) + lane % 4) * kPerWord;
    const u32 last_mask = inside >= kPerWord ? ~0U : inside <= 0 ? 0 : (1U << inside * (32 / kPerWord)) - 1;
#pragma unroll
    for (int step = 0; step < kSteps; ++step) {
      const auto load_pixels = [&](u32(&words)[4], int band) {
#pragma unroll
        for (int index = 0; index < 4; ++index) {
          const int quad = 2 * step + index / 2;
          words[index] = 0;
          if (quad == kQuads) continue;
          const int row = quad / kConfig.row_quads;
          const u32 word =
              window[words_before(band * 16 + index % 2 * 8) +
                     (row / kConfig.kernel_y * kPatchHeight + row % kConfig.kernel_y) * kConfig.row_words +
                     quad % kConfig.row_quads * 4];
          words[index] = as_multiplied<DataOperand>(
              quad % kConfig.row_quads == kConfig.row_quads - 1 ? word & last_mask : word);
        }
      };
      warp_multiply<DataOperand, OtherOperand>(accumulator, load_pixels, [&](u32(&words)[4], int square) {
        const auto fragments = Weights::Fragments::load_whole(
            reinterpret_cast<const OtherOperand*>(&weights.at[step][square][lane]));
#pragma unroll
        for (int index = 0; index < 4; ++index) words[index] = fragments.words[index];
      });
    }
  }

  static Run run_across(const Loop& loop, Place place, int across) {
    place.inner() += (4 * across + threadIdx.x % 4) * kWidth;
    return {place, 0, kConfig.whole_runs ? kWidth : valid_in_run(loop.row_length - place.inner())};
  }
  static bool is_inside(const Loop& loop, const Run& run) { return run.place.inner() < loop.row_length; }

  void finish(const Parameters& parameters, const Place& corner, const Inputs (&kept)[kRunsAcross]) const {
    const Loop& loop = parameters.loop;
#pragma unroll
    for (int eighth = 0; eighth < kConfig.warp_rows / 8; ++eighth) {
      Place place = corner;
      place.at[kY] += first / kConfig.tile_width + 8 * eighth / kConfig.tile_width;
      place.at[kX] += first % kConfig.tile_width + 8 * eighth % kConfig.tile_width + threadIdx.x % 32 / 4;
      const bool exists = place.at[kY] < parameters.geometry.axes[1].pixels &&
                          place.at[kX] < parameters.geometry.axes[2].pixels;
      Inputs inputs[kRunsAcross];
#pragma unroll
      for (int across = 0; across < kRunsAcross; ++across) {
        const Run run = run_across(loop, place, across);
        inputs[across] = kept[across];
        if (exists && is_inside(loop, run)) inputs[across].load<Which::changing>(loop, run);
      }
#pragma unroll
      for (int across = 0; across < kRunsAcross; ++across) {
        const Run run = run_across(loop, place, across);
        const Outputs outputs = compute_run(loop, inputs[across], [&](int element) {
          return accumulator(eighth, across * kWidth + element);
        });
        if (exists && is_inside(loop, run)) outputs.store(loop, run);
      }
    }
  }
};

FP_KERNEL(parameters) {
  Weights& weights = *reinterpret_cast<Weights*>(dynamic_shared_memory<kSharedBytes>());
  u32* patch = reinterpret_cast<u32*>(&weights + 1);
  Index tile = blockIdx.x;
  Place corner{};
  corner.inner() = take_remainder(tile, parameters.tiles_across) * kColumns;

  follow_previous_kernel(parameters.loop);
  Inputs kept[kRunsAcross] = {};
#pragma unroll
  for (int across = 0; across < kRunsAcross; ++across) {
    const Run run = WarpTile::run_across(parameters.loop, corner, across);
    if (WarpTile::is_inside(parameters.loop, run)) kept[across].load<Which::repeating>(parameters.loop, run);
  }
  weights.load(parameters.loop.address<kConfig.other>(), parameters, corner.inner());
#pragma unroll 1
  for (; tile < parameters.tiles; tile += parameters.tile_step) {
    const auto in_grid = Coordinates<4>::of(tile, parameters.grid);
    corner.at[kOuter] = in_grid.at[0];
    corner.at[kSpatial] = kConfig.first_axis == 0 ? in_grid.at[1] : 0;
    corner.at[kY] = in_grid.at[2] * kConfig.tile_height;
    corner.at[kX] = in_grid.at[3] * kConfig.tile_width;
    load_patch(patch, parameters.loop.address<kConfig.data>(), parameters, corner);
    __syncthreads();
#pragma unroll 1
    for (int first = threadIdx.x / 32 * kConfig.warp_rows; first < kConfig.tile_height * kConfig.tile_width;
         first += kWarps * kConfig.warp_rows) {
      // Otherwise the compiler for sm_100 reads all the weights ahead of this loop, and spills them.
      forget_loaded_values();
      WarpTile warp{first};
      warp.multiply(patch, weights);
      warp.finish(parameters, corner, kept);
    }
    __syncthreads();
  }
}
