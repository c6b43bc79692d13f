#include <bit>
#include <map>

#include "cpu/matmul/blocking.hpp"
#include "cpu/matmul/candidates.hpp"
#include "cpu/matmul/onednn_product.hpp"
#include "cpu/matmul/packed.hpp"
#include "cpu/runtime/indexing.hpp"

namespace fuseprim::impl::cpu {
namespace {

// Two AMX tiles each way, and as many sums as stay in the second-level cache beside the operands.
constexpr TileShape kUnit{32, 32};
constexpr TileShape kLargest{512, 256};
constexpr int64_t kRowsThatPayForConversion = 32;
constexpr double kWorkThatPaysForACall = 128 * 1024;

struct OperandTypes {
  DataType src;
  DataType weights;
};

// The types in which oneDNN might multiply the operands without changing their values, best first.
std::vector<OperandTypes> native_types(const Matmul& matmul) {
  const DataType src = matmul.src.type;
  const DataType weights = matmul.weights.type;
  if (matmul.is_integer_product()) return {{src, fuseprim_s8}, {fuseprim_u8, fuseprim_s8}};
  if (matmul.has_zero_points()) return {};
  if (src == weights && onednn::multiplies(src)) return {{src, weights}};
  if (matmul.fits_bf16() && onednn::multiplies(fuseprim_bf16)) return {{fuseprim_bf16, fuseprim_bf16}};
  return {};
}

// Makes `operand` one that oneDNN takes, through a copy with rows of `length` if need be. Returns the shift.
int prepare(Plan& plan, const char* name, View& operand, const Dims& dims, DataType type, int64_t length) {
  if (operand.type == type && length == dims.back() &&
      has_plain_matrices(operand, dims.from_end(1), dims.back()))
    return 0;
  const int shift = !is_int8(type) || operand.type == type ? 0 : type == fuseprim_u8 ? 128 : -128;
  Dims padded = dims;
  padded.back() = length;
  // An operand with dense columns keeps them, since oneDNN transposes as it packs anyway.
  const bool by_columns = length == dims.back() && has_dense_columns(operand);
  if (by_columns) std::swap(padded.from_end(1), padded.back());
  View copy = plan.scratchpad().reserve(padded, type);
  if (by_columns) std::swap(copy.strides.from_end(1), copy.strides.back());
  Map map = conversion(dims, operand, copy);
  if (shift != 0) map.append(fuseprim_binary_add, Value::constant(shift));
  std::vector<Map> maps{map};
  if (length != dims.back()) {
    maps.push_back(
        Map{padded, copy}.slice(dims.size() - 1, dims.back(), length - dims.back()).starting_from(0));
  }
  add_maps(plan, text("copy ", name, " to dense ", type), std::move(maps));
  operand = copy;
  return shift;
}

// The row counts of the calls that make a block: the second ends at the last row, and may repeat some or be
// 0. With packed weights they are powers of two, so that all row counts share a few kernels through oneDNN's
// cache. Other weights would be packed again for each call.
std::array<int64_t, 2> rows_of_calls(int64_t rows, bool has_packed_weights) {
  const int64_t first = has_packed_weights ? std::bit_floor<uint64_t>(rows) : rows;
  constexpr int64_t kTileRows = 16;  // oneDNN leaves AMX out of products with very few
  const auto second = static_cast<int64_t>(std::bit_ceil<uint64_t>(rows - first));
  return {first, first == rows ? 0 : std::max(second, std::min(first, kTileRows))};
}

// Each thread calls oneDNN alone for a block of the result, which is then still in its cache for the
// epilogue.
struct BlockProducts {
  template <class Value>
  using ByShape = std::map<std::pair<int64_t, int64_t>, Value>;

  Launcher build() const {
    const ThreadScope alone(1);
    auto calls = std::make_shared<ByShape<onednn::Call>>();
    for (const auto& [shape, desc] : descs)
      calls->try_emplace(shape, desc, std::vector{DNNL_ARG_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_DST});
    return [self = *this, calls](Slots slots) {
      self.threads.deal(self.team, self.blocking.count(), [&](int thread, int64_t position) {
        self.multiply(slots, *calls, self.blocking.at(position), thread);
      });
    };
  }

  void multiply(Slots slots, const ByShape<onednn::Call>& calls, const Blocking::Block& block,
                int thread) const {
    const ThreadScope alone(1);
    char* const products = scratchpad_at(slots, threads_offset + thread * thread_bytes);
    const auto call = [&](int64_t row, int64_t rows) {
      void* const addresses[] = {
          address_at(src, slots, joined(block.batch, {block.row + row})),
          address_at(weights, slots, block.batch) + block.column * weights_column * size_of(weights.type),
          products + row * blocking.shape().columns * sizeof(float)};
      calls.at({rows, block.shape.columns}).run(addresses, products + workspace_offset, thread);
    };
    const auto [first, second] = rows_of_calls(block.shape.rows, has_packed_weights);
    call(0, first);
    if (second != 0) call(block.shape.rows - second, second);
    finisher.run(slots, block, products);
  }

  Threads threads;
  int team;
  View src;
  View weights;
  bool has_packed_weights;
  int64_t weights_column;  // the stride between blocks, per column
  Blocking blocking;
  Finisher finisher;
  ByShape<dnnl::matmul::primitive_desc> descs;
  int64_t workspace_offset = 0;
  int64_t thread_bytes = 0;
  int64_t threads_offset = 0;
};

std::optional<Plan> extended(Plan plan, const Matmul& given, OperandTypes types) {
  const Threads threads = threads_of(plan);
  if (given.packed_weights &&
      (given.weights.type != types.weights || Panels(given).group() * size_of(types.weights) != 4))
    return std::nullopt;
  Matmul matmul = given;
  Shifts shifts{.src = prepare(plan, "src", matmul.src, matmul.stored_src_dims(), types.src,
                               padded_depth(matmul, types.src))};
  if (!matmul.packed_weights)
    shifts.weights =
        prepare(plan, "the weights", matmul.weights, matmul.stored_weights_dims(), types.weights, matmul.n());
  if (!has_plain_matrices(matmul.src, matmul.m(), matmul.k) ||
      (!matmul.packed_weights && !has_plain_matrices(matmul.weights, matmul.k, matmul.n())))
    return std::nullopt;

  // oneDNN's conversion of integer sums is the very one that the epilogue would start with.
  const bool stays_integer =
      matmul.is_integer_product() && (matmul.epilogue.domain != Domain::f32 || matmul.has_zero_points() ||
                                      shifts.src != 0 || shifts.weights != 0);
  const DataType product_type = stays_integer ? fuseprim_s32 : fuseprim_f32;
  const int team = threads.planned_for(matmul.work());
  const TileShape unit{kUnit.rows, matmul.packed_weights ? Panels(matmul).width() : kUnit.columns};
  const Blocking blocking(matmul, unit, kLargest, team);
  const TileShape full = blocking.shape();
  const View products{.type = product_type, .strides = {full.columns, 1}};
  BlockProducts pass{.threads = threads,
                     .team = static_cast<int>(std::min<int64_t>(team, blocking.count())),
                     .src = matmul.src,
                     .weights = matmul.weights,
                     .has_packed_weights = matmul.packed_weights != nullptr,
                     .weights_column = matmul.packed_weights
                                           ? Panels(matmul).panel_elements() / Panels(matmul).width()
                                           : matmul.weights.strides.back(),
                     .blocking = blocking,
                     .finisher = Finisher(plan, given, blocking, product_type, full.columns, shifts)};

  int64_t workspace = 0;
  const auto [first, second] = rows_of_calls(full.rows, pass.has_packed_weights);
  const auto [third, fourth] = rows_of_calls(blocking.last_shape().rows, pass.has_packed_weights);
  for (const int64_t rows : {first, second, third, fourth}) {
    for (const int64_t columns : {full.columns, blocking.last_shape().columns}) {
      if (rows == 0 || pass.descs.contains({rows, columns})) continue;
      const auto desc = OnednnProduct{plain_desc(matmul.src, rows, matmul.k), weights_desc(matmul, columns),
                                      plain_desc(products, rows, columns)}
                            .plan(matmul, 1);
      if (!desc) return std::nullopt;
      pass.descs[{rows, columns}] = *desc;
      workspace = std::max(workspace, static_cast<int64_t>(desc->scratchpad_desc().get_size()));
    }
  }
  ScratchpadLayout own;
  own.reserve(full.count() * size_of(product_type));
  pass.workspace_offset = own.reserve(workspace);
  pass.thread_bytes = own.size();
  pass.threads_offset = plan.scratchpad().reserve(pass.team * pass.thread_bytes);
  plan.add(text("oneDNN ", pass.descs.rbegin()->second.impl_info_str(), " on blocks of ", full.rows, " x ",
                full.columns, ", with the epilogue"),
           [pass] { return pass.build(); });
  pass.finisher.partials().add_merges(plan);
  return plan;
}

}  // namespace

std::optional<Declined> add_onednn_blocks(Plan& plan, const Matmul& matmul, const Modes& /*modes*/) {
  if (const char* reason = reason_to_avoid_onednn(matmul)) return Declined{reason};
  if (const auto batches = static_cast<double>(matmul.batch().product());
      batches > 1 && matmul.work() < batches * kWorkThatPaysForACall) {
    return Declined{"a call for each of these small matrices would cost more than it gains"};
  }
  for (const OperandTypes& types : native_types(matmul)) {
    if (size_of(types.weights) > size_of(matmul.weights.type) && matmul.m() < kRowsThatPayForConversion) {
      return Declined{"too few rows to pay for converting the weights"};
    }
    if (std::optional<Plan> longer = extended(plan, matmul, types)) {
      plan = std::move(*longer);
      return std::nullopt;
    }
  }
  return Declined{"it has no fast kernel for these operands on this processor"};
}

}  // namespace fuseprim::impl::cpu
