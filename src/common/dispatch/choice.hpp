#pragma once

#include <variant>

#include "common/dispatch/description.hpp"

namespace fuseprim::impl {

// The candidates for one problem, from the lowest estimate up.
class Choices {
 public:
  // `forced` is empty, or names the only one that counts, perhaps with a variant: "resident #2".
  Choices(const Device& device, const Description& description, const Modes& modes,
          const std::string& forced);

  std::span<const Ranked> ranked() const { return ranked_; }
  int variants_of(const Ranked& option) const { return forced_variant_ ? 1 : option.candidate->variants; }
  std::variant<Plans, Declined> plan(const Ranked& option, int variant) const;

 private:
  const Device& device_;
  const Description& description_;
  Modes modes_;
  std::vector<Ranked> all_;
  std::vector<Ranked> ranked_;
  std::optional<int> forced_variant_;
};

struct Choice {
  std::string name;
  Plans plans;
  Text reasons;  // lines for the plan's text
};

// The first that accepts.
Choice choose_by_estimate(const Choices& choices);

// Prints to a tenth.
struct Microseconds {
  double count;
};

void append(Text& out, Microseconds time);

}  // namespace fuseprim::impl
