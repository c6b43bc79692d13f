// The formula of docs/reference/attributes.md, evaluated over ranges.
#pragma once

#include "reference/buffer.hpp"
#include "reference/discrete.hpp"

namespace fuseprim::test {

// A problem's inputs, as the formula reads them. The problem and the buffers must outlive it, and it the
// references that it returns.
class Inputs {
 public:
  Inputs(const Problem& problem, const Buffers& buffers)
      : problem(problem), arithmetic(problem.type_of_t(), word_type(problem)), buffers_(buffers) {}

  const Buffer& buffer(int id) const;
  // 0 if the tensor has none.
  Real zero_point(int id) const;
  // The scale at an index that the tensor broadcasts to; 1 if it has none.
  std::function<Range(const dims&)> scales(int id) const;
  // (x - zero_point) * scale, at an index that the tensor broadcasts to.
  Reference operand(int id) const;
  // condition ? t : otherwise.
  std::function<Number(const Number& t, const dims&)> selection(int condition_id, int otherwise_id) const;
  // The same as `operand`, but after any pre-ops.
  Reference source(int id) const;
  // The generator's word for an element of a tensor with these sizes. `id` names its run-time arguments.
  std::function<uint32_t(const dims&)> random_words(int id, Seeding seeding, const dims& sizes,
                                                    uint64_t first = 0) const;
  // The formula, up to the rounding into the main output, or that of a store or a reduce.
  Reference result(int id) const;

  const Problem& problem;
  const Arithmetic arithmetic;

 private:
  using Step = std::function<Number(const Number& t, const dims&)>;
  Step output_scales() const;
  Step step_of(const PostOp& step, int id, const dims& sizes) const;
  // t after a chain's first `count` steps.
  Reference after(bool is_before, int count) const;

  const Buffers& buffers_;
};

}  // namespace fuseprim::test
