#include "cpu/rows/pass.hpp"

#include <cmath>
#include <limits>

#include "common/problems/quantize_passes.hpp"
#include "cpu/reduction/reduction.hpp"
#include "cpu/rows/cursor.hpp"

namespace fuseprim::impl::cpu {
namespace {

// For each cell: sums in f64, and the value that was subtracted before they were taken.
struct Totals {
  Totals(double* memory, int64_t cells) : pivots(memory), first(memory + cells), second(memory + 2 * cells) {}

  double* pivots;
  double* first;
  double* second;
};

// One thread's work on tasks. For each, `gather` takes the sums of a slice, and `finish` gives its results.
template <class T>
class Worker {
 public:
  Worker(const RowsWalk& plan, Slots slots)
      : plan_(plan),
        problem_(plan.problem),
        slots_(slots),
        arena_(TileCursor<T>::bytes_for(plan) +
               (SweepArguments::kConstants + 2) * Arena::bytes_for<T>(plan.block_cells) +
               Arena::bytes_for<double>(3 * plan.block_cells)),
        at_(plan, slots, arena_),
        own_totals_(arena_.take<double>(3 * plan.block_cells)) {
    for (int index = 0; index < SweepArguments::kConstants; ++index) {
      at_.arguments.constants[index] = constants_[index] = arena_.take<T>(plan.block_cells);
      std::fill_n(constants_[index], plan.block_cells + kGroup, index == 4 ? 1 : 0);
    }
    if (problem_.operation == RowsOperation::identity) {
      std::fill_n(constants_[1], plan.block_cells + kGroup, 1);
      std::fill_n(constants_[3], plan.block_cells + kGroup, -T{0});  // adding +0 would change a -0
    }
    for (T*& sums : sums_) sums = arena_.take<T>(plan.block_cells);
  }

  void start(int64_t task, int64_t run) {
    at_.part[0] = run;
    at_.go_to(task);
    if (plan_.given_mean) read_statistic(*plan_.given_mean, constants_[0], std::identity{});
    if (plan_.given_variance)
      read_statistic(*plan_.given_variance, constants_[1],
                     [&](T variance) { return inverse_deviation(variance); });
    if (plan_.is_weighted) return;
    if (plan_.weights) read(*plan_.weights, at_.block_origin, at_.cells, constants_[4]);
    if (plan_.bias) read(*plan_.bias, at_.block_origin, at_.cells, constants_[3]);
  }

  void gather() {
    if (!plan_.takes_sums) return;
    switch (problem_.operation) {
      case RowsOperation::identity: return;
      case RowsOperation::softmax:
      case RowsOperation::log_softmax: return gather_exponentials();
      case RowsOperation::normalization:
        if (!plan_.joins_cells) return gather_moments();
        at_.open(0);
        return at_.with_cells_joined(plan_.cells_per_row, [&] { gather_moments(); });
      case RowsOperation::softmax_backward: return add_up(Sweep::products, constants_[2]);
      case RowsOperation::log_softmax_backward: return add_up(Sweep::gradient_sums, constants_[2]);
      case RowsOperation::normalization_backward:
        return add_up(plan_.is_weighted ? Sweep::weighted_gradient_sums : Sweep::gradient_sums);
    }
  }

  void finish(int64_t run) {
    if (problem_.is_softmax()) {
      settle_exponentials();
    } else if (plan_.takes_sums) {
      problem_.is_backward() ? settle_gradients() : settle_moments();
    }
    for (int64_t tile = 0; problem_.has_results() && tile < at_.tile_count(); ++tile) {
      at_.open(tile, /*is_last_reading=*/true);
      if (plan_.sums_over_cells()) {
        at_.arguments.sums = {parameter_sums(0, at_.origin, run), parameter_sums(1, at_.origin, run)};
        at_.run(Sweep::crossing_gradient_sums);
      }
      at_.finish();
    }
  }

  void clear_parameter_sums(int64_t run) const {
    for (const int which : {0, 1}) std::fill_n(parameter_sums(which, {}, run), plan_.values_per_cell, 0);
  }

 private:
  template <class Body>
  void each_cell(const Body& body) const {
    const int64_t cells = at_.cells;
    for (int64_t cell = 0; cell < cells; ++cell) body(cell);
  }

  T inverse_deviation(T variance) const { return 1 / std::sqrt(variance + static_cast<T>(problem_.epsilon)); }

  Totals totals_of(int64_t slice) const {
    if (plan_.slices == 1) return {own_totals_, plan_.block_cells};
    auto* const all = reinterpret_cast<double*>(scratchpad_at(slots_, plan_.slice_totals_offset));
    return {all + (at_.block * plan_.slices + slice) * 3 * plan_.block_cells, plan_.block_cells};
  }

  T* parameter_sums(int which, const Dims& index, int64_t part) const {
    const PartialSums& sums = plan_.parameter_sums[which];
    return reinterpret_cast<T*>(address_at(sums.first_part, slots_, index)) + part * sums.part_stride;
  }

  Dims first_row() const {
    Dims index = at_.block_origin;
    index[plan_.cell_axis] /= plan_.cells_per_row;
    return index;
  }

  void read(const TileSource& source, const Dims& index, int64_t count, T* values) const {
    const char* const first = address_at(source.view(), slots_, index);
    if (source.is_direct()) std::copy_n(reinterpret_cast<const T*>(first), count, values);
    source.convert(first, {1, count}, values);
  }

  void read_statistic(const TileSource& source, T* values, const auto& transform) const {
    const int64_t size = plan_.cells_per_row;
    read(source, first_row(), at_.cells / size, values);
    std::transform(values, values + at_.cells / size, values, transform);
    for (int64_t row = at_.cells / size - 1; size > 1 && row >= 0; --row)
      std::fill_n(values + row * size, size, T{values[row]});
  }

  // Sums stay in T for a few tiles only.
  void add_up(Sweep sweep) {
    constexpr int64_t kTilesAtOnce = 8;
    const Totals totals = totals_of(at_.slice);
    at_.arguments.sums = {sums_[0], sums_[1]};
    for (int64_t first = 0; first < at_.tile_count(); first += kTilesAtOnce) {
      for (T* sums : sums_) std::fill_n(sums, at_.cells, 0);
      for (int64_t tile = first; tile < std::min(first + kTilesAtOnce, at_.tile_count()); ++tile) {
        at_.open(tile);
        at_.run(sweep);
      }
      each_cell([&](int64_t cell) {
        totals.first[cell] = (first == 0 ? 0 : totals.first[cell]) + sums_[0][cell];
        totals.second[cell] = (first == 0 ? 0 : totals.second[cell]) + sums_[1][cell];
      });
    }
    std::copy_n(constants_[0], at_.cells, totals.pivots);
  }

  bool has_one_tile() const { return plan_.slices == 1 && at_.tile_count() == 1; }

  // The same, but one tile's first sums go straight to `constants`, where settling would bring them.
  void add_up(Sweep sweep, T* constants) {
    if (!has_one_tile()) return add_up(sweep);
    std::fill_n(constants, at_.cells, 0);
    // A second sum would otherwise grow from block to block.
    if (sweep == Sweep::gradient_sums) std::fill_n(sums_[1], at_.cells, 0);
    at_.arguments.sums = {constants, sums_[1]};
    at_.open(0);
    at_.run(sweep);
  }

  // The pivot is finite, so that a slice of nothing but -inf adds 0.
  void gather_exponentials() {
    std::fill_n(constants_[0], at_.cells, std::numeric_limits<T>::lowest());
    at_.arguments.sums = {constants_[0], sums_[1]};
    for (int64_t tile = 0; tile < at_.tile_count(); ++tile) {
      at_.open(tile);
      at_.run(Sweep::largest);
    }
    add_up(plan_.keeps_exponentials ? Sweep::kept_exponentials : Sweep::exponentials, constants_[1]);
  }

  void settle_exponentials() {
    T* const sums = constants_[1];
    if (plan_.slices > 1) each_cell([&](int64_t cell) { merge_exponentials(cell); });
    if (!has_one_tile()) std::copy_n(own_totals_ + plan_.block_cells, at_.cells, sums);
    if (problem_.operation == RowsOperation::softmax) {
      each_cell([&](int64_t cell) { sums[cell] = 1 / sums[cell]; });
    } else {
      // It reads its two parameters, and ignores them.
      const Stream in[] = {{sums, ~size_t{0}}, {sums, 0}, {sums, 0}};
      plan_.logarithm(in, {sums}, at_.cells);
      write_statistics(at_.cells, constants_[0], sums);
    }
  }

  void merge_exponentials(int64_t cell) {
    double largest = std::numeric_limits<T>::lowest();
    for (int64_t slice = 0; slice < plan_.slices; ++slice)
      largest = std::max(largest, totals_of(slice).pivots[cell]);
    double sum = 0;
    for (int64_t slice = 0; slice < plan_.slices; ++slice)
      sum += totals_of(slice).first[cell] * std::exp(totals_of(slice).pivots[cell] - largest);
    constants_[0][cell] = static_cast<T>(largest);
    own_totals_[plan_.block_cells + cell] = sum;
  }

  // The pivot is the mean of the first tile. Where that is so far from the mean of all that the variance
  // would lose digits, the sums are taken again.
  void gather_moments() {
    T* const pivots = constants_[0];
    std::fill_n(pivots, at_.cells, 0);
    if (!problem_.is_centered) return add_up(Sweep::moments);
    at_.open(0);
    at_.arguments.sums = {pivots, sums_[1]};
    at_.run(Sweep::total);
    const T share = 1 / static_cast<T>(at_.values);
    each_cell([&](int64_t cell) { pivots[cell] *= share; });
    add_up(Sweep::moments);
    if (at_.tile_count() == 1) return;

    const Totals totals = totals_of(at_.slice);
    const auto count = static_cast<double>(at_.values_in(at_.slice));
    bool is_far = false;
    each_cell([&](int64_t cell) {
      is_far = is_far || totals.first[cell] * totals.first[cell] > 0.75 * count * totals.second[cell];
      pivots[cell] += static_cast<T>(totals.first[cell] / count);
    });
    if (is_far) add_up(Sweep::moments);
  }

  // Leaves in the thread's own totals, at each row's index, those of the whole row around one pivot.
  void merge_moments() {
    const Totals own(own_totals_, plan_.block_cells);
    const int64_t size = plan_.cells_per_row;
    for (int64_t row = 0; row < at_.cells / size; ++row) {
      const auto each_part = [&](const auto& take) {
        for (int64_t slice = 0; slice < plan_.slices; ++slice) {
          const Totals totals = totals_of(slice);
          const auto count = static_cast<double>(at_.values_in(slice));
          for (int64_t cell = row * size; cell < (row + 1) * size; ++cell)
            take(count, totals.pivots[cell], totals.first[cell], totals.second[cell]);
        }
      };
      double sum = 0;
      each_part([&](double count, double pivot, double first, double) { sum += count * pivot + first; });
      const double common =
          problem_.is_centered ? static_cast<T>(sum / static_cast<double>(size * plan_.values_per_cell)) : 0;
      std::array<double, 2> merged{};
      each_part([&](double count, double pivot, double first, double second) {
        const double shift = pivot - common;
        merged[0] += first + count * shift;
        merged[1] += second + (shift == 0 ? 0 : shift * (2 * first + count * shift));
      });
      own.pivots[row] = common;
      own.first[row] = merged[0];
      own.second[row] = merged[1];
    }
  }

  void settle_moments() {
    const int64_t size = plan_.cells_per_row;
    const int64_t rows = at_.cells / size;
    if (plan_.slices > 1 || (size > 1 && !plan_.joins_cells)) merge_moments();
    const Totals totals(own_totals_, plan_.block_cells);
    const double share = 1 / static_cast<double>(size * plan_.values_per_cell);
    const auto [means, variances] = sums_;
    for (int64_t row = 0; row < rows; ++row) {
      const double excess = problem_.is_centered ? totals.first[row] * share : 0;
      means[row] = static_cast<T>(totals.pivots[row] + excess);
      variances[row] = static_cast<T>(std::max(totals.second[row] * share - excess * excess, 0.0));
      const T factor = inverse_deviation(variances[row]);
      for (int64_t cell = row * size; cell < (row + 1) * size; ++cell) {
        constants_[0][cell] = static_cast<T>(totals.pivots[row]);
        constants_[1][cell] = factor;
        constants_[2][cell] = static_cast<T>(excess);
      }
    }
    write_statistics(rows, means, variances);
  }

  void write_statistics(int64_t rows, const T* means, const T* variances) const {
    if (at_.slice != 0) return;
    if (plan_.mean) plan_.mean->write(slots_, first_row(), rows, means);
    if (plan_.variance) plan_.variance->write(slots_, first_row(), rows, variances);
  }

  void settle_gradients() {
    if (problem_.operation != RowsOperation::normalization_backward && has_one_tile()) return;
    const Totals own(own_totals_, plan_.block_cells);
    for (int64_t slice = 0; plan_.slices > 1 && slice < plan_.slices; ++slice) {
      const Totals totals = totals_of(slice);
      each_cell([&](int64_t cell) {
        own.first[cell] = (slice == 0 ? 0 : own.first[cell]) + totals.first[cell];
        own.second[cell] = (slice == 0 ? 0 : own.second[cell]) + totals.second[cell];
      });
    }
    if (problem_.operation != RowsOperation::normalization_backward) {
      std::copy_n(own.first, at_.cells, constants_[2]);
      return;
    }
    if (problem_.has_parameter_gradients() && problem_.has_channels && at_.slice == 0) {
      std::copy_n(own.first, at_.cells, parameter_sums(0, at_.block_origin, 0));
      std::copy_n(own.second, at_.cells, parameter_sums(1, at_.block_origin, 0));
    }
    const int64_t size = plan_.cells_per_row;
    const double share = 1 / static_cast<double>(size * plan_.values_per_cell);
    for (int64_t begin = 0; begin < at_.cells; begin += size) {
      std::array<double, 2> sums{};
      for (int64_t cell = begin; cell < begin + size; ++cell) {
        sums[0] += constants_[4][cell] * own.first[cell];
        sums[1] += constants_[4][cell] * own.second[cell];
      }
      for (int64_t cell = begin; cell < begin + size; ++cell) {
        constants_[2][cell] = problem_.is_centered ? static_cast<T>(sums[0] * share) : 0;
        constants_[3][cell] = static_cast<T>(sums[1] * share);
      }
    }
  }

  const RowsWalk& plan_;
  const RowsProblem& problem_;
  Slots slots_;
  Arena arena_;
  TileCursor<T> at_;
  double* own_totals_;
  std::array<T*, SweepArguments::kConstants> constants_{};  // as Sweep explains them
  std::array<T*, 2> sums_{};
};

template <class T>
void run_tasks(const RowsWalk& plan, Threads threads, Slots slots, bool gathers, bool finishes) {
  const int64_t tasks = plan.blocks.product() * plan.slices;
  const auto first_task = [&](int64_t run) {
    return run * (tasks / plan.runs) + std::min(run, tasks % plan.runs);
  };
  threads.share(plan.wanted_threads, plan.runs, [&](int /*thread*/, int64_t begin, int64_t end) {
    Worker<T> worker(plan, slots);
    for (int64_t run = begin; run < end; ++run) {
      if (finishes && plan.sums_over_cells()) worker.clear_parameter_sums(run);
      for (int64_t task = first_task(run), last = first_task(run + 1); task < last; ++task) {
        worker.start(task, run);
        if (gathers) worker.gather();
        if (finishes) worker.finish(run);
      }
    }
  });
}

}  // namespace

void add_rows(Plan& plan, const RowsProblem& problem) {
  const auto walk = std::make_shared<const RowsWalk>(problem, plan);
  const Domain domain = problem.epilogue.domain;
  const auto run = domain == Domain::f32 ? &run_tasks<float> : &run_tasks<double>;
  const TileShape tile = walk->shape_of(walk->block_cells, walk->tile_values);
  const auto add = [&](std::string_view what, bool gathers, bool finishes) {
    plan.add(text(what, finishes && walk->quantizer ? ", quantized, " : ", ",
                  walk->cells_are_columns ? "down columns" : "along rows", ", in tiles of ", tile.rows, " x ",
                  tile.columns),
             [=, threads = threads_of(plan)]() -> Launcher {
               return [=](Slots slots) { run(*walk, threads, slots, gathers, finishes); };
             });
  };
  if (!walk->starts.empty()) add_maps(plan, "starting totals", walk->starts);
  const bool gathers_first = walk->slices > 1 && walk->takes_sums;
  if (gathers_first) add(text("sums in ", walk->slices, " slices"), true, false);
  add(gathers_first || !walk->takes_sums ? "results" : "sums and results", !gathers_first, true);

  const RowsProblem& arranged = walk->problem;
  if (arranged.diff_bias) add_reduction(plan, total_of(walk->parameter_sums[0], *arranged.diff_bias, domain));
  if (arranged.diff_weights)
    add_reduction(plan, total_of(walk->parameter_sums[1], *arranged.diff_weights, domain));
  add_totals(plan, walk->totals);
}

namespace {

bool add_quantizing_rows(Plan& plan, const RowsProblem& problem) {
  const RowsTiling tiling(problem, threads_of(plan));
  if (!tiling.problem.quantizer || !TileQuantizer::suits(tiling, *tiling.problem.quantizer)) return false;
  add_rows(plan, problem);
  return true;
}

void add_any_rows(Plan& plan, const RowsProblem& given) {
  if (given.quantizer && add_quantizing_rows(plan, given)) return;
  RowsProblem problem = given;
  const std::vector<Problem> rest = stage_quantizer(problem, plan.scratchpad());
  add_rows(plan, problem);
  add_totals(plan, rest);
}

}  // namespace

void add_rows_candidates(Candidates& candidates) {
  add_quantize_candidates(candidates, add_quantizing_rows);
  candidates.add<SoftmaxProblem>({{.name = "set_tiles", .add = always(add_any_rows), .reduces = true}});
  candidates.add<NormalizationProblem>({{.name = "set_tiles", .add = always(add_any_rows), .reduces = true}});
}

}  // namespace fuseprim::impl::cpu
