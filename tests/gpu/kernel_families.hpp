#pragma once

#include "harness/fixture.hpp"

namespace fuseprim::test {

// Creates a primitive of each kernel family. Under the emulator that fails on a warning or a spill.
class KernelFamilies : public EngineTest {
 protected:
  void SetUp() override { open(engine_kind::cuda); }

  void expect_to_compile(Problem problem, const std::string& implementation) const {
    problem.promised_alignment = 16;
    const primitive_desc desc = problem.describe(engine_, implementation);
    EXPECT_NO_THROW(primitive{desc}) << desc.plan();
  }

  // With every implementation that takes it.
  void expect_to_compile(Problem problem, primitive_kind kind) const {
    problem.promised_alignment = 16;
    int compiled = 0;
    for (const std::string& name : engine_.implementations(kind)) {
      try {
        const primitive made(problem.describe(engine_, name));
        ++compiled;
      } catch (const error& failure) {
        EXPECT_EQ(failure.status(), status::unimplemented) << failure.what() << "\n"
                                                           << problem.describe(engine_, name).plan();
      }
    }
    EXPECT_GT(compiled, 0);
  }
};

}  // namespace fuseprim::test
