#pragma once

#include "base/contract.hpp"

namespace fuseprim::impl::gpu::convolution {

// The dimensions of every tensor, in the terms of gpu/convolution/implicit_gemm.hpp. Three are spatial.
enum : int { kGroup, kOuter, kSpatial, kY, kX, kInner };

enum class Pass : int {
  forward,     // pixel p and tap k meet position p * stride + k * dilation - padding
  transposed,  // they meet position (p + padding - k * dilation) / stride, if that is whole
  weights,     // as forward
};

struct GemmConfig {
  Tensor data, other, data_zero_point, other_zero_point;
  TypeId accumulator;
  Pass pass;
  int first_axis;  // 1 if the outermost spatial axis can be ignored
};
struct Axis {
  Count data_size, pixels, kernel, dilation, padding;
  Count tap_period;  // from one tap that a pixel meets to the next, in the kernel
  Count tap_step;    // and in the data
  Divisor stride;
  Divisor positions;  // the pixels of one phase
  Divisor taps[2];    // the most that a pixel meets, and one fewer
};
struct Geometry {
  Axis axes[3];
  Count channels;
  List<Count, 6> data_strides, other_strides;
};
// For the kernels that are unrolled over a window.
struct WindowShape {
  int kernel_y, kernel_x, stride_y, stride_x;
};

inline constexpr int kTilePadding = 8;  // of a finished tile's rows in shared memory, which spreads banks

struct TileConfig {
  int tile_rows, tile_columns;
  int piece;  // channels that are read together
  Flag stores_by_row;
  int row_lanes, rows_at_once;
};
struct TileArguments {
  Geometry geometry;
  List<Divisor, 7> grid;  // splits for split-K, groups, tiles down, three phases, tiles across
  Divisor pieces;         // of one tap
  Count pixels;           // of one phase
  Count lines;
  Count depth_per_split, split_stride;
};

inline constexpr int kGeneralSide = 16;  // of the square of threads, and of a step along the depth

struct GeneralConfig {
  Flag data_along_depth, other_along_depth;
};
FP_CONTRACT(convolution, convolution_general, Joined<GemmConfig, TileConfig, GeneralConfig>, TileArguments);

inline constexpr int kLineBytes = 128;
inline constexpr int kPanelSide = 64;

struct MmaConfig {
  int warp_rows, warp_columns, stages;
  Flag data_stays_in_l1, whole_pieces;
};
FP_CONTRACT(convolution, convolution_mma, Joined<GemmConfig, TileConfig, MmaConfig>, TileArguments);

struct GroupsConfig {
  Flag other_has_vectors, channels_first, has_one_channel;
};
struct GroupsArguments {
  Geometry geometry;
  Count threads;
};

struct DirectConfig {
  int pixels, lines;  // of a thread
};
struct DirectArguments {
  Count lines;
  Count pixel_spacing, window_spacing;  // between a thread's pixels, and between what they meet of the data
};
FP_CONTRACT(convolution, convolution_direct, Joined<GemmConfig, GroupsConfig, DirectConfig>,
            Joined<GroupsArguments, DirectArguments>);

struct SlidingConfig {
  int taps, stride;   // along x
  int lanes, pixels;  // a segment's threads, and each one's share
  int finished_at_once;

  constexpr int segment() const { return lanes * pixels; }
  constexpr int span() const { return (segment() - 1) * stride + taps; }
  // In shared memory. With these, the segments of one warp start in different banks.
  constexpr int data_pitch() const { return (span() + 31) / 32 * 32 + (lanes < 32 ? segment() % 32 : 4); }
  constexpr int weights_pitch() const { return (taps + 7) / 8 * 8 + 4; }
};
FP_CONTRACT(convolution, convolution_sliding, Joined<GemmConfig, GroupsConfig, SlidingConfig>,
            GroupsArguments);

FP_CONTRACT(convolution, convolution_col2im, GemmConfig, GroupsArguments);

struct StripConfig {
  int columns;
  int channels;        // summed ones; with several, a run is one group
  Flag reads_vectors;  // of the data, along the groups or those channels
};
struct StripArguments {
  Count strip_rows;
  Count parts;  // of the weights' gradient
  Count strips;
  List<Divisor, 3> strip_grid;  // the batch, down, across
};
using DepthwiseConfig = Joined<GemmConfig, GroupsConfig, WindowShape, StripConfig>;
using DepthwiseArguments = Joined<GroupsArguments, StripArguments>;
FP_CONTRACT(convolution, convolution_depthwise, DepthwiseConfig, DepthwiseArguments);
FP_CONTRACT(convolution, convolution_depthwise_weights, DepthwiseConfig, DepthwiseArguments);

struct PatchConfig {
  TypeId data_operand, other_operand;  // as they are multiplied
  int kernel_z, channels, pitch, row_quads, row_words, columns, warp_rows, tile_width, tile_height;
  Flag whole_runs;
};
struct PatchArguments {
  Geometry geometry;
  Divisor tiles_across;   // the lines
  List<Divisor, 4> grid;  // images, planes, then tiles along y and x
  Count tiles;            // of pixels
  Count tile_step;
};
FP_CONTRACT(convolution, convolution_patch, Joined<GemmConfig, WindowShape, PatchConfig>, PatchArguments);

struct FoldConfig {
  Tensor source;  // its strides are those of its rows
};
struct FoldArguments {
  Count runs, padding, width, channels, position_stride, channel_stride;
  Divisor pitch;  // of positions in dst
};
FP_CONTRACT(convolution, convolution_fold, FoldConfig, FoldArguments);

}  // namespace fuseprim::impl::gpu::convolution
