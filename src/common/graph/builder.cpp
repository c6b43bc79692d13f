#include "common/graph/builder.hpp"

#include <atomic>

#include "common/graph/lowering.hpp"

namespace fuseprim::impl::graph {
namespace {

// The lowest and the highest offset of a tensor that has elements.
std::pair<Size, Size> extent_of(Sizes& sizes, const Dims& dims, const Dims& strides) {
  std::pair<Size, Size> extent;
  for (int axis = 0; axis < dims.size(); ++axis) {
    const Size span = sizes.mul(sizes.sub(dims[axis], 1), strides[axis]);
    const Size below = sizes.min(span, 0);
    extent = {sizes.add(extent.first, below), sizes.add(extent.second, sizes.sub(span, below))};
  }
  return extent;
}

}  // namespace

Builder::Builder(const fuseprim_engine& engine, const Attributes& attributes) : graph_(engine, attributes) {
  static std::atomic<uint32_t> graphs = 0;
  serial_ = graphs++ % INT32_MAX + 1;
  sizes() = Sizes(serial_);
  require(
      Node{.attributes = attributes}.has_plain_attributes() && attributes.implementation.empty() &&
          attributes.modes.math == Modes{}.math && attributes.modes.nan == Modes{}.nan,
      "its attributes are the scratchpad mode, the tuning mode and the pointer alignment; give others to its "
      "operations");
}

TensorId Builder::tensor_of(const MemoryDesc& placeholder) const {
  if (owner_of(placeholder) != serial_)
    fail(fuseprim_invalid_argument, placeholder,
         placeholder.placeholder == 0 ? " is no placeholder" : " is another graph's");
  return graph::tensor_of(placeholder);
}

Dims Builder::read_dims(int ndims, const fuseprim_dim_t* dims) {
  require(ndims >= 0 && ndims <= FUSEPRIM_MAX_NDIMS, "ndims is ", ndims, ", outside 0 to ",
          FUSEPRIM_MAX_NDIMS);
  const Dims result = ndims == 0 ? Dims{} : Dims(&FUSEPRIM_GIVEN(dims), dims + ndims);
  for (const Size size : result) sizes().checked(size);
  MemoryDesc::dense(sizes().examples()(result), fuseprim_u8);
  for (const Size size : result)
    sizes().require_not_negative(
        size, [&] { return text("dims ", sizes().name_of(result), " hold a negative size"); });
  return result;
}

Dims Builder::read_strides(const Dims& dims, const fuseprim_dim_t* strides) {
  if (strides == nullptr) return sizes().strides_in_order(dims, axes_up_to(dims.size()));
  const Dims result(strides, strides + dims.size());
  for (const Size stride : result) sizes().checked(stride);
  return result;
}

TensorId Builder::add_input(const Dims& dims, DataType type, const Dims& strides) {
  MemoryDesc::strided(sizes().examples()(dims), type, sizes().examples()(strides));
  const auto number = static_cast<int>(graph_.inputs.size());
  return graph_.inputs.emplace_back(tensors().add(dims, type, {Home::input, strides, true, number}));
}

TensorId Builder::add_input(const MemoryDesc& desc) {
  require(desc.layout != fuseprim_layout_any, "an input cannot have the layout any");
  const auto number = static_cast<int>(graph_.inputs.size());
  return graph_.inputs.emplace_back(tensors().add_like(desc, {.home = Home::input, .number = number}));
}

TensorId Builder::add_constant(const fuseprim_memory& memory) {
  require(memory.place == graph_.engine.place, "the constant is on ", memory.place, ", the graph on ",
          graph_.engine.place);
  require(memory.address != nullptr || memory.desc.elements() == 0, "the constant has a null address");
  const int alignment = alignment_of(memory.desc.type);
  require(reinterpret_cast<uintptr_t>(memory.address) % alignment == 0, "the constant must be aligned to ",
          alignment, " bytes");
  return tensors().add_like(memory.desc,
                            {.home = Home::constant, .address = memory.address, .storage = memory.storage});
}

TensorId Builder::add_tensor(const Dims& dims, DataType type) {
  MemoryDesc::dense(sizes().examples()(dims), type);
  return tensors().add(dims, type);
}

TensorId Builder::add_size_value(Size size) {
  const TensorId tensor = tensors().add({}, fuseprim_s64);
  Node node{.arithmetic = Arithmetic::integers, .names = {text("the size ", sizes().name_of(size))}};
  const int value = node.after.add({.kind = Term::Kind::constant, .size = size});
  node.after.add({.kind = Term::Kind::store, .x = value, .tensor = tensor});
  graph_.append(std::move(node));
  return tensor;
}

void Builder::require_strided(TensorId tensor) {
  require(!tensors().buffer(tensor).packed, "packed weights can only be the weights of an operation");
}

TensorId Builder::reshape(TensorId tensor, const Dims& dims) {
  require_strided(tensor);
  const Dims& given = tensors().dims(tensor);
  sizes().require_equal(sizes().product(given), sizes().product(dims), [&] {
    return text("cannot reshape ", sizes().name_of(given), " to ", sizes().name_of(dims));
  });
  return tensors().reshape(tensor, dims);
}

TensorId Builder::permute(TensorId tensor, const Dims& order) {
  require_strided(tensor);
  require(std::ranges::is_permutation(order, axes_up_to(tensors().rank(tensor))), "the axes ", order,
          " are no permutation of those of ", sizes().name_of(tensors().dims(tensor)));
  return tensors().permute(tensor, order);
}

TensorId Builder::slice(TensorId tensor, int axis, Size begin, Size size, int64_t step) {
  require_strided(tensor);
  const Dims& dims = tensors().dims(tensor);
  require(axis >= -dims.size() && axis < dims.size(), "axis ", axis, " is outside ", sizes().name_of(dims));
  require(step != 0 && !is_symbol(sizes().checked(step)), "a slice's step must be a number other than 0");
  axis = (axis + dims.size()) % dims.size();
  const auto complaint = [&] {
    return text("a slice of ", sizes().name_of(size), " from ", sizes().name_of(begin), " in steps of ", step,
                " is outside axis ", axis, " of ", sizes().name_of(dims));
  };
  const Size last = sizes().add(begin, sizes().mul(sizes().sub(size, 1), step));
  const Size has_any = sizes().min(size, 1);
  sizes().require_not_negative(size, complaint);
  for (const Size index : {begin, last}) {
    sizes().require_not_negative(sizes().mul(has_any, index), complaint);
    sizes().require_not_negative(sizes().mul(has_any, sizes().sub(dims[axis], sizes().add(index, 1))),
                                 complaint);
  }
  return tensors().slice(tensor, axis, begin, size, step);
}

TensorId Builder::broadcast(TensorId tensor, const Dims& dims) {
  require_strided(tensor);
  return tensors().broadcast(tensor, dims, "");
}

TensorId Builder::reinterpret(TensorId tensor, const Dims& dims, DataType type, const Dims& strides,
                              Size offset) {
  require_strided(tensor);
  require(tensors().try_place(tensor).has_value(),
          "a reshape that takes a copy has no memory to reinterpret");
  MemoryDesc::strided(sizes().examples()(dims), type, sizes().examples()(strides));
  const Placement whole = tensors().place(tensor);
  const auto complaint = [&] {
    return text(type, " ", sizes().name_of(dims), " with the strides ", sizes().name_of(strides), " at byte ",
                sizes().name_of(offset), " does not lie within ", whole.type, " ",
                sizes().name_of(whole.dims));
  };
  const auto bits = [&](Size elements, DataType of) { return sizes().mul(elements, bits_of(of)); };
  const auto [low, high] = extent_of(sizes(), dims, strides);
  const auto [lowest, highest] = extent_of(sizes(), whole.dims, whole.strides);
  const Size start = sizes().mul(offset, 8);
  const Size has_any = sizes().min(sizes().product(dims), 1);
  for (const Size room : {sizes().sub(sizes().product(whole.dims), 1),
                          sizes().sub(sizes().add(start, bits(low, type)), bits(lowest, whole.type)),
                          sizes().sub(bits(sizes().add(highest, 1), whole.type),
                                      sizes().add(start, bits(sizes().add(high, 1), type)))})
    sizes().require_not_negative(sizes().mul(has_any, room), complaint);
  sizes().require_equal(
      sizes().apply(fuseprim_binary_remainder, sizes().add(whole.offset, start), 8 * alignment_of(type)), 0,
      [&] { return text("byte ", sizes().name_of(offset), " is not aligned for ", type); });
  require(reinterpret_cast<uintptr_t>(tensors().buffer(tensor).address) % alignment_of(type) == 0,
          "the constant is not aligned for ", type);
  // It may see what lies between a view's elements, or need more alignment than other memory of the root's
  // type has.
  if (tensor != whole.root || alignment_of(type) > alignment_of(whole.type))
    tensors().buffer(tensor).is_fixed = true;
  return tensors().view(tensor, {.kind = Viewing::Kind::reinterpret,
                                 .dims = dims,
                                 .begin = offset,
                                 .type = type,
                                 .strides = strides,
                                 .parent_strides = whole.strides});
}

TensorId Builder::readable(TensorId tensor) {
  if (tensors().try_place(tensor)) return tensor;
  TensorId placed = tensors().root(tensor);
  for (const Viewing& viewing : tensors().route_from_root(tensor)) {
    TensorId next = tensors().view(placed, viewing);
    if (!tensors().try_place(next)) {
      const TensorId copy = tensors().add(tensors().dims(placed), tensors().type(placed));
      Node node = copy_node(tensors(), placed, copy);
      node.names = {"a reshape's copy"};
      graph_.append(std::move(node));
      next = tensors().view(copy, viewing);
    }
    placed = next;
  }
  return placed;
}

void Builder::require_values(TensorId tensor, const std::string& name) {
  const bool is_empty = std::ranges::count(tensors().dims(tensor), 0) != 0;
  require(
      tensors().home(tensor) != Home::scratchpad || is_empty || graph_.is_written(tensor, 0, graph_.count()),
      name, " is a tensor that no operation has written yet");
}

void Builder::check_accesses(const Node& node) {
  for (const Binding& binding : node.bindings) {
    const ArgName name{binding.id};
    if (binding.reads && (!binding.writes || binding.id == node.bindings.front().id))
      require_values(binding.tensor, text(name));
    if (!binding.writes) continue;
    require(tensors().home(binding.tensor) != Home::constant, name,
            " is a constant, which cannot be written");
    const std::optional<Placement> placement = tensors().try_place(binding.tensor);
    if (!placement)
      fail(fuseprim_invalid_argument, name, " is a reshape that takes a copy, so it cannot be written");
    const MemoryDesc desc = placement->desc(sizes().examples());
    require(!desc.overlaps_itself(), name, " ", desc, " overlaps itself");
    for (int axis = 0; axis < desc.rank(); ++axis) {
      require(placement->strides[axis] != 0 || placement->dims[axis] == 1, name, " ",
              sizes().name_of(placement->dims), " repeats its elements along axis ", axis);
    }
  }
}

// The rule is that of an execution.
void Builder::check_aliases(const Node& node) {
  std::optional<fuseprim_primitive_desc> desc;
  for (const Binding& output : node.bindings) {
    for (const Binding& other : node.bindings) {
      if (!output.writes || &other == &output ||
          tensors().root(other.tensor) != tensors().root(output.tensor))
        continue;
      if (tensors().place(other.tensor).offset != tensors().place(output.tensor).offset) continue;
      if (std::ranges::count(tensors().dims(other.tensor), 0) +
              std::ranges::count(tensors().dims(output.tensor), 0) !=
          0)
        continue;
      if (!desc) desc = lower(graph_, node).describe(graph_);
      const std::vector<Argument>& arguments = desc->planned->description.arguments;
      require(may_share(*std::ranges::find(arguments, output.id, &Argument::id),
                        *std::ranges::find(arguments, other.id, &Argument::id)),
              ArgName{output.id}, " is at the address of ", ArgName{other.id},
              "; only the very same view of an elementwise input or a post-op operand may be");
    }
  }
}

void Builder::add_operation(const fuseprim_primitive_desc& desc, std::span<const fuseprim_graph_arg_t> args,
                            const char* name) {
  const std::string label =
      name == nullptr || *name == '\0' ? text(desc.planned->kind, " #", operations_) : name;
  try {
    for (const fuseprim_graph_arg_t& arg : args) {
      require(std::ranges::count(desc.planned->required_ids, arg.arg) != 0, "it takes no ", ArgName{arg.arg});
      require(std::ranges::count(args, arg.arg, &fuseprim_graph_arg_t::arg) == 1, ArgName{arg.arg},
              " is given twice");
      require(arg.tensor != nullptr, "the tensor for ", ArgName{arg.arg}, " is null");
    }
    Node node = node_of(graph_, *desc.call, [&](int id, const MemoryDesc& given) {
      const auto arg = std::ranges::find(args, id, &fuseprim_graph_arg_t::arg);
      const MemoryDesc& placeholder = arg == args.end() ? given : *arg->tensor;
      require(placeholder.placeholder != 0, ArgName{id}, " has no placeholder");
      require(owner_of(placeholder) == serial_, ArgName{id}, " is another graph's");
      return tensor_of(placeholder);
    });
    check_accesses(node);
    for (Binding& binding : node.bindings) {
      binding.tensor = readable(binding.tensor);
      // Those without a descriptor must stay dense.
      if (!has_descriptor(node, binding.id)) tensors().buffer(binding.tensor).is_fixed = true;
    }
    check_aliases(node);
    node.names = {label};
    graph_.append(std::move(node));
    ++operations_;
  } catch (const Error& error) {
    throw Error(error.status(), text(label, ": ", error.what()));
  }
}

void Builder::add_output(TensorId tensor, const std::optional<Dims>& strides) {
  const auto number = static_cast<int>(graph_.outputs.size());
  const std::string name = text("output ", number);
  require_strided(tensor);
  require_values(tensor, name);
  const TensorId output =
      tensors().add(tensors().dims(tensor), tensors().type(tensor),
                    {Home::output, strides.value_or(Dims{}), strides.has_value(), number});
  const Placement placement = tensors().place(output);
  const MemoryDesc desc = placement.desc(sizes().examples());
  require(!desc.overlaps_itself(), name, " ", desc, " overlaps itself");
  Node node = copy_node(tensors(), readable(tensor), output);
  node.names = {name};
  graph_.append(std::move(node));
  graph_.outputs.push_back(output);
}

}  // namespace fuseprim::impl::graph
