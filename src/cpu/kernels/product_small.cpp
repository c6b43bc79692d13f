#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/product_small.cpp"  // NOLINT(bugprone-suspicious-include)
#include <hwy/foreach_target.h>

#include "cpu/kernels/product-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace fuseprim::impl::cpu::HWY_NAMESPACE {
namespace {

// kRows rows by kVectors vectors of the tag D, the last of which may be ragged, in each matrix of the batch.
template <class Math, class D, int kRows, int kVectors>
void small_tiles(const Product& given, int64_t first_row, int64_t first_column) {
  using T = Math::Lane;
  using V = hn::Vec<D>;
  const D d;
  constexpr int64_t kWidth = hn::MaxLanes(d);
  // Few sums would each wait for their last step, so they take several runs of K side by side.
  constexpr int kRuns = std::clamp(8 / (kRows * kVectors), 1, 4);
  const Product product = given;
  const int64_t last_lanes = std::min(kWidth, product.n - first_column - (kVectors - 1) * kWidth);
  for (int64_t batch = 0; batch < product.batches; ++batch) {
    const T* const a = static_cast<const T*>(product.a) + batch * product.a_batch + first_row * product.a_row;
    const T* const b = static_cast<const T*>(product.b) + batch * product.b_batch + first_column;
    auto* const c =
        static_cast<Math::C*>(product.c) + batch * product.c_batch + first_row * product.c_row + first_column;
    const auto step = [&](int64_t index, V(&sums)[kRows][kVectors]) FUSEPRIM_INLINE_LAMBDA {
      V across[kVectors];
#pragma GCC unroll 8
      for (int vector = 0; vector < kVectors; ++vector) {
        const T* const from = b + index * product.b_row + vector * kWidth;
        across[vector] = vector < kVectors - 1 ? hn::LoadU(d, from) : load_first(d, from, last_lanes);
      }
      for_each_sum<kRows, kVectors>([&](int row, int vector) FUSEPRIM_INLINE_LAMBDA {
        const V value = hn::Set(d, a[row * product.a_row + index * product.a_column]);
        sums[row][vector] = Math::add(value, across[vector], sums[row][vector]);
      });
    };

    V sums[kRuns][kRows][kVectors];
    for_each_sum<kRuns * kRows, kVectors>([&](int row, int vector) FUSEPRIM_INLINE_LAMBDA {
      sums[row / kRows][row % kRows][vector] = hn::Zero(d);
    });
    int64_t index = 0;
    if (kRuns > 1 && product.k >= 4 * kRuns) {
      for (; index + kRuns <= product.k; index += kRuns) {
#pragma GCC unroll 4
        for (int run = 0; run < kRuns; ++run) step(index + run, sums[run]);
      }
      for_each_sum<(kRuns - 1) * kRows, kVectors>([&](int row, int vector) FUSEPRIM_INLINE_LAMBDA {
        sums[0][row % kRows][vector] += sums[1 + row / kRows][row % kRows][vector];
      });
    }
    for (; index < product.k; ++index) step(index, sums[0]);

    for_each_sum<kRows, kVectors>([&](int row, int vector) FUSEPRIM_INLINE_LAMBDA {
      const auto values = as_sums<typename Math::C>(sums[0][row][vector]);
      const hn::DFromV<decltype(values)> dc;
      auto* const to = c + row * product.c_row + vector * kWidth;
      if (vector < kVectors - 1 || last_lanes == kWidth) return deposit(values, to, product.accumulate);
      hn::StoreN(product.accumulate ? values + load_first(dc, to, last_lanes) : values, dc, to, last_lanes);
    });
  }
}

template <class Math>
struct Small {
  using T = Math::Lane;

  template <class D, int kVectors>
  static void take_columns(const Product& product, int64_t column) {
    static constexpr auto kTiles = []<size_t... kRow>(std::index_sequence<kRow...>) {
      return std::array{&small_tiles<Math, D, kRow + 1, kVectors>...};
    }(std::make_index_sequence<kProductRows>{});
    for (int64_t row = 0; row < product.m;) {
      // Two middling tiles are faster than a full one and a thin one.
      const int64_t left = product.m - row;
      const int64_t rows = left <= kProductRows ? left : std::min(kProductRows, (left + 1) / 2);
      kTiles[rows - 1](product, row, column);
      row += rows;
    }
  }

  static void run(const Product& product) {
    constexpr int kRowVectors = 8;
    int64_t column = 0;
    for (; product.m == 1 && product.n - column >= kRowVectors * kLanes<T>; column += kRowVectors * kLanes<T>)
      small_tiles<Math, Tag<T>, 1, kRowVectors>(product, 0, column);
    for (; product.n - column > kLanes<T>; column += 2 * kLanes<T>) take_columns<Tag<T>, 2>(product, column);
    // Shorter vectors cross fewer cache lines.
    if (kIsAvx512 && 2 * product.n <= kLanes<T>)
      return take_columns<hn::CappedTag<T, 32 / sizeof(T)>, 1>(product, 0);
    if (column < product.n) take_columns<Tag<T>, 1>(product, column);
  }
};

Multiply find_small(ProductTypes types) {
  return types.a == types.b && types.group() == 1 ? with_multiply_adds<Small>(types) : nullptr;
}

}  // namespace
}  // namespace fuseprim::impl::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace fuseprim::impl::cpu {

Multiply small_kernel(ProductTypes types) { return FUSEPRIM_FOR_TARGET(find_small)(types); }

}  // namespace fuseprim::impl::cpu
#endif
