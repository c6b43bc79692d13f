#include <cstring>

#include "cpu/grouped_matmul/passes.hpp"
#include "cpu/kernels/grouping.hpp"
#include "cpu/kernels/product.hpp"
#include "cpu/onednn/onednn.hpp"
#include "cpu/runtime/indexing.hpp"
#include "cpu/runtime/threads.hpp"
#include "cpu/widening/block_product.hpp"

namespace fuseprim::impl::cpu {
namespace {

using namespace widening;

constexpr int64_t kRowsAtOnce = 128;

DataType operand_type(const GroupedGradientProblem& problem) {
  const DataType sums = type_of(problem.epilogue.domain);
  const bool has_halves =
      problem.src && problem.src->type == fuseprim_bf16 && problem.diff_dst.type == fuseprim_bf16;
  return has_halves && sums == fuseprim_f32 && onednn::has_dot_products(fuseprim_bf16) ? fuseprim_bf16 : sums;
}

// Some rows and columns of src or diff_dst, as the outer kernel reads them: bf16 in pairs of rows.
class RowsCopier {
 public:
  RowsCopier(const View& view, int64_t columns, int64_t pitch, DataType type)
      : view_(view),
        pitch_(pitch),
        pairs_(type == fuseprim_bf16),
        reader_(view, {kRowsAtOnce, columns}, type, pitch) {}

  void run(Slots slots, const int64_t* rows, const Region& region, char* to, char* workspace) const {
    reader_.run({view_.address(slots), 0, rows}, region, pairs_ ? workspace : to);
    if (pairs_)
      kernels_.group_rows(2, {workspace, 2 * pitch_, 2}, region.shape.rows, region.shape.columns, to, pitch_);
  }

 private:
  View view_;
  int64_t pitch_;
  bool pairs_;
  ElementReader reader_;
  GroupingKernels kernels_ = grouping_kernels();
};

// Each thread takes blocks of the groups' gradients, and sums over all of a group's rows in their order.
class GroupedGradient {
 public:
  GroupedGradient(Plan& plan, const GroupedGradientProblem& problem)
      : dims_(problem.epilogue.dims),
        groups_(plan, problem.groups),
        threads_(threads_of(plan)),
        team_(threads_.planned_for(static_cast<double>(problem.groups.rows + 4 * dims_[0]) *
                                   static_cast<double>(dims_[1] + 4) * static_cast<double>(dims_[2]))),
        types_{operand_type(problem), operand_type(problem), type_of(problem.epilogue.domain)},
        block_{std::min(dims_[1], even_piece(dims_[1], 240, kProductRows)),
               std::min(dims_[2], even_piece(dims_[2], 256, kPanelColumns))},
        blocks_{dims_[0], ceil_div(dims_[1], block_.rows), ceil_div(dims_[2], block_.columns)},
        src_pitch_(round_up(block_.rows, kGroup)),
        pitch_(sums_pitch(block_)),
        diff_dst_(problem.diff_dst, std::min(block_.columns, kPanelColumns), kPanelColumns, types_.b),
        epilogue_(
            problem.epilogue.reading({.slot = kBlockSlot, .type = types_.c, .strides = {0, pitch_, 1}})) {
    if (problem.src) src_.emplace(*problem.src, block_.rows, src_pitch_, types_.a);
    const int64_t size = size_of(types_.a);
    ScratchpadLayout own;
    own.reserve(sums_bytes(block_, types_.c));
    src_offset_ = own.reserve(kRowsAtOnce * src_pitch_ * size);
    panel_offset_ = own.reserve(kRowsAtOnce * kPanelColumns * size);
    workspace_offset_ =
        own.reserve(types_.group() == 1 ? 0 : kRowsAtOnce * std::max(src_pitch_, kPanelColumns) * size);
    thread_bytes_ = own.size();
    team_ = static_cast<int>(std::min<int64_t>(team_, blocks_.product()));
    threads_offset_ = plan.scratchpad().reserve(team_ * thread_bytes_);
  }

  std::string description() const {
    return text(src_ ? "outer products" : "sums of rows", " in ", types_.a, ", blocks of ", block_.rows,
                " x ", block_.columns, ", with the epilogue");
  }

  void run(Slots slots) const {
    threads_.deal(team_, blocks_.product(), [&](int thread, int64_t task) {
      char* const own = scratchpad_at(slots, threads_offset_ + thread * thread_bytes_);
      Dims origin = index_at(task, blocks_);
      origin[1] *= block_.rows;
      origin[2] *= block_.columns;
      const TileShape shape{std::min(block_.rows, dims_[1] - origin[1]),
                            std::min(block_.columns, dims_[2] - origin[2])};
      sum(slots, origin, shape, own);
      epilogue_.run(slots, origin, shape, own);
    });
  }

 private:
  void sum(Slots slots, const Dims& origin, TileShape shape, char* own) const {
    const int64_t begin = groups_.starts(slots)[origin[0]];
    const int64_t end = groups_.starts(slots)[origin[0] + 1];
    const int64_t size = size_of(types_.c);
    char* const panel = own + panel_offset_;
    if (begin == end || !src_) std::memset(own, 0, shape.rows * pitch_ * size);
    Product product{.a = own + src_offset_,
                    .a_row = types_.group(),
                    .a_column = src_pitch_ * types_.group(),
                    .b = panel,
                    .b_row = kPanelColumns * types_.group(),
                    .c_row = pitch_,
                    .m = shape.rows};
    for (int64_t row = begin; row < end; row += kRowsAtOnce) {
      product.k = std::min(kRowsAtOnce, end - row);
      product.accumulate = row != begin;
      if (src_) {
        src_->run(slots, groups_.src_rows(slots), {row, origin[1], {product.k, shape.rows}},
                  own + src_offset_, own + workspace_offset_);
      }
      for (int64_t column = 0; column < shape.columns; column += kPanelColumns) {
        product.n = std::min(kPanelColumns, shape.columns - column);
        product.c = own + column * size;
        // Stale subnormals in the padding would slow the kernel down.
        if (product.n % kGroup != 0) std::memset(panel, 0, product.k * kPanelColumns * size_of(types_.b));
        diff_dst_.run(slots, nullptr, {row, origin[2] + column, {product.k, product.n}}, panel,
                      own + workspace_offset_);
        src_ ? kernel_(product) : add_rows_(panel, kPanelColumns, product.k, product.n, product.c);
      }
    }
  }

  Dims dims_;
  CheckedGroups groups_;
  Threads threads_;
  int team_;
  ProductTypes types_;
  TileShape block_;
  Dims blocks_;  // along each axis
  int64_t src_pitch_;
  int64_t pitch_;
  std::optional<RowsCopier> src_;
  RowsCopier diff_dst_;
  BlockMap epilogue_;
  Multiply kernel_ = outer_kernel(types_);
  FoldKernels::Accumulate add_rows_ = fold_kernels(types_.c, Fold::sum).down_columns;
  int64_t src_offset_ = 0;
  int64_t panel_offset_ = 0;
  int64_t workspace_offset_ = 0;
  int64_t thread_bytes_ = 0;
  int64_t threads_offset_ = 0;
};

}  // namespace

void add_grouped_gradient(Plan& plan, const GroupedGradientProblem& problem) {
  const auto pass = std::make_shared<const GroupedGradient>(plan, problem);
  plan.add(pass->description(), pass);
}

}  // namespace fuseprim::impl::cpu
