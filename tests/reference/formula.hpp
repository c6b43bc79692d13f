// The formula of docs/reference/attributes.md, evaluated over ranges.
#pragma once

#include "reference/buffer.hpp"
#include "reference/discrete.hpp"

namespace fuseprim::test {

// An element's (q - zero point) * scale, unrounded, and the (|q| + |zero point|) * |scale| that bounds a
// product's error.
struct Dequantized {
  Real value;
  Real magnitude;
};

// A problem's inputs, as the formula reads them. The problem and the buffers must outlive it, and it the
// references that it returns.
class Inputs {
 public:
  Inputs(const Problem& problem, const Buffers& buffers)
      : problem(problem), arithmetic(problem.type_of_t(), word_type(problem)), buffers_(buffers) {}

  const Buffer& buffer(int id) const;
  // Of a tensor that has only one; 0 if it has none.
  Real zero_point(int id) const;
  // These take an index that the tensor broadcasts to. The first two give 0 and 1 if it has none.
  std::function<Real(const dims&)> zero_points(int id) const;
  std::function<Range(const dims&)> scales(int id) const;
  std::function<Dequantized(const dims&)> dequantized(int id) const;
  // (x - zero_point) * scale, at an index that the tensor broadcasts to.
  Reference operand(int id) const;
  // condition ? t : otherwise.
  std::function<Number(const Number& t, const dims&)> selection(int condition_id, int otherwise_id) const;
  // The same as `operand`, but after any pre-ops.
  Reference source(int id) const;
  // The generator's word for an element of a tensor with these sizes. `id` names its run-time arguments.
  std::function<uint32_t(const dims&)> random_words(int id, Seeding seeding, const dims& sizes,
                                                    uint64_t first = 0) const;
  // The formula, up to the rounding into the main output, or that of a store or a reduce. If the main
  // output's quantization is computed, the buffers must hold the scales for `id` to be its zero points, and
  // both for `id` to be itself.
  Reference result(int id) const;

  const Problem& problem;
  const Arithmetic arithmetic;

 private:
  using Step = std::function<Number(const Number& t, const dims&)>;
  // The scales or the zero points of the tensor `id`.
  std::function<Real(const dims&)> parameter(int id, int parameter_id, int mask) const;
  Step output_scales() const;
  Step step_of(const PostOp& step, int id, const dims& sizes) const;
  // t after a chain's first `count` steps.
  Reference after(bool is_before, int count) const;

  const Buffers& buffers_;
};

}  // namespace fuseprim::test
