#include "builder.hpp"

#include <numeric>

namespace fuseprim::extension {
namespace {

// MXNet has checked that the sizes agree.
dims broadcast(dims longer, dims shorter) {
  if (longer.size() < shorter.size()) longer.swap(shorter);
  auto size = longer.end() - std::ssize(shorter);
  for (const dim other : shorter) {
    if (*size == 1) *size = other;
    ++size;
  }
  return longer;
}

}  // namespace

Tensor Builder::map(const Tensor& src, const post_ops& chain) const {
  const auto describe = [&](const auto& on, const auto&... rest) {
    return primitive_desc::reorder(on, src, rest...);
  };
  return add(src.dims(), src.data_type(), describe, chain);
}

Tensor Builder::binary(binary_alg alg, const Tensor& left, const Tensor& right,
                       std::optional<data_type> type) const {
  return add(broadcast(left.dims(), right.dims()), type.value_or(left.data_type()),
             [&](const auto& on, const auto&... rest) {
               return primitive_desc::binary(on, alg, left, right, rest...);
             });
}

Tensor Builder::swap_axes(const Tensor& tensor, size_t first, size_t second) const {
  std::vector<int> axes(tensor.dims().size());
  std::iota(axes.begin(), axes.end(), 0);
  std::swap(axes.at(first), axes.at(second));
  return graph_.permute(tensor, axes);
}

Tensor Builder::flatten(const Tensor& tensor) const {
  const dims sizes = tensor.dims();
  const dim rows = sizes.at(0);
  return reshape(tensor, {rows, std::accumulate(sizes.begin() + 1, sizes.end(), dim{1}, std::multiplies())});
}

}  // namespace fuseprim::extension
