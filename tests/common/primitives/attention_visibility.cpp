#include "common/primitives/attention_visibility.hpp"

#include "reference/scale_position.hpp"

namespace fuseprim::test {
namespace {

dims without_depth(const Tensor& tensor) { return {tensor.sizes.begin(), tensor.sizes.end() - 1}; }

// The lines that a sequence has of a tensor.
struct Span {
  dim start;
  dim count;
};

Span span_of(const Inputs& inputs, int ends_id, dim sequence, dim lines) {
  if (!inputs.problem.tensors.contains(ends_id)) return {0, lines};
  const auto end = [&](dim which) {
    return which < 0 ? 0 : static_cast<dim>(inputs.buffer(ends_id).at(dims{which}));
  };
  return {end(sequence - 1), end(sequence) - end(sequence - 1)};
}

std::optional<dim> sequence_of_token(const Inputs& inputs, dim token) {
  const Buffer& ends = inputs.buffer(arg::query_ends);
  for (dim sequence = 0; sequence < ends.tensor().sizes[0]; ++sequence) {
    if (token < ends.at(dims{sequence})) return sequence;
  }
  return std::nullopt;
}

void find_keys(const Inputs& inputs, const AttentionRules& rules, dim sequence, QueryRow& row) {
  const std::map<int, Tensor>& tensors = inputs.problem.tensors;
  const dims& query = tensors.at(arg::query).sizes;
  const dims& key = tensors.at(arg::key).sizes;
  const Span queries = span_of(inputs, arg::query_ends, sequence, query[2]);
  const Span keys = span_of(inputs, arg::key_ends, sequence, key_columns(inputs.problem));
  row.length = keys.count;
  if (tensors.contains(arg::key_lengths)) {
    row.length =
        static_cast<dim>(std::clamp<Real>(inputs.buffer(arg::key_lengths).at(dims{sequence}), 0, keys.count));
  }
  row.position =
      row.index[2] - queries.start + (rules.corner == causal::top_left ? 0 : row.length - queries.count);
  const auto clamped = [&](Real number) { return static_cast<dim>(std::clamp<Real>(number, 0, row.length)); };
  const std::optional<dim> right = rules.corner == causal::none ? rules.right : 0;
  row.first = rules.left ? clamped(static_cast<Real>(row.position) - *rules.left) : 0;
  row.end = right ? clamped(static_cast<Real>(row.position) + *right + 1) : row.length;

  const dim key_head = row.index[1] / (query[1] / key[1]);
  const Buffer* table = tensors.contains(arg::page_table) ? &inputs.buffer(arg::page_table) : nullptr;
  const Buffer* mask = tensors.contains(arg::mask) ? &inputs.buffer(arg::mask) : nullptr;
  dims score{row.index[0], row.index[1], row.index[2], 0};
  for (dim number = row.first; number < row.end; ++number) {
    score[3] = keys.start + number;
    Real added = mask != nullptr ? mask->at(score) : 0;
    if (mask != nullptr && mask->tensor().type == boolean) added = added != 0 ? 0 : -kInfinity;
    if (added == -kInfinity) continue;
    const dim page = table != nullptr ? static_cast<dim>(table->at({sequence, number / key[2]})) : sequence;
    const dim line = key.size() == 3 ? score[3] * key[1] + key_head
                                     : (page * key[1] + key_head) * key[2] + number % key[2];
    row.keys.push_back({number, score[3], line, added});
  }
}

// Overwrites what no used line shares. `position_of` takes an index of the tensor to a place in the buffer.
void poison(Buffer& buffer, const dims& sizes, const std::vector<bool>& is_line_used,
            const std::function<dim(const dims&)>& position_of) {
  if (std::ranges::count(is_line_used, false) == 0) return;
  const dim width = product_of(sizes) / std::ssize(is_line_used);
  std::vector<bool> is_used(buffer.positions());
  dim position = 0;
  for_each_index(sizes, [&](const dims& index) {
    if (is_line_used[position++ / width]) is_used[position_of(index)] = true;
  });
  position = 0;
  for_each_index(sizes, [&](const dims& index) {
    const Real junk = std::array{kNaN, kInfinity, kNaN, -kInfinity, kNaN}[position++ / width % 5];
    if (!is_used[position_of(index)]) buffer.set(position_of(index), junk);
  });
}

void poison(Buffers& buffers, int id, const std::vector<bool>& is_line_used) {
  Buffer& buffer = buffers.at(id);
  const Tensor& tensor = buffer.tensor();
  poison(buffer, tensor.sizes, is_line_used, [&](const dims& index) { return buffer.position_of(index); });
  if (tensor.scales_mask == kNoMask) return;
  Buffer& scales = buffers.at(arg::scales(id));
  poison(scales, without_depth(tensor), is_line_used, [&](const dims& index) {
    return scales.position_of({scale_position(without_depth(tensor), tensor.scales_mask, index)});
  });
}

}  // namespace

dim key_columns(const Problem& problem) {
  const dims& key = problem.tensors.at(arg::key).sizes;
  if (problem.tensors.contains(arg::page_table)) return problem.tensors.at(arg::page_table).sizes[1] * key[2];
  return key[key.size() == 3 ? 0 : 2];
}

std::vector<QueryRow> query_rows(const Inputs& inputs, const AttentionRules& rules) {
  std::vector<QueryRow> rows;
  for_each_index(without_depth(inputs.problem.tensors.at(arg::query)), [&](const dims& index) {
    QueryRow row = index.size() == 3 ? QueryRow{index, index[0]}
                                     : QueryRow{{0, index[1], index[0]}, sequence_of_token(inputs, index[0])};
    if (row.sequence) find_keys(inputs, rules, *row.sequence, row);
    rows.push_back(std::move(row));
  });
  return rows;
}

void poison_hidden_lines(const AttentionRules& rules, const Problem& problem, Buffers& buffers) {
  std::vector<bool> is_seen(product_of(without_depth(problem.tensors.at(arg::key))));
  std::vector<bool> sees;
  std::vector<bool> has_gradient;
  for (const QueryRow& row : query_rows(Inputs(problem, buffers), rules)) {
    for (const SeenKey& key : row.keys) is_seen[key.line] = true;
    sees.push_back(!row.keys.empty());
    has_gradient.push_back(sees.back() || (row.sequence && problem.tensors.contains(arg::diff_sinks)));
  }
  poison(buffers, arg::query, sees);
  for (const int id : {arg::key, arg::value}) poison(buffers, id, is_seen);
  if (problem.output_id != arg::diff_query) return;
  for (const int id : {arg::dst, arg::diff_dst, arg::log_sum_exp}) poison(buffers, id, has_gradient);
}

void spoil_unused_pages(const AttentionRules& rules, const Problem& problem, Buffers& buffers) {
  if (!buffers.contains(arg::page_table)) return;
  Buffer& table = buffers.at(arg::page_table);
  const dims& cache = problem.tensors.at(arg::key).sizes;
  std::vector<bool> is_used(table.positions());
  for (const QueryRow& row : query_rows(Inputs(problem, buffers), rules)) {
    for (dim number = row.first; number < row.end; ++number)
      is_used[table.position_of({row.sequence.value_or(0), number / cache[2]})] = true;
  }
  const std::array<Real, 5> junk{-1, static_cast<Real>(cache[0]), 0x1p40, -0x1p40, 0x1p20};
  size_t next = 0;
  for_each_index(table.tensor().sizes, [&](const dims& index) {
    const dim position = table.position_of(index);
    if (!is_used[position]) table.set(position, junk[next++ % junk.size()]);
  });
}

}  // namespace fuseprim::test
