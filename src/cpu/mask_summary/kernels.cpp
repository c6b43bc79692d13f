#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/mask_summary/kernels.cpp"  // NOLINT(bugprone-suspicious-include)
#include <hwy/foreach_target.h>

#include "common/problems/mask_summary.hpp"
#include "cpu/kernels/vector-inl.hpp"
#include "cpu/mask_summary/kernels.hpp"

HWY_BEFORE_NAMESPACE();
namespace fuseprim::impl::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kCell = MaskSummary::kCell;

// A bit for each of a cell's values that passes a test.
template <class T, class Test>
HWY_INLINE uint32_t bits_of(const T* cell, const Test& test) {
  const hn::CappedTag<T, kCell> d;
  uint32_t bits = 0;
  for (size_t lane = 0; lane < kCell; lane += d.MaxLanes())
    bits |= static_cast<uint32_t>(hn::BitsFromMask(d, test(hn::LoadU(d, cell + lane)))) << lane;
  return bits;
}

template <class T>
bool summarize_row(const MaskRow& given, int32_t* flags, uint32_t* words) {
  const MaskRow row = given;
  uint32_t ordinary = 0;
  const auto summarize_cell = [&](const T* cell, uint32_t keys) HWY_ATTR {
    const auto equal_to = [&](double value) HWY_ATTR {
      return keys & bits_of(cell, [&](auto x) HWY_ATTR { return x == like(x, value); });
    };
    const uint32_t hidden = equal_to(hwy::IsFloat<T>() ? -kInfinity : 0);
    uint32_t faint = 0;
    uint32_t added = 0;
    if constexpr (hwy::IsFloat<T>()) {
      faint = equal_to(row.faint) & ~hidden;
      added = keys & ~(hidden | equal_to(0));
      ordinary |= keys & bits_of(cell, [&](auto x) HWY_ATTR { return x >= like(x, row.lowest_ordinary); });
    }
    *flags++ |= ((keys & ~(hidden | faint)) != 0) * MaskSummary::kShows |
                (hidden != 0) * MaskSummary::kHides | (added != 0) * MaskSummary::kAdds |
                (faint != 0) * MaskSummary::kIsFaint;
    *words++ = keys & ~hidden;
  };
  const T* values = static_cast<const T*>(row.values);
  int64_t left = row.keys;
  for (; left >= kCell; left -= kCell, values += kCell) summarize_cell(values, ~uint32_t{0});
  if (left != 0) {
    std::array<T, kCell> last{};
    std::copy_n(values, left, last.begin());
    summarize_cell(last.data(), (uint32_t{1} << left) - 1);
  }
  return ordinary != 0;
}

MaskKernel find_mask_kernel(DataType type) {
  if (type == fuseprim_bool) return &summarize_row<uint8_t>;
  return type == fuseprim_f32 ? &summarize_row<float> : &summarize_row<double>;
}

}  // namespace
}  // namespace fuseprim::impl::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace fuseprim::impl::cpu {

MaskKernel mask_kernel(DataType type) { return FUSEPRIM_FOR_TARGET(find_mask_kernel)(type); }

}  // namespace fuseprim::impl::cpu
#endif
