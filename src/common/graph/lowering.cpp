#include "common/graph/lowering.hpp"

#include "common/graph/rounding.hpp"

namespace fuseprim::impl::graph {
namespace {

using Kind = Term::Kind;
using Origin = PostOp::Origin;

// Writes a formula as steps on t. Where the formula is a chain anyway, they are those that a caller would
// write.
class ChainWriter {
 public:
  ChainWriter(Tensors& tensors, Stage& stage, const Formula& formula, bool is_before)
      : tensors_(tensors),
        stage_(stage),
        terms_(formula.terms),
        is_before_(is_before),
        chain_((is_before ? stage.node.attributes.pre_ops : stage.node.attributes.post_ops).chain),
        made_before_(terms_.size(), Term::kNone) {}

  // t starts as the term `first`, if any, and ends as `last`. The store `omitted` is left to the primitive.
  void write(int first, int last, int omitted) {
    if (first != Term::kNone) hold(first);
    for (int index = 0; index < std::ssize(terms_); ++index) {
      if (terms_[index].computes()) compute(index);
      if (terms_[index].writes() && index != omitted) store(terms_[index]);
    }
    bring(last);
  }

 private:
  int next() const { return static_cast<int>(chain_.size()); }
  int id() const { return is_before_ ? FUSEPRIM_ARG_PRE_OP(next()) : FUSEPRIM_ARG_POST_OP(next()); }
  bool is_in_memory(int index) const {
    return terms_[index].kind == Kind::load && tensors_.home(terms_[index].tensor) != Home::coordinates;
  }

  void hold(int index) {
    t_ = index;
    made_before_[index] = next();
  }

  // Along an axis where it repeats its elements, a chain's tensor has the size 1.
  void bind(int argument, TensorId tensor, bool writes, bool keeps_dims = false) {
    Placement placement = tensors_.place(tensor);
    for (int axis = 0; axis < placement.dims.size() && !keeps_dims; ++axis) {
      if (placement.strides[axis] == 0) placement.dims[axis] = 1;
    }
    stage_.arguments.push_back({placement, argument, !writes, writes});
  }

  void set_scalar(PostOp& step, const Term& constant) {
    step.scalar = constant.number;
    if (constant.size != 0) stage_.scalars.emplace_back(id(), constant.size);
  }

  void bring(int index) {
    if (t_ == index) return;
    const Term& term = terms_[index];
    PostOp step{.kind = fuseprim_post_op_restore, .step = made_before_[index]};
    if (step.step == Term::kNone && term.kind == Kind::constant) {
      step.origin = Origin::scalar;
      set_scalar(step, term);
    } else if (step.step == Term::kNone) {
      step.origin = is_in_memory(index) ? Origin::operand : Origin::coordinates;
      bind(id(), term.tensor, /*writes=*/false);
      if (!is_in_memory(index)) count_from_offset(stage_.arguments.back());
    }
    chain_.push_back(step);
    hold(index);
  }

  void count_from_offset(Placement& coordinates) {
    const Size first =
        tensors_.sizes.apply(fuseprim_binary_floor_div, coordinates.offset, bits_of(coordinates.type));
    stage_.scalars.emplace_back(id(), first);
  }

  // A tensor that several terms read is one argument, and a value that t once held.
  int earlier(int index) {
    if (made_before_[index] == Term::kNone) bring(index);
    return made_before_[index];
  }
  bool is_operand(int index) const {
    const auto reads = [&](const Term& term) {
      return (term.x == index) + (term.y == index) + (term.z == index);
    };
    int readers = 0;
    for (const Term& term : terms_) readers += reads(term);
    return is_in_memory(index) && made_before_[index] == Term::kNone && readers == 1;
  }

  // Makes t the term `from`, and gives the step the term `operand`.
  void prepare(PostOp& step, int from, int operand) {
    if (step.kind == fuseprim_post_op_binary && terms_[operand].kind == Kind::constant) {
      bring(from);
      step.kind = fuseprim_post_op_binary_scalar;
      return set_scalar(step, terms_[operand]);
    }
    if (!is_operand(operand)) step.operand_step = earlier(operand);
    bring(from);
    if (!step.operand_step) bind(id(), terms_[operand].tensor, /*writes=*/false);
  }

  // A condition is an 8-bit tensor or a comparison.
  int condition(int index) {
    if (is_in_memory(index) || terms_[index].compares()) return earlier(index);
    bring(index);
    chain_.push_back({.kind = fuseprim_post_op_binary_scalar, .binary = fuseprim_binary_ne});
    t_ = Term::kNone;
    return next();
  }

  void compute(int index) {
    const Term& term = terms_[index];
    PostOp step{.eltwise = term.eltwise,
                .binary = term.binary,
                .scalar = term.number,
                .type = term.type,
                .seeding = term.seeding};
    if (term.kind == Kind::binary) {
      step.kind = fuseprim_post_op_binary;
      const bool is_reversed = t_ != term.x && (t_ == term.y || terms_[term.x].kind == Kind::constant);
      // Chains that differ only in the order of a sum then share their kernels.
      const bool commutes = term.is(fuseprim_binary_add) || term.is(fuseprim_binary_mul);
      step.order = is_reversed && !commutes ? fuseprim_operand_first : fuseprim_operand_second;
      prepare(step, is_reversed ? term.y : term.x, is_reversed ? term.x : term.y);
    } else if (term.kind == Kind::gradient || term.kind == Kind::select) {
      step.kind = term.kind == Kind::select ? fuseprim_post_op_select : fuseprim_post_op_eltwise_backward;
      if (term.kind == Kind::select) step.condition_step = condition(term.z);
      prepare(step, term.x, term.y);
    } else {
      step.kind = term.kind == Kind::eltwise ? fuseprim_post_op_eltwise
                  : term.kind == Kind::round ? fuseprim_post_op_round
                                             : fuseprim_post_op_dropout;
      bring(term.x);
      if (term.seed != kNoTensor) bind(FUSEPRIM_ARG_SEED(id()), term.seed, /*writes=*/false);
      if (term.offset != kNoTensor) bind(FUSEPRIM_ARG_OFFSET(id()), term.offset, /*writes=*/false);
    }
    chain_.push_back(step);
    hold(index);
  }

  void store(const Term& term) {
    bring(term.x);
    bind(id(), term.tensor, /*writes=*/true, /*keeps_dims=*/term.kind == Kind::store);
    chain_.push_back({.kind = term.kind == Kind::store ? fuseprim_post_op_store : fuseprim_post_op_reduce,
                      .reduction = term.reduction});
  }

  Tensors& tensors_;
  Stage& stage_;
  const std::vector<Term>& terms_;
  bool is_before_;
  std::vector<PostOp>& chain_;
  std::vector<int> made_before_;  // for each term, a step before which t held it
  int t_ = Term::kNone;
};

int find_term(const Formula& formula, const std::function<bool(const Term&)>& holds) {
  const auto found = std::ranges::find_if(formula.terms, holds);
  return found == formula.terms.end() ? Term::kNone : static_cast<int>(found - formula.terms.begin());
}

void bind(Tensors& tensors, Stage& stage, const Binding& binding) {
  stage.arguments.push_back({tensors.place(binding.tensor), binding.id, binding.reads, binding.writes});
}

// The primitive's own source is the largest tensor that the formula loads.
void lower_before(Tensors& tensors, Stage& stage, const Formula& formula, int source_id) {
  const auto bytes_loaded = [&](const Term& term) {
    return term.kind == Kind::load ? tensors.bytes(term.tensor) : 0;
  };
  const auto largest = std::ranges::max_element(formula.terms, {}, [&](const Term& term) {
    return std::pair(bytes_loaded(term),
                     term.kind == Kind::load && tensors.home(term.tensor) != Home::coordinates);
  });
  bind(tensors, stage, {{largest->tensor, true, false}, source_id});
  const int last =
      formula.terms[find_term(formula, [](const Term& term) { return term.kind == Kind::source; })].x;
  ChainWriter(tensors, stage, formula, /*is_before=*/true)
      .write(static_cast<int>(largest - formula.terms.begin()), last, Term::kNone);
}

void lower_after(Tensors& tensors, Stage& stage, const Formula& formula, int output_id) {
  const int main = main_store(formula, tensors);
  bind(tensors, stage, {{formula.terms[main].tensor, false, true}, output_id});
  ChainWriter(tensors, stage, formula, /*is_before=*/false)
      .write(find_term(formula, [](const Term& term) { return term.kind == Kind::result; }),
             formula.terms[main].x, main);
}

// A map is a fill whose chain starts afresh.
const Call& call_of_maps() {
  static const auto* const call = [] {
    RecordedCall fill{{fuseprim_fill, FUSEPRIM_ARG_DST}};
    call_of<fuseprim_fill_primitive_desc_create>(0.0, const_fuseprim_memory_desc_t{})(fill);
    return new Call(fill);
  }();
  return *call;
}

}  // namespace

Stage lower(Graph& graph, const Node& given) {
  Tensors& tensors = graph.tensors;
  Stage stage{.node = given, .is_map = given.is_map()};
  Node& node = stage.node;
  drop_needless_roundings(node, tensors);
  if (stage.is_map) node.ids = {FUSEPRIM_ARG_DST};
  const Call& call = node.call ? *node.call : node.call.emplace(call_of_maps());
  for (const Binding& binding : std::exchange(node.bindings, {})) bind(tensors, stage, binding);
  if (!node.before.empty())
    lower_before(tensors, stage, std::exchange(node.before, {}), source_id_of(call.kind));
  if (!node.after.empty()) lower_after(tensors, stage, std::exchange(node.after, {}), call.output_id);
  return stage;
}

}  // namespace fuseprim::impl::graph
