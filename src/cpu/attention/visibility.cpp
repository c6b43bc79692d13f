#include "cpu/attention/visibility.hpp"

namespace fuseprim::impl::cpu::attention {
namespace {

constexpr int64_t kCell = MaskSummary::kCell;
static_assert(kCell == kWordKeys);

uint32_t bits_below(int64_t count) {
  return static_cast<uint32_t>((uint64_t{1} << std::clamp<int64_t>(count, 0, kWordKeys)) - 1);
}

}  // namespace

Visibility::Visibility(const Attention& problem)
    : adds_mask_(problem.adds_mask()),
      showing_flags_(MaskSummary::kShows | (problem.hides_only_by_mask() ? 0 : MaskSummary::kIsFaint)) {
  if (!problem.mask_summary) return;
  records_ = problem.mask_summary->records();
  cells_ = problem.mask_summary->cells();
  has_rows_ = problem.mask_summary->dims[2] != 1;
}

const int32_t* Visibility::record_of(Slots slots, const Panel& panel, int64_t member, int64_t line) const {
  const Dims& strides = records_.strides;
  return reinterpret_cast<const int32_t*>(records_.address(slots)) + panel.pair.batch * strides[0] +
         (panel.head + member) * strides[1] + line / kCell * strides[2] + MaskSummary::kHeader;
}

// Of all cells that these keys, at most a word of them, are in.
int Visibility::flags_of(Slots slots, const Panel& panel, KeyRange keys) const {
  const int64_t first_cell = (panel.pair.first_key + keys.begin) / kCell * records_.strides[3];
  const int64_t last_cell = (panel.pair.first_key + keys.end - 1) / kCell * records_.strides[3];
  const int64_t members = records_.strides[1] == 0 ? 1 : panel.heads;
  const int64_t end = panel.first_line() + panel.queries;
  int flags = 0;
  for (int64_t member = 0; member < members; ++member) {
    for (int64_t line = panel.first_line() / kCell * kCell; line < end; line += kCell) {
      const int32_t* const cells = record_of(slots, panel, member, line);
      flags |= cells[first_cell] | cells[last_cell];
    }
  }
  return flags;
}

Tile Visibility::tile_of(Slots slots, const Panel& panel, KeyRange block) const {
  KeyRange keys = block.within(panel.seen());
  if (keys.is_empty()) return {};
  keys.begin -= keys.begin % kWordKeys;
  int flags = 0;
  if (cells_ != 0) {
    KeyRange shown{};
    int since_first = 0;
    for (int64_t first = keys.begin; first < keys.end; first += kWordKeys) {
      const KeyRange word = keys.within({first, first + kWordKeys});
      const int own = flags_of(slots, panel, word);
      const bool shows = (own & showing_flags_) != 0;
      if (shows) shown = shown.joined(word);
      if (!shown.is_empty()) since_first |= own;
      if (shows) flags = since_first;
    }
    if (shown.is_empty()) return {};
    keys = shown;
  }
  const bool is_cut = panel.pair.seen_by(panel.query).end < keys.end ||
                      panel.pair.seen_by(panel.query + panel.queries - 1).begin > keys.begin;
  const bool adds = adds_mask_ && (flags & MaskSummary::kAdds) != 0;
  const bool is_masked = (flags & MaskSummary::kHides) != 0;
  return {keys, is_cut || is_masked, adds, is_cut || (is_masked && !adds)};
}

void Visibility::apply_mask(Slots slots, const Panel& panel, const Tile& tile, TileWords& words) const {
  const int64_t pitch = panel.padded_rows();
  const int64_t column = panel.pair.first_key + tile.begin;
  for (int64_t member = 0, row = 0; member < panel.heads; ++member) {
    for (int64_t line = panel.first_line(); line < panel.first_line() + panel.queries; ++line, ++row) {
      const auto* const shown = reinterpret_cast<const uint32_t*>(record_of(slots, panel, member, line)) +
                                cells_ * (1 + (has_rows_ ? line % kCell : 0));
      // A packed sequence's words straddle the cells.
      const auto cell = [&](int64_t word) -> uint64_t {
        return shown[std::min(column / kCell + word, cells_ - 1)];
      };
      for (int64_t word = 0; word * kWordKeys < tile.size(); ++word)
        words[word * pitch + row] &=
            static_cast<uint32_t>((cell(word + 1) << kCell | cell(word)) >> column % kCell);
    }
  }
}

Bits Visibility::visible(Slots slots, const Panel& panel, const Tile& tile, TileWords& words) const {
  const int64_t pitch = panel.padded_rows();
  for (int64_t first = tile.begin, at = 0; first < tile.end; first += kWordKeys, at += pitch) {
    uint32_t* const word = &words[at];
    for (int64_t row = 0; row < panel.queries; ++row) {
      const KeyRange seen = panel.pair.seen_by(panel.query + row);
      word[row] = bits_below(seen.end - first) & ~bits_below(seen.begin - first);
    }
    for (int64_t row = panel.queries; row < pitch; ++row) word[row] = word[row - panel.queries];
  }
  if (cells_ != 0 && tile.hides && !tile.adds) apply_mask(slots, panel, tile, words);
  return {words.data(), pitch};
}

Bits DropoutBits::kept(Slots slots, const Panel& panel, const Tile& tile, TileWords& words) const {
  constexpr int kCountersPerWord = 8;
  const auto plus = [&](uint64_t given, const std::optional<View>& added) {
    return static_cast<int64_t>(given + (added ? integer_at(*added, slots, 0) : 0));
  };
  const Draw draw{plus(dropout_.seeding.seed, dropout_.seed), plus(dropout_.seeding.offset, dropout_.offset),
                  Dropout::kBits};
  const Dims& strides = dropout_.row_strides;
  std::array<uint64_t, TileWords{}.size()> counters;
  int64_t count = 0;
  for (int64_t word = tile.begin / kWordKeys; word * kWordKeys < tile.end; ++word) {
    for (int64_t head = panel.head; head < panel.head + panel.heads; ++head) {
      for (int64_t line = panel.first_line(); line < panel.first_line() + panel.queries; ++line) {
        const uint64_t row = panel.pair.batch * strides[0] + head * strides[1] + line * strides[2];
        counters[count++] = (row * row_words_ + word) * kCountersPerWord;
      }
    }
  }
  kernel_(draw, dropout_.threshold, counters.data(), count, words.data());
  // The lanes that pad a panel read on.
  std::fill_n(words.begin() + count, panel.padded_rows() - panel.rows(), 0);
  return {words.data(), panel.rows()};
}

}  // namespace fuseprim::impl::cpu::attention
