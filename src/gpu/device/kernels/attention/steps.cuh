// The steps in which a task walks over the other side's lines. It leaves out those that the causal rule, the
// window, the lengths or the mask hide from all its own, and tells which of the others are hidden in part.
#pragma once

#include "kernels/attention/task.cuh"

// A mask's summary, as a task reads it.
struct SummaryReader {
  const Task& task;

  Index stride(int axis) const { return task.stride<kConfig.summary>(axis); }
  int strip_of(int row) const { return (task.first_query() + task.query_of(row)) / kCell; }
  int cell_of(int key) const { return (task.first_key() + key) / kCell; }
  int members() const { return stride(1) == 0 ? 1 : task.group(); }
  const s32* record(int member, int strip) const {
    return task.parameters.loop.address<kConfig.summary, s32>() +
           (task.batch * stride(0) + (task.key_head * task.group() + member) * stride(1) + strip * stride(2));
  }

  // Of all the cells that some rows and at most kMostKeys keys touch. Neither may be empty.
  template <int kMostKeys>
  int flags(Sight rows, Sight keys) const {
    const int first_strip = strip_of(rows.begin);
    const int last_strip = stride(2) == 0 ? first_strip : strip_of(rows.end - 1);
    const int first_cell = cell_of(keys.begin);
    const int last_cell = cell_of(keys.end - 1);
    constexpr int kCells = (kMostKeys + kCell - 1) / kCell + (kConfig.key_ends || kMostKeys % kCell != 0);
    int flags = 0;
#pragma unroll 1
    for (int member = 0; member < members(); ++member) {
#pragma unroll 2
      for (int strip = first_strip; strip <= last_strip; ++strip) {
#pragma unroll
        for (int cell = 0; cell < kCells; ++cell)
          flags |= record(member, strip)[kHeader + smaller(first_cell + cell, last_cell) * stride(3)];
      }
    }
    return flags;
  }

  // The rows see no key outside these. The whole warp calls it.
  Sight extent(Sight rows) const {
    if (stride(3) == 0) return {0, task.length};
    const int cells = task.parameters.cells;
    const int first_strip = strip_of(rows.begin);
    const int strips = strip_of(rows.end - 1) - first_strip + 1;
    u32 before = cells;
    u32 after = cells;
#pragma unroll 1
    for (int member = threadIdx.x % kWarp / 8; member < members(); member += kWarp / 8) {
#pragma unroll 1
      for (int strip = threadIdx.x % 8; strip < strips; strip += 8) {
        before = smaller<u32>(before, record(member, first_strip + strip)[0]);
        after = smaller<u32>(after, record(member, first_strip + strip)[1]);
      }
    }
    return {static_cast<int>(cells - warp_max(cells - before)) * kCell - task.first_key(),
            static_cast<int>(warp_max(cells - after)) * kCell - task.first_key()};
  }

  // A bit for each of up to 32 keys from `key` on that a row sees, in cells that add nothing. Neither need
  // exist. The first key's place in the mask is a multiple of kAlignment.
  template <int kKeys, int kAlignment>
  u32 shown_keys(int row, int key) const {
    const Parameters& parameters = task.parameters;
    row = smaller(row, task.rows() - 1);
    const s32* words = record(task.member_of(row), strip_of(row)) + kHeader + parameters.cells +
                       (task.first_query() + task.query_of(row)) % kCell * parameters.row_cells;
    const auto word = [&](int cell) -> u32 { return words[smaller<int>(cell, parameters.cells - 1)]; };
    // Without a shift, nothing waits for the load yet.
    if (kAlignment % kCell == 0) return word(cell_of(key));
    return __funnelshift_r(word(cell_of(key)), kAlignment >= kKeys ? 0 : word(cell_of(key) + 1),
                           task.first_key() + key);
  }
};

// With a mask, whole warps make and advance it.
template <int kTileLines, int kStep>
struct Steps {
  int begin;
  int end;
  int first;  // the current step's first line
  // The lines before the one, and from the other on, are out of some own line's sight.
  int edge_before;
  int edge_from;
  // Bit i tells what the mask does i steps from here. It is only read 32 steps at a time.
  u32 shown, hidden, added;

  // The first and the last step are always taken, if there are any.
  static Steps of(const Task& task) {
    Steps steps = in_sight(task);
    if constexpr (kConfig.mask) steps.trim(task);
    if constexpr (kConfig.partials) {
      const int splits = task.parameters.partials;
      const int share = ((steps.end - steps.begin + kStep - 1) / kStep + splits - 1) / splits * kStep;
      steps.begin += task.split * share;
      steps.end = smaller(steps.begin + share, steps.end);
    }
    steps.first = steps.begin;
    if constexpr (kConfig.mask) steps.read_mask(task, steps.first);
    return steps;
  }
  // Just the step from `first` on, or none if that is hidden.
  static Steps only(const Task& task, int first) {
    Steps steps = in_sight(task);
    steps.end = first < steps.begin ? first : smaller(first + kStep, steps.end);
    steps.begin = steps.first = first;
    steps.read_mask(task, first);
    if (steps.shown == 0) steps.end = first;
    return steps;
  }

  bool has_step() const { return first < end; }
  bool is_first() const { return first == begin; }
  bool is_last() const { return first + kStep >= end; }
  bool crosses_edge() const {
    return ((kOwnsKeys || kConfig.has_left) && first < edge_before) || first + kStep > edge_from;
  }
  bool mask_hides() const { return kConfig.mask && (hidden & 1) != 0; }
  bool mask_adds() const { return kAddsMask && (added & 1) != 0; }
  // Some of its lines may hold anything, as far as some own lines are concerned.
  bool is_partial() const { return kMayHide && (crosses_edge() || mask_hides()); }

  template <class LazyTask>
  void advance(const LazyTask& task) {
    if (!kConfig.mask || is_last()) {
      first += kStep;
      return;
    }
    shown &= ~1U;
    if (shown == 0) {
      const int last = begin + (end - 1 - begin) / kStep * kStep;
      first += kStep;
      for (;; first = smaller(first + kWarp * kStep, last)) {
        read_mask(task, first);
        if (shown != 0 || first == last) break;
      }
    }
    const int skipped = shown == 0 ? 0 : __ffs(shown) - 1;
    first += skipped * kStep;
    shown >>= skipped, hidden >>= skipped, added >>= skipped;
  }

 private:
  static Sight own_lines(const Task& task) {
    const int first = task.tile * kTileLines;
    return {first, smaller(first + kTileLines, kOwnsKeys ? task.length : task.rows())};
  }

  // Steps over keys start at multiples of their size, where pages and the words of masks and dropout do.
  static Steps in_sight(const Task& task) {
    const Sight own = own_lines(task);
    const Sight of_first = task.sight_of(own.begin);
    const Sight of_last = task.sight_of(larger(own.end - 1, own.begin));
    Steps steps;
    steps.begin =
        kOwnsKeys || of_first.begin >= of_last.end ? of_first.begin : of_first.begin / kStep * kStep;
    steps.end = of_last.end;
    steps.edge_before = of_last.begin;
    steps.edge_from = of_first.end;
    return steps;
  }

  void read_mask(const Task& task, int from) {
    const int start = from + threadIdx.x % kWarp * kStep;
    const Sight walked{start, smaller(start + kStep, end)};
    const Sight own = own_lines(task);
    int flags = 0;
    if (start < end)
      flags = SummaryReader{task}.flags<kOwnsKeys ? kTileLines : kStep>(kOwnsKeys ? walked : own,
                                                                        kOwnsKeys ? own : walked);
    shown = warp_ballot((flags & (kHasBand || kHasLengths ? kShows | kIsFaint : kShows)) != 0);
    hidden = warp_ballot((flags & kHides) != 0);
    if constexpr (kAddsMask) added = warp_ballot((flags & kAdds) != 0);
  }

  // Drops the hidden steps at both ends.
  void trim(const Task& task) {
    constexpr int kAtOnce = kWarp * kStep;
    if (!kOwnsKeys && end - begin > kAtOnce) {
      const Sight extent = SummaryReader{task}.extent(own_lines(task));
      begin = larger(begin, larger(extent.begin, 0) / kStep * kStep);
      end = smaller(end, (larger(extent.end, 0) + kStep - 1) / kStep * kStep);
    }
    for (shown = 0; begin < end; begin += kAtOnce) {
      read_mask(task, begin);
      if (shown != 0) break;
    }
    if (shown == 0) {
      begin = end;
      return;
    }
    const u32 shown_first = shown;
    int from = begin + (end - 1 - begin) / kAtOnce * kAtOnce;
    for (; from > begin; from -= kAtOnce) {
      read_mask(task, from);
      if (shown != 0) break;
    }
    end = smaller(end, from + (kWarp - __clz(from > begin ? shown : shown_first)) * kStep);
    begin += (__ffs(shown_first) - 1) * kStep;
  }
};
