#include "cpu/matmul/matmul.hpp"

#include "common/problems/transposition.hpp"
#include "cpu/matmul/packed.hpp"
#include "cpu/runtime/indexing.hpp"

namespace fuseprim::impl::cpu {

namespace {

// Those of its elements, its zero points and its scales.
void list_strides(Operand& operand, std::vector<Dims*>& strides) {
  strides.push_back(&operand.strides);
  if (operand.zero_point) operand.zero_point = broadcast_to_rank(*operand.zero_point, operand.strides.size());
  if (operand.zero_point) strides.push_back(&operand.zero_point->strides);
  if (operand.scales) strides.push_back(&operand.scales->strides);
}

}  // namespace

Matmul::Matmul(const MatmulProblem& problem) : MatmulProblem(problem) {
  for (int factor = 0; factor < factors(); ++factor, swap_factors()) {
    if (!packed_weights) continue;
    const Panels panels(*packed_weights, stored_weights_dims(), weights.type);
    weights.strides = joined(panels.batch_strides(panels.matrix_elements()), {0, 0});
    if (!up) column_sums = panels.column_sums(weights);
  }
  if (batch_axes() > 0 && has_groups_of_matrices()) return;
  collapse_batch();
  if (src.group(batch_axes()) == 1) merge_batch_into_rows();
}

void Matmul::swap_factors() {
  if (!up) return;
  std::swap(weights, *up);
  std::swap(packed_weights, packed_up);
}

bool Matmul::has_groups_of_matrices() const {
  for (int axis = 0; axis < batch_axes(); ++axis) {
    if (src.group(axis) != 1 || weights.group(axis) != 1 || (up && up->group(axis) != 1)) return true;
  }
  return false;
}

void Matmul::collapse_batch() {
  std::vector<Dims*> tensors = strides_along_rows();
  std::ranges::copy(strides_of_weights(), std::back_inserter(tensors));
  std::vector<Dims> matrices;
  for (Dims* strides : tensors) {
    matrices.push_back({strides->from_end(1), strides->back()});
    *strides = strides->first(batch_axes());
  }
  Dims dims = batch();
  collapse(dims, tensors);
  epilogue.dims = joined(dims, {m(), n()});
  for (size_t index = 0; index < tensors.size(); ++index)
    *tensors[index] = joined(*tensors[index], matrices[index]);
  for (Operand* operand : {&src, &weights, up ? &*up : nullptr}) {
    if (operand == nullptr || operand->groups.empty()) continue;
    operand->groups =
        joined(Dims::filled(dims.size(), 1), {operand->groups.from_end(1), operand->groups.back()});
  }
}

void Matmul::merge_batch_into_rows() {
  const int last = batch_axes() - 1;
  const std::vector<Dims*> tensors = strides_along_rows();
  const auto repeats = [&](const Dims* strides) { return (*strides)[last] == 0; };
  const auto continues_rows = [&](const Dims* strides) {
    return m() == 1 || (*strides)[last] == strides->from_end(1) * m();
  };
  if (!std::ranges::all_of(strides_of_weights(), repeats) || !std::ranges::all_of(tensors, continues_rows))
    return;
  for (Dims* strides : tensors) {
    if (m() == 1) strides->from_end(1) = (*strides)[last];
    (*strides)[last] = 0;
  }
  epilogue.dims.from_end(1) *= std::exchange(epilogue.dims[last], 1);
}

double Matmul::work() const {
  const auto rows = static_cast<double>(m());
  const auto columns = static_cast<double>(n());
  const double each =
      static_cast<double>(k) * (rows * columns + 4 * (rows + columns)) + 4 * rows * columns + 4096;
  return each * static_cast<double>(batch().product());
}

void Matmul::transpose() { impl::transpose(*this); }

Dims Matmul::stored_dims(const View& operand, int64_t rows, int64_t columns) const {
  Dims dims = batch();
  for (int axis = 0; axis < dims.size(); ++axis) dims[axis] = operand.strides[axis] == 0 ? 1 : dims[axis];
  return joined(dims, {rows, columns});
}

std::vector<Dims*> Matmul::strides_along_rows() {
  std::vector<Dims*> strides = epilogue.all_strides();
  list_strides(src, strides);
  return strides;
}

std::vector<Dims*> Matmul::strides_of_weights() {
  std::vector<Dims*> strides;
  list_strides(weights, strides);
  if (up) list_strides(*up, strides);
  if (column_sums) strides.push_back(&column_sums->strides);
  return strides;
}

}  // namespace fuseprim::impl::cpu
