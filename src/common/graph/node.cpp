#include "common/graph/node.hpp"

#include <set>

namespace fuseprim::impl::graph {
namespace {

void add_quantization(std::string& key, int id, const Quantization& given) {
  add_key(key, id, given.groups, given.scales.mask, given.scales.desc.has_value(), given.zero_points.mask,
          given.zero_points.desc.has_value());
}

void add_chain(std::string& key, const fuseprim_post_ops& steps) {
  add_key(key, steps.chain.size());
  for (const PostOp& step : steps.chain) {
    add_key(key, step.kind, step.eltwise.alg, step.eltwise.alpha, step.eltwise.beta, step.eltwise.source,
            step.binary, step.order, step.scalar, step.zero_point, step.type, step.reduction,
            step.seeding.seed, step.seeding.offset, step.seeding.at_runtime, step.step, step.origin,
            step.operand_step.value_or(-1), step.condition_step.value_or(-1));
  }
}

}  // namespace

TensorId Node::tensor(int id) const {
  const auto found = std::ranges::find(bindings, id, &Binding::id);
  return found == bindings.end() ? kNoTensor : found->tensor;
}

void Node::bind(int id, TensorId given, bool writes) {
  const auto found = std::ranges::find(bindings, id, &Binding::id);
  (found == bindings.end() ? bindings.emplace_back() : *found) = {{given, !writes, writes}, id};
}

void Node::unbind(int id) {
  std::erase_if(bindings, [&](const Binding& binding) { return binding.id == id; });
}

TensorId Node::plain_result() const {
  if (!call) return kNoTensor;
  if (after.empty()) return tensor(call->output_id);
  return after.terms.size() == 2 && after.terms[1].kind == Term::Kind::store ? after.terms[1].tensor
                                                                             : kNoTensor;
}

bool Node::has_plain_attributes() const {
  const auto is_given = [](const auto& entry) { return entry.second.scales || entry.second.zero_points; };
  return !attributes.has_output_scales() && std::ranges::none_of(attributes.quantization, is_given) &&
         !attributes.computed_quantization.scales && attributes.pre_ops.chain.empty() &&
         attributes.post_ops.chain.empty();
}

bool Node::quantizes_only_weights() const {
  Node rest{.attributes = attributes};
  for (const int id : {FUSEPRIM_ARG_WEIGHTS, FUSEPRIM_ARG_UP_WEIGHTS}) rest.attributes.quantization.erase(id);
  return rest.has_plain_attributes();
}

std::vector<Access> Node::accesses() const {
  std::vector<Access> all(bindings.begin(), bindings.end());
  for (const Formula* formula : {&before, &after}) {
    for (const Term& term : formula->terms) {
      for (const TensorId each : {term.tensor, term.seed, term.offset}) {
        if (each != kNoTensor) all.push_back({each, !term.writes(), term.writes()});
      }
    }
  }
  return all;
}

std::string Node::name() const {
  Text out;
  std::set<std::string_view> seen;
  for (const std::string& each : names) {
    if (seen.insert(each).second) write(out, out.chars.empty() ? "" : ", ", each);
  }
  return std::move(out.chars);
}

void Node::add_key(std::string& key) const {
  using graph::add_key;
  add_key(key, ids, arithmetic, call ? call->make : nullptr);
  if (call) {
    for (const Call::Parameter& parameter : call->parameters)
      std::visit([&](const auto& value) { add_key(key, value); }, parameter);
  }
  add_key(key, attributes.output_scales, attributes.runtime_output_scales, attributes.output_scales_mask,
          attributes.modes.math, attributes.modes.nan, attributes.implementation,
          attributes.quantization.size());
  for (const auto& [id, given] : attributes.quantization) add_quantization(key, id, given);
  add_quantization(key, 0, attributes.computed_quantization);
  add_chain(key, attributes.pre_ops);
  add_chain(key, attributes.post_ops);
  add_key(key, bindings.size());
  for (const Binding& binding : bindings) add_key(key, binding.id);
  for (const Formula* formula : {&before, &after}) {
    add_key(key, formula->terms.size());
    for (const Term& term : formula->terms) term.add_key(key);
  }
}

int source_id_of(fuseprim_primitive_kind_t kind) {
  switch (kind) {
    case fuseprim_softmax:
    case fuseprim_normalization:
    case fuseprim_reduction: return FUSEPRIM_ARG_SRC;
    case fuseprim_softmax_backward:
    case fuseprim_normalization_backward: return FUSEPRIM_ARG_DIFF_DST;
    default: return 0;
  }
}

Node copy_node(const Tensors& tensors, TensorId from, TensorId to) {
  Node node{.after = {tensors.dims(to)}};
  const int loaded = node.after.add({.kind = Term::Kind::load, .tensor = from});
  node.after.add({.kind = Term::Kind::store, .x = loaded, .tensor = to});
  const DataType type = tensors.type(to);
  if (is_narrow(type) || is_complex(type)) return node;
  node.arithmetic = is_double(type)      ? Arithmetic::f64
                    : is_float(type)     ? Arithmetic::f32
                    : bits_of(type) == 8 ? Arithmetic::small_integers
                                         : Arithmetic::integers;
  return node;
}

}  // namespace fuseprim::impl::graph
