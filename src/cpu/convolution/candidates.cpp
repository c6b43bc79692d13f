#include "cpu/convolution/candidates.hpp"

#include "cpu/convolution/cost.hpp"
#include "cpu/convolution/onednn_call.hpp"
#include "cpu/expression/folds.hpp"

namespace fuseprim::impl::cpu {
namespace convolution {
namespace {

using Cycles = double (*)(const ConvolutionProblem&, Threads);

// oneDNN and the matmul plans have no estimates. They do the direct kernels' work, with wider instructions if
// the type has any.
double widened_cycles(const ConvolutionProblem& problem, Threads threads) {
  const DataType type = problem.data().type;
  const bool is_wider =
      is_integer_product(problem) || (onednn::multiplies(type) && type == problem.other_operand().type);
  return direct_cycles(problem, threads) * (is_wider ? size_of(type) / 4.0 : 1);
}

// Its tiles keep the processor busy even with one vector of channels, where the direct kernels' do not.
double busy_cycles(const ConvolutionProblem& problem) {
  constexpr double kIdleShare = 1.25;
  const Method method(problem, Lanes::channels);
  const double vectors = problem.multiply_adds() / static_cast<double>(method.lanes) *
                         static_cast<double>(ceil_div(method.lanes, method.kernel.vector_lanes));
  return summed_channels(problem) < kGroup / 2 ? kNeverFastest : kIdleShare * vectors / 2;
}

// In f32 its kernels otherwise gain a tenth at best, by skipping the padding. They take a millisecond or two
// to generate for each new size, so only long runs get them.
double onednn_cycles(const ConvolutionProblem& problem, Threads threads) {
  constexpr double kGeneratingCycles = 4e6;
  constexpr double kRunsToPayBack = 2;
  const double cycles = widened_cycles(problem, threads);
  if (problem.data().type != fuseprim_f32) {
    // With a stride, its data gradients gain less from wider instructions.
    const bool has_phases = problem.unknown == Unknown::input && problem.axes[2].stride > 1;
    const auto copying = [](const View& view, const Dims& dims) {
      return has_channels_last(view, dims) ? 0 : copy_cycles(dims, true) / 2;
    };
    // Its blocks hold neighbouring input channels together.
    const bool gathers_weights = !problem.packed_weights && problem.unknown != Unknown::weights &&
                                 problem.weights.strides[kChannelAxis] > 1;
    const double packing = gathers_weights ? 6 * copy_cycles(problem.weights_dims(), true) : 0;
    return (has_phases ? 1.5 : 1) * cycles + packing + copying(problem.data(), data_dims(problem)) +
           (problem.unknown == Unknown::weights ? copying(problem.output, problem.output_dims())
                                                : copying(problem.epilogue.dst(), problem.epilogue.dims));
  }
  const bool can_gain = problem.unknown != Unknown::weights && has_padding(problem) &&
                        std::min(problem.input_channels, problem.output_channels) >= kGroup;
  return std::min(cycles * (can_gain ? 0.9 : 1.1), busy_cycles(problem)) + kGeneratingCycles / kRunsToPayBack;
}

double matmul_cycles(const ConvolutionProblem& problem, Threads threads) {
  // Our own kernels' work, without their copies.
  if (is_plain_product(problem)) {
    // With channels first each image is a product of its own, which reads all the weights.
    const int64_t pixels = problem.axes[0].output * problem.axes[1].output * problem.axes[2].output;
    const bool is_narrow =
        problem.batch > 1 && pixels > 1 && pixels < kGroup && problem.data().strides[kChannelAxis] != 1;
    return (is_narrow ? 1.5 : 0.75) *
           std::min(planar_cycles(problem, threads), direct_cycles(problem, threads));
  }
  return prefers_unfolding(problem) ? widened_cycles(problem, threads) : kNeverFastest;
}

template <Cycles kCycles>
double microseconds(const Plan& plan, const ConvolutionProblem& problem, const Modes& /*modes*/) {
  constexpr double kCyclesPerMicrosecond = 3000;
  const Threads threads = threads_of(plan);
  return kCycles(problem, threads) / kCyclesPerMicrosecond / threads.planned_for(work_of(problem));
}

}  // namespace

MemoryDesc choose_weights(const ConvolutionProblem& problem, const MemoryDesc& weights, const Modes& modes,
                          Threads threads) {
  const auto option = [&](const MemoryDesc& desc, Cycles cycles) {
    ConvolutionProblem packed = problem;
    packed.packed_weights = desc.packed;
    return std::pair(cycles(packed, threads), desc);
  };
  const MemoryDesc plain = packed_desc(problem, weights, channels_last_layout(problem));
  std::vector options{option(packed_desc(problem, weights, direct_layout(problem)), direct_cycles),
                      option(plain, planar_cycles), option(plain, col2im_cycles)};
  if (prefers_unfolding(problem)) options.insert(options.begin(), option(plain, matmul_cycles));
  const auto& [least, best] = *std::ranges::min_element(options, {}, &std::pair<double, MemoryDesc>::first);
  // Asking oneDNN takes longer than all of our planning.
  if (modes.tuning != fuseprim_tuning_mode_measure && option(plain, onednn_cycles).first > least) return best;
  return onednn_weights(problem, weights, modes, threads).value_or(best);
}

}  // namespace convolution

void add_convolution_candidates(Candidates& candidates) {
  using namespace convolution;
  const auto folds = folding<ConvolutionProblem>;
  candidates.add<ConvolutionProblem>(
      {folds({"onednn", add_onednn, microseconds<onednn_cycles>}),
       {.name = "matmul", .add = add_as_matmul, .estimate = microseconds<matmul_cycles>, .reduces = true},
       folds({"col2im", add_col2im, microseconds<col2im_cycles>}),
       folds({"planar", always(add_planar), microseconds<planar_cycles>}),
       folds({"direct", always(add_direct), microseconds<direct_cycles>})});
}

}  // namespace fuseprim::impl::cpu
