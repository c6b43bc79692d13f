#include "cpu/attention/panels.hpp"

#include <cstring>

#include "cpu/kernels/product.hpp"
#include "cpu/runtime/indexing.hpp"

namespace fuseprim::impl::cpu::attention {

Panels::Panels(int64_t group, int64_t queries, Domain domain)
    : group_(group),
      lanes_(vector_lanes(type_of(domain))),
      heads_(even_piece(group, kPanelRows / std::max<int64_t>(queries, 1))),
      head_steps_(ceil_div(group, heads_)),
      count_(head_steps_ * ceil_div(queries, kPanelRows)) {}

Panel Panels::at(const Pair& pair, int64_t number) const {
  const int64_t member = number % head_steps_ * heads_;
  const int64_t query = number / head_steps_ * kPanelRows;
  return {.pair = pair,
          .head = pair.key_head * group_ + member,
          .heads = std::min(heads_, group_ - member),
          .query = query,
          .queries = std::min(kPanelRows, pair.queries - query),
          .lanes = lanes_};
}

Copier::Copier(const View& view, TileShape largest, DataType type, Pitches pitches)
    : from_{nullptr, view.strides[2] * size_of(view.type), view.strides[3] * size_of(view.type)},
      to_{nullptr, pitches.row * size_of(type), pitches.column * size_of(type)},
      mover_(mover(size_of(type))),
      transposes_(pitches.column != 1) {
  if (view.type == type) return;
  Map map({largest.rows, largest.columns},
          {.slot = 1, .type = type, .strides = {pitches.row, pitches.column}},
          type == fuseprim_f64 ? Domain::f64 : Domain::f32);
  map.t() = map.load({.slot = 0, .type = view.type, .strides = {view.strides[2], view.strides[3]}});
  if (transposes_) map.swap_axes(0, 1);
  conversion_.emplace(map);
}

void Copier::run(const char* first, TileShape block, void* buffer) const {
  void* const slots[] = {const_cast<char*>(first), buffer};
  if (conversion_)
    return conversion_->run(slots, {}, transposes_ ? TileShape{block.columns, block.rows} : block);
  mover_({static_cast<char*>(slots[0]), from_.row, from_.column},
         {static_cast<char*>(buffer), to_.row, to_.column}, block.rows, block.columns);
}

void PanelReader::run(Slots slots, const Panel& panel, int64_t first_column, int64_t columns,
                      void* buffer) const {
  for (int64_t member = 0; member < panel.heads; ++member) {
    copier_.run(
        address_at(view_, slots, {panel.pair.batch, panel.head + member, panel.first_line(), first_column}),
        {panel.queries, columns}, static_cast<char*>(buffer) + member * panel.queries * copier_.row_bytes());
  }
}

void HeadReader::read(Slots slots, int64_t batch, int64_t head, void* value) const {
  const char* const stored = address_at(view_, slots, {batch, head});
  if (converter_ != nullptr) return converter_(stored, value, 1);
  std::memcpy(value, stored, size_of(view_.type));
}

RowWriter::RowWriter(const Map& epilogue, Pitches pitches)
    : columns_(epilogue.dims.back()),
      row_bytes_(pitches.row * size_of(type_of(epilogue.domain))),
      map_(epilogue.reading({.slot = kBlockSlot,
                             .type = type_of(epilogue.domain),
                             .strides = {0, 0, pitches.row, pitches.column}})) {}

void RowWriter::run(Slots slots, const Panel& panel, const void* buffer) const {
  for (int64_t member = 0; member < panel.heads; ++member) {
    run(slots, {panel.pair.batch, panel.head + member, panel.first_line()}, panel.queries,
        static_cast<const char*>(buffer) + member * panel.queries * row_bytes_);
  }
}

KeyReader::KeyReader(const Attention& problem, const View& view, TileShape largest, DataType type,
                     int64_t pitch)
    : view_(view),
      pages_(problem.pages),
      depth_(largest.columns),
      type_(type),
      pitch_(pitch),
      copier_(view, largest, type, {pitch, 1}) {}

KeyRange KeyReader::first_run(KeyRange keys) const {
  return pages_ ? keys.within({0, round_up(keys.begin + 1, pages_->size)}) : keys;
}

const char* KeyReader::address_of(Slots slots, const Pair& pair, int64_t key) const {
  int64_t outer = pair.batch;
  int64_t line = pair.first_key + key;
  if (pages_) {
    // A block may start before the window, where the table holds anything. Hidden keys can come from any
    // page.
    const int64_t entry = std::max(key, pair.seen().begin) / pages_->size;
    const Dims& strides = pages_->table.strides;
    outer = integer_at(pages_->table, slots, pair.batch * strides[0] + entry * strides[1]);
    line = key % pages_->size;
  }
  const Dims& strides = view_.strides;
  return view_.address(slots) +
         (outer * strides[0] + pair.key_head * strides[1] + line * strides[2]) * size_of(view_.type);
}

Matrix KeyReader::in_place(Slots slots, const Pair& pair, KeyRange run) const {
  return {address_of(slots, pair, run.begin), type_, view_.strides[2], run.size(), depth_};
}

Matrix KeyReader::copy(Slots slots, const Pair& pair, KeyRange keys, void* buffer) const {
  for (KeyRange run{}, rest = keys; !rest.is_empty(); rest.begin = run.end) {
    run = first_run(rest);
    copier_.run(address_of(slots, pair, run.begin), {run.size(), depth_},
                static_cast<char*>(buffer) + (run.begin - keys.begin) * copier_.row_bytes());
  }
  return {static_cast<const char*>(buffer), type_, pitch_, keys.size(), depth_};
}

void KeyReader::locate(Slots slots, const Pair& pair, KeyRange keys, const char** lines) const {
  const int64_t step = view_.strides[2] * size_of(view_.type);
  for (KeyRange run{}; !keys.is_empty(); keys.begin = run.end) {
    run = first_run(keys);
    const char* const first = address_of(slots, pair, run.begin);
    for (int64_t line = 0; line < run.size(); ++line) *lines++ = first + line * step;
  }
}

}  // namespace fuseprim::impl::cpu::attention
