#include "cpu/indexed/moves.hpp"
#include "cpu/indexed/passes.hpp"
#include "cpu/runtime/indexing.hpp"

namespace fuseprim::impl::cpu::indexed {
namespace {

// A copy takes its blocks straight into dst. Any other map takes those of its tables into buffers, and runs
// on them.
class GatherPass {
 public:
  GatherPass(Plan& plan, const IndexedMap& problem) : problem_(problem), threads_(threads_of(plan)) {
    constexpr int64_t kCopiedElements = 1 << 15;
    add_row_axis(problem_);
    Map map = problem_.map;
    map.dims[0] = 1;
    const int64_t elements = map.is_copy() ? kCopiedElements : kBlockElements;
    block_.columns = std::min(map.dims.back(), even_piece(map.dims.back(), elements, kGroup));
    block_.rows = even_piece(map.dims.from_end(1), elements / block_.columns);
    blocks_ = map.dims;
    blocks_.from_end(1) = ceil_div(map.dims.from_end(1), block_.rows);
    blocks_.back() = ceil_div(map.dims.back(), block_.columns);
    past_caches_ = goes_past_caches(map, map.dims.product());

    const bool takes_rows = problem_.indices.strides.back() == 0;
    double work = takes_rows ? 2 * size_of(map.dst().type) + 64.0 / block_.columns : 32;
    if (map.is_copy()) {
      const View& table = map.input(map.t());
      past_caches_ = past_caches_ && takes_rows && table.strides.back() == 1 &&
                     map.dst().strides.back() == 1 && block_.columns * size_of(table.type) >= 8 * kCacheLine;
      add_table(table, map.dst(), false);
    } else {
      for (View& input : map.inputs) {
        if (input.strides[0] == 0) continue;
        const bool is_column = takes_rows && input.strides.back() == 0;
        const View buffer =
            buffers_.reserve({block_.rows, is_column ? 1 : block_.columns}, input.type, map.dims.size());
        add_table(std::exchange(input, buffer), buffer, is_column);
      }
      work += epilogue_.emplace(map, BlockMap::Options{.past_caches = past_caches_, .is_steady = true})
                  .work_per_element();
    }
    team_ = threads_.planned_for(work * static_cast<double>(map.dims.product()));
    buffers_.place(plan, team_);
  }

  std::string description() const { return text("gathering blocks of ", block_.rows, " x ", block_.columns); }

  void run(Slots slots) const {
    threads_.share(team_, blocks_.product(), [&](int thread, int64_t begin, int64_t end) {
      for (Dims block = index_at(begin, blocks_); begin < end; ++begin, advance(block, blocks_))
        run_block(slots, block, buffers_.of_thread(slots, thread));
      if (past_caches_) finish_streaming();
    });
  }

 private:
  struct Table {
    View view;
    View taken;
    bool is_column;  // one value for each row
    IndexedMove take;
  };

  void add_table(const View& view, const View& taken, bool is_column) {
    tables_.push_back({view, taken, is_column, taker(view.type, problem_.indices.type)});
  }

  void run_block(Slots slots, Dims origin, char* buffer) const {
    const Dims& dims = problem_.map.dims;
    const int64_t row = origin.from_end(1) *= block_.rows;
    const int64_t column = origin.back() *= block_.columns;
    const TileShape shape{std::min(block_.rows, dims.from_end(1) - row),
                          std::min(block_.columns, dims.back() - column)};
    const auto grid_at = [&](const View& view) {
      return grid_of(view, view.slot == kBlockSlot ? tile_address(view, buffer)
                                                   : tile_address(view, slots[view.slot], origin));
    };
    for (const Table& table : tables_) {
      table.take({.table = grid_at(table.view),
                  .step = table.view.strides[0] * unpacked_size_of(table.view.type),
                  .size = problem_.size(),
                  .indices = grid_at(problem_.indices),
                  .selected = grid_at(table.taken),
                  .shape = {shape.rows, table.is_column ? 1 : shape.columns},
                  .past_caches = past_caches_ && !epilogue_});
    }
    if (epilogue_) epilogue_->run(slots, origin, shape, buffer);
  }

  IndexedMap problem_;
  Threads threads_;
  int team_;
  TileShape block_{};
  Dims blocks_;
  bool past_caches_;
  std::vector<Table> tables_;
  ThreadBuffers buffers_;
  std::optional<BlockMap> epilogue_;
};

}  // namespace

void add_gather(Plan& plan, const GatherProblem& problem) {
  const auto pass = std::make_shared<GatherPass>(plan, problem);
  plan.add(pass->description(), pass);
}

}  // namespace fuseprim::impl::cpu::indexed
