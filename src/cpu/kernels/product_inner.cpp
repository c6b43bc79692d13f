#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/product_inner.cpp"  // NOLINT(bugprone-suspicious-include)
#include <hwy/foreach_target.h>

#include "cpu/kernels/lane_sums-inl.hpp"
#include "cpu/kernels/product-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace fuseprim::impl::cpu::HWY_NAMESPACE {
namespace {

constexpr int kColumns = 4;
// With 16 registers, a tile of 3 x 4 sums leaves room for the operands; with 32, one of 6 x 4.
constexpr int kMaxRows = kIsAvx512 ? 6 : 3;

template <class V, class C = hn::TFromV<V>>
HWY_INLINE void deposit_totals(V first, V second, V third, V fourth, C* c, bool accumulate) {
  if constexpr (sizeof(C) == 4) {
    deposit(lane_sums(first, second, third, fourth), c, accumulate);
  } else {
    deposit(sum_of_blocks(merged<C>(first, second)), c, accumulate);
    deposit(sum_of_blocks(merged<C>(third, fourth)), c + 2, accumulate);
  }
}

// The dot products of kRows rows with four columns that lie `spread` apart. A single column takes four runs
// of K side by side.
template <class Math, int kRows, bool kIsSingle>
HWY_INLINE void inner_tile(const Product& product, const typename Math::A* a, const typename Math::B* b,
                           typename Math::C* c, int64_t spread) {
  const int64_t k = product.k;
  using V = Vector<typename Math::Lane>;
  using C = Math::C;
  constexpr int64_t kStep = kLanes<typename Math::Lane> * Math::kPerLane;
  const hn::DFromV<V> d;
  V sums[kRows][kColumns];
  for_each_sum<kRows, kColumns>([&](int row, int column)
                                    FUSEPRIM_INLINE_LAMBDA { sums[row][column] = hn::Zero(d); });
  const auto step = [&](int first, int end, int64_t index, auto... count) FUSEPRIM_INLINE_LAMBDA {
    V along[kRows];
#pragma GCC unroll 8
    for (int row = 0; row < kRows; ++row)
      along[row] = load_operand<Math>(a + row * product.a_row + index, count...);
#pragma GCC unroll 4
    for (int column = first; column < end; ++column) {
      const V across =
          load_operand<Math>(b + (kIsSingle ? 0 : column * spread * product.b_row) + index, count...);
#pragma GCC unroll 8
      for (int row = 0; row < kRows; ++row)
        sums[row][column] = Math::add(along[row], across, sums[row][column]);
    }
  };
  int64_t index = 0;
  for (; kIsSingle && index + kColumns * kStep <= k; index += kColumns * kStep) {
#pragma GCC unroll 4
    for (int run = 0; run < kColumns; ++run) step(run, run + 1, index + run * kStep);
  }
  for (; index + kStep <= k; index += kStep) step(0, kIsSingle ? 1 : kColumns, index);
  if (index != k) step(0, kIsSingle ? 1 : kColumns, index, k - index);

#pragma GCC unroll 8
  for (int row = 0; row < kRows; ++row) {
    const auto part = [&](int column) FUSEPRIM_INLINE_LAMBDA { return as_sums<C>(sums[row][column]); };
    const auto deposit_one = [&](C total, int column) FUSEPRIM_INLINE_LAMBDA {
      deposit(hn::Set(hn::CappedTag<C, 1>{}, total), c + row * product.c_row + column * spread,
              product.accumulate);
    };
    if constexpr (kIsSingle) {
      deposit_one(hn::ReduceSum(Tag<C>{}, (part(0) + part(1)) + (part(2) + part(3))), 0);
    } else {
      C totals[kColumns];
      deposit_totals(part(0), part(1), part(2), part(3), spread == 1 ? c + row * product.c_row : totals,
                     spread == 1 && product.accumulate);
      for (int column = 0; spread != 1 && column < kColumns; ++column) deposit_one(totals[column], column);
    }
  }
}

// The loops are here, since a call would cost more than a short tile.
template <class Math, int kRows, bool kIsSingle>
void inner_tiles(const Product& given, int64_t row, int64_t first_column, int64_t end_column,
                 int64_t spread) {
  const Product product = given;
  const auto* a = static_cast<const Math::A*>(product.a) + row * product.a_row;
  const auto* b = static_cast<const Math::B*>(product.b);
  auto* c = static_cast<Math::C*>(product.c) + row * product.c_row;
  for (int64_t batch = 0; batch < product.batches; ++batch) {
    for (int64_t column = first_column; column < end_column;
         column += kIsSingle || spread != 1 ? 1 : kColumns) {
      inner_tile<Math, kRows, kIsSingle>(product, a + batch * product.a_batch,
                                         b + batch * product.b_batch + column * product.b_row,
                                         c + batch * product.c_batch + column, spread);
    }
  }
}

template <class Math>
struct Inner {
  // More rows pay for converting b beforehand.
  static constexpr int64_t kRows = sizeof(typename Math::A) == sizeof(typename Math::B) ? kMaxRows : 3;

  template <bool kIsSingle>
  static void take_columns(const Product& product, int64_t first, int64_t end, int64_t spread) {
    static constexpr auto kTiles = []<size_t... kRow>(std::index_sequence<kRow...>) {
      return std::array{&inner_tiles<Math, kRow + 1, kIsSingle>...};
    }(std::make_index_sequence<kRows>{});
    for (int64_t row = 0; first < end && row < product.m; row += kRows)
      kTiles[std::min(kRows, product.m - row) - 1](product, row, first, end, spread);
  }

  static void run(const Product& product) {
    const int64_t whole = product.n / kColumns * kColumns;
    // Long columns come from memory twice as fast in four distant streams as from four neighbours.
    const bool are_long = product.k * sizeof(typename Math::B) >= 8 * kCacheLine;
    const int64_t spread = are_long ? whole / kColumns : 1;
    const int64_t end = spread == 1 ? whole : spread;
    // Columns stay in the first-level cache until they have met every row.
    const int64_t at_once = product.m <= kRows ? end : spread == 1 ? 8 * kColumns : 1;
    for (int64_t column = 0; column < end; column += at_once)
      take_columns<false>(product, column, std::min(column + at_once, end), spread);
    take_columns<true>(product, whole, product.n, 1);
  }
};

template <class Math>
struct FlippingB : Math {
  template <class V>
  static HWY_INLINE V add(V a, V b, V sums) {
    return Math::add(a, b ^ hn::BitCast(hn::DFromV<V>{}, hn::Set(Tag<uint8_t>{}, 0x80)), sums);
  }
};

template <class Math>
struct FlippingInner : Inner<std::conditional_t<Math::kPerLane == 4, FlippingB<Math>, Math>> {};

// The baseline converts too slowly to gain from doing it here.
template <bool kConverts = !kIsBaseline>
Multiply with_conversion(ProductTypes types) {
  if constexpr (kConverts) {
    const auto of_integers = [&]<class B>(B) -> Multiply {
      return types.c == fuseprim_s32 ? &Inner<MultiplyAdds<float, int32_t, B>>::run
                                     : &Inner<MultiplyAdds<float, float, B>>::run;
    };
    if (types.b == fuseprim_bf16) return &Inner<MultiplyAdds<float, float, hwy::bfloat16_t>>::run;
    if (types.b == fuseprim_f16) return &Inner<MultiplyAdds<float, float, hwy::float16_t>>::run;
    if (types.b == fuseprim_s8) return of_integers(int8_t{});
    if (types.b == fuseprim_u8) return of_integers(uint8_t{});
  }
  return nullptr;
}

Multiply find_inner(ProductTypes types) {
  if (types.group() > 1)
    return types.a == types.b ? with_dot_products<FlippingInner>(types) : with_dot_products<Inner>(types);
  if (types.a == types.b) return with_multiply_adds<Inner>(types);
  return types.a == fuseprim_f32 ? with_conversion(types) : nullptr;
}

}  // namespace
}  // namespace fuseprim::impl::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace fuseprim::impl::cpu {

Multiply inner_kernel(ProductTypes types) { return FUSEPRIM_FOR_TARGET(find_inner)(types); }

}  // namespace fuseprim::impl::cpu
#endif
