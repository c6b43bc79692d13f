#include "cpu/matmul/packed.hpp"

#include "cpu/onednn/onednn.hpp"
#include "cpu/reduction/reduction.hpp"
#include "cpu/runtime/indexing.hpp"

namespace fuseprim::impl::cpu {
namespace {

// `count` runs of `length`, from `begin`.
struct Runs {
  int64_t begin;
  int64_t count;
  int64_t length;
};

std::vector<Runs> cut(int64_t size, int64_t unit) {
  std::vector<Runs> result;
  if (size >= unit) result.push_back({0, size / unit, unit});
  if (size % unit != 0) result.push_back({size / unit * unit, 1, size % unit});
  return result;
}

// Makes the runs, and the positions in them, two axes.
Map split(const Map& map, int axis, const Runs& runs) {
  return map.slice(axis, runs.begin, runs.count * runs.length).split(axis, runs.length);
}

}  // namespace

Panels::Panels(int group, int width, const Dims& dims, DataType type)
    : group_(group), width_(width), dims_(dims), type_(type) {}

Dims Panels::batch_strides(int64_t matrix) const {
  Dims strides = row_major_strides(batch());
  for (int axis = 0; axis < strides.size(); ++axis) strides[axis] *= dims_[axis] == 1 ? 0 : matrix;
  return strides;
}

int64_t Panels::bytes() const {
  return values_bytes() +
         (is_int8(type_) ? batch().product() * panels() * width_ * size_of(fuseprim_s64) : 0);
}

std::optional<View> Panels::column_sums(const View& packed) const {
  if (!is_int8(type_)) return std::nullopt;
  return View{packed.slot, packed.offset + values_bytes(), fuseprim_s64,
              joined(batch_strides(panels() * width_), {0, 1})};
}

std::vector<Map> Panels::parts_of(const Map& map, bool writes_packed,
                                  const Dims& packed_batch_strides) const {
  const int k_axis = dims_.size() - 2;
  std::vector<Map> parts;
  for (const Runs& rows : cut(dims_[k_axis], group_)) {
    for (const Runs& columns : cut(dims_.back(), width_)) {
      Map part = split(split(map, k_axis + 1, columns), k_axis, rows);
      View& packed = writes_packed ? part.dst() : part.inputs[0];
      packed.offset = (writes_packed ? map.dst() : map.inputs[0]).offset +
                      (columns.begin / width_ * panel_elements() + rows.begin * width_) * size_of(type_);
      packed.strides = joined(packed_batch_strides, {width_ * group_, 1, panel_elements(), group_});
      parts.push_back(std::move(part));
    }
  }
  return parts;
}

MemoryDesc choose_packed_weights(const MemoryDesc& src, const MemoryDesc& weights) {
  // Padding would multiply the size of weights with few columns. Those are dense instead.
  if (weights.dims.back() < kPanel / 4) {
    Dims strides = row_major_strides(weights.dims);
    strides.from_end(1) = 1;
    strides.back() = weights.dims.from_end(1);
    return MemoryDesc::strided(weights.dims, weights.type, strides);
  }
  const bool is_native =
      ((onednn::has_amx() && onednn::multiplies(weights.type)) || onednn::has_dot_products(weights.type)) &&
      (weights.type == fuseprim_s8 ? is_int8(src.type)
                                   : weights.type == fuseprim_bf16 && src.type == fuseprim_bf16);
  // oneDNN's better blocking for AMX only takes panels of two tiles.
  const int width = is_native && onednn::has_amx() ? kPanel / 2 : kPanel;
  const Panels panels(is_native ? 4 / size_of(weights.type) : 1, width, weights.dims, weights.type);
  if (static_cast<double>(weights.elements()) > 0x1p48)
    fail(fuseprim_out_of_memory, "weights ", weights.dims, " are too large to pack");
  MemoryDesc packed = MemoryDesc::dense(weights.dims, weights.type);
  packed.layout = fuseprim_layout_packed;
  packed.packed = std::make_shared<PackedLayout>(PackedLayout{
      fuseprim_cpu, panels.bytes(), {static_cast<uint8_t>(panels.group()), static_cast<uint8_t>(width)}});
  return packed;
}

void add_packing(Plan& plan, const Map& map, const PackedLayout& layout) {
  const Panels panels(layout, map.dims, map.dst().type);
  const int64_t elements = panels.values_bytes() / size_of(map.dst().type);
  if (elements != map.dims.product()) {
    const Map all{{panels.values_bytes()}, {map.dst().slot, map.dst().offset, fuseprim_u8, {1}}};
    add_maps(plan, "clear the padding", {all.starting_from(0)});
  }
  add_maps(plan, "pack into panels",
           panels.parts_of(map, /*writes_packed=*/true, panels.batch_strides(panels.matrix_elements())));

  std::optional<View> sums = panels.column_sums(map.dst());
  if (!sums) return;
  const int64_t width = panels.width();
  sums->strides = {width, 1};
  const int64_t group = panels.group();
  add_reduction(plan,
                {.alg = fuseprim_reduction_sum,
                 .src = {map.dst().slot, map.dst().offset, map.dst().type, {panels.panel_elements(), group}},
                 .reduced_dims = {group, panels.panel_elements() / width / group},
                 .reduced_strides = {1, width * group},
                 .epilogue = {{elements / panels.panel_elements(), width}, *sums, Domain::s64}});
}

void add_unpacking(Plan& plan, Matmul& matmul) {
  const Dims dims = matmul.stored_weights_dims();
  const View plain = plan.scratchpad().reserve(dims, matmul.weights.type);
  add_maps(plan, "unpack the weights",
           Panels(matmul).parts_of(conversion(dims, matmul.weights, plain), /*writes_packed=*/false,
                                   matmul.weights.strides.first(matmul.batch_axes())));
  matmul.weights.move_to(plain);
  matmul.packed_weights = nullptr;
}

}  // namespace fuseprim::impl::cpu
