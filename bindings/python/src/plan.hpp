#pragma once

#include <tuple>
#include <vector>

#include "signature.hpp"
#include "stream_pool.hpp"

namespace fuseprim::python {

// What fuseprim._schedule.Schedule worked out for one signature. Slots number the call's arrays, and then
// those that `allocators` make.
struct Plan {
  using Binding = std::tuple<int, int, int64_t>;  // argument id, slot, byte offset
  using Hook = std::pair<nb::object, int>;        // a function, and the slot of the array that it takes
  using Step = std::pair<primitive, std::vector<Binding>>;

  Plan(nb::handle schedule, nb::handle future);
  nb::object run(const Signature& call, StreamPool& streams) const;
  // What `run` would return, without the work.
  nb::object allocate_results(const Signature& call) const;

  engine on;
  std::vector<Step> steps;
  // Each gives the steps that store the value of a RuntimeInt, whose slot it has.
  std::vector<std::pair<nb::object, int>> int_writers;
  std::vector<int> results;  // slots
  std::vector<Hook> hooks;   // each is called first
  nb::tuple allocators;
  nb::object current_stream;  // None on the CPU
  nb::object enter_stream;    // for a stream that the caller names
  nb::object completion;      // None, or the future whole schedule, without which this plan cannot run
};

}  // namespace fuseprim::python
