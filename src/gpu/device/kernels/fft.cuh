// Transforms a few lines in shared memory, from the window to the epilogue, by decimation in frequency.
//
// A stage's butterflies each read and write the same places, so one barrier parts two stages and nothing
// stays in registers across it. The first stage reads global memory, and the last writes it.
#include "kernels/fft/input.cuh"

// The distance between the points of one butterfly, where nothing is padded.
constexpr int span_of(int stage) {
  int span = kLength;
  for (int earlier = 0; earlier <= stage; ++earlier) span /= kConfig.radices[earlier];
  return span;
}

template <int kStage>
constexpr int kSpan = span_of(kStage);
template <int kStage>
constexpr int kRadix = span_of(kStage - 1) / span_of(kStage);
// After the first stage, neighbouring threads differ in its digit. An odd pitch gives them different banks.
template <int kStage>
constexpr int kPitch = kStage == 0 ? kSpan<0> | 1 : kSpan<kStage>;

// The stages leave a frequency's digits reversed.
template <int kStage = 0>
int position_of(u32 frequency) {
  if constexpr (kStage == kConfig.stages - 1) {
    return frequency;
  } else {
    return frequency % kRadix<kStage> * kPitch<kStage> + position_of<kStage + 1>(frequency / kRadix<kStage>);
  }
}

struct alignas(sizeof(Value)) Cell {
  Value value;
};

class Block {
 public:
  explicit Block(const Parameters& parameters)
      : cells_(reinterpret_cast<Cell*>(
            dynamic_shared_memory<kConfig.lines * kConfig.line_pitch * sizeof(Cell)>())),
        loop_(parameters.loop),
        first_line_(static_cast<Index>(blockIdx.x) * kConfig.lines),
        lines_(valid_in_run(parameters.lines - first_line_, kConfig.lines)) {}

  template <int kStage>
  void run_stage() const {
    constexpr int kPoints = kRadix<kStage>;
    constexpr bool kIsLast = kStage == kConfig.stages - 1;
    constexpr bool kAcross =
        kStage == 0 ? kConfig.loads_across : kConfig.stores_across && (kIsLast || kInterleaves);
    share<kLength / kPoints, kAcross>([&](int line, u32 butterfly) {
      [[maybe_unused]] const int position = first_position<kStage>(butterfly);
      Value x[kPoints];
      if constexpr (kStage == 0) {
        InputLine(loop_, place_of(line)).read(x, butterfly);
      } else {
#pragma unroll
        for (int r = 0; r < kPoints; ++r) x[r] = load(line, position + r * kPitch<kStage>);
      }
      if constexpr (kIsLast && !kConfig.is_staged) {
        transform_and_store(x, place_of(line), butterfly);
      } else {
        transform(x);
        if constexpr (!kIsLast) {
          twiddle<kPoints * kSpan<kStage>>(x,
                                           kStage == 0 ? butterfly : butterfly / kRadix<0> % kSpan<kStage>);
        }
#pragma unroll
        for (int q = 0; q < kPoints; ++q) cell(line, position + q * kPitch<kStage>) = {x[q]};
      }
    });
    if constexpr (!kIsLast || kConfig.is_staged) __syncthreads();
  }

  // For results that come from several points, and for epilogues too long to repeat for each of a
  // butterfly's.
  void store_staged() const {
    if constexpr (kConfig.packs && !kConfig.gives_reals) {
      share<kLength / 2 + 1, kConfig.stores_across>([&](int line, int k) { store_unpacked(line, k); });
    } else {
      share<kConfig.results, kConfig.stores_across>(
          [&](int line, int k) { store_one(place_of(line), k, load(line, position_of(k))); });
    }
  }

 private:
  static constexpr bool kInterleaves = kConfig.loads_across && kConfig.stores_across;

  // Calls body(line, task) for kTasks of each line. Neighbouring threads take neighbouring tasks, or lines.
  template <int kTasks, bool kAcross, class Body>
  void share(const Body& body) const {
#pragma unroll 1
    for (u32 item = threadIdx.x; item < kConfig.lines * kTasks; item += kThreads) {
      const int line = kAcross ? item % kConfig.lines : item / kTasks;
      if (line < lines_) body(line, kAcross ? item / kConfig.lines : item % kTasks);
    }
  }

  template <int kStage>
  static int first_position(u32 butterfly) {
    if constexpr (kStage == 0) {
      return butterfly;
    } else if constexpr (kStage == kConfig.stages - 1) {
      return position_of(butterfly);
    } else {
      const u32 rest = butterfly / kRadix<0>;
      return butterfly % kRadix<0> * kPitch<0> + rest / kSpan<kStage> * kSpan<kStage - 1> +
             rest % kSpan<kStage>;
    }
  }

  Cell& cell(int line, int position) const {
    static_assert(kRadix<0> * kPitch<0> <= kConfig.line_pitch);
    return cells_[kInterleaves ? position * kConfig.lines + line : line * kConfig.line_pitch + position];
  }

  // Copying the whole cell makes it one access.
  Value load(int line, int position) const { return Cell(cell(line, position)).value; }

  Place place_of(int line) const { return Place::of(first_line_ + line, loop_.dims); }

  static Run run_at(Place place, int point) {
    place.inner() = point * kWidth;
    return {place, 0, kWidth};
  }

  template <class Stored = Dst>
  void store(const Run& run, const Inputs& inputs, Value transformed) const {
    const Value x = oriented(transformed);
    const Outputs outputs = compute_run(loop_, inputs, [&]([[maybe_unused]] int element) {
      if constexpr (kConfig.gives_reals) {
        return element == 0 ? x.re : x.im;
      } else {
        return x;
      }
    });
    const Packed<Stored, kWidth> rounded = outputs.dst;
    outputs.store_further(loop_, run);
    if constexpr (kConfig.dst_is_whole && kIsComplex<Stored>) {
      using Part = decltype(Stored::re);
      bits_as<Packed<Part, 2>>(rounded).store(
          reinterpret_cast<Part*>(loop_.address<kTensorAt[0]>() +
                                  offset_of<kTensorAt[0].access>(run, loop_.strides[0])),
          2);
    } else {
      store_run<kTensorAt[0]>(loop_, run, rounded);
    }
  }

  void store_one(const Place& place, int point, Value transformed) const {
    const Run run = run_at(place, point);
    Inputs inputs;
    inputs.load(loop_, run);
    store(run, inputs, transformed);
  }

  // The operands are on their way while the butterfly is computed.
  template <int kPoints>
  void transform_and_store(Value (&x)[kPoints], const Place& place, int first) const {
    constexpr int kStep = kLength / kPoints;
    const auto exists = [&](int q) {
      return kConfig.results == kLength || first + q * kStep < kConfig.results;
    };
    Inputs inputs[kPoints];
#pragma unroll
    for (int q = 0; q < kPoints; ++q) {
      if (exists(q)) inputs[q].load(loop_, run_at(place, first + q * kStep));
    }
    transform(x);
#pragma unroll
    for (int q = 0; q < kPoints; ++q) {
      if (exists(q)) store(run_at(place, first + q * kStep), inputs[q], x[q]);
    }
  }

  // Parts the spectra of a real line's even and odd elements, and joins them at k and kLength - k.
  void store_unpacked(int line, int k) const {
    const Value x = load(line, position_of(k)) * T{0.5};
    const Value mirror = conjugate(load(line, position_of(k == 0 ? 0 : kLength - k))) * T{0.5};
    const Value even = x + mirror;
    const Value odd = times_minus_i(x - mirror) * root<T, 2 * kLength>(k);
    const Place place = place_of(line);
    store_one(place, k, even + odd);
    if (2 * k != kLength) store_one(place, kLength - k, conjugate(even - odd));
  }

  Cell* cells_;
  const Loop& loop_;
  Index first_line_;
  int lines_;
};

FP_KERNEL(parameters) {
  follow_previous_kernel(parameters.loop);
  const Block block(parameters);
  for_each_number<0, kConfig.stages>([&]<int kStage>(Number<kStage>) { block.run_stage<kStage>(); });
  if constexpr (kConfig.is_staged) block.store_staged();
}
