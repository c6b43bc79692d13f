#pragma once

#include <map>
#include <vector>

#include "common/memory_desc.hpp"

struct fuseprim_memory_desc : fuseprim::impl::MemoryDesc {};

namespace fuseprim::impl {

struct Eltwise {
  fuseprim_eltwise_alg_t alg = fuseprim_eltwise_relu;
  double alpha = 0;
  double beta = 0;
  fuseprim_gradient_source_t source = fuseprim_from_src;  // for gradients
};

// Throws unless the algorithm takes these parameters, and has a gradient from this source.
Eltwise checked(const Eltwise& function);
void append(Text& out, const Eltwise& function);

// Which random numbers are drawn.
struct Seeding {
  int64_t seed = 0;
  int64_t offset = 0;
  fuseprim_at_runtime_t at_runtime = fuseprim_at_runtime_none;
};

struct PostOp {
  fuseprim_post_op_kind_t kind;
  Eltwise eltwise;
  fuseprim_binary_alg_t binary = fuseprim_binary_add;
  fuseprim_operand_order_t order = fuseprim_operand_second;
  double scalar = 0;  // sum's scale, binary_scalar's operand, or dropout's p
  int32_t zero_point = 0;
  DataType type = fuseprim_f32;  // round's
  fuseprim_reduction_alg_t reduction = fuseprim_reduction_sum;
  Seeding seeding;
  int step = 0;                  // restore's
  fuseprim_memory_desc operand;  // or the output of store and reduce
  fuseprim_memory_desc condition;

  // Only a graph sets the rest, which let a chain express any DAG. A restore may start afresh: from the
  // operand, from the scalar, or from the operand's offsets as an index view that begins at the scalar.
  enum class Origin : uint8_t { step, operand, scalar, coordinates };
  Origin origin = Origin::step;
  // In place of a tensor, t as it was before this step.
  std::optional<int> operand_step;
  std::optional<int> condition_step;

  // Of its operand or its rounding, if it has one that the type of t depends on.
  std::optional<DataType> type_for_t() const;
};

}  // namespace fuseprim::impl

struct fuseprim_post_ops {
  std::vector<fuseprim::impl::PostOp> chain;
};

namespace fuseprim::impl {

// The attributes that a backend plans by. The others become the epilogue.
struct Modes {
  fuseprim_math_mode_t math = fuseprim_math_mode_strict;
  fuseprim_nan_mode_t nan = fuseprim_nan_mode_propagate;
  fuseprim_tuning_mode_t tuning = fuseprim_tuning_mode_heuristic;
  size_t pointer_alignment = 0;
  int variant = 0;         // which of its plans a candidate is asked for: see Candidate::variants
  bool is_sample = false;  // only its kernels are wanted: see KernelFamily
};

// Of one argument.
struct Quantization {
  // Given by a descriptor, by a mask, or not at all.
  struct Parameter {
    static constexpr int kNoMask = -1;

    std::optional<fuseprim_memory_desc> desc;
    int mask = kNoMask;

    explicit operator bool() const { return desc || mask != kNoMask; }
  };

  Parameter scales;
  Parameter zero_points;
  Dims groups;
};

struct Attributes {
  std::vector<float> output_scales{1.0F};  // empty for run-time scales, and for an empty dst
  bool runtime_output_scales = false;
  int output_scales_mask = 0;
  std::map<int, Quantization> quantization;  // by argument id
  Quantization computed_quantization;        // of the main output, if it has scales
  bool is_resized = false;      // for a sample, whose tensors the descriptors of those two follow
  bool has_other_sizes = true;  // a graph may know that it has none, and needs no family of kernels
  fuseprim_post_ops pre_ops;
  fuseprim_post_ops post_ops;
  fuseprim_scratchpad_mode_t scratchpad_mode = fuseprim_scratchpad_mode_library;
  Modes modes;
  std::string implementation;

  const Quantization& quantization_of(int id) const {
    static const Quantization kNone;
    const auto found = quantization.find(id);
    return found == quantization.end() ? kNone : found->second;
  }
  bool has_output_scales() const {
    return runtime_output_scales || output_scales_mask != 0 || output_scales.size() != 1 ||
           output_scales[0] != 1.0F;
  }
};

}  // namespace fuseprim::impl
