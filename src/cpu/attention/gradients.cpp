#include "cpu/attention/gradients.hpp"

#include <cstring>

namespace fuseprim::impl::cpu::attention {

template <class T>
struct Gradients<T>::Bundle {
  int64_t count;
  std::array<Panel, kMostPanels> panels;
  std::array<Prepared, kMostPanels> queries;
  std::array<Prepared, kMostPanels> diff_dsts;
  std::array<RowState, kMostPanels> states;
};

template <class T>
Gradients<T>::Gradients(Plan& plan, const AttentionBackwardProblem& problem, int team)
    : scale_(static_cast<T>(problem.scale)),
      group_(problem.group()),
      depth_(problem.depth),
      value_depth_(problem.value_depth),
      adds_mask_(problem.adds_mask()),
      operands_(may_multiply_bf16(problem, kDomainOf<T>) && problem.diff_dst.type == fuseprim_bf16
                    ? fuseprim_bf16
                    : kTypeOf<T>),
      bundle_(std::min(most_panels(operands_), panels_of(problem.queries).count())),
      mainloop_(problem, operands_, true, buffers_),
      query_(side_of(problem, problem.query, problem.diff_key, depth_)),
      diff_dst_(side_of(problem, problem.diff_dst, problem.diff_value, value_depth_)),
      dst_reader_(problem, problem.dst, value_depth_, kTypeOf<T>, kTransposed),
      log_sum_exp_reader_(problem, problem.log_sum_exp, 1, kTypeOf<T>, {1, 1}),
      writer_(problem.epilogue, kTransposed),
      dsts_(buffers_.add<T>(value_depth_, kPanelRows, 2)),
      diff_products_(buffers_.add<T>(kMostTileKeys, kPanelRows)),
      derivatives_(buffers_.add<T>(problem.softcap == 0 ? 0 : kMostTileKeys, kPanelRows)),
      results_(buffers_.add<T>(round_up(depth_, kGroup), kPanelRows, bundle_)) {
  if (operands_ != kTypeOf<T>)
    diff_dst_reader_.emplace(problem, problem.diff_dst, value_depth_, kTypeOf<T>, kTransposed);
  for (const auto& [view, writer] :
       {std::pair(problem.diff_slopes, &diff_slopes_), {problem.diff_sinks, &diff_sinks_}}) {
    if (view) writer->emplace(Map{problem.query_rows(1), *view, kDomainOf<T>}, Pitches{1, 1});
  }
  if (problem.diff_mask) mask_gradient_.emplace(plan, problem, *problem.diff_mask, team, buffers_);
  buffers_.reserve(plan, team);
  sums_.reserve(plan, team);
}

template <class T>
Gradients<T>::Side Gradients<T>::side_of(const AttentionBackwardProblem& problem, const View& rows,
                                         const View& gradient, int64_t depth) {
  const int64_t pitch = round_up(depth, kGroup);
  return {{problem, rows, depth, operands_, Use::summed, bundle_, buffers_},
          pitch,
          {Map{problem.key_rows(depth), gradient, kDomainOf<T>}, {pitch, 1}},
          sums_.add<T>(round_up(problem.keys, kWordKeys), pitch)};
}

template <class T>
std::string Gradients<T>::description() const {
  return text("attention's gradients in ", mainloop_.products.description(), ", blocks of ",
              bundle_ * kPanelRows, " rows x ", mainloop_.block_keys, " keys");
}

template <class T>
Block<T> Gradients<T>::results_of(const Bundle& bundle, int64_t number, char* own) const {
  return {results_.in(own, number), depth_, bundle.panels[number].padded_rows(), kPanelRows};
}

template <class T>
void Gradients<T>::read(Slots slots, Bundle& bundle, int64_t number, char* own) const {
  const Panel& panel = bundle.panels[number];
  bundle.queries[number] = query_.source.read(slots, panel, number, own);
  bundle.diff_dsts[number] = diff_dst_.source.read(slots, panel, number, own);
  clear(results_of(bundle, number, own));

  const auto read_transposed = [&](const PanelReader& reader, T* buffer) {
    if (panel.rows() != panel.padded_rows())
      clear<T>({buffer + panel.rows() / kGroup * kGroup, value_depth_, kGroup, kPanelRows});
    reader.run(slots, panel, 0, value_depth_, buffer);
    return buffer;
  };
  const T* const diff_dst = diff_dst_reader_
                                ? read_transposed(*diff_dst_reader_, dsts_.in(own, 1))
                                : reinterpret_cast<const T*>(bundle.diff_dsts[number].transposed);
  RowState& state = bundle.states[number];
  kernels_.dot({read_transposed(dst_reader_, dsts_.in(own)), value_depth_, panel.padded_rows(), kPanelRows},
               diff_dst, state.deltas.data());
  state.offsets.fill(0);
  log_sum_exp_reader_.run(slots, panel, 0, 1, state.offsets.data());
  state.factors.fill(1);
  state.diff_slopes.fill(0);
}

// A large mask has rounded log(sum) out of the log-sum-exp, so such rows find their maximum and sum again.
template <class T>
void Gradients<T>::normalize_again(Slots slots, Bundle& bundle, char* own) const {
  const Scorer<T>& scorer = mainloop_.scorer;
  const auto is_lost = [&](T log_sum_exp) {
    return std::isfinite(log_sum_exp) && std::abs(log_sum_exp) > AttentionBackwardProblem::kMostTrusted;
  };
  for (int64_t number = 0; number < bundle.count; ++number) {
    const Panel& panel = bundle.panels[number];
    RowState& state = bundle.states[number];
    if (std::none_of(state.offsets.begin(), state.offsets.begin() + panel.rows(), is_lost)) continue;
    // The sink is one more score.
    Row<T> sinks = scorer.sinks_of(slots, panel);
    const Block<T> sink_block{sinks.data(), 1, panel.padded_rows(), 0};
    RunningSoftmax<T> softmax;
    softmax.reset();
    softmax.maxima = sinks;
    softmax.add(scorer.kernels, sink_block, {});
    mainloop_.walk(slots, {&panel, 1}, &bundle.queries[number], own, [&](const Meeting<T>& at) {
      scorer.score(slots, panel, at.tile, own, softmax.maxima.data());
      softmax.add(scorer.kernels, at.products, {});
    });
    for (int64_t row = 0; row < panel.rows(); ++row) {
      if (!is_lost(state.offsets[row])) continue;
      state.offsets[row] = softmax.maxima[row];
      state.factors[row] = 1 / softmax.sums[row];
    }
  }
}

template <class T>
void Gradients<T>::meet(Slots slots, Bundle& bundle, const Meeting<T>& at, char* own, char* sums,
                        char* mask_sums) const {
  const Scorer<T>& scorer = mainloop_.scorer;
  const Products<T>& products = mainloop_.products;
  const Panel& panel = bundle.panels[at.number];
  RowState& state = bundle.states[at.number];
  const Block<T>& weights = at.products;
  T* const derivatives = derivatives_.bytes == 0 ? nullptr : derivatives_.in(own);
  Row<T> unused{};
  scorer.score(slots, panel, at.tile, own, unused.data(), derivatives);
  kernels_.weigh(weights, state.offsets.data(), state.factors.data());

  const Block<T> diffs{diff_products_.in(own), weights.lines, weights.columns, kPanelRows};
  products.multiply(at.values, at.tile, bundle.diff_dsts[at.number], diffs);
  const Thinning<T> dropout = scorer.thinning_of(slots, panel, at.tile, own);
  kernels_.differentiate(
      diffs, {.weights = weights.values,
              .deltas = state.deltas.data(),
              .dropout = dropout,
              .diff_scores = mask_gradient_ ? static_cast<T*>(mask_gradient_->tile_buffer(own)) : nullptr,
              .positions = scorer.positions(own),
              .diff_slopes = diff_slopes_ ? state.diff_slopes.data() : nullptr,
              .derivatives = derivatives,
              .scale = scale_});
  if (mask_gradient_) mask_gradient_->add(panel, at.tile, own, mask_sums);
  products.gather(at.keys, at.tile, {diffs, weights.values}, panel.rows(), results_of(bundle, at.number, own),
                  own);
  const auto scatter = [&](const typename Scorer<T>::Factors& factors, Prepared& rows, const Side& side) {
    products.scatter(factors, at.tile, rows, side.sums.in(sums) + at.tile.begin * side.pitch, side.pitch,
                     own);
  };
  scatter({diffs, weights.values}, bundle.queries[at.number], query_);
  scatter(scorer.thin(weights, dropout, own), bundle.diff_dsts[at.number], diff_dst_);
}

template <class T>
void Gradients<T>::finish_rows(Slots slots, Bundle& bundle, int64_t number, char* own) const {
  const Panel& panel = bundle.panels[number];
  RowState& state = bundle.states[number];
  writer_.run(slots, panel, results_of(bundle, number, own).values);
  if (diff_slopes_) diff_slopes_->run(slots, panel, state.diff_slopes.data());
  if (!diff_sinks_) return;
  Row<T> terms = mainloop_.scorer.sinks_of(slots, panel);
  kernels_.weigh({terms.data(), 1, panel.padded_rows(), 0}, state.offsets.data(), state.factors.data());
  for (int64_t row = 0; row < panel.rows(); ++row)
    terms[row] = panel.pair.is_padding || terms[row] == 0 ? 0 : -terms[row] * state.deltas[row];
  diff_sinks_->run(slots, panel, terms.data());
}

template <class T>
void Gradients<T>::run(Slots slots, const Task& task, int thread, int64_t sums, char* mask_sums) const {
  char* const own = buffers_.set(slots, thread);
  char* const own_sums = sums_.set(slots, sums);
  for (const Side* side : {&query_, &diff_dst_})
    std::memset(side->sums.in(own_sums), 0,
                round_up(task.pair.key_lines, kWordKeys) * side->pitch * sizeof(T));
  const Panels all = panels_of(task.pair.queries);
  const AmxScope scope = mainloop_.products.scope();
  Bundle bundle;
  // Parts take panels in turn, since causal ones grow longer.
  for (int64_t first = task.part; first < all.count(); first += bundle_ * task.parts) {
    bundle.count = std::min(bundle_, ceil_div(all.count() - first, task.parts));
    for (int64_t number = 0; number < bundle.count; ++number) {
      bundle.panels[number] = all.at(task.pair, first + number * task.parts);
      read(slots, bundle, number, own);
    }
    if (adds_mask_) normalize_again(slots, bundle, own);
    mainloop_.walk(slots, std::span(bundle.panels).first(bundle.count), bundle.queries.data(), own,
                   [&](const Meeting<T>& at) { meet(slots, bundle, at, own, own_sums, mask_sums); });
    for (int64_t number = 0; number < bundle.count; ++number) finish_rows(slots, bundle, number, own);
  }
}

template <class T>
void Gradients<T>::finish_keys(Slots slots, const Task& task, int64_t first_sums) const {
  const Pair& pair = task.pair;
  const int64_t share = ceil_div(pair.key_lines, task.parts);
  const KeyRange keys = KeyRange{task.part * share, (task.part + 1) * share}.within({0, pair.key_lines});
  if (keys.is_empty()) return;
  const int64_t apart = sums_.bytes() / sizeof(T);
  for (const Side* side : {&query_, &diff_dst_}) {
    T* const totals = side->sums.in(sums_.set(slots, first_sums)) + keys.begin * side->pitch;
    if (task.parts > 1) add_(totals + apart, apart, task.parts - 1, keys.size() * side->pitch, totals);
    side->writer.run(slots, {pair.batch, pair.key_head, pair.first_key + keys.begin}, keys.size(), totals);
  }
}

template class Gradients<float>;
template class Gradients<double>;

}  // namespace fuseprim::impl::cpu::attention
