#include <numeric>

#include "gpu/map/map.hpp"
#include "gpu/matmul/candidates.hpp"
#include "gpu/matmul/cublaslt.hpp"
#include "gpu/matmul/operand.hpp"

namespace fuseprim::impl::gpu {
namespace {

// The 8-bit kernels want every size to be a multiple of this.
constexpr int64_t kPadding = 16;

bool shares_weights(const MatmulProblem& problem) {
  const Dims& strides = problem.weights.strides;
  return std::all_of(strides.begin(), strides.end() - 2, [](int64_t stride) { return stride == 0; });
}

// Moves the batch dimensions that share their weights next to the rows, which a copy of src can then join.
MatmulProblem with_shared_weights_innermost(MatmulProblem problem) {
  Dims order;
  for (int axis = 0; axis < problem.batch().size(); ++axis) order.push_back(axis);
  std::ranges::stable_partition(
      order, [&](int64_t axis) { return problem.weights.strides[static_cast<int>(axis)] != 0; });
  const auto reorder = [&](Dims& values, int64_t /*filler*/ = 0) {
    const Dims old = values;
    std::ranges::transform(order, values.begin(), [&](int64_t axis) { return old[static_cast<int>(axis)]; });
  };
  reorder(problem.epilogue.dims);
  for (Dims* strides : problem.epilogue.all_strides()) reorder(*strides);
  for (Operand* operand : {&problem.src, &problem.weights}) operand->change_axes(reorder);
  return problem;
}

class GeneralMatmul {
 public:
  GeneralMatmul(Plan& plan, const MatmulProblem& problem, const Modes& modes)
      : plan_(plan),

        problem_(problem),
        tf32_(allows_tf32(problem, modes)),
        operands_(problem, multiplied_types(problem, facts_of(plan))) {}

  // The last resort copies and pads both operands and broadcasts src, which every version of cuBLASLt takes.
  std::optional<Declined> add(bool last_resort) {
    std::optional<Declined> declined = multiply(last_resort);
    if (!declined) finish();
    return declined;
  }

 private:
  bool is_8_bit() const { return size_of(operands_.src.multiplied_as) == 1; }

  bool is_readable(const MatrixOperand& operand, int64_t k, int64_t uses) const {
    Matrices matrices{operand.view, operand.lines, k};
    int64_t batch_step = 0;
    for (int axis = 0; axis < problem_.batch().size(); ++axis) {
      if (operand.view.strides[axis] < 0) return false;
      batch_step = std::gcd(batch_step, operand.view.strides[axis]);
    }
    matrices.first.strides = {batch_step, operand.view.strides.from_end(1), operand.view.strides.back()};
    const bool has_layout = matrices.is_row_major() || (!is_8_bit() && matrices.transposed().is_row_major());
    return operand.view.type == operand.multiplied_as && has_layout &&
           (line_alignment(plan_, matrices) == kVectorBytes ||
            !is_worth_aligning(operand.multiplied_as, uses));
  }

  // Copies an operand into aligned rows along K, padded with zeros to `padded_k`. Lines past the operand's
  // own hold anything: they only reach results that nothing reads.
  View pack(const MatrixOperand& operand, int64_t k, int64_t padded_k, int64_t padded_lines, bool expanded) {
    const Dims dims = operand.dims(problem_.batch(), k, expanded);
    View packed = add_packing(plan_, operand, dims, padded_lines);
    if (padded_k > k) {
      add_map(plan_, Map{dims, packed}.slice(dims.size() - 1, k, padded_k - k).starting_from(0));
    }
    if (padded_k == 1) packed.strides.back() = 0;
    return packed;
  }

  // Multiplies into result_, in pieces along K if it is deep.
  std::optional<Declined> multiply(bool last_resort) {
    const bool pads_n = is_8_bit() && (last_resort || problem_.n() % kPadding != 0);
    Dims dims = problem_.epilogue.dims;
    if (pads_n) dims.back() = round_up(dims.back(), kPadding);
    if (last_resort && is_8_bit()) dims.from_end(1) = round_up(problem_.m(), kPadding);
    Dims stored = dims;
    if (dims.back() > 1) stored.back() = round_up(dims.back(), kVectorBytes / size_of(fuseprim_f32));
    result_ = plan_.scratchpad().reserve(stored, problem_.accumulator());

    const int64_t deepest =
        operands_.src.multiplied_as == fuseprim_s8 ? kCublasMostInt8Depth : kCublasMostSide;
    const int k_axis = dims.size() - 1;
    for (int64_t begin = 0; begin < problem_.k; begin += deepest) {
      const int64_t k = std::min(deepest, problem_.k - begin);
      const int64_t padded_k = is_8_bit() ? round_up(k, kPadding) : k;
      const auto prepare = [&](MatrixOperand operand, int64_t padded_lines, int64_t uses, bool expanded) {
        operand.view.slice(k_axis, begin, k);
        const bool as_it_lies =
            !last_resort && padded_k == k && padded_lines == operand.lines && is_readable(operand, k, uses);
        return as_it_lies ? operand.view : pack(operand, k, padded_k, padded_lines, expanded);
      };
      const View a = prepare(operands_.src, dims.from_end(1), problem_.n(), last_resort);
      const View b = transposed(prepare(operands_.weights, dims.back(), problem_.m(), false));
      const std::optional<Product> product = as_product(dims, padded_k, a, b, result_);
      if (!product) return Declined{"the batch dimensions do not merge into one"};
      if (auto declined = add_cublaslt(plan_, *product, {.beta = begin == 0 ? 0.0 : 1.0}, tf32_))
        return declined;
    }
    return std::nullopt;
  }

  void finish() {
    Map epilogue = problem_.epilogue;
    add_compensation(plan_, operands_, problem_.k, epilogue);
    add_map(plan_, epilogue.reading(result_));
  }

  Plan& plan_;

  const MatmulProblem& problem_;
  bool tf32_;
  Operands operands_;
  View result_;
};

// The axis to halve if the problem is more than one call takes. Batches of rows may have been merged.
std::optional<int> oversized_axis(const MatmulProblem& problem) {
  const Dims& dims = problem.epilogue.dims;
  const int n_axis = dims.size() - 1;
  if (problem.n() > kCublasMostSide) return n_axis;
  const Dims batch = problem.batch();
  if (batch.product() * round_up(problem.m(), kPadding) <= kCublasMostSide &&
      (shares_weights(problem) || batch.product() <= kCublasMostBatch)) {
    return std::nullopt;
  }
  return static_cast<int>(std::ranges::find_if(dims, [](int64_t size) { return size > 1; }) - dims.begin());
}

MatmulProblem slice(MatmulProblem problem, int axis, int64_t begin, int64_t size) {
  const int n_axis = problem.epilogue.dims.size() - 1;
  if (axis != n_axis) problem.src.slice(axis, begin, size);
  if (axis != n_axis - 1) problem.weights.slice(axis, begin, size);
  for (Operand* operand : {&problem.src, &problem.weights}) {
    if (operand->zero_point) operand->zero_point->slice(axis, begin, size);
  }
  problem.epilogue = problem.epilogue.slice(axis, begin, size);
  return problem;
}

}  // namespace

bool is_worth_aligning(DataType type, int64_t uses) {
  return size_of(type) == 1 || (size_of(type) == 2 && uses >= 128);
}

std::pair<DataType, DataType> multiplied_types(const MatmulProblem& problem, const DeviceFacts& device) {
  const DataType src = problem.src.type;
  const DataType weights = problem.weights.type;
  const auto both = [](DataType type) { return std::pair(type, type); };
  if (problem.accumulator() == fuseprim_s32) return both(fuseprim_s8);
  if (problem.accumulator() == fuseprim_f64 || problem.has_zero_points()) {
    return both(problem.accumulator());
  }
  const bool has_f8_kernel =
      device.architecture >= 89 && (src == fuseprim_f8_e4m3 || weights == fuseprim_f8_e4m3);
  if (is_f8(src) && is_f8(weights) && has_f8_kernel) return {src, weights};
  // Both 16-bit types hold every 8-bit value.
  if (size_of(src) == 1) return both(size_of(weights) == 1 ? fuseprim_f16 : weights);
  return both(size_of(weights) == 1 || src == weights ? src : fuseprim_f32);
}

void add_general_matmul(Plan& plan, const MatmulProblem& problem, const Modes& modes) {
  const std::optional<int> axis = oversized_axis(problem);
  if (!axis) {
    Plan usual = plan.branch();
    if (!GeneralMatmul(usual, problem, modes).add(false)) return plan.add(usual);
    const MatmulProblem regrouped = with_shared_weights_innermost(problem);
    if (const std::optional<Declined> declined = GeneralMatmul(plan, regrouped, modes).add(true))
      fail(fuseprim_runtime_error, declined->reason);
    return;
  }
  const int64_t size = problem.epilogue.dims[*axis];
  const int64_t half = size > 2 * kPadding ? round_up(size / 2, kPadding) : size / 2;
  const ScratchpadLayout kept = plan.scratchpad();
  add_general_matmul(plan, slice(problem, *axis, 0, half), modes);
  plan.recycle_scratchpad(kept);
  add_general_matmul(plan, slice(problem, *axis, half, size - half), modes);
}

}  // namespace fuseprim::impl::gpu
