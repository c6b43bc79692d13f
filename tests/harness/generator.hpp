#pragma once

#include "harness/random.hpp"
#include "reference/problem.hpp"

namespace fuseprim::test {

enum class Style : uint8_t {
  wild,    // small, with any rank, types, strides, alignment and chain
  tidy,    // dense, aligned and evenly divisible, with the attributes that vendors fuse
  large,   // mostly tidy, and big enough to cross tiles, threads, blocks and splits
  narrow,  // wild, with narrow types, groups and computed quantization too
};

// Draws the parts of one random problem. The choices that go together, such as a family of types, are made
// once.
class Generator : public Random {
 public:
  Generator(uint64_t seed, Style style);

  Style style() const { return style_; }
  bool is_wild() const { return style_ == Style::wild || style_ == Style::narrow; }
  bool prefers_integers() const { return palette_ == Palette::integers; }
  // The most elements that a tensor of this problem should have.
  dim budget() const { return budget_; }

  dims shape(int min_rank = 0);
  // Where the reference is slow. The largest still take several threads and blocks.
  dims smaller_shape(int min_rank = 0);
  // One size of at most `limit`, which is 0 now and then in the wild style.
  dim size(dim limit);
  // Sizes that broadcast to `sizes`.
  dims broadcast_from(const dims& sizes);
  // Sizes for `count` tensors, which broadcast together to exactly `sizes`.
  std::vector<dims> broadcast_together(const dims& sizes, int count);
  int mask(int rank);

  data_type real_type();
  data_type type();
  data_type condition_type() { return pick({boolean, boolean, s8, u8}); }

  Tensor input(const dims& sizes, data_type type);
  Tensor output(const dims& sizes, data_type type);
  Tensor output(const dims& sizes) { return output(sizes, type()); }
  // An elementwise input, which may be the very same view as dst.
  Tensor operand(const dims& sizes, const Tensor& dst, bool may_be_complex);
  // May add scales, under a mask within `allowed_mask`, and a zero point.
  Tensor quantized(Tensor tensor, int allowed_mask = ~0);
  // Groups for a tensor of these sizes, which need not divide them.
  dims groups(const dims& sizes);
  // Scales of any type and layout for these groups, zero points, or both.
  Quantization quantization(const Tensor& tensor, const dims& groups);
  // Adds those, for any groups.
  Tensor grouped(const Tensor& tensor) {
    return with_quantization(tensor, quantization(tensor, groups(tensor.sizes)));
  }

  Function function(bool complex = false);
  Function gradient();
  binary_alg binary(bool complex = false);
  double scalar();

  Seeding seeding(Problem& problem, int id);

  // May add a chain on one of the tensors. Its steps are exact, so that a reference knows what it starts
  // from.
  Problem with_pre_ops(Problem problem, int source_id);
  // Adds scales, a chain, a zero point and modes. `complex` tells whether the operation gives a complex t.
  Problem with_attributes(Problem problem, bool complex) {
    return with_map_attributes(std::move(problem), complex, /*in_place=*/false);
  }
  // The same, where `in_place` tells whether stores may overwrite the sources.
  Problem with_map_attributes(Problem problem, bool complex, bool in_place = true);
  Problem with_modes(Problem problem);

 private:
  enum class Palette : uint8_t { uniform, integers, mixed, complex };

  dims strides(const dims& sizes);
  int shift();
  data_type any_type();
  // Now and then, in the style `narrow`, a narrow type of the same kind.
  data_type narrowed(data_type type);
  data_type type_for_t(bool complex);
  void quantize_output(Problem& problem);
  void add_output_scales(Problem& problem);
  void add_dropout(Problem& problem);
  void add_further_output(Problem& problem, const dims& sizes, bool complex);
  void add_chain(Problem& problem, bool complex);
  // Lets stores overwrite some of the inputs that `may_share`.
  void share_memory(Problem& problem, const std::function<bool(int store, int input)>& may_share);
  // Both return whether t is complex afterwards.
  bool add_post_op(Problem& problem, bool complex, bool in_long_chain);
  bool add_usual_post_op(Problem& problem, bool complex);

  Style style_;
  Palette palette_;
  data_type main_type_;
  dim budget_;
  double irregularity_;  // the chance that a tensor is not row-major
  bool ragged_;
  bool aligned_;
};

}  // namespace fuseprim::test
