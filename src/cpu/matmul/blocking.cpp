#include "cpu/matmul/blocking.hpp"

#include <cstring>
#include <limits>

#include "common/domain.hpp"
#include "cpu/reduction/reduction.hpp"
#include "cpu/runtime/indexing.hpp"

namespace fuseprim::impl::cpu {
namespace {

// Returns the sums as a view over [batch..., m, n].
View add_sums_over_k(Plan& plan, View operand, Dims dims, int k_axis) {
  const int64_t k = std::exchange(dims[k_axis], 1);
  const int64_t stride = std::exchange(operand.strides[k_axis], 0);
  const View sums = plan.scratchpad().reserve(dims, fuseprim_s64);
  ReductionProblem problem{fuseprim_reduction_sum, operand, {k}, {stride}, {dims, sums}};
  settle_domain(problem.epilogue, {.bound = bound_of(operand.type) * static_cast<double>(k)});
  add_reduction(plan, problem);
  return sums;
}

// Those of a block's rows or columns, which are `back` axes from the last.
class ZeroPoints {
 public:
  ZeroPoints(const std::optional<View>& view, Slots slots, const Dims& origin, int back)
      : first_(view ? reinterpret_cast<const uint32_t*>(address_at(*view, slots, origin)) : &kNone),
        stride_(view ? view->strides.from_end(back) : 0) {}

  bool vary() const { return stride_ != 0; }
  uint32_t operator[](int64_t line) const { return first_[line * stride_]; }

 private:
  static constexpr uint32_t kNone = 0;

  const uint32_t* first_;
  int64_t stride_;
};

// Packed weights are only aligned like their own type.
uint32_t wrapped_sum(const char* sums, int64_t index) {
  int64_t sum = 0;
  if (sums != nullptr) std::memcpy(&sum, sums + index * sizeof(sum), sizeof(sum));
  return static_cast<uint32_t>(sum);
}

}  // namespace

Blocking::Blocking(const Matmul& matmul, TileShape unit, TileShape largest, int threads, TileShape overhead)
    : whole_{matmul.m(), matmul.n()} {
  const int64_t batches = matmul.batch().product();
  const int64_t fewest_down = ceil_div(whole_.rows, largest.rows);
  const int64_t fewest_across = ceil_div(whole_.columns, largest.columns);
  double best = std::numeric_limits<double>::infinity();
  for (int64_t down = fewest_down; down < fewest_down + threads; ++down) {
    for (int64_t across = fewest_across; across < fewest_across + threads; ++across) {
      const TileShape shape{
          std::min(whole_.rows, round_up(ceil_div(whole_.rows, down), unit.rows)),
          std::min(whole_.columns, round_up(ceil_div(whole_.columns, across), unit.columns))};
      const int64_t rounds = ceil_div(
          batches * ceil_div(whole_.rows, shape.rows) * ceil_div(whole_.columns, shape.columns), threads);
      const double time = static_cast<double>(rounds) * static_cast<double>(shape.rows + overhead.rows) *
                          static_cast<double>(shape.columns + overhead.columns);
      if (time < best) {
        best = time;
        shape_ = shape;
      }
    }
  }
  counts_ =
      joined(matmul.batch(), {ceil_div(whole_.rows, shape_.rows), ceil_div(whole_.columns, shape_.columns)});
}

Blocking::Block Blocking::at(int64_t position) const {
  const Dims index = index_at(position, counts_);
  const int64_t row = index.from_end(1) * shape_.rows;
  const int64_t column = index.back() * shape_.columns;
  return {index.first(index.size() - 2),
          row,
          column,
          {std::min(shape_.rows, whole_.rows - row), std::min(shape_.columns, whole_.columns - column)}};
}

BlockMap Finisher::plan_epilogue(Plan& plan, const Matmul& matmul, TileShape block, DataType type,
                                 int64_t pitch) {
  Map map = matmul.epilogue.reading({.slot = kBlockSlot,
                                     .type = type,
                                     .strides = joined(Dims::filled(matmul.batch_axes(), 0), {pitch, 1})});
  partials_ = {plan, map, joined(Dims::filled(matmul.batch_axes(), 1), {block.rows, block.columns})};
  return {map, {.part_strides = partials_.part_strides()}};
}

Finisher::Finisher(Plan& plan, const Matmul& matmul, const Blocking& blocking, DataType product_type,
                   int64_t pitch, Shifts shifts)
    : epilogue_(plan_epilogue(plan, matmul, blocking.shape(), product_type, pitch)),
      pitch_(pitch),
      k_(matmul.k),
      shifts_(shifts),
      src_zero_point_(matmul.src.zero_point),
      weights_zero_point_(matmul.weights.zero_point) {
  if (!matmul.is_integer_product()) return;
  if (weights_zero_point_ || shifts.weights != 0)
    row_sums_ = add_sums_over_k(plan, matmul.src, matmul.stored_src_dims(), matmul.batch_axes() + 1);
  if (src_zero_point_ || shifts.src != 0) {
    column_sums_ = matmul.column_sums ? *matmul.column_sums
                                      : add_sums_over_k(plan, matmul.weights, matmul.stored_weights_dims(),
                                                        matmul.batch_axes());
  }
}

// The sum of (a - za)(b - zb) is that of ab, less zb times that of a, less za times that of (b - zb). It
// holds modulo 2^32, and with a and b shifted along with their zero points.
void Finisher::correct(Slots slots, const Blocking::Block& block, char* products) const {
  if (!row_sums_ && !column_sums_) return;
  const Dims origin = block.origin();
  const TileShape shape = block.shape;
  const auto k = static_cast<uint32_t>(k_);
  const ZeroPoints of_src(src_zero_point_, slots, origin, 1);
  const ZeroPoints of_weights(weights_zero_point_, slots, origin, 0);
  const bool vary = of_src.vary() || of_weights.vary();
  // Where they are the same for all of the block, each term is one row's or one column's.
  const uint32_t za = vary ? 1 : of_src[0] + shifts_.src;
  const uint32_t zb = vary ? 1 : of_weights[0] + shifts_.weights;
  const char* const row_sums = row_sums_ ? address_at(*row_sums_, slots, origin) : nullptr;
  const char* const column_sums = column_sums_ ? address_at(*column_sums_, slots, origin) : nullptr;
  constexpr int64_t kAtOnce = 512;
  std::array<uint32_t, kAtOnce> row_terms;
  std::array<uint32_t, kAtOnce> column_terms;
  std::array<uint32_t, kAtOnce> factors;
  const auto listed = [&](const ZeroPoints& zero_points, int64_t first, size_t count, int shift) {
    for (size_t index = 0; index < count; ++index) factors[index] = zero_points[first + index] + shift;
    return std::span(factors).first(count);
  };
  for (int64_t row = 0; row < shape.rows; row += kAtOnce) {
    const size_t rows = std::min(kAtOnce, shape.rows - row);
    for (size_t index = 0; index < rows; ++index)
      row_terms[index] = zb * (wrapped_sum(row_sums, row + index) + k * shifts_.src);
    for (int64_t column = 0; column < shape.columns; column += kAtOnce) {
      const size_t columns = std::min(kAtOnce, shape.columns - column);
      for (size_t index = 0; index < columns; ++index)
        column_terms[index] =
            za * (wrapped_sum(column_sums, column + index) - k * of_weights[column + index]);
      uint32_t* const sums = reinterpret_cast<uint32_t*>(products) + row * pitch_ + column;
      const std::span of_rows(row_terms.data(), rows);
      const std::span of_columns(column_terms.data(), columns);
      if (!vary) kernels_.subtract_terms(sums, pitch_, of_rows, of_columns);
      if (vary && row_sums_)
        kernels_.subtract_products(sums, pitch_, of_rows,
                                   listed(of_weights, column, columns, shifts_.weights));
      if (vary && column_sums_)
        kernels_.subtract_products(sums, pitch_, listed(of_src, row, rows, shifts_.src), of_columns);
    }
  }
}

void Finisher::run(Slots slots, const Blocking::Block& block, char* products) const {
  correct(slots, block, products);
  const Dims origin = block.origin();
  epilogue_.run(slots, origin, block.shape, products, partials_.task_at(origin));
}

}  // namespace fuseprim::impl::cpu
