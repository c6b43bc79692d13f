#pragma once

#include <optional>
#include <typeindex>

#include "common/domain.hpp"

// Validated problems, as backends see them. No tensor in one is empty. Here are the families that others are
// built from; the rest are in common/problems.
namespace fuseprim::impl {

// What dispatch and tuning know of a problem, beyond its arguments.
struct Summary {
  Text lines;  // for the plan, each begun with "\n  "; they name every parameter
  Text walk;   // whatever else a plan's speed depends on
  double multiply_adds = 0;

  // The expression, and how it walks its tensors, which tells masks and axes.
  Summary& add(const Map& epilogue);
  Summary& add_prologue(const std::optional<Map>& prologue);
  Summary& add_groups(const Operand& operand);
};

// A problem of any family. A family is a struct with `kKinds`, the primitives that list its implementations,
// and a function `summarize`. Only the code for a family sees its struct.
class Problem {
 public:
  Problem() = default;
  template <class Family>
    requires requires { Family::kKinds; }
  Problem(Family problem)
      : family_(typeid(Family)),
        summary_(summarize(problem)),
        value_(std::make_shared<const Family>(std::move(problem))) {}

  std::type_index family() const { return family_; }
  const Summary& summary() const { return summary_; }
  // Null for another family.
  template <class Family>
  const Family* as() const {
    return family_ == typeid(Family) ? static_cast<const Family*>(value_.get()) : nullptr;
  }

 private:
  std::type_index family_ = typeid(void);
  Summary summary_;
  std::shared_ptr<const void> value_;
};

// The primitives that work element by element, and others with
// nothing to sum. The maps write disjoint parts of the outputs, and are not collapsed yet.
struct MapProblem {
  static constexpr std::array kKinds{
      fuseprim_reorder,          fuseprim_fill,   fuseprim_concat,       fuseprim_eltwise,
      fuseprim_eltwise_backward, fuseprim_binary, fuseprim_select,       fuseprim_iota,
      fuseprim_random,           fuseprim_pad,    fuseprim_gate_backward};

  std::vector<Map> maps;
  // If set, dst has this layout, and the one map describes it as if it were row-major.
  std::shared_ptr<const PackedLayout> packed;
  // If the maps are pieces of one epilogue with reductions: that, and the index at which each starts.
  std::optional<Map> whole;
  std::vector<Dims> origins;
};

struct ReductionProblem {
  static constexpr std::array kKinds{fuseprim_reduction};

  fuseprim_reduction_alg_t alg;
  View src;              // over epilogue.dims: where each output's values start
  Dims reduced_dims;     // collapsed; more than one value in all
  Dims reduced_strides;  // src's
  // Values are combined in the epilogue's domain. An arg reduction has no steps and an s64 or s32 dst, and
  // its domain is that of the values that it compares.
  Map epilogue;
  // If set, its t is what is reduced. It runs over all of src and has no dst, and the epilogue has its rank.
  std::optional<Map> prologue;

  bool is_arg() const { return row_of(alg).gives_index; }
};

// Vectors have become matrices, and every tensor has the same batch dimensions.
struct MatmulProblem {
  static constexpr std::array kKinds{fuseprim_matmul};

  int64_t k;
  // Unless the problem is a quantized one, their scales are in the epilogue, and their zero points are s32.
  // Those are scalars, but that an integer product's may vary along all but K.
  Operand src;      // over [batch..., m, k]
  Operand weights;  // over [batch..., k, n]
  // If set, the weights have this layout, and their strides only tell which batch dimensions they have.
  std::shared_ptr<const PackedLayout> packed_weights;
  Map epilogue;  // over [batch..., m, n]; input scales and bias are its first steps
  // A gate's second weights, of the same type. Their product is the epilogue's second result.
  std::optional<Operand> up;
  std::shared_ptr<const PackedLayout> packed_up;

  int64_t m() const { return epilogue.dims.from_end(1); }
  int64_t n() const { return epilogue.dims.from_end(0); }
  Dims batch() const { return epilogue.dims.first(epilogue.dims.size() - 2); }
  bool has_zero_points() const { return src.zero_point || weights.zero_point || (up && up->zero_point); }
  int factors() const { return up ? 2 : 1; }
  // A kernel can read a gate's second weights just as it reads the first.
  bool has_like_factors() const { return !up || (up->strides == weights.strides && !has_zero_points()); }
  // s32, which wraps, for two 8-bit integer tensors; otherwise the epilogue's domain.
  DataType accumulator() const {
    return is_int8(src.type) && is_int8(weights.type) ? fuseprim_s32 : type_of(epilogue.domain);
  }
};

struct GatedMatmulProblem : MatmulProblem {
  static constexpr std::array kKinds{fuseprim_gated_matmul};
};

// A matmul, gated or not, with an operand that those two do not take: it is of a narrow type, or has scales
// that do not factor out of the sum, or other zero points than theirs. Scales that do are in the epilogue.
// Its sums are of the epilogue's domain, whatever its types.
struct QuantizedMatmulProblem : MatmulProblem {
  static constexpr std::array kKinds{fuseprim_matmul, fuseprim_gated_matmul};
};

Summary summarize(const MapProblem& problem);
Summary summarize(const ReductionProblem& problem);
Summary summarize(const MatmulProblem& problem);

}  // namespace fuseprim::impl
