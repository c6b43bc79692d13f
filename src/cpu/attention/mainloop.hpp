#pragma once

#include <span>
#include <utility>

#include "cpu/attention/products.hpp"

namespace fuseprim::impl::cpu::attention {

// A bundle of panels shares one fetch of each block of keys. In bf16 it also shares the block's transposing.
constexpr int64_t kMostPanels = 8;
inline int64_t most_panels(DataType operands) { return operands == fuseprim_bf16 ? kMostPanels : 4; }

template <class T>
void clear(const Block<T>& block) {
  for (int64_t column = 0; column < block.columns; column += kGroup) {
    for (int64_t line = 0; line < block.lines; ++line)
      std::fill_n(block.values + line * block.pitch + column, kGroup, T{0});
  }
}

// The softmax of a panel's rows over the keys so far.
template <class T>
struct RunningSoftmax {
  void reset() {
    maxima.fill(kHidden<T>);
    sums.fill(0);
    has_begun = false;
  }

  // Turns scores, which have raised the maxima, into weights. Other sums of the earlier ones are `results`.
  void add(const Kernels<T>& kernels, const Block<T>& scores, const Block<T>& results) {
    if (std::exchange(has_begun, true)) {
      Row<T>& operands = earlier_maxima;
      Row<T> unused{};
      kernels.exponentiate({operands.data(), 1, scores.columns, 0}, maxima.data(), unused.data());
      kernels.multiply({sums.data(), 1, scores.columns, 0}, operands.data());
      kernels.multiply(results, operands.data());
    }
    earlier_maxima = maxima;
    kernels.exponentiate(scores, maxima.data(), sums.data());
  }

  Row<T> maxima;
  Row<T> earlier_maxima;
  Row<T> sums;
  bool has_begun;
};

// Where a panel meets a block of keys.
template <class T>
struct Meeting {
  int64_t number;  // of the panel in its bundle
  const Tile& tile;
  Prepared& keys;
  Prepared& values;
  Block<T> products;  // of queries and keys
};

// Walks a bundle over the keys that it sees, in the forward pass and in the gradient.
template <class T>
class Mainloop {
 public:
  Mainloop(const Attention& problem, DataType operands, bool is_gradient, Buffers& buffers)
      : block_keys(std::min(kMostTileKeys, problem.keys)),
        scorer(problem, Lanes::rows, block_keys, buffers),
        products(problem, operands, buffers),
        keys_(problem, problem.key, {block_keys, problem.depth}, operands,
              is_gradient ? Use::summed : Use::dotted, buffers),
        values_(problem, problem.value, {block_keys, problem.value_depth}, operands,
                is_gradient ? Use::dotted : Use::summed, buffers) {}

  // Calls visit(meeting) for each tile that is not wholly hidden.
  template <class Visit>
  void walk(Slots slots, std::span<const Panel> panels, const Prepared* queries, char* own,
            const Visit& visit) const {
    KeyRange seen{};
    for (const Panel& panel : panels) seen = seen.joined(panel.seen());
    std::array<Tile, kMostPanels> tiles;
    for (int64_t first = seen.begin - seen.begin % kWordKeys; first < seen.end; first += kMostTileKeys) {
      KeyRange needed{};
      for (int64_t number = 0; number < std::ssize(panels); ++number) {
        tiles[number] = scorer.tile_of(slots, panels[number], {first, first + kMostTileKeys});
        needed = needed.joined(tiles[number]);
      }
      if (needed.is_empty()) continue;
      Prepared keys = keys_.read(slots, panels[0].pair, needed, own);
      Prepared values = values_.read(slots, panels[0].pair, needed, own);
      for (int64_t number = 0; number < std::ssize(panels); ++number) {
        const Tile& tile = tiles[number];
        if (tile.is_empty()) continue;
        const Block<T> block = scorer.block_of(panels[number], tile, own);
        products.multiply(keys, tile, queries[number], block);
        visit(Meeting<T>{number, tile, keys, values, block});
      }
    }
  }

  const int64_t block_keys;  // their scores stay in the first-level cache
  const Scorer<T> scorer;
  const Products<T> products;

 private:
  KeySource keys_;
  KeySource values_;
};

}  // namespace fuseprim::impl::cpu::attention
