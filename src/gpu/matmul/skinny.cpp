#include "gpu/matmul/candidates.hpp"

#include "gpu/matmul/cost.hpp"
#include "gpu/matmul/skinny_step.hpp"

namespace fuseprim::impl::gpu {
namespace {

enum class Cores : uint8_t { scalar, tensor };

// The registers that a thread may use, for its steps and later for the epilogue.
int register_budget(const WarpStep& step, const Map& epilogue) {
  const int for_epilogue =
      (epilogue.domain == Domain::f32 ? 32 : 64) + 4 * static_cast<int>(epilogue.inputs.size());
  constexpr int kMargin = 8;
  return std::clamp(ceil_power_of_two(std::max(step.registers(), for_epilogue) + kMargin), 64, 256);
}

class Skinny {
 public:
  Skinny(const DeviceFacts& device, const MatmulProblem& problem, Cores cores)
      : device_(device),
        product_(problem),
        cores_(cores),
        step_(cores == Cores::tensor ? tensor_step(product_, device) : scalar_step(product_, device)),
        moving_time_(memory_time(device, operand_bytes(problem) + epilogue_bytes(problem.epilogue))),
        registers_(register_budget(step_, problem.epilogue)) {
    spread_over_warps();
  }

  double time() const { return kLaunchTime + time_with(tiling_.splits); }

  void add(Plan& plan) const {
    matmul::SkinnyConfig config{.rows = step_.narrow,
                                .columns = step_.wide,
                                .depth = step_.depth,
                                .unroll = step_.unroll,
                                .lanes_along_k = step_.lanes_along_k,
                                .uses_tensor_cores = cores_ == Cores::tensor};
    config.rows.streams = product_.wide.count <= step_.wide.warp_lines();
    config.columns.streams = product_.narrow.count <= tiling_.rows;
    plan.rely_on_vectors(product_.narrow.view, step_.narrow.piece.elements());
    plan.rely_on_vectors(product_.wide.view, step_.wide.piece.elements());
    if (product_.up) plan.rely_on_vectors(*product_.up, step_.wide.piece.elements());
    product_.add(plan, matmul::skinny_matmul_kernel, config, tiling_);
  }

 private:
  int resident_warps() const { return kRegistersPerMultiprocessor / registers_ / kWarp; }
  int64_t room() const { return int64_t{device_.multiprocessors} * resident_warps(); }
  int factors() const { return product_.up ? 2 : 1; }
  int64_t steps() const { return ceil_div(product_.k, step_.k()); }
  int64_t tiles() const { return product_.tiles(tiling_.rows, tiling_.columns); }

  // A block that sweeps all of K in a step or two reads memory in order, and soon makes room for the next.
  int choose_slices(int64_t warp_tiles) const {
    if (warp_tiles <= device_.multiprocessors)
      return std::min({ceil_power_of_two(steps()), 16, resident_warps()});
    // So few of the largest warps fit that it pays to have all of them start at once.
    const int most = registers_ < 256 ? 8 : std::min(4, floor_power_of_two(room() / warp_tiles));
    const int64_t whole_steps = std::max<int64_t>((product_.k + step_.k() / 2) / step_.k(), 1);
    return static_cast<int>(ceil_div(whole_steps, ceil_div(whole_steps, most)));
  }

  void spread_over_warps() {
    const int rows = step_.narrow.warp_lines();
    const int columns = step_.wide.warp_lines();
    const int64_t warp_tiles = product_.tiles(rows, columns);
    const int slices =
        factors() * std::min(choose_slices(warp_tiles), std::min(16, resident_warps()) / factors());
    constexpr int kFewestWarps = 4;
    constexpr int kMostTileBytes = 16 << 10;
    const int side_by_side = std::min(
        {floor_power_of_two(kFewestWarps / slices), ceil_power_of_two(ceil_div(product_.wide.count, columns)),
         floor_power_of_two(kMostTileBytes / (rows * columns * size_of(product_.accumulator)))});
    const int warps = slices * side_by_side;
    tiling_ = {rows, columns * side_by_side, slices, 1, kWarp * warps, resident_warps() / warps};

    const int64_t splits = std::min(room() / (warp_tiles * slices), ceil_div(steps(), slices));
    // A reduction would not wrap integer sums.
    if (splits > 1 && !product_.up && product_.accumulator != fuseprim_s32 &&
        time_with(splits) < time_with(1))
      tiling_.splits = splits;
  }

  // How long one warp's step occupies a multiprocessor's cache or its arithmetic, whichever is longer.
  double busy_time() const {
    const auto cycles_to_load = [&](const Panel& panel) {
      return panel.loads * (cores_ == Cores::tensor ? 8 : std::max(panel.piece_bytes / 4, 1));
    };
    const double loading = step_.unroll * (cycles_to_load(step_.narrow) + cycles_to_load(step_.wide));
    const double multiply_adds = 1.0 * tiling_.rows * step_.wide.warp_lines() * step_.k();
    // Loads and conversions come in between, which halves the rate.
    const double multiplying =
        2 * multiply_time(device_, cores_ == Cores::tensor ? fuseprim_f16 : product_.accumulator, false,
                          multiply_adds * device_.multiprocessors);
    return std::max(loading / device_.cycles_per_us, multiplying);
  }

  double time_with(int64_t splits) const {
    constexpr double kMemoryLatency = 0.6;
    const int warps = tiling_.threads / kWarp;
    const auto warps_each = static_cast<double>(ceil_div(tiles() * splits, device_.multiprocessors) * warps);
    const auto steps_each = static_cast<double>(ceil_div(factors() * steps(), tiling_.slices * splits));
    const double waiting = steps_each * kMemoryLatency * std::max(1.0, warps_each / resident_warps());
    const double whole_steps = static_cast<double>(factors() * product_.k) / step_.k() /
                               static_cast<double>(tiling_.slices * splits);
    const double working = std::max(whole_steps, 1.0) * warps_each * busy_time();
    // A thread finishes its results one after the other.
    const double finishing =
        0.1 * (tiling_.rows * tiling_.columns / static_cast<double>(tiling_.threads) - 1);
    return std::max({moving_time_, waiting + std::max(finishing, 0.0), working}) +
           0.2 * std::min(moving_time_, working) + product_.finishing_time(device_, splits);
  }

  const DeviceFacts& device_;
  SplitK product_;
  Cores cores_;
  WarpStep step_;
  double moving_time_;
  int registers_;
  Tiling tiling_{};
};

// Before Hopper, this f8 instruction is missing, or its accumulators are too narrow for a long K.
bool suits_tensor_cores(const DeviceFacts& device, const MatmulProblem& problem) {
  const DataType src = problem.src.type;
  const DataType weights = problem.weights.type;
  if (problem.accumulator() != fuseprim_f32) return problem.accumulator() == fuseprim_s32;
  return (size_of(src) == 2 && src == weights) || (is_f8(src) && is_f8(weights) && device.architecture >= 90);
}

std::optional<Declined> check(const DeviceFacts& device, const MatmulProblem& problem, Cores cores) {
  if (problem.has_zero_points()) return Declined{"it has no zero points"};
  if (cores == Cores::tensor ? !suits_tensor_cores(device, problem) : problem.accumulator() == fuseprim_s32)
    return Declined{text("it does not take ", problem.src.type, " x ", problem.weights.type, " in ",
                         problem.accumulator())};
  const SplitK product(problem);
  if (problem.up && (!problem.has_like_factors() || product.is_transposed))
    return Declined{"a gate's weights must lie alike, and have more columns than src has rows"};
  const auto has_words = [&](const Lines& operand) { return product.piece_of(operand, {1, 4}).depth == 4; };
  if (cores == Cores::tensor && size_of(problem.src.type) == 1 &&
      !(has_words(product.narrow) && has_words(product.wide)))
    return Declined{"8-bit operands must be dense along K, in aligned groups of 4"};
  const bool is_tall = product.narrow.lies_across() && product.wide.lies_across();
  const int most_rows = cores == Cores::tensor && is_tall ? 64 : 32;
  if (product.narrow.count > most_rows) return Declined{text("both M and N are more than ", most_rows)};
  return std::nullopt;
}

template <Cores kCores>
std::optional<Declined> add(Plan& plan, const MatmulProblem& problem, const Modes& /*modes*/) {
  std::optional<Declined> declined = check(facts_of(plan), problem, kCores);
  if (!declined) Skinny(facts_of(plan), problem, kCores).add(plan);
  return declined;
}

template <Cores kCores>
double estimate(const Plan& plan, const MatmulProblem& problem, const Modes& /*modes*/) {
  // A near tie with tensor cores is not worth further kernels in a family.
  const bool has_rivals = kCores == Cores::scalar && suits_tensor_cores(facts_of(plan), problem) &&
                          std::min(problem.m(), problem.n()) > 16;
  const double margin = has_rivals ? 0.3 : 0;
  // Converting bytes one by one keeps it from the rate of memory.
  const double slowdown = size_of(problem.weights.type) == 1 && size_of(problem.src.type) > 1 ? 1.1 : 1;
  return check(facts_of(plan), problem, kCores)
             ? kNeverFastest
             : slowdown * Skinny(facts_of(plan), problem, kCores).time() + margin;
}

}  // namespace

Candidate<MatmulProblem> skinny_candidate() {
  return {"skinny", add<Cores::scalar>, estimate<Cores::scalar>};
}
Candidate<MatmulProblem> skinny_mma_candidate() {
  return {"skinny_mma", add<Cores::tensor>, estimate<Cores::tensor>};
}

}  // namespace fuseprim::impl::gpu
