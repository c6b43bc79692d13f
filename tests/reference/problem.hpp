// A test problem: what to ask of the library, and enough to work out the answer without it.
#pragma once

#include <functional>
#include <map>
#include <memory>

#include "reference/functions.hpp"

namespace fuseprim::test {

constexpr int kNoMask = -1;

dim product_of(const dims& sizes);
dims row_major(const dims& sizes);
// The number of scales that a mask over `sizes` needs.
dim scale_count(const dims& sizes, int mask);
// Calls `visit` with each index, in row-major order.
void for_each_index(const dims& sizes, const std::function<void(const dims&)>& visit);

struct Quantization;

struct Tensor {
  dims sizes;
  data_type type = f32;
  dims strides = row_major(sizes);
  // Row-major, with complex parts in turn, and repeated to fill the tensor. Without them, they are drawn.
  std::vector<Real> values;
  int shift = 0;           // scalars between a 256-byte boundary and the tensor's address
  bool is_output = false;  // an input that is the very same view as an output
  int store_id = 0;        // of that output, unless it is the main one
  bool any_layout = false;
  int scales_mask = kNoMask;
  bool has_zero_point = false;
  int zero_point_mask = 0;
  std::shared_ptr<const Quantization> quantization;  // in place of the three above
  // For drawing values: how many meet in one result, and whether they are multiplied together there.
  dim combined = 1;
  bool multiplied = false;

  int rank() const { return static_cast<int>(sizes.size()); }
  memory_desc desc() const { return {sizes, type, strides}; }
  // In either form.
  bool has_scales() const;
  bool has_zero_points() const;
};

// Scales and zero points by descriptor. Problem::arguments lists them under their ids.
struct Quantization {
  std::optional<Tensor> scales;
  std::optional<Tensor> zero_points;
  dims groups;
  // For the main output. Any values that the two tensors list are then expected of them.
  bool is_computed = false;

  // One for each of a tensor's dimensions.
  dims groups_over(const dims& sizes) const;
};

Tensor with_quantization(Tensor tensor, Quantization quantization);
// How many groups lie along each axis. `groups` is aligned at the right.
dims count_groups(const dims& sizes, const dims& groups);

inline int step_id(bool is_before, int index) { return is_before ? arg::pre_op(index) : arg::post_op(index); }
inline int condition_of(int step) { return step - arg::post_op(0) + arg::post_op_condition(0); }

// A dense tensor with the given values.
Tensor holding(const dims& sizes, std::vector<Real> values, data_type type = f32);

// Tensors under arg::seed and arg::offset are added to these.
struct Seeding {
  int64_t seed = 0;
  int64_t offset = 0;
};

// A post-op's tensors are in Problem::tensors, under the ids of its arguments.
struct PostOp {
  post_op_kind kind;
  Function function;
  binary_alg alg = binary_alg::add;
  operand_order order = operand_order::second;
  double scalar = 1;
  int32_t zero_point = 0;
  data_type type = f32;        // round's
  std::vector<Real> expected;  // store's and reduce's, like Problem::expected
  reduction_alg reduction = reduction_alg::sum;
  Seeding seeding;
  int step = 0;  // restore's
};

class Buffer;
class Inputs;
struct Problem;
// Gives t at an index of the output.
using Reference = std::function<Number(const dims&)>;

// All that differs between primitives.
struct Operation {
  std::function<primitive_desc(const engine&, const Problem&, const primitive_attr&)> describe;
  // Up to and including the bias.
  std::function<Reference(const Inputs&)> reference;
  // Whether t can be s64.
  bool keeps_integers = true;
  // Statistics, indices and further gradients, by argument id. No attribute applies to them.
  std::map<int, std::function<Reference(const Inputs&)>> side_outputs;
  // Rewrites drawn inputs that must keep a rule, such as indices or a variance.
  std::function<void(const Problem&, std::map<int, Buffer>&)> adjust_inputs;
  // For a primitive that changes only a part of its outputs: what one of them holds, given the formula.
  std::function<Reference(const Inputs&, int id, const Reference& formula)> in_place;
};

struct Problem {
  Operation operation;
  std::map<int, Tensor> tensors;  // by argument id; scales and zero points are drawn unless they are here
  int output_id = arg::dst;
  int source_id = 0;  // of the tensor that pre-ops apply to

  int output_scales_mask = kNoMask;
  std::vector<float> output_scales;  // empty when they come at run time
  std::vector<PostOp> pre_ops;
  std::vector<PostOp> post_ops;
  scratchpad_mode scratchpad = scratchpad_mode::library;
  math_mode math = math_mode::strict;
  nan_mode nan = nan_mode::propagate;
  tuning_mode tuning = tuning_mode::heuristic;
  size_t promised_alignment = 0;
  bool passes_addresses = false;

  // Results known beforehand, in the form of Tensor::values. They are checked besides the reference's.
  std::vector<Real> expected;
  Real expected_within = 0;

  const Tensor& output() const { return tensors.at(output_id); }
  Tensor& output() { return tensors.at(output_id); }
  memory_desc desc(int id) const;
  optional_desc desc_if_given(int id) const {
    return tensors.contains(id) ? optional_desc(desc(id)) : std::nullopt;
  }
  // The step of either chain that stores or reduces to this argument, or null.
  const PostOp* store_to(int id) const;
  bool receives_t(int id) const { return id == output_id || store_to(id) != nullptr; }
  // Whether it is the main output's scales or zero points, and those are computed.
  bool computes(int id) const;
  bool writes(int id) const { return receives_t(id) || computes(id) || operation.side_outputs.contains(id); }
  // Whether it reads any output's old values.
  bool reads_output() const;
  // The id of the argument whose buffer holds this one.
  int owner_of(int id) const;
  data_type type_of_t() const;
  at_runtime seeding_at_runtime(int id) const;
  // The tensors, and the run-time scales and zero points that their attributes ask for.
  std::map<int, Tensor> arguments() const;
  primitive_attr attributes() const;
  primitive_desc describe(const engine& on, const std::string& implementation = "") const;

  Problem& scale(int mask, std::vector<float> scales);
  Problem& then(const Function& function);
  Problem& then(binary_alg alg, Tensor operand, operand_order order = operand_order::second);
  Problem& then(binary_alg alg, double operand, operand_order order = operand_order::second);
  Problem& then_sum(double scale = 1, int32_t zero_point = 0);
  Problem& then_gradient(const Function& function, Tensor operand);
  Problem& then_select(Tensor condition, Tensor operand);
  Problem& then_round(data_type type);
  Problem& then_store(Tensor output, std::vector<Real> expected_there = {});
  Problem& then_reduce(reduction_alg alg, Tensor output, std::vector<Real> expected_there = {});
  Problem& then_dropout(double p, Seeding seeding);
  Problem& then_restore(int step);
  // Makes the post-ops so far the pre-ops of this tensor.
  Problem& as_pre_ops(int id);
  Problem& expect(std::vector<Real> values, Real within = 0);
};

bool keeps_integers(binary_alg alg);

}  // namespace fuseprim::test
