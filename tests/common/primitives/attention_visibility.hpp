// Which keys each query of attention sees.
#pragma once

#include <optional>

#include "reference/formula.hpp"

namespace fuseprim::test {

// The options that are no tensors.
struct AttentionRules {
  double scale;
  causal corner;
  std::optional<dim> left;
  std::optional<dim> right;
  double softcap;
  double dropout;
  Seeding seeding;
};

struct SeenKey {
  dim number;  // from its sequence's start
  dim column;  // of the mask
  dim line;    // row-major in KEY's dims without the depth
  Real added;  // by the mask
};

struct QueryRow {
  dims index;                   // [batch, head, query], as the mask counts them
  std::optional<dim> sequence;  // none past the last end
  dim position = 0;
  dim length = 0;  // of the sequence's keys
  dim first = 0;   // the keys that it sees if the mask is left aside
  dim end = 0;
  std::vector<SeenKey> keys;
};

// Row-major in QUERY's dims without the depth.
std::vector<QueryRow> query_rows(const Inputs& inputs, const AttentionRules& rules);
// Those of KEY's lines that one row of the mask has.
dim key_columns(const Problem& problem);

// Puts NaN and infinities into the keys that no query sees, the queries that see no key, and all that belongs
// to them alone.
void poison_hidden_lines(const AttentionRules& rules, const Problem& problem, Buffers& buffers);
// Puts junk into the page table's entries that need not be valid.
void spoil_unused_pages(const AttentionRules& rules, const Problem& problem, Buffers& buffers);

}  // namespace fuseprim::test
