// How softmax and normalization reach one tensor.
#pragma once

#include "kernels/rows/threads.cuh"
#include "ptx/cp_async.cuh"
#include "ptx/registers.cuh"

// Loading only starts the accesses. What has to wait for them is left to `complete`.
template <Tensor kTensor, bool kIsUsed = true>
struct Operand {
  using Type = TypeOf<kTensor.type>;
  static constexpr Access kAccess = kTensor.access;
  static constexpr bool kExists = kIsUsed && kTensor;
  static constexpr bool kIsShifted = kExists && kAccess == Access::shifted;
  static constexpr bool kIsStepping = kExists && kAccess == Access::stepping;
  static constexpr bool kIsStaged = kExists && kConfig.is_staged &&
                                    (kTensor.number == 0 || kTensor.number == kConfig.src.number ||
                                     kTensor.number == kConfig.diff_dst.number);

  using Vector = Packed<Type, kWidth>;
  static constexpr int kPieceBytes = 4 * Vector::kPieceWords;
  static constexpr int kPieceElements = kPieceBytes / sizeof(Type);

  RunOf<kTensor> run;
  Packed<Type, kIsShifted ? kPieceElements : 1> beyond;  // of a shifted run

  void load(const Rows& rows, const Position& at) {
    if constexpr (kIsShifted) {
      const Type* aligned = address(rows, at) - excess_bytes(rows, at) / sizeof(Type);
      run = Vector::load_whole(aligned);
      beyond = decltype(beyond)::load_whole(aligned + kWidth);
    } else if constexpr (kIsStaged) {
      run = Vector::load_whole(in_stage(rows, at));
    } else if constexpr (kTensor.is_index && is_vector(kAccess)) {
      run = {value_at<kTensor>(address(rows, at)), /*is_aligned=*/!kConfig.is_ragged};
    } else if constexpr (kExists && is_vector(kAccess)) {
      run = Vector::load_whole(address(rows, at));
    } else if constexpr (kExists) {
      constexpr int kCount = is_one_value(kAccess) ? 1 : kWidth;
#pragma unroll
      for (int element = 0; element < kCount; element += kIsStepping ? kWidth - 1 : 1)
        run.values[element] = value_at<kTensor>(address(rows, at, element));
    }
  }

  void complete(const Rows& rows, const Position& at) {
    if constexpr (kIsShifted) {
      shift(excess_bytes(rows, at));
    } else if constexpr (kIsStepping) {
      const Type own = run.values[0];
      const Type next = run.values[kWidth - 1];
#pragma unroll
      for (int element = 1; element < kWidth - 1; ++element)
        run.values[element] = is_in_next_line(rows, at, element) ? next : own;
    }
  }

  RunOf<kTensor> completed(const Rows& rows, const Position& at) const {
    if constexpr (!kIsShifted && !kIsStepping) {
      return run;
    } else {
      Operand copy = *this;
      copy.complete(rows, at);
      return copy.run;
    }
  }

  // As element 0.
  void load_edge(const Rows& rows, const Position& at) {
    if constexpr (kTensor.is_index && is_vector(kAccess)) {
      run = {value_at<kTensor>(address(rows, at)), /*is_aligned=*/false};
    } else if constexpr (kExists && is_vector(kAccess)) {
      run = {};
      run.insert(0, *address(rows, at));
    } else if constexpr (kExists) {
      run.values[0] = value_at<kTensor>(address(rows, at));
    }
  }

  static void prefetch(const Rows& rows, const Position& at) {
    if constexpr (kExists && !kTensor.is_index) prefetch_to_l2(address(rows, at));
  }

  auto operator[](int element) const { return run[element]; }
  T at(int element, T if_absent = 0) const {
    if constexpr (kExists) return to<T>(run[element]);
    return if_absent;
  }

  void forget_unpacked(u32 zero) {
    if constexpr (kExists && is_vector(kAccess)) {
#pragma unroll
      for (u32& word : run.words) forget_derived_values(word, zero);
    }
  }

  static Type* address(const Rows& rows, const Position& at, int element = 0) {
    const Index step = is_vector(kAccess)                     ? 1
                       : is_one_value(kAccess) || kIsStepping ? 0
                                                              : rows.stride(kTensor.number, kRank - 1);
    const Index jump = rows.stride(kTensor.number, kRank - 2) - rows.line_length() * step;
    return base(rows) +
           (rows.offset(kTensor.number, at.place) + ((kAlongRows ? at.place.inner() : 0) + element) * step +
            (is_in_next_line(rows, at, element) ? jump : 0));
  }

  template <class Value>
  static void store(const Rows& rows, const Position& at, int element, Value value) {
    if constexpr (kExists) *address(rows, at, element) = to<Type>(value);
  }

  static void store(const Rows& rows, const Position& at, const Vector& values) {
    if constexpr (is_vector(kAccess)) {
      values.store(kIsStaged ? in_stage(rows, at) : address(rows, at), kWidth);
    } else {
#pragma unroll
      for (int element = 0; element < kWidth; ++element) *address(rows, at, element) = values[element];
    }
  }

  // A further output's run, or its edge. Where rows are staged, the runs of a missing row seem to exist.
  template <int kCount>
  static void store_further(const Rows& rows, const Position& at, const auto& values) {
    if constexpr (kTensor.fold == Fold::none) {
      if (kConfig.is_staged && !rows.start.exists) return;
      kCount == kWidth ? store(rows, at, values) : store(rows, at, 0, values[0]);
    }
  }

  // The whole block copies its rows, which lie one after the other, to or from shared memory.
  template <bool kIsOutput>
  static void copy_stage(const Rows& rows, Index row_block) {
    if constexpr (kIsStaged) {
      constexpr int kStep = 16 / sizeof(Type);
      const Index remaining = rows.parameters.row_runs - row_block * kSlots;
      const int count = valid_in_run(remaining, kSlots) * static_cast<int>(rows.line_length());
      Type* global = base(rows) + row_block * kSlots * rows.line_length();
      Type* shared = in_shared_memory<Stage>().values;
#pragma unroll
      for (int first = 0; first < kConfig.runs * kWidth; first += kStep) {
        const int index = first * kThreads + static_cast<int>(threadIdx.x) * kStep;
        if (index + kStep > count) break;
        if (kIsOutput) Packed<Type, kStep>::load_whole(shared + index).store(global + index, kStep);
        if (!kIsOutput) copy_async<16>(shared + index, global + index, true);
      }
      const int rest = count / kStep * kStep + static_cast<int>(threadIdx.x);
      if (rest < count) (kIsOutput ? global : shared)[rest] = (kIsOutput ? shared : global)[rest];
    }
  }

 private:
  struct alignas(16) Stage {
    Type values[kThreads * kConfig.runs * kWidth];
  };

  static Type* base(const Rows& rows) { return rows.parameters.loop.address<kTensor>(); }

  static Type* in_stage(const Rows& rows, const Position& at) {
    return in_shared_memory<Stage>().values + own_slot() * rows.line_length() + at.place.inner();
  }

  static bool is_in_next_line(const Rows& rows, const Position& at, int element) {
    return kConfig.wraps && element != 0 && element >= rows.line_length() - at.place.inner();
  }

  static u32 excess_bytes(const Rows& rows, const Position& at) {
    return reinterpret_cast<u64>(address(rows, at)) % kPieceBytes;
  }

  void shift(u32 bytes) {
    constexpr int kWords = Vector::kWords;
    constexpr int kAll = kWords + Vector::kPieceWords;
    u32 words[kAll];
#pragma unroll
    for (int index = 0; index < kAll; ++index)
      words[index] = index < kWords ? run.words[index] : beyond.words[index - kWords];
#pragma unroll
    for (int distance = Vector::kPieceWords / 2; distance > 0; distance /= 2) {
#pragma unroll
      for (int index = 0; index + distance < kAll; ++index)
        words[index] = (bytes & 4 * distance) != 0 ? u32{words[index + distance]} : u32{words[index]};
    }
#pragma unroll
    for (int index = 0; index < kWords; ++index) {
      const u64 pair = u64{words[index + 1]} << 32 | words[index];
      run.words[index] = static_cast<u32>(pair >> (sizeof(Type) < 4 ? bytes % 4 * 8 : 0));
    }
  }
};
