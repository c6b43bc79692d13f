#include "common/problems/cross_entropy.hpp"

#include <utility>

#include "common/problems/indexed.hpp"
#include "common/problems/rows.hpp"

namespace fuseprim::impl {
namespace {

// What the pass over the logits knows of each row, in the type of t.
struct Rows {
  View labels;   // -1 where one is ignored
  View weights;  // of those
};

// A gather checks the labels, also where it has no weights to take.
Rows add_labels(Plan& plan, const CrossEntropyProblem& problem, const Modes& modes) {
  const Domain domain = problem.epilogue.domain;
  const Dims dims = problem.dims_of_labels();
  const auto reserve = [&](DataType type) {
    return reserve_like(plan.scratchpad(), dims, type, problem.src);
  };
  const Rows rows{reserve(type_of(domain)), reserve(type_of(domain))};

  GatherProblem gather{{Map(dims, rows.weights, domain),
                        problem.labels,
                        {problem.is_backward ? fuseprim_cross_entropy_backward : fuseprim_cross_entropy,
                         FUSEPRIM_ARG_LABELS, 0, problem.classes() - 1}}};
  if (problem.ignored) {
    gather.indices = reserve(fuseprim_s64);
    Map map(dims, gather.indices, Domain::s64);
    const Value label = map.load(problem.labels);
    const Value counts =
        map.add(fuseprim_binary_ne, label, Value::constant(static_cast<double>(*problem.ignored)));
    map.t() = map.add({Op::select, {counts, label, Value::constant(0)}});
    map.store(map.add({Op::select, {counts, label, Value::constant(-1)}}), rows.labels);
    add_best(plan, MapProblem{.maps = {map}}, modes);
  } else {
    gather.map.store(gather.map.load(problem.labels), rows.labels);
  }
  gather.map.t() = problem.weights ? gather.map.load(*problem.weights) : Value::constant(1);

  // The classes become the loop's indexed axis.
  std::vector<Dims*> strides = gather.map.all_strides();
  strides.push_back(&gather.indices.strides);
  for (Dims* each : strides) each->insert(0, std::exchange((*each)[problem.axis], 0));
  gather.map.dims.insert(0, problem.classes());
  arrange_axes(gather);
  add_best(plan, gather, modes);
  return rows;
}

View add_total_weight(Plan& plan, const CrossEntropyProblem& problem, const View& weights,
                      const Modes& modes) {
  Dims dims = Dims::filled(problem.dims.size(), 1);
  const View total = plan.scratchpad().reserve(dims, type_of(problem.epilogue.domain));
  dims[problem.axis] = problem.classes();
  add_best(plan, total_of(fuseprim_reduction_sum, weights, Map(dims, total, problem.epilogue.domain)), modes);
  return total;
}

// Each class's share of the loss, and the gradient, from a map's result log(p).
struct Terms {
  Value loss;
  Value gradient;
};

Terms add_terms(Map& map, Plan& plan, const CrossEntropyProblem& problem, const Modes& modes) {
  const auto times = [&](Value x, Value y) { return map.add(fuseprim_binary_mul, x, y); };
  const auto if_else_0 = [&](Value condition, Value x) {
    return map.add({Op::select, {condition, x, Value::constant(0)}});
  };
  const Rows rows = add_labels(plan, problem, modes);
  Dims along = Dims::filled(map.dims.size(), 0);
  along[problem.axis] = problem.classes() > 1 ? 1 : 0;
  const Value label = map.load(rows.labels);
  const Value is_label =
      map.add(fuseprim_binary_eq, map.add({Op::index, {map.load(index_view(along))}}), label);
  const Value counts = map.add(fuseprim_binary_ge, label, Value::constant(0));
  const Value surprise = map.add({Op::eltwise, {Value{}}, {fuseprim_eltwise_neg}});
  const Value p = map.add({Op::eltwise, {Value{}}, {fuseprim_eltwise_exp}});

  // Without smoothing the other classes have no term, so their logits may be -inf.
  if (problem.smoothing == 0) {
    const auto weighted = [&](Value x) { return problem.weights ? times(x, map.load(rows.weights)) : x; };
    const Value less_one = map.add(fuseprim_binary_sub, p, Value::constant(1));
    return {if_else_0(is_label, weighted(surprise)), if_else_0(counts, weighted(map.add({Op::select, {is_label, less_one, p}})))};
  }
  // The target is `each` for every class, and `own` more for the label. Its sum is `all`.
  Value own = Value::constant(1 - problem.smoothing);
  Value each = Value::constant(problem.smoothing / static_cast<double>(problem.classes()));
  Value all = Value::constant(1);
  if (problem.weights) {
    own = times(own, map.load(rows.weights));
    all = map.add(fuseprim_binary_add, own,
                  times(each, map.load(add_total_weight(plan, problem, *problem.weights, modes))));
    each = times(each, map.load(*problem.weights));
  }
  const Value target = map.add({Op::select, {is_label, map.add(fuseprim_binary_add, own, each), each}});
  return {if_else_0(counts, times(target, surprise)),
          if_else_0(counts, map.add(fuseprim_binary_sub, problem.weights ? times(p, all) : p, target))};
}

std::optional<Declined> add_log_softmax(Plan& plan, const CrossEntropyProblem& problem, const Modes& modes) {
  const Map& ending = problem.epilogue;
  const bool ends_in_map = !problem.is_backward && !ending.is_bare();
  const std::optional<View> loss =
      problem.is_backward ? problem.loss
      : ends_in_map       ? reserve_like(plan.scratchpad(), ending.dims, type_of(ending.domain), ending.dst())
                          : ending.dst();
  Map map(problem.dims, index_view(problem.src.strides), ending.domain);
  const Terms terms = add_terms(map, plan, problem, modes);
  if (problem.is_backward) {
    map.absorb(ending, terms.gradient);
    map.drop_output(0);
  }
  if (loss) map.store(terms.loss, *loss, fuseprim_reduction_sum);
  map.prune();
  add_best(plan,
           SoftmaxProblem{{.operation = RowsOperation::log_softmax,
                           .value_axes = 1 << problem.axis,
                           .src = problem.src,
                           .epilogue = map}},
           modes);
  if (ends_in_map) add_best(plan, MapProblem{.maps = {ending.reading(loss.value_or(View{}))}}, modes);
  return std::nullopt;
}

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
  candidates.add<CrossEntropyProblem>({{.name = "log_softmax", .add = add_log_softmax, .reduces = true}});
}

}  // namespace fuseprim::impl
