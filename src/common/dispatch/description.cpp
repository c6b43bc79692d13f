#include "common/dispatch/description.hpp"

#include <cmath>

namespace fuseprim::impl {

bool Description::is_empty() const {
  const auto* const map = problem.as<MapProblem>();
  return map != nullptr && map->maps.empty() && after.empty();
}

std::shared_ptr<void> upload_constants(const Description& description, const Device& device) {
  const auto bytes = std::as_bytes(std::span(description.constants));
  if (bytes.empty()) return nullptr;
  std::shared_ptr<void> constants = device.allocate(bytes.size());
  device.create_queue()->write(constants.get(), bytes.data(), bytes.size());
  return constants;
}

Describer::Describer(fuseprim_primitive_kind_t kind, fuseprim_engine_kind_t engine,
                     const Attributes& attributes, int output_id, const MemoryDesc& output)
    : kind_(kind), engine_(engine), attributes_(attributes), output_(output) {
  check_layout(output_id, output, /*may_be_packed=*/kind == fuseprim_reorder);
  require(!output.overlaps_itself(), ArgName{output_id}, " ", output, " overlaps itself");
  epilogue_ = Map(output.dims, declare(output_id, Role::output, output));
  if (!output.packed) mark_elementwise(epilogue_.dst());

  foresee(output.type);
  for (const fuseprim_post_ops* steps : {&attributes.pre_ops, &attributes.post_ops}) {
    for (const PostOp& step : steps->chain) {
      reduces_ = reduces_ || step.kind == fuseprim_post_op_reduce;
      if (const std::optional<DataType> type = step.type_for_t()) foresee(*type);
    }
  }
  takes_narrow_ = !reduces_ && std::ranges::count(MapProblem::kKinds, kind) != 0;
  if (attributes.computed_quantization.scales) declare_quantizer();
  if (takes_narrow_ && !output.packed && kind != fuseprim_concat && kind != fuseprim_pad)
    groups_ = quantizer_ ? groups_of(*quantizer_) : Groups(output.rank());
}

View Describer::declare(int id, Role role, const MemoryDesc& desc) {
  const int slot = kFirstArgumentSlot + static_cast<int>(description_.arguments.size());
  description_.arguments.push_back({id, role, {desc}});
  return {slot, 0, desc.type, desc.strides_over(desc.dims).value_or(Dims{}), role == Role::parameter};
}

void Describer::mark_elementwise(const View& view) {
  const std::pair key(view.strides, bits_of(view.type));
  const auto index = std::ranges::find(elementwise_views_, key) - elementwise_views_.begin();
  if (index == std::ssize(elementwise_views_)) elementwise_views_.push_back(key);
  description_.arguments[view.slot - kFirstArgumentSlot].elementwise_view = static_cast<int>(index) + 1;
}

void Describer::check_layout(int id, const MemoryDesc& desc, bool may_be_packed) const {
  require(desc.layout != fuseprim_layout_any, ArgName{id}, " has the layout any, which is only for weights");
  if (!desc.packed) return;
  require(may_be_packed, ArgName{id}, " has a packed layout, which is only for weights and a reorder's dst");
  require(desc.packed->engine == engine_, ArgName{id}, " is packed for the ", desc.packed->engine, " engine");
}

void Describer::require_output_dims(int id, const MemoryDesc& desc) const {
  require(desc.dims == output().dims, ArgName{id}, " ", desc.dims, " and ", output_name(), " ", output().dims,
          " must have the same dims");
}

void Describer::require_broadcast_to_output(std::initializer_list<Dims> inputs) const {
  std::optional<Dims> result = Dims{};
  for (const Dims& dims : inputs) result = result ? broadcast(*result, dims) : std::nullopt;
  if (result == output().dims) return;
  Text listed;
  for (const Dims& dims : inputs) write(listed, listed.chars.empty() ? "" : " and ", dims);
  if (!result) fail(fuseprim_invalid_argument, "the inputs ", listed.chars, " do not broadcast together");
  fail(fuseprim_invalid_argument, "the inputs ", listed.chars, " broadcast to ", *result, ", but ",
       output_name(), " is ", output().dims);
}

View Describer::declare_input(int id, const MemoryDesc& desc,
                              std::optional<fuseprim_primitive_kind_t> consumer) {
  check_layout(id, desc, consumer.has_value());
  if (desc.packed)
    require(desc.packed->consumer == consumer, "weights are packed for a ", desc.packed->consumer);
  foresee(desc.type);
  return declare(id, Role::input, desc);
}

View Describer::declare_output(int id, const MemoryDesc& desc) {
  check_layout(id, desc, false);
  require(!desc.overlaps_itself(), ArgName{id}, " ", desc, " overlaps itself");
  return declare(id, Role::output, desc);
}

View Describer::input(int id, const MemoryDesc& desc) { return readable(declare_input(id, desc), desc.dims); }

View Describer::steering_input(int id, const MemoryDesc& desc, std::function<int64_t(int64_t)> sample) {
  if (desc.type != fuseprim_s32 && desc.type != fuseprim_s64)
    fail(fuseprim_unimplemented, ArgName{id}, " must be s32 or s64, got ", desc.type);
  const View view = input(id, desc);
  description_.arguments.back().sample = std::move(sample);
  return view;
}

View Describer::in_place_input(int id, const MemoryDesc& desc) {
  const View view = declare_input(id, desc);
  if (desc.dims == output().dims) mark_elementwise(view);
  return readable(view, desc.dims);
}

View Describer::weights(const MemoryDesc& desc, fuseprim_primitive_kind_t consumer, int id) {
  return readable(declare_input(id, desc, consumer), desc.dims);
}

View Describer::side_output(int id, const MemoryDesc& desc) {
  foresee(desc.type);
  return writable(declare_output(id, desc), desc.dims);
}

View Describer::observer(int id, const MemoryDesc& desc, bool is_elementwise) {
  const View view = declare_output(id, desc);
  if (is_elementwise) mark_elementwise(view);
  return writable(view, desc.dims, /*is_observer=*/true);
}

View Describer::broadcast_over(int id, const MemoryDesc& desc, ArgName name, const Dims& dims,
                               bool is_elementwise) {
  const View view = declare_input(id, desc);
  if (!desc.strides_over(dims))
    fail(fuseprim_invalid_argument, ArgName{id}, " ", desc.dims, " does not broadcast to ", name, " ", dims);
  if (is_elementwise) mark_elementwise(broadcast_to_rank(view, dims.size()));
  return broadcast_to_rank(readable(view, desc.dims), dims.size());
}

View Describer::broadcast_input(int id, const MemoryDesc& desc, bool may_be_output) {
  return broadcast_over(id, desc, output_name(), output().dims, may_be_output);
}

Value Describer::dequantize(int id, const MemoryDesc& desc) {
  return epilogue_.dequantize(quantized(broadcast_input(id, desc), id, desc));
}

Value Describer::load_condition(int id, const MemoryDesc& desc) {
  require_condition_type(id, desc);
  return load(id, desc);
}

void Describer::store(Value value, int id, const MemoryDesc& desc) {
  require_output_dims(id, desc);
  epilogue_.store(value, observer(id, desc, /*is_elementwise=*/true));
}

void Describer::append_gradient(const Eltwise& function, Value forward) {
  epilogue_.append(fuseprim_binary_mul, epilogue_.add({Op::derivative, {forward}, function}));
}

Description Describer::finish(Problem problem) {
  if (!totals_of_nothing_.empty()) {
    if (problem.as<MapProblem>() == nullptr)
      fail(fuseprim_unimplemented, "a chain cannot reduce an empty ", output_name(), " beside other results");
    MapProblem fills = *problem.as<MapProblem>();
    fills.maps.insert(fills.maps.end(), totals_of_nothing_.begin(), totals_of_nothing_.end());
    problem = std::move(fills);
  }
  description_.problem = std::move(problem);
  description_.after.insert(description_.after.end(), unstaging_.begin(), unstaging_.end());
  return std::move(description_);
}

Description Describer::finish_map() {
  const std::optional<Quantizer> quantizer =
      apply_attributes([&](const Quantizer&) { return groups_.has_value(); });
  settle_domain(epilogue_, {.integer_valued = !quantizer});
  if (quantizer && groups_) return finish(QuantizeProblem(std::move(epilogue_), *quantizer, *groups_));
  MapProblem problem = as_map_problem(std::move(epilogue_));
  if (groups_ && !problem.maps.empty()) problem.maps = groups_->split(problem.maps.front());
  problem.packed = output().packed;
  return finish(std::move(problem));
}

Description Describer::finish_pieces(std::span<const Piece> pieces) {
  apply_attributes();
  std::vector<DataType> types;
  Producer all{.bound = 0};
  for (const Piece& piece : pieces) {
    const View* const view = std::get_if<View>(&piece.source);
    const double number = view != nullptr ? bound_of(view->type) : std::get<double>(piece.source);
    all.bound = std::max(all.bound, std::abs(number));
    all.integer_valued = all.integer_valued && number == std::trunc(number);
    if (view == nullptr || std::ranges::count(types, view->type) != 0) continue;
    types.push_back(view->type);
    all.complex = all.complex || is_complex(view->type);
  }
  all.tensors = types;

  MapProblem problem;
  for (const Piece& piece : pieces) {
    Map part = epilogue_;
    for (int axis = 0; axis < part.dims.size(); ++axis) {
      if (piece.dims[axis] != part.dims[axis]) part = part.slice(axis, piece.origin[axis], piece.dims[axis]);
    }
    const View* const view = std::get_if<View>(&piece.source);
    part.replace_result(view != nullptr ? part.load(*view) : Value::constant(std::get<double>(piece.source)));
    settle_domain(part, {.tensors = types});
    if (part.dims.product() == 0) continue;
    problem.maps.push_back(std::move(part));
    problem.origins.push_back(piece.origin);
  }
  if (epilogue_.has_reductions()) settle_domain(problem.whole.emplace(epilogue_), all);
  return finish(std::move(problem));
}

MapProblem as_map_problem(Map map) {
  MapProblem problem;
  if (map.dims.product() != 0) problem.maps.push_back(std::move(map));
  return problem;
}

void require_condition_type(int id, const MemoryDesc& desc) {
  if (!is_integer(desc.type) || bits_of(desc.type) > 8)
    fail(fuseprim_unimplemented, ArgName{id}, " must be bool, s8, u8, s4 or u4, got ", desc.type);
}

void require_dims(int id, const MemoryDesc& desc, const Dims& wanted) {
  require(desc.dims == wanted, ArgName{id}, " must have the dims ", wanted, ", got ", desc.dims);
}

}  // namespace fuseprim::impl
