#include "cpu/convolution/boxes.hpp"

#include "cpu/convolution/cost.hpp"
#include "cpu/runtime/indexing.hpp"

namespace fuseprim::impl::cpu::convolution {
namespace {

// A block of this many elements pays for starting it.
constexpr int64_t kPayingBlock = 1024;
constexpr int64_t kShortestTransposed = 4;
constexpr int64_t kSmallCopy = 2048;

int64_t stride_of(const Dims& side, const Dims& strides) {
  return side.empty() ? 0 : strides[static_cast<int>(side[0])];
}

}  // namespace

Boxes::Boxes(const Dims& whole, int64_t most_positions) : whole_(whole), sizes_(whole), counts_(whole) {
  for (int axis = whole.size() - 1; axis >= 0; --axis) {
    sizes_[axis] = even_piece(whole[axis], most_positions);
    counts_[axis] = ceil_div(whole[axis], sizes_[axis]);
    most_positions /= whole[axis];
  }
}

Boxes Boxes::within(const Dims& whole) const {
  Boxes fewer = *this;
  fewer.whole_ = whole;
  for (int axis = 0; axis < whole.size(); ++axis) fewer.counts_[axis] = ceil_div(whole[axis], sizes_[axis]);
  return fewer;
}

Box Boxes::at(int64_t index) const {
  Box box{index_at(index, counts_), sizes_};
  for (int axis = 0; axis < sizes_.size(); ++axis) {
    box.origin[axis] *= sizes_[axis];
    box.sizes[axis] = std::min(sizes_[axis], whole_[axis] - box.origin[axis]);
  }
  return box;
}

std::vector<int64_t> Boxes::offsets(const Dims& strides) const { return list_offsets(sizes_, strides); }

void list_offsets(const Dims& sizes, const Dims& strides, int64_t first, int64_t* offsets) {
  offsets[0] = first;
  int64_t count = 1;
  for (int axis = sizes.size() - 1; axis >= 0; count *= sizes[axis--]) {
    for (int64_t index = 1; index < sizes[axis]; ++index) {
      const int64_t shift = index * strides[axis];
      for (int64_t inner = 0; inner < count; ++inner) offsets[index * count + inner] = offsets[inner] + shift;
    }
  }
}

std::vector<int64_t> list_offsets(const Dims& sizes, const Dims& strides) {
  std::vector<int64_t> offsets(sizes.product());
  list_offsets(sizes, strides, 0, offsets.data());
  return offsets;
}

BoxMap::Sides BoxMap::choose_sides(const Dims& sizes, const Dims& buffer, const Dims& tensor,
                                   std::span<Dims* const> others) {
  Dims free;  // the buffer's innermost first
  for (int axis = sizes.size() - 1; axis >= 0; --axis) {
    if (sizes[axis] > 1) free.push_back(axis);
  }
  std::ranges::sort(free, {}, [&](int64_t axis) { return buffer[static_cast<int>(axis)]; });
  // With the axes after it that every tensor steps through evenly.
  const auto side_from = [&](int place) {
    Dims side;
    for (int64_t extent = 1; place < free.size(); ++place) {
      const auto axis = static_cast<int>(free[place]);
      const auto continues = [&](const Dims* strides) {
        return side.empty() || (*strides)[axis] == stride_of(side, *strides) * extent;
      };
      if (!continues(&buffer) || !continues(&tensor) || !std::ranges::all_of(others, continues)) break;
      side.push_back(axis);
      extent *= sizes[axis];
    }
    return side;
  };
  const Dims columns = side_from(0);
  Dims rows = side_from(columns.size());
  const auto extent = [&](const Dims& side) { return permuted(sizes, side).product(); };
  const auto step = [&](const Dims& side) { return std::abs(stride_of(side, tensor)); };
  for (int place = columns.size() + 1; place < free.size(); ++place) {
    const Dims other = side_from(place);
    // A transposition needs the tensor's innermost axis, if that fills a vector or the block is large anyway.
    const auto transposes = [&](const Dims& side) {
      return step(columns) > 1 && step(side) == 1 &&
             (extent(side) >= kShortestTransposed || extent(side) * extent(columns) >= kPayingBlock / 2);
    };
    const bool is_small = extent(rows) * extent(columns) < kPayingBlock;
    if (transposes(other) || (!transposes(rows) && is_small && extent(other) > extent(rows))) rows = other;
  }
  return {rows, columns};
}

Map BoxMap::with_sides(Map map) {
  fills_ = map.dst().slot == kBlockSlot;
  const View& buffer = fills_ ? map.dst() : *std::ranges::find(map.inputs, kBlockSlot, &View::slot);
  buffer_steps_ = buffer.strides;
  for (int64_t& step : buffer_steps_) step *= size_of(buffer.type);
  const std::vector<Dims*> tensors = map.all_strides();
  sides_ = choose_sides(sizes_, buffer.strides, (fills_ ? map.inputs[0] : map.dst()).strides, tensors);
  // If the buffer is transposed as it is loaded, operands that lie as dst does need not be.
  const auto lies_across = [&](const View& view) {
    return stride_of(sides_.rows, view.strides) == 1 && std::abs(stride_of(sides_.columns, view.strides)) > 1;
  };
  if (!fills_ && lies_across(map.dst()) && std::ranges::any_of(map.inputs, lies_across))
    std::swap(sides_.rows, sides_.columns);
  for (const Dims& side : {sides_.rows, sides_.columns}) {
    for (Dims* strides : tensors) strides->push_back(stride_of(side, *strides));
    // Only the last two sizes shape the tiles. The others tell whether the tensors are likely to be cached.
    map.dims.push_back(permuted(sizes_, side).product());
    for (const int64_t each : side) {
      const auto axis = static_cast<int>(each);
      map.dims[axis] = ceil_div(map.dims[axis], sizes_[axis]);
    }
  }
  if (map.is_copy() && map.dims.from_end(1) * map.dims.back() <= kSmallCopy)
    copied_ = fills_ ? map.input(map.t()) : map.dst();
  return map;
}

BoxMap::BoxMap(Map map, const Dims& sizes) : sizes_(sizes), map_(with_sides(std::move(map))) {}

BoxMap::BoxMap(Plan& plan, Map map, const Dims& sizes, const Dims& task_sizes)
    : partials_(plan, map, task_sizes),
      sizes_(sizes),
      map_(with_sides(std::move(map)), {.part_strides = partials_.part_strides()}) {}

void BoxMap::run(Slots slots, const Box& box, char* buffer) const {
  Dims blocks = box.sizes;
  const auto take = [&](const Dims& side) {
    int64_t extent = 1;
    for (const int64_t each : side) {
      const auto axis = static_cast<int>(each);
      extent *= std::exchange(blocks[axis], 1);
      if (box.sizes[axis] != sizes_[axis]) break;
    }
    return extent;
  };
  const TileShape shape{take(sides_.rows), take(sides_.columns)};
  Dims origin = box.origin;
  Dims loops;
  for (int axis = blocks.size() - 1; axis >= 0; --axis) {
    if (blocks[axis] > 1) loops.push_back(axis);
  }
  const auto for_each_block = [&](const auto& body) {
    for (int64_t left = blocks.product(); left > 0; --left) {
      body();
      for (int place = 0; left > 1; ++place) {
        const auto axis = static_cast<int>(loops[place]);
        buffer += buffer_steps_[axis];
        if (++origin[axis] < box.origin[axis] + blocks[axis]) break;
        origin[axis] = box.origin[axis];
        buffer -= blocks[axis] * buffer_steps_[axis];
      }
    }
  };
  if (!copied_) {
    const Dims task = partials_.task_at(box.origin);
    return for_each_block([&] { map_.run(slots, origin, shape, buffer, task); });
  }
  const View& tensor = *copied_;
  const int size = size_of(tensor.type);
  const Mover move = mover(size);
  Grid near{nullptr, stride_of(sides_.rows, buffer_steps_), stride_of(sides_.columns, buffer_steps_)};
  Grid far{nullptr, tensor.strides.from_end(1) * size, tensor.strides.back() * size};
  for_each_block([&] {
    near.data = buffer;
    far.data = address_at(tensor, slots, origin);
    move(fills_ ? far : near, fills_ ? near : far, shape.rows, shape.columns);
  });
}

double BoxMap::cycles(const Dims& sizes, const Dims& buffer, const Dims& tensor) {
  const Sides sides = choose_sides(sizes, buffer, tensor, {});
  const TileShape shape{permuted(sizes, sides.rows).product(), permuted(sizes, sides.columns).product()};
  const int64_t blocks = sizes.product() / shape.count();
  return static_cast<double>(blocks) * block_cycles(shape, stride_of(sides.columns, buffer),
                                                    stride_of(sides.rows, tensor),
                                                    stride_of(sides.columns, tensor));
}

}  // namespace fuseprim::impl::cpu::convolution
