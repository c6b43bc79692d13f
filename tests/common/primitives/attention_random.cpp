#include "common/primitives/attention.hpp"
#include "harness/settings.hpp"

namespace fuseprim::test {
namespace {

data_type float_type(Generator& draw) {
  const data_type type = draw.real_type();
  return is_integer(type) ? draw.pick({f32, bf16, f16}) : type;
}

// The reference's time goes with the scores times the depth.
dim scores_within(dim work, const AttentionSizes& sizes) {
  return work / std::max<dim>(sizes.batch * sizes.heads * (sizes.depth + sizes.value_depth + 8), 8);
}

AttentionSizes random_sizes(Generator& draw) {
  const auto depth = [&] {
    return draw.is_wild() ? draw.size(draw.chance(0.1) ? 300 : 70) : draw.size(draw.pick({16, 32, 72, 136}));
  };
  AttentionSizes sizes{.batch = draw.is_wild() ? draw.size(3) : draw.between(1, 2),
                       .key_heads = draw.between(1, 3),
                       .depth = depth()};
  sizes.heads = sizes.key_heads * (draw.chance(0.5) ? 1 : draw.size(6));
  sizes.value_depth = draw.chance(0.6) ? sizes.depth : depth();
  const dim scores = scores_within(std::min<dim>(draw.budget() * 12, 1'000'000), sizes);
  const bool decodes = draw.chance(0.3);
  sizes.queries =
      decodes ? draw.pick({1, 1, 2}) : draw.size(std::llround(std::sqrt(scores) * draw.uniform(0.5, 2.5)));
  sizes.keys = draw.size(std::min<dim>(2 + scores / std::max<dim>(sizes.queries, 4), 2000));
  return sizes;
}

// Few heads, so that there is time for several tiles of keys and of queries.
AttentionSizes long_sizes(Generator& draw) {
  AttentionSizes sizes{.batch = draw.pick({1, 1, 1, 2}),
                       .heads = draw.pick({1, 1, 1, 2, 3}),
                       .key_heads = 1,
                       .keys = draw.chance(0.3) ? 64 * draw.between(2, 6) : draw.between(130, 420),
                       .depth = draw.pick({8, 8, 16, 16, 32, 64, 128})};
  const dim work = std::min<dim>(draw.style() == Style::large ? 3'000'000 : 1'000'000, 50 * max_elements());
  const dim most = std::clamp<dim>(scores_within(work, sizes) / sizes.keys, 1, 400);
  sizes.queries = most >= sizes.keys && draw.chance(0.5) ? sizes.keys : draw.between((most + 1) / 2, most);
  return sizes;
}

// Whether a mask over [batch, heads, queries, keys] shows an entry.
std::function<bool(const dims&)> random_pattern(Generator& draw, const dims& sizes) {
  const dim keys = std::max<dim>(sizes[3], 1);
  const dim shift = draw.chance(0.7) ? keys - sizes[2] : 0;
  const dim width = draw.chance(0.3) ? 32 * draw.between(1, 4) : draw.between(1, keys);
  const std::array lengths{draw.between(0, keys), draw.between(0, keys), keys};
  const auto length = [=](const dims& at) { return lengths[(at[0] + at[1]) % 3]; };
  switch (draw.between(0, 9)) {
    case 0:
    case 1: return [=](const dims& at) { return at[3] <= at[2] + shift; };
    case 2: return [=](const dims& at) { return std::abs(at[2] + shift - at[3]) < width; };
    case 3: return [=](const dims& at) { return (at[2] + shift) / width == at[3] / width; };
    case 4: return [=](const dims& at) { return at[3] < length(at); };
    // Padding on the left leaves the first queries nothing to see.
    case 5: return [=](const dims& at) { return at[3] <= at[2] + shift && at[3] >= keys - length(at); };
    case 6: return [=](const dims& at) { return at[2] < length(at) && at[3] < length(at); };
    // A few first keys and a window, with a gap between them.
    case 7:
      return [=](const dims& at) {
        return at[3] < 4 || (at[3] <= at[2] + shift && at[3] > at[2] + shift - width / 2);
      };
    case 8: return [=](const dims& at) { return (at[2] / 32 + at[3] / width + at[1]) % 2 == 0; };
    default: return [shows = draw.chance(0.5)](const dims&) { return shows; };
  }
}

// With empty sequences, single tokens, and tokens past the last end.
std::vector<Real> random_ends(Generator& draw, dim batch, dim tokens) {
  const dim last = draw.chance(0.6) ? tokens : draw.between(tokens / 2, tokens);
  std::vector<Real> ends;
  dim end = 0;
  for (dim left = batch; left > 0; --left) {
    const dim length = draw.chance(0.3) ? draw.between(0, 1) : draw.between(0, 2 * (last - end) / left);
    end = left == 1 ? last : std::min(end + length, last);
    ends.push_back(end);
  }
  return ends;
}

void add_key_lengths(Generator& draw, Attention& attention, dim batch, dim keys) {
  attention.key_lengths = draw.input({batch}, draw.pick({s32, s64}));
  for (int index = 0; index < 3; ++index)
    attention.key_lengths->values.push_back(draw.between(-1, keys + keys / 8 + 1));
}

void add_sequences(Generator& draw, Attention& attention, bool may_have_pages) {
  dim batch = attention.query.sizes[0];
  const dim keys = attention.key.sizes[2];
  const dim tokens = batch * attention.query.sizes[2];
  if (draw.chance(0.3)) {
    batch = draw.size(5);
    attention.pack_queries(tokens, random_ends(draw, batch, tokens));
    for (Tensor* tensor : {&attention.key, &attention.value}) {
      tensor->sizes[0] = batch;
      tensor->strides = row_major(tensor->sizes);
    }
  }
  if (draw.chance(0.35)) add_key_lengths(draw, attention, batch, keys);
  if (may_have_pages && draw.chance(0.3)) {
    const dim page_size = draw.pick({1, 3, 8, 16, 16, 24, 48, 64, 128, 256});
    attention.page_keys(page_size > 2 * keys + 16 ? page_size / 8 : page_size);
    // Sequences share the pages of a common prefix.
    if (attention.page_table && batch > 1 && keys > 0 && draw.chance(0.3)) {
      std::vector<Real>& entries = attention.page_table->values;
      entries[entries.size() / batch] = entries[0];
    }
  } else if (attention.query_ends && draw.chance(0.35)) {
    attention.pack_keys(tokens, attention.query_ends->values);
  } else if (draw.chance(attention.query_ends ? 0.6 : 0.08)) {
    const dim key_tokens = keys * std::max<dim>(batch - 1, 1);
    attention.pack_keys(key_tokens, random_ends(draw, batch, key_tokens));
  }
  for (std::optional<Tensor>* indices : {&attention.query_ends, &attention.key_ends, &attention.page_table}) {
    if (!*indices) continue;
    std::vector<Real> values = std::move((*indices)->values);
    *indices = draw.output((*indices)->sizes, draw.pick({s32, s32, s64}));
    (*indices)->values = std::move(values);
  }
}

void add_cache_scales(Generator& draw, Attention& attention) {
  const data_type type = draw.pick({s8, s8, f8_e4m3, f8_e4m3, f8_e5m2});
  const int lines = (1 << (attention.key.rank() - 1)) - 1;
  for (Tensor* tensor : {&attention.key, &attention.value}) {
    if (draw.chance(0.9)) tensor->type = type;
    const int any = static_cast<int>(draw.between(0, lines));
    tensor->scales_mask = draw.pick({kNoMask, 0, 0, 1 << 1, 1 << 1, lines, lines, lines, any});
    if (draw.style() != Style::narrow) continue;
    tensor->type = draw.pick({tensor->type, s4, u4, u8, f4_e2m1});
    if (draw.chance(0.7)) *tensor = draw.grouped(*tensor);
  }
  if (is_integer(attention.key.type)) attention.scale /= 32;
}

Tensor for_each_head(Generator& draw, const Attention& attention) {
  const dims scores = attention.score_sizes();
  return draw.input(draw.chance(0.5) ? dims{scores[1]} : draw.broadcast_from({scores[0], scores[1]}),
                    draw.pick({f32, f32, attention.query.type, float_type(draw)}));
}

Attention random_shared(Generator& draw, bool has_gradient) {
  const bool is_long = !draw.is_wild() && draw.chance(draw.style() == Style::large ? 0.6 : 0.25);
  const AttentionSizes sizes = is_long ? long_sizes(draw) : random_sizes(draw);
  const data_type type = draw.chance(is_long ? 0.85 : 0.2) ? draw.pick({bf16, f16}) : float_type(draw);
  Attention attention = dense_attention(sizes, type, draw.among(causal::none, causal::bottom_right));
  if (draw.is_wild() && draw.chance(0.4)) {
    for (Tensor* tensor : {&attention.query, &attention.key, &attention.value})
      tensor->type = float_type(draw);
  }
  if (draw.is_wild()) attention.scale *= draw.pick({1.0, 1.0, 4.0, -1.0, 0.0});
  if (draw.chance(0.5)) {
    attention = with_random_options(draw, std::move(attention), has_gradient);
  } else {
    if (draw.chance(0.35)) attention.mask = random_mask(draw, attention.score_sizes(), type);
    if (draw.chance(0.35)) add_key_lengths(draw, attention, sizes.batch, sizes.keys);
    attention.poisons_hidden_lines = draw.chance(0.6);
  }
  for (Tensor* tensor : {&attention.query, &attention.key, &attention.value}) {
    const Tensor laid_out = draw.input(tensor->sizes, tensor->type);
    tensor->strides = laid_out.strides;
    tensor->shift = laid_out.shift;
  }
  return attention;
}

Tensor random_log_sum_exp(Generator& draw, const Attention& attention) {
  return draw.output(attention.row_sizes(), attention.query.type == f64 && draw.chance(0.9) ? f64 : f32);
}

}  // namespace

Tensor random_mask(Generator& draw, const dims& score_sizes, data_type type) {
  dims sizes = score_sizes;
  for (dim* size : {&sizes[0], &sizes[1]}) *size = draw.chance(0.5) ? 1 : *size;
  Tensor mask = draw.input(draw.chance(0.4) ? sizes : draw.broadcast_from(score_sizes),
                           draw.pick({boolean, boolean, type, type, float_type(draw)}));
  if (draw.chance(0.25)) return mask;

  sizes = mask.sizes;
  sizes.insert(sizes.begin(), 4 - sizes.size(), 1);
  const std::function<bool(const dims&)> shows = random_pattern(draw, sizes);
  const bool is_bool = mask.type == boolean;
  const Real lowest = is_bool ? 0 : -largest(mask.type);
  const Real hidden =
      is_bool ? 0 : draw.pick<Real>({-kInfinity, -kInfinity, lowest, lowest, draw.pick({-1e4, -1e9})});
  const bool is_bias = !is_bool && draw.chance(0.3);
  for_each_index(sizes, [&](const dims& index) {
    mask.values.push_back(!shows(index) ? hidden : is_bool ? 1 : is_bias ? draw.uniform(-2, 2) : 0);
  });
  // One entry may be all that keeps a tile from being passed over, or from being taken whole.
  for (dim left = mask.values.empty() ? 0 : draw.pick({0, 0, 1, 3}); left > 0; --left) {
    Real& entry = mask.values[draw.between(0, std::ssize(mask.values) - 1)];
    entry = entry == hidden || (!is_bool && draw.chance(0.3)) ? 1 : hidden;
  }
  return mask;
}

Attention with_random_options(Generator& draw, Attention attention, bool has_gradient) {
  const dim reach = std::max<dim>({attention.query.sizes[2], attention.key.sizes[2], 1});
  add_sequences(draw, attention, !has_gradient);
  if (!has_gradient && draw.chance(0.25)) add_cache_scales(draw, attention);
  if (draw.chance(0.35)) attention.mask = random_mask(draw, attention.score_sizes(), attention.query.type);
  const auto side = [&] {
    return draw.pick<dim>({0, draw.spread(1, reach), draw.between(0, reach), draw.between(0, reach / 2),
                           draw.chance(0.3) ? INT64_MAX : 64});
  };
  if (draw.chance(0.3)) attention.left = side();
  if (draw.chance(attention.left ? 0.5 : 0.1)) attention.right = side();
  if (draw.chance(0.22)) attention.softcap = draw.pick({0.5, 2.0, 5.0, 50.0});
  if (draw.chance(0.22)) {
    attention.slopes = for_each_head(draw, attention);
    for (int count = draw.chance(0.8) ? 5 : 0; count > 0; --count)
      attention.slopes->values.push_back(std::exp2(draw.uniform(-8, -1)));
  }
  if (draw.chance(0.22)) attention.sinks = for_each_head(draw, attention);
  if (draw.chance(0.22)) {
    attention.dropout = draw.pick({0.1, 0.1, 0.25, 0.5, 0.5, 0.9, 1.0});
    Problem seeded;
    attention.seeding = draw.seeding(seeded, arg::dst);
    attention.seeding_at_runtime = seeded.seeding_at_runtime(arg::dst);
  }
  for (const auto& [id, input] : {std::pair(arg::diff_mask, &attention.mask),
                                  {arg::diff_slopes, &attention.slopes},
                                  {arg::diff_sinks, &attention.sinks}}) {
    if (has_gradient && *input && (*input)->type != boolean && draw.chance(0.7))
      attention.gradients.push_back(id);
  }
  attention.poisons_hidden_lines = draw.chance(0.6);
  return attention;
}

Problem random_attention(Generator& draw) {
  const Attention attention = random_shared(draw, false);
  const Tensor dst =
      draw.output(attention.dst_sizes(), draw.chance(0.5) ? attention.query.type : draw.type());
  const auto log_sum_exp =
      draw.chance(0.6) ? std::optional(random_log_sum_exp(draw, attention)) : std::nullopt;
  return draw.with_attributes(attention_problem(attention, dst, log_sum_exp), false);
}

Problem random_attention_backward(Generator& draw) {
  const Attention attention = random_shared(draw, true);
  Problem problem = attention_backward_problem(attention);
  for (auto& [id, tensor] : problem.tensors) {
    if (id != arg::dst && id != arg::diff_dst && !problem.operation.side_outputs.contains(id)) continue;
    const data_type type = draw.is_wild() && draw.chance(0.3) ? float_type(draw) : tensor.type;
    const dim combined = tensor.combined;
    tensor = id == arg::diff_dst ? draw.input(tensor.sizes, type) : draw.output(tensor.sizes, type);
    tensor.combined = combined;
  }
  problem.tensors.at(arg::log_sum_exp) = random_log_sum_exp(draw, attention);
  problem.output() =
      draw.output(attention.query.sizes, draw.chance(0.5) ? attention.query.type : draw.type());
  return draw.with_attributes(problem, false);
}

}  // namespace fuseprim::test
