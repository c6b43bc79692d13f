#include <cmath>

#include "gpu/matmul/candidates.hpp"
#include "gpu/matmul/cublaslt.hpp"

namespace fuseprim::impl::gpu {
namespace {

bool scales_exactly(double scale) {
  int exponent = 0;
  return std::abs(std::frexp(scale, &exponent)) == 0.5;
}

// Folds steps into cuBLASLt's relu(alpha t + beta addend + bias), one by one, for as long as that is exact.
class FusionMatcher {
 public:
  FusionMatcher(const Map& epilogue, const Modes& modes) : epilogue_(epilogue), modes_(modes) {}

  bool take(const Step& step) {
    // Integer sums would saturate differently.
    if (fusion_.relu || is_integer(epilogue_.dst().type)) return false;
    if (step.op == Op::eltwise) {
      // Its relu turns NaN into 0.
      fusion_.relu = step.eltwise.alg == fuseprim_eltwise_relu && step.eltwise.alpha == 0 &&
                     modes_.nan == fuseprim_nan_mode_any;
      return fusion_.relu;
    }
    if (step.operand.is_constant()) return step.is(fuseprim_binary_mul) && take_scale(step.operand.number);
    return (step.is(fuseprim_binary_add) || step.op == Op::add_scaled) &&
           take_term(epilogue_.input(step.operand), step.scale);
  }

  const CublasFusion& fusion() const { return fusion_; }

 private:
  // With a factor of 0, cuBLASLt would skip the term, and lose its NaNs.
  static bool is_ordinary(double factor) { return std::isnormal(static_cast<float>(factor)); }

  bool take_scale(double scale) {
    if (fusion_.bias || fusion_.addend || fusion_.alpha != 1 || !is_ordinary(scale)) return false;
    fusion_.alpha = scale;
    return true;
  }

  bool take_term(const View& term, double factor) {
    // Some of its kernels round to dst's type before they add a term.
    if (size_of(term.type) < 4) return false;
    if (fusion_.bias || fusion_.addend || term.type != epilogue_.dst().type || !is_ordinary(factor))
      return false;
    // It scales and adds in one rounding, which gives what two give only if the scaling is exact.
    if (!scales_exactly(fusion_.alpha)) return false;
    Dims per_column = Dims::filled(term.strides.size(), 0);
    per_column.back() = 1;
    if (factor == 1 && term.strides == per_column && epilogue_.dst().strides.back() == 1) {
      fusion_.bias = term;
    } else if (term.strides == epilogue_.dst().strides) {
      fusion_.addend = term;
      fusion_.beta = factor;
    } else {
      return false;
    }
    return true;
  }

  const Map& epilogue_;
  const Modes& modes_;
  CublasFusion fusion_;
};

bool is_half(DataType type) { return type == fuseprim_bf16 || type == fuseprim_f16; }

std::optional<Declined> check_types(const MatmulProblem& problem, const DeviceFacts& device) {
  const DataType src = problem.src.type;
  const DataType dst = problem.epilogue.dst().type;
  if (problem.has_zero_points()) return Declined{"it has no zero points"};
  const bool narrows = is_half(dst) && (dst == src || is_f8(src));
  if (multiplied_types(problem, device) == std::pair(src, problem.weights.type) &&
      (dst == problem.accumulator() || (narrows && problem.accumulator() == fuseprim_f32))) {
    return std::nullopt;
  }
  return Declined{text("it does not take ", src, " x ", problem.weights.type, " to ", dst)};
}

}  // namespace

std::optional<Declined> add_direct_cublaslt(Plan& plan, const MatmulProblem& problem, const Modes& modes) {
  if (std::optional<Declined> declined = check_types(problem, facts_of(plan))) return declined;
  const Map& epilogue = problem.epilogue;
  FusionMatcher matcher(epilogue, modes);
  size_t taken = 0;
  for (const Step& step : epilogue.steps()) {
    if (!matcher.take(step)) break;
    ++taken;
  }
  if (!epilogue.ends_after(taken)) return Declined{text("it cannot fuse step ", taken, " of the epilogue")};
  const CublasFusion& fusion = matcher.fusion();
  if (fusion.bias && is_f8(problem.src.type)) return Declined{"its f8 kernels take no f32 bias"};
  const std::optional<Product> product =
      as_product(epilogue.dims, problem.k, problem.src, problem.weights, epilogue.dst());
  if (!product) return Declined{"the batch dimensions do not merge into one"};
  // `skinny` takes these.
  if (std::min(product->m(), product->n()) <= 32 && !scales_exactly(fusion.alpha))
    return Declined{"its kernels for narrow products scale each part of a sum, which rounds more than once"};
  if (fusion.bias && !product->c.is_row_major()) return Declined{"its bias needs a row-major dst"};

  const auto is_aligned = [&](const Matrices& matrices) {
    return line_alignment(plan, matrices) == kVectorBytes;
  };
  const bool all_aligned = is_aligned(product->a) && is_aligned(product->b) && is_aligned(product->c);
  if (!all_aligned && is_worth_aligning(problem.src.type, std::min(product->m(), product->n()))) {
    return Declined{"its fast kernels need rows aligned to 16 bytes"};
  }
  if (size_of(problem.src.type) == 1 &&
      !(product->a.is_row_major() && product->b.transposed().is_row_major())) {
    return Declined{"its 8-bit tensor-core kernels need both operands dense along K"};
  }
  return add_cublaslt(plan, *product, fusion, allows_tf32(problem, modes), modes.variant);
}

}  // namespace fuseprim::impl::gpu
