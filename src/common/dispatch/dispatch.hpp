#pragma once

#include "common/dispatch/description.hpp"
#include "common/dispatch/handles.hpp"

namespace fuseprim::impl {

// A described problem with the plan that won.
struct Planned {
  fuseprim_primitive_kind_t kind;
  Place place;
  std::shared_ptr<const Device> device;
  Description description;
  size_t pointer_alignment;
  bool user_scratchpad;
  std::string implementation;
  Plans plans;
  std::string plan_text;
  std::vector<int> required_ids;
  fuseprim_memory_desc scratchpad;  // what the caller passes: empty in library mode
};

std::shared_ptr<const Planned> dispatch(fuseprim_primitive_kind_t kind, const fuseprim_engine& engine,
                                        const Attributes& attributes, Description description);

// For a graph's operation, which the graph plans once it has fused it. It has no implementation.
std::shared_ptr<const Planned> unplanned(fuseprim_primitive_kind_t kind, const fuseprim_engine& engine,
                                         Description description);

// For errors that arise far from the problem, such as in the compiler.
[[noreturn]] void fail_naming_problem(const Error& error, fuseprim_primitive_kind_t kind,
                                      const Description& description);

}  // namespace fuseprim::impl
