#include "cpu/attention/mask_gradient.hpp"

#include <cstring>

#include "cpu/runtime/indexing.hpp"

namespace fuseprim::impl::cpu::attention {
namespace {

Dims distinct_dims(Dims dims, const View& view) {
  for (int axis = 0; axis < dims.size(); ++axis) dims[axis] = view.strides[axis] == 0 ? 1 : dims[axis];
  return dims;
}

}  // namespace

MaskGradient::MaskGradient(Plan& plan, const AttentionBackwardProblem& problem, const View& diff_mask,
                           int team, Buffers& buffers)
    : batch_(problem.batch),
      key_heads_(problem.key_heads),
      group_(problem.group()),
      pairs_(batch_ * key_heads_),
      workers_(static_cast<int>(std::min<int64_t>(team, pairs_))),
      size_(size_of(type_of(problem.epilogue.domain))),
      dims_(distinct_dims(problem.query_rows(problem.keys), diff_mask)),
      entry_dims_{std::min(dims_[1], group_), dims_[2], dims_[3]},
      sharers_(pairs_ / (dims_[0] * dims_[1] / entry_dims_[0])),
      folds_(fold_kernels(type_of(problem.epilogue.domain), Fold::sum)),
      writer_({dims_, diff_mask, problem.epilogue.domain}, {dims_[3], 1}),
      tile_(buffers.add(kMostTileKeys, kPanelRows, 1, size_)),
      rows_(buffers.add(kPanelRows, kMostTileKeys, 1, size_)) {
  sums_.add(entry_dims_.product(), 1, 1, size_);
  sums_.reserve(plan, pairs_ / sharers_ + workers_ - 1);
}

std::pair<int64_t, int64_t> MaskGradient::pair_at(int64_t number) const {
  if (dims_[0] == 1) return {number % batch_, number / batch_};
  return {number / key_heads_, number % key_heads_};
}

char* MaskGradient::sums_for(Slots slots, int64_t worker, int64_t pair) const {
  char* const sums = sums_.set(slots, pair / sharers_ + worker);
  if (pair == first_pair_of(worker) || pair % sharers_ == 0) std::memset(sums, 0, sums_.bytes());
  return sums;
}

void MaskGradient::add(const Panel& panel, const Tile& tile, char* own, char* sums) const {
  const Grid rows{rows_.in(own), kMostTileKeys * size_, size_};
  mover(size_)({tile_.in(own), size_, kPanelRows * size_}, rows, panel.rows(), tile.size());
  const auto place = [&](int axis, int64_t index) { return entry_dims_[axis] == 1 ? 0 : index; };
  const auto accumulate = entry_dims_[2] == 1 ? folds_.along_rows : folds_.down_columns;
  for (int64_t member = 0; member < panel.heads; ++member) {
    const int64_t first_line = place(0, (panel.head + member) % group_) * entry_dims_[1];
    for (int64_t query = 0; query < panel.queries; ++query) {
      const int64_t line = first_line + place(1, panel.first_line() + query);
      accumulate(rows.at(member * panel.queries + query, 0), kMostTileKeys, 1, tile.size(),
                 sums + (line * entry_dims_[2] + place(2, panel.pair.first_key + tile.begin)) * size_);
    }
  }
}

void MaskGradient::finish(Slots slots, Threads threads) const {
  constexpr int64_t kPieceValues = 16384;
  const int64_t keys = dims_[3];
  const int64_t step = ceil_div(kPieceValues, keys);
  const Dims pieces{dims_[0], dims_[1], ceil_div(dims_[2], step)};
  threads.deal(Threads::worth(16.0 * static_cast<double>(dims_.product())), pieces.product(),
               [&](int /*thread*/, int64_t piece) {
                 Dims origin = index_at(piece, pieces);
                 origin[2] *= step;
                 const int64_t lines = std::min(step, dims_[2] - origin[2]);
                 const int64_t head = origin[0] * dims_[1] + origin[1];
                 const int64_t entry = head / entry_dims_[0];
                 const int64_t first_worker = entry * sharers_ * workers_ / pairs_;
                 const int64_t last_worker = ((entry + 1) * sharers_ - 1) * workers_ / pairs_;
                 char* const totals = sums_.set(slots, entry + first_worker) +
                                      (head % entry_dims_[0] * dims_[2] + origin[2]) * keys * size_;
                 if (last_worker != first_worker)
                   folds_.down_columns(totals + sums_.bytes(), sums_.bytes() / size_,
                                       last_worker - first_worker, lines * keys, totals);
                 writer_.run(slots, origin, lines, totals);
               });
}

}  // namespace fuseprim::impl::cpu::attention
