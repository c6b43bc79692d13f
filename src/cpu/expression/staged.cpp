#include "cpu/expression/staged.hpp"

#include <memory>

#include "common/domain.hpp"
#include "cpu/runtime/indexing.hpp"

namespace fuseprim::impl::cpu {
namespace {

constexpr int64_t kBlockBytes = 256 * 1024;
constexpr int64_t kSmallestBlockBytes = 32 * 1024;  // so that each thread has several
constexpr int64_t kRunBytes = 512;                  // of dst
// Below either of these, tiles find their lines in the caches or in few pages.
constexpr int64_t kSmallestSourceBytes = 4 << 20;
constexpr int64_t kShortestSide = 128;

// Padding at most triples a block's lines, and rounding to whole cache lines adds a little.
struct alignas(kCacheLine) Buffer {
  char values[4 * kBlockBytes];
};

char* buffer() {
  thread_local const auto own = std::make_unique_for_overwrite<Buffer>();
  return own->values;
}

bool is_laid_out_otherwise(const View& view) {
  return view.strides.from_end(1) != 0 && view.strides.back() != 0 && !has_dense_columns(view);
}

Map transposed(Map map) {
  map.transpose();
  return map;
}

}  // namespace

std::optional<StagedMap> StagedMap::plan(const Map& map, bool past_caches, int64_t threads) {
  const TileShape whole{map.dims.from_end(1), map.dims.back()};
  const auto src = std::ranges::find_if(
      map.inputs, [](const View& input) { return !input.is_index() && has_dense_columns(input); });
  // 4-bit elements would be unpacked twice, which costs more than short runs do.
  if (src == map.inputs.end() || is_nibble(src->type) || is_nibble(map.dst().type) ||
      map.dst().strides.back() != 1 || std::min(whole.rows, whole.columns) < kShortestSide ||
      map.dims.product() * size_of(src->type) < kSmallestSourceBytes)
    return std::nullopt;

  // The narrower type is the cheaper to transpose.
  const bool stages_dst = size_of(map.dst().type) < size_of(src->type) &&
                          std::ranges::none_of(map.inputs, is_laid_out_otherwise) &&
                          std::ranges::none_of(std::span(map.outputs).subspan(1), is_laid_out_otherwise);
  const DataType type = stages_dst ? map.dst().type : src->type;
  const int64_t size = size_of(type);
  const int64_t capacity =
      std::clamp(map.dims.product() / (4 * threads), kSmallestBlockBytes / size, kBlockBytes / size);
  TileShape block{};
  block.columns =
      even_piece(whole.columns, std::max(kRunBytes / size, capacity / whole.rows), kCacheLine / size);
  block.rows = even_piece(whole.rows, capacity / block.columns, kCacheLine / size);
  // An odd number of cache lines spreads a column over all the cache's sets.
  const int64_t pitch = (block.rows * size / kCacheLine | 1) * kCacheLine / size;
  const View staged{
      .slot = kBlockSlot, .type = type, .strides = joined(Dims::filled(map.dims.size() - 2, 0), {1, pitch})};

  Map changed = map;
  (stages_dst ? changed.dst() : changed.inputs[src - map.inputs.begin()]) = staged;
  if (stages_dst)
    return StagedMap(transposed(changed), conversion(map.dims, staged, map.dst()), block, past_caches);
  return StagedMap(transposed(conversion(map.dims, *src, staged)), changed, block, past_caches);
}

void StagedMap::run(Slots slots, const Dims& origin, TileShape block) const {
  Dims swapped = origin;
  std::swap(swapped.from_end(1), swapped.back());
  reading_.run(slots, swapped, {block.columns, block.rows}, buffer());
  writing_.run(slots, origin, block, buffer());
}

}  // namespace fuseprim::impl::cpu
