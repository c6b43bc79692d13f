#include "common/graph/operations.hpp"

namespace fuseprim::impl::graph {
namespace {

constexpr int kChainIds = 0x1000;

// The step of a chain that an argument belongs to, if any.
PostOp* step_of(Attributes& attributes, int id) {
  if (id < FUSEPRIM_ARG_POST_OP(0) || id >= FUSEPRIM_ARG_PRE_OP_CONDITION(kChainIds)) return nullptr;
  return &(id < FUSEPRIM_ARG_PRE_OP(0) ? attributes.post_ops : attributes.pre_ops).chain[id % kChainIds];
}

// Where the attributes keep an argument's descriptor, if they do.
fuseprim_memory_desc* desc_in(Attributes& attributes, int id, int output_id) {
  if (PostOp* step = step_of(attributes, id)) {
    const int first = id - id % kChainIds;
    return first == FUSEPRIM_ARG_POST_OP(0) || first == FUSEPRIM_ARG_PRE_OP(0) ? &step->operand
                                                                               : &step->condition;
  }
  const int owner = id % FUSEPRIM_ARG_SCALES(0);
  if (id != FUSEPRIM_ARG_SCALES(owner) && id != FUSEPRIM_ARG_ZERO_POINT(owner)) return nullptr;
  Quantization& given = owner == output_id && attributes.computed_quantization.scales
                            ? attributes.computed_quantization
                            : attributes.quantization[owner];
  std::optional<fuseprim_memory_desc>& desc =
      (id == FUSEPRIM_ARG_SCALES(owner) ? given.scales : given.zero_points).desc;
  return desc ? &*desc : nullptr;
}

fuseprim_primitive_desc call_again(const Call& call,
                                   const std::vector<std::optional<fuseprim_memory_desc>>& descs,
                                   const fuseprim_engine& engine, const fuseprim_primitive_attr& attributes) {
  std::vector<const_fuseprim_memory_desc_t> tensors(descs.size());
  std::ranges::transform(descs, tensors.begin(), [](const auto& desc) { return desc ? &*desc : nullptr; });
  return created(
      [&](fuseprim_primitive_desc_t* made) { return call.make(call, tensors, made, &engine, &attributes); });
}

bool reads_its_output(const RecordedCall& call) {
  const auto sums = [](const PostOp& step) { return step.kind == fuseprim_post_op_sum && step.scalar != 0; };
  return call.kind == fuseprim_scatter || std::ranges::any_of(call.attributes.post_ops.chain, sums);
}

// Scales by a mask and seeds have no descriptor, so any dense shape will do.
void require_fit(const Argument& wanted, const MemoryDesc& given, bool has_descriptor) {
  const ArgName name{wanted.id};
  if (has_descriptor) {
    require(given.type == wanted.desc.type && given.dims == wanted.desc.dims &&
                given.layout == wanted.desc.layout,
            name, " must be ", wanted.desc, ", got ", given);
  } else {
    require(
        given.type == wanted.desc.type && given.elements() == wanted.desc.elements() && given.is_row_major(),
        name, " must be ", wanted.desc.elements(), " dense ", wanted.desc.type, ", got ", given);
  }
}

// A chain may follow only a real floating-point result.
Arithmetic arithmetic_of(const Description& description, const Attributes& attributes) {
  bool has_doubles = false;
  for (const Argument& argument : description.arguments) {
    if (is_complex(argument.desc.type)) return Arithmetic::other;
    const bool is_observer = argument.role == Role::output && argument.id >= FUSEPRIM_ARG_POST_OP(0);
    has_doubles = has_doubles || (is_double(argument.desc.type) && !is_observer);
  }
  for (const fuseprim_post_ops* steps : {&attributes.pre_ops, &attributes.post_ops}) {
    for (const PostOp& step : steps->chain) {
      if (is_complex(step.type)) return Arithmetic::other;
      has_doubles = has_doubles || is_double(step.type);
    }
  }
  const DataType result = description.arguments.front().desc.type;
  return !is_float(result) || is_narrow(result) ? Arithmetic::other
         : has_doubles                          ? Arithmetic::f64
                                                : Arithmetic::f32;
}

}  // namespace

fuseprim_memory_desc placeholder_of(Tensors& tensors, TensorId tensor, uint32_t owner) {
  const Values& examples = tensors.sizes.examples();
  const std::optional<Placement> placement = tensors.try_place(tensor);
  fuseprim_memory_desc desc{MemoryDesc::dense(examples(tensors.dims(tensor)), tensors.type(tensor))};
  // A dense tensor shows the strides that callers expect, also along a size of 1.
  if (placement && placement->desc(examples) != desc) desc = {placement->desc(examples)};
  desc.placeholder = static_cast<int64_t>(uint64_t{owner} << 32 | (tensor + 1));
  return desc;
}

TensorId tensor_of(const MemoryDesc& placeholder) {
  return static_cast<int32_t>(placeholder.placeholder) - 1;
}

fuseprim_primitive_desc created(const std::function<fuseprim_status_t(fuseprim_primitive_desc_t*)>& create) {
  fuseprim_primitive_desc_t made = nullptr;
  if (const fuseprim_status_t status = create(&made); status != fuseprim_success)
    throw Error(status, fuseprim_last_error());
  return std::move(*std::unique_ptr<fuseprim_primitive_desc>(made));
}

bool has_descriptor(Node& node, int id) {
  return std::ranges::count(node.ids, id) != 0 ||
         (node.call && desc_in(node.attributes, id, node.call->output_id) != nullptr);
}

Node node_of(Graph& graph, const RecordedCall& call,
             const std::function<TensorId(int id, const MemoryDesc& given)>& find) {
  // Only the primitive knows which argument each of its descriptors is, so they go through it with labels.
  std::vector<std::optional<fuseprim_memory_desc>> labelled = call.tensors;
  for (int64_t label = 0; std::optional<fuseprim_memory_desc>& desc : labelled) {
    --label;
    require(!desc || desc->layout != fuseprim_layout_any,
            "a graph takes no layout any; it packs constant weights by itself");
    if (desc) desc->placeholder = label;
  }
  const fuseprim_primitive_desc desc = call_again(call, labelled, graph.engine, {call.attributes});
  const Description& description = desc.planned->description;

  Node node{.call = call,
            .ids = std::vector<int>(labelled.size()),
            .attributes = call.attributes,
            .arithmetic = arithmetic_of(description, call.attributes)};
  for (const Argument& argument : description.arguments) {
    const int64_t label = argument.desc.placeholder;
    if (label < 0) node.ids[-1 - label] = argument.id;
    const TensorId tensor =
        find(argument.id, label < 0 ? call.tensors[-1 - label].value_or(argument.desc) : argument.desc);
    require_fit(argument, placeholder_of(graph.tensors, tensor), has_descriptor(node, argument.id));
    const bool writes = argument.role == Role::output;
    const bool keeps_values = call.kind == fuseprim_scatter || argument.id == call.output_id;
    node.bindings.push_back(
        {{tensor, !writes || (keeps_values && reads_its_output(call)), writes}, argument.id});
  }
  return node;
}

Node concat_node(Graph& graph, const std::vector<TensorId>& sources, int axis, const Dims& order) {
  Tensors& tensors = graph.tensors;
  Dims dims = tensors.dims(sources.front());
  dims[axis] = 0;
  for (const TensorId source : sources)
    dims[axis] = tensors.sizes.add(dims[axis], tensors.dims(source)[axis]);
  const TensorId joined = tensors.add(dims, tensors.type(sources.front()),
                                      {.strides = tensors.sizes.strides_in_order(dims, order)});
  return new_node(graph, fuseprim_concat_primitive_desc_create, axis, static_cast<int>(sources.size()),
                  sources, Given{joined});
}

std::string Stage::key() const {
  std::string result;
  node.add_key(result);
  for (const Argument& argument : arguments) {
    add_key(result, argument.id, argument.type, argument.dims, argument.strides, argument.packed != nullptr);
    if (argument.packed) add_key(result, argument.packed->description);
  }
  for (const auto& [id, size] : scalars) add_key(result, id, size);
  return result;
}

fuseprim_primitive_desc Stage::describe(const fuseprim_engine& engine, const Request& request) const try {
  const Call& call = node.call.value();  // NOLINT(bugprone-unchecked-optional-access)
  fuseprim_primitive_attr attributes{node.attributes};
  attributes.scratchpad_mode = fuseprim_scratchpad_mode_user;
  attributes.modes.tuning = request.modes.tuning;
  attributes.has_other_sizes = request.has_other_sizes;
  attributes.modes.pointer_alignment = request.modes.pointer_alignment;
  for (const auto& [id, size] : scalars)
    step_of(attributes, id)->scalar = static_cast<double>(request.values(size));

  std::vector<std::optional<fuseprim_memory_desc>> descs(node.ids.size());
  std::vector<const Argument*> without_descriptor;
  for (const Argument& argument : arguments) {
    fuseprim_memory_desc desc{argument.desc(request.values)};
    if (std::ranges::count(request.any, argument.id) != 0) {
      desc = {MemoryDesc::dense(desc.dims, desc.type)};
      desc.layout = fuseprim_layout_any;
    }
    desc.placeholder = request.is_planned ? 0 : -1;
    if (const auto place = std::ranges::find(node.ids, argument.id); place != node.ids.end()) {
      descs[place - node.ids.begin()] = desc;
    } else if (fuseprim_memory_desc* kept = desc_in(attributes, argument.id, call.output_id)) {
      *kept = desc;
    } else {
      without_descriptor.push_back(&argument);
    }
  }
  fuseprim_primitive_desc result = call_again(call, descs, engine, attributes);
  for (const impl::Argument& wanted : result.planned->description.arguments) {
    const auto given = std::ranges::find(without_descriptor, wanted.id, &Argument::id);
    if (given != without_descriptor.end()) require_fit(wanted, (*given)->desc(request.values), false);
  }
  return result;
} catch (const Error& error) {
  throw Error(error.status(), text(node.name(), ": ", error.what()));
}

}  // namespace fuseprim::impl::graph
