#include "common/primitives/indexed.hpp"

#include <memory>

#include "harness/random_tests.hpp"
#include "reference/formula.hpp"
#include "reference/sum.hpp"

namespace fuseprim::test {
namespace {

// It stands for dst's old values, and is no argument.
constexpr int kOldDst = arg::src1;

int axis_of(const Indexing& how, const dims& table) {
  return how.axis < 0 ? how.axis + static_cast<int>(table.size()) : how.axis;
}

// The element of the table that a place in the selection names.
dims named_by(const Indexing& how, const dims& table, const Buffer& indices, const dims& place) {
  const int axis = axis_of(how, table);
  dims named = place;
  if (how.form == indexing::slices) {
    const auto first = place.begin() + axis;
    const int rank = indices.tensor().rank();
    named.erase(named.begin() + axis, named.begin() + axis + rank);
    named.insert(named.begin() + axis, static_cast<dim>(indices.at(dims(first, first + rank))));
  } else {
    named[axis] = static_cast<dim>(indices.at(place));
  }
  for (size_t each = 0; each < table.size(); ++each) named[each] = (named[each] + table[each]) % table[each];
  return named;
}

dim flat(const dims& index, const dims& sizes) {
  dim number = 0;
  for (size_t axis = 0; axis < sizes.size(); ++axis) number = number * sizes[axis] + index[axis];
  return number;
}

// For each element of the output, the updates that name it.
class Updates {
 public:
  Updates(const Inputs& inputs, const Indexing& how, int id, std::optional<dim> padding = {})
      : arithmetic_(inputs.arithmetic),
        table_(inputs.problem.output().sizes),
        is_complex_(is_complex(inputs.problem.tensors.at(id).type)),
        load_(inputs.operand(id)),
        selected_(selected_sizes(how, table_, inputs.buffer(arg::indices).tensor().sizes)),
        last_(product_of(table_), -1) {
    const int axis = axis_of(how, table_);
    for_each_index(selected_, [&](const dims& place) {
      const dims named = named_by(how, table_, inputs.buffer(arg::indices), place);
      dim& last = last_[flat(named, table_)];
      earlier_.push_back(last);
      if (!padding || (named[axis] - *padding) % table_[axis] != 0) last = std::ssize(earlier_) - 1;
    });
  }

  bool names(const dims& index) const { return last_[flat(index, table_)] >= 0; }
  Number last(const dims& index) const {
    return names(index) ? update(last_[flat(index, table_)]) : Number{Range::of(0)};
  }

  Number sum(const dims& index, std::vector<Number> terms = {}) const {
    for (dim each = last_[flat(index, table_)]; each >= 0; each = earlier_[each])
      terms.push_back(update(each));
    return {sum_of(terms, &Number::real), is_complex_ ? sum_of(terms, &Number::imaginary) : Range::of(0),
            is_complex_};
  }

 private:
  Number update(dim number) const {
    dims place = selected_;
    for (auto axis = std::ssize(place) - 1; axis >= 0; number /= selected_[axis--])
      place[axis] = number % selected_[axis];
    return load_(place);
  }

  Range sum_of(const std::vector<Number>& terms, Range Number::* part) const {
    Range total = Range::of(0);
    if (arithmetic_.wraps()) {
      for (const Number& term : terms) total = arithmetic_.add(total, term.*part);
      return total;
    }
    Sum lowest;
    Sum highest;
    for (const Number& term : terms) {
      const Range& range = term.*part;
      if (range.nan && range.has_numbers()) return Range::anything();
      lowest.add(range.nan ? kNaN : range.lo);
      highest.add(range.nan ? kNaN : range.hi);
    }
    total = lowest.total(arithmetic_);
    total.include(highest.total(arithmetic_));
    return total;
  }

  const Arithmetic& arithmetic_;
  dims table_;
  bool is_complex_;
  Reference load_;
  dims selected_;
  dims last_;     // for each element of the output
  dims earlier_;  // for each update, the one before it with the same target
};

auto drawing_indices(const Indexing& how, const dims& table) {
  return [spread = how.spread, size = table[axis_of(how, table)]](const Problem&, Buffers& buffers) {
    Buffer& indices = buffers.at(arg::indices);
    if (!indices.tensor().values.empty() || size == 0) return;
    Random random(size);
    const dim frequent = random.between(0, size - 1);
    indices.generate([&] {
      dim index = random.between(0, size - 1);
      if (spread == Spread::skewed) index = random.spread(1, size) - 1;
      if (spread == Spread::one_value || (spread == Spread::skewed && random.chance(0.3))) index = frequent;
      return random.chance(0.3) ? index - size : index;
    });
  };
}

bool is_plain(const Problem& problem) {
  return problem.post_ops.empty() && problem.output_scales_mask == kNoMask &&
         !problem.output().has_scales() && problem.tensors.at(arg::src).type == problem.output().type;
}

Reference after_scatter(const Inputs& inputs, scatter_alg alg, const Indexing& how, int id,
                        const Reference& formula) {
  if (const PostOp* step = inputs.problem.store_to(id);
      step != nullptr && step->kind == post_op_kind::reduce) {
    const Real far = inputs.arithmetic.wraps() ? 0x1p63L : kInfinity;
    const Real neutral = step->reduction == reduction_alg::min   ? far - 1
                         : step->reduction == reduction_alg::max ? -far
                                                                 : step->reduction == reduction_alg::product;
    return [=, updates = std::make_shared<const Updates>(inputs, how, arg::src)](const dims& index) {
      return updates->names(index) ? formula(index) : Number{Range::of(neutral)};
    };
  }
  const bool adds = alg == scatter_alg::add && id == arg::dst;
  return [=, &inputs, &before = inputs.buffer(id), old = adds ? inputs.operand(kOldDst) : Reference(),
          updates = std::make_shared<const Updates>(inputs, how, arg::src)](const dims& index) {
    const bool complex = before.parts() == 2;
    if (!updates->names(index))
      return Number{Range::of(before.at(index)), Range::of(complex ? before.at(index, 1) : 0), complex, true};
    if (!adds) return formula(index);
    // Without attributes, the old value is one more term of the sum.
    if (is_plain(inputs.problem)) return updates->sum(index, {old(index)});
    return inputs.arithmetic.binary(binary_alg::add, formula(index), old(index));
  };
}

}  // namespace

dims selected_sizes(const Indexing& how, const dims& table, const dims& indices) {
  const int axis = axis_of(how, table);
  dims sizes = table;
  if (how.form == indexing::slices) {
    sizes.insert(sizes.erase(sizes.begin() + axis), indices.begin(), indices.end());
    return sizes;
  }
  sizes[axis] = 1;
  for (size_t each = 0; each < sizes.size(); ++each)
    sizes[each] = sizes[each] == 1 ? indices[each] : sizes[each];
  return sizes;
}

Problem gather_problem(const Indexing& how, const Tensor& src, const Tensor& indices, const Tensor& dst) {
  const auto describe = [=](const engine& on, const Problem& problem, const primitive_attr& attr) {
    return primitive_desc::gather(on, how.form, how.axis, problem.desc(arg::src), problem.desc(arg::indices),
                                  problem.desc(arg::dst), attr);
  };
  const auto reference = [how, table = src.sizes](const Inputs& inputs) -> Reference {
    return [=, &given = inputs.buffer(arg::indices), load = inputs.operand(arg::src)](const dims& place) {
      return load(named_by(how, table, given, place));
    };
  };
  return {{.describe = describe, .reference = reference, .adjust_inputs = drawing_indices(how, src.sizes)},
          {{arg::src, src}, {arg::indices, indices}, {arg::dst, dst}}};
}

Problem gather_gradient_problem(const Indexing& how, const Tensor& indices, Tensor diff_dst,
                                const Tensor& diff_src, std::optional<dim> padding_index) {
  diff_dst.combined = std::max<dim>(product_of(indices.sizes) / 4, 2);
  const auto describe = [=](const engine& on, const Problem& problem, const primitive_attr& attr) {
    const gather_params params{.padding_index = padding_index.value_or(0),
                               .has_padding_index = padding_index.has_value()};
    return primitive_desc::gather_backward(on, how.form, how.axis, params, problem.desc(arg::indices),
                                           problem.desc(arg::diff_dst), problem.desc(arg::diff_src), attr);
  };
  const auto reference = [=](const Inputs& inputs) -> Reference {
    return [updates = std::make_shared<const Updates>(inputs, how, arg::diff_dst, padding_index)](
               const dims& index) { return updates->sum(index); };
  };
  return {
      {.describe = describe, .reference = reference, .adjust_inputs = drawing_indices(how, diff_src.sizes)},
      {{arg::indices, indices}, {arg::diff_dst, diff_dst}, {arg::diff_src, diff_src}},
      arg::diff_src};
}

Problem scatter_problem(scatter_alg alg, const Indexing& how, Tensor src, const Tensor& indices,
                        const Tensor& dst) {
  const auto describe = [=](const engine& on, const Problem& problem, const primitive_attr& attr) {
    return primitive_desc::scatter(on, alg, how.form, how.axis, problem.desc(arg::src),
                                   problem.desc(arg::indices), problem.desc(arg::dst), attr);
  };
  const auto reference = [=](const Inputs& inputs) -> Reference {
    return [alg, updates = std::make_shared<const Updates>(inputs, how, arg::src)](const dims& index) {
      return alg == scatter_alg::add ? updates->sum(index) : updates->last(index);
    };
  };
  const auto in_place = [=](const Inputs& inputs, int id, const Reference& formula) {
    return after_scatter(inputs, alg, how, id, formula);
  };
  Problem problem{{.describe = describe,
                   .reference = reference,
                   .adjust_inputs = drawing_indices(how, dst.sizes),
                   .in_place = in_place},
                  {{arg::src, src}, {arg::indices, indices}, {arg::dst, dst}}};
  if (alg == scatter_alg::add) {
    problem.tensors[arg::src].combined = std::max<dim>(product_of(indices.sizes) / 4, 2);
    problem.tensors[kOldDst] = {
        .sizes = dst.sizes, .type = dst.type, .strides = dst.strides, .is_output = true};
  }
  return problem;
}

namespace {

struct Shapes {
  Indexing how;
  dims table;
  Tensor indices;
  dims selected;

  explicit Shapes(Generator& draw) : selected(draw.shape(1)) {
    const auto rank = static_cast<int>(selected.size());
    const auto axis = static_cast<int>(draw.between(0, rank - 1));
    how = {draw.pick({indexing::slices, indexing::elements}), axis,
           draw.pick({Spread::even, Spread::even, Spread::skewed, Spread::skewed, Spread::one_value})};
    table = selected;
    dims sizes = selected;
    if (how.form == indexing::slices) {
      const dim count =
          rank < FUSEPRIM_MAX_NDIMS && draw.chance(0.1) ? 0 : draw.between(1, std::min(rank - axis, 3));
      sizes.assign(selected.begin() + axis, selected.begin() + axis + count);
      table.insert(table.erase(table.begin() + axis, table.begin() + axis + count), 1);
    } else {
      table[axis] = 1;
      for (int other = 0; other < rank; ++other) {
        if (other != axis && draw.chance(0.3)) (draw.chance(0.7) ? sizes : table)[other] = 1;
      }
    }
    table[axis] = draw.spread(1, std::max<dim>(2 * draw.budget() / std::max<dim>(product_of(table), 1), 3));
    if (draw.chance(0.3)) how.axis -= static_cast<int>(table.size());
    indices = draw.input(sizes, draw.pick({s64, s32}));
  }
};

// Many calls in practice have no attribute, and some paths take only those.
Problem maybe_with_attributes(Generator& draw, Problem problem, data_type type) {
  return problem.output().type == type && draw.chance(0.4)
             ? draw.with_modes(std::move(problem))
             : draw.with_attributes(std::move(problem), is_complex(type));
}

Problem random_gather(Generator& draw) {
  const Shapes shapes(draw);
  const Tensor src = draw.quantized(draw.input(shapes.table, draw.type()));
  return maybe_with_attributes(
      draw, gather_problem(shapes.how, src, shapes.indices, draw.output(shapes.selected)), src.type);
}

Problem random_gradient(Generator& draw) {
  const Shapes shapes(draw);
  const Tensor diff_dst = draw.input(shapes.selected, draw.type());
  const dim size = shapes.table[axis_of(shapes.how, shapes.table)];
  std::optional<dim> padding;
  if (draw.chance(0.4)) padding = draw.chance(0.5) ? 0 : draw.between(-size, size - 1);
  return maybe_with_attributes(
      draw, gather_gradient_problem(shapes.how, shapes.indices, diff_dst, draw.output(shapes.table), padding),
      diff_dst.type);
}

Problem random_scatter(Generator& draw) {
  const Shapes shapes(draw);
  const scatter_alg alg = draw.pick({scatter_alg::assign, scatter_alg::add});
  const dims sizes = draw.chance(0.3) ? draw.broadcast_from(shapes.selected) : shapes.selected;
  const Tensor src = draw.quantized(draw.input(sizes, draw.type()));
  Problem problem = maybe_with_attributes(
      draw, scatter_problem(alg, shapes.how, src, shapes.indices, draw.output(shapes.table)), src.type);
  if (Tensor& dst = problem.output(); alg == scatter_alg::add && dst.has_zero_points()) {
    dst.has_zero_point = false;
    dst.quantization.reset();
  }
  return problem;
}

const bool kRegistered =
    add_random_tests({{"gather", primitive_kind::gather, random_gather, 1},
                      {"gather_backward", primitive_kind::gather_backward, random_gradient, 1},
                      {"scatter", primitive_kind::scatter, random_scatter, 2}});

}  // namespace
}  // namespace fuseprim::test
