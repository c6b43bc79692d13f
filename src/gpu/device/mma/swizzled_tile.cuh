// The layout in shared memory that TMA writes and wgmma reads.
#pragma once

#include "ptx/memory.cuh"
#include "ptx/wgmma.cuh"

constexpr int kSwizzleBytes = 128;

// Lines are cut into slabs that are 128 bytes wide, in which a line's chunks of 16 bytes are swizzled by the
// line's number.
template <class Type, int kLines, int kLength>
struct alignas(1024) SwizzledTile {
  static constexpr int kSlabLength = kSwizzleBytes / sizeof(Type);
  static constexpr int kSlabs = (kLength + kSlabLength - 1) / kSlabLength;

  static constexpr int kChunks = kSlabs * kLines * 8;
  using Element = Type;

  Type at[kSlabs][kLines][kSlabLength];

  // For work on all of them, in any order.
  char* any_chunk(int index) { return reinterpret_cast<char*>(at) + 16 * index; }
  const Type* chunk(u32 line, u32 number) const {
    return &at[number / 8][line][(number % 8 ^ line % 8) * (kSlabLength / 8)];
  }

  // K goes along the lines, or across them if the operand is kTransposed. M or N is counted in blocks of 64.
  template <bool kTransposed>
  struct Operand {
    using Element = Type;
    static constexpr int kSteps = (kTransposed ? kLines : kLength) * sizeof(Type) / 32;
    static constexpr u32 kSlabBytes = kLines * kSwizzleBytes;
    static constexpr u32 kBlockBytes = kTransposed ? kSlabBytes : 64 * kSwizzleBytes;

    u32 start;  // the low half of a descriptor: the address, and the bytes between slabs

    Operand moved(int bytes) const { return {start + bytes / 16}; }

    // The high half has the swizzle, and the bytes between groups of 8 lines.
    MatrixDescriptor<kTransposed> at(int step, int block = 0) const {
      const u32 bytes = kTransposed ? 16 * step * kSwizzleBytes : step / 4 * kSlabBytes + step % 4 * 32;
      return {u64{1} << 62 | u64{1024 >> 4} << 32 | start + (block * kBlockBytes + bytes >> 4)};
    }
  };

  template <bool kTransposed>
  Operand<kTransposed> operand(int first_block = 0) const {
    using Result = Operand<kTransposed>;
    const u32 address = shared_address(at) + first_block * Result::kBlockBytes;
    return {((address & 0x3ffff) >> 4) + ((kTransposed ? Result::kSlabBytes >> 4 : 1) << 16)};
  }
};
