#include "cpu/pooling/tiles.hpp"

#include <utility>

namespace fuseprim::impl::cpu {
namespace {

constexpr int kRows = 2;
constexpr int kColumns = 3;
constexpr int kLanes = PoolingLoop::kLaneAxis;

bool joins_rows(const Map& map) {
  const auto continues = [&](const View& view) {
    return view.slot == kBlockSlot || view.strides[kRows] == view.strides[kColumns] * map.dims[kColumns];
  };
  return std::ranges::all_of(map.outputs, continues) && std::ranges::all_of(map.inputs, continues);
}

// The last two axes are a block's rows and columns. One transposition of the buffer can spare those of dst
// and its operands.
Dims block_order(const Map& map, int64_t lanes) {
  if (lanes == 1) return {0, kLanes, 1, kRows, kColumns};
  const auto is_planar = [](const View& view) {
    return view.slot != kBlockSlot && view.strides[kColumns] == 1 && view.strides[kLanes] > 1;
  };
  if (is_planar(map.dst()) && std::ranges::any_of(map.inputs, is_planar))
    return {0, 1, kRows, kLanes, kColumns};
  return {0, 1, kRows, kColumns, kLanes};
}

// The dims only guide the choice of tiles.
Map shaped_like_blocks(Map map, bool joins, const Dims& order) {
  if (joins) map.dims[kColumns] *= std::exchange(map.dims[kRows], 1);
  map.permute(order);
  return map;
}

}  // namespace

bool AxisTable::fill(const PoolingAxis& axis, Combine combine, int64_t first_index, int64_t count) {
  if (std::exchange(chosen_, {first_index, count}).first == first_index) return false;
  if (first_index < first_index_ || first_index > first_index_ + std::ssize(taps_) ||
      taps_.size() + weights_.size() > most_kept_) {
    first_index_ = first_index;
    taps_.clear();
    weights_.clear();
  }
  if (taps_.empty()) taps_.reserve(count);
  step_ = axis.step();
  const bool resamples = axis.rule == PoolingAxis::Rule::nearest || axis.rule == PoolingAxis::Rule::linear;
  if (const int64_t next = first_index_ + std::ssize(taps_); next < first_index + count) {
    resamples && !axis.backward ? append_resampled(axis, next, first_index + count)
                                : append(axis, combine, next, first_index + count);
  }
  int64_t begin = axis.positions();
  int64_t end = 0;
  const auto take = [&](const Taps& window) {
    if (window.count == 0) return false;
    begin = std::min(begin, window.first);
    end = std::max(end, window.first + (window.count - 1) * step_ + 1);
    return true;
  };
  // Without dilation the windows are in order.
  if (axis.dilation > 1 || !take(taps().front()) || !take(taps().back())) std::ranges::for_each(taps(), take);
  span_ = begin < end ? Window{begin, end - begin} : Window{};
  return true;
}

void AxisTable::append(const PoolingAxis& axis, Combine combine, int64_t begin, int64_t end) {
  for (int64_t index = begin; index < end; ++index) {
    const Window window = axis.window(index);
    const auto divisor = static_cast<double>(combine == Combine::mean ? axis.divisor(index) : 1);
    taps_.push_back({window.first, window.count, divisor, std::ssize(weights_)});
    for (int64_t tap = 0; combine == Combine::weighted && tap < window.count; ++tap)
      weights_.push_back(axis.weight(index, window.first + tap * step_));
  }
}

// The same by steps, since a division for each output would cost more than resampling a lone row.
void AxisTable::append_resampled(const PoolingAxis& axis, int64_t begin, int64_t end) {
  const bool is_linear = axis.rule == PoolingAxis::Rule::linear;
  const int64_t denominator = axis.denominator;
  const int64_t last = axis.input - 1;
  const int64_t whole_step = axis.slope / denominator;
  const int64_t part_step = axis.slope % denominator;
  const double unit = 1 / static_cast<double>(denominator);
  const int64_t start = axis.slope * begin + axis.intercept;
  int64_t part = (start % denominator + denominator) % denominator;
  int64_t whole = (start - part) / denominator;

  int64_t weight = std::ssize(weights_);
  taps_.resize(taps_.size() + (end - begin));
  if (is_linear) weights_.resize(weight + 2 * (end - begin));
  for (Taps& taps : std::span(taps_).last(end - begin)) {
    const bool is_between = is_linear && part != 0 && whole >= 0 && whole < last;
    taps = {std::clamp<int64_t>(whole, 0, last), is_between ? 2 : 1, 1, weight};
    if (is_linear) {
      weights_[weight++] = is_between ? static_cast<double>(denominator - part) * unit : 1;
      weights_[weight++] = static_cast<double>(part) * unit;
    }
    part += part_step;
    const bool carries = part >= denominator;
    part -= carries ? denominator : 0;
    whole += whole_step + (carries ? 1 : 0);
  }
}

void ColumnTable::fill(const AxisTable& columns, Combine combine, DataType type, int64_t lanes,
                       int64_t source_pitch) {
  const int64_t size = round_up(std::ssize(columns.taps()) * lanes, kGroup);
  const int64_t origin = columns.span().first;
  offsets_.assign(size, 0);
  counts_.assign(size, 0);
  int64_t most_taps = 0;
  for (int64_t lane = 0; lane < lanes; ++lane) {
    for (int64_t element = lane; const Taps& taps : columns.taps()) {
      offsets_[element] =
          static_cast<int32_t>(taps.count == 0 ? 0 : (taps.first - origin) * source_pitch + lane);
      counts_[element] = static_cast<int32_t>(taps.count);
      most_taps = std::max(most_taps, taps.count);
      element += lanes;
    }
  }
  distance_ = most_taps > 1 ? columns.step() * source_pitch : 0;
  type == fuseprim_f32 ? fill_factors<float>(columns, combine, lanes, most_taps)
                       : fill_factors<double>(columns, combine, lanes, most_taps);
  find_stretches(type, offsets_, counts_.data(), stretches_);
}

template <class T>
void ColumnTable::fill_factors(const AxisTable& columns, Combine combine, int64_t lanes, int64_t most_taps) {
  const int64_t size = std::ssize(counts_);
  const int64_t lists = combine == Combine::weighted ? most_taps : combine == Combine::mean ? 1 : 0;
  factors_.assign(lists * size * sizeof(T), 0);
  T* const factors = reinterpret_cast<T*>(factors_.data());
  if (combine == Combine::mean) std::fill_n(factors, size, T{1});
  for (int64_t lane = 0; lists != 0 && lane < lanes; ++lane) {
    for (int64_t element = lane; const Taps& taps : columns.taps()) {
      const double* const values =
          combine == Combine::mean ? &taps.divisor : columns.weights() + taps.first_weight;
      for (int64_t tap = 0; tap < (combine == Combine::mean ? 1 : taps.count); ++tap)
        factors[tap * size + element] = static_cast<T>(values[tap]);
      element += lanes;
    }
  }
}

TileMap::TileMap(const Map& map, int64_t lanes, int64_t pixel_bytes)
    : joined_columns_(joins_rows(map) ? map.dims[kColumns] : 0),
      pixel_bytes_(pixel_bytes),
      order_(block_order(map, lanes)),
      map_(shaped_like_blocks(map, joined_columns_ != 0, order_)) {}

void TileMap::run(Slots slots, Dims origin, TileShape pixels, int64_t lanes, char* buffer) const {
  if (pixels.count() == 0) return;
  if (pixels.columns == joined_columns_) pixels = {1, pixels.count()};
  const TileShape block =
      order_.back() == kLanes ? TileShape{pixels.columns, lanes} : TileShape{lanes, pixels.columns};
  for (int64_t row = 0; row < pixels.rows; ++row, ++origin[kRows])
    map_.run(slots, permuted(origin, order_), block, buffer + row * pixels.columns * pixel_bytes_);
}

}  // namespace fuseprim::impl::cpu
