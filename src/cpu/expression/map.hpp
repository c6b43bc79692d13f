#pragma once

#include <span>

#include "cpu/expression/staged.hpp"
#include "cpu/runtime/threads.hpp"

namespace fuseprim::impl::cpu {

// Runs whole maps that write disjoint memory, as one threaded pass.
class MapPass {
 public:
  MapPass(std::span<const Map> maps, Threads threads);
  MapPass(const Map& map, Threads threads) : MapPass({&map, 1}, threads) {}

  void run(Slots slots) const;

 private:
  struct Part {
    BlockMap map;
    std::optional<StagedMap> staged;  // runs instead
    TileShape whole;
    TileShape block;
    Dims blocks;  // how many along each outer axis, the rows and the columns
    int64_t first_task;
  };

  void run_tasks(Slots slots, const Part& part, int64_t begin, int64_t end) const;

  std::vector<Part> parts_;
  int64_t tasks_ = 0;
  Threads threads_;
  int wanted_threads_;
  bool past_caches_;
};

// Their reduced outputs are running totals, as start_folds leaves them.
void add_maps(Plan& plan, const std::string& description, std::vector<Map> maps);

}  // namespace fuseprim::impl::cpu
