#pragma once

#include <array>
#include <vector>

#include "cpu/kernels/kernels.hpp"

namespace fuseprim::impl::cpu {

// A view with this slot is a producer's own buffer, whose address comes with each block.
constexpr int kBlockSlot = -1;

// A map as straight-line code over registers that each hold a tile of real values.
struct TileProgram {
  // The first few each keep one input that repeats from row to row, so that it is loaded once.
  static constexpr int kKeptRegisters = 6;
  // Each post-op may hold both parts of a value until the stores, which come last. Rotary has the chain
  // twice.
  static constexpr int kMostRegisters = kKeptRegisters + 10 + 2 * 2 * FUSEPRIM_MAX_POST_OPS;

  struct Instruction {
    enum class Kind : uint8_t { constant, load, compute, round, index, random };
    Kind kind;
    int result = 0;
    int index = 0;                   // into constants, inputs or draws
    bool feeds_only_kernels = true;  // so a load may leave 16-bit values as they are
    Kernel kernel = nullptr;
    int operand_count = 0;
    std::array<int, 4> operands{};
    Converter narrow = nullptr;  // a rounding is these two
    Converter widen = nullptr;
    CountKernel count = nullptr;
  };

  struct alignas(kCacheLine) Constant {
    std::array<char, 2 * kGroup * sizeof(double)> group;
  };

  // The numbers are those of inputs.
  struct Random : Draw {
    int index;
    std::optional<int> added_seed;
    std::optional<int> added_offset;
    RandomKernel kernel;
  };

  struct Output {
    View view;
    int source;
    FoldKernels folds{};  // if it is reduced
  };

  std::vector<Instruction> instructions;
  std::vector<Constant> constants;
  std::vector<Random> draws;
  std::vector<View> inputs;     // a complex tensor is two, for its parts
  std::vector<Output> outputs;  // likewise
  int registers = 0;
  bool keeps_type = false;  // registers hold the tensors' own types
  int slowest = 0;          // the instruction that has the most time to fetch the next tile
  int work = 0;             // per element, in the unit of Threads::worth
};

// Inputs with a stride of 0 along `row_axis` are worth keeping.
TileProgram lower(const Map& map, int row_axis);

}  // namespace fuseprim::impl::cpu
