// The random problems that the primitives register reach every implementation.
#include "harness/fixture.hpp"
#include "harness/random_tests.hpp"
#include "harness/settings.hpp"

namespace fuseprim::test {
namespace {

// Only plans, which is cheap, until some problem is taken.
void run_implementation(const engine& on, const std::string& name,
                        const std::vector<RandomProblems>& families) {
  std::string last_reason;
  Random seeds(mix(first_seed(), name));
  for (int attempt = 0; attempt < 5000; ++attempt) {
    const Style style = seeds.pick({Style::wild, Style::tidy, Style::tidy, Style::large, Style::narrow});
    Generator generator(seeds.bits(), style);
    const Problem problem = families[attempt % families.size()].draw(generator);
    try {
      if (problem.describe(on, name).implementation() != name) continue;
    } catch (const error& declined) {
      last_reason = declined.what();
      ASSERT_EQ(declined.status(), status::unimplemented) << last_reason;
      // An optional library is absent.
      if (last_reason.find("is not available") != std::string::npos) return;
      continue;
    }
    EXPECT_EQ(find_fault(on, problem, first_seed()), "");
    return;
  }
  ADD_FAILURE() << "no random problem reaches " << name << "; the last: " << last_reason;
}

void run_every_implementation(const engine& on) {
  // Primitives that list the same implementations share them.
  std::map<std::vector<std::string>, std::vector<RandomProblems>> families_by_list;
  for (const RandomProblems& family : random_problems())
    families_by_list[on.implementations(family.kind)].push_back(family);
  for (const auto& [names, families] : families_by_list) {
    EXPECT_FALSE(names.empty()) << families[0].name;
    for (const std::string& name : names) run_implementation(on, name, families);
  }
}

const bool kRegistered = [] {
  add_test("Random", "reaches_every_implementation", run_every_implementation);
  return true;
}();

}  // namespace
}  // namespace fuseprim::test
