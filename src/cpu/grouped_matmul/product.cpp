#include <cstring>

#include "cpu/grouped_matmul/passes.hpp"
#include "cpu/runtime/indexing.hpp"
#include "cpu/runtime/threads.hpp"
#include "cpu/widening/block_product.hpp"

namespace fuseprim::impl::cpu {
namespace {

using namespace widening;

// How the groups of up to so many rows are cut into blocks and computed.
struct Method {
  Method(const GroupedMatmulProblem& problem, const Factors& factors, int64_t rows, int team)
      : most_rows(rows),
        block(block_for(problem, factors, rows, team)),
        row_unit(block_unit(factors).rows),
        across(ceil_div(problem.n(), block.columns)),
        row_bytes(sums_pitch(block) * size_of(factors.sums)),
        epilogue(problem.epilogue.reading(
            {.slot = kBlockSlot, .type = factors.sums, .strides = {sums_pitch(block), 1}})) {
    if (problem.k != 0) product = plan_block_product(factors, rows, block);
    if (problem.bias) bias.emplace(*problem.bias, TileShape{1, block.columns}, factors.sums, block.columns);
  }

  static TileShape block_for(const GroupedMatmulProblem& problem, const Factors& factors, int64_t rows,
                             int team) {
    const TileShape largest = largest_block(factors, rows);
    // Few groups with rows must still give each thread several blocks.
    const int64_t groups = std::min(problem.groups.count, ceil_div(problem.groups.rows, rows));
    const int64_t share = team == 1 ? problem.n() : problem.n() / ceil_div(2 * team, groups);
    return {std::min(rows, largest.rows),
            std::min(problem.n(), even_piece(problem.n(), std::min(largest.columns, share), kPanelColumns))};
  }

  // The rows of each block of a group.
  int64_t share_of(int64_t rows) const {
    return std::min(block.rows, even_piece(rows, block.rows, row_unit));
  }
  int64_t blocks_in(int64_t rows) const { return rows == 0 ? 0 : ceil_div(rows, share_of(rows)) * across; }

  int64_t most_rows;
  TileShape block;
  int64_t row_unit;
  int64_t across;  // blocks
  int64_t row_bytes;
  BlockMap epilogue;
  std::unique_ptr<const BlockProduct> product;
  std::optional<ElementReader> bias;
};

// One team takes the blocks of all groups, each by the method that suits its group's rows.
class GroupedProduct {
 public:
  GroupedProduct(Plan& plan, const GroupedMatmulProblem& problem)
      : factors_{problem.src, problem.weights, problem.k, problem.n(), type_of(problem.epilogue.domain)},
        count_(problem.groups.count),
        bias_(problem.bias),
        groups_(plan, problem.groups),
        threads_(threads_of(plan)),
        team_(threads_.planned_for(work_of(problem))),
        add_rows_(fold_kernels(factors_.sums, Fold::sum).down_columns) {
    const int64_t rows = problem.groups.rows;
    const int64_t in_registers = rows_in_registers(factors_);
    for (const int64_t most : {std::min(in_registers, kStreamedRows), in_registers, rows}) {
      if (std::min(most, rows) > (methods_.empty() ? 0 : methods_.back().most_rows))
        methods_.emplace_back(problem, factors_, std::min(most, rows), team_);
    }
    for (const Method& method : methods_) {
      ScratchpadLayout own;
      own.reserve(sums_bytes(method.block, factors_.sums));
      own.reserve(std::max(method.row_bytes, method.product ? method.product->workspace_bytes() : 0));
      thread_bytes_ = std::max(thread_bytes_, own.size());
    }
    threads_offset_ = plan.scratchpad().reserve(team_ * thread_bytes_);
    first_blocks_offset_ = plan.scratchpad().reserve({count_ + 2}, fuseprim_s64).offset;
  }

  std::string description() const {
    Text line;
    for (const Method& method : methods_) {
      write(line, "up to ", method.most_rows, " rows by ",
            method.product ? method.product->description() : "empty sums", "; ");
    }
    return text(line.chars, "with the epilogue");
  }

  void run(Slots slots) const {
    const int64_t* const starts = groups_.starts(slots);
    auto* const first_blocks = reinterpret_cast<int64_t*>(scratchpad_at(slots, first_blocks_offset_));
    first_blocks[0] = 0;
    for (int64_t group = 0; group <= count_; ++group) {
      const int64_t rows = starts[group + 1] - starts[group];
      first_blocks[group + 1] = first_blocks[group] + method_for(rows).blocks_in(rows);
    }
    threads_.deal(team_, first_blocks[count_ + 1], [&](int thread, int64_t task) {
      const int64_t group =
          std::upper_bound(first_blocks, first_blocks + count_ + 1, task) - first_blocks - 1;
      const int64_t rows = starts[group + 1] - starts[group];
      const Method& method = method_for(rows);
      const int64_t number = task - first_blocks[group];
      const int64_t share = method.share_of(rows);
      const int64_t row = number / method.across * share;
      const int64_t column = number % method.across * method.block.columns;
      const TileShape shape{std::min(share, rows - row), std::min(method.block.columns, factors_.n - column)};
      compute(slots, method, group, {starts[group] + row, column, shape},
              scratchpad_at(slots, threads_offset_ + thread * thread_bytes_));
    });
  }

 private:
  static double work_of(const GroupedMatmulProblem& problem) {
    const auto rows =
        static_cast<double>(problem.groups.rows + 4 * std::min(problem.groups.count, problem.groups.rows));
    return rows * static_cast<double>(problem.k + 4) * static_cast<double>(problem.n());
  }

  const Method& method_for(int64_t rows) const {
    return *std::ranges::lower_bound(methods_, rows, {}, &Method::most_rows);
  }

  void compute(Slots slots, const Method& method, int64_t group, const Region& region, char* sums) const {
    const auto [rows, columns] = region.shape;
    char* const workspace = sums + round_up(sums_bytes(method.block, factors_.sums), kScratchpadAlignment);
    if (group < count_ && method.product) {
      method.product->run({matrix_at(factors_.src, slots, {}, groups_.src_rows(slots)),
                           matrix_at(factors_.weights, slots, {group}), region},
                          workspace, sums);
    } else {
      std::memset(sums, 0, rows * method.row_bytes);
    }
    if (group < count_ && bias_ && method.bias) {
      method.bias->run({bias_->address(slots)}, {group, region.column, {1, columns}}, workspace);
      for (int64_t row = 0; row < rows; ++row)
        add_rows_(workspace, 0, 1, columns, sums + row * method.row_bytes);
    }
    method.epilogue.run(slots, {region.row, region.column}, region.shape, sums);
  }

  Factors factors_;
  int64_t count_;
  std::optional<View> bias_;
  CheckedGroups groups_;
  Threads threads_;
  int team_;
  FoldKernels::Accumulate add_rows_;

  std::vector<Method> methods_;
  int64_t thread_bytes_ = 0;
  int64_t threads_offset_ = 0;
  int64_t first_blocks_offset_ = 0;
};

}  // namespace

void add_grouped_product(Plan& plan, const GroupedMatmulProblem& problem) {
  const auto pass = std::make_shared<const GroupedProduct>(plan, problem);
  plan.add(pass->description(), pass);
}

}  // namespace fuseprim::impl::cpu
