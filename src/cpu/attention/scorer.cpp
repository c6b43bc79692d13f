#include "cpu/attention/scorer.hpp"

namespace fuseprim::impl::cpu::attention {

template <class T>
Scorer<T>::Scorer(const Attention& problem, Lanes lanes, int64_t most_keys, Buffers& buffers)
    : kernels(attention::kernels<T>(lanes)),
      lanes_(lanes),
      pitch_(lanes == Lanes::rows ? kPanelRows : round_up(most_keys, kWordKeys)),
      scale_(static_cast<T>(problem.scale)),
      softcap_(static_cast<T>(problem.softcap)),
      visibility_(problem) {
  const int64_t lines = lanes == Lanes::rows ? round_up(most_keys, kWordKeys) : kMostDecodeRows;
  scores_ = buffers.add<T>(lines, pitch_);
  spare_ = buffers.add<T>(problem.adds_mask() || problem.value.scales ? lines : 0, pitch_);
  scales_ = buffers.add<T>(1, kMostTileKeys);
  positions_ = buffers.add<T>(1, kPanelRows);
  words_ = buffers.add<TileWords>(1, 1);
  if (problem.mask && problem.adds_mask())
    mask_.emplace(problem, *problem.mask, most_keys, kTypeOf<T>,
                  lanes == Lanes::rows ? kTransposed : Pitches{pitch_, 1});
  if (problem.slopes) slopes_.emplace(*problem.slopes, kDomainOf<T>);
  if (problem.sinks) sinks_.emplace(*problem.sinks, kDomainOf<T>);
  if (problem.key.scales)
    key_scales_.emplace(problem, *problem.key.scales, TileShape{most_keys, 1}, kTypeOf<T>, 1);
  if (problem.value.scales)
    value_scales_.emplace(problem, *problem.value.scales, TileShape{most_keys, 1}, kTypeOf<T>, 1);
  if (problem.dropout) dropout_.emplace(*problem.dropout, problem.keys);
}

template <class T>
Block<T> Scorer<T>::block_of(const Panel& panel, const Tile& tile, char* own) const {
  if (lanes_ == Lanes::rows) return {scores_.in(own), tile.size(), panel.padded_rows(), pitch_};
  return {scores_.in(own), panel.rows(), round_up(tile.size(), panel.lanes), pitch_};
}

template <class T>
const T* Scorer<T>::read_scales(const std::optional<KeyReader>& reader, Slots slots, const Panel& panel,
                                const Tile& tile, char* own) const {
  if (!reader) return nullptr;
  reader->copy(slots, panel.pair, tile, scales_.in(own));
  return scales_.in(own);
}

template <class T>
void Scorer<T>::score(Slots slots, const Panel& panel, const Tile& tile, char* own, T* maxima,
                      T* derivatives) const {
  Scoring<T> scoring{scale_, read_scales(key_scales_, slots, panel, tile, own), softcap_, derivatives};
  Row<T> slopes;
  if (slopes_) {
    slopes.fill(0);
    slopes_->run(slots, panel, slopes.data());
    T* const positions = positions_.in(own);
    const int64_t first = panel.pair.position + panel.query - tile.begin;
    for (int64_t row = 0; row < panel.padded_rows(); ++row)
      positions[row] = row < panel.queries ? static_cast<T>(first + row) : positions[row - panel.queries];
    scoring.slopes = slopes.data();
    scoring.positions = positions;
  }
  if (mask_ && tile.adds) {
    mask_->run(slots, panel, panel.pair.first_key + tile.begin, tile.size(), spare_.in(own));
    scoring.mask = spare_.in(own);
  }
  // The bits also hide the lanes past the last key.
  if (tile.has_bits || (lanes_ == Lanes::keys && tile.size() % panel.lanes != 0))
    scoring.visible = visibility_.visible(slots, panel, tile, *words_.in(own));
  kernels.score(block_of(panel, tile, own), scoring, maxima);
}

template <class T>
Thinning<T> Scorer<T>::thinning_of(Slots slots, const Panel& panel, const Tile& tile, char* own) const {
  Thinning<T> thinning{.value_scales = read_scales(value_scales_, slots, panel, tile, own)};
  if (!dropout_) return thinning;
  thinning.kept = dropout_->kept(slots, panel, tile, *words_.in(own));
  thinning.scale = static_cast<T>(dropout_->scale());
  return thinning;
}

template <class T>
Scorer<T>::Factors Scorer<T>::thin(const Block<T>& weights, const Thinning<T>& thinning, char* own) const {
  Factors factors{weights, weights.values};
  if (value_scales_) factors.block.values = spare_.in(own);
  if (value_scales_ || dropout_) kernels.thin(weights, thinning, factors.block.values);
  return factors;
}

template <class T>
Row<T> Scorer<T>::sinks_of(Slots slots, const Panel& panel) const {
  Row<T> sinks;
  sinks.fill(kHidden<T>);
  if (sinks_) sinks_->run(slots, panel, sinks.data());
  return sinks;
}

template <class T>
void Scorer<T>::normalize(Slots slots, const Panel& panel, T* maxima, T* sums) const {
  const Row<T> sinks = sinks_of(slots, panel);
  for (int64_t row = 0; row < panel.rows(); ++row) {
    T& maximum = maxima[row];
    T& sum = sums[row];
    if (sum == 0) {
      maximum = sinks[row];
      continue;
    }
    T share = 1;
    if (sinks[row] != kHidden<T>) {
      const T higher = std::max(maximum, sinks[row]);
      share = std::exp(maximum - higher);
      sum = sum * share + std::exp(sinks[row] - higher);
      maximum = higher;
    }
    maximum += std::log(sum);
    sum = share / sum;
  }
}

template class Scorer<float>;
template class Scorer<double>;

}  // namespace fuseprim::impl::cpu::attention
