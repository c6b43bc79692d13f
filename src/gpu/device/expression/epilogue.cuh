// Runs the generated expression on runs of kWidth elements. The generated source has defined:
//   FP_INPUTS(X), which calls X(number) for each tensor that it reads, and FP_OUTPUTS(X) for those that it
//   writes beside dst, of which FP_FOLDED(X) are left to the kernel; and finish(result, inputs, element,
//   constants, outputs), which gives dst's value.
#pragma once

#include "expression/loop.cuh"
#include "values/narrow.cuh"

using Dst = TypeOf<kTensorAt[0].type>;

constexpr bool is_vector(Access access) {
  return access == Access::contiguous || access == Access::flat || access == Access::columns ||
         access == Access::shifted;
}
constexpr bool is_one_value(Access access) { return access == Access::scalar || access == Access::broadcast; }

template <Access kAccess>
Index offset_of(const Run& run, const Strides& strides) {
  if constexpr (kAccess == Access::flat) return run.flat;
  if constexpr (kAccess == Access::contiguous)
    return run.place.offset<kRank - 1>(strides) + run.place.inner();
  if constexpr (kAccess == Access::broadcast) return run.place.offset<kRank - 1>(strides);
  if constexpr (kAccess == Access::strided) return run.place.offset(strides);
  if constexpr (kAccess == Access::columns) return run.place.offset<kRank - 2>(strides) + run.place.inner();
  if constexpr (kAccess == Access::spread_columns)
    return run.place.offset<kRank - 2>(strides) + run.place.inner() * strides[kRank - 1];
  return 0;
}

// A run of an index view. The form for an aligned one tells the compiler the low bits.
struct IndexRun {
  s64 first;
  bool is_aligned = true;

  s64 operator[](int element) const { return is_aligned ? (first & -kWidth) | element : first + element; }
};

template <Tensor kTensor, class Type = TypeOf<kTensor.type>>
using RunOf = Either<is_vector(kTensor.access), Either<kTensor.is_index, IndexRun, PackedRun<Type, kWidth>>,
                     Spread<Either<kTensor.is_index, s64, Type>, is_one_value(kTensor.access) ? 1 : kWidth>>;

template <Tensor kTensor, class Type>
auto value_at(const Type* address) {
  if constexpr (kTensor.is_index) {
    return reinterpret_cast<s64>(address);
  } else {
    return *address;
  }
}

template <Tensor kTensor>
RunOf<kTensor> load_run(const Loop& loop, const Run& run) {
  constexpr Access kAccess = kTensor.access;
  constexpr bool kHasNibbles = kBitsOf<TypeOf<kTensor.type>> == 4;
  [[maybe_unused]] const Strides& strides = loop.strides[kTensor.number];
  const Index first = offset_of<kAccess>(run, strides) + kTensor.is_odd;
  [[maybe_unused]] const auto value_after = [&](Index distance) {
    if constexpr (kHasNibbles) {
      return stored_at(loop.address<kTensor>(), first + distance);
    } else {
      return value_at<kTensor>(loop.address<kTensor>() + first + distance);
    }
  };
  if constexpr (is_one_value(kAccess) || (is_vector(kAccess) && kTensor.is_index)) {
    return {value_after(0)};
  } else if constexpr (is_vector(kAccess)) {
    return load_packed<kWidth>(loop.address<kTensor>(), first, run.valid);
  } else {
    RunOf<kTensor> loaded{};
#pragma unroll
    for (int element = 0; kAccess != Access::staged && element < kWidth; ++element) {
      if (element != 0 && element >= run.valid) continue;
      loaded.values[element] =
          value_after(kAccess == Access::gathered ? Place::of(run.flat + element, loop.dims).offset(strides)
                                                  : element * strides[kRank - 1]);
    }
    return loaded;
  }
}

// A thread can load the inputs that repeat once, and the others for each run.
enum class Which { all, repeating, changing };

struct Inputs {
#define FP_MEMBER(number) RunOf<kTensorAt[number]> x##number;
  FP_INPUTS(FP_MEMBER)

  // The run must have a valid element.
  template <Which kWhich = Which::all>
  void load([[maybe_unused]] const Loop& loop, [[maybe_unused]] const Run& run) {
#define FP_LOAD(number)                                                                     \
  if constexpr (kWhich != (kTensorAt[number].repeats ? Which::changing : Which::repeating)) \
    x##number = load_run<kTensorAt[number]>(loop, run);
    FP_INPUTS(FP_LOAD)
  }
};

template <Tensor kTensor, class Type>
void store_run(const Loop& loop, const Run& run, const Packed<Type, kWidth>& rounded, s64 offset = 0) {
  const Strides& strides = loop.strides[kTensor.number];
  Type* first = loop.address<kTensor>() + offset + offset_of<kTensor.access>(run, strides);
  if constexpr (is_vector(kTensor.access)) {
    rounded.store(first, run.valid);
  } else {
#pragma unroll
    for (int element = 0; element < kWidth; ++element) {
      if (element < run.valid) first[element * strides[kRank - 1]] = rounded[element];
    }
  }
}

// Only maps write these, as common/problems/nibbles.hpp divides them.
template <Tensor kTensor, class Type>
void store_run(const Loop& loop, const Run& run, const Nibbles<Type, kWidth>& rounded, s64 /*offset*/ = 0) {
  const Strides& strides = loop.strides[kTensor.number];
  const Index first = offset_of<kTensor.access>(run, strides) + kTensor.is_odd;
  static_assert(kWidth > 1 || !is_vector(kTensor.access));
  if constexpr (is_vector(kTensor.access)) {
    rounded.store(loop.address<kTensor>(), first, run.valid);
  } else {
#pragma unroll
    for (int element = 0; element < kWidth; ++element) {
      if (element < run.valid)
        store_nibble(loop.address<kTensor>(), first + element * strides[kRank - 1], rounded[element]);
    }
  }
}

// A run of an output, not yet rounded to its type.
template <class Type>
struct Unrounded {
  using Value = Either<kIsComplex<Type>, Type, T>;
  Value values[kWidth];

  void set(int element, auto value) { values[element] = to<Value>(value); }
};

struct Outputs {
  PackedRun<Dst, kWidth> dst;
#define FP_OUTPUT(number)                                                                            \
  PackedRun<Either<kTensorAt[number].fold == Fold::none, TypeOf<kTensorAt[number].type>, T>, kWidth> \
      x##number;
  FP_OUTPUTS(FP_OUTPUT)

  void store_further([[maybe_unused]] const Loop& loop, [[maybe_unused]] const Run& run) const {
#define FP_STORE(number) store_unless_folded<kTensorAt[number]>(loop, run, x##number);
    FP_OUTPUTS(FP_STORE)
  }

  // `dst_offset` leads to a split's part.
  void store(const Loop& loop, const Run& run, s64 dst_offset = 0) const {
    store_run<kTensorAt[0]>(loop, run, dst, dst_offset);
    store_further(loop, run);
  }

 private:
  template <Tensor kTensor>
  static void store_unless_folded(const Loop& loop, const Run& run, const auto& values) {
    if constexpr (kTensor.fold == Fold::none) store_run<kTensor>(loop, run, values);
  }
};

#define FP_UNROUNDED(number) Unrounded<TypeOf<kTensorAt[number].type>> x##number;
struct UnroundedOutputs {
  FP_OUTPUTS(FP_UNROUNDED)
};

// `result_of(element)` gives the result of the operation in front of the epilogue. Only kCount elements
// count.
template <int kCount = kWidth, class ResultOf>
Outputs compute_run(const Loop& loop, const Inputs& inputs, const ResultOf& result_of) {
  UnroundedOutputs further{};
  decltype(finish(result_of(0), inputs, 0, loop.constants, further)) values[kWidth] = {};
#pragma unroll
  for (int element = 0; element < kCount; ++element)
    values[element] = finish(result_of(element), inputs, element, loop.constants, further);
  Outputs outputs;
  outputs.dst = PackedRun<Dst, kWidth>::rounded(values);
#define FP_ROUND(number) outputs.x##number = decltype(outputs.x##number)::rounded(further.x##number.values);
  FP_OUTPUTS(FP_ROUND)
  return outputs;
}

template <class ResultOf>
void finish_run(const Loop& loop, const Run& run, const Inputs& inputs, const ResultOf& result_of) {
  compute_run(loop, inputs, result_of).store(loop, run);
}

// The same where nothing is gained by loading the inputs early.
template <class ResultOf>
void finish_run(const Loop& loop, const Run& run, const ResultOf& result_of) {
  Inputs inputs;
  inputs.load(loop, run);
  finish_run(loop, run, inputs, result_of);
}

// A map's expression ignores the result that it is given.
struct NoResult {
  int operator()(int) const { return 0; }
};
