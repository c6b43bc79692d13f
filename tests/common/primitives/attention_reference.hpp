#pragma once

#include "common/primitives/attention_visibility.hpp"

// Attention from its definition, with the bounds of docs/reference/attention.md.
namespace fuseprim::test {

// For dst, the log-sum-exp, or one of the gradients.
Reference attention_reference(const Inputs& inputs, const AttentionRules& rules, int id);

// Fills a gradient's dst and log-sum-exp from its other inputs.
void fill_forward_results(const AttentionRules& rules, const Problem& problem, Buffers& buffers);

}  // namespace fuseprim::test
