// How a consumer of Hopper's attention follows its block's tasks.
#pragma once

#include "kernels/attention/hopper_producer.cuh"
#include "mma/warpgroup.cuh"
#include "ptx/wgmma_widths.cuh"

// A warpgroup's 64 own lines as a left operand, in shared memory or in registers.
template <int kLength>
class OwnLines {
 public:
  void take(const Tile<kOwn, kLength>& tile, int group) {
    in_tile_ = tile.template operand<false>(group);
    if constexpr (kConfig.own_in_registers) in_registers_.load(tile, warp_line());
  }

  // Starts products = these lines x walked^T.
  void multiply(Accumulator<kWalked>& products, const Tile<kWalked, kLength>& walked) const {
    if constexpr (kConfig.own_in_registers) {
      warpgroup_multiply(products, in_registers_, walked.template operand<false>());
    } else {
      warpgroup_multiply(products, in_tile_, walked.template operand<false>());
    }
  }

 private:
  typename Tile<kOwn, kLength>::template Operand<false> in_tile_;
  RegisterOperand<Half, kLength> in_registers_;
};

// A warpgroup's place among the steps of all its block's tasks.
struct Cursor {
  Shared& shared;
  const Parameters& parameters;
  int group;
  OwnLines<kDepth> own_qk;
  OwnLines<kValueDepth> own_v;
  RingPosition<kConfig.own_slots> own;
  RingPosition<kConfig.stages> stage;
  RingPosition<kConfig.stages> previous_stage;
  u32 wave = 0;  // how many tasks came before
  Walk walk;
  bool was_partial = false;  // the previous step

  Cursor(Shared& shared, const Parameters& parameters, int group)
      : shared(shared), parameters(parameters), group(group) {
    take_task();
  }

  // The current task, or the one `age` before it.
  const ScheduledTask& scheduled(u32 age = 0) const { return shared.tasks[(wave - age) % kQueuedTasks]; }
  Task task(u32 age = 0) const { return Task(parameters, scheduled(age).place); }
  operator Task() const { return task(); }
  bool has_step() const { return walk.has_step(); }
  bool has_previous() const { return wave > 0 || !opens_task(); }
  bool opens_task() const { return walk.is_first(); }

  // For when this step's products with the own lines are done.
  void release_own() {
    if (!(kConfig.own_in_registers ? opens_task() : walk.is_last())) return;
    shared.own_ring.release(own);
    own.advance();
  }

  void advance() {
    previous_stage = stage;
    stage.advance();
    was_partial = walk.is_partial();
    walk.advance(*this);
    if (has_step()) return;
    ++wave;
    take_task();
  }

 private:
  void take_task() {
    shared.own_ring.wait(own);
    walk = scheduled().walk;
    own_qk.take(shared.own[own.index].qk(), group);
    if constexpr (kNeedsDiffScores) own_v.take(shared.own[own.index].v(), group);
  }
};
