// A block is a grid of lines by lanes, and takes its lines a tile at a time.
//   along_rows: neighbouring threads are lanes, and each run of a thread is a piece of its line.
//   Otherwise: neighbouring threads are lines, and a thread's runs make one piece of each of kWidth lines.
// A thread adds up its pieces, learns what comes before each, and goes through them again. With few lines,
// each block takes one tile, and looks back.
#include "kernels/scan/look_back.cuh"

constexpr bool kAlongRows = kConfig.along_rows;
constexpr int kUnroll = kConfig.unroll;
constexpr int kPieces = kAlongRows ? kUnroll : 1;

struct Tile {
  Run line;
  int misplaced;  // the row's start, past an aligned address
  Index first;    // this thread's steps
  int pitch;
  RunOf<kConfig.source> values[kUnroll];
  RunOf<kConfig.factors> factors[kUnroll];
  RunOf<kConfig.weights> weights[kUnroll];

  Run run_at(int load, const Parameters& parameters, Index further = 0) const {
    const Index step = first + load * pitch + further;
    const Index position = kConfig.reverse ? parameters.steps - 1 - step : step;
    Run run = line;
    if constexpr (kAlongRows) {
      const Index begin = position * kWidth - misplaced;
      run.place.inner() = larger<Index>(begin, 0);
      run.valid =
          static_cast<int>(smaller<Index>(begin + kWidth, parameters.loop.row_length) - run.place.inner());
    } else {
      run.place.at[0] = position;
    }
    if (step >= parameters.steps || line.valid == 0 || run.valid < 0) run.valid = 0;
    return run;
  }

  void load(const Parameters& parameters) {
#pragma unroll
    for (int load = 0; load < kUnroll; ++load) {
      values[load] = {};
      factors[load] = {};
      weights[load] = {};
      const Run run = run_at(load, parameters);
      if (run.valid == 0) continue;
      values[load] = load_run<kConfig.source>(parameters.loop, run);
      if constexpr (bool{kConfig.factors}) factors[load] = load_run<kConfig.factors>(parameters.loop, run);
      if constexpr (bool{kConfig.weights}) weights[load] = load_run<kConfig.weights>(parameters.loop, run);
    }
  }

  // Keeps the memory busy while the lanes wait for each other, or for other blocks.
  void prefetch(const Parameters& parameters) const {
    if (parameters.steps_ahead == 0) return;
#pragma unroll
    for (int load = 0; load < kUnroll; ++load) {
      const Run run = run_at(load, parameters, parameters.steps_ahead);
      if (run.valid != 0) prefetch_to_l2(parameters.loop.address<kConfig.source>(run.place));
    }
  }

  // Adds a run to the totals of its piece, and gives its results.
  void add(int load, int valid, Totals& totals, T (&results)[kWidth]) const {
#pragma unroll
    for (int turn = 0; turn < kWidth; ++turn) {
      const int element = kConfig.reverse ? kWidth - 1 - turn : turn;
      State& total = totals.of[kAlongRows ? 0 : element];
      const State before = total;
      const T x = to<T>(values[load][element]);
      const State own = Operation::lift(x, to<T>(factors[load][element]));
      // Across rows, what does not exist comes last, and changes no result.
      if (!kAlongRows || element < valid) total = Operation::combine(total, own);
      results[element] =
          weighed(Operation::result(kConfig.exclusive ? before : total), x, to<T>(weights[load][element]));
    }
  }
};

FP_KERNEL(parameters) {
  const Loop& loop = parameters.loop;
  const int shift = parameters.fast_threads_shift;
  const int fast = static_cast<int>(threadIdx.x) & ((1 << shift) - 1);
  const int slow = static_cast<int>(threadIdx.x) >> shift;
  const int lane = kAlongRows ? fast : slow;
  constexpr int kThreadsShift = 8;
  static_assert(kThreads == 1 << kThreadsShift);
  const int lanes_shift = kAlongRows ? shift : kThreadsShift - shift;
  Lanes lanes{kAlongRows ? 1 : 1 << shift, kAlongRows ? 1 << shift : kThreads};

  constexpr bool kLooksBack{kConfig.board};
  auto block = static_cast<Index>(blockIdx.x);
  const Index line_block = kLooksBack ? take_remainder(block, parameters.line_blocks) : block;
  const Index line = (line_block << (kThreadsShift - lanes_shift)) + (kAlongRows ? slow : fast);
  const bool exists = line < parameters.lines;
  Tile tile{.line = run_in_row(exists ? line : 0, loop)};
  if (!exists) tile.line.valid = 0;
  if constexpr (kConfig.aligns_runs)
    tile.misplaced = static_cast<int>(tile.line.place.offset(loop.strides[0]) & (kWidth - 1));
  // Along rows a warp reads neighbouring runs, and so its pieces interleave.
  tile.pitch = kAlongRows ? smaller(1 << shift, kWarp) : 1;
  const int own_step = (lane & -tile.pitch) * kUnroll + (lane & (tile.pitch - 1));

  follow_previous_kernel(parameters.loop);
  Totals carry = Totals::all(Operation::lift(constant<T>(parameters.start), T{1}));
  const Index end = kLooksBack ? block + 1 : Index{parameters.tiles};
  for (Index number = kLooksBack ? block : 0; number < end; ++number) {
    tile.first = (number * kUnroll << lanes_shift) + own_step;
    tile.load(parameters);
    tile.prefetch(parameters);
    T results[kWidth];
    Totals totals[kPieces];
#pragma unroll
    for (int load = 0; load < kUnroll; ++load) {
      if (load < kPieces) totals[load] = Totals::none();
      tile.add(load, tile.run_at(load, parameters).valid, totals[load % kPieces], results);
    }

    Totals before[kPieces];
    lanes.scan_in_warp(totals, before);
    Totals& total = totals[0];
#pragma unroll
    for (int piece = 1; piece < kPieces; ++piece) {
      before[piece] = total.then(before[piece]);
      total = total.then(totals[piece]);
    }
    const Totals before_warp = lanes.scan_warps(total);
    if constexpr (kLooksBack) {
      Posted* board = loop.address<kConfig.board, Posted>() + line * parameters.board_size.value;
      carry = carry.then(look_back(board, number, parameters.tiles, total, lanes, lane, lanes_shift, exists));
    }
#pragma unroll
    for (Totals& each : before) each = carry.then(before_warp.then(each));
    carry = carry.then(total);

#pragma unroll
    for (int load = 0; load < kUnroll; ++load) {
      const Run run = tile.run_at(load, parameters);
      tile.add(load, run.valid, before[load % kPieces], results);
      if (run.valid != 0) finish_run(loop, run, [&](int element) { return results[element]; });
    }
  }
}
