// The warps that fill the stages. The first starts all of TMA's copies, in order. The others take turns with
// the rest.
#pragma once

#include "kernels/widening/factors.cuh"
#include "kernels/widening/tma.cuh"
#include "ptx/cp_async.cuh"

// More would let one get two rounds of the ring ahead, which a barrier's parity cannot tell.
constexpr int kCopyingWarps = smaller(kMostProducers - kUsesTma, kStages);
// wgmma sees a warp's copies only if that waits for them. Otherwise they arrive by themselves.
constexpr bool kWaitsForCopies = kConfig.uses_wgmma && !kConfig.maps.has_src;
constexpr bool kCopiesArrive = !kWaitsForCopies && !(kConfig.maps.has_src && kConfig.maps.has_weights);
constexpr int kArrivals = kUsesTma + (1 + kCopiesArrive) * kWarp;

class Producer {
 public:
  Producer(Shared& shared, const Parameters& parameters, int number)
      : shared_(shared),
        parameters_(parameters),
        loop_(parameters.loop),
        own_(shared.sources[number]),
        is_for_tma_(kUsesTma && number == 0),
        ahead_(larger(number - kUsesTma, 0)) {
    at_.skip(ahead_);
  }

  void run(const TensorMaps& maps) {
    const auto start_of = [&](int splits_on) {
      return divide((part_of(parameters_) / kFactors + splits_on) * parameters_.stages, parameters_.splits);
    };
    const int turns = is_for_tma_ ? 1 : kCopyingWarps;
    TileFinder finder;
    if constexpr (kIsGrouped) follow_previous_kernel(loop_);
    for (Index number = divide(static_cast<int>(blockIdx.x), parameters_.parts);;) {
      start_tile(finder.find(number, parameters_));
      const bool has_sums = own_.tile.rows != 0 && !own_.tile.is_past_ends;
      // An empty sum is one stage of zeros, and the end is one of nothing.
      const int stages = has_sums ? start_of(1) - start_of(0) : 1;
      FactorLoader<kCopyingWarps> factors(own_, parameters_);
      const bool is_first_tile = number * parameters_.parts < gridDim.x;
      if (!kIsGrouped && is_first_tile) {
        // A kernel with a successor is likely in a graph, and so has started early itself.
        if (is_for_tma_ && loop_.has_successor != 0 && lane() == 0) {
#pragma unroll 1
          for (int stage = 0; stage < smaller(stages, kStages); ++stage)
            prefetch_weights(own_, start_of(0) + stage, parameters_, maps);
        }
        __syncwarp();
        follow_previous_kernel(loop_);
      }
#pragma unroll 1
      for (; ahead_ < stages; ahead_ += turns, at_.skip(turns)) {
        Index term = own_.tile.is_past_ends ? 0 : start_of(0) + ahead_;
        const Index k = take_remainder(term, parameters_.stages_per_term) * kDepth;
        const Mbarrier full = shared_.ring.acquire(at_);
        if (is_for_tma_) {
          if (lane() == 0) load_by_tma(shared_, at_.index, own_, term, k, full, parameters_, maps);
          __syncwarp();
          continue;
        }
        if (lane() == 0) shared_.announcements[at_.index] = {own_.tile, own_.tile.rows == 0 ? 0 : stages};
        if (own_.tile.rows != 0)
          fill(factors, term, k, own_.tile.is_past_ends ? 0 : valid_in_run(parameters_.k - k, kDepth));
        if constexpr (kCopiesArrive) full.arrive_after_copies();
        full.arrive();
      }
      if (own_.tile.rows == 0) break;
      ahead_ -= stages;
      number += divide(static_cast<int>(gridDim.x), parameters_.parts);
    }
    if constexpr (kCopiesArrive) {
      commit_copies();
      wait_for_copies<0>();
    }
  }

 private:
  static u32 lane() { return threadIdx.x % kWarp; }
  int valid_columns() const { return own_.valid_columns(loop_); }

  void start_tile(const Tile& tile) {
    __syncwarp();
    if (lane() == 0) {
      own_.tile = tile;
      own_.matrix = Line<kConfig.weights>::at(tile.in_weights(0, loop_), parameters_.weights, loop_);
      if constexpr (kConfig.maps.has_src) own_.src = SrcCorner::of(tile, parameters_);
    }
    constexpr bool kReadsRows = !kConfig.maps.has_src || kConfig.src.scales || kConfig.sums;
#pragma unroll 1
    for (int row = lane(); kReadsRows && !is_for_tma_ && row < tile.rows; row += kWarp) {
      const Place place = tile.in_src(row, parameters_);
      const auto line = Line<kConfig.src>::at(place, parameters_.src, loop_);
      own_.rows[row] = {line.elements, line.scales,
                        kConfig.sums ? place.offset(loop_.strides[kConfig.sums.number]) : 0};
    }
    __syncwarp();
  }

  // Past `depth` the stage gets zeros. Lines past the tile's edge get anything: nothing stores their results.
  void fill(FactorLoader<kCopyingWarps>& factors, Index term, Index k, int depth) {
    if (depth == kDepth && valid_columns() == kTileColumns) {
      copy_operands<true>(term, k, depth);
    } else {
      copy_operands<false>(term, k, depth);
    }
    if constexpr (kPromotes) factors.fill(shared_.factors[at_.index], k, depth);
    if constexpr (kWaitsForCopies) {
      commit_copies();
      wait_for_copies<0>();
      fence_async_proxy();
    }
  }

  template <bool kIsWhole>
  void copy_operands(Index term, Index k, int depth) {
    if constexpr (!kConfig.maps.has_weights) copy_weights<kIsWhole>(term, k, depth);
    if constexpr (!kConfig.maps.has_src) copy_src<kIsWhole>(k, depth);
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
        reinterpret_cast<const char*>(of_factor<kConfig.weights.elements, kConfig.up.elements>(loop_)) +
        bytes_in(own_.matrix.elements + term * parameters_.weights_term_stride +
                 own_.tile.first_column * column_stride + k * parameters_.weights.k_stride) +
        own_line * pitch + own_byte;
    char* to = shared_.weights[at_.index].bytes;
#pragma unroll(kIsWhole&& kPiece == 16 ? 2 : 1)
    for (int first = 0; first < WeightsTile::kLines; first += kAtOnce, to += kAtOnce * WeightsTile::kPitch) {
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

  Shared& shared_;
  const Parameters& parameters_;
  const Loop& loop_;
  Sources& own_;
  RingPosition<kStages> at_;
  bool is_for_tma_;
  int ahead_;  // of the tile's first stage, this warp's next one
};
