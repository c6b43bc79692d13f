#include "cpu/runtime/index_check.hpp"

#include "cpu/runtime/indexing.hpp"
#include "cpu/runtime/threads.hpp"

namespace fuseprim::impl::cpu {
namespace {

template <class Value>
void check_run(const char* first, int64_t stride, int64_t count, const IndexRange& range) {
  const auto* values = reinterpret_cast<const Value*>(first);
  // One of the two distances is negative for a bad value. Without branches, the loop is vectorized.
  const auto signs = [&](uint64_t value) { return (value - range.lowest) | (range.highest - value); };
  uint64_t any = 0;
  if (stride == 1) {
    for (int64_t each = 0; each < count; ++each) any |= signs(values[each]);
  } else {
    for (int64_t each = 0; each < count; ++each) any |= signs(values[each * stride]);
  }
  for (int64_t each = 0; any >> 63 != 0 && each < count; ++each) {
    const int64_t value = values[each * stride];
    if (value < range.lowest || value > range.highest)
      fail(fuseprim_invalid_argument, range.complaint(value));
  }
}

}  // namespace

void add_index_check(Plan& plan, View indices, Dims dims, const IndexRange& range) {
  constexpr int64_t kPiece = 8192;
  for (int axis = 0; axis < dims.size(); ++axis) dims[axis] = indices.strides[axis] == 0 ? 1 : dims[axis];
  collapse(dims, std::array{&indices.strides});
  Dims pieces = dims;
  pieces.back() = ceil_div(dims.back(), kPiece);
  const auto check = indices.type == fuseprim_s32 ? &check_run<int32_t> : &check_run<int64_t>;
  const int wanted = Threads::worth(8.0 * static_cast<double>(dims.product()));
  plan.add(text("checking ", dims.product(), " of ", ArgName{range.argument}),
           [=, threads = threads_of(plan)] {
             return [=](Slots slots) {
               threads.share(wanted, pieces.product(), [&](int /*thread*/, int64_t begin, int64_t end) {
                 for (Dims piece = index_at(begin, pieces); begin < end; ++begin, advance(piece, pieces)) {
                   Dims origin = piece;
                   origin.back() *= kPiece;
                   check(address_at(indices, slots, origin), indices.strides.back(),
                         std::min(kPiece, dims.back() - origin.back()), range);
                 }
               });
             };
           });
}

}  // namespace fuseprim::impl::cpu
