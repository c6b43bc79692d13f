#include "cpu/attention/products.hpp"

#include <cstdlib>
#include <cstring>

#include "cpu/attention/specials.hpp"
#include "cpu/onednn/onednn.hpp"

namespace fuseprim::impl::cpu::attention {
namespace {

static_assert(kWordKeys == Amx::kDepth && kGroup == Amx::kRows);

bool is_paired(DataType type) { return type == fuseprim_bf16; }

int64_t pitch_of(int64_t depth, DataType type) {
  return round_up(depth, is_paired(type) ? Amx::kDepth : kGroup);
}

// The lines that a product may read.
int64_t padded(int64_t lines, DataType type) {
  return is_paired(type) ? round_up(lines, Amx::kDepth) : lines;
}

}  // namespace

bool may_multiply_bf16(const Attention& problem, Domain domain) {
  const auto fits = [](DataType type) { return type == fuseprim_bf16 || size_of(type) == 1; };
  return domain == Domain::f32 && problem.query.type == fuseprim_bf16 && fits(problem.key.type) &&
         fits(problem.value.type) && onednn::has_dot_products(fuseprim_bf16);
}

KeySource::KeySource(const Attention& problem, const View& view, TileShape largest, DataType type, Use use,
                     Buffers& buffers)
    : type_(type),
      depth_(largest.columns),
      pitch_(pitch_of(depth_, type)),
      reader_(problem, view, largest, type, pitch_),
      // Lines that lie far apart, as when heads are interleaved, would compete for the same cache sets.
      may_stay_(reader_.suits_in_place() && (is_paired(type) ? view.strides[2] == pitch_ && pitch_ == depth_
                                                             : std::abs(view.strides[2]) <= 2 * depth_)),
      transposes_(is_paired(type) && use == Use::summed),
      copy_(buffers.add(may_stay_ && !is_paired(type) && !problem.pages ? 0 : padded(largest.rows, type),
                        pitch_, 1, size_of(type))),
      transposed_(buffers.add(transposes_ ? pitch_ : 0, kMostTileKeys, 1, size_of(type))) {}

Matrix KeySource::lines_of(Slots slots, const Pair& pair, KeyRange keys, char* own) const {
  const int64_t lines = padded(keys.size(), type_);
  if (may_stay_ && lines == keys.size() && reader_.first_run(keys).end == keys.end) {
    const Matrix matrix = reader_.in_place(slots, pair, keys);
    // AMX loads lines that straddle cache lines at half the rate.
    if (!is_paired(type_) || reinterpret_cast<uintptr_t>(matrix.data) % kCacheLine == 0) return matrix;
  }
  if (is_paired(type_)) {
    const int64_t first = pitch_ == depth_ ? keys.size() : 0;
    std::memset(copy_.in(own) + first * pitch_ * 2, 0, (lines - first) * pitch_ * 2);
  }
  return reader_.copy(slots, pair, keys, copy_.in(own));
}

Prepared KeySource::read(Slots slots, const Pair& pair, KeyRange keys, char* own) const {
  const Matrix lines = lines_of(slots, pair, keys, own);
  if (!transposes_) return {.lines = lines, .first_key = keys.begin};
  mover_({const_cast<char*>(lines.data), 2, pitch_ * 2}, {transposed_.in(own), kMostTileKeys * 2, 2},
         round_up(depth_, kGroup), padded(keys.size(), type_));
  return {.lines = lines, .transposed = transposed_.in(own), .first_key = keys.begin};
}

PanelSource::PanelSource(const Attention& problem, const View& view, int64_t depth, DataType type, Use use,
                         int64_t panels, Buffers& buffers)
    : type_(type),
      depth_(depth),
      pitch_(pitch_of(depth, type)),
      use_(use),
      reader_(problem, view, depth, type, {pitch_, 1}),
      lines_(buffers.add(kPanelRows, pitch_, use == Use::summed ? panels : 1, size_of(type))),
      transposed_(buffers.add(pitch_, kPanelRows, panels, size_of(type))),
      paired_(buffers.add(is_paired(type) && use == Use::summed ? kPanelRows : 0, pitch_, panels,
                          size_of(type))) {}

Prepared PanelSource::read(Slots slots, const Panel& panel, int64_t number, char* own) const {
  const int64_t line_bytes = pitch_ * size_of(type_);
  char* const lines = lines_.in(own, use_ == Use::summed ? number : 0);
  const int64_t rows = padded(panel.padded_rows(), type_);
  const int64_t first_cleared = pitch_ == depth_ ? panel.rows() : 0;
  std::memset(lines + first_cleared * line_bytes, 0, (rows - first_cleared) * line_bytes);
  reader_.run(slots, panel, 0, depth_, lines);

  Prepared prepared{{lines, type_, pitch_, panel.rows(), depth_}, transposed_.in(own, number)};
  const int lane = std::max(size_of(type_), 4);
  mover(lane)({lines, lane, line_bytes}, {transposed_.in(own, number), kPanelRows * lane, lane},
              line_bytes / lane, panel.padded_rows());
  if (paired_.bytes == 0) return prepared;
  prepared.paired = paired_.in(own, number);
  bf16_kernels().interleave({lines, type_, pitch_, rows, depth_},
                            reinterpret_cast<uint16_t*>(paired_.in(own, number)));
  return prepared;
}

template <class T>
Products<T>::Products(const Attention& problem, DataType type, Buffers& buffers)
    : type_(type),
      amx_(is_paired(type) ? amx() : nullptr),
      multiply_(amx_ != nullptr ? amx_->multiply : outer_kernel({type, type, kTypeOf<T>})),
      rounded_(buffers.add<uint16_t>(is_paired(type) ? kMostTileKeys : 0, kPanelRows)),
      finite_(buffers.add(kMostTileKeys, pitch_of(std::max(problem.depth, problem.value_depth), type), 1,
                          size_of(type))) {}

template <class T>
std::string Products<T>::description() const {
  return text(kDomainOf<T>, amx_ != nullptr    ? " with bf16 products on AMX"
                            : is_paired(type_) ? " with bf16 products"
                                               : "");
}

template <class T>
bool Products<T>::must_guard(const Tile& tile, Prepared& operand) const {
  if (!tile.hides && padded(tile.size(), type_) == tile.size()) return false;
  if (!operand.has_specials) operand.has_specials = has_specials(operand.lines);
  return *operand.has_specials;
}

template <class T>
void Products<T>::multiply(const Prepared& keys, const Tile& tile, const Prepared& rows,
                           const Block<T>& result) const {
  const Matrix lines = keys.lines.slice(tile.begin - keys.first_key, tile.size());
  const int64_t group = is_paired(type_) ? 2 : 1;
  multiply_({lines.data, lines.pitch, group, rows.transposed, group * kPanelRows, result.values, kPanelRows,
             result.lines, result.columns, round_up(lines.columns, group), false});
}

template <class T>
void Products<T>::gather(Prepared& keys, const Tile& tile, const Scorer<T>::Factors& factors, int64_t rows,
                         const Block<T>& sums, char* own) const {
  const int64_t first = tile.begin - keys.first_key;
  const Matrix lines = keys.lines.slice(first, tile.size());
  const bool guards = must_guard(tile, keys);
  Product product{
      .c = sums.values, .c_row = kPanelRows, .m = sums.lines, .n = sums.columns, .accumulate = true};
  if (!is_paired(type_)) {
    const Matrix a = guards ? finite_copy(lines, finite_.in(own), lines.columns) : lines;
    std::tie(product.a, product.a_row, product.a_column) = std::tuple(a.data, 1, a.pitch);
    std::tie(product.b, product.b_row, product.k) = std::tuple(factors.block.values, kPanelRows, tile.size());
  } else if constexpr (std::is_same_v<T, float>) {
    Matrix a{keys.transposed + first * 2, type_, kMostTileKeys, round_up(sums.lines, kGroup),
             padded(tile.size(), type_)};
    if (guards) a = finite_copy(a, finite_.in(own), a.pitch);
    bf16_.pair_lines(factors.block, rounded_.in(own));
    std::tie(product.a, product.a_row, product.a_column) = std::tuple(a.data, a.pitch, 2);
    std::tie(product.b, product.b_row, product.k) =
        std::tuple(rounded_.in(own), 2 * kPanelRows, round_up(tile.size(), 2));
  }
  multiply_(product);
  if (guards)
    add_specials<T>(lines,
                    {factors.block.values, factors.weights, kTransposed, rows, sums.values, kTransposed});
}

template <class T>
void Products<T>::scatter(const Scorer<T>::Factors& factors, const Tile& tile, Prepared& rows, T* sums,
                          int64_t pitch, char* own) const {
  const Matrix& lines = rows.lines;
  const bool guards = must_guard(tile, rows);
  Product product{factors.block.values, kPanelRows, 1,           nullptr, 0, sums, pitch,
                  tile.size(),          pitch,      lines.lines, true};
  Matrix b{lines.data, type_, lines.pitch, lines.lines, lines.pitch};
  if constexpr (std::is_same_v<T, float>) {
    if (is_paired(type_)) {
      bf16_.keep_lines(factors.block, lines.lines, rounded_.in(own));
      std::tie(product.a, product.a_column, product.k) =
          std::tuple(rounded_.in(own), 2, round_up(lines.lines, 2));
      b = {rows.paired, type_, 2 * lines.pitch, padded(lines.lines, type_) / 2, 2 * lines.pitch};
    }
  }
  if (guards) b = finite_copy(b, finite_.in(own), b.pitch);
  product.b = b.data;
  product.b_row = b.pitch;
  multiply_(product);
  if (guards)
    add_specials<T>(lines,
                    {factors.block.values, factors.weights, {kPanelRows, 1}, tile.size(), sums, {pitch, 1}});
}

template class Products<float>;
template class Products<double>;

}  // namespace fuseprim::impl::cpu::attention
