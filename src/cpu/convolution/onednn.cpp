#include "cpu/convolution/candidates.hpp"
#include "cpu/convolution/channel_padding.hpp"
#include "cpu/convolution/onednn_call.hpp"
#include "cpu/kernels/clamp.hpp"

namespace fuseprim::impl::cpu::convolution {
namespace {

using onednn::PostOpChain;

// From this many terms a pass that clamps the results costs less than oneDNN gains by skipping the padding.
constexpr int64_t kLongSum = 512;
// Below this many the memory sets the pace, and the direct kernels fetch further ahead.
constexpr int64_t kShortSum = 160;
constexpr int64_t kLargeWeights = 1 << 20;

// One call, with as much of the epilogue as it can take.
struct Call {
  dnnl::primitive_desc_base desc;
  PostOpChain chain;
  View result;  // dst, or a tensor that is yet to be placed in the scratchpad

  bool writes_dst() const { return result.slot != kScratchpadSlot; }
  dnnl::memory::desc weights_desc() const {
    return desc.weights_desc(0).is_zero() ? desc.diff_weights_desc(0) : desc.weights_desc(0);
  }
};

std::optional<Call> plan_with(const ConvolutionProblem& problem, const View& result, size_t steps,
                              const Modes& modes, int team) {
  Map epilogue = problem.epilogue;
  epilogue.dst() = result;
  const PostOpChain chain(
      epilogue, steps, {problem.data().type, is_integer_product(problem)},
      [&](const View& view, bool is_bias) { return describe_operand(problem, view, is_bias); });
  if (chain.taken() != steps || !chain.keeps_nan(modes)) return std::nullopt;
  const auto desc = plan_call(problem, result.type, chain, team);
  if (!desc) return std::nullopt;
  return Call{*desc, chain, result};
}

std::optional<Call> plan_best(const ConvolutionProblem& problem, const Modes& modes, int team) {
  const Map& epilogue = problem.epilogue;
  const std::vector<Node>& steps = epilogue.nodes;
  const View& dst = epilogue.dst();
  const bool has_post_ops = problem.unknown == Unknown::output && epilogue.domain == Domain::f32;
  const size_t most = has_post_ops ? steps.size() : 0;
  const bool can_store =
      dst.type == fuseprim_s32
          ? epilogue.domain == Domain::s64 && steps.empty()
          : epilogue.domain == Domain::f32 && onednn::type_of(dst.type) != dnnl::memory::data_type::undef;
  // It accepts some 16-bit results on processors without the instructions that it then uses for them.
  const bool can_round = size_of(dst.type) != 2 || onednn::multiplies(dst.type);
  if (problem.unknown != Unknown::weights && can_store && can_round && epilogue.outputs.size() == 1 &&
      has_channels_last(dst, epilogue.dims)) {
    if (most == steps.size()) {
      if (auto call = plan_with(problem, dst, most, modes, team)) return call;
    }
    // A clamp commutes with rounding, so it can follow that.
    if (has_post_ops && !steps.empty() && Clamp::of(steps.back()) && !is_integer(dst.type)) {
      if (auto call = plan_with(problem, dst, most - 1, modes, team)) return call;
    }
  }
  const bool stays_integer = is_integer_product(problem) && epilogue.domain != Domain::f32;
  const View sums{kScratchpadSlot, 0, stays_integer ? fuseprim_s32 : fuseprim_f32,
                  strides_in_order(epilogue.dims, kChannelsLast)};
  // Some kernels take a bias and no post-ops.
  size_t linear = 0;
  while (linear < most && steps[linear].op == Op::binary) ++linear;
  for (; linear > 0; --linear) {
    if (auto call = plan_with(problem, sums, linear, modes, team)) return call;
  }
  return plan_with(problem, sums, 0, modes, team);
}

// Whether a call is all there is to do, but for packing the weights.
bool is_complete(const ConvolutionProblem& problem, const Call& call) {
  if (pads_channels(problem) || !has_channels_last(problem.data(), data_dims(problem))) return false;
  if (problem.unknown == Unknown::weights) return has_channels_last(problem.output, problem.output_dims());
  return call.writes_dst() && problem.epilogue.ends_after(call.chain.taken());
}

class OnednnConvolution {
 public:
  static std::optional<OnednnConvolution> of(const ConvolutionProblem& problem, const Modes& modes,
                                             int team) {
    const ConvolutionProblem called = with_padded_channels(problem);
    std::optional<Call> call = plan_best(called, modes, team);
    int64_t images = problem.batch;
    if (call && !is_complete(problem, *call) && problem.unknown != Unknown::weights &&
        problem.data().type != fuseprim_f32) {
      const auto elements =
          static_cast<double>(problem.input_dims().product() + problem.output_dims().product());
      images = images_at_once(problem, 4 * elements / static_cast<double>(problem.batch), team);
      if (images != problem.batch) call = plan_best(first_images(called, images), modes, team);
    }
    if (!call) return std::nullopt;
    return OnednnConvolution(problem, team, images, *call);
  }

  const char* reason_to_decline() const {
    if (problem_.data().type != fuseprim_f32) return nullptr;
    const int64_t terms = summed_channels(problem_) * problem_.taps();
    if (problem_.unknown == Unknown::output && terms < kShortSum)
      return "the direct kernels are faster on short sums";
    const bool only_lacks_clamp =
        call_.writes_dst() && has_channels_last(problem_.data(), data_dims(problem_));
    const bool is_long = has_padding(problem_) && terms >= kLongSum;
    if (!is_complete(problem_, call_) && !(only_lacks_clamp && is_long))
      return "the direct kernels need fewer passes for these layouts or post-ops";
    return nullptr;
  }

  BlockedLayout layout() const {
    return BlockedLayout::from_onednn(with_padded_channels(problem_), call_.weights_desc());
  }
  const Call& call() const { return call_; }

  void add_to(Plan& plan) const {
    const View weights = problem_.unknown == Unknown::weights ? View{} : add_weights(plan);
    add_for_images(plan, problem_, images_,
                   [&](Plan& round, const ConvolutionProblem& part) { add_round(round, part, weights); });
  }

 private:
  OnednnConvolution(const ConvolutionProblem& problem, int team, int64_t images, Call call)
      : problem_(problem), team_(team), images_(images), call_(std::move(call)) {}

  View add_weights(Plan& plan) const {
    const BlockedLayout wanted = layout();
    const BlockedLayout* const given = packed_layout(problem_);
    if (given != nullptr && *given == wanted) return problem_.weights;
    View plain = add_plain_weights(plan, problem_).weights;
    if (pads_channels(problem_)) {
      const Dims dims = problem_.weights_dims();
      const Dims order = problem_.unknown == Unknown::input ? Dims{0, 2, 3, 4, 5, 1} : kInputChannelsLast;
      plain = add_channel_of_zeros(plan, add_channels_last(plan, plain, dims, order), dims, order);
    }
    const View packed{kScratchpadSlot, plan.scratchpad().reserve(wanted.bytes), plain.type};
    add_onednn_packing(plan, wanted.dims, plain, call_.weights_desc(), packed, team_);
    return packed;
  }

  static View add_channels_last(Plan& plan, const View& view, const Dims& dims,
                                const Dims& order = kChannelsLast) {
    if (has_channels_last(view, dims, order)) return view;
    const View copy = plan.scratchpad().reserve(dims, view.type, order);
    add_maps(plan, "copy to channels last", {conversion(dims, view, copy)});
    return copy;
  }

  void add_round(Plan& plan, const ConvolutionProblem& part, const View& weights) const {
    const Call& call = call_;
    const bool is_gradient = part.unknown == Unknown::weights;
    View result = call.result;
    if (!call.writes_dst()) {
      result.offset = plan.scratchpad().reserve(
          is_gradient ? layout().bytes : part.epilogue.dims.product() * size_of(result.type));
    }
    View data = add_channels_last(plan, part.data(), data_dims(part));
    if (pads_channels(problem_)) data = add_channel_of_zeros(plan, data, data_dims(part), kChannelsLast);
    std::vector<onednn::Argument> arguments = call.chain.arguments();
    if (part.unknown == Unknown::output) {
      arguments.insert(arguments.end(),
                       {{DNNL_ARG_SRC, data}, {DNNL_ARG_WEIGHTS, weights}, {DNNL_ARG_DST, result}});
      if (part.data().zero_point)
        arguments.push_back({DNNL_ARG_ATTR_ZERO_POINTS | DNNL_ARG_SRC, *part.data().zero_point});
    } else if (part.unknown == Unknown::input) {
      arguments = {{DNNL_ARG_DIFF_DST, data}, {DNNL_ARG_WEIGHTS, weights}, {DNNL_ARG_DIFF_SRC, result}};
    } else {
      const View gradient = add_channels_last(plan, part.output, part.output_dims());
      arguments = {{DNNL_ARG_SRC, data}, {DNNL_ARG_DIFF_DST, gradient}, {DNNL_ARG_DIFF_WEIGHTS, result}};
    }
    onednn::add_call(plan, text("oneDNN ", call.desc.impl_info_str()), call.desc, arguments, team_);

    Map rest = part.epilogue;
    rest.drop_steps(call.chain.taken());
    if (call.writes_dst() && rest.is_bare()) return;
    rest = rest.reading(result);
    add_maps(plan, "the rest of the epilogue",
             is_gradient ? layout().parts_of(rest, result) : std::vector{rest});
  }

  const ConvolutionProblem& problem_;
  int team_;
  int64_t images_;  // in each round
  Call call_;
};

}  // namespace

std::optional<Declined> add_onednn(Plan& plan, const ConvolutionProblem& problem, const Modes& modes) {
  const char* reason = reason_to_avoid_onednn(with_padded_channels(problem));
  if (reason != nullptr) return Declined{reason};
  if (problem.weights.type == fuseprim_f32 && problem.unknown == Unknown::output && !problem.packed_weights &&
      (problem.weights_dims().product() >= kLargeWeights || packs_as_it_goes(problem, threads_of(plan))))
    return Declined{"the direct kernels are faster on large weights that are not packed"};
  const auto add_launches = [&](Plan& branch, int team) {
    const std::optional<OnednnConvolution> found = OnednnConvolution::of(problem, modes, team);
    reason = found ? found->reason_to_decline() : "it has no fast kernel for this problem";
    if (!found || reason != nullptr) return false;
    const OnednnConvolution& planned = *found;
    const BlockedLayout* const given = packed_layout(problem);
    if (given != nullptr && problem.weights.type == fuseprim_f32 && *given != planned.layout() &&
        reads_in_place(problem, *given)) {
      if (threads_of(branch).planned() == threads_of(plan).planned()) {
        reason = "the direct kernels read these packed weights as they are";
        return false;
      }
      add_direct(branch, problem);
      return true;
    }

    Plan usual = branch.branch();
    const std::function<bool(Slots)> has_safe_operands = planned.call().chain.safety_check(modes);
    const bool is_guarded = has_safe_operands || problem.data().zero_point;
    planned.add_to(is_guarded ? usual : branch);
    add_bias_gradient(branch, problem);
    if (!is_guarded) return true;
    const auto is_safe = [=, data = problem.data(), dims = data_dims(problem)](Slots slots) {
      return is_in_range(data, dims, slots) && (!has_safe_operands || has_safe_operands(slots));
    };
    Plan direct = branch.branch();
    add_direct(direct, problem);
    branch.add_choice(usual, is_safe, "direct sums if an operand is dst or a parameter is out of range",
                      direct);
    return true;
  };
  if (onednn::add_for_each_team(plan, work_of(problem), add_launches)) return std::nullopt;
  return Declined{reason};
}

std::optional<MemoryDesc> onednn_weights(const ConvolutionProblem& problem, const MemoryDesc& weights,
                                         const Modes& modes, Threads threads) {
  if (reason_to_avoid_onednn(problem) != nullptr) return std::nullopt;
  const int team = threads.planned_for(work_of(problem)) == 1 ? 1 : threads.planned();
  const std::optional<OnednnConvolution> planned = OnednnConvolution::of(problem, modes, team);
  if (!planned || planned->reason_to_decline() != nullptr) return std::nullopt;
  return packed_desc(problem, weights, planned->layout(), planned->call().weights_desc());
}

}  // namespace fuseprim::impl::cpu::convolution
