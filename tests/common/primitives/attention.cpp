#include "common/primitives/attention.hpp"

#include <numeric>

#include "common/primitives/attention_reference.hpp"

namespace fuseprim::test {
namespace {

AttentionRules rules_of(const Attention& attention) {
  return {attention.scale,   attention.causal,  attention.left,   attention.right,
          attention.softcap, attention.dropout, attention.seeding};
}

attention_params params_of(const AttentionRules& rules, const Problem& problem) {
  return {.causal = rules.corner,
          .window_sides = static_cast<window_sides>((rules.left ? 1 : 0) + (rules.right ? 2 : 0)),
          .dropout_at_runtime = problem.seeding_at_runtime(arg::dst),
          .window_left = rules.left.value_or(0),
          .window_right = rules.right.value_or(0),
          .softcap = rules.softcap,
          .dropout_p = rules.dropout,
          .dropout_seed = rules.seeding.seed,
          .dropout_offset = rules.seeding.offset,
          .slopes = problem.desc_if_given(arg::slopes),
          .sinks = problem.desc_if_given(arg::sinks),
          .query_ends = problem.desc_if_given(arg::query_ends),
          .key_ends = problem.desc_if_given(arg::key_ends),
          .page_table = problem.desc_if_given(arg::page_table),
          .mask_summary = problem.desc_if_given(arg::mask_summary),
          .diff_mask = problem.desc_if_given(arg::diff_mask),
          .diff_slopes = problem.desc_if_given(arg::diff_slopes),
          .diff_sinks = problem.desc_if_given(arg::diff_sinks)};
}

std::map<int, Tensor> those_given(const std::map<int, std::optional<Tensor>>& tensors) {
  std::map<int, Tensor> given;
  for (const auto& entry : tensors) {
    if (const std::optional<Tensor>& tensor = entry.second) given.emplace(entry.first, *tensor);
  }
  return given;
}

std::map<int, Tensor> drawn_inputs(const Attention& attention) {
  return those_given({{arg::query, attention.query},
                      {arg::key, attention.key},
                      {arg::value, attention.value},
                      {arg::mask, attention.mask},
                      {arg::slopes, attention.slopes},
                      {arg::sinks, attention.sinks}});
}

// The problem without `describe`, which writes the main output and then the others.
Problem problem_of(const Attention& attention, std::map<int, Tensor> tensors,
                   const std::vector<int>& outputs) {
  tensors.merge(drawn_inputs(attention));
  // One special value spoils many results, so they are drawn about once for each tensor.
  for (auto& [id, tensor] : tensors) {
    if (id != outputs[0]) tensor.combined = std::max<dim>(product_of(tensor.sizes) / 2, 2);
  }
  tensors.merge(those_given({{arg::key_lengths, attention.key_lengths},
                             {arg::query_ends, attention.query_ends},
                             {arg::key_ends, attention.key_ends},
                             {arg::page_table, attention.page_table}}));
  for (const auto& [which, id] :
       {std::pair(at_runtime::seed, arg::seed(arg::dst)), {at_runtime::offset, arg::offset(arg::dst)}}) {
    if (attention.seeding_at_runtime == which || attention.seeding_at_runtime == at_runtime::both)
      tensors[id] = {{}, s64};
  }

  const AttentionRules rules = rules_of(attention);
  const auto reference_for = [rules](int id) {
    return [rules, id](const Inputs& inputs) { return attention_reference(inputs, rules, id); };
  };
  const auto adjust = [rules, poisons = attention.poisons_hidden_lines](const Problem& own,
                                                                        Buffers& buffers) {
    if (own.output_id == arg::diff_query) fill_forward_results(rules, own, buffers);
    if (poisons) poison_hidden_lines(rules, own, buffers);
    spoil_unused_pages(rules, own, buffers);
  };
  Problem problem{
      .operation = {.reference = reference_for(outputs[0]), .keeps_integers = false, .adjust_inputs = adjust},
      .tensors = std::move(tensors),
      .output_id = outputs[0]};
  for (size_t index = 1; index < outputs.size(); ++index)
    problem.operation.side_outputs[outputs[index]] = reference_for(outputs[index]);
  return problem;
}

void resize(Tensor& tensor, const dims& sizes) {
  tensor.sizes = sizes;
  tensor.strides = row_major(sizes);
}

Tensor packed(std::initializer_list<Tensor*> tensors, dim tokens, std::vector<Real> ends) {
  for (Tensor* tensor : tensors) resize(*tensor, {tokens, tensor->sizes[1], tensor->sizes[3]});
  const dim batch = std::ssize(ends);
  return holding({batch}, std::move(ends), s32);
}

}  // namespace

dims Attention::dst_sizes() const {
  dims sizes = row_sizes();
  sizes.push_back(value.sizes.back());
  return sizes;
}

dims Attention::score_sizes() const {
  const dim keys = key_ends ? key.sizes[0] : key.sizes[2] * (page_table ? page_table->sizes[1] : 1);
  if (query_ends) return {1, query.sizes[1], query.sizes[0], keys};
  return {query.sizes[0], query.sizes[1], query.sizes[2], keys};
}

Attention& Attention::pack_queries(dim tokens, std::vector<Real> ends) {
  query_ends = packed({&query}, tokens, std::move(ends));
  return *this;
}

Attention& Attention::pack_keys(dim tokens, std::vector<Real> ends) {
  key_ends = packed({&key, &value}, tokens, std::move(ends));
  return *this;
}

Attention& Attention::page_keys(dim page_size) {
  const dim batch = key.sizes[0];
  const dim keys = key.sizes[2];
  const dim pages = (keys + page_size - 1) / page_size;
  const dim count = batch * pages + 1;
  dim step = count / 2 + 1;
  while (std::gcd(step, count) != 1) ++step;
  page_table = Tensor{{batch, pages}, s32};
  for (dim entry = 1; entry < count; ++entry) page_table->values.push_back(entry * step % count);
  for (Tensor* tensor : {&key, &value}) resize(*tensor, {count, key.sizes[1], page_size, tensor->sizes[3]});
  if (!key_lengths && keys % page_size != 0) key_lengths = holding({batch}, {static_cast<Real>(keys)}, s32);
  return *this;
}

Attention dense_attention(const AttentionSizes& sizes, data_type type, causal corner) {
  return {{{sizes.batch, sizes.heads, sizes.queries, sizes.depth}, type},
          {{sizes.batch, sizes.key_heads, sizes.keys, sizes.depth}, type},
          {{sizes.batch, sizes.key_heads, sizes.keys, sizes.value_depth}, type},
          0.5 / std::sqrt(std::max<dim>(sizes.depth, 1)),
          corner};
}

Problem attention_problem(const Attention& attention, const Tensor& dst,
                          const std::optional<Tensor>& log_sum_exp) {
  Problem problem = log_sum_exp ? problem_of(attention, {{arg::dst, dst}, {arg::log_sum_exp, *log_sum_exp}},
                                             {arg::dst, arg::log_sum_exp})
                                : problem_of(attention, {{arg::dst, dst}}, {arg::dst});
  problem.operation.describe = [rules = rules_of(attention)](const engine& on, const Problem& own,
                                                             const primitive_attr& attr) {
    return primitive_desc::attention(on, rules.scale, params_of(rules, own), own.desc(arg::query),
                                     own.desc(arg::key), own.desc(arg::value), own.desc_if_given(arg::mask),
                                     own.desc_if_given(arg::key_lengths), own.desc(arg::dst),
                                     own.desc_if_given(arg::log_sum_exp), attr);
  };
  return problem;
}

Problem attention_problem(const Attention& attention) {
  return attention_problem(attention, {attention.dst_sizes(), attention.query.type},
                           Tensor{attention.row_sizes()});
}

Problem attention_backward_problem(const Attention& attention) {
  const Tensor dst{attention.dst_sizes(), attention.query.type};
  std::map<int, Tensor> tensors{{arg::dst, dst},
                                {arg::diff_dst, dst},
                                {arg::log_sum_exp, {attention.row_sizes(), dst.type == f64 ? f64 : f32}}};
  std::vector<int> outputs{arg::diff_query, arg::diff_key, arg::diff_value};
  outputs.insert(outputs.end(), attention.gradients.begin(), attention.gradients.end());
  const std::map<int, int> inputs{{arg::diff_query, arg::query},   {arg::diff_key, arg::key},
                                  {arg::diff_value, arg::value},   {arg::diff_mask, arg::mask},
                                  {arg::diff_slopes, arg::slopes}, {arg::diff_sinks, arg::sinks}};
  const std::map<int, Tensor> given = drawn_inputs(attention);
  for (const int id : outputs) tensors[id] = {given.at(inputs.at(id)).sizes, given.at(inputs.at(id)).type};
  Problem problem = problem_of(attention, std::move(tensors), outputs);
  problem.operation.describe = [rules = rules_of(attention)](const engine& on, const Problem& own,
                                                             const primitive_attr& attr) {
    return primitive_desc::attention_backward(
        on, rules.scale, params_of(rules, own), own.desc(arg::query), own.desc(arg::key),
        own.desc(arg::value), own.desc_if_given(arg::mask), own.desc_if_given(arg::key_lengths),
        own.desc(arg::dst), own.desc(arg::log_sum_exp), own.desc(arg::diff_dst), own.desc(arg::diff_query),
        own.desc(arg::diff_key), own.desc(arg::diff_value), attr);
  };
  return problem;
}

}  // namespace fuseprim::test
