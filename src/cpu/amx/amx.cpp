#include "cpu/amx/amx.hpp"

#include <sys/syscall.h>
#include <unistd.h>

#include <bit>
#include <cstdlib>
#include <cstring>
#include <memory>

#include "cpu/onednn/onednn.hpp"

namespace fuseprim::impl::cpu {
namespace {

constexpr int kTiles = 8;
constexpr int kRowBytes = 64;

#ifdef __x86_64__
// In assembly, since GCC's intrinsics do not tell it that they touch memory. Pitches are in bytes.
struct Instructions {
  struct alignas(kCacheLine) Configuration {
    uint8_t palette = 1;
    std::array<uint8_t, 15> reserved{};
    std::array<uint16_t, 16> row_bytes{};
    std::array<uint8_t, 16> rows{};
  };

  static void configure() {
    static constexpr Configuration kWhole = [] {
      Configuration whole;
      std::fill_n(whole.row_bytes.begin(), kTiles, kRowBytes);
      std::fill_n(whole.rows.begin(), kTiles, Amx::kRows);
      return whole;
    }();
    asm volatile("ldtilecfg %0" : : "m"(kWhole));
  }
  static void release() { asm volatile("tilerelease"); }
  template <int kTile>
  static void zero() {
    asm volatile("tilezero %%tmm%c0" : : "i"(kTile));
  }
  template <int kTile>
  static void load(const void* from, int64_t pitch) {
    asm volatile("tileloadd (%0,%1,1), %%tmm%c2" : : "r"(from), "r"(pitch), "i"(kTile) : "memory");
  }
  template <int kTile>
  static void store(void* to, int64_t pitch) {
    asm volatile("tilestored %%tmm%c2, (%0,%1,1)" : : "r"(to), "r"(pitch), "i"(kTile) : "memory");
  }
  template <int kC, int kA, int kB>
  static void multiply_add() {
    asm volatile("tdpbf16ps %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(kC), "i"(kA), "i"(kB));
  }
};

// Linux gives a process the tiles' registers only when it asks.
bool may_use_tiles() {
  constexpr int kRequestPermission = 0x1023;
  constexpr int kTileData = 18;
  return onednn::has_amx() && syscall(SYS_arch_prctl, kRequestPermission, kTileData) == 0;
}
#endif

// The same in plain C++, so that the tests run without the tiles.
struct Emulation {
  using Tile = std::array<std::array<uint32_t, Amx::kRows>, Amx::kRows>;
  static inline thread_local std::unique_ptr<std::array<Tile, kTiles>> tiles;

  static Tile& tile(int number) {
    if (tiles == nullptr) fail(fuseprim_runtime_error, "the tiles are not configured");
    return (*tiles)[number];
  }
  static float flushed(float x) { return std::fpclassify(x) == FP_SUBNORMAL ? 0 : x; }
  static float half_of(uint32_t pair, int half) {
    return flushed(std::bit_cast<float>(pair >> 16 * half << 16));
  }

  static void configure() { tiles = std::make_unique<std::array<Tile, kTiles>>(); }
  static void release() { tiles.reset(); }
  template <int kTile>
  static void zero() {
    tile(kTile) = {};
  }
  template <int kTile>
  static void load(const void* from, int64_t pitch) {
    for (int64_t row = 0; row < Amx::kRows; ++row)
      std::memcpy(tile(kTile)[row].data(), static_cast<const char*>(from) + row * pitch, kRowBytes);
  }
  template <int kTile>
  static void store(void* to, int64_t pitch) {
    for (int64_t row = 0; row < Amx::kRows; ++row)
      std::memcpy(static_cast<char*>(to) + row * pitch, tile(kTile)[row].data(), kRowBytes);
  }
  template <int kC, int kA, int kB>
  static void multiply_add() {
    add_products(tile(kC), tile(kA), tile(kB));
  }
  static void add_products(Tile& c, const Tile& a, const Tile& b) {
    for (int64_t row = 0; row < Amx::kRows; ++row) {
      for (int64_t column = 0; column < Amx::kRows; ++column) {
        std::array<float, 2> sums{};
        for (int64_t pair = 0; pair < Amx::kRows; ++pair) {
          for (int half = 0; half < 2; ++half)
            sums[half] =
                flushed(std::fma(half_of(a[row][pair], half), half_of(b[pair][column], half), sums[half]));
        }
        const float before = flushed(std::bit_cast<float>(c[row][column]));
        c[row][column] = std::bit_cast<uint32_t>(flushed(before + flushed(sums[0] + sums[1])));
      }
    }
  }
};

// Calls visit(number) with each constant below kCount.
template <int kCount, class Visit>
void unroll(Visit visit) {
  [=]<int... kNumber>(std::integer_sequence<int, kNumber...>) {
    (visit(std::integral_constant<int, kNumber>{}), ...);
  }(std::make_integer_sequence<int, kCount>{});
}

// Up to 2 x 2 tiles of c are tiles 0 to 3, those of a are 4 and 5, and those of b are 6 and 7.
template <class Unit, int kDown, int kAcross>
[[gnu::flatten]] void multiply_square(const Product& product, int64_t first_row, int64_t first_column) {
  constexpr int kA = 4;
  constexpr int kB = 6;
  const int64_t a_row = product.a_row;
  const int64_t b_row = product.b_row;
  const int64_t c_row = product.c_row;
  const auto* a = static_cast<const uint16_t*>(product.a) + first_row * a_row;
  const auto* b = static_cast<const uint16_t*>(product.b) + 2 * first_column;
  float* const c = static_cast<float*>(product.c) + first_row * c_row + first_column;
  const auto sums = [=](int tile) { return c + (tile / kAcross * c_row + tile % kAcross) * Amx::kRows; };
  if (product.accumulate) {
    unroll<kDown * kAcross>([=](auto tile) { Unit::template load<tile()>(sums(tile), c_row * 4); });
  } else {
    unroll<kDown * kAcross>([](auto tile) { Unit::template zero<tile()>(); });
  }
  for (int64_t left = product.k; left > 0; left -= Amx::kDepth, a += Amx::kDepth, b += Amx::kRows * b_row) {
    // Tiles are not renamed, so each is loaded as late as can be.
    unroll<kDown * kAcross>([=](auto tile) {
      constexpr int kRow = tile() / kAcross;
      constexpr int kColumn = tile() % kAcross;
      if constexpr (kColumn == 0) Unit::template load<kA + kRow>(a + kRow * Amx::kRows * a_row, a_row * 2);
      if constexpr (kRow == 0) Unit::template load<kB + kColumn>(b + kColumn * Amx::kDepth, b_row * 2);
      Unit::template multiply_add<tile(), kA + kRow, kB + kColumn>();
    });
  }
  unroll<kDown * kAcross>([=](auto tile) { Unit::template store<tile()>(sums(tile), c_row * 4); });
}

template <class Unit>
void multiply(const Product& product) {
  for (int64_t row = 0; row < product.m; row += 2 * Amx::kRows) {
    const bool is_tall = product.m - row > Amx::kRows;
    for (int64_t column = 0; column < product.n; column += 2 * Amx::kRows) {
      if (product.n - column > Amx::kRows) {
        (is_tall ? multiply_square<Unit, 2, 2> : multiply_square<Unit, 1, 2>)(product, row, column);
      } else {
        (is_tall ? multiply_square<Unit, 2, 1> : multiply_square<Unit, 1, 1>)(product, row, column);
      }
    }
  }
}

template <class Unit>
constexpr Amx kAmx{&multiply<Unit>, &Unit::configure, &Unit::release};

const Amx* find_amx() {
  if (!onednn::has_dot_products(fuseprim_bf16)) return nullptr;
  const char* const emulated = std::getenv("FUSEPRIM_EMULATED_AMX");
  if (emulated != nullptr && std::string_view(emulated) == "1") return &kAmx<Emulation>;
#ifdef __x86_64__
  if (may_use_tiles()) return &kAmx<Instructions>;
#endif
  return nullptr;
}

}  // namespace

const Amx* amx() {
  static const Amx* const found = find_amx();
  return found;
}

}  // namespace fuseprim::impl::cpu
