// The warps that fill the stages. They take turns, and each waits for its own copies and loads, so that as
// many stages are on their way as there are producers.
#pragma once

#include "kernels/widening/fragments.cuh"
#include "ptx/cp_async.cuh"
#include "ptx/tma.cuh"

// More would let one get two rounds of the ring ahead, which a barrier's parity cannot tell.
constexpr int kProducers = smaller(kMostProducers, kStages);
// The loads that a lane has in flight. Beside wide tiles it has few registers.
constexpr int kLoadsAtOnce = kTileRows > 32 ? 8 : 16;

class Producer {
 public:
  Producer(Shared& shared, const Parameters& parameters, int number)
      : shared_(shared),
        parameters_(parameters),
        loop_(parameters.loop),
        own_(shared.sources[number]),
        ahead_(number) {
    at_.skip(number);
  }

  void run() {
    const auto start_of = [&](int splits_on) {
      return divide((part_of(parameters_) / kFactors + splits_on) * parameters_.stages, parameters_.splits);
    };
    TileFinder finder;
    for (Index number = divide(static_cast<int>(blockIdx.x), parameters_.parts);;) {
      start_tile(finder.find(number, parameters_));
      const bool has_sums = own_.tile.rows != 0 && !own_.tile.is_past_ends;
      // An empty sum is one stage of zeros, and the end is one of nothing.
      const int stages = has_sums ? start_of(1) - start_of(0) : 1;
#pragma unroll 1
      for (; ahead_ < stages; ahead_ += kProducers, at_.skip(kProducers)) {
        const Mbarrier full = shared_.ring.acquire(at_);
        if (lane() == 0) shared_.announcements[at_.index] = {own_.tile, own_.tile.rows == 0 ? 0 : stages};
        Index term = own_.tile.is_past_ends ? 0 : start_of(0) + ahead_;
        const Index k = take_remainder(term, parameters_.stages_per_term) * kDepth;
        if (own_.tile.rows != 0)
          fill(term, k, own_.tile.is_past_ends ? 0 : valid_in_run(parameters_.k - k, kDepth));
        full.arrive();
      }
      if (own_.tile.rows == 0) return;
      ahead_ -= stages;
      number += divide(static_cast<int>(gridDim.x), parameters_.parts);
    }
  }

 private:
  static u32 lane() { return threadIdx.x % kWarp; }
  int valid_columns() const { return valid_in_run(loop_.row_length - own_.tile.first_column, kTileColumns); }
  template <Tensor kFirst, Tensor kSecond>
  const auto* of_factor() const {
    return kFactors == 2 && blockIdx.x % 2 == 1 ? loop_.address<(kFactors == 2 ? kSecond : kFirst)>()
                                                : loop_.address<kFirst>();
  }

  void start_tile(const Tile& tile) {
    __syncwarp();
    if (lane() == 0) {
      own_.tile = tile;
      own_.matrix = Line<kConfig.weights>::at(tile.in_weights(0, loop_), parameters_.weights, loop_);
    }
#pragma unroll 1
    for (int row = lane(); row < tile.rows; row += kWarp) {
      const Place place = tile.in_src(row, parameters_);
      const auto line = Line<kConfig.src>::at(place, parameters_.src, loop_);
      own_.rows[row] = {line.elements, line.scales,
                        kConfig.sums ? place.offset(loop_.strides[kConfig.sums.number]) : 0};
    }
    __syncwarp();
  }

  // Past `depth` the stage gets zeros. Lines past the tile's edge get anything: nothing stores their results.
  void fill(Index term, Index k, int depth) {
    if (depth == kDepth && valid_columns() == kTileColumns) {
      copy_weights<true>(term, k, depth);
      copy_src<true>(k, depth);
    } else {
      copy_weights<false>(term, k, depth);
      copy_src<false>(k, depth);
    }
    commit_copies();
    load_factors(k, depth);
    wait_for_copies<0>();
    if constexpr (kConfig.uses_wgmma) fence_async_proxy();
  }

  template <int kBytes, bool kIsWhole>
  static void copy(void* to, const void* from, int bytes) {
    if constexpr (kIsWhole) {
      copy_async<kBytes>(to, from, true);
    } else {
      copy_part_async<kBytes>(to, from, clamp(bytes, 0, kBytes));
    }
  }

  template <bool kIsWhole>
  void copy_weights(Index term, Index k, int depth) {
    constexpr int kPiece = kConfig.piece_bytes;
    constexpr int kLanes = smaller(WeightsTile::kLineBytes / kPiece, kWarp);  // of a line
    constexpr int kAtOnce = kConfig.is_along_k ? 32 : 8;  // lines, after which the swizzle repeats
    const auto bytes_in = [](s64 elements) {
      return kBitsOf<Weight> == 4 ? elements >> 1 : elements * int{sizeof(Weight)};
    };
    const Index column_stride = loop_.strides[kConfig.weights.elements.number][kRank - 1];
    const s64 pitch = bytes_in(kConfig.is_along_k ? column_stride : Index{parameters_.weights.k_stride});
    const int lines = kConfig.is_along_k ? valid_columns() : depth;
    const int bytes = ((kConfig.is_along_k ? depth : valid_columns()) * kBitsOf<Weight> + 7) / 8;
    const u32 own_line = lane() / kLanes;
    const u32 own_byte = lane() % kLanes * kPiece;
    const char* from =
        reinterpret_cast<const char*>(of_factor<kConfig.weights.elements, kConfig.up.elements>()) +
        bytes_in(own_.matrix.elements + term * parameters_.weights_term_stride +
                 own_.tile.first_column * column_stride + k * parameters_.weights.k_stride) +
        own_line * pitch + own_byte;
    char* to = shared_.weights[at_.index].bytes;
#pragma unroll(kIsWhole&& kPiece == 16 ? 2 : 1)
    for (int first = 0; first < WeightsTile::kLines;
         first += kAtOnce, to += kAtOnce * WeightsTile::kLineBytes) {
#pragma unroll(kIsWhole&& kPiece == 16 ? kAtOnce : 1)
      for (u32 above = 0; above < kAtOnce; above += kWarp / kLanes, from += kWarp / kLanes * pitch) {
        const u32 line = above | own_line;
#pragma unroll
        for (u32 byte = 0; byte < WeightsTile::kLineBytes; byte += kLanes * kPiece) {
          copy<kPiece, kIsWhole>(
              to + WeightsTile::offset(kConfig.is_along_k ? WeightsTile::line_of_column(line) : line,
                                       byte | own_byte),
              from + byte,
              first + static_cast<int>(line) < lines ? bytes - static_cast<int>(byte | own_byte) : 0);
        }
      }
    }
  }

  template <bool kIsWhole>
  void copy_src(Index k, int depth) {
    constexpr int kChunk = 16 / sizeof(Src);
    const u32 chunk = lane() % 8;
    const Src* const src = loop_.address<kConfig.src.elements>() + k + chunk * kChunk;
#pragma unroll(kIsWhole&& kTileRows > 16 ? 2 : 1)
    for (u32 row = lane() / 8; row < own_.tile.rows; row += 4) {
      const Src* from = src + own_.rows[row].elements;
#pragma unroll
      for (int term = 0; term < kConfig.terms; ++term, from += parameters_.src_term_stride) {
#pragma unroll
        for (int slab = 0; slab < SrcTile::kSlabs; ++slab) {
          copy<16, kIsWhole>(&shared_.src[at_.index][term].at[slab][row][swizzled_chunk(chunk, row) * kChunk],
                             from + slab * SrcTile::kSlabLength,
                             (depth - static_cast<int>(8 * slab + chunk) * kChunk) * int{sizeof(Src)});
        }
      }
    }
  }

  // value_of(line, k) gives one. Lines and spans past the edge read the last.
  template <bool kAreZeroPoints = false, int kLines>
  static void load_each(Factors<true, kLines>& factors, int lines, Index k, int depth, const auto& value_of) {
    constexpr int kRounds = (kLines + kWarp - 1) / kWarp;
    constexpr int kSpansAtOnce = smaller(kSpans, larger(kLoadsAtOnce / kRounds, 1));
#pragma unroll 1
    for (int first = 0; first < kSpans; first += kSpansAtOnce) {
      f32 values[kSpansAtOnce][kRounds];
#pragma unroll
      for (int index = 0; index < kSpansAtOnce * kRounds; ++index) {
        values[index / kRounds][index % kRounds] =
            value_of(smaller<int>(index % kRounds * kWarp + lane(), lines - 1),
                     k + smaller((first + index / kRounds) * kSpan, larger(depth - 1, 0)));
      }
      // Otherwise the assembler saves registers by waiting for each load before it starts the next.
      __syncwarp();
#pragma unroll
      for (int index = 0; index < kSpansAtOnce * kRounds; ++index) {
        const int span = first + index / kRounds;
        const int line = index % kRounds * kWarp + lane();
        f32 value = span * kSpan < depth ? values[index / kRounds][index % kRounds] : 0;
        if constexpr (kAreZeroPoints)
          value = kSubtracts ? bits_as<f32>(Widener::addend_for(value)) : value * Widener::kUnit;
        if ((kLines % kWarp == 0 || line < kLines) && (kSpans % kSpansAtOnce == 0 || span < kSpans))
          factors.at[span][line] = value;
      }
    }
  }

  template <bool kAreZeroPoints = false, int kLines>
  static void load_each(Factors<false, kLines>& /*absent*/, const auto&... /*rest*/) {}

  template <Tensor kFirst, Tensor kSecond>
  f32 of_column(int line, Index k, Index matrix, Index k_stride) const {
    const Index group = divide(own_.tile.first_column + line, parameters_.weights.groups[kRank - 1]);
    return element_at<f32>(of_factor<kFirst, kSecond>(),
                           matrix + group * loop_.strides[kFirst.number][kRank - 1] +
                               divide(k, parameters_.weights.k_group) * k_stride);
  }

  void load_factors(Index first, int depth) {
    StageFactors& factors = shared_.factors[at_.index];
    load_each(factors.scales, valid_columns(), first, depth, [&](int line, Index k) {
      return of_column<kConfig.weights.scales, kConfig.up.scales>(line, k, own_.matrix.scales,
                                                                  parameters_.weights.scales_k_stride);
    });
    load_each<true>(factors.zero_points, valid_columns(), first, depth, [&](int line, Index k) {
      return of_column<kConfig.weights.zero_points, kConfig.up.zero_points>(
          line, k, own_.matrix.zero_points, parameters_.weights.zero_points_k_stride);
    });
    load_each(factors.src_scales, own_.tile.rows, first, depth, [&](int row, Index k) {
      return element_at<f32>(
          loop_.address<kConfig.src.scales>(),
          own_.rows[row].scales + divide(k, parameters_.src.k_group) * parameters_.src.scales_k_stride);
    });
    load_each(factors.sums, own_.tile.rows, first, depth, [&](int row, Index k) {
      return loop_.address<kConfig.sums, f32>()[own_.rows[row].sums + k / kSpan];
    });
  }

  Shared& shared_;
  const Parameters& parameters_;
  const Loop& loop_;
  Sources& own_;
  RingPosition<kStages> at_;
  int ahead_;  // of the tile's first stage, this warp's next one
};
