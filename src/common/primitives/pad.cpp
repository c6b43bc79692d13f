#include <utility>

#include "common/api/primitive_desc.hpp"
#include "common/api/sized_struct.hpp"

using namespace fuseprim::impl;

namespace {

// Padding that repeats src has three pieces along each axis, in every combination.
constexpr int kMostRepeatingAxes = 6;
constexpr int64_t kMostPadding = int64_t{1} << 61;

// Indices of dst along one axis, and where in src the first lies and how the others follow.
struct Stretch {
  int64_t begin;
  int64_t end;
  int64_t first;
  int64_t step;
};

// Those in front of src, of src and behind it, as far as they lie within dst.
std::array<Stretch, 3> stretches_of(fuseprim_pad_alg_t alg, int axis, int64_t front, int64_t size,
                                    int64_t padded) {
  require(front >= -kMostPadding && front <= kMostPadding, "the padding ", front, " is out of range");
  const int64_t back = padded - front - size;
  const int64_t skipped = alg == fuseprim_pad_reflect ? 1 : 0;
  if (const int64_t widest = std::max(front, back); widest > 0 && alg != fuseprim_pad_constant) {
    require(size > 0 && (alg == fuseprim_pad_edge || widest <= size - skipped), alg, " cannot pad the ", size,
            " elements of axis ", axis, " by ", widest);
  }
  const int64_t step = alg == fuseprim_pad_edge ? 0 : alg == fuseprim_pad_wrap ? 1 : -1;
  std::array<Stretch, 3> stretches{{{0, front,
                                     step == 0  ? 0
                                     : step > 0 ? size - front
                                                : front - 1 + skipped,
                                     step},
                                    {front, front + size, 0, 1},
                                    {front + size, padded, step > 0 ? 0 : size - 1 - skipped, step}}};
  for (Stretch& stretch : stretches) {
    const int64_t begin = std::clamp<int64_t>(stretch.begin, 0, padded);
    stretch = {begin, std::clamp(stretch.end, begin, padded),
               stretch.first + (begin - stretch.begin) * stretch.step, stretch.step};
  }
  return stretches;
}

Description describe(Describer& describer, fuseprim_pad_alg_t alg, double value,
                     const fuseprim_pad_params_t& params, const MemoryDesc& src) {
  const Dims dst = describer.output().dims;
  require(dst.size() == src.rank(), "src ", src.dims, " and dst ", dst, " must have the same rank");
  require(params.axis_count == 0 || params.axis_count == src.rank(), "the padding has ", params.axis_count,
          " entries, but src is ", src.dims);
  std::vector<Piece> pieces{{Dims::filled(dst.size(), 0), dst, describer.input(FUSEPRIM_ARG_SRC, src)}};
  int padded_axes = 0;
  for (int axis = 0; axis < dst.size(); ++axis) {
    const int64_t front = params.axis_count == 0 ? 0 : params.begin[axis];
    const std::array stretches = stretches_of(alg, axis, front, src.dims[axis], dst[axis]);
    padded_axes += stretches[1].end - stretches[1].begin < dst[axis] ? 1 : 0;
    require(alg == fuseprim_pad_constant || padded_axes <= kMostRepeatingAxes, alg, " pads at most ",
            kMostRepeatingAxes, " axes");
    for (const Piece& whole : std::exchange(pieces, {})) {
      if (std::holds_alternative<double>(whole.source)) {
        pieces.push_back(whole);
        continue;
      }
      for (const Stretch& stretch : stretches) {
        if (stretch.begin == stretch.end) continue;
        Piece& piece = pieces.emplace_back(whole);
        piece.origin[axis] = stretch.begin;
        piece.dims[axis] = stretch.end - stretch.begin;
        if (alg == fuseprim_pad_constant && &stretch != &stretches[1]) {
          piece.source = value;
          continue;
        }
        View& view = std::get<View>(piece.source);
        view.slice(axis, stretch.first, piece.dims[axis]);
        view.strides[axis] *= stretch.step;
      }
    }
  }
  return describer.finish_pieces(pieces);
}

void resize(Resizer& sizes, Resizer::Tensor src, Resizer::Tensor dst) {
  const Dims given = src.get()->dims;
  const Dims padded = dst.get()->dims;
  sizes.vary_broadcast({src});
  for (int axis = 0; axis < given.size(); ++axis)
    sizes.set(std::max<int64_t>(Resizer::size_of({src, axis}) + padded[axis] - given[axis], 1),
              {{dst, axis}});
}

}  // namespace

fuseprim_status_t fuseprim_pad_primitive_desc_create(fuseprim_primitive_desc_t* desc,
                                                     const_fuseprim_engine_t engine, fuseprim_pad_alg_t alg,
                                                     double value, const fuseprim_pad_params_t* params,
                                                     const_fuseprim_memory_desc_t src,
                                                     const_fuseprim_memory_desc_t dst,
                                                     const_fuseprim_primitive_attr_t attr) {
  return create_primitive_desc(
      fuseprim_pad, desc, engine, attr, FUSEPRIM_ARG_DST, dst,
      [&](Describer& describer) {
        return describe(describer, checked(alg), value, read_sized(params), FUSEPRIM_GIVEN(src));
      },
      [&](Resizer& sizes) { resize(sizes, src, dst); },
      call_of<fuseprim_pad_primitive_desc_create>(alg, value, params, src, dst));
}
