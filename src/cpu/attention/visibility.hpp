#pragma once

#include "cpu/attention/panels.hpp"

// Which keys a panel's rows see, and which of their weights dropout keeps.
namespace fuseprim::impl::cpu::attention {

constexpr int64_t kMostTileKeys = 3 * kWordKeys;
using TileWords = std::array<uint32_t, kMostTileKeys / kWordKeys * kPanelRows>;

// The keys of a block that a panel has to meet. They start at a whole word.
struct Tile : KeyRange {
  bool hides = false;     // some row may not see some key
  bool adds = false;      // the mask's values are needed, and they hide what it hides
  bool has_bits = false;  // something else hides
};

class Visibility {
 public:
  explicit Visibility(const Attention& problem);

  // A block starts at a whole word too.
  Tile tile_of(Slots slots, const Panel& panel, KeyRange block) const;
  Bits visible(Slots slots, const Panel& panel, const Tile& tile, TileWords& words) const;

 private:
  const int32_t* record_of(Slots slots, const Panel& panel, int64_t member, int64_t line) const;
  int flags_of(Slots slots, const Panel& panel, KeyRange keys) const;
  void apply_mask(Slots slots, const Panel& panel, const Tile& tile, TileWords& words) const;

  View records_;           // of the mask's summary
  int64_t cells_ = 0;      // or none, without a mask
  bool has_rows_ = false;  // the mask's queries differ
  bool adds_mask_;
  int showing_flags_;
};

class DropoutBits {
 public:
  DropoutBits(const Dropout& dropout, int64_t keys)
      : dropout_(dropout), row_words_(ceil_div(keys, kWordKeys)) {}

  double scale() const { return dropout_.scale; }
  Bits kept(Slots slots, const Panel& panel, const Tile& tile, TileWords& words) const;

 private:
  Dropout dropout_;
  int64_t row_words_;
  DropoutKernel kernel_ = dropout_kernel();
};

}  // namespace fuseprim::impl::cpu::attention
