// The thread that fills a Hopper tile's stages. The blocks of a cluster have tiles with the same columns, and
// each loads its share of whole boxes of weights for all. With keeps_weights a stage always gets the same
// weights, which are then loaded only once.
//
// TMA takes several times longer over a line outside its tensor than over one inside. So the boxes of the
// last tiles end with the operand, and what else the stage then holds reaches only results that are not
// stored.
#pragma once

#include "expression/epilogue.cuh"
#include "expression/tensor_maps.cuh"
#include "kernels/hopper/mainloop.cuh"
#include "pipeline/tma_tile.cuh"

// A tile's share of an operand. Those that lie across K always have whole boxes.
template <TmaOperand kOf, int kLines>
struct Box {
  int lines;

  explicit Box(Index remaining) : lines(kOf.along_k ? clamp<Index>(remaining, 0, kLines) : kLines) {}

  bool is_whole() const { return lines == kLines; }
  const TensorMap& map(const TensorMaps& maps, TmaOperand of = kOf) const {
    return maps[is_whole() ? of.map : of.edge_map];
  }
};

// `at` has K and then the line.
template <bool kAlongK, int kDims, int kReceivers = 1>
void load_operand(auto& tile, const TensorMap& map, const TmaCoordinates& at, Mbarrier full) {
  tma_load_tile<kDims, kReceivers>(tile, map, {at[kAlongK ? 0 : 1], at[kAlongK ? 1 : 0], at[2], at[3], at[4]},
                                   full);
}

class Producer {
 public:
  Producer(Stage (&stages)[kStages], const Ring& ring, const TensorMaps& maps)
      : stages_(stages), ring_(ring), maps_(maps) {}

  void start_tile(const Place& corner, const Parameters& parameters) {
    a_ = decltype(a_)(parameters.rows - corner.at[kRank - 2]);
    b_ = decltype(b_)(parameters.loop.row_length - corner.inner());
  }

  // Fills `count` stages, whose weights start at K, line and batch `weights`. load_a(tile, map, k, full)
  // starts the left operand's copies, where k counts from 0.
  template <int kWeightsDims, class LoadA>
  void fill(int count, const TmaCoordinates& weights, const LoadA& load_a) {
#pragma unroll 1
    for (s32 k = 0; k < count * kStageDepth; k += kStageDepth) {
      Stage& stage = stages_[at_.index];
      const Mbarrier full = ring_.acquire(at_);
      full.arrive_and_expect((a_.lines + (has_weights_ ? 0 : kFactors * b_.lines)) * kStageDepthBytes);
      if (kClusterSize == 1 || a_.lines > 0) load_a(stage.a, a_.map(maps_), k, full);
      const TmaCoordinates at = {weights[0] + k, weights[1], weights[2], weights[3], weights[4]};
      if (kClusterSize > 1 && b_.is_whole()) {
        if (!has_weights_) load_weights<kWeightsDims, kClusterSize>(stage.b, at, full);
      } else {
        if (!has_weights_) load_weights<kWeightsDims, 1>(stage.b, at, full);
      }
      at_.advance();
      if (at_.index == 0) has_weights_ = kConfig.keeps_weights;
    }
  }

  // For a kernel that starts all the copies itself, in load(stage, maps, full).
  template <class Load>
  void fill_one(u32 bytes, const Load& load) {
    const Mbarrier full = ring_.acquire(at_);
    full.arrive_and_expect(bytes);
    load(stages_[at_.index], maps_, full);
    at_.advance();
  }

 private:
  template <int kDims, int kReceivers>
  void load_weights(TileOfB& whole, const TmaCoordinates& at, Mbarrier full) const {
#pragma unroll
    for (int factor = 0; factor < kFactors; ++factor) {
      TileOfFactor& tile = reinterpret_cast<TileOfFactor*>(&whole)[factor];
      const TensorMap& map = b_.map(maps_, factor == 0 ? kConfig.b : kConfig.up);
      if constexpr (kConfig.permutes) {
        // The map splits each 4 runs of lines into (pair within a run, run, line within a pair).
        const int first = kReceivers > 1 ? rank_in_cluster() * (kTileColumns / kReceivers) : 0;
        tma_load<5, kReceivers>(tile.at[0][first], map, {at[0], 0, 0, 0, (at[1] + first) / (4 * kWidth)},
                                full);
      } else {
        load_operand<kConfig.b.along_k, kDims, kReceivers>(tile, map, at, full);
      }
    }
  }

  Stage (&stages_)[kStages];
  const Ring& ring_;
  const TensorMaps& maps_;
  RingPosition<kStages> at_;
  Box<kConfig.a, kTileRows> a_{0};
  Box<kConfig.b, kTileColumns> b_{0};
  bool has_weights_ = false;
};
