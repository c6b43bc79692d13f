// How a Describer turns the attributes' chains into expressions.
#include <cmath>

#include "common/dispatch/description.hpp"

namespace fuseprim::impl {

class Describer::Chain {
 public:
  // `name` is that of the tensor whose values the map has.
  Chain(Describer& describer, Map& map, ArgName name, bool is_before)
      : describer_(describer), map_(map), name_(name), is_before_(is_before) {}

  void apply(const fuseprim_post_ops& given) {
    for (const PostOp& step : given.chain) {
      before_steps_.push_back(map_.t());
      map_.t() = apply(step);
    }
    map_.prune();
  }

 private:
  int index() const { return static_cast<int>(before_steps_.size()) - 1; }
  int id() const { return is_before_ ? FUSEPRIM_ARG_PRE_OP(index()) : FUSEPRIM_ARG_POST_OP(index()); }
  std::string label() const { return text(is_before_ ? "pre-op " : "post-op ", index(), ": "); }
  bool is_packed() const { return describer_.output().packed != nullptr; }

  View operand(int operand_id, const MemoryDesc& desc) {
    return describer_.broadcast_over(operand_id, desc, name_, map_.dims, /*is_elementwise=*/true);
  }
  Value operand_of(const PostOp& step) {
    if (step.operand_step) return before_steps_[*step.operand_step];
    return map_.dequantize(describer_.quantized(operand(id(), step.operand), id(), step.operand));
  }

  Value apply(const PostOp& step) {
    const Value t = map_.t();
    const auto binary = [&](Value other) {
      return step.order == fuseprim_operand_first ? map_.add(step.binary, other, t)
                                                  : map_.add(step.binary, t, other);
    };
    switch (step.kind) {
      case fuseprim_post_op_sum: return sum(step);
      case fuseprim_post_op_eltwise: return map_.add({Op::eltwise, {t}, step.eltwise});
      case fuseprim_post_op_eltwise_backward:
        return map_.add(fuseprim_binary_mul, t, map_.add({Op::derivative, {operand_of(step)}, step.eltwise}));
      case fuseprim_post_op_binary: return binary(operand_of(step));
      case fuseprim_post_op_binary_scalar: return binary(Value::constant(step.scalar));
      case fuseprim_post_op_select: return select(step);
      case fuseprim_post_op_round: return map_.add({.op = Op::round, .arguments = {t}, .type = step.type});
      case fuseprim_post_op_dropout: return dropout(step);
      case fuseprim_post_op_restore: return restore(step);
      case fuseprim_post_op_store: store(step.operand); break;
      case fuseprim_post_op_reduce: reduce(step.reduction, step.operand); break;
    }
    return t;
  }

  Value sum(const PostOp& step) {
    const MemoryDesc& dst = describer_.output();
    require(!is_before_, label(), "sum adds to dst, so it is only a post-op");
    require(!is_packed(), label(), "sum cannot read a packed dst");
    require(step.zero_point == 0 || is_integer(dst.type), label(), "sum has the zero point ", step.zero_point,
            ", but dst is ", dst.type);
    if (step.scalar == 0) return map_.t();
    Value old = map_.dequantize(describer_.quantized(describer_.readable(map_.dst(), dst.dims), id(), dst));
    if (step.zero_point != 0) old = map_.add(fuseprim_binary_sub, old, Value::constant(step.zero_point));
    return map_.add({.op = Op::add_scaled, .arguments = {map_.t(), old}, .scale = step.scalar});
  }

  Value restore(const PostOp& step) {
    if (step.origin == PostOp::Origin::step) return before_steps_[step.step];
    if (step.origin == PostOp::Origin::operand) return operand_of(step);
    if (step.origin == PostOp::Origin::scalar) return Value::constant(step.scalar);
    const Dims strides = step.operand.strides_over(map_.dims).value_or(Dims{});
    return map_.add({Op::index, {map_.load(index_view(strides, static_cast<int64_t>(step.scalar)))}});
  }

  Value select(const PostOp& step) {
    if (step.condition_step)
      return map_.add({Op::select, {before_steps_[*step.condition_step], map_.t(), operand_of(step)}});
    const int condition_id =
        is_before_ ? FUSEPRIM_ARG_PRE_OP_CONDITION(index()) : FUSEPRIM_ARG_POST_OP_CONDITION(index());
    require_condition_type(condition_id, step.condition);
    const Value condition = map_.load(operand(condition_id, step.condition));
    return map_.add({Op::select, {condition, map_.t(), operand_of(step)}});
  }

  Value dropout(const PostOp& step) {
    require(!is_packed(), label(), "dropout cannot go with a packed dst");
    const double p = step.scalar;
    const Node drawn = describer_.draw(map_, id(), step.seeding);
    if (p == 0) return map_.t();
    const Value scaled = map_.add(fuseprim_binary_mul, map_.t(), Value::constant(p == 1 ? 1 : 1 / (1 - p)));
    const Value keeps = map_.add(fuseprim_binary_ge, map_.add(drawn),
                                 Value::constant(std::ceil(std::ldexp(p, drawn.draw.bits))));
    return map_.add({Op::select, {keeps, scaled, Value::constant(0)}});
  }

  void store(const MemoryDesc& output) {
    require(!is_packed(), label(), "store cannot go with a packed dst");
    require(output.dims == map_.dims, ArgName{id()}, " ", output.dims, " and ", name_, " ", map_.dims,
            " must have the same dims");
    map_.store(map_.t(), describer_.observer(id(), output, /*is_elementwise=*/true));
  }

  void reduce(fuseprim_reduction_alg_t alg, const MemoryDesc& output) {
    require(!is_packed(), label(), "reduce cannot go with a packed dst");
    if (is_complex(output.type) && !row_of(alg).complex)
      fail(fuseprim_unimplemented, label(), alg, " does not take ", output.type, "; sum and mean do");
    const View view = describer_.observer(id(), output, /*is_elementwise=*/false);
    require(output.strides_over(map_.dims).has_value(), label(), "reduce's output ", output.dims,
            " does not broadcast to ", name_, " ", map_.dims);
    if (map_.dims.product() != 0) return map_.store(map_.t(), view, alg);
    if (output.elements() == 0) return;
    require(row_of(alg).of_none.has_value(), label(), alg, " of no values is undefined: ", name_, " is ",
            map_.dims);
    describer_.totals_of_nothing_.push_back(
        Map(output.dims, view).starting_from(row_of(alg).of_none.value_or(0)));
  }

  Describer& describer_;
  Map& map_;
  ArgName name_;
  bool is_before_;
  std::vector<Value> before_steps_;
};

std::optional<View> Describer::added_at_runtime(fuseprim_at_runtime_t which, int id, const Seeding& seeding) {
  if ((seeding.at_runtime & which) == 0) return std::nullopt;
  return declare(which == fuseprim_at_runtime_seed ? FUSEPRIM_ARG_SEED(id) : FUSEPRIM_ARG_OFFSET(id),
                 Role::parameter, MemoryDesc::dense({}, fuseprim_s64));
}

Node Describer::draw(Map& map, int id, const Seeding& seeding) {
  const auto added = [&](fuseprim_at_runtime_t which) {
    const std::optional<View> view = added_at_runtime(which, id, seeding);
    return view ? map.load(*view) : Value::constant(0);
  };
  const Dims strides = MemoryDesc::dense(map.dims, fuseprim_u8).strides_over(map.dims).value_or(Dims{});
  return {.op = Op::random,
          .arguments = {map.load(index_view(strides)), added(fuseprim_at_runtime_seed),
                        added(fuseprim_at_runtime_offset)},
          .draw = {seeding.seed, seeding.offset}};
}

std::optional<Map> Describer::apply_pre_ops(int id, const View& source, const Dims& dims) {
  took_pre_ops_ = true;
  if (attributes_.pre_ops.chain.empty()) return std::nullopt;
  std::vector<Argument>& arguments = description_.arguments;
  Argument& given = *std::ranges::find(arguments, id, &Argument::id);
  given.is_of_pre_ops = true;
  mark_elementwise({kFirstArgumentSlot + static_cast<int>(&given - arguments.data()), 0, given.desc.type,
                    given.desc.strides_over(dims).value_or(Dims{})});
  const size_t earlier = arguments.size();
  Map prologue(dims, index_view(source.strides));
  Chain(*this, prologue, {id}, /*is_before=*/true).apply(attributes_.pre_ops);
  for (Argument& argument : std::span(arguments).subspan(earlier)) argument.is_of_pre_ops = true;
  prologue.word = word();
  return prologue;
}

std::optional<Quantizer> Describer::apply_attributes(const std::function<bool(const Quantizer&)>& takes) {
  require(took_pre_ops_ || attributes_.pre_ops.chain.empty(),
          "only softmax, normalization, their gradients and reduction take pre-ops");
  apply_output_scales();
  Chain(*this, epilogue_, output_name(), /*is_before=*/false).apply(attributes_.post_ops);
  std::optional<Quantizer> quantizer = quantize_output(takes);
  epilogue_.word = word();

  const auto require_taken = [&](int wanted) {
    require(std::ranges::count(description_.arguments, wanted, &Argument::id) != 0, "the attributes ask for ",
            ArgName{wanted}, ", which this primitive does not take");
  };
  for (const auto& [tensor, given] : attributes_.quantization) {
    if (given.scales) require_taken(FUSEPRIM_ARG_SCALES(tensor));
    if (given.zero_points) require_taken(FUSEPRIM_ARG_ZERO_POINT(tensor));
  }
  return quantizer;
}

}  // namespace fuseprim::impl
