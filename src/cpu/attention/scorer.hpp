#pragma once

#include <cmath>

#include "cpu/attention/buffers.hpp"
#include "cpu/attention/visibility.hpp"

namespace fuseprim::impl::cpu::attention {

template <class T>
using Row = std::array<T, kPanelRows>;

// Applies a problem's options to tiles of scores and weights, for every mainloop.
template <class T>
class Scorer {
 public:
  Scorer(const Attention& problem, Lanes lanes, int64_t most_keys, Buffers& buffers);

  Tile tile_of(Slots slots, const Panel& panel, KeyRange block) const {
    return visibility_.tile_of(slots, panel, block);
  }
  // Has room for the products of queries and keys.
  Block<T> block_of(const Panel& panel, const Tile& tile, char* own) const;
  // Turns those into scores, and raises the rows' maxima.
  void score(Slots slots, const Panel& panel, const Tile& tile, char* own, T* maxima,
             T* derivatives = nullptr) const;
  // `score` leaves the rows' positions here, if there are slopes.
  const T* positions(char* own) const { return positions_.in(own); }
  Thinning<T> thinning_of(Slots slots, const Panel& panel, const Tile& tile, char* own) const;

  // What multiplies the values, and beside it a block that is 0 only where the weight is 0 or dropped.
  struct Factors {
    Block<T> block;
    const T* weights;
  };
  Factors thin(const Block<T>& weights, const Thinning<T>& thinning, char* own) const;

  // Turns the rows' maxima into their log-sum-exps, and their sums into what the weights are multiplied by.
  // That is 0 for a row without weights.
  void normalize(Slots slots, const Panel& panel, T* maxima, T* sums) const;
  // They are -inf if there are none.
  Row<T> sinks_of(Slots slots, const Panel& panel) const;

  const Kernels<T> kernels;

 private:
  const T* read_scales(const std::optional<KeyReader>& reader, Slots slots, const Panel& panel,
                       const Tile& tile, char* own) const;

  Lanes lanes_;
  int64_t pitch_;
  T scale_;
  T softcap_;
  Visibility visibility_;
  std::optional<PanelReader> mask_;
  std::optional<HeadReader> slopes_;
  std::optional<HeadReader> sinks_;
  std::optional<KeyReader> key_scales_;
  std::optional<KeyReader> value_scales_;
  std::optional<DropoutBits> dropout_;
  Buffer<T> scores_;
  Buffer<T> spare_;  // for the mask, and later for scaled weights
  Buffer<T> scales_;
  Buffer<T> positions_;
  Buffer<TileWords> words_;
};

}  // namespace fuseprim::impl::cpu::attention
