#include "common/primitives/attention_inputs.hpp"

#include <cmath>

#include "common/api/boundary.hpp"

namespace fuseprim::impl::attention {
namespace {

int64_t lines_of(const MemoryDesc& tensor) { return tensor.dims[tensor.rank() == 3 ? 0 : 2]; }

void check_operands(const Given& given) {
  const fuseprim_attention_params_t& params = given.params;
  require(params.key_ends == nullptr || params.page_table == nullptr,
          "keys are either packed or in pages: give a paged cache key lengths in place of key ends");
  for (const auto& [id, desc, ends] : {std::tuple(FUSEPRIM_ARG_QUERY, &given.query, params.query_ends),
                                       {FUSEPRIM_ARG_KEY, &given.key, params.key_ends},
                                       {FUSEPRIM_ARG_VALUE, &given.value, params.key_ends}}) {
    const bool is_paged = id != FUSEPRIM_ARG_QUERY && params.page_table != nullptr;
    require(desc->rank() == (ends != nullptr ? 3 : 4), ArgName{id}, " must have the ",
            ends != nullptr ? "3 dims [tokens, heads, depth]"
            : is_paged      ? "4 dims [pages, heads, page size, depth]"
                            : "4 dims [batch, heads, length, depth]",
            ", got ", desc->dims);
    if (id == FUSEPRIM_ARG_QUERY || desc->type == fuseprim_bool || bits_of(desc->type) > 8)
      require_float(id, *desc);
  }
  const Dims& query = given.query.dims;
  const Dims& key = given.key.dims;
  require(query.back() == key.back(), "query ", query, " has a depth of ", query.back(), ", but key ", key,
          " of ", key.back());
  require(key[1] == 0 ? query[1] == 0 : query[1] % key[1] == 0, "key's ", key[1],
          " heads must divide query's ", query[1]);
  require(given.value.dims.first(key.size() - 1) == key.first(key.size() - 1), "key ", key, " and value ",
          given.value.dims, " must have the same batch, heads and length");
}

// Either side has it from its ends, its page table or its tensor.
int64_t checked_batch(const Given& given) {
  const fuseprim_attention_params_t& params = given.params;
  using Source = std::pair<int, const MemoryDesc*>;
  const Source of_queries = params.query_ends != nullptr ? Source{FUSEPRIM_ARG_QUERY_ENDS, params.query_ends}
                                                         : Source{FUSEPRIM_ARG_QUERY, &given.query};
  const Source of_keys = params.key_ends != nullptr     ? Source{FUSEPRIM_ARG_KEY_ENDS, params.key_ends}
                         : params.page_table != nullptr ? Source{FUSEPRIM_ARG_PAGE_TABLE, params.page_table}
                                                        : Source{FUSEPRIM_ARG_KEY, &given.key};
  for (const auto& [id, desc] : {of_queries, of_keys}) {
    if (id == FUSEPRIM_ARG_PAGE_TABLE)
      require(desc->rank() == 2, ArgName{id}, " must have the 2 dims [batch, pages], got ", desc->dims);
    if (id == FUSEPRIM_ARG_QUERY_ENDS || id == FUSEPRIM_ARG_KEY_ENDS)
      require(desc->rank() == 1, ArgName{id}, " must have the 1 dim [batch], got ", desc->dims);
  }
  const Dims& queries = of_queries.second->dims;
  const Dims& keys = of_keys.second->dims;
  require(queries[0] == keys[0], ArgName{of_queries.first}, " ", queries, " has a batch of ", queries[0],
          ", but ", ArgName{of_keys.first}, " ", keys, " of ", keys[0]);
  return queries[0];
}

// Kernels take f32 scales for whole lines. Any other quantization is applied beforehand.
Operand declare_cache(Describer& describer, int id, const MemoryDesc& desc) {
  const Operand given = describer.narrow_input(id, desc);
  const bool is_unsigned = row_of(desc.type).kind == TypeKind::unsigned_integer;
  if (is_unsigned || given.zero_point || (given.scales && given.scales->strides.back() != 0))
    return {as_lines(describer.dequantized(given, desc.dims))};
  Operand operand = describer.plain(given, desc.dims);
  operand.move_to(as_lines(operand));
  if (operand.scales)
    operand.scales = as_lines(describer.stager().converted(desc.dims, *operand.scales, fuseprim_f32));
  return operand;
}

void declare_pages(Describer& describer, const MemoryDesc& table, const Dims& cache, Attention& problem) {
  const int64_t count = cache[0];
  require(count != 0 || table.elements() == 0, "the page table is ", table.dims, ", but key ", cache,
          " has no page");
  problem.keys = MemoryDesc::dense({table.dims[1], cache[2]}, fuseprim_u8).elements();
  problem.pages = {describer.steering_input(FUSEPRIM_ARG_PAGE_TABLE, table,
                                            [count](int64_t index) { return index % count; }),
                   cache[2], count};
}

void declare_sequences(Describer& describer, const Given& given, Attention& problem) {
  const fuseprim_attention_params_t& params = given.params;
  const auto ends = [&, batch = problem.batch](int id, const MemoryDesc& desc, int64_t tokens) {
    return describer.steering_input(
        id, desc, [=](int64_t index) { return std::min(tokens, ceil_div(tokens, batch) * (index + 1)); });
  };
  if (params.query_ends != nullptr)
    problem.query_ends = ends(FUSEPRIM_ARG_QUERY_ENDS, *params.query_ends, problem.queries);
  if (params.key_ends != nullptr)
    problem.key_ends = ends(FUSEPRIM_ARG_KEY_ENDS, *params.key_ends, problem.keys);
  if (params.page_table != nullptr) declare_pages(describer, *params.page_table, given.key.dims, problem);
  if (given.key_lengths == nullptr) return;
  require_dims(FUSEPRIM_ARG_KEY_LENGTHS, *given.key_lengths, {problem.batch});
  // The choice matters most for a full cache.
  problem.key_lengths = describer.steering_input(FUSEPRIM_ARG_KEY_LENGTHS, *given.key_lengths,
                                                 [](int64_t) { return std::numeric_limits<int32_t>::max(); });
}

void declare_mask(Describer& describer, const MemoryDesc& mask, const MemoryDesc* summary,
                  Attention& problem) {
  const Dims scores = problem.query_rows(problem.keys);
  const View view = describer.input(FUSEPRIM_ARG_MASK, mask);
  if (!mask.strides_over(scores))
    fail(fuseprim_invalid_argument, "mask ", mask.dims, " does not broadcast to the scores ", scores);
  require_mask_type(mask.type);
  problem.mask = broadcast_to_rank(view, scores.size());
  if (summary == nullptr) return;
  MaskSummary& declared = problem.mask_summary.emplace(MaskSummary{MaskSummary::dims_of(mask)});
  const MemoryDesc wanted = MemoryDesc::dense({declared.size()}, fuseprim_s32);
  require(*summary == wanted, "the summary of mask ", mask, " is ", wanted, ", got ", *summary);
  declared.words = describer.steering_input(FUSEPRIM_ARG_MASK_SUMMARY, *summary,
                                            [](int64_t) { return MaskSummary::kShows; });
}

void set_window(const fuseprim_attention_params_t& params, Attention& problem) {
  const auto side = [&](fuseprim_window_sides_t which, const char* name,
                        int64_t size) -> std::optional<int64_t> {
    if ((checked(params.window_sides) & which) == 0) {
      require(size == 0, name, " is ", size, ", but window_sides is ", params.window_sides);
      return std::nullopt;
    }
    require(size >= 0, name, " must not be negative, got ", size, "; leave a side out if it has no end");
    return std::min(size, std::max<int64_t>({problem.queries, problem.keys, 1}) - 1);
  };
  problem.left = side(fuseprim_window_sides_left, "window_left", params.window_left);
  problem.right = side(fuseprim_window_sides_right, "window_right", params.window_right);
  if (problem.causal != fuseprim_causal_none) problem.right = 0;
}

std::optional<Dropout> declare_dropout(Describer& describer, const Given& given) {
  const double p = given.params.dropout_p;
  require(p >= 0 && p <= 1, "dropout's p must be from 0 to 1, got ", p);
  const Seeding seeding{given.params.dropout_seed, given.params.dropout_offset,
                        checked(given.params.dropout_at_runtime)};
  constexpr int64_t kNumbers = int64_t{1} << Dropout::kBits;
  const auto threshold = static_cast<int64_t>(std::ceil(p * kNumbers));
  Dims rows = given.query.dims;
  rows.back() = 1;
  const Dropout dropout{
      .threshold = std::min(threshold, kNumbers - 1),
      .scale = threshold == kNumbers ? 0 : 1 / (1 - p),
      .seeding = seeding,
      .seed = describer.added_at_runtime(fuseprim_at_runtime_seed, FUSEPRIM_ARG_DST, seeding),
      .offset = describer.added_at_runtime(fuseprim_at_runtime_offset, FUSEPRIM_ARG_DST, seeding),
      .row_strides = as_lines(index_view(MemoryDesc::dense(rows, fuseprim_u8).strides)).strides.first(3)};
  return p == 0 ? std::nullopt : std::optional(dropout);
}

}  // namespace

void require_float(int id, const MemoryDesc& desc) {
  if (is_float(desc.type)) return;
  fail(fuseprim_unimplemented, ArgName{id}, " must have a real floating-point type, got ", desc.type);
}

View as_lines(View view) {
  if (view.strides.size() == 3) view.strides = {0, view.strides[1], view.strides[0], view.strides[2]};
  return view;
}

View for_each_head(View view, int id, const MemoryDesc& desc, const Attention& problem) {
  require_float(id, desc);
  const Dims heads = problem.query_rows(1).first(2);
  if (!desc.strides_over(heads))
    fail(fuseprim_invalid_argument, ArgName{id}, " ", desc.dims, " does not broadcast to the heads ", heads);
  view.strides = joined(broadcast_to_rank(view, 2).strides, {0, 0});
  return view;
}

Attention declare_inputs(Describer& describer, const Given& given) {
  const fuseprim_attention_params_t& params = given.params;
  require(std::isfinite(given.scale), "the scale must be finite, got ", given.scale);
  require(params.softcap == 0 || (params.softcap >= 0x1p-30 && params.softcap <= 0x1p30),
          "softcap must be 0 for none, or from 2^-30 to 2^30, got ", params.softcap);
  check_operands(given);
  for (const MemoryDesc* later :
       std::initializer_list<const MemoryDesc*>{&given.value, given.mask, params.slopes, params.sinks}) {
    if (later != nullptr) describer.foresee(later->type);
  }
  Attention problem{.batch = checked_batch(given),
                    .heads = given.query.dims[1],
                    .key_heads = given.key.dims[1],
                    .queries = lines_of(given.query),
                    .keys = lines_of(given.key),
                    .depth = given.key.dims.back(),
                    .value_depth = given.value.dims.back(),
                    .scale = given.scale,
                    .causal = checked(params.causal),
                    .query = as_lines(describer.input(FUSEPRIM_ARG_QUERY, given.query)),
                    .key = declare_cache(describer, FUSEPRIM_ARG_KEY, given.key),
                    .value = declare_cache(describer, FUSEPRIM_ARG_VALUE, given.value),
                    .softcap = params.softcap};
  declare_sequences(describer, given, problem);
  require(given.mask != nullptr || params.mask_summary == nullptr, "a mask's summary needs the mask too");
  if (given.mask != nullptr) declare_mask(describer, *given.mask, params.mask_summary, problem);
  set_window(params, problem);
  for (const auto& [id, desc, view] : {std::tuple(FUSEPRIM_ARG_SLOPES, params.slopes, &problem.slopes),
                                       {FUSEPRIM_ARG_SINKS, params.sinks, &problem.sinks}}) {
    if (desc != nullptr) *view = for_each_head(describer.input(id, *desc), id, *desc, problem);
  }
  problem.dropout = declare_dropout(describer, given);
  return problem;
}

}  // namespace fuseprim::impl::attention
