#include "harness/random_tests.hpp"

#include "harness/fixture.hpp"
#include "harness/settings.hpp"

namespace fuseprim::test {
namespace {

std::vector<RandomProblems>& added() {
  static std::vector<RandomProblems> families;
  return families;
}

std::string command_for(uint64_t seed) {
  const testing::TestInfo& test = *testing::UnitTest::GetInstance()->current_test_info();
  return "FUSEPRIM_TEST_SEED=" + std::to_string(seed) +
         " FUSEPRIM_TEST_PROBLEMS=1 FUSEPRIM_TEST_MAX_ELEMENTS=" + std::to_string(max_elements()) +
         " fuseprim_tests --gtest_filter=" + test.test_suite_name() + "." + test.name();
}

// Each problem's seed follows from the one before, so a run can start at any of them.
void run_batch(const engine& on, const RandomProblems& family, Style style, const std::string& name) {
  // A problem costs the CPU microseconds to plan, and CUDA a compilation.
  const uint64_t usual = style == Style::large ? 2 : on.kind() == engine_kind::cpu ? 40 : 10;
  const uint64_t asked = setting("FUSEPRIM_TEST_PROBLEMS", 0);
  uint64_t left = asked == 0 ? usual : style == Style::large ? (asked + 4) / 5 : asked;
  for (uint64_t seed = first_seed(); left > 0; --left, seed = Random(seed).bits()) {
    Generator generator(mix(seed, name), style);
    const std::string fault = find_fault(on, family.draw(generator), seed);
    EXPECT_TRUE(fault.empty()) << fault << "\nreproduce with: " << command_for(seed);
  }
}

}  // namespace

uint64_t mix(uint64_t seed, const std::string& name) {
  for (const char letter : name) seed = Random(seed + letter).bits();
  return seed;
}

bool add_random_tests(std::initializer_list<RandomProblems> families) {
  struct Batches {
    Style style;
    const char* name;
    int count;
  };
  for (const RandomProblems& family : families) {
    added().push_back(family);
    for (const Batches batches : {Batches{Style::wild, "wild", 4},
                                  {Style::tidy, "tidy", 2},
                                  {Style::large, "large", 2},
                                  {Style::narrow, "narrow", 1}}) {
      for (int batch = 0; batch < batches.count * family.share; ++batch) {
        const std::string name = std::string(family.name) + "_" + batches.name + "_" + std::to_string(batch);
        add_test("Random", name, [=](const engine& on) { run_batch(on, family, batches.style, name); });
      }
    }
  }
  return true;
}

const std::vector<RandomProblems>& random_problems() { return added(); }

}  // namespace fuseprim::test
