#include "common/api/primitive_desc.hpp"
#include "common/api/sized_struct.hpp"
#include "common/primitives/attention_inputs.hpp"

using namespace fuseprim::impl;
using namespace fuseprim::impl::attention;

namespace {

Dims with_depth(Dims dims, int64_t depth) {
  dims.back() = depth;
  return dims;
}

// Gives the view a last dimension of size 1, like the rank of the other tensors.
View checked_log_sum_exp(View view, const MemoryDesc& desc, const MemoryDesc& query) {
  require_dims(FUSEPRIM_ARG_LOG_SUM_EXP, desc, query.dims.first(query.rank() - 1));
  if (desc.type != fuseprim_f32 && desc.type != fuseprim_f64) {
    fail(fuseprim_unimplemented, ArgName{FUSEPRIM_ARG_LOG_SUM_EXP}, " must be f32 or f64, got ", desc.type);
  }
  view.strides.push_back(0);
  return as_lines(view);
}

Map settled_epilogue(Describer& describer, const Attention& problem, std::vector<DataType> types) {
  describer.apply_attributes();
  types.insert(types.end(), {problem.query.type, problem.key.type, problem.value.type});
  for (const std::optional<View>& view : {problem.mask, problem.slopes, problem.sinks}) {
    if (view) types.push_back(view->type);
  }
  Map epilogue = describer.epilogue();
  settle_domain(epilogue, {.tensors = types, .integer_valued = false});
  if (problem.query_ends) {
    epilogue.add_leading_axes(4);
    epilogue.swap_axes(1, 2);
  }
  return epilogue;
}

void add_fill(MapProblem& fills, const Map& epilogue, double value) {
  if (epilogue.dims.product() != 0) fills.maps.push_back(epilogue.starting_from(value));
}

Description describe_forward(Describer& describer, const Given& given, const MemoryDesc* log_sum_exp) {
  if (log_sum_exp != nullptr) describer.foresee(log_sum_exp->type);
  AttentionProblem problem{declare_inputs(describer, given)};
  require_dims(FUSEPRIM_ARG_DST, describer.output(), with_depth(given.query.dims, problem.value_depth));
  std::vector<DataType> types;
  if (log_sum_exp != nullptr) {
    problem.log_sum_exp = checked_log_sum_exp(describer.side_output(FUSEPRIM_ARG_LOG_SUM_EXP, *log_sum_exp),
                                              *log_sum_exp, given.query);
    types.push_back(log_sum_exp->type);
  }
  problem.epilogue = settled_epilogue(describer, problem, std::move(types));

  const bool has_results =
      describer.output().elements() != 0 || (log_sum_exp != nullptr && log_sum_exp->elements() != 0);
  if (has_results && problem.keys != 0 && problem.batch != 0) return describer.finish(std::move(problem));
  MapProblem fills;
  add_fill(fills, problem.epilogue, 0);
  if (has_results && problem.log_sum_exp) {
    const Map rows(problem.query_rows(1), *problem.log_sum_exp, problem.epilogue.domain);
    fills.maps.push_back(problem.sinks ? rows.reading(*problem.sinks)
                                       : rows.starting_from(-std::numeric_limits<double>::infinity()));
  }
  return describer.finish(std::move(fills));
}

// The gradient's further tensors.
struct GivenBackward {
  const MemoryDesc& dst;
  const MemoryDesc& log_sum_exp;
  const MemoryDesc& diff_dst;
  const MemoryDesc& diff_key;
  const MemoryDesc& diff_value;
};

Description describe_backward(Describer& describer, const Given& given, const GivenBackward& more) {
  AttentionBackwardProblem problem{declare_inputs(describer, given)};
  const auto has_scales = [&](int id) { return describer.attributes().quantization_of(id).scales; };
  if (problem.pages || has_scales(FUSEPRIM_ARG_KEY) || has_scales(FUSEPRIM_ARG_VALUE))
    fail(fuseprim_unimplemented, "keys and values in pages or with scales have no gradient");
  require_float(FUSEPRIM_ARG_KEY, given.key);
  require_float(FUSEPRIM_ARG_VALUE, given.value);
  require_dims(FUSEPRIM_ARG_DIFF_QUERY, describer.output(), given.query.dims);
  std::vector<DataType> types{more.log_sum_exp.type};
  const auto declare = [&](auto as, int id, const MemoryDesc& desc, const Dims& dims) {
    require_dims(id, desc, dims);
    require_float(id, desc);
    types.push_back(desc.type);
    return (describer.*as)(id, desc);
  };
  const Dims results = with_depth(given.query.dims, problem.value_depth);
  problem.dst = as_lines(declare(&Describer::input, FUSEPRIM_ARG_DST, more.dst, results));
  problem.log_sum_exp = checked_log_sum_exp(describer.input(FUSEPRIM_ARG_LOG_SUM_EXP, more.log_sum_exp),
                                            more.log_sum_exp, given.query);
  problem.diff_dst = as_lines(declare(&Describer::input, FUSEPRIM_ARG_DIFF_DST, more.diff_dst, results));

  MapProblem fills;
  const auto gradient = [&](int id, const MemoryDesc& desc, int input_id, const MemoryDesc* input) {
    if (input == nullptr) fail(fuseprim_invalid_argument, ArgName{id}, " needs ", ArgName{input_id});
    require_float(input_id, *input);
    const View view = declare(&Describer::side_output, id, desc, input->dims);
    add_fill(fills, {desc.dims, view}, 0);
    return view;
  };
  problem.diff_key = as_lines(gradient(FUSEPRIM_ARG_DIFF_KEY, more.diff_key, FUSEPRIM_ARG_KEY, &given.key));
  problem.diff_value =
      as_lines(gradient(FUSEPRIM_ARG_DIFF_VALUE, more.diff_value, FUSEPRIM_ARG_VALUE, &given.value));
  const fuseprim_attention_params_t& params = given.params;
  if (params.diff_mask != nullptr) {
    problem.diff_mask = gradient(FUSEPRIM_ARG_DIFF_MASK, *params.diff_mask, FUSEPRIM_ARG_MASK, given.mask);
    problem.diff_mask = broadcast_to_rank(*problem.diff_mask, 4);
  }
  for (const auto& [id, desc, input_id, input, view] :
       {std::tuple(FUSEPRIM_ARG_DIFF_SLOPES, params.diff_slopes, FUSEPRIM_ARG_SLOPES, params.slopes,
                   &problem.diff_slopes),
        {FUSEPRIM_ARG_DIFF_SINKS, params.diff_sinks, FUSEPRIM_ARG_SINKS, params.sinks,
         &problem.diff_sinks}}) {
    if (desc != nullptr) *view = for_each_head(gradient(id, *desc, input_id, input), id, *desc, problem);
  }
  problem.epilogue = settled_epilogue(describer, problem, std::move(types));

  if (more.dst.elements() != 0 && problem.keys != 0 && problem.batch != 0)
    return describer.finish(std::move(problem));
  add_fill(fills, problem.epilogue, 0);
  return describer.finish(std::move(fills));
}

// A copy of the caller's params, whose descriptors a Resizer can replace. Reading them may fail, and so waits
// for the call's guard.
class Params {
 public:
  explicit Params(const fuseprim_attention_params_t* given) : given_(given) {}

  fuseprim_attention_params_t& get() { return copy_ ? *copy_ : copy_.emplace(read_sized(given_)); }

 private:
  const fuseprim_attention_params_t* given_;
  std::optional<fuseprim_attention_params_t> copy_;
};

// Each list has the tensors with a line for each query, or for each key. A paged cache keeps its size.
void resize(Resizer& sizes, std::initializer_list<Resizer::Tensor> of_queries,
            std::initializer_list<Resizer::Tensor> of_keys, Resizer::Tensor mask, Resizer::Tensor key_lengths,
            fuseprim_attention_params_t& params) {
  const Resizer::Axis query_lines{*of_queries.begin(), params.query_ends != nullptr ? 0 : 2};
  const Resizer::Axis key_lines{*of_keys.begin(), params.key_ends != nullptr ? 0 : 2};
  const bool is_paged = params.page_table != nullptr;
  const bool attends_to_itself = !is_paged && Resizer::size_of(query_lines) == Resizer::size_of(key_lines);
  const int64_t batch = sizes.draw(kBatchBits);
  int64_t keys = sizes.draw(kLengthBits);
  const int64_t queries = attends_to_itself ? keys : sizes.draw(kLengthBits);
  sizes.set(batch, {{key_lengths, 0},
                    {params.query_ends, 0},
                    {params.key_ends, 0},
                    {params.page_table, 0},
                    {params.slopes, -2},
                    {params.sinks, -2},
                    {params.diff_slopes, -2},
                    {params.diff_sinks, -2}});
  if (is_paged) {
    const int64_t page_size = std::max<int64_t>(Resizer::size_of(key_lines), 1);
    sizes.set(ceil_div(keys, page_size), {{params.page_table, 1}});
    keys = Resizer::size_of({params.page_table, 1}) * page_size;
  }
  const auto set_lines = [&](std::initializer_list<Resizer::Tensor> tensors, int axis, int64_t length) {
    for (const Resizer::Tensor tensor : tensors) {
      if (axis != 0) sizes.set(batch, {{tensor, 0}});
      sizes.set(length, {{tensor, axis}});
    }
  };
  set_lines(of_queries, query_lines.index, queries);
  if (!is_paged) set_lines(of_keys, key_lines.index, keys);
  for (const auto& [size, axis] : {std::pair(batch, -4), {queries, -2}, {keys, -1}})
    sizes.set(size, {{mask, axis}, {params.diff_mask, axis}});
  if (mask.get() != nullptr)
    sizes.set(MaskSummary{MaskSummary::dims_of(*mask.get())}.size(), {{params.mask_summary, 0}});
}

}  // namespace

fuseprim_status_t fuseprim_attention_primitive_desc_create(
    fuseprim_primitive_desc_t* desc, const_fuseprim_engine_t engine, double scale,
    const fuseprim_attention_params_t* params, const_fuseprim_memory_desc_t query,
    const_fuseprim_memory_desc_t key, const_fuseprim_memory_desc_t value, const_fuseprim_memory_desc_t mask,
    const_fuseprim_memory_desc_t key_lengths, const_fuseprim_memory_desc_t dst,
    const_fuseprim_memory_desc_t log_sum_exp, const_fuseprim_primitive_attr_t attr) {
  Params options(params);
  return create_primitive_desc(
      fuseprim_attention, desc, engine, attr, FUSEPRIM_ARG_DST, dst,
      [&](Describer& describer) {
        const Given given{
            scale, options.get(), FUSEPRIM_GIVEN(query), FUSEPRIM_GIVEN(key), FUSEPRIM_GIVEN(value),
            mask,  key_lengths};
        return describe_forward(describer, given, log_sum_exp);
      },
      [&](Resizer& sizes) {
        resize(sizes, {query, dst, log_sum_exp}, {key, value}, mask, key_lengths, options.get());
      },
      call_of<fuseprim_attention_primitive_desc_create>(scale, params, query, key, value, mask, key_lengths,
                                                        dst, log_sum_exp));
}

fuseprim_status_t fuseprim_attention_backward_primitive_desc_create(
    fuseprim_primitive_desc_t* desc, const_fuseprim_engine_t engine, double scale,
    const fuseprim_attention_params_t* params, const_fuseprim_memory_desc_t query,
    const_fuseprim_memory_desc_t key, const_fuseprim_memory_desc_t value, const_fuseprim_memory_desc_t mask,
    const_fuseprim_memory_desc_t key_lengths, const_fuseprim_memory_desc_t dst,
    const_fuseprim_memory_desc_t log_sum_exp, const_fuseprim_memory_desc_t diff_dst,
    const_fuseprim_memory_desc_t diff_query, const_fuseprim_memory_desc_t diff_key,
    const_fuseprim_memory_desc_t diff_value, const_fuseprim_primitive_attr_t attr) {
  Params options(params);
  return create_primitive_desc(
      fuseprim_attention_backward, desc, engine, attr, FUSEPRIM_ARG_DIFF_QUERY, diff_query,
      [&](Describer& describer) {
        const Given given{
            scale, options.get(), FUSEPRIM_GIVEN(query), FUSEPRIM_GIVEN(key), FUSEPRIM_GIVEN(value),
            mask,  key_lengths};
        const GivenBackward more{FUSEPRIM_GIVEN(dst), FUSEPRIM_GIVEN(log_sum_exp), FUSEPRIM_GIVEN(diff_dst),
                                 FUSEPRIM_GIVEN(diff_key), FUSEPRIM_GIVEN(diff_value)};
        return describe_backward(describer, given, more);
      },
      [&](Resizer& sizes) {
        resize(sizes, {query, dst, log_sum_exp, diff_dst, diff_query}, {key, value, diff_key, diff_value},
               mask, key_lengths, options.get());
      },
      call_of<fuseprim_attention_backward_primitive_desc_create>(scale, params, query, key, value, mask,
                                                                 key_lengths, dst, log_sum_exp, diff_dst,
                                                                 diff_query, diff_key, diff_value));
}
