#pragma once

#include <list>

#include "common/graph/executable.hpp"

namespace fuseprim::impl::graph {

// A graph that is ready to run, with its plans for recent sizes. Any threads may use it at once.
class Compiled {
 public:
  explicit Compiled(Graph& graph);

  const Schedule& schedule() const { return *schedule_; }
  std::shared_ptr<const Executable> plan(std::span<const int64_t> variables);
  void execute(fuseprim_stream& stream, std::span<const const_fuseprim_memory_t> memories,
               const_fuseprim_memory_t scratchpad);

 private:
  using Key = std::vector<int64_t>;  // the variables, and then the thread count

  // Where an execution's memories tell a variable.
  struct Clue {
    int argument = -1;
    int axis = 0;
    bool is_stride = false;
  };

  Key key_of(std::span<const int64_t> variables) const;
  Clue clue_for(Size variable) const;

  std::shared_ptr<const Schedule> schedule_;
  std::vector<Clue> clues_;
  SharedPrimitives shared_;
  std::mutex mutex_;
  std::list<std::pair<Key, std::shared_ptr<const Executable>>> recent_;  // the latest first
};

}  // namespace fuseprim::impl::graph
