#include "common/problems/cross_entropy.hpp"

#include <utility>

#include "common/problems/indexed.hpp"
#include "common/problems/rows.hpp"

namespace fuseprim::impl {
namespace {

Value times(Map& map, Value x, Value y) { return map.add(fuseprim_binary_mul, x, y); }
Value minus(Map& map, Value x, Value y) { return map.add(fuseprim_binary_sub, x, y); }
Value negated(Map& map, Value x) { return map.add({Op::eltwise, {x}, {fuseprim_eltwise_neg}}); }
Value if_else_0(Map& map, Value condition, Value x) {
  return map.add({Op::select, {condition, x, Value::constant(0)}});
}

class Passes {
 public:
  Passes(Plan& plan, const CrossEntropyProblem& problem, const Modes& modes)
      : plan_(plan), problem_(problem), modes_(modes), classes_(problem.labels), labels_(problem.labels) {}

  void add() {
    if (problem_.ignored) mark_ignored(*problem_.ignored);
    if (problem_.is_backward) return add_chain(problem_.loss);
    if (problem_.smoothing == 0) return add_loss_from_statistics();
    if (problem_.epilogue.is_bare()) return add_chain(problem_.epilogue.dst());
    const View loss = for_each_row(type_of(domain()));
    add_chain(loss);
    add_best(plan_, MapProblem{.maps = {problem_.epilogue.reading(loss)}}, modes_);
  }

 private:
  // A class's share of the loss, and its gradient.
  struct Terms {
    Value loss;
    Value gradient;
  };

  Domain domain() const { return problem_.epilogue.domain; }
  View for_each_row(DataType type) {
    return reserve_like(plan_.scratchpad(), problem_.dims_of_labels(), type, problem_.src);
  }
  Map over_logits() const { return {problem_.dims, index_view(problem_.src.strides), domain()}; }
  Value counts(Map& map) const { return map.add(fuseprim_binary_ge, map.load(labels_), Value::constant(0)); }

  void mark_ignored(int64_t ignored) {
    Map map(problem_.dims_of_labels(), classes_ = for_each_row(fuseprim_s64), Domain::s64);
    const Value label = map.load(problem_.labels);
    const Value differs = map.add(fuseprim_binary_ne, label, Value::constant(static_cast<double>(ignored)));
    map.t() = if_else_0(map, differs, label);
    map.store(map.add({Op::select, {differs, label, Value::constant(-1)}}),
              labels_ = for_each_row(type_of(domain())));
    add_best(plan_, MapProblem{.maps = {map}}, modes_);
  }

  // Runs a map over the rows, each at the class of its label. This checks the labels.
  void add_gather(Map map) {
    const auto kind = problem_.is_backward ? fuseprim_cross_entropy_backward : fuseprim_cross_entropy;
    GatherProblem gather{{std::move(map), classes_, {kind, FUSEPRIM_ARG_LABELS, 0, problem_.classes() - 1}}};
    std::vector<Dims*> strides = gather.map.all_strides();
    strides.push_back(&gather.indices.strides);
    for (Dims* each : strides) each->insert(0, std::exchange((*each)[problem_.axis], 0));
    gather.map.dims.insert(0, problem_.classes());
    arrange_axes(gather);
    add_best(plan_, gather, modes_);
  }

  void add_log_softmax(Map chain, const std::optional<View>& pivots = {},
                       const std::optional<View>& logarithms = {}) {
    add_best(plan_,
             SoftmaxProblem{{.operation = RowsOperation::log_softmax,
                             .value_axes = 1 << problem_.axis,
                             .src = problem_.src,
                             .mean = pivots,
                             .variance = logarithms,
                             .epilogue = std::move(chain)}},
             modes_);
  }

  void add_loss_from_statistics() {
    const View pivots = for_each_row(type_of(domain()));
    const View logarithms = for_each_row(type_of(domain()));
    add_log_softmax(over_logits(), pivots, logarithms);
    Map map(problem_.dims_of_labels(), problem_.epilogue.dst(), domain());
    const Value centered = minus(map, map.load(problem_.src), map.load(pivots));
    Value loss = minus(map, map.load(logarithms), centered);
    if (problem_.weights) loss = times(map, loss, map.load(*problem_.weights));
    map.absorb(problem_.epilogue, if_else_0(map, counts(map), loss));
    map.drop_output(0);
    add_gather(std::move(map));
  }

  View add_label_weights() {
    Map map(problem_.dims_of_labels(), for_each_row(type_of(domain())), domain());
    map.t() = problem_.weights ? map.load(*problem_.weights) : Value::constant(1);
    add_gather(map);
    return map.dst();
  }

  View add_total(const View& weights) {
    Dims dims = Dims::filled(problem_.dims.size(), 1);
    const View total = plan_.scratchpad().reserve(dims, type_of(domain()));
    dims[problem_.axis] = problem_.classes();
    add_best(plan_, total_of(fuseprim_reduction_sum, weights, Map(dims, total, domain())), modes_);
    return total;
  }

  // The map's result is log(p).
  Terms add_terms(Map& map) {
    const View label_weights = add_label_weights();
    const auto weighted = [&](Value x) {
      return problem_.weights ? times(map, x, map.load(label_weights)) : x;
    };
    Dims along = Dims::filled(map.dims.size(), 0);
    along[problem_.axis] = problem_.classes() > 1 ? 1 : 0;
    const Value position = map.add({Op::index, {map.load(index_view(along))}});
    const Value is_label = map.add(fuseprim_binary_eq, position, map.load(labels_));
    const Value is_counted = counts(map);
    const Value surprise = negated(map, {});
    Value p = map.add({Op::eltwise, {Value{}}, {fuseprim_eltwise_exp}});

    // Without smoothing the other classes have no term, so their logits may be -inf.
    if (problem_.smoothing == 0) {
      const Value gradient = map.add({Op::select, {is_label, minus(map, p, Value::constant(1)), p}});
      return {if_else_0(map, is_label, weighted(surprise)), if_else_0(map, is_counted, weighted(gradient))};
    }
    // The target is `each` for every class, and `own` more for the label.
    const Value own = weighted(Value::constant(1 - problem_.smoothing));
    Value each = Value::constant(problem_.smoothing / static_cast<double>(problem_.classes()));
    if (problem_.weights) {
      const Value shared = times(map, each, map.load(add_total(*problem_.weights)));
      p = times(map, p, map.add(fuseprim_binary_add, own, shared));
      each = times(map, each, map.load(*problem_.weights));
    }
    const Value target = map.add({Op::select, {is_label, map.add(fuseprim_binary_add, own, each), each}});
    return {if_else_0(map, is_counted, times(map, target, surprise)),
            if_else_0(map, is_counted, minus(map, p, target))};
  }

  void add_chain(const std::optional<View>& loss) {
    Map map = over_logits();
    const Terms terms = add_terms(map);
    if (problem_.is_backward) {
      map.absorb(problem_.epilogue, terms.gradient);
      map.drop_output(0);
    }
    if (loss) map.store(terms.loss, *loss, fuseprim_reduction_sum);
    map.prune();
    add_log_softmax(std::move(map));
  }

  Plan& plan_;
  const CrossEntropyProblem& problem_;
  const Modes& modes_;
  View classes_;  // the labels, with 0 for the ignored one
  View labels_;   // with -1 for it
};

}  // namespace

Summary summarize(const CrossEntropyProblem& problem) {
  Summary summary;
  write(summary.lines, "\n  ", problem.classes(), " classes along axis ", problem.axis, ", smoothing ",
        problem.smoothing);
  if (problem.ignored) write(summary.lines, ", ignoring ", *problem.ignored);
  write(summary.walk, "\n", problem.src.strides);
  return summary.add(problem.epilogue);
}

void add_cross_entropy_candidates(Candidates& candidates) {
  const auto add = [](Plan& plan, const CrossEntropyProblem& problem, const Modes& modes) {
    Passes(plan, problem, modes).add();
    return std::nullopt;
  };
  candidates.add<CrossEntropyProblem>({{.name = "log_softmax", .add = add, .reduces = true}});
}

}  // namespace fuseprim::impl
