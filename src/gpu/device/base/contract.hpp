// What contracts are made of. The host and the kernels both include this, so it uses no standard header.
#pragma once

// The generated source narrows it wherever a problem fits.
#ifndef FP_INDEX
#define FP_INDEX long long
#endif

namespace fuseprim::impl::gpu {

using Index = FP_INDEX;

inline constexpr int kWarp = 32;
inline constexpr int kWarpgroup = 128;
inline constexpr int kCacheLineBytes = 128;

// On the host these two convert from a bool and from a range, and like Count and Real they have no implicit
// default: a field that is left out does not compile. Kernels see only their layouts, which compiles faster.
#ifdef FP_ENTRY
using Flag = int;
template <class Item, int kCapacity>
using List = Item[kCapacity];
#else
struct Flag {
  int word;

  constexpr Flag(bool holds) : word(holds ? 1 : 0) {}
  constexpr operator bool() const { return word != 0; }
};
template <class Item, int kCapacity>
struct List {
  Item items[kCapacity];

  template <class Range>
  List(const Range& range);
};
#endif

enum class TypeId : int { none };
enum class TensorMapId : int {};

// How a thread reaches a tensor's elements for one run of the loop.
enum class Access : int {
  scalar,          // one element in all
  broadcast,       // one element for the run
  contiguous,      // one aligned vector
  strided,         // each element on its own, along the inner dimension
  flat,            // one aligned vector, in a loop whose runs go on from one row into the next
  gathered,        // each element on its own, in such a loop
  stepping,        // one element for this row and one for the next, in such a loop
  shifted,         // dense but not aligned, from the aligned vectors around it
  staged,          // from shared memory
  columns,         // one aligned vector, which is the same in every row
  spread_columns,  // each element on its own, the same in every row
};

// How a kernel combines the values of an output itself, before it stores any.
enum class Fold : int { none, sum, product, min, max };

// One of the loop's tensors. The default is an absent one.
struct Tensor {
  int number = 0;
  TypeId type = TypeId::none;
  Access access = Access::scalar;
  Flag repeats = false;   // a thread meets the same elements in many runs, and can keep them
  Flag is_index = false;  // its values are the addresses of its elements, which are never read
  Fold fold = Fold::none;
  Flag is_odd = false;  // its first element is the high half of a byte

  constexpr explicit operator bool() const { return type != TypeId::none; }
};

// What every kernel knows of its loop and its launch.
struct LoopConfig {
  int rank, tensors, outputs, constants, tensor_maps;
  int width;  // of a run
  int bytes;  // of expression/loop.cuh's Loop, as the host has laid it out
  int threads, resident_blocks, shared_bytes, cluster_blocks;
  int pieces;  // the loops that one launch runs
};

// A size, stride or offset, which kernels read as an Index.
struct Count {
  long long value;

  explicit Count() = default;
  constexpr Count(long long number) : value(number) {}
  __attribute__((always_inline)) constexpr operator Index() const { return static_cast<Index>(value); }
};

// One that kernels also divide by, with a multiplication and a shift.
struct Divisor : Count {
  // A word for each: the compiler would pair the loads of neighbouring halves, at the cost of registers.
  unsigned long long multiplier, shift, wide_multiplier;

  explicit Divisor() = default;
  Divisor(long long number);
};

// The bits of a number in the expression's domain.
struct Real {
  long long bits;

  constexpr explicit Real(long long word) : bits(word) {}
};

// A family's part of a Config or of Arguments, and a kernel's own.
template <class... Parts>
struct Joined : Parts... {};

// A Config is known at compile time, and Arguments at run time. Both travel as words, so neither has padding.
template <class ItsConfig, class ItsArguments>
struct Contract {
  using Config = ItsConfig;
  using Arguments = ItsArguments;

  const char* family;
  const char* name;
};

// Declares `name`_kernel, for kernels/`name`.cuh. `family` names both the header and its namespace.
#define FP_CONTRACT(family, name, ...) \
  inline constexpr Contract<__VA_ARGS__> name##_kernel { #family, #name }

}  // namespace fuseprim::impl::gpu
