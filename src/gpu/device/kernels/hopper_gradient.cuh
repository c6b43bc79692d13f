// The weights' gradient of a grouped product on Hopper. A tile's depth is its group's rows. The first stage
// has what whole stages leave over, in as few steps as hold it, behind lines of zeros. So no row of another
// group is ever read.
#include "kernels/hopper/batched_tiles.cuh"
#include "kernels/quantized/row_groups.cuh"
#include "ptx/cp_async.cuh"

constexpr int kStepDepth = kStageDepth / kStageSteps;
constexpr bool kGathersA = kConfig.gathered == Gathered::a;
constexpr bool kGathersB = kConfig.gathered == Gathered::b;

// The first of a group's rows is at 0. An empty group has one step of zeros.
struct GroupRows {
  int start, count;

  GroupRows(Index group, const Parameters& parameters) {
    const auto ends = RowGroups<kConfig.groups>{parameters.loop, parameters.groups}.ends();
    start = static_cast<int>(ends.start_of(group));
    count = larger(static_cast<int>(ends.start_of(group + 1)) - start, 0);
  }

  int stages() const { return larger((count + kStageDepth - 1) / kStageDepth, 1); }
  int first_stage_end() const { return count - (stages() - 1) * kStageDepth; }
  int first_steps() const { return larger((first_stage_end() + kStepDepth - 1) / kStepDepth, 1); }
  int first_stage_begin() const { return first_stage_end() - first_steps() * kStepDepth; }
};

TileDepth ragged_depth(Index tile, const Parameters& parameters) {
  GroupRows rows(divide(tile, parameters.tiles_per_matrix), parameters);
  rows.count = from_first_lane(rows.count);
  return {rows.stages(), rows.first_steps()};
}

// `first` counts from `start`, and is negative by as many lines as are to be zeros.
void load_step(auto& tile, const TensorMap& map, s32 column, int start, int first, int step, Mbarrier full) {
  tma_load_tile<3>(tile, map, {column, smaller(first, 0), start + larger(first, 0)}, full, step * kStepDepth);
}

inline void load_stages(Producer& producer, const Place& corner, const Parameters& parameters) {
  constexpr int kLines = (kGathersA ? 0 : kTileRows) + (kGathersB ? 0 : kTileColumns);
  const GroupRows rows(corner.at[0], parameters);
  const auto top = static_cast<s32>(corner.at[1]);
  const auto left = static_cast<s32>(corner.inner());
  int next = rows.first_stage_begin();
  if (rows.first_stage_end() < kStageDepth) {
    const int steps = rows.first_steps();
    producer.fill_one(steps * kLines * kStepBytes, [&](Stage& stage, const TensorMaps& maps, Mbarrier full) {
#pragma unroll 1
      for (int step = 0; step < steps; ++step, next += kStepDepth) {
        if (!kGathersA) load_step(stage.a, maps[kConfig.a.edge_map], top, rows.start, next, step, full);
        if (!kGathersB) load_step(stage.b, maps[kConfig.b.edge_map], left, rows.start, next, step, full);
      }
    });
  }
#pragma unroll 1
  for (s32 row = rows.start + next; row < rows.start + rows.count; row += kStageDepth) {
    producer.fill_one(kLines * kStageDepthBytes, [&](Stage& stage, const TensorMaps& maps, Mbarrier full) {
      if (!kGathersA) tma_load_tile<2>(stage.a, maps[kConfig.a.map], {top, row}, full);
      if (!kGathersB) tma_load_tile<2, kClusterSize>(stage.b, maps[kConfig.b.map], {left, row}, full);
    });
  }
}

// Each lane looks up one line's row, a stage ahead, and the warp copies its 32 lines together.
inline void gather(Shared& shared, int line, const Parameters& parameters) {
  constexpr Tensor kSource = kGathersA ? kConfig.a.tensor : kConfig.b.tensor;
  constexpr int kLineChunks = (kGathersA ? kTileRows : kTileColumns) / 8;
  const RowGroups<kConfig.groups> groups{parameters.loop, parameters.groups};
  const int lane = line % kWarp;
  RingPosition<kStages> at;
  for (Index tile = Scheduler::first(); tile < parameters.tiles; tile += Scheduler::step()) {
    const Place corner = corner_of(tile, parameters);
    const GroupRows rows(corner.at[0], parameters);
    const Index column = (kGathersA ? corner.at[1] : corner.inner()) + lane % kLineChunks * 8;
    const int bytes =
        2 * clamp<Index>((kGathersA ? parameters.rows : parameters.loop.row_length) - column, 0, 8);
    const auto* const source = parameters.loop.address<kSource>() + (bytes > 0 ? column : 0);
    const int end = rows.start + rows.count;
    int own = rows.start + rows.first_stage_begin() + line;
    int stage_end = rows.start + rows.first_stage_end();
    bool exists = own >= rows.start && own < stage_end;
    auto index = exists ? groups.index_at(own) : 0;
#pragma unroll 1
    for (; stage_end <= end; stage_end += kStageDepth, at.advance()) {
      const int row = exists ? static_cast<int>(groups.checked(index)) : -1;
      exists = stage_end < end;
      if (exists) index = groups.index_at(stage_end + line);
      const Mbarrier full = shared.ring.acquire(at);
      Stage& stage = shared.stages[at.index];
#pragma unroll 2
      for (int from = lane / kLineChunks; from < kWarp; from += kWarp / kLineChunks) {
        const int its_row = static_cast<int>(from_lane(row, from));
        const int to = line - lane + from;
        const auto* const chunk =
            kGathersA ? stage.a.chunk(to, lane % kLineChunks) : stage.b.chunk(to, lane % kLineChunks);
        copy_part_async<16>(
            const_cast<TileOfA::Element*>(chunk),
            source + larger(its_row, 0) * (kGathersA ? parameters.a_pitch : parameters.b_pitch),
            its_row < 0 ? 0 : bytes);
      }
      full.arrive_after_copies();
    }
  }
}

void help(Shared& shared, int helper, const Parameters& parameters) {
  if constexpr (kGatherers > 0) {
    if (helper < kGatherers) return gather(shared, helper, parameters);
  }
  RowGroups<kConfig.groups>{parameters.loop, parameters.groups}.check(kThreads / kWarp - 1);
}
