#include "cpu/convolution/windows.hpp"

#include <numeric>

#include "cpu/convolution/cost.hpp"
#include "cpu/runtime/indexing.hpp"

namespace fuseprim::impl::cpu::convolution {
namespace {

constexpr int64_t kMaxSkippedTerms = 64;
constexpr int64_t kClosingChannels = 16;
constexpr int64_t kFewChannels = 32;
// More could all fall in one set of the cache.
constexpr int64_t kFewPlanesInPlace = 6;

}  // namespace

Range Windows::Span::inside(Range outputs, int64_t run) const {
  const int64_t first = first_input(outputs.first, run);
  const auto before = [&, most = length(outputs.count)](int64_t input) {
    return std::min(most, ceil_div(std::max<int64_t>(input - first, 0), step));
  };
  return {before(0), before(axis.input) - before(0)};
}

Windows::Windows(const ConvolutionProblem& problem, const Method& method, const Dims& sizes, bool may_stay)
    : input_(problem.input),
      is_planar_(method.along == Lanes::positions),
      // The kernels broadcast the input, so a few channels need no transposing.
      has_channels_first_(is_planar_ || (!method.side_by_side() && problem.input_channels <= kFewChannels &&
                                         std::abs(input_.strides[kChannelAxis]) > 1)),
      is_padded_(has_padding(problem)),
      size_(method.size),
      sizes_(sizes),
      strides_(input_.strides) {
  const bool has_lanes = method.side_by_side()
                             ? strides_[kGroupAxis] == 1
                             : strides_[kChannelAxis] == 1 || problem.input_channels <= kFewPlanesInPlace;
  const bool can_skip = method.side_by_side() && problem.input_channels * problem.taps() <= kMaxSkippedTerms;
  const bool stays =
      may_stay && input_.type == type_of(method.domain) && has_lanes && (can_skip || !is_padded_);

  Dims extents = sizes;  // the runs along each spatial axis follow
  double elements = static_cast<double>(sizes.first(kSpatialAxis).product());
  for (int index = 0; index < 3; ++index) {
    const ConvolutionAxis& axis = problem.axes[index];
    const int64_t outputs = sizes[kSpatialAxis + index];
    // In planes, neighbouring outputs must read neighbours: each phase of the stride is a run.
    const int64_t phases = std::min(axis.kernel, axis.stride / std::gcd(axis.stride, axis.dilation));
    Span& span = spans_[index] = is_planar_ ? Span{axis, phases, axis.stride} : Span{axis, 1, 1};
    // A run for each tap may be less to copy. In planes it also leaves no waste between rows, which pays if
    // many output channels meet each value.
    const bool closes_rows = is_planar_ && index == 2 && problem.output_channels >= kClosingChannels &&
                             sizes[kSpatialAxis + 1] > 1 &&
                             axis.kernel * problem.input_channels <= problem.output_channels;
    if (!stays && (closes_rows || axis.kernel * outputs < span.runs * span.length(outputs)))
      span = {axis, axis.kernel, axis.stride};
    extents[kSpatialAxis + index] = span.length(outputs);
    extents.push_back(span.runs);
    elements *= static_cast<double>(span.runs) * static_cast<double>(span.length(outputs));
  }
  if (!stays) {
    if (elements > 0x1p55)
      fail(fuseprim_out_of_memory, "the windows of this convolution are too large to copy");
    const Dims order =
        has_channels_first_ ? Dims{1, 2, 6, 7, 8, 0, 3, 4, 5} : Dims{0, 6, 3, 7, 4, 8, 5, 2, 1};
    const int64_t outside_pitch = has_channels_first_ ? 0 : 2;
    strides_ = extents;
    int64_t stride = 1;
    for (int back = 0; back < order.size(); ++back) {
      const auto axis = static_cast<int>(order.from_end(back));
      strides_[axis] = stride;
      stride *= extents[axis];
      // Positions, or planes, that lie a round number apart would compete for the same cache sets.
      if (axis == outside_pitch && stride * size_ % (8 * kCacheLine) == 0) stride += kCacheLine / size_;
    }
    // The last vector may reach past the last lane.
    buffer_bytes_ = stride * size_ + kCacheLine;
    for (int index = 0; index < 3; ++index) spans_[index].run_stride = strides_[sizes.size() + index];
    strides_ = strides_.first(sizes.size());
  }
  position_strides_ = positions_of(strides_);
  for (int index = 0; index < 3; ++index)
    position_strides_[1 + index] *= spans_[index].axis.stride / spans_[index].step;
}

std::vector<int64_t> Windows::term_offsets(const Dims& order) const {
  const Dims dims{channels(), spans_[0].axis.kernel, spans_[1].axis.kernel, spans_[2].axis.kernel};
  std::vector<int64_t> offsets(dims.product());
  int64_t count = 1;
  for (int back = 0; back < order.size(); ++back) {
    const auto axis = static_cast<int>(order.from_end(back));
    for (int64_t index = 1; index < dims[axis]; ++index) {
      int64_t shift = index * strides_[kChannelAxis];
      if (axis != 0) {
        const Span& span = spans_[axis - 1];
        shift = index % span.runs * span.run_stride + span.shift(index) * strides_[kChannelAxis + axis];
      }
      for (int64_t inner = 0; inner < count; ++inner) offsets[index * count + inner] = offsets[inner] + shift;
    }
    count *= dims[axis];
  }
  return offsets;
}

int64_t Windows::cleared_bytes() const {
  // The phases of a stride may differ in length, and stale subnormals there would slow the kernels down.
  const bool has_gaps =
      is_padded_ || std::ranges::any_of(spans_, [](const Span& span) { return span.step > 1; });
  return has_channels_first_ && has_gaps ? buffer_bytes_ : 0;
}

int64_t Windows::lanes_of(const Dims& positions) const {
  int64_t lanes = 1;
  for (int axis = 0; axis < positions.size(); ++axis)
    lanes += (positions[axis] - 1) * position_strides_[axis];
  return lanes;
}

void Windows::find_skipped(const Box& positions, std::span<const std::array<int64_t, 3>> taps,
                           uint64_t* skipped) const {
  const auto outside = [&](int axis, int64_t index) {
    const ConvolutionAxis& along = spans_[axis].axis;
    const int64_t first = spans_[axis].first_input(positions.origin[1 + axis] + index, 0);
    uint64_t bits = 0;
    if (first >= 0 && first + along.reach() <= along.input) return bits;
    for (size_t term = 0; term < taps.size(); ++term) {
      const int64_t input = first + taps[term][axis] * along.dilation;
      bits |= static_cast<uint64_t>(input < 0 || input >= along.input) << term;
    }
    return bits;
  };
  // Each axis repeats what the later ones made, from the back so that the first copy is changed last.
  skipped[0] = 0;
  int64_t count = 1;
  for (int axis = 2; axis >= -1; count *= positions.sizes[1 + axis--]) {
    for (int64_t index = positions.sizes[1 + axis] - 1; index >= 0; --index) {
      const uint64_t bits = axis < 0 ? 0 : outside(axis, index);
      for (int64_t inner = 0; inner < count; ++inner) skipped[index * count + inner] = skipped[inner] | bits;
    }
  }
}

Dims Windows::copied_sizes() const {
  Dims sizes = sizes_;
  for (int index = 0; index < 3; ++index) {
    const Span& span = spans_[index];
    int64_t& size = sizes[kSpatialAxis + index];
    size = std::min(span.length(size), ceil_div(span.axis.input, span.step));
  }
  return sizes;
}

Dims Windows::source_strides() const {
  Dims strides = input_.strides;
  for (int index = 0; index < 3; ++index) {
    const Span& span = spans_[index];
    strides[kSpatialAxis + index] *= span.axis.input > span.step ? span.step : 0;
  }
  return strides;
}

double Windows::cycles() const {
  if (!is_copied()) return 0;
  return static_cast<double>(spans_[0].runs * spans_[1].runs * spans_[2].runs) *
         BoxMap::cycles(copied_sizes(), strides_, source_strides());
}

WindowReader::WindowReader(const Windows& windows, const Method& method) : Windows(windows) {
  if (!is_copied()) return;
  // Three more axes, of size 1, give the input at which a run starts.
  Operand from = input_;
  from.strides = joined(source_strides(), permuted(input_.strides, {3, 4, 5}));
  if (from.zero_point) from.zero_point->strides = joined(from.zero_point->strides, {0, 0, 0});
  const View to{.slot = kBlockSlot, .type = type_of(method.domain), .strides = joined(strides_, {0, 0, 0})};
  const Dims sizes = joined(copied_sizes(), {1, 1, 1});
  copier_.emplace(method.converting(sizes, from, to), sizes);
}

void WindowReader::pad(const Box& box, int axis, char* to) const {
  const Span& span = spans_[axis - kSpatialAxis];
  const int64_t length = span.length(box.sizes[axis]);
  const int64_t step = strides_[axis] * size_;
  for (int64_t run = 0; run < span.runs; ++run, to += span.run_stride * size_) {
    const auto [begin, count] = span.inside({box.origin[axis], box.sizes[axis]}, run);
    const int64_t end = begin + count;
    if (begin > 0) std::memset(to, 0, begin * step);
    if (end < length) std::memset(to + end * step, 0, (length - end) * step);
    for (int64_t index = begin; axis + 1 < box.sizes.size() && index < end; ++index)
      pad(box, axis + 1, to + index * step);
  }
}

void WindowReader::copy(Slots slots, const Box& box, int axis, Box& part, char* to) const {
  if (axis == box.sizes.size()) {
    if (copier_) copier_->run(slots, part, to);
    return;
  }
  const Span& span = spans_[axis - kSpatialAxis];
  for (int64_t run = 0; run < span.runs; ++run, to += span.run_stride * size_) {
    const auto [begin, count] = span.inside({box.origin[axis], box.sizes[axis]}, run);
    if (count == 0) continue;
    part.sizes[axis] = count;
    part.origin[axis + 3] = span.first_input(box.origin[axis], run) + begin * span.step;
    copy(slots, box, axis + 1, part, to + begin * strides_[axis] * size_);
  }
}

const char* WindowReader::fetch(Slots slots, const Box& box, char* buffer) const {
  Dims origin = box.origin.first(kSpatialAxis);
  if (!is_copied()) {
    for (int index = 0; index < 3; ++index)
      origin.push_back(spans_[index].first_input(box.origin[kSpatialAxis + index], 0));
    return address_at(input_, slots, origin);
  }
  if (!is_planar_ && is_padded_) clear(buffer);
  for (int64_t image = 0; is_padded_ && !has_channels_first_ && image < box.sizes[0]; ++image)
    pad(box, kSpatialAxis, buffer + image * strides_[0] * size_);
  Box part{joined(origin, Dims::filled(6, 0)), joined(box.sizes, {1, 1, 1})};
  copy(slots, box, kSpatialAxis, part, buffer);
  return buffer;
}

}  // namespace fuseprim::impl::cpu::convolution
