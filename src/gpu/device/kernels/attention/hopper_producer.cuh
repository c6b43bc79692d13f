// The producer of Hopper's attention: one warp picks the block's tasks, and fills rings of tiles with TMA.
#pragma once

#include "expression/tensor_maps.cuh"
#include "kernels/attention/tensor_cores.cuh"
#include "pipeline/mbarrier_ring.cuh"
#include "pipeline/tma_tile.cuh"
#include "ptx/cp_async.cuh"
#include "scheduler/persistent.cuh"

template <int kLines, int kLength>
using Tile = SwizzledTile<Half, kLines, kLength>;

template <int kLength>
constexpr u32 kLineBytes = sizeof(Tile<8, kLength>) / 8;
constexpr u32 kOwnLineBytes = kLineBytes<kDepth> + (kNeedsDiffScores ? kLineBytes<kValueDepth> : 0);

// Not every pass has the v tile, and an array cannot be empty.
struct alignas(1024) OwnTiles {
  char bytes[kOwn * kOwnLineBytes];

  auto& qk() { return *reinterpret_cast<Tile<kOwn, kDepth>*>(bytes); }
  auto& v() { return *reinterpret_cast<Tile<kOwn, kValueDepth>*>(bytes + sizeof qk()); }
};

// The values of a mask lie as they do in memory: a line for each row.
using MaskTile = Either<kOwnsKeys, Tile<kWalked, kOwn>, Tile<kOwn, kWalked>>;

// A task as the producer has worked it out for the consumers. One without steps ends the block.
struct alignas(16) ScheduledTask {
  Walk walk;
  TaskPlace place;

  static ScheduledTask of(const Task& task) {
    Walk walk = Walk::of(task);
    // One step outside the tensor, for which TMA gives zeros, keeps the pipeline regular.
    if (!walk.has_step()) {
      walk.begin = walk.first = static_cast<int>(kOwnsKeys ? task.parameters.rows : task.parameters.keys);
      walk.end = walk.begin + 1;
      if constexpr (kConfig.mask) walk.hidden = walk.added = 0;
    }
    return {walk, task};
  }
};
// A task comes with its own tiles, and is read until the next task's first step is over.
constexpr u32 kQueuedTasks = 4;
static_assert(kQueuedTasks >= kConfig.own_slots + 2);

struct MaskStages {
  MaskTile mask[kConfig.stages];  // which come with `qk`, on steps that add
};
struct NoMaskStages {
  static constexpr MaskTile* mask = nullptr;
};

struct Shared : Either<kConfig.stages_mask != 0, MaskStages, NoMaskStages> {
  OwnTiles own[kConfig.own_slots];
  Tile<kWalked, kDepth> qk[kConfig.stages];
  Tile<kWalked, kValueDepth> v[kConfig.stages];
  alignas(16) RowStatistics statistics[kConfig.stages][kOwnsKeys ? kWalked : 1];  // which come with `qk`
  MbarrierRing<kConfig.own_slots> own_ring;
  MbarrierRing<kConfig.stages> qk_ring;
  MbarrierRing<kConfig.stages> v_ring;
  ScheduledTask tasks[kQueuedTasks];

  // The whole block calls this.
  void initialize() {
    if (threadIdx.x == 0) {
      own_ring.initialize(1, 4 * kConfig.groups);
      qk_ring.initialize(kOwnsKeys ? 1 + kWarp : 1, 4 * kConfig.groups);
      v_ring.initialize(1, 4 * kConfig.groups);
      Mbarrier::fence_initialization();
    }
    if constexpr (kStep < kWalked) {
      // The unused lines are multiplied by weights of 0.
      for (int index = threadIdx.x; index < (sizeof qk + sizeof v) / 8; index += kThreads)
        reinterpret_cast<u64*>(qk)[index] = 0;
      fence_async_proxy();
    }
    __syncthreads();
  }
};
static_assert(sizeof(Shared) <= kSharedBytes);

// Its first lane issues the copies. The others help to search for sequences, to read the mask's summary, to
// copy the rows' statistics and to fetch pages.
class Producer {
 public:
  Producer(Shared& shared, const TensorMaps& maps) : shared_(shared), maps_(maps) {}

  static bool has_work() { return threadIdx.x % kWarpgroup < (kIsWarp ? kWarp : 1); }

  void run(const Parameters& parameters) {
    Corner last{};
    for (int number = blockIdx.x; number < parameters.tasks.value;) {
      const Task task(parameters, number);
      if (task.is_idle()) {
        number = from_first_lane(leads() ? next_number(parameters) : 0);
        continue;
      }
      const ScheduledTask scheduled = ScheduledTask::of(task);
      if (leads()) load_own(enqueue(scheduled), corner_of<kOwnsKeys>(task, task.tile * kOwnUsed));
#pragma unroll 1
      for (Walk walk = scheduled.walk; walk.has_step(); walk.advance(task)) {
        if (leads() && walk.is_last()) number = next_number(parameters);
        const Corner corner = walked_corner(task, walk);
        load_qk(task, walk, corner);
        if (!kValuesLag || steps_ > 0) load_v(kValuesLag ? last : corner);
        last = corner;
        ++steps_;
      }
      task.check_pages();
      if constexpr (kIsWarp) number = from_first_lane(number);
      ++wave_;
    }
    if (kValuesLag && steps_ > 0) load_v(last);
    if (leads()) enqueue({}).arrive();
    commit_copies();
    wait_for_copies<0>();
  }

 private:
  // The forward pass needs a step's values after the next step's keys, and frees them in that order.
  static constexpr bool kValuesLag = kPass == Pass::forward;
  static constexpr bool kIsWarp =
      kOwnsKeys || kConfig.mask || kConfig.query_ends || kConfig.key_ends || kConfig.page_table;

  // The coordinates of a box.
  struct Corner {
    int batch;
    int head;
    int line;
  };

  static int lane() { return kIsWarp ? threadIdx.x % kWarp : 0; }
  static bool leads() { return lane() == 0; }

  template <bool kOfKeys>
  static Corner corner_of(const Task& task, int line) {
    constexpr int kHeads = kOfKeys ? 1 : kConfig.group_heads;
    return {(kOfKeys ? kConfig.key_ends : kConfig.query_ends) ? 0 : static_cast<int>(task.batch),
            static_cast<int>(task.key_head) * kHeads,
            (kOfKeys ? task.first_key() : task.first_query()) + line / kHeads};
  }
  // In pages, each of the first lanes has a box of its own.
  static Corner walked_corner(const Task& task, const Walk& walk) {
    Corner corner = corner_of<!kOwnsKeys>(task, walk.first);
    if constexpr (kConfig.page_table) {
      const int key = walk.first + lane() * kConfig.box_keys;
      const Task::PagedKey paged = has_box() && key < smaller(walk.end, task.length)
                                       ? task.locate(key)
                                       : Task::PagedKey{0, static_cast<int>(task.parameters.page_size)};
      corner = {paged.page, corner.head, paged.line};
    }
    return corner;
  }
  static bool has_box() { return kConfig.page_table ? lane() < kWalked / kConfig.box_keys : leads(); }

  void load(auto& tile, TensorMapId map, const Corner& corner, Mbarrier full, int column = 0) const {
    tma_load_tile<4>(tile, maps_[map], {column, corner.head, corner.line, corner.batch}, full,
                     kConfig.page_table ? lane() * kConfig.box_keys : 0);
  }

  int next_number(const Parameters& parameters) const {
    if (kConfig.task_counter && parameters.tasks > kConfig.blocks)
      return next_tile_from_counter(kConfig.blocks, parameters.loop.address<kConfig.task_counter, int>());
    return next_tile_in_snake_order(kConfig.blocks, wave_);
  }

  RingPosition<kConfig.own_slots> own() const { return RingPosition<kConfig.own_slots>::after(wave_); }

  Mbarrier enqueue(const ScheduledTask& task) {
    const Mbarrier full = shared_.own_ring.acquire(own());
    shared_.tasks[wave_ % kQueuedTasks] = task;
    return full;
  }

  void load_own(Mbarrier full, const Corner& corner) {
    full.arrive_and_expect(kOwnUsed * kOwnLineBytes);
    load(shared_.own[own().index].qk(), kConfig.own_qk, corner, full);
    if constexpr (kNeedsDiffScores) load(shared_.own[own().index].v(), kConfig.own_v, corner, full);
  }

  void load_qk(const Task& task, const Walk& walk, const Corner& corner) {
    // A lane that the stage does not wait for could miss a phase of its barrier.
    if (!kOwnsKeys && !has_box()) return;
    constexpr u32 kMaskBytes = kOwnsKeys ? kStep * kLineBytes<kOwn> : kOwnUsed * kLineBytes<kWalked>;
    const bool has_mask = kConfig.stages_mask && walk.mask_adds();
    const auto stage = RingPosition<kConfig.stages>::after(steps_);
    const Mbarrier full = shared_.qk_ring.acquire(stage);

    if (leads()) full.arrive_and_expect(kStep * kLineBytes<kDepth> + (has_mask ? kMaskBytes : 0));
    if (has_box()) load(shared_.qk[stage.index], kConfig.walked_qk, corner, full);
    if (has_mask && leads()) {
      const int own = task.tile * kOwnUsed;
      load(shared_.mask[stage.index], kConfig.mask_values,
           corner_of<false>(task, kOwnsKeys ? walk.first : own), full, kOwnsKeys ? own : walk.first);
    }
    if constexpr (kOwnsKeys) {
#pragma unroll
      for (int above = 0; above < kWalked; above += kWarp) {
        const int line = above + lane();
        const bool exists = line < kStep && walk.first + line < task.rows();
        if (line < kWalked)
          copy_async<sizeof(RowStatistics)>(&shared_.statistics[stage.index][line],
                                            task.statistics() + (exists ? walk.first + line : 0), exists);
      }
      full.arrive_after_copies();
    }
  }

  void load_v(const Corner& corner) {
    if (!has_box()) return;
    const auto stage = RingPosition<kConfig.stages>::after(steps_ - (kValuesLag ? 1 : 0));
    const Mbarrier full = shared_.v_ring.acquire(stage);
    if (leads()) full.arrive_and_expect(kStep * kLineBytes<kValueDepth>);
    load(shared_.v[stage.index], kConfig.walked_v, corner, full);
  }

  Shared& shared_;
  const TensorMaps& maps_;
  u32 wave_ = 0;
  u32 steps_ = 0;
};
